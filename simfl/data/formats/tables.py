"""A CSV table: a label column, perhaps a client column, and either features or a text."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.dataset import Dataset
from simfl.data.labelled import Labelled, as_texts, assemble, numbered
from simfl.errors import InputError, unknown_name
from simfl.files import read_text
from simfl.scenario.data import Data
from simfl.scenario.table import Row, Table, column_name, refuse_thousands

_NO_VALUE = re.compile(r"|\?|nan|#?n/a|null|#[A-Z/0]+[!?]", re.IGNORECASE)
_SWITCHES = {"true": 1.0, "false": 0.0}
_LARGEST = 1e38
_ROWS_PER_CLASS = 10  # Where classes are this large on average, one of a single row stands out.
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
    numbers: list[NDArray[np.float64]] = field(default_factory=list)
    words: dict[str, list[str]] = field(default_factory=dict)


def load_table(data: Data) -> Dataset:
    label, client, text = (column_name(getattr(data, key) or key) for key in ("label", "client", "text"))
    tables = [_read(path, data, label, client, text) for path in data.paths]
    if tables[0].features != tables[-1].features or (text in tables[0].words) != (text in tables[-1].words):
        raise InputError(f"{data.test_path} must have the same columns as {data.path}, in the same order.")
    if text in tables[0].words:
        inputs, names, origin = as_texts([cell for table in tables for cell in table.words[text]]), [text], np.zeros(0)
    else:
        inputs, names = _features(tables, list(map(column_name, data.categories or ())))
        inputs -= (origin := inputs[0].copy())  # In 32 bits, timestamps would all be the same.
    parts = [
        Labelled(rows, as_texts(table.words[label]), as_texts(table.words[client]) if client in table.words else None)
        for table, rows in zip(tables, np.split(inputs, [len(tables[0].words[label])]), strict=False)
    ]
    try:
        dataset = replace(
            assemble(parts[0], parts[1] if data.test_path else None, data.test_share), columns=tuple(names)
        )
    except InputError as error:
        raise InputError(f"{data.path}: {error}") from None
    return dataset if dataset.is_text else _standardised(dataset, origin)


def _features(tables: list[_Columns], categories: list[str]) -> tuple[NDArray[Any], list[str]]:
    inputs, names = np.stack([row for table in tables for row in table.numbers]), list(tables[0].features)
    for name in categories:
        kinds, numbers = numbered([cell for table in tables for cell in table.words[name]])
        limits.check(f"{name} has too many categories. Their bytes", 8 * len(kinds) * len(numbers), limits.DATA_BYTES)
        inputs = np.column_stack([inputs, numbers[:, None] == np.arange(len(kinds))])
        names += [f"{name}={kind}" for kind in kinds]
    return inputs, names


def _standardised(dataset: Dataset, origin: NDArray[Any]) -> Dataset:
    """A table's columns come in any unit, so each is scaled by the training rows."""
    mean, deviation = dataset.x_train.mean(0, dtype=np.float64), dataset.x_train.std(0, dtype=np.float64)
    deviation[deviation == 0] = 1
    train, test = (((rows - mean) / deviation).astype(np.float32) for rows in (dataset.x_train, dataset.x_test))
    return replace(dataset, x_train=train, x_test=test, scaling=(origin + mean, deviation))


def _read(path: Path, data: Data, label: str, client: str, text: str) -> _Columns:
    hint = " Name the column of classes as data.label."
    table = Table.find(read_text(path, limits.DATA_FILE_BYTES), [label], str(path), hint)
    ignored, categories = (list(map(column_name, names or ())) for names in (data.ignore, data.categories))
    named = [*categories, *([text] if data.text else [])]
    named += [*ignored, *([client] if data.client else [])] if path == data.path else []
    if missing := [name for name in named if name not in table.names]:
        raise table.error(unknown_name("column", missing[0], table.names))
    if label in categories or {label, *categories} & {*ignored}:
        raise table.error("a column has two roles among label, categories and ignore. Give it one.")
    table.require_distinct([name for name in table.names if name])
    kept = [name for name in table.names if name not in ("", "unnamed:_0", *ignored)]  # pandas' saved row index.
    words = [name for name in kept if name in (label, client, text, *categories)]
    columns = _Columns([] if text in words else [name for name in kept if name not in words])
    if not columns.features and text not in words and not categories:
        raise table.error("there is no column of features or text.")
    columns.words, shown = {name: [] for name in words}, dict[re.Pattern[str], Row]()
    first_rows: dict[str, Row] = {}
    for row in table.rows(is_data=True):
        for name, cells in columns.words.items():
            cells.append(row.text(name) if name == text else _class_name(row, name, name == label))
        first_rows.setdefault(columns.words[label][-1], row)
        limits.check(f"{path}: {label} is no column of classes. Its values", len(first_rows), limits.CLASSES)
        written = " ".join(map(row.text, columns.features))
        shown |= {mark: row for mark in _MARKS if mark not in shown and mark.search(written)}
        columns.numbers.append(_numbers(row, columns.features, written))
    if not columns.numbers:
        raise table.error("there are no rows below this header.")
    refuse_thousands(list(shown.values()), columns.features, table.delimiter)
    if path == data.path:
        _check_classes(first_rows, Counter(columns.words[label]))
    return columns


def _class_name(row: Row, column: str, is_label: bool) -> str:
    """Case is ignored, but for single letters, which are often classes in both. 1.0 is 1."""
    cell = unicodedata.normalize("NFKC", " ".join(row.text(column).split()))
    if _NO_VALUE.fullmatch(cell) and (is_label or cell != "?"):
        raise row.error(f"{column} is {repr(cell) if cell else 'empty'}. Fill it in, or remove the row.")
    if is_label and re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*", cell):
        raise row.error(f"{column} is {cell!r}. simfl classifies, so a label is a name or a whole number.")
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", cell.casefold() if len(cell) > 1 else cell)


def _check_classes(first_rows: dict[str, Row], counts: Counter[str]) -> None:
    """Refuse what is more likely a slip, a missing value or a footer than a class."""
    for name, row in first_rows.items():
        if name.endswith(".") and name[:-1] in counts:
            raise row.error(f"the table has both {name[:-1]!r} and {name!r}. If they are the same, spell them alike.")
        if name in ("na", "-") and all(other.lstrip("-").isdecimal() for other in counts if other != name):
            raise row.error(f"the label {name.upper()} looks like a missing value. Fill it in, or remove the row.")
        if counts[name] == 1 and counts.total() >= _ROWS_PER_CLASS * len(counts):
            raise row.error(f"only this row has the label {name!r}. If it is a note, a total or a slip, remove it.")


def _numbers(row: Row, features: list[str], written: str) -> NDArray[Any]:
    with suppress(ValueError):
        numbers = np.array(written.replace(",", ".").split(" "), np.float64)
        if len(numbers) == len(features) and (abs(numbers) < _LARGEST).all() and "_" not in written:
            return numbers
    try:  # Cell by cell, to say which is wrong.
        values = [_SWITCHES[cell] if (cell := row.text(n).lower()) in _SWITCHES else row.number(n) for n in features]
    except InputError as error:
        hint = "A column that is no number goes under data.categories, data.text or data.ignore."
        raise InputError(f"{error} {hint}") from None
    if max(map(abs, values), default=0) >= _LARGEST:
        raise row.error("a number here is too large.")
    return np.array(values, np.float64)
