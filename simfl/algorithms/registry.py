"""From an item of `algorithms` to the parts that it names, with their settings checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from inspect import isabstract
from typing import Any, TypeVar

from pydantic import PydanticUserError

from simfl.algorithms import plugins
from simfl.algorithms.asofed import AsoFed
from simfl.algorithms.ca2fl import Ca2Fl
from simfl.algorithms.fadas import Fadas
from simfl.algorithms.fedasmu.routine import Refresh
from simfl.algorithms.fedasmu.rule import FedAsmu
from simfl.algorithms.fedasync import FedAsync
from simfl.algorithms.fedavg import FedAvg
from simfl.algorithms.fedbuff import FedBuff
from simfl.algorithms.feddyn import DynamicRegulariser, FedDyn
from simfl.algorithms.fedlscl.client import Consistency, SmallModels, TrainAndDescribe
from simfl.algorithms.fedlscl.rule import DistilInRounds, DistilOnArrival
from simfl.algorithms.fedprox import Proximal
from simfl.algorithms.fedsa import FedSa
from simfl.algorithms.freezing.alf import Alf
from simfl.algorithms.freezing.autofreeze import AutoFreeze
from simfl.algorithms.freezing.fedfreeze import FedFreeze
from simfl.algorithms.freezing.lora import Head, Lora
from simfl.algorithms.freezing.prefix import Prefix
from simfl.algorithms.local import Local, TaskHeads
from simfl.algorithms.moon import Moon
from simfl.algorithms.penalised import combine
from simfl.algorithms.port import Port
from simfl.algorithms.preset import Preset
from simfl.engine.hooks import check_hooks
from simfl.engine.parts import Algorithm, Freezer, Objective, Part, Routine, ServerRule
from simfl.errors import InputError
from simfl.scenario.document import Document
from simfl.scenario.schema import AlgorithmEntry, Train
from simfl.scenario.settings import Settings, unknown_key
from simfl.scenario.spelling import respelt, with_keys
from simfl.scenario.yaml import KeyPath
from simfl.usercode.reach import is_users

S = TypeVar("S", bound=Settings)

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
    "port": Preset(Port, summary="Semi-asynchronous, weighted by staleness and similarity"),
    "aso-fed": Preset(AsoFed, objective=Proximal, summary="Asynchronous steps, corrected by each client's past"),
    "fedsa": Preset(FedSa, summary="Semi-asynchronous, with restarts and a rate for each client"),
    "ca2fl": Preset(Ca2Fl, summary="FedBuff with the cached deltas of absent clients"),
    "fadas": Preset(Fadas, summary="AMSGrad on buffered deltas, slowed by staleness"),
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
ADDED_PARTS: dict[str, tuple[Mapping[str, type[Part]], type[Part]]] = {
    "routine": ({"refresh": Refresh}, Routine),
    "objective": (OBJECTIVES, Objective),
    "freezing": (FREEZERS, Freezer),
}
"""The keys that add a part to an algorithm, each with its shipped choices and their base class."""


@dataclass(frozen=True)
class Resolved:
    algorithm: Algorithm
    train: Train
    """The scenario's `train`, with the entry's own values in place."""
    own_train_keys: set[str]
    entry: AlgorithmEntry
    """The entry with every default written out, and without its `train` values."""
    code: list[Any]
    """All of it that is not shipped, for the run's key."""
    warnings: list[str]


def resolve(entry: AlgorithmEntry, train: Train, document: Document, keys: KeyPath) -> Resolved:
    """A key of the entry goes to the first part that has such a setting, or else to `train`."""
    with document.blame(*keys, "name"):
        preset = _find_preset(entry.name, document)
    kinds: list[type[Settings]] = [*preset.parts, Train]
    valid = [*(key for part in kinds for key in part.valid_keys()), *ADDED_PARTS, "train", "label"]
    with document.blame(*keys):
        given = with_keys(entry.model_extra or {}, valid)
    shadowed = [_shadowing(key, preset) for key in given if sum(key in part.valid_keys() for part in preset.parts) > 1]

    def take(kind: type[S], base: Mapping[str, Any] = {}) -> S:
        with document.blame(*keys):
            _check_settings(kind)
        own = {key: given.pop(key) for key in kind.valid_keys() if key in given}
        with document.blame(*keys):
            return kind.model_validate({**base, **own}, context={"folder": document.folder})

    parts: dict[str, Any] = dict(zip(["rule", *ADDED_PARTS], map(take, preset.parts), strict=True))
    settings: dict[str, Any] = {}
    for part in parts.values():  # A key that two parts have is the first one's, here as above.
        settings |= {key: value for key, value in part.model_dump(mode="json").items() if key not in settings}
    names = [] if entry.name in ALGORITHMS else [entry.name]
    for key, (shipped, base) in ADDED_PARTS.items():
        written = given.pop(key, None)
        if written is None or (respelt(written) is None and type(parts[key]) is base):
            continue
        with document.blame(*keys, key):
            if type(parts[key]) is not base and (base is not Objective or respelt(written) is None):
                raise InputError(
                    f"{entry.name} has its {base.__name__.lower()} already. Start from fedavg or fedasync."
                )
            name, added = _choose(written, key, document)
            parts[key] = combine(parts[key], added) if isinstance(added, Objective) else added
        settings[key] = {"name": name} | added.model_dump(mode="json")
        names += [] if name in shipped else [name]
    with document.blame(*keys, "train"):
        nested = Train.model_validate(given.pop("train", {})).model_dump(exclude_unset=True)
    own_train_keys = {*nested, *given}
    train = take(Train, {**preset.train, **train.model_dump(exclude_unset=True), **nested})
    for key, value in given.items():
        raise document.error((*keys, key), unknown_key(f"{entry.name} setting", key, value, set(valid)))
    written_out = AlgorithmEntry(name=entry.name, label=entry.label, **settings)
    algorithm = Algorithm(*parts.values())
    with document.blame(*keys):
        check_hooks(algorithm)
    code = [*(part for part in algorithm.parts if is_users(type(part))), *map(plugins.package_texts, names)]
    return Resolved(algorithm, train, own_train_keys, written_out, code, shadowed)


def _shadowing(key: str, preset: Preset) -> str:
    first, other, *_ = (part.__name__ for part in preset.parts if key in part.valid_keys())
    return f"{first} and {other} both have the setting {key}. {first} gets the value, and {other} keeps its default."


def _check_settings(kind: type[Settings]) -> None:
    if taken := {"name", "label", "train", *ADDED_PARTS}.intersection(kind.valid_keys()):
        raise InputError(f"{kind.__name__} has a setting called {min(taken)}, which is a key of its own. Rename it.")
    try:
        kind.model_rebuild()
    except PydanticUserError:
        raise InputError(f"{kind.__name__}'s settings must be numbers, text or lists. Name any state _state.") from None


def _find_preset(name: str, document: Document) -> Preset:
    found = plugins.find("algorithm", name, ALGORITHMS, document.objects)
    if isinstance(found, type) and issubclass(found, ServerRule):
        found = Preset(found)
    for key, (_, base) in ADDED_PARTS.items():
        if isinstance(found, type) and issubclass(found, base):
            raise InputError(f"this is no server rule. Give it to one, like {{name: fedavg, {key}: ...}}.")
    if not isinstance(found, Preset):
        raise InputError(f"{name} is neither a subclass of ServerRule nor a Preset.")
    if isabstract(found.rule):
        raise InputError(f"{found.rule.__name__} needs a method aggregate(self, server, updates).")
    return found


def _choose(written: Any, key: str, document: Document) -> tuple[str, Part]:
    """The part that a key such as `objective` names, and that name."""
    context, (shipped, base) = {"folder": document.folder}, ADDED_PARTS[key]
    choice = AlgorithmEntry.model_validate(written, context=context)
    kind = plugins.find(key, choice.name, shipped, document.objects)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{choice.name} is not a subclass of {base.__name__}.")
    _check_settings(kind)
    return choice.name, kind.model_validate(choice.model_extra, context=context)
