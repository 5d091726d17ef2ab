"""What a plan says: its pace, and which resource holds that back."""

import math
from collections.abc import Iterator

import pandas as pd

from simfl.report.cells import MISSING, Columns, Row, Sheet, number, ratio, sheet_of
from simfl.report.names import listed
from simfl.report.units import TIME, amount, unit_for
from simfl.report.view import Setting, View
from simfl.results.gains import OF_A_GROUP, WHOLE_FLEET

_RESOURCES = {
    "compute": "compute",
    "up": "uplink",
    "down": "downlink",
    "overhead": "fixed overhead of each job",
    "latency": "links' latency",
    "ingress": "server's ingress",
    "egress": "server's egress",
}
_LEAST_GAIN = 1.02
_MOST_SETTINGS = 8
_MOST_ROWS_PRINTED = 60


def gains_of(view: View, setting: Setting) -> pd.DataFrame:
    """Its rows of the sensitivity, with each resource's `title`."""
    gains, keys = view.results.sensitivity, view.results.setting_keys
    own = gains[gains[keys].eq([setting.row[key] for key in keys]).all(axis=1)]
    devices = {group["group"]: group["device"] for group in _groups(view, setting)}
    owners = [view.groups[group, devices[group]] if group != WHOLE_FLEET else "" for group in own["group"]]
    return own.assign(title=list(map(_resource_title, own["resource"], owners)))


def _groups(view: View, setting: Setting) -> list[Row]:
    jobs = view.results.records[setting.runs[0]["path"]].jobs
    return list(jobs.groups) if jobs else []


def _resource_title(resource: str, owner: str) -> str:
    if resource.startswith("networks."):
        return f"shared network {resource.removeprefix('networks.')}"
    return f"{_RESOURCES[resource]} of {owner or 'all groups'}" if resource in OF_A_GROUP else _RESOURCES[resource]


def plan_answer(view: View) -> list[list[str]]:
    paces = {each: each.row["applied"] / each.row["end_s"] for each in view.rivals if each.row["end_s"] > 0}
    if not paces:
        return [["No plan has got anywhere, so there is no answer yet."]]
    first, *others = sorted(paces, key=lambda each: -paces[each])
    pace = (
        f"{first.in_words} applies {'the most updates, ' * bool(others)}{paces[first]:.3g}{' updates' * (not others)}"
    )
    pace += " a second" + (f", and {others[-1].in_words} the fewest, {paces[others[-1]]:.3g}." if others else ".")
    opening = [pace, "A plan trains nothing, so it cannot say what an update is worth: only a run ranks the settings."]
    if view.results.sensitivity.empty:
        return [[*opening, "To see what holds the pace back, add --sensitivity."]]
    more = [[f"The first {_MOST_SETTINGS} of {len(paces)} settings are named here."]] * (len(paces) > _MOST_SETTINGS)
    return [opening, *([*_bottleneck(view, setting)] for setting in list(paces)[:_MOST_SETTINGS]), *more]


def _bottleneck(view: View, setting: Setting) -> Iterator[str]:
    gains = gains_of(view, setting).dropna(subset="gain")
    if gains.empty:
        return
    is_of_several = (gains["group"] == WHOLE_FLEET) & gains["resource"].isin(OF_A_GROUP)
    ranked = gains.sort_values("gain", ascending=False, kind="stable")
    single, best = ranked[~is_of_several.loc[ranked.index]], ranked.iloc[0]
    alike = single[single["resource"] == best["resource"]].iloc[0]
    if alike["gain"] - 1 >= (best["gain"] - 1) / 2:  # One group is most of it, and that says more.
        best = single.iloc[0]
    if best["gain"] < _LEAST_GAIN:
        yield f"No single resource holds {setting.in_words} back: none gains 2% by being twice as fast."
        return
    yield f"The bottleneck of {setting.in_words} is the {best['title']}."
    yield (
        f"If that were twice as fast, the work of the first {amount(best['plan_s'], TIME)} would take "
        f"{amount(best['saved_s'], TIME)} less, a gain of {best['gain']:.2f}."
    )
    rest = single[(single["gain"] >= _LEAST_GAIN) & (single["title"] != best["title"])].head(2).to_dict("records")
    if rest:
        names = [f"the {each['title']} ({each['gain']:.2f})" for each in rest]
        yield f"Next come{'s' * (len(rest) == 1)} {listed(names)}."


def sensitivity_sheet(view: View) -> Sheet | None:
    if view.results.sensitivity.empty:
        return None
    tables = (gains_of(view, setting).sort_values("gain", ascending=False, kind="stable") for setting in view.settings)
    rows = [row for table in tables for row in table.to_dict("records")]
    unit = unit_for((row["plan_s"] for row in rows), TIME)
    columns: Columns = {
        "resource": lambda row: row["title"],
        "gain": lambda row: ratio(row, "gain"),
        f"saved ({unit.name})": lambda row: (
            MISSING if math.isnan(row["gain"]) else f"{row['saved_s'] / unit.size:z.1f}"
        ),
        f"of ({unit.name})": lambda row: number(row["plan_s"] / unit.size),
    }
    notes = [
        "Gain: the factor on applied updates a second. Saved: how much sooner the plan's first updates would be done.",
        "Once the timing changes, jobs meet other clients and link states. So part of a gain is chance: add seeds.",
    ]
    sheet = sheet_of(view.results, "If one resource were twice as fast", columns, notes, rows)
    return sheet.with_row_key(is_worth_printing=len(rows) <= _MOST_ROWS_PRINTED)
