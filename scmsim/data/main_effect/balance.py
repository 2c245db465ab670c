"""How far the arms of an observational table overlap, and how well weighting balances them."""

import numpy as np
import pandas as pd

from scmsim.data.trial import Trial

#: A row whose chance of some arm is below this has few like it to be compared with.
RARE = 0.02


def overlap_table(trial: Trial) -> pd.DataFrame:
    """For each arm, its rows' chances of it, and how many rows its weights are worth."""
    rows = pd.DataFrame({"chance": trial.chance, "weight": 1 / trial.chance}).groupby(trial.arm)
    table = rows["chance"].agg(["min", "median", "max"]).add_suffix("_chance")
    table["effective_n"] = rows["weight"].agg(
        lambda weights: weights.sum() ** 2 / (weights**2).sum()
    )
    return table.set_axis(pd.Index(trial.arms, name="arm"))


def balance_table(trial: Trial) -> pd.DataFrame:
    """Each term's largest standardised difference from the reference, unweighted and weighted."""
    terms = trial.design.terms
    assert terms is not None
    spread = np.sqrt(terms.groupby(trial.arm).var().mean()).replace(0, np.nan)
    table = pd.DataFrame(index=terms.columns.rename("term"))
    for name, weight in (("before", np.ones(len(trial))), ("after", 1 / trial.chance)):
        sums = terms.mul(weight, axis=0).groupby(trial.arm).sum()
        means = sums.div(np.bincount(trial.arm, weight), axis=0)
        table[name] = (means - means.iloc[0]).abs().max() / spread
    return table
