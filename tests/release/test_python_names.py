"""The Python names of release 0.1.0. More may be added; none may go.

test_plugin.py uses the members of the objects that a part is handed, and test_result_files.py those of `Results`.
"""

import inspect
from importlib import import_module

import pytest

import simfl
from simfl.algorithms import Preset
from tests.release.support import missing

EXPORTS = {
    "simfl": "run plan Results InputError RunError",
    "simfl.algorithms": "Course Freezer Job Objective Preset Routine Server ServerRule Step Update Weights",
}
REQUIRED = inspect.Parameter.empty
ARGUMENTS = {  # Those that may be given by position, in order, and those that need their keyword.
    "run": (
        {"scenario": REQUIRED, "out": None},
        {"jobs": None, "overrides": None, "checkpoint_every_s": 30, "memory_budget": "2 GB", "cluster": None},
    ),
    "plan": ({"scenario": REQUIRED, "out": None}, {"overrides": None}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports(name):
    module = import_module(name)
    assert not missing(EXPORTS[name], [each for each in module.__all__ if hasattr(module, each)])


@pytest.mark.parametrize("function", ARGUMENTS)
def test_arguments_keep_their_place_kind_and_default(function):
    by_position, by_keyword = ARGUMENTS[function]
    present = inspect.signature(getattr(simfl, function)).parameters
    assert list(present)[: len(by_position)] == list(by_position)
    assert all(present[name].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD for name in by_position)
    assert all(present[name].kind is not inspect.Parameter.POSITIONAL_ONLY for name in by_keyword)
    defaults = {name: parameter.default for name, parameter in present.items()}
    assert defaults.items() >= (by_position | by_keyword).items()
    assert [name for name, default in defaults.items() if default is REQUIRED] == ["scenario"]


def test_a_preset_takes_its_parts_in_order_and_needs_only_a_rule():
    rule, *others = inspect.signature(Preset).parameters.values()
    assert [each.name for each in (rule, *others[:3])] == ["rule", "routine", "objective", "freezer"]
    assert all(each.kind is inspect.Parameter.POSITIONAL_OR_KEYWORD for each in (rule, *others[:3]))
    assert all(each.default is not REQUIRED for each in others)


@pytest.mark.parametrize("function", ARGUMENTS)
def test_wrong_input_raises_input_error(function, scenario, tmp_path):
    with pytest.raises(simfl.InputError):
        getattr(simfl, function)(scenario(algorithms=["no-such-rule"]), tmp_path)
