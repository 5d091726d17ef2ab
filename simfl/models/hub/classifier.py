"""A pretrained network as a plain module, and training little of it: its head alone, or LoRA adapters as well."""

import hashlib
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from safetensors.torch import save
from torch import Tensor, nn

from simfl.errors import InputError
from simfl.files import write_bytes, write_json

if TYPE_CHECKING:
    from simfl.models.zoo import ModelSpec

_QUERY_AND_VALUE = ("q_proj", "v_proj", "query", "value", "q_lin", "v_lin", "qkv")
_MOST_BYTES = 2**30


class Classifier(nn.Module):
    def __init__(self, network: nn.Module, prepare: nn.Module, head: tuple[str, ...], options: dict[str, Any]) -> None:
        """`head` names the layers that are not pretrained, and `options` go into each call of the network."""
        super().__init__()
        self.network = network
        self.prepare = prepare
        self.head = head
        self._options = options
        self._blocks_name = _find_blocks(network)
        self.is_base_frozen = False
        self._trained: frozenset[str] = frozenset()
        self.fixed_blocks = 0
        """How many of the first blocks always give the same output for a sample."""
        self.shortcut: Callable[[Tensor], Tensor] | None = None
        """A faster way to the same scores."""
        self.register_state_dict_post_hook(_leave_out_frozen_base)  # type: ignore[no-untyped-call]

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.shortcut or self.run_network)(inputs)

    def run_network(self, inputs: Tensor) -> Tensor:
        prepared = self.prepare(inputs)
        outputs = self.network(**prepared) if isinstance(prepared, dict) else self.network(prepared, **self._options)
        scores: Tensor = outputs if isinstance(outputs, Tensor) else outputs.logits
        return scores

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.is_base_frozen:  # Or its batch-norm statistics would change.
            self.network.eval()
        return self

    @property
    def blocks(self) -> list[nn.Module]:
        network: Any = self.network
        base = network.get_base_model() if hasattr(network, "peft_config") else network
        return list(base.get_submodule(self._blocks_name).children()) if self._blocks_name else []

    def is_head(self, name: str) -> bool:
        return any(f".{head}." in f".{name}." for head in self.head)

    def sharing_copy(self) -> Self:
        """A copy with a new random head. Its other weights are the same memory, so copy those that will train."""
        shared = {id(p): nn.Parameter(p.data) for name, p in self.named_parameters() if not self.is_head(name)}
        copy = deepcopy(self, shared)
        for name, layer in copy.network.named_modules():
            if self.is_head(name) and isinstance(layer, nn.Linear | nn.Conv2d):
                layer.reset_parameters()
        return copy

    def projections(self, blocks: int | None, targets: tuple[str, ...] | None) -> tuple[list[str], int]:
        """The names of the layers to adapt, and the number of blocks before the first of them."""
        count = len(self.blocks)
        if blocks is not None and blocks > count:
            raise InputError(f"the model has {count} blocks, so the last {blocks} cannot be adapted. Lower 'blocks'.")
        first = count - blocks if blocks else 0
        inside = tuple(f"{self._blocks_name}.{index}." for index in range(first, count)) if blocks else ""
        layers = [
            name
            for name, layer in self.network.named_modules()
            if isinstance(layer, nn.Linear | nn.Conv2d) and name.startswith(inside) and not self.is_head(name)
        ]
        offered = sorted({name.rpartition(".")[2] for name in layers})
        if not set(targets or ()) <= set(offered) or not set(targets or _QUERY_AND_VALUE) & set(offered):
            wanted = ", ".join(sorted(set(targets) - set(offered))) if targets else "query or value"
            raise InputError(f"those blocks have no layer named {wanted}. Choose 'targets' from: {', '.join(offered)}.")
        return [name for name in layers if name.rpartition(".")[2] in (targets or _QUERY_AND_VALUE)], first

    def freeze_base(self, fixed_blocks: int, trains: Callable[[str], bool]) -> None:
        """From now on the base neither trains, nor travels, nor is saved."""
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(trains(name))
        self._trained = frozenset(name for name, parameter in self.named_parameters() if parameter.requires_grad)
        self.is_base_frozen, self.fixed_blocks = True, fixed_blocks


def _find_blocks(network: nn.Module) -> str:
    """The name of the largest list of like modules."""
    lists = {
        name: sum(parameter.numel() for parameter in module.parameters())
        for name, module in network.named_modules()
        if isinstance(module, nn.ModuleList | nn.Sequential) and len(set(map(type, module))) == 1
    }
    return max(lists, key=lists.__getitem__, default="")


def _leave_out_frozen_base(module: Classifier, saved: dict[str, Tensor], prefix: str, _metadata: Any) -> None:
    if module.is_base_frozen:
        for name in [name for name in saved if name.startswith(prefix)]:
            if name.removeprefix(prefix) not in module._trained:
                del saved[name]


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


@dataclass
class Memory:
    """What left the last fixed block, by the sample's content. Models with the same fixed blocks share one."""

    outputs: dict[bytes, Tensor] = field(default_factory=dict)
    size_bytes: int = 0


class _Reached(Exception):
    pass


def remember_fixed_blocks(classifier: Classifier, memory: Memory, example: Tensor) -> None:
    """Skip the fixed first blocks on the host. The simulated device still pays for them.

    This is done only if it gives the model's own scores, as it does where each block feeds the next alone.
    """
    shortcut = _Shortcut(classifier.eval(), memory)
    with suppress(Exception), torch.no_grad():
        if torch.allclose(shortcut(example), classifier(example), atol=1e-3):
            classifier.shortcut = shortcut


class _Shortcut:
    def __init__(self, classifier: Classifier, memory: Memory) -> None:
        self._run_network = classifier.run_network
        self._fixed = classifier.blocks[: classifier.fixed_blocks]
        self._memory = memory

    def __call__(self, inputs: Tensor) -> Tensor:
        recalled = torch.cat([self._recall(sample) for sample in inputs])
        with ExitStack() as stack:
            for block in self._fixed:
                block.forward = lambda *_, **__: recalled
                stack.callback(delattr, block, "forward")
            return self._run_network(inputs)

    def _recall(self, sample: Tensor) -> Tensor:
        memory, key = self._memory, hashlib.sha256(sample.contiguous().numpy().data).digest()
        if key in memory.outputs:
            return memory.outputs[key]
        output = self._compute(sample)
        if memory.size_bytes + output.nbytes <= _MOST_BYTES:
            memory.outputs[key], memory.size_bytes = output, memory.size_bytes + output.nbytes
        return output

    def _compute(self, sample: Tensor) -> Tensor:
        """Alone, since its last bits would otherwise depend on the batch in which this worker first met it."""

        def stop(_block: nn.Module, _inputs: Any, output: Tensor) -> None:
            raise _Reached(output)

        try:
            with self._fixed[-1].register_forward_hook(stop), torch.no_grad():
                self._run_network(sample[None].clone(memory_format=torch.contiguous_format))
        except _Reached as reached:
            output: Tensor = reached.args[0]
            return output
        raise RuntimeError("the model does not call its blocks")
