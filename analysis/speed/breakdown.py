"""Where one core's time goes in the LeNet benchmark, for a fifth of its rounds. Keep the machine idle.

A timer samples the stack, and the time since the last sample goes to the package of simfl that is running.
"""

import signal
import tempfile
import time
import traceback
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from types import FrameType

import simfl
from analysis.speed.job import JOBS

SAMPLE_EVERY_S = 0.005


def part_of(frame: FrameType | None) -> str:
    modules = [str(each.f_globals.get("__name__")) for each, _ in traceback.walk_stack(frame)]
    if any(module.startswith("importlib._bootstrap") for module in modules):
        return "imports"
    return next((module.split(".")[1] for module in modules if module.startswith("simfl.")), "other")


def sample(signal_number: int, frame: FrameType | None) -> None:
    global sampled_s
    earlier_s, sampled_s = sampled_s, time.perf_counter()
    spent_s[part_of(frame)] += sampled_s - earlier_s
    signal.setitimer(signal.ITIMER_REAL, SAMPLE_EVERY_S)  # Only now, so that no sample interrupts another.


spent_s: dict[str, float] = defaultdict(float)
sampled_s = time.perf_counter()
signal.signal(signal.SIGALRM, sample)
signal.setitimer(signal.ITIMER_REAL, SAMPLE_EVERY_S)
try:
    with tempfile.TemporaryDirectory() as folder:
        simfl.run(replace(JOBS["lenet5"], rounds=20).scenario(), out=folder, jobs=1)
finally:
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
spent_s["in all"] = sum(spent_s.values())
text = "part,seconds\n" + "".join(f"{part},{spent_s[part]:.2f}\n" for part in sorted(spent_s, key=spent_s.__getitem__))
Path(__file__).with_name("breakdown.csv").write_text(text)
print(text)
