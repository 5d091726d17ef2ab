"""The sheet of the columns that parts declare as trends. A trend's chart holds a few runs, and this holds them all."""

from dataclasses import replace
from functools import partial

import pandas as pd

from simfl.charts import Trend
from simfl.report.cells import MISSING, Columns, Row, Sheet, percent, sheet_of
from simfl.results.folder import UPDATES_FILE
from simfl.results.reading import Results
from simfl.results.settings import setting_name


def numbers(cells: pd.Series) -> "pd.Series[float]":
    """NaN stands for each cell that holds no number."""
    return pd.to_numeric(cells, errors="coerce").astype(float)


def logged_sheet(results: Results) -> Sheet | None:
    if results.is_plan:  # What a plan logs may be stand-ins for trained values.
        return None
    logged = _by_run(results)
    means = logged.groupby(["column", "setting"]).mean().dropna().to_dict("index")
    if not means:
        return None

    def cell(column: str, row: Row) -> str:
        if not (own := means.get((column, setting_name(row, results.swept_keys)))):
            return MISSING
        return f"{own['mean']:.3g}" + (f" ({percent(own['share'])})" if own["share"] < 1 else "")

    columns: Columns = {column: partial(cell, column) for column in logged["column"].unique()}
    notes = [
        "Columns of updates.csv, as means over a run's uploads and then over seeds.",
        "If only some uploads have a number there, brackets hold their share.",
    ]
    return replace(sheet_of(results, "What the jobs logged", columns, notes), is_worth_printing=False)


def _by_run(results: Results) -> pd.DataFrame:
    rows = []
    for run, record in results.each_run():
        if columns := [column for chart in record.charts if isinstance(chart, Trend) for column in chart.columns]:
            path = results.folder / run["path"] / UPDATES_FILE
            jobs = pd.read_csv(path, usecols=[*{"arrival_s", *columns}], low_memory=False)
            uploads, setting = jobs[jobs["arrival_s"].notna()], setting_name(run, results.swept_keys)
            values = {column: numbers(uploads[column]) for column in columns}
            rows += [(column, setting, own.mean(), own.notna().mean()) for column, own in values.items()]
    return pd.DataFrame(rows, columns=["column", "setting", "mean", "share"])
