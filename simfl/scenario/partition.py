"""The `partition` and `tasks` keys."""

from typing import Any, Literal

from pydantic import PositiveFloat

from simfl.errors import InputError
from simfl.scenario.data import is_like_a_path
from simfl.scenario.settings import Count, InputFile, Natural, SettingError, Settings


class Partition(Settings):
    """How the training set is divided among the clients."""

    shorthand = "kind"

    kind: Literal["iid", "dirichlet", "shards", "natural", "file"] = "iid"
    alpha: PositiveFloat | None = None
    balanced: bool | None = None
    shards_per_client: Count | None = None
    path: InputFile | None = None

    @classmethod
    def key_of_bare(cls, value: Any) -> str:
        return "path" if is_like_a_path(value) else "kind"

    def model_post_init(self, context: Any) -> None:
        if self.path and "kind" not in self.model_fields_set:
            vars(self)["kind"] = "file"
        if self.kind == "file" and not self.path:
            raise SettingError("path", "name the file that holds the split.")
        for kind, key, default in [
            ("dirichlet", "alpha", 0.5),
            ("dirichlet", "balanced", None),  # Not False, which would change the keys of finished runs.
            ("shards", "shards_per_client", 2),
            ("file", "path", 0),
        ]:
            if self.kind == kind and getattr(self, key) is None:
                vars(self)[key] = default
            elif self.kind != kind and getattr(self, key) is not None:
                raise SettingError(key, f"this goes with 'kind: {kind}', and the kind here is {self.kind}.")


class Tasks(Settings):
    """Class-incremental streams."""

    count: Count
    private_classes: Natural
    shared_classes: Natural
    rounds: Count = 5
    samples_per_class: Count | None = None
    test_samples_per_class: Count | None = None

    def model_post_init(self, context: Any) -> None:
        classes = self.private_classes + self.shared_classes
        if classes % self.count or classes < 2 * self.count:
            raise InputError(
                f"a client's {classes} private and shared classes must make {self.count} equal tasks of at least two."
            )
