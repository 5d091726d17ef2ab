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
_ADAPTER = ["adapter_config.json", "adapter_model.safetensors"]
_USUAL_VOCABULARY = ["vocab.txt", "vocab.json", "merges.txt", "dict.txt"]
_VOCABULARY = ["*vocab*.json", "*vocab*.txt", "merges.txt", "dict.txt", "*.model"]
_MOST_SELECTIONS_TRIED = 4096
_HUB_TIMEOUT_S = 10


def locate(name: str) -> Path:
    """The model's folder: its own, or one in the hub's cache, to which whatever it lacks is downloaded."""
    if Path(name).is_absolute():
        if not _has_weights(Path(name)):
            raise InputError(f"{name} must hold config.json and model.safetensors. Pickled weights are not read.")
        return Path(name)
    cached = _cached(name)
    if cached and not _unknown_files(cached):
        return cached
    try:
        folder = _download_folder(name, cached)
    except Exception as error:  # The hub's errors have no common base.
        if cached:  # It may well be enough. Whoever misses a file adds `advice_if_incomplete`.
            return cached
        raise InputError(
            f"{name} is no folder, the Hugging Face cache does not hold all of it, and its download failed "
            f"({type(error).__name__}).\n{_how_to_fetch(name)}"
        ) from None
    return locate(str(folder.resolve()))


def download(name: str) -> Path:
    """The model.safetensors of a Hugging Face repository, from the hub's cache if it is there."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, _WEIGHTS))
    except Exception as error:  # Its errors have no common base.
        raise InputError(
            f"{name!r} is no .safetensors file, and the hub did not give it ({type(error).__name__}). "
            f"Download huggingface.co/{name}/resolve/main/model.safetensors, and name that file."
        ) from None


def advice_if_incomplete(folder: Path) -> str:
    """For a model that lacks a file: what to do if the hub may have it, and otherwise nothing."""
    kind, _, name = folder.parent.parent.name.partition("--")
    if (kind, folder.parent.name) != ("models", "snapshots") or not _unknown_files(folder):
        return ""
    name = name.replace("--", "/")
    return f"The Hugging Face cache does not hold all of {name}, and its download failed.\n{_how_to_fetch(name)}"


def _cached(name: str) -> Path | None:
    """The cache's folder for the model, if it has the weights."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError, OSError):  # The download will report a faulty name.
        if isinstance(config := try_to_load_from_cache(name, _CONFIG), str) and _has_weights(Path(config).parent):
            return Path(config).parent.resolve()
    return None


def _download_folder(name: str, cached: Path | None) -> Path:
    from huggingface_hub import HfApi, snapshot_download

    revision = cached.name if cached else None  # Its commit, so that the rest fits the weights that are there.
    # This fails offline, where a download would just give the cache.
    listing = HfApi().model_info(name, revision=revision or "main", timeout=_HUB_TIMEOUT_S).siblings or []
    patterns = [*_SETTINGS, *_ADAPTER, *_VOCABULARY] if cached else _PATTERNS
    folder = Path(snapshot_download(name, allow_patterns=patterns, revision=revision))
    with suppress(OSError):  # With a read-only cache, the hub is asked again.
        for file in set(_unknown_files(folder)) - {each.rfilename for each in listing}:
            _absences(folder).mkdir(parents=True, exist_ok=True)
            (_absences(folder) / file).touch()
    return folder


def _unknown_files(snapshot: Path) -> list[str]:
    """Those that would count in the key, and that the cache neither holds nor knows the model to lack."""
    files = [*_SETTINGS, *_ADAPTER, *([] if (snapshot / _TOKENIZER).is_file() else _USUAL_VOCABULARY)]
    return [file for file in files if not (snapshot / file).is_file() and not (_absences(snapshot) / file).exists()]


def _absences(snapshot: Path) -> Path:
    """Where the hub's cache notes the files that a commit lacks."""
    return snapshot.parent.parent / ".no_exist" / snapshot.name


def files_read(folder: Path) -> list[Path]:
    """Those that decide a result. Which others a cache holds depends on the program that has filled it."""
    patterns = [*_SETTINGS, *_ADAPTER]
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
    index: dict[str, Any] = {}
    if not (folder / _WEIGHTS).is_file():
        with suppress(OSError, ValueError, TypeError):  # Loading the model will report a damaged one.
            index = dict(json.loads((folder / _SHARD_INDEX).read_bytes()))
    needed = [_CONFIG, *index.get("weight_map", {}).values()]
    return all((folder / file).is_file() for file in needed) and any(folder.glob("*.safetensors"))


def _how_to_fetch(name: str) -> str:
    short = name.rpartition("/")[2]
    return (
        f"On a machine with a network, run: hf download {name} --local-dir {short}\n"
        f"That fetches the .json and .safetensors files of huggingface.co/{name}. "
        f"Put the folder beside the scenario, and name the model hf:{short}"
    )
