"""A run's boards: how far the prices of their steps can be trusted, and whether their memory holds a step."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

from simfl.devices.profiles import DataSheet, load_profile, shipped_profiles
from simfl.engine.board import Board
from simfl.engine.timeline import Experiment
from simfl.errors import InputError
from simfl.models.layers import all_but_last
from simfl.runner.expand import Run
from simfl.scenario.fleet import Group
from simfl.scenario.schema import Scenario
from simfl.scenario.units import approximate_size
from simfl.training.models import ClientModels
from simfl.training.steps import StepSpec


def groups_at_work(scenario: Scenario, experiment: Experiment) -> Iterator[tuple[Group, range, int]]:
    """Each group with its clients, and the largest batch that their shards allow."""
    for group, end in zip(scenario.fleet, accumulate(group.count for group in scenario.fleet), strict=True):
        largest_shard = max(map(len, experiment.data.shards[end - group.count : end]))
        yield group, range(end - group.count, end), min(scenario.train.batch_size, largest_shard)


def trust_in_steps(run: Run, experiment: Experiment) -> list[dict[str, Any]]:
    """Of a plain step on each profiled board. Groups that are priced alike count once."""
    scenario, steps = run.scenario, []
    for group, clients, batch_size in groups_at_work(scenario, experiment):
        board = Board(group, run.profiles, experiment.models, scenario.clock == "uncertain")
        setup = experiment.models.setup_of(clients[0])
        step = board.trust(StepSpec.of(setup.model, setup.problem, scenario.train), batch_size)
        if step and step not in steps:
            steps.append(step)
    return steps


def check_memory(models: ClientModels, specs: Iterable[StepSpec], batch_size: int, sheet: DataSheet) -> None:
    """Refuse a step that the board could not hold, and say what it could."""
    memory_bytes = sheet.memory_bytes
    assert memory_bytes

    def needed_bytes(spec: StepSpec, size: int = batch_size) -> float:
        return sheet.needed_bytes(models.counts(spec, size))

    spec = max(specs, key=needed_bytes)
    if needed_bytes(spec) <= memory_bytes:
        return
    layers = models.layers
    remedies: list[Iterator[tuple[str, StepSpec, int]]] = [
        ((f"train.batch_size: {size}", spec, size) for size in _halves(batch_size)),
        (
            (
                f"train.accumulate: {pieces}, which keeps the batch",
                replace(spec, accumulate=pieces),
                batch_size,
            )
            for pieces in (-(-batch_size // size) for size in _halves(batch_size))
        ),
        (
            (
                f"'freezing: {{name: prefix, layers: {len(layers) - kept}}}' in the algorithm",
                replace(spec, frozen=spec.frozen | all_but_last(layers, kept)),
                batch_size,
            )
            for kept in _halves(0 if spec.model.adaptation else len(layers))
        ),
    ]
    fitting = [
        next((text for text, other, size in each if needed_bytes(other, size) <= memory_bytes), None)
        for each in remedies
    ]
    counts, profiles = models.counts(spec, batch_size), map(load_profile, shipped_profiles())
    boards = [
        profile.name
        for profile in profiles
        if profile.name != sheet.name and profile.needed_bytes(counts) <= (profile.memory_bytes or 0)
    ]
    advice = "; or ".join(filter(None, fitting))
    hopeless = (
        "No model fits."
        if sheet.runtime_bytes >= memory_bytes
        else "No batch size or freezing fits. Use a smaller model."
    )
    raise InputError(
        f"a step needs about {approximate_size(needed_bytes(spec))} ({approximate_size(sheet.runtime_bytes)} of it "
        "for the system and PyTorch), and this board has "
        f"{approximate_size(memory_bytes)}. "
        + (f"It would fit with {advice}." if advice else hopeless)
        + (
            f" Boards that hold it as it is: {', '.join(boards)}."
            if boards
            else " No other shipped board holds it as it is."
        )
    )


def _halves(number: int) -> Iterator[int]:
    while number := number // 2:
        yield number
