"""A fixed policy, written in Python, as each row's chance of each arm."""

import inspect
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from scmsim.bandit import Agent
from scmsim.data.covariates import joint_codes
from scmsim.data.trial import Arms, Trial
from scmsim.errors import ScmsimError, error_text, listing
from scmsim.model.domain import Array
from scmsim.tables.columns import Column, key_of
from scmsim.tables.headers import folded


def chances_under(name: str, policy: Any, trial: Trial, context: Sequence[str]) -> Array:
    """[row, arm]. A function is called once for each distinct context."""
    if isinstance(policy, Agent):
        raise ScmsimError(f"{name!r} is an agent, which learns as it goes. Use replay_log for it.")
    arms = Arms.of(trial.arms)
    if not callable(policy):
        return np.tile(_chances(name, policy, arms, ""), (len(trial), 1))
    columns = {
        each: trial.origin.column(column) for each, column in _read_by(name, policy, context)
    }
    kind = joint_codes([np.zeros(len(trial), int), *(c.codes for c in columns.values())])
    examples = np.unique(kind, return_index=True)[1]
    values = {parameter: _values(column, examples) for parameter, column in columns.items()}
    found, known = np.empty((len(examples), len(trial.arms))), dict[Any, Array]()
    for place, row in enumerate(trial.origin.column(trial.origin.treatment).rows[examples]):
        arguments = {parameter: own[place] for parameter, own in values.items()}
        try:
            choice = policy(**arguments)
        except Exception as problem:
            text = (
                f"The policy {name!r} raised {error_text(problem)} on row {row}, with {arguments}."
            )
            if None in arguments.values():
                text += " An empty cell is passed as None."
            raise ScmsimError(text) from problem
        if (key := repr(choice)) not in known:
            known[key] = _chances(name, choice, arms, f" on row {row}")
        found[place] = known[key]
    return found[kind]


def _read_by(name: str, policy: Any, context: Sequence[str]) -> list[tuple[str, str]]:
    """Each parameter, and its column. One with a default need not be a column."""
    columns, pairs = {folded(column): column for column in context}, []
    for parameter in inspect.signature(policy).parameters.values():
        if folded(parameter.name) in columns:
            pairs.append((parameter.name, columns[folded(parameter.name)]))
        elif parameter.default is parameter.empty:
            raise ScmsimError(
                f"The policy {name!r} reads {parameter.name!r}, but context= lists "
                f"{listing(context)}. Add it, if it was known before the arm was chosen."
            )
    return pairs


def _values(column: Column, rows: Array) -> list[Any]:
    if not column.is_numeric:
        labels = [*column.labels.values, None]
        return [labels[code] for code in column.labels.codes[rows]]
    numbers = column.numbers()
    kind = float if np.nansum(numbers % 1) else int
    return [None if math.isnan(number) else kind(number) for number in numbers[rows].tolist()]


def _chances(name: str, choice: Any, arms: Arms, where: str) -> Array:
    chances = np.zeros(len(arms.values))
    shares = choice.items() if isinstance(choice, Mapping) else [(choice, 1.0)]
    for arm, share in shares:
        if not isinstance(share, Real) or not 0 <= float(share) <= 1:
            raise ScmsimError(
                f"The policy {name!r} gives {arm!r} the chance {share!r}{where}. Use 0 to 1."
            )
        if (place := arms.find(key_of(arm))) is not None:
            chances[place] += share
        elif share:
            raise ScmsimError(
                f"The policy {name!r} gives {arm!r}{where}, which the log never covers: its arms "
                f"are {listing(arms.values)}. Return one of them, or a dictionary of their chances."
            )
    if abs(chances.sum() - 1) > 1e-6:
        raise ScmsimError(
            f"The chances of the policy {name!r} sum to {chances.sum():g}{where}, and not to 1."
        )
    return chances
