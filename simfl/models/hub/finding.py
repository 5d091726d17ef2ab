"""From the name of a pretrained model to its files."""

import hashlib
import json
from contextlib import suppress
from itertools import chain, combinations, islice
from pathlib import Path
from typing import Any

from simfl.errors import InputError
from simfl.files import content_digest

PREPROCESSOR_FILE = "preprocessor_config.json"

# No pickled weights and no code: a model is data.
_PATTERNS = ["*.json", "*.safetensors", "*.txt", "*.model"]
_CONFIG, _WEIGHTS, _SHARD_INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
_TOKENIZER, _TOKENIZER_CONFIG = "tokenizer.json", "tokenizer_config.json"
_SETTINGS = [_CONFIG, PREPROCESSOR_FILE, _TOKENIZER, _TOKENIZER_CONFIG, "special_tokens_map.json", "added_tokens.json"]
_VOCABULARY = ["*vocab*.json", "*vocab*.txt", "merges.txt", "dict.txt", "*.model"]
_MOST_SELECTIONS_TRIED = 4096
_HUB_TIMEOUT_S = 10


def locate(name: str) -> Path:
    """The model's folder: its own, or one in the hub's cache, to which whatever it lacks is downloaded."""
    if Path(name).is_absolute():
        if not _has_weights(Path(name)):
            raise InputError(f"{name} must hold config.json and model.safetensors. Pickled weights are not read.")
        return Path(name)
    from huggingface_hub import HfApi, snapshot_download

    cached = None
    with suppress(Exception):  # Its errors have no common base.
        if _has_weights(found := Path(snapshot_download(name, allow_patterns=_SETTINGS, local_files_only=True))):
            cached = found
    if cached and _has_usual_preprocessing(cached):
        return cached
    revision = cached.name if cached else None  # Its commit, so that the rest fits the weights that are there.
    try:
        folder = Path(snapshot_download(name, allow_patterns=_PATTERNS, revision=revision))
        if not (_has_weights(folder) and _has_usual_preprocessing(folder)):
            HfApi().model_info(name, timeout=_HUB_TIMEOUT_S)  # Fails offline, where a download just gives the cache.
    except Exception as error:
        if cached and any((cached / file).is_file() for file in (PREPROCESSOR_FILE, _TOKENIZER_CONFIG, _TOKENIZER)):
            return cached
        raise InputError(
            f"{name} is no folder, the Hugging Face cache does not hold all of it, and its download failed "
            f"({type(error).__name__}).\n{_how_to_fetch(name)}"
        ) from None
    return locate(str(folder.resolve()))


def files_read(folder: Path) -> list[Path]:
    """Those that decide a result. Which others a cache holds depends on the program that has filled it."""
    patterns = [*_SETTINGS, "adapter_config.json", "adapter_model.safetensors"]
    patterns += [_WEIGHTS] if (folder / _WEIGHTS).is_file() else [_SHARD_INDEX, "*.safetensors"]
    patterns += [] if (folder / _TOKENIZER).is_file() else _VOCABULARY
    return _matching(folder, patterns)


def checksum(folder: Path) -> str:
    return _combined({file.name: content_digest(file) for file in files_read(folder)})


def matches(folder: Path, expected: str) -> bool:
    """Also true of a checksum from simfl 0.1, which covered whichever other files the folder held at the time."""
    read = {file.name: content_digest(file) for file in files_read(folder)}
    if _combined(read) == expected:
        return True
    others = [(file.name, content_digest(file)) for file in _matching(folder, _PATTERNS) if file.name not in read]
    selections = chain([others], *(combinations(others, count) for count in range(1, len(others))))
    return any(_combined(read | dict(some)) == expected for some in islice(selections, _MOST_SELECTIONS_TRIED))


def _combined(digests: dict[str, str]) -> str:
    listing = "".join(name + digest for name, digest in sorted(digests.items()))
    return "sha256:" + hashlib.sha256(listing.encode()).hexdigest()[:16]


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted({file for pattern in patterns for file in folder.glob(pattern)})


def _has_weights(folder: Path) -> bool:
    shards = (
        set() if (folder / _WEIGHTS).is_file() else set(_read(folder / _SHARD_INDEX).get("weight_map", {}).values())
    )
    return all((folder / file).is_file() for file in (_CONFIG, *shards)) and any(folder.glob("*.safetensors"))


def _has_usual_preprocessing(folder: Path) -> bool:
    """If not, only the hub knows whether a file is missing."""
    config = _read(folder / _CONFIG)
    if "pretrained_cfg" in config:  # timm keeps it there.
        return True
    takes_text = "vocab_size" in config or "text_config" in config
    usual = [_TOKENIZER, _TOKENIZER_CONFIG] if takes_text else []
    usual += [PREPROCESSOR_FILE] if "vision_config" in config or not takes_text else []
    return all((folder / file).is_file() for file in usual)


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):  # Loading the model will report a damaged one.
        return {}


def _how_to_fetch(name: str) -> str:
    short = name.rpartition("/")[2]
    return (
        f"On a machine with a network, run: hf download {name} --local-dir {short}\n"
        f"That fetches the .json and .safetensors files of huggingface.co/{name}. "
        f"Put the folder beside the scenario, and name the model hf:{short}"
    )
