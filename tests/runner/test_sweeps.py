import json
import subprocess

import pytest

import simfl
from simfl.reading.yaml import format_yaml
from tests.support import COMMAND, files_of, tiny

THRESHOLDS = {"server.max_staleness": [1, 3, 50, None], "server.on_stale": ["drop", "wait", "interrupt"]}


def trained(folder):
    return sum("copied_from" not in json.loads(path.read_text()) for path in folder.glob("runs/*/host.json"))


def test_points_that_cannot_differ_run_once_and_equal_their_own_runs(scenario, simulate, tmp_path):
    runs = simfl.run(scenario(algorithms=["fedavg", "fedasync"], sweep=THRESHOLDS), out=tmp_path, jobs=1).runs
    assert runs.path.nunique() == 24
    assert trained(tmp_path) == 1 + (1 + 2 * 3)
    points = [
        (limit, policy) for limit in THRESHOLDS["server.max_staleness"] for policy in THRESHOLDS["server.on_stale"]
    ]
    for run, (limit, policy) in zip(runs.itertuples(), points * 2, strict=True):
        alone = simulate(algorithms=[run.algorithm], server={"max_staleness": limit, "on_stale": policy})
        assert files_of(tmp_path / run.path) == alone.files


def test_a_new_label_target_or_sweep_point_adds_only_new_work(scenario, tmp_path):
    simfl.run(scenario(), out=tmp_path, jobs=1)
    relabelled = scenario(algorithms=[{"name": "fedasync", "label": "../mine"}], target=0.6)
    simfl.run(relabelled | {"sweep": {"train.lr": [0.05, 0.1]}}, out=tmp_path, jobs=1)
    assert (trained(tmp_path), len(list(tmp_path.glob("runs/*")))) == (2, 3)


def test_seeds_are_paired_across_algorithms(scenario, tmp_path):
    results = simfl.run(
        scenario(algorithms=["fedavg", "fedbuff"], partition="dirichlet", seeds=[0, 1]), tmp_path, jobs=1
    )
    splits = [(tmp_path / path / "labels.csv").read_text() for path in results.runs.path]
    losses = list(results.curves.query("time_s == 0").loss)
    assert splits[0] == splits[2] != splits[1] == splits[3]
    assert losses[0] == losses[2] != losses[1] == losses[3]


def test_whole_runs_side_by_side_give_the_same_files(scenario, tmp_path):
    study = scenario(model=tiny("noisy"), seeds=list(range(8)))
    for jobs in (1, 2):
        simfl.run(study, out=tmp_path / str(jobs), jobs=jobs)
    assert files_of(tmp_path / "1") == files_of(tmp_path / "2")


@pytest.mark.parametrize("seeds", [[0], list(range(4))])
def test_a_dead_worker_fails_only_its_own_run(scenario, tmp_path, seeds):
    study = scenario(sweep={"model": [tiny("dying"), tiny("linear")]}, seeds=seeds)
    with pytest.raises(simfl.RunError, match=rf"(?s){len(seeds)} of {2 * len(seeds)} runs failed.*exit code 9"):
        simfl.run(study, out=tmp_path, jobs=2)


def test_two_commands_on_one_folder_do_not_corrupt_it(scenario, tmp_path):
    study = scenario(seeds=[0, 1], stop={"uploads": 300})
    (tmp_path / "study.yaml").write_text(format_yaml(study))
    command = [*COMMAND, "run", tmp_path / "study.yaml", "-j", "1", "-o", tmp_path / "shared"]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    simfl.run(study, out=tmp_path / "alone", jobs=1)
    assert files_of(tmp_path / "shared") == files_of(tmp_path / "alone")
