"""`simfl check`."""

import json
from collections.abc import Iterable
from pathlib import Path

from simfl.checking.check import Check
from simfl.checking.planner import Comparison, Comparisons
from simfl.checking.writing import scenario_text
from simfl.console.printing import duration, print_table
from simfl.errors import InputError
from simfl.files import check_file_destination, write_new
from simfl.report.escaping import one_line
from simfl.scenario.document import Document


def check_scenario(document: Document, log: Path, out: Path | None, force: bool) -> None:
    log, out = log.expanduser(), out and out.expanduser()
    if out:
        if out.resolve() == log.resolve():
            raise InputError(f"{out} is the log itself. Choose another file with -o.")
        check_file_destination(out, force)
    check = Check(document, log)
    _print_comparisons(f"The scenario against {log}", check.group_names, check.comparisons)
    _print_lines(["Times are medians. A negative error means that the scenario is too fast.", *check.notes])
    if not out:
        print("To write the scenario corrected to these jobs, add -o FILE.")
        return
    corrected = check.correct()
    credit = f"# Corrected by simfl check to the jobs in {one_line(log.name)}.\n"
    write_new(out, scenario_text(corrected.document, out.parent) + credit, force)
    print()
    _print_comparisons("After correction", check.group_names, corrected.comparisons)
    _print_lines(corrected.notes)
    print(f"Wrote {out}, with {'these changes:' if corrected.edits else 'no change.'}")
    _print_lines(f"  {key}: " + json.dumps(value).replace('"', "") for key, value in corrected.edits.items())


def _print_comparisons(title: str, group_names: list[str], comparisons: Comparisons) -> None:
    rows = []
    for (group, phase), each in comparisons.items():
        times = [_time(each.measured_s), _time(each.predicted_s)]
        rows.append([one_line(group_names[group]), phase, each.job_count, *times, _error(each)])
    print_table(one_line(title), ["group", "phase", "jobs", "measured", "predicted", "error"], rows)


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if 0.9995 <= seconds < 10 else duration(seconds)


def _error(comparison: Comparison) -> str:
    return f"{comparison.error:+z.1%}" if comparison.measured_s or not comparison.predicted_s else "-"


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(one_line(line))
