"""Which spellings in a table's column are the same name, as `data.spelling` says."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.dataset import as_texts
from simfl.data.formats.cells import Cells
from simfl.errors import some_of
from simfl.scenario.data import Spelling


def names_of(files: list[Cells], column: str, spelling: Spelling | None) -> tuple[NDArray[Any], list[str]]:
    """The name that each cell of the column stands for, through all the files, and any warnings."""
    cells = np.concatenate([file.words[column] for file in files]).tolist()
    tidy = {cell: _tidy(cell) for cell in dict.fromkeys(cells)}
    is_label = column == files[0].roles.label
    if is_label:
        fault = f"{column} is no column of classes. For a quantity, set data.task to regression."
        limits.check(f"{files[0].path}: {fault} Its values", len(tidy), limits.CLASSES)
    names = _chosen_names(list(dict.fromkeys(tidy.values())), is_label, spelling)
    by_cell = {cell: names[written] for cell, written in tidy.items()}
    if is_label and spelling != "exact":
        _check_labels(files, column, by_cell)
    return as_texts(list(map(by_cell.__getitem__, cells))), _warnings(column, names, spelling)


def known_names(
    cells: NDArray[Any], known_cells: NDArray[Any], names: NDArray[Any], column: str, spelling: Spelling | None
) -> tuple[NDArray[Any], list[str]]:
    """For each of a test file's cells, the name of the known cell that is the same, or else an empty one."""
    key = _whole if not spelling else _loose if spelling == "loose" else _tidy
    known = {key(_tidy(cell)): name for cell, name in dict(zip(known_cells, names, strict=True)).items()}
    by_cell = {cell: known.get(key(_tidy(cell)), "") for cell in dict.fromkeys(cells)}
    alike = set(map(_loose, known))
    parted = [repr(cell) for cell, name in by_cell.items() if not name and _loose(_tidy(cell)) in alike]
    warning = (
        f"In the test rows, the column {column} has {some_of(parted)}, which the training rows spell otherwise. "
        "They are kept apart. If they are the same, spell them alike, or set data.spelling to loose."
    )
    return as_texts(list(map(by_cell.__getitem__, cells))), [warning] if parted and not spelling else []


def _tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", " ".join(cell.split()))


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


def _check_labels(files: list[Cells], column: str, by_cell: dict[str, str]) -> None:
    """Refuse what is far more likely a quantity or a slip than a class."""
    written = {name: cell for cell, name in reversed(by_cell.items())}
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
