"""FedASMU's server: on each arrival,  w = (1 - alpha) w + alpha w_i,  with alpha learned for each client."""

from typing import Any, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat, PrivateAttr

from simfl.algorithms.dispatch import Triggered
from simfl.algorithms.fedasmu.controls import LARGEST_CREDIBLE, ServerControls
from simfl.parts import InputError, Server, Update, Weights


class _LastMix(NamedTuple):
    controls: ServerControls
    alpha_gradient: tuple[float, float, float]
    direction: Weights
    """The upload, less the global model that it was mixed into."""


class FedAsmu(Triggered):
    alpha: float | None = Field(None, gt=0, le=1)
    """A fixed weight in the place of the dynamic one."""
    mu_alpha: PositiveFloat = 10.0
    lambda_: NonNegativeFloat = Field(1.0, alias="lambda")
    sigma: NonNegativeFloat = 0.5
    iota: float = 0.01
    learn_alpha: bool = True
    alpha_control_lr: NonNegativeFloat = 1e-4
    """The default of the next three."""
    lambda_lr: NonNegativeFloat | None = None
    sigma_lr: NonNegativeFloat | None = None
    iota_lr: NonNegativeFloat | None = None

    _last_mixes: dict[int, _LastMix] = PrivateAttr(default_factory=dict)

    def model_post_init(self, context: Any) -> None:
        if (self.lambda_lr or self.sigma_lr or self.iota_lr) and (self.alpha or not self.learn_alpha):
            raise InputError("alpha is not learned here, so leave out lambda_lr, sigma_lr and iota_lr.")

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        model = server.model
        for update in updates:
            controls, at = self._controls(server, update), (server.version, update.staleness + 1, self.mu_alpha)
            update.weight = self.alpha or controls.alpha(*at)
            if self.learn_alpha and not self.alpha:
                self._last_mixes[update.client] = _LastMix(controls, controls.alpha_gradient(*at), update.model - model)
            model = model.mix(update.model, update.weight)
        return model

    def _controls(self, server: Server, update: Update) -> ServerControls:
        """The client's controls, after a step against the global loss that its last upload led to."""
        last = self._last_mixes.get(update.client)
        if last is None:
            return ServerControls(self.lambda_, self.sigma, self.iota)
        if not update.lr * update.steps:
            return last.controls
        # The job's mean step, reversed, estimates the global gradient.
        change = update.model - update.received if update.received else update.delta  # The paper counts the merge in.
        product = server.graph.read(change.dot(last.direction), default=0.0, decides_timing=False)
        loss_slope = -product / (update.lr * update.steps)
        if not abs(loss_slope) < LARGEST_CREDIBLE:
            return last.controls
        lrs = [self.alpha_control_lr if lr is None else lr for lr in (self.lambda_lr, self.sigma_lr, self.iota_lr)]
        return last.controls.descend(last.alpha_gradient, loss_slope, lrs)
