"""Tighten bounds by splitting each patient's box, until every piece is cleared or time is up."""

import numpy as np

from scmsim.effects.network import Network, outputs

from .region import Limits
from .relaxation import lower_bounds


def box_around(x: np.ndarray, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
    """The smallest that holds each patient's region. A value may always stay as it is."""
    low = np.maximum(x - limits.budget, limits.low)
    high = np.minimum(x + limits.budget, limits.high)
    step = np.where(limits.step > 0, limits.step, 1)
    low = np.where(limits.step > 0, np.ceil(low / step - 1e-6) * step, low)
    high = np.where(limits.step > 0, np.floor(high / step + 1e-6) * step, high)
    has_room = low <= high
    return np.where(has_room, np.minimum(low, x), x), np.where(has_room, np.maximum(high, x), x)


def cleared(
    network: Network,
    x: np.ndarray,
    limits: Limits,
    goal: np.ndarray,
    least: np.ndarray,
    most_boxes: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Whether `goal @ outputs` stays above `least` throughout each patient's region.

    And the patients, each moved to a point at which it does not, if one was met.
    """
    (low, high), owner = box_around(x, limits), np.arange(len(x))
    spent, failed = np.zeros(len(x), int), np.zeros(len(x), bool)
    moved = x.copy()
    # A feature can cost slack though the bound has no slope along it, as at the top of a bump.
    reach = abs(network[0].weight).max(axis=1)
    while len(owner):
        bound, slopes = lower_bounds(network, low, high, goal[owner])
        open_ = ~(bound > least[owner])
        spent += 2 * np.bincount(owner[open_], minlength=len(x))
        corners = np.where(slopes > 0, low, high)
        tried = np.flatnonzero(open_ & _is_allowed(corners, x[owner], limits))
        values = (outputs(network, corners[tried]) * goal[owner[tried]]).sum(axis=1)
        flips = tried[values < least[owner[tried]]]
        failed[owner[flips]], moved[owner[flips]] = True, corners[flips]
        failed[owner[open_ & (low == high).all(axis=1)]] = True
        failed |= spent > most_boxes
        kept = open_ & ~failed[owner]
        owner, low, high = owner[kept], low[kept], high[kept]
        worth = abs(slopes[kept]) * (high - low)
        widths = reach * (high - low)
        worth = (worth + 0.02 * worth.max(axis=1, keepdims=True) + 1e-300) * widths
        low, high = _halves(low, high, x[owner], worth.argmax(axis=1), limits)
        possible = np.ones(len(low), bool)
        for group in limits.groups:
            possible &= _keep_one_hot(low, high, group)
        owner, low, high = np.tile(owner, 2)[possible], low[possible], high[possible]
    return ~failed, moved


def _is_allowed(points: np.ndarray, x: np.ndarray, limits: Limits) -> np.ndarray:
    """Whether each value is on its grid or as it was, and each feature of labels has one."""
    places = points / np.where(limits.step > 0, limits.step, np.inf)
    allowed = ((abs(places - places.round()) < 1e-9) | (points == x)).all(axis=1)
    for group in limits.groups:
        allowed &= points[:, group].sum(axis=1) == 1
    return np.asarray(allowed)


def _halves(
    low: np.ndarray, high: np.ndarray, x: np.ndarray, feature: np.ndarray, limits: Limits
) -> tuple[np.ndarray, np.ndarray]:
    """On a grid they leave out the space between two of its points, unless the patient is there."""
    at = np.arange(len(low)), feature
    middle, step = (low[at] + high[at]) / 2, limits.step[feature]
    below = np.floor(middle / np.where(step > 0, step, 1)) * step
    gapped = (step > 0) & ~((below < x[at]) & (x[at] < below + step))
    left_high, right_low = high.copy(), low.copy()
    left_high[at] = np.where(gapped, below, middle).clip(low[at], high[at])
    right_low[at] = np.where(gapped, below + step, middle).clip(low[at], high[at])
    return np.vstack([low, right_low]), np.vstack([left_high, high])


def _keep_one_hot(low: np.ndarray, high: np.ndarray, group: list[int]) -> np.ndarray:
    """Narrows the boxes to what one 1 in the group allows. Returns those where it can be."""
    ones = low[:, group].sum(axis=1, keepdims=True)
    could = high[:, group].sum(axis=1, keepdims=True)
    high[:, group] = np.where(ones == 1, low[:, group], high[:, group])
    low[:, group] = np.where(could == 1, high[:, group], low[:, group])
    return np.asarray((ones <= 1) & (could >= 1))[:, 0]
