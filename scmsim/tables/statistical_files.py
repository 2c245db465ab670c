"""The files of Stata, SPSS and SAS."""

from pathlib import Path
from typing import Any

import pandas as pd

#: The function of pyreadstat for each ending.
READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_statistical(path: Path) -> tuple[pd.DataFrame, dict[str, dict[Any, str]]]:
    """The codes, and the value labels of each column that has one for every code.

    A column with only some labels, as on the ends of a scale, holds amounts.
    """
    import pyreadstat

    frame, about = getattr(pyreadstat, READERS[path.suffix.lower()])(str(path))
    labels = {
        name: named
        for name, named in about.variable_value_labels.items()
        if frame[name].dropna().isin(list(named)).all()
    }
    return frame, labels
