import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client

import simfl
from simfl.reading.yaml import format_yaml
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.runner.study import conduct
from simfl.scenario.document import Document
from tests.support import HERE, clients, files_of, simfl_command

MANUAL = (HERE.parent / "docs/studies.md").read_text()


class Cluster:
    """Started with the manual's commands, but on a free port."""

    def __init__(self, folder, stack):
        self._folder, self._stack, file = folder, stack, folder / "scheduler.json"
        self.scheduler = self._start(self._command("scheduler"), "--port", "0", "--scheduler-file", str(file))
        self.address = None
        while not self.address:
            assert self.scheduler.poll() is None
            time.sleep(0.05)
            with suppress(OSError, ValueError):
                self.address = json.loads(file.read_text())["address"]

    def start_workers(self, *more):
        return self._start(self._command("worker").replace("tcp://127.0.0.1:8786", self.address), *more)

    def _command(self, name):
        [command] = re.findall(rf"^(dask {name} .*--host 127\.0\.0\.1 .*) &$", MANUAL, re.MULTILINE)
        return command

    def _start(self, command, *more):
        program, *arguments = command.split()
        command = [str(Path(sys.executable).with_name(program)), *arguments, *more]
        process = self._stack.enter_context(psutil.Popen(command, cwd=self._folder, stderr=subprocess.DEVNULL))
        self._stack.callback(kill, process)
        return process


def kill(process):
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


@contextmanager
def started_cluster(folder):
    with ExitStack() as stack:
        yield Cluster(folder, stack)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with started_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.workers = cluster.start_workers()
        yield cluster


@pytest.fixture
def empty_cluster(tmp_path_factory):
    with started_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


class Listener(Progress):
    """Does something when a note holds some words."""

    def __init__(self, actions):
        self.actions, self.notes = actions, []

    def note(self, message):
        self.notes.append(message)
        for words in [words for words in self.actions if words in message]:
            self.actions.pop(words)()


def test_the_command_sends_its_runs_to_a_cluster(cluster, scenario, simulate, tmp_path):
    (tmp_path / "study.yaml").write_text(format_yaml(scenario()))
    done = simfl_command("run", "study.yaml", "--cluster", cluster.address, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert [files_of(run) for run in tmp_path.glob("results/study/runs/*")] == [simulate().files]


def test_the_workers_profiler_leaves_a_run_alone(cluster, scenario, tmp_path):
    """A frame that it held would keep tensors alive, and so change the operators and the memory of a counted step."""

    def another_task(_):
        time.sleep(0.5)

    simfl.run(scenario(stop={"uploads": 300}), out=tmp_path, cluster=cluster.address)
    with Client(cluster.address, set_as_default=False) as client:
        client.gather(client.map(another_task, range(2)))
        sampled = str(client.profile())
    assert "execute_alone" not in sampled
    assert "another_task" in sampled


def test_queued_runs_do_not_count_as_under_way(cluster, scenario, tmp_path):
    counts = []

    class Counter(Progress):
        def wait_for(self, run_count):
            counts.append(run_count)

    study = Document.of(scenario(seeds=[0, 1, 2, 3, 4]))
    conduct("run", study, tmp_path, Options(cluster=cluster.address), Counter())
    assert max(counts) <= 2  # The cluster's workers. The time left waits until so many runs have ended.


def test_a_pretrained_model_travels_with_its_runs(cluster, scenario, simulate, pictures, vit, tmp_path):
    folder = shutil.copytree(vit, tmp_path / "vit")
    changes = {"data": {"path": str(pictures)}, "model": f"hf:{folder}", "stop": {"uploads": 2}}
    changes["algorithms"] = [{"name": "fedasync", "freezing": "lora"}]
    local = simulate(**changes).files

    class Mover(Progress):
        def warn(self, _):  # About the budget, once the runs have been sent.
            shutil.rmtree(folder, ignore_errors=True)

    options = Options(cluster=cluster.address, memory_budget="1000000 GB")
    results = conduct("run", Document.of(scenario(**changes)), tmp_path / "out", options, Mover())
    assert not folder.exists()
    assert files_of(results.folder / results.runs.path[0]) == local


def test_a_study_on_dask_equals_a_local_one_without_shared_files_and_with_a_worker_killed(
    cluster, scenario, table, tmp_path
):
    inputs = tmp_path / "inputs"
    inputs.mkdir()
    for file in (table, HERE / "tiny_models.py", HERE / "toy_algorithms.py"):
        shutil.copy(file, inputs)
    (inputs / "link.csv").write_text("time_s,mbit_per_s\n0,0.1\n1,0.01\n")
    (inputs / "net.py").write_text("import tiny_models\nmake = lambda *sizes: tiny_models.noisy(*sizes)")
    study = scenario(
        data={"path": str(inputs / table.name)},
        model=f"{inputs}/net.py:make",
        fleet=clients(0.01, 0.02, 0.05, link={"up": {"trace": str(inputs / "link.csv")}}),
        algorithms=["fedavg", f"{inputs}/toy_algorithms.py:toy"],
        sweep={"server.max_staleness": [2, None]},
        seeds=[0, 1, 2],
        stop={"uploads": 60},
    )
    simfl.run(study, out=tmp_path / "local", jobs=1)
    killed = []

    class Saboteur(Progress):
        ended = 0

        def begin(self, *_):
            shutil.rmtree(inputs)

        def end_run(self, *_, **__):
            self.ended += 1
            if self.ended == 2:
                killed.append(next(each for each in cluster.workers.children() if "spawn_main" in str(each.cmdline())))
                killed[0].kill()

    conduct("run", Document.of(study), tmp_path / "dask", Options(cluster=cluster.address), Saboteur())
    assert killed
    assert files_of(tmp_path / "dask") == files_of(tmp_path / "local")


def test_the_command_ends_if_no_worker_comes(empty_cluster, scenario, tmp_path, monkeypatch):
    monkeypatch.setenv("SIMFL_CLUSTER_WAIT", "1 ms")
    with (
        pytest.warns(UserWarning, match="no worker yet"),
        pytest.raises(simfl.RunError, match=r"no worker for 1 ms.*SIMFL_CLUSTER_WAIT"),
    ):
        simfl.run(scenario(), out=tmp_path, cluster=empty_cluster.address)


def test_the_command_tells_of_a_small_worker_then_of_its_loss_and_ends_with_the_scheduler(
    empty_cluster, scenario, tmp_path
):
    workers = empty_cluster.start_workers("--nworkers", "1", "--memory-limit", "2GB")
    listener = Listener({"--memory-budget": lambda: kill(workers), "no worker left": empty_cluster.scheduler.kill})
    study, options = scenario(stop={"uploads": 100_000}), Options(cluster=empty_cluster.address)
    with pytest.raises(simfl.RunError, match=r"scheduler at .* has gone.*Repeat the command"):
        conduct("run", Document.of(study), tmp_path / "out", options, listener)
    assert not listener.actions


def test_an_address_that_makes_no_sense_is_refused(scenario, tmp_path):
    with pytest.raises(simfl.InputError, match="no Dask scheduler"):
        simfl.run(scenario(), out=tmp_path / "out", cluster="nonsense://127.0.0.1:1")
    assert not (tmp_path / "out").exists()
