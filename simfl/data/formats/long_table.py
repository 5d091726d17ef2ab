"""A CSV table with a row for each step in time, whose samples are windows of rows."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from simfl import limits
from simfl.data.assembly import from_sets
from simfl.data.dataset import Dataset, numbered
from simfl.data.formats.rows import Inputs, Rows
from simfl.data.formats.steps import Steps
from simfl.data.holdout import shares
from simfl.data.labelled import Labelled
from simfl.data.windows import covered, cut, split_in_time
from simfl.errors import InputError, naming, some_of
from simfl.scenario.data import Data

_LEAST_CHANGES = 20  # Fewer may all go one way by chance.
_NEARLY_ALL = 0.95  # A clock may be set back, or start again for each subject.
_TIME_NAME = re.compile(r"(time_?stamp|date_?time|date|time|ts)(_\w+)?")


def load_long_table(data: Data, window: int) -> Dataset:
    rows = Rows.read(data)
    span, own_rows = window + (data.horizon or 0), len(rows.files[0].lines)
    files = [Steps.of(whole, usable, rows.signs, data) for whole, usable in zip(rows.whole, rows.places, strict=True)]
    order = np.concatenate([steps.rows + number * own_rows for number, steps in enumerate(files)])
    is_first = np.concatenate([steps.is_first for steps in files])
    clients = rows.names[rows.roles.client][order] if rows.roles.client else None
    starts = cut(is_first, span, data.stride or window)
    warnings = []
    for number, (cells, steps) in enumerate(zip(rows.files, files, strict=True)):
        with naming(cells.path):
            short = _too_short(steps, None if clients is None else clients[number * own_rows :], span)
        warnings += steps.warnings + [f"{cells.path.name}: {warning}" for warning in short]
    label_rows = order[starts + span - 1]
    labels, owners = rows.labels[label_rows], None if clients is None else clients[starts]
    own_count = int(np.count_nonzero(starts < own_rows))
    with naming(rows.files[0].path):
        places = split_in_time(
            starts=starts[:own_count],
            span=span,
            clock=files[0].clock[starts[:own_count]],
            clients=np.zeros(own_count, np.int64) if owners is None else numbered(owners[:own_count])[1],
            classes=np.zeros(own_count, np.int64) if data.is_regression else numbered(labels[:own_count])[1],
            shares=shares(data, has_test=bool(data.test_path)),
        )
        inputs = Inputs.of(rows, order[covered(starts[places.train], window, len(order))], data)
        size_bytes = len(starts) * window * inputs.values[0].nbytes
        limits.check(
            "the windows are too large. Raise stride or lower window. Their bytes", size_bytes, limits.WINDOW_BYTES
        )
        every_window = sliding_window_view(inputs.values[order], window, axis=0)

        def samples(chosen: NDArray[np.int64]) -> Labelled:
            series = np.ascontiguousarray(every_window[starts[chosen]])
            return Labelled(series, labels[chosen], None if owners is None else owners[chosen])

        dataset = from_sets(
            train=samples(places.train),
            test=samples(np.arange(own_count, len(starts)) if data.test_path else places.test),
            validation=samples(places.validation) if data.validation_share else None,
            data=data,
            lines=rows.files[0].lines[label_rows[places.train]],
        )
    if len(places.train) < own_count:
        dataset = replace(dataset, origins=places.train, source_count=own_count)
    return inputs.describing(dataset, rows, warnings + _lost_classes(rows, dataset) + _like_a_time(rows, files[0]))


def _too_short(steps: Steps, clients: NDArray[Any] | None, span: int) -> list[str]:
    """A warning on the stretches that hold no window. `clients` begins with those of these steps."""
    firsts = np.flatnonzero(steps.is_first)
    lengths = np.diff(firsts, append=len(steps.rows))
    is_short = lengths < span
    if is_short.all():
        raise InputError(
            f"a window and its label need {span:,} rows in a row, and the longest stretch has {lengths.max():,}. "
            "A stretch ends with its client or recording, at a row that is left out, and at a gap in time. "
            "Lower window or horizon, or set data.max_gap to allow longer steps in time."
        )
    if not is_short.any():
        return []
    warning = (
        f"{lengths[is_short].sum():,} of {lengths.sum():,} rows are left out, since they lie in stretches "
        f"shorter than the {span:,} rows that a window and its label need."
    )
    if clients is not None and (lost := sorted(set(clients[firsts]) - set(clients[firsts[~is_short]]))):
        warning += f" That leaves out these clients: {some_of(list(map(repr, lost)))}."
    return [warning]


def _lost_classes(rows: Rows, dataset: Dataset) -> list[str]:
    if not rows.roles.label:
        return []
    lost = sorted(set(rows.labels[: len(rows.files[0].lines)]) - set(dataset.class_names))
    warning = (
        f"No training window has the class {some_of(list(map(repr, lost)))}, since a window takes the label of one "
        "row only. If that is a slip, correct it. Otherwise lower stride."
    )
    return [warning] if lost else []


def _like_a_time(rows: Rows, steps: Steps) -> list[str]:
    """From a time among the inputs, a model would learn when each class was recorded."""
    features = [name for name in rows.roles.features if name not in rows.roles.targets]
    if rows.roles.time or not features:
        return []
    changes = np.diff(rows.files[0].numbers_of(features)[steps.rows], axis=0)[~steps.is_first[1:]]
    rises, falls = (changes > 0).sum(axis=0), (changes < 0).sum(axis=0)
    goes_one_way = np.maximum(rises, falls) >= np.maximum(_LEAST_CHANGES, _NEARLY_ALL * (rises + falls))
    return [
        f"The column {name} looks like a time, and is an input. If it is one, name it as data.time, or list it under "
        "data.ignore to keep the file's order."
        for name, is_steady in zip(features, goes_one_way, strict=True)
        if is_steady or _TIME_NAME.fullmatch(name)
    ]
