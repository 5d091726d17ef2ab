"""The shipped codecs, against hand calculations and a plain loop."""

import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytest import approx

import simfl
from simfl.algorithms import Float16, Int8, Qsgd, TopK
from simfl.training.lazy import node_of
from simfl.training.weights import Entry, Layout, Weights
from tests.algorithms.bench import EagerGraph
from tests.plain import EPOCHS, LR, fedavg_scenario
from tests.runner.test_memory import lenet_on
from tests.support import clients, jobs_of, tiny
from tests.tiny_models import deep


class Client:
    """Sends tensors through a codec, one job after another."""

    def __init__(self, codec):
        self.codec, self.graph, self.state, self.jobs = codec, EagerGraph(), {}, 0

    def send(self, *tensors, outcome="applied"):
        named = {str(number): torch.as_tensor(each) for number, each in enumerate(tensors)}
        weights = Weights(self.graph.compute(lambda: named), Layout({n: Entry.of(t) for n, t in named.items()}))
        self.jobs += 1
        job = SimpleNamespace(state=self.state, steps_done=1, random=lambda _: np.random.default_rng(self.jobs))
        self.payload, job.outcome = self.codec.encode(job, weights), outcome
        self.codec.on_job_end(SimpleNamespace(graph=SimpleNamespace(start=lambda _: None)), job)
        self.decoded = list(node_of(self.codec.decode(job, self.payload)).values())
        return [each.tolist() for each in self.decoded]


def test_top_ks_check_values():
    client = Client(TopK(share=1 / 3))
    assert client.send([3.0, -1, 2]) == [[3, 0, 0]]
    assert client.send([1.0, -1, 1]) == [[0, 0, 3]]
    assert node_of(client.state["top-k residual"])["0"].tolist() == [1, -2, 0]
    assert client.payload.size_bytes == 8


def test_top_k_goes_over_the_whole_model_and_breaks_ties_by_position():
    assert Client(TopK(share=0.5)).send([1.0, -2], [2.0, 5, 2]) == [[0, -2], [2, 5, 0]]
    assert Client(TopK(share=0.5)).send([0.0, 0, 0, 1]) == [[0, 0, 0, 1]]


@pytest.mark.parametrize("outcome", ["dropped", "failed", "cancelled"])
def test_a_job_that_does_not_count_leaves_the_residual_as_it_was(outcome):
    client = Client(TopK(share=1 / 3))
    client.send([3.0, -1, 2])
    client.send([9.0, 8, 7], outcome=outcome)
    assert client.send([1.0, -1, 1]) == [[0, 0, 3]]


def test_top_k_without_error_feedback_forgets():
    client = Client(TopK(share=1 / 3, error_feedback=False))
    client.send([3.0, -1, 2])
    assert client.send([1.0, -1.5, 1]) == [[0, -1.5, 0]]


def test_qsgds_check_values():
    client, draws = Client(Qsgd(levels=2)), 1000
    firsts, seconds = map(Counter, zip(*(client.send([3.0, -4])[0] for _ in range(draws)), strict=True))
    assert (set(firsts), set(seconds)) == ({2.5, 5}, {-2.5, -5})
    assert (firsts[2.5] / draws, seconds[-2.5] / draws) == approx((0.8, 0.4), abs=0.06)  # Four standard deviations.


def test_int8_has_a_scale_for_each_tensor_and_is_right_on_average():
    small, large = Client(Int8()).send([-127.0, *[0.25] * 10_000], [2540.0, 40])
    assert (small[0], set(small[1:]), large) == (-127, {0, 1}, [2540, 40])
    assert np.mean(small[1:]) == approx(0.25, abs=0.02)


def test_float16_rounds_to_eleven_bits():
    assert Client(Float16()).send([2049.0, 2051, 1 / 3, 7e4]) == [[2048, 2052, 1365 / 4096, math.inf]]


@pytest.mark.parametrize("codec", [Float16(), Int8(), Qsgd(levels=1000), TopK(share=0.9)], ids=lambda each: str(each))
def test_zeros_and_every_type_of_parameter_come_back_as_they_were(codec):
    kinds = [torch.float64, torch.bfloat16, torch.complex64]
    tensors = [torch.zeros(9), torch.empty(0), torch.tensor(2.0), *(torch.tensor([1.0, -3]).to(kind) for kind in kinds)]
    (client := Client(codec)).send(*tensors)
    for sent, decoded in zip(tensors, client.decoded, strict=True):
        torch.testing.assert_close(decoded, sent, atol=0.03, rtol=0)


NOISY_SIZES, NOISY_STATISTICS_BYTES = [32, 8, 8, 8, 16, 2], 4 * 16 + 8


@pytest.mark.parametrize(
    ("codec", "size_bytes"),
    [
        ("float16", 2 * 74),
        ("int8", 74 + 4 * 6),
        ({"name": "qsgd", "levels": 2}, sum(4 + math.ceil(3 * size / 8) for size in NOISY_SIZES)),
        ({"name": "qsgd", "levels": 4}, sum(4 + math.ceil(4 * size / 8) for size in NOISY_SIZES)),
        ({"name": "topk", "share": 0.1}, 8 * 8),
    ],
)
def test_the_link_carries_the_codecs_bytes_and_the_statistics_as_they_are(simulate, codec, size_bytes):
    is_both_ways = "topk" not in str(codec)
    entry = {"name": "fedavg", "upload": codec, "download": codec if is_both_ways else None}
    jobs = simulate(algorithms=[entry], model=tiny("noisy"), fleet=clients(0.01, link={"up": "100 B/s"})).arrived
    assert set(jobs["bytes_up"]) == {size_bytes + NOISY_STATISTICS_BYTES}
    assert set(jobs["bytes_down"]) == {(size_bytes if is_both_ways else 4 * 74) + NOISY_STATISTICS_BYTES}
    assert list(jobs["arrival_s"] - jobs["trained_s"]) == approx(list(jobs["bytes_up"] / 100))


@pytest.mark.parametrize("more", [{}, {"deadline": "2.5 s"}, {"name": "fedasync"}])
def test_top_k_at_share_1_gives_the_uncompressed_model(simulate, more):
    settings = {"model": tiny("noisy"), "fleet": jobs_of(1, 2, 3.5), "server": {"max_staleness": 2}}
    plain, whole = (
        simulate(algorithms=[{"name": "fedavg", "upload": codec} | more], **settings)
        for codec in (None, {"name": "topk", "share": 1})
    )
    assert plain.files["model.safetensors"] == whole.files["model.safetensors"]


def test_fedavg_with_top_k_equals_a_plain_loop(simulate, sites):
    settings = fedavg_scenario(sites) | {"model": tiny("deep"), "stop": {"versions": 4}}
    model = deep(None, 2)
    model.load_state_dict(simulate(**settings | {"algorithms": [{"name": "fedavg", "lr": 0}]}).model)
    found = simulate(**settings | {"algorithms": [{"name": "fedavg", "upload": {"name": "topk", "share": 0.1}}]}).model

    data = {name: torch.from_numpy(array) for name, array in np.load(sites).items()}
    flat, residuals = torch.nn.utils.parameters_to_vector(model.parameters()).detach(), torch.zeros(3, 130)
    for _ in range(4):
        step = torch.zeros(130)
        for client, residual in enumerate(residuals):
            own, optimiser = data["client_train"] == client, torch.optim.SGD(model.parameters(), lr=LR)
            torch.nn.utils.vector_to_parameters(flat.clone(), model.parameters())
            for _ in range(EPOCHS):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(model(data["x_train"][own]), data["y_train"][own]).backward()
                optimiser.step()
            residual += torch.nn.utils.parameters_to_vector(model.parameters()).detach() - flat
            largest = residual.abs().topk(13).indices
            step[largest] += own.float().mean() * residual[largest]
            residual[largest] = 0
        flat += step
    torch.nn.utils.vector_to_parameters(flat, model.parameters())
    torch.testing.assert_close(found, dict(model.state_dict()), atol=1e-5, rtol=0)


def test_a_board_spends_time_on_its_own_end_of_each_codec(simulate):
    def compute_s(**codecs):
        settings = {"fleet": [{"device": "raspberry-pi-4"}], "model": tiny("deep"), "stop": {"uploads": 1}}
        return simulate(algorithms=[{"name": "fedavg"} | codecs], plan=True, **settings).updates["compute_s"][0]

    plain_s = compute_s()
    for name in ("float16", "int8", "qsgd"):
        assert plain_s < compute_s(download=name) < compute_s(upload=name)
    assert plain_s < compute_s(upload="topk")


def test_a_codecs_memory_counts_against_the_board(tmp_path):
    """LeNet's weights are 0.25 MB. Top-k holds two more copies, and an 8-bit upload one."""

    def plan(memory, upload, batch_size=256):
        study = lenet_on(memory, algorithms=[{"name": "fedavg", "upload": upload}], train={"batch_size": batch_size})
        return simfl.plan(study, tmp_path)

    def needed_mb(upload):
        with pytest.raises(simfl.InputError, match="a step needs about") as refusal:
            plan("3 MB", upload, batch_size=64)
        return float(str(refusal.value).partition("about ")[2].split()[0])

    assert [needed_mb("int8") - needed_mb(None), needed_mb("topk") - needed_mb(None)] == approx([0.25, 0.49], abs=0.011)
    plan("1 MB", None, batch_size=1)
    with pytest.raises(simfl.InputError, match="the codec needs about"):
        plan("1 MB", "topk", batch_size=1)


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"download": "topk"}, "encodes a change, and a download is a whole model"),
        ({"upload": {"name": "topk", "share": 0}}, "greater than 0"),
        ({"upload": {"name": "qsgd", "levels": 0}}, "greater than or equal to 1"),
        ({"upload": "top-k"}, "Did you mean 'topk'"),
        ({"name": "local", "upload": "int8"}, "nothing travels"),
    ],
)
def test_what_makes_no_sense_is_refused(scenario, tmp_path, entry, reason):
    with pytest.raises(simfl.InputError, match=reason):
        simfl.plan(scenario(algorithms=[{"name": "fedavg"} | entry]), tmp_path)
