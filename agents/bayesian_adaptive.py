"""A Bayesian trial that drops arms, adapts its allocation and stops, as R's adaptr simulates."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from scmsim import AdaptiveDesign, ScmsimError, Stop
from scmsim.bandit import Problem
from scmsim.bandit.toolkit import chances_of_being_best

from ._shared.settings import arm_number, number

_FEWEST_REAL_OUTCOMES = 4
Posteriors = dict[int, tuple[float, float]]


class BayesianAdaptive(AdaptiveDesign):
    """At each look it drops the arms whose chance of being best is under 1 - `superior`.

    It stops if an arm's chance is over `superior`, or with `equivalent=(margin, chance)` if the
    remaining arms lie within that margin. Otherwise the shares follow the chances, to the `power`,
    with at least `min_share` each. With a `control`, each other arm is compared with it alone.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import dropping_arms
    >>> design = BayesianAdaptive(looks=range(100, 500, 100), superior=0.99)
    >>> bandit = dropping_arms.study(rates=(0.1, 0.4, 0.5)).bandit
    >>> results = Study(bandit, {"a": design}, 500, 50).run()
    >>> set(results.measures["reason"]), set(results.measures["recommended"])
    ({'superior'}, {'A'})
    """

    reasons = ("superior", "equivalent")
    eligible_only = True

    def __init__(
        self,
        looks: Iterable[int],
        *,
        superior: float = 0.99,
        equivalent: tuple[float, float] | None = None,
        min_share: float = 0.0,
        power: float = 1.0,
        control: Any = None,
        context: Sequence[str] = (),
        bins: int = 8,
    ) -> None:
        super().__init__(looks, context=context, bins=bins)
        self.superior = number(superior, "superior", 1)
        if self.superior <= 0.5:
            raise ScmsimError(f"superior is a chance above 0.5, such as 0.99, not {superior!r}.")
        self.margin, self.certainty = _checked_equivalence(equivalent)
        self.min_share, self.power = number(min_share, "min_share", 0.5), number(power, "power")
        self.control = control

    def start(self, problem: Problem, rng: np.random.Generator) -> None:  # type: ignore[override]
        if self.min_share * problem.arms > 1 + 1e-9:
            raise ScmsimError(f"min_share must be at most 1 / {problem.arms}, for so many arms.")
        if self.superior <= 1 - 1 / problem.arms + 1e-3 and self.control is None:
            raise ScmsimError(
                f"among {problem.arms} arms, superior={self.superior:g} would drop those that are "
                f"as good as any. Raise it above {1 - 1 / problem.arms:g}, or name a control=."
            )
        if problem.binary and self.margin >= 1:
            raise ScmsimError("the margin of equivalent= is a difference of rates, such as 0.05.")
        self._is_binary, self._sign = problem.binary, problem.outcome_sign
        self._control = None if self.control is None else arm_number(self.control, problem)
        self._remaining = [list(range(problem.arms)) for _ in range(problem.contexts)]
        self._weights = [[1.0] * problem.arms for _ in range(problem.contexts)]
        self._had_equivalent: set[int] = set()
        #: For each context, what it found.
        self.verdicts: list[Stop | None] = [None] * problem.contexts

    def decide(self, run: Any) -> Any:
        """A context that has its verdict gives that arm to all, until every other has one too."""
        own, verdicts = run.by_context, []
        for context, n in enumerate(own.n.tolist()):
            if not any(n):
                continue
            verdict = self.verdicts[context]
            if verdict is None and (posteriors := self._posteriors(own, context, n)):
                verdict = self.verdicts[context] = self._look(context, posteriors, run.is_over)
                if verdict:
                    self._weights[context] = [float(arm == verdict.arm) for arm in range(len(n))]
            verdicts.append(verdict)
        if not verdicts or None in verdicts:
            return self._weights
        reasons, arms = ({getattr(v, part) for v in verdicts} for part in ("reason", "arm"))
        reason = next(each for each in ("horizon", *self.reasons) if each in reasons)
        return Stop(reason, arms.pop() if len(arms) == 1 else None)

    def _posteriors(self, run: Any, context: int, n: list[int]) -> Posteriors:
        """Of the remaining arms, with higher as better. None yet, if real outcomes are too few."""
        arms, totals = self._remaining[context], run.total[context].tolist()
        if self._is_binary:
            pairs = {arm: (1 + totals[arm], 1 + n[arm] - totals[arm]) for arm in arms}
            return pairs if self._sign > 0 else {arm: (b, a) for arm, (a, b) in pairs.items()}
        if min(n[arm] for arm in arms) < _FEWEST_REAL_OUTCOMES:
            return {}
        sds = run.sd[context].tolist()
        pooled = sum((n[arm] - 1) * sds[arm] ** 2 for arm in arms) / sum(n[arm] - 1 for arm in arms)
        means = {arm: self._sign * totals[arm] / n[arm] for arm in arms}
        if not pooled and len(set(means.values())) == 1:
            return {}
        # An arm whose few outcomes happen to be equal, as counts often are, is not certain.
        squares = {arm: max(sds[arm] ** 2, pooled) * (n[arm] - 1) / (n[arm] - 3) for arm in arms}
        least = 1e-9 * (max(means.values()) - min(means.values()) or abs(means[arms[0]]) or 1)
        return {arm: (means[arm], max(math.sqrt(squares[arm] / n[arm]), least)) for arm in arms}

    def _look(self, context: int, posteriors: Posteriors, is_over: bool) -> Stop | None:
        if self._control is None:
            chances, verdict = self._all_against_all(posteriors)
        else:
            chances, verdict = self._against_control(context, posteriors, self._control)
        if verdict or is_over:
            return verdict or Stop("horizon", max(chances, key=chances.__getitem__))
        self._remaining[context] = list(chances)
        shares = _shares(
            {arm: c**self.power for arm, c in chances.items()}, self.min_share, self._control
        )
        self._weights[context] = [shares.get(arm, 0.0) for arm in range(len(self._weights[0]))]
        return None

    def _all_against_all(self, posteriors: Posteriors) -> tuple[dict[int, float], Stop | None]:
        chances, within = self._chances(posteriors, list(posteriors))
        while min(chances.values()) < 1 - self.superior:
            kept = [arm for arm, chance in chances.items() if chance >= 1 - self.superior]
            chances, within = self._chances(posteriors, kept)
        best = max(chances, key=chances.__getitem__)
        if chances[best] > self.superior:
            return chances, Stop("superior", best)
        return chances, Stop("equivalent", best) if within > self.certainty else None

    def _against_control(
        self, context: int, posteriors: Posteriors, control: int
    ) -> tuple[dict[int, float], Stop | None]:
        better, open_arms = [], []
        for arm in (arm for arm in posteriors if arm != control):
            chances, within = self._chances(posteriors, [arm, control])
            if chances[arm] > self.superior:
                better.append(arm)
            elif chances[arm] >= 1 - self.superior and within > self.certainty:
                self._had_equivalent.add(context)
            elif chances[arm] >= 1 - self.superior:
                open_arms.append(arm)
        chances = self._chances(posteriors, better or [control, *open_arms])[0]
        if better:
            return chances, Stop("superior", max(chances, key=chances.__getitem__))
        reason = "equivalent" if context in self._had_equivalent else "superior"
        return chances, None if open_arms else Stop(reason, control)

    def _chances(self, posteriors: Posteriors, arms: list[int]) -> tuple[dict[int, float], float]:
        own = [posteriors[arm] for arm in arms]
        best, within = chances_of_being_best(own, beta=self._is_binary, margin=self.margin)
        return dict(zip(arms, best, strict=True)), within


def _shares(weights: dict[int, float], least: float, control: int | None) -> dict[int, float]:
    """In proportion, but with at least `least` each. A control keeps the share of equal arms."""
    fixed = {} if control is None else {control: 1 / len(weights)}
    while True:
        free = {arm: weight for arm, weight in weights.items() if arm not in fixed}
        left, total = 1 - sum(fixed.values()), sum(free.values())
        shares = {arm: left * (w / total if total else 1 / len(free)) for arm, w in free.items()}
        low = {arm: least for arm, share in shares.items() if share < least}
        if not low:
            return fixed | shares
        fixed |= low


def _checked_equivalence(given: Any) -> tuple[float, float]:
    if given is None:
        return 0.0, 1.0
    if not (isinstance(given, Sequence) and len(given) == 2 and given[1] >= 0.5):
        raise ScmsimError(
            f"equivalent= is a margin and a chance of at least a half, "
            f"as (0.05, 0.9), not {given!r}."
        )
    return number(given[0], "The margin", zero=False), number(given[1], "Its chance", 1, zero=False)
