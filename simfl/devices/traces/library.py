"""The trace files of a study."""

from collections.abc import Callable
from pathlib import Path

from simfl.devices.traces.fedscale import Behaviour, Capacity
from simfl.devices.traces.formats import read_availability, read_bandwidth, read_speed
from simfl.files import ReadOnce
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group


class TraceLibrary:
    """Reads each file once, so that all clients share it and a later edit cannot slip into a run."""

    def __init__(self) -> None:
        self.bandwidth = ReadOnce(read_bandwidth)
        self.speed = ReadOnce(read_speed)
        self.availability = ReadOnce(read_availability)
        self.capacities = ReadOnce(Capacity.read_all)
        self.behaviours = ReadOnce(Behaviour.read_all)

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
