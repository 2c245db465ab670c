"""Thompson sampling between two Beta posteriors, without drawing from either.

The chance g that arm 0's draw is the larger changes by a closed form when one count rises by 1
(Cook 2005, "Exact calculation of beta inequalities"), so one uniform against g is an exact choice.
A row holds the counts a, b, c, d of Beta(a, b) and Beta(c, d), then g, h and h's scale, where
h = B(a + c, b + d) / (B(a, b) B(c, d)).
"""

from typing import Any

import numpy as np

G, H, SCALE = 4, 5, 6
BLANK = (1.0, 1.0, 1.0, 1.0, 0.5, 1 / 6, 0.0)

# After a large, lopsided trial h would underflow, and could then never come back.
_TINY = 2.0**-400
# For each count: what its rise adds to the four, and which way it moves g.
_STEPS = np.column_stack([np.eye(4), [1, -1, -1, 1]])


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


def count_many(row: Any, arm: int, failure: int, times: float) -> None:
    which = 2 * arm + failure
    g, h, scale, count = row[G], row[H], row[SCALE], row[which]
    sign, total = _STEPS[which, 4], row[0] + row[1] + row[2] + row[3]
    of_arm, of_outcome = count + row[which ^ 1], count + row[which ^ 2]
    for i in range(int(times)):
        g, h, scale = _raised(g, h, scale, sign, count + i, of_arm + i, of_outcome + i, total + i)
    row[G], row[H], row[SCALE], row[which] = g, h, scale, count + times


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
    """One step of the recurrence. The division does not involve h, so it need not wait for it."""
    share = 1 / (count * total)
    step, h = h * sign * total * share, h * of_arm * of_outcome * share
    if scale == 0 and h > _TINY:
        return g + step, h, scale
    if h <= _TINY:
        return g, h / _TINY, scale + 1
    return (g, h * _TINY, scale - 1) if h > 1 else (g, h, scale)
