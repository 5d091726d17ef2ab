"""A user's own metric: loading it, and calling it on a model's outputs."""

import math
import pickle
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from simfl.errors import InputError, describe
from simfl.files import Inputs
from simfl.models.seeding import seeded_globals
from simfl.scenario.metrics import OwnMetric
from simfl.training.metrics import Array
from simfl.usercode import short_name, split_reference
from simfl.usercode.source import Source


@dataclass(frozen=True)
class MetricFunction:
    label: str
    name: str
    source: Source | bytes
    """A user's file, or the pickle of a function that this program was given."""

    @classmethod
    def of(cls, metric: OwnMetric, inputs: Inputs) -> Self:
        code = split_reference(metric.name)
        return cls(
            metric.label, short_name(metric.name), inputs.code(code[0]) if code else inputs.source(Path(metric.name))
        )

    def score(self, labels: Array, outputs: Array) -> float:
        if not np.isfinite(outputs).all():  # Most functions would fail, and a run that diverges has not.
            return math.nan
        function = self._function
        try:
            with seeded_globals(0), self.source.importable() if isinstance(self.source, Source) else nullcontext():
                score = function(labels.copy(), outputs)
        except (Exception, SystemExit) as error:
            shapes = f"labels of shape {labels.shape} and outputs of shape {outputs.shape}"
            raise InputError(f"the metric {self.label} fails on {shapes}: {describe(error)}") from error
        if np.ndim(score) or np.asarray(score).dtype.kind not in "biuf":
            raise InputError(f"the metric {self.label} must return one number, not {repr(score)[:80]}.")
        return float(score)

    @cached_property
    def _function(self) -> Callable[[Array, Array], Any]:
        with seeded_globals(0):
            function: Callable[[Array, Array], Any] = (
                self.source.get(self.name) if isinstance(self.source, Source) else pickle.loads(self.source)
            )
        return function
