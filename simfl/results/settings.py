"""A setting is an algorithm at one sweep point. Tables hold its swept values as text."""

import json
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

NOT_SWEPT = ""
"""In a comparison, the value of a key that only other folders sweep."""


def cell(value: Any) -> str:
    """A swept value as it would be written in a scenario. As text, `null` survives a groupby."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def setting_name(row: Mapping[Any, Any], swept_keys: Iterable[str]) -> str:
    return ", ".join([row["algorithm"], *(f"{key}={row[key]}" for key in swept_keys if row[key] != NOT_SWEPT)])


def short_names(keys: Collection[str]) -> dict[str, str]:
    """Each dotted key's last part, unless another key ends alike."""
    lasts = {key: key.rpartition(".")[2] for key in keys}
    uses = Counter(lasts.values())
    return {key: lasts[key] if uses[lasts[key]] == 1 else key for key in keys}


def are_numbers(cells: Iterable[str]) -> bool:
    return all(_number(each) is not None for each in cells)


def in_order(cells: Iterable[str]) -> list[str]:
    """The distinct values: numbers rising and then null, which is no limit; anything else as first listed."""
    distinct = list(dict.fromkeys(cells))
    return sorted(distinct, key=lambda each: _number(each) or 0) if are_numbers(distinct) else distinct


def _number(text: str) -> float | None:
    try:
        return math.inf if text in ("null", NOT_SWEPT) else float(text)
    except ValueError:
        return None
