"""What estimators achieved, with Monte Carlo errors (Morris, White and Crowther 2019)."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scmsim.errors import ScmsimError, require_known, warn
from scmsim.io.sections import Section, in_notebook, write_html
from scmsim.study.part import ESTIMATES, EstimatesPart
from scmsim.study.record import Record, label, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEASURES = ("bias", "sd", "rmse", "coverage", "power", "width", "failures")
PEHE = "pehe"


class EstimatorResults:
    """Of one study or of a sweep, whose tables have its `parameters` first.

    `estimates` has a row for each estimator and repetition, with the reason for any `failure`.
    `failures` has a row for each cell of a sweep that could not be run.
    """

    def __init__(
        self, cells: Sequence[tuple[Record, EstimatesPart | None]], warns: bool = True
    ) -> None:
        self.parameters = list(cells[0][0].parameters)
        self._cells = [(record, part) for record, part in cells if part]
        failed = [
            record.parameters | {"failure": record.error} for record, part in cells if not part
        ]
        self.failures = pd.DataFrame(failed, columns=[*self.parameters, "failure"])
        self.notes = [note for record, _ in self._cells for note in record.notes]
        self._keys = ["estimator", "estimand"] if "estimand" in self.estimates else ["estimator"]
        for (name, *estimand), rows in self.estimates.groupby(self._keys, sort=False):
            if len(failed_rows := rows[rows["failure"] != ""]):
                first = failed_rows.iloc[0]
                self.notes.append(
                    f"{name!r} failed{''.join(f' for {each!r}' for each in estimand)} in "
                    f"{len(failed_rows):,} of {len(rows):,} repetitions, which "
                    f"its other figures leave out. In repetition {first['repetition']}: "
                    f"{first['failure']}"
                )
                if warns and len(failed_rows) == len(rows):
                    warn(self.notes[-1])

    @cached_property
    def estimates(self) -> pd.DataFrame:
        tables = []
        for record, part in self._cells:
            names = pd.DataFrame(_names(record))
            keys = {key: np.repeat(column.to_numpy(), len(part)) for key, column in names.items()}
            keys["repetition"] = np.tile(range(len(part)), len(record.agents))
            values = dict(zip(ESTIMATES, part.finals.reshape(-1, 3).T, strict=True))
            if part.truths is not None:
                values["truth"] = part.truths[..., 0].ravel()
            tables.append(
                pd.DataFrame(record.parameters | keys | values | {"failure": part.failures.ravel()})
            )
        return pd.concat(tables, ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """By estimator, each measure and its `_stderr`. `failures` is a share of repetitions.

        Individual effects have `pehe` in place of the measures of a number.
        """
        rows = [
            record.parameters | names | _row(record, part, place)
            for record, part in self._cells
            for place, names in enumerate(_names(record))
        ]
        return pd.DataFrame(rows) if self.parameters else pd.DataFrame(rows).set_index(self._keys)

    def cell(self, **parameters: Any) -> "EstimatorResults":
        """The results of the one cell that has these values."""
        for name in parameters:
            require_known(name, self.parameters, "parameter")
        found = [
            pair for pair in self._cells if plain(parameters).items() <= pair[0].parameters.items()
        ]
        if len(found) != 1:
            raise ScmsimError(
                f"{len(found)} cells have {label(parameters)}, and not one. See summary()."
            )
        return EstimatorResults([(replace(found[0][0], parameters={}), found[0][1])], warns=False)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Bias, RMSE, coverage and power, each with its 95% Monte Carlo interval."""
        from scmsim.io.figures import saved
        from scmsim.study.plots import estimators_picture

        rows = [*self.parameters, *self._keys[1:]]
        return saved(estimators_picture(self.summary().reset_index(), rows), path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML file."""
        write_html(path, "A study of estimators", ["A study of estimators"], self._sections())

    def _repr_html_(self) -> str:
        return in_notebook([], self._sections())

    def _sections(self) -> list[Section]:
        each = Section("Each estimator", [_CAPTION, *self.notes], self._shown(), self.plot())  # type: ignore[arg-type]
        failed = (
            [] if self.failures.empty else [Section("Cells without results", table=self.failures)]
        )
        return [*failed, each]

    def _shown(self) -> pd.DataFrame:
        table = self.summary().reset_index()
        shown = [name for name in (*MEASURES, PEHE) if name in table]
        for name in shown:
            pairs = zip(table[name], table[f"{name}_stderr"], strict=True)
            table[name] = [
                "-" if np.isnan(value) else f"{value:.3g} ({error:.1g})" for value, error in pairs
            ]
        return table[[*self.parameters, *self._keys, *shown]]

    def __repr__(self) -> str:
        failed = [] if self.failures.empty else [f"Failed:\n{self.failures}"]
        return "\n".join(
            [self._shown().to_string(index=False, max_rows=60), _CAPTION, *self.notes, *failed]
        )


_CAPTION = "Monte Carlo errors are in brackets."


def _names(record: Record) -> list[dict[str, str]]:
    pairs = record.estimands or [[name, ""] for name in record.agents]
    return [{"estimator": name} | ({"estimand": key} if key else {}) for name, key, *_ in pairs]


def _row(record: Record, part: EstimatesPart, place: int) -> dict[str, float]:
    found, known = part.finals[place], dict[str, Any](record.estimand)
    if record.estimands and record.estimands[place][2]:
        scores, (failed, its_error) = pd.Series(found[:, 0]), _share(np.isnan(found[:, 0]))
        own = {PEHE: scores.mean(), "pehe_stderr": scores.sem()}
        return own | {
            "failures": failed,
            "failures_stderr": its_error,
            "repetitions_run": len(found),
        }
    if part.truths is not None:
        # Sampled truths may share their noise, so their errors need not average out.
        known |= {"truth": part.truths[place, :, 0], "stderr": part.truths[place, :, 1].mean()}
    return _measures(*found.T, **known)


def _measures(
    estimate: Any, low: Any, high: Any, truth: Any, stderr: float, null: float
) -> dict[str, float]:
    """`stderr` is that of a sampled truth, and is part of those of the bias and the RMSE."""
    failed, bounded = np.isnan(estimate), ~np.isnan(low)
    errors, low, high = pd.Series((estimate - truth)[~failed]), low[bounded], high[bounded]
    truth = np.broadcast_to(truth, bounded.shape)[bounded]
    bias, sd, rmse = errors.mean(), errors.std(), np.sqrt((errors**2).mean())
    with np.errstate(all="ignore"):
        found = {
            "bias": (bias, np.hypot(errors.sem(), stderr)),
            "sd": (sd, ((errors - bias) ** 2).sem() / np.float64(2 * sd)),
            "rmse": (rmse, np.hypot((errors**2).sem() / 2, bias * stderr) / rmse),
            "coverage": _share((low <= truth) & (truth <= high)),
            "power": _share((null < low) | (high < null)),
            "width": (pd.Series(high - low).mean(), pd.Series(high - low).sem()),
            "failures": _share(failed),
        }
    columns = {
        name + end: float(value)
        for name in MEASURES
        for end, value in zip(("", "_stderr"), found[name], strict=True)
    }
    return columns | {"repetitions_run": len(estimate)}


def _share(events: Any) -> tuple[float, float]:
    """An event that never or always happened counts as having been otherwise once."""
    if not len(events):
        return np.nan, np.nan
    share = events.mean()
    return share, max(
        np.sqrt(share * (1 - share) / len(events)), 1 / len(events) * (share % 1 == 0)
    )
