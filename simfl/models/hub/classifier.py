"""A pretrained network as a plain module from samples to class scores."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

from torch import Tensor, nn

from simfl.errors import InputError

_QUERY_AND_VALUE = ("q_proj", "v_proj", "query", "value", "q_lin", "v_lin", "qkv")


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
