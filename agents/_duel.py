"""Thompson sampling between two Beta posteriors, without drawing from either.

The chance g that arm 0's draw is the larger changes by a closed form when one count rises by 1
(Cook 2005, "Exact calculation of beta inequalities"), so one uniform against g is an exact choice.
A row holds the counts a, b, c, d of Beta(a, b) and Beta(c, d), then g, h and h's scale, where
h = B(a + c, b + d) / (B(a, b) B(c, d)).
"""

from typing import Any

G, H, SCALE = 4, 5, 6
BLANK = (1.0, 1.0, 1.0, 1.0, 0.5, 1 / 6, 0.0)

# After a large, lopsided trial h would underflow, and could then never come back.
_TINY = 2.0**-400


def count_outcome(row: Any, arm: float, success: float) -> None:
    """Both are 0.0 or 1.0. Arithmetic picks the count, because no branch on them is predictable."""
    a, b, c, d = row[0], row[1], row[2], row[3]
    failure, first = 1 - success, 1 - arm
    of_arm = first * (a + b) + arm * (c + d)
    of_outcome = success * (a + c) + failure * (b + d)
    count = success * (first * a + arm * c) + failure * (first * b + arm * d)
    row[0], row[1] = a + first * success, b + first * failure
    row[2], row[3] = c + arm * success, d + arm * failure
    sign = (first - arm) * (success - failure)
    total = a + b + c + d
    row[G], row[H], row[SCALE] = _raised(
        row[G], row[H], row[SCALE], sign, count, of_arm, of_outcome, total
    )


def count_many(row: Any, arm: int, failure: int, times: float) -> None:
    which = 2 * arm + failure
    g, h, scale, count = row[G], row[H], row[SCALE], row[which]
    sign, total = 1.0 if arm == failure else -1.0, row[0] + row[1] + row[2] + row[3]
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
    if scale == 0:
        g += h * (sign * total * share)
    h *= of_arm * of_outcome * share
    if h <= _TINY:
        return g, h / _TINY, scale + 1
    if scale > 0 and h > 1:
        return g, h * _TINY, scale - 1
    return g, h, scale
