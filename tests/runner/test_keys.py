"""Two different runs never share a key, and each gets the code that its own files hold."""

import pickle
import subprocess
import sys

import cloudpickle
import pytest
import torch

import simfl
from simfl.algorithms import Objective, Preset, ServerRule
from simfl.runner.api import open_with_objects
from simfl.runner.expand import expand

RULE = """
from pathlib import Path
from simfl.algorithms import ServerRule
{above}
class Rule(ServerRule):
    def aggregate(self, server, updates):
        {inside}
        updates[0].weight = {weight}
        return server.model.blend(updates)
"""
WAYS_TO_READ = {
    "import": ("import settings", "", "settings.ALPHA"),
    "import in a method": ("", "from settings import ALPHA", "ALPHA"),
    "a package": ("import kit.inner", "", "kit.inner.ALPHA"),
    "import_module": ("import importlib", "", "importlib.import_module('sett' + 'ings').ALPHA"),
    "a file beside it": ("ALPHA = float(Path(__file__).with_name('alpha.txt').read_text())", "", "ALPHA"),
}


def write_project(folder, way, alpha):
    (folder / "kit").mkdir(parents=True, exist_ok=True)
    (folder / "rule.py").write_text(
        RULE.format(**dict(zip(["above", "inside", "weight"], WAYS_TO_READ[way], strict=True)))
    )
    (folder / "settings.py").write_text(f"ALPHA = {alpha}")
    (folder / "kit/inner.py").write_text("from settings import ALPHA")
    (folder / "alpha.txt").write_text(str(alpha))
    return f"{folder}/rule.py:Rule"


@pytest.fixture
def runs_of(scenario, tmp_path):
    return lambda **changes: expand(open_with_objects(scenario(**changes), {}, tmp_path))


def test_two_projects_each_get_their_own_modules(scenario, tmp_path):
    algorithms = [
        {"name": write_project(tmp_path / f"{number}-{alpha}", way, alpha), "label": f"{way}={alpha}"}
        for number, way in enumerate(WAYS_TO_READ)
        for alpha in (0.25, 0.75)
    ]
    updates = simfl.run(scenario(algorithms=algorithms), tmp_path / "out", jobs=2).updates.dropna(subset="weight")
    assert {*zip(updates["algorithm"], updates["weight"], strict=True)} == {
        (f"{way}={alpha}", alpha) for way in WAYS_TO_READ for alpha in (0.25, 0.75)
    }


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_an_edit_makes_a_new_run_and_a_move_does_not(runs_of, tmp_path, way):
    def key(folder, alpha):
        return runs_of(algorithms=[write_project(tmp_path / folder, way, alpha)])[0].identity.work

    assert key("here", 0.25) == key("there", 0.25) != key("here", 0.75)


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_a_part_takes_its_modules_to_a_process_that_lacks_the_files(runs_of, tmp_path, way):
    parcel = cloudpickle.dumps(runs_of(algorithms=[write_project(tmp_path / "here", way, 0.25)])[0].algorithm.rule)
    (tmp_path / "here").rename(tmp_path / "gone")
    runs_of()  # Another study forgets the earlier one's modules, so this process knows no more than a worker.
    update, server = type("Update", (), {})(), type("Server", (), {"model": type("Model", (), {"blend": id})})
    pickle.loads(parcel).aggregate(server, [update])
    assert update.weight == 0.25


def test_a_model_that_a_part_names_is_keyed_like_the_scenarios_own(runs_of, tmp_path):
    (tmp_path / "net.py").write_text(
        "from pathlib import Path\nfrom torch import nn\n"
        "WIDTH = int(Path(__file__).with_name('width.txt').read_text())\ndef make(*_): return nn.Linear(4, WIDTH)"
    )

    def keys(width):
        (tmp_path / "width.txt").write_text(str(width))
        name = f"{tmp_path}/net.py:make"
        runs = runs_of(model=name) + runs_of(algorithms=[{"name": "small-alone", "encoders": [name]}])
        return {run.identity.work for run in runs}

    assert keys(3) == keys(3)
    assert len(keys(3) | keys(5)) == 4


def test_two_files_of_one_folder_share_the_module_that_both_import(simulate, tmp_path):
    (tmp_path / "common.py").write_text("MARK = object()")
    (tmp_path / "routine.py").write_text(
        "import common\nfrom simfl.algorithms import Routine\nclass Marks(Routine):\n"
        "    def on_dispatch(self, server, job): job.notes['mark'] = common.MARK"
    )
    weight = "0.75 if updates[0].notes['mark'] is MARK else 0.25"
    (tmp_path / "rule.py").write_text(RULE.format(above="from common import MARK", inside="", weight=weight))
    algorithm = {"name": f"{tmp_path}/rule.py:Rule", "routine": f"{tmp_path}/routine.py:Marks"}
    assert set(simulate(plan=True, algorithms=[algorithm]).arrived["weight"]) == {0.75}


def test_a_model_may_unpickle_a_class_from_beside_it(simulate, tmp_path):
    (tmp_path / "saved_net.py").write_text("import torch\nclass Net(torch.nn.Linear): pass")
    (tmp_path / "model.py").write_text(
        "import pickle\ndef make(*_): return pickle.loads(b'csaved_net\\nNet\\n.')(4, 2)"
    )
    assert simulate(model=f"{tmp_path}/model.py:make").model["weight"].shape == torch.Size([2, 4])
    assert "saved_net" not in sys.modules and str(tmp_path) not in sys.path


def test_a_folder_is_never_put_on_the_path_and_its_own_class_is_the_one_unpickled(simulate, tmp_path, monkeypatch):
    for folder, width in [(tmp_path / "other", 3), (tmp_path / "own", 5)]:
        folder.mkdir()
        (folder / "saved_width.py").write_text(f"class Saved: width = {width}")
    monkeypatch.syspath_prepend(tmp_path / "other")
    (tmp_path / "own/wave.py").write_text("class Error: pass")  # Python has a module of this name, which wins.
    monkeypatch.delitem(sys.modules, "wave", raising=False)
    (tmp_path / "own/model.py").write_text(
        "import os, pickle, sys\nfrom torch.nn import Linear, Sequential\ndef make(*_):\n"
        "    assert os.path.dirname(__file__) not in sys.path\n"
        "    assert issubclass(pickle.loads(b'cwave\\nError\\n.'), Exception)\n"
        "    width = pickle.loads(b'csaved_width\\nSaved\\n.').width\n"
        "    return Sequential(Linear(4, width), Linear(width, 2))"
    )
    assert len(simulate(model=f"{tmp_path}/own/model.py:make").model["0.bias"]) == 5


def test_a_setting_that_two_parts_have_is_swept_for_the_first(scenario, tmp_path):
    class Mixes(ServerRule):
        rate: float = 0.5

        def aggregate(self, server, updates):
            updates[0].weight = self.rate
            return server.model.blend(updates)

    class Shrinks(Objective):
        rate: float = 0.01

    study = scenario(algorithms=[Preset(Mixes, objective=Shrinks)], sweep={"algorithms.Mixes.rate": [0.2, 0.8]})
    with pytest.warns(UserWarning, match="Mixes gets the value, and Shrinks keeps its default"):
        updates = simfl.plan(study, tmp_path).updates
    assert updates.groupby("algorithms.Mixes.rate")["weight"].max().to_dict() == {"0.2": 0.2, "0.8": 0.8}


NOTEBOOK = """
import dataclasses, enum, functools, re, threading, typing
import numpy, torch
from simfl.algorithms import ServerRule

@functools.cache
def cached(): return 11
@torch.no_grad()
def decorated(): return 12
@functools.singledispatch
def dispatched(value): return 13
def marked(): pass
marked.level = 14
@dataclasses.dataclass
class Options:
    level: int = 15
    @functools.cached_property
    def double(self): return 16 * self.level
class Pair(typing.NamedTuple):
    first: int
    def second(self): return 17
class Mode(enum.Enum):
    FAST = 18
BY_VERSION, PATTERN, LOCK = {19: cached}, re.compile("20"), threading.Lock()
ZEROS, OPTIONS, PAIR = numpy.zeros(2, "int32"), Options(), Pair(1)

class Rule(ServerRule):
    alpha: float = 0.21
    def aggregate(self, server, updates):
        print(cached, decorated, dispatched, marked, OPTIONS, PAIR, Mode.FAST, BY_VERSION, PATTERN, LOCK, ZEROS)
"""


@pytest.mark.parametrize("names", [{"__name__": "__main__"}, {}])
def test_any_edit_in_a_notebook_makes_a_new_run(runs_of, names):
    def key(text):
        exec(text, space := dict(names))
        return runs_of(algorithms=[space["Rule"]])[0].identity.work

    edits = [*((str(number), "99") for number in range(11, 22)), ("int32", "float32")]
    first = key(NOTEBOOK)
    assert [edit for edit in edits if key(NOTEBOOK.replace(*edit)) == first] == []
    assert key(NOTEBOOK) == first


def test_a_notebooks_key_holds_after_a_restart():
    ending = "from simfl.usercode.fingerprint import fingerprint\nfound = fingerprint([Rule, Rule()])\n"
    other = subprocess.run([sys.executable, "-c", f"{NOTEBOOK}{ending}print(found)"], capture_output=True, text=True)
    exec(NOTEBOOK + ending, names := {"__name__": "__main__"})
    assert other.stdout.strip() == names["found"], other.stderr
