"""Nothing is free: the bytes in notes, a client's arithmetic, and codecs. The board's costs are round numbers."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from pytest import approx

from simfl.algorithms import Codec, FedAsync, FedAvg, Objective, Payload, Preset, Routine
from simfl.devices.counts import TERMS
from simfl.devices.operators import OperatorCounter
from tests.support import InterruptAfter, clients, tiny

MODEL_BYTES = 4 * (4 * 2 + 2)  # Of the linear model, which has two tensors.
STEPS = 12


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """It takes a second for each operator, whatever its size, and draws 3 W."""
    path = tmp_path_factory.mktemp("board") / "board.yaml"
    costs = {term: [int(term == "operators")] * 2 for term in TERMS}
    path.write_text(
        json.dumps(
            {"name": "counter", "evidence": "fitted", "load_power": "3 W", "idle_power": "1 W", "seconds_per": costs}
        )
    )
    return [{"device": str(path)}]


@pytest.fixture(scope="module")
def extra_s(simulate, board):
    """A function that gives how much longer one job of an algorithm computes than one of FedAsync."""

    def first_job(entry):
        job = simulate(algorithms=[entry], fleet=board, stop={"uploads": 1}, plan=True).updates.iloc[0]
        assert job["arrival_s"] == approx(job["compute_s"]) == job["energy_j"] / 3
        return job["compute_s"]

    plain_s = first_job("fedasync")
    return lambda **entry: first_job({"name": "fedasync"} | entry) - plain_s


@dataclass
class Parcel:
    content: object


def test_weights_in_notes_are_charged_once_in_the_direction_that_they_go(simulate):
    class Sending(FedAsync):
        def on_dispatch(self, server, job):
            job.notes |= {"down": [Parcel(server.model * 0)], "same": job.start_model, "text": "free", "n": 1.5}

    class Returning(Routine):
        def run(self, job):
            yield job.train()
            job.notes |= {"up": {"a": job.model * 2, "b": job.model * 3}, "array": np.zeros(5)}

    jobs = simulate(algorithms=[Preset(Sending, Returning)], fleet=clients(0.01, link={"up": "80 B/s"})).arrived
    assert set(jobs["bytes_down"]) == {2 * MODEL_BYTES} and set(jobs["bytes_up"]) == {3 * MODEL_BYTES + 40}
    assert list(jobs["arrival_s"] - jobs["trained_s"]) == approx([2] * len(jobs))


@pytest.mark.parametrize(
    ("note", "size_bytes"),
    [
        (lambda job: job.model, MODEL_BYTES),
        (lambda job: job.graph.compute(dict, job.model), MODEL_BYTES),
        (lambda job: job.model.each(torch.Tensor.half), MODEL_BYTES / 2),
        (lambda job: Payload(job.model, size_bytes=7), 7),
        (lambda job: job.model.dot(job.model), 0),
    ],
)
def test_a_note_weighs_what_it_holds_whatever_the_codec_does(simulate, note, size_bytes):
    class Noting(Routine):
        def run(self, job):
            yield job.train()
            job.notes["note"] = note(job)

    run = simulate(algorithms=[{"name": "fedasync", "routine": Noting, "upload": Nothing}], plan=True)
    assert set(run.arrived["bytes_up"]) == {size_bytes}


@pytest.mark.parametrize("when", ["before", "between", "after"])
def test_a_routines_arithmetic_is_charged(extra_s, when):
    class Squaring(Routine):
        def run(self, job):
            for place, steps in {"before": 1, "between": None, "after": 0}.items():
                if place == when:
                    job.state["square"] = job.model.each(lambda tensor: tensor * tensor + 1)
                yield job.train(steps)

    assert extra_s(routine=Squaring) == approx(2 * 2)


def test_arithmetic_in_an_objectives_hooks_is_charged_and_the_servers_is_not(extra_s):
    class Keeping(Objective):
        def on_dispatch(self, server, job):
            self._zero = server.model * 0

        def references(self, job):
            return {"negative": -job.start_model}

        def on_trained(self, job):
            job.state["change"] = job.model - job.start_model

    assert extra_s(objective=Keeping) == approx(2 + 2)


def test_a_sort_costs_a_pass_for_each_doubling_of_its_length():
    values = torch.rand(1024)
    with OperatorCounter(torch.nn.Module()) as counter:
        values.sort()
    assert counter.operators[0].amounts["other_bytes"] == 10 * 1024 * (4 + 4 + 8)  # In, and out with positions.


def test_a_request_leaves_after_the_arithmetic_before_it(simulate, board):
    class Asking(Routine):
        columns = ("replied_s",)

        def run(self, job):
            job.model = job.model * 2
            yield job.request_model()
            job.log(replied_s=job.now_s)

    run = simulate(algorithms=[Preset(FedAsync, Asking)], fleet=board, stop={"uploads": 1})
    assert run.updates["replied_s"][0] == approx(2)


def test_arithmetic_that_fails_on_stand_ins_is_charged_as_one_pass_with_a_warning(simulate, board):
    def picky(tensors):
        assert all(tensor.abs().max() < 0.5 for tensor in tensors.values())
        return tensors

    class Picky(Routine):
        def run(self, job):
            job.model = job.model.apply(picky)
            yield job.train(0)

    run = simulate(algorithms=[Preset(FedAsync, Picky)], fleet=board, stop={"uploads": 1}, plan=True)
    assert run.updates["compute_s"][0] == approx(2) and "one pass" in run.outcome["warnings"][0]


@pytest.mark.parametrize(("name", "operators"), [("fedprox", 2), ("feddyn", 3)])
def test_a_penalty_costs_a_few_operators_for_each_tensor(extra_s, name, operators):
    keeping_the_drift = 2 * 2 if name == "feddyn" else 0
    assert extra_s(name=name, clip_norm=None) == approx(STEPS * 2 * operators + keeping_the_drift)


class Zeroing(Routine):
    columns = ("was_cut",)

    def run(self, job):
        yield job.train()
        job.log(was_cut=int(job.is_interrupted and (yield job.request_model()) is None))
        job.model = job.model * 0
        job.attachments["copy"] = job.start_model


INTERRUPTING = {"fleet": clients(0.01, 0.035), "server": {"max_staleness": 1, "on_stale": "interrupt"}}


def test_an_interrupted_routine_runs_on_to_its_end(simulate):
    run = simulate(
        algorithms=[{"name": "fedasync", "alpha": 1, "decay": "constant", "routine": Zeroing}], **INTERRUPTING
    )
    cut = run.arrived.query("interrupted == 1")
    assert cut.iloc[0][["samples", "arrival_s"]].tolist() == approx([10, 0.6])
    assert set(cut["was_cut"]) == {1} and set(cut["bytes_up"]) == {2 * MODEL_BYTES}
    assert not any(tensor.any() for tensor in run.model.values())


def test_an_interrupted_routine_without_an_end_uploads_the_model_that_it_had(simulate):
    class Counting(Routine):
        def run(self, job):
            while job.steps_done < 6:
                yield job.train(1)
                if job.is_interrupted:
                    job.model = job.model * 0

    endless, plain = (simulate(algorithms=[Preset(FedAsync, each)], **INTERRUPTING) for each in (Counting, Routine))
    assert endless.updates["interrupted"].any()
    torch.testing.assert_close(endless.model, plain.model, rtol=0, atol=0)


class Exact(Codec):
    def encode(self, job, weights):
        return Payload(weights, size_bytes=3 * weights.size)


class Doubled(Codec):
    """Its encoding takes one operator for each tensor, and its decoding three."""

    def encode(self, job, weights):
        return Payload(weights * 2, size_bytes=1)

    def decode(self, job, payload):
        return payload.weights.each(lambda tensor: (tensor + 1 - 1) / 2)


class Nothing(Codec):
    def encode(self, job, weights):
        return Payload(weights * 0, size_bytes=0)


def test_a_client_pays_for_its_own_end_of_a_codec(extra_s):
    assert extra_s(upload=Doubled) == approx(2 + 2)  # The change, and its encoding.
    assert extra_s(download=Doubled) == approx(3 * 2)


@pytest.mark.parametrize("more", [{}, {"routine": "refresh"}, {"freezing": {"name": "prefix", "layers": 1}}])
def test_an_exact_codec_changes_the_bytes_of_parameters_alone(simulate, more):
    entry = {"name": "fedbuff", "buffer": 2} | more
    plain, coded = (
        simulate(algorithms=[entry | codecs], model=tiny("noisy"))
        for codecs in ({}, {"upload": Exact, "download": Exact})
    )
    torch.testing.assert_close(coded.model, plain.model)
    statistics_bytes = sum(each.nbytes for name, each in plain.model.items() if "running" in name or "batches" in name)
    assert statistics_bytes > 0
    parameter_bytes = plain.arrived["bytes_up"] - statistics_bytes
    assert list(coded.arrived["bytes_up"]) == list(statistics_bytes + parameter_bytes * 3 // 4)
    saved = plain.arrived["bytes_down"] - coded.arrived["bytes_down"]
    assert set(saved / (parameter_bytes / 4)) == ({1, 2} if "routine" in more else {1})  # A reply is encoded too.


def test_the_receiver_goes_on_with_what_was_decoded(simulate):
    untrained = simulate(algorithms=[{"name": "fedavg", "lr": 0}]).model
    torch.testing.assert_close(simulate(algorithms=[{"name": "fedavg", "upload": Nothing}]).model, untrained)
    from_zero = simulate(algorithms=[{"name": "fedavg", "download": Nothing, "lr": 0}]).model
    assert not any(tensor.any() for tensor in from_zero.values())


def test_a_codec_cannot_undo_what_a_job_has_merged_in(simulate):
    class Shifting(FedAsync):
        columns = ("square",)

        def aggregate(self, server, updates):
            updates[0].log(square=server.graph.read(updates[0].delta.dot(updates[0].delta), default=0.0))
            return server.model + 1

    jobs = simulate(algorithms=[{"name": Shifting, "routine": "refresh", "upload": Nothing}]).arrived
    assert jobs["merged_version"].notna().any() and set(jobs["square"]) == {0}


class Noisy(Codec):
    def encode(self, job, weights):
        wanted = weights + job.state.get("residual", 0)
        sent = wanted.each(lambda tensor: tensor * (torch.rand_like(tensor) < 0.5))
        job.state["residual"] = wanted - sent
        return Payload(sent, size_bytes=2 * weights.size)


def test_a_run_with_a_codec_resumes_exactly_and_its_plan_is_exact(simulate, workers, tmp_path, board):
    fleet = [board[0] | {"count": 3, "slowdown": {"uniform": [1, 3]}, "link": {"up": "10 B/s"}}]
    changes = {"algorithms": [{"name": FedAvg, "upload": Noisy}], "fleet": fleet}
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(10), checkpoint_every_s=0, **changes)
    resumed = simulate(folder=tmp_path, pool=workers, **changes)
    assert resumed.files == simulate(**changes).files
    assert resumed.timeline.equals(simulate(plan=True, **changes).timeline)


def test_a_codec_must_return_a_payload(simulate):
    class Bare(Codec):
        def encode(self, job, weights):
            return weights

    assert "must return Payload" in simulate(algorithms=[{"name": "fedavg", "upload": Bare}], ok=False).outcome["cause"]
