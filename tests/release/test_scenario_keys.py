"""The scenario keys of release 0.1.0, as `simfl schema` gives them. More may be added; none may go."""

import json

import pytest

from tests.release.support import output_of


class OneOf(tuple):
    """A key's default, and then its other choices."""


def keys(names):
    """Keys whose default, if they have one, is not written in the schema."""
    return dict.fromkeys(names.split())


TRAIN = keys("clip_norm label_smoothing") | {
    "epochs": 1,
    "batch_size": 32,
    "optimizer": OneOf([None, "sgd", "adam"]),
    "lr": 0.05,
    "lr_decay": {"factor": None, "per": OneOf(["version", "upload"])},
    "momentum": 0,
    "weight_decay": 0,
    "augment": {"crop": 0, "flip": False},
    "accumulate": 1,
}
TIMELINE = keys("trace start") | {"markov": keys("states dwell")}
BANDWIDTH = TIMELINE | keys("rate")
SCENARIO = keys("sweep target baseline") | {
    "data": keys("name path cache checksum test_path test_share label client text categories ignore")
    | keys("image_size max_tokens vocabulary")
    | {"tokens": OneOf([None, "words", "characters", "numbers"])},
    "partition": keys("alpha shards_per_client path")
    | {"kind": OneOf(["iid", "dirichlet", "shards", "natural", "file"])},
    "tasks": keys("count private_classes shared_classes samples_per_class test_samples_per_class") | {"rounds": 5},
    "model": keys("name pretrained image_size checksum")
    | {"head": OneOf([None, "two-layer", "three-layer"]), "activation": OneOf([None, "relu", "swish"])},
    "train": TRAIN,
    "fleet": {
        "count": 1,
        "device": keys("name seconds_per_sample fedscale memory idle_power load_power"),
        "link": keys("preset latency") | {"up": BANDWIDTH, "down": BANDWIDTH},
        "slowdown": keys("factor uniform"),
        "speed": TIMELINE,
        "jitter": None,
        "availability": keys("trace start mean_on mean_off fedscale"),
    },
    "server": keys("concurrency max_staleness ingress egress")
    | {"on_stale": OneOf(["drop", "wait", "interrupt"]), "injected_staleness": keys("versions uniform")},
    "algorithms": keys("name label routine objective freezing") | {"train": TRAIN},
    "seeds": [0],
    "evaluate": keys("every versions uploads"),
    "stop": keys("time versions uploads") | {"at_target": False},
    "kernels": OneOf([None, "tuned", "pytorch"]),
    "accelerator": OneOf(["cpu", "cuda"]),
}

REFRESH = keys("beta meta_model_file") | {
    "request": OneOf(["learned", "first", "middle", "last", "random", "never"]),
    "while_waiting": OneOf(["idle", "train"]),
    "mu_beta": 1,
    "gamma": 1,
    "upsilon": 0.5,
    "learn_beta": True,
    "beta_control_lr": 1e-4,
    "epsilon": 0.1,
    "meta_model": True,
    "meta_lr": 0.001,
    "baseline_rate": 0.1,
    "q_learning": True,
    "q_lr": 0.1,
    "q_discount": 0.9,
}
FEDASMU = keys("trigger_every alpha") | {
    "mu_alpha": 10,
    "lambda": 1,
    "sigma": 0.5,
    "iota": 0.01,
    "learn_alpha": True,
    "alpha_control_lr": 1e-4,
}
FEDFREEZE = {
    "local": True,
    "global": True,
    "mu": 4,
    "probe_share": 0.05,
    "smoothing": 0.9,
    "level_threshold": 0.9,
    "slope_threshold": 0.001,
    "patience": 1,
}
MOON = {"mu": 5, "temperature": 0.5}
LORA = {"rank": 4, "alpha": 4, "blocks": 2, "targets": None}
ENCODERS = {"encoders": ["lenet5", "resnet8", "mobilenet-small"]}
FED_LSCL = {
    **LORA,
    **ENCODERS,
    "alpha": 0.002,
    "lambda_e": 1,
    "lambda_w": 1,
    "buffer_per_class": 20,
    "sharing": OneOf(["o2d", "average", "none"]),
    "lambda": 1,
    "score_sharing": True,
}
ALGORITHMS = {
    "fedavg": {},
    "fedprox": {"mu": 0.01},
    "feddyn": {"alpha": 0.01},
    "port": {
        "quorum": None,
        "staleness_weight": 3,
        "similarity_weight": 1,
        "bound": 10,
        "on_bound": OneOf(["wait", "interrupt"]),
    },
    "fedsa": {"quorum": None, "restart_past": 5, "adaptive_lr": True},
    "fedbuff": {"buffer": 10, "server_lr": 1},
    "ca2fl": {"buffer": 10, "server_lr": 1},
    "fadas": {"buffer": 5, "server_lr": 0.001, "beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "delay_threshold": 1},
    "fedasync": {
        "alpha": 0.6,
        "decay": OneOf(["polynomial", "hinge", "constant"]),
        "exponent": 0.5,
        "hinge_slope": 10,
        "hinge_after": 4,
    },
    "aso-fed": {"decay": 0.5, "mu": 0.01},
    "fedasmu": FEDASMU | REFRESH,
    "fedfreeze": FEDFREEZE,
    "moon": MOON,
    "fed-lscl": FED_LSCL,
    "fed-lscl-async": FED_LSCL,
    "heads-alone": {},
    "small-alone": ENCODERS,
    "local": {},
}
PARTS = {
    ("routine", "refresh"): REFRESH,
    ("objective", "cross-entropy"): {},
    ("objective", "proximal"): {"mu": 0.01},
    ("objective", "moon"): MOON,
    ("objective", "task-heads"): {},
    ("freezing", "fedfreeze"): FEDFREEZE,
    ("freezing", "autofreeze"): keys("every_rounds"),
    ("freezing", "alf"): {"threshold": 0.11, "smoothing": 0.95},
    ("freezing", "prefix"): keys("layers"),
    ("freezing", "lora"): LORA,
    ("freezing", "head"): {},
}


class Schema:
    """A place in a JSON Schema, seen through its references, alternatives and lists."""

    def __init__(self, definitions, nodes):
        self._definitions = definitions
        self._nodes = [each for node in nodes for each in self._unfolded(node)]

    def __bool__(self):
        return bool(self._nodes)

    def __getitem__(self, key):
        return Schema(self._definitions, [known[key] for known in self.all("properties") if key in known])

    def all(self, keyword):
        return [node[keyword] for node in self._nodes if keyword in node]

    def named(self, name):
        """The keys that go with this value of `name`."""
        cases = [node["then"] for node in self._nodes if "if" in node and self._name_in(node["if"]) == name]
        return Schema(self._definitions, cases)

    def faults(self, released, path):
        """What has become of the released keys below this place, if anything."""
        if not self:
            yield f"{path} is gone"
        elif isinstance(released, dict):
            for key, inner in released.items():
                yield from self[key].faults(inner, f"{path}.{key}")
        elif isinstance(released, OneOf):
            choices = [None, *(choice for each in self.all("enum") for choice in each)]
            yield from (f"{path} lost the choice {choice}" for choice in released if choice not in choices)
            yield from self.faults(released[0], path)
        elif released is not None and released not in self.all("default"):
            yield f"{path} lost its default of {released}"

    def _unfolded(self, node):
        yield node
        inner = [*node.get("anyOf", []), *node.get("oneOf", []), *node.get("allOf", [])]
        inner += [node["items"]] if "items" in node else []
        inner += [self._definitions[node["$ref"].rpartition("/")[2]]] if "$ref" in node else []
        for each in inner:
            yield from self._unfolded(each)

    @staticmethod
    def _name_in(condition):
        return condition.get("properties", {}).get("name", {}).get("const")


@pytest.fixture(scope="module")
def schema():
    whole = json.loads(output_of("schema"))
    return Schema(whole["$defs"], [whole])


def test_scenario_keys(schema):
    assert not list(schema.faults(SCENARIO, "scenario"))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_algorithm_takes_its_settings_and_those_of_train(schema, name):
    released = ALGORITHMS[name] | dict.fromkeys(TRAIN) | SCENARIO["algorithms"]
    assert not list(schema["algorithms"].named(name).faults(released, name))


@pytest.mark.parametrize(("key", "name"), PARTS)
def test_a_part_takes_its_settings(schema, key, name):
    assert not list(schema["algorithms"][key].named(name).faults(PARTS[key, name], name))
