"""The commands that help to write a scenario: `simfl list`, `copy`, `schema`, `partition` and `check`."""

import json
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from simfl.checking.check import Check
from simfl.checking.planner import Comparison, Comparisons
from simfl.console.printing import duration, print_table
from simfl.data.client_data import split_settings
from simfl.data.partition_file import format_split
from simfl.data.sources import DATASETS, DataSpec
from simfl.devices.links import load_link, load_network, load_radio, shipped_links, shipped_networks, shipped_radios
from simfl.devices.profiles import load_profile, shipped_profiles
from simfl.errors import InputError, unknown_name
from simfl.files import check_file_destination, write_new, write_text
from simfl.models.zoo import MODELS
from simfl.reading.text import read_text
from simfl.registry import ADDED_PARTS, ALGORITHMS
from simfl.registry.json_schema import scenario_schema
from simfl.registry.resolving import installed
from simfl.report.escaping import one_line
from simfl.runner.expand import runs_on_the_fleet
from simfl.runner.writing import scenario_text
from simfl.scenario.document import Document
from simfl.scenario.fleet import Bandwidth, DrawnLatency
from simfl.scenario.opening import shipped_code, shipped_scenarios
from simfl.scenario.units import POWER, RATE, approximate_size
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
    runs = runs_on_the_fleet(document)
    run = next((run for run in runs if seed in (None, run.seed)), None)
    if run is None:
        raise InputError(f"the scenario has no seed {seed}. Add it with --set seeds=[{seed}].")
    if any(split_settings(other.scenario) != split_settings(run.scenario) for other in runs):
        raise InputError("the sweep changes the split. Choose one of its points with --set.")
    with document.blame("data"):
        dataset = cache.dataset(DataSpec.of(run.scenario, run.inputs))
    with document.blame("partition"):
        shards = run.experiment(cache).data.shards
    path = write_new(path, format_split(dataset, shards), force)
    print(f"Wrote {path}: {sum(map(len, shards))} samples of {len(shards)} clients, for seed {run.seed}.")


def check_scenario(document: Document, log: Path, out: Path | None, force: bool) -> None:
    log, out = log.expanduser(), out and out.expanduser()
    if out:
        if out.resolve() == log.resolve():
            raise InputError(f"{out} is the log itself. Choose another file with -o.")
        check_file_destination(out, force)
    check = Check(document, log)
    _print_comparisons(f"The scenario against {log}", check.group_names, check.comparisons)
    _print_lines(["Times are medians. A negative error means that the scenario is too fast.", *check.notes])
    if not out:
        print("To write the scenario corrected to these jobs, add -o FILE.")
        return
    corrected = check.correct()
    credit = f"# Corrected by simfl check to the jobs in {one_line(log.name)}.\n"
    write_new(out, scenario_text(corrected.document, out.parent) + credit, force)
    print()
    _print_comparisons("After correction", check.group_names, corrected.comparisons)
    _print_lines(corrected.notes)
    print(f"Wrote {out}, with {'these changes:' if corrected.edits else 'no change.'}")
    _print_lines(f"  {key}: " + json.dumps(value).replace('"', "") for key, value in corrected.edits.items())


def _print_comparisons(title: str, group_names: list[str], comparisons: Comparisons) -> None:
    rows = []
    for (group, phase), each in comparisons.items():
        times = [_time(each.measured_s), _time(each.predicted_s)]
        rows.append([one_line(group_names[group]), phase, each.job_count, *times, _error(each)])
    print_table(one_line(title), ["group", "phase", "jobs", "measured", "predicted", "error"], rows)


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if 0.9995 <= seconds < 10 else duration(seconds)


def _error(comparison: Comparison) -> str:
    return f"{comparison.error:+z.1%}" if comparison.measured_s or not comparison.predicted_s else "-"


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(one_line(line))


Rows = tuple[list[str], list[list[str]]]


def _scenarios() -> Rows:
    rows = [[name, read_text(path).partition("\n")[0].lstrip("# ")] for name, path in shipped_scenarios().items()]
    return ["name", "what it shows"], rows


def _algorithms() -> Rows:
    rows = []
    for name, preset in ALGORITHMS.items():
        rows.append([name, preset.summary, ", ".join(key for part in preset.parts for key in part.valid_keys())])
    for key, (shipped, _) in ADDED_PARTS.items():
        rows += [
            [f"{key}: {name}", "Goes with any rule", ", ".join(part.valid_keys())] for name, part in shipped.items()
        ]
    rows += [[name, f"Installed: {entry.value}", ""] for name, entry in installed().items()]
    return ["name", "rule", "settings"], rows


def _devices() -> Rows:
    profiles = map(load_profile, shipped_profiles())
    rows = [[p.name, p.evidence, approximate_size(p.memory_bytes or 0), p.sources["seconds_per"]] for p in profiles]
    return ["name", "evidence", "memory", "source of its step times"], rows


def _links() -> Rows:
    rows = [
        [link.name, _bandwidth(link.up), _bandwidth(link.down), _latency(link.latency_s), link.evidence]
        for link in map(load_link, shipped_links())
    ]
    return ["name", "up", "down", "latency", "evidence"], rows


def _bandwidth(given: Bandwidth) -> str:
    if given.markov:
        return f"mean {RATE.format(round(fmean(given.markov.states) / 1250) * 1250)}"  # To 0.01 Mbit/s.
    if given.percentiles:
        return f"median {RATE.format(given.percentiles['50'])}"
    return RATE.format(given.bytes_per_s or 0)


def _latency(given: float | DrawnLatency) -> str:
    return f"median {duration(given.percentiles['50'])}" if isinstance(given, DrawnLatency) else duration(given)


def _networks() -> Rows:
    rows = [[each.name, RATE.format(each.bytes_per_s), each.evidence] for each in map(load_network, shipped_networks())]
    return ["name", "shared rate", "evidence"], rows


def _radios() -> Rows:
    rows = []
    for radio in map(load_radio, shipped_radios()):
        powers = [POWER.format(power_w or 0) for power_w in (radio.active_w, radio.max_w)]
        rows.append([radio.name, *powers, duration(radio.tail_s or 0), radio.evidence])
    return ["name", "active", "at most", "tail", "evidence"], rows


def _models() -> Rows:
    return ["name"], [[name] for name in [*MODELS, "hf:NAME", "torchvision:NAME", "timm:NAME", "FILE.py:FUNCTION"]]


def _data() -> Rows:
    return ["name", "contents"], [list(item) for item in DATASETS.items()]


_LISTINGS = (_scenarios, _algorithms, _devices, _links, _networks, _radios, _models, _data)
_SECTIONS = {listing.__name__.removeprefix("_"): listing for listing in _LISTINGS}


def print_catalogue(section: str | None) -> None:
    if section and section not in _SECTIONS:
        raise InputError(unknown_name("section", section, _SECTIONS))
    for name in [section] if section else _SECTIONS:
        print_table(name.capitalize(), *_SECTIONS[name]())
