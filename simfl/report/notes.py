"""What a reader of the results must be told, in sentences."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from simfl.errors import some_of
from simfl.report.names import listed, value_name
from simfl.report.view import View
from simfl.results.reading import Results
from simfl.results.settings import setting_name, short_names
from simfl.scenario.metrics import too_easy

_MOST_NAMES = 6


def divergence_note(results: Results) -> str:
    diverged = results.runs[results.runs["diverged"]].to_dict("records")
    if not diverged:
        return ""
    names = _listed(dict.fromkeys(setting_name(run, results.swept_keys) for run in diverged))
    return f"{len(diverged)} of {len(results.runs)} runs diverged: {names}."


def baseline_in_words(view: View) -> str:
    """What the speed-ups are measured against."""
    rivals = list(dict.fromkeys(filter(None, map(view.rival, view.settings))))
    if len(rivals) == 1:
        return rivals[0].in_words
    choice, methods = view.results.baseline_choice, {rival.method for rival in rivals}
    point = ", ".join(view.keys.phrase(key, value) for key, value in choice.items() if key != "algorithm")
    if len(methods) > 1:
        return f"each method's own setting “{point}”"
    rest = [key for key in view.results.swept_keys if key not in choice]
    return f"{min(methods)}{f' ({point})' * bool(point)}{' with the same other settings' * bool(rest)}"


def early_stop_note(results: Results) -> str:
    """Under `at_target`, another target may be missed only because the run did not go on."""
    runs = results.runs
    count = ((runs["cause"] == "target") & runs["time_to_target_s"].isna() & runs["target"].notna()).sum()
    return f"Stopped at another target, and might have reached this one: {count} of {len(runs)} runs." if count else ""


def final_note(results: Results) -> list[str]:
    evaluated = [record for record in results.records.values() if record.curve is not None]
    if (count := results.final_evaluations) == 1 or not evaluated:
        return []
    fewer = ", or of all after the start if it has fewer" * any(each.final_evaluations < count for each in evaluated)
    return [f"A final score is the mean of a run's last {count} evaluations{fewer}."]


def older_clock_in_words(view: View) -> Iterator[str]:
    runs = [(run["algorithm"], "clock" in each.outcome) for run, each in view.results.each_run() if each.jobs]
    older = list(dict.fromkeys(view.methods[label] for label, is_new in runs if not is_new))
    if older and len(view.results.devices):
        yield f"The runs of {listed(older)} are of an older simfl, which ran small models several times too fast."
        if any(is_new for _, is_new in runs):
            yield "So their times cannot be compared with the others', whatever the ranking below says."


def clock_in_words(view: View) -> Iterator[str]:
    """How far it can be trusted, in short."""
    steps = view.results.clock
    if view.results.devices.empty:
        yield "The scenario gives its own step times, so the clock is as good as those."
    elif not steps.empty:
        factors = (steps["step_high_s"] / steps["step_s"]).groupby(steps["device"], sort=False).max()
        boards = listed([f"{factor:.1f} on the {value_name(str(device))}" for device, factor in factors.items()])
        yield f"A real training step may be slower or faster than here, by a factor of {boards} (80% intervals)."
        guessed = steps[[any("Extrapolated" in each or "borrowed" in each for each in own) for own in steps["caveats"]]]
        if len(guessed):
            yield f"Its time is extrapolated for the {listed([*map(value_name, guessed['device'].unique())])}."
        if steps["drawn_factor"].notna().all():
            yield "Each seed drew its boards' speeds, so the spread over seeds includes that doubt."
        else:
            yield "The spread over seeds leaves that doubt out; 'clock: uncertain' puts it in."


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


def easy_targets(results: Results) -> Iterator[tuple[str, str]]:
    """A sentence for each run whose target needs no learning, with the run's path."""
    for run, record in results.each_run():
        metric = results.metrics.get(run["metric"])
        if metric and (sentence := too_easy(metric, run["target"], record.outcome.get("constant_scores", {}))):
            yield sentence, run["path"]


def warnings(results: Results) -> list[str]:
    """Each distinct one once, with the algorithms that it concerns unless it concerns all."""
    paths_by_sentence: defaultdict[str, set[str]] = defaultdict(set)
    recorded = [(each, path) for path, record in results.records.items() for each in record.outcome.get("warnings", [])]
    for sentence, path in [*recorded, *easy_targets(results)]:
        paths_by_sentence[sentence].add(path)
    paths_by_sentence |= _lost_class_notes(results)
    found = [f"Warning{_concerned(results, paths)}: {sentence}" for sentence, paths in paths_by_sentence.items()]
    if note := divergence_note(results):
        advice = "Their test loss exploded, or uploads were not finite, so their scores mean little."
        found.insert(0, f"Warning: {note} {advice} Try a lower train.lr, or train.clip_norm.")
    return found


def _lost_class_notes(results: Results) -> Iterator[tuple[str, set[str]]]:
    """Each with the paths of its runs. A group's own classes are told apart from those that are merely hard."""
    losses: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for path, record in results.records.items():
        for name, group in record.classes.lost.items() if record.classes else ():
            losses[group].append((path, name))
    for group in sorted(losses, key=lambda group: not group):
        paths, counts = {path for path, _ in losses[group]}, Counter(name for _, name in losses[group])
        names = [
            f"class {name}" + f" (in {count} of them)" * (count < len(paths)) for name, count in counts.most_common()
        ]
        note = (
            f"{len(paths)} of {len(results.runs)} runs lost a class: {some_of(names)}. "
            "The final recall of such a class is under a fifth of its mean over all classes."
        )
        holder = f" The group {group} holds all or nearly all of its samples." if group else ""
        yield note + holder, paths


def _concerned(results: Results, paths: set[str]) -> str:
    """A label stands for all its settings, unless the warning spares some of them."""
    runs = [run for run, record in results.each_run() if record.jobs or run["path"] in paths]
    if all(run["path"] in paths for run in runs):
        return ""
    short = short_names(results.setting_keys)
    names = [setting_name(run, results.swept_keys, short) for run in runs]
    settings = {name: run["algorithm"] for name, run in zip(names, runs, strict=True) if run["path"] in paths}
    spared = {run["algorithm"] for name, run in zip(names, runs, strict=True) if name not in settings}
    return f" ({_listed(dict.fromkeys(name if label in spared else label for name, label in settings.items()))})"


def _listed(names: Collection[str]) -> str:
    more = f"; and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return "; ".join(list(names)[:_MOST_NAMES]) + more
