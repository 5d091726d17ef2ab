"""A run's charts.json, which holds the charts that its parts declare."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from simfl.charts import Heatmap, PartChart, Trend
from simfl.files import write_json
from simfl.results.folder import CHARTS_FILE, is_intact, sealed

_UNDECLARED: list[PartChart] = [
    Trend(
        name="requests",
        caption="Request slots, rewards, and the weights of the server's mix (alpha) and the client's merge (beta).",
        panels={"request_slot": "Request slot", "reward": "Reward", "weight": "Server weight", "beta": "Merge weight"},
    ),
    Heatmap(
        name="frozen_layers",
        caption="The share of a job's steps for which each layer was frozen, by the time at which the job started.",
        column="frozen_after",
        value="frozen_share",
        share_left_of="steps",
        legend_title="Frozen for",
        shades=("never", "half", "all steps"),
    ),
]
"""Before runs had a charts.json, the report drew these for any run that had their columns."""


def write_charts(run_folder: Path, charts: Sequence[PartChart]) -> None:
    if charts:
        write_json(run_folder / CHARTS_FILE, sealed({"charts": [chart.model_dump(mode="json") for chart in charts]}))


def read_charts(run_folder: Path, part_columns: Collection[str]) -> list[PartChart]:
    """Raises `ValueError` if the file was cut or changed. `part_columns` are those that the run's parts added."""
    if not (run_folder / CHARTS_FILE).exists():
        return [chart for chart in _UNDECLARED if {*chart.columns} <= {*part_columns, "weight"}]
    content = json.loads((run_folder / CHARTS_FILE).read_bytes())
    if not (isinstance(content, dict) and is_intact(content)):
        raise ValueError("the checksum differs")
    return TypeAdapter(list[PartChart]).validate_python(content["charts"])
