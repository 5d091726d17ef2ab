"""Pricing a run's jobs on another board without training again.

In rounds of equal clients, the board decides only how long a job takes. So a plan whose freezer repeats the logged
freezing has the times that the same jobs would have had there.
"""

from pathlib import Path

import pandas as pd
from pydantic import PrivateAttr

from simfl.algorithms import Freezer, Job, Server


class Replay(Freezer):
    updates: str
    """The run's updates.csv."""

    _rounds: dict[int, dict[int, str]] = PrivateAttr(default_factory=dict)
    _layers: list[tuple[str, ...]] = PrivateAttr(default_factory=list)

    def on_start(self, server: Server) -> None:
        self._layers = list(server.workload.layers.values())
        for job in pd.read_csv(Path(self.updates)).to_dict("records"):
            self._rounds.setdefault(job["start_version"], {})[job["client"]] = job.get("frozen_after", "")

    def on_version(self, server: Server) -> None:
        logged = next(iter(self._rounds.get(server.version, {}).values()), "")
        server.frozen |= {name for name, steps in self._by_parameter(logged).items() if steps == 0}

    def on_dispatch(self, server: Server, job: Job) -> None:
        # Another order of arrival draws other clients, who then take over the round's jobs.
        jobs = self._rounds[server.version]
        logged = jobs.pop(job.client if job.client in jobs else next(iter(jobs)))
        job.notes["frozen_after"] = self._by_parameter(logged)

    def review(self, job: Job) -> int | None:
        after: dict[str, int] = job.notes["frozen_after"]
        job.frozen |= {name for name, steps in after.items() if steps <= job.steps_done}
        return min((steps for steps in after.values() if steps > job.steps_done), default=None)

    def _by_parameter(self, logged: str) -> dict[str, int]:
        layers = zip(self._layers, logged.split(), strict=False)
        return {name: int(steps) for names, steps in layers if steps != "x" for name in names}
