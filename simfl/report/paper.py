"""The one table for a paper: the settings that differ, in the width of a column, with means alone."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from simfl.report.cells import number
from simfl.report.escaping import one_line
from simfl.report.names import capitalised
from simfl.report.notes import baseline_in_words, early_stop_note, easy_targets, final_note
from simfl.report.scores import goal_of, stop_note
from simfl.report.units import TIME, unit_for
from simfl.report.view import Setting, View
from simfl.results.summary import mean_with_interval

_MOST_ROWS = 32
_LOST, _DIVERGED, _CUT_SHORT, _YARDSTICK = "\N{DAGGER}", "\N{DOUBLE DAGGER}", "\N{SECTION SIGN}", "*"
_FOOTNOTES = {
    _LOST: "In some seed, it loses a class that one group holds.",
    _DIVERGED: "Some runs diverged.",
    _CUT_SHORT: "Some runs failed or are unfinished.",
    _YARDSTICK: "Not on this fleet, and so not ranked.",
}
_WIDTHS_EM = dict.fromkeys(".,[] ", 0.28) | dict.fromkeys("±%+mwFTAW", 0.8)
_BOLD, _SMALL, _GAP_EM, _MOST_NUMBERS_EM = 1.16, 0.94, 0.8, 20
_NO_VALUE = "\N{EN DASH}"


@dataclass(frozen=True)
class Cell:
    text: str = _NO_VALUE
    interval: str = ""
    merit: float = math.nan
    """The highest of a column is set in bold."""
    is_best: bool = False


@dataclass(frozen=True)
class Line:
    title: str
    cells: Sequence[Cell] = ()
    """A heading for the next lines has none."""
    is_indented: bool = False


@dataclass(frozen=True)
class PaperTable:
    caption: str
    headers: list[list[str]]
    """Each column's two lines, after that of the settings."""
    lines: list[Line]
    footnotes: list[str]

    @property
    def is_stacked(self) -> bool:
        """Whether intervals are so long that they must go below their means."""
        return self._numbers_em(sum) > _MOST_NUMBERS_EM

    @property
    def numbers_em(self) -> float:
        """What the columns of numbers take, so that the names can have the rest."""
        return self._numbers_em(max if self.is_stacked else sum)

    def _numbers_em(self, together: Callable[[list[float]], float]) -> float:
        columns = zip(self.headers, *(line.cells for line in self.lines if line.cells), strict=True)
        total_em = 0.0
        for header, *cells in columns:
            widths = [together([_BOLD * _em(cell.text), _SMALL * _em(cell.interval)]) for cell in cells]
            total_em += max(*widths, *map(_em, header)) + _GAP_EM
        return round(total_em, 1)


def _em(text: str) -> float:
    """Its width in Computer Modern, which is wider than the other fonts of papers."""
    return sum(_WIDTHS_EM.get(character, 0.5) for character in text)


_Column = tuple[list[str], Callable[[Setting], Cell]]


def paper_table(view: View) -> PaperTable:
    kept = set(view.ranked(view.shown)[:_MOST_ROWS])
    settings = [setting for setting in view.shown if setting in kept]
    columns = list(_plan_columns(view) if view.results.is_plan else _run_columns(view))
    are_ranked = [_YARDSTICK not in _marks(view, setting) for setting in settings]
    by_column = [_with_best([show(each) for each in settings], are_ranked) for _, show in columns]
    cells, outline = dict(zip(settings, zip(*by_column, strict=True), strict=True)), view.outline(settings)
    headings = {text for text, setting in outline if not setting}
    lines = [
        Line(one_line(text) + _marks(view, setting), cells[setting], setting.method in headings)
        if setting
        else Line(text)
        for text, setting in outline
    ]
    caption = " ".join(filter(None, _caption(view, settings, [cell for column in by_column for cell in column])))
    marks = "".join(_marks(view, setting) for setting in settings)
    notes = [f"{mark} {note}" for mark, note in _FOOTNOTES.items() if mark in marks]
    notes += dict.fromkeys(sentence for sentence, _ in easy_targets(view.results))
    return PaperTable(one_line(caption), [header for header, _ in columns], lines, notes)


def _marks(view: View, setting: Setting) -> str:
    facts = {
        _LOST: any(view.groups_with_lost_classes(setting)),
        _DIVERGED: setting.row["diverged_runs"],
        _CUT_SHORT: setting.is_cut_short,
        _YARDSTICK: setting.row["algorithm"] not in {each.row["algorithm"] for each in view.rivals},
    }
    return "".join(filter(facts.get, facts))


def _with_best(cells: list[Cell], are_ranked: list[bool]) -> list[Cell]:
    ranked = [at for at, cell in enumerate(cells) if are_ranked[at] and not math.isnan(cell.merit)]
    best = cells[max(ranked, key=lambda at: cells[at].merit)].text if ranked and sum(are_ranked) > 1 else None
    return [replace(cell, is_best=at in ranked and cell.text == best) for at, cell in enumerate(cells)]


def _run_columns(view: View) -> Iterator[_Column]:
    results, metric = view.results, view.results.metric
    if results.summary["target"].notna().any():
        unit = unit_for(results.summary["time_to_target_s"], TIME)
        are_alike = len({goal_of(results, row) for row in view.rows}) == 1

        def time(setting: Setting) -> Cell:
            row = setting.row
            if row["reached"] < row["seeds"] and not (math.isnan(row["target"]) or setting.is_cut_short):
                return Cell(f"({row['reached']}/{row['seeds']})")
            return _mean_cell(setting, "time_to_target_s", 1 / unit.size, -1 if are_alike else math.nan)

        yield ["Time to", f"target ({unit.name})"], time
        if any(map(view.rival, view.shown)):
            yield ["", "Speed-up"], lambda setting: _speedup_cell(view, setting)
    if view.final != metric:
        yield ["Task", "known (%)"], lambda setting: _mean_cell(setting, "final_mean_known", 100, 1, 1, (0, 1))
        yield ["Task", "unknown (%)"], lambda setting: _mean_cell(setting, "final_mean_unknown", 100, 1, 1, (0, 1))
        yield ["Forgetting", "(points)"], lambda setting: _mean_cell(setting, "forgetting_unknown", 100, -1, 1, (-1, 1))
        return
    sign = math.nan if stop_note(results) else -1 if metric.better == "lower" else 1
    scale, decimals, unit_text = (100, 1, " (%)") if metric.is_share else (1, None, "")
    title = "acc." if metric.name == "accuracy" else metric.title if len(metric.title) <= len("macro-F1") else "score"
    yield (
        ["Final", title + unit_text],
        lambda setting: _mean_cell(setting, f"final_{metric.name}", scale, sign, decimals, metric.bounds),
    )


def _plan_columns(view: View) -> Iterator[_Column]:
    unit = unit_for(view.results.summary["end_s"], TIME)
    yield ["Time", f"({unit.name})"], lambda setting: _mean_cell(setting, "end_s", 1 / unit.size, math.nan)
    yield ["Applied", "updates"], lambda setting: _mean_cell(setting, "applied", 1, math.nan, 0)
    yield ["Wasted", "time (%)"], lambda setting: _mean_cell(setting, "wasted_time_share", 100, math.nan, 1, (0, 1))


def _mean_cell(
    setting: Setting,
    column: str,
    scale: float,
    sign: float,
    decimals: int | None = None,
    bounds: tuple[float, float] = (0, math.inf),
) -> Cell:
    """An interval that is cut to what is possible is lopsided, and so is given by its ends."""
    mean, low, high = (scale * each for each in mean_with_interval(list(setting.by_seed(column).values()), *bounds))
    if not math.isfinite(mean):
        return Cell()
    decimals = len(number(abs(mean)).partition(".")[2]) if decimals is None else decimals
    style = f".{decimals}f" if 1e-3 <= abs(mean) < 1e6 or mean == 0 else ".1e"
    is_cut = low < high and (low == scale * bounds[0] or high == scale * bounds[1])
    interval = f" [{low:{style}}, {high:{style}}]" if is_cut else f" ± {high - mean:{style}}"
    return Cell(format(mean, style), "" if math.isnan(high) else interval, sign * mean)


def _speedup_cell(view: View, setting: Setting) -> Cell:
    speedup, low, high = (setting.row[f"speedup{end}"] for end in ("", "_low", "_high"))
    if math.isnan(speedup):
        return Cell()
    has_interval = not (math.isnan(low) or view.is_baseline(setting))
    return Cell(f"{speedup:.2f}", f" [{low:.2f}, {high:.2f}]" if has_interval else "", speedup)


def _caption(view: View, settings: list[Setting], cells: list[Cell]) -> Iterator[str]:
    results, seeds = view.results, sorted({setting.row["seeds"] for setting in settings})
    goals = {goal_of(results, row) for row in view.rows if not math.isnan(row["target"])}
    owner = f" of {settings[0].method}" if len(view.methods) == 1 else ""
    time = f"simulated time to {min(goals) if len(goals) == 1 else 'the target'}, and the " * bool(goals)
    if results.is_plan:
        yield f"Plans{owner}, without training."
    elif view.final != results.metric:
        yield f"The mean accuracy{owner} after each client's last task, and the forgetting with the task unknown."
    else:
        yield capitalised(f"{time}final {results.metric.title}{owner}.")
    yield "One seed." if seeds == [1] else f"Means over {' or '.join(map(str, seeds))} seeds, with 95% intervals."
    if goals and not results.is_plan and any(map(view.rival, view.shown)):
        yield f"Speed-ups are paired by seed, against {baseline_in_words(view)}."
    if any(cell.text.startswith("(") for cell in cells):
        yield "(k/n): only k of n seeds reached the target."
        yield early_stop_note(results)
    yield from [*final_note(results), *stop_note(results)]
    yield "The best is in bold." * any(cell.is_best for cell in cells)
    if len(settings) < len(view.settings):
        yield f"It shows {len(settings)} of the {len(view.settings)} settings that differ."
    elif len(settings) < len(view.rows):
        yield "Settings that came out identical are shown once."
