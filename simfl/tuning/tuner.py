"""From a scenario's `tune` key to trials.csv and tuned.yaml."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from simfl.data.sources import DataSpec
from simfl.errors import InputError, RunError, explaining_full_disk, naming
from simfl.files import check_folder_destination, write_text
from simfl.reading.yaml import KeyPath
from simfl.report.escaping import csv_text
from simfl.results import folder as files
from simfl.results.settings import NOT_SWEPT, cell
from simfl.runner import study
from simfl.runner.expand import Expander, Run
from simfl.runner.options import Options
from simfl.runner.progress import Forwarding, Progress
from simfl.runner.reuse import FinishedRuns, is_idle
from simfl.runner.writing import scenario_text
from simfl.scenario.document import Document
from simfl.scenario.metrics import BY_CLASS, METRICS, VALIDATION, main_metric, metric_named
from simfl.scenario.opening import key_path, override, without_sweep_of
from simfl.scenario.schema import Scenario
from simfl.scenario.settings import find_key
from simfl.scenario.tuning import Tune
from simfl.training.cache import ProcessCache
from simfl.training.host import repeatable_torch
from simfl.tuning.entrant import Entrant, Trial
from simfl.tuning.judging import Goal, Verdict
from simfl.tuning.search import Positions, Search, waves

TRIALS_FILE, TUNED_FILE = "trials.csv", "tuned.yaml"
_RUNS_FOLDER = "trials"
_FIRST_SEED = 100
_VALIDATION_SHARE = 0.1


class Tuner:
    def __init__(self, document: Document, folder: Path, options: Options, progress: Progress) -> None:
        self._folder, self._options = folder, options
        self._progress = _TrialProgress(progress)
        self._cache, self._expander = ProcessCache(), Expander()
        scenario = (plain := _without(document, "sweep", "variants", "baseline")).validate(Scenario)
        if not scenario.tune:
            raise document.error((), "there is nothing to tune. Add 'tune: {space: {train.lr: {log: [0.003, 0.3]}}}'.")
        if document.content.get("sweep") or document.content.get("variants"):
            progress.note(f"The trials leave out the sweep and the variants. {TUNED_FILE} has them again")
        self._tune = tune = scenario.tune
        self.seeds = _unreported_seeds(scenario, tune, document)
        self.goal = _goal(scenario, tune, document)
        with repeatable_torch():
            if tune.stop:
                written = document.content["tune"][find_key("stop", document.content["tune"])]
                plain = override(plain, "stop", written, document.origin(("tune", "stop")))
            plain = self._for_trials(_without(plain, "tune"), scenario)
            runs = [run for run in self._expander.runs(plain) if run.seed == self.seeds[0]]
            self.entrants = [Entrant.of(plain, at, run, tune, self._expander) for at, run in enumerate(runs)]
            self._search = Search(list(tune.space), self.seeds[0])
            self._study = self._without_tuned_sweeps(_without(document, "tune"))
            with naming("with the tuned values in place"):
                for key in tune.space:
                    self._expander.runs(self._tuned({each.label: each.sample(key) for each in self.entrants}))

    def run(self) -> None:
        """Trials whose runs the folder already holds cost nothing, which is all that resuming needs."""
        folder, progress = self._folder, self._progress
        _check_can_write(folder)
        with repeatable_torch(), explaining_full_disk(folder), study.holding(folder, progress):
            (folder / _RUNS_FOLDER).mkdir(exist_ok=True)
            finished, per_trial = FinishedRuns(folder / _RUNS_FOLDER), len(self.entrants) * len(self.seeds)
            progress.begin(self._tune.trials * per_trial, self._tune.trials * per_trial)
            for numbers in waves(self._tune.trials):
                progress.later_runs = (self._tune.trials - numbers.stop) * per_trial
                self._run_wave(numbers, finished)
                write_text(folder / TRIALS_FILE, csv_text(self._table()))
            for entrant in self.entrants:
                if (verdict := entrant.best.verdict).status not in ("done", "missed"):
                    raise RunError(
                        f"no trial of {entrant.label} gave a score, so {TUNED_FILE} is not written. The first "
                        f"{'was ' * (verdict.status == 'refused')}{verdict.status}: {verdict.cause.rstrip('.')}. "
                        f"See {folder / TRIALS_FILE}."
                    )
            tuned = self._tuned({entrant.label: entrant.best.values for entrant in self.entrants})
            credit = (
                f"# Tuned by simfl tune: {self._tune.trials} trials for each algorithm, on the seeds {self.seeds}.\n"
            )
            write_text(folder / TUNED_FILE, scenario_text(tuned, folder) + credit)

    def _for_trials(self, document: Document, scenario: Scenario) -> Document:
        changes: dict[str, Any] = {"seeds": self.seeds, "stop.at_target": self.goal.target is not None}
        if scenario.target:
            changes["target"] = {"metric": self.goal.metric.name, "value": scenario.target.value}
        run = self._expander.runs(document)[0]
        with document.blame("data"):
            if self._cache.dataset(DataSpec.of(run.scenario, run.inputs)).x_validation is None:
                changes["data.validation_share"] = _VALIDATION_SHARE
                self._progress.note(f"The trials hold out {_VALIDATION_SHARE:.0%} of the training set for validation")
        for key, value in changes.items():
            document = override(document, key, value, document.origin(tuple(key.split("."))))
        return document

    def _run_wave(self, numbers: range, finished: FinishedRuns) -> None:
        proposals = [(entrant, *proposal) for entrant in self.entrants for proposal in self._propose(entrant, numbers)]
        prepared = [self._prepare(*proposal) for proposal in proposals]
        every_run = [(path, run) for runs in prepared if not isinstance(runs, Verdict) for path, run in runs.items()]
        missing = study.runs_to_do(dict(every_run), self._progress)
        with study.open_host("run", missing, self._options, self._cache, self._progress) as host:
            study.carry_out(missing, host, finished, self._progress)
        for path, run in every_run:
            if missing.get(path) is not run:
                self._progress.end_run(run.title, files.read_outcome_alone(path) or {}, is_copy=True)
        for (entrant, number, positions), runs in zip(proposals, prepared, strict=True):
            verdict = runs if isinstance(runs, Verdict) else self.goal.judge(list(runs))
            is_bound_idle = not isinstance(runs, Verdict) and all(
                is_idle(run, (files.read_outcome_alone(path) or {}).get("idle_limits")) for path, run in runs.items()
            )
            entrant.trials.append(Trial(number, positions, entrant.values_at(positions), verdict, is_bound_idle))

    def _propose(self, entrant: Entrant, numbers: range) -> list[tuple[int, Positions]]:
        tried = [trial.positions for trial in entrant.trials]
        for _ in numbers:
            tried.append(self._search.propose(entrant.axes, tried, [each.verdict.badness for each in entrant.trials]))
        return [(number, tried[number]) for number in numbers]

    def _prepare(self, entrant: Entrant, number: int, positions: Positions) -> dict[Path, Run] | Verdict:
        """A trial's runs. Values that are each valid may not go together, or may not fit a board."""
        values = entrant.values_at(positions)
        try:
            runs = self._expander.runs(entrant.placed(values))
            by_path = {self._folder / _RUNS_FOLDER / Path(run.entry("run").path).name: run for run in runs}
            missing = study.runs_to_do(by_path, self._progress)
            study.check_runs(missing.values(), self._cache, not self._options.cluster, self._progress)
        except InputError as error:
            self._progress.note(f"{entrant.label} trial={number}: refused: {error}")
            return self.goal.unfit("refused", str(error))
        return {path: replace(run, point={"trial": number} | values) for path, run in by_path.items()}

    def _without_tuned_sweeps(self, document: Document) -> Document:
        """A sweep would replace the tuned value."""

        def path(key: str) -> KeyPath:  # An entry's `train` is the same whether nested or not.
            keys = key_path(document, key, document.origin(("sweep", key)))
            return (*keys[:2], *keys[3:]) if keys[0] == "algorithms" and keys[2:3] == ("train",) else keys

        tuned = set(map(path, [*self._tune.space, *(key for each in self.entrants for key in each.places.values())]))
        for key in [key for key in document.content.get("sweep") or () if path(key) in tuned]:
            baseline, document = document.content.get("baseline"), without_sweep_of(document, key)
            also = ", nor takes its baseline from it" * (document.content.get("baseline") != baseline)
            self._progress.warn(f"{key} is tuned, so {TUNED_FILE} no longer sweeps it{also}.")
        return document

    def _tuned(self, values: dict[str, dict[str, Any]]) -> Document:
        document = self._study
        for entrant in self.entrants:
            document = entrant.placed(values[entrant.label], document)
        return document

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"algorithm": entrant.label, "trial": trial.number}
            | {key: cell(trial.values.get(key, NOT_SWEPT)) for key in self._tune.space}
            | {"score": trial.verdict.score, "status": trial.verdict.status, "best": trial is entrant.best}
            | {f"final_{self.goal.metric.name}": trial.verdict.final_score, "cause": trial.verdict.cause}
            for entrant in self.entrants
            for trial in entrant.trials
        )


class _TrialProgress(Forwarding):
    later_runs = 0

    def expect(self, fewest_to_train: int, most_to_train: int) -> None:
        super().expect(fewest_to_train + self.later_runs, most_to_train + self.later_runs)

    def end_run(self, title: str, outcome: dict[str, Any], is_copy: bool = False) -> None:
        """With nothing that rests on the test set, which whoever tunes should not see."""
        blind = {key: value for key, value in outcome.items() if key not in (*METRICS, "diverged")}
        super().end_run(title, blind, is_copy)


def _without(document: Document, *keys: str) -> Document:
    return replace(document, content={key: value for key, value in document.content.items() if key not in keys})


def _unreported_seeds(scenario: Scenario, tune: Tune, document: Document) -> list[int]:
    if reported := [seed for seed in tune.seeds or () if seed in scenario.seeds]:
        message = f"seed {reported[0]} is also among the seeds that are reported, which would flatter the results."
        raise document.error(("tune", "seeds"), f"{message} Choose others.")
    return tune.seeds or [next(seed for seed in count(_FIRST_SEED) if seed not in scenario.seeds)]


def _goal(scenario: Scenario, tune: Tune, document: Document) -> Goal:
    if tune.goal == "time" and not scenario.target:
        raise document.error(("tune", "goal"), "this needs a target, like 'target: 0.7'.")
    name = (scenario.target_metric or main_metric(["mae"] * scenario.data.is_regression)).name
    if name.partition("_")[0] in BY_CLASS and name not in scenario.own_metrics:
        advice = "Tune with --set target.metric=worst_class_recall, or for a metric of your own."
        raise document.error(("target",), f"the validation set has no metrics by class. {advice}")
    name = name if name == "train_loss" or name.startswith(VALIDATION) else VALIDATION + name
    target = scenario.target.value if scenario.target and tune.goal != "final" else None
    final_evaluations = (target is None and scenario.final_evaluations) or 1  # Under `time`, a run stops as it rises.
    return Goal(metric_named(name, scenario.own_metrics), target, final_evaluations)


def _check_can_write(folder: Path) -> None:
    check_folder_destination(folder / _RUNS_FOLDER)
    present = [name for name in (TRIALS_FILE, TUNED_FILE) if (folder / name).exists()]
    if present and not (folder / _RUNS_FOLDER).is_dir():
        raise InputError(f"{folder} holds a {present[0]} that `simfl tune` did not write there. Use another -o.")
