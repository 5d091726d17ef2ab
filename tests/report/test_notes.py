import pandas as pd
import pytest

from simfl.console.printing import print_results
from simfl.report.escaping import latex
from simfl.report.write import write_report
from simfl.results.reading import load_results
from tests.results.made_up import job, run, write_folder

GREEK = "\N{GREEK SMALL LETTER ALPHA}=0.6, τ≤4"
LABELS = [GREEK, "Müller's façade, Łódź, ạ, ą", "联邦学习", "🚀 ﬁt x² µ₁ ½", "Фед"]
EVERYONES, ONES = "The data has 50% of <twins>.", "The model ends in a softmax."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    runs = [run(label, seed, warnings=[EVERYONES], kernel_path="fused") for label in LABELS for seed in (0, 1)]
    runs.append(run("soft", warnings=[EVERYONES, ONES]))
    folder = write_folder(tmp_path_factory.mktemp("notes"), runs)
    write_report(folder)
    return folder


def test_each_warning_is_shown_once_with_the_labels_that_it_concerns(folder, capsys):
    print_results(load_results(folder))
    documents = [(folder / name).read_text() for name in ("summary.md", "report.html")]
    for text in [capsys.readouterr().out, *documents]:
        assert text.count("Warning: The data has 50") == text.count(f"Warning (soft): {ONES}") == 1
    assert not any("<twins>" in text for text in documents)
    assert "Warning" not in (folder / "summary.tex").read_text()


def test_a_warning_names_the_sweep_points_if_it_spares_others(tmp_path, capsys):
    runs = [run(point={"model": "soft"}, warnings=[ONES]), run(point={"model": "plain"})]
    print_results(load_results(write_folder(tmp_path, runs)))
    assert f"Warning (a, model=soft): {ONES}" in capsys.readouterr().out


@pytest.mark.parametrize(("target", "is_noted"), [(None, True), (0.75, True), (0.76, False)])
def test_a_target_that_the_commonest_class_meets_is_noted(tmp_path, capsys, target, is_noted):
    print_results(load_results(write_folder(tmp_path, [run(constant_scores={"accuracy": 0.75})], target=0.7), target))
    assert (f"scores 75.0%, which meets the target of {target or 0.7:.1%}" in capsys.readouterr().out) == is_noted


def test_a_run_that_stalled_and_diverged_is_counted_once(tmp_path, capsys):
    jobs = [job(), job(outcome="failed", failure="non-finite upload")]
    runs = [run(jobs=jobs, status="stalled", cause="stuck"), run(seed=1, jobs=jobs), run("b")]
    print_results(load_results(write_folder(tmp_path, runs)))
    assert "1 diverged, 1 stalled and diverged" in capsys.readouterr().out


def test_the_kernel_path_is_a_column(folder):
    assert list(pd.read_csv(folder / "runs.csv")["kernel_path"].fillna("")) == ["fused"] * 10 + [""]


def test_latex_gets_ascii_alone(folder):
    assert (folder / "summary.tex").read_text().isascii()
    assert latex("1½") == r"1\ensuremath{\frac{1}{2}}"
    assert latex(GREEK) == r"\ensuremath{\alpha}=0.6, \ensuremath{\tau}\ensuremath{\leq}4"
    assert latex("e\u0301ü²联") == r"\'{e}\"{u}\textsuperscript{2}{[}U+8054{]}"
