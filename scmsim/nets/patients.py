"""The patients of a two-armed trial, or of many realisations of one."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scmsim.engine.noise import address, checked_seed
from scmsim.errors import ScmsimError, listing, name_list
from scmsim.model.domain import Array

#: The axes that each array has after [realisation, patient].
_TRAILING = {"x": 1, "treatment": 0, "outcome": 0, "potential": 1, "means": 1, "subgroup": 0}
_DISTANCES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class Patients:
    """`x` is [patient, feature], or [realisation, patient, feature]. The rest match it.

    Simulated patients also have `potential` outcomes and their `means` given x, each with a last
    axis of (control, treated), and perhaps a true `subgroup`. All arrays are read-only copies.

    >>> Patients([[60.0], [72.0]], treatment=[0, 1], outcome=[1, 1], features=["age"])
    <Patients: 2 with 1 features>
    """

    x: Array
    treatment: Array
    outcome: Array
    _: KW_ONLY
    features: Sequence[str] = ()
    potential: Array | None = None
    means: Array | None = None
    subgroup: Array | None = None
    #: Whether the outcome is 0 or 1. By default, whether all of these outcomes are.
    binary: bool | None = None
    #: The number of each realisation, which seeds its split and its net.
    realisations: Sequence[int] = ()
    #: The training rows, among which nearest neighbours are sought.
    neighbours: "Patients | None" = None
    _clean_x: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        given = self.features or tuple(map(str, getattr(self.x, "columns", ())))
        known = [name for name in _TRAILING if getattr(self, name) is not None]
        arrays = {name: _numbers(getattr(self, name), name) for name in known}
        x = arrays["x"]
        if x.ndim not in (2, 3) or not x.size:
            raise ScmsimError(
                f"x must be [patient, feature] and not empty, but has the shape {x.shape}."
            )
        features = name_list(given or [f"X{i + 1}" for i in range(x.shape[-1])], "features")
        for name, array in arrays.items():
            shape = x.shape[:-1] + (len(features) if name == "x" else 2,) * _TRAILING[name]
            _check(array, name, shape, features)
        if not np.isin(arrays["treatment"], (0, 1)).all():
            held = listing(np.unique(arrays["treatment"]).tolist(), 6)
            raise ScmsimError(
                f"The treatment must be 0 or 1, but holds {held}. "
                "Keep two arms, and code the control as 0."
            )
        two_valued = bool(np.isin(arrays["outcome"], (0, 1)).all())
        if self.binary and not two_valued:
            raise ScmsimError("A binary outcome must be 0 or 1.")
        count = len(x) if x.ndim == 3 else 1
        numbers = tuple(map(int, self.realisations)) or tuple(range(count))
        if len(numbers) != count:
            raise ScmsimError(f"realisations= needs {count} numbers, not {len(numbers)}.")
        binary = two_valued if self.binary is None else self.binary
        vars(self).update(arrays, features=features, binary=binary, realisations=numbers)

    @property
    def effect(self) -> Array:
        """Each patient's true effect."""
        if self.means is None:
            raise ScmsimError("Only simulated patients have a true effect.")
        return self.means[..., 1] - self.means[..., 0]

    @cached_property
    def neighbour_outcome(self) -> Array:
        """The outcome of the nearest training row in the other arm, in standardised features."""
        if self.neighbours is None:
            raise ScmsimError(
                "Nearest neighbours come from training rows. Use the parts of split(), or make "
                "these patients with neighbours=train."
            )
        pool, x = self.neighbours, self.x if self._clean_x is None else self._clean_x
        if (pool.features, pool.realisations) != (self.features, self.realisations):
            raise ScmsimError("neighbours= must have the same features and realisations.")
        parts = zip(
            *map(self._stacked, (x, self.treatment)),
            *map(pool._stacked, (pool.x, pool.treatment, pool.outcome)),
            strict=True,
        )
        return np.array([_nearest(*part) for part in parts]).reshape(self.outcome.shape)

    def split(self, *shares: float, seed: int | None = 0) -> tuple["Patients", ...]:
        """Parts with the arms in proportion, by default 50/25/25. The first is for training."""
        shares, seed = shares or (0.5, 0.25, 0.25), checked_seed(seed)
        ends = np.rint(np.cumsum(shares) * len(self)).astype(int)
        if abs(sum(shares) - 1) > 1e-9 or np.diff(ends, prepend=0).min() < 1:
            raise ScmsimError(
                f"The shares {shares} must add up to 1, and each hold one of {len(self)} patients."
            )
        generators = (np.random.default_rng(address(seed, "split", n)) for n in self.realisations)
        order = np.array(list(map(interleaved, self._stacked(self.treatment), generators)))
        parts = [self._rows(np.sort(rows, axis=1)) for rows in np.split(order, ends[:-1], axis=1)]
        return tuple(replace(part, neighbours=parts[0]) for part in parts)

    def moved(self, x: Array) -> "Patients":
        """The same patients, outcomes and nearest neighbours, with other features."""
        moved = replace(self, x=x, _clean_x=self.x if self._clean_x is None else self._clean_x)
        if "neighbour_outcome" in vars(self):
            vars(moved)["neighbour_outcome"] = self.neighbour_outcome
        return moved

    def to_frame(self) -> pd.DataFrame:
        """A row a patient, indexed by realisation too if there are several."""
        columns = dict(zip(self.features, self.x.reshape(-1, len(self.features)).T, strict=True))
        rest = {"treatment": self.treatment, "outcome": self.outcome, "subgroup": self.subgroup}
        if self.potential is not None:
            rest |= {"y0": self.potential[..., 0], "y1": self.potential[..., 1]}
        rest["effect"] = None if self.means is None else self.effect
        known = {name: values.ravel() for name, values in rest.items() if values is not None}
        axes = [self.realisations, range(len(self))]
        index = pd.MultiIndex.from_product(axes, names=["realisation", "patient"])
        frame = pd.concat([pd.DataFrame(columns), pd.DataFrame(known)], axis=1)
        return frame.set_axis(index if self.x.ndim == 3 else index.droplevel(0))

    def __len__(self) -> int:
        """The patients in one realisation."""
        return int(self.x.shape[-2])

    def __getitem__(self, which: int | slice) -> "Patients":
        """One realisation, or a slice of them."""
        if self.x.ndim != 3:
            raise ScmsimError("Indexing picks a realisation, and these patients are only one.")
        numbers = np.atleast_1d(np.array(self.realisations)[which]).tolist()
        neighbours = self.neighbours and self.neighbours[which]
        return replace(self, **self._indexed(which), realisations=numbers, neighbours=neighbours)

    def __repr__(self) -> str:
        times = f" × {len(self.x)} realisations" if self.x.ndim == 3 else ""
        return f"<Patients: {len(self):,} with {len(self.features)} features{times}>"

    def _stacked(self, array: Array) -> Array:
        return array if self.x.ndim == 3 else array[None]

    def _indexed(self, where: Any) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in (*_TRAILING, "_clean_x")}
        return {name: array[where] for name, array in arrays.items() if array is not None}

    def _rows(self, rows: Array) -> "Patients":
        where = (np.arange(len(rows))[:, None], rows) if self.x.ndim == 3 else rows[0]
        return replace(self, **self._indexed(where))


def interleaved(arm: Array, generator: np.random.Generator) -> Array:
    """A random order that starts with both arms, and has them in proportion in every stretch."""
    order = generator.permutation(len(arm))
    treated = arm[order] == 1
    rank = np.where(treated, np.cumsum(treated), np.cumsum(~treated)) - 1
    size = np.where(treated, treated.sum(), (~treated).sum())
    return order[np.argsort(rank / size, kind="stable")]


def _numbers(values: Any, name: str) -> Array:
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    try:
        array = np.array(values, float, order="C")
    except (TypeError, ValueError) as problem:
        raise ScmsimError(f"{name} must be numbers ({problem}). Code labels as 0 and 1.") from None
    array.flags.writeable = False
    return array


def _check(array: Array, name: str, shape: tuple[int, ...], features: Sequence[str]) -> None:
    if array.shape != shape:
        raise ScmsimError(f"{name} must have the shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0]
        what = f"The feature {features[place[-1]]!r}" if name == "x" else name
        raise ScmsimError(
            f"{what} is {array[tuple(place)]} in row {place[-1 - _TRAILING[name]]}. Fill it in, or "
            "leave that patient out."
        )


def _nearest(x: Array, arm: Array, pool: Array, pool_arm: Array, pool_outcome: Array) -> Array:
    centre, spread = pool.mean(axis=0), np.where(np.ptp(pool, axis=0) > 0, pool.std(axis=0), 1)
    found = np.empty(len(x))
    for own in np.unique(arm):
        rows, others = np.flatnonzero(arm == own), pool_arm != own
        if not others.any():
            raise ScmsimError(f"No training row has the treatment {1 - own:g}, to be a neighbour.")
        candidates = (pool[others] - centre) / spread
        lengths = (candidates**2).sum(axis=1) / 2
        size = max(1, _DISTANCES_AT_ONCE // len(candidates))
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            closeness = (x[part] - centre) / spread @ candidates.T - lengths
            found[part] = pool_outcome[others][closeness.argmax(axis=1)]
    return found
