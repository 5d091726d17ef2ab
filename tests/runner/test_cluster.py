import os
import shutil
import signal

import pytest
from distributed import Client, LocalCluster

import simfl
from simfl.runner.options import Options
from simfl.runner.progress import Progress
from simfl.runner.study import conduct
from simfl.scenario.document import Document
from tests.support import HERE, clients, files_of


def test_a_study_on_dask_equals_a_local_one_without_shared_files_and_with_a_worker_killed(scenario, table, tmp_path):
    inputs = tmp_path / "inputs"
    inputs.mkdir()
    for file in (table, HERE / "tiny_models.py", HERE / "toy_algorithms.py"):
        shutil.copy(file, inputs)
    (inputs / "link.csv").write_text("time_s,mbit_per_s\n0,0.1\n1,0.01\n")
    study = scenario(
        data={"path": str(inputs / table.name)},
        model=f"{inputs}/tiny_models.py:noisy",
        fleet=clients(0.01, 0.02, 0.05, link={"up": {"trace": str(inputs / "link.csv")}}),
        algorithms=["fedavg", f"{inputs}/toy_algorithms.py:toy"],
        sweep={"server.max_staleness": [2, None]},
        seeds=[0, 1, 2],
        stop={"uploads": 60},
    )
    simfl.run(study, out=tmp_path / "local", jobs=1)

    class Saboteur(Progress):
        ended = 0

        def begin(self, *_):
            shutil.rmtree(inputs)

        def end_run(self, *_, **__):
            self.ended += 1
            if self.ended == 2:
                os.kill(worker_ids[0], signal.SIGKILL)

    options = {"n_workers": 2, "threads_per_worker": 2, "local_directory": str(tmp_path)}
    with (
        LocalCluster(host="127.0.0.1", processes=True, dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        worker_ids = list(client.run(os.getpid).values())
        conduct("run", Document.of(study), tmp_path / "dask", Options(cluster=cluster.scheduler_address), Saboteur())
        assert worker_ids[0] not in client.run(os.getpid).values()
    assert files_of(tmp_path / "dask") == files_of(tmp_path / "local")


def test_an_address_that_makes_no_sense_is_refused(scenario, tmp_path):
    with pytest.raises(simfl.InputError, match="no Dask scheduler"):
        simfl.run(scenario(), out=tmp_path / "out", cluster="nonsense://127.0.0.1:1")
    assert not (tmp_path / "out").exists()
