import huggingface_hub
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import simfl
from simfl.models.zoo import ModelSpec
from tests import tiny_models
from tests.support import tiny


@pytest.mark.parametrize("from_hub", [False, True])
def test_a_run_starts_from_the_file_with_a_fresh_head_for_other_classes(simulate, tmp_path, monkeypatch, from_hub):
    given, file = tiny_models.deep((4,), 7).state_dict(), tmp_path / "start.safetensors"
    save_file(given, file)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *names: {("a/b", "model.safetensors"): file}[names])
    model = {"name": tiny("deep"), "pretrained": "a/b" if from_hub else str(file)}
    start, random = (simulate(model=each, stop={"time": "1 ms"}).model for each in (model, tiny("deep")))
    assert all(torch.equal(start[name], (random if name[0] == "4" else given)[name]) for name in start)


def test_a_file_of_another_model_is_refused(scenario, tmp_path):
    save_file({"encoder.weight": torch.zeros(2)}, tmp_path / "other.safetensors")
    model = {"name": tiny("deep"), "pretrained": str(tmp_path / "other.safetensors")}
    with pytest.raises(simfl.InputError, match=r"needs 0\.weight .* encoder\.weight"):
        simfl.run(scenario(model=model), out=tmp_path / "out")


def test_the_three_layer_head_and_swish():
    model = ModelSpec("moon-cnn", (3, 32, 32), 10, head="three-layer", activation="swish").build()
    assert sum(p.numel() for p in model.parameters()) == 92_626 + 85 * 84 + 2 * 2 * 84
    assert [sum(type(layer) is kind for layer in model) for kind in (nn.ReLU, nn.SiLU, nn.LayerNorm)] == [0, 6, 2]
    with pytest.raises(simfl.InputError, match="no projection head"):
        ModelSpec("lenet5", (3, 32, 32), 10, head="three-layer").build()
