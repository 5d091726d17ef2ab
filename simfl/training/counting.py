"""The work of a training step, found by running that very step and watching its operators."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from simfl.devices.counts import Operator, OperatorCounts
from simfl.devices.operators import OperatorCounter
from simfl.models.seeding import seeded_globals
from simfl.models.state import leaving_no_trace, uncompiled
from simfl.training.arithmetic import Tensors
from simfl.training.batches import Batch, DrawnFrom
from simfl.training.probes import Embedding, Probe, ProbeSpec
from simfl.training.resident import ResidentModel
from simfl.training.steps import Stepper, StepSpec
from simfl.usercode.memento import Memento

_SMALL_STEP_VALUES = 200_000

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
    # The meta device takes two seconds to load, so a small step is simply run. Both count the same,
    # but for recurrent layers.
    weights, inputs = sum(p.numel() for p in module.parameters()), batch_size * math.prod(spec.model.input_shape)
    is_recurrent = any(isinstance(layer, nn.RNNBase | nn.RNNCellBase) for layer in module.modules())
    if max(weights, inputs) > _SMALL_STEP_VALUES or is_recurrent or next(module.parameters()).is_meta:
        # An error means that the model looks at its values, or cannot be copied. A copy's hooks may reach the original.
        with suppress(Exception), leaving_no_trace(module, without=module.parameters()), seeded_globals(seed):
            copy = partial(_copy_to, module, "meta")
            return _count(ResidentModel(copy(), copy), spec, *_stand_ins(spec, batch_size, "meta"))
    with _unfused(), leaving_no_trace(module), seeded_globals(seed):
        model = ResidentModel(module, rebuild or partial(_copy_to, module, "cpu"))
        return _count(model, spec, *(example or _stand_ins(spec, batch_size, "cpu")))


def _stand_ins(spec: Countable, batch_size: int, device: str) -> tuple[Tensor, Tensor]:
    return spec.model.stand_in_inputs(batch_size, device), spec.problem.stand_in_labels(batch_size, device)


@contextmanager
def _unfused() -> Iterator[None]:
    """Fused kernels would hide their arithmetic, so they are switched off, as on the meta device."""
    with ExitStack() as stack:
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
