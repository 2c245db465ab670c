"""An agent's posteriors in the user's terms."""

from collections.abc import Sequence
from typing import Any

import pandas as pd


def named_posteriors(
    posteriors: Any, contexts: pd.DataFrame, arms: Sequence[Any], sign: float, offset: float
) -> pd.DataFrame:
    """From numbered contexts and arms, and rewards, to values and the outcome's own scale."""
    rows, values = pd.DataFrame(posteriors), pd.Series(arms, dtype=object)
    intents = [
        rows[name].map(values).infer_objects().rename(name.removeprefix("intent of "))
        for name in rows
        if name.startswith("intent of ")
    ]
    estimates = {
        "arm": rows["arm"].map(values).infer_objects(),
        "n": rows["n"].astype(int),
        "mean": offset + sign * rows["mean"],
        "sd": rows["sd"],
    }
    seen = contexts.iloc[rows["context"]].reset_index(drop=True)
    return pd.concat([seen, *intents, pd.DataFrame(estimates)], axis=1)
