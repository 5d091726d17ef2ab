"""Messages between the parent and its own workers. Nothing here reads a file."""

import io
import pickle
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import torch


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):  # Far cheaper than torch's own pickling.
            return torch.from_numpy, (value.numpy(force=True),)
        return super().reducer_override(value)


def send(connection: Connection, message: Any) -> None:
    buffer = io.BytesIO()
    _Pickler(buffer, protocol=5).dump(message)
    connection.send_bytes(buffer.getbuffer())


def receive(connection: Connection) -> Any:
    return pickle.loads(connection.recv_bytes())
