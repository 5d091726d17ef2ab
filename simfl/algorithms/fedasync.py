"""FedAsync (Xie et al., 2019): on each arrival,  w = (1 - a) w + a w_i  with  a = alpha f(staleness)."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from simfl.parts import Server, ServerRule, Update, Weights


class FedAsync(ServerRule):
    alpha: float = Field(0.6, gt=0, le=1)
    decay: Literal["polynomial", "hinge", "constant"] = "polynomial"
    exponent: NonNegativeFloat = 0.5
    hinge_slope: NonNegativeFloat = 10.0
    hinge_after: NonNegativeFloat = 4.0

    def aggregate(self, server: Server, updates: list[Update]) -> Weights:
        model = server.model
        for update in updates:
            update.weight = self.alpha * self.trust(update.staleness)
            model = model.mix(update.model, update.weight)
        return model

    def trust(self, staleness: int) -> float:
        if self.decay == "polynomial":
            return float((staleness + 1) ** -self.exponent)
        if self.decay == "hinge":
            return 1 / (self.hinge_slope * max(0, staleness - self.hinge_after) + 1)
        return 1.0
