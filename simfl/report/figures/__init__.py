"""The figures of a report. To add one, write a function from `Results` to a `Chart`, and call it here."""

from simfl.report.figures.accuracy import COSTS, accuracy_chart, time_to_target
from simfl.report.figures.chart import Chart
from simfl.report.figures.clients import label_split, staleness_by_device, time_split, timeline
from simfl.report.figures.continual import continual_charts
from simfl.report.figures.declared import declared_charts
from simfl.report.figures.fairness import class_recall, final_scores, group_shares
from simfl.results.reading import Results


def all_charts(results: Results) -> list[Chart]:
    """In the order of report.html, without those for which the results hold nothing."""
    curves = [accuracy_chart(results, name) for name in COSTS]
    charts = [time_to_target(results), curves[0], final_scores(results), class_recall(results), group_shares(results)]
    charts += [
        *curves[1:],
        *continual_charts(results),
        staleness_by_device(results),
        timeline(results),
        time_split(results),
    ]
    return [chart for chart in [*charts, *declared_charts(results), label_split(results)] if chart]
