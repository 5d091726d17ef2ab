"""What figures and sentences call algorithms, boards and keys. Users' own labels stay as they are written."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePath

from simfl.results.settings import NOT_SWEPT
from simfl.scenario.schema import OWN_CHANGES, VARIANT
from simfl.scenario.settings import plain_key

_AS_IN_PAPERS = """
    FedAvg FedProx FedAsync FedBuff FedASMU FedDyn FedAvgM FedAdam FedYogi SCAFFOLD FedNova Port ASO-Fed FedSA CA2FL
    FADAS Pisces FedCompass FedFreeze MOON Fed-LSCL Fed-LSCL-async Local Centralized Oort AutoFreeze ALF LoRA QSGD"""
PROPER_NAMES = {name.lower(): name for name in _AS_IN_PAPERS.split()} | {
    "heads-alone": "Heads alone",
    "small-alone": "Small models alone",
    "raspberry-pi-3b-plus": "Raspberry Pi 3B+",
    "raspberry-pi-4": "Raspberry Pi 4",
    "raspberry-pi-5": "Raspberry Pi 5",
    "jetson-nano": "Jetson Nano",
    "jetson-tx2": "Jetson TX2",
    "jetson-xavier-nx": "Jetson Xavier NX",
    "jetson-agx-xavier": "Jetson AGX Xavier",
    "jetson-orin-nano": "Jetson Orin Nano",
    "jetson-agx-orin": "Jetson AGX Orin",
    "lenet5": "LeNet-5",
    "resnet8": "ResNet-8",
    "resnet20": "ResNet-20",
}
_KEYS = {
    "max_staleness": "staleness threshold",
    "on_stale": "policy",
    "lr": "learning rate",
    "epochs": "local epochs",
    "steps": "local steps",
    "buffer": "buffer size",
    "device": "board",
    "count": "clients",
    "up": "uplink",
    "down": "downlink",
    "upload": "upload codec",
    "download": "download codec",
    "over_select": "over-selection",
    "while_waiting": "waiting mode",
    "partition.alpha": "Dirichlet \N{GREEK SMALL LETTER ALPHA}",
    "alpha": "\N{GREEK SMALL LETTER ALPHA}",
    "beta": "\N{GREEK SMALL LETTER BETA}",
    "mu": "\N{GREEK SMALL LETTER MU}",
}
_SAY_NOTHING = ("name", "preset", "kind", "path", "rate", "trace", "train", "server", "link", OWN_CHANGES)
_SPEAK_FOR_THEMSELVES = ("policy", "board", "model", VARIANT)


def proper_names(written: Iterable[str]) -> dict[str, str]:
    """Two that would become alike both stay as they are."""
    proper = {each: _proper(each) for each in written}
    uses = Counter(proper.values())
    return {each: name if uses[name] == 1 else each for each, name in proper.items()}


def _proper(label: str) -> str:
    folder, colon, own = label.rpartition(": ")  # As in a comparison.
    return folder + colon + PROPER_NAMES.get(own, own)


def value_name(cell: str) -> str:
    if cell.startswith(("{", "[")):
        return cell.replace('"', "").removeprefix("{").removesuffix("}").removeprefix("name: ")
    plain = PurePath(cell).name if cell.startswith("/") else cell
    return {"null": "none", NOT_SWEPT: "not swept"}.get(cell, PROPER_NAMES.get(plain, plain))


def group_names(groups: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """By name and device. A group with no name of its own goes by its board."""
    names = {each: value_name(each[1]) if each[0].startswith("fleet.") else value_name(each[0]) for each in groups}
    owners = Counter(name for name, _ in {(name, group) for (group, _), name in names.items()})
    return {
        (group, device): name if owners[name] == 1 else f"{name} ({group.replace('fleet.', 'group ')})"
        for (group, device), name in names.items()
    }


def listed(names: Sequence[str], most: int = 6) -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


class KeyNames:
    """Of a study's swept keys. Each says whose it is only as far as is needed to tell them apart."""

    def __init__(self, keys: Collection[str], labels: Collection[str]) -> None:
        self._parts = {key: _meaning_and_owner(key, labels) for key in keys}
        uses = Counter(meaning for meaning, _ in self._parts.values())
        self._is_unique = {key: uses[meaning] == 1 for key, (meaning, _) in self._parts.items()}

    def axis(self, key: str) -> str:
        return capitalised(self.in_words(key))

    def in_words(self, key: str) -> str:
        meaning, owner = self._parts[key]
        is_plain = not owner or (self._is_unique[key] and owner.startswith("group "))
        return meaning if is_plain else f"{meaning} of {owner}"

    def phrase(self, key: str, cell: str) -> str:
        meaning, owner = self._parts[key]
        value = cell if key == VARIANT else value_name(cell)
        if not (self._is_unique[key] or plain_key(key).startswith("algorithms.")):
            return f"{meaning}{f' of {owner}' * bool(owner)} {value}"
        meaning = meaning.removeprefix("staleness ")
        return (
            f"no {meaning}" if cell == "null" else value if meaning in _SPEAK_FOR_THEMSELVES else f"{meaning} {value}"
        )


def _meaning_and_owner(key: str, labels: Collection[str]) -> tuple[str, str]:
    section, _, rest = key.partition(".")
    owner = ""
    if plain_key(section) in ("algorithms", "fleet", "networks") and rest:
        known = [label for label in labels if plain_key(rest).startswith(f"{plain_key(label)}.")]
        owner = max(known, key=len) if known and plain_key(section) == "algorithms" else rest.partition(".")[0]
        key = rest[len(owner) + 1 :] or section
        owner = (
            f"{'group' if plain_key(section) == 'fleet' else 'entry'} {owner}" if owner.isdecimal() else _proper(owner)
        )
    parts = plain_key(key).split(".")
    telling = [part for part in parts if part not in _SAY_NOTHING] or parts[-1:]
    words = [_KEYS.get(part, part.replace("_", " ")) for part in telling[-2:]]
    return _KEYS.get(".".join(telling), re.sub(r"^(\d+)$", r"version \1", " ".join(words))), owner
