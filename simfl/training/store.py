"""The computed values of a run, and its checkpoint on disk."""

import json
import shutil
import weakref
from collections import Counter, OrderedDict
from dataclasses import asdict, dataclass, field
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch.utils._pytree import tree_leaves

from simfl.errors import RunError
from simfl.files import write_bytes, write_text
from simfl.training.lazy import Node

_INDEX_FILE = "checkpoint.json"


class DamagedCheckpoint(RunError):
    """A file of it has been cut off or lost."""


@dataclass
class Checkpoint:
    """What a replay from time zero needs in order to reach the same state without training."""

    node_count: int = 0
    trail: int = 0
    """A checksum of those nodes' functions and arguments, which shows whether a replay made the same ones."""
    computed: list[int] = field(default_factory=list)
    pending: list[int] = field(default_factory=list)
    """Nodes that were alive but not computed. Any node in neither list is never needed again."""
    journal: dict[str, Any] = field(default_factory=dict)
    """Each small value that the timeline has seen, by node number."""
    checksums: dict[str, int] = field(default_factory=dict)
    """Of each value's file."""


class _Held(NamedTuple):
    value: Any
    size_bytes: int


class ValueStore:
    """Holds each value for as long as its node is alive: in memory up to a budget, and beyond it on disk.

    Values never change, so each is written at most once, whether for a checkpoint or to make room.
    """

    def __init__(self, folder: Path, budget_bytes: float, device: str) -> None:
        self.folder = folder
        self._budget_bytes = budget_bytes
        self._device = device
        self._held: OrderedDict[int, _Held] = OrderedDict()
        """The value that was used longest ago comes first."""
        self._held_bytes = 0
        self._watches: dict[int, weakref.ref[Node]] = {}
        self._departed: list[int] = []
        self._index = folder / _INDEX_FILE
        if obstacle := _obstacle(folder):
            places = (folder.with_name(f"{obstacle.name}.kept-{number}") for number in count(1))
            kept = obstacle.rename(next(place for place in places if not lexists(place)))
            raise DamagedCheckpoint(f"something else had the name {obstacle.name}, and is kept as {kept}")
        folder.mkdir(parents=True, exist_ok=True)
        self.saved = saved = _read_index(self._index) if self._index.exists() else Checkpoint()
        self._checksums = {int(number): checksum for number, checksum in saved.checksums.items()}
        self._on_disk, self._checkpointed = set(saved.computed), set(saved.computed)
        self._delete_unlisted()

    def __contains__(self, node: Node) -> bool:
        return node.number in self._held or node.number in self._on_disk

    def __getitem__(self, node: Node) -> Any:
        if held := self._held.get(node.number):
            self._held.move_to_end(node.number)
            return held.value
        self[node] = value = self._load(node.number)
        return value

    def __setitem__(self, node: Node, value: Any) -> None:
        # The garbage collector may report a death at any moment, so it is only noted, and acted on here.
        self._forget_departed()
        number, departed = node.number, self._departed
        size_bytes = sum(leaf.nbytes for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor))
        self._held[number] = _Held(value, size_bytes)
        self._held_bytes += size_bytes
        self._watches[number] = weakref.ref(node, lambda _: departed.append(number))
        while self._held_bytes > self._budget_bytes:
            oldest_number, oldest = self._held.popitem(last=False)
            self._held_bytes -= oldest.size_bytes
            self._write(oldest_number, oldest.value)

    def save(self, checkpoint: Checkpoint) -> None:
        for number in checkpoint.computed:
            if number in self._held:
                self._write(number, self._held[number].value)
        self._checksums = {number: self._checksums[number] for number in checkpoint.computed}
        content = json.dumps(asdict(checkpoint) | {"checksums": self._checksums})
        write_text(self._index, f"[{crc32(content.encode())}, {content}]")
        self._on_disk, self._checkpointed = set(checkpoint.computed), set(checkpoint.computed)
        self._delete_unlisted()

    def unusable(self, cause: str) -> RunError:
        return RunError(f"cannot go on from the checkpoint: {cause}. Delete {self.folder} to start this run anew.")

    def _forget_departed(self) -> None:
        while self._departed:
            number = self._departed.pop()
            del self._watches[number]
            if held := self._held.pop(number, None):
                self._held_bytes -= held.size_bytes
            if number in self._on_disk and number not in self._checkpointed:
                self._on_disk.remove(number)
                self._path(number).unlink()

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.safetensors"

    def _write(self, number: int, value: Any) -> None:
        if number in self._on_disk:
            return
        tensors: dict[str, torch.Tensor] = {}
        structure = json.dumps(to_json(value, tensors))
        write_bytes(self._path(number), content := save(_untied(tensors), {"structure": structure}))
        self._checksums[number] = crc32(content)
        self._on_disk.add(number)

    def _load(self, number: int) -> Any:
        try:
            if crc32(self._path(number).read_bytes()) != self._checksums[number]:
                raise OSError("its checksum is wrong")
            with safe_open(self._path(number), framework="pt", device=self._device) as file:
                return from_json(json.loads(file.metadata()["structure"]), file)
        except (OSError, SafetensorError) as error:
            raise DamagedCheckpoint(f"{self._path(number).name} is damaged ({error})") from None

    def _delete_unlisted(self) -> None:
        listed = {self._index, *map(self._path, self._on_disk)}
        for path in set(self.folder.iterdir()) - listed:
            if not path.is_dir():  # A folder is someone else's, such as an editor's.
                path.unlink()


def _untied(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """safetensors refuses those that share memory or have gaps. Only they are copied, since a model can be large."""
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    return {
        key: tensor.resolve_neg().contiguous()
        if users[tensor.untyped_storage().data_ptr()] == 1
        else tensor.clone(memory_format=torch.contiguous_format)
        for key, tensor in tensors.items()
    }


def _obstacle(folder: Path) -> Path | None:
    """A file in place of the folder, or a folder in place of its index. Neither is simfl's to delete."""
    if lexists(folder) and not folder.is_dir():
        return folder
    return folder / _INDEX_FILE if (folder / _INDEX_FILE).is_dir() else None


def _read_index(path: Path) -> Checkpoint:
    try:
        checksum, content = json.loads(path.read_bytes())
        if checksum != crc32(json.dumps(content).encode()):
            raise ValueError("its checksum is wrong")
        return Checkpoint(**content)
    except (ValueError, TypeError) as error:
        raise DamagedCheckpoint(f"its index is damaged ({error})") from None


def save_tensors(path: Path, tensors: dict[str, torch.Tensor]) -> None:
    write_bytes(path, save(tensors))


def discard_checkpoint(folder: Path) -> None:
    if folder.exists() and not _obstacle(folder):
        (folder / _INDEX_FILE).unlink(missing_ok=True)  # First: a kill must not leave it without its values.
        shutil.rmtree(folder)


def to_json(value: Any, tensors: dict[str, torch.Tensor] | None = None) -> Any:
    """As JSON data from which `from_json` restores it, tuples included. Any tensors are added to `tensors`."""
    if isinstance(value, torch.Tensor) and tensors is not None:
        if value.is_complex():  # safetensors knows few such types.
            return {"complex": to_json(torch.view_as_real(value.resolve_conj()), tensors)}
        key = str(len(tensors))
        tensors[key] = value
        return {"tensor": key}
    if isinstance(value, dict):
        return {"dict": [to_json([key, item], tensors) for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": to_json(list(value), tensors)}
    if isinstance(value, list):
        return [to_json(item, tensors) for item in value]
    if value is None or isinstance(value, int | float | str):
        return value
    raise RunError(f"a {type(value).__name__} cannot be read or checkpointed. Use plain numbers, text and lists.")


def from_json(encoded: Any, file: Any = None) -> Any:
    match encoded:
        case {"tensor": key}:
            return file.get_tensor(key).clone()
        case {"complex": pairs}:
            return torch.view_as_complex(from_json(pairs, file))
        case {"dict": items}:
            return dict(from_json(items, file))
        case {"tuple": items}:
            return tuple(from_json(items, file))
        case list():
            return [from_json(item, file) for item in encoded]
    return encoded
