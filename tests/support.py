"""What the tests share."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from safetensors.torch import load_file

from simfl.runner.progress import Progress

HERE = Path(__file__).parent
COMMAND = [sys.executable, "-m", "simfl"]


def tiny(name):
    return f"{HERE / 'tiny_models.py'}:{name}"


def toy(name):
    return f"{HERE / 'toy_algorithms.py'}:{name}"


def clients(*seconds_per_sample, **settings):
    return [{"device": {"seconds_per_sample": each}, **settings} for each in seconds_per_sample]


def jobs_of(*seconds, **settings):
    """Clients that share the 120 samples, and whose jobs take so long."""
    return clients(*(each * len(seconds) / 120 for each in seconds), **settings)


def simfl_command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def files_of(folder):
    """Every file that must repeat to the byte."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name not in ("host.json", ".lock"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@dataclass
class RunFolder:
    path: Path

    @property
    def updates(self):
        return pd.read_csv(self.path / "updates.csv")

    @property
    def arrived(self):
        return self.updates.dropna(subset="arrival_s")

    @property
    def timeline(self):
        """What a plan knows of the jobs, as text, so that every digit is compared."""
        return pd.read_csv(self.path / "updates.csv", dtype=str).drop(columns="train_loss")

    @property
    def curve(self):
        return pd.read_csv(self.path / "curve.csv")

    @property
    def tasks(self):
        return pd.read_csv(self.path / "tasks.csv")

    def model_of(self, client):
        return load_file(self.path / f"models/{client}.safetensors")

    @property
    def model(self):
        return load_file(self.path / "model.safetensors")

    @property
    def outcome(self):
        return json.loads((self.path / "run.json").read_text())

    @property
    def files(self):
        return files_of(self.path)


class InterruptAfter(Progress):
    """Presses Ctrl-C at the given event of a run."""

    def __init__(self, events):
        self.events_left = events

    def advance(self, standing):
        self.events_left -= 1
        if self.events_left == 0:
            raise KeyboardInterrupt
