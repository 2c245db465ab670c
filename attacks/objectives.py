"""The adversarial directions of Papangelou et al. 2018. Each is one loss."""

from typing import Any, Literal

import torch
from torch import Tensor

from scmsim import ScmsimError
from scmsim.errors import require_known
from scmsim.nets import Batch
from scmsim.nets.losses import factual_loss, outcome_loss, residuals

from .attack import Attack
from .ball import Ball
from .region import Region


class Factual(Attack):
    """The loss on the outcome that was observed (Algorithm 1).

    >>> from scmsim.nets import Patients
    >>> patient = Patients([[0.25, 0.75]], treatment=[1], outcome=[1])
    >>> Factual(0.125)(lambda x: x, patient).x.tolist()
    [[0.25, 0.625]]
    """

    _factual = True

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        return factual_loss(outputs, batch)


class TreatmentModel(Attack):
    """The treated head's loss (equation 4). A patient whose y1 is unknown stays as they are.

    >>> from scmsim.nets import Patients
    >>> patient = Patients([[0.25, 0.75]], [1], [1], potential=[[0, 1]])
    >>> TreatmentModel(0.125)(lambda x: x, patient).x.tolist()
    [[0.25, 0.625]]
    """

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        return _head_loss(outputs, batch, 1)


class ControlModel(Attack):
    """The control head's loss (equation 4). A patient whose y0 is unknown stays as they are.

    >>> from scmsim.nets import Patients
    >>> patient = Patients([[0.25, 0.75]], [1], [1], potential=[[0, 1]])
    >>> ControlModel(0.125)(lambda x: x, patient).x.tolist()
    [[0.375, 0.75]]
    """

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        return _head_loss(outputs, batch, 0)


class Joint(Attack):
    """Equation 5: `pi` times the treated head's loss, plus 1 - `pi` times the control head's.

    >>> from scmsim.nets import Patients
    >>> patient = Patients([[0.25, 0.75]], [1], [1], potential=[[0, 1]])
    >>> Joint(0.125)(lambda x: x, patient).x.tolist()
    [[0.375, 0.625]]
    """

    def __init__(self, region: Region | float, *, pi: float = 0.5, **settings: Any) -> None:
        super().__init__(region, **settings)
        if not 0 <= pi <= 1:
            raise ScmsimError(f"pi must lie from 0 to 1, not {pi!r}.")
        self.pi = pi

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        losses = outcome_loss(outputs, _both_outcomes(batch), batch.binary)
        return self.pi * losses[..., 1] + (1 - self.pi) * losses[..., 0]


class ITE(Attack):
    """Equation 7: the squared error of the effect, against y1 - y0.

    >>> from scmsim.nets import Patients
    >>> patient = Patients([[0.25, 0.75]], [1], [1], potential=[[0, 1]])
    >>> ITE(0.125)(lambda x: x, patient).x.tolist()
    [[0.375, 0.625]]
    """

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        return _effect_error(outputs, _both_outcomes(batch), batch.binary) ** 2


class NearestITE(Attack):
    """Equation 7, with the nearest training row of the other arm for the unseen outcome.

    >>> from scmsim.nets import Patients
    >>> train = Patients([[0, 0], [1, 1]], treatment=[0, 1], outcome=[0, 1])
    >>> patient = Patients([[0.25, 0.75]], [1], [1], neighbours=train)
    >>> NearestITE(0.125)(lambda x: x, patient).x.tolist()
    [[0.375, 0.625]]
    """

    needs_neighbours = True

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        if batch.neighbour_outcome is None:
            raise ScmsimError("NearestITE needs neighbours. Train on the net's own loaders().")
        pair = torch.stack([batch.outcome, batch.neighbour_outcome], dim=-1)
        guessed = torch.where(batch.treatment[..., None] == 1, pair.flip(-1), pair)
        return _effect_error(outputs, guessed, batch.binary) ** 2


class AverageEffect(Attack):
    """Moves the estimated average effect "up" or "down". It needs no outcome.

    >>> from scmsim.nets import Patients
    >>> patient = Patients([[0.25, 0.75]], treatment=[1], outcome=[1])
    >>> AverageEffect(0.125)(lambda x: x, patient).x.tolist()
    [[0.125, 0.875]]
    """

    def __init__(
        self, region: Region | float, *, direction: Literal["up", "down"] = "up", **settings: Any
    ) -> None:
        super().__init__(region, **settings)
        require_known(direction, ("up", "down"), "direction")
        self.direction = direction

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        effect = _effect_error(outputs, torch.zeros_like(outputs), batch.binary)
        return effect if self.direction == "up" else -effect

    def training_loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        return factual_loss(outputs, batch)


class RandomNoise(Factual):
    """A control: a step as long as FGSM's, in a random direction. It never calls the model.

    In training its draws come from the net's seed, and otherwise from torch's.

    >>> from scmsim.nets import Patients
    >>> abs(RandomNoise(0.125)(lambda x: x, Patients([[0, 0]], [1], [1])).x).tolist()
    [[0.125, 0.125]]
    """

    def _moved(self, model: Any, batch: Batch) -> Tensor:
        ball = Ball(self.region._limits(batch.features), batch.x)
        return ball.rounded(ball.stepped(batch.x, torch.randn(batch.x.shape).to(batch.x), 1))


def _head_loss(outputs: Tensor, batch: Batch, arm: int) -> Tensor:
    if batch.potential is None:
        return factual_loss(outputs, batch) * (batch.treatment == arm)
    return outcome_loss(outputs[..., arm], batch.potential[..., arm], batch.binary)


def _both_outcomes(batch: Batch) -> Tensor:
    if batch.potential is None:
        raise ScmsimError(
            "This attack needs both potential outcomes, which only simulated patients have. "
            "Use Factual or NearestITE."
        )
    return batch.potential


def _effect_error(outputs: Tensor, outcomes: Tensor, binary: bool) -> Tensor:
    errors = residuals(outputs, outcomes, binary)
    return errors[..., 1] - errors[..., 0]
