"""A two-armed trial with equal allocation that stops at a boundary of spent type I error."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy

from scmsim import AdaptiveDesign, ScmsimError, Stop
from scmsim.bandit import Problem

from ._shared.settings import arm_number, number
from ._shared.spending import SPENDING, boundary

MOST_LOOKS = 200


class GroupSequential(AdaptiveDesign):
    """Stops as "superior" where z crosses a boundary of "obrien-fleming" or "pocock" `spending`.

    The information is the share of the horizon's outcomes that are known. With `sides=1` only the
    arm that is not the `control` can win. With `futility`, it stops as "futile" where the
    conditional power of a fixed test at the horizon, on the present trend, is less than that.

    >>> [round(z, 2) for z in GroupSequential([50, 100, 150]).boundaries([0.25, 0.5, 0.75, 1])]
    [4.33, 2.96, 2.36, 2.01]
    """

    reasons = ("superior", "futile")

    def __init__(
        self,
        looks: Iterable[int],
        *,
        alpha: float = 0.05,
        spending: str = "obrien-fleming",
        futility: float | None = None,
        sides: int = 2,
        control: Any = None,
    ) -> None:
        super().__init__(looks)
        if not isinstance(spending, str) or spending not in SPENDING:
            raise ScmsimError(f"spending= is 'obrien-fleming' or 'pocock', not {spending!r}.")
        if sides not in (1, 2):
            raise ScmsimError(f"sides= is 1 or 2, not {sides!r}.")
        if len(tuple(self.looks)) > MOST_LOOKS:
            raise ScmsimError(f"GroupSequential takes at most {MOST_LOOKS} looks. Look less often.")
        if sides == 1 and control is None:
            raise ScmsimError("A one-sided test needs to know which arm is the control=.")
        self.alpha, self.spending = number(alpha, "alpha", 0.5, zero=False), spending
        self.futility = 0.0 if futility is None else number(futility, "futility", 1)
        self.sides, self.control = sides, control

    def boundaries(self, fractions: Iterable[float]) -> list[float]:
        """The critical value of z at each of these rising fractions of the information."""
        rising = tuple(map(float, fractions))
        if not (rising and rising[-1] <= 1 and (np.diff(rising, prepend=0) > 0).all()):
            raise ScmsimError(
                f"The fractions must rise from above 0 to at most 1, unlike {rising}."
            )
        return [self._boundary(rising[: look + 1]) for look in range(len(rising))]

    def start(self, problem: Problem, rng: np.random.Generator) -> None:  # type: ignore[override]
        if problem.arms != 2:
            raise ScmsimError(
                "GroupSequential compares two arms. Name two with the bandit's arms=, or use "
                "BayesianAdaptive with a calibrated threshold."
            )
        if problem.restricts_arms:
            raise ScmsimError(
                "GroupSequential compares the arms over the same patients, so it cannot keep to "
                "allowed=. Leave the ineligible out of the world, or use BayesianAdaptive."
            )
        self._control = 0 if self.control is None else arm_number(self.control, problem)
        self._is_binary, self._sign, self._size = (
            problem.binary,
            problem.outcome_sign,
            problem.horizon,
        )
        self._fractions: tuple[float, ...] = ()

    def decide(self, run: Any) -> Stop | None:
        n = run.n.tolist()
        if min(n) < (1 if self._is_binary else 2):
            return None
        self._fractions += (share := sum(n) / self._size,)
        z = self._z(n, run) * self._sign * (1 - 2 * self._control)
        leader, lead = (
            self._control if z < 0 else 1 - self._control,
            z if self.sides == 1 else abs(z),
        )
        if lead > self._boundary(self._fractions):
            return Stop("superior", leader)
        if self.futility and share < 1:
            last = -scipy.special.ndtri(self.alpha / self.sides)
            power = scipy.special.ndtr((lead / math.sqrt(share) - last) / math.sqrt(1 - share))
            if power < self.futility:
                return Stop("futile")
        return None

    def _boundary(self, fractions: tuple[float, ...]) -> float:
        return boundary(self.spending, self.alpha, self.sides, fractions)

    def _z(self, n: list[int], run: Any) -> float:
        """Of the second arm's lead: the pooled z of rates, or Welch's t at the same tail area."""
        first, second = run.mean.tolist()
        if self._is_binary:
            rate = (first * n[0] + second * n[1]) / sum(n)
            variance = rate * (1 - rate) * (1 / n[0] + 1 / n[1])
            return (second - first) / math.sqrt(variance) if variance > 0 else 0.0
        one, other = (sd * sd / count for sd, count in zip(run.sd.tolist(), n, strict=True))
        if one + other == 0:
            return math.copysign(math.inf, second - first) if second != first else 0.0
        freedom = 1 / sum(
            (v / (one + other)) ** 2 / (c - 1) for v, c in ((one, n[0]), (other, n[1]))
        )
        tail = scipy.special.stdtr(freedom, -abs(second - first) / math.sqrt(one + other))
        return math.copysign(scipy.special.ndtri(tail), second - first)
