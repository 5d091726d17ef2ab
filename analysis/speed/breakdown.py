"""Where one core's time goes in the LeNet benchmark, for a fifth of its rounds. Keep the machine idle."""

import tempfile
import time
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from typing import Any

from analysis.speed.job import Job

spent_s: dict[str, float] = defaultdict(float)


def time_calls(module_name: str, name: str, label: str) -> None:
    module = import_module(module_name)
    function = getattr(module, name)

    def timed(*arguments: Any) -> Any:
        started_s = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            spent_s[label] += time.perf_counter() - started_s

    setattr(module, name, timed)


began_s = time.perf_counter()
from simfl.runner.api import run  # noqa: E402

spent_s["imports"] = time.perf_counter() - began_s
for kernel in ("block_forward", "block_backward", "dense_forward", "dense_backward"):
    time_calls("simfl.kernels._native", kernel, "the C kernels in both training and evaluation")
time_calls("simfl.training.tasks", "train", "training")
time_calls("simfl.training.scoring", "score", "evaluation")
time_calls("simfl.data.sources", "load_dataset", "reading the data")
time_calls("simfl.runner.study", "write_report", "the report")
with tempfile.TemporaryDirectory() as folder:
    run(Job("fashion-mnist", "lenet5", 100, 20).scenario(), out=folder, jobs=1)
spent_s["in all"] = time.perf_counter() - began_s
text = "part,seconds\n" + "".join(f"{label},{seconds:.2f}\n" for label, seconds in spent_s.items())
Path(__file__).with_name("breakdown.csv").write_text(text)
print(text)
