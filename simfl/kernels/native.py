"""The compiled kernels. Both builds give the same bits, so the choice between them is one of speed alone."""

from importlib import import_module
from types import ModuleType

from torch import Tensor

NARROW_LANES, WIDE_LANES = 8, 16

narrow = import_module("simfl.kernels._native")
try:
    widest = import_module("simfl.kernels._native_wide")
except ImportError:  # It needs AVX-512.
    widest = narrow


def for_channels(*counts: int) -> ModuleType:
    """The widest build whose vectors so many channels fill."""
    return narrow if any(count % WIDE_LANES for count in counts) else widest


def address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()
