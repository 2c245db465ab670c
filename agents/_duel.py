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

_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])
# After a large, lopsided trial h would underflow, and could then never come back.
_TINY = 2.0**-400


def raise_count(row: Any, which: int) -> None:
    count, total = row[which], row[0] + row[1] + row[2] + row[3]
    part = row[H] / (count * total)
    h = part * (count + row[which ^ 1]) * (count + row[which ^ 2])
    row[which] = count + 1
    if row[SCALE] == 0 and h > _TINY:
        row[G] += _SIGNS[which] * part * total
    elif h <= _TINY:
        h /= _TINY
        row[SCALE] += 1
    elif h > 1:
        h *= _TINY
        row[SCALE] -= 1
    row[H] = h
