"""summary.md, summary.tex and report.html, from the templates beside this file."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from simfl.report.escaping import latex, markdown
from simfl.report.figures.chart import Chart
from simfl.report.sheets import summary_sheets
from simfl.report.trust import trust_sheet
from simfl.results.settings import setting_name
from simfl.results.tables import Results

DOCUMENTS = ["summary.md", "summary.tex", "report.html"]


def render_documents(results: Results, pictures: Sequence[tuple[Chart, bytes]], trace_note: str) -> dict[str, str]:
    """The text of each file. `pictures` pairs each chart with its PNG."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"markdown": markdown, "latex": latex}
    unwell = results.runs[(results.runs["status"] != "done") | results.runs["diverged"]].to_dict("records")
    values = {
        "results": results,
        "sheets": summary_sheets(results),
        "paper_sheets": summary_sheets(results, for_paper=True),
        "pictures": [(chart, b64encode(png).decode()) for chart, png in pictures],
        "troubles": [_trouble_row(results, run) for run in unwell],
        "trust": trust_sheet(results),
        "trace_note": trace_note,
    }
    return {name: environment.get_template(f"{name}.jinja").render(values) for name in DOCUMENTS}


def _trouble_row(results: Results, run: dict[Any, Any]) -> list[object]:
    troubles = {} if run["status"] == "done" else {run["status"]: run["cause"]}
    if run["diverged"]:
        troubles["diverged"] = results.records[run["path"]].divergence
    status, cause = ", ".join(troubles), "; ".join(troubles.values())
    return [setting_name(run, results.swept_keys), run["seed"], status, cause, run["path"]]
