"""A figure with its data, the look that all figures share, and saving them."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context, rcParamsDefault
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from simfl.files import replacing

SMALL_PT = 8.0

# Okabe and Ito's colours, ordered so that neighbours differ in lightness too.
_COLOURS = ["#000000", "#E69F00", "#0072B2", "#CC79A7", "#009E73", "#D55E00", "#56B4E9"]
_MARKERS = "os^DvPX<>p*h"
_DASHES = ["-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2.2, 2.2))]
_LOOK = {
    # Both ship with matplotlib. The first suits papers set in Times, and embeds three times as fast.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 10,
    "axes.titlesize": 9.5,
    "axes.titlepad": 4,
    "axes.titley": 1.0,  # Otherwise each draw measures every tick to place the title.
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "text.parse_math": False,  # A label such as $x$ is text.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}


@dataclass(frozen=True, eq=False)
class Chart:
    name: str
    """Of its files. Never made from a label."""
    caption: str
    table: pd.DataFrame
    draw: Callable[[], Figure]


def line_style(number: int, **changes: Any) -> dict[str, Any]:
    """Colour, marker and dashes all differ, so that any one of them tells two lines apart."""
    choices: dict[str, Any] = {"color": _COLOURS, "marker": _MARKERS, "linestyle": _DASHES}
    return {name: options[number % len(options)] for name, options in choices.items()} | changes


def line_legend(styles: Mapping[str, dict[str, Any]]) -> dict[str, Line2D]:
    return {name: Line2D([], [], **style) for name, style in styles.items()}


@contextmanager
def drawn(chart: Chart) -> Iterator[Figure]:
    """The figure, the same whatever the user's matplotlibrc. Render it inside the block."""
    look: Any = {key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"} | _LOOK
    with rc_context(look), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield chart.draw()


def save(chart: Chart, folder: Path) -> bytes:
    """Write the PDF and the PNG, and return the PNG."""
    with drawn(chart) as figure:
        with replacing(folder / f"{chart.name}.pdf") as scratch:
            figure.savefig(scratch, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
        with replacing(folder / f"{chart.name}.png") as scratch:
            figure.savefig(scratch, format="png", dpi=200, metadata={"Software": None})
            return scratch.read_bytes()
