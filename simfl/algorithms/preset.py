"""A named algorithm is a choice of parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from simfl.engine.parts import Freezer, Objective, Part, Routine, ServerRule
from simfl.errors import InputError


@dataclass(frozen=True)
class Preset:
    rule: type[ServerRule]
    routine: type[Routine] = Routine
    objective: type[Objective] = Objective
    freezer: type[Freezer] = Freezer
    summary: str = ""
    train: Mapping[str, Any] = field(default_factory=dict)
    """Defaults of its own for keys of `train` that the scenario leaves out."""

    def __post_init__(self) -> None:
        for part, base in zip(self.parts, (ServerRule, Routine, Objective, Freezer), strict=True):
            if not (isinstance(part, type) and issubclass(part, base)):
                raise InputError(
                    f"a Preset takes a rule, routine, objective and freezer; {part} is no {base.__name__}."
                )

    @property
    def parts(self) -> tuple[type[Part], ...]:
        return self.rule, self.routine, self.objective, self.freezer
