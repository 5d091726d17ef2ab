import random

import numpy as np
import pytest
import torch

from simfl.models.seeding import seed_globals, seeded_globals
from simfl.training.pool import InProcess
from simfl.training.workspace import Workspace

GRID = torch.arange(24.0).reshape(2, 3, 2, 2) - 7
COMPLEX = torch.complex(GRID, GRID.flip(0))
TENSORS = {
    **{str(dtype): GRID.to(dtype) for dtype in (torch.bfloat16, torch.half, torch.double, torch.int8, torch.bool)},
    "float8": GRID.to(torch.float8_e4m3fn),
    "complex": COMPLEX,
    "conjugate": COMPLEX.conj(),
    "negated": COMPLEX.conj().imag,
    "scalar": torch.tensor(2.5, dtype=torch.bfloat16),
    "empty": torch.empty(0, 3, dtype=torch.complex64),
    "tail": GRID[1],
    "sliced": GRID[:, ::2, 1],
    "expanded": GRID[0, 0, 0].expand(5, 2),
    "channels-last": GRID.contiguous(memory_format=torch.channels_last),
    "trainable": GRID.bfloat16().requires_grad_(),
    "parameter": torch.nn.Parameter(COMPLEX),
    "sparse": GRID.relu().to_sparse(),
    "sparse-parameter": torch.nn.Parameter(GRID.relu().bfloat16().to_sparse(), requires_grad=False),
}


def on(pool, function, *arguments):
    pool.reset()
    pool.submit("ticket", function, arguments)
    return pool.collect()[1]


@pytest.mark.parametrize("name", TENSORS)
def test_any_tensor_comes_back_from_a_worker_as_it_went(workers, name):
    sent = TENSORS[name]
    back = on(workers, lambda _, tensor: tensor, sent)
    for aspect in ("__class__", "dtype", "shape", "layout", "requires_grad"):
        assert getattr(back, aspect) == getattr(sent, aspect)
    assert back.to_dense().tolist() == sent.to_dense().tolist()
    assert back.is_sparse or back.stride() == sent.clone().stride()


def test_a_task_draws_alike_anywhere_and_leaves_the_callers_generators_alone(workers):
    def draw(_=None):
        return float(torch.rand(())), np.random.rand(), random.random()  # noqa: NPY002

    here = InProcess(Workspace())
    with seeded_globals(5):
        undisturbed = draw()
        seed_globals(5)
        assert len({on(pool, draw) for pool in (here, here, workers, workers)}) == 1
        assert draw() == undisturbed
