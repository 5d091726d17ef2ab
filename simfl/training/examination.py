"""Finding out, before any run, whether a user's model keeps state that simfl could not follow.

A job starts from the model's `state_dict` alone. So the model is trained for a few steps, several times over, to see
whether anything else shapes its results.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from safetensors.torch import save
from torch import Tensor, nn

from simfl.errors import InputError
from simfl.models.seeding import seeded_globals
from simfl.models.state import in_mode, leaving_no_trace, state_of, uncompiled
from simfl.training.problem import Problem
from simfl.training.resident import ResidentModel
from simfl.training.steps import Optimiser
from simfl.usercode.memento import Change, have_same_bits, is_generator

_STEPS, _BATCH_SIZE, _LR = 3, 8, 0.01
_LONG_RUN = 10**6
"""A counter is also moved on as by so many trials, since a schedule may begin late."""

Examples = Callable[[int, int], tuple[Tensor, Tensor]]
"""The inputs and labels of so many real samples, for the given draw."""


@dataclass(frozen=True)
class Findings:
    changing_parameters: frozenset[str] = frozenset()
    """Those that are frozen, but which `forward` changes all the same."""
    warnings: list[str] = field(default_factory=list)


def examine(build: Callable[[], nn.Module], examples: Examples, problem: Problem) -> Findings:
    trial = _Trial(build(), examples, problem)
    _check_can_be_saved(trial.module)
    if advanced := [change.name for change in trial.changes if isinstance(change.holder, Iterator)]:
        raise InputError(
            f"its `forward` advances the iterator {advanced[0]}, which cannot be reset for each job. "
            "Count in a buffer, made by register_buffer."
        )
    if not trial.gives_the_same(_Trial(build(), examples, problem).results):
        difference = _first_difference(build(), build())
        raise InputError(
            f"it does not repeat: two models from one seed give different results{difference}. Draw from torch's "
            "or NumPy's global generator, which simfl seeds, and not from an unseeded one or the clock."
        )
    _check_saved_tensors(trial)
    _refuse_hidden_state(trial)
    frozen = {name for name, parameter in trial.module.named_parameters() if not parameter.requires_grad}
    changing = frozenset(name for name in frozen if trial.has_changed(name))
    return Findings(changing, [*_unsaved_buffer_warnings(trial), *problem.output_warnings(*trial.results[:2])])


class _Trial:
    """An evaluation and a few steps, after which the model is put back as it was."""

    def __init__(self, module: nn.Module, examples: Examples, problem: Problem) -> None:
        self.module = module
        self._problem = problem
        self._examples = examples
        self._state = state_of(module)
        self.before = _tensors(module)
        with leaving_no_trace(module):
            self._run(variant=1)  # Other samples and draws, or what is made from the first ones would not show.
            self.after = {name: tensor.clone() for name, tensor in _tensors(module).items()}
            self.changes = self._state.changes()
        with leaving_no_trace(module):
            self.results = self._run()

    def has_changed(self, name: str) -> bool:
        before, after = self.before[name], self.after.get(name)
        return after is None or (before.layout == torch.strided and not have_same_bits(before, after))

    def gives_the_same(self, results: list[Tensor]) -> bool:
        return all(map(have_same_bits, results, self.results))

    def is_swayed_by(self, changes: list[Change], far_on: bool = False) -> bool:
        """Whether it goes otherwise if these changes are left over from an earlier one."""
        with leaving_no_trace(self.module):
            for change in changes:
                change.write(_far_on(change) if far_on else change.after)
            try:
                return not self.gives_the_same(self._run())
            except Exception:  # It did not fail without them.
                return True

    def _run(self, variant: int = 0) -> list[Tensor]:
        model = ResidentModel(self.module)
        with seeded_globals(variant), uncompiled():
            with torch.no_grad():
                results = [in_mode(self.module, training=False)(self._examples(_BATCH_SIZE, _STEPS * variant)[0])]
            for step in range(_STEPS):
                parameters = model.prepare(frozenset())
                inputs, labels = self._examples(_BATCH_SIZE, _STEPS * variant + step)
                results.append(scores := model.forward(inputs))
                if not isinstance(scores, Tensor):
                    raise InputError(f"in training it must return one tensor of scores, not {type(scores).__name__}.")
                self._problem.loss(scores, labels).backward()
                with torch.no_grad():
                    Optimiser().descend(parameters, {}, _LR)
        return [*results, *(parameter.detach().clone() for parameter in model.parameters.values())]


def _far_on(change: Change) -> object:
    if isinstance(change.holder, Tensor) and change.before.shape == change.after.shape == ():
        return change.before + _LONG_RUN * (change.after.long() - change.before.long())
    if type(change.after) not in (int, float):
        return change.after
    start = change.before if type(change.before) in (int, float) else 0  # It may have been the class's.
    return start + _LONG_RUN * (change.after - start)


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach() for name, tensor in [*module.named_parameters(), *module.named_buffers()]}


def _check_can_be_saved(module: nn.Module) -> None:
    for name, value in module.state_dict().items():
        if not isinstance(value, Tensor):
            raise InputError(f"its {name} is no tensor, so it cannot be averaged. Keep that state in a buffer.")
        try:
            save({name: torch.empty(1, dtype=value.dtype)})
        except Exception:  # Its errors have no common base.
            message = f"its {name} is {value.dtype}, which safetensors cannot save. Hold it as real numbers."
            raise InputError(message) from None


def _first_difference(one: nn.Module, other: nn.Module) -> str:
    ours, theirs = (state_of(each).tensors for each in (one, other))
    dense = (name for name, tensor in ours.items() if name in theirs and tensor.layout == torch.strided)
    return next((f", and differ in {name}" for name in dense if not have_same_bits(ours[name], theirs[name])), "")


def _check_saved_tensors(trial: _Trial) -> None:
    for name in filter(trial.has_changed, trial.before.keys() & trial.module.state_dict().keys()):
        before, after = trial.before[name], trial.after.get(name)
        if after is None or (before.shape, before.dtype) != (after.shape, after.dtype):
            raise InputError(
                f"training changes the shape or type of its {name}, so clients' models could not be averaged. "
                "Make it as it will stay, and update it in place."
            )
        if not before.isfinite().all():
            raise InputError(f"its {name} starts as infinite and changes, so it cannot be averaged. Start it finite.")


def _refuse_hidden_state(trial: _Trial) -> None:
    saved = [tensor for tensor in trial.before.values() if tensor.layout == torch.strided]
    storages = {tensor.untyped_storage().data_ptr() for tensor in saved}  # An attribute may be a view of one.

    def is_followed(change: Change) -> bool:
        is_view = isinstance(change.holder, Tensor) and change.holder.untyped_storage().data_ptr() in storages
        return is_view or change.name in trial.before

    hidden = [change for change in trial.changes if not is_followed(change)]
    for far_on in (False, True):
        if not trial.is_swayed_by(hidden, far_on):
            continue
        if trial.is_swayed_by([]):
            raise InputError(
                "its results depend on its earlier calls, through something that simfl cannot see. "
                "Keep such state in a buffer, by register_buffer."
            )
        culprit = next((change for change in hidden if trial.is_swayed_by([change], far_on)), hidden[0])
        advice = (
            "Draw from torch's global generator instead, which simfl seeds for every step."
            if is_generator(culprit.holder)
            else "Make it a buffer, by register_buffer, so that it travels with the weights and is averaged."
        )
        raise InputError(
            f"its `forward` changes {culprit.name}, and later results depend on that. It is not in the state_dict, "
            f"so no client would get it from the server. {advice}"
        )


def _unsaved_buffer_warnings(trial: _Trial) -> list[str]:
    unsaved = dict(trial.module.named_buffers()).keys() - trial.module.state_dict().keys()
    return [
        f"The model's buffer {change.name} is not persistent, so it starts afresh in every job and evaluation. "
        "Register it as persistent if it should be averaged."
        for change in trial.changes
        if change.name in unsaved and trial.is_swayed_by([change])
    ]
