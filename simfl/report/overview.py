"""The scenario in a few lines, from the result files."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from simfl.errors import InputError
from simfl.reading.text import read_text
from simfl.reading.yaml import parse_yaml
from simfl.report.escaping import one_line
from simfl.report.names import KeyNames, counted, listed, value_name
from simfl.report.units import TIME, amount
from simfl.report.view import View
from simfl.results.folder import SCENARIO_FILE
from simfl.results.settings import NOT_SWEPT, cell, in_order
from simfl.scenario import units
from simfl.scenario.schema import VARIANT
from simfl.usercode import short_name

_MOST_VARIANTS = 12
_MOST_EXCEPTIONS = 3


def overview(view: View) -> list[str]:
    """A report can do without a run's scenario.yaml, so the lines that need it are left out if it cannot be read."""
    described = {}
    for run in view.results.runs.drop_duplicates("algorithm").to_dict("records"):
        with suppress(InputError, LookupError, TypeError, AttributeError):
            path = (view.results.folder / run["path"] / SCENARIO_FILE).resolve()
            scenario = parse_yaml(read_text(path), SCENARIO_FILE).content
            described[view.methods[run["algorithm"]]] = [each(scenario) for each in (_task, _job, _fleet, _stop)]
    lines = [
        _with_exceptions(dict(zip(described, alike, strict=True))) for alike in zip(*described.values(), strict=True)
    ]
    lines += _busier_methods(view)
    if described and view.results.swept_keys:
        lines.append("Where the variants or swept values below change any of that, it describes the first of them.")
    return [one_line(line) for line in [*lines, *_compared(view)]]


def _with_exceptions(by_method: dict[str, str]) -> str:
    """The commonest sentence, and then those of the methods that differ."""
    (usual, _), *others = Counter(by_method.values()).most_common()
    exceptions = [
        f"For {listed([method for method, own in by_method.items() if own == other])}, {other[0].lower()}{other[1:]}"
        for other, _ in others
    ]
    return " ".join([usual, *exceptions[:_MOST_EXCEPTIONS], *["Others differ too."] * (len(others) > _MOST_EXCEPTIONS)])


def _task(scenario: dict[str, Any]) -> str:
    data, model, partition = (scenario[key] for key in ("data", "model", "partition"))
    model = value_name(short_name(model["name"] if isinstance(model, dict) else model))
    source = short_name(data["name"]) if data["name"] else PurePath(data["path"]).name
    splits = {"iid": "IID", "dirichlet": f"by a Dirichlet law with alpha {partition['alpha']}", "natural": "by owner"}
    split = "into task streams" if scenario.get("tasks") else splits.get(partition["kind"], f"by {partition['kind']}")
    return f"The model is {model}, and the data is {source}, split {split}."


def _job(scenario: dict[str, Any]) -> str:
    train = scenario["train"]
    unit = "step" if train.get("steps") else "epoch"
    length = train[f"{unit}s"]
    job = f"a scheduled number of {unit}s" if isinstance(length, dict) else counted(length, unit)
    return f"A job is {job} in batches of {train['batch_size']}."


def _fleet(scenario: dict[str, Any]) -> str:
    groups = []
    for group in scenario["fleet"]:
        device, link = group["device"], group["link"]
        board = value_name(device["name"]) if device["name"] else "of a given speed"
        rate = f" with {link['up']} up" if isinstance(link["up"], str) else ""
        way = f" on {link['preset']}" if link["preset"] else rate
        groups.append(f"{group['count']:,} {board}{way}" + (f" ({group['name']})" if group.get("name") else ""))
    count, at_once = sum(group["count"] for group in scenario["fleet"]), scenario["server"]["concurrency"]
    return f"The fleet has {counted(count, 'client')}, {at_once:,} at work at a time: {listed(groups)}."


def _busier_methods(view: View) -> list[str]:
    """Those that exceed their own concurrency, as over-selection does, so that the fleet's line understates them."""
    most_slots: dict[str, int] = {}
    for run, record in view.results.each_run():
        if (slots := record.outcome.get("most_slots", 0)) > record.outcome.get("concurrency", slots):
            method = view.methods[run["algorithm"]]
            most_slots[method] = max(slots, most_slots.get(method, 0))
    counts = [f"up to {slots:,} under {method}" for method, slots in most_slots.items()]
    return [f"With the extra jobs that a method starts, the clients at work are {listed(counts)}."] if counts else []


def _stop(scenario: dict[str, Any]) -> str:
    stop = scenario["stop"]
    limits = [amount(units.TIME.parse(stop["time"]), TIME)] if stop["time"] else []
    limits += [counted(stop[f"{unit}s"], unit) for unit in ("version", "upload") if stop[f"{unit}s"]]
    return f"A run stops after {' or '.join(limits)}{', or once it holds the target' * stop['at_target']}."


def _compared(view: View) -> Iterator[str]:
    results = view.results
    seeds = " to ".join(dict.fromkeys(str(count) for count in results.summary["seeds"].agg(["min", "max"])))
    verb = "compares" if len(view.methods) > 1 else "has"
    yield f"The study {verb} {listed([*view.methods.values()], 12)}, with {seeds} seed{'s' * (seeds != '1')}."
    for key in (key for key in results.swept_keys if key != VARIANT):
        values = [value_name(each) for each in in_order(results.summary[key]) if each != NOT_SWEPT]
        yield f"{view.keys.axis(key)}: {listed(values, 12)}."
    for name, changes in list(results.variants.items())[:_MOST_VARIANTS]:
        keys = KeyNames(changes, view.methods)
        settings = [f"the {keys.in_words(key)} to {value_name(cell(value))}" for key, value in changes.items()]
        yield f"The variant “{name}” {f'sets {listed(settings)}' if settings else 'changes nothing'}."
