import json
import math

import pandas as pd
import pytest

import simfl
from simfl.console.printing import print_results
from simfl.report.figures.curves import accuracy_chart
from simfl.report.view import View
from simfl.results.reading import load_results
from tests.results.made_up import job, run, write_folder
from tests.support import clients


def with_losses(folder, *losses):
    """A folder of format 1 with one run, which was evaluated with these losses."""
    write_folder(folder, [run(curve=dict.fromkeys(range(len(losses)), 0.5))])
    path = folder / "runs/0/curve.csv"
    pd.read_csv(path).assign(loss=losses).to_csv(path, index=False, na_rep="nan")
    return folder


@pytest.fixture(scope="module")
def results(scenario, tmp_path_factory):
    """Weight decay multiplies the weights by 1 - lr * decay at each step, which is -9 for `wild`."""
    algorithms = ["fedavg", {"name": "fedavg", "label": "wild", "lr": 10, "weight_decay": 1}]
    return simfl.run(scenario(algorithms=algorithms, stop={"uploads": 60}), tmp_path_factory.mktemp("wild"), jobs=1)


def test_divergence_is_in_the_tables_and_the_status_stays(results):
    assert list(results.runs.status) == ["done", "done"]
    assert list(pd.read_csv(results.folder / "runs.csv").diverged) == [False, True]
    assert list(pd.read_csv(results.folder / "summary.csv").diverged_runs) == [0, 1]
    assert json.loads((results.folder / results.runs.path[1] / "run.json").read_text())["diverged"] is True
    figure = pd.read_csv(results.folder / "time_to_accuracy.csv")
    assert set(figure.query("diverged_runs > 0").algorithm) == {"wild"}


@pytest.mark.parametrize("name", ["summary.md", "report.html"])
def test_every_document_says_which_runs_diverged(results, name):
    text = (results.folder / name).read_text()
    assert "1 of 2 runs diverged: wild." in text
    assert "1 diverged" in text


def test_the_table_for_a_paper_marks_it(results):
    text = (results.folder / "summary.tex").read_text()
    assert r"wild\ddag{} &" in text
    assert r"\ddag{} Some runs diverged." in text


def test_the_figure_says_it(results):
    assert any(
        "1 of 2 runs diverged: wild." in text.get_text()
        for text in accuracy_chart(View(results), "time_to_accuracy").draw().texts
    )


def test_a_comparison_says_it_in_the_terminal_also_of_format_1(results, command, tmp_path):
    old = with_losses(tmp_path / "old", 0.7, 3e20)
    status, printed = command("report", results.folder, old, "-o", tmp_path / "both")
    assert (status, "2 of 3 runs diverged: wild; a." in printed) == (0, True)


def test_uploads_that_are_not_finite_are_waste(results):
    jobs = results.updates.query("algorithm == 'wild' and outcome != 'unfinished'")
    share = (jobs.failure == "non-finite upload").mean()
    assert share > 0.25
    assert results.runs.wasted_update_share[1] == pytest.approx(share)


@pytest.mark.parametrize(
    ("losses", "diverged"),
    [
        ((0.7, 0.3, 25), False),  # Over-fitted.
        ((0.001, 0.5), False),  # Pretrained.
        ((2.3, 900, 0.4), False),  # Recovered.
        ((2.3, 231), True),
        ((2.3, 1e9, 2.31), True),  # Left with dead units.
        ((2.3, math.inf), True),
        ((2.3, math.nan), True),
    ],
)
def test_the_rule_spares_healthy_runs(tmp_path, losses, diverged):
    assert load_results(with_losses(tmp_path, *losses)).runs.diverged[0] == diverged


def test_a_client_that_is_always_restarted_is_waste_and_shut_out(scenario, tmp_path):
    """Two clients make a version each 0.4 s, so the third is restarted each 0.8 s, with a third of all job time."""
    fedsa = {"name": "fedsa", "quorum": 2, "restart_past": 1}
    study = scenario(fleet=clients(0.01, 0.01, 1.0), algorithms=[fedsa], stop={"versions": 4})
    results = simfl.plan(study, tmp_path)
    assert results.runs.wasted_time_share[0] == pytest.approx(1 / 3)
    assert results.runs.wasted_update_share[0] == pytest.approx(2 / 10)
    assert list(results.shut_out.client) == [2]


def test_time_lost_offline_is_shown_beside_the_waste(tmp_path, capsys):
    jobs = [job(0, 0, 3), job(1, 0, 1, staleness=None, outcome="failed", failure="went offline")]
    results = load_results(write_folder(tmp_path, [run(jobs=jobs)]))
    assert (results.summary.wasted_time_share[0], results.summary.offline_time_share[0]) == (0, 0.25)
    print_results(results)
    assert "25.0%" in capsys.readouterr().out
