"""Dotted keys that reach into bare values, and the hints for names that are not known."""

import pytest

import simfl
from simfl.runner.expand import expand
from simfl.scenario.opening import open_scenario

RULE = """
from simfl.algorithms import ServerRule

class Rule(ServerRule):
    rate: float = 1.0

    def aggregate(self, server, updates):
        return server.model
"""


def identity(scenario, overrides):
    [run] = expand(open_scenario(scenario, overrides))
    return run.identity


@pytest.mark.parametrize(
    ("key", "bare", "inner", "value", "meant"),
    [
        ("server.injected_staleness", 2, "versions", 3, 3),
        ("server.injected_staleness", 2, "uniform", [0, 3], {"uniform": [0, 3]}),
        ("train.lr", 0.1, "20", 0.01, {0: 0.1, 20: 0.01}),
        ("train.augment", "none", "flip", True, {"flip": True}),
        ("train.lr_decay", 0.9, "per", "upload", {"factor": 0.9, "per": "upload"}),
        ("algorithms.0.lr_decay", 0.9, "per", "upload", {"factor": 0.9, "per": "upload"}),
        ("algorithms.0.train.lr_decay", 0.9, "per", "upload", {"factor": 0.9, "per": "upload"}),
        ("algorithms.0.objective", "proximal", "mu", 0.5, {"name": "proximal", "mu": 0.5}),
        ("fleet.0.device", "jetson-nano", "Seconds-Per-Sample", 0.5, {"seconds_per_sample": 0.5}),
        ("fleet.0.link", "wifi", "latency", "1 s", {"preset": "wifi", "latency": "1 s"}),
        ("partition", "dirichlet", "alpha", 0.1, {"kind": "dirichlet", "alpha": 0.1}),
        ("partition", "split.csv", "kind", "iid", "iid"),
        ("data", "other.csv", "name", "mnist", "mnist"),
    ],
)
def test_a_dotted_key_reaches_into_a_bare_value(scenario, key, bare, inner, value, meant):
    assert identity(scenario(), {key: bare, f"{key}.{inner}": value}) == identity(scenario(), {key: meant})


def test_a_rules_setting_keeps_its_bare_name_whatever_the_setting_is_called(scenario, tmp_path):
    (tmp_path / "rule.py").write_text(RULE)
    name = f"{tmp_path / 'rule.py'}:Rule"
    meant = identity(scenario(algorithms=[{"name": name, "rate": 0.5}]), {})
    assert identity(scenario(algorithms=[name]), {"algorithms.0.rate": 0.5}) == meant


def refusal(scenario, overrides):
    with pytest.raises(simfl.InputError, match="unknown") as error:
        identity(scenario, overrides)
    return str(error.value)


@pytest.mark.parametrize(
    "overrides",
    [
        *({"algorithms": [name]} for name in ("mime", "refl", "fedper", "fedadagrad", "ditto")),
        {"compression": "top-k"},
        {"privacy": 1},
        {"server.selection": "random"},
    ],
)
def test_another_things_name_gets_no_hint(scenario, overrides):
    assert "Did you mean" not in refusal(scenario(), overrides)


@pytest.mark.parametrize(
    ("overrides", "meant"),
    [
        ({"algorithms": ["prot"]}, "port"),
        ({"algorithms": ["moom"]}, "moon"),
        ({"algorithms": ["fedbuf"]}, "fedbuff"),
        ({"artition": "iid"}, "partition"),
        ({"train.rl": 1}, "lr"),
        ({"train.batch": 1}, "batch_size"),
        ({"train.local_epochs": 1}, "epochs"),
        ({"fleet.0.device": "pi5"}, "raspberry-pi-5"),
    ],
)
def test_a_near_miss_gets_one(scenario, overrides, meant):
    assert f"Did you mean {meant!r}?" in refusal(scenario(), overrides)
