import os
import sys

import psutil
import pytest

from simfl.report.forking import forked
from simfl.report.pictures import pictures_of
from simfl.report.view import View
from simfl.results.reading import load_results
from tests.results.made_up import run, write_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only there does simfl fork.")


@pytest.mark.parametrize("cores", [2, 64])
def test_pictures_are_the_same_on_any_number_of_cores(tmp_path, cores):
    view = View(load_results(write_folder(tmp_path, [run("a"), run("b")])))
    assert pictures_of(view, cores) == pictures_of(view)


def test_a_forked_call_runs_in_a_prepared_copy():
    prepared = []
    with forked(lambda number: (os.getpid(), [*prepared, number]), lambda: prepared.append(1)) as call:
        process_id, numbers = call.start(2)()
    assert (numbers, prepared) == ([1, 2], [])
    assert not psutil.pid_exists(process_id)


def test_the_caller_does_the_work_of_a_copy_that_died():
    with forked(lambda _: os.getpid(), lambda: os._exit(1)) as call:
        assert call.start(bytes(10**7))() == os.getpid()


def test_an_error_is_raised_in_the_caller():
    with pytest.raises(ZeroDivisionError), forked(lambda number: 1 / number) as call:
        call.start(0)()


def test_a_copy_that_is_never_called_is_stopped():
    before = psutil.Process().children()
    with forked(print):
        pass
    assert psutil.Process().children() == before
