"""Training little of a pretrained model: its head alone, or LoRA adapters through peft as well."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors.torch import save
from torch import nn

from simfl.errors import InputError
from simfl.files import write_bytes, write_json
from simfl.models.hub.classifier import Classifier

if TYPE_CHECKING:
    from simfl.models.zoo import ModelSpec


def require_pretrained(module: nn.Module) -> Classifier:
    if not isinstance(module, Classifier):
        raise InputError("this algorithm adapts a pretrained model. Name one like 'model: hf:facebook/dinov2-small'.")
    return module


@dataclass(frozen=True)
class HeadAlone:
    def __call__(self, module: nn.Module, spec: "ModelSpec") -> nn.Module:
        classifier = require_pretrained(module)
        classifier.freeze_base(len(classifier.blocks), classifier.is_head)
        return classifier


@dataclass(frozen=True)
class PeftLora:
    rank: int
    alpha: float
    blocks: int | None
    targets: tuple[str, ...] | None

    def __call__(self, module: nn.Module, spec: "ModelSpec") -> nn.Module:
        from peft import LoraConfig, get_peft_model  # Takes seconds.

        classifier = require_pretrained(module)
        names, first_block = classifier.projections(self.blocks, self.targets)
        options: dict[str, Any] = {"r": self.rank, "lora_alpha": self.alpha, "modules_to_save": list(classifier.head)}
        # A pattern, because peft would keep a list as a set, and save it in a different order each time.
        config = LoraConfig(target_modules="|".join(map(re.escape, names)), **options)
        network: Any = classifier.network
        classifier.network = get_peft_model(network, config)
        config.base_model_name_or_path = spec.hub.name if spec.hub else None
        trained = {name for name, parameter in classifier.named_parameters() if parameter.requires_grad}
        classifier.freeze_base(first_block, trained.__contains__)
        return classifier


def save_adapter(module: nn.Module, folder: Path) -> None:
    """Write what `PeftModel.from_pretrained` reads, if the module has such adapters."""
    network: Any = module.network if isinstance(module, Classifier) else None
    if not hasattr(network, "peft_config"):
        return
    from peft import get_peft_model_state_dict

    folder.mkdir(parents=True, exist_ok=True)
    tensors = get_peft_model_state_dict(network, save_embedding_layers=False)
    write_bytes(folder / "adapter_model.safetensors", save(tensors, {"format": "pt"}))
    write_json(folder / "adapter_config.json", network.peft_config["default"].to_dict() | {"inference_mode": True})
