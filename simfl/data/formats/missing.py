"""A table's missing cells: refused, left out with their rows, or filled in, as `data.missing` says.

No choice is made in silence.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl.data.formats.cells import NO_NUMBER, NO_VALUE, Cells, missing_cell
from simfl.errors import InputError, some_of
from simfl.scenario.data import Data, Missing
from simfl.scenario.settings import NUMBER

_MISSING_CATEGORY = "(missing)"
_NA = {"NA", "<NA>"}  # As R and pandas write a missing value.


def signs_of_gaps(files: list[Cells], data: Data) -> tuple[dict[str, set[str]], list[str]]:
    """The cells that stand for no value in each column of names, alike in all files, and warnings on doubtful ones."""
    signs, warnings = {}, []
    for column in files[0].roles.of_names:
        distinct = {cell for file in files for cell in set(file.words.get(column, ()))}
        signs[column], doubts = _signs(distinct, column, column == files[0].roles.label, data)
        warnings += doubts
    if time := files[0].roles.time:
        signs[time] = {cell for file in files for cell in filter(NO_NUMBER.fullmatch, set(file.words[time]))}
    return signs, warnings


def _signs(distinct: set[str], column: str, is_label: bool, data: Data) -> tuple[set[str], list[str]]:
    signs = set(filter(NO_VALUE.fullmatch, distinct))
    doubtful = {cell for cell in distinct if cell.lower() in ("na", "<na>", "n.a.", "-")}
    others = distinct - signs - doubtful
    is_set = data.missing is not None
    if not is_set and not is_label:  # Many published tables have it as a category.
        signs.discard("?")
    advice = "leave those cells empty" + ("" if is_set else " and set data.missing")
    if others and all(re.fullmatch(NUMBER, cell) for cell in others):
        are_class_numbers = is_label and all(re.fullmatch(r"-?\d+([.,]0+)?", cell) for cell in others)
        if is_set or (are_class_numbers and {cell.lower() for cell in doubtful} <= {"na", "-"}):
            return signs | doubtful, []
        advice = "set data.missing"
    else:
        doubtful -= {"Na", "-"}  # Among names, these are sodium and a sign.
        has_codes = any(re.fullmatch("[A-Z]{2,4}", cell) for cell in others)  # Beside EU, NA is North America.
        if doubtful and doubtful <= _NA and not has_codes and data.spelling != "exact":
            if is_set:
                way_out = "If it is a name, set data.spelling to exact."
                return signs | doubtful, [f"In the column {column}, {min(doubtful)!r} is taken as missing. {way_out}"]
            advice = "set data.missing"
    return signs, [
        f"In the column {column}, {cell!r} is taken as a name. If it stands for a missing value, {advice}."
        for cell in sorted(doubtful)
    ]


def usable_rows(
    cells: Cells, signs: dict[str, set[str]], missing: Missing | None
) -> tuple[Cells, NDArray[np.int64], list[str]]:
    """The rows that stay, their places among all rows, and a report. Numbers are left as NaN."""
    roles = cells.roles
    gaps = {name: np.isin(cells.words[name], list(signs[name])) for name in roles.of_names_and_time}
    needed = (roles.label, *roles.targets, *roles.of_place)
    if missing is None:
        for name, is_gap in gaps.items():
            if is_gap[row := int(is_gap.argmax())]:
                raise cells.error(row, missing_cell(name, cells.words[name][row], can_be_filled=name not in needed))
        return cells, np.arange(len(cells.lines)), []
    gaps |= dict(zip(roles.of_numbers, np.isnan(cells.numbers).T, strict=True))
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


def _counts(gaps: dict[str, NDArray[np.bool_]]) -> str:
    counts = sorted(((int(is_gap.sum()), name) for name, is_gap in gaps.items()), key=lambda pair: -pair[0])
    return some_of([f"{count:,} in {name}" for count, name in counts if count])
