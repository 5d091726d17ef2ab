"""A CSV table: a label column, perhaps a client column, and either features or a text."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.dataset import Dataset, Labelled, assemble, hold_out, numbered
from simfl.data.formats.cells import Cells, read_cells
from simfl.data.formats.cleaning import fill_values, names_of, signs_of_gaps, usable_rows
from simfl.errors import InputError, naming, some_of
from simfl.scenario.data import Data


@dataclass(eq=False)
class _Inputs:
    """What the model is given, for the rows of all files."""

    rows: NDArray[Any]
    columns: list[str]
    origin: NDArray[Any] | None = None
    """What has been taken from every row, since in 32 bits timestamps would all be the same."""
    fills: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def load_table(data: Data) -> Dataset:
    whole = [read_cells(path, data, is_test=bool(place)) for place, path in enumerate(data.paths)]
    roles, source_count = whole[0].roles, len(whole[0].lines)
    if (roles.features, roles.text) != (whole[-1].roles.features, whole[-1].roles.text):
        raise InputError(f"{data.test_path} must have the same columns as {data.path}, in the same order.")
    signs, warnings = signs_of_gaps(whole, data)
    files, places, reports = map(list, zip(*(usable_rows(cells, signs, data.missing) for cells in whole), strict=True))
    warnings += [warning for report in reports for warning in report]
    if roles.text and data.categories:
        warnings.append(
            f"The model is given only the column {roles.text}, so data.categories does nothing. "
            f"To train on the other columns instead, list {roles.text} under data.ignore."
        )
    names = {}
    for column in roles.of_names:
        sources = files if column in whole[-1].roles.of_names else files[:1]
        names[column], doubts = names_of(sources, column, data.spelling)
        warnings += doubts
    labels, own_count = names[roles.label], len(files[0].lines)
    clients = names[roles.client][:own_count] if roles.client else None
    with naming(whole[0].path):
        is_test = np.arange(len(labels)) >= own_count if data.test_path else hold_out(labels, clients, data.test_share)
        if roles.text:
            inputs = _Inputs(np.concatenate([file.words[roles.text] for file in files]), [roles.text])
        else:
            inputs = _features(files, names, is_test, data)
        train = np.flatnonzero(~is_test)
        dataset = assemble(
            Labelled(inputs.rows[train], labels[train], None if clients is None else clients[train]),
            Labelled(inputs.rows[is_test], labels[is_test]),
            data.test_share if data.test_path else None,
            files[0].lines[train],
        )
    warnings += [*inputs.warnings, *dataset.warnings]
    dataset = replace(dataset, columns=tuple(inputs.columns), fills=inputs.fills, warnings=tuple(warnings))
    if len(train) < source_count:
        dataset = replace(dataset, origins=places[0][train], source_count=source_count)
    return dataset if inputs.origin is None else _standardised(dataset, inputs.origin)


def _features(files: list[Cells], names: dict[str, NDArray[Any]], is_test: NDArray[np.bool_], data: Data) -> _Inputs:
    roles, numbers = files[0].roles, np.concatenate([file.numbers for file in files])
    fills = {}
    if data.missing not in (None, "drop"):
        fills = fill_values(numbers[~is_test], roles.features, data.missing)
        numbers = np.where(np.isnan(numbers), list(fills.values()), numbers)
    columns, warnings = list(roles.features), []
    pieces = [numbers]
    for column in roles.categories:
        kinds, places = numbered(names[column], known=len(files[0].lines))
        limits.check(f"{column} has too many categories. Their bytes", 8 * len(kinds) * len(places), limits.DATA_BYTES)
        pieces.append((places[:, None] == np.arange(len(kinds))).astype(np.int8))
        columns += [f"{column}={kind}" for kind in kinds]
        if len(unseen := names[column][places >= len(kinds)]):
            warnings.append(
                f"In {len(unseen):,} of the test rows, {column} has a category that the training rows lack: "
                f"{some_of(list(map(repr, dict.fromkeys(unseen))))}. The model is shown no category for them. "
                "If that is a slip, correct it."
            )
    rows = np.hstack([piece - piece[0] for piece in pieces], dtype=np.float32)
    origin = np.hstack([piece[0] for piece in pieces])
    return _Inputs(rows=rows, columns=columns, origin=origin, fills=fills, warnings=warnings)


def _standardised(dataset: Dataset, origin: NDArray[Any]) -> Dataset:
    """A table's columns come in any unit, so each is scaled by the training rows."""
    mean, deviation = dataset.x_train.mean(0, dtype=np.float64), dataset.x_train.std(0, dtype=np.float64)
    deviation[deviation == 0] = 1
    train, test = (((rows - mean) / deviation).astype(np.float32) for rows in (dataset.x_train, dataset.x_test))
    return replace(dataset, x_train=train, x_test=test, scaling=(origin + mean, deviation))
