"""PyTorch's switches for a GPU can be set and read without one."""

import pytest
import torch
from torch import backends

import simfl
from simfl.training.host import repeatable_torch

OPERATORS = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul)
OLD_GETTERS = (
    torch.get_float32_matmul_precision,
    lambda: backends.cudnn.allow_tf32,
    lambda: backends.cuda.matmul.allow_tf32,
)
CALLERS = {
    "nothing": lambda: None,
    "new for all": lambda: setattr(backends, "fp32_precision", "tf32"),
    "new for matmul": lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
    "new for conv": lambda: setattr(backends.cudnn.conv, "fp32_precision", "ieee"),
    "old for matmul": lambda: torch.set_float32_matmul_precision("medium"),
    "old for cudnn": lambda: setattr(backends.cudnn, "allow_tf32", False),
}


@pytest.fixture(autouse=True)
def made_up_gpu(monkeypatch):
    """It has a generator, and nothing else."""
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda *_: None)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda *_: None)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    yield
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = True
    backends.fp32_precision = backends.cuda.matmul.fp32_precision = backends.mkldnn.matmul.fp32_precision = "none"


def precisions():
    def read(getter):
        try:
            return getter()
        except RuntimeError:
            return "raises"

    return [each.fp32_precision for each in OPERATORS] + [read(getter) for getter in OLD_GETTERS]


@pytest.mark.parametrize("accelerator", ["cpu", "cuda"])
@pytest.mark.parametrize("caller", CALLERS)
def test_float32_is_exact_whatever_the_caller_has_set_and_the_callers_settings_come_back(caller, accelerator):
    CALLERS[caller]()
    before = precisions()
    with repeatable_torch(accelerator):
        assert precisions() == [*["ieee"] * len(OPERATORS), "highest", False, False]
    assert precisions() == before


def test_a_gpu_gets_deterministic_kernels_and_not_just_warnings():
    with repeatable_torch("cuda"):
        assert torch.get_deterministic_debug_mode() == 2  # 1 would be warnings.
        assert (backends.cudnn.deterministic, backends.cudnn.benchmark) == (True, False)
    assert (torch.get_deterministic_debug_mode(), backends.cudnn.deterministic) == (0, False)


def test_an_operator_that_cannot_repeat_is_named_with_the_way_out():
    with pytest.raises(simfl.RunError, match=r"^put_ would not repeat.*cpu"), repeatable_torch("cuda"):
        torch.zeros(2).put_(torch.tensor([0, 0]), torch.ones(2))  # PyTorch refuses this one on any device.
