"""The command `simfl tune`."""

import shlex
from importlib.util import find_spec
from pathlib import Path

from simfl.console.printing import duration, print_table
from simfl.console.progress import showing_progress
from simfl.errors import InputError
from simfl.report.escaping import one_line
from simfl.results.settings import cell
from simfl.runner.options import Options
from simfl.scenario.document import Document


def tune_scenario(document: Document, folder: Path, study_folder: Path, options: Options) -> None:
    if not find_spec("optuna"):
        raise InputError("`simfl tune` needs the tune extra. Install it with: pip install optuna")
    from simfl.tuning.tuner import TRIALS_FILE, TUNED_FILE, Tuner

    with showing_progress() as progress:
        (tuner := Tuner(document, folder, options, progress)).run()
    metric, target, rows = tuner.goal.metric, tuner.goal.target, []
    for entrant in tuner.entrants:
        verdict, unfit = entrant.best.verdict, [each.verdict.status for each in entrant.trials]
        score = (
            "not reached" if verdict.status != "done" else (metric.text if target is None else duration)(verdict.score)
        )
        bad = ", ".join(f"{unfit.count(status)} {status}" for status in sorted(set(unfit) - {"done"}))
        values = ", ".join(f"{key}={cell(value)}" for key, value in entrant.best.values.items())
        rows.append([one_line(entrant.label), one_line(values), score, bad or "none"])
    heading = f"final {metric.title}" if target is None else f"time to {metric.text(target)} {metric.title}"
    title = f"The best of {len(tuner.entrants[0].trials)} trials each"
    print_table(title, ["algorithm", "values", heading, "bad trials"], rows)
    print("The best of many trials is partly luck, so these scores are not for reporting.")
    for entrant in tuner.entrants:
        for doubt in entrant.doubts():
            print(f"Warning: {one_line(doubt)}")
    command = shlex.join(["simfl", "run", str(folder / TUNED_FILE), "-o", str(study_folder)])
    print(f"All trials are in {folder / TRIALS_FILE}. Now: {command}")
