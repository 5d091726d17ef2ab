"""A named algorithm is a choice of parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from simfl.engine.parts import Freezer, Objective, Part, Routine, ServerRule


@dataclass(frozen=True)
class Preset:
    rule: type[ServerRule]
    routine: type[Routine] = Routine
    objective: type[Objective] = Objective
    freezer: type[Freezer] = Freezer
    summary: str = ""
    train: Mapping[str, Any] = field(default_factory=dict)
    """Defaults of its own for keys of `train` that the scenario leaves out."""

    @property
    def parts(self) -> tuple[type[Part], ...]:
        return self.rule, self.routine, self.objective, self.freezer
