"""Definition 4.5's experimental, observational, counterfactual and class-specific effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.scores import GroupEffects, Scores
from scmsim.data.trial import Trial
from scmsim.intents.classes import Grouping
from scmsim.model.domain import Array

MOST_GROUPS_LISTED = 4096
KINDS = ("experimental", "observational", "counterfactual", "class")


def effects_table(trial: Trial, grouping: Grouping) -> pd.DataFrame:
    """A row for each arm within each group of patients. Differences are from the first arm."""
    arms, scores = len(trial.arms), Scores(trial, trial.outcomes.values)
    parts = [_by_arm(trial, scores.by(), [None], "experimental", None)]
    followed = np.eye(arms, dtype=bool).ravel()
    for actor, intents in zip(trial.actors, trial.intents.T, strict=True):
        kinds = np.where(followed, "observational", "counterfactual")
        parts.append(_by_arm(trial, scores.by(intents, arms), trial.arms, kinds, actor))
    group, configurations = listed_groups(grouping)
    by_class = scores.by(group, len(configurations))
    parts.append(_by_arm(trial, by_class, named_groups(trial, configurations), "class", None))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    # Left to itself, pandas would turn None among names into NaN.
    table = pd.DataFrame(
        {
            name: pd.Series(c, dtype=object if c.dtype == object else None)
            for name, c in columns.items()
        }
    )
    # An intent that nobody had is no group. An arm that nobody in a group got is worth showing.
    table = table[table["n"].to_numpy().reshape(-1, arms).any(axis=1).repeat(arms)]
    order = table["kind"].map(KINDS.index).argsort(kind="stable")
    return table.iloc[order].reset_index(drop=True)


def listed_groups(grouping: Grouping) -> tuple[Array, Array]:
    """As `grouping.groups`, but only the most common. The other patients have the group -1."""
    group, configurations = grouping.groups
    if len(configurations) <= MOST_GROUPS_LISTED:
        return group, configurations
    common = np.sort(np.argsort(-np.bincount(group), kind="stable")[:MOST_GROUPS_LISTED])
    place = np.full(len(configurations), -1)
    place[common] = np.arange(len(common))
    return place[group], configurations[common]


def named_groups(trial: Trial, configurations: Array) -> list[tuple[Any, ...]]:
    names = [*trial.arms, None]
    return [tuple(names[arm] for arm in row) for row in configurations.tolist()]


def _by_arm(
    trial: Trial, found: GroupEffects, intents: Sequence[Any], kind: Any, actor: str | None
) -> dict[str, Array]:
    return {
        "kind": np.broadcast_to(kind, found.n.size),
        "actor": np.full(found.n.size, actor, object),
        "intent": np.fromiter(intents, object).repeat(len(trial.arms)),
        "arm": np.array(trial.arms * len(intents), object),
        **{name: values.ravel() for name, values in found._asdict().items()},
    }
