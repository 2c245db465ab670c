"""What a user says of a trial's table: its columns' roles, and how the arms were assigned."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from scmsim.data.names import names_a_place
from scmsim.errors import ScmsimError, name_list, require_one_name

Names = str | Iterable[str]
#: One code or several for the outcome, or else the codes of each named column.
Codes = Any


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

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Request":
        """From the arguments of a public function, which may have others too."""
        names = [each.name for each in fields(cls)]
        given = {name: arguments[name] for name in names if arguments.get(name) is not None}
        for role in ("treatment", "outcome", "cluster", "patient", "propensity", "time"):
            require_one_name(given.get(role), f"column as {role}=")
        for role in ("strata", "patient", "confounders", "exclude"):
            given[role] = name_list(given.get(role, ()), role)
        at, codes = given.get("at"), given.get("missing", {})
        if at is not None and not (
            "time" in given and isinstance(at, Real) and 0 < float(at) < math.inf
        ):
            raise ScmsimError(
                f"at= is a time above 0, in the units of the column that time= names. It is {at!r}"
                + ", and there is no time=" * ("time" not in given)
                + "."
            )
        by_column = codes if isinstance(codes, Mapping) else {arguments["outcome"]: codes}
        given["missing"] = {name: several(each) for name, each in by_column.items()}
        return cls(**given | {role: arguments[role] for role in ("treatment", "outcome")})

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
