"""The text of a number in a run's tables."""

from hypothesis import example, given
from hypothesis import strategies as st

from simfl.results.recorder import _tidy_row


@given(st.floats() | st.floats(0, 1e6) | st.integers(0, 10**17).map(float))
@example(9999999999999.99)
@example(0.00009999999999999999)
@example(5e-324)
def test_a_float_is_written_as_python_writes_its_first_fourteen_digits(number):
    assert list(map(str, _tidy_row([number]))) == [repr(float(f"{number:.14g}"))]
