"""Exclusive classes and unequal shard sizes."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import simfl
from simfl.console.scenarios import export_partition
from simfl.data.partition import split
from simfl.errors import InputError
from simfl.reading.yaml import format_yaml
from simfl.runner.expand import expand
from simfl.scenario.opening import open_scenario
from simfl.scenario.partition import Partition
from tests.support import clients

KINDS = [
    {"kind": "iid"},
    {"kind": "iid", "sizes": {"lognormal": 3.0}},
    {"kind": "dirichlet", "alpha": 0.01},
    {"kind": "dirichlet", "balanced": True},
    {"kind": "dirichlet", "alpha": 1e-300, "balanced": True, "sizes": {"lognormal": 10.0}},
    {"kind": "shards", "shards_per_client": 1},
]
LABELS = np.tile(np.arange(10), 120)
GROUPS = {"lab": 4, "field": 2}


def counts(labels=LABELS, groups=GROUPS, seed=0, names=(), **partition):
    """Clients x classes, of shards that are disjoint, complete and not empty."""
    shards = split(labels, groups, Partition(**partition), seed, names)
    assert len(shards) == sum(groups.values())
    assert min(map(len, shards)) >= 1
    assert sorted(np.concatenate(shards)) == list(range(len(labels)))
    return np.array([np.bincount(labels[shard], minlength=labels.max() + 1) for shard in shards])


def test_a_group_holds_its_exclusive_classes_on_top_of_its_ordinary_part():
    held = counts(exclusive={"field": [8, 9]})
    assert held[:, :8].sum(axis=1).tolist() == [160] * 6
    assert held[:, 8:].sum(axis=1).tolist() == [0, 0, 0, 0, 120, 120]


def test_groups_that_list_one_class_share_it_and_may_hold_nothing_else():
    held = counts(groups={"a": 2, "b": 1, "c": 3}, exclusive={"b": 9, "c": [8, 9]}, only="c")
    assert held[:, 9].tolist() == [0, 0, 30, 30, 30, 30]
    assert held[:, 8].tolist() == [0, 0, 0, 40, 40, 40]
    assert held[:, :8].sum(axis=1).tolist() == [320, 320, 320, 0, 0, 0]


def test_each_pool_is_cut_into_label_shards_by_itself():
    held = counts(groups={"lab": 2, "field": 2}, kind="shards", exclusive={"field": [8, 9]})
    assert np.sort(held[:, :8]).tolist() == [[0] * 6 + [120] * 2] * 4
    assert held[:, 8:].sum(axis=1).tolist() == [0, 0, 120, 120]


@pytest.mark.parametrize("kind", KINDS)
def test_a_request_is_met_without_a_leak_exactly_when_halls_condition_holds(kind):
    random, outcomes = np.random.default_rng(0), set()
    for seed in range(120):
        labels = np.repeat(np.arange(4), random.integers(1, 7, 4))
        sizes, listed = random.multinomial(len(labels) - 3 - seed % 2, [1 / 3] * 3) + 1, random.random((3, 4)) < 0.5
        may_hold, groups = listed | ~listed.any(axis=0), dict(zip("abc", sizes.tolist(), strict=True))
        exclusive = {name: np.flatnonzero(row).tolist() for name, row in zip(groups, listed, strict=True)}
        subsets = [list(each) for size in (1, 2, 3) for each in combinations(range(3), size)]
        is_possible = all(sizes[each].sum() <= may_hold[each].any(axis=0)[labels].sum() for each in subsets)
        outcomes.add(is_possible)
        if is_possible:
            held = counts(labels, groups, seed, exclusive=exclusive, **kind)
            assert not held[~np.repeat(may_hold, sizes, axis=0)].any()
        else:
            with pytest.raises(InputError, match="need a sample each"):
                counts(labels, groups, seed, exclusive=exclusive, **kind)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("partition", "message"),
    [
        ({"exclusive": {"field": list(range(10))}}, "the 4 clients of lab need a sample each, .* have 0"),
        ({"exclusive": {"field": 9, "1": 8}}, "field is given twice"),
        ({"exclusive": {"field": 10}}, "unknown training class '10'"),
        ({"exclusive": {"field": 9}, "only": "lab"}, "lab would hold nothing"),
        ({"exclusive": {"field": [0, 1, 2, 3], "lab": [4, 5, 6, 7]}, "only": [0, 1]}, "these classes: 8, 9"),
        ({"sizes": {"groups": {"feild": 2}}}, "Did you mean 'field'"),
    ],
)
def test_an_impossible_request_is_refused_with_its_cause(partition, message):
    with pytest.raises(InputError, match=message):
        counts(**partition)


def test_neither_order_nor_spelling_changes_the_shards():
    groups = {"the-lab": 4, "fleet.1": 2}
    expected = counts(groups=groups, kind="dirichlet", exclusive={"the-lab": [0], "fleet.1": [8, 9]})
    for exclusive in [{"1": [9, "8"], "The Lab": 0}, {"Fleet.1": [8.0, 9, 9], "fleet.the_lab": 0}]:
        assert (counts(groups=groups, kind="dirichlet", exclusive=exclusive) == expected).all()


@pytest.mark.parametrize(
    ("names", "written", "number"),
    [
        ("1 2 3", 3, 2),
        ("1 2 3", 1, 0),
        ("lying sit_down walk", "Sit down", 1),
        ("A a b", "a", 1),
        ("false maybe true", True, 2),
        ("06 07 08", 7, 1),
        ("-1 0 1", -1, 0),
    ],
)
def test_classes_go_by_their_names(names, written, number):
    held = counts(np.tile(np.arange(3), 200), names=names.split(), exclusive={"field": written})
    assert np.flatnonzero(held[:4].sum(axis=0) == 0).tolist() == [number]


@pytest.mark.parametrize(
    ("names", "written", "message"),
    [("1 2 3", 0, "Choose from: 1, 2, 3"), ("run sit walk", "wakl", "mean 'walk'"), ("Ab aB c", "ab", "'Ab' or 'aB'")],
)
def test_a_class_that_no_one_name_matches_is_refused(names, written, message):
    with pytest.raises(InputError, match=message):
        counts(np.tile(np.arange(3), 20), names=names.split(), exclusive={"field": written})


def test_iid_sizes_by_group_are_exact():
    sizes = {"groups": {"field": 3}}
    assert counts(sizes=sizes).sum(axis=1).tolist() == [120] * 4 + [360] * 2
    assert counts(sizes=sizes, exclusive={"field": [8, 9]}).sum(axis=1).tolist() == [96] * 4 + [288 + 120] * 2


def test_drawn_sizes_are_log_normal_times_the_groups_factor():
    labels, groups = np.zeros(300_000, int), {"lab": 500, "field": 500}
    drawn, other = (counts(labels, groups, seed, sizes={"lognormal": 0.7})[:, 0] for seed in (0, 1))
    assert stats.kstest(drawn / stats.gmean(drawn), stats.lognorm(0.7).cdf).pvalue > 0.05
    assert abs(np.corrcoef(drawn, other)[0, 1]) < 0.1
    both = counts(labels, groups, sizes={"lognormal": 0.7, "groups": {"field": 3}})[:, 0]
    expected = drawn * np.repeat([1, 3], 500)
    assert both == approx(expected / expected.sum() * len(labels), abs=2.5)


def test_dirichlet_shares_have_the_mean_and_variance_that_the_sizes_give():
    labels = np.tile(np.arange(1000), 200)
    shares = counts(labels, kind="dirichlet", alpha=2, sizes={"groups": {"field": 3}}) / 200
    expected = stats.dirichlet(2 * 6 * np.array([0.1] * 4 + [0.3] * 2))
    assert shares.mean(axis=1) == approx(expected.mean(), rel=0.08)
    assert shares.var(axis=1) == approx(expected.var(), rel=0.2)


def test_a_balanced_split_stops_each_client_at_its_own_share():
    held = counts(kind="dirichlet", alpha=1e-9, balanced=True, sizes={"groups": {"field": 3}})
    assert held.sum(axis=1).tolist() == [120] * 4 + [360] * 2


@pytest.fixture
def study(scenario, pictures):
    """96 samples in 8 classes, for four clients of `lab` and two of a group with no name."""
    fleet = [*clients(0.01, name="lab", count=4), *clients(0.05, count=2)]
    return lambda **changes: scenario(data={"path": str(pictures)}, model="mlp", fleet=fleet, **changes)


def test_dotted_keys_reach_a_groups_classes_and_size(study, tmp_path):
    changes = {"partition.exclusive.LAB": 0, "partition.exclusive.fleet.1": [7], "partition.sizes.groups.fleet.1": "4"}
    document = open_scenario(study(partition={"exclusive": {"lab": [1, 2]}}), changes)
    export_partition(document, None, tmp_path / "split.csv", force=False)
    rows = pd.read_csv(tmp_path / "split.csv")
    assert [set(rows.client[rows.label == label]) for label in (0, 7)] == [{0, 1, 2, 3}, {4, 5}]
    assert rows.groupby("client").size().tolist() == [6 + 3] * 4 + [24 + 6] * 2


def test_a_sweep_over_classes_gives_runs_whose_files_repeat_them(study, tmp_path):
    sweep = {"partition.exclusive.fleet.1": [[], 7, [6, 7]]}
    simfl.plan(study(partition="iid", sweep=sweep), out=tmp_path)
    expected = {run.identity.work for run in expand(open_scenario(study(sweep=sweep), {}))}
    again = [expand(open_scenario(path, {}))[0] for path in tmp_path.glob("*/*/scenario.yaml")]
    assert {run.identity.work for run in again} == expected
    assert sorted(run.scenario.partition.exclusive["fleet.1"] for run in again) == [[], [6, 7], [7]]


def test_one_file_cannot_stand_for_a_sweep_that_moves_clients_between_groups(study, tmp_path):
    fleets = [[*clients(0.01, count=first), *clients(0.01, count=6 - first)] for first in (2, 4)]
    document = open_scenario(study(partition={"exclusive": {"fleet.1": 7}}, sweep={"fleet": fleets}), {})
    with pytest.raises(InputError, match="the sweep changes the split"):
        export_partition(document, None, tmp_path / "split.csv", force=False)


def test_centralised_training_takes_every_class(study, simulate):
    partition = {"exclusive": {"lab": 7}, "sizes": {"groups": {"lab": 2}}}
    run = simulate(plan=True, **study(partition=partition, algorithms=["centralized"]))
    assert set(run.arrived["samples"]) == {96}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["exclusive:", "  fleet.1: 1", "  lba: 2"], r"line 4: partition\.exclusive\.lba: .* Did you mean 'lab'"),
        (["exclusive:", "  fleet.1: 1", "  lab: 8"], r"line 4: partition\.exclusive\.lab: unknown training class '8'"),
        (["exclusive: {lab: 0, 1}"], r"line 2: partition\.exclusive\.1: .* in brackets"),
        (["kind: natural", "exclusive: {lab: 1}"], r"line 3: partition\.exclusive: .* the kind here is natural"),
        (["kind: shards", "sizes: {lognormal: 1}"], r"line 3: partition\.sizes: .* the kind here is shards"),
        (["sizes: {groups: {lab: 0}}"], r"line 2: partition\.sizes\.groups\.lab: give a relative size"),
        (["sizes: {}"], "give lognormal, groups or both"),
        (["only: lab"], r"line 2: partition\.only: these groups would hold nothing"),
    ],
)
def test_a_fault_is_reported_with_its_line(study, tmp_path, lines, message):
    (tmp_path / "study.yaml").write_text("\n  ".join(["partition:", *lines]) + "\n" + format_yaml(study()))
    with pytest.raises(InputError, match=message):
        simfl.plan(tmp_path / "study.yaml", out=tmp_path / "out")
