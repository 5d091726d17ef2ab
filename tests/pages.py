"""Following a page of the manual as its reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import HERE

DOCS = HERE.parent / "docs"


def save_files(page, folder):
    """Each block that begins with a file's name."""
    blocks = re.findall(r"```\w+\n(# (\S+\.\w+)\n.*?)```", (DOCS / page).read_text(), re.DOTALL)
    for text, name in blocks:
        (folder / name).write_text(text)
    return {name: text for text, name in blocks}


def run_commands(page, folder):
    """All that its shell blocks print."""
    commands = "".join(re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    env = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    return subprocess.run(
        ["sh", "-ec", commands], cwd=folder, env=env, check=True, text=True, stdout=subprocess.PIPE
    ).stdout
