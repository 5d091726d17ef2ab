"""The trace files of a study."""

from functools import cache

from simfl.devices.traces.bandwidth import read_bandwidth
from simfl.devices.traces.fedscale import read_behaviours, read_capacities
from simfl.devices.traces.tables import read_availability, read_speed
from simfl.scenario.document import Document
from simfl.scenario.fleet import Group


class TraceLibrary:
    """Reads each file once, so that all clients share it and a later edit cannot slip into a run."""

    def __init__(self) -> None:
        self.bandwidth = cache(read_bandwidth)
        self.speed = cache(read_speed)
        self.availability = cache(read_availability)
        self.capacities = cache(read_capacities)
        self.behaviours = cache(read_behaviours)

    def load(self, group: Group, document: Document, *keys: str) -> None:
        """Read all that a group names. `keys` lead to it in `document`."""
        up, down, speed, availability = group.link.up, group.link.down, group.speed, group.availability
        for key, read, path in [
            ("device.fedscale", self.capacities, group.device.fedscale),
            ("link.up.trace", self.bandwidth, up and up.trace),
            ("link.down.trace", self.bandwidth, down and down.trace),
            ("speed.trace", self.speed, speed and speed.trace),
            ("availability.trace", self.availability, availability and availability.trace),
            ("availability.fedscale", self.behaviours, availability and availability.fedscale),
        ]:
            if path:
                with document.blame(*keys, *key.split(".")):
                    read(path)
