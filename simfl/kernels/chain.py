"""Stages that follow one another, as one operator of autograd. For small layers, each operator costs as much in Python
as the layer's arithmetic."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from simfl.kernels.stages import Gradients, Rate, Saved, Shape, Stage


@dataclass(frozen=True)
class Chain:
    input_shape: Shape
    stages: tuple[Stage, ...]
    operand_counts: tuple[int, ...]

    def __call__(self, x: Tensor, *operands: Tensor | None, rates: Sequence[float] = ()) -> Tensor:
        """An operand with a rate takes its step of SGD in the backward pass if it can, and then gets no gradient."""
        if torch.is_grad_enabled():
            y: Tensor = _Operator.apply(self, rates, x, *operands)
            return y
        self._check(x)
        for stage, own in self.with_operands(operands):
            x = stage.forward(x, *own)[0]
        return x

    def forward(self, x: Tensor, operands: Sequence[Tensor | None]) -> tuple[Tensor, list[Saved]]:
        self._check(x)
        saved = []
        for stage, own in self.with_operands(operands):
            x, kept = stage.forward(x, *own)
            saved.append(kept)
        return x, saved

    def backward(self, dy: Any, saved: Sequence[Saved], passes: bool, rates: list[Rate]) -> Gradients:
        """The input's gradient if it `passes` one on, and then each operand's."""
        found: list[Tensor | None] = [None] * len(rates)
        lowest = -1 if passes else next(at for at, rate in enumerate(rates) if rate is not None)
        for stage, span, kept in reversed([*zip(self.stages, self._spans, saved, strict=True)]):
            goes_on = lowest < span.start  # Otherwise all the layers below are frozen.
            dy, *found[span] = stage.backward(dy, kept, goes_on, rates[span])
            if not goes_on:
                return None, *found
        return dy, *found

    def with_operands(self, operands: Sequence[Any]) -> Iterator[tuple[Stage, Sequence[Any]]]:
        return zip(self.stages, [operands[span] for span in self._spans], strict=True)

    @cached_property
    def _spans(self) -> list[slice]:
        return _spans_of(self.operand_counts)

    def _check(self, x: Tensor) -> None:
        if x.shape != self.input_shape or x.dtype != torch.float32:
            raise RuntimeError("the tuned kernels got a tensor of an unforeseen shape. Write 'kernels: pytorch'.")


class _Operator(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, chain: Chain, rates: Sequence[float], x: Tensor, *operands: Tensor | None) -> Tensor:
        y, saved = chain.forward(x, operands)
        groups = [(x, *operands), *saved]
        ctx.chain, ctx.rates, ctx.spans = chain, rates or [0.0] * len(operands), _spans_of(map(len, groups))
        ctx.save_for_backward(*(each for group in groups for each in group))
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Gradients:
        arguments, *saved = map(ctx.saved_tensors.__getitem__, ctx.spans)
        needs = ctx.needs_input_grad[2:]
        if torch.is_grad_enabled():
            return None, None, *_differentiable_gradients(ctx.chain, arguments, needs, gradients[0])
        rates: list[Rate] = [rate if is_needed else None for rate, is_needed in zip(ctx.rates, needs[1:], strict=True)]
        return None, None, *ctx.chain.backward(gradients[0], saved, needs[0], rates)


def _differentiable_gradients(chain: Chain, arguments: Sequence[Any], needs: Sequence[bool], dy: Tensor) -> Gradients:
    """For a loss with second derivatives, which the kernels lack: PyTorch computes the stages again."""
    # Views, so that a tensor that is given twice gets each part of its gradient once.
    arguments = [each.view_as(each) if is_needed else each for each, is_needed in zip(arguments, needs, strict=True)]
    y, *operands = arguments
    for stage, own in chain.with_operands(operands):
        y = stage.plain(y, *own)
    wanted = [each for each, is_needed in zip(arguments, needs, strict=True) if is_needed]
    found = iter(torch.autograd.grad(y, wanted, dy, create_graph=True))
    return tuple(next(found) if is_needed else None for is_needed in needs)


def _spans_of(counts: Iterable[int]) -> list[slice]:
    return [slice(*edges) for edges in pairwise([0, *accumulate(counts)])]
