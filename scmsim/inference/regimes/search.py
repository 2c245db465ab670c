"""Backward induction wherever it is right, and a search of all policies where it is not.

It is right for a decision whose best policy depends on no policy that is still open. That is so of
the last, if it sees all that the earlier ones saw and did, or a state that sums those up.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy

from scmsim.engine.nodes import Node, cell_count, cells_of, shape_of
from scmsim.errors import ScmsimError, listing
from scmsim.inference.conditions import Conditions
from scmsim.inference.finite.exact import refuse_reachable_faults
from scmsim.inference.regimes.diagram import Diagram
from scmsim.inference.regimes.one_pass import TIE, last_policies
from scmsim.inference.solver import Solver
from scmsim.model.domain import Array

MOST_POLICIES, _MOST_CELLS, _MOST_WORK = 2**20, 2**20, 2**29


@dataclass
class RegimeSearch:
    diagram: Diagram
    solver: Solver
    approximate: bool
    policies: dict[Node, Array] = field(default_factory=dict)
    #: For each decision, the cells that some regime reaches.
    reached: dict[Node, Array] = field(default_factory=dict)
    #: The decisions for which only a local optimum was found.
    unproven: list[Node] = field(default_factory=list)
    is_sampled: bool = False

    def run(self) -> None:
        refuse_reachable_faults([self.diagram.reward])  # Those that any regime reaches.
        if self.solver.method != "sample":
            for decision, policy, reached in last_policies(self.diagram):
                self.policies[decision], self.reached[decision] = policy, reached
        left = [decision for decision in self.diagram.arms if decision not in self.policies]
        while ready := next((d for d in left[::-1] if not self.diagram.relies_on(d, left)), None):
            self._improve(ready)
            left.remove(ready)
        if not left or self._try_all(left):
            return
        if not self.approximate:
            raise ScmsimError(
                f"The best regime is out of reach: {listing((d.name for d in left), 6)} see too "
                "little for backward induction, and have too many rules to try them all. Let each "
                "see all that earlier ones saw and did. Or pass approximate=True for a regime that "
                "no change to one rule improves, which may be far from the best."
            )
        self.unproven = left
        self._climb(left)

    def _totals(self, axes: Sequence[Node], free: Sequence[Node]) -> tuple[Array, Array]:
        """For each cell of the axes, its probability and that times its mean reward."""
        new = self.diagram.under({d: p for d, p in self.policies.items() if d not in free})
        groups = [new[axis] for axis in axes]
        found = self.solver.means([new[self.diagram.reward]], groups, Conditions())
        self.is_sampled |= not found.is_exact
        return found.mass, np.nan_to_num(found.mean[0]) * found.mass

    def _improve(self, decision: Node) -> bool:
        """Give it its best policy against the others'. Returns whether that changed anything."""
        codes, shape = self.diagram.arms[decision], (-1, decision.domain.size)
        totals = self._totals([*decision.axes, decision], [decision])
        mass, total = (table.reshape(shape)[:, codes] for table in totals)
        means = np.divide(total, mass, out=np.full(mass.shape, -np.inf), where=mass > 0)
        top = means.max(axis=1, keepdims=True)
        is_best = means >= top - TIE * abs(top)
        old, policy = self.policies.get(decision), codes[is_best.argmax(axis=1)]
        if old is not None:
            policy = np.where((is_best & (codes == old[:, None])).any(axis=1), old, policy)
        self.reached.setdefault(decision, mass.sum(axis=1) > 0)
        self.policies[decision] = policy
        return old is None or bool((policy != old).any())

    def _climb(self, decisions: Sequence[Node]) -> None:
        """From backward induction, change one rule at a time until none gains."""
        for decision in decisions:
            self.reached[decision] = self._totals(decision.axes, decisions)[0] > 0
        for _ in range(3 if self.is_sampled else 50):
            if not sum(map(self._improve, decisions[::-1])):
                return

    def _try_all(self, decisions: Sequence[Node]) -> bool:
        """Every policy of all but one decision, which then has a best reply. False if too many."""
        arms = self.diagram.arms
        axes = list(dict.fromkeys(axis for d in decisions for axis in (*d.axes, d)))
        if cell_count(axes) > _MOST_CELLS:
            return False
        mass, total = self._totals(axes, decisions)
        rows = np.flatnonzero(mass)
        codes = dict(zip(axes, np.unravel_index(rows, shape_of(axes)), strict=True))
        cells = {
            d: cells_of(d.axes, [codes[axis] for axis in d.axes], len(rows)) for d in decisions
        }
        seen = {d: np.unique(cells[d], return_inverse=True) for d in decisions}
        *others, last = sorted(decisions, key=lambda d: len(seen[d][0]) * math.log(len(arms[d])))
        count = math.prod(len(arms[d]) ** len(seen[d][0]) for d in others)
        if count > MOST_POLICIES or count * len(rows) > _MOST_WORK:
            return False
        choices = [arms[d] for d in others for _ in seen[d][0]]
        starts = np.cumsum([0, *(len(seen[d][0]) for d in others)])
        # [row, cell × arm] of the last decision: what the row adds where the others follow it.
        places = seen[last][1] * last.domain.size + codes[last]
        shape = len(rows), len(seen[last][0]) * last.domain.size
        adds = scipy.sparse.csr_array((total[rows], (range(len(rows)), places)), shape)
        every, best = itertools.product(*choices), (-np.inf, np.empty(0, int))
        while len(batch := np.array(list(itertools.islice(every, 1 + 2**20 // len(rows))))):
            pairs = zip(others, starts, strict=False)
            follows = np.all([batch[:, at + seen[d][1]] == codes[d] for d, at in pairs], axis=0)
            replies = (follows @ adds).reshape(len(batch), -1, last.domain.size)
            values = replies[:, :, arms[last]].max(axis=2).sum(axis=1)
            best = max(best, (values.max(), batch[values.argmax()]), key=lambda pair: pair[0])
        for decision, start in zip([*others, last], starts, strict=True):
            reached = np.isin(range(cell_count(decision.axes)), seen[decision][0])
            self.reached[decision] = reached
            if decision is not last:
                self.policies[decision] = np.full(len(reached), arms[decision][0])
                self.policies[decision][reached] = best[1][start : start + reached.sum()]
        self._improve(last)
        return True
