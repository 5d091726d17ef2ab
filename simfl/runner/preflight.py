"""The checks that need the data and the model. They run before anything is written."""

from simfl.data.sources import DataSpec
from simfl.engine.clock import INSTANT_S
from simfl.engine.fleet import Board
from simfl.errors import InputError, describe
from simfl.runner.expand import Run
from simfl.training.steps import Recipe
from simfl.training.workload import Workload
from simfl.training.workspace import Workspace


def check(run: Run, workspace: Workspace) -> None:
    scenario, document = run.scenario, run.document
    with document.blame("data"):
        workspace.dataset(DataSpec.of(scenario.data, run.inputs))
    with document.blame("fleet"):
        workload = Workload(scenario, run.seed, run.inputs, workspace)
    with document.blame("model"):
        workspace.model(workload.setup)
        try:
            workload.work(Recipe(workload.setup.model), scenario.train.batch_size)
        except Exception as error:
            raise InputError(f"a training step fails: {describe(error)}") from error
    smallest_batch = min(scenario.train.batch_size, *map(len, workload.shards))
    for index, group in enumerate(scenario.fleet):
        step_s = Board(group, run.profiles, workload).step_s(Recipe(workload.setup.model), smallest_batch)
        if step_s * (group.slowdown.factor or min(group.slowdown.uniform or [1])) <= INSTANT_S:
            message = "a job here would take no time. Raise seconds_per_sample or slowdown."
            raise document.error(("fleet", str(index)), message)
