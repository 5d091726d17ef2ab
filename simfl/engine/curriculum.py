"""How far each client has come in its stream of tasks."""

from collections import Counter

from simfl.data.streams import Task
from simfl.engine.events import Observer, TaskScore


class Curriculum:
    """A client moves on after so many uploads of its own, so that it does the same work under any rule."""

    def __init__(self, streams: list[list[Task]], rounds: int) -> None:
        self._streams = streams
        self._rounds = rounds
        self._uploads: Counter[int] = Counter()
        self._finished: set[int] = set()
        self._unscored: list[tuple[int, int]] = []

    @property
    def is_over(self) -> bool:
        return 0 < len(self._streams) == len(self._finished)

    def has_finished(self, client: int) -> bool:
        return client in self._finished

    def tasks_met(self, client: int) -> list[Task]:
        """Its current task is the last. The list is empty if the scenario has no tasks."""
        return self._streams[client][: self._uploads[client] // self._rounds + 1] if self._streams else []

    def count_upload(self, client: int) -> None:
        if not self._streams:
            return
        self._uploads[client] += 1
        ended, into_next = divmod(self._uploads[client], self._rounds)
        if not into_next:
            self._unscored.append((client, ended))
        if ended == len(self._streams[client]):
            self._finished.add(client)

    def take_unscored(self, only: int | None) -> list[tuple[int, int]]:
        """Each client that has ended a task since it was last taken, with how many it has then ended."""
        taken = [each for each in self._unscored if only in (None, each[0])]
        self._unscored = [each for each in self._unscored if only not in (None, each[0])]
        return taken


def report_scores(
    observer: Observer, time_s: float, version: int, client: int, met: list[Task], scores: list[list[float]]
) -> None:
    for number, (task, (known, unknown, _)) in enumerate(zip(met, scores, strict=True), 1):
        classes = " ".join(map(str, task.classes))
        observer.task_scored(TaskScore(time_s, version, client, len(met), number, classes, known, unknown))
