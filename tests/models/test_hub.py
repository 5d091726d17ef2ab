import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from peft import PeftModel
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification, BitImageProcessor

import simfl
from simfl.models.hub.classifier import HeadAlone, Memory, PeftLora, remember_fixed_blocks
from simfl.models.hub.loading import HubModel, Preprocessing
from simfl.models.zoo import ModelSpec
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.training.cache import ProcessCache
from simfl.training.counting import count_step
from simfl.training.steps import StepSpec

LORA = PeftLora(rank=2, alpha=4.0, blocks=2, targets=None)


@pytest.fixture(scope="module")
def tuning(pictures, vit):
    """A function that gives the changes for a run of LoRA under some rule."""
    base = {"data": {"path": str(pictures)}, "model": f"hf:{vit}", "train": {"optimizer": "adam", "lr": 0.02}}
    return lambda rule, **more: base | {"algorithms": [{"name": rule, "freezing": {"name": "lora", "rank": 2}} | more]}


def spec(folder, adaptation=None, size=None):
    return ModelSpec(f"hf:{folder}", (3, 16, 16), 8, image_size=size, adaptation=adaptation)


def as_pixels(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


@pytest.mark.parametrize("sides", [(32, 32), (20, 30), (90, 70)])
def test_preprocessing_agrees_with_the_models_own_processor(tmp_path, sides):
    processor = BitImageProcessor(size={"shortest_edge": 64}, crop_size={"height": 56, "width": 56})
    processor.save_pretrained(tmp_path)
    coarse = Image.fromarray(np.random.default_rng(0).integers(40, 215, (6, 6, 3), np.uint8))
    image = np.array(coarse.resize(sides, Image.Resampling.BILINEAR))
    expected = processor(image, return_tensors="pt")["pixel_values"]
    found = Preprocessing.of_transformers(tmp_path, None)(as_pixels(image[None]))
    torch.testing.assert_close(found, expected, atol=0.02, rtol=0)  # The processor rounds to whole pixel values.


@pytest.mark.parametrize("rule", ["fedavg", "fedasync", "fedbuff", "fedasmu", "feddyn"])
def test_only_adapters_and_head_travel(simulate, tuning, rule):
    run = simulate(**tuning(rule, **({"request": "never"} if rule == "fedasmu" else {})))
    parameters = 2 * 2 * (2 * 16 + 16 * 2) + (16 * 8 + 8)  # Blocks x projections x (A + B), and the head.
    assert set(run.arrived["bytes_up"]) == set(run.arrived["bytes_down"]) == {4 * parameters}
    assert sum(tensor.numel() for tensor in run.model.values()) == parameters


def test_the_result_loads_with_peft_and_scores_as_in_the_run(simulate, tuning, pictures, vit):
    run = simulate(**tuning("fedasync"))
    model = PeftModel.from_pretrained(
        AutoModelForImageClassification.from_pretrained(vit, num_labels=8), run.path / "adapter"
    )
    data = np.load(pictures)
    with torch.no_grad():
        inputs = AutoImageProcessor.from_pretrained(vit)(list(data["x_test"]), return_tensors="pt")
        loss = model.eval()(**inputs, labels=torch.from_numpy(data["y_test"])).loss
    assert float(loss) == pytest.approx(run.curve["loss"].iloc[-1], rel=1e-4)
    assert run.curve["loss"].iloc[-1] < 0.8 * run.curve["loss"].iloc[0]
    assert all(tensor.any() for name, tensor in run.model.items() if "lora_B" in name)


def test_lora_is_identical_across_workers(simulate, tuning, workers):
    changes = tuning("fedasmu", objective="moon")
    assert simulate(pool=workers, **changes).files == simulate(**changes).files


def test_a_worker_holds_the_base_once_and_full_training_leaves_it_alone(scenario, tuning):
    changes = tuning("fedavg")
    changes["algorithms"] += ["fedasync", {"name": "fedbuff", "freezing": "head"}]
    cache = ProcessCache()
    lora, full, head = (
        cache.model(run.experiment(cache).models.setup) for run in expand(Document.of(scenario(**changes)))
    )

    def address(model):
        return next(model.module.blocks[0].parameters()).data_ptr()

    assert address(lora) == address(head) == address(lora.copy("global")) != address(full)


def test_the_backward_pass_starts_at_the_first_adapted_block(vit):
    def blocks_with(is_backward, adaptation):
        model = spec(vit, adaptation)
        operators = count_step(model.build(), StepSpec(model), 4).operators
        layers = [each.layer for each in operators if each.is_backward == is_backward]
        return {block for block in range(3) if any(f".{block}." in layer for layer in layers)}

    assert [blocks_with(True, each) for each in (None, LORA, HeadAlone())] == [{0, 1, 2}, {1, 2}, set()]
    assert blocks_with(False, HeadAlone()) == {0, 1, 2}


def test_remembered_blocks_give_the_same_scores_in_any_batch_and_run_once(vit):
    inputs = torch.rand(6, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    plain, one, other = (spec(vit, LORA).build() for _ in range(3))
    for model in (one, other):
        remember_fixed_blocks(model, Memory(), inputs[:2])
    other(inputs[3:])
    calls = []
    next(other.blocks[0].children()).register_forward_hook(lambda *_: calls.append(1))
    assert torch.equal(one(inputs), other(inputs))
    assert len(calls) == 1  # For the third sample alone.
    torch.testing.assert_close(one(inputs), plain(inputs))


def test_another_input_size(vit):
    assert spec(vit, size=32).build().prepare(torch.zeros(1, 1, 16, 16)).shape == (1, 3, 32, 32)


def test_a_timm_folder_with_lora(simulate, tuning, tmp_path):
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_vit"), tmp_path, safe_serialization=True)
    run = simulate(**tuning("fedavg") | {"model": {"name": f"hf:{tmp_path}", "image_size": 32}})
    assert set(run.arrived["bytes_up"]) == {4 * (2 * 2 * (64 + 3 * 64) + 64 * 8 + 8)}  # qkv is one layer.
    base = timm.create_model(f"local-dir:{tmp_path}", pretrained=True, num_classes=8, img_size=32)
    loaded = PeftModel.from_pretrained(base, run.path / "adapter").state_dict()
    assert all(torch.equal(loaded[name.removeprefix("network.")], tensor) for name, tensor in run.model.items())


def test_without_network_or_cache_the_error_says_what_to_fetch(scenario, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty cache"))
    monkeypatch.setattr(huggingface_hub.HfApi, "model_info", offline)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    with pytest.raises(simfl.InputError, match=r"(?s)hf download facebook/dinov2-small --local-dir.*hf:dinov2-small"):
        simfl.run("continual", out=tmp_path / "out")


def test_a_run_is_keyed_by_the_files_and_not_by_their_place(scenario, tuning, vit, tmp_path):
    def key(folder):
        return expand(Document.of(scenario(**tuning("fedavg") | {"model": f"hf:{folder}"})))[0].identity.folder

    copy = shutil.copytree(vit, tmp_path / "copy")
    assert key(copy) == key(vit)
    settings = json.loads((copy / "preprocessor_config.json").read_text())
    (copy / "preprocessor_config.json").write_text(json.dumps(settings | {"image_mean": [0.1, 0.2, 0.3]}))
    assert key(copy) != key(vit)
    with pytest.raises(simfl.InputError, match="checksum"):
        HubModel(str(copy), "sha256:0", 8, None).load()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "lenet5"}, "adapts a pretrained model"),
        ({"algorithms": [{"name": "fedavg", "freezing": {"name": "lora", "blocks": 4}}]}, "has 3 blocks"),
        ({"algorithms": [{"name": "fedavg", "freezing": {"name": "lora", "targets": ["qq"]}}]}, "no layer named qq"),
        ({"algorithms": [{"name": "fed-lscl", "freezing": "lora"}]}, "each rebuild the model"),
        ({"fleet": [{"device": {"name": "jetson-nano", "memory": "1 GB"}}]}, "Boards that hold it.*raspberry-pi-4"),
    ],
)
def test_refusals(scenario, tuning, tmp_path, changes, message):
    with pytest.raises(simfl.InputError, match=message):
        simfl.plan(scenario(**tuning("fedavg") | changes), out=tmp_path)
