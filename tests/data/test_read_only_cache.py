import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torchvision

from simfl.data.sources import load_dataset
from simfl.errors import InputError
from simfl.scenario.data import Data

IMAGES = np.random.default_rng(0).integers(256, size=(4, 28, 28), dtype=np.uint8)
LABELS = np.array([0, 1, 1, 0], np.uint8)
NOBODY = 65534


@pytest.fixture
def cache(monkeypatch):
    """MNIST as torchvision unpacks it, in a place that any user can reach, unlike pytest's own folders."""
    monkeypatch.setattr(torchvision.datasets.MNIST, "mirrors", [])
    with tempfile.TemporaryDirectory() as name:
        (raw := Path(name, "MNIST/raw")).mkdir(parents=True)
        for part in ("train", "t10k"):
            for kind, array in [("images-idx3", IMAGES), ("labels-idx1", LABELS)]:
                header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
                (raw / f"{part}-{kind}-ubyte").write_bytes(header + array.tobytes())
        load_dataset(Data(name="mnist", cache=Path(name)))  # Its owner has used it. This also ends all imports.
        yield Path(name)


@contextmanager
def read_only(folder):
    """Permissions do not bind root, who therefore becomes another user meanwhile."""
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        with pytest.raises(PermissionError):
            (folder / "probe").touch()
        yield
    finally:
        os.seteuid(user)


def test_a_complete_cache_is_read_without_the_right_to_write(cache):
    with read_only(cache):
        dataset = load_dataset(Data(name="mnist", cache=cache))
    assert (dataset.x_train[:, 0] == IMAGES).all()
    assert (dataset.y_test == LABELS).all()


def test_an_incomplete_one_is_refused_with_the_cause(cache):
    (cache / "MNIST/raw/t10k-labels-idx1-ubyte").unlink()
    with read_only(cache), pytest.raises(InputError, match=r"not whole in .*Permission denied"):
        load_dataset(Data(name="mnist", cache=cache))
