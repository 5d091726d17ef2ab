"""Labels are free text. These keep them text in each format."""

import re
import unicodedata

import pandas as pd

from simfl.report.latex_characters import latex_character

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_MARKDOWN = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {mark: f"\\{mark}" for mark in "\\`*_[]|$~"}


def one_line(text: str) -> str:
    """Without line ends and control characters, which would break a row or steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def markdown(text: str) -> str:
    return one_line(text).translate(str.maketrans(_MARKDOWN))


def latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", "".join(map(latex_character, unicodedata.normalize("NFC", one_line(text)))))


def spreadsheet(cell: object) -> object:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def csv_text(table: pd.DataFrame) -> str:
    guarded = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        if changes := {cell: safe for cell in table[column].dropna().unique() if (safe := spreadsheet(cell)) != cell}:
            guarded[column] = table[column].replace(changes)
    return guarded.to_csv(index=False, lineterminator="\n")
