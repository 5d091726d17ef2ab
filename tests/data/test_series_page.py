"""The examples of docs/series.md, run from the page as a new user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.pages import DOCS, save_files


@pytest.mark.parametrize(("name", "score", "least"), [("bursts", "final_accuracy", 0.95), ("meters", "final_r2", 0.95)])
def test_an_example_runs_and_reaches_its_target(tmp_path, name, score, least):
    save_files("series.md", tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / "series.md").read_text(), re.DOTALL)
    [commands] = [block for block in blocks if name in block]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    [run] = pd.read_csv(tmp_path / "results" / name / "runs.csv").to_dict("records")
    assert run[score] > least
    assert run["time_to_target_s"] > 0
