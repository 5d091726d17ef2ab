"""The `tasks` key: class-incremental streams."""

from typing import Self

from pydantic import model_validator

from simfl.errors import InputError
from simfl.scenario.settings import Count, Natural, Settings


class Tasks(Settings):
    count: Count
    private_classes: Natural
    shared_classes: Natural
    rounds: Count = 5
    samples_per_class: Count | None = None
    test_samples_per_class: Count | None = None

    @model_validator(mode="after")
    def _classes_fill_the_tasks(self) -> Self:
        classes = self.private_classes + self.shared_classes
        if classes % self.count or classes < 2 * self.count:
            raise InputError(
                f"a client's {classes} private and shared classes must make {self.count} equal tasks of at least two."
            )
        return self
