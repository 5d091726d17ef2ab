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

    from simfl.data.sources import load_dataset
    from simfl.models.zoo import ModelSpec
    from simfl.scenario.data import Data
    from simfl.training.samples import Samples

    parser = argparse.ArgumentParser()
    for name, kind in [("data", str), ("model", str), ("clients", int), ("rounds", int), ("threads", int)]:
        parser.add_argument(name, type=kind)
    *arguments, threads = vars(parser.parse_args()).values()
    job = Job(*arguments)
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    dataset = load_dataset(Data.model_validate(job.scenario()["data"]))
    samples = Samples(dataset, torch.device("cpu"))
    parts = torch.randperm(len(samples.y_train)).chunk(job.clients)
    shards = [(samples.as_inputs(samples.x_train[part]), samples.y_train[part]) for part in parts]
    model = ModelSpec(job.model, dataset.input_shape, dataset.num_classes).build()
    return job, model, shards, (samples.as_inputs(samples.x_test), samples.y_test)
