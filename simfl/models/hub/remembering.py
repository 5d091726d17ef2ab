"""Skipping a pretrained model's fixed first blocks on the host. The simulated device still pays for them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from simfl.models.hub.classifier import Classifier

_MOST_BYTES = 2**30


class Memory:
    """What left the last fixed block, by the sample's content. Models with the same fixed blocks share one."""

    def __init__(self) -> None:
        self.outputs: dict[bytes, Tensor] = {}
        self.size_bytes = 0


class _Reached(Exception):
    pass


def remember_fixed_blocks(classifier: Classifier, memory: Memory, example: Tensor) -> None:
    """Only if that gives the model's own scores, as it does where each block feeds the next alone."""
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
        with _replaced(self._fixed, torch.cat([self._recall(sample) for sample in inputs])):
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


@contextmanager
def _replaced(blocks: list[nn.Module], output: Tensor) -> Iterator[None]:
    for block in blocks:
        block.forward = lambda *_, **__: output
    try:
        yield
    finally:
        for block in blocks:
            del block.forward
