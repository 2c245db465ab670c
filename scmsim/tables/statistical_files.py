"""The files of Stata, SPSS and SAS."""

import codecs
from pathlib import Path
from typing import Any

import pandas as pd

from scmsim.errors import ScmsimError
from scmsim.tables.decoding import NAME_THE_ENCODING

#: The function of pyreadstat for each ending.
READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
#: iconv's spelling, where it is not Python's with hyphens.
_ICONV = {"mac-roman": "macintosh", "utf-8-sig": "utf-8"}


def read_statistical(
    path: Path, encoding: str | None
) -> tuple[pd.DataFrame, dict[str, dict[Any, str]]]:
    """The codes, and the value labels of each column that has any."""
    import pyreadstat

    reader, options = READERS[path.suffix.lower()], {}
    if encoding is not None:
        if reader == "read_por":
            raise ScmsimError("A portable file has its own characters. Leave out encoding=.")
        name = codecs.lookup(encoding).name
        options["encoding"] = _ICONV.get(name, name.replace("_", "-")).upper()
    try:
        frame, about = getattr(pyreadstat, reader)(str(path), **options)
    except pyreadstat.ReadstatError as problem:
        if "encoding" in str(problem) or "character set" in str(problem):
            raise ScmsimError(f"{problem}. {NAME_THE_ENCODING}.") from None
        raise
    # pyreadstat widens Stata's floats, which hides that 99.90000153 was typed as 99.9.
    short = [
        name
        for name, kind in about.readstat_variable_types.items()
        if kind == "float" and frame[name].dtype == float
    ]
    return frame.astype(dict.fromkeys(short, "float32")), about.variable_value_labels
