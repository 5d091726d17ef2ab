from itertools import combinations, product

import pandas as pd
import pytest

import simfl
from tests.support import InterruptAfter, clients, tiny, toy

RULES = ["fedavg", "feddyn", "port", "fedsa", "fedbuff", "ca2fl", "fadas", "fedasync", "aso-fed", "fedasmu"]
OBJECTIVES = [None, "moon", "proximal"]
FREEZERS = [
    None,
    {"name": "fedfreeze", "mu": 0.5, "level_threshold": 5, "slope_threshold": 1, "patience": 4},
    {"name": "autofreeze", "every_rounds": 1},
    {"name": "alf", "threshold": 0.99},
    {"name": "prefix", "layers": 1},
]
# Every rule meets every freezer, and the objectives rotate through both. ASO-Fed is proximal already.
TRIPLES = [
    (rule, OBJECTIVES[(row + column) % (2 if rule == "aso-fed" else 3)], freezer)
    for (row, rule), (column, freezer) in product(enumerate(RULES), enumerate(FREEZERS))
]


def test_the_triples_cover_every_pair():
    for one, other in combinations(range(3), 2):
        sizes = [len(RULES), len(OBJECTIVES), len(FREEZERS)]
        assert len({str((triple[one], triple[other])) for triple in TRIPLES}) == sizes[one] * sizes[other] - (
            other == 1
        )


@pytest.mark.parametrize(
    ("rule", "objective", "freezing"), TRIPLES, ids=lambda part: part["name"] if type(part) is dict else part
)
def test_combinations_resume_exactly_on_any_workers(simulate, workers, tmp_path, rule, objective, freezing):
    buffer = {"buffer": 2} if rule in ("fedbuff", "ca2fl", "fadas") else {}
    settings = {
        "algorithms": [{"name": rule, "objective": objective, "freezing": freezing, **buffer}],
        "model": tiny("deep"),
        "train": {"batch_size": 8, "momentum": 0.5, "lr": 0.3},
        "fleet": clients(0.01, 0.014, 0.023),
        "evaluate": {"uploads": 100},
        "stop": {"uploads": 48 if freezing is FREEZERS[2] else 18},  # AutoFreeze may take its time.
    }
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(10), checkpoint_every_s=0, **settings)
    run = simulate(**settings)
    assert simulate(folder=tmp_path, pool=workers, **settings).files == run.files
    assert not freezing or (run.updates.frozen_after != "x x x").any()


def test_an_added_objective_joins_a_rules_own_penalty(simulate):
    def model(algorithm):
        return simulate(algorithms=[algorithm], model=tiny("deep")).files["model.safetensors"]

    both = model({"name": "fedprox", "mu": 0.5, "objective": "moon"})
    assert both == model({"name": "moon", "objective": {"name": "proximal", "mu": 0.5}})
    assert both not in (model("moon"), model({"name": "fedprox", "mu": 0.5}))


@pytest.mark.parametrize(
    ("algorithm", "changes", "reason"),
    [
        ({"name": "moon", "objective": "moon"}, {}, "own loss"),
        ({"name": "fedfreeze", "freezing": "alf"}, {}, "has its freezer already"),
        ({"name": "fedfreeze", "local": False, "global": False}, {}, "nothing would freeze"),
        ({"name": "fedavg", "freezing": {"name": "prefix", "layers": 3}}, {}, "freeze at most 2"),
        ({"name": "fedavg", "freezing": "fedfreez"}, {}, "Did you mean 'fedfreeze'"),
        ({"name": toy("toy"), "freezing": "alf"}, {}, "one current global model"),
        ("fedfreeze", {"server": {"injected_staleness": 2}}, "one current global model"),
        ("moon", {"model": tiny("linear")}, "no layer before it"),
        ("fedavg", {"train": {"lr": {5: 0.1}}}, "versions, from 0"),
        ("fedavg", {"train": {"epochs": {0: 1, 5: 0}}}, "greater than or equal to 1"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(scenario, tmp_path, algorithm, changes, reason):
    with pytest.raises(simfl.InputError, match=reason):
        simfl.run(scenario(**{"model": tiny("deep"), "algorithms": [algorithm]} | changes), out=tmp_path)


def test_epochs_and_the_rate_follow_their_schedules_also_when_written_out(scenario, tmp_path):
    train = {"epochs": {0: 1, 2: 3}, "lr": {0: 0.5, 1: 0.25}}
    study = scenario(algorithms=[toy("logging_lr")], train=train, fleet=clients(0.01), stop={"versions": 3})
    first = simfl.plan(study, out=tmp_path / "first")
    again = simfl.plan(tmp_path / "first" / first.runs.path[0] / "scenario.yaml", out=tmp_path / "again")
    assert (list(again.updates.samples), list(again.updates.lr)) == ([120, 120, 360], [0.5, 0.25, 0.25])


def test_the_figures_of_freezing_and_of_time(scenario, tmp_path):
    algorithm = {"name": "fedavg", "freezing": {"name": "prefix", "layers": 0}, "label": "none"}
    frozen = {"name": "fedasync", "freezing": {"name": "prefix", "layers": 1}}
    fleet = clients(0.01, 0.04, link={"latency": "0.3 s"})  # Rounds of 3 s: 0.6 + 2.4 computing, 2 x 0.6 in transfer.
    simfl.plan(scenario(model=tiny("deep"), algorithms=[algorithm, frozen], fleet=fleet), out=tmp_path)
    split = pd.read_csv(tmp_path / "time_split.csv").iloc[0]
    assert [split.compute, split.transfer, split.waiting] == pytest.approx([0.5, 0.2, 0.3])
    shares = pd.read_csv(tmp_path / "frozen_layers.csv").groupby(["run", "layer"], sort=False).frozen_share.mean()
    assert list(shares) == [0, 0, 0, 1, 0, 0]
