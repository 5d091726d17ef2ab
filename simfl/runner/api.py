"""`simfl.run` and `simfl.plan`."""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from simfl.errors import RunError
from simfl.files import check_folder_destination
from simfl.results.folder import Kind
from simfl.results.reading import Results
from simfl.runner.objects import open_with_objects
from simfl.runner.options import DEFAULT_CHECKPOINT_EVERY_S, DEFAULT_MEMORY_BUDGET, Options
from simfl.runner.progress import Progress
from simfl.runner.study import conduct
from simfl.scenario.opening import ScenarioSource, default_folder


def run(
    scenario: ScenarioSource,
    out: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    checkpoint_every_s: float = DEFAULT_CHECKPOINT_EVERY_S,
    memory_budget: str = DEFAULT_MEMORY_BUDGET,
    cluster: str | None = None,
) -> Results:
    """Do what `simfl run` does, and return the tables.

    `scenario` is a file, the name of a shipped scenario or a dict, and `overrides` maps dotted keys to
    values. In either, a model, data or a part may be an object in place of a name. Wrong input raises
    `InputError`. If a run fails, `RunError` is raised after the others have ended and the report is written.
    """
    options = Options(jobs, checkpoint_every_s, memory_budget, cluster)
    return _conduct("run", scenario, out or default_folder(scenario), overrides or {}, options)


def plan(
    scenario: ScenarioSource,
    out: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    checkpoint_every_s: float = DEFAULT_CHECKPOINT_EVERY_S,
    memory_budget: str = DEFAULT_MEMORY_BUDGET,
    cluster: str | None = None,
) -> Results:
    """Do what `simfl plan` does: play out the timelines without training. It takes all the arguments of `run`."""
    options = Options(jobs, checkpoint_every_s, memory_budget, cluster)
    return _conduct("plan", scenario, out or default_folder(scenario, "-plan"), overrides or {}, options)


def _conduct(
    kind: Kind, scenario: ScenarioSource, out: str | PathLike[str], overrides: Mapping[str, Any], options: Options
) -> Results:
    check_folder_destination(folder := Path(out).expanduser())
    results = conduct(kind, open_with_objects(scenario, overrides, folder), folder, options, _Warner())
    failed = results.runs[results.runs["status"] == "failed"]
    if len(failed):
        causes = (f"{results.folder / run['path']}: {run['cause']}" for _, run in failed.iterrows())
        raise RunError("\n".join([f"{len(failed)} of {len(results.runs)} runs failed.", *causes]))
    return results


class _Warner(Progress):
    """Shows nothing but the warnings, each once, in Python's own way."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def warn(self, message: str) -> None:
        if message not in self._given:
            self._given.add(message)
            warnings.warn(message, stacklevel=1)

    def end_run(self, title: str, outcome: dict[str, Any], is_copy: bool = False) -> None:
        for message in outcome.get("warnings", ()):
            self.warn(message)
        if outcome.get("diverged"):
            self.warn(f"{title} diverged.")
