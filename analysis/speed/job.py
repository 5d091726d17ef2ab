"""The work that every tool in the comparison does: FedAvg on IID clients, 10 a round, 1 epoch each."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

COHORT, BATCH_SIZE, LR, TEST_EVERY_ROUNDS, TEST_BATCH_SIZE = 10, 32, 0.05, 5, 256


@dataclass(frozen=True)
class Job:
    data: str
    """A data set's name, or an .npz file."""
    model: str
    clients: int
    rounds: int

    def scenario(self) -> dict[str, Any]:
        return {
            "data": {"path": str(Path(self.data).resolve())} if self.data.endswith(".npz") else self.data,
            "model": self.model,
            "train": {"batch_size": BATCH_SIZE, "lr": LR},
            "fleet": [{"count": self.clients, "device": "raspberry-pi-4"}],
            "server": {"concurrency": COHORT},
            "algorithms": ["fedavg"],
            "evaluate": {"versions": TEST_EVERY_ROUNDS},
            "stop": {"versions": self.rounds},
        }


def start_peer() -> tuple[Job, Any, list[tuple[Any, Any]], tuple[Any, Any]]:
    """Read a peer's command line. Returns the job, a model, and the shards and test set as ready tensors."""
    import torch

    import simfl

    parser = argparse.ArgumentParser()
    for name, kind in [("data", str), ("model", str), ("clients", int), ("rounds", int), ("threads", int)]:
        parser.add_argument(name, type=kind)
    *arguments, threads = vars(parser.parse_args()).values()
    job = Job(*arguments)
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    data = simfl.load_data(job.scenario()["data"])
    mean, deviation = map(torch.from_numpy, data.channel_moments or ())

    def as_tensors(images: Any, labels: Any) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.tensor(images, dtype=torch.float32).sub_(mean).div_(deviation), torch.from_numpy(labels)

    parts = (part.numpy() for part in torch.randperm(len(data.y_train)).chunk(job.clients))
    shards = [as_tensors(data.x_train[part], data.y_train[part]) for part in parts]
    model = simfl.build_model(job.model, data.input_shape, data.num_classes)
    return job, model, shards, as_tensors(data.x_test, data.y_test)
