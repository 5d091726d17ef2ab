"""The operators of arithmetic on weights, found by running each kind of it once on stand-in tensors."""

from collections.abc import Callable, Hashable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import torch

from simfl.devices.counts import OperatorCounts
from simfl.devices.operators import OperatorCounter
from simfl.errors import describe
from simfl.models.seeding import seeded_globals
from simfl.scenario.settings import Settings
from simfl.training.lazy import Form, Graph, Lazy, form_of, leaves, map_leaves
from simfl.training.weights import Entry
from simfl.usercode.capture import capture
from simfl.usercode.reach import cells_of

_NUMBER = 0.5
"""Stands for any number that depends on training."""


class ArithmeticCounter:
    def __init__(self) -> None:
        self._counted: dict[Hashable, tuple[OperatorCounts, Form | None]] = {}
        self.warnings: list[str] = []

    def count(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[OperatorCounts, Form | None]:
        """What the call executes, and the form of its result."""
        key = tuple(map(_kind, [function, *leaves(arguments)]))
        if key not in self._counted:
            call = capture((function, arguments), immutable=(Lazy, Graph))  # Its variables must stay as they are.
            with call.in_force(), seeded_globals(0):
                self._counted[key] = self._run(call.value[0], map_leaves(call.value[1], _stand_in))
        return self._counted[key]

    def _run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[OperatorCounts, Form | None]:
        try:
            with OperatorCounter(torch.nn.Module()) as counter:
                result = function(*arguments)
            return OperatorCounts(tuple(counter.operators)), Form(map_leaves(result, _outline))
        except Exception as error:  # If it fails on the real values too, the run reports that.
            self.warnings.append(
                f"Arithmetic on a client fails on stand-in values ({describe(error)}), "
                "so it is charged as one pass over its weights."
            )
            return self._run(_copy, ([each for each in leaves(arguments) if torch.is_tensor(each)],))[0], None


def _kind(value: object, is_variable: bool = False) -> Hashable:
    """All about a function or its argument that may decide which operators run. The value of a float does not."""
    if isinstance(value, Lazy):
        return form_of(value)
    if isinstance(value, partial):
        return tuple(map(_kind, [value.func, *leaves([value.args, value.keywords])]))
    if isinstance(value, MethodType):
        return _kind(value.__func__, is_variable), _kind(value.__self__)
    if isinstance(value, FunctionType):  # One level of variables only, since a function may be among its own.
        variables = [*(cell.cell_contents for cell in cells_of(value).values()), *(value.__defaults__ or ())]
        return value.__code__, *(_kind(each, is_variable=True) for each in variables if not is_variable)
    is_telling = isinstance(value, int | str | frozenset | Settings | torch.dtype) or callable(value)
    return value if is_telling and isinstance(value, Hashable) else (type(value), getattr(value, "shape", None))


def _stand_in(value: object) -> object:
    if isinstance(value, Entry):
        return (torch.rand(value.shape) + _NUMBER).to(value.dtype)
    if isinstance(value, Lazy):
        return map_leaves(form.tree, _stand_in) if (form := form_of(value)) else _NUMBER
    return value


def _outline(value: object) -> object:
    return Entry.of(value) if isinstance(value, torch.Tensor) else _NUMBER if isinstance(value, float) else value


def _copy(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    return [tensor.clone() for tensor in tensors]
