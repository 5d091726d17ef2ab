"""All that a model's forward pass could leave behind in it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torch import Tensor, nn

from simfl.models.hub.classifier import Classifier
from simfl.usercode.memento import Memento


def state_of(module: nn.Module, without: Iterable[Tensor] = (), with_code: bool = False) -> Memento:
    """A pretrained model's frozen base is left out: it is large, and its library's code never writes to it."""
    bases = (part for part in module.modules() if isinstance(part, Classifier))
    frozen = [parameter for base in bases for parameter in base.parameters() if not parameter.requires_grad]
    return Memento({"": module}, [*without, *frozen], with_code)


@contextmanager
def leaving_no_trace(module: nn.Module, without: Iterable[Tensor] = ()) -> Iterator[None]:
    """Whatever the block does with the model, it is as before afterwards."""
    trains = {parameter: parameter.requires_grad for parameter in module.parameters()}
    modes = {layer: layer.training for layer in module.modules()}
    try:
        with state_of(module, without).restoring():
            yield
    finally:
        for parameter, requires_grad in trains.items():
            parameter.requires_grad_(requires_grad).grad = None
        for layer, is_training in modes.items():
            layer.training = is_training
