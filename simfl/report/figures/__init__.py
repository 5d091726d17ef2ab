"""The figures of a report. To add one, write a function from `Results` to a `Chart`, and call it here."""

from simfl.report.figures.accuracy import COSTS, accuracy_chart, time_to_target
from simfl.report.figures.chart import Chart
from simfl.report.figures.clients import label_split, staleness_by_device, time_split, timeline
from simfl.report.figures.continual import continual_charts
from simfl.report.figures.declared import declared_charts
from simfl.results.reading import Results


def all_charts(results: Results) -> list[Chart]:
    """In the order of report.html, without those for which the results hold nothing."""
    charts = [time_to_target(results), *(accuracy_chart(results, name) for name in COSTS), *continual_charts(results)]
    charts += [staleness_by_device(results), timeline(results), time_split(results)]
    return [chart for chart in [*charts, *declared_charts(results), label_split(results)] if chart]
