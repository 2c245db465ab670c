"""Fit a mechanism to each variable of a graph, and fit them again to resampled rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scmsim.errors import ScmsimError, listing
from scmsim.learning.fitting.hidden import LatentClasses, latent_classes
from scmsim.learning.fitting.mechanism import Choice, Fitter, Form
from scmsim.learning.fitting.resampling import refitted
from scmsim.learning.rows import Rows
from scmsim.model.domain import Array
from scmsim.model.mixed_graph import MixedGraph, districts

_HELD_OUT, _FEWEST_ROWS, _MOST_ROWS = 0.2, 10, 2**53


@dataclass(frozen=True, eq=False)
class Fit:
    """`named` variables have the user's mechanisms. Those that are not in `choices` or in `hidden`
    were declared outright.
    """

    graph: MixedGraph
    rows: Rows
    declarations: dict[str, Any]
    choices: dict[str, Choice]
    hidden: list[LatentClasses]
    named: frozenset[str]
    coupling: str | None
    seed: int

    @property
    def latent(self) -> list[str]:
        return [cause for classes in self.hidden for cause in classes.causes]

    def again(self, number: int, name: str) -> dict[str, Any]:
        """The declarations in one refit of a variable, and of any that are fitted with it."""
        for place, classes in enumerate(self.hidden):
            if name in classes.declared:
                return classes.refitted(np.random.default_rng([self.seed, number, 0, place]))
        # Every other refit has the terms that are in doubt, so the error allows for the choice.
        form, parents = self.choices[name][number % 2], list(self.graph.directed.pred[name])
        if self.rows.is_exact and form.kind in ("table", "empirical"):
            return {name: self.declarations[name]}
        generator = np.random.default_rng([self.seed, number, 1, self.graph.variables.index(name)])
        return {name: refitted(self.rows, name, parents, form, generator)}


def fitted(
    graph: MixedGraph, rows: Rows, named: Mapping[str, Any], coupling: str | None, seed: int
) -> tuple[Fit, pd.DataFrame]:
    """And its diagnostics, from rows that were held out."""
    generator = np.random.default_rng(seed)
    if not rows.are_counts:  # A distribution counts as a million rows, and a survey as its own.
        total = 10**6 if rows.is_exact else rows.sizes.sum()
        rows = replace(rows, weights=rows.weights * total / rows.weights.sum())
    if not _FEWEST_ROWS <= rows.weights.sum() <= _MOST_ROWS:
        raise ScmsimError(
            f"A fit needs {_FEWEST_ROWS} to {_MOST_ROWS:.0e} rows, not {rows.weights.sum():.3g}. "
            "If the weights are a distribution, divide them by their sum."
        )
    held: Array = rows.weights * (generator.random(len(rows.weights)) < _HELD_OUT)
    if rows.weights.mean() > 2:
        held = 1.0 * generator.binomial(rows.weights.astype(np.int64), _HELD_OUT)
    declarations, scores = dict[str, Any](), dict[str, dict[str, Any]]()
    choices, hidden = dict[str, Choice](), list[LatentClasses]()
    for district in districts(graph):
        if len(district) == 1:
            (name,) = district
            own = named.get(name)
            if not (own is None or isinstance(own, str) or hasattr(own, "predict")):
                declarations[name], scores[name] = own, {"mechanism": "given"}
                continue
            fitter = Fitter(rows, name, list(graph.directed.pred[name]))
            choices[name] = fitter.chosen() if own is None else fitter.named(own)
            declarations[name] = fitter.declaration(choices[name].form)
            scores[name] = fitter.diagnostics(choices[name].form, held)
            continue
        if given := [name for name in district if name in named]:
            raise ScmsimError(
                f"{listing(given)} is fitted with its hidden causes. Take it out of mechanisms=."
            )
        hidden.append(classes := latent_classes(graph, rows, district, seed))
        declarations |= classes.declared
        together = classes.score(held)
        alone = sum(
            Fitter(rows, n, []).score(Form("table"), held)["log_likelihood"] for n in district
        )
        score = {"log_likelihood": together, "gain": together - alone}
        scores |= {name: score | {"mechanism": "latent classes"} for name in district}
    table = pd.DataFrame(
        [{"further": ""} | scores[name] for name in graph.variables],
        pd.Index(graph.variables, name="variable"),
        ["mechanism", "log_likelihood", "gain", "r2", "unseen", "further"],
    )
    table["unseen"] = table["unseen"].fillna(0).astype(int)
    order = [*(cause for classes in hidden for cause in classes.causes), *graph.variables]
    declarations = {name: declarations[name] for name in order}
    assumed = frozenset(name for name in named if named[name] is not None)
    return Fit(graph, rows, declarations, choices, hidden, assumed, coupling, seed), table
