"""All that a model's forward pass could leave behind in it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from simfl.models.hub.classifier import Classifier
from simfl.models.seeding import seeded_globals
from simfl.usercode.memento import Change, Memento, have_same_bits

_ANOTHER_SEED = 2**40


def in_mode(module: nn.Module, *, training: bool) -> nn.Module:
    """A model's own `train` often forgets to return the model, and then so does its `eval`."""
    if training:
        module.train()
    else:
        module.eval()
    return module


def state_of(module: nn.Module, without: Iterable[Tensor] = ()) -> Memento:
    """A pretrained model's frozen base is left out: it is large, and its library's code never writes to it."""
    bases = (part for part in module.modules() if isinstance(part, Classifier))
    frozen = [parameter for base in bases for parameter in base.parameters() if not parameter.requires_grad]
    return Memento({"": module}, [*without, *frozen])


@contextmanager
def leaving_no_trace(module: nn.Module, without: Iterable[Tensor] = ()) -> Iterator[None]:
    """Whatever the block does with the model, it is as before afterwards."""
    trains = {parameter: parameter.requires_grad for parameter in module.parameters()}
    try:
        with state_of(module, without).restoring():
            yield
    finally:
        for parameter, requires_grad in trains.items():
            parameter.requires_grad_(requires_grad).grad = None


@contextmanager
def uncompiled() -> Iterator[None]:
    """Compilers hide operators, and change their code from call to call. Importing one takes seconds."""
    stance = torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()
    with stance, torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        yield


def first_pass(module: nn.Module, inputs: Tensor) -> object:
    """Evaluate a new model. All that stays of it is what the model makes lazily: layers, and random constants."""

    def evaluate() -> tuple[object, list[Change]]:
        with torch.no_grad():
            return in_mode(module, training=False)(inputs.clone()), state.changes()

    was_training, state = module.training, state_of(module)
    names = dict(module.named_parameters()).keys()
    is_lazy = any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()]))
    output, changes = evaluate()
    if is_lazy or dict(module.named_parameters()).keys() != names:  # Its attributes belong with its new layers.
        module.train(was_training)
        for change in (change for change in state.changes() if isinstance(change.holder, Tensor)):
            change.write(change.before)
        return output
    state.restore()
    if filled := [change for change in changes if _fills_attribute(change)]:
        with state.restoring(), seeded_globals(_ANOTHER_SEED):
            again = {change.name: change.after for change in evaluate()[1] if _fills_attribute(change)}
        for change in filled:
            if change.name in again and not have_same_bits(change.after, again[change.name]):
                change.write(change.after)
    return output


def _fills_attribute(change: Change) -> bool:
    is_tensor = isinstance(change.after, Tensor) and change.after.layout == torch.strided and not change.after.is_meta
    return is_tensor and not isinstance(change.before, Tensor)
