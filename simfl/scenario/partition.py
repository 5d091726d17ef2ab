"""The `partition` and `tasks` keys."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, PlainValidator, PositiveFloat

from simfl.errors import InputError, unknown_name
from simfl.scenario.data import is_like_a_path
from simfl.scenario.settings import Count, InputFile, Natural, SettingError, Settings, find_key, respelt

T = TypeVar("T")


def find_group(written: int | str, names: Sequence[str], key: str) -> str:
    """The name of the group that is meant. As in a dotted key, its position will do. `key` is the one to blame."""
    places = {str(place): name for place, name in enumerate(names)}
    known = {name: name for name in names} | places
    known |= {dotted: name for each, name in known.items() if (dotted := f"fleet.{each}") not in known}
    if (found := find_key(str(written), known)) not in known:
        raise SettingError(key, unknown_name("group", written, names))
    return known[found]


def by_group(given: Mapping[str, T], names: Sequence[str], key: str) -> dict[str, T]:
    """The mapping at `key`, in the same order, under the groups' own names."""
    found: dict[str, T] = {}
    for written, value in given.items():
        if (name := find_group(written, names, f"{key}.{written}")) in found:
            raise SettingError(f"{key}.{written}", f"the group {name} is given twice. Keep one of the two.")
        found[name] = value
    return found


def _parse_names(written: object) -> list[int | str]:
    names = written if isinstance(written, list) else [written]
    if not all(isinstance(name, str | int | float) for name in names):
        raise InputError("give a name or a number, or a list of them in brackets, like [8, 9]. The list may be empty.")
    return [name if type(name) is int else str(name) for name in names]  # YAML takes a label true for a switch.


_Name = str | float | bool
Names = Annotated[list[int | str], PlainValidator(_parse_names, json_schema_input_type=list[_Name] | _Name)]
"""Of classes or of groups. A single one needs no brackets."""


def _parse_relative_size(written: object) -> float:
    size = respelt(written)
    if type(size) not in (int, float) or not 1e-9 <= size <= 1e9:
        raise InputError(f"give a relative size from 1e-9 to 1e9, like 3, not {written!r}.")
    return float(size)


class Sizes(Settings):
    """The clients' shard sizes, relative to each other. A client's draw and its group's factor are multiplied."""

    lognormal: float | None = Field(None, ge=0, le=10)
    """The standard deviation of a size's logarithm."""
    groups: dict[str, Annotated[float, PlainValidator(_parse_relative_size, json_schema_input_type=float)]] | None = (
        None
    )

    def model_post_init(self, context: Any) -> None:
        if self.lognormal is None and not self.groups:
            raise InputError("give lognormal, groups or both, like {lognormal: 1.0}.")


class Partition(Settings):
    """How the training set is divided among the clients."""

    shorthand = "kind"

    kind: Literal["iid", "dirichlet", "shards", "natural", "file"] = "iid"
    alpha: PositiveFloat | None = None
    balanced: bool | None = None
    shards_per_client: Count | None = None
    path: InputFile | None = None
    exclusive: dict[str, Names] | None = None
    """For some groups, the classes that no other group holds, unless it lists them too."""
    only: Names | None = None
    """The groups that hold nothing but their exclusive classes."""
    sizes: Sizes | None = None

    @property
    def is_even(self) -> bool:
        """Whether the shards are equal, and drawn alike from all the data."""
        return self.kind == "iid" and not (self.exclusive or self.sizes)

    @property
    def has_drawn_sizes(self) -> bool:
        return self.kind == "dirichlet" or bool(self.sizes and self.sizes.lognormal)

    def check_needs_no_classes(self) -> None:
        reason = "needs classes, and this data's task is regression."
        if self.kind in ("dirichlet", "shards"):
            raise SettingError("kind", f"{self.kind} {reason} Use iid, natural or a file.")
        if self.exclusive:
            raise SettingError("exclusive", f"'exclusive' {reason} Leave it out.")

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
        for key, kinds in [("exclusive", ["iid", "dirichlet", "shards"]), ("sizes", ["iid", "dirichlet"])]:
            if getattr(self, key) and self.kind not in kinds:
                raise SettingError(
                    key, f"this goes with the kinds {', '.join(kinds)}, and the kind here is {self.kind}."
                )
        if self.only and not self.exclusive:
            raise SettingError("only", "these groups would hold nothing. List their classes under 'exclusive'.")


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
