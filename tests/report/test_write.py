import json
import math

import matplotlib
import pandas as pd
import pytest

from simfl.console.printing import print_results
from simfl.errors import InputError
from simfl.report.escaping import latex, markdown, spreadsheet
from simfl.report.write import write_comparison, write_report
from simfl.results.reading import load_results
from tests.results.made_up import job, run, write_folder
from tests.support import files_of

LABELS = ["<b>50%_a&b</b>", "$x$", "=1+1", "_x", "a|b", "[red]../up\x1b"]
CRASH = {"status": "failed", "cause": "<script>out of memory"}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    runs = [run(label, point={"k": k}) for label in LABELS for k in (2, None)]
    folder = write_folder(tmp_path_factory.mktemp("report"), [*runs, run("crash", point={"k": 2}, **CRASH)])
    write_report(folder)
    return folder


def test_each_figure_is_a_png_a_pdf_and_a_csv_and_no_label_is_a_path(report):
    figures = ["time_to_target", "time_to_accuracy", "accuracy_by_bytes", "accuracy_by_energy"]
    figures += ["staleness_by_device", "timeline", "label_split"]
    expected = {f"{name}.{suffix}" for name in figures for suffix in ("png", "pdf", "csv")}
    expected |= {"runs.csv", "summary.csv", "summary.md", "summary.tex", "devices.csv", "shut_out.csv", "groups.csv"}
    expected |= {"report.html", "report.json", "trace.json", "simfl.json", "runs", "figures", "tables"}
    assert {path.name for path in report.iterdir()} == expected
    assert {path.stem for path in report.glob("figures/*")} == {"differences", "final_scores", "speedup"}


def test_the_page_is_self_contained_and_labels_stay_text(report):
    page = (report / "report.html").read_text()
    assert "&lt;b&gt;50%_a&amp;b&lt;/b&gt;" in page
    assert "&lt;script&gt;out of memory" in page
    assert "<td>pi</td><td>fitted</td>" in page
    assert not any(part in page for part in ("<b>", "<script", "http:", "https:", str(report)))
    assert page.count("src=") == page.count('src="data:image/png') == 10


def test_labels_stay_text_in_markdown_and_latex(report):
    assert r"| a\|b | 2 | 1 of 1 | 10.0 |" in (report / "summary.md").read_text()
    assert r"\raggedright \$x\$ & \textbf{10.0} &" in (report / "summary.tex").read_text()
    assert markdown(LABELS[0] + "\n$") == r"&lt;b&gt;50%\_a&amp;b&lt;/b&gt; \$"
    assert latex(LABELS[0]) == r"\textless{}b\textgreater{}50\%\_a\&b\textless{}/b\textgreater{}"
    assert latex(r"[a]--\b") == r"{[}a{]}-{}-\textbackslash{}b"


def test_no_table_holds_a_formula(report):
    for path in report.glob("*.csv"):
        assert not any(cell.startswith("=") for cell in pd.read_csv(path, dtype=str).fillna("").to_numpy().flat)
    assert "'=1+1" in set(pd.read_csv(report / "runs.csv").algorithm)
    assert [spreadsheet(cell) for cell in ("@a", "-a", "-1+1", "\t=a")] == ["'@a", "'-a", "'-1+1", "'\t=a"]
    assert [spreadsheet(cell) for cell in ("a=1", "-1e-05", "-0.5", -3)] == ["a=1", "-1e-05", "-0.5", -3]


def test_labels_stay_text_in_the_terminal(report, capsys):
    print_results(load_results(report))
    printed = capsys.readouterr().out
    assert all(label.strip("\x1b") in printed for label in LABELS)
    assert "\x1b" not in printed
    assert "1 failed" in printed


def test_swept_numbers_read_back_as_numbers(report):
    assert list(pd.read_csv(report / "summary.csv").k[:2]) == pytest.approx([2, math.nan], nan_ok=True)


def test_a_plan_says_which_timings_are_exact(tmp_path, capsys):
    print_results(load_results(write_folder(tmp_path, [run("a"), run("b", approximate=True)], kind="plan")))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [(row[0], row[-1]) for row in rows if row[:1] in (["a"], ["b"])][:2] == [
        ("a", "exact"),
        ("b", "approximate"),
    ]


def test_a_target_above_the_one_that_stopped_the_runs_is_flagged(tmp_path, capsys):
    print_results(load_results(write_folder(tmp_path, [run(cause="target"), run(seed=1, cause="time")]), 0.9))
    assert "might have reached this one: 1 of 2 runs" in capsys.readouterr().out


def test_a_narrow_terminal_splits_the_table_and_not_its_words(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    runs = [run("fedasync", point={"server.on_stale": policy}) for policy in ("drop", "interrupt")]
    print_results(load_results(write_folder(tmp_path, runs, kind="plan")))
    printed = capsys.readouterr().out
    assert printed.count("algorithm") > 2
    assert all(word in printed for word in ("interrupt", "versions", "identical", "fedasync, drop"))


def test_a_report_repeats_to_the_byte_whatever_the_users_style(tmp_path):
    write_report(write_folder(tmp_path / "a", [run()]))
    with matplotlib.rc_context({"axes.facecolor": "red", "text.usetex": True, "savefig.bbox": "tight"}):
        write_report(write_folder(tmp_path / "b", [run()]))
    assert files_of(tmp_path / "a") == files_of(tmp_path / "b")


def test_an_earlier_scenarios_figures_go_and_other_files_stay(tmp_path):
    write_report(write_folder(tmp_path, [run()], kind="plan"))
    (tmp_path / "time_to_target.png").write_text("precious")
    write_report(write_folder(tmp_path, [run(**CRASH)]))
    assert [path.name for path in tmp_path.glob("*.p[nd][gf]")] == ["time_to_target.png"]
    assert not (tmp_path / "trace.json").exists()


def test_a_subfolder_loses_only_the_reports_own_figures(tmp_path):
    write_report(write_folder(tmp_path, [run("a"), run("b")]))
    assert (tmp_path / "figures/speedup.pdf").exists()
    (tmp_path / "figures/mine.pdf").write_text("precious")
    write_report(write_folder(tmp_path, [run("a")]))
    assert [path.name for path in tmp_path.glob("figures/*")] == ["mine.pdf"]


def test_the_trace_is_bounded_and_names_its_run(tmp_path):
    write_report(write_folder(tmp_path, [run(jobs=[job(0, at, at + 1) for at in range(2500)])], kind="plan"))
    process, thread, *slices = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert process["args"]["name"] == "a, seed 0 (the first 2000 of 2500 jobs)"
    assert thread["args"]["name"] == "client 0 (pi)"
    assert len(slices) == 6000
    assert [slices[1][key] for key in ("name", "ts", "dur")] == ["train", 100_000, 700_000]


def test_a_comparison_replaces_only_its_own_files(tmp_path):
    folders = [write_folder(tmp_path / name, [run(name, **CRASH)]) for name in "ab"]
    before = files_of(tmp_path / "a")
    for _ in range(2):
        assert list(write_comparison(folders, tmp_path / "out", None, None).summary.algorithm) == ["a", "b"]
    with pytest.raises(InputError, match="holds results"):
        write_comparison(folders, folders[0], None, None)
    (tmp_path / "summary.md").write_text("precious")
    with pytest.raises(InputError, match="no comparison wrote"):
        write_comparison(folders, tmp_path, None, None)
    assert files_of(tmp_path / "a") == before
