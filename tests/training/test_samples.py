from itertools import product

import numpy as np
import pytest
import torch

import simfl
from simfl.scenario.schema import Augment
from simfl.training.batches import augmented


def test_each_image_gets_its_own_crop_and_flip():
    image = np.arange(1, 2 * 3 * 4 + 1, dtype=np.uint8).reshape(2, 3, 4)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)])
    crops = [padded[:, top : top + 3, left : left + 4] for top, left in product(range(3), repeat=2)]
    expected = {view.tobytes() for crop in crops for view in (crop, crop[..., ::-1])}
    batch = augmented(
        torch.from_numpy(image).repeat(300, 1, 1, 1), Augment(crop=1, flip=True), np.random.default_rng(0)
    )
    assert {each.numpy().tobytes() for each in batch} == expected


def test_augmenting_a_table_is_refused(scenario, tmp_path):
    with pytest.raises(simfl.InputError, match="need images"):
        simfl.run(scenario(train={"augment": {"flip": True}}), out=tmp_path)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused(scenario, tmp_path):
    with pytest.raises(simfl.InputError, match="no CUDA device"):
        simfl.run(scenario(accelerator="cuda"), out=tmp_path)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_gives_the_timeline_and_nearly_the_model_of_the_cpu(simulate):
    gpu, cpu = simulate(accelerator="cuda"), simulate()
    assert gpu.files["updates.csv"] == cpu.files["updates.csv"]
    torch.testing.assert_close(gpu.model, cpu.model)
