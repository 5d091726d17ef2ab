import gc

import pytest

from simfl.runner.collector import rare_collections


@pytest.mark.parametrize(("given", "within"), [(700, 100_000), (0, 0), (10**6, 10**6)])
def test_collections_are_rare_for_a_while_and_never_more_frequent(given, within):
    before = gc.get_threshold()
    gc.set_threshold(given)
    try:
        with rare_collections():
            assert gc.get_threshold()[0] == within
        assert gc.get_threshold() == (given, *before[1:])
    finally:
        gc.set_threshold(*before)
