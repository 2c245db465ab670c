"""The smallest change that flips a prediction (Definition 1) or forces a decision (Table 1)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scmsim import ScmsimError
from scmsim.errors import require_known, whole_number
from scmsim.nets import Batch, Patients
from scmsim.nets.metrics import SCENARIOS

from .attack import in_parts
from .ball import Ball
from .probe import Probe
from .region import Limits, Region

#: From a model's scores to [..., condition], one or two. The goal is met where all are above 0.
Margins = Callable[[Tensor], Tensor]

_HALVINGS = 10
# Models round differently in other batches, and a change must survive that.
_CLEARLY = 1e-5


class Changes(NamedTuple):
    """`size` is a share of the budget. Where none was `found` it is infinite, and x stays."""

    patients: Patients
    size: NDArray[np.float64]
    found: NDArray[np.bool_]


def smallest_change(
    model: Any,
    patients: Patients,
    region: Region | float,
    *,
    arm: int | None = None,
    decision: str | None = None,
    steps: int = 20,
    outputs: str | None = None,
) -> Changes:
    """The smallest change found in `region` after which the model gets an outcome wrong.

    That is the observed outcome, or the potential one of `arm`. With `decision`, "A" to "D", the
    goal is that scenario instead. A patient who meets the goal already has the size 0.

    >>> patient = Patients([[0.25, 0.75]], treatment=[1], outcome=[1])
    >>> smallest_change(lambda x: x, patient, 0.5).size.round(2).tolist()
    [0.5]
    """
    probe, steps = Probe(model, outputs, bool(patients.binary)), whole_number(steps, "steps")
    if not probe.binary:
        raise ScmsimError("Predictions can flip only for a binary outcome.")
    if arm not in (None, 0, 1) or (arm is not None and decision is not None):
        raise ScmsimError("Give arm=0, arm=1 or a decision=, and only one of them.")
    if decision is not None:
        require_known(decision, SCENARIOS, "decision")
    limits = (region if isinstance(region, Region) else Region(region))._limits(patients.features)
    with probe.evaluating():
        parts = [
            search(probe, batch.x, limits, _margins(batch, arm, decision), steps)
            for batch in in_parts(patients)
        ]
    points, sizes = zip(*parts, strict=True)
    size = torch.cat(sizes, dim=-1).numpy()
    return Changes(patients.moved(torch.cat(points, dim=-2).numpy()), size, np.isfinite(size))


def search(
    probe: Probe,
    x: Tensor,
    limits: Limits,
    margins: Margins,
    steps: int,
    start: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Bisects each patient's budget. Returns the changed patients, and the changes' sizes.

    `start` has changed patients, within the limits, who may meet the goal already.
    """
    whole, best = Ball(limits, x), x
    size = torch.where((margins(probe(x)) > 0).all(dim=-1), 0, torch.inf).to(x)
    if start is not None:
        met = (margins(probe(start)) > _CLEARLY).all(dim=-1) & size.isinf()
        best, size = (
            torch.where(met[..., None], start, x),
            torch.where(met, whole.size(start), size),
        )
    failed, scale = torch.zeros_like(size), torch.ones_like(size)
    for _ in range(_HALVINGS + 1):
        ball, point = Ball(limits, x, scale[..., None]), x
        for step in range(steps):
            point = _step(probe, ball, point, margins, 2 / (step + 2))
            candidate = ball.rounded(point)
            met, length = (margins(probe(candidate)) > _CLEARLY).all(dim=-1), whole.size(candidate)
            better = met & (length < size)
            best = torch.where(better[..., None], candidate, best)
            size = torch.where(better, length, size)
        failed = torch.where(size > scale * (1 + 1e-9), scale, torch.minimum(failed, size))
        if not (size.isfinite() & (size > 0)).any():
            break
        scale = (failed + size.clamp(max=1)) / 2
    return _without_needless_changes(probe, x, best, margins, whole, size)


def _without_needless_changes(
    probe: Probe, x: Tensor, best: Tensor, margins: Margins, whole: Ball, size: Tensor
) -> tuple[Tensor, Tensor]:
    """Put each feature back where the goal is met without it."""
    for features in whole.parts():
        candidate = best.clone()
        candidate[..., features] = x[..., features]
        met = (margins(probe(candidate)) > _CLEARLY).all(dim=-1, keepdim=True)
        best = torch.where(met, candidate, best)
    return best, torch.where(size.isfinite(), whole.size(best), size)


def _step(probe: Probe, ball: Ball, point: Tensor, margins: Margins, share: float) -> Tensor:
    """Raises the weaker margin most, to first order. Its own gradient alone would zigzag."""
    if margins(point.new_zeros((*point.shape[:-1], 2))).shape[-1] == 1:
        return ball.stepped(point, probe.gradient(point, margins), share)
    first = probe.gradient(point, lambda scores: margins(scores)[..., 0], true_length=True)
    second = probe.gradient(point, lambda scores: margins(scores)[..., 1], true_length=True)
    gap = margins(probe(point)).diff()

    def tried(weight: Tensor) -> tuple[Tensor, Tensor]:
        """The step for a blend of the two, and by how much the second margin then leads."""
        moved = ball.stepped(point, first.lerp(second, weight), share)
        return moved, gap + ((second - first) * (moved - point)).sum(dim=-1, keepdim=True)

    weight, width = torch.zeros_like(gap), 1.0
    for _ in range(_HALVINGS):
        width /= 2
        weight += width * (tried(weight + width)[1] < 0)
    (low, behind), (high, ahead) = tried(weight), tried(weight + width)
    return low.lerp(high, (behind / (behind - ahead)).nan_to_num(0).clamp(0, 1))


def _margins(batch: Batch, arm: int | None, decision: str | None) -> Margins:
    if decision is not None:
        signs = batch.x.new_tensor(SCENARIOS[decision][0]) * 2 - 1
        return lambda scores: scores * signs
    head = batch.treatment if arm is None else torch.full_like(batch.treatment, arm)
    if batch.potential is None and (head != batch.treatment).any():
        raise ScmsimError(f"Some patients' outcome under arm {arm} is unknown. Leave arm= out.")
    index = head.long()[..., None]
    outcome = batch.outcome[..., None]
    if arm is not None and batch.potential is not None:
        outcome = batch.potential.gather(-1, index)
    return lambda scores: scores.gather(-1, index) * (1 - 2 * outcome)
