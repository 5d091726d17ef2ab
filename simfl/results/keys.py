"""What one needs to use a trained model on new samples: the classes' names, and how the inputs were made."""

import json

from simfl.data.dataset import Dataset


def input_keys(dataset: Dataset) -> dict[str, str]:
    """The text of inputs.json, if the data has anything to say."""
    mean, deviation = (each.tolist() for each in dataset.scaling) if dataset.scaling else (None, None)
    known = {
        "classes": dataset.class_names,
        "vocabulary": dataset.vocabulary,
        "columns": dataset.columns,
        "fill": dataset.fills,
        "mean": mean,
        "deviation": deviation,
    }
    given = {name: value for name, value in known.items() if value}
    return {"inputs.json": json.dumps(given, indent=1) + "\n"} if given else {}
