"""The rows of a table's files that can be used, and the inputs that they give a model."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.dataset import Dataset, numbered
from simfl.data.formats.cells import Cells, read_cells
from simfl.data.formats.missing import fill_values, signs_of_gaps, usable_rows
from simfl.data.formats.roles import Roles
from simfl.data.formats.spelling import names_of
from simfl.errors import InputError, some_of
from simfl.scenario.data import Data


@dataclass(frozen=True, eq=False)
class Rows:
    """They are numbered through `path`, and then on through any `test_path`."""

    whole: list[Cells]
    """Each file as it was read."""
    files: list[Cells]
    """Each file without the rows that are left out."""
    places: list[NDArray[np.int64]]
    """Where each file's rows are in the whole file."""
    signs: dict[str, set[str]]
    """The cells that stand for no value, by column."""
    names: dict[str, NDArray[Any]]
    """Each row's name, by column."""
    warnings: list[str]

    @classmethod
    def read(cls, data: Data) -> Self:
        whole = [read_cells(path, data, is_test=bool(place)) for place, path in enumerate(data.paths)]
        roles, last = whole[0].roles, whole[-1].roles
        differ_in_place = data.window and roles.of_place != last.of_place
        if differ_in_place or (roles.features, roles.text) != (last.features, last.text):
            raise InputError(f"{data.test_path} must have the same columns as {data.path}, in the same order.")
        signs, warnings = signs_of_gaps(whole, data)
        usable = [usable_rows(cells, signs, data.missing) for cells in whole]
        files, places, reports = map(list, zip(*usable, strict=True))
        warnings += [warning for report in reports for warning in report]
        if roles.text and data.categories:
            warnings.append(
                f"The model is given only the column {roles.text}, so data.categories does nothing. "
                f"To train on the other columns instead, list {roles.text} under data.ignore."
            )
        names = {}
        for column in roles.of_names:
            names[column], doubts = names_of(files if column in last.of_names else files[:1], column, data.spelling)
            warnings += doubts
        return cls(whole=whole, files=files, places=places, signs=signs, names=names, warnings=warnings)

    @property
    def roles(self) -> Roles:
        return self.whole[0].roles

    @property
    def labels(self) -> NDArray[Any]:
        return self.names[self.roles.label] if self.roles.label else self.numbers(self.roles.targets)

    def numbers(self, columns: list[str]) -> NDArray[np.float64]:
        return np.concatenate([file.numbers_of(columns) for file in self.files])


@dataclass(frozen=True, eq=False)
class Inputs:
    """What the model is given for each row, and how that was made."""

    values: NDArray[Any]
    columns: list[str]
    scaling: tuple[NDArray[Any], NDArray[Any]] | None = None
    fills: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, rows: Rows, train: NDArray[np.int64], data: Data) -> Self:
        """A table's columns come in any unit, so each is scaled by the training rows, whose numbers `train` has."""
        roles = rows.roles
        if roles.text:
            return cls(np.concatenate([file.words[roles.text] for file in rows.files]), [roles.text])
        numbers, fills = rows.numbers(roles.features), {}
        if data.missing not in (None, "drop"):
            fills = fill_values(numbers[train], roles.features, data.missing)
            numbers = np.where(np.isnan(numbers), list(fills.values()), numbers)
        # Stored results rest on a plain table's held-out test rows bringing their categories too.
        known = train if data.validation_share or data.window else np.arange(len(rows.files[0].lines))
        pieces: list[NDArray[Any]] = [numbers]
        columns, warnings = list(roles.features), []
        for column in roles.categories:
            piece, kinds, doubts = _one_hot(rows.names[column], known, column, data)
            pieces.append(piece)
            columns += [f"{column}={kind}" for kind in kinds]
            warnings += doubts
        # One row is taken from all, since in 32 bits timestamps would all be the same.
        origin = np.hstack([piece[known[0]] for piece in pieces])
        values = np.ascontiguousarray(np.hstack([piece - piece[known[0]] for piece in pieces], dtype=np.float32))
        mean, deviation = values[train].mean(0, dtype=np.float64), values[train].std(0, dtype=np.float64)
        deviation[deviation == 0] = 1
        scaled = ((values - mean) / deviation).astype(np.float32)
        return cls(values=scaled, columns=columns, scaling=(origin + mean, deviation), fills=fills, warnings=warnings)

    def describing(self, dataset: Dataset, rows: Rows, warnings: list[str]) -> Dataset:
        """The data set with what the table says about it."""
        return replace(
            dataset,
            columns=tuple(self.columns),
            scaling=self.scaling,
            is_standardised=bool(self.scaling),
            fills=self.fills,
            target_names=tuple(rows.roles.targets),
            is_test_held_out=len(rows.files) == 1,
            warnings=(*rows.warnings, *warnings, *self.warnings, *dataset.warnings),
        )


def _one_hot(
    names: NDArray[Any], known: NDArray[np.int64], column: str, data: Data
) -> tuple[NDArray[np.int8], tuple[str, ...], list[str]]:
    """A column for each category of the `known` rows, those categories, and a warning on any others."""
    kinds, places = numbered(np.concatenate([names[known], names]), known=len(known))
    places = places[len(known) :]
    limits.check(f"{column} has too many categories. Their bytes", 8 * len(kinds) * len(places), limits.DATA_BYTES)
    warnings = []
    if len(unseen := names[places >= len(kinds)]):
        warnings.append(
            f"In {len(unseen):,} of the {'other' if data.validation_share or data.window else 'test'} rows, {column} "
            f"has a category that the training rows lack: {some_of(list(map(repr, dict.fromkeys(unseen))))}. "
            "The model is shown no category for them. If that is a slip, correct it."
        )
    return (places[:, None] == np.arange(len(kinds))).astype(np.int8), kinds, warnings
