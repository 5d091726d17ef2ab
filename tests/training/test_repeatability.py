import random

import numpy as np
import pytest
import torch

from simfl.training import local
from tests.support import InterruptAfter, clients, tiny, toy

BUSY = {
    "model": tiny("noisy"),
    "train": {"batch_size": 7, "epochs": 2, "momentum": 0.9, "weight_decay": 0.01},
    "fleet": clients(0.01, count=5, slowdown={"uniform": [1, 4]}, link={"latency": "30 ms", "up": "8 kbit/s"}),
    "partition": {"kind": "dirichlet"},
    "server": {"concurrency": 3, "max_staleness": 3},
    "evaluate": {"versions": 2},
    "stop": {"uploads": 30},
}
CASES = {
    "fedprox": BUSY | {"algorithms": ["fedprox"]},
    "fedasync": BUSY,
    "fedbuff": BUSY | {"algorithms": [{"name": "fedbuff", "buffer": 3}]},
    "toy": BUSY | {"algorithms": [toy("toy")]},
    "diverging": BUSY | {"model": tiny("diverging"), "train": {}},
    "at target": BUSY | {"target": 0.85, "stop": {"uploads": 100, "at_target": True}},
}


@pytest.mark.parametrize("case", CASES)
def test_workers_change_no_byte(simulate, workers, case):
    assert simulate(pool=workers, **CASES[case]).files == simulate(**CASES[case]).files


@pytest.mark.parametrize("case", CASES)
def test_a_run_that_is_interrupted_again_and_again_ends_with_the_same_files(simulate, workers, tmp_path, case):
    for events, pool in [(2, None), (5, workers), (3, None), (9, None), (14, workers)]:
        with pytest.raises(KeyboardInterrupt):
            simulate(
                folder=tmp_path,
                progress=InterruptAfter(events),
                checkpoint_every_s=0,
                pool=pool,
                **CASES[case],
            )
    assert (tmp_path / "checkpoint/checkpoint.json").exists()
    assert simulate(folder=tmp_path, **CASES[case]).files == simulate(**CASES[case]).files


@pytest.fixture
def trained(monkeypatch):
    """The ranges of steps that are really trained."""
    ranges, train = [], local.train

    def counting(cache, steps, *arguments):
        ranges.append(steps)
        return train(cache, steps, *arguments)

    monkeypatch.setattr(local, "train", counting)
    return ranges


def test_resuming_does_not_train_again(simulate, tmp_path, trained):
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, progress=InterruptAfter(20), checkpoint_every_s=0, **BUSY)
    before = len(trained)
    assert simulate(folder=tmp_path, **BUSY).outcome["applied"] == len(trained) > before > 5


def test_dropped_and_unfinished_updates_are_never_trained(simulate, trained):
    outcome = simulate(**BUSY | {"server": {"max_staleness": 1}}).outcome
    assert outcome["dropped"] > 5
    assert outcome["unfinished"] > 0
    assert len(trained) == outcome["applied"]


def test_a_replay_that_departs_from_its_journal_says_so(simulate, tmp_path, monkeypatch):
    settings = {"algorithms": [toy("Fickle")], "folder": tmp_path, "checkpoint_every_s": 0}
    monkeypatch.setenv("FICKLE_TRUST", "1")
    with pytest.raises(KeyboardInterrupt):
        simulate(progress=InterruptAfter(9), **settings)
    monkeypatch.setenv("FICKLE_TRUST", "0.5")
    assert "departs from its journal" in simulate(ok=False, **settings).outcome["cause"]


def test_the_toy_algorithm_uses_what_it_claims_to(simulate):
    run = simulate(**CASES["toy"])
    assert set(run.arrived.more_steps) == {1, 2, 3}
    assert (run.arrived.merged_version > run.arrived.start_version).any()
    assert len({content for name, content in run.files.items() if name.startswith("models/")}) == 5


def test_a_job_cut_at_any_step_gives_the_same_bytes(simulate):
    fleet = clients(0.01, count=5, link={"latency": "60 ms"})  # 24 samples each: 4 steps an epoch.
    settings = BUSY | {
        "fleet": fleet,
        "partition": "iid",
        "server": {"concurrency": 1},
        "stop": {"uploads": 3},
    }
    uncut = simulate(**settings).files["model.safetensors"]
    for algorithm in [toy("cut_by_reply"), *({"name": toy("cut"), "at": step} for step in range(9))]:
        assert simulate(**settings, algorithms=[algorithm]).files["model.safetensors"] == uncut


def test_global_generators_neither_matter_nor_move(simulate):
    def files_after(seed):
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        state = torch.get_rng_state()
        files = simulate(**BUSY).files
        assert torch.equal(torch.get_rng_state(), state)
        return files

    assert files_after(1) == files_after(2)


def test_another_seed_changes_weights_split_and_fleet(simulate):
    settings = BUSY | {"algorithms": ["fedavg"], "server": {}, "stop": {"versions": 1}}
    first, second = (simulate(**settings, seeds=[seed]) for seed in (0, 1))
    one, other = (run.updates.set_index("client").sort_index() for run in (first, second))
    assert first.curve.loss[0] != second.curve.loss[0]
    assert list(one.samples) != list(other.samples)
    assert not np.allclose(one.compute_s / one.samples, other.compute_s / other.samples)
