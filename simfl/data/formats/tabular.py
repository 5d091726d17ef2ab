"""A CSV table: a label column, perhaps a client column, and either features or a text.

Missing cells are refused, left out with their rows, or filled in, as `data.missing` says. No choice is made in silence.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.assembly import from_sets
from simfl.data.dataset import Dataset, as_texts, numbered
from simfl.data.formats.cells import NO_VALUE, Cells, missing_cell, read_cells
from simfl.data.holdout import split
from simfl.data.labelled import Labelled
from simfl.errors import InputError, naming, some_of
from simfl.scenario.data import Data, Missing, Spelling
from simfl.scenario.settings import NUMBER

_MISSING_CATEGORY = "(missing)"
_NA = {"NA", "<NA>"}  # As R and pandas write a missing value.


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
        held_out = split(labels[:own_count], clients, data, has_test=bool(data.test_path)).test
        is_test = np.arange(len(labels)) >= own_count
        is_test[held_out] = True
        if roles.text:
            inputs = _Inputs(np.concatenate([file.words[roles.text] for file in files]), [roles.text])
        else:
            inputs = _features(files, names, is_test, data)
        train = np.flatnonzero(~is_test)
        dataset = from_sets(
            Labelled(inputs.rows[train], labels[train], None if clients is None else clients[train]),
            Labelled(inputs.rows[is_test], labels[is_test]),
            None,
            data,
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


def signs_of_gaps(files: list[Cells], data: Data) -> tuple[dict[str, set[str]], list[str]]:
    """The cells that stand for no value in each column of names, alike in all files, and warnings on doubtful ones."""
    signs, warnings = {}, []
    for column in files[0].roles.of_names:
        distinct = {cell for file in files for cell in set(file.words.get(column, ()))}
        signs[column], doubts = _signs(distinct, column, column == files[0].roles.label, data)
        warnings += doubts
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
    gaps = {name: np.isin(cells.words[name], list(signs[name])) for name in roles.of_names}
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


def _counts(gaps: dict[str, NDArray[np.bool_]]) -> str:
    counts = sorted(((int(is_gap.sum()), name) for name, is_gap in gaps.items()), key=lambda pair: -pair[0])
    return some_of([f"{count:,} in {name}" for count, name in counts if count])


def names_of(files: list[Cells], column: str, spelling: Spelling | None) -> tuple[NDArray[Any], list[str]]:
    """The name that each cell of the column stands for, through all the files, and any warnings."""
    cells = np.concatenate([file.words[column] for file in files]).tolist()
    tidy = {cell: unicodedata.normalize("NFC", " ".join(cell.split())) for cell in dict.fromkeys(cells)}
    is_label = column == files[0].roles.label
    if is_label:
        limits.check(f"{files[0].path}: {column} is no column of classes. Its values", len(tidy), limits.CLASSES)
    names = _chosen_names(list(dict.fromkeys(tidy.values())), is_label, spelling)
    by_cell = {cell: names[written] for cell, written in tidy.items()}
    if is_label and spelling != "exact":
        _check_labels(files, by_cell)
    return as_texts(list(map(by_cell.__getitem__, cells))), _warnings(column, names, spelling)


def _chosen_names(spellings: list[str], is_label: bool, spelling: Spelling | None) -> dict[str, str]:
    if spelling == "exact":
        return {each: each for each in spellings}
    if spelling == "loose":
        return {each: _loose(each) for each in spellings}
    groups = _grouped(spellings, _folded)
    is_joined = is_label and len(groups) > 1  # A single class would leave nothing to learn.
    return {
        each: name if is_joined or len(group) == 1 else _whole(each) for name, group in groups.items() for each in group
    }


def _warnings(column: str, names: dict[str, str], spelling: Spelling | None) -> list[str]:
    if spelling == "exact":
        return []
    warnings, by_name = [], _grouped(names, names.__getitem__)
    if not spelling and (joined := _listed(by_name.values())):
        warnings.append(
            f"In the column {column}, these spellings are taken as the same: {joined}. "
            "If they differ, set data.spelling to exact."
        )
    alike = _grouped((group[0] for group in by_name.values()), _without_padding).values()
    for can_join, other_way in [(True, ", or set data.spelling to loose"), (False, "")]:
        if parted := _listed(group for group in alike if (len(set(map(_loose, group))) == 1) == can_join):
            warnings.append(
                f"In the column {column}, these spellings are kept apart: {parted}. If they are the same, spell them "
                f"alike{other_way}. If they differ, set data.spelling to exact, which ends this warning."
            )
    return warnings


def _check_labels(files: list[Cells], by_cell: dict[str, str]) -> None:
    """Refuse what is far more likely a quantity or a slip than a class."""
    column, written = files[0].roles.label, {name: cell for cell, name in reversed(by_cell.items())}
    for cell, name in by_cell.items():
        if re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*", name):
            fault = f"{column} is {cell!r}. To predict a quantity, set data.task to regression."
        elif name.endswith(".") and name[:-1] in written:
            fault = (
                f"the labels have both {written[name[:-1]]!r} and {cell!r}. "
                "If they are the same, set data.spelling to loose, which ignores a final full stop."
            )
        else:
            continue
        file = next(file for file in files if cell in file.words[column])
        way_out = "If it is a class of its own, set data.spelling to exact."
        raise file.error(file.words[column].tolist().index(cell), f"{fault} {way_out}")


def _without_padding(written: str) -> str:
    """01 and +1 look like 1, but may be codes of their own, so no spelling joins them."""
    return re.sub(r"^\+?0*(?=\d)", "", _loose(written))


def _loose(written: str) -> str:
    return _folded(re.sub(r"(?<=[^.])\.$", "", written))


def _folded(written: str) -> str:
    """Without case, but for single letters, which are often classes in both."""
    plain = unicodedata.normalize("NFKC", written)
    return _whole(plain.casefold() if len(plain) > 1 else plain)


def _whole(written: str) -> str:
    """1.0 is 1: pandas writes whole numbers so in a column that has a gap."""
    return match[1] if (match := re.fullmatch(r"(-?\d+)[.,]0{1,2}", written)) else written


def _grouped(spellings: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for each in spellings:
        groups.setdefault(key(each), []).append(each)
    return groups


def _listed(groups: Iterable[list[str]]) -> str:
    return some_of([" and ".join(map(repr, group)) for group in groups if len(group) > 1])
