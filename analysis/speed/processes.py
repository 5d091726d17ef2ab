"""Timing whole processes, and sampling their memory."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from ruamel.yaml import YAML

_SAMPLE_EVERY_S = 1.0  # Reading PSS walks the page tables, and takes time from what is measured.


@dataclass(frozen=True)
class Usage:
    wall_s: float
    memory_mb: list[float]
    """The proportional set sizes of the process and its children, summed, through time."""
    output: str


def measure(*command: object) -> Usage:
    with tempfile.TemporaryFile("w+") as output:
        started_s, memory_mb = time.perf_counter(), []
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT)
        while True:
            with suppress(psutil.TimeoutExpired):
                status = process.wait(_SAMPLE_EVERY_S)
                break
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                memory_mb.append(sum(each.memory_full_info().pss for each in family) / 1e6)
        wall_s = time.perf_counter() - started_s
        output.seek(0)
        if status:
            raise SystemExit(output.read())
        return Usage(wall_s, memory_mb, output.read())


def measure_simfl(command: str, scenario: dict[str, Any], *flags: object) -> tuple[Usage, dict[str, Any]]:
    """Also returns the run's row of runs.csv, with `run_s`: its host time without start-up and report."""
    with tempfile.TemporaryDirectory() as name:
        file, out = Path(name, "scenario.yaml"), Path(name, "out")
        YAML().dump(scenario, file)
        usage = measure(sys.executable, "-m", "simfl", command, file, "-o", out, *flags)
        row = {str(key): value for key, value in pd.read_csv(out / "runs.csv").iloc[0].items()}
        return usage, row | {"run_s": json.loads((out / row["path"] / "host.json").read_text())["last_command_s"]}
