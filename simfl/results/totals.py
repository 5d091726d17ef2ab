"""Runs of format 1 have no checksums, so their files are held against the totals in run.json."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors import SafetensorError, safe_open

from simfl.results import folder as files
from simfl.results.outcome import DamagedRun


def check_totals(run_folder: Path, outcome: dict[str, Any]) -> None:
    if "end_s" not in outcome:
        raise DamagedRun(run_folder, f"{files.OUTCOME_FILE} was changed")
    checks: dict[str, Callable[[pd.DataFrame, dict[str, Any]], bool]] = {
        files.UPDATES_FILE: _jobs_agree,
        files.CURVE_FILE: _curve_agrees,
        files.TASKS_FILE: _scores_agree,
        files.LABELS_FILE: lambda table, _: not table.empty,
    }
    for name, agrees in checks.items():
        path = run_folder / name
        if path.exists() and not (
            path.read_bytes().endswith(b"\n") and agrees(pd.read_csv(path, low_memory=False), outcome)
        ):
            raise DamagedRun(run_folder, f"{name} was cut, or disagrees with {files.OUTCOME_FILE}")
    for path in _unreadable_files(run_folder):
        raise DamagedRun(run_folder, f"{path.relative_to(run_folder).as_posix()} was cut or changed")


def _jobs_agree(jobs: pd.DataFrame, outcome: dict[str, Any]) -> bool:
    found = {name: (jobs["outcome"] == name).sum() for name in ("applied", "dropped", "failed", "unfinished")}
    found |= {name: jobs[name].sum() for name in ("bytes_down", "bytes_up")}
    return _agree(found | {"uploads": jobs["staleness"].count()}, outcome)


def _curve_agrees(curve: pd.DataFrame, outcome: dict[str, Any]) -> bool:
    """A run ends with an evaluation of its last version."""
    if curve.empty:
        return False
    last = curve.rename(columns={"version": "versions"}).iloc[-1]
    return _agree(last.filter(["versions", "accuracy"]).to_dict(), outcome)


def _scores_agree(scores: pd.DataFrame, outcome: dict[str, Any]) -> bool:
    """After each task, a client is scored on all its tasks so far."""
    counts = scores.groupby(["after_task", "client"]).size()
    after_task = counts.index.get_level_values("after_task")
    have_all_finished = (after_task == outcome["tasks"]).sum() == outcome["clients"]
    return bool((counts == after_task).all() and (have_all_finished or outcome.get("cause") != "tasks"))


def _agree(found: dict[Any, Any], outcome: dict[str, Any]) -> bool:
    return all(math.isclose(found[key], outcome[key], rel_tol=1e-12) for key in found.keys() & outcome.keys())


def _unreadable_files(run_folder: Path) -> Iterator[Path]:
    for path in sorted([*run_folder.glob("**/[!.]*.safetensors"), *run_folder.glob(files.INPUTS_FILE)]):
        if path.parent == run_folder / files.CHECKPOINT_FOLDER:
            continue
        try:
            if path.name == files.INPUTS_FILE:
                json.loads(path.read_bytes())
            else:
                safe_open(path, "numpy")  # It holds the header against the file's length.
        except (ValueError, SafetensorError):
            yield path
