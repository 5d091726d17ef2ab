"""A setting is an algorithm in one variant and at one sweep point. Tables hold its swept values as text."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from simfl.errors import InputError, unknown_name
from simfl.scenario.schema import VARIANT
from simfl.scenario.settings import find_key, respelt

NOT_SWEPT = ""
"""The value of a key that is swept only for other algorithms, or in other folders of a comparison."""

Choice = dict[str, str]
"""Some settings, by the values that they have in some columns, such as `algorithm` or `variant`."""


def cell(value: Any) -> str:
    """A swept value as it would be written in a scenario. As text, `null` survives a groupby."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def setting_row(label: str, point: Mapping[str, Any]) -> dict[str, str]:
    return {"algorithm": label} | {key: cell(value) for key, value in point.items()}


def setting_name(row: Mapping[Any, Any], swept_keys: Iterable[str], key_names: Mapping[str, str] = {}) -> str:
    values = (f"{key_names.get(key, key)}={row[key]}" for key in swept_keys if row[key] != NOT_SWEPT)
    return ", ".join([row["algorithm"], *values])


def choose(written: Any, settings: Sequence[Mapping[Any, Any]], what: str) -> Choice:
    """From a label, a variant, text such as "fedasync, max_staleness=8", or a mapping of the same.

    Each of `settings` has an `algorithm` and its swept values. Messages call a bare name `what`.
    """
    keys = dict.fromkeys(key for setting in settings for key in setting)
    values = {key: list(dict.fromkeys(filter(None, (each.get(key) for each in settings)))) for key in keys}
    if not isinstance(written, Mapping):
        written = _parse_choice(str(written), values, what)
    long_names = {short: key for key, short in short_names(keys).items()} | {key: key for key in keys}
    choice = {}
    for given, value in written.items():
        if (key := long_names.get(find_key(given, long_names))) is None:
            raise InputError(unknown_name("swept key", given, keys))
        exact = [each for each in values[key] if each == cell(value)]
        if not (found := exact or [each for each in values[key] if _meaning(each) == _meaning(cell(value))]):
            raise InputError(unknown_name(key, cell(value), values[key]))
        choice[key] = found[0]
    if not (labels := {setting["algorithm"] for setting in settings if is_chosen(setting, choice)}):
        raise InputError(f"no setting has all of {choice_name(choice)}.")
    is_one_of_several = len(labels) == 1 < len(values["algorithm"])  # As with a key that only one algorithm has.
    return {"algorithm": labels.pop()} | choice if is_one_of_several else choice


def is_chosen(setting: Mapping[Any, Any], choice: Choice) -> bool:
    return all(setting.get(key) == value for key, value in choice.items())


def choice_name(choice: Choice) -> str:
    """As `choose` reads it."""
    return ", ".join(value if key == "algorithm" else f"{key}={value}" for key, value in choice.items())


def _parse_choice(text: str, values: Mapping[str, list[str]], what: str) -> dict[str, str]:
    names = {name: key for key in (VARIANT, "algorithm") for name in values.get(key, ())}
    if (name := find_key(text, names)) in names:  # A label may hold commas and equals signs.
        return {names[name]: name}
    choice = {}
    for part in re.split(r",(?![^\[{]*[\]}])", text):
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if not equals and (value := find_key(key, names)) not in names:
            raise InputError(unknown_name(what, key, names))
        if (key := key if equals else names[value]) in choice:
            raise InputError(f"{text!r} gives the {key} twice. One choice has one value for each key.")
        choice[key] = value
    return choice


def _meaning(text: str) -> Any:
    """The same for all the ways to write one value."""
    with suppress(ValueError):
        return json.loads(text)
    return respelt(re.sub(r"(?<=\d)\s+", "", text))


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
