"""Settings of the process that computes."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from simfl.errors import InputError
from simfl.models.seeding import seeded_globals

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def find_device(accelerator: str) -> torch.device:
    if accelerator == "cuda" and not torch.cuda.is_available():
        raise InputError("accelerator cuda: PyTorch finds no CUDA device here. Use the cpu.")
    return torch.device(accelerator)


@contextmanager
def repeatable_torch(accelerator: str = "cpu") -> Iterator[None]:
    """Compute as a worker does, whatever the calling program has set, and then restore its settings."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_num_threads(1)  # The order of a sum, and so its last bits, depends on the thread count.
        torch.set_default_dtype(torch.float32)
        stack.enter_context(seeded_globals(0))
        stack.enter_context(torch.enable_grad())
        if accelerator == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats only with this.
            stack.enter_context(torch.random.fork_rng(devices=[torch.cuda.current_device()]))
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
            mode, warn_only = (
                torch.are_deterministic_algorithms_enabled(),
                torch.is_deterministic_algorithms_warn_only_enabled(),
            )
            stack.callback(torch.use_deterministic_algorithms, mode, warn_only=warn_only)
            torch.use_deterministic_algorithms(True, warn_only=True)
        yield


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the system, only to fault them in again.

    This cannot be undone, so it is for processes that are simfl's own.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
