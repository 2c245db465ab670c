"""What a `Bandit` is to a simulation: the arms, actors, outcome and context of real patients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit import Agent, Problem
from scmsim.bandit.checks import own_context
from scmsim.bandit.contexts import MOST_CELLS, bin_ends, combinations_table, require_few_contexts
from scmsim.bandit.outcome import signed
from scmsim.bandit.units import Cohort, Units, no_extras
from scmsim.data.covariates import covariate_of
from scmsim.data.trial import Arms
from scmsim.errors import ScmsimError, listing, require_known
from scmsim.intents.keys import keys_of
from scmsim.model.domain import Array
from scmsim.play.loop import stepper_for
from scmsim.tables.columns import MISSING, Column, key_of

_TYPICAL_VALUES = 1000
#: Agents add up squares and products of these numbers, which must not overflow.
_LARGEST = 1e50


class Labels:
    """Finds a value as a table's reader would, whatever its case or spelling of yes and no."""

    def __init__(self, values: Sequence[Any], what: str) -> None:
        self.values, self._what = list(values), what
        self._known = Arms.of(values)
        if len(self._known.keys) < len(self.values):
            raise ScmsimError(f"{listing(values)} must differ by more than case or spaces.")

    def code(self, value: Any, *, optional: bool = False) -> int:
        """-1 if an optional value is missing."""
        code = None if value is None else self._known.find(key_of(value))
        if code is None and not (optional and is_missing(value)):
            raise ScmsimError(f"{value!r} is no {self._what}. Choose from {listing(self.values)}.")
        return -1 if code is None else code


def is_missing(value: Any) -> bool:
    return value is None or key_of(value) in MISSING


@dataclass(frozen=True)
class Variable:
    """A context variable. It has `labels`, or else `typical` numbers that its bins are cut from."""

    name: str
    labels: list[Any] | None = None
    typical: list[float] | None = None

    @classmethod
    def of(cls, column: Column, codes_are_labels: bool = False) -> tuple["Variable", Array]:
        """Also the column as `number` would give it."""
        covariate = covariate_of(column, codes_are_labels=codes_are_labels)
        if covariate.labelled:
            codes = np.where(covariate.values < 0, np.nan, covariate.values)
            return cls(column.name, labels=list(covariate.labels)), codes
        known = np.sort(covariate.values[~np.isnan(covariate.values)])
        if not len(known):
            raise ScmsimError(f"The context variable {column.name!r} has no values. Leave it out.")
        places = np.linspace(0, len(known) - 1, min(len(known), _TYPICAL_VALUES)).round()
        typical, distinct = known[places.astype(int)], np.unique(known)
        if len(distinct) < _TYPICAL_VALUES:
            typical = np.sort([*typical, *np.setdiff1d(distinct, typical)])
        return cls(column.name, typical=typical.tolist()), covariate.values

    def number(self, value: Any) -> float:
        """A label's code, or the number itself. NaN if it is missing."""
        if self.labels is not None:
            code = self._labels.code(value, optional=True)
            return code if code >= 0 else math.nan
        if is_missing(value):
            return math.nan
        number = _finite(value, self.name)
        if self._codes and number not in self._codes:
            raise ScmsimError(f"{self.name} is coded {listing(self._codes)}, and not {value!r}.")
        return number

    def value(self, number: float) -> Any:
        if math.isnan(number):
            return None
        return number if self.labels is None else self.labels[int(number)]

    @cached_property
    def _codes(self) -> list[float]:
        """Two numbers are codes, and no amount."""
        distinct = sorted(set(self.typical or ()))
        return distinct if len(distinct) == 2 else []

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.labels or (), f"value of {self.name!r}")


@dataclass(frozen=True)
class Setting:
    """`outcomes` lists a labelled outcome's values, the good ones first. It is None for amounts."""

    arms: list[Any]
    actors: list[str]
    context: list[Variable]
    outcomes: list[Any] | None
    lower_is_better: bool = False
    bounds: tuple[float, float] | None = None
    good_count: int = 1

    @property
    def sign(self) -> float:
        return -1.0 if self.lower_is_better else 1.0

    @cached_property
    def arm_labels(self) -> Labels:
        return Labels(self.arms, "arm")

    @cached_property
    def outcome_labels(self) -> Labels:
        return Labels(self.outcomes or (), "outcome")

    def intents(self, given: Mapping[str, Any]) -> Array:
        codes = np.full(len(self.actors), -1, np.int32)
        for actor, arm in given.items():
            require_known(actor, self.actors, "actor")
            try:
                codes[self.actors.index(actor)] = self.arm_labels.code(arm, optional=True)
            except ScmsimError as problem:
                raise ScmsimError(f"The intent of {actor!r}: {problem}") from None
        return codes

    def numbers(self, given: Mapping[str, Any]) -> Array:
        names = [variable.name for variable in self.context]
        for name in given:
            require_known(name, names, "context variable")
        if lacking := [name for name in names if name not in given]:
            raise ScmsimError(f"context= lacks {listing(lacking)}. Give None for an unknown value.")
        return np.array([variable.number(given[variable.name]) for variable in self.context])

    def outcome(self, value: Any) -> tuple[Any, float]:
        """As it is to be stored, and as an agent gets it."""
        if self.outcomes is not None:
            code = self.outcome_labels.code(value)
            return self.outcomes[code], float(code < self.good_count)
        amount = _finite(value, "The outcome")
        if self.bounds and not self.bounds[0] <= amount <= self.bounds[1]:
            raise ScmsimError(f"The outcome {amount:g} lies outside bounds={tuple(self.bounds)}.")
        return amount, self.sign * amount


class View:
    """A setting as one agent sees it. A missing value has a bin of its own."""

    def __init__(self, setting: Setting, agent: Agent) -> None:
        if agent.calibration is not None or agent.sees_state:
            raise ScmsimError(
                "it needs a simulated world, for its prior data or to see the state. On real "
                "patients, prior data come from Recommender.from_trial."
            )
        self._setting, variables = setting, setting.context
        names = [variable.name for variable in variables]
        self._named = self._places = [names.index(name) for name in own_context(agent, names)]
        self._cuts = {
            place: bin_ends(np.array(variable.typical), agent.bins, agent.bins)[:-1]
            for place, variable in enumerate(variables)
            if variable.typical
        }
        self._no_scores = np.zeros((1, len(setting.arms) + 1))
        self._middles = [np.median(variable.typical) for variable in variables if variable.typical]
        self._sizes = [len(self._values(place)) + 1 for place in self._places]
        self._reads_by_name = not stepper_for(agent).is_compiled
        if self._reads_by_name and math.prod(self._sizes) > MOST_CELLS:
            self._places, self._sizes = [], []  # It has the values themselves.
        require_few_contexts(math.prod(self._sizes), [names[place] for place in self._places])

    def problem(self, horizon: int, **sizes: Any) -> Problem:
        setting, binary = self._setting, self._setting.outcomes is not None
        return Problem(
            arms=len(setting.arms),
            contexts=math.prod(self._sizes),
            intents=tuple(setting.actors),
            features=tuple(setting.context[place].name for place in self._cuts),
            binary=binary,
            horizon=horizon,
            missing_intents=True,
            bounds=(0.0, 1.0) if binary else signed(setting.bounds, setting.sign),
            arm_values=tuple(setting.arms),
            outcome_sign=setting.sign,
            **sizes,
        )

    def seen(self, numbers: Array) -> tuple[Array, Array]:
        """From [patient, variable], contexts and features. A missing feature is the median."""
        contexts = np.zeros(len(numbers), np.int64)
        for place, size in zip(self._places, self._sizes, strict=True):
            column = numbers[:, place]
            codes = np.searchsorted(self._cuts[place], column) if place in self._cuts else column
            contexts = contexts * size + np.where(np.isnan(column), size - 1, codes).astype(int)
        features = numbers[:, list(self._cuts)]
        return contexts, np.ascontiguousarray(np.where(np.isnan(features), self._middles, features))

    def cohort(
        self, numbers: Array, intents: Array, rewards: Array | float = np.nan, first: int = 0
    ) -> Cohort:
        """From a row a patient. A logged reward stands under every arm, and the yardstick is 0."""
        (contexts, features), arms = self.seen(numbers), len(self._setting.arms)
        intents = np.ascontiguousarray(intents, np.int32)
        units = Units(
            contexts,
            intents.T,
            features.T,
            keys_of(intents),
            np.broadcast_to(rewards, (arms, len(contexts))),
            np.zeros(len(contexts), np.int32),
            self._no_scores,
            *no_extras(arms),
        )
        return Cohort(units, first, self._by_name(numbers, intents) if self._reads_by_name else {})

    def _by_name(self, numbers: Array, intents: Array) -> dict[str, list[Any]]:
        """A missing value is None."""
        setting, arms = self._setting, [*self._setting.arms, None]
        values = {
            setting.context[p].name: list(map(setting.context[p].value, numbers[:, p].tolist()))
            for p in self._named
        }
        for actor, codes in zip(setting.actors, intents.T.tolist(), strict=True):
            values[actor] = [arms[code] for code in codes]
        return values

    def contexts(self) -> pd.DataFrame:
        """A row for each context, with the variables' values or bins."""
        axes = {self._setting.context[p].name: [*self._values(p), None] for p in self._places}
        return combinations_table(axes)

    def _values(self, place: int) -> list[Any]:
        if place in self._cuts:
            return list(pd.IntervalIndex.from_breaks([-np.inf, *self._cuts[place], np.inf]))
        return self._setting.context[place].labels or []


def _finite(value: Any, what: str) -> float:
    if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
        raise ScmsimError(f"{what} must be a number, not {value!r}.")
    return float(value)


def require_moderate(value: Any, what: str) -> None:
    """For what is newly entered. A saved file opens whatever it holds, so that it can be mended."""
    if isinstance(value, Real) and abs(value) > _LARGEST:  # type: ignore[operator]
        raise ScmsimError(
            f"{what} must lie between -{_LARGEST:g} and {_LARGEST:g}, and {value!r} does not. "
            "Correct it, or use larger units."
        )
