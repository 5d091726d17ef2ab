import math
from statistics import median

import pytest

from simfl.scenario.metrics import METRICS
from simfl.scenario.tuning import Values
from simfl.tuning.judging import Goal
from simfl.tuning.search import Search, waves
from simfl.tuning.space import Axis
from tests.results.made_up import run, write_folder


def search(axes, badness, trials, seed=0):
    finder, tried, values = Search([axis.key for axis in axes], seed), [], []
    for wave in waves(trials):
        known = [(badness(*each),) for each in values]
        for _ in wave:
            tried.append(finder.propose(axes, tried, known))
        values = [tuple(axis.value_at(each[axis.key]) for axis in axes) for each in tried]
    return values


def test_thirty_trials_come_closer_to_the_best_than_blind_draws():
    def distance(*point):
        return math.dist(point, (0.7, 0.3, 0.5))

    axes = [Axis(key, Values(uniform=[0, 1])) for key in "xyz"]
    nearest = [min(distance(*point) for point in search(axes, distance, 30, seed)) for seed in range(9)]
    # Half the time, 30 blind draws hit a ball whose volume is 1 - 0.5 ** (1 / 30). Its radius is 0.176.
    assert median(nearest) < 0.7 * 0.176


def test_a_grid_is_covered_before_any_point_is_repeated():
    axes = [Axis("a", Values(choices=[None, 2, 8])), Axis("b", Values(choices=["drop", "wait", "interrupt"]))]
    assert len(set(search(axes, lambda a, b: a or 99, 9))) == 9


def test_a_range_gives_round_values_within_its_ends():
    assert [Axis("x", Values(log=[0.001, 0.1])).value_at(at) for at in (0, 0.25, 0.5, 1)] == [0.001, 0.00316, 0.01, 0.1]
    assert Axis("x", Values(uniform=[0.99, 0.999])).value_at(1 / 7) == 0.99129
    assert Axis("x", Values(uniform=["30 s", "2 min"])).value_at(0.5) == "75 s"
    assert [Axis("x", Values(uniform=[1, 3]), True).value_at(at) for at in (0, 0.32, 0.34, 0.68, 1)] == [1, 1, 2, 3, 3]


@pytest.mark.parametrize(("last", "status"), [(0.46, "done"), (0.44, "diverged")])
def test_a_run_that_collapses_after_the_target_is_a_bad_trial(tmp_path, last, status):
    write_folder(tmp_path, [run(curve={0: 0.1, 10: 0.8, 20: last})])
    assert Goal(METRICS["accuracy"], 0.8).judge([tmp_path / "runs/0"]).status == status
