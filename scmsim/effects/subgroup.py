"""The patients who benefit most, as a rule of at most three features."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmsim.data.intervals import Interval
from scmsim.data.scores import Scores
from scmsim.data.trial import Trial

MOST_FEATURES = 3
_SMALLEST_SHARE = 0.05
# A further condition must add this share to what the rule gains, to be worth a reader's attention.
_WORTHWHILE = 0.05


class Condition(NamedTuple):
    """A missing value meets only `is`, with the value None."""

    feature: str
    relation: str
    value: Any

    def holds(self, table: pd.DataFrame) -> np.ndarray:
        column = table[self.feature]
        if self.value is None:
            return np.asarray(column.isna())
        compare = {"≤": column.le, ">": column.gt, "is": column.eq, "is not": column.ne}
        return np.asarray(compare[self.relation](self.value) & column.notna())

    def __str__(self) -> str:
        shown = f"{self.value:.12g}" if isinstance(self.value, float) else self.value
        return f"{self.feature} {self.relation} {'missing' if shown is None else shown}"


@dataclass(frozen=True)
class Subgroup:
    """`rule` is empty if none was found. The effects are from `held_out` patients alone."""

    rule: str
    members: np.ndarray = field(repr=False)
    inside: Interval
    outside: Interval
    difference: Interval
    held_out: tuple[int, int]


def on_held_out(rule: list[Condition], trial: Trial, rows: np.ndarray) -> Subgroup:
    table, outcomes = trial.frame, trial.outcomes
    members = np.all([np.full(len(table), bool(rule)), *(c.holds(table) for c in rule)], axis=0)
    found = Scores(trial, outcomes.rewards).by(np.where(rows, ~members, -1), 2)
    inside, outside = found.gain(group=0), found.gain(group=1)
    gap = inside.estimate - outside.estimate
    down = math.hypot(inside.estimate - inside.low, outside.high - outside.estimate)
    up = math.hypot(inside.high - inside.estimate, outside.estimate - outside.low)
    counts = int(members[rows].sum()), int((~members[rows]).sum())
    text = " and ".join(map(str, rule))
    return Subgroup(text, members, inside, outside, Interval(gap, gap - down, gap + up), counts)


def find_rule(table: pd.DataFrame, gains: np.ndarray) -> list[Condition]:
    """The conditions whose patients have the largest total of `gains`, if it is positive."""
    conditions = list(_conditions(table))
    masks = np.array([condition.holds(table) for condition in conditions])

    def best_beside(others: list[int]) -> tuple[int, float]:
        inside = masks[others].all(axis=0)
        within = masks[:, inside]
        totals = np.einsum("cr,r->c", within, gains[inside])
        totals[within.sum(axis=1) < _SMALLEST_SHARE * len(table)] = -np.inf
        return int(totals.argmax()), float(totals.max())

    chosen: list[int] = []
    total = max(gains.sum(), 0) + 1e-9 * abs(gains).sum()
    while conditions and len(chosen) < MOST_FEATURES:
        trial = [*chosen, best_beside(chosen)[0]]
        # An early cut was placed without the later ones, so each is placed again.
        for _ in range(2 * len(trial)):
            place, found = best_beside(trial[1:])
            trial = [*trial[1:], place]
        if found <= total * (1 + _WORTHWHILE):
            break
        chosen, total = trial, found
    return [conditions[place] for place in sorted(chosen)]


def _conditions(table: pd.DataFrame) -> Iterator[Condition]:
    for name, column in table.items():
        known = column.dropna()
        if len(known) < len(column):
            yield Condition(name, "is", None)
        if not pd.api.types.is_numeric_dtype(column) or known.nunique() <= 2:
            labels = sorted(known.unique().tolist())
            for relation in ("is", "is not") if len(labels) > 2 else ("is",):
                yield from (Condition(name, relation, label) for label in labels)
            continue
        quantiles = np.quantile(known, np.linspace(0.025, 0.975, 39), method="lower")
        digits = 1 - int(np.floor(np.log10(np.ptp(quantiles) / 2 or known.std())))
        for cut in np.unique(quantiles.round(digits) + 0.0).tolist():
            yield from (Condition(name, relation, cut) for relation in ("≤", ">"))
