"""Thompson sampling between two Beta posteriors, without drawing from either.

The chance g that arm 0's draw is the larger changes by a closed form when one count rises by 1
(Cook 2005, "Exact calculation of beta inequalities"), so one uniform against g is an exact choice.
A row holds the counts a, b, c, d of Beta(a, b) and Beta(c, d), then g, h and h's scale, where
h = B(a + c, b + d) / (B(a, b) B(c, d)). A g of NaN is to be found anew from the counts.
"""

import math
from typing import Any

import numpy as np

from scmsim.bandit import seldom

G, H, SCALE = 4, 5, 6
BLANK = (1.0, 1.0, 1.0, 1.0, 0.5, 1 / 6, 0.0)

# After a large, lopsided trial h would underflow, and could then never come back.
_TINY = 2.0**-400
# A row for each count: what to add to the four counts when it rises, and the sign of g's step.
_STEPS = np.column_stack([np.eye(4), [1, -1, -1, 1]])


def first_wins(row: Any) -> float:
    """The chance g."""
    return _from_counts(row) if math.isnan(row[G]) else row[G]


def forget(row: Any) -> None:
    """Mark g as unknown after a bulk change. Another regrouping often comes before g is needed."""
    row[G] = math.nan


def count_outcome(row: Any, arm: int, outcome: float) -> None:
    """All four counts are written, because a write to an unpredictable place stalls later reads."""
    one, two = np.uint64(1), np.uint64(2)
    which = np.uint64(arm) * two + np.uint64(outcome == 0)
    count, total = row[which], (row[0] + row[1]) + (row[2] + row[3])
    of_arm, of_outcome = count + row[which ^ one], count + row[which ^ two]
    for i in range(4):
        row[i] += _STEPS[which, i]
    g, h, scale, sign = row[G], row[H], row[SCALE], _STEPS[which, 4]
    row[G], row[H], row[SCALE] = _raised(g, h, scale, sign, count, of_arm, of_outcome, total)


@seldom
def _from_counts(row: Any) -> float:
    """Against a flat Beta, g and h have closed forms. So only the rarer arm's counts take steps."""
    usual = 2 * (row[2] + row[3] > row[0] + row[1])
    wins, losses = row[usual], row[usual + 1]
    total = wins + losses
    g, h, scale = (losses if usual else wins) / total, wins * losses / (total * (total + 1)), 0.0
    partner = 1.0
    for which in range(2 - usual, 4 - usual):
        sign, rival = _STEPS[which, 4], row[which ^ 2]
        for count in range(1, int(row[which])):
            of_arm = count + partner
            g, h, scale = _raised(g, h, scale, sign, count, of_arm, count + rival, total + of_arm)
        partner = row[which]
    row[G], row[H], row[SCALE] = g, h, scale
    return float(g)


def _raised(
    g: float,
    h: float,
    scale: float,
    sign: float,
    count: float,
    of_arm: float,
    of_outcome: float,
    total: float,
) -> tuple[float, float, float]:
    """One step of the recurrence, arranged so that little of it waits for a division."""
    share = 1 / count
    step, raised = h * sign * share, h * (1 / total) * (of_arm * of_outcome) * share
    if scale == 0 and h > _TINY:
        return g + step, raised, scale
    if h <= _TINY:
        return g, raised / _TINY, scale + 1
    return (g, raised * _TINY, scale - 1) if h > 1 else (g, raised, scale)
