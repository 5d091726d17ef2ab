"""Finding a pass that needs a reshaped tensor to be a view. With the kernels' layout of maps, it may be a copy."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from simfl.kernels.recording import leaves, unnamed
from simfl.kernels.rules import RESHAPES

_VIEW_OR_COPY = RESHAPES | {Tensor.contiguous, Tensor.view_as, Tensor.reshape_as, Tensor.ravel, torch.ravel}


class AliasWatcher(TorchFunctionMode):
    """Inside its `with` block, it looks for the use of a tensor that has been changed through such a view."""

    def __init__(self) -> None:
        super().__init__()
        self.has_found = False
        self._reshaped: set[Tensor] = set()
        self._versions: dict[Tensor, int] = {}
        """Views count their changes together. This is the count when a call last saw each tensor."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = _tensors_in([args, kwargs])
        is_stale = any(self._versions.get(t, t._version) != t._version and _base_of(t) in self._reshaped for t in given)
        result = func(*args, **(kwargs or {}))
        if func in _VIEW_OR_COPY and given[0].ndim > 2:
            self._reshaped.add(_base_of(given[0]))
            result = result.view_as(result) if result is given[0] else result
        if made := _tensors_in(unnamed(result)):
            self.has_found |= is_stale
        if made or result is None:  # Otherwise it has only asked for a size or the like.
            self._versions |= {each: each._version for each in given + made}
        return result


def _base_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _tensors_in(tree: Any) -> list[Tensor]:
    return [each for each in leaves(tree) if isinstance(each, Tensor) and not each.is_inference()]
