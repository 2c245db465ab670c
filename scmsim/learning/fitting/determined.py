"""Refuse a query on which models that fit the table and the graph equally well would differ.

With hidden causes, this is the test of counterfactual factors of Correa, Lee and Bareinboim 2021.
"""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import networkx as nx
import numpy as np

from scmsim.engine.nodes import Node
from scmsim.equations.lowering import lower
from scmsim.equations.mechanism import Mechanism, Vectorised
from scmsim.errors import ScmsimError, listing
from scmsim.inference.conditions import Conditions, ImpossibleEvidenceError
from scmsim.inference.joint_events import Question
from scmsim.inference.sampling.montecarlo import UnreliableMeanError
from scmsim.inference.sampling.tail_sampling import OutOfReachError
from scmsim.inference.sampling.weighted_means import Grouped
from scmsim.inference.solver import Estimate, Solver
from scmsim.learning.bit_graph import BitGraph
from scmsim.learning.fitting import support
from scmsim.learning.fitting.hidden import blanket
from scmsim.learning.fitting.instances import Instance, Instances, original, summands
from scmsim.learning.fitting.mechanism import fills_a_table
from scmsim.learning.fitting.model import Fit
from scmsim.learning.identification import NotIdentifiableError, identified
from scmsim.learning.premises import Claim, contradiction, refuted_among
from scmsim.model.graph import reached

#: A regression may carry its curves past the rows for this share of the units, as in any tail.
_MOST_EXTRAPOLATED = 0.1
_UNITS = 4000
_REFUTED: WeakKeyDictionary[Fit, dict[frozenset[str], list[Claim]]] = WeakKeyDictionary()


class UndeterminedError(ScmsimError):
    pass


class Judge:
    """`nodes` are the variables of the model as it was fitted."""

    def __init__(self, fit: Fit, nodes: Mapping[str, Node]) -> None:
        self._fit, self._nodes, self._latent = fit, nodes, set(fit.latent)
        names = [*fit.choices, *(name for classes in fit.hidden for name in classes.declared)]
        self._noises = {noise: name for name in names if (noise := nodes[name].noise)}
        self._gaps: dict[Any, support.Gap] = {}
        #: The fitted variables that the queries so far have needed.
        self.needed: dict[str, None] = {}

    def check(self, targets: Sequence[Node], seen: Sequence[Node], evidence: Conditions) -> None:
        """Of the targets' joint distribution, given the evidence and any values of those `seen`."""
        instances = Instances(self._noises, self._latent, targets, seen, evidence)
        self.needed |= dict.fromkeys(each.name for each in instances.all)
        self._refuse_latent(instances, [*targets, *seen, *evidence.allowed])
        self._require_uncontradicted(frozenset(each.name for each in instances.all))
        distinct, graph = instances.distinct(), self._fit.graph
        by_name: dict[str, list[Instance]] = {}
        for each in distinct:
            by_name.setdefault(each.name, []).append(each)
        for names in nx.connected_components(graph.bidirected.subgraph(by_name)):
            factor = [each for each in distinct if each.name in names]
            if factor[0].name not in self._fit.choices:
                self._check_confounded(instances, factor, seen, evidence)
                continue
            if len(factor) > 1:
                self._require_coupling(factor[0].name)
            for each in factor:
                self._check_support(each, seen, evidence)

    def _require_uncontradicted(self, needed: frozenset[str]) -> None:
        """A missing edge matters if it touches a variable whose mechanism the query uses."""
        fit, known = self._fit, _REFUTED.setdefault(self._fit, {})
        if needed not in known:
            roles = [name for name in fit.graph.variables if name in needed]
            causes = reached(fit.graph.directed.reverse(copy=False), roles)
            names = [name for name in fit.graph.variables if name in causes]
            claims = refuted_among(fit.graph, fit.rows, names, roles, {}) if roles else []
            known[needed] = [claim for claim in claims if needed & set(claim[:2])]
        if known[needed]:
            raise contradiction(known[needed])

    def _refuse_latent(self, instances: Instances, asked: Sequence[Node]) -> None:
        own = {self._nodes[name] for name in self._latent}
        readers = (n for n in instances.nodes if n.noise is None or n.noise not in self._noises)
        read = {*asked, *(parent for node in readers for parent in node.parents)}
        names = {node.name for node in own & read}
        for each in instances.observed:
            names |= {n for n in self._latent & each.inputs.keys() if each.inputs[n] not in own}
        if names:
            raise UndeterminedError(
                f"The classes of {min(names)!r} only stand in for a hidden cause, and the table "
                "does not say what they are. Ask only of observed variables."
            )

    def _require_coupling(self, name: str) -> None:
        fit = self._fit
        is_discrete = fit.rows[name].values or fit.choices[name].form.family == "count"
        if is_discrete and not fit.coupling:
            raise UndeterminedError(
                f"This query needs one unit's {name!r} in two worlds. A table shows its chances in "
                "each, but not how they are joined. To assume that a unit keeps its rank among the "
                "values, pass coupling='monotone' to SCM.fit."
            )

    def _check_confounded(
        self, instances: Instances, factor: list[Instance], seen: Sequence[Node], evidence: Any
    ) -> None:
        graph, names = self._fit.graph, list(dict.fromkeys(each.name for each in factor))
        nodes, clashes = {each.name: each.node for each in factor}, []
        for each in factor:
            for parent in graph.directed.pred[each.name]:
                node = nodes.setdefault(parent, each.inputs[parent])
                if instances.key(node) != instances.key(each.inputs[parent]):
                    clashes.append(parent)
        bits, outside = BitGraph(graph), [name for name in nodes if name not in names]
        try:
            identified(bits, bits.of(names), bits.of(outside), 0)
        except NotIdentifiableError:
            clashes += outside
        if clashes or len(factor) > len(names):
            raise UndeterminedError(
                f"This query is not identified, because {listing(names, 5)} may share a hidden "
                "cause with what it sets. Models that give the same table differ on it. Use "
                "graph.bounds for the range of an effect, or measure that cause."
            )
        if self._is_as_observed(nodes) and not (seen or evidence.allowed):
            return
        earlier = reached(graph.directed.reverse(copy=False), set(names))
        for name in names:
            read = blanket(graph, name, earlier)
            if known := [each for each in read if each in nodes]:
                others = tuple(each for each in read if each not in nodes)
                inputs = {each: nodes[each] for each in known}
                self._require_rows(name, inputs, others, seen, evidence)

    def _is_as_observed(self, inputs: Mapping[str, Node]) -> bool:
        return all(original(node) is original(self._nodes[name]) for name, node in inputs.items())

    def _check_support(self, instance: Instance, seen: Sequence[Node], evidence: Any) -> None:
        fit, (name, _, inputs) = self._fit, instance
        is_table = fit.choices[name].form.kind == "table"
        if not inputs or (name in fit.named and not is_table):
            return
        discrete = {parent: node for parent, node in inputs.items() if fit.rows[parent].values}
        if is_table or (discrete and fills_a_table(fit.rows, list(discrete))):
            self._require_rows(name, discrete, (), seen, evidence)
        is_conditional = seen or evidence.allowed or evidence.points
        if is_table or (self._is_as_observed(inputs) and not is_conditional):
            return
        if (key := tuple(inputs)) not in self._gaps:
            self._gaps[key] = support.far_from_rows(fit.rows, key)
        share = _share(self._gaps[key], inputs, seen, evidence)
        if share > _MOST_EXTRAPOLATED:
            raise self._unsupported(name, f"values of {listing(sorted(inputs))} unlike any", share)

    def _require_rows(
        self,
        name: str,
        inputs: Mapping[str, Node],
        others: tuple[str, ...],
        seen: Sequence[Node],
        evidence: Conditions,
    ) -> None:
        rows = self._fit.rows
        if (key := (tuple(inputs), others)) not in self._gaps:
            self._gaps[key] = support.empty_cells(rows, *key)
        share = _share(self._gaps[key], inputs, seen, evidence)
        # A share that is small beside the sampling error is left to the refits, which vary it.
        if share > (1e-12 if rows.is_exact else 0.25 / np.sqrt(rows.weights.sum())):
            settings = listing(sorted([*inputs, *others]))
            raise self._unsupported(name, f"settings of {settings} that are in no", share)

    def _unsupported(self, name: str, what: str, share: float) -> UndeterminedError:
        remedy = "Group some values, or ask only about units like the rows, with given=."
        if name in self._fit.choices:
            kind = self._fit.choices[name].form.kind
            kind = "logistic" if kind == "table" else kind
            remedy += (
                f" To assume that a regression holds there, pass mechanisms={{{name!r}: {kind!r}}} "
                "to SCM.fit."
            )
        return UndeterminedError(
            f"For {100 * share:.3g}% of the units, this query needs {name!r} at {what} row. "
            f"Nothing says what would happen there. {remedy}"
        )


def _share(
    gap: support.Gap, inputs: Mapping[str, Node], seen: Sequence[Node], evidence: Conditions
) -> float:
    """The gap's mean, in the setting of the `seen` nodes in which it is largest."""
    mechanism = Mechanism(None, (Vectorised(tuple(inputs), gap),), None, None, 0)
    node = lower("the lack of rows", mechanism, inputs, {})
    if node.tabulated and not node.operation.table.any():  # type: ignore[union-attr]
        return 0.0
    groups = [each for each in seen if each.domain.finite] if len(seen) <= 6 else []
    # A share that too few draws carry to be measured is too small to matter.
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(UnreliableMeanError):
        try:
            found = Solver("auto", _UNITS, sample_if_costly=True).means([node], groups, evidence)
        except (ImpossibleEvidenceError, OutOfReachError):
            found = Solver(sample_if_costly=True).means([node], groups, evidence)
        return float(found.mean[0][found.mass > 0].max(initial=0))
    return 0.0


@dataclass(frozen=True)
class JudgedSolver(Solver):
    """Of a call's groups, the last `states` are asked about, and the rest are conditions."""

    judge: Judge = field(kw_only=True)
    states: int = 0

    def means(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> Grouped:
        found, split = super().means(values, groups, evidence), len(groups) - self.states
        self._check_terms(values, groups, evidence)
        if self.states:
            self.judge.check(groups[split:], groups[:split], evidence)
        return found

    def each_mean(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> list[Grouped]:
        found = super().each_mean(values, groups, evidence)
        self._check_terms(values, groups, evidence)
        return found

    def probability(self, event: Conditions, evidence: Conditions) -> Estimate:
        found = super().probability(event, evidence)
        self.judge.check(list(event.allowed), [], evidence)
        return found

    def probabilities(self, questions: Sequence[Question]) -> list[Estimate]:
        found = super().probabilities(questions)
        for (event, evidence), chance in zip(questions, found, strict=True):
            if not np.isnan(chance):
                self.judge.check(list(event.allowed), [], evidence)
        return found

    def exact_if_cheap(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> None:
        """The table may determine each of several questions and not the one that holds them."""

    def _check_terms(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions
    ) -> None:
        for term in dict.fromkeys(term for value in values for term in summands(value)):
            self.judge.check([term], groups, evidence)
