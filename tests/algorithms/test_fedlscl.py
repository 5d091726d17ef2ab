from copy import deepcopy
from functools import wraps

import pytest
import torch

from simfl.algorithms.fedlscl import rule
from simfl.algorithms.fedlscl.client import Consistency
from simfl.algorithms.fedlscl.model import WithGenerator
from simfl.algorithms.fedlscl.rule import BIAS, WEIGHT, distil, lesson
from simfl.models.hub.classifier import PeftLora
from simfl.models.zoo import ModelSpec
from simfl.parts import NamedModel
from simfl.training.batches import Batch, DrawnFrom, Extra
from simfl.training.counting import count_step
from simfl.training.resident import ResidentModel
from simfl.training.steps import Optimiser, Step, Stepper, StepSpec
from tests.support import InterruptAfter, clients, tiny

LORA = PeftLora(rank=2, alpha=0.5, blocks=2, targets=None)
GENERATED = 2 * 2 * (2 * 16 + 16 * 2)  # Blocks x projections x (A + B).


def spec(vit, adaptation):
    return ModelSpec(f"hf:{vit}", (3, 16, 16), 8, adaptation=adaptation)


def random(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def stream(pictures, vit):
    """A function that gives the changes for two tasks of two rounds on three clients."""
    base = {
        "data": {"path": str(pictures)},
        "model": f"hf:{vit}",
        "tasks": {"count": 2, "private_classes": 2, "shared_classes": 2, "rounds": 2},
        "train": {"batch_size": 7},
        "fleet": clients(0.01, 0.025, 0.07, link={"up": "10 Mbit/s"}),
        "evaluate": {"uploads": 3},
        "stop": {"uploads": 99},
    }
    own = {"rank": 2, "alpha": 0.5, "buffer_per_class": 3, "encoders": [tiny("noisy"), "lenet5", "mobilenet-small"]}
    return lambda name="fed-lscl", **more: base | {"algorithms": [{"name": name} | own | more]}


def test_per_sample_lora_equals_peft_applied_sample_by_sample(vit):
    model, reference = spec(vit, WithGenerator(NamedModel("lenet5"), LORA)).build(), spec(vit, LORA).build()
    inputs, network = random(5, 3, 16, 16), reference.network.get_base_model()
    with torch.no_grad():
        model.generator.weight.copy_(random(GENERATED, 128) - 0.5)
        matrices = model.matrices(model.generator(model.encoder(inputs)))
        expected = []
        for sample in range(5):
            for name, (a, b) in matrices.items():
                network.get_submodule(name).lora_A["default"].weight.copy_(a[sample])
                network.get_submodule(name).lora_B["default"].weight.copy_(b[sample])
            expected.append(reference(inputs[sample : sample + 1]))
        torch.testing.assert_close(model(inputs), torch.cat(expected), atol=1e-4, rtol=1e-4)
        assert (model(inputs) - model.transformer(inputs)).abs().max() > 0.05


def test_every_client_starts_as_the_plain_transformer_with_the_same_generator(vit):
    one, other = (spec(vit, WithGenerator(NamedModel(encoder), LORA)).build() for encoder in ("lenet5", "resnet8"))
    inputs = random(3, 3, 16, 16)
    assert torch.equal(one(inputs), one.transformer(inputs))
    assert torch.equal(one.generator.weight, other.generator.weight)


def uploads(count):
    generators = [{WEIGHT: random(5, 3, seed=n), BIAS: random(5, seed=10 + n)} for n in range(count)]
    return generators, [{"rows": random(4 + n, 3, seed=20 + n)} for n in range(count)]


@pytest.mark.parametrize("closeness", [0.1, 1.0])
def test_o2d_equals_gradient_descent_on_its_objective(closeness):
    generators, features = uploads(3)
    found = {name: tensor.clone().requires_grad_() for name, tensor in generators[0].items()}
    optimiser = torch.optim.SGD(found.values(), lr=0.05, momentum=0.9)

    def apply(generator, rows):
        return rows["rows"] @ generator[WEIGHT].T + generator[BIAS]

    for _ in range(400):
        others = zip(generators[1:], features[1:], strict=True)
        loss = sum((apply(found, rows) - apply(teacher, rows)).square().sum(1).mean() for teacher, rows in others)
        optimiser.zero_grad()
        (loss + closeness * sum((found[name] - generators[0][name]).square().sum() for name in found)).backward()
        optimiser.step()
    lessons = list(map(lesson, generators[1:], features[1:]))
    torch.testing.assert_close(distil(generators[0], lessons, closeness), found, atol=1e-4, rtol=0)


def test_o2d_leaves_alone_equal_generators_a_lone_client_and_a_huge_lambda():
    (own, other), features = uploads(2)
    for lessons, closeness in [([lesson(own, features[1])], 1), ([], 1), ([lesson(other, features[1])], 1e9)]:
        torch.testing.assert_close(distil(own, lessons, closeness), own)


def test_the_loss_is_the_tasks_cross_entropy_plus_both_consistency_terms(vit):
    student, teacher = (spec(vit, WithGenerator(NamedModel("lenet5"), LORA)).build(seed) for seed in (0, 1))
    new, old, labels = random(4, 3, 16, 16), random(3, 3, 16, 16, seed=1), torch.tensor([2, 3, 3, 2])
    in_task = torch.tensor([n in (2, 3) for n in range(8)])
    models = {None: ResidentModel(student), "teacher": ResidentModel(teacher)}
    found = Consistency(lambda_e=2.0, lambda_w=3.0).loss(
        Step(student, {}, {}, new, labels, {"in_task": in_task, "replay": old}, models)
    )
    e, e_old = student.encoder(old), teacher.encoder(old)
    expected = torch.nn.functional.cross_entropy(student(new)[:, 2:4], labels - 2) + 2 * (e - e_old).square().mean()
    torch.testing.assert_close(found, expected + 3 * (student.generator(e) - teacher.generator(e_old)).square().mean())


def test_a_student_that_equals_its_teacher_has_no_penalty_despite_batch_norm(vit):
    student, teacher = (spec(vit, WithGenerator(NamedModel("mobilenet-small"), LORA)).build() for _ in range(2))
    models = {None: ResidentModel(student.train()), "teacher": ResidentModel(teacher.eval())}
    batch = (
        random(4, 3, 16, 16),
        torch.arange(4),
        {"in_task": torch.ones(8, dtype=torch.bool), "replay": random(3, 3, 16, 16, seed=1)},
    )
    assert Consistency().loss(Step(student, {}, {}, *batch, models)) == Step(teacher, {}, {}, *batch).cross_entropy()
    torch.testing.assert_close(student.state_dict(), teacher.state_dict(), rtol=0, atol=0)


def test_the_transformer_never_changes_and_all_else_trains(vit):
    model = spec(vit, WithGenerator(NamedModel("lenet5"), LORA))
    module = model.build()
    before = deepcopy(dict(module.named_parameters()))
    stepper = Stepper(ResidentModel(module), StepSpec(model, optimiser=Optimiser(True, weight_decay=0.1)), {}, {})
    for _ in range(2):
        stepper.step(Batch(random(4, 3, 16, 16), torch.arange(4)), lr=0.01)
    for name, parameter in module.named_parameters():
        assert torch.equal(parameter, before[name]) == name.startswith("transformer.network.vit."), name


def test_replay_and_teacher_are_priced(vit):
    model = spec(vit, WithGenerator(NamedModel(tiny("linear")), LORA))
    in_task, replay = Extra.of("in_task", [True] * 8, 4), Extra.of("replay", DrawnFrom([0, 1, 2]), 4)
    first = StepSpec(model, (Consistency(),), extras=(in_task,))
    later = StepSpec(model, (Consistency(),), ("teacher",), extras=(in_task, replay))
    encoder, generator = 2 * 3 * 768 * 128, 2 * 3 * 128 * GENERATED
    # The teacher's forward pass, the student's, its weights' gradients, and the features' gradient.
    extra = count_step(model.build(), later, 4).flops - count_step(model.build(), first, 4).flops
    assert extra == 3 * (encoder + generator) + generator


def test_an_upload_holds_the_generator_and_features_alone(simulate, stream, monkeypatch):
    seen = []
    monkeypatch.setattr(rule, "lesson", wraps(lesson)(lambda *uploaded: seen.append(uploaded) or lesson(*uploaded)))
    run = simulate(**stream())
    shapes = {tuple((name, *tensor.shape) for part in uploaded for name, tensor in part.items()) for uploaded in seen}
    generator = ((WEIGHT, GENERATED, 128), (BIAS, GENERATED))
    assert shapes == {(*generator, ("rows", classes * 3, 128)) for classes in (2, 4)}
    assert set(run.updates["bytes_down"]) == {4 * 129 * GENERATED}
    assert list(run.updates["bytes_up"]) == [4 * (129 * GENERATED + 128 * rows) for rows in [6] * 6 + [12] * 6]
    assert run.updates[["accuracy_before_sharing", "accuracy_after_sharing"]].notna().all(axis=None)
    assert len({tuple(run.model_of(client)) for client in range(3)}) == 3


def test_what_each_kind_of_sharing_sends_and_returns(simulate, stream):
    averaged, alone = (simulate(**stream(sharing=sharing)) for sharing in ("average", "none"))
    assert set(averaged.updates["bytes_up"]) == {4 * 129 * GENERATED}
    torch.testing.assert_close(averaged.model_of(0)[WEIGHT], averaged.model_of(2)[WEIGHT])
    assert alone.outcome["bytes_up"] == alone.outcome["bytes_down"] == 0
    assert not torch.allclose(alone.model_of(0)[WEIGHT], alone.model_of(2)[WEIGHT], atol=1e-4)


def test_on_arrival_no_client_waits(simulate, stream):
    updates = simulate(plan=True, **stream("fed-lscl-async")).updates
    fastest = updates[updates["client"] == 0]
    assert list(fastest["start_s"][1:]) == list(fastest["arrival_s"][:-1])
    assert list(updates["applied_s"]) == list(updates["arrival_s"])


@pytest.mark.parametrize("name", ["fed-lscl", "fed-lscl-async"])
def test_it_resumes_exactly_across_a_task_boundary_on_any_workers(simulate, stream, workers, tmp_path, name):
    for events, pool in [(6, workers), (11, None), (17, workers)]:
        with pytest.raises(KeyboardInterrupt):
            simulate(
                folder=tmp_path, progress=InterruptAfter(events - 2), checkpoint_every_s=0, pool=pool, **stream(name)
            )
    assert simulate(folder=tmp_path, pool=workers, **stream(name)).files == simulate(**stream(name)).files
