import os
import signal
import subprocess
import sys
import time

import pandas as pd
import psutil
import pytest

from simfl.reading.yaml import format_yaml
from tests.support import COMMAND, files_of, simfl_command, tiny, toy

WITNESS = """
import atexit, os, sys
atexit.register(lambda: print(*sys.modules))
class Witness:
    def __del__(self, write=os.write):
        write(2, b"torn down")
witness = Witness()
"""


def command_after(code, *arguments):
    """In a process that has run `code`, and that buffers its output."""
    command = [sys.executable, "-c", f"{code}\nimport simfl.__main__", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONUNBUFFERED": ""})


def imported_modules(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True)
    assert done.returncode == 0
    return {line.split(b"|")[-1].strip().decode() for line in done.stderr.splitlines()}


@pytest.fixture(scope="module")
def study(scenario, tmp_path_factory):
    """A scenario file, and the result folder of an unbroken run of it on one core."""
    folder = tmp_path_factory.mktemp("study")
    content = scenario(model=tiny("noisy"), algorithms=[toy("toy"), "fedbuff"], stop={"uploads": 200}, target=0.8)
    (folder / "study.yaml").write_text(format_yaml(content))
    done = simfl_command("run", folder / "study.yaml", "-o", folder / "out", "-j", 1)
    assert done.returncode == 0, done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    return folder / "study.yaml", folder / "out"


@pytest.fixture
def heeding_ctrl_c():
    """A shell's background job ignores Ctrl-C, and so would the commands that a test starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_help_does_not_import_torch():
    modules = imported_modules("--help")
    assert "typer" in modules
    assert "torch" not in modules


def test_a_plain_run_leaves_slow_libraries_alone_and_skips_the_teardown(scenario, pictures, tmp_path):
    content = scenario(data={"path": str(pictures)}, model="resnet20", stop={"uploads": 1})
    (tmp_path / "study.yaml").write_text(format_yaml(content))
    done = command_after(WITNESS, "run", tmp_path / "study.yaml", "-o", tmp_path / "out", "-j", 2)
    assert done.returncode == 0, done.stderr
    modules = set(done.stdout.splitlines()[-1].split())
    assert "torch" in modules
    assert not modules & {"torch._dynamo", "sympy", "scipy", "torchvision", "transformers", "optuna"}
    assert ("matplotlib" not in modules) == (sys.platform == "linux")
    assert "torn down" not in done.stderr


def test_a_file_that_is_left_open_is_still_written(tmp_path):
    done = command_after(f"log = open({str(tmp_path / 'log')!r}, 'w'); log.write('kept')", "--version")
    assert done.returncode == 0
    assert (tmp_path / "log").read_text() == "kept"


def test_report_takes_a_new_target_without_torch(study, tmp_path):
    subprocess.run(["cp", "-r", study[1], tmp_path / "out"], check=True)
    assert "torch" not in imported_modules("report", tmp_path / "out", "--target", "0.01")
    assert list(pd.read_csv(tmp_path / "out/runs.csv").time_to_target_s) == [0, 0]


@pytest.mark.parametrize(("until", "cause"), [("300", "--until: a time needs a unit"), ("0 s", "a time above 0")])
def test_report_needs_a_time_to_draw_until(study, tmp_path, until, cause):
    done = simfl_command("report", study[1], "-o", tmp_path, "--until", until)
    assert done.returncode == 2
    assert cause in done.stderr


def test_wrong_input_exits_with_2_and_no_traceback(study, tmp_path):
    done = simfl_command("run", study[0], "-o", tmp_path, "--set", "stop.time=5")
    assert done.returncode == 2
    assert done.stderr == "error: --set stop.time: stop.time: a time needs a unit. Write it like '5 s'.\n"


def test_a_failed_run_exits_with_1(study, tmp_path):
    done = simfl_command("run", study[0], "-o", tmp_path, "-j", 2, "--set", f"model={tiny('raising')}")
    assert done.returncode == 1
    assert "a fault in the user's model" in done.stderr


def test_list_names_what_ships():
    assert {"quickstart", "fedbuff", "jetson-nano", "lenet5", "cifar10"} <= set(simfl_command("list").stdout.split())


@pytest.mark.usefixtures("heeding_ctrl_c")
def test_a_killed_run_leaves_no_worker_and_resumes_to_the_same_files(study, tmp_path):
    arguments = ["run", study[0], "-o", tmp_path, "-j", "2"]
    for algorithm, kill, status in [("toy", signal.SIGKILL, -9), ("fedbuff", signal.SIGINT, 130)]:
        command = [*COMMAND, *arguments, "--checkpoint-every", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
            while not list(tmp_path.glob(f"runs/{algorithm}*/checkpoint/???.safetensors")):
                assert process.poll() is None
                time.sleep(0.01)
            children = psutil.Process(process.pid).children()
            (os.killpg if kill == signal.SIGINT else os.kill)(process.pid, kill)  # As a terminal sends Ctrl-C.
            # The pipe closes only when every child has let go of it, that is, has exited.
            assert "Traceback" not in process.communicate(timeout=120)[1]
        assert len(children) >= 2
        assert process.returncode == status
    assert "resuming" in simfl_command(*arguments).stderr
    assert files_of(tmp_path) == files_of(study[1])


def test_plan_takes_every_flag_of_run(study, tmp_path):
    flags = ["-j", 1, "--checkpoint-every", 5, "--memory-budget", "1 GB", "--accelerator", "cuda"]
    done = simfl_command("plan", study[0], "-o", tmp_path, *flags, "--cluster", "tcp://127.0.0.1:1")
    assert done.returncode == 0, done.stderr
    assert list(pd.read_csv(tmp_path / "runs.csv").uploads) == [200, 200]
