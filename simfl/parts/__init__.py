"""The public API from which algorithms are built. The shipped ones use nothing else, and docs/reference.md lists it."""

from simfl.charts import Heatmap, Trend
from simfl.data.client_data import Task
from simfl.data.partition import Indices
from simfl.errors import InputError
from simfl.models.hub.classifier import Classifier, HeadAlone, PeftLora, require_pretrained
from simfl.models.seeding import seeded_globals
from simfl.models.zoo import Adaptation, ModelSpec
from simfl.parts.base import Codec, Freezer, NamedModel, Objective, Part, Preset, Routine, Selector, ServerRule
from simfl.parts.views import Course, Job, Numerics, Payload, Reply, Server, Update
from simfl.scenario.settings import Count, Fraction, InputFile, NameOrCode, Natural, Scheduled, Settings
from simfl.scenario.units import Duration
from simfl.training.arithmetic import Tensors, as_real
from simfl.training.arithmetic import blend as blend_tensors
from simfl.training.batches import DrawnFrom
from simfl.training.lazy import Lazy
from simfl.training.steps import Probe, Step
from simfl.training.weights import Weights

# fmt: off
__all__ = [  # noqa: RUF022 (grouped by purpose)
    # The kinds of part.
    "Codec", "Freezer", "Objective", "Part", "Preset", "Routine", "Selector", "ServerRule",
    # What a part is given, and what it returns.
    "Course", "DrawnFrom", "Indices", "InputError", "Job", "Numerics", "Payload", "Probe", "Reply", "Server", "Step",
    "Task", "Update",
    # Weights and tensors.
    "Lazy", "Tensors", "Weights", "as_real", "blend_tensors", "seeded_globals",
    # The types of settings.
    "Count", "Duration", "Fraction", "InputFile", "NameOrCode", "Natural", "Scheduled", "Settings",
    # Charts of a part's columns.
    "Heatmap", "Trend",
    # Adapting the scenario's model.
    "Adaptation", "Classifier", "HeadAlone", "ModelSpec", "NamedModel", "PeftLora", "require_pretrained",
]
# fmt: on
