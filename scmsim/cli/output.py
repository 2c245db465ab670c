"""What the commands print."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd


def print_table(title: str, table: pd.DataFrame, index: bool = True) -> None:
    text = table.to_string(float_format=_number, na_rep="-", index=index, index_names=False)
    print(f"{title}\n{text}\n")


def print_json(document: Any) -> None:
    print(json.dumps(_plain(document), indent=2, allow_nan=False))


def _number(value: float) -> str:
    if abs(value) >= 10:
        return f"{value:.2f}"
    if abs(value) >= 0.1 or value == 0:
        return f"{value:.3f}"
    return f"{value:.4f}" if abs(value) >= 0.0002 else f"{value:.1e}"


def _plain(item: Any) -> Any:
    """JSON has no NaN, so an unknown number is null."""
    if isinstance(item, pd.DataFrame):
        item = item.to_dict("index")
    if isinstance(item, dict):
        return {str(key): _plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_plain(value) for value in item]
    if isinstance(item, np.generic):
        item = item.item()
    return None if isinstance(item, float) and not math.isfinite(item) else item
