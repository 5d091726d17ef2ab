"""`simfl copy`, `simfl schema` and `simfl partition`: files to start from, and to check against."""

import json
from pathlib import Path

from simfl.data.partition import format_split
from simfl.data.sources import DataSpec
from simfl.errors import InputError, unknown_name
from simfl.files import check_file_destination, write_new, write_text
from simfl.reading.text import read_text
from simfl.registry.json_schema import scenario_schema
from simfl.runner.expand import expand
from simfl.scenario.document import Document
from simfl.scenario.opening import shipped_code, shipped_scenarios
from simfl.training.cache import ProcessCache

SCHEMA_FILE = "simfl.schema.json"


def schema_text() -> str:
    return json.dumps(scenario_schema(), indent=1) + "\n"


def copy_scenario(name: str, path: Path | None, force: bool) -> None:
    shipped = shipped_scenarios()
    if name not in shipped:
        raise InputError(unknown_name("shipped scenario", name, shipped))
    path = path / f"{name}.yaml" if path and path.is_dir() else path or Path(f"{name}.yaml")
    path = path.expanduser()
    code = {path.with_name(file.name): read_text(file) for file in sorted(shipped_code(shipped[name]))}
    new_code = {file: text for file, text in code.items() if not (file.is_file() and read_text(file) == text)}
    for file in new_code:
        check_file_destination(file, force, "another folder")
    path = write_new(path, f"# yaml-language-server: $schema={SCHEMA_FILE}\n{read_text(shipped[name])}", force)
    for file, text in new_code.items():
        write_text(file, text)
    write_text(path.with_name(SCHEMA_FILE), schema_text())
    written = ", ".join(map(str, [path, *new_code]))
    print(f"Wrote {written}, and {SCHEMA_FILE} for your editor. Edit it, then: simfl run {path}")


def export_partition(document: Document, seed: int | None, path: Path, force: bool) -> None:
    cache = ProcessCache()
    runs = expand(document)
    run = next((run for run in runs if seed in (None, run.seed)), None)
    if run is None:
        raise InputError(f"the scenario has no seed {seed}. Add it with --set seeds=[{seed}].")
    keys = ("data", "partition", "tasks", "client_count")
    if any(getattr(other.scenario, key) != getattr(run.scenario, key) for other in runs for key in keys):
        raise InputError("the sweep changes the split. Choose one of its points with --set.")
    with document.blame("data"):
        dataset = cache.dataset(DataSpec.of(run.scenario, run.inputs))
    with document.blame("partition"):
        shards = run.experiment(cache).data.shards
    path = write_new(path, format_split(dataset, shards), force)
    print(f"Wrote {path}: {sum(map(len, shards))} samples of {len(shards)} clients, for seed {run.seed}.")
