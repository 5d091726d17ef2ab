"""The charts that a part may list in its `charts`. The report draws them from the columns of updates.csv."""

import re
from collections.abc import Collection, Sequence
from inspect import get_annotations, getattr_static
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from simfl.errors import InputError, unknown_name

REPORTS_OWN_NAMES = {
    *("runs", "summary", "devices", "shut_out", "time_to_target", "time_to_accuracy", "accuracy_by_bytes"),
    *("accuracy_by_energy", "forgetting", "accuracy_matrix", "staleness_by_device", "timeline", "time_split"),
    *("label_split", "groups", "final_scores", "class_recall", "group_shares", "speedup", "differences", "bottlenecks"),
}


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,59}", name):
        raise InputError(f"write up to 60 lower-case letters, digits and _, with a letter first, not {name!r}")
    return name


_Name = Annotated[str, AfterValidator(_check_name)]


class _Declaration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: _Name
    """The chart's files are NAME.png, NAME.pdf and NAME.csv, in figures/."""
    caption: str
    """The plain text below the chart in report.html."""

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, [type(self).__name__, *first["loc"]]))
            raise InputError(f"{place}: {first['msg'].removeprefix('Value error, ')}.") from None

    @field_validator("name")
    @classmethod
    def _spare_the_reports_files(cls, name: str) -> str:
        if name in REPORTS_OWN_NAMES:
            raise InputError(f"the report has a {name}.csv of its own. Choose another name")
        return name


class Trend(_Declaration):
    """The mean and quartiles of some columns against the time at which each update arrived."""

    kind: Literal["trend"] = "trend"
    panels: dict[str, str] = Field(min_length=1, max_length=12)
    """Each column that gets a panel, with that panel's title."""

    @property
    def columns(self) -> list[str]:
        return list(self.panels)


class Heatmap(_Declaration):
    """A column that holds a number for each layer or other row, as shades against the time at which each job began."""

    kind: Literal["heatmap"] = "heatmap"
    column: str
    """Each job logs its numbers here with spaces between them, such as "0.5 2 0"."""
    row: _Name = "layer"
    """What each number belongs to. This names the vertical axis, and a column of the chart's CSV."""
    value: _Name = "value"
    """What the numbers are. This names a column of the chart's CSV."""
    share_left_of: str | None = None
    """A column with each job's total, such as its steps. If given, a number n is shown as the share 1 - n / total."""
    legend_title: str = ""
    shades: tuple[str, str, str] | None = None
    """The legend's words for 0, a half and 1. Without them, the shades span all values and the legend has numbers."""

    @property
    def columns(self) -> list[str]:
        return [self.column, self.share_left_of] if self.share_left_of else [self.column]

    @model_validator(mode="after")
    def _keep_names_apart(self) -> Self:
        if len({self.row, self.value, "run", "from_s", "to_s"}) < 5:
            raise InputError("row and value must differ from each other, and from run, from_s and to_s")
        return self


PartChart = Trend | Heatmap


def charts_of(part: object) -> Sequence[PartChart]:
    """The charts that a part declares. Parts are older than charts, so one may use the name for something else."""
    charts = getattr_static(part, "charts", ())  # A property is not run.
    is_list = isinstance(charts, tuple | list)
    are_charts = [isinstance(each, PartChart) for each in (charts if is_list else [charts])]
    if is_list and all(are_charts):
        return tuple(charts)
    annotations = sum("charts" in get_annotations(kind) for kind in type(part).__mro__)  # One of them is Part's.
    if not any(are_charts) and (annotations > 1 or callable(charts) or hasattr(charts, "__get__")):
        return ()
    raise InputError(f"{type(part).__name__}.charts must be a tuple of Trend and Heatmap objects, like (Trend(...),).")


def check_charts(part: object, columns: Collection[str]) -> None:
    """Refuse a part's charts unless they can be drawn from an updates.csv with these columns."""
    for chart in charts_of(part):
        if unknown := [column for column in chart.columns if column not in columns]:
            fault = unknown_name("column", unknown[0], columns)
            raise InputError(f"{type(part).__name__}'s chart {chart.name!r} has an {fault}")
