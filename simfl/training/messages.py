"""Messages between the parent and one of its own workers. Tensors go through shared memory."""

import io
import mmap
import os
import pickle
import struct
import tempfile
from functools import partial
from itertools import accumulate, pairwise
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import DupFd
from typing import Any, Self

import cloudpickle
import numpy as np
import torch
from numpy.typing import NDArray

_SPAN = struct.Struct("QQ")


class Channel:
    """The two ends take turns, so one region serves both directions.

    The region has no name, so it vanishes with the processes, however they end.
    """

    def __init__(self, connection: Connection, descriptor: int) -> None:
        self.connection = connection
        self._descriptor = descriptor
        self._region = np.empty(0, np.uint8)

    @classmethod
    def pair(cls) -> tuple[Self, Self]:
        """Both ends. A worker inherits its end as it starts, so the parent has no handshake to wait for."""
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("simfl")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        one, other = Pipe()
        return cls(one, descriptor), cls(other, os.dup(descriptor))

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherited_channel, (self.connection, DupFd(self._descriptor))

    def send(self, message: Any) -> None:
        stream = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        _Pickler(stream, protocol=5, buffer_callback=buffers.append).dump(message)
        edges = [0, *accumulate(buffer.raw().nbytes for buffer in buffers)]
        index = pickle.dumps((stream.getvalue(), edges))
        end = edges[-1] + len(index)
        self._reach(end)
        parts = [*(each.raw() for each in buffers), memoryview(index)]
        for part, (start, stop) in zip(parts, pairwise([*edges, end]), strict=True):
            self._region[start:stop] = np.frombuffer(part, np.uint8)
        self.connection.send_bytes(_SPAN.pack(edges[-1], end))  # So short that it never waits for the other end.

    def receive(self) -> Any:
        index_start, end = _SPAN.unpack(self.connection.recv_bytes())
        self._reach(end)
        content, edges = pickle.loads(self._region[index_start:end].data)
        # PyTorch's allocator aligns them alike in every process, and the last bits of a sum can depend on that.
        copies = [torch.from_numpy(self._region[start:stop]).clone().numpy() for start, stop in pairwise(edges)]
        return pickle.loads(content, buffers=copies)

    def close(self) -> None:
        self.connection.close()
        os.close(self._descriptor)

    def _reach(self, size_bytes: int) -> None:
        if size_bytes > len(self._region):
            if size_bytes > os.fstat(self._descriptor).st_size:
                os.ftruncate(self._descriptor, size_bytes)
            self._region = np.frombuffer(mmap.mmap(self._descriptor, size_bytes), np.uint8)


def _inherited_channel(connection: Connection, descriptor: Any) -> Channel:
    return Channel(connection, descriptor.detach())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is not torch.Tensor:  # A parameter comes back here with its data.
            return super().reducer_override(value)
        if value.layout != torch.strided or value.is_quantized or value.is_nested or not value.is_cpu:
            torch.save(value, saved := io.BytesIO())
            return partial(torch.load, weights_only=False), (io.BytesIO(saved.getvalue()),)
        # Far cheaper than torch's own pickling. The strides go too, because they decide the order of a sum.
        dense = value.detach().resolve_conj().resolve_neg()
        dense = dense if dense.is_contiguous() else dense.clone()
        content = dense.as_strided((dense.numel(),), (1,)).view(torch.uint8).numpy()
        return _dense_tensor, (content, dense.dtype, tuple(dense.shape), dense.stride(), value.requires_grad)


def _dense_tensor(
    content: NDArray[np.uint8],
    dtype: torch.dtype,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool,
) -> torch.Tensor:
    storage = torch.from_numpy(content).untyped_storage()
    return torch.empty(0, dtype=dtype).set_(storage, 0, shape, strides).requires_grad_(requires_grad)
