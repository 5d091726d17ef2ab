"""TensorBoard's event files, over simulated time."""

import math
import re
from pathlib import Path

from simfl.errors import InputError
from simfl.runner.following import Curve, Evaluation

FOLDER = "tensorboard"
_FILE = "events.out.tfevents.simfl"


class EventFiles:
    """A step is a simulated millisecond, and an event's wall time is the simulated time too."""

    def __init__(self, folder: Path) -> None:
        try:
            import tensorboard  # noqa: F401
        except ImportError:
            raise InputError("--tensorboard needs an extra. Install it with: pip install tensorboard") from None
        self._folder = folder / FOLDER
        self._begun: set[Path] = set()

    def write_whole(self, curve: Curve) -> None:
        for evaluation in curve.news():
            self(evaluation)

    def __call__(self, evaluation: Evaluation) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.summary.writer.record_writer import RecordWriter

        scalars = evaluation.metrics | {"version": evaluation.version, "uploads": evaluation.uploads}
        values = [Summary.Value(tag=name, simple_value=each) for name, each in scalars.items() if not math.isnan(each)]
        time_s = evaluation.time_s
        event = Event(wall_time=time_s, step=round(1000 * time_s), summary=Summary(value=values))
        name = re.sub(r"[^A-Za-z0-9=.]+", "-", evaluation.run).strip("-.")[:150]  # A label must not become a path.
        path = self._folder / f"{name}-{evaluation.folder.name.rpartition('-')[2]}" / _FILE
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if path in self._begun else "wb") as file:
            if path not in self._begun:
                RecordWriter(file).write(Event(file_version="brain.Event:2").SerializeToString())
            RecordWriter(file).write(event.SerializeToString())
        self._begun.add(path)
