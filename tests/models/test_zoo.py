import numpy as np
import pytest
import torch

from simfl.errors import InputError
from simfl.models.zoo import ModelSpec
from tests.support import tiny


@pytest.mark.parametrize(
    ("name", "shape", "classes", "parameters"),
    [
        ("lenet5", (1, 28, 28), 10, 61_706),
        ("lenet5", (3, 32, 32), 10, 61_706 + 2 * 6 * 25),
        ("fedfreeze-lenet", (1, 28, 28), 10, 61_770),
        ("resnet20", (3, 32, 32), 10, 269_722 + (16 + 2) * 32 + (32 + 2) * 64),  # The paper's, and two shortcuts.
        ("fedasmu-cnn", (3, 32, 32), 10, 13 * 64 + 257 * 32 + (32 * 7 * 7 + 1) * 10),
        ("fedasmu-cnn-unpooled", (3, 32, 32), 10, 297_066),
        ("alexnet", (3, 32, 32), 10, 28 * 64 + 577 * 192 + 1729 * 384 + 3457 * 256 + 2305 * 256 + 5122 * 4096 + 40970),
        ("moon-cnn", (3, 32, 32), 10, 92_626),
        # torchvision's encoder with a 3x3 stem, the head, and the output layer.
        ("moon-resnet50", (3, 32, 32), 100, 23_508_032 - 64 * 3 * (49 - 9) + 2049 * (2048 + 256) + 257 * 100),
        ("cnn1d", (3, 50), 4, 16 * 32 + 161 * 32 + (9 * 32 + 1) * 4),
        ("gru", (3, 50), 4, 3 * 32 * (3 + 32 + 2) + 65 * 4),
        ("vgg11", (3, 32, 32), 10, 9_752_640),
        ("resnet12", (3, 32, 32), 10, 1_268_800),
        ("torchvision:resnet18", (1, 28, 28), 1000, 11_689_512),
        ("timm:resnet18", (3, 32, 32), 1000, 11_689_512),
    ],
)
def test_parameter_counts(name, shape, classes, parameters):
    with torch.device("meta"):
        assert sum(p.numel() for p in ModelSpec(name, shape, classes).build().parameters()) == parameters


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lenet", "Did you mean 'lenet5'"),
        ("torchvision:resnet81", "Did you mean 'resnet18'"),
        ("lenet5", "takes images"),
        ("cnn1d", "set data.kind to series"),
        ("gru", "set data.kind to series"),
        (tiny("linaer"), "Did you mean 'linear'"),
        (tiny("wrong_output"), r"\(2, 2\) scores, not \(2, 3\)"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        ModelSpec(name, (4,), 2).build()


def test_the_unpooled_cnn_trains_as_in_plain_pytorch_and_costs_more_than_the_pooled(simulate, pictures):
    settings = {"data": str(pictures), "fleet": [{"device": "raspberry-pi-4"}], "stop": {"uploads": 2}}
    run, plain = (simulate(model="fedasmu-cnn-unpooled", kernels=kind, **settings) for kind in (None, "pytorch"))
    assert run.curve.loss.iloc[-1] < run.curve.loss[0] / 2
    torch.testing.assert_close(run.model, plain.model, rtol=0, atol=1e-4)
    assert run.arrived.bytes_up[0] == 4 * (13 * 64 + 257 * 32 + (32 * 14 * 14 + 1) * 8)
    assert run.arrived.trained_s[0] > simulate(model="fedasmu-cnn", plan=True, **settings).arrived.trained_s[0]


@pytest.mark.parametrize("name", ["cnn1d", "gru"])
def test_a_model_for_series_takes_any_length(name):
    for steps in [*range(1, 14), 301]:
        assert ModelSpec(name, (2, steps), 3).build()(torch.ones(5, 2, steps)).shape == (5, 3)


@pytest.mark.parametrize("name", ["cnn1d", "gru"])
def test_a_model_for_series_learns_when_a_pulse_came(simulate, name):
    random = np.random.default_rng(0)
    halves, series = random.integers(2, size=400), random.normal(0, 0.2, size=(400, 1, 24))
    series[np.arange(400), 0, 12 * halves + random.integers(4, 8, size=400)] += 3
    data = {"x_train": series, "y_train": halves, "kind": "series"}
    run = simulate(data=data, model=name, fleet=[{"device": "raspberry-pi-4"}], stop={"uploads": 5})
    assert run.curve.accuracy.iloc[-1] > 0.95
