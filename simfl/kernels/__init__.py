"""A tuned CPU path for the convolution, ReLU and pooling blocks of small models. See docs/speed.md."""

from importlib import import_module

PYTORCH = "pytorch"
"""The name of the path that is not tuned."""


def why_unavailable() -> str | None:
    try:
        import_module("simfl.kernels._native")
    except ModuleNotFoundError:
        return "simfl was installed without a C compiler"
    except ImportError as error:
        return str(error)
    return None
