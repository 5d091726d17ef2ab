"""A study that release 0.1.0 began: fedavg is finished, and fedasync was killed."""

import json
import shutil

import pandas as pd
import pytest

import simfl
from simfl.results.reading import load_results
from tests.support import HERE, files_of, simfl_command

KILLED = HERE / "release/data/unfinished"
[FINISHED] = (path.parent.relative_to(KILLED / "results") for path in KILLED.glob("results/runs/*/run.json"))
ACCURACY = json.loads((KILLED / "results" / FINISHED / "run.json").read_text())["accuracy"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(KILLED, tmp_path / "study") / "results"


def test_older_runs_are_left_untouched_and_stay_reportable(folder, command):
    before = files_of(folder / "runs")
    done = simfl_command("run", "study.yaml", "-o", "results", "-j", 1, cwd=folder.parent)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("older numerics (1 finished, 1 unfinished)") == 1
    assert "starts anew" in done.stderr
    assert "simfl report results/numerics-1" in done.stderr
    assert before.items() < files_of(folder / "runs").items()
    assert len(list(folder.glob("runs/*/run.json"))) == 3

    assert command("report", folder / "numerics-1")[0] == 0
    runs = pd.read_csv(folder / "numerics-1/runs.csv")
    assert (list(runs.status), runs.final_accuracy[0]) == (["done", "unfinished"], ACCURACY)

    (folder / "numerics-1/simfl.json").write_text("{")
    assert command("report", folder / "numerics-1")[0] == 0
    assert pd.read_csv(folder / "numerics-1/runs.csv").equals(runs)


def test_an_older_run_that_no_index_lists_stays_reportable_and_is_spoken_of_once(folder, recwarn):
    (folder / "simfl.json").unlink()
    for _ in range(2):
        simfl.run(folder.parent / "study.yaml", folder, jobs=1, overrides={"stop.uploads": 3})
    assert sum("older numerics" in str(each.message) for each in recwarn) == 1
    assert [path.name for path in folder.glob("numerics-*")] == ["numerics-1"]
    [run] = load_results(folder / "numerics-1").runs.itertuples()
    assert (run.algorithm, run.folder, run.target, run.final_accuracy) == ("fedavg", FINISHED.name, 0.7, ACCURACY)


def test_report_mends_an_older_index_from_the_tables(folder, command):
    assert command("report", folder)[0] == 0
    before = files_of(folder)
    (folder / "simfl.json").write_text('{"format_version": 1, "ki')
    status, printed = command("report", folder)
    assert (status, "written anew" in printed, "are lost" in printed) == (0, True, False)
    assert files_of(folder) | {"simfl.json": 0} == before | {"simfl.json": 0}


def test_mending_without_the_tables_says_what_is_lost(folder, command):
    (folder / "simfl.json").unlink()
    status, printed = command("report", folder)
    assert (status, "swept keys and the baseline are lost" in printed) == (0, True)


@pytest.mark.parametrize("name", ["curve.csv", "updates.csv", "labels.csv", "inputs.json", "model.safetensors"])
def test_a_cut_file_is_noticed_without_checksums(folder, command, name):
    path = folder / FINISHED / name
    content = path.read_bytes()
    at_a_rows_end = name in ("curve.csv", "updates.csv")
    path.write_bytes(b"".join(content.splitlines(keepends=True)[:-1]) if at_a_rows_end else content[:-2])
    status, printed = command("report", folder)
    assert status == 2
    assert f"is damaged: {name}" in printed
    assert "restore the files from a copy" in printed
