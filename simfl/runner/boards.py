"""A run's groups, and how far the prices of their steps can be trusted."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from simfl.engine.board import Board
from simfl.runner.expand import Run
from simfl.scenario.fleet import Group
from simfl.scenario.schema import Scenario
from simfl.training.steps import Recipe
from simfl.training.workload import Workload


def groups_at_work(scenario: Scenario, workload: Workload) -> Iterator[tuple[Group, range, int]]:
    """Each group with its clients, and the largest batch that their shards allow."""
    for group, end in zip(scenario.fleet, accumulate(group.count for group in scenario.fleet), strict=True):
        largest_shard = max(map(len, workload.shards[end - group.count : end]))
        yield group, range(end - group.count, end), min(scenario.train.batch_size, largest_shard)


def trust_in_steps(run: Run, workload: Workload) -> list[dict[str, Any]]:
    """Of a plain step on each profiled board. Groups that are priced alike count once."""
    scenario, steps = run.scenario, []
    for group, clients, batch_size in groups_at_work(scenario, workload):
        board = Board(group, run.profiles, workload, scenario.clock == "uncertain")
        step = board.trust(Recipe.of(workload.setup_of(clients[0]).model, scenario.train), batch_size)
        if step and step not in steps:
            steps.append(step)
    return steps
