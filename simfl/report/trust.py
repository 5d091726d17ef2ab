"""How far the clock can be trusted, for a study's model on its boards."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from simfl.report.escaping import one_line
from simfl.report.sheets import MISSING, Sheet
from simfl.results.tables import Results

_HEADERS = ["device", "evidence", "software", "loading", "batch", "step (s)", "80% interval (s)", "span"]


def trust_sheet(results: Results) -> Sheet:
    """One row for each way in which a board is used. Where settings differ, it has the range over them."""
    steps, rows = results.clock, []
    for device, evidence in results.devices.to_numpy():
        uses = steps[steps["device"] == device].groupby(["software", "loading"], sort=False)
        cells = [[software or MISSING, loading or MISSING, *_figures(own)] for (software, loading), own in uses]
        rows += [[one_line(device), evidence, *each] for each in cells or [[MISSING] * (len(_HEADERS) - 2)]]
    return Sheet("What the step times rest on", _HEADERS, rows, [one_line(note) for note in _notes(results, steps)])


def _figures(steps: pd.DataFrame) -> list[str]:
    return [
        _range(steps["batch_size"].min(), steps["batch_size"].max(), "d"),
        _range(steps["step_s"].min(), steps["step_s"].max()),
        _range(steps["step_low_s"].min(), steps["step_high_s"].max()),
        f"{(steps['step_high_s'] / steps['step_low_s']).max():.1f} times",
    ]


def _range(least: float, most: float, style: str = ".3g") -> str:
    return " to ".join(dict.fromkeys([format(least, style), format(most, style)]))


def _notes(results: Results, steps: pd.DataFrame) -> Iterator[str]:
    if any(record.jobs and "clock" not in record.outcome for record in results.records.values()):
        yield "Runs of an older simfl have no interval. Its shipped boards ran small models several times too fast."
    if steps.empty:
        return
    yield "A plain step of this model, with no slowdown. The interval leaves out doubt about links and overheads."
    is_drawn = steps["drawn_factor"].notna()
    if not is_drawn.all():
        yield "Intervals over seeds leave out this doubt too, unless the scenario has 'clock: uncertain'."
    if is_drawn.any():
        yield "Under 'clock: uncertain' each seed drew its boards' speeds, so the seeds' spread includes this doubt."
        if steps.loc[is_drawn, "seed"].nunique() == 1:
            yield "With one seed, the times are a single draw. Add seeds, or use 'clock: nominal'."
    devices_by_caveat: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for device, caveats in zip(steps["device"], steps["caveats"], strict=True):
        for caveat in caveats:
            devices_by_caveat[caveat][device] = None
    for caveat, devices in devices_by_caveat.items():
        yield f"{', '.join(devices)}: {caveat}"
