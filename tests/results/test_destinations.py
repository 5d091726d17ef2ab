import pytest

import simfl
from tests.results.made_up import run, write_folder

FILE_COMMANDS = [
    ["partition", "quickstart", "-o"],
    ["calibrate", "-o"],
    ["pretrain", ".", "-o"],
    ["copy", "quickstart"],
]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "notes.txt").write_text("precious")
    yield tmp_path / "notes.txt"
    assert (tmp_path / "notes.txt").read_text() == "precious"


@pytest.mark.parametrize("below", ["", "results/new"])
def test_a_file_is_refused_as_a_result_folder(scenario, file, below, command, tmp_path):
    for function in (simfl.run, simfl.plan):
        with pytest.raises(simfl.InputError, match=r"notes\.txt is a file, not a folder"):
            function(scenario(), file / below)
    status, printed = command("report", write_folder(tmp_path / "a", [run()]), "-o", file / below)
    assert (status, "notes.txt is a file, not a folder" in printed) == (2, True)


@pytest.mark.parametrize("arguments", FILE_COMMANDS)
def test_a_file_is_refused_as_the_parent_of_another(file, command, arguments):
    status, printed = command(*arguments, file / "new.yaml")
    assert (status, "notes.txt is a file, not a folder" in printed) == (2, True)


@pytest.mark.parametrize("arguments", FILE_COMMANDS[1:3])
def test_a_folder_is_refused_as_a_file_even_with_force(tmp_path, command, arguments):
    (tmp_path / "new.yaml").mkdir()
    status, printed = command(*arguments, tmp_path / "new.yaml", "--force")
    assert (status, "is a folder" in printed) == (2, True)
