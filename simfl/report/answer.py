"""The answer in plain words: which setting is best, by how much, how sure that is, and what it costs."""

import math
from collections.abc import Iterator, Sequence

from simfl.report.bottlenecks import plan_answer
from simfl.report.cells import Row
from simfl.report.escaping import one_line
from simfl.report.names import counted, listed
from simfl.report.notes import clock_in_words, early_stop_note, older_clock_in_words
from simfl.report.scores import goal_of, stop_note
from simfl.report.units import ENERGY, SIZE, TIME, amount
from simfl.report.view import Setting, View, in_words
from simfl.results.summary import mean_with_interval, speedup_with_interval

_FEW_SETTINGS, _MANY_SETTINGS = 2, 6


def answer(view: View) -> list[str]:
    """Its paragraphs. It is of the whole study, whatever the figures show."""
    results, ranked = view.results, view.ranked(view.rivals)
    goals = {goal_of(results, row) for row in view.rows}
    if results.is_plan:
        paragraphs = plan_answer(view)
    elif len(goals) > 1:
        paragraphs = [["The settings aim at different targets, so they are not ranked. Give one with --target."]]
    elif not any(record.curve is not None for record in results.records.values()):
        paragraphs = [["No run has finished, so there is no answer yet."]]
    elif math.isnan(ranked[0].row["target"]) and stop_note(results):
        paragraphs = [["Runs stopped at the scenario's target, so their final scores rank nothing. Give a --target."]]
    elif math.isnan(ranked[0].row["target"]):
        paragraphs = [[*_best_score(view, ranked)], [*_catches(view, ranked)]]
    else:
        paragraphs = [[*_fastest(view, ranked, min(goals))]]
        paragraphs += [[*sentences(view, ranked)] for sentences in (_catches, _costs, _bests_of_methods)]
    paragraphs = [[*older_clock_in_words(view)], *paragraphs, [*_yardsticks(view)], [*clock_in_words(view)]]
    return [one_line(" ".join(sentences)) for sentences in paragraphs if sentences]


def _fastest(view: View, ranked: list[Setting], goal: str) -> Iterator[str]:
    best, *others = ranked
    row, seeds = best.row, best.row["seeds"]
    if row["reached"] < seeds:
        yield from _nobody_arrives(view, best, goal)
        return
    if not all(best.by_seed("time_to_target_s").values()):
        yield f"The untrained model already has {goal} in some seeds, so times rank nothing. Choose a harder target."
        return
    time = amount(row["time_to_target_s"], TIME) + (f", as a mean of {seeds} seeds" if seeds > 1 else "")
    level = [each for each in others if math.isclose(each.row["time_to_target_s"], row["time_to_target_s"])]
    if not others:
        yield f"{best.in_words} reaches {goal} in {time}."
    elif level:
        yield f"{listed([each.in_words for each in [best, *level]])} tie as the fastest to {goal}, in {time}."
        yield "More seeds or more frequent evaluations may tell them apart."
    else:
        yield f"{best.in_words} is the fastest to {goal}, in {time}."
    reference = _reference(view, [best, *(each for each in others if each not in level)])
    if reference and reference not in level:
        yield _lead(view, best, reference, "It" if not level else best.in_words)
    rest = [each for each in others if each not in [*level, reference] and not each.is_cut_short]
    missed = [each for each in rest if each.row["reached"] < each.row["seeds"]]
    yield from _standing(best, {each: _least_lead(view, best, each) for each in rest if each not in missed})
    if missed:
        yield f"{in_words(missed)} missed the target{' in some or all seeds' * (seeds > 1)}."
    yield from _doubts(view, best, len(ranked))


def _nobody_arrives(view: View, best: Setting, goal: str) -> Iterator[str]:
    row, metric = best.row, view.results.metric
    if row["reached"]:
        yield f"No setting reaches {goal} in every seed. {best.in_words} does so in {row['reached']} of {row['seeds']}."
    else:
        yield f"No run reaches {goal}."
        if math.isfinite(score := row[f"final_{metric.name}"]):
            yield f"{best.in_words} ends {'closest, ' * (len(view.rivals) > 1)}at {metric.text(score)}."
    yield early_stop_note(view.results) or "Let the runs go on for longer, or report an easier target with --target."
    yield from _cut_short(view)


def _reference(view: View, ranked: Sequence[Setting]) -> Setting | None:
    """What the best is held against: its baseline, or else the next best."""
    return view.rival(ranked[0]) or (ranked[1] if len(ranked) > 1 else None)


def _role(view: View, best: Setting, reference: Setting) -> str:
    return f"the {'baseline' if reference is view.rival(best) else 'next best'}, {reference.in_words}"


def _lead(view: View, best: Setting, reference: Setting, subject: str) -> str:
    ratio, low, high = _speedup(best, reference)
    role, row = _role(view, best, reference), reference.row
    if reference.is_cut_short:
        return f"It cannot be held against {role}."
    if row["reached"] < row["seeds"]:
        count = f"{row['reached']} of {counted(row['seeds'], 'seed')}"
        return f"No ratio can be put on its lead over {role}, which got there in only {count}."
    if math.isnan(ratio):
        return f"Its seeds cannot be paired with those of {role}."
    lead = f"{subject} is {ratio:.2f} times as fast as {role}."
    if math.isnan(low):
        return lead
    verdict = "supports that lead" if low > 1 else "does not lie above 1, so these seeds do not show a lead"
    if low > 1 and _is_between_evaluations(view, best, reference):
        verdict = "lies above 1, but in every seed the lead is under one step of 'evaluate', so evaluate more often"
    return f"{lead} The 95% interval, {low:.2f} to {high:.2f}, {verdict}."


def _least_lead(view: View, best: Setting, other: Setting) -> float:
    lead = _speedup(best, other)[1] - 1
    return 0 if lead > 0 and _is_between_evaluations(view, best, other) else lead


def _is_between_evaluations(view: View, best: Setting, other: Setting) -> bool:
    """Whether, in every seed, the other may have been sooner with a version that was not evaluated."""
    best_s = best.by_seed("time_to_target_s")

    def may_be_sooner(run: Row) -> bool:
        curve = view.results.records[run["path"]].curve
        if curve is None or (earlier := curve[curve["time_s"] < run["time_to_target_s"]]).empty:
            return False
        last_miss = earlier.iloc[-1]
        return bool(last_miss["time_s"] < best_s[run["seed"]] and last_miss["version"] + 1 < run["versions_to_target"])

    return all(may_be_sooner(run) for run in other.runs if run["seed"] in best_s)


def _pairs(first: Setting, second: Setting, column: str) -> tuple[list[float], list[float]]:
    ours, theirs = first.by_seed(column), second.by_seed(column)
    seeds = [seed for seed in ours if seed in theirs]
    return [ours[seed] for seed in seeds], [theirs[seed] for seed in seeds]


def _speedup(setting: Setting, other: Setting) -> tuple[float, float, float]:
    return speedup_with_interval(*_pairs(setting, other, "time_to_target_s"))


def _standing(best: Setting, least_leads: dict[Setting, float]) -> Iterator[str]:
    """Each with the lower end of the interval of the best one's lead over it. That is NaN without two pairs."""
    if close := [each for each, low in least_leads.items() if low <= 0]:
        yield f"The seeds cannot tell it from {in_words(close)}."
    if beaten := [each for each, low in least_leads.items() if low > 0]:
        names = in_words(beaten) if len(beaten) <= _FEW_SETTINGS else counted(len(beaten), "other setting")
        yield f"The intervals support its lead over {names}."
    if best.row["seeds"] > 1 and (unpaired := [each for each, low in least_leads.items() if math.isnan(low)]):
        yield f"It has too few seeds in common with {in_words(unpaired)} for an interval."


def _cut_short(view: View) -> Iterator[str]:
    if settings := [setting for setting in view.rivals if setting.is_cut_short]:
        yield f"Runs of {in_words(settings)} failed or are unfinished, so the ranking is incomplete."


def _doubts(view: View, best: Setting, count: int) -> Iterator[str]:
    if count > 1 and best.row["seeds"] == 1:
        yield "One seed gives no interval, so this order may be chance. Add seeds before you rely on it."
    elif count >= _MANY_SETTINGS:
        yield f"The best of {count} settings owes something to luck, so confirm it on fresh seeds."
    yield from _cut_short(view)
    if note := early_stop_note(view.results):
        yield note


def _best_score(view: View, ranked: list[Setting]) -> Iterator[str]:
    metric, (best, *others) = view.final, ranked
    if math.isnan(score := best.row[column := f"final_{metric.name}"]):
        yield f"No setting has a final {metric.title} in every seed."
        return
    seeds = f", as a mean of {best.row['seeds']} seeds" if best.row["seeds"] > 1 else ""
    what = f"the best {metric.title}," if others else f"a final {metric.title} of"
    yield f"{best.in_words} ends with {what} {metric.text(score)}{seeds}."

    def lead(other: Setting) -> tuple[float, float, float]:
        sign = -1 if metric.better == "lower" else 1
        leads = [sign * (ours - theirs) for ours, theirs in zip(*_pairs(best, other, column), strict=True)]
        return mean_with_interval(leads or [math.nan])

    def text(difference: float) -> str:
        return f"{100 * difference:.1f} points" if metric.is_share else f"{difference:.3g}"

    if (reference := _reference(view, ranked)) and not math.isnan((interval := lead(reference))[0]):
        mean, low, high = interval
        yield f"That is {text(mean)} better than {_role(view, best, reference)}."
        if not math.isnan(low):
            verdict = "supports that lead" if low > 0 else "does not lie above 0, so these seeds do not show a lead"
            yield f"The 95% interval, {text(low).removesuffix(' points')} to {text(high)}, {verdict}."
    known = [each for each in others if each is not reference and not math.isnan(each.row[column])]
    yield from _standing(best, {each: lead(each)[1] for each in known})
    if reference:
        ends = [amount(each.row["end_s"], TIME) for each in (best, reference) if not math.isnan(each.row["end_s"])]
        if len(set(ends)) > 1:
            yield f"It ran for {ends[0]}, and {reference.in_words} for {ends[1]}."
    yield from _doubts(view, best, len(ranked))


def _bests_of_methods(view: View, ranked: list[Setting]) -> Iterator[str]:
    for method in list(dict.fromkeys(setting.method for setting in ranked))[1:]:
        best, *others = (setting for setting in ranked if setting.method == method)
        if others and best.row["reached"] == best.row["seeds"]:
            time = amount(best.row["time_to_target_s"], TIME)
            yield f"The fastest setting of {method} is “{best.detail}”, in {time}."


def _yardsticks(view: View) -> Iterator[str]:
    if settings := [setting for setting in view.settings if setting not in view.rivals]:
        yield f"The ranking leaves out {in_words(settings)}, whose times are not those of this fleet."


def _costs(view: View, ranked: list[Setting]) -> Iterator[str]:
    best, reference, metric = ranked[0], _reference(view, ranked), view.results.metric
    if not best.row["bytes_to_target"] >= 0 or not best.row["time_to_target_s"]:
        return
    is_known = reference and reference.row["bytes_to_target"] >= 0
    against = f", against {_spent(reference)} for {reference.in_words}" if reference and is_known else ""
    yield f"Getting there costs {best.in_words} {_spent(best, in_full=True)}{against}."
    if not stop_note(view.results):
        ours, theirs = (each.row[f"final_{metric.name}"] if each else math.nan for each in (best, reference))
        against = (
            f", against {metric.text(theirs)} for {reference.in_words}" if reference and math.isfinite(theirs) else ""
        )
        yield f"Its final {metric.title} is {metric.text(ours)}{against}."


def _spent(setting: Setting, in_full: bool = False) -> str:
    size, energy_j = amount(setting.row["bytes_to_target"], SIZE), setting.row["energy_to_target_j"]
    energy = "" if math.isnan(energy_j) else f" and {amount(energy_j, ENERGY)}{' in the boards at work' * in_full}"
    return size + " of traffic" * in_full + energy


def _catches(view: View, ranked: list[Setting]) -> Iterator[str]:
    """What the best setting pays for its place, and which is the best that does not."""
    best, *others = ranked
    if not (faults := [*_faults(view, best)]):
        return
    yield f"But {best.in_words} {listed(faults)}."
    is_timed = not math.isnan(best.row["target"])
    sound = (each for each in others if not each.is_cut_short and not any(_faults(view, each)))
    if (fallback := next(sound, None)) and is_timed and fallback.row["reached"] == fallback.row["seeds"]:
        time = amount(fallback.row["time_to_target_s"], TIME)
        yield f"The fastest setting with no such fault is {fallback.in_words}, in {time}."
    elif fallback and not is_timed:
        yield f"The best setting with no such fault is {fallback.in_words}."
    elif others and (not is_timed or best.row["reached"] == best.row["seeds"]):
        yield f"No other setting{' that always reaches the target' * is_timed} is free of such faults."


def _faults(view: View, setting: Setting) -> Iterator[str]:
    records = [view.results.records[run["path"]] for run in setting.runs]
    lost = view.groups_with_lost_classes(setting)
    shut_out = [set(each.jobs.shut_out_groups) for each in records if each.jobs]
    for verb, by_seed in [("loses classes of", lost), ("never applies an update of", shut_out)]:
        if groups := sorted(set().union(*by_seed)):
            seeds = f" in {sum(map(bool, by_seed))} of {len(records)} seeds" * (len(records) > 1)
            yield f"{verb} the group{'s' * (len(groups) > 1)} {listed(groups)}{seeds}"
    if count := setting.row["diverged_runs"]:
        yield f"diverges in {counted(count, 'seed')}"
