"""What a user says of a trial's table: its columns' roles, and how the arms were assigned."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal, TypedDict, TypeVar

from scmsim.data.names import names_a_place
from scmsim.errors import (
    ScmsimError,
    UnknownSettingError,
    name_list,
    require_one_name,
    suggestion,
    whole_number,
)

Names = str | Iterable[str]
#: One code or several for the outcome, or else the codes of each named column.
Codes = Any
_ONE_COLUMN = ("cluster", "propensity", "weights", "time", "entry")
_MOST_PERIODS = 10_000
_Function = TypeVar("_Function", bound=Callable[..., Any])


class DesignArguments(TypedDict, total=False):
    """The keywords by which every analysis is told what its table is."""

    good: Any
    strata: Names | None
    periods: int | None
    cluster: Names | None
    patient: Names | None
    propensity: Names | None
    confounders: Names | None
    trim: float | None
    weights: Names | None
    time: Names | None
    entry: Names | None
    at: float | None
    event: Any
    censored: Any
    missing: Codes
    dropout: Literal["random"] | None
    features: Names | None
    exclude: Names | None
    decimal: str | None
    encoding: str | None


def takes_design(function: _Function) -> _Function:
    """Shows each keyword of its `**design` in `help()` and the reference."""
    signature, kinds = inspect.signature(function), DesignArguments.__annotations__
    *own, _ = signature.parameters.values()
    only = inspect.Parameter.KEYWORD_ONLY
    more = [inspect.Parameter(name, only, default=None, annotation=kinds[name]) for name in kinds]
    function.__signature__ = signature.replace(parameters=[*own, *more])  # type: ignore[attr-defined]
    return function


@dataclass(frozen=True)
class Request:
    """`patient` has several columns only where a doubt tries rows that are alike as one patient."""

    treatment: str
    outcome: str
    good: Any = None
    arms: Any = None
    reference: Any = None
    strata: tuple[str, ...] = ()
    periods: int | None = None
    cluster: str | None = None
    patient: tuple[str, ...] = ()
    propensity: str | None = None
    confounders: tuple[str, ...] = ()
    trim: float | None = None
    weights: str | None = None
    time: str | None = None
    entry: str | None = None
    at: float | None = None
    event: Any = None
    censored: Any = None
    missing: Mapping[str, list[Any]] = field(default_factory=dict)
    dropout: str | None = None
    features: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    decimal: str | None = None
    encoding: str | None = None
    #: The arguments that the user gave. An empty list says that there is no such column.
    stated: frozenset[str] = frozenset()
    #: The analysis's own columns: those that it takes to precede treatment, and actors' intents.
    context: tuple[str, ...] = ()
    actors: tuple[str, ...] = ()
    #: The columns that outcomes are missing or censored by.
    lost_by: tuple[str, ...] = ()
    #: The place of the arm whose chance `propensity` holds in every row, if not each row's own.
    chance_of: int | None = None

    @classmethod
    def of(cls, treatment: str, outcome: str, design: Mapping[str, Any], **own: Any) -> "Request":
        """`own` are the fields that only some analyses set."""
        known = DesignArguments.__annotations__
        if unknown := design.keys() - known.keys():
            name = min(unknown)
            raise UnknownSettingError(f"There is no argument {name}=. {suggestion(name, known)}")
        given = {name: value for name, value in {**design, **own}.items() if value is not None}
        given |= {"stated": frozenset(given), "treatment": treatment, "outcome": outcome}
        for role in ("treatment", "outcome", *_ONE_COLUMN, "patient"):
            require_one_name(given.get(role), f"column as {role}=")
        for role in _ONE_COLUMN:
            given[role] = next(iter(name_list(given.get(role, ()), role)), None)
        for role in ("strata", "patient", "confounders", "features", "exclude"):
            given[role] = name_list(given.get(role, ()), role)
        codes = given.get("missing", {})
        by_column = codes if isinstance(codes, Mapping) else {outcome: codes}
        given["missing"] = {name: several(each) for name, each in by_column.items()}
        if "periods" in given:
            given["periods"] = whole_number(given["periods"], "periods", most=_MOST_PERIODS)
        request = cls(**given)
        request._check()
        return request

    def _check(self) -> None:
        meaning = "at= is a time above 0, in the units of the column that time= names."
        if self.at is not None and self.time is None:
            raise ScmsimError(f"{meaning} It is {self.at!r}, and there is no time=.")
        if self.at is not None and not (isinstance(self.at, Real) and 0 < self.at < math.inf):
            raise ScmsimError(f"{meaning} It is {self.at!r}.")
        if self.time is None and (self.entry is not None or self.censored is not None):
            raise ScmsimError("entry= and censored= describe follow-up. Name its end with time=.")
        is_share = isinstance(self.trim, Real) and 0 < self.trim < 0.5
        if self.trim is not None and not (is_share and self.confounders):
            raise ScmsimError(
                "trim= is a chance between 0 and 0.5, such as 0.05, and needs confounders=."
            )
        if self.dropout not in (None, "random"):
            raise ScmsimError(f"dropout= can only be 'random', and is {self.dropout!r}.")

    @property
    def design_columns(self) -> list[str]:
        """Those that say how a row was assigned or followed, and so are no features."""
        return [*self.patient, *filter(None, (getattr(self, role) for role in _ONE_COLUMN))]

    @property
    def baseline(self) -> tuple[str, ...]:
        """The columns that the user named as recorded before treatment."""
        return tuple(
            dict.fromkeys([*self.strata, *self.confounders, *self.features, *self.context])
        )

    @property
    def vouches_for_the_rest(self) -> bool:
        """Whether every column that is not excluded was recorded before treatment."""
        return "exclude" in self.stated and "features" not in self.stated

    @property
    def places(self) -> list[str]:
        """Clusters and sites, each of which may number its patients from 1."""
        return [*filter(None, [self.cluster]), *filter(names_a_place, self.strata)]

    @property
    def columns(self) -> list[str]:
        return [self.treatment, self.outcome, *self.design_columns, *self.strata, *self.confounders]


def several(values: Any) -> list[Any]:
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
