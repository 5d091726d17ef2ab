"""One scenario against one log."""

from dataclasses import dataclass
from pathlib import Path

from simfl.checking import notes
from simfl.checking.comparison import Comparisons
from simfl.checking.correction import Correction
from simfl.checking.log import Target, read_log
from simfl.checking.planner import Edits, Planner, edited
from simfl.errors import InputError
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.training.host import repeatable_torch


@dataclass(frozen=True)
class Corrected:
    document: Document
    edits: Edits
    comparisons: Comparisons
    notes: list[str]


class Check:
    """The log is taken to come from the first run: the first algorithm, sweep point and seed."""

    def __init__(self, document: Document, log_path: Path) -> None:
        self._document = document
        with repeatable_torch():
            runs = expand(document)
            self._run = run = runs[0]
            log = read_log(log_path, run.scenario)
            job_count = sum(
                max(sum(map(len, clients.values())) for target, clients in log.times_s.items() if target.group == group)
                for group in {target.group for target in log.times_s}
            )
            planner = Planner(run, sorted({target.group for target in log.times_s}), job_count)
            self._correction = Correction(run.scenario, log, planner)
        self.group_names = run.scenario.group_names
        self.comparisons = self._correction.comparisons
        self._overheads_s = {target.group: self._correction.overhead_s(target.group) for target in self.comparisons}
        self.notes = [*notes.on_runs(runs), *log.notes, *notes.on_errors(run.scenario, self.comparisons)]

    def correct(self) -> Corrected:
        with repeatable_torch():
            self._correction.settle()
        edits, comparisons = dict(self._correction.edits), self._correction.comparisons
        self._require_outside_sweep(edits)
        remarks = list(notes.on_correction(self._run.scenario, comparisons))
        for (group, phase), before in self.comparisons.items():
            if phase == "train" and self._correction.overhead_s(group) == self._overheads_s[group]:
                remarks += notes.on_slowdown(self.group_names[group], before, self._overheads_s[group])
        if self._run.scenario.clock == "uncertain":
            if self._is_every_board_checked() and self._survive_sweep({"clock": "nominal"}):
                edits["clock"] = "nominal"
                remarks.append("The log covers every board, so the corrected clock is nominal.")
            else:
                remarks.append("The clock stays uncertain, so the checked groups' speeds are still drawn too.")
        return Corrected(edited(self._document, edits), edits, comparisons, remarks)

    def _is_every_board_checked(self) -> bool:
        boards = (index for index, group in enumerate(self._run.scenario.fleet) if group.device.name)
        return all(Target(index, "train") in self.comparisons for index in boards)

    def _require_outside_sweep(self, edits: Edits) -> None:
        for key, value in edits.items():
            if not self._survive_sweep({key: value}):
                message = f"it would replace the corrected {key}. Choose the point that made the log with --set."
                raise self._document.error(("sweep",), message)

    def _survive_sweep(self, edits: Edits) -> bool:
        point = {key: self._run.point[key] for key in sorted(self._run.point, key=len)}
        try:
            swept = edited(edited(self._document, edits), point)
        except InputError:  # The key exists only in what the sweep sets.
            return False
        return swept.content == edited(self._run.document, edits).content
