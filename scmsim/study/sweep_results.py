"""What a sweep found, as long tables whose first columns are its parameters."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import pandas as pd

from scmsim.bandit.stopping import HORIZON
from scmsim.errors import ScmsimError, require_known
from scmsim.io.sections import Section, in_notebook
from scmsim.study.part import Part
from scmsim.study.record import Record, label, plain, yardsticks_in_words
from scmsim.study.results import Results, without_reasons

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN = 60


class SweepResults:
    """The results of `Sweep.run`. `failures` has a row for each cell that has none."""

    def __init__(
        self, cells: Sequence[tuple[Record, Part | None]], bandits: Sequence[Any] = ()
    ) -> None:
        """The cells' `bandits` give the arms' true means, unless their records do."""
        self.parameters = list(cells[0][0].parameters)
        pairs = zip_longest(cells, bandits)
        self._cells = [Results(record, part, bandit) for (record, part), bandit in pairs if part]
        failed = [r.parameters | {"failure": r.error} for r, part in cells if not part]
        self.failures = pd.DataFrame(failed, columns=[*self.parameters, "failure"])
        self.notes = list(dict.fromkeys(note for cell in self._cells for note in cell.notes))
        self._remarks = [*yardsticks_in_words([c._record for c in self._cells]), *self.notes]

    def cell(self, **parameters: Any) -> Results:
        """The results of the one cell that has these values."""
        found = self._where(parameters)
        if len(found) > 1:
            raise ScmsimError(f"{len(found)} cells fit. Give more of {', '.join(self.parameters)}.")
        return found[0]

    def summary(self) -> pd.DataFrame:
        """A row for each cell and agent, with the columns of a study's summary."""
        return self._with_yardsticks(self._with_shares(_summary))

    def protocol(self, *, by_arm: bool = False) -> pd.DataFrame:
        """Each cell's `Results.protocol`."""
        if by_arm:
            return self._long(lambda cell: cell.protocol(by_arm=True).reset_index(), self._cells)
        return self._with_shares(lambda cell: cell.protocol().reset_index())

    def _with_shares(self, table: Callable[[Results], pd.DataFrame]) -> pd.DataFrame:
        """A reason that a cell never had has the share 0. One named like a parameter gives way."""
        reasons = dict.fromkeys(reason for cell in self._cells for reason in cell._reasons)
        names = {name: f"share {name}" for name in self.parameters if name in reasons}
        names |= {f"{name}_stderr": f"{new}_stderr" for name, new in names.items()}

        def of_cell(cell: Results) -> pd.DataFrame:
            own = table(cell)
            for reason in (reason for reason in reasons if reason not in own):
                own[reason] = float(reason == HORIZON)
                if "stderr" in own:
                    own[f"{reason}_stderr"] = 1 / len(cell.regret)
            return own.rename(columns=names)

        return self._long(of_cell, self._cells)

    def _with_yardsticks(self, table: pd.DataFrame) -> pd.DataFrame:
        if "yardstick_error" in table:
            exact = [c._record.yardstick_error == 0 for c in self._cells for _ in c.regret]
            table.loc[exact, "yardstick_error"] = 0.0
        names = dict.fromkeys(str(cell._record.yardstick) for cell in self._cells)
        table.attrs["yardstick"] = ", ".join(names)
        return table

    @cached_property
    def regret(self) -> pd.DataFrame:
        """A row for each cell, repetition and agent."""

        def finals(cell: Results) -> pd.DataFrame:
            kinds = {"regret": cell.regret.stack(), "realized_regret": cell.realized_regret.stack()}
            return pd.DataFrame(kinds).reset_index()

        return self._long(finals, self._cells)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each cell, agent and checkpoint."""
        return self._long(lambda cell: cell.curves, self._cells)

    @cached_property
    def measures(self) -> pd.DataFrame:
        """A row for each cell, agent and repetition."""
        return self._long(lambda cell: cell.measures, self._cells)

    @cached_property
    def arms(self) -> pd.DataFrame:
        """A row for each cell, agent, repetition and arm."""
        return self._long(lambda cell: cell.arms, self._cells)

    @cached_property
    def by_decision(self) -> pd.DataFrame:
        """A row for each cell, agent and decision."""
        return self._long(lambda cell: cell.by_decision.reset_index(), self._cells)

    @cached_property
    def draws(self) -> pd.DataFrame:
        """A row for each cell and repetition."""
        return self._long(lambda cell: cell.draws.reset_index(), self._cells)

    @cached_property
    def simple_regret(self) -> pd.DataFrame:
        """A row for each cell, repetition and agent."""
        return self._long(
            lambda c: c.simple_regret.stack().reset_index(name="simple_regret"), self._cells
        )

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        against: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> "Figure":
        """Regret against a parameter, with a panel for each setting of the others."""
        from scmsim.io.figures import saved
        from scmsim.study.plots import sweep_picture

        free = [name for name in self.parameters if name not in (where or {})]
        against = against or (free or self.parameters)[0]
        require_known(against, self.parameters, "parameter")
        summary = self._long(_of_regret, self._where(where or {}))
        return saved(sweep_picture(summary, against, self.parameters), path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML file."""
        from scmsim.study.report import protocol_sections, some_of, write_sweep_report

        protocol = []
        if stopping := [cell for cell in self._cells if cell._can_stop]:
            pictures = {cell._record.where: cell.plot_protocol() for cell in some_of(stopping)}
            tables, fewest = (
                (
                    self.protocol(),
                    pd.DataFrame()
                    if any(c._has_other_arms for c in self._cells)
                    else self.protocol(by_arm=True),
                ),
                min(len(c.regret) for c in stopping),
            )
            protocol = protocol_sections(*tables, pictures, fewest, self.parameters)
        summary = self._with_yardsticks(self._long(_of_regret, self._cells))
        cells = [(cell._record, cell.regret, cell.curves) for cell in self._cells]
        write_sweep_report(path, cells, summary, self.failures, self._remarks, protocol)

    def _repr_html_(self) -> str:
        from scmsim.study.report import failures_section, rounded_table

        table = rounded_table(self.summary()[:_MOST_SHOWN], self.parameters)
        note = f"These are the first {_MOST_SHOWN} rows of summary()."
        regret = Section("Regret", [note] if len(table) == _MOST_SHOWN else [], table)
        return in_notebook(self._remarks, [*failures_section(self.failures), regret])

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.4g}".format, max_rows=_MOST_SHOWN)
        failed = [] if self.failures.empty else [f"Failed:\n{self.failures}"]
        return "\n".join([table, *self._remarks, *failed])

    def _where(self, parameters: Mapping[str, Any]) -> list[Results]:
        for name in parameters:
            require_known(name, self.parameters, "parameter")
        wanted = plain(parameters).items()
        found = [cell for cell in self._cells if wanted <= cell._record.parameters.items()]
        if not found:
            raise ScmsimError(f"No cell with results has {label(parameters)}. See summary().")
        return found

    def _long(self, table: Callable[[Results], pd.DataFrame], cells: list[Results]) -> pd.DataFrame:
        tables = list(map(table, cells))
        keys = pd.DataFrame([cell._record.parameters for cell in cells], columns=self.parameters)
        keys = keys.loc[keys.index.repeat(list(map(len, tables)))].reset_index(drop=True)
        # A parameter may share its name with one of the table's own columns, such as n.
        keys = keys.rename(columns=lambda name: f"swept {name}" if name in tables[0] else name)
        return pd.concat([keys, pd.concat(tables, ignore_index=True)], axis=1)


def cells_of(results: SweepResults) -> list[Results]:
    """Those that have results, in the order of the grid."""
    return results._cells


def remarks_of(results: Results | SweepResults) -> list[str]:
    """What the yardstick is, and then the notes."""
    return results._remarks


def _summary(cell: Results) -> pd.DataFrame:
    return cell.summary().reset_index().assign(repetitions_run=len(cell.regret))


def _of_regret(cell: Results) -> pd.DataFrame:
    return without_reasons(cell).reset_index().assign(repetitions_run=len(cell.regret))
