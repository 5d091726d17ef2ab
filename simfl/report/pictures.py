"""A report's figures as the contents of their files, drawn here or in other processes."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from simfl.report.escaping import csv_text
from simfl.report.forking import can_fork, forked
from simfl.report.view import View


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    csv: str
    pdf: bytes
    png: bytes


Illustrator = Callable[[View], list[Picture]]


def pictures_of(view: View, cores: int = 1) -> list[Picture]:
    """In the order of report.html. With more than one core, it forks."""
    # Imported late: matplotlib takes half a second, which a wrong scenario need not wait for.
    from simfl.report.figures import all_charts
    from simfl.report.figures.chart import rendered

    charts = all_charts(view)
    shares = min(cores, len(charts))

    def draw(share: int) -> dict[str, Picture]:
        own = charts[share::shares]
        return {each.name: Picture(each.name, each.caption, csv_text(each.table), *rendered(each)) for each in own}

    with ExitStack() as stack:
        others = [stack.enter_context(forked(draw)).start(share) for share in range(1, shares)]
        pictures = draw(0) if charts else {}
        for other in others:
            pictures |= other()
    return [pictures[chart.name] for chart in charts]


@contextmanager
def open_illustrator(cores: int) -> Iterator[Illustrator]:
    """For one report. Its process loads matplotlib at once, so open it while a core is still idle."""
    if cores == 1 or not can_fork():
        yield pictures_of
        return
    with forked(partial(pictures_of, cores=cores), _load_matplotlib) as call:
        yield lambda view: call.start(view)()


def _load_matplotlib() -> None:
    gc.disable()  # This process makes little garbage before it ends.
    from simfl.report.figures.chart import warm_up

    warm_up()
