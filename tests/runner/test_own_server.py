"""`server` in an item of `algorithms`."""

import json

import pytest

import simfl
from simfl.algorithms import FedAvg
from simfl.checking.check import Check
from simfl.registry.json_schema import scenario_schema
from simfl.runner.api import open_with_objects
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.scenario.opening import open_scenario
from simfl.scenario.units import RATE
from tests.support import RunFolder, clients, tiny

SCENARIO = """\
data: {table}
model: {model}
fleet: [{{count: 12, device: {{seconds_per_sample: 0.01}}, slowdown: {{uniform: [1, 9]}}}}]
server: {{concurrency: 2, max_staleness: 1, injected_staleness: 1}}
stop: {{uploads: 12}}
algorithms:
  - fedasync
  - name: fedbuff
    server:
      {own}
"""


@pytest.fixture
def runs_of(table, tmp_path):
    def runs_of(own, overrides=()):
        (tmp_path / "s.yaml").write_text(SCENARIO.format(table=table, model=tiny("linear"), own=own))
        return expand(open_scenario(tmp_path / "s.yaml", dict(overrides)))

    return runs_of


@pytest.mark.parametrize(
    ("own", "expected"),
    [("Concurrency: 5", (5, 1)), ("max-staleness: null", (2, None)), ("concurrency: null", (10, 1)), ("", (2, 1))],
)
def test_its_keys_replace_the_scenarios_for_that_algorithm_alone(runs_of, own, expected):
    runs = runs_of(own)
    assert [(run.scenario.concurrency, run.scenario.server.max_staleness) for run in runs] == [(2, 1), expected]
    assert expand(Document.of(runs[1].scenario.model_dump(mode="json")))[0].identity == runs[1].identity


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ("concurrency: 13", "line 10: algorithms.1.server.concurrency: 13 is more than the fleet's 12"),
        ("concurency: 3", "line 10: algorithms.1.server.concurency: .*Did you mean 'concurrency'"),
        ("on_stale: wait", "line 9: algorithms.1.server.injected_staleness: a job could start past the bound"),
        ("4", "line 9: algorithms.1.server: this should be a mapping"),
    ],
)
def test_a_fault_is_blamed_on_the_entry(runs_of, own, message):
    with pytest.raises(simfl.InputError, match=message):
        runs_of(own)


def test_the_parts_must_fit_the_algorithms_own_server(runs_of):
    freezing = {"algorithms.fedbuff.freezing": "alf"}
    assert runs_of("injected_staleness: null", freezing)[1].scenario.server.injected_staleness is None
    with pytest.raises(simfl.InputError, match="one current global model"):
        runs_of("", freezing)


def test_dotted_keys_reach_it(runs_of):
    sweep = {"sweep": {"algorithms.fedasync.server.concurrency": [3, 4]}}
    assert [run.scenario.concurrency for run in runs_of("concurrency: 5", sweep)] == [3, 4, 5]
    drawn = runs_of("injected_staleness: 1", {"algorithms.fedbuff.server.injected_staleness.uniform": [0, 2]})
    assert drawn[1].scenario.server.injected_staleness.bounds == [0, 2]
    with pytest.raises(simfl.InputError, match=r"^--set algorithms.fedasync.server.concurrency: .*99 is more"):
        runs_of("", {"algorithms.fedasync.server.concurrency": 99})


def test_a_sweep_that_reaches_no_algorithm_is_refused(runs_of):
    sweep = {"sweep": {"server.concurrency": [3, 4]}}
    assert [run.scenario.concurrency for run in runs_of("concurrency: 5", sweep)] == [3, 4, 5]
    with pytest.raises(simfl.InputError, match=r"Sweep algorithms\.LABEL\.server\.concurrency instead"):
        runs_of("concurrency: 5", sweep | {"algorithms.fedasync.server.concurrency": 1})


def test_a_parts_own_setting_of_that_name_wins(scenario, tmp_path):
    class Hosted(FedAvg):
        server: dict[str, int]

    [run] = expand(
        open_with_objects(scenario(algorithms=[{"name": Hosted, "server": {"concurrency": 1}}]), {}, tmp_path)
    )
    assert (run.algorithm.rule.server, run.scenario.concurrency) == ({"concurrency": 1}, 3)


def test_runs_are_reused_and_reported_by_their_own_server(scenario, simulate, tmp_path):
    owns = {"free": {"max_staleness": None}, "idle": {"max_staleness": 99}, "bound": {}, "one": {"concurrency": 1}}
    algorithms = [{"name": "fedasync", "label": label, "server": own} for label, own in owns.items()]
    results = simfl.run(scenario(algorithms=algorithms, sweep={"server.max_staleness": [1]}), out=tmp_path, jobs=1)
    runs = [RunFolder(tmp_path / path) for path in results.runs.path]
    for run, own in zip(runs, owns.values(), strict=True):
        assert run.files["updates.csv"] == simulate(server={"max_staleness": 1} | own).files["updates.csv"]
    assert ["copied_from" in json.loads((run.path / "host.json").read_text()) for run in runs] == [0, 1, 0, 0]
    assert list(results.runs.dropped > 0) == [False, False, True, False]
    assert list(results.runs["server.max_staleness"]) == ["", "", "1", "1"]
    waiting = [float(line.rpartition(",")[2]) for line in (tmp_path / "time_split.csv").read_text().splitlines()[1:]]
    assert waiting == pytest.approx([0] * 4, abs=1e-9)  # Each of its own slots is always busy.


def test_check_follows_the_entrys_server_and_corrects_it_there(scenario, tmp_path):
    (tmp_path / "jobs.csv").write_text("client,train_s,upload_s\n0,4,1\n1,4,1\n2,4,1\n")
    algorithms = ["centralized", {"name": "fedavg", "server": {"ingress": "40 B/s"}}]
    study = scenario(algorithms=algorithms, fleet=clients(0.1, count=3), server={"ingress": "1 MB/s"})
    check = Check(open_scenario(study, {}), tmp_path / "jobs.csv")
    assert [each.predicted_s for each in check.comparisons.values()] == pytest.approx([4, 3])
    corrected = check.correct().document.content
    assert RATE.parse(corrected["algorithms"][1]["server"]["ingress"]) == pytest.approx(120, rel=0.01)
    assert corrected["server"] == {"ingress": "1 MB/s"}


def test_editors_know_it():
    assert scenario_schema()["$defs"]["AlgorithmEntry"]["properties"]["server"] == {"$ref": "#/$defs/Server"}
