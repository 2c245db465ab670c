"""The audit of a real trial, with certificates and attacks on its decisions."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Unpack

from scmsim.auditing.audit import Audit, audited
from scmsim.auditing.measurement import Errors
from scmsim.data.request import DesignArguments, Names, Request, takes_design
from scmsim.errors import MissingExtraError, needing_extra
from scmsim.tables.sheet import Data

from .certificates import verdicts


@takes_design
def audit(
    data: Data,
    *,
    treatment: str,
    outcome: str,
    arms: Sequence[Any] | None = None,
    reference: Any = None,
    subgroups: Names = (),
    errors: Errors | None = None,
    threshold: float | None = None,
    cost_of_treating: float | None = None,
    cost_of_not_treating: float | None = None,
    model: Literal["sparse", "paper"] = "sparse",
    seed: int = 0,
    progress: bool = True,
    **design: Unpack[DesignArguments],
) -> Audit:
    """Audit a trial, given as a DataFrame or a file.

    Its design is named by `strata`, `periods`, `cluster`, `patient`, `propensity` (the chance of
    the arm that a row got) or, if it is observational, `confounders` and `trim`. `weights` counts
    patients. With `time` the outcome marks an `event` or a `censored` time, follow-up begins at
    `entry`, and risks are those by `at`. `missing` lists codes such as 999. An empty list says that
    there is no such column. A table that leaves its design open is refused, with the questions.

    `subgroups` are prespecified. The search for who benefits needs the `features` that were
    recorded before treatment, or else the columns to `exclude`. Its decisions need `good`. A
    patient is treated if their effect is above `threshold`: 0, or the cost of treating over that
    of not treating someone whom it would help.

    >>> import numpy as np, pandas as pd
    >>> generator = np.random.default_rng(0)
    >>> table = pd.DataFrame({"age": generator.integers(30, 90, 600), "rx": np.arange(600) % 2})
    >>> table["score"] = generator.normal(3 * table["rx"] * (table["age"] > 60))
    >>> found = audit(table, treatment="rx", outcome="score", good="higher", features=["age"])
    >>> found.variation_p_value < 0.001
    True
    >>> found.write_patients("patients.csv")
    >>> found.write_starting_errors("errors.csv")
    """
    arguments = dict(locals())
    arguments |= arguments.pop("design")
    request, caveats = Request.of(treatment, outcome, design, arms=arms, reference=reference), []
    try:
        with needing_extra("nets"):
            __import__("torch")
    except MissingExtraError as missing:
        caveats = [f"No patient is flagged, because no attack was made. {missing}"]
    return audited(arguments, request, partial(verdicts, attacks=not caveats), caveats)
