"""A study as a reader sees it: the settings that differ, under proper names, and the few that a figure can hold."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from simfl.errors import InputError, naming
from simfl.report.cells import Row
from simfl.report.names import KeyNames, group_names, listed, proper_names
from simfl.results.reading import Results
from simfl.results.records import MEASURES
from simfl.results.settings import NOT_SWEPT, choose, is_chosen, setting_name
from simfl.results.summary import lateness
from simfl.scenario.metrics import Metric

_FEW_LINES, _MOST_LINES, _MOST_CHOSEN_LINES = 6, 8, 12


@dataclass(frozen=True)
class Display:
    """What the user has asked of the figures."""

    show: Sequence[str] = ()
    smooth: int = 1
    """How many evaluations each point of a curve is a mean of."""
    until_s: float = math.inf
    """The simulated time at which the curves end."""

    def __post_init__(self) -> None:
        if self.smooth % 2 == 0:
            raise InputError(f"--smooth takes an odd number, like {self.smooth + 1}, so that a mean has a middle.")
        if self.until_s <= 0:
            raise InputError("--until takes a time above 0.")


@dataclass(frozen=True, eq=False)
class Setting:
    """It also stands for the other settings of its algorithm that came out identical."""

    name: str
    """As tables write it."""
    row: Row
    """Of the summary."""
    runs: list[dict[Any, Any]]
    method: str
    detail: str
    """The values that set it apart within its algorithm, in words."""
    twins: frozenset[str]
    """The names of all the settings that it stands for."""

    @property
    def in_words(self) -> str:
        return f"{self.method} ({self.detail})" if self.detail else self.method

    @property
    def is_cut_short(self) -> bool:
        """Whether a run failed or is unfinished."""
        return bool(self.row["failed_runs"] or self.row["unfinished_runs"])

    def by_seed(self, column: str) -> dict[int, float]:
        return {run["seed"]: float(run.get(column, math.nan)) for run in self.runs}


def in_words(settings: Sequence[Setting], most: int = 5) -> str:
    """A list for a sentence, which names each algorithm once."""
    details = {name: "; ".join(each.detail for each in own) for name, own in _by_method(settings[:most]).items()}
    names = [f"{name} ({detail})" if detail else name for name, detail in details.items()]
    return listed(names + [f"{len(settings) - most} more"] * (len(settings) > most))


def _by_method(settings: Sequence[Setting]) -> dict[str, list[Setting]]:
    methods = defaultdict(list)
    for setting in settings:
        methods[setting.method].append(setting)
    return methods


class View:
    def __init__(self, results: Results, display: Display | None = None) -> None:
        self.results = results
        self.display = display or Display()
        self.rows = results.summary.to_dict("records")
        self.methods = proper_names(dict.fromkeys(row["algorithm"] for row in self.rows))
        self.keys = KeyNames(results.swept_keys, self.methods)
        self.settings = self._distinct(self.rows)
        self._by_name = {name: setting for setting in self.settings for name in setting.twins}
        with naming("--show"):
            plain = [{key: row[key] for key in results.setting_keys} for row in self.rows]
            choices = [choose(text, plain, "algorithm or variant") for text in self.display.show]
        self.shown_rows = [row for row in self.rows if not choices or any(is_chosen(row, each) for each in choices)]
        self.shown = self._distinct(self.shown_rows) if choices else self.settings

    def name(self, row: Row) -> str:
        return setting_name(row, self.results.swept_keys)

    def run_name(self, run: Row) -> str:
        return f"{self.name(run)}, seed {run['seed']}"

    def title(self, setting: Setting) -> str:
        """For a legend or an axis. The only algorithm of a study is not named again in each."""
        return ", ".join(filter(None, [setting.method * (len(self.methods) > 1), setting.detail])) or setting.method

    @property
    def legend_title(self) -> str:
        """The only algorithm, where the titles leave it out."""
        return self.shown[0].method if len(self.methods) == 1 and self.shown[0].detail else ""

    def outline(self, settings: Sequence[Setting]) -> list[tuple[str, Setting | None]]:
        """Lines one below the other. An algorithm with several settings gets a heading, which has no setting."""
        lines: list[tuple[str, Setting | None]] = []
        for method, own in _by_method(settings).items():
            if len(own) > 1 and len(self.methods) > 1:
                lines += [(method, None), *((setting.detail, setting) for setting in own)]
            else:
                lines += [(self.title(setting), setting) for setting in own]
        return lines

    def run_title(self, setting: Setting) -> str:
        return f"{setting.in_words}, seed {setting.runs[0]['seed']}"

    def rival(self, setting: Setting) -> Setting | None:
        """What its speed-up is measured against, unless that is itself."""
        rival = self._by_name.get(setting.row["baseline_setting"])
        return None if rival is None or setting.name in rival.twins else rival

    def is_baseline(self, setting: Setting) -> bool:
        return setting.row["baseline_setting"] in setting.twins

    @cached_property
    def final(self) -> Metric:
        """The final score by which settings are ranked. Task streams with no target go by their own measure."""
        summary, metric = self.results.summary, self.results.metric
        has_streams = MEASURES[0] in summary and summary[MEASURES[0]].notna().any()
        if has_streams and metric.name == "accuracy" and summary["target"].isna().all():
            return replace(metric, name="mean_unknown", title="accuracy with the task unknown")
        return metric

    @cached_property
    def rivals(self) -> list[Setting]:
        """Those that are ranked. One that replaces the fleet, such as centralized, is only a yardstick."""
        return [
            each for each in self.settings if each.row["algorithm"] not in self.results.with_own_fleet
        ] or self.settings

    def groups_with_lost_classes(self, setting: Setting) -> list[set[str]]:
        """For each seed. A class that no one group holds is left out, since it may merely be hard."""
        records = (self.results.records[run["path"]] for run in setting.runs)
        return [set(filter(None, record.classes.lost.values())) for record in records if record.classes]

    def ranked(self, settings: Sequence[Setting]) -> list[Setting]:
        """The best first: by the time to the target, and then by the final score."""

        def badness(setting: Setting) -> tuple[float, ...]:
            score = setting.row.get(f"final_{self.final.name}", math.nan)
            shortfall = math.inf if math.isnan(score) else score if self.final.better == "lower" else -score
            return *lateness(list(setting.by_seed("time_to_target_s").values())), shortfall

        return sorted(settings, key=badness)

    @cached_property
    def featured(self) -> list[Setting]:
        """Those that the curves show. `featured_note` says how they were chosen."""
        shown, ranked = self.shown, self.ranked(self.shown)
        if len(shown) <= _FEW_LINES or self.display.show:
            return shown[:_MOST_CHOSEN_LINES]
        chosen = list({setting.method: setting for setting in reversed(ranked)}.values())
        chosen = self.ranked(chosen)[:_MOST_LINES]
        if len(chosen) == 1:
            chosen = [ranked[at] for at in np.linspace(0, len(ranked) - 1, _FEW_LINES - 2).round().astype(int)]
        chosen += filter(None, [self.rival(ranked[0])])
        return [setting for setting in shown if setting in chosen]

    @property
    def featured_note(self) -> str:
        if len(self.featured) == len(self.settings):
            return ""
        count = f"{len(self.featured)} of the {len(self.settings)} settings that differ"
        if self.display.show or self.results.is_plan:
            return f"{count}."
        how = "from the best to the worst" if len(self.methods) == 1 else "each method at its best"
        has_extra = len({setting.method for setting in self.featured}) < len(self.featured) and len(self.methods) > 1
        return f"{count}: {how}{', and the baseline' * has_extra}."

    @cached_property
    def groups(self) -> dict[tuple[str, str], str]:
        """What each group is called, by its name and device."""
        groups = self.results.groups
        return group_names(dict.fromkeys(zip(groups["group"], groups["device"], strict=True)))

    def _distinct(self, rows: Sequence[Row]) -> list[Setting]:
        groups: defaultdict[frozenset[str], list[Row]] = defaultdict(list)
        for row in rows:
            groups[self._twins[self.name(row)]].append(row)
        settings = [self._setting(members, twins) for twins, members in groups.items()]
        settings = [setting for own in _by_method(settings).values() for setting in own]
        uses = Counter(setting.in_words for setting in settings)
        return [
            each
            if uses[each.in_words] == 1
            else replace(each, detail=each.name.removeprefix(each.row["algorithm"])[2:])
            for each in settings
        ]

    def _setting(self, members: list[Row], twins: frozenset[str]) -> Setting:
        """Of settings that differ only in a bound that never acts, the one without a bound gives the name."""
        keys = self.results.swept_keys
        row = max(members, key=lambda row: [row[key] for key in keys].count("null"))

        def matters(key: str) -> bool:
            others = (self.name({**row, key: value}) for value in self._values[key])
            return row[key] != NOT_SWEPT and any(name in self._twins and name not in twins for name in others)

        detail = ", ".join(self.keys.phrase(key, row[key]) for key in keys if matters(key))
        return Setting(self.name(row), row, self._runs[self.name(row)], self.methods[row["algorithm"]], detail, twins)

    @cached_property
    def _values(self) -> dict[str, list[str]]:
        return {key: list(self.results.summary[key].unique()) for key in self.results.swept_keys}

    @cached_property
    def _twins(self) -> dict[str, frozenset[str]]:
        groups = defaultdict(list)
        for row in self.rows:
            groups[row["algorithm"], row["identical_to"] or self.name(row)].append(self.name(row))
        return {name: twins for twins in map(frozenset, groups.values()) for name in twins}

    @cached_property
    def _runs(self) -> dict[str, list[dict[Any, Any]]]:
        runs = defaultdict(list)
        for run in self.results.runs.to_dict("records"):
            runs[self.name(run)].append(run)
        return runs
