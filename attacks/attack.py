"""Algorithm 1: projected gradient ascent on any objective."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, overload

import torch
from torch import Tensor

from scmsim import ScmsimError
from scmsim.errors import whole_number
from scmsim.nets import Batch, Patients
from scmsim.nets.batch import batch_of, map_tensors

from .ball import Ball
from .probe import Probe
from .region import Region

_ROWS_AT_ONCE = 2**14


class Attack:
    """Moves each patient within `region` so as to raise `loss`. `steps=1` is FGSM.

    `step_size` is a share of the budget, by default 2.5 / steps and at most 1. `outputs` says
    whether the model gives "logits", "probabilities" or "means", if it does not say so itself.

    >>> class LowerTheTreated(Attack):
    ...     def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
    ...         return -outputs[..., 1]
    >>> LowerTheTreated(0.125)(lambda x: x, Patients([[0.25, 0.75]], [1], [1])).x.tolist()
    [[0.25, 0.625]]
    """

    #: Whether the loss reads `batch.neighbour_outcome`.
    needs_neighbours = False
    #: Whether it reads only the output of each patient's own arm, so that a net can skip the other.
    _factual = False

    def __init__(
        self,
        region: Region | float,
        *,
        steps: int = 10,
        step_size: float | None = None,
        outputs: str | None = None,
    ) -> None:
        self.region = region if isinstance(region, Region) else Region(region)
        self.steps, self._outputs = whole_number(steps, "steps"), outputs
        self.step_size = min(1, 2.5 / self.steps) if step_size is None else step_size
        if not 0 < self.step_size < torch.inf:
            raise ScmsimError(f"step_size must be above 0, not {step_size!r}.")

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        """Each patient's loss. The outputs are logits if `batch.binary`, and otherwise means."""
        raise NotImplementedError

    def training_loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        """What adversarial training lowers on the moved patients."""
        return self.loss(outputs, batch)

    @overload
    def __call__(self, model: Any, patients: Patients) -> Patients: ...
    @overload
    def __call__(self, model: Any, patients: Batch) -> Tensor: ...
    def __call__(self, model: Any, patients: Patients | Batch) -> Patients | Tensor:
        """The adversarial patients. For a `Batch`, as in training, only their features."""
        if isinstance(patients, Batch):
            return self._moved(model, patients)
        parts = [self._moved(model, part) for part in in_parts(patients, self.needs_neighbours)]
        return patients.moved(torch.cat(parts, dim=-2).numpy())

    def _moved(self, model: Any, batch: Batch) -> Tensor:
        probe = Probe(model, self._outputs, batch.binary)
        with probe.evaluating():
            batch = replace(map_tensors(batch, torch.clone), binary=probe.binary)
            ball = Ball(self.region._limits(batch.features), batch.x)
            point, loss = batch.x, partial(self.loss, batch=batch)
            for _ in range(self.steps):
                point = ball.stepped(point, probe.gradient(point, loss), self.step_size)
            return ball.rounded(point)


def in_parts(patients: Patients, neighbours: bool = False) -> Iterator[Batch]:
    """The patients in batches of a bounded size, so that memory does not grow with their number."""
    if not isinstance(patients, Patients):
        raise ScmsimError("Attacks take scmsim.nets.Patients(x, treatment, outcome).")
    whole, axis = batch_of(patients, neighbours), patients.x.ndim - 2
    size = max(16, _ROWS_AT_ONCE // len(patients.realisations))
    for start in range(0, len(patients), size):
        count = min(size, len(patients) - start)
        yield map_tensors(whole, partial(torch.narrow, dim=axis, start=start, length=count))
