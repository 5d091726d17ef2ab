"""How the classes are shared out among the clients."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simfl.report.figures.chart import Chart
from simfl.report.figures.layout import Layout
from simfl.results.folder import LABELS_FILE
from simfl.results.reading import Results

_MOST_SHOWN = 200


def label_split(results: Results) -> Chart | None:
    for run, record in results.each_run():
        if record.jobs and (path := results.folder / run["path"] / LABELS_FILE).exists():
            table, note = pd.read_csv(path), f"{results.run_name(run)}."
            for column, plural in [("client", "clients"), ("label", "classes")]:
                every = np.unique(table[column])
                if len(every) > _MOST_SHOWN:
                    table = table[table[column].isin(every[np.linspace(0, len(every) - 1, _MOST_SHOWN).astype(int)])]
                    note += f" {_MOST_SHOWN} of {len(every)} {plural}."
            caption = "Each client's training samples of each class, in the first run."
            return Chart("label_split", caption, table, partial(_draw, table, note))
    return None


def _draw(table: pd.DataFrame, note: str) -> Figure:
    counts = table.pivot(index="label", columns="client", values="samples").fillna(0)
    figure, [axes] = Layout("Client", "Class", note=note, panel_in=1.5, right_in=0.8).build([""])
    image = axes.imshow(counts, cmap="Blues", vmin=0, aspect="auto", interpolation="none")
    for axis, names in [(axes.xaxis, counts.columns), (axes.yaxis, counts.index)]:
        ticks = MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(0, max(len(names) - 1, 1))
        shown = [int(tick) for tick in ticks if 0 <= tick < len(names)]
        axis.set_ticks(shown, [str(names[tick]) for tick in shown])
    box = axes.get_position()
    scale = figure.add_axes((box.x1 + 0.02, box.y0, 0.025, box.height))
    figure.colorbar(image, scale, label="Samples", ticks=MaxNLocator(4, integer=True))
    return figure
