"""A CSV table: a label column, perhaps a client column, and either features or a text."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.labelled import Labelled, Parts, as_texts, numbered
from simfl.errors import InputError, unknown_name
from simfl.files import read_text
from simfl.scenario.data import Data
from simfl.scenario.table import Row, Table, column_name, refuse_thousands

_NO_VALUE = re.compile(r"|nan|n/a|null|#[A-Z/0]+[!?]?", re.IGNORECASE)
# A few cells are enough to tell which mark is the decimal one: a doubtful and a clear one with each.
_MARKS = [
    re.compile(rf"(?:^| )[-+]?{pattern}(?: |$)")
    for mark in (r"\.", ",")
    for doubtful in [rf"[1-9]\d{{0,2}}{mark}\d{{3}}"]
    for pattern in (doubtful, rf"(?!{doubtful}(?: |$))\d*{mark}\d+")
]


@dataclass
class _Columns:
    features: list[str]
    numbers: list[NDArray[np.float32]] = field(default_factory=list)
    words: dict[str, list[str]] = field(default_factory=dict)


def read_tables(data: Data) -> Parts:
    assert data.path
    label, client, text = (column_name(getattr(data, key) or key) for key in ("label", "client", "text"))
    categories = list(map(column_name, data.categories or ()))
    tables = [_read(path, data, label, client, text) for path in (data.path, data.test_path) if path]
    if tables[0].features != tables[-1].features or (text in tables[0].words) != (text in tables[-1].words):
        raise InputError(f"{data.test_path} must have the same columns as {data.path}, in the same order.")
    if text in tables[0].words:
        inputs = as_texts([cell for table in tables for cell in table.words[text]])
    else:
        inputs = np.stack([row for table in tables for row in table.numbers])
        for name in categories:
            kinds, numbers = numbered([cell for table in tables for cell in table.words[name]])
            limits.check(
                f"{name} has too many categories. Their bytes", 4 * len(kinds) * len(numbers), limits.DATA_BYTES
            )
            inputs = np.column_stack([inputs, numbers[:, None] == np.arange(len(kinds))])
    parts = [
        Labelled(rows, as_texts(table.words[label]), as_texts(table.words[client]) if client in table.words else None)
        for table, rows in zip(tables, np.split(inputs, [len(tables[0].words[label])]), strict=False)
    ]
    return parts[0], parts[1] if data.test_path else None


def _read(path: Path, data: Data, label: str, client: str, text: str) -> _Columns:
    hint = " Name the column of classes as data.label."
    table = Table.find(read_text(path, limits.DATA_FILE_BYTES), [label], str(path), hint)
    ignored, categories = (list(map(column_name, names or ())) for names in (data.ignore, data.categories))
    named = [*ignored, *categories, *([text] if data.text else []), *([client] if data.client else [])]
    if missing := [name for name in named if name not in table.names and (name != client or path == data.path)]:
        raise table.error(unknown_name("column", missing[0], table.names))
    table.require_distinct([name for name in table.names if name])
    kept = [name for name in table.names if name and name not in ignored]
    words = [name for name in kept if name in (label, client, text, *categories)]
    columns = _Columns([] if text in words else [name for name in kept if name not in words])
    if not columns.features and text not in words and not categories:
        raise table.error("there is no column of features or text.")
    columns.words, shown = {name: [] for name in words}, dict[re.Pattern[str], Row]()
    for row in table.rows(is_data=True):
        for name, cells in columns.words.items():
            cells.append(row.text(name) if name == text else _class_name(row, name, name == label))
        written = " ".join(map(row.text, columns.features))
        shown |= {mark: row for mark in _MARKS if mark not in shown and mark.search(written)}
        columns.numbers.append(_numbers(row, columns.features, written))
    if not columns.numbers:
        raise table.error("there are no rows below this header.")
    refuse_thousands(list(shown.values()), columns.features, table.delimiter)
    return columns


def _class_name(row: Row, column: str, is_label: bool) -> str:
    cell = row.text(column)
    if _NO_VALUE.fullmatch(cell):
        raise row.error(f"{column} is {repr(cell) if cell else 'empty'}. Fill it in, or remove the row.")
    if is_label and re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*", cell):
        raise row.error(f"{column} is {cell!r}. simfl classifies, so a label is a name or a whole number.")
    return cell


def _numbers(row: Row, features: list[str], written: str) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            numbers = np.array(written.replace(",", ".").split(" "), np.float32)
        if len(numbers) == len(features) and np.isfinite(numbers).all() and "_" not in written:
            return numbers
    except ValueError:
        pass
    try:  # Cell by cell, to say which is wrong.
        values = [row.number(name) for name in features]
    except InputError as error:
        raise InputError(f"{error} A column that is no number goes under data.categories or data.ignore.") from None
    if max(map(abs, values), default=0) > np.finfo(np.float32).max.item():
        raise row.error("a number here is too large.")
    return np.array(values, np.float32)
