import math

import pandas as pd
from pytest import approx

from simfl.results.statistics import crossing_s, mean_with_interval, sustained_crossing_s


def curve(*accuracies):
    return pd.DataFrame({"time_s": range(0, 10 * len(accuracies), 10), "accuracy": accuracies})


def test_first_and_sustained_crossing():
    falls_back = curve(0.699, 0.7, 0.71, 0.69, 0.7, 0.72, 0.71)
    assert (crossing_s(falls_back, 0.7), sustained_crossing_s(falls_back, 0.7)) == (10, 40)


def test_a_near_miss_is_no_crossing():
    assert math.isnan(crossing_s(curve(0.5, 0.699), 0.7))


def test_the_interval_is_students():
    assert mean_with_interval([1, 2, 3]) == approx([2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5], abs=1e-4)


def test_a_missing_seed_is_not_left_out_of_a_mean():
    assert all(map(math.isnan, mean_with_interval([1, 2, math.nan])))
