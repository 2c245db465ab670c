"""The setting of a recommender that starts from no trial."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from scmsim.bandit.arms import MOST_ARMS
from scmsim.bandit.bandit import MOST_ACTORS
from scmsim.bandit.outcome import checked_bounds
from scmsim.errors import ScmsimError, listing, name_list
from scmsim.live.setting import Labels, Setting, Variable
from scmsim.model.domain import declared_domain
from scmsim.tables.sheet import read_table


def declared_setting(
    arms: Any, actors: Iterable[str], context: Any, outcomes: Any, good: Any, bounds: Any
) -> Setting:
    values = Labels(declared_domain(arms, "arms").values, "arm").values
    names = name_list(actors, "actors")
    if not 2 <= len(values) <= MOST_ARMS or len(names) > MOST_ACTORS:
        raise ScmsimError(f"There must be 2 to {MOST_ARMS} arms and at most {MOST_ACTORS} actors.")
    if context is not None and not isinstance(context, Mapping | pd.DataFrame):
        raise ScmsimError(
            "context= maps each variable to its labels or to typical numbers, as in "
            "{'sex': ['f', 'm'], 'age': range(18, 91)}."
        )
    variables = [_variable(name, v) for name, v in ({} if context is None else context).items()]
    if outcomes is None and good in ("higher", "lower"):
        return Setting(
            values, list(names), variables, None, good == "lower", checked_bounds(bounds)
        )
    labels = Labels(
        declared_domain([0, 1] if outcomes is None else outcomes, "outcomes").values, "outcome"
    )
    if len(labels.values) < 2 or (good is None and outcomes is not None) or bounds is not None:
        raise ScmsimError(
            f"Name the good one of at least two outcomes ({listing(labels.values)}) with good=. "
            "For an amount, give good='higher' or 'lower', and any bounds=."
        )
    try:
        first = labels.values.pop(labels.code(1 if good is None else good))
    except ScmsimError as problem:
        raise ScmsimError(f"good={problem} List them with outcomes=.") from None
    return Setting(values, list(names), variables, [first, *labels.values])


def _variable(name: Any, values: Any) -> Variable:
    if not isinstance(name, str) or isinstance(values, str) or not isinstance(values, Iterable):
        raise ScmsimError(f"The context variable {name!r} needs a list of values, not {values!r}.")
    return Variable.of(read_table(pd.DataFrame({name: list(values)})).column(name))[0]
