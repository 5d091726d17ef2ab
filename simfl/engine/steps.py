"""The kinds of step that a run's jobs take, and what each costs on a board."""

from functools import lru_cache
from typing import NamedTuple

from simfl.engine.board import Board, Price
from simfl.errors import InputError, unknown_name
from simfl.parts.base import Algorithm, Objective
from simfl.training.batches import Batches, Extra
from simfl.training.models import ClientModels
from simfl.training.steps import StepSpec
from simfl.training.weights import Layout


class Tally(NamedTuple):
    samples: int
    counts_by_size: list[tuple[int, int]]


@lru_cache(maxsize=4096)
def tally(shard_size: int, batch_size: int, first_step: int, stop_step: int) -> Tally:
    """What a range of steps goes through. A fleet's shards have few sizes, and its jobs few ranges."""
    batches = Batches(shard_size, batch_size)
    return Tally(batches.samples(first_step, stop_step), batches.count_by_size(first_step, stop_step))


class PricedStep(dict[int, Price]):
    """One kind of step on one board, with its price for each size of batch."""

    def __init__(self, spec: StepSpec, board: Board) -> None:
        self.spec = spec
        self._board = board

    def __missing__(self, batch_size: int) -> Price:
        return self.setdefault(batch_size, self._board.step_price(self.spec, batch_size))

    def cost_s(self, shard_size: int, batch_size: int, first_step: int, count: int) -> float:
        total_s = 0.0
        for size, times in tally(shard_size, batch_size, first_step, first_step + count).counts_by_size:
            total_s += times * self[size].seconds
        return total_s


class StepCatalogue:
    """Most jobs take a step that an earlier one took. Describing it anew would cost more than the rest of its range."""

    def __init__(self, algorithm: Algorithm, models: ClientModels) -> None:
        self._algorithm = algorithm
        self._models = models
        self._known: dict[tuple[Board, int, tuple[str, ...], frozenset[str]], PricedStep] = {}

    def find(
        self,
        board: Board,
        client: int,
        layout: Layout,
        *,
        objectives: tuple[Objective, ...],
        references: tuple[str, ...],
        frozen: frozenset[str],
        extras: tuple[Extra, ...],
    ) -> PricedStep:
        if frozen and (unknown := sorted(frozen - layout.entries.keys())):
            raise InputError(f"the freezer names an {unknown_name('parameter', unknown[0], layout.entries)}")
        models = self._models
        key = board, client % len(models.setups), references, frozen
        # Extras hold one job's values, and a schedule gives each job objectives of its own.
        is_reusable = not extras and objectives is self._algorithm.objectives
        if is_reusable and key in self._known:
            return self._known[key]
        spec = models.step(
            models.setup_of(client).model,
            objectives=self._algorithm.for_workers(objectives),
            references=references,
            frozen=frozen,
            extras=extras,
        )
        models.specs[spec] = None
        step = PricedStep(spec, board)
        if is_reusable:
            self._known[key] = step
        return step
