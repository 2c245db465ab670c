"""Posteriors that pool a trial's outcomes for as long as new ones agree with them.

Either the trial applies or it does not. If it does, each arm of each group has still changed with
the chance `doubt`. An arm that has not changed pools the trial's outcomes with its own, and any
other has only its own. Thompson sampling draws all three levels.

If the trial does not apply, an arm has either changed outright or, with the chance `drifting`,
moved a little. Without that, arms that moved too little to notice would count as evidence for it.
"""

import math
from typing import Any

import numpy as np
import scipy

from scmsim import draw
from scmsim.bandit import Problem, Rule, best_allowed
from scmsim.bandit.toolkit import moments
from scmsim.bandit.toolkit.moments import COUNT, ORIGIN, SUM, WIDTH

# After an arm's own sums come the trial's. Then the log odds that its outcomes give to "unchanged",
# the log odds that they give to "the trial applies", and its chance of being unchanged if so.
TRIAL = WIDTH
_EVIDENCE, _SUPPORT, _UNCHANGED = range(2 * WIDTH, 2 * WIDTH + 3)
LOG_ODDS, DOUBT = range(2)
# The size of a drift, in the trial's standard errors.
_DRIFT = 4.0


def pick(state: Any, group: int, rng: Any) -> int:
    applies = draw.uniform(rng) < trust(state)
    for arm in range(state.arms):
        own = state.beliefs[group, arm]
        pooled = applies and draw.uniform(rng) < own[_UNCHANGED]
        n, total = own[COUNT] + pooled * own[TRIAL + COUNT], own[SUM] + pooled * own[TRIAL + SUM]
        if state.binary:
            state.scores[arm] = draw.beta(rng, 1 + total, 1 + n - total)
        else:
            state.scores[arm] = moments.draw_mean(rng, n, total, _squares(state, own, pooled))
    return best_allowed(state, rng)


def trust(state: Any) -> float:
    """The chance that the trial applies."""
    return 1 / (1 + math.exp(min(-state.credence[LOG_ODDS], 700.0)))


def observe(state: Any, group: int, arm: int, outcome: float) -> None:
    own = state.beliefs[group, arm]
    # For a rate, the evidence grows by the ratio of the two predictions of this outcome.
    alike = own[SUM] if outcome else own[COUNT] - own[SUM]
    more = own[TRIAL + SUM] if outcome else own[TRIAL + COUNT] - own[TRIAL + SUM]
    moments.note_overall(state, outcome)
    moments.add(state, own, outcome)
    if state.binary:
        ratio = (1 + more / (alike + 1)) / (1 + own[TRIAL + COUNT] / (own[COUNT] + 1))
        _revise(state, own, own[_EVIDENCE] + math.log(ratio))
    else:
        _revise(state, own, _evidence(state, own))


def absorb(state: Any, group: int, arm: int, sums: Any) -> None:
    own = state.beliefs[group, arm]
    moments.merge(state, own, sums)
    _revise(state, own, _evidence(state, own))


def empty(state: Any, row: Any) -> None:
    for arm in range(state.arms):
        row[arm] = 0
        row[arm, _UNCHANGED] = 1 - state.credence[DOUBT]


def _revise(state: Any, own: Any, evidence: float) -> None:
    """Likelihoods are relative to that of no change, and scaled so that none overflows."""
    doubt, (squared_gap, error) = state.credence[DOUBT], _gap(state, own)
    drift = _DRIFT**2 * _trial_error(state, own) * (state.drifting > 0)
    surprise = 0.5 * squared_gap * (1 / error - 1 / (error + drift))
    top = max(0.0, -evidence, surprise)
    unchanged, changed = (1 - doubt) * math.exp(-top) + 1e-300, math.exp(-evidence - top)
    drifted = math.exp(surprise - top) * math.sqrt(error / (error + drift))
    applies = unchanged + doubt * changed
    support = math.log(applies / (changed + state.drifting * (drifted - changed) + 1e-300))
    state.credence[LOG_ODDS] += support - own[_SUPPORT]
    own[_EVIDENCE], own[_SUPPORT], own[_UNCHANGED] = evidence, support, unchanged / applies


def _trial_error(state: Any, own: Any) -> float:
    """The variance of the trial's mean, if it has one. It starts as that of all its outcomes."""
    m = own[TRIAL + COUNT]
    return float(
        (moments.scatter(own[TRIAL:]) + moments.variance(state.trial_overall)) / m**2 if m else 0
    )


def _gap(state: Any, own: Any) -> tuple[float, float]:
    """The squared difference between the arm's mean and the trial's, and its variance by chance."""
    n, m, theirs = own[COUNT], own[TRIAL + COUNT], _trial_error(state, own)
    if n == 0 or theirs == 0:
        return 0.0, 1.0
    # The arm's own variance starts as the trial's, so that noisier outcomes are no sign of change.
    variance = (moments.scatter(own) + 4 * m * theirs) / (n + 3)
    if state.binary:
        variance = max(variance, (own[SUM] + 1) * (n - own[SUM] + 1) / (n + 2) ** 2)
    return (own[SUM] / n - own[TRIAL + SUM] / m) ** 2, theirs + variance / n


def _evidence(state: Any, own: Any) -> float:
    """A changed rate is uniform. A changed mean has moved by a Cauchy of the trial's spread."""
    n, m, total, theirs = own[COUNT], own[TRIAL + COUNT], own[SUM], own[TRIAL + SUM]
    if state.binary:
        return _log_beta(n + m, total + theirs) - _log_beta(m, theirs) - _log_beta(n, total)
    if n == 0 or _trial_error(state, own) == 0:
        return 0.0
    squared_gap, error = _gap(state, own)
    scale = moments.variance(state.trial_overall) + error
    as_unchanged = -0.5 * (squared_gap / error + math.log(2 * math.pi * error))
    return as_unchanged + math.log(math.pi * math.sqrt(scale) * (1 + squared_gap / scale))


def _log_beta(n: float, successes: float) -> float:
    return math.lgamma(1 + successes) + math.lgamma(1 + n - successes) - math.lgamma(2 + n)


def _squares(state: Any, own: Any, pooled: bool) -> float:
    """As in `Thompson`, a variance starts as that of all outcomes: the trial's, or the own."""
    if pooled or state.overall[COUNT] < 2:
        spread = moments.variance(state.trial_overall)
    else:
        spread = moments.variance(state.overall)
    return moments.scatter(own) + pooled * moments.scatter(own[TRIAL:]) + spread


class Trust(Rule):
    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        state = self.sums_state(problem, count, _UNCHANGED + 1, WIDTH)
        state["anchored"] = True  # The origin comes from the trial.
        return state | {
            "binary": problem.binary,
            "credence": np.zeros(2),
            "trial_overall": np.zeros(WIDTH),
        }

    def summary(self, state: Any, problem: Problem, rows: Any) -> dict[str, Any]:
        """The mixture of each arm's two posteriors. `n` counts its own outcomes."""
        own, theirs = rows[..., :WIDTH], rows[..., TRIAL : TRIAL + WIDTH]
        weight = trust(state) * rows[..., _UNCHANGED]
        weights, sums = np.stack([weight, 1 - weight]), np.stack([own + theirs, own])
        if problem.binary:
            found = _of_rates(weights, sums)
        else:
            found = _of_means(weights, sums, moments.variance(state.trial_overall))
            found |= {key: found[key] + state.overall[ORIGIN] for key in ("mean", "low", "high")}
        count = theirs[..., COUNT]
        mean = state.overall[ORIGIN] + theirs[..., SUM] / np.where(count > 0, count, np.nan)
        return {"n": own[..., COUNT], **found, "trial_n": count, "trial_mean": mean}


def _of_rates(weights: Any, sums: Any) -> dict[str, Any]:
    a, b = 1 + sums[..., SUM], 1 + sums[..., COUNT] - sums[..., SUM]
    mean = a / (a + b)
    variance = mean * (1 - mean) / (a + b + 1)
    return _mixture(weights, mean, variance, lambda x: scipy.special.betainc(a, b, x), 0.0, 1.0)


def _of_means(weights: Any, sums: Any, spread: float) -> dict[str, Any]:
    """A changed arm with no outcome of its own lies about the trial's, by the trial's spread."""
    n = sums[..., COUNT]
    mean = sums[..., SUM] / np.where(n > 0, n, np.nan)
    squares = (sums[..., moments.SQUARES] - sums[..., SUM] * mean).clip(0)
    variance = np.maximum((squares + spread) / np.where(n > 0, n * n, np.nan), 1e-300)
    mean, variance = np.where(n > 0, mean, mean[0]), np.where(n > 0, variance, spread + variance[0])
    sd, freedom = np.sqrt(variance), np.maximum(n, 1)
    ends = (mean - 13 * sd).min(axis=0), (mean + 13 * sd).max(axis=0)
    return _mixture(
        weights, mean, variance, lambda x: scipy.special.stdtr(freedom, (x - mean) / sd), *ends
    )


def _mixture(
    weights: Any, means: Any, variances: Any, cdf: Any, least: Any, most: Any
) -> dict[str, Any]:
    mean = (weights * means).sum(axis=0)
    sd = np.sqrt((weights * (variances + (means - mean) ** 2)).sum(axis=0))
    shares = np.array([0.025, 0.975]).reshape(2, 1, 1)
    below, step = least + 0 * (shares + mean), most - least
    for _ in range(36):
        step = step / 2
        below = below + step * ((weights * cdf((below + step)[:, None])).sum(axis=1) < shares)
    return {"mean": mean, "sd": sd, "low": below[0], "high": below[1]}
