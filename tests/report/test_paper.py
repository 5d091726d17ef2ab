import re
import shutil
import subprocess

import pytest

from simfl.report.write import write_report
from tests.report.test_notes import LABELS
from tests.results.made_up import run, write_folder


def seeds(label, times_s, final, **others):
    curves = [
        {0: 0.1, time_s: 0.7, time_s + 5: final + seed / 100} if time_s else None for seed, time_s in enumerate(times_s)
    ]
    return [run(label, seed, None, curve=curve, **others) for seed, curve in enumerate(curves)]


def rows_of(folder):
    """Each row's cells, without the commands that only set type."""
    body = (folder / "summary.tex").read_text().partition(r"\midrule")[2].partition(r"\bottomrule")[0]
    plain = re.sub(r"\\raggedright |\\scriptsize|\\ensuremath|[{}]| \\\\", "", body.replace(r"\,", " "))
    return [line.split(" & ") for line in plain.strip().splitlines()]


def test_it_has_means_with_intervals_and_the_best_in_bold_and_no_median(tmp_path):
    runs = [
        *seeds("fedavg", [40, 50, 60], 0.8),
        *seeds("fedbuff", [20, 25, 30], 0.75),
        *seeds("moon", [10, 10, None], 0.7),
    ]
    write_report(write_folder(tmp_path, runs))
    # With two degrees of freedom, t is 4.303. So a deviation of 10 gives 24.8, and one of a point 2.5.
    assert rows_of(tmp_path) == [
        ["FedAvg", r"50.0 \pm 24.8", "1.00", r"\textbf81.0 \pm 2.5"],
        ["FedBuff", r"\textbf25.0 \pm 12.4", r"\textbf2.00 [2.00, 2.00]", r"76.0 \pm 2.5"],
        ["MOON", "(2/3)", r"\textendash", r"63.7 \pm 29.4"],
    ]
    assert r"\label{tab:simfl-summary}" in (tmp_path / "summary.tex").read_text()


def test_a_crash_is_no_miss_and_an_interval_stays_within_what_is_possible(tmp_path):
    write_report(write_folder(tmp_path, [*seeds("a", [10, 30], 0.8), run("b", status="failed", cause="broken")]))
    assert [row[:2] for row in rows_of(tmp_path)] == [["a", r"\textbf20.0 [0.0, 147.1]"], [r"b\S", r"\textendash"]]
    assert "Some runs failed or are unfinished." in (tmp_path / "summary.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("kind", ["run", "plan"])
def test_it_compiles_and_fits_the_narrow_column_of_a_two_column_page(tmp_path, kind):
    labels = [*LABELS, "an_unbroken_label_that_is_far_wider_than_any_column", "[x]*", "<b>50%_a&b</b>"]
    runs = [
        each
        for number, label in enumerate(labels)
        for policy in ("drop", "interrupt")
        for each in seeds(
            label, [100, 50 + 100 * number], 0.8, point={"server.on_stale": policy}, family=label + policy
        )
    ]
    write_report(write_folder(tmp_path, runs, kind))
    page = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}\input{%s}\end{document}"
    for name in ("tables/details", "summary"):
        (tmp_path / "paper.tex").write_text(page % name)
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
