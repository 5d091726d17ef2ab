"""Variants, sweeps of one algorithm, baselines and costs, against cases worked out by hand."""

import re

import pandas as pd
import pytest
from pytest import approx

import simfl
from simfl.runner.expand import expand
from simfl.scenario.opening import open_scenario
from tests.release.support import output_of

FLEET = [
    {"name": "lab", "count": 2, "device": {"seconds_per_sample": 0.025, "load_power": "4 W", "idle_power": "1 W"}},
    {
        "name": "field",
        "device": {"seconds_per_sample": 0.1, "load_power": "3 W", "idle_power": "2 W"},
        "link": {"up": "20 B/s", "down": "40 B/s"},
    },
]
"""With shards of 40 and a model of 40 bytes, a job takes 1 s in the lab, and 1 + 4 + 2 s in the field."""
TARGET = {"metric": "loss", "value": 0.3}
VARIANTS = {
    "today": {},
    "board": {"fleet.field.device.seconds_per_sample": 0.025},
    "link": {"fleet.field.link.up": "40 B/s"},
}


@pytest.fixture
def runs_of(scenario):
    return lambda overrides=None, **changes: expand(open_scenario(scenario(fleet=FLEET, **changes), overrides or {}))


@pytest.fixture(scope="module")
def study(scenario, tmp_path_factory):
    algorithms = ["fedavg", {"name": "fedavg", "label": "twice", "epochs": 2}]
    changes = {"variants": VARIANTS, "baseline": {"variant": "today"}, "seeds": [0, 1], "target": TARGET}
    study = scenario(fleet=FLEET, algorithms=algorithms, evaluate={"versions": 1}, stop={"versions": 25}, **changes)
    return simfl.run(study, tmp_path_factory.mktemp("variants"), jobs=1)


def test_each_algorithm_is_held_against_itself_in_the_baseline_variant(study):
    assert list(study.summary["variant"]) == [*VARIANTS] * 2
    assert list(study.summary["speedup"]) == approx([1, 7 / 4, 7 / 6, 1, 11 / 5, 11 / 10])
    assert list(study.summary["baseline_setting"]) == [
        f"{name}, variant=today" for name in ("fedavg", "twice") for _ in range(3)
    ]


@pytest.mark.parametrize("baseline", ["link", "variant=link", {"variant": "link"}])
def test_another_baseline_needs_no_training(study, baseline):
    assert list(simfl.load(study.folder, baseline=baseline).summary["speedup"][:3]) == approx([6 / 7, 6 / 4, 1])


def test_a_baseline_may_be_one_setting(study, tmp_path):
    output_of("report", study.folder, "-o", tmp_path, "--baseline", "twice, link")
    times_s = study.runs.pivot(index="seed", columns=["algorithm", "variant"], values="time_to_target_s")
    expected = (times_s["twice", "link"] / times_s["fedavg", "board"]).prod() ** 0.5
    assert pd.read_csv(tmp_path / "summary.csv")["speedup"][1] == approx(expected)


def test_costs_up_to_the_target_by_group_and_direction(study):
    run = pd.read_csv(study.folder / "runs.csv").iloc[0]
    rounds = run["time_to_target_s"] / 7
    assert 0 < rounds < 25
    assert run["versions_to_target"] == approx(rounds)
    own = study.runs[(study.runs["algorithm"] == run["algorithm"]) & (study.runs["variant"] == run["variant"])]
    assert study.summary["versions_to_target"][0] == approx(own["time_to_target_s"].mean() / 7)
    lab_j, field_j = 2 * 4, 4 * 3 + 3 * 2
    assert [run["bytes_to_target"], run["energy_to_target_j"]] == approx([rounds * 240, rounds * (lab_j + field_j)])
    groups = pd.read_csv(study.folder / "groups.csv").head(2)
    costs = groups[["bytes_down_to_target", "bytes_up_to_target", "energy_to_target_j"]] / rounds
    assert costs.to_numpy().tolist() == [approx([80, 80, lab_j]), approx([40, 40, field_j])]
    missed = simfl.load(study.folder, metric="loss", target=0).runs
    assert missed[["bytes_to_target", "versions_to_target"]].isna().all(axis=None)


def test_a_job_under_way_at_the_target_counts_in_part(scenario, tmp_path):
    study = scenario(fleet=FLEET, evaluate={"every": "6 s"}, stop={"time": "12 s"})
    results = simfl.run(study, tmp_path, jobs=1)
    groups = simfl.load(tmp_path, metric="loss", target=results.curves["loss"][1]).groups
    # By 6 s the lab has made 12 jobs, and the field is halfway through its first upload.
    assert list(groups["bytes_down_to_target"]) == [12 * 40, 40]
    assert list(groups["bytes_up_to_target"]) == [12 * 40, 20]
    assert list(groups["energy_to_target_j"]) == approx([12 * 4, 18 * 6 / 7])


def test_a_sweep_of_one_algorithms_setting_multiplies_it_alone(runs_of):
    sweep = {"algorithms.fedasync.alpha": [0.2, 0.4, 0.6, 0.8], "algorithms.fedbuff.buffer": [1, 2, 3, 4]}
    runs = runs_of(algorithms=["fedavg", "fedasync", "fedbuff"], sweep=sweep, seeds=[0, 1])
    assert len(runs) == len({run.identity.work for run in runs}) == 18
    assert [list(run.point) for run in runs[::2]] == [[], *([key] for key in sweep for _ in range(4))]


def test_a_swept_key_skips_an_algorithm_that_has_its_own(runs_of):
    algorithms = ["fedavg", {"name": "fedbuff", "lr": 0.5}, {"name": "fedasync", "with": {"train.lr": 0.7}}]
    runs = runs_of(algorithms=algorithms, sweep={"train.lr": [0.1, 0.2]})
    assert [(run.point.get("train.lr"), run.scenario.train.lr) for run in runs] == [
        (0.1, 0.1),
        (0.2, 0.2),
        (None, 0.5),
        (None, 0.7),
    ]


def test_a_baseline_with_a_sweep_of_its_own_is_taken_at_its_fastest(scenario, tmp_path):
    algorithms = ["fedavg", {"name": "fedavg", "label": "other", "with": {"fleet.0.overhead": "9 s"}}]
    study = scenario(
        fleet=FLEET, algorithms=algorithms, sweep={"algorithms.fedavg.with.fleet.0.overhead": ["19 s", "0 s"]}
    )
    summary = simfl.run(
        study | {"target": TARGET, "evaluate": {"versions": 1}, "stop": {"versions": 25}}, tmp_path, jobs=1
    ).summary
    assert list(summary["speedup"]) == approx([1, 1, 7 / 10])


def test_set_reaches_into_a_variant_and_pins_one(runs_of):
    changes = {"variants": VARIANTS, "baseline": "today"}
    [run] = runs_of({"variant": "link", "variants.link.fleet.field.link.up": "5 B/s"}, **changes)
    assert (run.point, run.scenario.fleet[1].link.up.bytes_per_s) == ({"variant": "link"}, 5)


def test_a_variant_that_spares_an_algorithm_says_so_also_in_a_copy(scenario, tmp_path):
    study = scenario(
        algorithms=["fedavg", {"name": "fedbuff", "lr": 0.2}], variants={"a": {}, "hot": {"train.lr": 0.3}}
    )
    with pytest.warns(UserWarning, match=(message := "The variant hot does not change the train.lr of fedbuff")):
        simfl.plan(study, tmp_path)
    assert message in (tmp_path / "summary.md").read_text()


def test_a_nested_variant_warns_of_what_it_drops(runs_of):
    [run] = runs_of(variants={"fast": {"train": {"lr": 0.5}}})
    assert "drops its batch_size. To keep the rest, write dotted keys, like train.lr." in run.point_warnings[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variants": {"a": {"fleet.feild.count": 2}}}, "unknown group 'feild'. Did you mean 'field'"),
        ({"variants": {"a": {"seeds": [1]}}}, "seeds cannot be changed by a variant"),
        ({"variants": {"a": ["train.lr"]}}, "give the keys that change"),
        ({"variants": ["a"]}, "variants: should be a valid dictionary"),
        ({"variants": {"a": {"fleet.1.count": 2}}, "sweep": {"fleet.field.count": [1]}}, "would replace this"),
        ({"variants": {"a": {"train.lr": 1}}, "algorithms": [{"name": "fedavg", "lr": 2}]}, "sets its own lr"),
        ({"sweep": {"train.lr": [1]}, "algorithms": [{"name": "centralized", "lr": 2}]}, "sets its own lr"),
        ({"variants": VARIANTS, "baseline": {"variant": "todya"}}, "Did you mean 'today'"),
        ({"baseline": {"variant": "today"}}, "unknown swept key 'variant'"),
        ({"sweep": {"train.lr": [0.1]}, "baseline": {"train.lr": 0.3}}, "unknown train.lr '0.3'"),
    ],
)
def test_slips_are_refused(runs_of, changes, message):
    with pytest.raises(simfl.InputError, match=re.escape(message)):
        runs_of(**changes)
