import os
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

from simfl.models.seeding import seed_globals, seeded_globals
from simfl.reading.yaml import format_yaml
from simfl.training.cache import ProcessCache
from simfl.training.pool import InProcess
from tests.support import files_of, tiny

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

    here = InProcess(ProcessCache())
    with seeded_globals(5):
        undisturbed = draw()
        seed_globals(5)
        assert len({on(pool, draw) for pool in (here, here, workers, workers)}) == 1
        assert draw() == undisturbed


LIKE_MACOS = """
import multiprocessing.reduction, os, pathlib, signal, sys, time

multiprocessing.reduction.ACKNOWLEDGE = True
vars(os).pop("memfd_create", None)
if "loky.backend.popen_loky_posix" in sys.orig_argv:
    pathlib.Path(f"{os.getpid()}.spawned").touch()
    os.kill(os.getpid(), signal.SIGINT)  # A terminal's Ctrl-C reaches a worker that is still starting, too.
    while len(list(pathlib.Path().glob("*.spawned"))) < 2:  # Endless, unless they start side by side.
        time.sleep(0.01)
"""
SCRIPT = """
import signal, threading, simfl

signal.signal(signal.SIGINT, signal.default_int_handler)
simfl.run("study.yaml", out="forked", jobs=2)
threading.Thread(target=threading.Event().wait, daemon=True).start()  # As in a notebook. It rules out a fork.
simfl.run("study.yaml", out="spawned", jobs=2)
"""


def test_forked_and_spawned_workers_run_where_descriptors_pass_as_on_macos(scenario, simulate, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LIKE_MACOS)
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "study.yaml").write_text(format_yaml(scenario(model=tiny("noisy"))))
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": paths}, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "script.py"], timeout=180, **options)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(list(tmp_path.glob("*.spawned"))) >= 2
    alone = simulate(model=tiny("noisy")).files
    assert [files_of(run) for run in tmp_path.glob("*/runs/*")] == [alone, alone]
