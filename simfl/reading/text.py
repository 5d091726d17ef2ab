"""Text as people's editors and spreadsheets save it."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

from simfl import limits
from simfl.errors import InputError

_UTF8_ACCENT_OR_QUOTE = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80[\x80-\xbf]")


def read_text(path: Path, limit_bytes: int = limits.TRACE_BYTES) -> str:
    try:
        limits.check_file(path, limit_bytes)
        return decode_text(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def decode_text(content: bytes, path: Path) -> str:
    """UTF-16 if it is marked so, or else UTF-8 if it is valid, or else Windows-1252, with any line ends.

    The rule is fixed, since libraries that detect an encoding misread short files, and say nothing.
    """
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if is_utf16 else ["utf-8-sig", "cp1252"]:
        try:
            if "\0" not in (text := content.decode(encoding)):
                return text.replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError as error:
            if encoding == "utf-8-sig" and _UTF8_ACCENT_OR_QUOTE.search(content):
                line = error.object.count(b"\n", 0, error.start) + 1
                message = f"{path}, line {line}: this is not UTF-8, but other lines are. Type it again."
                raise InputError(message) from None
    raise InputError(f"{path} is not a text file. Save it as UTF-8.")


def parse_json(text: str, origin: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{origin}, line {error.lineno}: this is not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} cannot be read as JSON: {error}.") from None
