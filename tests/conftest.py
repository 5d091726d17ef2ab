from itertools import count

import numpy as np
import pytest
import torch
from hypothesis import settings

from simfl.runner.api import open_with_objects
from simfl.runner.execute import Executor
from simfl.runner.expand import expand
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.training.cache import ProcessCache
from simfl.training.host import repeatable_torch
from simfl.training.pool import InProcess, open_pool
from tests.support import RunFolder, clients, tiny

torch.set_num_threads(1)  # On a busy machine, more threads make tiny models many times slower.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """120 training samples of 4 features, in 2 classes that a plane separates."""
    inputs = np.random.default_rng(0).normal(size=(160, 4)).astype(np.float32)
    labels = (inputs @ [1, -2, 0.5, 1] > 0).astype(np.int64)
    path = tmp_path_factory.mktemp("data") / "table.npz"
    np.savez(path, x_train=inputs[:120], y_train=labels[:120], x_test=inputs[120:], y_test=labels[120:])
    return path


@pytest.fixture(scope="session")
def sites(table):
    """The same samples, of which three clients own 16, 41 and 63."""
    path = table.with_name("sites.npz")
    np.savez(path, **np.load(table), client_train=np.repeat([0, 1, 2], [16, 41, 63]))
    return path


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Colour images of 16x16 pixels, 12 to train and 4 to test in each of 8 classes that differ in their tint."""
    random, labels = np.random.default_rng(0), np.arange(128) % 8
    images = (random.integers(100, size=(128, 16, 16, 3)) + random.integers(156, size=(8, 1, 1, 3))[labels]).astype(
        "u1"
    )
    path = tmp_path_factory.mktemp("data") / "pictures.npz"
    np.savez(path, x_train=images[:96], y_train=labels[:96], x_test=images[96:], y_test=labels[96:])
    return path


@pytest.fixture(scope="session")
def vit(tmp_path_factory):
    """The folder of a tiny random ViT: 3 blocks of width 16, for 16x16 pixels in patches of 8."""
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    folder = tmp_path_factory.mktemp("vit")
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    ViTModel(ViTConfig(image_size=16, patch_size=8, initializer_range=0.2, **sizes)).save_pretrained(folder)
    ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def scenario(table):
    """A function that gives a small scenario with some keys replaced."""
    base = {
        "data": {"path": str(table)},
        "model": tiny("linear"),
        "train": {"batch_size": 10},
        "fleet": clients(0.01, 0.025, 0.07),
        "algorithms": ["fedasync"],
        "stop": {"uploads": 12},
    }
    return lambda **changes: base | changes


@pytest.fixture(scope="session")
def workers():
    with open_pool(3, ProcessCache()) as pool:
        yield pool


@pytest.fixture(scope="session")
def simulate(scenario, tmp_path_factory):
    """A function that carries out one run without the report, by default in this process."""
    root, numbers = tmp_path_factory.mktemp("runs"), count()

    def simulate(
        *, plan=False, pool=None, folder=None, progress=None, checkpoint_every_s=1e9, budget="2 GB", ok=True, **changes
    ):
        folder = folder or root / str(next(numbers))
        [run] = expand(open_with_objects(scenario(**changes), {}, root))
        cache = ProcessCache()
        pool = None if plan else pool or InProcess(cache)
        with repeatable_torch():
            outcome = Executor(cache, progress or Progress(), pool, Options(None, checkpoint_every_s, budget)).execute(
                run, folder
            )
        assert not ok or outcome["status"] != "failed", (folder / "error.txt").read_text()
        return RunFolder(folder)

    return simulate
