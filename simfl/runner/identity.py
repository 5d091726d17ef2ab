"""Hashes that say which runs are the same."""

import hashlib
import json
from dataclasses import dataclass
from os.path import isfile
from pathlib import Path
from typing import Any, Self

from simfl.devices.profiles import Profile
from simfl.files import Inputs
from simfl.scenario.schema import Scenario
from simfl.training.lazy import leaves, map_leaves
from simfl.usercode import split_reference

NUMERICS_REVISION = 3
"""Raise this when the same settings come to give other results, so that old runs are not reused."""


@dataclass(frozen=True)
class Identity:
    folder: str
    """Of everything, so that no two rows of a table share a folder."""
    work: str
    """Of what decides the results: not the label, the sweep, or a target that is only reported."""
    family: str
    """The same, less the staleness bound."""

    @classmethod
    def of(
        cls, scenario: Scenario, point: dict[str, Any], profiles: dict[str, Profile], inputs: Inputs, code: str
    ) -> Self:
        def by_content(value: Any) -> Any:
            """A file counts by its content, not by where it lies."""
            if not isinstance(value, str):
                return value
            file, name = split_reference(value) or (Path(value), "")
            return f"{inputs.digest(file)}:{name}" if file.is_absolute() and file.is_file() else value

        # Unset keys are left out, so that a release that adds a key still finds the runs of earlier ones.
        settings = scenario.model_dump(mode="json", exclude_none=True, exclude={"data": {"cache"}, "baseline": True})
        if scenario.model.checksum:
            del settings["model"]["name"]
        folders = {key: Path(path) for key in ("path", "test_path") if (path := settings["data"].get(key))}
        settings["data"] |= {key: inputs.digest(path) for key, path in folders.items() if path.is_dir()}
        naming = [point, settings["algorithms"][0].pop("label"), scenario.target]
        # A part may read a file that one of its settings names from the working folder.
        own_settings = {key: value for key, value in settings["algorithms"][0].items() if key != "name"}
        named = [Path(each) for each in leaves(own_settings) if isinstance(each, str)]
        read = [inputs.digest(path) for path in named if not path.is_absolute() and isfile(path)]  # noqa: PTH113
        bound = [settings["server"].pop(key, None) for key in ("max_staleness", "on_stale")]
        if not scenario.stop.at_target:
            settings.pop("target", None)
        boards = [profile.model_dump(mode="json", exclude_none=True) for profile in profiles.values()]
        family = _hash([NUMERICS_REVISION, map_leaves(settings, by_content), boards, code, read])
        work = family if scenario.server.max_staleness is None else _hash([family, bound])
        return cls(_hash([work, bound, naming]), work, family)


def _hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]
