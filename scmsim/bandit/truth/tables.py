"""Tables 1(b), 2 and 3 of Forney and Bareinboim 2019, for any bandit."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.truth.policy_values import policy_node
from scmsim.engine.nodes import Node, recoded
from scmsim.errors import ScmsimError, listing
from scmsim.inference.conditions import Conditions
from scmsim.inference.rare_rows import with_rare_rows
from scmsim.inference.sampling.tail_sampling import OutOfReachError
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
    solver = Solver(sample_if_costly=True)
    ask = partial(solver.each_mean, outcome.rewards, seen)
    try:
        answers = with_rare_rows(solver, ask(Conditions()), ask, seen, Conditions())
    except OutOfReachError:
        raise ScmsimError(
            f"Some intents of {listing(node.name for node in seen)} are too rare for a sample to "
            "give their means. Ask the world's table() for the rows that you need, with a larger n."
        ) from None
    levels: list[Any] = [bandit.arms.values] * (len(seen) + 1)
    index = pd.MultiIndex.from_product(levels, names=[*names, "arm"])
    mean, stderr = np.transpose([(each.mean[0], each.stderr[0]) for each in answers], (1, 2, 0))
    columns = {"mean": outcome.offset + outcome.sign * mean.ravel(), "stderr": stderr.ravel()}
    table = pd.DataFrame(columns, index if seen else index.get_level_values(0))
    return table[np.column_stack([each.mass > 0 for each in answers]).ravel()]
