import gc
import math
from itertools import count
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils._pytree import tree_leaves

from simfl.errors import RunError
from simfl.runner.progress import Progress
from simfl.training.lazy import Node
from simfl.training.store import Checkpoint, ValueStore
from tests.support import InterruptAfter, clients, tiny, toy


def nodes(count):
    return [Node(number, tuple, (), on_worker=False) for number in range(count)]


def test_the_values_used_longest_ago_spill_past_the_budget(tmp_path):
    store, alive = ValueStore(tmp_path, budget_bytes=1000, device="cpu"), nodes(4)
    for node in alive:
        store[node] = {"w": torch.full((100,), float(node.number)), "more": (1, [2.5, None])}
    assert {path.stem for path in tmp_path.iterdir()} == {"0", "1"}
    assert [store[node]["w"][0] for node in alive] == [0, 1, 2, 3]
    assert store[alive[0]]["more"] == (1, [2.5, None])


def test_a_value_whose_node_is_gone_takes_no_room(tmp_path):
    store = ValueStore(tmp_path, budget_bytes=1000, device="cpu")
    alive = nodes(5)
    for node in alive:
        store[node] = torch.zeros(100)
    assert len(list(tmp_path.iterdir())) == 3
    del alive, node
    for number in range(5, 15):
        store[Node(number, tuple, (), on_worker=False)] = torch.zeros(100)
    assert not list(tmp_path.iterdir())


def test_a_cut_off_checkpoint_is_reported(tmp_path):
    store, [node] = ValueStore(tmp_path, 1000, "cpu"), nodes(1)
    store[node] = torch.zeros(100)
    store.save(Checkpoint(node_count=1, computed=[0]))
    (tmp_path / "0.safetensors").write_bytes((tmp_path / "0.safetensors").read_bytes()[:-1])
    with pytest.raises(RunError, match="is damaged"):
        ValueStore(tmp_path, 1000, "cpu")[node]


def test_spilling_client_state_changes_no_byte_even_across_a_resume(simulate, tmp_path):
    settings = {
        "algorithms": [toy("toy")],
        "model": tiny("noisy"),
        "fleet": clients(0.01, count=6),
        "stop": {"uploads": 30},
    }
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, budget="1 kB", progress=InterruptAfter(20), checkpoint_every_s=0, **settings)
    assert simulate(folder=tmp_path, budget="1 kB", **settings).files == simulate(**settings).files


def test_the_number_of_live_values_does_not_grow_with_the_run(simulate):
    counts = []

    class Census(Progress):
        events = 0

        def advance(self, standing):
            self.events += 1
            if self.events % 300 == 0:
                counts.append(sum(type(each) is Node for each in gc.get_objects()))

    gc.collect()
    simulate(progress=Census(), server={"max_staleness": 3}, stop={"uploads": 1000})
    assert len(counts) == 3
    assert max(counts) < counts[0] + 50


def wide(input_shape, num_classes):
    """Over 4 MB, with statistics and a counter."""
    layers = [nn.Flatten(), nn.Linear(input_shape[0], 1024), nn.BatchNorm1d(1024), nn.Linear(1024, 1024)]
    return nn.Sequential(*layers, nn.Linear(1024, num_classes))


LARGE_ROUNDS = {
    "model": f"{__file__}:wide",
    "fleet": [{"count": 12, "device": {"seconds_per_sample": 0.01}}],
    "server": {"concurrency": 12},
    "algorithms": ["fedavg"],
}


@pytest.fixture
def held_mb(monkeypatch):
    """What the store holds, each time that it is given a value."""
    sizes_mb, keep = [], ValueStore.__setitem__

    def counting(store, node, value):
        keep(store, node, value)
        tensors = (leaf for each in store._held.values() for leaf in tree_leaves(each.value) if torch.is_tensor(leaf))
        sizes_mb.append(sum({each.data_ptr(): each.nbytes for each in tensors}.values()) / 1e6)

    monkeypatch.setattr(ValueStore, "__setitem__", counting)
    return sizes_mb


def test_a_checkpoint_waits_for_the_end_of_a_round(simulate, held_mb, monkeypatch):
    """The clock ticks at each reading, which is twice for an update. So a checkpoint falls due late in a round."""
    saved, save = [], ValueStore.save
    monkeypatch.setattr(ValueStore, "save", lambda store, checkpoint: saved.append(save(store, checkpoint)))
    monkeypatch.setattr("simfl.training.journal.time", SimpleNamespace(monotonic=count().__next__))
    simulate(**LARGE_ROUNDS, stop={"versions": 3}, checkpoint_every_s=20)
    assert saved and max(held_mb) < 6 * 4.3


def test_large_models_are_averaged_as_they_arrive_and_to_the_same_bits(simulate, tmp_path, held_mb, monkeypatch):
    settings = LARGE_ROUNDS | {"stop": {"versions": 2}}
    in_turn, peak_mb = simulate(**settings), max(held_mb)
    with pytest.raises(KeyboardInterrupt):
        simulate(folder=tmp_path, budget="1 kB", progress=InterruptAfter(20), checkpoint_every_s=0, **settings)
    assert simulate(folder=tmp_path, **settings).files == in_turn.files
    monkeypatch.setattr("simfl.training.weights._LARGE_BYTES", math.inf)
    assert simulate(**settings).files == in_turn.files
    assert peak_mb < 6 * 4.3 < 12 * 4.2 < max(held_mb)
