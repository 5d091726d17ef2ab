"""Following runs as they go: curve.csv, the callback, TensorBoard, and the time left."""

import random
import re
import sys
from collections import defaultdict
from unittest.mock import MagicMock

import pandas as pd
import pytest
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import simfl
from simfl.console.progress import showing_progress
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.runner.study import conduct
from simfl.scenario.opening import open_scenario
from tests.pages import DOCS
from tests.runner.test_sweeps import THRESHOLDS
from tests.support import files_of


def test_the_curve_can_be_read_while_it_grows(scenario, tmp_path):
    seen = []

    def look(evaluation):
        seen.append((len(pd.read_csv(evaluation.folder / "curve.csv")), (evaluation.folder / "run.json").exists()))

    simfl.run(scenario(stop={"uploads": 50}), tmp_path, jobs=1, on_evaluation=look)
    assert seen[0][0] < seen[25][0] < 51
    assert not any(has_ended for _, has_ended in seen)


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_callback_gets_each_row_once_from_workers_and_copies_too(scenario, tmp_path, jobs):
    seen = defaultdict(list)
    study = scenario(sweep={"server.max_staleness": [None, 99]}, seeds=list(range(8)))
    results = simfl.run(study, tmp_path, jobs=jobs, on_evaluation=lambda each: seen[each.folder].append(each))
    assert len(seen) == 16
    for run in results.runs.to_dict("records"):
        evaluations, curve = seen[tmp_path / run["path"]], pd.read_csv(tmp_path / run["path"] / "curve.csv")
        rows = [{"time_s": e.time_s, "version": e.version, "uploads": e.uploads} | e.metrics for e in evaluations]
        pd.testing.assert_frame_equal(pd.DataFrame(rows), curve, check_like=True)
        assert (evaluations[0].algorithm, evaluations[0].seed) == ("fedasync", run["seed"])
    simfl.run(study, tmp_path, on_evaluation=lambda _: pytest.fail("a finished run is told again"))


def test_a_callback_cannot_move_a_runs_draws_and_its_error_stops_the_study(scenario, tmp_path):
    class Fickle(simfl.algorithms.FedAvg):
        def is_ready(self, server):
            return random.random() < 0.5 or super().is_ready(server)

    study, draws = scenario(algorithms=[Fickle]), []
    simfl.run(study, tmp_path / "alone", jobs=1)
    with pytest.raises(ZeroDivisionError):
        simfl.run(study, tmp_path / "watched", jobs=1, on_evaluation=lambda each: 1 / (2 - each.version))
    assert not list(tmp_path.glob("watched/runs/*/run.json"))
    simfl.run(study, tmp_path / "watched", jobs=1, on_evaluation=lambda _: draws.append(random.random()))
    assert files_of(tmp_path / "alone") == files_of(tmp_path / "watched")
    assert len(set(draws)) == len(draws) > 2


def test_tensorboard_reads_each_run_over_simulated_time_also_afterwards(scenario, tmp_path):
    study = scenario(algorithms=[{"name": "fedasync", "label": "../mine"}])
    curve = simfl.run(study, tmp_path / "live", jobs=1, tensorboard=True).curves
    [folder] = (tmp_path / "live/tensorboard").iterdir()
    events = EventAccumulator(str(folder)).Reload().Scalars("accuracy")
    assert [event.step for event in events] == [round(1000 * time_s) for time_s in curve["time_s"]]
    assert [event.wall_time for event in events] == list(curve["time_s"])
    assert [event.value for event in events] == approx(list(curve["accuracy"]))
    for tensorboard in (False, True, True):
        simfl.run(study, tmp_path / "later", jobs=1, tensorboard=tensorboard)
    assert files_of(tmp_path / "later") == files_of(tmp_path / "live")


def test_the_manuals_trackers_get_every_evaluation(scenario, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.yaml").write_text(simfl.reading.yaml.format_yaml(scenario(seeds=[0, 1])))
    for name in ("wandb", "mlflow"):
        monkeypatch.setitem(sys.modules, name, MagicMock())
    for number, example in enumerate(
        re.findall(r"```python\n(.*?)```", (DOCS / "following.md").read_text(), re.DOTALL)
    ):
        exec(example.replace('"study.yaml"', f'"study.yaml", "out{number}"'), {})
    wandb, client = sys.modules["wandb"], sys.modules["mlflow"].MlflowClient()
    assert (wandb.init.call_count, wandb.init().log.call_count) == (2, rows := len(simfl.load("out0").curves))
    assert client.create_run.call_count == 2
    assert sum(call.args[1] == "accuracy" for call in client.log_metric.call_args_list) == rows


def test_the_time_left_counts_only_runs_that_train(scenario, tmp_path):
    class Counter(Progress):
        def expect(self, fewest_to_train, most_to_train):
            counts.append((fewest_to_train, most_to_train))

    counts, study = [], scenario(algorithms=["fedavg", "fedasync"], sweep=THRESHOLDS)
    conduct("run", open_scenario(study, {}), tmp_path, Options(cores=1), Counter())
    # Of 24 runs, each algorithm's loosest goes first. That of FedAsync shows that two bounds act, under three policies.
    # Until then, any of an algorithm's three bounds might act.
    assert counts[:3] == [(2, 2 + 9 + 9), (1, 1 + 9), (6, 6)]
    assert counts[-1] == (0, 0)


@pytest.mark.parametrize(
    ("run_s", "fewest", "most", "estimate"),
    [
        (10, 8, 8, "about 20 s left"),
        (120, 8, 8, "about 4 min left"),
        (120, 16, 316, "about 8 min to 2.6 h left"),
        (3600, 100, 101, "about 25 h left"),
    ],
)
def test_the_time_left_on_four_workers(run_s, fewest, most, estimate, monkeypatch, capsys):
    clock = MagicMock(**{"monotonic.return_value": 0})
    monkeypatch.setattr("simfl.console.progress.time", clock)
    with showing_progress() as progress:
        progress.begin(4 + most, 4 + most)
        clock.monotonic.return_value = 14
        progress.wait_for(0)  # The workers come late, which must not slow the pace.
        progress.wait_for(4)
        clock.monotonic.return_value += run_s
        for still_running in (3, 2, 1, 0):
            progress.expect(fewest + still_running, most + still_running)
            progress.end_run("fedavg", {"status": "done", "end_s": 1})
    *early, last = capsys.readouterr().err.splitlines()
    assert [line.endswith("simulated") for line in early] == [True] * 3
    assert last.endswith(estimate)
