"""Whether the trial bears a decision out among the patient's neighbours.

A model smooths a step in the effect, and so lends the gain on one side to patients on the other.
It may also miss a small group altogether. There is one check for each fault.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np
import scipy

from scmsim.effects.windows import Windows, bins_of
from scmsim.model.domain import Array

#: A window is wide enough to put the patient's margin so many standard errors from the threshold.
_POWER = 4.0
_FEWEST_ROWS, _LEAST_SHARE = 30, 0.02
#: A column with this p-value, after Bonferroni's correction, may have a step.
_SIGN = 0.05
_MOST_PAIRED = 4
#: How readily each kind of region is suspected. Higher values cost more support by chance.
_LABELS, _TAILS, _BANDS, _CORNERS = 0.06, 0.02, 0.0015, 0.001
#: A region whose z² is this far below the poorest's only shares some of its patients.
_RIVAL = 4
#: A region with this share of the patients must clear the threshold, suspicious or not.
_LARGE = 0.5
_STEADY = 0.9


def lowest_nearby(windows: Windows, x: Array, margin: Array, p_values: Array) -> Array:
    """The lowest 95% bound that denies each patient a gain, or else infinity.

    The rows are the patients with one decision, and `margin` is what the model says they gain by
    it. `x` holds their quantiles among all patients, and `p_values` are of each column's
    bearing on the effect.
    """
    share = (_POWER * windows.error / margin.clip(1e-100)) ** 2
    share = np.minimum(share.clip(max(_LEAST_SHARE, _FEWEST_ROWS / len(x))), 1)
    order = [j for j in np.argsort(p_values) if np.ptp(x[:, j])]
    bounds = [np.full(len(x), np.inf)]
    for j in order:
        if p_values[j] * len(p_values) <= _SIGN:
            bounds += [_beside(windows, side * x[:, j], share, margin) for side in (1, -1)]
        bounds.append(_in_poor_regions(windows, [bins_of(x[:, j], 20)], len(order)))
    pairs = combinations([bins_of(x[:, j], 10) for j in order[:_MOST_PAIRED]], 2)
    bounds += [_in_poor_regions(windows, pair, len(order)) for pair in pairs]
    lowest = np.min(bounds, axis=0)
    return np.where(lowest > 0, np.inf, lowest)


def _beside(windows: Windows, column: Array, share: Array, margin: Array) -> Array:
    """The bound in a window from each patient upward. Led away from a step, it borrows no gain."""
    bins = bins_of(column, len(column))
    below = np.append(0, np.bincount(bins).cumsum()) / len(bins)
    ends = np.searchsorted(below, below[bins] + share)
    # It may not leap over patients with the other decision, to a gain beyond them.
    ends = np.minimum(ends, np.searchsorted(np.unique(column), column + 1.25 * share))
    ends = ends.clip(bins + 1, len(below) - 1)
    starts = bins
    # Where the gain holds up to the column's end, a window that meets the end grows inward.
    if margin[below[bins + 1] > 1 - _LEAST_SHARE].mean() >= _STEADY * np.median(margin):
        starts = np.minimum(bins, np.searchsorted(below, 1 - share, side="right") - 1)
    return windows.within([bins], [starts], [ends]).low


def _in_poor_regions(windows: Windows, bins: Sequence[Array], columns: int) -> Array:
    """The lowest bound of each patient's regions that gain suspiciously less than the rest."""
    sizes = [int(each.max()) + 1 for each in bins]
    if min(sizes) < 2:
        return np.full(len(bins[0]), np.inf)
    regions = list(product(*(_spans(size, with_bands=len(bins) == 1) for size in sizes)))
    starts, ends = np.transpose(regions, (2, 1, 0))
    found = windows.within(bins, starts, ends)
    budget: Array | float
    if len(bins) > 1:
        budget = _CORNERS
    elif sizes[0] == 2:
        budget = _LABELS
    else:
        budget = np.where((starts[0] == 0) | (ends[0] == sizes[0]), _TAILS, _BANDS)
    # A false alarm costs the region's patients, so a small one needs less evidence.
    level = budget / columns / found.share.clip(1e-9)
    error = (found.error * np.sqrt((1 - found.share).clip(1e-9))).clip(1e-100)
    z = (found.effect - windows.effect) / error
    is_poor = (scipy.special.ndtr(z) < level) | (found.share >= _LARGE)
    is_poor &= z**2 >= z.min(initial=0) ** 2 - _RIVAL
    lowest = np.full(sizes, np.inf)
    for place in np.flatnonzero(is_poor & (found.low <= 0) & np.isfinite(found.low)):
        cells = tuple(slice(*span) for span in regions[place])
        lowest[cells] = np.minimum(lowest[cells], found.low[place])
    return np.asarray(lowest[tuple(bins)])


def _spans(size: int, with_bands: bool) -> Iterator[tuple[int, int]]:
    for start, end in combinations(range(size + 1), 2):
        if end - start < size and (with_bands or start == 0 or end == size):
            yield start, end
