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
    step = row[H] / count
    h = step * (of_arm * of_outcome / (a + b + c + d))
    if row[SCALE] == 0:
        row[G] += (first - arm) * (success - failure) * step
    if h <= _TINY:
        h /= _TINY
        row[SCALE] += 1
    elif row[SCALE] > 0 and h > 1:
        h *= _TINY
        row[SCALE] -= 1
    row[H] = h
