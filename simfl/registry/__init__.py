"""The algorithms and parts that a scenario can name."""

from collections.abc import Mapping

from simfl.algorithms.asofed import AsoFed
from simfl.algorithms.ca2fl import Ca2Fl
from simfl.algorithms.centralized import Centralized, on_one_board
from simfl.algorithms.compression.casting import Float16
from simfl.algorithms.compression.quantising import Int8, Qsgd
from simfl.algorithms.compression.topk import TopK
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
from simfl.parts.base import Codec, Freezer, Objective, Part, Preset, Routine, Selector

_ADAM = {"optimizer": "adam", "batch_size": 16}

ALGORITHMS = {
    "fedavg": Preset(FedAvg, summary="Synchronous rounds, weighted by sample count"),
    "fedprox": Preset(FedAvg, objective=Proximal, summary="FedAvg with a proximal term in the local loss"),
    "fedasync": Preset(FedAsync, summary="Mixes in each arrival at once, trusting stale ones less"),
    "fedbuff": Preset(FedBuff, summary="Applies the mean delta of every K arrivals"),
    "fedasmu": Preset(FedAsmu, Refresh, summary="Learned staleness weights, and a fresh model merged in mid-job"),
    "feddyn": Preset(
        FedDyn,
        objective=DynamicRegulariser,
        summary="Rounds that correct for clients' drift",
        train={"clip_norm": 10.0},
    ),
    "fedavgm": Preset(FedAvgM, summary="Rounds with momentum on the server"),
    "fedadam": Preset(FedAdam, summary="Rounds with Adam on the server"),
    "fedyogi": Preset(FedYogi, summary="Rounds with Yogi on the server"),
    "scaffold": Preset(Scaffold, objective=ControlVariates, summary="Rounds with control variates, at twice the bytes"),
    "fednova": Preset(FedNova, summary="Rounds that divide each delta by its number of steps"),
    "port": Preset(Port, summary="Semi-asynchronous, weighted by staleness and similarity"),
    "aso-fed": Preset(AsoFed, objective=Proximal, summary="Asynchronous steps, corrected by each client's past"),
    "fedsa": Preset(FedSa, summary="Semi-asynchronous, with restarts and a rate for each client"),
    "ca2fl": Preset(Ca2Fl, summary="FedBuff with the cached deltas of absent clients"),
    "fadas": Preset(Fadas, summary="AMSGrad on buffered deltas, slowed by staleness"),
    "pisces": Preset(
        Pisces, selector=PiscesSelector, summary="Picks clients by loss and staleness, and paces versions"
    ),
    "fedcompass": Preset(FedCompass, summary="Sizes each job so that clients arrive in groups"),
    "fedfreeze": Preset(FedAvg, freezer=FedFreeze, summary="FedAvg that freezes layers within jobs, and for good"),
    "moon": Preset(FedAvg, objective=Moon, summary="FedAvg with a contrastive term on the representations"),
    "fed-lscl": Preset(
        DistilInRounds,
        TrainAndDescribe,
        Consistency,
        summary="Continual learning: small encoders make per-sample LoRA for a frozen transformer",
        train=_ADAM,
    ),
    "fed-lscl-async": Preset(
        DistilOnArrival, TrainAndDescribe, Consistency, summary="Fed-LSCL, distilling on each arrival", train=_ADAM
    ),
    "heads-alone": Preset(
        Local, objective=TaskHeads, freezer=Head, summary="A head for each task on the frozen model", train=_ADAM
    ),
    "small-alone": Preset(
        Local, SmallModels, TaskHeads, summary="Fed-LSCL's encoders with heads, and no transformer", train=_ADAM
    ),
    "local": Preset(Local, summary="Each client trains alone, and nothing travels"),
    "centralized": Preset(Centralized, summary="One board trains on all the data", scenario_changes=on_one_board),
}
OBJECTIVES: dict[str, type[Objective]] = {
    "cross-entropy": Objective,
    "proximal": Proximal,
    "moon": Moon,
    "task-heads": TaskHeads,
}
FREEZERS: dict[str, type[Freezer]] = {
    "fedfreeze": FedFreeze,
    "autofreeze": AutoFreeze,
    "alf": Alf,
    "prefix": Prefix,
    "lora": Lora,
    "head": Head,
}
SELECTORS: dict[str, type[Selector]] = {"uniform": Selector, "oort": Oort, "pisces": PiscesSelector}
CODECS: dict[str, type[Codec]] = {"float16": Float16, "int8": Int8, "qsgd": Qsgd, "topk": TopK}
ADDED_PARTS: dict[str, tuple[Mapping[str, type[Part]], type[Part]]] = {
    "routine": ({"refresh": Refresh}, Routine),
    "objective": (OBJECTIVES, Objective),
    "freezing": (FREEZERS, Freezer),
    "selection": (SELECTORS, Selector),
    "upload": (CODECS, Codec),
    "download": (CODECS, Codec),
}
"""The keys that add a part to an algorithm, each with its shipped choices and their base class."""
