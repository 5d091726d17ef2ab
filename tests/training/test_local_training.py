import numpy as np
import pytest
import torch
from pytest import approx
from torch.testing import assert_close

from simfl.randomness import stream, torch_seed
from tests import tiny_models
from tests.support import clients, tiny


@pytest.mark.parametrize(
    ("algorithm", "optimiser", "mu", "clip_norm"),
    [
        ("fedavg", {}, 0, None),
        ("fedavg", {"momentum": 0.9, "weight_decay": 0.1}, 0, 0.3),
        ({"name": "fedavg", "optimizer": "adam"}, {"weight_decay": 0.1}, 0, 0.3),
        ({"name": "fedprox", "mu": 2}, {}, 2, None),
    ],
)
def test_one_client_is_plain_sgd(simulate, table, algorithm, optimiser, mu, clip_norm):
    train = {"batch_size": 32, "epochs": 2, "lr": 0.1, "clip_norm": clip_norm, **optimiser}
    run = simulate(algorithms=[algorithm], fleet=clients(0.01), train=train, stop={"versions": 3})

    data = {name: torch.from_numpy(array) for name, array in np.load(table).items()}
    torch.manual_seed(torch_seed(0, "initial weights"))
    model = tiny_models.linear((4,), 2)
    for job in range(3):
        sgd = (torch.optim.Adam if "optimizer" in algorithm else torch.optim.SGD)(
            model.parameters(), lr=0.1, **optimiser
        )
        anchors = [parameter.detach().clone() for parameter in model.parameters()]
        for epoch in range(2):
            for batch in torch.from_numpy(stream(0, "shuffle", 0, job, epoch).permutation(120)).split(32):
                sgd.zero_grad()
                torch.nn.functional.cross_entropy(model(data["x_train"][batch]), data["y_train"][batch]).backward()
                for parameter, anchor in zip(model.parameters(), anchors, strict=True):
                    parameter.grad += mu * (parameter.detach() - anchor)
                if clip_norm:
                    torch.nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
                sgd.step()

    assert_close(run.model, dict(model.state_dict()))
    scores = model(data["x_test"]).detach()
    assert run.curve.accuracy.iloc[-1] == approx((scores.argmax(1) == data["y_test"]).float().mean().item())
    assert run.curve.loss.iloc[-1] == approx(torch.nn.functional.cross_entropy(scores, data["y_test"]).item(), 1e-5)


@pytest.mark.parametrize(("count", "batch_size", "samples"), [(3, 13, 40), (3, 64, 40), (120, 8, 1)])
def test_short_batches_train_with_batch_norm_and_are_charged_by_the_sample(simulate, count, batch_size, samples):
    run = simulate(model=tiny("noisy"), fleet=clients(0.01, count=count), train={"batch_size": batch_size})
    assert set(run.arrived.outcome) == {"applied"}
    assert set(run.arrived.samples) == {samples}
    assert list(run.arrived.compute_s) == approx([samples * 0.01] * 12)
    assert run.curve.loss.iloc[-1] != run.curve.loss[0]


def test_accumulating_in_uneven_pieces_gives_the_same_update(simulate):
    assert_close(simulate(train={"batch_size": 11, "accumulate": 3}).model, simulate(train={"batch_size": 11}).model)


def test_batch_norm_statistics_are_aggregated_and_counters_stay_whole(simulate):
    model = simulate(model=tiny("noisy"), algorithms=["fedavg"], stop={"versions": 2}).model
    assert_close(model["2.num_batches_tracked"], torch.tensor(8))
    assert (model["2.running_mean"] != 0).all()


def test_variances_stay_positive_and_move_under_large_stale_steps(simulate):
    algorithm = {"name": "fedbuff", "buffer": 2, "server_lr": 8}
    run = simulate(model=tiny("noisy"), algorithms=[algorithm], train={"lr": 0.001, "batch_size": 4})
    assert ((run.model["2.running_var"] > 0) & (run.model["2.running_var"] < 0.9)).all()


def test_tied_weights_travel_once_and_a_frozen_base_not_at_all(simulate):
    run = simulate(model=tiny("tied"))
    assert set(run.arrived.bytes_up) == {4 * (16 + 4 + 4 + 10)}
    model = tiny_models.tied((4,), 2)
    model.load_state_dict(run.model)
    assert torch.equal(run.model["1.weight"], run.model["3.weight"])


def test_a_fault_in_a_model_fails_the_run_and_leaves_the_workers_usable(simulate, workers):
    failed = simulate(model=tiny("raising"), pool=workers, ok=False)
    assert failed.outcome["cause"].startswith("ZeroDivisionError: a fault in the user's model (in tiny_models.py")
    assert b"tiny_models.py" in failed.files["error.txt"]
    assert simulate(pool=workers).files == simulate().files
