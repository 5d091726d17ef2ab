"""The shipped algorithms, one file to a paper, and the classes from which to build one's own."""

from simfl.algorithms.preset import Preset
from simfl.engine.job import Job
from simfl.engine.parts import Course, Freezer, Objective, Routine, ServerRule, Update
from simfl.engine.server import Server
from simfl.training.steps import Step
from simfl.training.weights import Weights

__all__ = [
    "Course",
    "Freezer",
    "Job",
    "Objective",
    "Preset",
    "Routine",
    "Server",
    "ServerRule",
    "Step",
    "Update",
    "Weights",
]
