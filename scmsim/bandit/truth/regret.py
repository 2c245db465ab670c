"""Definition 4.6: the arms' means for each unit, beside the mean that regret is measured from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scmsim.bandit.allowed import ruled_out
from scmsim.bandit.contexts import MOST_CELLS, cell_node
from scmsim.bandit.truth.means import ArmMeans
from scmsim.engine.nodes import Apply, Lookup, Node
from scmsim.equations.tabulate import can_tabulate
from scmsim.errors import ScmsimError, listing
from scmsim.inference.conditions import Conditions
from scmsim.inference.solver import Solver
from scmsim.model.domain import REAL, Array


@dataclass(frozen=True)
class RegretTable:
    """Rows of [each arm's mean, ..., the yardstick's mean].

    With a `table`, `node` says which row a unit has. Without one, `node` holds a row a unit.
    """

    node: Node
    table: Array | None = None
    note: str | None = None
    error: float = 0.0

    def column(self, index: int) -> Node:
        if self.table is not None:
            return Node("regret", REAL, Lookup(self.table[:, index].copy()), (self.node,))
        pick = Apply(lambda out, rows: np.copyto(out, rows[:, index]))
        return Node("regret", REAL, pick, (self.node,))


def against_best_arm(means: Node, rules: Mapping[int, Node], allowed: Node | None) -> RegretTable:
    cells = [*means.parents, *rules.values()]
    if isinstance(means.operation, Lookup) and (not rules or can_tabulate(cells, MOST_CELLS)):
        table = means.operation.table.repeat(2 ** len(rules), axis=0)
        # Where every arm is ruled out, any number serves: such a unit is refused.
        best = np.where(ruled_out(rules, cells, means.width).T, table.min(), table).max(axis=1)
        return RegretTable(cell_node(cells), np.column_stack([table, best]))
    if allowed is not None:

        def among_allowed(out: Array, rows: Array, mask: Array) -> None:
            out[:, :-1], out[:, -1] = rows, np.where(mask, rows, -np.inf).max(axis=1)

        node = Node("regret", REAL, Apply(among_allowed), (means, allowed), means.width + 1)
        return RegretTable(node)

    def fill(out: Array, rows: Array) -> None:
        out[:, :-1] = rows
        out[:, -1] = rows[:, 0]
        for column in rows.T[1:]:  # NumPy reduces short rows slowly.
            np.maximum(out[:, -1], column, out=out[:, -1])

    return RegretTable(Node("regret", REAL, Apply(fill), (means,), means.width + 1))


def against_best_at_the_time(means: Node, overall: ArmMeans) -> RegretTable:
    """The yardstick is the arm whose `overall` mean, given the time alone, is the best."""

    def fill(out: Array, rows: Array, over_units: Array) -> None:
        out[:, :-1], out[:, -1] = rows, rows[np.arange(len(out)), over_units.argmax(axis=1)]

    node = Node("regret", REAL, Apply(fill), (means, overall.node), means.width + 1)
    note = overall.note and "The yardstick's arm at each time was chosen from estimated means."
    return RegretTable(node, None, note, overall.error)


def against_best_policy(
    means: Node, rewards: Sequence[Node], seen: Sequence[Node], rules: Mapping[int, Node]
) -> RegretTable:
    """The yardstick is the best allowed arm given `seen`. Given nothing, that is one fixed arm."""
    if not can_tabulate(seen, MOST_CELLS):
        raise ScmsimError(
            f"yardstick='seen' needs at most {MOST_CELLS:,} combinations of "
            f"{listing(node.name for node in seen)}, all finite. Use 'state' or 'fixed'."
        )
    solver = Solver(sample_if_costly=True)
    answer = solver.means(rewards, seen, Conditions())
    barred = ruled_out(rules, seen, len(rewards))
    policy = np.where(barred, -np.inf, np.nan_to_num(answer.mean)).argmax(axis=0)

    def fill(out: Array, rows: Array, cells: Array) -> None:
        out[:, :-1] = rows
        out[:, -1] = rows[np.arange(len(out)), policy[cells]]

    exact = answer.is_exact
    note = None if exact else f"The yardstick's arms were chosen on {solver.n:,} simulated units."
    node = Node("regret", REAL, Apply(fill), (means, cell_node(seen)), means.width + 1)
    return RegretTable(node, None, note, answer.typical_error)
