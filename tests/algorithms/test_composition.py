from itertools import combinations, product

import pandas as pd
import pytest

import simfl
from tests.support import InterruptAfter, clients, tiny, toy

ROUNDS = ["fedavg", "feddyn", "fedavgm", "fedadam", "fedyogi", "scaffold", "fednova"]
RULES = [
    *ROUNDS,
    "port",
    "fedsa",
    "fedbuff",
    "ca2fl",
    "fadas",
    "pisces",
    "fedcompass",
    "fedasync",
    "aso-fed",
    "fedasmu",
]
OBJECTIVES = [None, "moon", "proximal"]
FREEZERS = [
    None,
    {"name": "fedfreeze", "mu": 0.5, "level_threshold": 5, "slope_threshold": 1, "patience": 4},
    {"name": "autofreeze", "every_rounds": 1},
    {"name": "alf", "threshold": 0.99},
    {"name": "prefix", "layers": 1},
]
CODECS = [None, "float16", "int8", {"name": "qsgd", "levels": 255}, {"name": "topk", "share": 0.5}]
SELECTORS = ["uniform", "oort", "pisces"]
POLICIES = [None, "drop", "wait", "interrupt"]
CHOICES = [RULES, OBJECTIVES, FREEZERS, CODECS, SELECTORS, POLICIES]
# Every rule meets every freezer, and the rest rotate through both. ASO-Fed is proximal already.
MIXTURES = [
    (
        rule,
        OBJECTIVES[(column + row) % (2 if rule == "aso-fed" else 3)],
        freezer,
        CODECS[(column + row) % 5],
        SELECTORS[(column + row // 5) % 3],
        POLICIES[(column + row // 2) % 4],
    )
    for (row, rule), (column, freezer) in product(enumerate(RULES), enumerate(FREEZERS))
]


def name_of(part):
    return part["name"] if type(part) is dict else part


def mixed(rule, objective, freezing, codec, selection, policy):
    entry = {"name": rule, "objective": objective, "freezing": freezing, "selection": selection, "upload": codec}
    entry |= {"download": codec} if codec in ("float16", "int8") else {}
    entry |= {"buffer": 2} if rule in ("fedbuff", "ca2fl", "fadas") else {}
    entry |= {"min_steps": 2, "max_steps": 6} if rule == "fedcompass" else {}
    entry |= {"deadline": "0.68 s", "over_select": 1.34} if rule in ROUNDS and policy else {}
    return {
        "algorithms": [entry],
        "model": tiny("deep"),
        "train": {"batch_size": 8, "momentum": 0.5, "lr": 0.3},
        "fleet": clients(0.01, 0.014, 0.023, 0.012),
        "server": {"concurrency": 3} | ({"max_staleness": 2, "on_stale": policy} if policy else {}),
        "evaluate": {"uploads": 100},
        "stop": {"uploads": 48 if freezing is FREEZERS[2] else 18},  # AutoFreeze may take its time.
    }


def test_the_mixtures_cover_every_pair():
    for one, other in combinations(range(len(CHOICES)), 2):
        pairs = {str((mixture[one], mixture[other])) for mixture in MIXTURES}
        assert len(pairs) == len(CHOICES[one]) * len(CHOICES[other]) - (other == 1)


@pytest.mark.parametrize("mixture", MIXTURES, ids=lambda mixture: "-".join(str(name_of(part)) for part in mixture))
def test_mixtures_resume_exactly_on_any_workers(simulate, workers, tmp_path, mixture):
    settings = mixed(*mixture)
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(10), checkpoint_every_s=0, **settings)
    run = simulate(**settings)
    assert simulate(folder=tmp_path, pool=workers, **settings).files == run.files
    assert run.outcome["cause"] == "uploads" and run.outcome["versions"] > 2
    assert not settings["algorithms"][0]["freezing"] or (run.updates.frozen_after != "x x x").any()


@pytest.mark.parametrize(("row", "rule"), list(enumerate(RULES)))
def test_plans_are_exact_for_codecs_and_deadlines_and_say_where_they_are_not(simulate, row, rule):
    settings = mixed(rule, None, None, CODECS[1 + row % 4], "uniform", POLICIES[1 + row % 3])
    settings["fleet"] = clients(0.01, 0.014, 0.023, 0.012, link={"up": "50 kbit/s", "down": "200 kbit/s"})
    settings["algorithms"][0] |= {"request": "middle"} if rule == "fedasmu" else {}
    plan, run = simulate(plan=True, **settings), simulate(**settings)
    columns = run.timeline.loc[:, :"overhead_s"].columns.drop("weight")
    assert plan.updates[columns].equals(run.updates[columns]) and not plan.outcome["approximate"]
    settings["algorithms"][0]["selection"] = SELECTORS[1 + row % 2]
    assert simulate(plan=True, **settings).outcome["approximate"] or rule == "fedcompass"  # It starts all clients.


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
