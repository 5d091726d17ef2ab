"""The metrics by name, and the `target` and `metrics` keys."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from simfl.errors import InputError, unknown_name
from simfl.scenario.settings import NameOrCode, SettingError, Settings, find_key, plain_key, respelt
from simfl.usercode import OBJECT_PREFIX, short_name, split_reference

VALIDATION = "validation_"
"""Begins the name of a metric that is taken on the validation set."""
BY_CLASS = ("recall", "precision")
"""Each class has these, under names such as recall_7."""
UNSEEN_CLASS = "(unseen)"
"""Stands for all named classes that the training set lacks."""

Better = Literal["higher", "lower"]
_SHARE, _ERROR = (0.0, 1.0), (0.0, math.inf)
_OTHER_COLUMNS = ("algorithm", "seed", "target", "bytes", "energy_j")


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    better: Better = "higher"
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @property
    def is_share(self) -> bool:
        """Such a metric is shown in per cent."""
        return self.bounds == _SHARE

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]

    def meets(self, score: Any, target: float) -> Any:
        """For one score or a column of them. NaN meets no target."""
        return score <= target if self.better == "lower" else score >= target

    def text(self, score: float) -> str:
        if self.is_share:
            return f"{score:.1%}"
        return f"{score:.0f}" if 1000 <= abs(score) < 1e9 else f"{score:#.4g}"

    def check_target(self, target: float) -> None:
        if self.is_share and not 0 < target <= 1:
            wanted = "a fraction above 0 and at most 1, like 0.75"
            other = (
                " Name any other metric, as in {metric: mae, value: 5} or --metric mae."
                if self.name == "accuracy"
                else ""
            )
            raise InputError(f"a target for {self.name} is {wanted}, not {target:g}.{other}")
        if not (self.bounds[0] <= target <= self.bounds[1] and math.isfinite(target)):
            raise InputError(f"no model can reach a {self.name} of {target:g}.")


METRICS = {
    metric.name: metric
    for metric in [
        Metric("accuracy", "accuracy", bounds=_SHARE),
        Metric("balanced_accuracy", "balanced accuracy", bounds=_SHARE),
        Metric("macro_f1", "macro-F1", bounds=_SHARE),
        Metric("worst_class_recall", "worst-class recall", bounds=_SHARE),
        Metric("mae", "MAE", "lower", _ERROR),
        Metric("rmse", "RMSE", "lower", _ERROR),
        Metric("r2", "R²", bounds=(-math.inf, 1)),
        Metric("loss", "loss", "lower", _ERROR),
        Metric("train_loss", "training loss", "lower", _ERROR),
    ]
}


def metric_named(name: str, own: Mapping[str, Better]) -> Metric:
    """`own` has the direction of each of the user's metrics."""
    if name in own:
        return Metric(name, name, own[name])
    if (plain := plain_key(name)) in METRICS:
        return METRICS[plain]
    if plain in own:
        return metric_named(plain, own)
    if (of_test := plain.removeprefix(VALIDATION)) != plain and of_test in [*METRICS, *own]:
        metric = metric_named(of_test, own)
        return replace(metric, name=plain, title=f"validation {metric.title}")
    if match := re.fullmatch(rf"({'|'.join(BY_CLASS)})[\s_-](.+)", name, re.IGNORECASE):
        return Metric(f"{match[1].lower()}_{match[2]}", f"{match[1].lower()} of class {match[2]}", bounds=_SHARE)
    raise InputError(unknown_name("metric", name, [*METRICS, *own, *(f"{kind}_CLASS" for kind in BY_CLASS)]))


def main_metric(names: Collection[str]) -> Metric:
    """Of a run that has these metrics, the one that is shown unless another is asked for."""
    return METRICS["mae" if "mae" in names else "accuracy"]


def find_metric(name: str, names: Collection[str]) -> str:
    """Which of a run's metrics is meant."""
    if (found := find_key(name, names)) in names:
        return str(found)
    if name.startswith(VALIDATION) and name.removeprefix(VALIDATION) in names:
        raise InputError(f"{name} needs a validation set. Add data.validation_share.")
    kind = name.partition("_")[0]
    is_alike = (lambda each: each.startswith(f"{kind}_")) if kind in BY_CLASS else METRICS.__contains__
    if "mae" in names:
        raise InputError(f"a regression has no {name}. Name the metric, like {{metric: mae, value: 5}}.")
    if name in ("mae", "rmse", "r2"):
        raise InputError(f"{name} is for regression, and this model classifies. For a quantity, set data.task.")
    raise InputError(unknown_name("metric", name, filter(is_alike, names)))


def too_easy(metric: Metric, target: float, constant_scores: Mapping[str, float | None]) -> str:
    """A sentence if a model that ignores its input meets the target, and otherwise nothing."""
    if (score := constant_scores.get(metric.name)) is None or not metric.meets(score, target):
        return ""
    answer = "the training set's mean" if "mae" in constant_scores else "the commonest class"
    return f"Always answering {answer} scores {metric.text(score)}, which meets the target of {metric.text(target)}."


class Target(Settings):
    """The score whose first crossing is timed. A bare value is an accuracy."""

    shorthand = "value"

    metric: str = "accuracy"
    value: float

    @model_validator(mode="before")
    @classmethod
    def _per_cent(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(value := given.get("value"), str) and "%" in value:
            if not metric_named(str(given.get("metric", "accuracy")), {}).is_share:
                raise SettingError("value", f"{given['metric']} is no share. Give it in its own unit, without %.")
            return given | {"value": respelt(value, is_share=True)}
        return given

    @model_serializer(mode="wrap")
    def _accuracy_as_bare_value(self, write: SerializerFunctionWrapHandler) -> Any:
        return self.value if self.metric == "accuracy" else write(self)


class OwnMetric(Settings):
    """A function of the test labels and the model's outputs."""

    shorthand = "name"

    name: NameOrCode
    better: Better | None = None
    label: str = ""

    def model_post_init(self, context: Any) -> None:
        if not (self.name.startswith(OBJECT_PREFIX) or split_reference(self.name)):
            raise InputError("list only metrics of your own, as file.py:function. simfl's own are always computed.")
        if self.better is None:
            raise InputError("say which way is better, like {name: file.py:function, better: higher} or lower.")
        vars(self)["label"] = label = plain_key(self.label or short_name(self.name))
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,59}", label) or label.startswith(VALIDATION) or label in _OTHER_COLUMNS:
            raise InputError(f"{label!r} cannot name a column. Give a 'label' of letters, digits and _.")
