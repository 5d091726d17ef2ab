import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from pytest import approx

from simfl.charts import REPORTS_OWN_NAMES
from simfl.report.figures import all_charts
from simfl.report.figures.accuracy import accuracy_chart, time_to_target
from simfl.report.figures.chart import drawn
from simfl.report.figures.clients import staleness_by_device, timeline
from simfl.results.reading import load_results
from tests.results.made_up import job, run, write_folder


@pytest.fixture
def load(tmp_path):
    return lambda runs, **options: load_results(write_folder(tmp_path, runs, **options))


def test_the_mean_ends_with_the_first_seed_to_stop(load):
    table = accuracy_chart(
        load([run(curve={0: 0.1, 4: 0.7}), run(seed=1, curve={0: 0.3, 2: 0.5, 9: 0.8})]), "time_to_accuracy"
    ).table
    mean, tail = table[table.seed == "all"], table[table.seed == "1"]
    assert list(mean.time_s) == [0, 2, 4]
    assert list(mean.accuracy) == approx([0.2, 0.3, 0.6])
    assert (list(mean.lowest), list(mean.highest)) == ([0.1, 0.1, 0.5], [0.3, 0.5, 0.7])
    assert (list(tail.time_s), list(tail.accuracy)) == ([4, 9], [0.5, 0.8])


def test_bytes_and_energy_count_once_a_job_has_ended(load):
    results = load([run(curve={0: 0.1, 2: 0.5, 5: 0.7}, jobs=[job(end_s=2), job(end_s=3), job(end_s=4)])])
    assert list(accuracy_chart(results, "accuracy_by_bytes").table.bytes) == [0, 150, 450]
    assert list(accuracy_chart(results, "accuracy_by_energy").table.energy_j) == [0, 2, 6]


def test_there_is_no_energy_figure_if_a_jobs_energy_is_unknown(load):
    assert accuracy_chart(load([run(jobs=[job(), job(energy_j=None)])]), "accuracy_by_energy") is None


def test_the_staleness_table_counts_every_upload(load):
    jobs = [job(staleness=1), job(staleness=9, outcome="dropped"), job(staleness=None, outcome="unfinished")]
    table = staleness_by_device(load([run(jobs=jobs), run(seed=1, jobs=jobs[:1])])).table
    assert table.to_numpy().tolist() == [["a", "pi", "pi", 1, "applied", 2], ["a", "pi", "pi", 9, "dropped", 1]]


def test_a_job_that_was_cut_short_ends_in_the_phase_it_reached(load):
    jobs = [job(0, 0, 10, held_s=5), job(1, 0, 20, trained_s=None, outcome="failed")]
    table = timeline(load([run(jobs=jobs)])).table.sort_values(["client", "from_s"])
    assert list(table.phase) == ["download", "train", "upload", "held", "download", "train"]
    assert list(table.to_s) == [1, 8, 10, 15, 2, 20]


def test_the_sweep_is_in_numeric_order_and_marks_unreached_seeds(load):
    times_s = {None: [5, 6, 7], 16: [5, None, 9], 2: [None, None, 4]}
    runs = [run("a", seed, time_s, {"k": k}) for k in times_s for seed, time_s in enumerate(times_s[k])]
    with drawn(time_to_target(load(runs))) as figure:
        [axes] = figure.axes
        assert [label.get_text() for label in axes.get_xticklabels()] == ["2", "16", "none"]
        marks = {text.get_text(): text.xy for text in axes.texts if " of " in text.get_text()}
    assert marks.keys() == {"1 of 3", "2 of 3"}
    assert marks["2 of 3"] == (1, 9)


def test_labels_are_drawn_as_they_are_written(load):
    labels = ["$x$", "_x", r"$\nonsense$"]
    with drawn(accuracy_chart(load([run(label) for label in labels]), "time_to_accuracy")) as figure:
        FigureCanvasAgg(figure).draw()
        texts = figure.legends[0].get_texts()
    assert [text.get_text() for text in texts] == labels
    assert not any(text.get_parse_math() for text in texts)


@pytest.mark.parametrize("reach_s", [None, 10])
def test_twelve_series_stay_inside_each_figure(load, reach_s):
    logged = {"request_slot": 1, "reward": 0.1, "beta": 0.2, "steps": 10, "frozen_after": "4 x"}
    jobs = [
        job(start_s=at, end_s=at + 1, arrival_s=at + 1, compute_s=0.7, weight=0.5, interrupted=0, **logged)
        for at in (0, 1)
    ]
    groups = [{"name": f"group-{n}", "device": "pi", "clients": 1, "samples": 5} for n in range(9)]
    whole = {
        "groups": groups,
        "recalls": [0.5] * 30,
        "jobs": jobs,
        "columns": list(logged),
        "concurrency": 1,
        "tasks": 2,
        "clients": 1,
    }
    results = load([run(f"algorithm-{number}", 0, reach_s, {"k": k}, **whole) for number in range(6) for k in (1, 2)])
    charts = all_charts(results)
    tables = {"runs", "summary", "devices", "shut_out", "groups"}
    assert {chart.name for chart in charts} == REPORTS_OWN_NAMES - tables | {"requests", "frozen_layers"}
    for chart in charts:
        with drawn(chart) as figure:
            FigureCanvasAgg(figure).draw()
            texts = [*figure.texts, *(axes.title for axes in figure.axes)]
            for text in texts + [text for legend in figure.legends for text in legend.findobj(Text)]:
                box = text.get_window_extent()
                assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
