"""From a model's name to an `nn.Module`."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from typing import Self, cast

import torch
from torch import Tensor, nn

from simfl.errors import InputError, describe, unknown_name
from simfl.models import architectures, series
from simfl.models.hub.classifier import Classifier
from simfl.models.hub.loading import HubModel, Preprocessing, timm_model
from simfl.models.seeding import seeded_globals
from simfl.models.state import first_pass
from simfl.randomness import torch_seed
from simfl.scenario.schema import Model
from simfl.scenario.settings import HUB_PREFIX
from simfl.usercode import split_reference
from simfl.usercode.source import Source

Builder = Callable[[tuple[int, ...], int], nn.Module]
Adaptation = Callable[[nn.Module, "ModelSpec"], nn.Module]
"""Makes the model that an algorithm trains out of the scenario's. It must compare and hash by value."""

MODELS: dict[str, Builder] = {
    "lenet5": architectures.lenet5,
    "fedfreeze-lenet": architectures.fedfreeze_lenet,
    "resnet8": partial(architectures.resnet, depth=8),
    "resnet20": partial(architectures.resnet, depth=20),
    "mobilenet-small": architectures.mobilenet_small,
    "fedasmu-cnn": architectures.fedasmu_cnn,
    "fedasmu-cnn-unpooled": architectures.fedasmu_cnn_unpooled,
    "alexnet": architectures.alexnet,
    "moon-cnn": architectures.moon_cnn,
    "moon-resnet50": architectures.moon_resnet50,
    "mlp": architectures.mlp,
    "textcnn": architectures.TextCnn,
    "cnn1d": series.Cnn1d,
    "gru": series.Gru,
    "vgg11": architectures.vgg11,
    "resnet12": architectures.resnet12,
}

_HANDED_OUT = "_simfl_handed_out"
"""Holds the tensor's id, since a copy of a buffer has its attributes too."""


@dataclass(frozen=True)
class ModelSpec:
    """All that is needed to build the same model in any process."""

    name: str
    input_shape: tuple[int, ...]
    num_classes: int
    """Or the number of a regression's targets."""
    source: Source | bytes | None = field(default=None, repr=False)
    """A user's file, or the pickle of an object that this program was given."""
    head: str | None = None
    activation: str | None = None
    image_size: int | None = None
    checksum: str | None = None
    vocabulary_size: int | None = None
    """Given if the inputs are token numbers."""
    adaptation: Adaptation | None = None

    @classmethod
    def of(cls, model: Model, input_shape: Sequence[int], outputs: int, vocabulary_size: int | None) -> Self:
        return cls(
            model.name,
            tuple(input_shape),
            outputs,
            head=model.head,
            activation=model.activation,
            image_size=model.image_size,
            checksum=model.checksum,
            vocabulary_size=vocabulary_size,
        )

    @property
    def hub(self) -> HubModel | None:
        if not self.name.startswith(HUB_PREFIX):
            return None
        name, is_text = self.name.removeprefix(HUB_PREFIX), self.vocabulary_size is not None
        return HubModel(name, self.checksum, self.num_classes, self.image_size, is_text)

    @property
    def takes_pixels(self) -> bool:
        """Whether it has a preprocessing of its own, which takes images from 0 to 1."""
        return bool(self.hub and not self.vocabulary_size)

    def stand_in_inputs(self, count: int, device: str = "cpu") -> Tensor:
        """For when there is no data. They are not zeros, which a model may take for padding."""
        shape, generator = (count, *self.input_shape), None if device == "meta" else torch.Generator().manual_seed(0)
        if size := self.vocabulary_size:
            return torch.randint(min(2, size - 1), size, shape, generator=generator, device=device)
        return torch.rand(shape, generator=generator, device=device)

    def build(
        self, seed: int = 0, load: Callable[[HubModel], Classifier] = HubModel.load, example: Tensor | None = None
    ) -> nn.Module:
        """`load` may return the same pretrained model again. Its weights are shared, and never changed.

        `example` holds two real samples, on which the model is checked.
        """
        builder = self._builder(load)
        try:
            with seeded_globals(seed), self.source.importable() if isinstance(self.source, Source) else nullcontext():
                model = self._adapted(builder(self.input_shape, self.num_classes))
                inputs = self.stand_in_inputs(2, torch.get_default_device().type) if example is None else example
                output = first_pass(model, inputs)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.name} fails on inputs of shape {self.input_shape}: {describe(error)}") from error
        shapes = [(2, self.num_classes), *([(2,)] if self.num_classes == 1 else [])]  # One target may be squeezed.
        if not isinstance(output, Tensor) or output.shape not in shapes:
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise InputError(f"{self.name} must map 2 samples to (2, {self.num_classes}) scores, not {found}.")
        if not any(parameter.requires_grad for parameter in model.parameters()):
            raise InputError(f"{self.name} has no parameter to train.")
        return model

    def _builder(self, load: Callable[[HubModel], Classifier]) -> Builder:
        with seeded_globals(0):  # A user's file may draw or reseed as it loads, which it does only once.
            builder = partial(_pretrained, load(self.hub)) if self.hub else _find_builder(self.name, self.source)
        if self.head:
            if "head" not in signature(builder).parameters:
                raise InputError(f"{self.name} has no projection head to choose. moon-cnn and moon-resnet50 do.")
            builder = partial(cast(Callable[..., nn.Module], builder), head=self.head)
        if self.vocabulary_size and not self.hub:
            if "vocabulary_size" in signature(builder).parameters:
                builder = partial(cast(Callable[..., nn.Module], builder), vocabulary_size=self.vocabulary_size)
            elif not (self.source or split_reference(self.name)):
                raise InputError(f"this data is text, which {self.name} does not take. Use textcnn or an hf: model.")
        return builder

    def _adapted(self, model: nn.Module) -> nn.Module:
        if not isinstance(model, nn.Module):
            raise InputError(f"{self.name} returned {type(model).__name__}, not an nn.Module.")
        if on_gpu := next((name for name, each in model.named_parameters() if each.is_cuda), None):
            raise InputError(
                f"{self.name} returned a model whose {on_gpu} is on a GPU. Make its layers anew at each call, and "
                "on the CPU. simfl moves them if you give '--accelerator cuda'."
            )
        if self.activation == "swish":
            _swap_relu_for_swish(model)
        if self.adaptation:
            model = self.adaptation(model, self)
        for parameter in model.parameters() if self.hub else ():
            if parameter.requires_grad:
                parameter.data = parameter.data.clone()
        return model


def _pretrained(loaded: Classifier, input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    if isinstance(loaded.prepare, Preprocessing) and (len(input_shape) != 3 or input_shape[0] not in (1, 3)):
        raise InputError(f"this model takes grey or colour images, not inputs of shape {input_shape}.")
    return loaded.sharing_copy()


def _swap_relu_for_swish(model: nn.Module) -> None:
    places = [
        (owner, name) for owner in model.modules() for name, layer in owner._modules.items() if type(layer) is nn.ReLU
    ]
    if not places:
        raise InputError("'activation: swish' replaces nn.ReLU modules, and this model has none.")
    for owner, name in places:
        setattr(owner, name, nn.SiLU())


def _find_builder(name: str, source: Source | bytes | None) -> Builder:
    if reference := split_reference(name):
        builder: Builder = (source if isinstance(source, Source) else Source.read(reference[0])).get(reference[1])
        return builder
    if isinstance(source, bytes):
        given = pickle.loads(source)
        return (lambda *_: given.cpu()) if isinstance(given, nn.Module) else given
    library, _, member = name.partition(":")
    if library == "torchvision":
        return partial(_torchvision, member)
    if library == "timm":
        return lambda shape, classes: timm_model(member, shape[1:], num_classes=classes, in_chans=shape[0])
    if name not in MODELS:
        others = " Other models are named hf:NAME, torchvision:NAME, timm:NAME or file.py:function."
        raise InputError(unknown_name("model", name, MODELS) + others)
    return MODELS[name]


def _torchvision(name: str, input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    import torchvision

    names = torchvision.models.list_models(torchvision.models)
    if name not in names:
        raise InputError(unknown_name("torchvision model", name, names))
    options: dict[str, object] = {"num_classes": num_classes}
    if name in ("googlenet", "inception_v3"):
        options |= {"aux_logits": False, "init_weights": True}
    if name.startswith("vit_"):
        options["image_size"] = input_shape[-1]
    model: nn.Module = torchvision.models.get_model(name, **options)
    if input_shape[0] == 1:  # A hook, not a wrapper, keeps torchvision's names in the state_dict.
        model.register_forward_pre_hook(lambda _, inputs: inputs[0].expand(-1, 3, -1, -1))
    return model


def initial_seed(run_seed: int) -> int:
    """What a run builds its model with."""
    return torch_seed(run_seed, "initial weights")


def unshared(spec: ModelSpec, build: Callable[[], nn.Module]) -> nn.Module:
    """A model that shares nothing that changes with any earlier one, or runs would train each other's weights."""
    module = build()
    if isinstance(spec.source, Source) and _find_reused(module):  # It was made as its file loaded.
        spec.source.close()
        module = build()
    if reused := _find_reused(module):
        raise InputError(
            f"{spec.name} returns the same {reused} at every call, so runs would train each other's weights. "
            "Make the layers inside the function, or return a copy.deepcopy."
        )
    for _, tensor in _changing_tensors(module):
        vars(tensor)[_HANDED_OUT] = id(tensor)
    return module


def movable(spec: ModelSpec, build: Callable[[], nn.Module], new_module: Callable[[], nn.Module]) -> nn.Module:
    """A `new_module` that shares not even frozen layers with what `build` gives, since a move changes them in place.

    A file that keeps layers is loaded for this one alone. A copy would lose hooks, or point them at the original.
    """
    if not spec.source or not _share_tensors(other := build(), build()):
        return new_module()
    unload = spec.source.close if isinstance(spec.source, Source) else lambda: None
    unload()
    module = new_module()
    unload()
    if _share_tensors(module, other):
        raise InputError(f"{spec.name} returns the same frozen layers at every call. For a GPU, make them anew.")
    return module


def _share_tensors(first: nn.Module, second: nn.Module) -> bool:
    return not {*first.parameters(), *first.buffers()}.isdisjoint([*second.parameters(), *second.buffers()])


def _changing_tensors(module: nn.Module) -> list[tuple[str, Tensor]]:
    return [*((name, each) for name, each in module.named_parameters() if each.requires_grad), *module.named_buffers()]


def _find_reused(module: nn.Module) -> str | None:
    return next((name for name, each in _changing_tensors(module) if vars(each).get(_HANDED_OUT) == id(each)), None)
