"""The trace files of a study."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from simfl.devices.traces.fedscale import Behaviour, Capacity
from simfl.devices.traces.formats import read_availability, read_bandwidth, read_speed
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group

T = TypeVar("T")


class _Once(Generic[T]):
    """Unlike `functools.cache`, it takes what it has read along when it is sent to a worker."""

    def __init__(self, read: Callable[[Path], T]) -> None:
        self._read = read
        self._contents: dict[Path, T] = {}

    def __call__(self, path: Path) -> T:
        if path not in self._contents:
            self._contents[path] = self._read(path)
        return self._contents[path]


class TraceLibrary:
    """Reads each file once, so that all clients share it and a later edit cannot slip into a run."""

    def __init__(self) -> None:
        self.bandwidth = _Once(read_bandwidth)
        self.speed = _Once(read_speed)
        self.availability = _Once(read_availability)
        self.capacities = _Once(Capacity.read_all)
        self.behaviours = _Once(Behaviour.read_all)

    def load(self, group: Group, document: Document, *keys: str) -> None:
        """Read all that a group names. `keys` lead to it in `document`."""
        up, down, speed, availability = group.link.up, group.link.down, group.speed, group.availability
        named: list[tuple[str, Callable[[Path], object], Path | None]] = [
            ("device.fedscale", self.capacities, group.device.fedscale),
            ("link.up.trace", self.bandwidth, up.trace if up else None),
            ("link.down.trace", self.bandwidth, down.trace if down else None),
            ("speed.trace", self.speed, speed.trace if speed else None),
            ("availability.trace", self.availability, availability.trace if availability else None),
            ("availability.fedscale", self.behaviours, availability.fedscale if availability else None),
        ]
        for key, read, path in named:
            if path:
                with document.blame(*keys, *key.split(".")):
                    read(path)
