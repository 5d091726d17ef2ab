"""Whole random scenarios against what must hold of any timeline."""

from hypothesis import given, settings
from hypothesis import strategies as st

MODEL_BYTES = 40
RATES = st.sampled_from([None, "400 B/s", "4 kB/s", {"markov": {"states": ["0 B/s", "900 B/s"], "dwell": "0.2 s"}}])
GROUPS = st.fixed_dictionaries(
    {
        "count": st.integers(1, 4),
        "device": st.sampled_from([{"seconds_per_sample": each} for each in (0.002, 0.01, 0.03)]),
        "link": st.fixed_dictionaries({"up": RATES, "down": RATES, "latency": st.sampled_from(["0 s", "20 ms"])}),
    },
    optional={
        "slowdown": st.just({"uniform": [1, 5]}),
        "jitter": st.just(0.3),
        "speed": st.just({"markov": {"states": [0, 1], "dwell": "0.3 s"}}),
        "availability": st.just({"mean_on": "2 s", "mean_off": "0.5 s"}),
    },
)
ALGORITHMS = ["fedavg", "fedasync", {"name": "fedbuff", "buffer": 3}, "fedasmu", "port", "fedsa", "fadas", "aso-fed"]


@st.composite
def scenarios(draw):
    fleet = draw(st.lists(GROUPS, min_size=1, max_size=3))
    clients = sum(group["count"] for group in fleet)
    server = {
        "concurrency": clients - draw(st.integers(0, clients - 1)),
        "max_staleness": draw(st.sampled_from([1, 0, 3, None])),
        "on_stale": draw(st.sampled_from(["drop", "wait", "interrupt"])),
        "ingress": draw(st.sampled_from([None, "500 B/s"])),
        "egress": draw(st.sampled_from([None, "700 B/s"])),
    }
    algorithms, seeds = [draw(st.sampled_from(ALGORITHMS))], [draw(st.integers(0, 99))]
    return {
        "fleet": fleet,
        "server": server,
        "algorithms": algorithms,
        "seeds": seeds,
        "stop": {"time": "8 s", "uploads": 60},
    }


def most_at_once(starts_s, ends_s):
    events = sorted([(time_s + 1e-8, 1) for time_s in starts_s] + [(time_s, -1) for time_s in ends_s])
    return max((sum(change for _, change in events[: at + 1]) for at in range(len(events))), default=0)


@settings(max_examples=200)
@given(scenarios())
def test_any_scenario_keeps_the_timelines_invariants(simulate, drawn):
    run, server = simulate(plan=True, **drawn), drawn["server"]
    jobs, arrived = run.updates, run.arrived
    assert run.outcome["status"] == "done"

    # Time never runs backwards.
    assert jobs["end_s"].is_monotonic_increasing
    for times_s in jobs[["start_s", "downloaded_s", "trained_s", "arrival_s", "end_s", "applied_s"]].to_numpy():
        reached_s = [0, *(time_s for time_s in times_s if time_s >= 0), run.outcome["end_s"] + 1e-8]
        assert reached_s == sorted(reached_s)

    # Jobs in flight, and the held ones, stay within the concurrency. A client does one at a time.
    jobs["freed_s"] = jobs["end_s"] + jobs["held_s"]
    assert most_at_once(jobs["start_s"], jobs["freed_s"]) <= server["concurrency"]
    assert all(most_at_once(own["start_s"], own["freed_s"]) <= 1 for _, own in jobs.groupby("client"))

    # No applied update is past its bound, and no other is dropped.
    is_within = arrived["staleness"] <= (99 if server["max_staleness"] is None else server["max_staleness"])
    assert is_within.eq(arrived["outcome"] == "applied").all()

    # The bytes add up, and fit through the server's links.
    merges = arrived["merged_version"].notna() if "merged_version" in arrived else 0
    whole = arrived["interrupted"] == 0
    assert (arrived["bytes_up"] == MODEL_BYTES).all()
    assert (arrived["bytes_down"] == MODEL_BYTES * (1 + merges))[whole].all()
    for column, link in [("bytes_up", "ingress"), ("bytes_down", "egress")]:
        assert jobs[column].sum() == run.outcome[column]
        assert not server[link] or jobs[column].sum() <= int(server[link].split()[0]) * run.outcome["end_s"] + 1e-6
