"""Two objectives at once, for a rule that comes with a penalty of its own."""

from typing import Self

from torch import Tensor

from simfl.data.partition import Indices
from simfl.engine.job import Job
from simfl.engine.parts import Objective
from simfl.errors import InputError
from simfl.training.steps import Step
from simfl.training.weights import Weights


class Penalty(Objective):
    """Cross-entropy plus a term on the weights alone, which can therefore join any other loss."""

    def penalty(self, step: Step) -> Tensor | float:
        raise NotImplementedError

    def loss(self, step: Step) -> Tensor:
        return step.cross_entropy() + self.penalty(step)


class _Penalised(Objective):
    main: Objective
    extra: Penalty

    def at_version(self, version: int) -> Self:
        return self.model_copy(update={"main": self.main.at_version(version), "extra": self.extra.at_version(version)})

    def settings_alone(self) -> Self:
        return self.model_copy(update={"main": self.main.settings_alone(), "extra": self.extra.settings_alone()})

    @property
    def members(self) -> tuple[Objective, ...]:
        return self.main, self.extra

    def references(self, job: Job) -> dict[str, Weights]:
        extra, main = self.extra.references(job), self.main.references(job)
        if clashes := [name for name in extra if main.get(name, extra[name]) is not extra[name]]:
            names = " and ".join(type(member).__name__ for member in self.members)
            raise InputError(f"{names} each have a reference called {clashes[0]!r}. Rename yours.")
        return extra | main

    def references_to_run(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return self.main.references_to_run(names)

    def replay(self, job: Job) -> Indices | None:
        return self.main.replay(job)

    def on_trained(self, job: Job) -> None:
        for member in self.members:
            member.on_trained(job)

    def loss(self, step: Step) -> Tensor:
        return self.main.loss(step) + self.extra.penalty(step)


def combine(own: Objective, added: Objective) -> Objective:
    """An algorithm's own objective, together with the one that the scenario adds."""
    if type(own) is Objective:
        return added
    if type(added) not in (Objective, type(own)):
        for main, extra in [(added, own), (own, added)]:
            if isinstance(extra, Penalty):
                return _Penalised(main=main, extra=extra)
    raise InputError("this algorithm's own loss is part of what it is. Change its settings, or start from fedavg.")
