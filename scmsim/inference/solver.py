"""Answer exactly where that is possible, and by sampling where it is not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias, TypeVar

import numpy as np

from scmsim.engine.nodes import (
    CLOCKED,
    FAULTY,
    MASKED,
    Apply,
    Lookup,
    Masked,
    Node,
    ancestors,
    as_reals,
    having,
    may_be_missing,
    substituted,
)
from scmsim.engine.noise import checked_seed
from scmsim.equations.tabulate import can_tabulate
from scmsim.errors import ScmsimError, listing, require_known, whole_number
from scmsim.inference.conditions import Conditions, ImpossibleEvidenceError
from scmsim.inference.exact_answers import exact_means, exact_probability
from scmsim.inference.finite.exact import NotFiniteError, refuse_reachable_faults
from scmsim.inference.finite.joints import Joints, exact_marginals
from scmsim.inference.finite.ordering import MOST_CELLS, TooCostlyError
from scmsim.inference.sampling.averaging import with_last_step_averaged
from scmsim.inference.sampling.montecarlo import sampled_means
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.inference.timing import require_a_time
from scmsim.model.domain import REAL, Array

Method: TypeAlias = Literal["auto", "exact", "sample"]
Answer = TypeVar("Answer")
UNITS = 1_000_000


class NoExactAnswerError(ScmsimError):
    """The argument is the reason."""

    def __str__(self) -> str:
        return (
            f"This query has no exact answer within reach: {self.args[0]}. "
            "Pass method='sample' for a Monte Carlo estimate."
        )


class Estimate(float):
    """A float that carries its standard error, which is 0 when the value is exact."""

    stderr: float

    def __new__(cls, value: float, stderr: float = 0.0) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.stderr = float(stderr)
        return estimate


@dataclass(frozen=True)
class Solver:
    """`sample_if_costly` suits callers whose users have no `method` to change."""

    method: Method = "auto"
    n: int = UNITS
    seed: int | None = 0
    sample_if_costly: bool = False
    _joints: ClassVar[Joints]

    def __post_init__(self) -> None:
        require_known(self.method, ("auto", "exact", "sample"), "method")
        n = whole_number(self.n, "n", least=2, most=10**10)
        vars(self).update(n=n, seed=checked_seed(self.seed), _joints=Joints())

    def means(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> Grouped:
        """The mean of each numeric node within each cell of the distinct finite `groups`."""
        for node in values:
            if node.domain.kind == "label":
                raise ScmsimError(
                    f"{node.name!r} has labels ({listing(node.domain.values)}), and so no mean. "
                    "Ask for the probability of one of them."
                )
        values, groups = self._present(values, evidence), self._present(groups, evidence)
        reals = [as_reals(node) for node in values]
        _check([*values, *groups, *evidence.allowed, *evidence.points])
        exact = self._try_exact(lambda: exact_means(reals, groups, evidence, self._joints))
        return exact or self._sample(reals, groups, evidence)

    def probability(self, event: Conditions, evidence: Conditions) -> Estimate:
        _check([*event.allowed, *evidence.allowed, *evidence.points])
        exact = self._try_exact(lambda: exact_probability(event, evidence, self._joints))
        if exact is not None:
            return Estimate(exact)
        answer = self._sample([indicator(event)], [], evidence)
        return Estimate(np.clip(answer.mean[0, 0], 0, 1), answer.stderr[0, 0])

    def marginals(self, nodes: Sequence[Node], evidence: Conditions) -> Array | None:
        """Each node's exact distribution, one after another, or None if they must be sampled."""
        _check([*nodes, *evidence.allowed, *evidence.points])

        def compute() -> Array:
            if evidence.points:
                raise NotFiniteError(next(iter(evidence.points)))
            return exact_marginals(nodes, evidence)

        return self._try_exact(compute)

    def _present(self, nodes: Sequence[Node], evidence: Conditions) -> Sequence[Node]:
        """A variable that may be missing has a value only if the evidence rules that out."""
        masked = [
            node for node in ancestors(having(MASKED, nodes)) if isinstance(node.operation, Masked)
        ]
        for node in masked:
            if self.probability(Conditions({node.parents[1]: np.array([False, True])}), evidence):
                raise may_be_missing(node, "The query needs", ". Or rule that out with given=")
        return substituted(nodes, {node: node.parents[0] for node in masked}) if masked else nodes

    def _try_exact(self, compute: Callable[[], Answer]) -> Answer | None:
        if self.method == "sample":
            return None
        try:
            return compute()
        except NotFiniteError as problem:
            if self.method == "auto":
                return None
            reason = f"{problem.args[0].name!r} is not a table over finite parents"
        except TooCostlyError:
            if self.sample_if_costly:
                return None
            reason = f"it would need tables of more than {MOST_CELLS:,} cells"
        raise NoExactAnswerError(reason)

    def _sample(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> Grouped:
        if self.method == "auto":
            conditions = [*groups, *evidence.allowed, *evidence.points]
            values = [with_last_step_averaged(value, conditions) for value in values]
        answer = sampled_means(values, groups, evidence, self.n, self.seed or 0)
        if answer is None:
            raise ImpossibleEvidenceError(
                f"None of {self.n:,} units met the evidence on {evidence.names}. It has "
                "probability zero, or is too rare for this n. Check it, or raise n."
            )
        return answer


def _check(nodes: Sequence[Node]) -> None:
    if having(CLOCKED | FAULTY, nodes):
        require_a_time(nodes)
        refuse_reachable_faults(nodes)


def indicator(event: Conditions) -> Node:
    """1.0 where the event holds. A table if it can be, so that it stays exact."""
    nodes, masks = tuple(event.allowed), tuple(event.allowed.values())
    if can_tabulate(nodes):
        table = np.ones(())
        for mask in masks:
            table = table[..., None] * mask
        return Node("the event", REAL, Lookup(table.ravel()), nodes)

    def holds(out: Array, *columns: Array) -> None:
        out[:] = np.all([mask[column] for mask, column in zip(masks, columns, strict=True)], axis=0)

    return Node("the event", REAL, Apply(holds), nodes)
