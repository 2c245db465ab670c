"""The Graph class: a thin face over what can be learned from a graph and a table."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from scmsim.data.intervals import Interval
from scmsim.errors import ScmsimError, require_known
from scmsim.io import graph_text
from scmsim.learning import independence
from scmsim.learning.bounds import QUERIES, Bounds, Question, bounds
from scmsim.learning.effect import effect
from scmsim.learning.formula import Formula, require_discrete
from scmsim.learning.rows import outcome_name, read_rows
from scmsim.model.mixed_graph import MixedGraph, known_names, with_hidden_causes
from scmsim.scm import SCM
from scmsim.tables.sheet import Data, read_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Graph(MixedGraph):
    """A causal graph, in which `A <-> B` is a hidden common cause.

    It is made from arrows, dagitty's text, a networkx DiGraph or an SCM. Latent variables are
    projected out, which leaves the observed `variables` and the networkx graphs `directed` and
    `bidirected`. In a table, `weights` names a column of counts.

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
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> Interval:
        """The average effect of `arms=(treated, control)`, with a 95% interval.

        >>> rows = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1], "n": [60, 40, 30, 70]})
        >>> round(Graph("X -> Y").effect(rows, "X", "Y", weights="n").estimate, 2)
        0.3
        """
        return effect(self, data, treatment, outcome, arms, weights, decimal, encoding)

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
        wanted = [*self.variables, *filter(None, [weights])]
        sheets = [
            read_table(each, wanted, decimal, encoding)
            for each in (data, trial)
            if each is not None
        ]
        # One table may hold counts, and the other individuals.
        has_weights = [bool(weights and sheet.has(weights)) for sheet in sheets]
        rows, *tried = (
            read_rows(sheet, names, weights if has or not any(has_weights) else None)
            for sheet, names, has in zip(sheets, (self.variables, roles), has_weights, strict=False)
        )
        for each in tried:
            require_discrete(each, roles)
        tried = [each.merged(roles).with_unseen(roles[1], roles[:1]) for each in tried]
        question = Question(of, treatment, outcome, arms, tried[0] if tried else None)
        return bounds(self, rows, question, SCM)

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
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Each independence with its `p_value`, and that adjusted by Holm's method.

        >>> rows = pd.DataFrame({"A": [0, 1] * 20, "B": [0, 1] * 20})
        >>> bool(Graph("A, B").test(rows)["adjusted_p_value"].min() < 0.05)
        True
        """
        rows = read_rows(data, self.variables, weights, decimal, encoding)
        if not rows.are_counts:
            raise ScmsimError("A test needs weights= that count rows, in whole numbers.")
        return independence.tested(self.independences(), rows)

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
        return graph_text.to_dagitty(self.directed, self.bidirected.edges)

    def __repr__(self) -> str:
        parts = [f"{a} -> {b}" for a, b in self.directed.edges]
        parts += [f"{a} <-> {b}" for a, b in self.bidirected.edges]
        parts += [n for n in self.variables if not (self.directed.degree(n) or self.bidirected[n])]
        is_plain = all(re.fullmatch(r"\w+", name) for name in self.variables)
        return f"Graph({', '.join(parts) if is_plain else self.to_dagitty()!r})"

    def _repr_png_(self) -> bytes | None:
        return self.draw()._repr_png_() if len(self.variables) <= 100 else None  # type: ignore[attr-defined]
