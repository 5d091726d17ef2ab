"""One run's files, read once and boiled down, so that a large study fits in memory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from simfl.errors import InputError, describe
from simfl.files import content_digest
from simfl.results.continual import measures
from simfl.results.folder import CURVE_FILE, OUTCOME_FILE, TASKS_FILE, UPDATES_FILE, read_outcome
from simfl.results.jobs import JobStatistics, read_jobs, spent_by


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

    @classmethod
    def read(cls, run_folder: Path) -> Self:
        outcome = read_outcome(run_folder) or {"status": "unfinished"}
        if "end_s" not in outcome:
            return cls(outcome)
        try:
            jobs, curve = read_jobs(run_folder / UPDATES_FILE), None
            if (run_folder / CURVE_FILE).exists():
                curve = pd.read_csv(run_folder / CURVE_FILE, usecols=["time_s", "accuracy"], dtype="float64")
                if curve.empty:
                    raise ValueError(f"{CURVE_FILE} has no rows")
                curve = curve.assign(**spent_by(jobs, curve["time_s"]))
            statistics = JobStatistics.of(jobs)
            continual = measures(pd.read_csv(run_folder / TASKS_FILE), outcome) if "tasks" in outcome else {}
        except (ValueError, KeyError, TypeError) as error:
            fix = f"Delete its {OUTCOME_FILE}, and run the scenario again."
            raise InputError(f"a table in {run_folder} is damaged ({describe(error)}). {fix}") from None
        family = outcome.get("family")
        fingerprint = (family, content_digest(run_folder / UPDATES_FILE)) if family else None
        return cls(outcome, statistics, curve, fingerprint, continual)
