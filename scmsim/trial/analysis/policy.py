"""The HI-RDC policy (Definition 4.4), and its value on patients that it has not seen.

Each fold is scored by the policy of the earlier folds alone. The scores then form a martingale,
so their interval holds even when the arms tie, which ordinary cross-validation's does not. The
final policy has seen more patients, so the interval is extended by its estimated further gain.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.intervals import Interval, student
from scmsim.data.scores import Scores
from scmsim.data.trial import Trial
from scmsim.intents.classes import Grouping
from scmsim.model.domain import Array
from scmsim.trial.analysis.effects import listed_groups, named_groups

BURN_IN = 0.25
FOLDS = 15
#: Each mean starts as this many patients at its arm's overall mean, which decides empty groups.
_PRIOR_PATIENTS = 2


@dataclass(frozen=True, repr=False)
class Policy:
    """`table` has the arm for each set of class intents, and `best_arm` is the best single one.

    A gain is in the outcome's units, and positive when the policy does better. `gain` is over the
    best single arm, and `gains` over each actor, on the patients for whom that actor answered.
    """

    table: pd.DataFrame
    best_arm: Any
    value: Interval
    gain: Interval
    gains: pd.DataFrame
    held_out: int

    def __repr__(self) -> str:
        return f"{self.table.to_string(index=False)}\nvalue: {self.value}\ngain: {self.gain}"


class HeldOut:
    """Doubly robust scores of the patients after the burn-in, in a random order."""

    def __init__(self, trial: Trial, group: Array, seed: int) -> None:
        arms = len(trial.arms)
        # Whole clusters are shuffled, and no fold ends within one.
        rank = np.argsort(np.random.default_rng(seed).permutation(trial.unit.max() + 1))[trial.unit]
        order, self._sign = np.argsort(rank, kind="stable"), trial.outcomes.sign
        group, arm, rank = group[order], trial.arm[order], rank[order]
        reward = trial.outcomes.rewards[order]
        units = np.linspace(BURN_IN * (rank[-1] + 1), rank[-1] + 1, FOLDS + 1).astype(int)
        ends = np.searchsorted(rank, np.unique(units.clip(1)))
        size, chance = trial.share_of_patient[order], trial.chance[order]
        weight = size * (trial.allocation[arm] / chance)
        counts, totals = np.zeros((2, group.max() + 1, arms))
        means, chosen, single = [], [], []
        for start, stop, later in zip([0, *ends], ends, [*ends[1:], None], strict=False):
            where = group[start:stop], arm[start:stop]
            np.add.at(counts, where, weight[start:stop])
            np.add.at(totals, where, weight[start:stop] * reward[start:stop])
            if later is not None:
                shrunk, overall = _shrunk_means(counts, totals, group[stop:later])
                means.append(shrunk)
                chosen.append(_best(shrunk, overall))
                single.append(np.full(later - stop, overall.argmax()))
        shrunk, overall = _shrunk_means(counts, totals, np.arange(len(counts)))
        self.final_arms, self.best_arm = _best(shrunk, overall), int(overall.argmax())
        self.patients, self._unit, self._size = order[ends[0] :], rank[ends[0] :], size[ends[0] :]
        predicted = np.zeros((len(trial), arms))
        predicted[self.patients] = np.concatenate(means)
        self._core = Scores(trial, trial.outcomes.rewards, predicted=predicted)
        corrections = (self._core.residuals(predicted) / trial.chance)[self.patients]
        self._one_surprise = float(np.mean(corrections**2))
        self._chosen, self._single = np.concatenate(chosen), np.concatenate(single)
        self._policy = self._scores(self._chosen)
        groups = group[ends[0] :]
        self._policy_lag = shrunk[groups, self.final_arms[groups]] - shrunk[groups, self._chosen]
        self._single_lag = float(np.mean(overall.max() - overall[self._single]))

    def value(self) -> Interval:
        found = self._interval(self._policy, self._chosen >= 0)
        estimate, *ends = (self._sign * end for end in found)
        return Interval(estimate, min(ends), max(ends))

    def gain(self, arms: Array | None = None) -> tuple[Interval, int]:
        """Over giving these arms (-1: leave the patient out), or else the best single arm."""
        arms, lag = (self._single, self._single_lag) if arms is None else (arms[self.patients], 0)
        estimate, low, high = self._interval(self._policy - self._scores(arms), arms >= 0)
        return Interval(estimate, low - lag, high), int((arms >= 0).sum())

    def _scores(self, arms: Array) -> Array:
        return self._core.of_choices(self.patients, arms)

    def _interval(self, scores: Array, rows: Array) -> Interval:
        scores, size, unit = scores[rows], self._size[rows], self._unit[rows]
        count = np.count_nonzero(np.diff(unit)) + 1
        if count < 2:
            return Interval(np.nan, np.nan, np.nan)
        mean = float(np.average(scores, weights=size))
        sums = np.bincount(unit, size * (scores - mean))
        # Policies that seldom differ have few scores that are not 0, too few to show their spread.
        stderr = np.sqrt((sums @ sums + 2 * self._one_surprise) * count / (count - 1)) / size.sum()
        reach = float(student(count - 1) * stderr)
        return Interval(mean, mean - reach, mean + reach + float(self._policy_lag[rows].mean()))


def learn_policy(trial: Trial, grouping: Grouping, seed: int) -> Policy:
    held_out = HeldOut(trial, grouping.groups[0], seed)
    group, configurations = listed_groups(grouping)
    arms = np.zeros(len(configurations) + 1, np.int64)
    arms[group] = held_out.final_arms[grouping.groups[0]]
    table = pd.DataFrame(
        {
            "intent": named_groups(trial, configurations),
            "arm": [trial.arms[arm] for arm in arms[:-1]],
            "n": np.bincount(group + 1)[1:],
        }
    )
    rows = [(count, *gain) for gain, count in map(held_out.gain, trial.intents.T)]
    gains = pd.DataFrame(rows, pd.Index(trial.actors, name="actor"), ["n", "gain", "low", "high"])
    value = held_out.value()
    if trial.outcomes.is_rate:
        value = Interval(*np.clip(value, 0, 1).tolist())
    gain, count = held_out.gain()
    return Policy(table, trial.arms[held_out.best_arm], value, gain, gains, count)


def _shrunk_means(counts: Array, totals: Array, groups: Array) -> tuple[Array, Array]:
    """[group, arm] for these groups, and each arm's overall mean."""
    pulls, sums = np.einsum("ca->a", counts), np.einsum("ca->a", totals)
    overall = (sums + _PRIOR_PATIENTS * sums.sum() / max(pulls.sum(), 1)) / (
        pulls + _PRIOR_PATIENTS
    )
    shrunk = (totals[groups] + _PRIOR_PATIENTS * overall) / (counts[groups] + _PRIOR_PATIENTS)
    return shrunk, overall


def _best(means: Array, overall: Array) -> Array:
    """A tie goes to the arm that is better overall."""
    order = np.argsort(-overall, kind="stable")
    return order[means[:, order].argmax(axis=1)]  # type: ignore[no-any-return]
