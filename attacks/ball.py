"""A region around particular patients: steps within it, and rounding into it."""

import torch
from torch import Tensor

from scmsim import ScmsimError

from .region import Limits


class Ball:
    """`scale` shrinks each patient's budgets. A point may be off the grid until `rounded`."""

    def __init__(self, limits: Limits, x: Tensor, scale: Tensor | float = 1.0) -> None:
        self.x, self._l2, self._groups = x, limits.norm == "l2", limits.groups
        budget, self._floor, self._ceiling, self._step = map(x.new_tensor, limits[:4])
        self.budget = budget * scale
        self._gridded = bool(limits.step.any())
        low, high = x - self.budget, x + self.budget
        if x.dtype == torch.float64:  # x + budget can round to a hair beyond the budget.
            low = torch.where(x - low > self.budget, low.nextafter(x), low)
            high = torch.where(high - x > self.budget, high.nextafter(x), high)
        self._bounded = any(abs(ends).min() < torch.inf for ends in (limits.low, limits.high))
        if self._bounded:
            low = torch.minimum(torch.maximum(low, self._floor), x)
            high = torch.maximum(torch.minimum(high, self._ceiling), x)
        self._low, self._high = low, high
        for group in self._groups:
            flags = x[..., group]
            if not (((flags == 0) | (flags == 1)).all() and (flags.sum(dim=-1) == 1).all()):
                raise ScmsimError("Each one_hot group must hold one 1, and otherwise 0s.")

    def stepped(self, point: Tensor, gradient: Tensor, share: float) -> Tensor:
        """The steepest step of this share of the budget, projected (Algorithm 1, lines 3-5)."""
        for group in self._groups:  # Only a difference between its levels can be acted on.
            gradient = gradient.clone()
            gradient[..., group] = self._toward_the_best_level(gradient[..., group], group)
        if not self._l2:
            point = torch.addcmul(point, gradient.sign(), self.budget, value=share)
            return point.clamp(self._low, self._high)
        blocked = torch.where(gradient > 0, point >= self._high, point <= self._low)
        slopes = gradient * self.budget * ~blocked
        slopes = slopes / _positive(slopes.abs().amax(dim=-1, keepdim=True))
        point = point + share * self.budget * slopes / _positive(slopes.norm(dim=-1, keepdim=True))
        point = point.clamp(self._low, self._high)
        shrunk = self.x + (point - self.x) / self._length(point).clamp(min=1)
        return shrunk.clamp(self._low, self._high)

    def rounded(self, point: Tensor) -> Tensor:
        """A point of the region near this one. Each feature can always stay as it was."""
        if self._gridded:
            near = self._on_grid(point, toward_patient=False)
            point = self._within_l2(near, point) if self._l2 else near
        if self._bounded:
            point = torch.where((point < self._floor) | (point > self._ceiling), self.x, point)
        return point

    def size(self, point: Tensor) -> Tensor:
        """Each patient's change, as a share of the budget."""
        return self._length(point)[..., 0] if self._l2 else self._shares(point).abs().amax(dim=-1)

    def parts(self) -> list[list[int]]:
        """The features that can move, with each one-hot group as one."""
        grouped = {feature for group in self._groups for feature in group}
        moving = (self.budget > 0).reshape(-1, self.x.shape[-1]).any(dim=0).nonzero()[:, 0]
        single = [[feature] for feature in moving.tolist() if feature not in grouped]
        return [*self._groups, *single]

    def _shares(self, point: Tensor) -> Tensor:
        return (point - self.x) / _positive(self.budget)

    def _length(self, point: Tensor) -> Tensor:
        return self._shares(point).norm(dim=-1, keepdim=True)  # type: ignore[no-any-return]

    def _switchable(self, group: list[int]) -> Tensor:
        """The levels that each patient can have: their own, and those that the budget reaches."""
        own, free = self.x[..., group] == 1, self.budget[..., group] >= 1
        return own | (free & (own & free).any(dim=-1, keepdim=True))

    def _toward_the_best_level(self, slopes: Tensor, group: list[int]) -> Tensor:
        own = self.x[..., group]
        gains = slopes - (slopes * own).sum(dim=-1, keepdim=True)
        gains = gains.masked_fill(~self._switchable(group), -torch.inf)
        gain, best = gains.max(dim=-1, keepdim=True)
        size = torch.where(gain > 0, gain, slopes.abs().amax(dim=-1, keepdim=True)) / 2
        return size * (2 * torch.zeros_like(own).scatter(-1, best, 1) - 1)

    def _on_grid(self, point: Tensor, toward_patient: bool) -> Tensor:
        step = _positive(self._step)
        low, high = torch.maximum(self._low, self._floor), torch.minimum(self._high, self._ceiling)
        if toward_patient:
            low = torch.maximum(low, torch.minimum(point, self.x))
            high = torch.minimum(high, torch.maximum(point, self.x))
        # 0.1 × 3 is not quite 0.3.
        slack = 8 * torch.finfo(point.dtype).eps * (self.x.abs() + self.budget) / step
        first, last = (low / step - slack).ceil(), (high / step + slack).floor()
        near = ((point / step).round().clamp(first, last) * step).clamp(self._floor, self._ceiling)
        stays = (first > last) | ((point - self.x).abs() < (point - near).abs())
        stays |= (near - self.x).abs() <= slack * step
        rounded = torch.where(self._step > 0, torch.where(stays, self.x, near), point)
        for group in self._groups:
            own = self.x[..., group]
            votes = (point[..., group] + 1e-6 * own).masked_fill(~self._switchable(group), -1)
            chosen = torch.zeros_like(own).scatter(-1, votes.argmax(dim=-1, keepdim=True), 1)
            rounded[..., group] = own if toward_patient else chosen
        return rounded

    def _within_l2(self, near: Tensor, point: Tensor) -> Tensor:
        """Rounding can leave the ball. The free features give way, or else it rounds inward."""
        squares, free = self._shares(near) ** 2, self._step == 0
        room = 1 - (squares * ~free).sum(dim=-1, keepdim=True)
        needed = _positive((squares * free).sum(dim=-1, keepdim=True))
        shrunk = self.x + (near - self.x) * (room / needed).clamp(0, 1).sqrt()
        fitted = torch.where(free, shrunk.clamp(self._low, self._high), near)
        return torch.where(room >= 0, fitted, self._on_grid(point, toward_patient=True))


def _positive(values: Tensor) -> Tensor:
    """A safe divisor: 0 becomes 1. Callers' numerators are 0 there, so the quotient is 0."""
    return torch.where(values > 0, values, 1)
