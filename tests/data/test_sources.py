import gzip
import hashlib
import io
import pickle
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
import torchvision
from pytest import approx

from simfl.data.assembly import assemble
from simfl.data.labelled import Labelled, Parts
from simfl.data.sources import load_dataset
from simfl.errors import InputError
from simfl.scenario.data import Data
from simfl.training.batches import Samples

IMAGES = np.random.default_rng(0).integers(256, size=(6, 28, 28), dtype=np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2], np.uint8)


def write_idx_files(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for part in ("train", "t10k"):
        for name, array in [("images-idx3", IMAGES), ("labels-idx1", LABELS)]:
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    return [(path.name, hashlib.md5(path.read_bytes()).hexdigest()) for path in folder.iterdir()]


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder, and the loopback address that serves it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path / "share"))
    folder = tmp_path / "mirror"
    folder.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize(("name", "source"), [("mnist", "MNIST"), ("fashion-mnist", "FashionMNIST")])
def test_idx_sets_download_once_into_the_cache(mirror, tmp_path, monkeypatch, name, source):
    folder, address = mirror
    monkeypatch.setattr(getattr(torchvision.datasets, source), "mirrors", [address])
    monkeypatch.setattr(getattr(torchvision.datasets, source), "resources", write_idx_files(folder))
    for _ in range(2):
        assert (load_dataset(Data(name=name, cache=tmp_path / "cache")).x_train[:, 0] == IMAGES).all()
        for path in folder.iterdir():
            path.unlink()


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_downloads_with_channels_first(mirror, tmp_path, monkeypatch, name):
    folder, address = mirror
    source = getattr(torchvision.datasets, name.upper())
    pixels = np.random.default_rng(0).integers(256, size=(2, 3072), dtype=np.uint8)
    content = pickle.dumps({"data": pixels, "labels": [1, 0], "names": ["a", "b"]})
    member = tarfile.TarInfo(f"{source.base_folder}/batch")
    member.size = len(content)
    with tarfile.open(folder / source.filename, "w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    md5 = hashlib.md5(content).hexdigest()
    changes = {"url": address + source.filename, "tgz_md5": None, "train_list": [["batch", md5]]}
    changes |= {"test_list": [["batch", md5]], "meta": {"filename": "batch", "key": "names", "md5": md5}}
    for key, value in changes.items():
        monkeypatch.setattr(source, key, value)
    assert (load_dataset(Data(name=name, cache=tmp_path / "cache")).x_test == pixels.reshape(2, 3, 32, 32)).all()


def test_a_failed_download_is_an_error_and_never_other_data(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.FashionMNIST, "mirrors", [mirror[1]])
    with pytest.raises(InputError, match=r"(?s)download failed.*dataset-fashion-mnist"):
        load_dataset(Data(name="fashion-mnist", cache=tmp_path / "cache"))


def test_debians_fashion_mnist_is_found(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.FashionMNIST, "mirrors", [mirror[1]])
    write_idx_files(tmp_path / "share/datasets/fashion-mnist")
    dataset = load_dataset(Data(name="fashion-mnist", cache=tmp_path / "cache"))
    assert (dataset.x_test[:, 0] == IMAGES).all()
    assert (dataset.y_test == LABELS).all()


def test_the_packaged_cut_is_balanced():
    dataset = load_dataset(Data(name="fashion-mnist-small"))
    assert list(np.bincount(dataset.y_train)) == [800] * 10
    assert list(np.bincount(dataset.y_test)) == [200] * 10


def test_images_are_standardised_per_channel_with_the_training_set():
    train = np.random.default_rng(0).normal([10, 50, 200], [1, 5, 20], size=(1500, 8, 8, 3))
    test = train[:2] + 7
    dataset = assemble(Parts(Labelled(train, np.zeros(1500)), Labelled(test, np.arange(2))), Data(name="own"))
    expected = (test - train.mean((0, 1, 2))) / train.std((0, 1, 2))
    samples = Samples(dataset, torch.device("cpu"))
    assert samples.as_inputs(samples.held_out["test"][0]).numpy() == approx(expected.transpose(0, 3, 1, 2), abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_test": None}, "lacks y_test"),
        ({"y_train": LABELS[:5]}, "one label for each of 6"),
        ({"y_train": LABELS - 0.5}, "whole numbers"),
        ({"y_train": LABELS.astype(object)}, "Object arrays"),
        ({"x_test": IMAGES[:, :20]}, "differ in shape"),
        ({"x_train": IMAGES * np.nan}, "NaN"),
    ],
)
def test_a_faulty_npz_is_refused(tmp_path, changes, message):
    arrays = {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES, "y_test": LABELS} | changes
    np.savez(tmp_path / "own.npz", **{key: array for key, array in arrays.items() if array is not None})
    with pytest.raises(InputError, match=message):
        load_dataset(Data(path=tmp_path / "own.npz"))
