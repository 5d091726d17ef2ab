"""Slowdowns that are drawn once for each client."""

import math

import pytest
from pytest import approx
from scipy import stats

import simfl
from simfl.engine.fleet import Conditions
from simfl.errors import InputError
from simfl.randomness import stream
from simfl.scenario.fleet import Group, Slowdown
from simfl.scenario.opening import open_scenario
from simfl.scenario.schema import Scenario
from tests.support import clients


def draws(slowdown, count=3000, seed=0):
    group = Group.model_validate(clients(0.1, slowdown=slowdown)[0])
    return [Conditions(group, None, seed, client, math.inf).slowdown() for client in range(count)]


@pytest.mark.parametrize(
    ("slowdown", "distribution"),
    [
        ({"lognormal": 1.0}, stats.lognorm(1.0)),
        ({"lognormal": 0.4, "scale": 3}, stats.lognorm(0.4, scale=3)),
        ({"pareto": 1.5}, stats.pareto(1.5)),
        ({"pareto": 3, "scale": 0.5}, stats.pareto(3, scale=0.5)),
    ],
)
def test_the_draws_follow_their_distribution(slowdown, distribution):
    found = draws(slowdown)
    assert stats.kstest(found, distribution.cdf).pvalue > 0.01
    assert min(found) >= Slowdown(**slowdown).least


def test_the_seed_fixes_the_draws():
    assert draws({"pareto": 2}, 5) == draws({"pareto": 2}, 5) != draws({"pareto": 2}, 5, seed=1)
    assert draws({"uniform": [1, 5]}, 5) == [stream(0, "slowdown", client).uniform(1, 5) for client in range(5)]
    assert draws({"lognormal": 0, "scale": 2}, 5) == [2] * 5


def test_a_cap_changes_only_the_draws_above_it():
    free = draws({"pareto": 1}, 200)
    assert max(free) > 5
    assert draws({"pareto": 1, "scale": 2, "cap": 10}, 200) == [min(2 * each, 10) for each in free]


@pytest.mark.parametrize(
    ("slowdown", "bounds"),
    [({"lognormal": 1e308}, {1e-4, 1e4}), ({"pareto": 1e-320}, {1e4}), ({"pareto": 1e-9, "cap": 1e6}, {1e6})],
)
def test_extreme_draws_are_bounded(slowdown, bounds):
    assert set(draws(slowdown, 50)) == bounds


def test_jobs_take_their_clients_factor_times_as_long(simulate):
    slowdown = {"lognormal": 1.0}
    run = simulate(plan=True, fleet=clients(0.1, count=3, slowdown=slowdown), algorithms=["fedavg"])
    first = run.arrived.groupby("client")["arrival_s"].min()
    assert first.tolist() == approx([4 * factor for factor in draws(slowdown, 3)], abs=1e-5)


def test_a_run_of_the_slowest_clients_ends(simulate):
    speed = {"markov": {"states": [1, 0.5], "dwell": "10 s"}}
    fleet = clients(0.1, count=3, slowdown={"pareto": 1e-9}, speed=speed)
    run = simulate(plan=True, fleet=fleet, stop={"uploads": 3})
    assert run.arrived["arrival_s"].tolist() == approx([4 * 1e4 / 0.75] * 3, rel=0.03)


@pytest.mark.parametrize("key", ["lognormal", "pareto"])
def test_a_dotted_key_replaces_a_fixed_factor(scenario, key):
    document = open_scenario(scenario(fleet=clients(0.1, slowdown=2)), {f"fleet.0.slowdown.{key}": 1.5})
    assert document.validate(Scenario).fleet[0].slowdown == Slowdown(**{key: 1.5})


@pytest.mark.parametrize(
    ("slowdown", "message"),
    [
        ({"lognormal": 1, "pareto": 2}, "exactly one of: factor, uniform, lognormal, pareto"),
        ({"uniform": [1, 2], "cap": 2}, r"slowdown\.cap: this goes with lognormal or pareto"),
        ({"factor": 2, "scale": 2}, r"slowdown\.scale: this goes with lognormal or pareto"),
        ({"pareto": 2, "scale": 3, "cap": 2}, "below the scale of 3"),
        ({"pareto": 0}, "greater than 0"),
        ({"lognormal": 1, "scale": 1e-9}, "would take no time"),
    ],
)
def test_faults_are_refused(scenario, tmp_path, slowdown, message):
    with pytest.raises(InputError, match=message):
        simfl.plan(scenario(fleet=clients(0.1, slowdown=slowdown)), out=tmp_path)
