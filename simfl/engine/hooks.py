"""Which of a run's parts have something to say, so that no job pays for asking the others."""

from collections.abc import Callable, Iterable
from typing import Any

from simfl.parts.base import Algorithm, Freezer, Objective, Part, Routine


class Hooks:
    """Each list has the parts' own versions of one hook, in the order of the calls."""

    def __init__(self, algorithm: Algorithm) -> None:
        parts, objectives = algorithm.parts, algorithm.objectives
        self.extra_starts = _own(parts, Part, "extra_starts")
        self.on_dispatch = _own(parts, Part, "on_dispatch")
        self.on_arrival = _own(parts, Part, "on_arrival")
        self.on_job_end = _own(parts, Part, "on_job_end")
        self.on_version = _own(reversed(parts), Part, "on_version")  # The rule last, since it may start jobs.
        self.has_routine = bool(_own([algorithm.routine], Routine, "run"))
        self.has_review = bool(_own([algorithm.freezer], Freezer, "review"))
        self.has_on_trained = bool(_own(objectives, Objective, "on_trained"))
        self.has_step_inputs = any(
            _own(objectives, Objective, name) for name in ("references", "batch_extras", "replay")
        )
        self.has_schedule = any(each.at_version(0) is not each for each in objectives)
        """Whether an objective's settings follow the version."""


def _own(parts: Iterable[Part], base: type[Part], name: str) -> list[Callable[..., Any]]:
    hooks = (getattr(part, name) for part in parts)
    return [hook for hook in hooks if getattr(hook, "__func__", None) is not getattr(base, name)]
