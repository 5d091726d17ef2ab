"""Writing the tables and figures of a folder, or of a comparison of folders."""

import json
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from simfl.errors import InputError
from simfl.files import check_folder_destination, write_bytes, write_json, write_text
from simfl.report.answer import answer
from simfl.report.escaping import breakable_latex, csv_text, latex, markdown
from simfl.report.overview import overview
from simfl.report.paper import paper_table
from simfl.report.pictures import Illustrator, Picture, pictures_of
from simfl.report.samples import TRACE_FILE, sample_runs, trace_note, trace_text
from simfl.report.sheets import summary_sheets, trust_sheet
from simfl.report.view import Display, View
from simfl.results.folder import SCENARIO_FILE, is_result_folder, locked
from simfl.results.gains import WHOLE_FLEET
from simfl.results.reading import Results, compare_results, load_results
from simfl.results.settings import setting_name

MANIFEST_FILE = "report.json"
"""The files that the last report wrote. No others are ever deleted."""
_DOCUMENTS = ["summary.md", "summary.tex", "report.html", "tables/details.tex"]
_SUBFOLDERS = ("figures", "tables")
_AT_THE_TOP = {
    *("time_to_target", "time_to_accuracy", "accuracy_by_bytes", "accuracy_by_energy", "accuracy_matrix", "forgetting"),
    *("staleness_by_device", "timeline", "time_split", "frozen_layers", "requests", "label_split"),
}
"""The figures of simfl 0.1, whose paths scripts rely on. All others lie in figures/."""


def write_report(
    folder: Path,
    target: float | None = None,
    baseline: str | None = None,
    metric: str | None = None,
    display: Display | None = None,
    illustrator: Illustrator = pictures_of,
    final_evaluations: int | None = None,
) -> Results:
    """The caller holds the folder's lock."""
    results = load_results(folder, target, baseline, metric, final_evaluations)
    _write(View(results, display), illustrator)
    return results


def write_comparison(
    folders: Sequence[Path],
    out: Path,
    target: float | None = None,
    baseline: str | None = None,
    metric: str | None = None,
    display: Display | None = None,
    final_evaluations: int | None = None,
) -> Results:
    """Report on several folders as one, into `out`. They are only read; this takes the lock of `out`."""
    check_folder_destination(out)
    if is_result_folder(out) or ((out / SCENARIO_FILE).exists() and is_result_folder(out / "../..")):
        raise InputError(f"{out} holds results, and a comparison would replace their files. Use another -o.")
    results = compare_results(folders, out, target, baseline, metric, final_evaluations)
    view = View(results, display)
    with locked(out):
        _write(view, pictures_of, is_guest=True)
    return results


def _write(view: View, illustrator: Illustrator, is_guest: bool = False) -> None:
    results, folder, samples = view.results, view.results.folder, sample_runs(view)
    pictures = {each.name if each.name in _AT_THE_TOP else f"figures/{each.name}": each for each in illustrator(view)}
    tables = {"runs": results.runs, "summary": results.summary, "devices": results.devices}
    tables |= {"shut_out": results.shut_out, "groups": results.groups}
    if len(gains := results.sensitivity):
        tables["sensitivity"] = gains[gains["group"] != WHOLE_FLEET]
    texts = {f"{stem}.csv": csv_text(table) for stem, table in tables.items()}
    texts |= {f"{stem}.csv": picture.csv for stem, picture in pictures.items()}
    texts |= {TRACE_FILE: trace_text(samples)} if samples else {}
    images: dict[str, bytes] = {}
    for stem, picture in pictures.items():
        images |= {f"{stem}.png": picture.png, f"{stem}.pdf": picture.pdf}
    _claim(folder, [*texts, *images, *_DOCUMENTS], is_guest)
    for name, text in texts.items():
        write_text(folder / name, text)
    for name, content in images.items():
        write_bytes(folder / name, content)
    for name, text in _documents(view, pictures, trace_note(samples)).items():
        write_text(folder / name, text)


def _claim(folder: Path, names: list[str], is_guest: bool) -> None:
    """Remove what only an earlier report wrote. In a folder that is not simfl's, spare other people's files."""
    try:
        earlier = set(json.loads((folder / MANIFEST_FILE).read_bytes())["simfl_files"]) | {MANIFEST_FILE}
    except (OSError, ValueError, KeyError, TypeError):
        earlier = set()
    places = [folder, *(folder / name for name in _SUBFOLDERS)]
    for place in places:
        check_folder_destination(place)
    present = {path.relative_to(folder).as_posix() for place in places for path in place.glob("*") if path.is_file()}
    if is_guest and (clashes := sorted(present.intersection([*names, MANIFEST_FILE]) - earlier)):
        raise InputError(f"{folder} holds a {clashes[0]} that no comparison wrote. Use another -o.")
    for name in (present & earlier).difference([*names, MANIFEST_FILE]):
        (folder / name).unlink()
    for place in {(folder / name).parent for name in names}:
        place.mkdir(exist_ok=True)
    write_json(folder / MANIFEST_FILE, {"simfl_files": names})


def _documents(view: View, pictures: Mapping[str, Picture], trace: str) -> dict[str, str]:
    """The text of each document, from the templates beside this file. Pictures are by their paths."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"markdown": markdown, "latex": latex, "breakable_latex": breakable_latex}
    values = {
        "results": (results := view.results),
        "overview": overview(view),
        "answer": answer(view),
        "table": paper_table(view),
        "sheets": summary_sheets(view),
        "pictures": [(stem, each, b64encode(each.png).decode()) for stem, each in pictures.items()],
        "troubles": [*_trouble_rows(results)],
        "trust": trust_sheet(results),
        "trace_note": trace,
    }
    return {name: environment.get_template(f"{Path(name).name}.jinja").render(values) for name in _DOCUMENTS}


def _trouble_rows(results: Results) -> Iterator[list[object]]:
    for run, record in results.each_run():
        troubles = {} if run["status"] == "done" else {run["status"]: run["cause"]}
        if troubles := troubles | ({"diverged": record.divergence} if record.divergence else {}):
            status, cause = ", ".join(troubles), "; ".join(troubles.values())
            yield [setting_name(run, results.swept_keys), run["seed"], status, cause, run["path"]]
