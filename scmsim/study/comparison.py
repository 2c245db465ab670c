"""Student's test between two agents' regrets."""

import numpy as np
import pandas as pd
import scipy


def t_test(one: pd.Series, other: pd.Series, paired: bool) -> pd.Series:
    difference = (one - other).mean()
    stderr = (one - other).sem() if paired else np.hypot(one.sem(), other.sem())
    df = (len(one) - 1) * (1 if paired else 2)
    with np.errstate(divide="ignore"):
        t = np.divide(difference, stderr) if difference else 0.0
    margin = scipy.special.stdtrit(df, 0.975) * stderr
    return pd.Series(
        {
            "difference": difference,
            "stderr": stderr,
            "low": difference - margin,
            "high": difference + margin,
            "t": t,
            "df": df,
            "p_value": 2 * scipy.special.stdtr(df, -abs(t)),
        },
        name=f"{one.name} - {other.name}",
    )
