"""The figures of a report. To add one, write a function from `Results` to a `Chart`, and call it here."""

from simfl.report.figures.accuracy import accuracy_by_bytes, accuracy_by_energy, time_to_accuracy
from simfl.report.figures.chart import Chart
from simfl.report.figures.continual import accuracy_matrix, forgetting
from simfl.report.figures.declared import declared_charts
from simfl.report.figures.labels import label_split
from simfl.report.figures.staleness import staleness_by_device
from simfl.report.figures.sweep import time_to_target
from simfl.report.figures.timeline import time_split, timeline
from simfl.results.reading import Results


def all_charts(results: Results) -> list[Chart]:
    """In the order of report.html, without those for which the results hold nothing."""
    of_accuracy = [time_to_target, time_to_accuracy, accuracy_by_bytes, accuracy_by_energy, forgetting, accuracy_matrix]
    charts = [make(results) for make in [*of_accuracy, staleness_by_device, timeline, time_split]]
    return [chart for chart in [*charts, *declared_charts(results), label_split(results)] if chart]
