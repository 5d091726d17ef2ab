"""Centralised training, as the ceiling on accuracy: one board holds the whole training set, and nothing travels."""

from typing import Any

from pydantic import PositiveFloat

from simfl.algorithms.local import Local
from simfl.parts import InputError, Job, Server

_POINTLESS = {
    "selection": "there is one board, so nothing to select",
    "upload": "nothing travels, so there is nothing to encode",
    "download": "nothing travels, so there is nothing to encode",
}


class Centralized(Local):
    device: str | dict[str, Any] | None = None
    """None is that of the fleet's first group."""
    share: PositiveFloat | None = None
    """How much of `train`'s epochs one job does. None is the share of the fleet that takes part in a round."""

    _owed_samples: float = 0.0
    """Jobs are whole batches, so each makes up for the rounding of those before it."""

    def on_start(self, server: Server) -> None:
        super().on_start(server)
        server.warn("this is one board with no transfers. Its accuracy is a ceiling, but its times are not a fleet's.")

    def on_dispatch(self, server: Server, job: Job) -> None:
        size, batch_size = job.shard_size, server.train.batch_size
        steps_per_epoch = -(-size // batch_size)

        def samples(steps: int) -> int:
            return steps // steps_per_epoch * size + steps % steps_per_epoch * batch_size

        self._owed_samples += (self.share or 1) * samples(job.total_steps)
        epochs, rest = divmod(self._owed_samples, size)
        fewer = int(epochs * steps_per_epoch + rest // batch_size)
        job.total_steps = max(1, min(fewer, fewer + 1, key=lambda steps: abs(samples(steps) - self._owed_samples)))
        self._owed_samples -= samples(job.total_steps)


def on_one_board(scenario: dict[str, Any]) -> dict[str, Any]:
    """The changes that make one job of one board stand for a round of the scenario's fleet."""
    [entry], train, concurrency = scenario["algorithms"], scenario["train"], scenario["server"]["concurrency"]
    if scenario["tasks"]:
        raise InputError("each client has its own stream of tasks, so one board has none to follow. Use 'local'.")
    for key, reason in _POINTLESS.items():
        if entry.get(key):
            raise InputError(f"{reason}. Leave '{key}' out.")
    changes: dict[str, Any] = {
        "fleet": [_board(entry["device"], scenario["fleet"][0])],
        "networks": None,
        "server": {},
        "partition": "iid",
        "algorithms.0.device": None,  # The fleet has it now, with any path made absolute.
    }
    if steps := train.get("steps"):
        is_schedule = isinstance(steps, dict)
        changes["train.steps"] = (
            {at: concurrency * n for at, n in steps.items()} if is_schedule else concurrency * steps
        )
    elif not entry["share"]:
        changes["algorithms.0.share"] = concurrency / sum(group["count"] for group in scenario["fleet"])
    for section in ("stop", "evaluate"):
        if uploads := scenario[section]["uploads"]:
            changes[f"{section}.uploads"] = max(1, uploads // concurrency)
    if (decay := train["lr_decay"]) and decay["per"] == "upload":
        changes["train.lr_decay.factor"] = decay["factor"] ** concurrency
    return changes


def _board(device: str | dict[str, Any] | None, first_group: dict[str, Any]) -> dict[str, Any]:
    device = device or first_group["device"]
    is_named = isinstance(device, str) or device.get("name")  # A time for each sample includes the loading.
    loading = first_group["loading"] if is_named else None
    return {"name": "central", "device": device, "loading": loading, "overhead": "0 s"}
