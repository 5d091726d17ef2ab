"""The work that every tool in the comparison does: FedAvg on IID clients, 10 a round, 1 epoch each."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

COHORT, LR, TEST_EVERY_ROUNDS = 10, 0.05, 5


@dataclass(frozen=True)
class Job:
    data: str
    """A data set's name, or an .npz file."""
    model: str
    clients: int
    rounds: int
    batch_size: int = 32
    seed: int = 0

    def scenario(self) -> dict[str, Any]:
        return {
            "data": {"path": str(Path(self.data).resolve())} if self.data.endswith(".npz") else self.data,
            "model": self.model,
            "train": {"batch_size": self.batch_size, "lr": LR},
            "fleet": [{"count": self.clients, "device": "raspberry-pi-4"}],
            "server": {"concurrency": COHORT},
            "algorithms": ["fedavg"],
            "evaluate": {"versions": TEST_EVERY_ROUNDS},
            "stop": {"versions": self.rounds},
            "seeds": [self.seed],
        }


JOBS = {
    "lenet5": Job("fashion-mnist", "lenet5", clients=100, rounds=100),
    "cnn": Job("fashion-mnist", f"{Path(__file__).with_name('fedavg_cnn.py')}:Cnn", clients=100, rounds=20),
    "resnet20": Job("cifar10", "resnet20", clients=40, rounds=10),
    "resnet18": Job("cifar10", "torchvision:resnet18", clients=40, rounds=10),
    "vgg11": Job("cifar10", "vgg11", clients=40, rounds=10, batch_size=20),
}


def test_batch_size(job: Job) -> int:
    """simfl's own. VGG11 normalises by the batch in a test too, and small batches are faster for every tool."""
    return 64 if job.data != "fashion-mnist" else 224


def start_peer() -> tuple[Job, Any, list[tuple[Any, Any]], tuple[Any, Any]]:
    """Read a peer's command line. Returns the job, a model, and the shards and test set as ready tensors."""
    import torch

    import simfl

    job, settings = Job(**json.loads(sys.argv[1])), json.loads(sys.argv[2])
    torch.set_num_threads(settings["threads"])
    layout = torch.channels_last if settings["channels_last"] else torch.contiguous_format
    torch.manual_seed(job.seed)
    data = simfl.load_data(job.scenario()["data"])
    mean, deviation = map(torch.from_numpy, data.channel_moments or ())

    def as_tensors(images: Any, labels: Any) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = torch.tensor(images, dtype=torch.float32).sub_(mean).div_(deviation)
        return inputs.contiguous(memory_format=layout), torch.from_numpy(labels)

    parts = (part.numpy() for part in torch.randperm(len(data.y_train)).chunk(job.clients))
    shards = [as_tensors(data.x_train[part], data.y_train[part]) for part in parts]
    model: Any = simfl.build_model(job.model, data.input_shape, data.num_classes, seed=job.seed)
    return job, model.to(memory_format=layout), shards, as_tensors(data.x_test, data.y_test)
