"""Refusing the slips in a part that would go unnoticed, such as a hook that would never be called."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from inspect import iscoroutinefunction, isgeneratorfunction, unwrap
from types import FunctionType

from simfl.charts import check_charts
from simfl.engine.events import JOB_COLUMNS, RESERVED_COLUMNS
from simfl.errors import InputError
from simfl.parts.base import Algorithm, Codec, Freezer, Objective, Part, Routine, Selector, ServerRule
from simfl.usercode.reach import globals_of, names_in

_KINDS = (ServerRule, Routine, Objective, Freezer, Selector, Codec)
_FLAGS = ("columns", "personal")
_NEAR_MISS = 0.8
_REPLACED = {"is_synchronous": "Rounds", "holds_arrivals": "Quorum", "trigger_period_s": "Triggered"}
"""Switches that the engine of simfl 0.1 read but did not document, each with the class that does its work."""


def check_parts(algorithm: Algorithm) -> None:
    # Any method that some part calls is a helper, whatever its name.
    functions = [function for part in algorithm.parts for _, function in _own_methods(part)]
    functions += [each for method in functions for each in globals_of(method).values() if type(each) is FunctionType]
    called = {name for function in functions for name in names_in(function.__code__) if name != function.__name__}
    for part in algorithm.parts:
        _check_declarations(part, called)
        check_charts(part, [*JOB_COLUMNS, *algorithm.columns])
        hooks = [hook for kind in _KINDS if isinstance(part, kind) for hook in _hooks(kind)]
        methods, validators = dict(_own_methods(part)), type(part).__pydantic_decorators__
        exempt = {*called, *validators.model_validators, *validators.field_validators}
        for name, method in methods.items():
            title = f"{type(part).__name__}.{name}"
            if name not in hooks and name not in exempt and (advice := _advice(name, hooks, methods)):
                raise InputError(f"{title} would never be called. {advice}")
            if name in hooks and (iscoroutinefunction(method) or (name != "run" and isgeneratorfunction(method))):
                raise InputError(f"{title} would never run. Only a routine's `run` may yield, and none may be async.")


def _check_declarations(part: Part, read: set[str]) -> None:
    title = type(part).__name__
    if isinstance(part.columns, str) or set(RESERVED_COLUMNS).intersection(part.columns):
        raise InputError(f"{title}.columns must be a tuple of names that updates.csv does not have yet.")
    for name in sorted(type(part).model_fields.keys() - read - {*_FLAGS}):
        if nearest := get_close_matches(name, [flag for flag in _FLAGS if hasattr(part, flag)], 1, 0.9):
            raise InputError(f"{title}.{name} is never read. Did you mean {nearest[0]!r}?")
    for name, base in _REPLACED.items():
        if getattr(part, name, None) and name not in read:
            raise InputError(f"{title}.{name} is never read. Derive the rule from simfl.algorithms.{base} instead.")


def _advice(name: str, hooks: list[str], defined: Collection[str]) -> str | None:
    """None for a name that nobody would take for a hook."""
    if owner := next((kind for kind in _KINDS if name in _hooks(kind)), None):
        return f"It is a hook of {owner.__name__}, so move it to one."
    if nearest := get_close_matches(name.lower(), [hook for hook in hooks if hook not in defined], 1, _NEAR_MISS):
        return f"Did you mean {nearest[0]!r}? If it is a helper, begin its name with _."
    if name.startswith(("on_", "before_", "after_")):
        return f"The hooks here are: {', '.join(hooks)}."
    return None


def _hooks(kind: type[Part]) -> list[str]:
    members = vars(Part) | vars(kind)
    return [
        name for name, each in members.items() if type(each) is FunctionType and not name.startswith(("_", "model_p"))
    ]


def _own_methods(part: Part) -> Iterator[tuple[str, FunctionType]]:
    """Those that simfl's base classes do not define. Private ones and properties come without a name."""
    inherited = {base for kind in _KINDS for base in kind.__mro__}
    for kind in (kind for kind in type(part).__mro__ if kind not in inherited):
        for name, member in vars(kind).items():
            name, member = ("", member.fget) if isinstance(member, property) else (name, member)
            member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
            if isinstance(member, FunctionType) and isinstance(function := unwrap(member), FunctionType):
                yield "" if name.startswith("_") else name, function
