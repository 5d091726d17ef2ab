"""Slips in a user's part that would otherwise give a wrong result without a word."""

from numbers import Integral, Real
from typing import TYPE_CHECKING

from simfl import limits
from simfl.engine.events import RESERVED_COLUMNS
from simfl.engine.parts import Part, ServerRule, Update
from simfl.errors import InputError, unknown_name
from simfl.training.weights import UNSET, Weights

if TYPE_CHECKING:
    from simfl.engine.server import Server


def check_columns(part: Part) -> None:
    if isinstance(part.columns, str) or set(RESERVED_COLUMNS).intersection(part.columns):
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
    if model is server.model:
        return model
    if model.statistics.is_unsettled or model.statistics.origin is server.model.statistics.origin:
        shares = [1.0 if update.weight is UNSET else update.weight for update in updates]
        moved = server.model.with_statistics_towards([update.model for update in updates], shares)
        model = model.taking(model.layout.statistics, moved)
    return Weights(model, model.layout)


def check_steps(steps: object) -> None:
    if not isinstance(steps, Integral | None):
        raise InputError(f"job.train takes a whole number of steps, not {steps!r}. Divide with //.")
    if steps is not None and not 0 <= int(steps) <= limits.STEPS:
        raise InputError(f"job.train takes 0 to {limits.STEPS:,} steps, not {steps}. With none, it does all the rest.")
