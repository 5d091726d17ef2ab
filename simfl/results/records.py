"""One run's files, read once and boiled down, so that a large study fits in memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from simfl.charts import PartChart
from simfl.errors import InputError, describe
from simfl.files import content_digest
from simfl.results.continual import measures
from simfl.results.divergence import why_diverged
from simfl.results.folder import CURVE_FILE, OUTCOME_FILE, TASKS_FILE, UPDATES_FILE
from simfl.results.jobs import JobStatistics, read_jobs, spent_by
from simfl.results.outcome import DamagedRun, numerics_revision, read_outcome
from simfl.results.part_charts import read_charts
from simfl.results.totals import check_totals


@dataclass(frozen=True, eq=False)
class RunRecord:
    outcome: dict[str, Any]
    jobs: JobStatistics | None = None
    """None if the run failed or is unfinished."""
    curve: pd.DataFrame | None = None
    """The evaluations, with the `bytes` and `energy_j` spent by then. None for a plan, too."""
    fingerprint: tuple[str, str] | None = None
    """Equal for runs that came out identical."""
    continual: dict[str, float] = field(default_factory=dict)
    """The measures of a run with task streams."""
    divergence: str = ""
    """The signs of it in words, if the run diverged."""
    charts: list[PartChart] = field(default_factory=list)
    """The charts that its parts declared."""

    @classmethod
    def read(cls, run_folder: Path) -> Self:
        outcome = read_outcome(run_folder) or {"status": "unfinished"}
        if outcome["status"] in ("failed", "unfinished"):
            return cls(outcome)
        try:
            if "checksums" not in outcome:
                check_totals(run_folder, outcome)
            jobs, curve = read_jobs(run_folder / UPDATES_FILE), None
            if (run_folder / CURVE_FILE).exists():
                curve = pd.read_csv(run_folder / CURVE_FILE, usecols=["time_s", "accuracy"], dtype="float64")
                curve = curve.assign(**spent_by(jobs, curve["time_s"]))
            statistics = JobStatistics.of(jobs)
            continual = measures(pd.read_csv(run_folder / TASKS_FILE), outcome) if "tasks" in outcome else {}
            divergence = why_diverged(run_folder, outcome)
        except DamagedRun:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedRun(run_folder, f"a table cannot be read ({describe(error)})") from None
        family = outcome.get("family")
        return cls(
            outcome=outcome,
            jobs=statistics,
            curve=curve,
            fingerprint=(family, content_digest(run_folder / UPDATES_FILE)) if family else None,
            continual=continual,
            divergence=divergence,
            charts=read_charts(run_folder, outcome.get("columns", [])),
        )


def read_records(folder: Path, paths: Iterable[str]) -> dict[str, RunRecord]:
    """By their paths from `folder`. All damaged runs are refused at once, so that one repair is enough."""
    records, damaged = {}, []
    for path in paths:
        try:
            # Resolved, because the paths of a comparison climb out of a folder that may not exist yet.
            records[path] = RunRecord.read((folder / path).resolve())
        except DamagedRun as damage:
            damaged.append(damage)
    if not damaged:
        return records
    if any(numerics_revision(damage.run_folder) == 1 for damage in damaged):
        repair = "This simfl cannot repeat the runs of simfl 0.1, so restore the files from a copy."
    else:
        repair = "Repeat the command that made the folder: it does only the damaged runs again."
    give_up = f"Or delete a damaged run's {OUTCOME_FILE}, and it counts as unfinished."
    raise InputError("\n".join([*map(str, damaged), f"{repair} {give_up}"]))
