"""Keeping the runs of older numerics reportable, though no scenario leads to their folders any more."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import pandas as pd

from simfl.errors import InputError
from simfl.reading.text import read_text
from simfl.reading.yaml import parse_yaml
from simfl.results.folder import (
    INDEX_FILE,
    OUTCOME_FILE,
    SCENARIO_FILE,
    DamagedIndex,
    Index,
    Kind,
    RunEntry,
    run_folders,
)
from simfl.results.outcome import numerics_revision
from simfl.results.settings import NOT_SWEPT

_SUBFOLDERS = "numerics-[0-9]*"


def keep_reportable(folder: Path, older: list[Path]) -> list[Path]:
    """List the finished ones of these runs in result folders inside `folder`, and return those. No run is touched."""
    finished = {path.resolve() for path in older if (path / OUTCOME_FILE).exists()}
    kept = {each: index for each in sorted(folder.glob(_SUBFOLDERS)) if (index := _index_if_sound(each))}

    def unlisted() -> list[Path]:
        listed = {(each / entry.path).resolve() for each, index in kept.items() for entry in index.runs}
        return [path for path in older if path.resolve() in finished - listed]

    def keep(index: Index) -> None:
        subfolder = next(path for path in _subfolders(folder, index.numerics_revision) if not path.exists())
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
    except DamagedIndex:
        home = folder.resolve().parent if folder.resolve().match(_SUBFOLDERS) and not run_folders(folder) else folder
        paths = run_folders(home, ("run",)) or run_folders(home)
        older = [path for path in paths if numerics_revision(path) == 1]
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


def _subfolders(folder: Path, revision: int) -> Iterator[Path]:
    yield folder / f"numerics-{revision}"
    yield from (folder / f"numerics-{revision}-{number}" for number in count(2))


def _index_if_sound(folder: Path) -> Index | None:
    with suppress(DamagedIndex):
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
            label, target = _label_and_target(folder / run["path"]) or (run["algorithm"], float(run["target"] or 0))
            point = {key: run[key] for key in keys if run[key] != NOT_SWEPT}
            entries.append(RunEntry(label, point, int(run["seed"]), target or None, run["path"], evidence))
        if not entries or len(entries) != summary["seeds"].astype(int).sum():
            return None
        labels = {written: entry.algorithm for written, entry in zip(runs["algorithm"], entries, strict=True)}
        first = folder / entries[0].path
        return Index(_kind(first), entries, labels[summary["baseline"][0]], numerics_revision(first))
    except (OSError, ValueError, KeyError):
        return None


def _index_of_each(paths: list[Path], folder: Path) -> Index:
    """Each run as a setting of its own, since nothing says which of them are seeds of one setting."""
    entries = []
    for path in paths:
        name, _, ending = path.name.rpartition("-seed")
        label, target = _label_and_target(path) or (name, None)
        seed = int(ending.partition("-")[0])
        relative = Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
        entries.append(RunEntry(label, {"folder": path.name}, seed, target, relative, {}))
    return Index(_kind(paths[0]), entries, None, min(map(numerics_revision, paths)))


def _label_and_target(run_folder: Path) -> tuple[str, float | None] | None:
    try:
        scenario = parse_yaml(read_text(run_folder / SCENARIO_FILE), SCENARIO_FILE).content
        return str(scenario["algorithms"][0]["label"]), scenario["target"]
    except (InputError, LookupError, TypeError):
        return None


def _kind(run_folder: Path) -> Kind:
    return "plan" if run_folder.parent.name == "plans" else "run"
