"""A table's missing cells: refused, left out with their rows, or filled in, as `data.missing` says."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.classes import some_of
from simfl.data.formats.cells import NO_VALUE, Cells, missing_cell
from simfl.errors import InputError
from simfl.scenario.data import Missing

_MISSING_CATEGORY = "(missing)"


def usable_rows(cells: Cells, missing: Missing | None) -> tuple[Cells, NDArray[np.int64], list[str]]:
    """The rows that stay, their places among all rows, and a report. Numbers are left as NaN."""
    roles, gaps = cells.roles, {name: _gaps(cells, name, missing) for name in cells.roles.of_names}
    needed = (roles.label, roles.client)
    if missing is None:
        for name, is_gap in gaps.items():
            if is_gap[row := int(is_gap.argmax())]:
                raise cells.error(row, missing_cell(name, cells.words[name][row], can_be_filled=name not in needed))
        return cells, np.arange(len(cells.lines)), []
    gaps |= dict(zip(roles.features, np.isnan(cells.numbers).T, strict=True))
    if roles.text:
        gaps[roles.text] = cells.words[roles.text] == ""
    to_drop = {name: is_gap for name, is_gap in gaps.items() if missing == "drop" or name in needed}
    is_kept = ~np.any(list(to_drop.values()), axis=0)
    to_fill = {name: is_gap & is_kept for name, is_gap in gaps.items() if name not in to_drop}
    if not is_kept.any():
        raise InputError(
            f"{cells.path}: every row lacks a value: {_counts(to_drop)}. Put an empty column under data.ignore."
        )
    report = []
    if dropped := np.count_nonzero(~is_kept):
        report.append(
            f"{cells.path.name}: {dropped:,} of {len(is_kept):,} rows lack a value, and are left out: "
            f"{_counts(to_drop)}."
        )
    if counts := _counts({name: to_fill[name] for name in roles.features if name in to_fill}):
        value = f"the training rows' {missing}" if isinstance(missing, str) else f"{missing:g}"
        report.append(f"{cells.path.name}: missing numbers are filled in with {value}: {counts}.")
    categories = {name: to_fill[name] for name in roles.categories if name in to_fill}
    if counts := _counts(categories):
        report.append(f"{cells.path.name}: missing names become the category {_MISSING_CATEGORY}: {counts}.")
    filled = {name: np.where(is_gap, _MISSING_CATEGORY, cells.words[name]) for name, is_gap in categories.items()}
    return replace(cells, words=cells.words | filled)[is_kept], np.flatnonzero(is_kept), report


def fill_values(training_rows: NDArray[Any], features: list[str], missing: Missing) -> dict[str, float]:
    """For every feature, since a later sample may lack any."""
    if not isinstance(missing, str):
        return dict.fromkeys(features, missing)
    if (is_empty := np.isnan(training_rows).all(axis=0)).any():
        raise InputError(f"{features[is_empty.argmax()]} has no value in any training row. Put it under data.ignore.")
    values = np.nanmean(training_rows, axis=0) if missing == "mean" else np.nanmedian(training_rows, axis=0)
    return dict(zip(features, values.tolist(), strict=True))


def _gaps(cells: Cells, column: str, missing: Missing | None) -> NDArray[np.bool_]:
    written, is_label = cells.words[column].tolist(), column == cells.roles.label
    distinct = set(written)
    gaps = set(filter(NO_VALUE.fullmatch, distinct))
    if missing is None and not is_label:  # Many published tables have it as a category.
        gaps.discard("?")
    if is_label:
        words = {cell for cell in distinct - gaps if not re.fullmatch(r"-?\d+([.,]0+)?", cell)}
        if {cell.lower() for cell in words} <= {"na", "-"}:  # Among names, these may be names too.
            gaps |= words
    return np.fromiter(map(gaps.__contains__, written), bool, len(written))


def _counts(gaps: dict[str, NDArray[np.bool_]]) -> str:
    counts = sorted(((int(is_gap.sum()), name) for name, is_gap in gaps.items()), key=lambda pair: -pair[0])
    return some_of([f"{count:,} in {name}" for count, name in counts if count])
