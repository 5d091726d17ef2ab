"""`simfl calibrate`."""

import shlex
import sys
from pathlib import Path

import torch

from simfl.calibration import timing_script
from simfl.calibration.measure import calibrate
from simfl.console.profiles import free_profile_path, save_and_tell
from simfl.destinations import check_file_destination
from simfl.errors import InputError
from simfl.files import write_bytes
from simfl.training.host import find_device


def calibrate_to_file(name: str, threads: int | None, accelerator: str, out: Path | None, force: bool) -> None:
    path = free_profile_path(out, name, force)
    if threads:
        torch.set_num_threads(threads)
    save_and_tell(*calibrate(name, find_device(accelerator), print), path)
    print("For energy figures, add the board's idle_power and load_power to the file, like '2.5 W'.")


def write_script(path: Path, force: bool) -> None:
    path = path.expanduser()
    if path.suffix != ".py":
        raise InputError(f"{path}: the script's name must end in .py.")
    if path.stem in {"torch", *sys.stdlib_module_names}:
        raise InputError(f"{path} would hide Python's module {path.stem}. Choose another name, like time_board.py.")
    check_file_destination(path, force, another="another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, Path(timing_script.__file__).read_bytes())
    print(f"Wrote {path}. Copy it to the board, which needs only Python 3.6 and PyTorch 1.6 or later, and run there:")
    print(f"  python3 {shlex.quote(path.name)} --name my-board")
    print("It has options of its own, which --help lists.")
