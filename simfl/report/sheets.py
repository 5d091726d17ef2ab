"""The summary as people read it, with its warnings. The terminal, Markdown, LaTeX and HTML all show these cells."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from simfl.report.escaping import one_line
from simfl.report.units import ENERGY, TIME, Unit, unit_for
from simfl.results.reading import Results
from simfl.results.records import MEASURES
from simfl.results.settings import setting_name, short_names

_MOST_NAMES = 6


def divergence_note(results: Results) -> str:
    diverged = results.runs[results.runs["diverged"]].to_dict("records")
    if not diverged:
        return ""
    names = _listed(dict.fromkeys(setting_name(run, results.swept_keys) for run in diverged))
    return f"{len(diverged)} of {len(results.runs)} runs diverged: {names}."


def early_stop_note(results: Results) -> str:
    """Under `at_target`, a higher target may be missed only because the run did not go on."""
    runs = results.runs
    count = ((runs["cause"] == "target") & runs["time_to_target_s"].isna()).sum()
    return f"Stopped at a lower target, and might have reached this one: {count} of {len(runs)} runs." if count else ""


def clock_notes(results: Results) -> Iterator[str]:
    steps = results.clock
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


def warnings(results: Results, with_inputs: bool = True) -> list[str]:
    """Each distinct one once, with the algorithms that it concerns unless it concerns all.

    Those on the inputs (the data, the model and the parts) are advice to the author, and not for a paper's readers.
    """
    paths_by_sentence: defaultdict[str, set[str]] = defaultdict(set)
    for run, record in results.each_run():
        path, target, outcome = run["path"], run["target"], record.outcome
        for sentence in outcome.get("warnings", []) if with_inputs else []:
            paths_by_sentence[sentence].add(path)
        if target <= (share := outcome.get("commonest_class_share") or 0):
            sentence = f"Always answering the commonest class scores {share:.1%}, which meets the target of "
            paths_by_sentence[f"{sentence}{target:.1%}."].add(path)
    found = [f"Warning{_concerned(results, paths)}: {sentence}" for sentence, paths in paths_by_sentence.items()]
    if note := divergence_note(results):
        advice = "Their test loss exploded, or uploads were not finite, so their accuracies mean little."
        found.insert(0, f"Warning: {note} {advice} Try a lower train.lr, or train.clip_norm.")
    return found


def _concerned(results: Results, paths: set[str]) -> str:
    """A label stands for all its settings, unless the warning spares some of them."""
    runs = [run for run, record in results.each_run() if record.jobs or run["path"] in paths]
    spared = {run["algorithm"] for run in runs if run["path"] not in paths}
    names = dict.fromkeys(
        setting_name(run, results.swept_keys if run["algorithm"] in spared else [])
        for run in runs
        if run["path"] in paths
    )
    return f" ({_listed(names)})" if spared else ""


def _listed(names: Collection[str]) -> str:
    more = f"; and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return "; ".join(list(names)[:_MOST_NAMES]) + more


_Row = Mapping[Any, Any]
_Columns = dict[str, Callable[[_Row], str]]
MISSING = "-"
_TRUST_HEADERS = ["device", "evidence", "software", "loading", "batch", "step (s)", "80% interval (s)", "span"]


@dataclass(frozen=True)
class Sheet:
    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str]
    warnings: list[str] = field(default_factory=list)


def summary_sheets(results: Results, for_paper: bool = False) -> list[Sheet]:
    """The first has the warnings, and the last is the one on staleness."""
    first = _plan_sheet(results) if results.is_plan else _time_sheet(results)
    tasks = [_tasks_sheet(results)] if MEASURES[0] in results.summary else []
    shown = warnings(results, with_inputs=not for_paper)
    notes = [
        one_line(f"{label} has its own {' and '.join(keys)}, whatever the swept value in its rows.")
        for label, keys in results.overridden.items()
    ]
    return [
        replace(first, notes=first.notes + notes, warnings=[*map(one_line, shown)]),
        *tasks,
        _staleness_sheet(results),
    ]


def trust_sheet(results: Results) -> Sheet:
    """How far the clock can be trusted: a row for each way in which a board is used, with the range over settings."""
    steps, rows = results.clock, []
    for device, evidence in results.devices.to_numpy():
        uses = steps[steps["device"] == device].groupby(["software", "loading"], sort=False)
        cells = [[software or MISSING, loading or MISSING, *_step_cells(own)] for (software, loading), own in uses]
        rows += [[one_line(device), evidence, *each] for each in cells or [[MISSING] * (len(_TRUST_HEADERS) - 2)]]
    return Sheet("What the step times rest on", _TRUST_HEADERS, rows, [*map(one_line, clock_notes(results))])


def _time_sheet(results: Results) -> Sheet:
    summary = results.summary
    unit = unit_for(results.runs["time_to_target_s"], TIME)
    targets = summary["target"].dropna().unique()
    columns: _Columns = {"seeds": lambda row: str(row["seeds"])}
    notes = ["Means over seeds, with 95% intervals in brackets." if summary["seeds"].max() > 1 else "One seed."]
    if len(targets):
        columns = {
            "target": lambda row: percent(row["target"]) if len(targets) > 1 else MISSING,
            "reached": lambda row: f"{row['reached']} of {row['seeds']}" if row["target"] > 0 else MISSING,
            f"time ({unit.name})": lambda row: _time(row, "time_to_target", unit),
            f"sustained ({unit.name})": lambda row: _time(row, "sustained_time_to_target", unit),
        }
        if (summary["sustained"] < summary["seeds"]).any():
            notes.append("A mean time needs every seed; otherwise the median counts the others as infinitely late.")
        if note := early_stop_note(results):
            notes.append(note)
        if summary["algorithm"].nunique() > 1:
            columns["speed-up"] = lambda row: _speedup(row) if row["algorithm"] != results.baseline else "baseline"
            columns["faster in"] = lambda row: _wins(row) if row["algorithm"] != results.baseline else MISSING
            notes.append(f"Speed-ups are against {results.baseline}, paired by seed.")
    columns["final accuracy"] = lambda row: percent(row["final_accuracy"])
    energy_column, energy_note = _fleet_energy(results)
    columns |= energy_column | {"trouble": _troubles(results)}
    notes += energy_note
    goal = f"{100 * targets[0]:g}% accuracy" if len(targets) == 1 else "the target"
    return _sheet(results, f"Simulated time to {goal}" if len(targets) else "Accuracy", columns, notes)


def _plan_sheet(results: Results) -> Sheet:
    summary = results.summary
    unit = unit_for(summary["end_s"], TIME)
    energy_column, energy_note = _fleet_energy(results)
    columns: _Columns = {
        f"time ({unit.name})": lambda row: _number(row["end_s"] / unit.size),
        "versions": lambda row: _count(row["versions"]),
        "applied": lambda row: _count(row["applied"]),
        **energy_column,
        "timing": lambda row: "approximate" if row["approximate"] else "exact" if row["end_s"] >= 0 else MISSING,
        "trouble": _troubles(results),
    }
    notes = ["Means over seeds, in simulated time. Exact: a run has these very jobs, if its uploads are finite."]
    if summary["approximate"].any():
        notes.append(
            "Approximate: the timing depends on trained values, so a run will differ. "
            "That is so with at_target, and with parts that act on the loss."
        )
    return _sheet(results, "Plan", columns, [*notes, *energy_note])


def _fleet_energy(results: Results) -> tuple[_Columns, list[str]]:
    energies_j = results.summary["fleet_energy_j"]
    unit = unit_for(energies_j, ENERGY)
    column: _Columns = {f"energy ({unit.name})": lambda row: _number(row["fleet_energy_j"] / unit.size)}
    note = "Energy is the whole fleet's until the run stops, with idle boards and radios."
    return column, [note] if energies_j.notna().any() else []


def _tasks_sheet(results: Results) -> Sheet:
    unit = unit_for(results.summary["end_s"], TIME)
    columns: _Columns = {
        name.replace("final_mean", "accuracy").replace("_", " "): partial(_percent_with_interval, name)
        for name in MEASURES
    }
    columns[f"time ({unit.name})"] = lambda row: _number(row["end_s"] / unit.size)
    columns["moved (MB)"] = lambda row: _number((row["bytes_down"] + row["bytes_up"]) / 1e6)
    columns["trouble"] = _troubles(results)
    notes = [
        "After the last task, with the task known and unknown. Forgetting is the best earlier accuracy less the last."
    ]
    if results.runs[MEASURES[0]].hasnans:
        notes.append("They are missing where a run ended before every client had finished its tasks.")
    return _sheet(results, "Task streams", columns, notes)


def _staleness_sheet(results: Results) -> Sheet:
    has_lost = (results.runs["offline_time_share"] > 0).any()
    columns: _Columns = {
        "mean": lambda row: _count(row["staleness_mean"]),
        "median": lambda row: _count(row["staleness_median"]),
        "95%": lambda row: _count(row["staleness_p95"]),
        "max": lambda row: _count(row["staleness_max"]),
        "wasted updates": lambda row: percent(row["wasted_update_share"]),
        "wasted time": lambda row: percent(row["wasted_time_share"]),
        "lost offline": lambda row: percent(row["offline_time_share"]) if has_lost else MISSING,
        "clients shut out": lambda row: _count(row["shut_out_clients"]),
        "devices shut out": lambda row: row["shut_out_devices"] or MISSING,
        "identical to": lambda row: _twin(row["identical_to"], results.swept_keys),
    }
    notes = [
        "Staleness is over all uploads. "
        "Wasted: held, dropped, cancelled, restarted, not finite or interrupted with no step done.",
        "Shut out: uploaded or had a job wasted, but never had an update applied.",
    ]
    if has_lost:
        notes.append("Lost offline: the time of jobs whose client went offline, which is not part of the wasted time.")
    return _sheet(results, "Staleness, and what is wasted", columns, notes)


def _sheet(results: Results, title: str, columns: _Columns, notes: list[str]) -> Sheet:
    """Columns with nothing to say are left out."""
    rows = results.summary.to_dict("records")
    filled = [(header, [show(row) for row in rows]) for header, show in columns.items()]
    names = short_names(results.setting_keys)
    shown = [(names[key], [row[key] for row in rows]) for key in results.setting_keys]
    shown += [(header, cells) for header, cells in filled if set(cells) != {MISSING}]
    lines = [[one_line(cells[line]) for _, cells in shown] for line in range(len(rows))]
    return Sheet(title, [one_line(header) for header, _ in shown], lines, [one_line(note) for note in notes])


def _time(row: _Row, stem: str, unit: Unit) -> str:
    mean, low, high, median = (row[f"{stem}{part}_s"] / unit.size for part in ("", "_low", "_high", "_median"))
    if math.isnan(mean):
        return f"median {_number(median)}" if math.isfinite(median) else MISSING
    return _number(mean) + ("" if math.isnan(low) else f" [{_number(low)}, {_number(high)}]")


def _speedup(row: _Row) -> str:
    if math.isnan(row["speedup"]):
        return MISSING
    interval = f" [{row['speedup_low']:.2f}, {row['speedup_high']:.2f}]"
    return f"{row['speedup']:.2f}" + ("" if math.isnan(row["speedup_low"]) else interval)


def _wins(row: _Row) -> str:
    return f"{row['faster']} of {row['paired']}" if row["paired"] else MISSING


def _troubles(results: Results) -> Callable[[_Row], str]:
    """Each run is counted once, also if it both stalled and diverged."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for run in results.runs.to_dict("records"):
        kinds = [run["status"]] * (run["status"] != "done") + ["diverged"] * bool(run["diverged"])
        if kinds:
            counts[setting_name(run, results.swept_keys)][" and ".join(kinds)] += 1

    def cell(row: _Row) -> str:
        own = counts[setting_name(row, results.swept_keys)]
        return ", ".join(f"{count} {kind}" for kind, count in sorted(own.items())) or MISSING

    return cell


def _twin(name: str, swept_keys: list[str]) -> str:
    """Without the keys, which the table's own headers give."""
    for key in swept_keys:
        name = name.replace(f", {key}=", ", ")
    return name or MISSING


def _number(value: float) -> str:
    if math.isnan(value):
        return MISSING
    return f"{value:.0f}" if value >= 100 or value == 0 else f"{value:.1f}" if value >= 10 else f"{value:#.3g}"


def _count(value: float) -> str:
    return MISSING if math.isnan(value) else f"{value:.1f}".removesuffix(".0")


def _percent_with_interval(name: str, row: _Row) -> str:
    low, high = 100 * row[f"{name}_low"], 100 * row[f"{name}_high"]
    return percent(row[name]) + ("" if math.isnan(low) else f" [{low:.1f}, {high:.1f}]")


def percent(fraction: float | None) -> str:
    return MISSING if fraction is None or math.isnan(fraction) else f"{fraction:.1%}"


def _step_cells(steps: pd.DataFrame) -> list[str]:
    return [
        _range(steps["batch_size"].min(), steps["batch_size"].max(), "d"),
        _range(steps["step_s"].min(), steps["step_s"].max()),
        _range(steps["step_low_s"].min(), steps["step_high_s"].max()),
        f"{(steps['step_high_s'] / steps['step_low_s']).max():.1f} times",
    ]


def _range(least: float, most: float, style: str = ".3g") -> str:
    return " to ".join(dict.fromkeys([format(least, style), format(most, style)]))
