"""Stages that follow one another, as one operator of autograd. For small layers, each operator costs as much in Python
as the layer's arithmetic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from simfl.kernels.stages import Gradients, Rate, Shape, Stage


@dataclass(frozen=True)
class Chain:
    input_shape: Shape
    stages: tuple[Stage, ...]
    operand_counts: tuple[int, ...]

    def __call__(self, x: Tensor, *operands: Tensor | None, rates: Sequence[float] = ()) -> Tensor:
        """An operand with a rate takes its step of SGD in the backward pass if it can, and then gets no gradient."""
        if x.shape != self.input_shape or x.dtype != torch.float32:
            raise RuntimeError("the tuned kernels got a tensor of an unforeseen shape. Write 'kernels: pytorch'.")
        if torch.is_grad_enabled():
            y: Tensor = _Operator.apply(self, rates, x, *operands)
            return y
        for stage, own in self.with_operands(operands):
            x = stage.forward(x, *own)[0]
        return x

    def with_operands(self, operands: Sequence[Any]) -> Iterator[tuple[Stage, list[Any]]]:
        return zip(self.stages, _split(operands, self.operand_counts), strict=True)


class _Operator(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, chain: Chain, rates: Sequence[float], x: Tensor, *operands: Tensor | None) -> Tensor:
        kept, ctx.counts = [x, *operands], [1 + len(operands)]
        for stage, own in chain.with_operands(operands):
            x, saved = stage.forward(x, *own)
            kept += saved
            ctx.counts.append(len(saved))
        ctx.chain, ctx.rates = chain, rates or [0.0] * len(operands)
        ctx.save_for_backward(*kept)
        return x

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Gradients:
        arguments, *saved = _split(ctx.saved_tensors, ctx.counts)
        needs = ctx.needs_input_grad[2:]
        if torch.is_grad_enabled():
            return None, None, *_differentiable_gradients(ctx.chain, arguments, needs, gradients[0])
        rates: list[Rate] = [rate if is_needed else None for rate, is_needed in zip(ctx.rates, needs[1:], strict=True)]
        found: list[Tensor | None] = [None] * len(rates)
        dy, stop, first_needed = gradients[0], len(rates), needs.index(True)
        for stage, count, kept in reversed([*zip(ctx.chain.stages, ctx.chain.operand_counts, saved, strict=True)]):
            start = stop - count
            passes = first_needed <= start  # Otherwise all the layers below are frozen.
            dy, *found[start:stop] = stage.backward(dy, kept, passes, rates[start:stop])
            if not passes:
                return None, None, None, *found
            stop = start
        return None, None, dy, *found


def _differentiable_gradients(chain: Chain, arguments: list[Any], needs: Sequence[bool], dy: Tensor) -> Gradients:
    """For a loss with second derivatives, which the kernels lack: PyTorch computes the stages again."""
    # Views, so that a tensor that is given twice gets each part of its gradient once.
    arguments = [each.view_as(each) if is_needed else each for each, is_needed in zip(arguments, needs, strict=True)]
    y, *operands = arguments
    for stage, own in chain.with_operands(operands):
        y = stage.plain(y, *own)
    wanted = [each for each, is_needed in zip(arguments, needs, strict=True) if is_needed]
    found = iter(torch.autograd.grad(y, wanted, dy, create_graph=True))
    return tuple(next(found) if is_needed else None for is_needed in needs)


def _split(items: Sequence[Any], counts: Sequence[int]) -> list[list[Any]]:
    left = iter(items)
    return [list(islice(left, count)) for count in counts]
