"""The operators of a step or of arithmetic on weights, found by running that very code and watching it."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from simfl.devices.counts import Operator, OperatorCounts
from simfl.devices.operators import OperatorCounter
from simfl.errors import describe
from simfl.models.seeding import seeded_globals
from simfl.models.state import leaving_no_trace, uncompiled
from simfl.models.zoo import MODELS
from simfl.scenario.settings import Settings
from simfl.training.arithmetic import Tensors
from simfl.training.batches import Batch, DrawnFrom
from simfl.training.lazy import Form, Graph, Lazy, form_of, leaves, map_leaves
from simfl.training.resident import ResidentModel
from simfl.training.steps import Embedding, Probe, ProbeSpec, Stepper, StepSpec
from simfl.training.weights import Entry
from simfl.usercode.capture import capture
from simfl.usercode.memento import Memento
from simfl.usercode.reach import cells_of

_SMALL_STEP_VALUES = 200_000
_SMALL_SHIPPED_WEIGHTS = 1_000_000

Countable = StepSpec | ProbeSpec | Embedding


def count_step(
    module: nn.Module,
    spec: Countable,
    batch_size: int,
    example: tuple[Tensor, Tensor] | None = None,
    rebuild: Callable[[], nn.Module] | None = None,
    seed: int = 0,
) -> OperatorCounts:
    """`example` holds real inputs and labels, and `rebuild` makes another such model. The module is left as it is."""
    # The meta device takes two seconds to load, so a small step is simply run. Both count nearly the same,
    # but for recurrent layers.
    weights, inputs = sum(p.numel() for p in module.parameters()), batch_size * math.prod(spec.model.input_shape)
    is_recurrent = any(isinstance(layer, nn.RNNBase | nn.RNNCellBase) for layer in module.modules())
    counts_alike = _is_plain_and_shipped(spec) and batch_size > 1 and not is_recurrent
    is_large = inputs > _SMALL_STEP_VALUES or weights > (_SMALL_SHIPPED_WEIGHTS if counts_alike else _SMALL_STEP_VALUES)
    if is_large or is_recurrent or next(module.parameters()).is_meta:
        # An error means that the model looks at its values, or cannot be copied. A copy's hooks may reach the original.
        with suppress(Exception), leaving_no_trace(module, without=module.parameters()), seeded_globals(seed):
            copy = partial(_copy_to, module, "meta")
            return _count(
                ResidentModel(copy(), lambda: ResidentModel(copy())), spec, *_stand_ins(spec, batch_size, "meta")
            )
    with _unfused(keep_onednn=counts_alike), leaving_no_trace(module), seeded_globals(seed):
        model = ResidentModel(module, lambda: ResidentModel(rebuild() if rebuild else _copy_to(module, "cpu")))
        return _count(model, spec, *(example or _stand_ins(spec, batch_size, "cpu")))


def _is_plain_and_shipped(spec: Countable) -> bool:
    """Such a step counts exactly the same on the meta device and on the CPU, with oneDNN or without.

    Others may not: batch-norm in evaluation mode, a frozen filter and a tensor's layout each make a small difference.
    """
    if not isinstance(spec, StepSpec) or spec.model.name not in MODELS or spec.model.adaptation:
        return False
    is_plain = spec == StepSpec(spec.model, spec.objectives, optimiser=spec.optimiser, problem=spec.problem)
    return is_plain and all(type(each).__module__.startswith("simfl.") for each in spec.objectives)


def _stand_ins(spec: Countable, batch_size: int, device: str) -> tuple[Tensor, Tensor]:
    return spec.model.stand_in_inputs(batch_size, device), spec.problem.stand_in_labels(batch_size, device)


@contextmanager
def _unfused(keep_onednn: bool) -> Iterator[None]:
    """Fused kernels would hide their arithmetic, so they are switched off, as on the meta device."""
    with ExitStack() as stack:
        if not keep_onednn:
            stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        yield


def _count(model: ResidentModel, spec: Countable, inputs: Tensor, labels: Tensor) -> OperatorCounts:
    action: Callable[[], object]
    given: list[Tensors] = []
    loaded = [inputs]
    if isinstance(spec, Embedding):
        action = partial(spec.run, model.module, inputs)
    elif isinstance(spec, ProbeSpec):
        given = [model.export() for _ in range(spec.weights_count)]
        probe = Probe(model, spec, inputs, labels)
        action = partial(spec.function, probe, *given, *[0.5] * spec.numbers_count)
    else:
        references = {name: model.export() for name in spec.references}
        # With the optimiser's state in place, the count is that of every step but a job's first.
        state = spec.optimiser.zero_state(model.prepare(spec.frozen))
        given = [state, *references.values()]
        batch = Batch(inputs, labels)
        for extra in spec.extras:
            if isinstance(extra.value, DrawnFrom):
                batch.drawn[extra.name] = inputs[: len(extra.value.samples)].clone()
            else:
                batch.constants[extra.name] = extra.constant(inputs.device)
        loaded += batch.drawn.values()
        action = partial(Stepper(model, spec, references, state).step, batch, lr=1.0)
    with uncompiled(), OperatorCounter(model.module) as counter:
        action()
    sizes = {"input_bytes": sum(each.nbytes for each in loaded), "samples": sum(map(len, loaded))}
    loading = Operator("(input)", is_backward=False, amounts=sizes)
    held: list[Iterable[Tensor]] = [model.module.parameters(), model.module.buffers(), loaded]
    held += [tensors.values() for tensors in given]
    held_bytes = sum(tensor.nbytes for tensors in held for tensor in tensors if tensor.layout == torch.strided)
    return OperatorCounts(
        (loading, *counter.operators), held_bytes + counter.peak_bytes, counter.largest_bytes, counter.relu6_bytes
    )


def _copy_to(module: nn.Module, device: str) -> nn.Module:
    # Given to deepcopy as already copied, so that tied weights stay tied and none is copied needlessly.
    moved: dict[int, object] = {}
    for tensor in [*module.parameters(), *Memento({"": module}, [*module.parameters()]).tensors.values()]:
        copy = tensor.detach().to(device, copy=True)
        moved[id(tensor)] = nn.Parameter(copy, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else copy
    return deepcopy(module, moved)


_NUMBER = 0.5
"""Stands for any number that depends on training."""


class ArithmeticCounter:
    def __init__(self) -> None:
        self._counted: dict[Hashable, tuple[OperatorCounts, Form | None]] = {}
        self.warnings: list[str] = []

    def count(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[OperatorCounts, Form | None]:
        """What the call executes, and the form of its result."""
        key = tuple(map(_kind, [function, *leaves(arguments)]))
        if key not in self._counted:
            call = capture((function, arguments), immutable=(Lazy, Graph))  # Its variables must stay as they are.
            with call.in_force(), seeded_globals(0):
                self._counted[key] = self._run(call.value[0], map_leaves(call.value[1], _stand_in))
        return self._counted[key]

    def _run(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[OperatorCounts, Form | None]:
        try:
            with OperatorCounter(torch.nn.Module()) as counter:
                result = function(*arguments)
            peak_bytes = counter.peak_bytes + sum(each.nbytes for each in leaves(arguments) if torch.is_tensor(each))
            return OperatorCounts(tuple(counter.operators), peak_bytes), Form(map_leaves(result, _outline))
        except Exception as error:  # If it fails on the real values too, the run reports that.
            self.warnings.append(
                f"Arithmetic on a client fails on stand-in values ({describe(error)}), "
                "so it is charged as one pass over its weights."
            )
            tensors = tuple(filter(torch.is_tensor, leaves(arguments)))
            return self._run(lambda *given: [each.clone() for each in given], tensors)[0], None


def _kind(value: object, is_variable: bool = False) -> Hashable:
    """All about a function or its argument that may decide which operators run. The value of a float does not."""
    if isinstance(value, Lazy):
        return form_of(value)
    if isinstance(value, partial):
        return tuple(map(_kind, [value.func, *leaves([value.args, value.keywords])]))
    if isinstance(value, MethodType):
        return _kind(value.__func__, is_variable), _kind(value.__self__)
    if isinstance(value, FunctionType):  # One level of variables only, since a function may be among its own.
        variables = [*(cell.cell_contents for cell in cells_of(value).values()), *(value.__defaults__ or ())]
        return value.__code__, *(_kind(each, is_variable=True) for each in variables if not is_variable)
    is_telling = isinstance(value, int | str | frozenset | Settings | torch.dtype) or callable(value)
    return value if is_telling and isinstance(value, Hashable) else (type(value), getattr(value, "shape", None))


def _stand_in(value: object) -> object:
    if isinstance(value, Entry):
        return (torch.rand(value.shape) + _NUMBER).to(value.dtype)
    if isinstance(value, Lazy):
        return map_leaves(form.tree, _stand_in) if (form := form_of(value)) else _NUMBER
    return value


def _outline(value: object) -> object:
    return Entry.of(value) if isinstance(value, torch.Tensor) else _NUMBER if isinstance(value, float) else value
