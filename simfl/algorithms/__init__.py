"""The shipped algorithms, one file to a paper, and the classes from which most people build their own.

`simfl.parts` has the rest of the API for that.
"""

from simfl.algorithms.compression.casting import Float16
from simfl.algorithms.compression.quantising import Int8, Qsgd
from simfl.algorithms.compression.topk import TopK
from simfl.algorithms.cutoff import Cutoff
from simfl.algorithms.dispatch import Quorum, Restarts, Rounds, Triggered
from simfl.algorithms.fedasync import FedAsync
from simfl.algorithms.fedavg import FedAvg
from simfl.algorithms.fedbuff import FedBuff
from simfl.algorithms.selection.oort import Oort
from simfl.algorithms.selection.pisces import Pisces, PiscesSelector
from simfl.parts import (
    Codec,
    Course,
    Freezer,
    Heatmap,
    Job,
    Objective,
    Payload,
    Preset,
    Routine,
    Selector,
    Server,
    ServerRule,
    Step,
    Trend,
    Update,
    Weights,
)

# fmt: off
__all__ = [
    "Codec", "Course", "Cutoff", "FedAsync", "FedAvg", "FedBuff", "Freezer", "Heatmap", "Job", "Objective", "Payload", "Preset",
    "Quorum", "Restarts", "Rounds", "Routine", "Selector", "Server", "ServerRule", "Step", "Trend", "Triggered",
    "Update", "Weights", "Float16", "Int8", "Qsgd", "TopK", "Oort", "Pisces", "PiscesSelector",
]
# fmt: on
