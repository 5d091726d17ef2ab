import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from pytest import approx

from simfl.charts import REPORTS_OWN_NAMES
from simfl.devices.profiles import shipped_profiles
from simfl.errors import InputError
from simfl.registry import ALGORITHMS
from simfl.report.figures import all_charts
from simfl.report.figures.chart import drawn
from simfl.report.figures.clients import staleness_by_device, timeline
from simfl.report.figures.curves import accuracy_chart
from simfl.report.figures.ranking import speedup
from simfl.report.figures.sweeps import final_scores, time_to_target
from simfl.report.names import PROPER_NAMES
from simfl.report.view import Display, View
from simfl.results.reading import load_results
from tests.results.made_up import job, run, write_folder


@pytest.fixture
def load(tmp_path):
    return lambda runs, **display: View(load_results(write_folder(tmp_path, runs)), Display(**display))


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def notes_of(figure):
    return " ".join(text.get_text() for text in figure.texts).replace("\n", " ")


def thresholds():
    """FedAvg is the same at every bound. FedAsync is at its fastest with 8, and FedBuff with 2."""
    times_s = {"fedasync": [50, 40, 20, 30], "fedbuff": [25, 35, 45, 55]}
    points = [{"server.max_staleness": bound} for bound in (2, 4, 8, None)]
    runs = [run("fedavg", 0, 60, point) for point in points]
    for name, own in times_s.items():
        runs += [
            run(name, 0, time_s, point, family=f"{name}{time_s}") for time_s, point in zip(own, points, strict=True)
        ]
    return runs


def test_the_mean_ends_with_the_first_seed_to_stop(load):
    table = accuracy_chart(
        load([run(curve={0: 0.1, 4: 0.7}), run(seed=1, curve={0: 0.3, 2: 0.5, 9: 0.8})]), "time_to_accuracy"
    ).table
    mean, tail = table[table.seed == "all"], table[table.seed == "1"]
    assert list(mean.time_s) == [0, 2, 4]
    assert list(mean.accuracy) == approx([0.2, 0.3, 0.6])
    assert (list(mean.lowest), list(mean.highest)) == ([0.1, 0.1, 0.5], [0.3, 0.5, 0.7])
    assert (list(tail.time_s), list(tail.accuracy)) == ([4, 9], [0.5, 0.8])


def test_bytes_and_energy_count_a_job_under_way_in_part(load):
    results = load([run(curve={0: 0.1, 2: 0.5, 5: 0.7}, jobs=[job(end_s=2), job(end_s=2.25), job(end_s=4)])])
    # At 2 s, the second job is 4/9 through its upload of 50 bytes, and 8/9 through its 2 J. The third still trains.
    assert list(accuracy_chart(results, "accuracy_by_bytes").table.bytes) == [0, 150 + 122 + 100, 450]
    assert list(accuracy_chart(results, "accuracy_by_energy").table.energy_j) == approx([0, 2 + 16 / 9 + 1, 6])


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
    runs = [run("a", seed, time_s, {"k": k}, family=str(k)) for k in times_s for seed, time_s in enumerate(times_s[k])]
    with drawn(time_to_target(load(runs))) as figure:
        [axes] = figure.axes
        assert [label.get_text() for label in axes.get_xticklabels()] == ["2", "16", "none"]
        marks = {text.get_text(): text.xy for text in axes.texts if "/" in text.get_text()}
    assert marks.keys() == {"1/3", "2/3"}
    assert marks["2/3"] == (1, 9)


@pytest.mark.parametrize("other_s", [49, 50, 51])
def test_the_counts_of_two_close_medians_do_not_overlap(load, other_s):
    times_s = {"a": [50, 50, None], "b": [other_s, other_s, None]}
    runs = [
        run(name, seed, time_s if k == 1 else 20, {"k": k}, family=f"{name}{k}")
        for name in times_s
        for k in range(1, 9)
        for seed, time_s in enumerate(times_s[name])
    ]
    with drawn(time_to_target(load(runs))) as figure:
        FigureCanvasAgg(figure).draw()
        first, second = (text.get_window_extent() for text in figure.axes[0].texts if text.get_text() == "2/3")
    assert not first.overlaps(second)


def test_six_panels_of_final_scores_give_each_score_its_own_rows(load):
    points = [{"k": k, "data": data, "policy": policy} for data in "ab" for policy in "xyz" for k in (1, 2)]
    groups = [{"name": "lab", "device": "pi", "clients": 2, "samples": 13}]
    runs = [
        run(point=point, family=str(n), curve={0: 0.1, 9: 0.8 + n / 100}, recalls=[n / 100, 1], groups=groups)
        for n, point in enumerate(points)
    ]
    with drawn(final_scores(load(runs))) as figure:
        heights = [list(axes.lines[0].get_ydata()) for axes in figure.axes]
        assert notes_of(figure).count("Worst-class recall (%)") == 2
        assert [bool(axes.get_title()) for axes in figure.axes] == ([True] * 3 + [False] * 3) * 2
    firsts = [80, 82, 84, 0, 2, 4, 86, 88, 90, 6, 8, 10]
    assert heights == [approx([first, first + 1]) for first in firsts]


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
    settings = [(f"algorithm-{number}", k) for number in range(6) for k in (1, 2)]
    charts = all_charts(load([run(name, 0, reach_s, {"k": k}, family=f"{name}{k}", **whole) for name, k in settings]))
    tables = {"runs", "summary", "devices", "shut_out", "groups", "bottlenecks", *["speedup"] * (not reach_s)}
    assert {chart.name for chart in charts} == REPORTS_OWN_NAMES - tables | {"requests", "frozen_layers"}
    for chart in charts:
        with drawn(chart) as figure:
            FigureCanvasAgg(figure).draw()
            texts = [*figure.texts, *(axes.title for axes in figure.axes)]
            for text in texts + [text for legend in figure.legends for text in legend.findobj(Text)]:
                box = text.get_window_extent()
                assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text


@pytest.mark.parametrize(
    ("time_s", "ticks"), [(10, ["1", "2", "4"]), (100, ["0.5", "0.7", "0.8", "0.9", "1"]), (250, ["0.25", "0.5", "1"])]
)
def test_the_ticks_of_speedups_reach_a_far_slower_or_faster_method(load, time_s, ticks):
    with drawn(speedup(load([run("fedavg", 0, 50), run("fedasync", 0, time_s)]))) as figure:
        assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ticks


def test_a_sweeps_curves_meet_in_one_panel_with_each_method_at_its_best(load):
    chart = accuracy_chart(load(thresholds()), "time_to_accuracy")
    with drawn(chart) as figure:
        assert len(figure.axes) == 1
        assert legend_of(figure) == ["FedAvg", "FedAsync, threshold 8", "FedBuff, threshold 2"]
        assert "3 of the 9 settings that differ: each method at its best." in notes_of(figure)
    assert len(chart.table.drop_duplicates(["algorithm", "server.max_staleness"])) == 12


def test_show_chooses_the_settings(load):
    with drawn(
        accuracy_chart(load(thresholds(), show=["FedAvg", "fedbuff, max_staleness=none"]), "time_to_accuracy")
    ) as figure:
        assert legend_of(figure) == ["FedAvg", "FedBuff, no threshold"]
    with pytest.raises(InputError, match=r"--show: unknown server.max_staleness '3'"):
        load(thresholds(), show=["max_staleness=3"])


def test_smoothing_is_centred_and_stated_and_spares_the_table(load):
    chart = accuracy_chart(load([run(curve={0: 0.1, 1: 0.7, 2: 0.4, 3: 0.7})], smooth=3), "time_to_accuracy")
    with drawn(chart) as figure:
        assert list(figure.axes[0].lines[0].get_ydata()) == approx([10, 40, 60, 70])
        assert "Smoothed over 3 evaluations." in notes_of(figure)
    assert list(chart.table.accuracy) == [0.1, 0.7, 0.4, 0.7]


def test_until_ends_the_drawn_curve_and_says_so_and_spares_the_table(load):
    runs = [run(curve={0: 0.1, 2: 0.5, 4: 0.7, 100: 0.9})]
    chart = accuracy_chart(load(runs, until_s=3), "time_to_accuracy")
    with drawn(chart) as figure:
        assert list(figure.axes[0].lines[0].get_xdata()) == approx([0, 2, 3])
        assert list(figure.axes[0].lines[0].get_ydata()) == approx([10, 50, 60])
        assert figure.axes[0].get_xlim()[1] == approx(3, rel=0.05)
        assert "Only the first 3 s of each run." in notes_of(figure)
    assert list(chart.table.accuracy) == [0.1, 0.5, 0.7, 0.9]
    with drawn(accuracy_chart(load(runs, until_s=500), "time_to_accuracy")) as figure:
        assert figure.axes[0].lines[0].get_ydata()[-1] == approx(90)
        assert "Only the first" not in notes_of(figure)


def test_until_ends_the_curve_against_energy_at_what_was_spent_by_then(load):
    jobs = [job(0, start_s, start_s + 2, energy_j=5) for start_s in (0, 2, 4)]
    view = load([run(curve={0: 0.1, 2: 0.3, 4: 0.5, 6: 0.9}, jobs=jobs)], until_s=4)
    with drawn(accuracy_chart(view, "accuracy_by_energy")) as figure:
        assert list(figure.axes[0].lines[0].get_xydata()[-1]) == approx([10, 50])


def test_until_hides_the_later_score_of_a_method_that_moves_no_bytes(load):
    jobs = [job(0, start_s, start_s + 2, bytes_down=0, bytes_up=0) for start_s in (0, 2, 4)]
    view = load([run(curve={0: 0.1, 2: 0.3, 4: 0.5, 6: 0.9}, jobs=jobs)], until_s=4)
    with drawn(accuracy_chart(view, "accuracy_by_bytes")) as figure:
        assert list(figure.axes[0].lines[0].get_xydata()[-1]) == approx([0, 50])


def test_a_curve_does_not_rise_before_the_model_has_changed(load):
    rounds = [job(0, 0, 9, applied_s=9), job(0, 9, 18, applied_s=18)]
    with drawn(
        accuracy_chart(load([run(curve={0: 0.1, 10: 0.5, 18: 0.7}, jobs=rounds)]), "time_to_accuracy")
    ) as figure:
        times_s, scores = figure.axes[0].lines[0].get_data()
    assert (list(times_s), list(scores)) == (approx([0, 9, 10, 18, 18]), approx([10, 10, 50, 50, 70]))


def test_a_band_is_one_standard_error_and_says_so(load):
    chart = accuracy_chart(load([run(curve={0: 0.1, 2: 0.4}), run(seed=1, curve={0: 0.1, 2: 0.6})]), "time_to_accuracy")
    with drawn(chart) as figure:
        corners = figure.axes[0].collections[0].get_paths()[0].vertices
        assert sorted({round(y, 9) for x, y in corners if x == 2}) == [
            40,
            60,
        ]  # Two seeds lie one error from their mean.
        assert "Bands: one standard error." in notes_of(figure)
    assert list(chart.table.standard_error) == approx([0, 0.1])


def test_each_algorithms_own_key_gets_a_panel_and_the_others_are_levels(load):
    runs = [run("fedavg", 0, 60)]
    runs += [run("fedasync", 0, 100 * a, {"algorithms.fedasync.alpha": a}, family=str(a)) for a in (0.2, 0.4)]
    runs += [run("fedbuff", 0, 5 * k, {"algorithms.fedbuff.buffer": k}, family=str(k)) for k in (2, 4, 8)]
    with drawn(time_to_target(load(runs))) as figure:
        assert [[list(line.get_ydata()) for line in axes.lines] for axes in figure.axes] == [
            [[60, 60], [20, 40]],
            [[60, 60], [10, 20, 40]],
        ]
        assert "Buffer size of FedBuff" in notes_of(figure)
        assert "algorithms." not in notes_of(figure)


def test_every_shipped_algorithm_and_board_has_a_proper_name_unless_a_label_has_taken_it(load):
    assert {*ALGORITHMS, *shipped_profiles()} <= PROPER_NAMES.keys()
    with drawn(accuracy_chart(load([run("fedavg"), run("FedAvg"), run("moon")]), "time_to_accuracy")) as figure:
        assert legend_of(figure) == ["fedavg", "FedAvg", "MOON"]
