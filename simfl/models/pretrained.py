"""Starting from weights in a safetensors file."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import nn

from simfl.errors import InputError
from simfl.models.layers import Layers

_MOST_FRESH_LAYERS = 4  # MOON's deepest head, with its output layer.


def download(name: str) -> Path:
    """The model.safetensors of a Hugging Face repository, from the hub's cache if it is there."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # Its errors have no common base.
        raise InputError(
            f"{name!r} is no .safetensors file, and the hub did not give it ({type(error).__name__}). "
            f"Download huggingface.co/{name}/resolve/main/model.safetensors, and name that file."
        ) from None


def load_pretrained(module: nn.Module, content: bytes, layers: Layers) -> None:
    """Only the last few layers may keep their random start, as a head for other classes must."""
    try:
        given = load(content)
    except SafetensorError as error:
        raise InputError(f"the pretrained file is not in the safetensors format: {error}") from None
    own = module.state_dict()
    for name, tensor in given.items():
        if name in own and tensor.ndim == own[name].ndim == 4 and (tensor.shape[1], own[name].shape[1]) == (3, 1):
            given[name] = tensor.sum(dim=1, keepdim=True)  # What colour filters do to a grey image.
    fitting = {name: tensor for name, tensor in given.items() if name in own and tensor.shape == own[name].shape}
    fresh: set[str] = set()
    for layer in list(layers.values())[:0:-1][:_MOST_FRESH_LAYERS]:
        if not set(layer) <= fitting.keys():
            fresh.update(layer)
        else:
            break
    for name, parameter in module.named_parameters():
        if name not in fitting and name not in fresh:
            found = f"shape {tuple(given[name].shape)}" if name in given else f"names such as {next(iter(given), None)}"
            raise InputError(f"the model needs {name} of shape {tuple(parameter.shape)}; the file has {found}.")
        if not parameter.requires_grad and not torch.equal(parameter, fitting[name].to(parameter.dtype)):
            raise InputError(f"{name} is frozen in your model, so load it there, or use a frozen prefix instead.")
    module.load_state_dict({name: tensor for name, tensor in fitting.items() if name not in fresh}, strict=False)
