"""A named algorithm is a choice of parts."""

from dataclasses import dataclass

from simfl.engine.parts import Objective, Routine, ServerRule


@dataclass(frozen=True)
class Preset:
    rule: type[ServerRule]
    routine: type[Routine] = Routine
    objective: type[Objective] = Objective
    summary: str = ""
