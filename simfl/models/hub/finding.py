"""From the name of a pretrained model to its files."""

import hashlib
from contextlib import suppress
from pathlib import Path

from simfl.errors import InputError
from simfl.files import content_digest

# No pickled weights and no code: a model is data.
_PATTERNS = ["*.json", "*.safetensors", "*.txt", "*.model"]


def locate(name: str) -> Path:
    """The model's folder: its own, one in the hub's cache, or one that is downloaded now."""
    if Path(name).is_absolute():
        if not _is_whole(Path(name)):
            raise InputError(f"{name} must hold config.json and model.safetensors. Pickled weights are not read.")
        return Path(name)
    from huggingface_hub import snapshot_download

    with suppress(Exception):  # Its errors have no common base.
        if _is_whole(cached := Path(snapshot_download(name, allow_patterns=_PATTERNS, local_files_only=True))):
            return cached
    try:
        return locate(str(Path(snapshot_download(name, allow_patterns=_PATTERNS)).resolve()))
    except InputError:
        raise
    except Exception as error:
        short = name.rpartition("/")[2]
        raise InputError(
            f"{name} is no folder, it is not in the Hugging Face cache, and its download failed "
            f"({type(error).__name__}).\nOn a machine with a network, run: hf download {name} --local-dir {short}\n"
            f"That fetches the .json and .safetensors files of huggingface.co/{name}. "
            f"Put the folder beside the scenario, and name the model hf:{short}"
        ) from None


def checksum(folder: Path) -> str:
    files = sorted({file for pattern in _PATTERNS for file in folder.glob(pattern)})
    return "sha256:" + hashlib.sha256("".join(f.name + content_digest(f) for f in files).encode()).hexdigest()[:16]


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))
