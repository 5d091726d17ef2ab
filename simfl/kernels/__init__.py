"""A tuned CPU path for convolutional networks. See docs/speed.md."""

from importlib import import_module
from typing import NamedTuple

REWRITTEN, BY_LAYER, PYTORCH = "rewritten", "by-layer", "pytorch"


class KernelPath(NamedTuple):
    name: str = PYTORCH
    fallback: str = ""
    """Why a faster path could not be taken."""


def why_unavailable() -> str | None:
    try:
        import_module("simfl.kernels._native")
    except ModuleNotFoundError:
        return "simfl was installed without a C compiler"
    except ImportError as error:
        return str(error)
    return None
