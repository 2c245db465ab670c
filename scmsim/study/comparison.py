"""Student's test between two agents' regrets."""

import numpy as np
import pandas as pd

from scmsim.data.intervals import p_value_of, student


def t_test(one: pd.Series, other: pd.Series, paired: bool) -> pd.Series:
    difference = (one - other).mean()
    stderr = (one - other).sem() if paired else np.hypot(one.sem(), other.sem())
    df = (len(one) - 1) * (1 if paired else 2)
    with np.errstate(divide="ignore"):
        t = np.divide(difference, stderr) if difference else 0.0
    margin = float(student(df) * stderr)
    figures = {"difference": difference, "stderr": stderr}
    figures |= {"low": difference - margin, "high": difference + margin}
    figures |= {"t": t, "df": df, "p_value": float(p_value_of(t, 1, df))}
    return pd.Series(figures, name=f"{one.name} - {other.name}")
