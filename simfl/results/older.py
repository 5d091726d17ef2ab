"""The runs of an older simfl: keeping them reportable, and doing without the files and checksums that they lack."""

import json
import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors import SafetensorError, safe_open

from simfl.charts import Heatmap, PartChart, Trend
from simfl.errors import InputError
from simfl.reading.text import read_text
from simfl.reading.yaml import parse_yaml
from simfl.results import folder as files
from simfl.results.folder import INDEX_FILE, OUTCOME_FILE, SCENARIO_FILE, DamagedRun, Index, Kind, RunEntry
from simfl.results.settings import NOT_SWEPT

_SUBFOLDERS = "numerics-[0-9]*"
_UNDECLARED: list[PartChart] = [
    Trend(
        name="requests",
        caption="Request slots, rewards, and the weights of the server's mix (alpha) and the client's merge (beta).",
        panels={"request_slot": "Request slot", "reward": "Reward", "weight": "Server weight", "beta": "Merge weight"},
    ),
    Heatmap(
        name="frozen_layers",
        caption="The share of a job's steps for which each layer was frozen, by the time at which the job started.",
        column="frozen_after",
        value="frozen_share",
        share_left_of="steps",
        legend_title="Frozen for",
        shades=("never", "half", "all steps"),
    ),
]


def undeclared_charts(outcome: dict[str, Any]) -> list[PartChart]:
    """Before runs had a charts.json, the report drew these charts for any run that had their columns."""
    return [chart for chart in _UNDECLARED if {*chart.columns} <= {*outcome.get("columns", []), "weight"}]


def keep_reportable(folder: Path, older: list[Path]) -> list[Path]:
    """List the finished ones of these runs in result folders inside `folder`, and return those. No run is touched."""
    finished = {path.resolve() for path in older if (path / OUTCOME_FILE).exists()}
    kept = {each: index for each in sorted(folder.glob(_SUBFOLDERS)) if (index := _index_if_sound(each))}

    def unlisted() -> list[Path]:
        listed = {(each / entry.path).resolve() for each, index in kept.items() for entry in index.runs}
        return [path for path in older if path.resolve() in finished - listed]

    def keep(index: Index) -> None:
        names = (f"numerics-{index.numerics_revision}" + (f"-{number}" if number > 1 else "") for number in count(1))
        subfolder = next(folder / name for name in names if not (folder / name).exists())
        subfolder.mkdir()
        kept[subfolder] = replace(index, runs=[replace(entry, path=f"../{entry.path}") for entry in index.runs])
        kept[subfolder].write(subfolder)

    last = _index_if_sound(folder) or _index_from_tables(folder)
    if last and {folder / entry.path for entry in last.runs}.intersection(unlisted()):
        keep(last)
    for kind in ("runs", "plans"):
        if paths := [path for path in unlisted() if path.parent.name == kind]:
            keep(_index_of_each(paths, folder))
    return list(kept)


def mend_index(folder: Path) -> str | None:
    """Write a damaged simfl.json anew if its runs are of simfl 0.1, as no `simfl run` can. Says what it did."""
    try:
        Index.read(folder)
    except files.DamagedIndex:
        is_subfolder = folder.resolve().match(_SUBFOLDERS) and not files.run_folders(folder)
        home = folder.resolve().parent if is_subfolder else folder
        paths = files.run_folders(home, ("run",)) or files.run_folders(home)
        older = [path for path in paths if files.numerics_revision(path) == 1]
        if older and (older == paths or home != folder):
            note = f"{folder / INDEX_FILE} was damaged or missing, and is written anew."
            if not (index := _index_from_tables(folder)):
                index = _index_of_each(older, folder)
                note += (
                    " The last report's tables are not whole either, so any swept keys and the baseline are lost, and "
                    "each run is listed by its folder, as a setting of its own. Its scenario.yaml has its settings."
                )
            index.write(folder)
            return note
    return None


def _index_if_sound(folder: Path) -> Index | None:
    with suppress(files.DamagedIndex):
        return Index.read(folder) if (folder / INDEX_FILE).is_file() else None
    return None


def _index_from_tables(folder: Path) -> Index | None:
    """The list behind the last report, if its tables are whole."""
    try:
        runs, summary, devices = (
            pd.read_csv(folder / f"{name}.csv", dtype=str, keep_default_na=False)
            for name in ("runs", "summary", "devices")
        )
        keys = runs.columns[1 : list(runs.columns).index("seed")]
        evidence = dict(zip(devices["device"], devices["evidence"], strict=True))
        entries = []
        for run in runs.to_dict("records"):
            point, target = {key: run[key] for key in keys if run[key] != NOT_SWEPT}, run["target"]
            entry = RunEntry(
                run["algorithm"],
                point,
                int(run["seed"]),
                float(target) if target else None,
                run["path"],
                evidence,
                metric=run.get("metric"),
            )
            entries.append(_as_in_its_scenario(entry, folder / run["path"]))
        if not entries or len(entries) != summary["seeds"].astype(int).sum():
            return None
        labels = {written: entry.algorithm for written, entry in zip(runs["algorithm"], entries, strict=True)}
        first = folder / entries[0].path
        return Index(
            _kind(first),
            entries,
            labels.get(baseline := summary["baseline"][0], baseline),
            files.numerics_revision(first),
        )
    except (OSError, ValueError, KeyError):
        return None


def _index_of_each(paths: list[Path], folder: Path) -> Index:
    """Each run as a setting of its own, since nothing says which of them are seeds of one setting."""
    entries = []
    for path in paths:
        name, _, ending = path.name.rpartition("-seed")
        seed = int(ending.partition("-")[0])
        relative = Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
        entries.append(_as_in_its_scenario(RunEntry(name, {"folder": path.name}, seed, None, relative, {}), path))
    return Index(_kind(paths[0]), entries, None, min(map(files.numerics_revision, paths)))


def _as_in_its_scenario(entry: RunEntry, run_folder: Path) -> RunEntry:
    """With the label and the target of the run's own scenario.yaml, if that can be read."""
    try:
        scenario = parse_yaml(read_text(run_folder / SCENARIO_FILE), SCENARIO_FILE).content
        label, target = str(scenario["algorithms"][0]["label"]), scenario["target"]
        metric, target = (target["metric"], target["value"]) if isinstance(target, dict) else (None, target)
        own_metrics = {each["label"]: each["better"] for each in scenario.get("metrics") or ()}
        return replace(entry, algorithm=label, target=target, metric=metric, own_metrics=own_metrics)
    except (InputError, LookupError, TypeError):
        return entry


def _kind(run_folder: Path) -> Kind:
    return "plan" if run_folder.parent.name == "plans" else "run"


def check_totals(run_folder: Path, outcome: dict[str, Any]) -> None:
    """Runs of format 1 have no checksums, so their files are held against the totals in run.json."""
    if "end_s" not in outcome:
        raise DamagedRun(run_folder, f"{OUTCOME_FILE} was changed")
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
            raise DamagedRun(run_folder, f"{name} was cut, or disagrees with {OUTCOME_FILE}")
    for path in sorted([*run_folder.glob("**/[!.]*.safetensors"), *run_folder.glob(files.INPUTS_FILE)]):
        try:
            if path.name == files.INPUTS_FILE:
                json.loads(path.read_bytes())
            elif path.parent != run_folder / files.CHECKPOINT_FOLDER:
                safe_open(path, "numpy")  # It holds the header against the file's length.
        except (ValueError, SafetensorError):
            raise DamagedRun(run_folder, f"{path.relative_to(run_folder).as_posix()} was cut or changed") from None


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
