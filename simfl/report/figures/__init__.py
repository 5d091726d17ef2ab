"""The figures of a report. To add one, write a function from `Results` to a `Chart`, and list it here."""

from collections.abc import Callable

from simfl.report.figures.accuracy import accuracy_by_bytes, accuracy_by_energy, time_to_accuracy
from simfl.report.figures.chart import Chart
from simfl.report.figures.continual import accuracy_matrix, forgetting
from simfl.report.figures.freezing import frozen_layers
from simfl.report.figures.labels import label_split
from simfl.report.figures.requests import requests
from simfl.report.figures.staleness import staleness_by_device
from simfl.report.figures.sweep import time_to_target
from simfl.report.figures.time_split import time_split
from simfl.report.figures.timeline import timeline
from simfl.results.tables import Results

CHARTS: list[Callable[[Results], Chart | None]] = [
    time_to_target,
    time_to_accuracy,
    accuracy_by_bytes,
    accuracy_by_energy,
    forgetting,
    accuracy_matrix,
    staleness_by_device,
    timeline,
    time_split,
    requests,
    frozen_layers,
    label_split,
]
"""In the order of report.html. Each gives None if the results hold nothing for it."""
