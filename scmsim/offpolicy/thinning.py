"""Which rows of a log a replay may use, so that every arm is as likely to be matched."""

import math
from typing import NamedTuple

import numpy as np

from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError, whole_number
from scmsim.model.domain import Array

GROUPS = 20
_SHORTEST_HORIZON = 5
#: The share of rows whose rarest arm may be matched less often than the others, times √rows. So
#: the bias stays a small part of the sampling error, however long the log.
_SHORTCHANGED = 0.2


class Thinning(NamedTuple):
    """`chance` of keeping each row. It is 0 after the rows that are used."""

    chance: Array
    groups: int
    horizon: int
    notes: list[str]


def thinning_of(trial: Trial, horizon: int | None) -> Thinning:
    counts, design = np.bincount(trial.arm), trial.design
    if counts.min() < GROUPS and not design.is_known:
        raise ScmsimError(
            f"A replay needs {GROUPS} patients in each arm, and "
            f"{trial.arms[counts.argmin()]!r} has {counts.min()}. Correct it if it is a "
            "slip, or leave those rows out."
        )
    chance, notes = (counts.min() / counts)[trial.arm], list[str]()
    if design.chance is not None:
        chance, notes = _by_chances(trial)
    groups, matches = min(GROUPS, int(trial.unit.max()) + 1), np.bincount(trial.arm, chance).min()
    if design.cluster is not None:  # A whole cluster may be left out.
        matches -= np.bincount(trial.unit * len(counts) + trial.arm, chance).max()
    # Three standard deviations short of the patients that an agent can expect to be matched with.
    expected = max(round(matches, 6), 0) * (1 - 1 / GROUPS)
    most = int(expected - 3 * math.sqrt(expected * (1 - matches / np.count_nonzero(chance))))
    if most < _SHORTEST_HORIZON:
        raise ScmsimError(
            f"This log explores too little for a replay: an agent would be matched with about "
            f"{expected:.0f} patients, as some arm's chance is nearly 0. Use evaluate_policy, "
            "which takes fixed policies, or log with a floor on every arm's chance."
        )
    horizon = (
        most if horizon is None else whole_number(horizon, "With this log, horizon", most=most)
    )
    return Thinning(chance, groups, horizon, notes)


def _by_chances(trial: Trial) -> tuple[Array, list[str]]:
    """An agent's log explores less as it goes on, so its first part alone may supply more."""
    design, own, rows = trial.design, trial.chance, len(trial)
    rarest = np.minimum(own, (1 - own) / (len(trial.arms) - 1))
    rarest = rarest if design.chances is None else design.chances.min(axis=1)
    lengths = (rows * 0.8 ** np.arange(30 if design.is_known else 1)).astype(int)
    share = min(_SHORTCHANGED / math.sqrt(rows), 0.01)
    floors = {n: np.quantile(rarest[:n], share, method="lower") for n in lengths if n}
    length = max(floors, key=lambda n: n * floors[n] * (1 if n == rows else 0.5))
    floor, notes = floors[length], []
    if length < rows:
        notes.append(
            f"Only the first {length:,} rows are replayed, as later ones explore too little."
        )
    if (rarest[:length] < 0.9 * floor).any():
        notes.append(
            f"Up to {share:.2%} of rows had a chance of some arm below {floor:.2g}, and "
            "are matched with that arm too seldom."
        )
    return np.minimum(floor / own, 1) * (np.arange(rows) < length), notes
