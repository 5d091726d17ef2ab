"""A user's part declares charts, and the report draws them from the result files."""

import json
import re
import shutil
from typing import ClassVar

import pandas as pd
import pytest
from pydantic import Field
from pytest import approx

import simfl
from simfl.algorithms import Routine
from simfl.charts import Heatmap, Trend
from simfl.report.figures.chart import drawn
from simfl.report.figures.declared import declared_charts
from simfl.report.logged import logged_sheet
from simfl.report.view import View
from simfl.report.write import write_report
from simfl.results.folder import write_charts
from simfl.results.reading import load_results
from tests.results.made_up import job, run, write_folder
from tests.support import HERE, clients, files_of, tiny

EFFORT = Trend(name="effort", caption="<b>Steps</b> & more", panels={"steps": "Steps, in $", "staleness": "Staleness"})
SIZES = Heatmap(name="sizes", caption="Made-up sizes.", column="sizes", row="block", value="size")


class Logging(Routine):
    columns = ("steps", "sizes")
    charts = (SIZES, EFFORT)

    def run(self, job):
        job.log(steps=job.total_steps, sizes=f"{job.total_steps / 8} 3 x")
        yield job.train()


@pytest.fixture(scope="module")
def study(scenario):
    return scenario(algorithms=[{"name": "fedasync", "routine": Logging}, "fedbuff"], fleet=clients(0.01))


@pytest.fixture(scope="module")
def results(study, tmp_path_factory):
    return simfl.run(study, tmp_path_factory.mktemp("declared"), jobs=1)


@pytest.fixture
def charts_of(tmp_path):
    """A function that gives the charts of made-up runs. Each run is a declaration with the cells that jobs logged."""

    def charts_of(*runs):
        common = {"interrupted": 0, "steps": 8}
        jobs = [
            [job(0, at, at + 1, arrival_s=at + 1, sizes=cell, **common) for at, cell in enumerate(cells)]
            for _, cells in runs
        ]
        write_folder(tmp_path, [run(f"a{number}", jobs=own) for number, own in enumerate(jobs)])
        for number, (chart, _) in enumerate(runs):
            write_charts(tmp_path / f"runs/{number}", [chart])
        return declared_charts(View(load_results(tmp_path)))

    return charts_of


def test_the_tables_hold_what_the_part_logged(results):
    """The one client has 120 samples in batches of 10, so each job takes 12 steps and 1.2 s."""
    effort, sizes = (pd.read_csv(results.folder / f"figures/{name}.csv") for name in ("effort", "sizes"))
    assert set(effort.run) == set(sizes.run) == {"fedasync, seed 0"}
    assert list(effort.time_s) == approx([1.2 * (1 + number) for number in range(12)] * 2)
    assert list(effort["mean"]) == [12] * 12 + [0] * 12
    assert list(sizes.groupby("block")["size"].mean()) == approx([1.5, 3, float("nan")], nan_ok=True)


def test_the_summary_has_the_means_of_a_trends_columns(results):
    summary = (results.folder / "summary.md").read_text()
    assert "| algorithm | steps | staleness |\n|---|---|---|\n| fedasync | 12 | 0 |\n| fedbuff | - | - |" in summary


def test_each_seed_counts_once_and_only_uploads_with_a_number_count(tmp_path):
    """The seeds' means are 2, 8 and none, from 2 of 4, 1 of 1 and 0 of 1 uploads. A failed run has no jobs."""
    cells = [[1, 3, None, "x"], [8], [None]]
    runs = [
        run(seed=seed, jobs=[*(job(arrival_s=1, slot=cell) for cell in own), job(outcome="cancelled", slot=100)])
        for seed, own in enumerate(cells)
    ]
    write_folder(tmp_path, [*runs, run(seed=3, status="failed", cause="No memory.")])
    for number in range(3):
        write_charts(tmp_path / f"runs/{number}", [Trend(name="slots", caption="", panels={"slot": "Slot"})])
    assert logged_sheet(load_results(tmp_path)).rows == [["a", "5 (50.0%)"]]


def test_the_page_has_the_trends_first_and_captions_stay_text(results):
    page = (results.folder / "report.html").read_text()
    places = [page.index(f"{name}.pdf") for name in ("time_split", "effort", "sizes", "label_split")]
    assert places == sorted(places)
    assert "&lt;b&gt;Steps&lt;/b&gt; &amp; more" in page


def test_the_example_of_the_docs(scenario, tmp_path):
    """Each half of the one client's job is 60 samples of 0.01 s."""
    [code] = re.findall(r"```python\n(.*?)```", (HERE.parent / "docs/reports.md").read_text(), re.DOTALL)
    (tmp_path / "halves.py").write_text(code)
    algorithm = {"name": "fedasync", "routine": f"{tmp_path / 'halves.py'}:Halves"}
    simfl.plan(scenario(algorithms=[algorithm], fleet=clients(0.01)), tmp_path / "out")
    assert dict(pd.read_csv(tmp_path / "out/figures/halves.csv").groupby("half").value.mean()) == approx(
        {1: 0.6, 2: 0.6}
    )


def test_only_a_run_with_charts_has_the_file(results):
    assert [(results.folder / path / "charts.json").exists() for path in results.runs.path] == [True, False]


def test_a_plan_has_heatmaps_and_no_trends(study, tmp_path):
    assert [chart.name for chart in declared_charts(View(simfl.plan(study, tmp_path)))] == ["sizes"]


@pytest.mark.parametrize("change", [lambda text: text[:50], lambda text: text.replace("Made-up", "Real"), json.dumps])
def test_a_damaged_file_is_refused_and_its_run_is_done_again(study, results, tmp_path, change):
    folder = shutil.copytree(results.folder, tmp_path / "copy")
    path = folder / results.runs.path[0] / "charts.json"
    path.write_text(change(path.read_text()))
    with pytest.raises(simfl.InputError, match=r"is damaged: charts\.json was cut or changed"):
        load_results(folder)
    with pytest.warns(UserWarning, match="done again"):
        simfl.run(study, folder, jobs=1)
    assert files_of(folder) == files_of(results.folder)


def test_runs_from_before_the_file_get_the_same_shipped_charts(scenario, tmp_path):
    algorithm = {"name": "fedasmu", "freezing": {"name": "prefix", "layers": 1}}
    simfl.run(scenario(model=tiny("deep"), algorithms=[algorithm]), tmp_path, jobs=1)
    [path] = tmp_path.glob("runs/*/charts.json")
    path.unlink()
    before = files_of(tmp_path)
    assert {"requests.png", "frozen_layers.png"} < before.keys()
    write_report(tmp_path)
    assert files_of(tmp_path) == before


@pytest.mark.parametrize(
    ("listed", "reason"),
    [
        (
            (Trend(name="a", caption="", panels={"stpes": ""}),),
            "'a' has an unknown column 'stpes'. Did you mean 'steps'",
        ),
        ((Heatmap(name="a", caption="", column="sizes", share_left_of="total"),), "unknown column 'total'"),
        (EFFORT, "charts must be a tuple"),
        (("steps",), "charts must be a tuple"),
    ],
)
def test_charts_that_cannot_be_drawn_are_refused_before_any_run(scenario, tmp_path, listed, reason):
    class Wrong(Logging):
        charts = listed

    with pytest.raises(simfl.InputError, match=reason):
        simfl.run(scenario(algorithms=["fedavg", {"name": "fedasync", "routine": Wrong}]), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        *(({"name": name}, "Heatmap.name: write up to 60") for name in ["../up", "Runs", "a.b", "a\n", "", "a" * 61]),
        *(({"name": name}, f"has a {name}.csv of its own") for name in ["runs", "timeline"]),
        ({"row": "=1+1"}, "Heatmap.row"),
        ({"value": "run"}, "must differ"),
        ({"colour": "red"}, "Heatmap.colour"),
    ],
)
def test_a_wrong_declaration_is_refused(fields, reason):
    with pytest.raises(simfl.InputError, match=reason):
        Heatmap(**SIZES.model_dump() | fields)


def part_with_own_charts(member):
    """A routine that uses the name as a part for simfl 0.1 could, and logs the 3 that it finds there."""

    class Base(Routine):
        columns = ("found",)

        def run(self, job):
            job.log(found=self.charts() if member == "method" else len(self.charts))
            yield job.train()

    class Setting(Base):
        charts: list[str] = Field(default=["a", "b", "c"])

    class Constant(Base):
        charts: ClassVar[str] = "abc"

    class Method(Base):
        def charts(self):
            return 3

    class Property(Base):
        @property
        def charts(self):
            return "abc"

    return {"setting": Setting, "constant": Constant, "method": Method, "property": Property}[member]


@pytest.mark.parametrize("member", ["setting", "constant", "method", "property"])
def test_a_part_may_use_the_name_charts_for_something_else(scenario, tmp_path, member):
    results = simfl.plan(scenario(algorithms=[{"name": "fedasync", "routine": part_with_own_charts(member)}]), tmp_path)
    assert set(results.updates.found.dropna()) == {3}
    assert not list(tmp_path.glob("plans/*/charts.json"))


def test_different_charts_of_one_name_get_their_own_files(charts_of):
    shares = SIZES.model_copy(update={"share_left_of": "steps"})
    plain, left = charts_of((SIZES, ["2 x"]), (shares, ["2 x"]), (SIZES, ["4 1"]))
    assert (plain.name, list(plain.table.run.unique())) == ("sizes", ["a0, seed 0", "a2, seed 0"])
    assert (left.name, list(left.table["size"])) == ("sizes-2", [1 - 2 / 8, 0])


@pytest.mark.parametrize(
    ("cells", "legend"),
    [
        ([1, 4, 4, None], ["0", "2", "4"]),
        (["-2 6", "1", "1"], ["-2", "2", "6", "no number"]),
        (["0 inf"], ["0", "0.5", "1", "no number"]),
    ],
)
def test_the_legend_spans_the_values(charts_of, cells, legend):
    [chart] = charts_of((SIZES, cells))
    with drawn(chart) as figure:
        assert [text.get_text() for text in figure.legends[0].get_texts()] == legend


def test_a_value_beyond_named_shades_is_pointed_out(charts_of):
    [chart] = charts_of((SIZES.model_copy(update={"shades": ("none", "half", "all")}), ["0.5 2"]))
    with drawn(chart) as figure:
        assert any("beyond the shades" in text.get_text() for text in figure.texts)


def test_there_is_no_chart_if_nothing_was_logged(charts_of):
    trend = Trend(name="a", caption="", panels={"sizes": ""})
    assert charts_of((SIZES, [None]), (SIZES, [" "]), (trend, [None]), (trend, ["text"])) == []
