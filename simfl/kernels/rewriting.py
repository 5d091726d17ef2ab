"""Running a forward pass with the kernels in place of PyTorch's calls: as a whole, or else layer by layer."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from simfl.kernels.chain import Chain
from simfl.kernels.recording import Call, Recording, Value, converted, leaves, memory_of, unnamed
from simfl.kernels.rules import LAYERS, Match, first_stage, fused, next_stage
from simfl.kernels.stages import Convolution

Rates = Mapping[int, float]
"""The rate of each parameter that is to take a step of plain SGD, by its id."""
LossGradient = Callable[[Tensor], Tensor]
"""The gradient of a loss at the model's outputs, given those."""

_DRAWING = {functional.dropout, functional.alpha_dropout, torch.dropout, torch.rand_like, torch.randn_like}


class Program:
    """A recorded pass, in which each run of calls that the kernels can do has become one chain."""

    def __init__(self, recording: Recording) -> None:
        self.calls = list(_rewritten(recording.calls))
        self._inputs, self._outputs = recording.inputs, recording.outputs
        given = [_values_in((call.args, call.kwargs)) for call in self.calls] + [_values_in(self._outputs)]
        self._held = {value: value.held for values in given for value in values if value.held is not None}
        self._forms = self._current_forms()
        last_uses = {value: at for at, values in enumerate(given) for value in values}
        self._spent = [{value for value in values if last_uses[value] == at} for at, values in enumerate(given)]
        self._single = self._used_once()
        self._is_one_chain = self._is_chain_of_own_operands()

    @property
    def is_current(self) -> bool:
        """Whether the model's tensors still have the forms for which the stages were made."""
        return self._current_forms() == self._forms

    @property
    def convolution_weights(self) -> set[Tensor]:
        """Those that nothing but a `Convolution` sees, so that they may lie as it likes."""
        chains = (call for call in self.calls if isinstance(call.function, Chain))
        stages = (each for call in chains for each in call.function.with_operands(call.args[1:]))  # type: ignore[attr-defined]
        return {own[0].held for stage, own in stages if isinstance(stage, Convolution) and own[0] in self._single}

    def run(self, inputs: Tensor, rates: Rates) -> Any:
        tensors: dict[Value | None, Any] = {self._inputs: inputs, None: None}
        tensors.update(self._held.items())
        for call, spent in zip(self.calls, self._spent, strict=False):
            if isinstance(call.function, Chain):
                steps = [rates.get(id(each.held), 0.0) if each in self._single else 0.0 for each in call.args[1:]]
                tensors[call.result] = call.function(*map(tensors.__getitem__, call.args), rates=steps)
            else:
                args, kwargs = converted((call.args, call.kwargs), Value, tensors.__getitem__)
                results = leaves(unnamed(call.function(*args, **kwargs)))
                tensors.update(zip(leaves(call.result), results, strict=True))
            for value in spent:
                del tensors[value]
        return converted(self._outputs, Value, lambda value: tensors[value].contiguous())

    def descend(self, inputs: Tensor, rates: Rates, loss_gradient: LossGradient) -> bool:
        """Both passes without autograd, if the pass is one chain. Returns whether it is."""
        if not self._is_one_chain or inputs.requires_grad:
            return False
        chain: Any = self.calls[0].function
        operands = [each and each.held for each in self.calls[0].args[1:]]
        needs = [rates.get(id(each), 0.0) if each is not None and each.requires_grad else None for each in operands]
        if needs.count(None) == len(needs):
            return False
        with torch.no_grad():
            outputs, saved = chain.forward(inputs, operands)
            _, *gradients = chain.backward(loss_gradient(outputs.contiguous()), saved, False, needs)
        for operand, gradient in zip(operands, gradients, strict=True):
            if gradient is not None:
                operand.grad = gradient
        return True

    def _is_chain_of_own_operands(self) -> bool:
        if len(self.calls) != 1 or not isinstance((call := self.calls[0]).function, Chain):
            return False
        source, *operands = call.args
        are_own = all(each in self._single and each.held.is_leaf for each in operands if each)
        return are_own and source is self._inputs and call.result is self._outputs

    def _current_forms(self) -> list[object]:
        return [
            (
                tensor.shape,
                tensor.dtype,
                tensor.is_cpu,
                tensor.layout != torch.strided or tensor.ndim == 4 or tensor.is_contiguous(),
            )
            for tensor in self._held.values()
        ]

    def _used_once(self) -> set[Value]:
        """The held values that one call alone reads, and whose gradients no hook awaits."""
        held = {value: tensor for value, tensor in self._held.items() if value.is_native}
        sharers = Counter(map(memory_of, held.values()))
        return {
            value
            for value, tensor in held.items()
            if value.uses == sharers[memory_of(tensor)] == 1
            and not (tensor._backward_hooks or tensor._post_accumulate_grad_hooks)
        }


class LayerByLayer(TorchFunctionMode):
    """Inside its `with` block, a call that a stage can do alone goes to that stage."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in LAYERS and not torch.is_autocast_enabled("cpu"):
            arguments, named = converted((args, kwargs), Tensor, partial(Value.of, is_held=True))
            if match := first_stage(Call(func, arguments, named, Value((), is_native=True))):
                call = _as_call([match])
                return call.function(*(each and each.held for each in call.args))
        return _for_any_layout(func, args)(*args, **kwargs)


def _rewritten(calls: list[Call]) -> Iterator[Call]:
    run: list[Match] = []
    for call in calls:
        if run and (match := fused(run[-1], call)):
            run[-1] = match
        elif run and (match := next_stage(run[-1], call)):
            run.append(match)
        elif _is_counting(call):
            yield call
        else:
            if run:
                yield _as_call(run)
            run = [match] if (match := first_stage(call)) else []
            if not run:
                yield Call(_for_any_layout(call.function, call.args), call.args, call.kwargs, call.result)
    if run:
        yield _as_call(run)


def _as_call(run: list[Match]) -> Call:
    chain = Chain(run[0].source.shape, tuple(each.stage for each in run), tuple(len(each.operands) for each in run))
    return Call(chain, (run[0].source, *(operand for each in run for operand in each.operands)), {}, run[-1].result)


def _is_counting(call: Call) -> bool:
    """Batch-norm counts its batches, unseen by any stage. So that goes ahead of a chain, and does not end it."""
    if call.function is not Tensor.add_ or len(values := _values_in((call.args, call.kwargs))) != 1:
        return False
    return values[0].held is not None and not values[0].is_native


def _for_any_layout(function: Callable[..., Any], args: tuple[Any, ...]) -> Callable[..., Any]:
    """The stages leave maps with their channels last. These few calls would notice."""
    if function is Tensor.view and len(args) > 1 and not isinstance(args[1], torch.dtype):
        return Tensor.reshape
    if function is Tensor.view_as:
        return Tensor.reshape_as
    if function in _DRAWING and args:  # They draw in the order of memory.
        return lambda x, *others, **named: function(x.contiguous(), *others, **named)
    return function


def _values_in(tree: Any) -> list[Value]:
    return [each for each in leaves(tree) if isinstance(each, Value)]
