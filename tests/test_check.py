"""`simfl check`. Each client here holds 40 samples unless there are sites, and the model is 40 bytes."""

import shutil

import pytest

from simfl.checking.check import Check
from simfl.console.scenarios import check_scenario
from simfl.errors import InputError
from simfl.reading.yaml import parse_yaml
from simfl.runner.expand import expand
from simfl.runner.writing import format_like, scenario_text
from simfl.scenario.document import Document
from simfl.scenario.opening import open_scenario
from simfl.scenario.units import RATE, TIME
from tests.support import HERE, clients

ALL = "client,download_s,train_s,upload_s"


def bytes_per_s(written):
    return pytest.approx(RATE.parse(written), rel=0.01)


def worst(comparisons):
    return max(abs(each.error) for each in comparisons.values())


@pytest.fixture
def check(scenario, tmp_path):
    """Of a log's lines against three clients that each train for 4 s, unless the scenario is changed."""

    def check(*lines, **changes):
        (tmp_path / "jobs.csv").write_text("\n".join(lines) + "\n")
        defaults = {"fleet": clients(0.1, count=3), "algorithms": ["fedavg"]}
        return Check(open_scenario(scenario(**defaults | changes), {}), tmp_path / "jobs.csv")

    return check


def test_each_group_and_phase_is_compared_and_corrected(check):
    link = {"up": "20 B/s", "down": "40 B/s", "latency": "0.5 s"}
    fleet = [*clients(0.1, name="near", count=2, link=link, overhead="1 s", slowdown=2), *clients(0.2)]
    done = check(ALL + ",note", "0,2.5,13,1,a", "1,2.5,13,,b", "fleet.1,,4,8,", fleet=fleet)
    assert [each.measured_s for each in done.comparisons.values()] == [2.5, 13, 1, 4, 8]
    assert [each.predicted_s for each in done.comparisons.values()] == pytest.approx([1.5, 9, 2.5, 8, 0])
    edits = done.correct().edits
    assert (edits["fleet.near.slowdown"], edits["fleet.1.slowdown"], len(edits)) == (3, 0.5, 5)
    rates = [edits[f"fleet.{key}"] for key in ("near.link.down", "near.link.up", "1.link.up")]
    assert list(map(bytes_per_s, rates)) == [20, 80, 5]


def test_a_slow_first_job_and_an_outlier_change_nothing(check):
    done = check("client,train_s", "0,20", "1,20", "2,20", "0,8", "1,8", "2,80")
    assert done.correct().edits == {"fleet.0.slowdown": 2}
    assert "first job" in done.notes[0]
    assert "client 2 takes 20 times" in done.notes[1]


def test_an_overhead_longer_than_the_job_shrinks_with_the_steps(check):
    edits = check("client,train_s", "0,5", fleet=clients(0.1, count=3, overhead="16 s")).correct().edits
    assert edits == {"fleet.0.overhead": "4 s", "fleet.0.slowdown": 0.25}


@pytest.mark.parametrize(
    ("times_s", "edits"),
    [
        ((10.2, 15.2, 19.6), {"fleet.0.overhead": "7 s", "fleet.0.slowdown": 2}),
        ((3.2, 8.2, 12.6), {"fleet.0.slowdown": 2}),
        ((8.2, 8.2, 8.2), {"fleet.0.slowdown": 2}),  # The real shards are not these.
    ],
)
def test_jobs_of_different_sizes_tell_overhead_from_speed(check, sites, times_s, edits):
    lines = (f"{client},{time_s}" for client, time_s in enumerate(times_s))
    assert check("client,train_s", *lines, data={"path": str(sites)}, partition="natural").correct().edits == edits


def test_a_transfer_shorter_than_the_latency_lowers_that(check):
    corrected = check(ALL, "0,0.5,4,0.9", fleet=clients(0.1, count=3, link={"latency": "2 s"})).correct()
    assert TIME.parse(corrected.edits["fleet.0.link.latency"]) == pytest.approx(0.5)
    assert bytes_per_s(corrected.edits["fleet.0.link.up"]) == 100
    assert worst(corrected.comparisons) < 0.01


@pytest.mark.parametrize(
    ("network", "own", "changed"),
    [
        ("120 B/s", "1000 B/s", {"networks.lab.rate": 60}),
        ("12 B/s", "1000 B/s", {"networks.lab.rate": 60}),
        ("600 B/s", "100 B/s", {"networks.lab.rate": 60}),  # It did not bind, but explains both phases.
        ("9000 B/s", "40 B/s", {"fleet.0.link.down": 20, "fleet.0.link.up": 20}),
        ("30 B/s", "10 B/s", None),  # Both are too slow.
    ],
)
def test_the_rate_that_binds_is_corrected(check, network, own, changed):
    fleet = clients(0.1, count=3, link={"up": own, "down": own, "network": "lab"})
    corrected = check(ALL, "0,2,4,2", fleet=fleet, networks={"lab": network}).correct()
    assert worst(corrected.comparisons) < 0.01
    assert changed in (None, {key: bytes_per_s(rate) for key, rate in corrected.edits.items()})


def test_one_slow_link_on_a_network_is_not_blamed_on_the_network(check):
    # The first moves 10 B/s, which leaves 25 B/s for each of the others.
    link = {"down": "1000 B/s", "network": "lab"}
    fleet = [*clients(0.1, link=link), *clients(0.1, count=2, link=link)]
    edits = check(ALL, "0,4,4,", "1,1.6,4,", fleet=fleet, networks={"lab": "60 B/s"}).correct().edits
    assert {key: bytes_per_s(rate) for key, rate in edits.items()} == {"fleet.0.link.down": 10}


def test_a_servers_link_that_binds_is_corrected(check):
    edits = check(ALL, "0,,4,1", server={"ingress": "30 B/s"}).correct().edits
    assert {key: bytes_per_s(rate) for key, rate in edits.items()} == {"server.ingress": 120}


def test_a_trace_is_left_alone_and_said_to_be_unmet(check, tmp_path):
    (tmp_path / "up.csv").write_text("time_s,mbit_per_s\n0,0.00032\n100,0.00032\n")
    corrected = check(ALL, "0,,4,2", fleet=clients(0.1, count=3, link={"up": str(tmp_path / "up.csv")})).correct()
    assert (corrected.edits, worst(corrected.comparisons)) == ({}, pytest.approx(0.5))
    assert "upload time of fleet.0 is not met" in corrected.notes[0]


@pytest.mark.parametrize(
    ("given", "scaled"),
    [({"lognormal": 1.0}, {"scale": 3}), ({"pareto": 0.5, "scale": 2, "cap": 5}, {"scale": 6, "cap": 15})],
)
def test_a_heavy_tailed_slowdown_is_scaled_as_a_whole(check, given, scaled):
    fleet = clients(0.1, count=3, slowdown=given)
    [predicted] = check("client,train_s", "0,1", fleet=fleet).comparisons.values()
    done = check("client,train_s", f"0,{3 * predicted.predicted_s}", fleet=fleet)
    assert done.correct().edits == {"fleet.0.slowdown": given | scaled}
    assert "that of seed 0" in done.notes[0]


def test_chance_keeps_its_spread_and_one_job_is_no_draw_of_jitter(check):
    fleet = clients(0.1, count=3, jitter=0.3, slowdown={"uniform": [2, 2]}, link="home-us")
    corrected = check(ALL, "0,,16,3", fleet=fleet).correct()
    # The median of a log-normal factor with a mean of 1 is 1 / sqrt(1 + 0.3 ** 2).
    assert corrected.edits["fleet.0.slowdown"]["uniform"] == pytest.approx([4 * 1.09**0.5] * 2, rel=0.06)
    rates = [RATE.parse(rate) for rate in corrected.edits["fleet.0.link.up"]["percentiles"].values()]
    assert rates[-1] / rates[0] == pytest.approx(302 / 1.3, rel=0.002)
    assert worst(corrected.comparisons) < 0.01


@pytest.mark.parametrize(
    ("slow", "changes"),
    [
        ({}, {"stop": {"time": "1 s"}}),
        ({"availability": {"mean_on": "1 s", "mean_off": "100 s"}}, {}),
        ({}, {"server": {"max_staleness": 1, "on_stale": "interrupt"}}),
    ],
)
def test_a_client_that_the_scenario_never_lets_finish_is_predicted(check, slow, changes):
    fleet = [*clients(0.1, count=2), *clients(0.5, **slow)]
    [comparison] = check("client,train_s", "2,40", fleet=fleet, algorithms=["fedasync"], **changes).comparisons.values()
    assert comparison.predicted_s == pytest.approx(20)


def test_a_client_that_the_plan_never_draws_is_priced_by_its_shard(check, sites, monkeypatch):
    monkeypatch.setattr("simfl.checking.planner._USUAL_MOST_JOBS", 1)
    changes = {"data": {"path": str(sites)}, "partition": "natural", "server": {"concurrency": 1}}
    [comparison] = check("client,train_s", "0,1", "1,1", "2,1", **changes).comparisons.values()
    assert [predicted_s for _, predicted_s in comparison.clients.values()] == pytest.approx([1.6, 4.1, 6.3])


def test_an_uncertain_clock_ends_once_every_board_is_measured(check):
    fleet = [{"device": "raspberry-pi-4"}, {"device": "raspberry-pi-5"}]
    nominal, partly = (check("client,train_s", "0,5", fleet=fleet, clock=clock) for clock in ("nominal", "uncertain"))
    assert nominal.comparisons == partly.comparisons
    assert "clock" not in partly.correct().edits
    assert check("client,train_s", "0,5", "1,5", fleet=fleet, clock="uncertain").correct().edits["clock"] == "nominal"


@pytest.mark.parametrize(("train_s", "given", "fitting"), [(15, 0, "11 s and not 0 s"), (12.5, 11, "8.5 s and not 11")])
def test_a_large_slowdown_is_said_to_be_perhaps_an_overhead(check, train_s, given, fitting):
    fleet = clients(0.1, count=3, overhead=f"{given} s")
    [note] = check("client,train_s", f"0,{train_s}", fleet=fleet).correct().notes
    assert fitting in note
    assert not check("client,train_s", f"0,{given + 6}", fleet=fleet).correct().notes


def test_a_row_that_ends_before_its_training_time_is_refused(check):
    with pytest.raises(InputError, match="line 3: this row ends before train_s"):
        check(ALL, "0,1,6.1", "1,6.1")


def test_a_sweep_is_kept_unless_it_would_replace_the_correction(check):
    done = check("client,train_s", "0,16", sweep={"train.epochs": [2, 1]})
    assert "train.epochs=2" in done.notes[0]
    assert [run.scenario.fleet[0].slowdown.factor for run in expand(done.correct().document)] == [2, 2]
    with pytest.raises(InputError, match=r"sweep: it would replace the corrected fleet\.0\.slowdown"):
        check("client,train_s", "0,16", sweep={"fleet.0.slowdown": [1, 2]}).correct()


def test_other_units_are_noticed(check):
    notes = " ".join(check("client,train_s,upload_ms", "0,4000,20").notes)
    assert "Is train_s in milliseconds?" in notes
    assert "upload_ms is ignored" in notes


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["client,train_ms", "0,1"], "line 1: expected a header with the columns client, train_s"),
        (["client,train_s", "0,"], "line 1: there is no job"),
        (["client,train_s", "0,1", "3,1"], "line 3: the scenario has no client 3. Give a number from 0 to 2"),
        (["client,train_s", "0.5,1"], "line 2: the scenario has no client 0.5"),
        (["client,train_s", "pi,1"], "line 2: client is 'pi'"),
        (["client,train_s", ",1"], "line 2: client is empty"),
        (["client,train_s", "0,0"], "line 2: train_s is 0"),
        (["client,train_s", "0,nan"], "line 2: train_s is 'nan'"),
        (["client,train_s", "0,1719561382.5"], "line 2: .* which is years"),
        ([ALL, "0,-0.2,1,1"], "line 2: download_s is -0.2, and a time cannot be negative"),
    ],
)
def test_a_bad_log_is_refused_with_its_line(check, lines, message):
    with pytest.raises(InputError, match=message):
        check(*lines)


STUDY = """\
# My study
data: table.npz  # beside this file
model: tiny_models.py:linear
Fleet:
  - &board
    name: table.npz
    device: {seconds_per_sample: 0.1}  # measured
    link: ethernet
  - {<<: *board, name: other}
train: {batch_size: 10, lr: {0: 1e-2, 5: 1e-3}}
server: {max_staleness: null}
algorithms: [fedavg]
stop: {versions: 1}
"""


def test_the_corrected_file_runs_from_anywhere_and_checks_clean(tmp_path, table, capsys):
    for file in (table, HERE / "tiny_models.py"):
        shutil.copy(file, tmp_path)
    (tmp_path / "study.yaml").write_text(STUDY)
    (log := tmp_path / "jobs.csv").write_text(f"{ALL}\n0,0.5,24,0.25\n1,,12,\n")
    document, out = open_scenario(tmp_path / "study.yaml", {"train.epochs": 2}), tmp_path / "new/checked.yaml"
    check_scenario(document, log, out, force=False)
    assert "-50.0%" in capsys.readouterr().out
    text = out.read_text()
    for kept in ["# My study\ndata: ../table.npz", "# beside this file", "Fleet:", "# measured", "1e-2", ": null"]:
        assert kept in text
    again = Check(open_scenario(out, {}), log)
    assert again.group_names == ["table.npz", "other"]
    assert worst(again.comparisons) < 0.01
    assert again.correct().edits == {}
    for path, force, message in [(out, False, "exists"), (log, True, "the log itself")]:
        with pytest.raises(InputError, match=message):
            check_scenario(document, log, path, force)


def test_paths_in_sweeps_and_algorithms_move_too(scenario, tmp_path, table):
    for file in (table, HERE / "toy_algorithms.py"):
        shutil.copy(file, tmp_path)
    content = scenario(algorithms=["toy_algorithms.py:Doubling"], sweep={"data.path": ["table.npz"]})
    moved = parse_yaml(scenario_text(Document(content, {(): ""}, tmp_path), tmp_path / "new"), "").content
    assert (moved["algorithms"], moved["sweep"]) == (["../toy_algorithms.py:Doubling"], {"data.path": ["../table.npz"]})


def test_changing_an_anchored_value_leaves_its_aliases():
    content = {"a": {"up": 2}, "b": {"up": 1}}
    text = format_like(content, "a: &link {up: 1}\nb: *link\n# kept\n")
    assert parse_yaml(text, "").content == content
    assert "# kept" in text
