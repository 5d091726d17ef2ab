"""Writing the tables and figures of a folder, or of a comparison of folders."""

import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from simfl.errors import InputError
from simfl.files import check_folder_destination, write_json, write_text
from simfl.report.escaping import csv_text, latex, markdown
from simfl.report.samples import TRACE_FILE, sample_runs, trace_note, trace_text
from simfl.report.sheets import summary_sheets, trust_sheet
from simfl.results.folder import SCENARIO_FILE, is_result_folder, locked
from simfl.results.reading import Results, compare_results, load_results
from simfl.results.settings import setting_name

if TYPE_CHECKING:
    from simfl.report.figures.chart import Chart

MANIFEST_FILE = "report.json"
"""The files that the last report wrote. No others are ever deleted."""
_DOCUMENTS = ["summary.md", "summary.tex", "report.html"]


def write_report(
    folder: Path, target: float | None = None, baseline: str | None = None, metric: str | None = None
) -> Results:
    """The caller holds the folder's lock."""
    results = load_results(folder, target, baseline, metric)
    _write(results)
    return results


def write_comparison(
    folders: Sequence[Path],
    out: Path,
    target: float | None = None,
    baseline: str | None = None,
    metric: str | None = None,
) -> Results:
    """Report on several folders as one, into `out`. They are only read; this takes the lock of `out`."""
    check_folder_destination(out)
    if is_result_folder(out) or ((out / SCENARIO_FILE).exists() and is_result_folder(out / "../..")):
        raise InputError(f"{out} holds results, and a comparison would replace their files. Use another -o.")
    results = compare_results(folders, out, target, baseline, metric)
    with locked(out):
        _write(results, is_guest=True)
    return results


def _write(results: Results, is_guest: bool = False) -> None:
    # Imported late: matplotlib takes half a second, which a wrong scenario need not wait for.
    from simfl.report.figures import all_charts
    from simfl.report.figures.chart import save

    folder, samples, charts = results.folder, sample_runs(results), all_charts(results)
    tables = {"runs": results.runs, "summary": results.summary, "devices": results.devices}
    tables |= {"shut_out": results.shut_out, "groups": results.groups} | {chart.name: chart.table for chart in charts}
    texts = {f"{name}.csv": csv_text(table) for name, table in tables.items()}
    texts |= {TRACE_FILE: trace_text(samples)} if samples else {}
    images = [f"{chart.name}.{suffix}" for chart in charts for suffix in ("png", "pdf")]
    _claim(folder, [*texts, *images, *_DOCUMENTS], is_guest)
    for name, text in texts.items():
        write_text(folder / name, text)
    pictures = [(chart, save(chart, folder)) for chart in charts]
    for name, text in _documents(results, pictures, trace_note(samples)).items():
        write_text(folder / name, text)


def _claim(folder: Path, names: list[str], is_guest: bool) -> None:
    """Remove what only an earlier report wrote. In a folder that is not simfl's, spare other people's files."""
    try:
        earlier = set(json.loads((folder / MANIFEST_FILE).read_bytes())["simfl_files"]) | {MANIFEST_FILE}
    except (OSError, ValueError, KeyError, TypeError):
        earlier = set()
    present = {path.name for path in folder.iterdir() if path.is_file()}
    if is_guest and (clashes := sorted(present.intersection([*names, MANIFEST_FILE]) - earlier)):
        raise InputError(f"{folder} holds a {clashes[0]} that no comparison wrote. Use another -o.")
    for name in (present & earlier).difference([*names, MANIFEST_FILE]):
        (folder / name).unlink()
    write_json(folder / MANIFEST_FILE, {"simfl_files": names})


def _documents(results: Results, pictures: Sequence[tuple["Chart", bytes]], trace: str) -> dict[str, str]:
    """The text of each document, from the templates beside this file. `pictures` pairs each chart with its PNG."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"markdown": markdown, "latex": latex}
    values = {
        "results": results,
        "sheets": summary_sheets(results),
        "paper_sheets": summary_sheets(results, for_paper=True),
        "pictures": [(chart, b64encode(png).decode()) for chart, png in pictures],
        "troubles": [*_trouble_rows(results)],
        "trust": trust_sheet(results),
        "trace_note": trace,
    }
    return {name: environment.get_template(f"{name}.jinja").render(values) for name in _DOCUMENTS}


def _trouble_rows(results: Results) -> Iterator[list[object]]:
    for run, record in results.each_run():
        troubles = {} if run["status"] == "done" else {run["status"]: run["cause"]}
        if troubles := troubles | ({"diverged": record.divergence} if record.divergence else {}):
            status, cause = ", ".join(troubles), "; ".join(troubles.values())
            yield [setting_name(run, results.swept_keys), run["seed"], status, cause, run["path"]]
