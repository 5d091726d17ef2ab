"""docs/reference.md lists exactly what a part can define and see, and its examples run."""

import inspect
import re

import pytest
from safetensors.torch import load_file

import simfl
from simfl import algorithms, parts
from simfl.parts import Codec, Freezer, Objective, Routine, Selector, ServerRule
from simfl.parts.base import Part
from tests.pages import DOCS, save_files

REFERENCE = (DOCS / "reference.md").read_text()
HOOKS = {
    name: method
    for kind in (Part, ServerRule, Selector, Codec, Routine, Objective, Freezer)
    for name, method in vars(kind).items()
    if inspect.isfunction(method) and not name.startswith(("_", "model_post", "settings_alone"))
}


def listed(name):
    first_cells = "".join(re.findall(r"^\| (.*?) \| ", REFERENCE, re.MULTILINE))
    return set(re.findall(rf"`{name}\.(\w+)", first_cells))


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_a_part_sees_only_what_the_reference_lists(simulate):
    seen = {}

    class Spy(ServerRule):
        def on_dispatch(self, server, job):
            seen.update(server=server, job=job, workload=server.workload, graph=job.graph, weights=job.model)

        def aggregate(self, server, updates):
            seen.update(update=updates[0])
            return updates[0].model

    simulate(algorithms=[Spy], plan=True)
    seen["step"] = parts.Step(None, {}, {}, None, None)
    assert len(seen) == 7
    for name, thing in seen.items():
        assert public(thing) == listed(name), name
        for member in public(thing):
            getattr(thing, member)
    with pytest.raises(simfl.InputError, match=r"cannot set server\.version"):
        seen["server"].version = 0


def test_every_public_name_is_listed():
    assert not [name for name in {*parts.__all__, *algorithms.__all__} if not re.search(rf"\b{name}\b", REFERENCE)]


@pytest.mark.parametrize("name", HOOKS)
def test_each_hook_has_its_signature_and_an_example(name):
    [signature] = re.findall(rf"^\| `{name}\((.*?)\) -> ", REFERENCE, re.MULTILINE)
    assert re.findall(r"(?:^|, )(\w+)(?=:|,|$)", signature) == list(inspect.signature(HOOKS[name]).parameters)
    assert f"    def {name}(" in REFERENCE + (DOCS / "extending.md").read_text()


def test_the_examples_run(tmp_path):
    save_files("reference.md", tmp_path)
    results = simfl.run(tmp_path / "examples.yaml", tmp_path / "results", jobs=1)
    pairs, deadline, merged = (jobs for _, jobs in results.updates.groupby("algorithm", sort=False))
    assert set(results.runs["status"]) == {"done"}
    assert list(results.runs["versions"][[0, 2]]) == [5, 12]  # Of 12 updates, two are left in the buffer.
    assert load_file(results.folder / results.runs["path"][0] / "census.safetensors")["accepted"].sum() == 12
    late = deadline.query("failure == 'too late'")
    assert (deadline["start_s"] == 0).sum() == 5
    assert len(late) and list(late["end_s"] - late["start_s"]) == pytest.approx([3] * len(late))
    whole_bytes, bias_bytes = merged["bytes_up"].max(), 4 * (200 + 200 + 10)
    assert (pairs["bytes_up"].max(), deadline["bytes_up"].max()) == (whole_bytes - bias_bytes, whole_bytes / 2)


def test_the_guides_selector_and_codec_run(tmp_path):
    save_files("extending.md", tmp_path)
    results = simfl.run(tmp_path / "levers.yaml", tmp_path / "results", jobs=1)
    plain, quickest, top_k = (jobs for _, jobs in results.updates.groupby("algorithm", sort=False))
    first, later = quickest[:8], quickest[8:12]
    assert set(first["client"]) == set(range(8))
    assert set(later["client"]) == set(first.loc[(first["end_s"] - first["start_s"]).nsmallest(4).index, "client"])
    assert set(top_k["bytes_up"]) == {8 * -(-plain["bytes_up"].max() // 4 // 20)}
