"""What a user says of a trial's table: its columns' roles, and how the arms were assigned."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypedDict, TypeVar

from scmsim.data.names import names_a_place
from scmsim.errors import ScmsimError, UnknownSettingError, name_list, require_one_name, suggestion

Names = str | Iterable[str]
#: One code or several for the outcome, or else the codes of each named column.
Codes = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])


class DesignArguments(TypedDict, total=False):
    """The keywords by which every analysis is told what its table is."""

    good: Any
    strata: Names
    cluster: str | None
    patient: str | None
    propensity: str | None
    confounders: Names
    time: str | None
    at: float | None
    event: Any
    missing: Codes
    exclude: Names
    decimal: str | None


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
    cluster: str | None = None
    patient: tuple[str, ...] = ()
    propensity: str | None = None
    confounders: tuple[str, ...] = ()
    time: str | None = None
    at: float | None = None
    event: Any = None
    missing: Mapping[str, list[Any]] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    decimal: str | None = None

    @classmethod
    def of(cls, treatment: str, outcome: str, design: Mapping[str, Any], **own: Any) -> "Request":
        """`own` are the arguments that only some analyses take."""
        known = DesignArguments.__annotations__
        if unknown := design.keys() - known.keys():
            name = min(unknown)
            raise UnknownSettingError(f"There is no argument {name}=. {suggestion(name, known)}")
        roles: dict[str, Any] = {"treatment": treatment, "outcome": outcome}
        given = {name: v for name, v in {**roles, **design, **own}.items() if v is not None}
        for role in ("treatment", "outcome", "cluster", "patient", "propensity", "time"):
            require_one_name(given.get(role), f"column as {role}=")
        for role in ("strata", "patient", "confounders", "exclude"):
            given[role] = name_list(given.get(role, ()), role)
        at, codes = given.get("at"), given.get("missing", {})
        meaning = "at= is a time above 0, in the units of the column that time= names."
        if at is not None and "time" not in given:
            raise ScmsimError(f"{meaning} It is {at!r}, and there is no time=.")
        if at is not None and not (isinstance(at, Real) and 0 < float(at) < math.inf):
            raise ScmsimError(f"{meaning} It is {at!r}.")
        by_column = codes if isinstance(codes, Mapping) else {outcome: codes}
        given["missing"] = {name: several(each) for name, each in by_column.items()}
        return cls(**given | roles)

    @property
    def design_columns(self) -> list[str]:
        """Those that say how a row was assigned or followed, and so are no features."""
        single = (self.cluster, self.propensity, self.time)
        return [*self.patient, *(name for name in single if name is not None)]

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
