import errno
import os

import pytest

import simfl
from tests.support import InterruptAfter, files_of, tiny


def test_a_full_disk_stops_the_study_and_loses_nothing(scenario, tmp_path, monkeypatch):
    study, sync = scenario(seeds=[0, 1]), os.fsync

    def fill_up(descriptor):
        if len(list(tmp_path.glob("full/runs/*/run.json"))) and list(tmp_path.glob("full/runs/*/checkpoint/*.json")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        with pytest.raises(simfl.RunError, match=r"no room left.*repeat the command"):
            simfl.run(study, tmp_path / "full", jobs=1, checkpoint_every_s=0)
    [finished] = tmp_path.glob("full/runs/*/run.json")
    written_ns = finished.stat().st_mtime_ns
    for name in ("full", "unbroken"):
        simfl.run(study, tmp_path / name, jobs=1)
    assert finished.stat().st_mtime_ns == written_ns
    assert files_of(tmp_path / "full") == files_of(tmp_path / "unbroken")


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize(
    "spoil", [lambda content: content[:-3], lambda content: content[:-4] + bytes([content[-4] ^ 1]) + content[-3:]]
)
def test_a_run_whose_checkpoint_is_damaged_says_so_and_starts_again(simulate, tmp_path, pattern, spoil):
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(9), checkpoint_every_s=0)
    for file in (tmp_path / "checkpoint").glob(pattern):
        file.write_bytes(spoil(file.read_bytes()))
    listener, notes = InterruptAfter(-1), []
    listener.note = notes.append
    assert simulate(folder=tmp_path, progress=listener).files == simulate().files
    assert "so it starts again" in notes[-1]


def test_a_dead_worker_fails_its_run_and_the_pool_goes_on(simulate, workers):
    assert "died with exit code 9" in simulate(model=tiny("dying"), pool=workers, ok=False).outcome["cause"]
    assert simulate(pool=workers).files == simulate().files
