"""Reading and writing the file that lists each client's samples, to exchange a partition with another tool."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simfl.data.dataset import Dataset, as_texts, numbered
from simfl.data.partition import Indices, Shards, by_owner
from simfl.errors import InputError
from simfl.reading.delimited import Row, require_table

_COLUMNS = ("sample", "client")


def format_split(dataset: Dataset, shards: Sequence[Indices]) -> str:
    samples = np.concatenate(shards)
    clients = np.repeat(np.arange(len(shards)), [len(shard) for shard in shards])
    columns = {"sample": _places(dataset)[samples], "client": clients}
    if not dataset.is_regression:
        columns["label"] = dataset.y_train[samples]
    rows = sorted(np.column_stack(list(columns.values())).tolist())
    return "".join(",".join(map(str, row)) + "\n" for row in [list(columns), *rows])


def parse_split(text: str, path: Path, dataset: Dataset, client_count: int) -> Shards:
    is_json = text.lstrip().startswith(("{", "["))
    rows = _json_rows(text, path) if is_json else require_table(text, path, _COLUMNS).rows(_COLUMNS)
    indices = {place: index for index, place in enumerate(_places(dataset).tolist())}
    clients: dict[int, str] = {}
    total = dataset.source_count or len(dataset.y_train)
    labels, names = dataset.y_train.tolist(), dataset.class_names
    classes = range(0 if dataset.is_regression else dataset.num_classes)  # Another tool may round a quantity.
    spellings = [(str(n), *map(str.casefold, names[n : n + 1])) for n in classes]
    for row in rows:
        index = indices.get(sample := row.number("sample"))
        if index is None and sample % 1 == 0 and 0 <= sample < total:  # It was held out, or lacks a value.
            continue
        if index is None or index in clients:
            fault = "is no training sample. They are numbered from 0" if index is None else "is listed twice"
            raise row.error(f"sample {row.text('sample')} {fault}.")
        if not row.text("client"):
            raise row.error("client is empty.")
        if classes and (label := row.text("label").casefold()) and label not in spellings[number := labels[index]]:
            raise row.error(f"this sample's label is {number} here. The file was made for data in another order.")
        clients[index] = row.text("client")
    if not clients:
        raise InputError(f"{path} lists no samples.")
    return by_owner(numbered(as_texts(list(clients.values())))[1], np.array(list(clients)), client_count)


def _places(dataset: Dataset) -> Indices:
    return np.arange(len(dataset.y_train)) if dataset.origins is None else dataset.origins


def _json_rows(text: str, path: Path) -> list[Row]:
    try:
        content = json.loads(text, object_pairs_hook=tuple)
        shards = content if isinstance(content, tuple) else list(enumerate(content))
        if len({client for client, shard in shards if shard}) < len(shards):
            raise ValueError
        return [Row(path, 1, {"client": str(client), "sample": str(n)}) for client, shard in shards for n in shard]
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path} must map each client, once, to a list of sample numbers that is not empty.") from None
