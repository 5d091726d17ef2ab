"""The commands, flags and shipped names of release 0.1.0. More may be added; none may go."""

import re

import pandas as pd
import pytest

from tests.release.support import DATA, missing, output_of

FLAGS = {  # A long flag, with its short form after a slash.
    "run": "--out/-o --jobs/-j --set --checkpoint-every --memory-budget --accelerator --cluster",
    "plan": "--out/-o --set",
    "report": "--target --baseline --out/-o",
    "cost": "--device --input --batch --classes --vocabulary --momentum --head-only --json",
    "calibrate": "--out/-o --name --threads --accelerator --force",
    "fit": "--device --out/-o --force",
    "pretrain": "--out/-o --force",
    "copy": "--force",
    "schema": "",
    "partition": "--out/-o --seed --set --force",
    "list": "",
}
SHIPPED = {
    "scenarios": """
        quickstart staleness continual fedasmu fedfreeze fedfreeze-fashion-mnist fedfreeze-cifar10 fedfreeze-cifar100
        moon moon-cifar10 moon-cifar100""",
    "algorithms": """
        fedavg fedprox feddyn port fedsa fedbuff ca2fl fadas fedasync aso-fed fedasmu fedfreeze moon fed-lscl
        fed-lscl-async heads-alone small-alone local""",
    "devices": """
        raspberry-pi-3b-plus raspberry-pi-4 raspberry-pi-5 jetson-nano jetson-tx2 jetson-xavier-nx jetson-agx-orin
        jetson-orin-nano""",
    "links": "ethernet wifi lte 3g",
    "models": """
        lenet5 resnet8 resnet20 mobilenet-small mlp textcnn fedfreeze-lenet vgg11 resnet12 fedasmu-cnn alexnet moon-cnn
        moon-resnet50 hf:NAME torchvision:NAME timm:NAME FILE.py:FUNCTION""",
    "data": "fashion-mnist-small fashion-mnist mnist cifar10 cifar100",
}


def flags_in(help_text):
    """The flags that begin a line of the help, alone and as long/short."""
    rows = re.findall(r"^[^\w-]*(--[\w-]+)(?: +(-\w)\b)?", help_text, re.MULTILINE)
    return {long for long, _ in rows} | {f"{long}/{short}" for long, short in rows}


def test_flags_before_a_command():
    assert not missing("--version --help/-h", flags_in(output_of("--help")))
    assert re.fullmatch(r"simfl \d+\.\d+\.\d+\S*\n", output_of("--version"))


@pytest.mark.parametrize("command", FLAGS)
def test_flags_of_a_command(command):
    assert not missing(f"{FLAGS[command]} --help/-h", flags_in(output_of(command, "--help")))


@pytest.mark.parametrize("section", SHIPPED)
def test_shipped_names(section):
    assert not missing(SHIPPED[section], re.findall(r"^ *(\S+)", output_of("list", section), re.MULTILINE))


def test_copy_takes_a_name_and_perhaps_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output_of("copy", "quickstart")
    output_of("copy", "quickstart", "study.yaml")
    assert (tmp_path / "study.yaml").read_text() == (tmp_path / "quickstart.yaml").read_text()


def test_partition_writes_its_columns(tmp_path):
    output_of("partition", DATA / "finished/study.yaml", "--seed", 1, "-o", tmp_path / "split.csv")
    assert not missing("sample client label", pd.read_csv(tmp_path / "split.csv").columns)
