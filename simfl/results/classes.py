"""A run's classes.csv: each class's scores over time, and the classes that the final model has lost."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from simfl.results.costs import Floats
from simfl.results.finals import final_mean
from simfl.results.folder import CLASSES_FILE, INPUTS_FILE, LABELS_FILE
from simfl.results.jobs import group_title, groups_of
from simfl.scenario.metrics import BY_CLASS, UNSEEN_CLASS

LOST_BELOW = 0.2
"""A class is lost if its recall is under this share of the mean recall of all classes."""
_NEARLY_ALL = 0.9


def read_classes(run_folder: Path) -> pd.DataFrame:
    """With each class's `name`, which is its number if the data has no names."""
    table = pd.read_csv(run_folder / CLASSES_FILE, dtype={"name": str})
    if "name" not in table:
        return table.assign(name=table["class"].astype(str))
    # The file's own column is made safe for spreadsheets, and pandas would take a class "NA" for a gap.
    names = dict(enumerate(json.loads((run_folder / INPUTS_FILE).read_bytes()).get("classes", [])))
    numbers = table["class"].unique().tolist()
    return table.assign(name=table["class"].map({n: names.get(n, UNSEEN_CLASS) for n in numbers}))


def class_metrics(classes: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """Each metric by class, such as recall_7, with its column and its class."""
    return {f"{kind}_{name}": (kind, name) for kind in BY_CLASS for name in classes["name"].unique()}


@dataclass(frozen=True)
class FinalClasses:
    worst: str
    lost: dict[str, str]
    """Each lost class, with the one of several groups that has nearly all its training samples, or else with ""."""

    @classmethod
    def of(cls, classes: pd.DataFrame, run_folder: Path, outcome: Mapping[str, Any], weights: Floats) -> Self:
        final = classes.groupby(["class", "name"], sort=False)["recall"].agg(final_mean, weights).reset_index()
        worst = final["name"].iloc[final["recall"].argmin()]
        weak = final[final["recall"] < LOST_BELOW * final["recall"].mean()]
        if weak.empty or not outcome["versions"]:  # An untrained model has lost nothing.
            return cls(worst, {})
        labels = pd.read_csv(run_folder / LABELS_FILE)
        held = labels.groupby([labels["label"], groups_of(labels["client"], outcome)])["samples"].sum().unstack()
        titles = {group["name"]: group_title(group["name"], group["device"]) for group in outcome["groups"]}
        lost = {}
        for number, name in zip(weak["class"], weak["name"], strict=True):
            if number in held.index:  # Or no client could have taught it.
                samples = held.loc[number]
                is_one_groups = len(titles) > 1 and samples.max() >= _NEARLY_ALL * samples.sum()
                lost[name] = titles[samples.idxmax()] if is_one_groups else ""
        return cls(worst, lost)
