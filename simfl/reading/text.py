"""Text as people's editors and spreadsheets save it."""

import codecs
import json
import logging
import re
from pathlib import Path
from typing import Any

from simfl import limits
from simfl.errors import InputError

_UNMARKED = ["utf-8", "windows-1252"]
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_UTF8_ACCENT_OR_QUOTE = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80[\x80-\xbf]")

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # It would print a warning above our refusal.


def read_text(path: Path, limit_bytes: int = limits.TRACE_BYTES) -> str:
    try:
        limits.check_file(path, limit_bytes)
        return decode_text(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def decode_text(content: bytes, path: Path) -> str:
    """UTF-16 if it is marked so, or else UTF-8 or Windows-1252, with any line ends.

    The library never gives up: it reads damaged bytes as some other encoding. So its answer is checked.
    """
    from bs4 import UnicodeDammit  # Slow to import, and most workers read no text.

    if content in (b"", codecs.BOM_UTF8, *_UTF16_MARKS):  # The library takes an empty text for a failure.
        return ""
    decoded = UnicodeDammit(content, user_encodings=_UNMARKED)
    text, is_utf16 = decoded.unicode_markup, content.startswith(_UTF16_MARKS)
    used = None if decoded.contains_replacement_characters else decoded.original_encoding
    if not is_utf16 and used != "utf-8" and _UTF8_ACCENT_OR_QUOTE.search(content):
        line = next(n for n, row in enumerate(content.split(b"\n"), 1) if row.decode(errors="ignore").encode() != row)
        raise InputError(f"{path}, line {line}: this is not UTF-8, but other lines are. Type it again.")
    if used not in (["utf-16le", "utf-16be"] if is_utf16 else _UNMARKED) or text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_json(text: str, origin: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{origin}, line {error.lineno}: this is not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} cannot be read as JSON: {error}.") from None
