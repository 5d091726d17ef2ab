"""`simfl calibrate`."""

from pathlib import Path

import torch

from simfl.calibration.measure import calibrate
from simfl.console.profiles import free_profile_path, save_and_tell
from simfl.training.host import find_device


def calibrate_to_file(name: str, threads: int | None, accelerator: str, out: Path | None, force: bool) -> None:
    path = free_profile_path(out, name, force)
    if threads:
        torch.set_num_threads(threads)
    save_and_tell(*calibrate(name, find_device(accelerator), print), path)
    print("For energy figures, add the board's idle_power and load_power to the file, like '2.5 W'.")
