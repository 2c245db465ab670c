"""When two numbers are the same to the person who wrote one of them."""

import numpy as np

from scmsim.model.domain import Array

EPSILON = float(np.finfo(float).eps)


def slack_of(values: Array) -> Array:
    """How far each may lie from the number that it was rounded from, judging by its digits.

    One with few digits, such as 2.5, is more likely exact, and counts as having six decimals.
    """
    distinct, places = np.unique(np.abs(values), return_inverse=True)
    last, digits = _last_place(distinct)
    slack = np.minimum(5e-7, distinct / 100)
    slack = np.where((digits >= 6) | ((digits >= 4) & (last <= 1.01e-4)), last / 2, slack)
    with np.errstate(over="ignore"):
        single = (digits > 9) & (distinct.astype(np.float32) == distinct) & (distinct % 1 != 0)
    return np.where(single, distinct * 2.0**-24, slack)[places]


def same_states(states: Array, value: float) -> Array:
    """Which of a finite variable's values differ from it only by the error of arithmetic.

    So 0.1 + 0.2 is 0.3, but two short decimals, or two whole numbers, are never the same.
    """
    gap, scale = abs(states - value), 8 * EPSILON * abs(states).max()
    # What a cancellation leaves has few bits, unlike a number that is merely small.
    remnant = (np.frexp(gap)[0] * 2**10 % 1 == 0) & ((value == 0) | (states == 0))
    near = np.flatnonzero((gap <= scale) & ((gap <= 1e-9 * abs(value)) | remnant))
    pair = np.append(states[near], value)
    computed = (_written_length(pair) > 12) & (pair % 1 != 0)
    same = gap == 0
    same[near[computed[:-1] | computed[-1]]] = True
    return same  # type: ignore[no-any-return]


def matching_states(states: Array, value: float) -> Array:
    """The same or, failing that, those that round to it."""
    same = same_states(states, value)
    return same if same.any() else abs(states - value) <= slack_of(np.array([value]))


def merged_states(states: Array) -> Array:
    """For each of a finite variable's values, the code of the plainest one that is the same."""
    codes, order = np.arange(len(states)), np.argsort(states)
    close = np.flatnonzero(np.diff(states[order]) <= 8 * EPSILON * abs(states).max())
    for code in order[np.union1d(close, close + 1)]:
        alike = np.flatnonzero(same_states(states, states[code]))
        codes[code] = alike[_written_length(states[alike]).argmin()]
    return codes


def _written_length(values: Array) -> Array:
    """How many digits it takes to write each exactly."""
    return np.array([len(np.format_float_scientific(v).split("e")[0].strip("-.")) for v in values])


def _last_place(sizes: Array) -> tuple[Array, Array]:
    """The worth of each number's last significant digit, and how many it has. 15 means more."""
    first = 10.0 ** np.floor(np.log10(sizes.clip(1e-290)))
    digits = np.full(len(sizes), 15)
    for count in range(14, 0, -1):
        scaled = sizes / first * 10.0 ** (count - 1)
        digits[abs(scaled - np.rint(scaled)) <= 3 * EPSILON * scaled] = count
    return first / 10.0 ** (digits - 1), digits
