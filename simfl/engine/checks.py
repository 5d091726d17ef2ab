"""Slips in a user's part that would otherwise give a wrong result without a word."""

from dataclasses import fields
from numbers import Real
from typing import TYPE_CHECKING

from simfl.engine.events import JobRecord
from simfl.engine.parts import Part, ServerRule, Update
from simfl.errors import InputError, unknown_name
from simfl.training.weights import UNSET, Weights

if TYPE_CHECKING:
    from simfl.engine.server import Server


def check_columns(part: Part) -> None:
    if isinstance(part.columns, str) or {field.name for field in fields(JobRecord)}.intersection(part.columns):
        raise InputError(f"{type(part).__name__}.columns must be a tuple of names that updates.csv does not have yet.")


def check_frozen(names: frozenset[str], model: Weights) -> None:
    if names and (unknown := sorted(names - model.layout.sizes_bytes.keys())):
        raise InputError(f"the freezer names an {unknown_name('parameter', unknown[0], model.layout.sizes_bytes)}")


def is_ready(rule: ServerRule, server: "Server") -> bool:
    if (answer := rule.is_ready(server)) is None:
        raise InputError(f"{type(rule).__name__}.is_ready must return True or False.")
    return answer


def aggregate(rule: ServerRule, server: "Server", updates: list[Update]) -> Weights:
    model, name = rule.aggregate(server, updates), f"{type(rule).__name__}.aggregate"
    if not isinstance(model, Weights):
        raise InputError(f"{name} must return the next model, not {type(model).__name__}.")
    if not all(isinstance(update.weight, Real) for update in updates):
        raise InputError(f"{name} must set update.weight to a number. Get a lazy one with server.graph.read.")
    if model is not server.model and model.statistics_from is server.model.statistics_from:
        # Arithmetic leaves batch-norm's statistics alone, and they would stay at their start for ever.
        share = sum(1.0 if update.weight is UNSET else abs(update.weight) for update in updates)
        return model.with_statistics_of(updates, min(1.0, share))
    return model
