"""Where the engine does less than the general case needs, the result is that of the general case."""

import gc
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simfl.algorithms import FedAsync
from simfl.devices.traces.rates import Constant
from simfl.engine.clock import Clock
from simfl.engine.job import ClientJob
from simfl.engine.network import Direction, Transfer, Window
from simfl.engine.sharing import EvenLink, Route, SharedLink
from simfl.parts import Routine
from tests.support import clients

TIMES = st.sampled_from([0.0, 0.1, 0.25, 0.3]) | st.floats(0, 2)
SIZES = st.sampled_from([1, 10**5]) | st.integers(1, 10**6)
RATES = st.sampled_from([1e5, 1e6 / 3, 1e7, 1e10])


@given(st.lists(st.tuples(TIMES, SIZES, st.none() | TIMES), min_size=1, max_size=40), RATES, RATES, st.booleans())
def test_an_even_link_gives_every_digit_of_a_shared_one(transfers, capacity, cap, starts_slowly):
    def play(make_link):
        env, log = Clock(), {}
        route = Route(make_link(env))

        def cancel(number, transfer):
            if number not in log:
                log[number] = transfer.cancel()

        for number, (start_s, size_bytes, cancel_s) in enumerate(transfers):
            way = Direction(Constant(cap), start_s, Window(0.1) if starts_slowly else None, route)
            transfer = Transfer(env, size_bytes, way, partial(lambda number: log.update({number: env.now}), number))
            if cancel_s is not None:
                env.call_at(cancel_s, partial(cancel, number, transfer))
        env.run()
        return list(log.items())

    assert play(lambda env: EvenLink(env, capacity, cap)) == play(lambda env: SharedLink(env, capacity))


class SpeltOut(Routine):
    def run(self, job):
        yield job.train()


@pytest.mark.parametrize("policy", ["drop", "wait", "interrupt"])
def test_the_default_routine_is_one_that_trains_all_its_steps(simulate, policy):
    fleet = clients(0.01, 0.025, 0.07, link="lte", availability={"mean_on": "5 s", "mean_off": "1 s"})
    settings = {"fleet": fleet, "server": {"max_staleness": 1, "on_stale": policy}}
    default = simulate(**settings)
    spelt_out = simulate(algorithms=[{"name": "fedasync", "routine": SpeltOut}], **settings)
    for name in ("updates.csv", "curve.csv", "model.safetensors"):
        assert (default.path / name).read_bytes() == (spelt_out.path / name).read_bytes()


class CallsTheServer(Routine):
    def on_start(self, server):
        self._server = server

    def run(self, job):
        yield job.train(1)
        self._server.call_at(job.now_s + 0.05, lambda server: server.cancel(job))
        yield job.train()


def test_a_call_that_a_routine_asks_for_comes_on_time(simulate):
    rule = {"name": "fedasync", "routine": CallsTheServer}
    jobs = simulate(plan=True, fleet=clients(0.01), algorithms=[rule], stop={"time": "0.4 s"}).updates
    assert list(jobs["end_s"]) == pytest.approx([0.15, 0.3, 0.4])  # A step of ten samples takes 0.1 s.


class CountsJobs(FedAsync):
    columns = ("alive",)

    def on_dispatch(self, server, job):
        job.log(alive=sum(type(each) is ClientJob for each in gc.get_objects()))


def test_an_ended_job_is_freed_without_the_collector(simulate):
    gc.collect()
    gc.disable()
    try:
        alive = simulate(plan=True, algorithms=[{"name": CountsJobs}]).updates["alive"]
    finally:
        gc.enable()
    assert len(alive) > 12
    assert alive.max() <= 2 * 3  # Each client's job in flight, and one that has ended in this instant.


class YieldsANumber(Routine):
    def run(self, job):
        yield 3


class TrainsTooLate(FedAsync):
    def on_job_end(self, server, job):
        job.train(1)


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        ({"name": "fedasync", "routine": YieldsANumber}, "YieldsANumber.run yields 3, for which no job can wait"),
        ({"name": TrainsTooLate}, "this job has ended"),
    ],
)
def test_a_misused_job_fails_its_run(simulate, algorithm, message):
    assert message in simulate(plan=True, ok=False, algorithms=[algorithm]).outcome["cause"]
