"""The intent classes of a table of intents, with each actor's error rate."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.intervals import Z, wilson
from scmsim.errors import listing
from scmsim.intents import confusion, vectorised
from scmsim.intents.clustering import vote_weights
from scmsim.intents.correlation import checked_tolerance, classes_within
from scmsim.intents.vectorised import numbered_rows, own_rows, votes_of
from scmsim.model.domain import Array

# More patients than this tell classes apart no better. Error rates use all of them.
MOST_CLUSTERED = 50_000


class Grouping:
    """`intents` is [patient, actor], with -1 where one is missing."""

    def __init__(
        self,
        intents: Array,
        arms: int,
        tolerance: float | None = None,
        learn: Callable[..., Any] = vectorised.learn_classes,
    ) -> None:
        self.intents, self.arms = intents, arms
        actors = intents.shape[1]
        self.labels, self.errors = np.zeros(actors, np.int64), np.full(actors, np.nan)
        self.weights = np.ones(actors)
        #: The classes whose actors each have a confusion matrix, in place of one error rate.
        self.asymmetric: list[Array] = []
        if checked_tolerance(tolerance) >= 0:
            pairs = vectorised.pairs_of(intents, np.ones(len(intents)), arms)
            classes_within(pairs, tolerance or 0.0, self.labels)
        else:
            thinned = _thinned(intents)
            numbers, rows = numbered_rows(thinned, arms)
            counts = np.bincount(numbers).astype(float)
            learn(np.ascontiguousarray(rows), counts, arms, self.labels, self.errors)
            if actors >= confusion.FEWEST_ACTORS:
                self.asymmetric = confusion.asymmetric_classes(thinned, arms, self.labels)
            for members in self.asymmetric:
                self.labels[members] = self.labels.max() + 1
            self.labels = pd.factorize(self.labels)[0]
        self.members = [np.flatnonzero(self.labels == c) for c in range(self.labels.max() + 1)]
        if tolerance is not None or len(intents) > MOST_CLUSTERED or self.asymmetric:
            for members in self.members:
                self.errors[members] = self._refitted_errors(members)
        self._ranges = [confusion.error_rates(_thinned(intents), arms, m) for m in self.asymmetric]
        for members, (errors, _, _) in zip(self.asymmetric, self._ranges, strict=True):
            self.errors[members] = errors.clip(1e-6)
        if tolerance is None:
            vote_weights(self.errors, arms, self.weights)

    def names(self, actors: Sequence[str]) -> list[list[str]]:
        return [[actors[actor] for actor in members.tolist()] for members in self.members]

    def notes(self, actors: Sequence[str]) -> list[str]:
        return [
            f"{listing(actors[actor] for actor in members)} err more toward some arms than others, "
            "as raters with their own sensitivity and specificity do. They are taken as one "
            "class, though intents alone cannot tell that from policies with other thresholds."
            for members in self.asymmetric
        ]

    def tally(self, label: int) -> Array:
        """[arm, patient]: the weight of this class's votes."""
        tally = np.zeros((self.arms, len(self.intents)))
        for actor in self.members[label]:
            for arm in range(self.arms):
                tally[arm] += self.weights[actor] * (self.intents[:, actor] == arm)
        return tally

    @cached_property
    def class_intents(self) -> Array:
        """[patient, class]: the arm of greatest weight. A tie goes to the earliest actor's."""
        found = np.full((len(self.intents), len(self.members)), -1, np.int16, order="F")
        everyone = np.arange(len(self.intents))
        for label, members in enumerate(self.members):
            if len(members) == 1:
                found[:, label] = self.intents[:, members[0]]
                continue
            tally = self.tally(label)
            enough = tally.max(axis=0) - 1e-9
            for actor in members[::-1]:
                vote = self.intents[:, actor]
                wins = (vote >= 0) & (tally[vote, everyone] >= enough)
                found[wins, label] = vote[wins]
        return found

    @cached_property
    def groups(self) -> tuple[Array, Array]:
        """Each patient's group, and each group's class intents. The groups are in order."""
        numbers, configurations = numbered_rows(self.class_intents, self.arms)
        order = np.lexsort(configurations.T[::-1] % (self.arms + 1))
        return np.argsort(order)[numbers], configurations[order]

    def actors_table(self, actors: Sequence[str]) -> pd.DataFrame:
        answered = (self.intents >= 0).sum(axis=0)
        low, high = np.full((2, len(actors)), np.nan)
        for members in self.members:
            if len(members) > 1:
                low[members], high[members] = self._error_interval(members)
        for members, ends in zip(self.asymmetric, self._ranges, strict=True):
            low[members], high[members] = ends[1:]
        columns = {"class": self.labels + 1, "n": answered, "error": self.errors}
        table = pd.DataFrame({**columns, "low": low, "high": high}, pd.Index(actors, name="actor"))
        return table.sort_values("class", kind="stable")

    def _own_rows(self, members: Array) -> tuple[Array, Array, Array, float]:
        return own_rows(self.intents, np.ones(len(self.intents)), self.arms, members)

    def _refitted_errors(self, members: Array) -> Array:
        if len(members) == 1:
            return np.array([np.nan])
        rows, counts, answered, _ = self._own_rows(members)
        rates = np.nan_to_num(self.errors[members], nan=0.1)
        one_class = np.zeros_like(members)
        vectorised.fit_errors(rows, counts, answered, self.arms, one_class, rates, np.inf)
        return np.full(2, rates.mean()) if len(members) == 2 else rates

    def _error_interval(self, members: Array) -> tuple[Array, Array]:
        """Wilson's interval, widened to Wald's where doubt about the class's intent matters."""
        rows, counts, answered, both = self._own_rows(members)
        rates = self.errors[members]
        if len(members) == 2:  # Either of the two could have made all the slips.
            differ = counts @ ((rows[:, 0] != rows[:, 1]) & (rows.min(axis=1) >= 0))
            return np.zeros(2), np.full(2, wilson(differ / max(both, 1), np.array(both))[1])
        low, high = wilson(rates, answered)
        reach = Z * _error_stderr(rows, counts, rates, self.arms)
        return np.clip(rates - reach, 0, low), np.clip(rates + reach, high, 1)


def _thinned(intents: Array) -> Array:
    if len(intents) <= MOST_CLUSTERED:
        return intents
    # An actor who answered seldom keeps enough answers to be placed.
    order = np.random.default_rng(0).permutation(len(intents))
    kept = np.zeros(len(intents), bool)
    kept[order[:MOST_CLUSTERED]] = True
    for column in intents.T:
        if (column[kept] >= 0).sum() < MOST_CLUSTERED // 10:
            kept[order[column[order] >= 0][: MOST_CLUSTERED // 10]] = True
    return intents[kept]


def _error_stderr(rows: Array, counts: Array, rates: Array, arms: int) -> Array:
    """From the outer product of the rows' scores, with the class's own intents as a nuisance."""
    votes = votes_of(rows, arms)
    scores = votes @ np.log((1 - rates) * (arms - 1) / rates)
    likelihood, shares = np.exp(scores - scores.max(axis=0)), np.full(arms, 1 / arms)
    for _ in range(20):
        posterior = likelihood * shares[:, None] / (shares @ likelihood)
        shares = np.maximum(posterior @ counts / counts.sum(), 1e-12)
    right = np.einsum("ar,arj->rj", posterior, votes)
    slopes = ((rows >= 0) - right) / rates - right / (1 - rates)
    slopes = np.column_stack([slopes, (posterior - shares[:, None]).T[:, 1:]])
    covariance = np.linalg.pinv(slopes.T @ (slopes * counts[:, None]), hermitian=True)
    return np.sqrt(np.abs(np.diag(covariance))[: len(rates)])  # type: ignore[no-any-return]
