"""Numbers and intervals for people to read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

# Smaller p-values are shown as a bound, since they may have underflowed to 0.
SMALLEST_P = 1e-15


@dataclass(frozen=True)
class Scale:
    """Rates are shown as percentages, and amounts to a hundredth of their spread."""

    percent: bool = True
    digits: int = 1

    @classmethod
    def of_amounts(cls, values: Any) -> "Scale":
        return cls(False, max(0, 2 - math.floor(math.log10(values.std() or 1))))

    def number(self, value: float, signed: bool = False) -> str:
        if math.isnan(value):
            return "-"
        sign = "+" if signed else ""
        text = f"{value * (100 if self.percent else 1):{sign}z.{self.digits}f}"
        return f"{text}%" if self.percent and not signed else text

    def interval(self, estimate: float, low: float, high: float, signed: bool = False) -> str:
        """A difference is signed, and between rates it is in percentage points."""
        text = self.number(estimate, signed)
        ends = (self.number(end, signed).rstrip("%") for end in (low, high))
        return text if math.isnan(low) else f"{text} ({' to '.join(ends)})"

    def heading(self, of_difference: str) -> str:
        return f"{of_difference}, in points" if self.percent else of_difference

    def intervals(self, table: pd.DataFrame, signed: bool = False) -> list[str]:
        return [self.interval(a, b, c, signed) for a, b, c in table.to_numpy(float)]

    def gain(self, estimate: float, low: float, high: float) -> str:
        unit = " percentage points" if self.percent else ""
        ends = " to ".join(self.number(end, True) for end in (low, high))
        return f"{self.number(estimate, True)}{unit} (95% interval {ends})"


def p_value_text(p_value: float) -> str:
    return f"p < {SMALLEST_P:g}" if p_value < SMALLEST_P else f"p = {p_value:.2g}"


def left_out_text(left_out: Mapping[str, int]) -> str:
    reasons = "; ".join(f"{count:,} ({reason})" for reason, count in left_out.items())
    return f"Rows left out: {reasons or 'none'}."
