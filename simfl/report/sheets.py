"""The sheets of a summary, and those among them that are about time."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd

from simfl.report.bottlenecks import sensitivity_sheet
from simfl.report.cells import MISSING, Columns, Row, Sheet, count, number, percent, ratio, sheet_of
from simfl.report.contrasts import contrasts_sheet
from simfl.report.escaping import one_line
from simfl.report.logged import logged_sheet
from simfl.report.notes import clock_notes, early_stop_note, final_note, warnings
from simfl.report.scores import costs_sheet, goal_of, groups_sheet, score_cell, scores_sheet, with_group_titles
from simfl.report.units import ENERGY, TIME, Unit, unit_for
from simfl.report.view import View
from simfl.results.reading import Results
from simfl.results.records import MEASURES
from simfl.results.settings import setting_name

_TRUST_HEADERS = ["device", "evidence", "software", "loading", "batch", "step (s)", "80% interval (s)", "span"]


def summary_sheets(view: View) -> list[Sheet]:
    """The first has the warnings, and the last is the one on staleness."""
    results = view.results
    first = _plan_sheet(results) if results.is_plan else _time_sheet(results)
    tasks = [_tasks_sheet(results)] if MEASURES[0] in results.summary else []
    return [
        replace(first, warnings=[*map(one_line, warnings(results))]),
        *tasks,
        *filter(None, [contrasts_sheet(view), sensitivity_sheet(view)]),
        *filter(None, [costs_sheet(results), scores_sheet(results), groups_sheet(results), logged_sheet(results)]),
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
    goals = {goal_of(results, row) for row in summary.to_dict("records")} - {MISSING}

    def is_baseline(row: Row) -> bool:
        return bool(row["baseline_setting"] == setting_name(row, results.swept_keys))

    columns: Columns = {"seeds": lambda row: str(row["seeds"])}
    notes = ["Means over seeds, with 95% intervals in brackets." if summary["seeds"].max() > 1 else "One seed."]
    if goals:
        columns = {
            "target": lambda row: goal_of(results, row) if len(goals) > 1 else MISSING,
            "reached": lambda row: f"{row['reached']} of {row['seeds']}" if pd.notna(row["target"]) else MISSING,
            f"time ({unit.name})": lambda row: _time(row, "time_to_target", unit),
            f"sustained ({unit.name})": lambda row: _time(row, "sustained_time_to_target", unit),
        }
        if (summary["sustained"] < summary["seeds"]).any():
            notes.append("A mean time needs every seed to have got there. summary.csv has the medians.")
        if note := early_stop_note(results):
            notes.append(note)
        if rivals := {row["baseline_setting"] for row in summary.to_dict("records") if not is_baseline(row)}:
            columns["speed-up"] = lambda row: "baseline" if is_baseline(row) else ratio(row, "speedup")
            columns["faster in"] = lambda row: MISSING if is_baseline(row) else _wins(row)
            against = min(rivals) if len(rivals) == 1 and all(rivals) else results.baseline
            notes.append(f"Speed-ups are against {against}, paired by seed.")
    columns[f"final {results.metric.title}"] = partial(score_cell, results.metric)
    energy_column, energy_note = _fleet_energy(results)
    columns |= energy_column | {"trouble": _troubles(results)}
    notes += [*final_note(results), *energy_note]
    if not goals:
        return sheet_of(results, results.metric.heading, columns, notes)
    return sheet_of(results, f"Simulated time to {min(goals) if len(goals) == 1 else 'the target'}", columns, notes)


def _plan_sheet(results: Results) -> Sheet:
    summary = results.summary
    unit = unit_for(summary["end_s"], TIME)
    energy_column, energy_note = _fleet_energy(results)
    columns: Columns = {
        f"time ({unit.name})": lambda row: number(row["end_s"] / unit.size),
        "versions": lambda row: count(row["versions"]),
        "applied": lambda row: count(row["applied"]),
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
    return sheet_of(results, "Plan", columns, [*notes, *energy_note])


def _fleet_energy(results: Results) -> tuple[Columns, list[str]]:
    energies_j = results.summary["fleet_energy_j"]
    unit = unit_for(energies_j, ENERGY)
    column: Columns = {f"energy ({unit.name})": lambda row: number(row["fleet_energy_j"] / unit.size)}
    note = "Energy is the whole fleet's until the run stops, with idle boards and radios."
    return column, [note] if energies_j.notna().any() else []


def _tasks_sheet(results: Results) -> Sheet:
    unit = unit_for(results.summary["end_s"], TIME)
    columns: Columns = {
        name.replace("final_mean", "accuracy").replace("_", " "): partial(_percent_with_interval, name)
        for name in MEASURES
    }
    columns[f"time ({unit.name})"] = lambda row: number(row["end_s"] / unit.size)
    columns["moved (MB)"] = lambda row: number((row["bytes_down"] + row["bytes_up"]) / 1e6)
    columns["trouble"] = _troubles(results)
    notes = [
        "After the last task, with the task known and unknown. Forgetting is the best earlier accuracy less the last."
    ]
    if results.runs[MEASURES[0]].hasnans:
        notes.append("They are missing where a run ended before every client had finished its tasks.")
    return sheet_of(results, "Task streams", columns, notes)


def _staleness_sheet(results: Results) -> Sheet:
    has_lost = (results.runs["offline_time_share"] > 0).any()
    columns: Columns = {
        "mean": lambda row: count(row["staleness_mean"]),
        "median": lambda row: count(row["staleness_median"]),
        "95%": lambda row: count(row["staleness_p95"]),
        "max": lambda row: count(row["staleness_max"]),
        "wasted updates": lambda row: percent(row["wasted_update_share"]),
        "wasted time": lambda row: percent(row["wasted_time_share"]),
        "lost offline": lambda row: percent(row["offline_time_share"]) if has_lost else MISSING,
        "clients shut out": lambda row: count(row["shut_out_clients"]),
        "groups shut out": lambda row: with_group_titles(results, row["shut_out_groups"]) or MISSING,
        "identical to": lambda row: _twin(row["identical_to"], results.swept_keys),
    }
    notes = [
        "Staleness is over all uploads. "
        "Wasted: held, dropped, cancelled, restarted, not finite or interrupted with no step done.",
        "Shut out: uploaded or had a job wasted, but never had an update applied.",
    ]
    if has_lost:
        notes.append("Lost offline: the time of jobs whose client went offline, which is not part of the wasted time.")
    has_waste = (results.runs[["wasted_update_share", "wasted_time_share", "offline_time_share"]] > 0).any(axis=None)
    sheet = sheet_of(results, "Staleness, and what is wasted", columns, notes)
    return replace(sheet, is_worth_printing=results.is_plan or bool(has_waste))


def _time(row: Row, stem: str, unit: Unit) -> str:
    mean, low, high = (row[f"{stem}{part}_s"] / unit.size for part in ("", "_low", "_high"))
    return number(mean) + ("" if math.isnan(low) else f" [{number(low)}, {number(high)}]")


def _wins(row: Row) -> str:
    return f"{row['faster']} of {row['paired']}" if row["paired"] else MISSING


def _troubles(results: Results) -> Callable[[Row], str]:
    """Each run is counted once, also if it both stalled and diverged."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for run in results.runs.to_dict("records"):
        kinds = [run["status"]] * (run["status"] != "done") + ["diverged"] * bool(run["diverged"])
        if kinds:
            counts[setting_name(run, results.swept_keys)][" and ".join(kinds)] += 1

    def cell(row: Row) -> str:
        own = counts[setting_name(row, results.swept_keys)]
        return ", ".join(f"{runs} {kind}" for kind, runs in sorted(own.items())) or MISSING

    return cell


def _twin(name: str, swept_keys: list[str]) -> str:
    """Without the keys, which the table's own headers give."""
    for key in swept_keys:
        name = name.replace(f", {key}=", ", ")
    return name or MISSING


def _percent_with_interval(name: str, row: Row) -> str:
    low, high = 100 * row[f"{name}_low"], 100 * row[f"{name}_high"]
    return percent(row[name]) + ("" if math.isnan(low) else f" [{low:.1f}, {high:.1f}]")


def _step_cells(steps: pd.DataFrame) -> list[str]:
    return [
        _range(steps["batch_size"].min(), steps["batch_size"].max(), "d"),
        _range(steps["step_s"].min(), steps["step_s"].max()),
        _range(steps["step_low_s"].min(), steps["step_high_s"].max()),
        f"{(steps['step_high_s'] / steps['step_low_s']).max():.1f} times",
    ]


def _range(least: float, most: float, style: str = ".3g") -> str:
    return " to ".join(dict.fromkeys([format(least, style), format(most, style)]))
