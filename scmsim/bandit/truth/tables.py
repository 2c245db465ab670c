"""Tables 1(b), 2 and 3 of Forney and Bareinboim 2019, for any bandit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.truth.policy_values import policy_node
from scmsim.engine.nodes import Node, recoded
from scmsim.errors import ScmsimError
from scmsim.inference.conditions import Conditions
from scmsim.inference.solver import Solver


def table_of_means(bandit: BanditNodes, kind: str, classes: list[list[str]]) -> pd.DataFrame:
    if kind != "observational" and not bandit.actors:
        raise ScmsimError(f"A table of {kind} means needs actors. Give the bandit intents=.")
    if kind == "class":
        firsts, no_arm = [members[0] for members in classes], "A policy names {!r}, no arm.".format
        seen = [recoded(policy_node(bandit.world, name), bandit.arms, no_arm) for name in firsts]
        return _means(bandit, seen, firsts)
    each = {actor: _means(bandit, [node], ["intent"]) for actor, node in bandit.actors.items()}
    if kind == "counterfactual":
        return pd.concat(each, names=["actor"])
    tables = {"(randomised)": _means(bandit, [], [])}
    for actor, table in each.items():
        tables[actor] = table[[intent == arm for intent, arm in table.index]].droplevel("intent")
    return pd.concat(tables, names=["actor"])


def _means(bandit: BanditNodes, seen: Sequence[Node], names: list[str]) -> pd.DataFrame:
    outcome = bandit.outcome
    answer = Solver(sample_if_costly=True).means(outcome.rewards, seen, Conditions())
    levels: list[Any] = [bandit.arms.values] * (len(seen) + 1)
    index = pd.MultiIndex.from_product(levels, names=[*names, "arm"])
    mean = outcome.offset + outcome.sign * answer.mean
    columns = {"mean": mean.T.ravel(), "stderr": answer.stderr.T.ravel()}
    table = pd.DataFrame(columns, index if seen else index.get_level_values(0))
    return table[np.repeat(answer.mass > 0, bandit.arms.size)]
