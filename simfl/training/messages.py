"""Messages between the parent and one of its own workers. Tensors go through shared memory."""

import io
import mmap
import os
import pickle
import struct
import tempfile
from itertools import accumulate, pairwise
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any, Self

import cloudpickle
import numpy as np
import torch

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
    def offer(cls, connection: Connection, process_id: int) -> Self:
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("simfl")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        send_handle(connection, descriptor, process_id)
        return cls(connection, descriptor)

    @classmethod
    def accept(cls, connection: Connection) -> Self:
        return cls(connection, recv_handle(connection))

    def send(self, message: Any) -> None:
        stream = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        _Pickler(stream, protocol=5, buffer_callback=buffers.append).dump(message)
        edges = [0, *accumulate(buffer.raw().nbytes for buffer in buffers)]
        index = pickle.dumps((stream.getvalue(), edges))
        end = edges[-1] + len(index)
        self._reach(end)
        for part, (start, stop) in zip(
            [*(each.raw() for each in buffers), memoryview(index)], pairwise([*edges, end]), strict=True
        ):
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


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # Far cheaper than torch's own pickling, but a parameter would stop being one.
        if type(value) is torch.Tensor and not value.requires_grad:
            return torch.from_numpy, (value.numpy(force=True),)
        return super().reducer_override(value)
