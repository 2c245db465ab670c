"""What a study found."""

import os
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scmsim.errors import ScmsimError, require_known
from scmsim.model.domain import Array
from scmsim.play.units import OPTIMAL, REALIZED, REGRET
from scmsim.study.comparison import t_test
from scmsim.study.part import Part
from scmsim.study.record import Record, yardsticks_in_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results:
    """The results of `Study.run`.

    `regret` and `realized_regret` have a row a repetition and a column an agent. `curves` has a
    row for each agent and checkpoint. `notes` says what, if anything, had to be estimated.

    >>> from scmsim.scenarios import greedy_casino
    >>> results = greedy_casino.study().run()
    >>> bool(results.compare("Thompson", "Intent-specific")["low"] > 100)
    True
    >>> figure = results.plot("regret.png")
    >>> results.report("report.html")
    """

    def __init__(self, record: Record, whole: Part) -> None:
        self._record = record
        agents, checkpoints = record.agents, record.checkpoints
        finals, curves = whole.finals, whole.curves

        def by_agent(values: Array) -> pd.DataFrame:
            return pd.DataFrame(values.T, columns=agents).rename_axis(
                index="repetition", columns="agent"
            )

        self.regret = by_agent(finals[..., REGRET])
        self.realized_regret = by_agent(finals[..., REALIZED])
        self._optimal_rate = by_agent(finals[..., OPTIMAL] / checkpoints[-1])
        self.curves = pd.DataFrame(
            {
                "agent": np.repeat(agents, len(checkpoints)),
                "trial": np.tile(checkpoints, len(agents)),
                "regret": curves.mean[:, 0].ravel(),
                "stderr": curves.stderr[:, 0].ravel(),
                "optimal_rate": curves.mean[:, 1].ravel(),
                "optimal_stderr": curves.stderr[:, 1].ravel(),
            }
        )
        self.notes = list(record.notes)
        self._remarks = [*yardsticks_in_words([record]), *self.notes]

    def summary(self) -> pd.DataFrame:
        """Each agent's mean final regret of both kinds, and its share of optimal choices.

        `attrs["yardstick"]` names what regret is measured from. If that is estimated, the column
        `yardstick_error` says about how far regret may be off besides its `stderr`.
        """
        table = pd.DataFrame(
            {
                "regret": self.regret.mean(),
                "stderr": self.regret.sem(),
                "realized_regret": self.realized_regret.mean(),
                "realized_sd": self.realized_regret.std(),
                "optimal_rate": self._optimal_rate.mean(),
            }
        )
        table.attrs["yardstick"] = self._record.yardstick
        if (error := self._record.yardstick_error) != 0:
            table["yardstick_error"] = np.nan if error is None else error * self._record.horizon
        return table

    def compare(
        self, first: str, second: str, *, paired: bool = True, realized: bool = False
    ) -> pd.Series:
        """A t-test of `first`'s regret minus `second`'s, with a 95% interval from `low` to `high`.

        Forney and Bareinboim's two-sample test is `paired=False, realized=True`.
        """
        table = self.realized_regret if realized else self.regret
        for agent in (first, second):
            require_known(agent, list(table), "agent")
        if len(table) < 2:
            raise ScmsimError("A comparison needs at least 2 repetitions.")
        return t_test(table[first], table[second], paired)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Cumulative regret and the rate of optimal choices, with 95% confidence bands."""
        from scmsim.io.figures import saved
        from scmsim.study.plots import curves_picture

        return saved(curves_picture(self.curves, len(self.regret)), path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML file."""
        from scmsim.study.report import write_study_report

        write_study_report(
            path, (self._record, self.regret, self.curves), self.summary(), self._remarks
        )

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.3f}".format)
        return "\n".join([table, *self._remarks])
