"""Keys, names and values as people type them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from simfl.errors import InputError

NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,3})?"
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def plain_key(written: object) -> str:
    return re.sub(r"[\s-]+", "_", str(written).strip().lower())


def plain_name(written: str) -> str:
    return re.sub(r"[\s_]+", "-", written.strip().lower())


def find_key(written: Any, keys: Iterable[Any]) -> Any:
    """The key that is meant, or `written` itself if there is none."""
    keys = list(keys)
    return written if written in keys else next((key for key in keys if plain_key(key) == plain_key(written)), written)


def with_keys(given: Mapping[Any, Any], keys: Iterable[str]) -> dict[Any, Any]:
    """The mapping, with those of its keys respelt that mean one of `keys`."""
    keys, found = list(keys), {}
    for written, value in given.items():
        if (key := find_key(written, keys)) in found:
            raise InputError(f"duplicate key {key!r}: it is given again as {written!r}.")
        found[key] = value
    return found


def with_point(number: str) -> str:
    """The number with a decimal point in place of its comma, unless that might mark thousands."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", number):
        whole, fraction = number.split(",")
        raise InputError(f"{number!r} could mean two things. Write {whole}{fraction} or {whole}.{fraction}.")
    return number.replace(",", ".")


def respelt(value: Any, is_share: bool = False) -> Any:
    """What text may stand for where text is not wanted, or not that text: a number, a switch, a word or nothing."""
    if isinstance(value, list):
        return [respelt(item) if isinstance(item, str) else item for item in value]
    if not isinstance(value, str):
        return value
    text = plain_name(value).replace("\N{MINUS SIGN}", "-").strip("\"'\u201c\u201d\u2018\u2019")
    if (match := re.fullmatch(rf"({NUMBER})(-?%)?", text)) and (is_share or not match[2]):
        number = with_point(match[1])
        return int(number) if number.isdecimal() and not match[2] else float(number) / (100 if match[2] else 1)
    return None if text in ("none", "null") else _SWITCHES.get(text, text)
