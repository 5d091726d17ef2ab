"""The schema of a scenario file. docs/scenarios.md explains each key."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_serializer,
)

from simfl import limits
from simfl.errors import InputError, unknown_name
from simfl.scenario.data import Data
from simfl.scenario.fleet import Group, Network
from simfl.scenario.metrics import Better, Metric, OwnMetric, Target, metric_named
from simfl.scenario.partition import Partition, Tasks
from simfl.scenario.settings import (
    HUB_PREFIX,
    Count,
    NameOrCode,
    Natural,
    Scheduled,
    SettingError,
    Settings,
    WeightsOrHubName,
    find_key,
    plain_key,
    respelt,
    with_keys,
)
from simfl.scenario.stopping import Evaluate, Stop
from simfl.scenario.tuning import Tune
from simfl.scenario.units import BytesPerSecond
from simfl.usercode import short_name

SUSTAINED_EVALUATIONS = 3
"""How many evaluations in a row must reach the target for the crossing to be sustained."""

JOB_LENGTHS = ("epochs", "steps")
OF_THE_STUDY = ("sweep", "variants", "tune", "seeds", "baseline", "final_evaluations")
"""The keys that say which runs there are and how they are compared, and so cannot differ between them."""
VARIANT = "variant"
"""The column that names a run's variant."""
OWN_CHANGES = "with"
"""In an item of `algorithms`, dotted keys for that algorithm alone. No part can have a setting of this name."""

_DEFAULT_CONCURRENCY = 10
_DEFAULT_EVALUATIONS = 50

Label = Annotated[str, BeforeValidator(lambda label: str(label) if type(label) in (int, float) else label)]


def _parse_baseline(written: Any) -> Any:
    if isinstance(written, list):
        raise InputError("give one label, or one variant or sweep point, like {variant: today}.")
    return written if isinstance(written, dict) else str(written)


Baseline = Annotated[str | dict[str, Any], BeforeValidator(_parse_baseline)]


class Model(Settings):
    shorthand = "name"

    name: NameOrCode
    pretrained: WeightsOrHubName | None = None
    head: Literal["two-layer", "three-layer"] | None = None
    activation: Literal["relu", "swish"] | None = None
    image_size: Count | None = Field(None, le=4096)
    checksum: str | None = None

    def model_post_init(self, context: Any) -> None:
        is_hub = self.name.startswith(HUB_PREFIX)
        for key in ("pretrained", "head", "activation") if is_hub else ("image_size", "checksum"):
            if getattr(self, key) is not None:
                raise SettingError(key, f"this {'does not go' if is_hub else 'goes only'} with an hf: model.")

    @model_serializer(mode="wrap")
    def _bare_name_if_enough(self, write: SerializerFunctionWrapHandler) -> Any:
        return write(self) if any(value for key, value in self if key != "name") else self.name


class Augment(Settings):
    crop: Natural = 0
    padding: Literal["zeros", "reflect"] | None = None
    flip: bool = False
    rotate_degrees: float | None = Field(None, ge=0, le=180)

    def model_post_init(self, context: Any) -> None:
        if self.padding and not self.crop:
            raise SettingError("padding", "this fills the margin of a crop. Add one, like 'crop: 4'.")

    def check_fits(self, input_shape: tuple[int, ...]) -> None:
        if len(input_shape) != 3:
            raise InputError("crops, flips and rotations need images, and this data holds none.")
        _, height, width = input_shape
        if self.padding == "reflect" and self.crop > (widest := min(height, width) - 1):
            message = f"images of {height}x{width} pixels can be reflected by at most {widest}."
            raise SettingError("crop", f"{message} Lower this, or write 'padding: zeros'.")


class LrDecay(Settings):
    shorthand = "factor"

    factor: float = Field(gt=0, le=1)
    per: Literal["version", "upload"] = "version"


def _parse_class_weights(written: Any, check: ValidatorFunctionWrapHandler) -> Any:
    try:
        return check({key: respelt(each) for key, each in written.items()} if isinstance(written, dict) else written)
    except ValidationError:
        raise InputError("write 'balanced', or give some classes a weight of 0 or more, like {3: 5, 7: 2}.") from None


ClassWeights = Annotated[Literal["balanced"] | dict[str, NonNegativeFloat], WrapValidator(_parse_class_weights)]


class Train(Settings):
    epochs: Scheduled[Count] = 1
    steps: Scheduled[Annotated[Count, Field(le=limits.STEPS)]] | None = None
    batch_size: Count = 32
    lr: Scheduled[NonNegativeFloat] = 0.05
    lr_decay: LrDecay | None = None
    optimizer: Literal["sgd", "adam"] | None = None
    momentum: float = Field(0.0, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = None
    accumulate: Count = 1
    label_smoothing: float | None = Field(None, ge=0, lt=1)
    class_weights: ClassWeights | None = None
    loss: Literal["mse", "mae", "huber"] | None = None
    augment: Augment | None = None

    def model_post_init(self, context: Any) -> None:
        if self.steps is not None and "epochs" in self.model_fields_set:
            raise SettingError("steps", "a job's length is either epochs or steps. Leave one of them out.")
        if self.optimizer == "adam":
            if self.momentum:
                raise SettingError("momentum", "this is SGD's, and the optimizer here is adam.")
            if "lr" not in self.model_fields_set:
                vars(self)["lr"] = 1e-3

    @model_serializer(mode="wrap")
    def _one_length(self, write: SerializerFunctionWrapHandler) -> Any:
        return {key: value for key, value in write(self).items() if key != ("epochs" if self.steps else "steps")}


def overlaid(train: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Keys of `train` with some changed. A job's length in epochs takes the place of one in steps, and the reverse."""
    is_new_length = any(changes.get(key) is not None for key in JOB_LENGTHS)
    return {key: value for key, value in train.items() if not (is_new_length and key in JOB_LENGTHS)} | dict(changes)


class InjectedStaleness(Settings):
    """How many versions behind a job starts: a fixed number, or one drawn for each job."""

    shorthand = "versions"

    versions: Natural | None = None
    uniform: Annotated[list[Natural], Field(min_length=2, max_length=2)] | None = None

    @property
    def bounds(self) -> list[int]:
        return self.uniform or [self.versions or 0] * 2

    def model_post_init(self, context: Any) -> None:
        self._require_one_of("versions", "uniform")
        if self.bounds != sorted(self.bounds):
            raise SettingError("uniform", "write the smaller bound first.")


class Server(Settings):
    concurrency: Count | None = None
    max_staleness: Natural | None = None
    on_stale: Literal["drop", "wait", "interrupt"] = "drop"
    injected_staleness: InjectedStaleness | None = None
    ingress_bytes_per_s: Annotated[BytesPerSecond, Field(gt=0)] | None = Field(None, alias="ingress")
    egress_bytes_per_s: Annotated[BytesPerSecond, Field(gt=0)] | None = Field(None, alias="egress")

    def model_post_init(self, context: Any) -> None:
        if self.injected_staleness and self.max_staleness is not None:
            if self.on_stale != "drop":
                raise SettingError("injected_staleness", "a job could start past the bound. Use 'on_stale: drop'.")
            if self.injected_staleness.bounds[0] > self.max_staleness:
                raise SettingError("injected_staleness", "every update would be dropped. Raise max_staleness.")


class AlgorithmEntry(Settings):
    """One item of `algorithms`. The algorithm that it names checks the other keys."""

    model_config = ConfigDict(extra="allow")
    shorthand = "name"

    name: NameOrCode
    label: Label = ""

    def model_post_init(self, context: Any) -> None:
        vars(self)["label"] = self.label or short_name(self.name)


class Scenario(Settings):
    data: Data
    partition: Partition = Field(default_factory=Partition)
    tasks: Tasks | None = None
    model: Model
    train: Train = Field(default_factory=Train)
    networks: dict[str, Network] | None = None
    fleet: list[Group] = Field(min_length=1)
    clock: Literal["nominal", "uncertain"] | None = None
    server: Server = Field(default_factory=Server)
    algorithms: list[AlgorithmEntry] = Field(min_length=1)
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    variants: dict[str, dict[str, Any] | None] | None = None
    seeds: list[Natural] = Field([0], min_length=1)
    evaluate: Evaluate | None = None
    metrics: list[OwnMetric] | None = None
    target: Target | None = None
    stop: Stop
    baseline: Baseline | None = None
    final_evaluations: Count | None = None
    tune: Tune | None = None
    accelerator: Literal["cpu", "cuda"] = "cpu"
    kernels: Literal["tuned", "pytorch"] | None = None

    @property
    def client_count(self) -> int:
        return sum(group.count for group in self.fleet)

    @property
    def group_names(self) -> list[str]:
        """A group with no name goes by its dotted key."""
        return [group.name or f"fleet.{index}" for index, group in enumerate(self.fleet)]

    @property
    def own_metrics(self) -> dict[str, Better]:
        """Which way is better for each of the user's metrics, by its label."""
        return {metric.label: metric.better for metric in self.metrics or () if metric.better}

    @property
    def target_metric(self) -> Metric | None:
        return metric_named(self.target.metric, self.own_metrics) if self.target else None

    @property
    def networks_in_use(self) -> list[str]:
        return list(dict.fromkeys(group.link.network for group in self.fleet if group.link.network is not None))

    @property
    def concurrency(self) -> int:
        return self.server.concurrency or min(_DEFAULT_CONCURRENCY, self.client_count)

    @property
    def evaluation_grid(self) -> Evaluate:
        if self.evaluate:
            return self.evaluate
        stop = self.stop  # Any of its limits may be the one that ends the run, so each gets a grid.
        return Evaluate.model_construct(
            every_s=stop.time_s and max(1e-6, stop.time_s / _DEFAULT_EVALUATIONS),
            versions=stop.versions and max(1, stop.versions // _DEFAULT_EVALUATIONS),
            uploads=stop.uploads and max(1, stop.uploads // _DEFAULT_EVALUATIONS),
        )

    def with_defaults(self) -> Self:
        """The same scenario, with the defaults that depend on other keys written out."""
        server = self.server.model_copy(update={"concurrency": self.concurrency})
        return self.model_copy(update={"server": server, "evaluate": self.evaluation_grid})

    @field_validator("networks")
    @classmethod
    def _distinct_names(cls, networks: dict[str, Network] | None) -> dict[str, Network] | None:
        with_keys(networks or {}, map(plain_key, networks or {}))
        return networks or None

    def _find_networks(self) -> None:
        networks, fleet = self.networks or {}, list(self.fleet)
        for index, group in enumerate(fleet):
            if (written := group.link.network) is None:
                continue
            if (name := find_key(written, networks)) not in networks:
                undeclared = f"unknown network {written!r}. Declare it, like 'networks: {{{written}: 16 Mbit/s}}'."
                message = unknown_name("network", written, networks) if networks else undeclared
                raise SettingError(f"fleet.{index}.link.network", message)
            fleet[index] = group.model_copy(update={"link": group.link.model_copy(update={"network": name})})
        vars(self)["fleet"] = fleet

    def _check_metrics(self) -> None:
        if len(self.own_metrics) < len(self.metrics or ()):
            raise SettingError("metrics", "two of these have the same name. Give each a 'label' of its own.")
        try:
            if self.target and (metric := self.target_metric):
                metric.check_target(self.target.value)
                vars(self)["target"] = self.target.model_copy(update={"metric": metric.name})
        except InputError as error:
            raise SettingError("target", str(error)) from None

    def model_post_init(self, context: Any) -> None:
        self._find_networks()
        self._check_metrics()
        limits.check("fleet: too many clients", self.client_count, limits.CLIENTS)
        if self.concurrency > self.client_count:
            message = f"{self.concurrency} is more than the fleet's {self.client_count} clients. Lower it."
            raise SettingError("server.concurrency", message)
        if self.tasks and self.partition != Partition():
            raise SettingError("partition", "with 'tasks', the classes decide who holds what. Leave this out.")
        if self.stop.at_target and self.target is None:
            raise SettingError("stop.at_target", "this needs a target, like 'target: 0.7'.")
        if len(set(self.seeds)) < len(self.seeds):
            raise SettingError("seeds", "a seed is listed twice, and would count twice in every mean.")
        names = [plain_key(name) for name in self.group_names]
        for index, name in enumerate(names):
            if names.index(name) < index:
                raise SettingError(f"fleet.{index}.name", f"two groups are named {self.group_names[index]!r}.")
        labels = [entry.label for entry in self.algorithms]
        for index, label in enumerate(labels):
            if label in labels[:index]:
                message = f"duplicate label {label!r}. Give each entry a 'label' of its own."
                raise SettingError(f"algorithms.{index}", message)
