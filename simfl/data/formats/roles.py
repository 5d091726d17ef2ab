"""Which column of a table is what."""

import re
from dataclasses import dataclass, replace
from typing import Self

from simfl.errors import unknown_name
from simfl.reading.delimited import Table, column_name
from simfl.scenario.data import Data

_SAVED_INDEX = ("", "unnamed:_0")  # As pandas saves it, and as it then saves it again.
_ROW_NUMBER = re.compile(r"\d{0,8}")


@dataclass(frozen=True)
class Roles:
    """The columns' names are in lower case."""

    label: str | None
    """The column of classes. A regression has `targets` instead."""
    targets: list[str]
    client: str | None
    optional_client: str | None
    """In place of `client`, in a test file whose rows can do without one."""
    recording: list[str]
    time: str | None
    text: str | None
    categories: list[str]
    features: list[str]
    of_numbers: list[str]
    """The features and the targets, in the file's order."""
    is_long: bool
    """Whether a row is a step of a series, rather than a sample."""

    @classmethod
    def of(cls, table: Table, data: Data, is_test: bool) -> Self:
        labels = label_columns(data)
        client, text, time = (column_name(getattr(data, key) or key) for key in ("client", "text", "time"))
        ignored, categories, recording = (
            list(map(column_name, names or ())) for names in (data.ignore, data.categories, data.recording)
        )
        needs_client = not is_test or bool(data.window)
        named = [*categories, *recording, *([text] if data.text else []), *([time] if data.time else [])]
        named += [*([] if is_test else ignored), *([client] if data.client and needs_client else [])]
        if absent := [name for name in named if name not in table.names]:
            raise table.error(unknown_name("column", absent[0], table.names))
        is_forecast = data.is_regression and bool(data.horizon)  # Then a target is an input, unless it is ignored.
        if {*labels} & {*categories} or {*([] if is_forecast else labels), *categories} & {*ignored}:
            raise table.error("a column has two roles among label, categories and ignore. Give it one.")
        table.require_distinct([name for name in table.names if name])
        kept = [name for name in table.names if name not in (*_SAVED_INDEX, *ignored)]
        free = [name for name in kept if name not in (*labels, client, *categories, *recording)]
        own_text = text if not data.window and text in (kept if data.text else free) else None
        own_time = time if data.window and (data.time or time in free) else None
        own_client = client if client in kept else None
        if own_time in (*labels, client, *recording, *categories):
            raise table.error(f"{time} is the time, and has another role as well. Give it one.")
        others = {client, own_time, *recording, *categories, *([] if is_forecast else labels)}
        features = [] if own_text else [name for name in kept if name not in others]
        if not features and not categories and not own_text:
            hint = (
                " To forecast the label from its own past, set data.horizon."
                if data.window and data.is_regression
                else ""
            )
            raise table.error(f"there is no column of features or text.{hint}")
        targets = labels if data.is_regression else []
        numeric = {*features, *targets}
        return cls(
            label=None if targets else labels[0],
            targets=targets,
            client=own_client if needs_client else None,
            optional_client=None if needs_client else own_client,
            recording=recording,
            time=own_time,
            text=own_text,
            categories=[] if own_text else categories,
            features=features,
            of_numbers=[name for name in table.names if name in numeric],
            is_long=bool(data.window),
        )

    @property
    def of_series(self) -> list[str]:
        """Those that tell one series from another."""
        return [*filter(None, [self.client]), *self.recording]

    @property
    def of_place(self) -> list[str]:
        """Those that say where a row belongs."""
        return [*self.of_series, *filter(None, [self.time])]

    @property
    def of_names(self) -> list[str]:
        return list(dict.fromkeys([*filter(None, [self.label]), *self.of_series, *self.categories]))

    @property
    def of_names_and_time(self) -> list[str]:
        return [*self.of_names, *filter(None, [self.time])]

    @property
    def of_words(self) -> list[str]:
        return [*self.of_names_and_time, *filter(None, [self.text, self.optional_client])]


def with_index_as_time(table: Table, data: Data) -> Table:
    """pandas saves a series with its times in a first column that has no name."""
    if not data.window or data.time or "time" in table.names:
        return table
    _, first_row = next(table.records(is_data=True), (0, []))
    for place, (name, cell) in enumerate(zip(table.names[:2], first_row, strict=False)):
        if name in _SAVED_INDEX and not _ROW_NUMBER.fullmatch(cell.strip()):
            return replace(table, names=[*table.names[:place], "time", *table.names[place + 1 :]])
    return table


def label_columns(data: Data) -> list[str]:
    written = data.label if isinstance(data.label, list) else [data.label or "label"]
    return list(dict.fromkeys(map(column_name, written)))
