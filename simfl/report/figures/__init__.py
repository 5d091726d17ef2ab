"""The figures of a report. To add one, write a function from a `View` to a `Chart`, and call it here."""

from simfl.report.figures.chart import Chart
from simfl.report.figures.clients import label_split, staleness_by_device, time_split, timeline
from simfl.report.figures.continual import continual_charts
from simfl.report.figures.curves import COSTS, accuracy_chart
from simfl.report.figures.declared import declared_charts
from simfl.report.figures.fairness import class_recall, group_shares
from simfl.report.figures.ranking import bottlenecks, differences, speedup
from simfl.report.figures.sweeps import final_scores, time_to_target
from simfl.report.view import View


def all_charts(view: View) -> list[Chart]:
    """In the order of report.html, without those for which the results hold nothing."""
    by_time, *by_cost = (accuracy_chart(view, name) for name in COSTS)
    charts = [bottlenecks(view), by_time, speedup(view), differences(view), time_to_target(view), final_scores(view)]
    charts += [*by_cost, *continual_charts(view), time_split(view), staleness_by_device(view), timeline(view)]
    charts += [class_recall(view), group_shares(view), *declared_charts(view), label_split(view)]
    return [chart for chart in charts if chart]
