"""Settings of the process that computes."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from simfl.errors import InputError, RunError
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
        stack.enter_context(_full_precision())
        if accelerator == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats only with this.
            stack.enter_context(_deterministic_kernels())
        if accelerator == "cuda" or torch.cuda.is_initialized():  # A run on the CPU may reseed a GPU too.
            stack.enter_context(torch.random.fork_rng(devices=[torch.cuda.current_device()]))
        yield


@contextmanager
def _full_precision() -> Iterator[None]:
    """No TF32 or bfloat16 inside float32 operators.

    PyTorch has old and new switches for that, and reading an old one raises while they disagree. Models read
    either, so both are set.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    operators = (backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn)
    cudnn_allowed_tf32 = True  # Its default, which a program that uses the new switches has left alone.
    with suppress(RuntimeError):
        cudnn_allowed_tf32 = cudnn.allow_tf32
    with ExitStack() as stack:
        for switch in (backends, cudnn, mkldnn, *operators):  # Parents first: a child reports what it inherits.
            stack.enter_context(temporarily(switch, "fp32_precision", "none"))
        stack.callback(setattr, cudnn, "allow_tf32", cudnn_allowed_tf32)
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        cudnn.allow_tf32 = False
        torch.set_float32_matmul_precision("highest")
        for switch in operators:
            switch.fp32_precision = "ieee"
        yield


@contextmanager
def _deterministic_kernels() -> Iterator[None]:
    """Strictly so: if PyTorch is only to warn, attention keeps its backward pass that does not repeat."""
    with ExitStack() as stack:
        for name, value in {"enabled": True, "benchmark": False, "deterministic": True}.items():
            stack.enter_context(temporarily(torch.backends.cudnn, name, value))
        stack.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        torch.use_deterministic_algorithms(True)
        try:
            yield
        except RuntimeError as error:
            operator, is_at_fault, _ = str(error).partition(" does not have a deterministic implementation")
            if not is_at_fault:
                raise
            raise RunError(
                f"{operator} would not repeat on a GPU. Replace the layer that uses it, or train on the cpu."
            ) from error


@contextmanager
def temporarily(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the system, only to fault them in again.

    This cannot be undone, so it is for processes that are simfl's own.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)


def return_freed_memory() -> None:
    """For after work that is done once, and needs more memory than the steps that follow."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
