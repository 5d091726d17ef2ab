"""Running a model on the kernels, and in float64 PyTorch."""

from copy import deepcopy

import pytest
import torch
from torch.utils._pytree import tree_leaves

from simfl.kernels import why_unavailable

if reason := why_unavailable():
    pytest.skip(reason, allow_module_level=True)

from simfl.kernels import native, stages  # noqa: F401
from simfl.kernels.rewriting import Program  # noqa: F401
from simfl.kernels.tuning import TunedModel, tuned  # noqa: F401


def on_kernels(model, inputs, is_private=False):
    """A copy that is rewritten without the check on samples, so that a fault cannot hide behind a fallback."""
    fast = deepcopy(model)
    kernels = TunedModel(fast)
    kernels.install(inputs)
    with torch.no_grad():
        kernels.load(dict(fast.named_parameters()), dict(model.named_parameters()), is_private)
    return fast, kernels


def results_of(model, inputs, forward=None):
    """The outputs, the gradients of the inputs and of each parameter, and the buffers."""
    inputs = inputs.detach().clone().requires_grad_(inputs.requires_grad)
    torch.manual_seed(0)
    outputs = (forward or model)(inputs)
    if outputs.requires_grad:
        (outputs * torch.randint(-2, 3, outputs.shape)).sum().backward()
    return [outputs.detach(), inputs.grad, *(parameter.grad for parameter in model.parameters()), *model.buffers()]


def in_float64(model, inputs):
    return results_of(deepcopy(model).double(), inputs.double())


def largest_error(found, expected):
    """As a share of each tensor's largest value. NaN if there is one."""
    pairs = zip(tree_leaves(found), tree_leaves(expected), strict=True)
    gaps = [((one - other).abs().max(), other.abs().max()) for one, other in pairs if not one is other is None]
    return float(torch.tensor([(gap / size).item() if gap else 0.0 for gap, size in gaps]).max())


def assert_near(found, expected, share=1e-4):
    assert largest_error(found, expected) <= share
