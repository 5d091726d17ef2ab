import json
import shutil

import pytest

import simfl
from simfl.results.reading import load_results
from tests.support import files_of


def without_last_row(content):
    return b"".join(content.splitlines(keepends=True)[:-1])


def with_last_byte_changed(content):
    return content[:-1] + bytes([content[-1] ^ 1])


DAMAGE = [
    ("curve.csv", without_last_row),
    ("updates.csv", without_last_row),
    ("labels.csv", without_last_row),
    ("model.safetensors", with_last_byte_changed),
    ("run.json", lambda content: content.replace(b'"uploads": 12', b'"uploads": 13')),
    ("run.json", lambda content: content[:40]),
    ("run.json", lambda content: b"[]"),
    ("curve.csv", lambda content: None),
]
INDEX_DAMAGE = [
    lambda content: None,
    lambda content: content[:50],
    lambda content: content.replace(b'"target": 0.6', b'"target": 0.8'),
]


def spoil(path, change):
    before = path.read_bytes()
    after = change(before)
    assert after != before
    path.unlink() if after is None else path.write_bytes(after)


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*")}


@pytest.fixture(scope="module")
def study(scenario):
    """With a seed for each kind of damage, and one to spare."""
    return scenario(seeds=list(range(len(DAMAGE) + 1)), target=0.6)


@pytest.fixture(scope="module")
def sound(study, tmp_path_factory):
    return simfl.run(study, tmp_path_factory.mktemp("sound"), jobs=1)


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound.folder, tmp_path / "copy")


@pytest.mark.parametrize(("name", "change"), DAMAGE)
def test_a_report_and_a_comparison_refuse_a_damaged_run(sound, folder, command, tmp_path, name, change):
    spoil(folder / sound.runs.path[1] / name, change)
    for arguments in [[folder], [sound.folder, folder, "-o", tmp_path / "both"]]:
        status, printed = command("report", *arguments)
        assert status == 2
        assert f"{sound.runs.path[1]} is damaged: {name}" in printed
        assert "Repeat the command" in printed


def test_run_does_only_the_damaged_runs_again_and_says_why(study, sound, folder):
    for path, (name, change) in zip(sound.runs.path, DAMAGE, strict=False):
        spoil(folder / path / name, change)
    spared = {path: ns for path, ns in stamps(folder).items() if path.parent == folder / sound.runs.path.iloc[-1]}
    with pytest.warns(UserWarning) as said:
        simfl.run(study, folder, jobs=1)
    assert files_of(folder) == files_of(sound.folder)
    assert spared.items() <= stamps(folder).items()
    reasons = [str(each.message) for each in said if "done again" in str(each.message)]
    assert all(name in reason for (name, _), reason in zip(DAMAGE, reasons, strict=True))


def test_an_identical_run_is_not_copied_from_a_damaged_run(study, sound, folder):
    for path, (name, change) in zip(sound.runs.path, DAMAGE, strict=False):
        spoil(folder / path / name, change)
    relabelled = simfl.run(study | {"algorithms": [{"name": "fedasync", "label": "b"}]}, folder, jobs=1)
    for new, old in zip(relabelled.runs.path, sound.runs.path, strict=True):
        assert files_of(folder / new) | {"scenario.yaml": 0} == files_of(sound.folder / old) | {"scenario.yaml": 0}
    hosts = [json.loads((folder / path / "host.json").read_text()) for path in relabelled.runs.path]
    assert ["copied_from" in host for host in hosts] == [False] * len(DAMAGE) + [True]


def test_a_damaged_run_counts_as_unfinished_once_its_outcome_is_deleted(sound, folder):
    spoil(folder / sound.runs.path[0] / "curve.csv", without_last_row)
    (folder / sound.runs.path[0] / "run.json").unlink()
    results = load_results(folder)
    assert results.runs.status[0] == "unfinished"
    assert 0 not in set(results.curves.seed)


@pytest.mark.parametrize("change", INDEX_DAMAGE)
def test_a_damaged_index_is_refused_by_report_and_keeps_its_folder_from_a_plan(study, folder, command, change):
    spoil(folder / "simfl.json", change)
    status, printed = command("report", folder)
    assert (status, "Repeat the command that made the folder" in printed) == (2, True)
    with pytest.raises(simfl.InputError, match="holds results"):
        simfl.plan(study, folder)


@pytest.mark.parametrize("change", INDEX_DAMAGE[:2])
def test_run_mends_the_index_and_trains_nothing_though_the_models_are_deleted(study, sound, folder, change):
    spoil(folder / "simfl.json", change)
    for model in list(folder.glob("runs/*/model.safetensors")):
        model.unlink()
    before = stamps(folder)
    with pytest.warns(UserWarning, match="written anew"):
        simfl.run(study, folder, jobs=1)
    assert stamps(folder) == before
    assert files_of(folder).items() < files_of(sound.folder).items()


def test_a_comparison_spares_a_result_folder_that_lost_its_index(sound, folder, command):
    (folder / "simfl.json").unlink()
    status, printed = command("report", sound.folder, "-o", folder)
    assert (status, "holds results" in printed) == (2, True)


@pytest.mark.parametrize("name", ["simfl.json", "summary.csv"])
def test_another_programs_folder_is_not_taken_for_a_damaged_one(study, tmp_path, name):
    (tmp_path / "runs/first").mkdir(parents=True)
    (tmp_path / "runs/first/scenario.yaml").write_text("theirs")
    (tmp_path / name).write_text('{"theirs": 1}')
    before = files_of(tmp_path)
    with pytest.raises(simfl.InputError, match=r"not a simfl result folder.*Use another -o"):
        simfl.run(study, tmp_path)
    assert files_of(tmp_path) == before


def test_what_has_taken_a_checkpoints_name_is_kept_and_the_run_goes_on(study, sound, folder):
    notes = {"checkpoint": "checkpoint.kept-1", "checkpoint/checkpoint.json/note": "checkpoint.json.kept-1/note"}
    runs = [folder / path for path in sound.runs.path]
    for run, name in zip(runs, [*notes, "checkpoint"], strict=False):
        (run / name).parent.mkdir(parents=True, exist_ok=True)
        (run / name).write_text("mine")
    for run in runs[:2]:
        (run / "run.json").unlink()
    assert list(simfl.run(study, folder, jobs=1).runs.final_accuracy) == list(sound.runs.final_accuracy)
    for run, name in zip(runs, [*notes.values(), "checkpoint"], strict=False):
        assert (run / name).read_text() == "mine"


def test_a_folder_in_place_of_the_index_is_named(study, folder, command):
    (folder / "simfl.json").unlink()
    (folder / "simfl.json").mkdir()
    assert f"{folder / 'simfl.json'} is a folder" in command("report", folder)[1]
    with pytest.raises(simfl.InputError, match=r"simfl\.json is a folder.*Move it away"):
        simfl.run(study, folder, jobs=1)
