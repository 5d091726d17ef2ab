"""Checksums, by which a cut or changed result file is noticed."""

import hashlib
import json
from pathlib import Path
from typing import Any

_OWN_KEY = "checksum"


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sealed(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a JSON file, with a checksum of itself as its last key."""
    content = {key: value for key, value in content.items() if key != _OWN_KEY}
    return content | {_OWN_KEY: hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()}


def is_intact(content: dict[str, Any]) -> bool:
    return bool(content.get(_OWN_KEY) == sealed(content)[_OWN_KEY])
