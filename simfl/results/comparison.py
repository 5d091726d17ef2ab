"""Several result folders as one set of tables."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from simfl.errors import InputError
from simfl.results.folder import Index
from simfl.results.tables import Results, tabulate


def compare_results(folders: Sequence[Path], out: Path, target: float | None, baseline: str | None) -> Results:
    """Paths become relative to `out`. A label that folders share becomes "FOLDER: LABEL"."""
    indexes = {folder.resolve(): Index.read(folder) for folder in folders}
    if not indexes:
        raise InputError("name at least one result folder to compare.")
    if len({index.kind for index in indexes.values()}) > 1:
        raise InputError("a plan has no accuracy to compare with a run's. Name plans alone, or results alone.")
    parent = os.path.commonpath([folder.parent for folder in indexes])
    uses = Counter(label for index in indexes.values() for label in {entry.algorithm for entry in index.runs})
    baseline = next(iter(indexes.values())).baseline if baseline is None else baseline
    entries = []
    for folder, index in indexes.items():
        name = folder.relative_to(parent).as_posix()
        for entry in index.runs:
            label = f"{name}: {entry.algorithm}" if uses[entry.algorithm] > 1 else entry.algorithm
            if entry.algorithm == baseline:  # A shared label means the first folder's.
                baseline = label
            path = Path(os.path.relpath(folder / entry.path, out.resolve())).as_posix()
            entries.append(replace(entry, algorithm=label, path=path))
    return tabulate(out, entries, all(index.kind == "plan" for index in indexes.values()), target, baseline)
