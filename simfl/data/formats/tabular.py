"""A CSV table with a sample in each row: its label, perhaps its client, and either features or a text."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from simfl.data.assembly import from_sets
from simfl.data.dataset import Dataset
from simfl.data.formats.rows import Inputs, Rows
from simfl.data.formats.spelling import known_names
from simfl.data.holdout import split
from simfl.data.labelled import Labelled
from simfl.errors import naming
from simfl.scenario.data import Data


def load_table(data: Data) -> Dataset:
    rows = Rows.read(data)
    own, labels = rows.files[0], rows.labels
    own_count, source_count = len(own.lines), len(rows.whole[0].lines)
    clients = rows.names[own.roles.client][:own_count] if own.roles.client else None
    with naming(own.path):
        places = split(labels[:own_count], clients, data, has_test=bool(data.test_path))
        inputs, warnings = Inputs.of(rows, places.train, data), list[str]()
        source = Labelled(inputs.values[:own_count], labels[:own_count], clients)
        test = source[places.test]
        if data.test_path:
            test_clients, warnings = _test_clients(rows, clients, data)
            test = Labelled(inputs.values[own_count:], labels[own_count:], test_clients)
        validation = source[places.validation] if data.validation_share else None
        dataset = from_sets(source[places.train], test, validation, data, own.lines[places.train])
    if len(places.train) < source_count:
        dataset = replace(dataset, origins=rows.places[0][places.train], source_count=source_count)
    return inputs.describing(dataset, rows, warnings)


def _test_clients(rows: Rows, clients: NDArray[Any] | None, data: Data) -> tuple[NDArray[Any] | None, list[str]]:
    """A test row needs no client, and has no say in how the clients are named."""
    own, test = rows.files
    if clients is None or not (column := test.roles.optional_client):
        return None, []
    return known_names(test.words[column], own.words[column], clients, column, data.spelling)
