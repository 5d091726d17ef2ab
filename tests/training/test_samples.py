from itertools import product

import numpy as np
import pytest
import torch
from torchvision.transforms.functional import rotate

import simfl
from simfl.scenario.schema import Augment
from simfl.training.batches import augmented


@pytest.mark.parametrize(
    ("padding", "mode", "margin"), [(None, "constant", 1), ("zeros", "constant", 1), ("reflect", "reflect", 2)]
)
def test_each_image_gets_its_own_crop_and_flip(padding, mode, margin):
    image = np.arange(1, 2 * 3 * 4 + 1, dtype=np.uint8).reshape(2, 3, 4)
    padded = np.pad(image, [(0, 0), (margin, margin), (margin, margin)], mode)
    crops = [padded[:, top : top + 3, left : left + 4] for top, left in product(range(2 * margin + 1), repeat=2)]
    expected = {view.tobytes() for crop in crops for view in (crop, crop[..., ::-1])}
    augment = Augment(crop=margin, padding=padding, flip=True)
    batch = augmented(torch.from_numpy(image).repeat(1000, 1, 1, 1), augment, np.random.default_rng(0))
    assert {each.numpy().tobytes() for each in batch} == expected


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize(("shape", "degrees"), [((3, 32, 32), 15), ((1, 9, 20), 180)])
def test_each_image_is_rotated_by_its_own_angle_as_torchvision_would(shape, degrees, dtype):
    images = torch.from_numpy(np.random.default_rng(1).integers(1, 256, (20, *shape))).to(dtype)
    angles = np.random.default_rng(0).uniform(-degrees, degrees, len(images))
    expected = torch.stack([rotate(image, angle) for image, angle in zip(images, angles, strict=True)])
    found = augmented(images, Augment(rotate_degrees=degrees), np.random.default_rng(0))
    assert found.dtype == dtype
    assert (found != expected).float().mean() < 1e-3  # Rounding decides for a point midway between two pixels.


def test_a_rotation_comes_after_the_same_crop_and_flip():
    images = torch.arange(8 * 6 * 6).view(8, 1, 6, 6).float()
    random = np.random.default_rng(0)
    expected = augmented(augmented(images, Augment(crop=2, flip=True), random), Augment(rotate_degrees=40), random)
    assert augmented(images, Augment(crop=2, flip=True, rotate_degrees=40), np.random.default_rng(0)).equal(expected)


def test_augmentation_changes_the_model_and_not_the_timeline(simulate, pictures):
    settings = {"data": str(pictures), "model": "mlp", "fleet": [{"device": "raspberry-pi-4"}], "stop": {"uploads": 1}}
    augments = [None, {"crop": 15}, {"crop": 15, "padding": "reflect"}, {"rotate_degrees": 15}]
    runs = [simulate(train={"augment": augment}, **settings) for augment in augments]
    assert len({run.files["model.safetensors"] for run in runs}) == len(augments)
    assert len({run.updates.end_s[0] for run in runs}) == 1


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        ({"crop": 16, "padding": "reflect"}, r"augment\.crop: images of 16x16 pixels can be reflected by at most 15"),
        ({"padding": "reflect"}, r"augment\.padding: this fills the margin of a crop"),
        ({"rotate_degrees": -15}, "greater than or equal to 0"),
        ({"rotate_degrees": 360}, "less than or equal to 180"),
    ],
)
def test_an_augmentation_that_cannot_work_is_refused(scenario, pictures, tmp_path, augment, message):
    with pytest.raises(simfl.InputError, match=message):
        simfl.plan(scenario(data=str(pictures), model="mlp", train={"augment": augment}), out=tmp_path)


def test_augmenting_a_table_is_refused(scenario, tmp_path):
    with pytest.raises(simfl.InputError, match="need images"):
        simfl.run(scenario(train={"augment": {"flip": True}}), out=tmp_path)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused(scenario, tmp_path):
    with pytest.raises(simfl.InputError, match="no CUDA device"):
        simfl.run(scenario(accelerator="cuda"), out=tmp_path)
