"""The shipped algorithms, one file to a paper, and the classes from which most people build their own.

`simfl.parts` has the rest of the API for that.
"""

from simfl.algorithms.asofed import AsoFed
from simfl.algorithms.ca2fl import Ca2Fl
from simfl.algorithms.compression.casting import Float16
from simfl.algorithms.compression.quantising import Int8, Qsgd
from simfl.algorithms.compression.topk import TopK
from simfl.algorithms.dispatch import Quorum, Restarts, Rounds, Triggered
from simfl.algorithms.fadas import Fadas
from simfl.algorithms.fedasmu.routine import Refresh
from simfl.algorithms.fedasmu.rule import FedAsmu
from simfl.algorithms.fedasync import FedAsync
from simfl.algorithms.fedavg import FedAvg
from simfl.algorithms.fedbuff import FedBuff
from simfl.algorithms.fedcompass import FedCompass
from simfl.algorithms.feddyn import DynamicRegulariser, FedDyn
from simfl.algorithms.fedlscl.client import Consistency, SmallModels, TrainAndDescribe
from simfl.algorithms.fedlscl.rule import DistilInRounds, DistilOnArrival
from simfl.algorithms.fednova import FedNova
from simfl.algorithms.fedopt import FedAdam, FedAvgM, FedYogi
from simfl.algorithms.fedprox import Proximal
from simfl.algorithms.fedsa import FedSa
from simfl.algorithms.freezing.alf import Alf
from simfl.algorithms.freezing.autofreeze import AutoFreeze
from simfl.algorithms.freezing.fedfreeze import FedFreeze
from simfl.algorithms.freezing.layerwise import Prefix
from simfl.algorithms.freezing.lora import Head, Lora
from simfl.algorithms.local import Local, TaskHeads
from simfl.algorithms.moon import Moon
from simfl.algorithms.port import Port
from simfl.algorithms.scaffold import ControlVariates, Scaffold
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
__all__ = [  # noqa: RUF022 (grouped by kind)
    # The common names of `simfl.parts`.
    "Codec", "Course", "Freezer", "Heatmap", "Job", "Objective", "Payload", "Preset", "Routine", "Selector", "Server",
    "ServerRule", "Step", "Trend", "Update", "Weights",
    # When jobs start and end.
    "Quorum", "Restarts", "Rounds", "Triggered",
    # Server rules.
    "AsoFed", "Ca2Fl", "DistilInRounds", "DistilOnArrival", "Fadas", "FedAdam", "FedAsmu", "FedAsync", "FedAvg",
    "FedAvgM", "FedBuff", "FedCompass", "FedDyn", "FedNova", "FedSa", "FedYogi", "Local", "Pisces", "Port", "Scaffold",
    # Routines, objectives and freezers.
    "Refresh", "SmallModels", "TrainAndDescribe",
    "Consistency", "ControlVariates", "DynamicRegulariser", "Moon", "Proximal", "TaskHeads",
    "Alf", "AutoFreeze", "FedFreeze", "Head", "Lora", "Prefix",
    # Selectors and codecs.
    "Oort", "PiscesSelector",
    "Float16", "Int8", "Qsgd", "TopK",
]
# fmt: on
