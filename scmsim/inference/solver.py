"""Answer exactly where that is possible, and by sampling where it is not."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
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
    cell_count,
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
from scmsim.inference.joint_events import JointEvents, Question
from scmsim.inference.sampling.averaging import with_last_step_averaged
from scmsim.inference.sampling.montecarlo import MOST_GROUPS, UnreliableMeanError, sampled_means
from scmsim.inference.sampling.tail_sampling import OutOfReachError
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.inference.timing import require_a_time
from scmsim.model.domain import REAL, Array, Domain

Method: TypeAlias = Literal["auto", "exact", "sample"]
Answer = TypeVar("Answer")
UNITS = 1_000_000
_MOST_VALUES_A_SAMPLE = 32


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
        reals, groups = self._checked(values, groups, evidence)
        exact = self._try_exact(lambda: exact_means(reals, groups, evidence, self._joints))
        return exact or self._sample(reals, groups, evidence)

    def each_mean(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> list[Grouped]:
        """As `means` of each value alone, but those that have no exact answer share a sample."""
        reals, groups = self._checked(values, groups, evidence)
        found: dict[Node, Grouped] = {}
        for node in reals:
            compute = partial(exact_means, [node], groups, evidence, self._joints)
            if exact := self._try_exact(compute):
                found[node] = exact
        left = [node for node in dict.fromkeys(reals) if node not in found]
        at_once = min(_MOST_VALUES_A_SAMPLE, max(1, MOST_GROUPS // cell_count(groups)))
        for start in range(0, len(left), at_once):
            batch = left[start : start + at_once]
            found |= zip(batch, self._sample_each(batch, groups, evidence), strict=True)
        return [found[node] for node in reals]

    def probability(self, event: Conditions, evidence: Conditions) -> Estimate:
        _check([*event.allowed, *evidence.allowed, *evidence.points])
        if (exact := self._if_exact(event, evidence)) is not None:
            return exact
        return _as_probability(self._sample([indicator(event)], [], evidence))

    def probabilities(self, questions: Sequence[Question]) -> list[Estimate]:
        """From one joint distribution, except those that it cannot resolve or leaves inexact.

        A probability given impossible evidence is NaN.
        """
        events = JointEvents(questions)
        _check(events.axes)
        joint = self.exact_if_cheap([], events.axes, Conditions())
        found = [None if joint else _or_nan(self._if_exact, each) for each in questions]
        if not joint and None in found:
            joint = self._sample([], events.axes, Conditions())
        rare = {}
        for number, question in enumerate(questions):
            if found[number] is not None:
                continue
            if joint and (read := events.read(joint, question)):
                found[number] = Estimate(*read)
            elif question.evidence.allowed or question.evidence.points:
                found[number] = _or_nan(self.probability, question)
            else:
                rare[number] = indicator(question.event)
        answers = self.each_mean(list(rare.values()), [], Conditions()) if rare else []
        again = dict(zip(rare, map(_as_probability, answers), strict=True))
        return [again[number] if each is None else each for number, each in enumerate(found)]

    def exact_if_cheap(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> Grouped | None:
        """For a question that holds several others, which can be asked one by one instead."""
        if self.method != "sample":
            with contextlib.suppress(NotFiniteError, TooCostlyError):
                return exact_means(*self._checked(values, groups, evidence), evidence, self._joints)
        return None

    def marginals(self, nodes: Sequence[Node], evidence: Conditions) -> Array | None:
        """Each node's exact distribution, one after another, or None if they must be sampled."""
        _check([*nodes, *evidence.allowed, *evidence.points])

        def compute() -> Array:
            if evidence.points:
                raise NotFiniteError(next(iter(evidence.points)))
            return exact_marginals(nodes, evidence)

        return self._try_exact(compute)

    def as_sampled(self, value: Node, groups: Sequence[Node], evidence: Conditions) -> Node:
        """The real node whose draws are averaged to estimate this one's mean."""
        if self.method != "auto":
            return value
        return with_last_step_averaged(value, [*groups, *evidence.allowed, *evidence.points])

    def _checked(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> tuple[list[Node], Sequence[Node]]:
        for node in values:
            if node.domain.kind == "label":
                raise ScmsimError(
                    f"{node.name!r} has labels ({listing(node.domain.values)}), and so no mean. "
                    "Ask for the probability of one of them."
                )
        values, groups = self._present(values, evidence), self._present(groups, evidence)
        _check([*values, *groups, *evidence.allowed, *evidence.points])
        return [as_reals(node) for node in values], groups

    def _present(self, nodes: Sequence[Node], evidence: Conditions) -> Sequence[Node]:
        """A variable that may be missing has a value only if the evidence rules that out."""
        masked = [
            node for node in ancestors(having(MASKED, nodes)) if isinstance(node.operation, Masked)
        ]
        for node in masked:
            if self.probability(Conditions({node.parents[1]: np.array([False, True])}), evidence):
                raise may_be_missing(node, "The query needs", ". Or rule that out with given=")
        return substituted(nodes, {node: node.parents[0] for node in masked}) if masked else nodes

    def _if_exact(self, event: Conditions, evidence: Conditions) -> Estimate | None:
        exact = self._try_exact(lambda: exact_probability(event, evidence, self._joints))
        return None if exact is None else Estimate(exact)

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

    def _sample_each(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> list[Grouped]:
        """No value is refused, or left unchecked, for sharing its sample with the others."""
        if len(values) > 1:
            with contextlib.suppress(OutOfReachError, UnreliableMeanError):
                if (shared := self._sample(values, groups, evidence, each_cell=True)).is_probed:
                    return [shared.of_value(row) for row in range(len(values))]
        return [self._sample([value], groups, evidence, each_cell=True) for value in values]

    def _sample(
        self,
        values: Sequence[Node],
        groups: Sequence[Node],
        evidence: Conditions,
        each_cell: bool = False,
    ) -> Grouped:
        values = [self.as_sampled(value, groups, evidence) for value in values]
        answer = sampled_means(values, groups, evidence, self.n, self.seed or 0, each_cell)
        if answer is None:
            raise ImpossibleEvidenceError(
                f"None of {self.n:,} units met the evidence on {evidence.names}. It has "
                "probability zero, or is too rare for this n. Check it, or raise n."
            )
        return answer


def _or_nan(ask: Callable[..., Estimate | None], question: Question) -> Estimate | None:
    try:
        return ask(*question)
    except ImpossibleEvidenceError:
        return Estimate(np.nan, np.nan)


def _as_probability(answer: Grouped) -> Estimate:
    return Estimate(np.clip(answer.mean[0, 0], 0, 1), answer.stderr[0, 0])


def _check(nodes: Sequence[Node]) -> None:
    if having(CLOCKED | FAULTY, nodes):
        require_a_time(nodes)
        refuse_reachable_faults(nodes)


def indicator(event: Conditions, domain: Domain = REAL) -> Node:
    """1 where the event holds. A table if it can be, so that it stays exact."""
    nodes, masks = tuple(event.allowed), tuple(event.allowed.values())
    if can_tabulate(nodes):
        table = np.ones((), int if domain.finite else float)
        for mask in masks:
            table = table[..., None] * mask
        return Node("the event", domain, Lookup(table.ravel()), nodes)

    def holds(out: Array, *columns: Array) -> None:
        out[:] = np.all([mask[column] for mask, column in zip(masks, columns, strict=True)], axis=0)

    return Node("the event", domain, Apply(holds), nodes)
