"""Writing a folder's tables and figures."""

from pathlib import Path

from simfl.files import write_text
from simfl.report.accuracy import draw_time_to_accuracy
from simfl.results.tables import Results, load_results


def write_report(folder: Path, target: float | None = None) -> Results:
    results = load_results(folder, target)
    write_text(folder / "runs.csv", results.runs.to_csv(index=False, lineterminator="\n"))
    write_text(folder / "summary.csv", results.summary.to_csv(index=False, lineterminator="\n"))
    write_text(folder / "devices.csv", results.devices.to_csv(index=False, lineterminator="\n"))
    draw_time_to_accuracy(results)
    return results
