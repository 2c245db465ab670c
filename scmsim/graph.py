"""The Graph class: a thin face over what can be learned from a graph and a table."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from scmsim.data.intervals import Interval
from scmsim.errors import ScmsimError, require_known, whole_number
from scmsim.io import graph_text
from scmsim.learning import independence
from scmsim.learning.bounds import QUERIES, Bounds, Question, bounds
from scmsim.learning.effect import effect
from scmsim.learning.formula import Formula, require_discrete
from scmsim.learning.premises import Source, without_selection
from scmsim.learning.rows import outcome_name
from scmsim.model.adjustment import adjustment_sets
from scmsim.model.graph import d_separated
from scmsim.model.intervention_sets import intervention_sets
from scmsim.model.mixed_graph import MixedGraph, known_names, selected, with_hidden_causes
from scmsim.scm import SCM
from scmsim.tables.sheet import Data

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Graph(MixedGraph):
    """A causal graph, in which `A <-> B` is a hidden common cause.

    It is made from arrows, dagitty, DOT or GML, as text or a file, or from a networkx DiGraph or
    an SCM. Latent variables are projected out, which leaves the observed `variables` and the
    networkx graphs `directed` and `bidirected`. In a table, `weights` names a column of counts, or
    with `survey=True` of a survey's weights, and `missing` has the codes for a missing value.

    >>> graph = Graph("X -> M -> Y, X <-> Y")
    >>> graph.identify("Y", do="X")
    P(Y | do(X)) = Σ_{M} P(M | X) Σ_{X'} P(Y | X', M) P(X')
    """

    def identify(
        self, outcome: str | Iterable[str], do: str | Iterable[str], given: str | Iterable[str] = ()
    ) -> Formula:
        """P(outcome | do, given) in observed terms, or an error that names the obstacle."""
        return Formula(self, outcome, do, given)

    def effect(
        self,
        data: Data,
        treatment: str | Sequence[str],
        outcome: str | Mapping[str, Any],
        *,
        arms: Sequence[Any] | None = None,
        weights: str | None = None,
        survey: bool | None = None,
        missing: Any = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> Interval:
        """The average effect of `arms=(treated, control)`, with a 95% interval.

        >>> rows = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [60, 40, 30, 70]})
        >>> round(Graph("X -> Y").effect(rows, "X", "Y", weights="n").estimate, 2)
        0.3
        """
        outcomes = known_names(self, [outcome_name(outcome)], "The outcome")
        source = Source.of(self, data, outcomes, weights, survey, missing, decimal, encoding)
        return effect(self, source, treatment, outcome, arms)

    def bounds(
        self,
        data: Data,
        treatment: str,
        outcome: str | Mapping[str, Any],
        *,
        of: Literal["effect", "PN", "PS", "PNS"] = "effect",
        trial: Data | None = None,
        arms: Sequence[Any] | None = None,
        weights: str | None = None,
        survey: bool | None = None,
        missing: Any = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> Bounds:
        """The range of the average effect, or of a probability of causation, that the data allow.

        `trial` is a second table, of like people whose treatment was randomised.

        >>> rows = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [60, 40, 30, 70]})
        >>> found = Graph("X -> Y, X <-> Y").bounds(rows, "X", "Y", weights="n")
        >>> [round(world.effect("X", "Y"), 2) for world in found.witnesses]
        [-0.35, 0.65]
        """
        require_known(of, QUERIES, "quantity to bound")
        named = [treatment, outcome_name(outcome)]
        roles = known_names(self, named, "The treatment and the outcome")
        sources = [
            Source.of(self, each, roles[1:], weights, survey, missing, decimal, encoding)
            for each in (data, trial)
            if each is not None
        ]
        # One table may hold counts, and the other individuals.
        if weights and any(each.sheet.has(weights) for each in sources):
            sources = [s if s.sheet.has(weights) else s._replace(weights=None) for s in sources]
        graph = without_selection(sources[0], roles)
        rows = sources[0].rows(graph.variables)
        tried = [each.rows(roles, is_whole_graph=False) for each in sources[1:]]
        for each in tried:
            require_discrete(each, roles)
        tried = [each.merged(roles).with_unseen(roles[1], roles[:1]) for each in tried]
        question = Question(of, treatment, outcome, arms, tried[0] if tried else None)
        return bounds(graph, rows, question, SCM)

    def independences(self) -> pd.DataFrame:
        """For each pair that some set separates: `first`, `second`, and a minimal set as `given`.

        >>> Graph("A -> B -> C").independences().to_numpy().tolist()
        [['A', 'C', ('B',)]]
        """
        return independence.independences(self)

    def test(
        self,
        data: Data,
        *,
        weights: str | None = None,
        survey: bool | None = None,
        missing: Any = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Each independence with its `p_value`, and that adjusted by Holm's method.

        >>> rows = pd.DataFrame({"A": [0, 1] * 20, "B": [0, 1] * 20})
        >>> bool(Graph("A, B").test(rows)["adjusted_p_value"].min() < 0.05)
        True
        """
        source = Source.of(self, data, self.variables, weights, survey, missing, decimal, encoding)
        graph = without_selection(source, ())
        rows = source.rows(graph.variables)
        if rows.is_exact or (not rows.are_counts and not (rows.losses and rows.losses.by)):
            raise ScmsimError("A test needs weights= that count rows, in whole numbers.")
        return independence.tested(independence.independences(graph), rows)

    def d_separated(
        self,
        first: str | Iterable[str],
        second: str | Iterable[str],
        given: str | Iterable[str] = (),
    ) -> bool:
        """Whether `given` blocks every path between the two sets, with any selected variable given.

        >>> Graph("A -> B -> C").d_separated("A", "C", given="B")
        True
        """
        sets = [known_names(self, names, "d_separated") for names in (first, second, given)]
        sets[2] += tuple(n for n in selected(self) if not any(n in own for own in sets))
        return d_separated(with_hidden_causes(self), *sets)

    def adjustment_sets(
        self, treatment: str | Sequence[str], outcome: str, *, most: int = 1000
    ) -> list[set[str]]:
        """All minimal observed sets to adjust for: `[set()]` if no adjustment is needed.

        >>> Graph("Z -> X -> Y, Z -> Y").adjustment_sets("X", "Y")
        [{'Z'}]
        """
        require_known(outcome, self.variables, "variable of the graph")
        treatments, most = known_names(self, treatment, "treatment"), whole_number(most, "most")
        for name in selected(self):
            if not self.d_separated(name, [*treatments, outcome]):
                raise ScmsimError(
                    f"{name!r} is marked as selected, and in rows that were chosen by it an "
                    "adjustment may not give the effect. For a table of all rows, remove that mark."
                )
        return adjustment_sets(with_hidden_causes(self), treatments, outcome, most)

    def intervention_sets(
        self,
        outcome: str,
        kind: Literal["possibly-optimal", "minimal", "all"] = "possibly-optimal",
        *,
        among: Iterable[str] | None = None,
        most: int = 10_000,
    ) -> list[set[str]]:
        """The sets worth intervening on, `among` those that can be set, as on an SCM.

        >>> Graph("Z -> X -> Y").intervention_sets("Y")
        [{'X'}]
        """
        require_known(outcome, self.variables, "variable of the graph")
        others = [name for name in self.directed if name != outcome]
        names = known_names(self, others if among is None else among, "among")
        graph, most = with_hidden_causes(self), whole_number(most, "most")
        return list(map(set, intervention_sets(graph, outcome, names, kind, most)))

    def draw(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """A picture with each hidden cause as a dashed fork, also saved if a path is given."""
        from scmsim.io.figures import saved
        from scmsim.io.graph_picture import graph_picture

        graph = with_hidden_causes(self).copy()
        for name in set(graph) - set(self.variables):
            graph.nodes[name]["is_unnamed"] = True
        return saved(graph_picture(graph), path)

    def to_dagitty(self) -> str:
        """The graph in dagitty's language, which `Graph` reads back.

        >>> print(Graph("X <-> Y").to_dagitty())
        dag { "X" "Y" "X" <-> "Y" }
        """
        graph = self.directed.copy()
        graph.add_nodes_from(selected(self), selected=True)
        return graph_text.to_dagitty(graph, self.bidirected.edges)

    def __repr__(self) -> str:
        parts = [f"{a} -> {b}" for a, b in self.directed.edges]
        parts += [f"{a} <-> {b}" for a, b in self.bidirected.edges]
        parts += [n for n in self.variables if not (self.directed.degree(n) or self.bidirected[n])]
        is_plain = not selected(self) and all(re.fullmatch(r"\w+", name) for name in self.variables)
        return f"Graph({', '.join(parts) if is_plain else self.to_dagitty()!r})"

    def _repr_png_(self) -> bytes | None:
        return self.draw()._repr_png_() if len(self.variables) <= 100 else None  # type: ignore[attr-defined]
