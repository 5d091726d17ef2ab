import math

import pandas as pd
from pytest import approx

from simfl.results.jobs import quantile_of_counts
from simfl.results.records import crossing_s
from simfl.results.summary import count_faster, mean_with_interval, median_time_s, speedup_with_interval
from simfl.scenario.metrics import METRICS
from simfl.scenario.schema import SUSTAINED_EVALUATIONS

ACCURACY = METRICS["accuracy"]


def curve(*accuracies):
    return pd.DataFrame({"time_s": range(0, 10 * len(accuracies), 10), "accuracy": accuracies})


def test_first_and_sustained_crossing():
    falls_back = curve(0.699, 0.7, 0.71, 0.69, 0.7, 0.72, 0.71)
    assert (crossing_s(falls_back, ACCURACY, 0.7), crossing_s(falls_back, ACCURACY, 0.7, SUSTAINED_EVALUATIONS)) == (
        10,
        40,
    )


def test_a_near_miss_is_no_crossing():
    assert math.isnan(crossing_s(curve(0.5, 0.699), ACCURACY, 0.7))


def test_the_interval_is_students():
    assert mean_with_interval([1, 2, 3]) == approx([2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5], abs=1e-4)


def test_a_missing_seed_is_not_left_out_of_a_mean():
    assert all(map(math.isnan, mean_with_interval([1, 2, math.nan])))


def test_an_interval_stays_within_what_is_possible():
    assert mean_with_interval([0.1, 0.9], lowest=0, highest=1) == (0.5, 0, 1)


def test_the_median_counts_a_missing_seed_as_infinitely_late():
    assert median_time_s([10, math.nan, 30, 20, math.nan]) == 30
    assert median_time_s([10, math.nan]) == math.inf


def test_the_speedup_is_a_geometric_mean_with_an_interval_on_logs():
    margin = 4.30265 / 3**0.5  # The ratios 1, 2 and 4 have logs to base 2 of mean 1 and deviation 1.
    assert speedup_with_interval([10, 20, 5], [10, 40, 20]) == approx([2, 2 ** (1 - margin), 2 ** (1 + margin)], 1e-5)


def test_a_speedup_needs_every_time_to_be_above_zero():
    assert math.isnan(speedup_with_interval([1, math.nan], [2, 2])[0])
    assert math.isnan(speedup_with_interval([0], [0])[0])


def test_any_time_beats_never_and_a_tie_is_no_win():
    assert count_faster([1, 9, math.nan, math.nan, 2], [2, math.nan, 5, math.nan, 2]) == 2


def test_a_quantile_is_a_value_that_occurred():
    counts = pd.Series({7: 1, 0: 10, 2: 9})
    assert [quantile_of_counts(counts, share) for share in (0, 0.5, 0.95, 1)] == [0, 0, 2, 7]
