import json
import subprocess
import sys
from copy import deepcopy
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import simfl
from simfl.algorithms import Objective, ServerRule
from simfl.console.scenarios import export_partition
from simfl.registry.resolving import installed
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.usercode.fingerprint import fingerprint
from tests.support import clients, tiny

LOADER = """
import numpy, torch
from torch.utils.data import TensorDataset, random_split

def load():
    data = {{name: torch.from_numpy(array) for name, array in numpy.load("{}").items()}}
    shards = random_split(TensorDataset(data["x_train"], data["y_train"]), [20, 40, 60])
    return shards, TensorDataset(data["x_test"], data["y_test"])
"""


def key(scenario):
    return expand(Document.of(scenario))[0].identity.folder


def test_a_function_gives_clients_their_datasets_and_is_keyed_by_what_it_returns(
    simulate, scenario, workers, table, tmp_path
):
    arrays = dict(np.load(table))
    np.savez(tmp_path / "own.npz", **arrays)
    (tmp_path / "load.py").write_text(LOADER.format(tmp_path / "own.npz"))
    changes = {"data": f"{tmp_path}/load.py:load", "partition": "natural", "algorithms": ["fedavg"]}
    run, before = simulate(pool=workers, **changes), key(scenario(**changes))
    assert run.files == simulate(**changes).files
    assert run.arrived.groupby("client")["samples"].max().tolist() == [20, 40, 60]
    np.savez(tmp_path / "own.npz", **arrays | {"y_test": 1 - arrays["y_test"]})
    assert key(scenario(**changes)) != before
    with pytest.raises(simfl.InputError, match="3 clients, and the fleet has 4"):
        simfl.plan(scenario(**changes, fleet=clients(0.01, count=4)), out=tmp_path / "out")


def test_an_exported_split_imports_as_the_same_run(simulate, scenario, tmp_path):
    export_partition(Document.of(scenario(partition="dirichlet")), None, tmp_path / "split.csv", force=False)
    split = pd.read_csv(tmp_path / "split.csv")
    (tmp_path / "split.json").write_text(json.dumps(split.groupby("client")["sample"].agg(list).to_dict()))
    expected = simulate(partition="dirichlet").files["model.safetensors"]
    for name in ("split.csv", "split.json"):
        assert simulate(partition=str(tmp_path / name)).files["model.safetensors"] == expected
    for faulty, message in [
        (split.assign(label=1 - split["label"]), "line 2: .*another order"),
        (split.assign(sample=split["sample"] + 1).drop(columns="label"), "120 is no training sample"),
        (pd.concat([split, split[:1]]), "listed twice"),
    ]:
        faulty.to_csv(tmp_path / "split.csv", index=False)
        with pytest.raises(simfl.InputError, match=message):
            simfl.plan(scenario(partition=str(tmp_path / "split.csv")), out=tmp_path / "out")


def test_a_notebooks_module_tensors_and_parts(scenario, table, tmp_path):
    class Replace(ServerRule):
        def aggregate(self, server, updates):
            return updates[-1].model

    class Weighted(Objective):
        weights: list[float]

        def on_dispatch(self, server, job):
            self._latest = job  # State that no worker could be sent.

        def loss(self, step):
            return nn.functional.cross_entropy(step.model(step.inputs), step.labels, torch.tensor(self.weights))

    x, y, x_test, y_test = map(torch.from_numpy, np.load(table).values())
    model = nn.Linear(4, 2)
    before, expected = deepcopy(model), deepcopy(model)
    nn.functional.cross_entropy(expected(x), y, torch.tensor([1.0, 3.0])).backward()
    torch.optim.SGD(expected.parameters(), lr=0.05).step()
    changes = {"model": model, "fleet": clients(0.01), "train": {"batch_size": 120}, "stop": {"uploads": 1}}
    changes["algorithms"] = [{"name": Replace, "objective": {"name": Weighted, "weights": [1, 3]}}]
    results = simfl.run(
        scenario(data=(TensorDataset(x, y), TensorDataset(x_test, y_test)), **changes), tmp_path, jobs=2
    )
    assert results.curves["loss"].iloc[-1] == pytest.approx(
        nn.functional.cross_entropy(expected(x_test), y_test).item()
    )
    assert list(results.runs["algorithm"]) == ["Replace"]
    torch.testing.assert_close(model.state_dict(), before.state_dict())
    tensors = {"x_train": x, "y_train": y, "x_test": x_test, "y_test": y_test}
    assert simfl.run(scenario(data=tensors, **changes), tmp_path, jobs=1).runs["path"].equals(results.runs["path"])


NOTEBOOK = """
import torch
from simfl.algorithms import ServerRule
from simfl.usercode.fingerprint import fingerprint
SCALE = 2
def helper(x): return x * SCALE
class Net(torch.nn.Linear):
    def forward(self, x): return helper(super().forward(x)) if x in {"a", "b", "c"} else x
class Rule(ServerRule):
    alpha: float = 0.5
torch.manual_seed(0)
found = fingerprint([Net(2, 2), Rule])
"""


def test_an_objects_key_holds_across_processes_and_follows_its_code_and_values():
    def found(text):
        exec(text, names := {"__name__": "__main__"})
        return names["found"]

    other = subprocess.run(
        [sys.executable, "-c", NOTEBOOK + "print(found)"], capture_output=True, text=True, check=True
    )
    assert other.stdout.strip() == found(NOTEBOOK)
    edits = [("SCALE = 2", "SCALE = 3"), ("x * SCALE", "x + SCALE"), ("seed(0)", "seed(1)"), ("0.5", "0.6")]
    assert len({found(NOTEBOOK), *(found(NOTEBOOK.replace(*edit)) for edit in edits)}) == 5
    assert fingerprint(nn.Dropout(0.1)) != fingerprint(nn.Dropout(0.2))


def test_a_key_follows_imported_modules_and_opaque_objects(tmp_path, monkeypatch):
    (tmp_path / "own_sizes.py").write_text("WIDTH = 3")
    monkeypatch.syspath_prepend(tmp_path)

    def make():
        import own_sizes

        return own_sizes

    before, make().WIDTH = fingerprint(make), 9
    assert fingerprint(make) != before
    assert fingerprint(np.random.default_rng(1)) != fingerprint(np.random.default_rng(2))
    assert fingerprint(pd.Series(range(999))) != fingerprint(pd.Series(range(999)).replace(500, 0))


def test_an_edited_helper_reaches_the_next_study_of_one_process(simulate, tmp_path):
    code = "from torch.nn import *\nfrom own_width import W\nmake = lambda *_: Sequential(Linear(4, W), Linear(W, 2))"
    for folder, width in [("one", 3), ("one", 50), ("other", 7)]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "net.py").write_text(code)
        (tmp_path / folder / "own_width.py").write_text(f"W = {width}")
        assert len(simulate(model=f"{tmp_path / folder}/net.py:make").model["0.bias"]) == width


def own_part(tmp_path, base, body):
    (tmp_path / "own.py").write_text(f"from simfl.algorithms import *\nclass Own({base}):\n    {body}")
    name = f"{tmp_path}/own.py:Own"
    keys = {"Routine": "routine", "Objective": "objective", "Freezer": "freezing"}
    return [{"name": "fedasync", keys[base]: name} if base in keys else name]


def test_a_rule_in_plain_arithmetic_moves_the_statistics_too(simulate, tmp_path):
    body = "def aggregate(self, server, updates):\n        return server.model + sum(2 * u.delta for u in updates) / 2"
    alone = {"model": tiny("noisy"), "fleet": clients(0.01), "stop": {"uploads": 1}}
    found = simulate(algorithms=own_part(tmp_path, "ServerRule", body), **alone).model
    torch.testing.assert_close(found, simulate(algorithms=["fedavg"], **alone).model)


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        ("ServerRule", "def aggregate(self, server, updates): pass", "Own.aggregate must return"),
        ("ServerRule", "def aggregate(self, server, updates): return server.model.blend(updates)", "set each update"),
        ("ServerRule", "def aggregate(self, s, u): return s.model.each(lambda t: t.mul_(2))", "in place"),
        ("ServerRule", "def aggregate(self, server, updates): self.count = 1", "name state _count"),
        ("Routine", "def run(self, job): job.train()", "Own.run must yield"),
        ("Routine", "def run(self, job): yield job.train(job.total_steps / 2)", "whole number"),
        ("Routine", "def run(self, job): yield job.log(x=1)", "among the `columns`"),
        ("Objective", "def loss(self, step): return step.model(step.inputs)", "Own.loss must return"),
        ("Freezer", "def on_start(self, server): server.frozen |= {'1'}", "unknown parameter '1'"),
    ],
)
def test_a_newcomers_slip_is_named(simulate, tmp_path, base, body, message):
    assert message in simulate(algorithms=own_part(tmp_path, base, body), ok=False).outcome["cause"]


def test_columns_that_are_no_tuple_are_refused_before_any_run(simulate, tmp_path):
    with pytest.raises(simfl.InputError, match="tuple of names"):
        simulate(algorithms=own_part(tmp_path, "Routine", "columns = ('x')"))


def test_an_entry_point_runs_and_is_keyed_by_its_code(simulate, scenario, tmp_path, monkeypatch, request):
    import_module("distributed")  # It brings in importlib_metadata, which then finds all entry points.
    (info := tmp_path / "plug-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plug\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[simfl.algorithms]\nMy_Rule = simfl_plug:Rule\n")
    code = "from simfl.algorithms.fedasync import FedAsync\nclass Rule(FedAsync):\n    exponent: float = 0\n"
    (tmp_path / "simfl_plug.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    request.addfinalizer(installed.cache_clear)
    changes = {"algorithms": [{"name": "my-rule", "alpha": 0.25}]}
    assert set(simulate(plan=True, **changes).arrived["weight"]) == {0.25}
    before = key(scenario(**changes))
    (tmp_path / "simfl_plug.py").write_text(code + "    decay: str = 'hinge'\n")
    assert key(scenario(**changes)) != before


def test_an_installed_entry_point_is_keyed_by_the_class_that_it_names(scenario, tmp_path, monkeypatch, request):
    (info := tmp_path / "site-packages/pair-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: pair\nVersion: 1\n")
    code = "from simfl.algorithms.fedasync import FedAsync\nclass One(FedAsync): pass\nclass Other(FedAsync): pass\n"
    (info.parent / "simfl_pair.py").write_text(code)
    monkeypatch.syspath_prepend(info.parent)
    request.addfinalizer(installed.cache_clear)

    def key_of(rule):
        (info / "entry_points.txt").write_text(f"[simfl.algorithms]\npaired = simfl_pair:{rule}\n")
        installed.cache_clear()
        return key(scenario(algorithms=["paired"]))

    assert key_of("One") == key_of("One") != key_of("Other")


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("text") / "reviews.csv"
    filler = [" ".join(random.choice(["the", "film", "was"], 1 + n % 5)) for n in range(100)]
    texts = [f"{words} {'good' if n % 2 else 'bad'}" for n, words in enumerate(filler)]
    pd.DataFrame({"text": texts, "label": ["no", "yes"] * 50}).to_csv(path, index=False)
    return {"data": {"path": str(path)}, "train": {"optimizer": "adam", "lr": 0.01, "batch_size": 8}}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    from transformers import DistilBertConfig, DistilBertModel, DistilBertTokenizer

    folder, words = (
        tmp_path_factory.mktemp("bert"),
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "film", "was", "good", "bad"],
    )
    torch.manual_seed(0)
    config = DistilBertConfig(vocab_size=10, dim=16, n_layers=3, n_heads=2, hidden_dim=32, initializer_range=0.3)
    DistilBertModel(config).save_pretrained(folder)
    DistilBertTokenizer(vocab={word: number for number, word in enumerate(words)}).save_pretrained(folder)
    return folder


def test_textcnn_learns_which_word_decides(simulate, reviews):
    run = simulate(model="textcnn", **reviews)
    assert run.curve["accuracy"].iloc[-1] == 1
    assert json.loads((run.path / "inputs.json").read_text())["classes"] == ["no", "yes"]


def test_a_text_encoder_with_lora_and_moon_on_its_class_token(simulate, scenario, reviews, bert):
    from transformers import AutoModel, AutoTokenizer

    from simfl.training.cache import ProcessCache

    changes = reviews | {"model": f"hf:{bert}", "algorithms": [{"name": "moon", "mu": 0.1, "freezing": "lora"}]}
    run = simulate(**changes)
    assert run.curve["loss"].iloc[-1] < run.curve["loss"].iloc[0]
    assert set(run.arrived["bytes_up"]) == {4 * (2 * 2 * 2 * 4 * 16 + 17 * 16 + 17 * 2)}
    models = expand(Document.of(scenario(**changes)))[0].experiment(cache := ProcessCache()).models
    unpadded = AutoTokenizer.from_pretrained(bert)("film good", return_tensors="pt")["input_ids"]
    _, z = cache.model(models.setup).forward_with_features(models.head_layer, nn.functional.pad(unpadded, (0, 4)))
    torch.testing.assert_close(z, AutoModel.from_pretrained(bert)(unpadded).last_hidden_state[:, 0])
