"""The SCM class: a thin face over the model, the engine and inference."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import networkx as nx
import pandas as pd

from scmsim.engine.nodes import Node
from scmsim.engine.noise import checked_seed, stream_keys
from scmsim.engine.sampling import sample_frame, with_gaps
from scmsim.engine.threads import thread_count
from scmsim.equations.world import EMPTY, World, Worlds
from scmsim.errors import ScmsimError, name_list, require_known, whole_number
from scmsim.inference import estimands, queries
from scmsim.inference.causation import causation
from scmsim.inference.conditions import Event
from scmsim.inference.finite.exact import refuse_reachable_faults
from scmsim.inference.marginals import marginals, marginals_frame
from scmsim.inference.queries import Quantity
from scmsim.inference.regimes.regime import Regime, best_regime
from scmsim.inference.sampling.conditioned import conditioned_frame
from scmsim.inference.solver import UNITS, Estimate, Method, Solver
from scmsim.inference.table import Axes, table
from scmsim.inference.timing import at_stated_time
from scmsim.inference.units import unit_counterfactuals
from scmsim.io import graph_text
from scmsim.io.bif import read_bif
from scmsim.io.long_form import long_form
from scmsim.model import adjustment
from scmsim.model import graph as graphs
from scmsim.model.intervention_sets import intervention_sets
from scmsim.model.mixed_graph import MixedGraph, known_names
from scmsim.model.under import Under, interventions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from scmsim.learning.fitting.answers import Answer, Origin, Step
    from scmsim.tables.sheet import Data

MOST_VARIABLES = 50_000


class SCM:
    """A structural causal model. Each equation's parameter names are its parents.

    >>> from scmsim import Bernoulli
    >>> world = SCM({"U": Bernoulli(0.5), "X": lambda U: U, "Y": lambda X, U: X ^ U}, latent=["U"])
    >>> world.probability({"Y": 1}, given={"X": 1}), world.probability({"Y": 1}, do={"X": 1})
    (0.0, 0.5)

    Queries share these arguments. `given` is seen in the same world as the question, and
    `factual` in the world without the intervention `do`. `method="auto"` is exact for finite
    models, and otherwise samples `n` units from `seed`; "exact" and "sample" insist on one way.
    """

    #: Of a model from `fit`: a row for each variable, on how well its mechanism fits.
    diagnostics: pd.DataFrame | None = None
    _origin: Origin | None = None

    def __init__(self, equations: Mapping[str, Any], latent: Iterable[str] = ()) -> None:
        if isinstance(equations, Mapping) and not 0 < len(equations) <= MOST_VARIABLES:
            raise ScmsimError(
                f"A model has 1 to {MOST_VARIABLES:,} variables, not {len(equations):,}."
            )
        self._adopt(EMPTY.extended(equations), name_list(latent, "latent"))

    def _adopt(self, world: World, latent: tuple[str, ...]) -> None:
        stems = (world.repeated.keys() - world.nodes.keys()).intersection(latent)
        repeated = [n for n, m in world.mechanisms.items() if m.visit and m.visit[0] in stems]
        latent = (*(name for name in latent if name not in stems), *repeated)
        for name in latent:
            require_known(name, world.nodes, "latent variable")
        refuse_reachable_faults(world.nodes.values())
        self._world, self._latent = world, frozenset(latent)
        self._latent |= {name for name, each in world.mechanisms.items() if each.is_latent}

    def _derived(self, world: World, latent: tuple[str, ...], step: Step) -> SCM:
        model = SCM.__new__(SCM)
        model._adopt(world, latent)
        if self._origin:
            model._origin = self._origin.then(step)
        return model

    @classmethod
    def from_bif(cls, path: str | os.PathLike[str], latent: Iterable[str] = ()) -> SCM:
        """Read a Bayesian network from a BIF or XMLBIF file, gzipped or not. States keep labels.

        >>> import pathlib
        >>> text = "variable rain { type discrete [2] { no, yes }; }"
        >>> text += "probability (rain) { table 0.75, 0.25; }"
        >>> _ = pathlib.Path("rain.bif").write_text(text)
        >>> SCM.from_bif("rain.bif").probability({"rain": "yes"})
        0.25
        """
        return cls(read_bif(path), latent)

    @classmethod
    def fit(
        cls,
        graph: Any,
        data: Data,
        *,
        mechanisms: Mapping[str, Any] | None = None,
        coupling: Literal["monotone"] | None = None,
        weights: str | None = None,
        survey: bool | None = None,
        missing: Mapping[str, Any] | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        seed: int | None = 0,
    ) -> SCM:
        """A model of a graph, fitted to a table. Its `diagnostics` are from held-out rows.

        `mechanisms` gives some variables a kind by name, a scikit-learn estimator or a declaration.
        A query that the table and graph do not determine is refused. `coupling="monotone"` settles
        counterfactuals of discrete variables: a unit keeps its rank among the values.

        >>> rows = pd.DataFrame({"X": [0, 1, 1, 1] * 5, "Y": [0, 0, 1, 1] * 5})
        >>> round(SCM.fit("X -> Y", rows).effect("X", "Y"), 2)
        0.67
        """
        from scmsim.learning.fitting.answers import Origin
        from scmsim.learning.fitting.model import fitted
        from scmsim.learning.premises import Source, not_selectors, without_selection

        mixed, seed = MixedGraph(graph), checked_seed(seed)
        known_names(mixed, mechanisms or {}, "mechanisms=")
        if coupling is not None:
            require_known(coupling, ["monotone"], "coupling")
        source = Source.of(
            mixed, data, mixed.variables, weights, survey, missing, decimal, encoding
        )
        mixed = without_selection(source, not_selectors(source))
        rows = source._replace(graph=mixed).rows(mixed.variables)
        fit, diagnostics = fitted(mixed, rows, mechanisms or {}, coupling, seed)
        world = cls(fit.declarations, fit.latent)
        world.diagnostics, world._origin = diagnostics, Origin(fit, world._world.nodes)
        return world

    def extend(self, equations: Mapping[str, Any], latent: Iterable[str] = ()) -> SCM:
        """A new model with more variables, such as a roster. The rest keep their values.

        >>> SCM({"X": 1}).extend({"Y": lambda X: X + 1}).expectation("Y")
        2.0
        """
        hidden = (*self._latent, *name_list(latent, "latent"))
        return self._derived(self._world.extended(equations), hidden, ("extended", dict(equations)))

    def do(self, settings: Mapping[str, Any] | None = None, /, **by_name: Any) -> SCM:
        """A new model in which variables are set to values, distributions or functions.

        A function that reads its own variable gets the value that it would have had. The bare name
        of a repeated variable sets it at every visit.

        >>> world = SCM({"X": 0, "Y": lambda X: 2 * X}).do(X=3)
        >>> world.expectation("Y"), list(world.graph.edges)
        (6.0, [('X', 'Y')])
        """
        do = interventions(settings, by_name)
        return self._derived(self._world.intervened(do), tuple(self._latent), ("intervened", do))

    @cached_property
    def graph(self) -> nx.DiGraph:
        """The causal graph, frozen. Each node has the attribute `latent`."""
        graph = nx.DiGraph()
        parents = self._world.parents
        graph.add_nodes_from((name, {"latent": name in self._latent}) for name in parents)
        graph.add_edges_from((parent, name) for name in parents for parent in parents[name])
        return nx.freeze(graph)

    def sample(
        self,
        n: int,
        seed: int | None = None,
        *,
        include_latent: bool = False,
        counterfactuals: Mapping[str, Under] | None = None,
        start: int = 0,
        threads: int | None = None,
        given: Event | None = None,
        long: bool = False,
    ) -> pd.DataFrame:
        """Units `start` to `start + n`. `counterfactuals` adds columns from other worlds.

        With `given`, they are drawn from those that meet that evidence. A `long` sample has a row
        for each unit and visit.

        >>> from scmsim import Bernoulli, Under
        >>> world = SCM({"X": Bernoulli(0), "Y": lambda X: 1 + X})
        >>> world.sample(1, seed=0, counterfactuals={"Y1": Under("Y", X=1)})
           X  Y  Y1
        0  0  1   2
        """
        worlds = _worlds(self._world, given)
        nodes = self._columns(worlds, None, include_latent)
        for column, variable in (counterfactuals or {}).items():
            if column in self._world.nodes:
                raise ScmsimError(f"The column {column!r} would hide a variable. Rename it.")
            nodes[column] = worlds.node(variable)
        refuse_reachable_faults(nodes[column] for column in counterfactuals or ())
        first, count = whole_number(start, "start", 0, 2**62), whole_number(n, "n", 0, 2**62)
        evidence, seed = queries.evidence_of(worlds, None, given, None), checked_seed(seed)
        if not given:
            keys = stream_keys(seed, "world")
            rows = sample_frame(nodes, keys, first, count, thread_count(threads))
        elif first:
            raise ScmsimError("A sample with given= has no start=. For more rows, change the seed.")
        else:
            self._world.require_independent("A sample with given=")
            rows = with_gaps(nodes, lambda plain: conditioned_frame(plain, evidence, count, seed))
        return long_form(rows, self._world.repeated) if long else rows

    def probability(
        self,
        event: Event,
        *,
        do: Mapping[str, Any] | None = None,
        given: Event | None = None,
        factual: Event | None = None,
        method: Method = "auto",
        n: int = UNITS,
        seed: int | None = 0,
    ) -> Estimate:
        """The probability of an event, which may span worlds through `Under`."""

        def ask(world: World, solver: Solver) -> Estimate:
            worlds = _worlds(world, given, factual)
            evidence = queries.evidence_of(worlds, do, given, factual)
            return solver.probability(queries.event_of(worlds, event, do), evidence)

        bounded = (
            self._origin.as_sufficiency(event, do, factual) if self._origin and not given else []
        )
        return self._answer(ask, Solver(method, n, seed), bounded=bounded)

    def expectation(
        self,
        variable: Quantity,
        *,
        do: Mapping[str, Any] | None = None,
        given: Event | None = None,
        factual: Event | None = None,
        method: Method = "auto",
        n: int = UNITS,
        seed: int | None = 0,
    ) -> Estimate:
        """The mean of a variable, or of a function of variables."""

        def ask(world: World, solver: Solver) -> Estimate:
            worlds = _worlds(world, given, factual)
            evidence = queries.evidence_of(worlds, do, given, factual)
            return queries.mean(solver, queries.quantity_node(worlds, variable, do), evidence)

        return self._answer(ask, Solver(method, n, seed))

    def distribution(
        self,
        variables: str | Under | Sequence[str | Under],
        *,
        do: Axes = None,
        given: Axes = None,
        factual: Axes = None,
        method: Method = "auto",
        n: int = UNITS,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """The `probability` and `stderr` of each joint state. Takes axes as `table` does.

        >>> from scmsim import Binomial
        >>> SCM({"N": Binomial(2, 0.5)}).distribution("N")["probability"].round(2).tolist()
        [0.25, 0.5, 0.25]
        """

        def ask(world: World, solver: Solver) -> pd.DataFrame:
            worlds = _worlds(world, given, factual)
            return table(solver, worlds, variables, (do, given, factual), distribution=True)

        states = (
            len(variables) if isinstance(variables, Sized) and not isinstance(variables, str) else 1
        )
        return self._answer(ask, Solver(method, n, seed), states)

    def marginals(
        self,
        *,
        given: Event | None = None,
        do: Mapping[str, Any] | None = None,
        factual: Event | None = None,
        method: Method = "auto",
        n: int = 100_000,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """A row for each observed `variable` and `value`, with its `probability` and `stderr`.

        Unless the model is finite, they are shares of one sample of `n` units, and a continuous
        variable's values are ranges.

        >>> from scmsim import Bernoulli
        >>> world = SCM({"ill": Bernoulli(0.2), "sign": Bernoulli(lambda ill: 0.8 if ill else 0.2)})
        >>> world.marginals(given={"sign": 1})["probability"].round(2).tolist()
        [0.5, 0.5, 0.0, 1.0]
        """
        worlds = _worlds(self._world, given, factual)
        nodes = self._columns(worlds, do, include_latent=False)
        if not nodes:
            raise ScmsimError("Every variable is latent. Ask for one with distribution().")
        if not self._origin:
            evidence = queries.evidence_of(worlds, do, given, factual)
            return marginals(Solver(method, n, seed), nodes, evidence)
        # A fitted model checks each answer, and adds its table's error.
        if real := [name for name, node in nodes.items() if not node.domain.finite]:
            raise ScmsimError(
                f"A fitted model has marginals only if each variable is finite, and {real[0]!r} "
                "is not. Use distribution() for each finite one, and expectation() for the others."
            )
        options: Any = {"do": do, "given": given, "factual": factual, "method": method, "n": n}
        parts = [self.distribution(name, **options, seed=seed) for name in nodes]
        values = [part.index.tolist() for part in parts]
        return marginals_frame(list(nodes), values, *pd.concat(parts).to_numpy(copy=True).T)

    def table(
        self,
        target: Quantity | Event,
        *,
        do: Axes = None,
        given: Axes = None,
        factual: Axes = None,
        method: Method = "auto",
        n: int = UNITS,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """The `mean` of a variable or an event, and its `stderr`, in each setting that can occur.

        Names in `do`, `given` or `factual`, or `...` as a value there, mean each value in turn.

        >>> from scmsim.scenarios import confounded_physicians
        >>> world = confounded_physicians.world()
        >>> world.table("Y", do="X", given={"P2": 0})["mean"].round(2).tolist()
        [0.75, 0.8]
        """

        def ask(world: World, solver: Solver) -> pd.DataFrame:
            worlds = _worlds(world, given, factual)
            return table(solver, worlds, target, (do, given, factual), distribution=False)

        return self._answer(ask, Solver(method, n, seed))

    def effect(
        self,
        treatment: str | Sequence[str],
        outcome: Quantity | Event,
        *,
        arms: Sequence[Any] | None = None,
        given: Event | None = None,
        factual: Event | None = None,
        method: Method = "auto",
        n: int = UNITS,
        seed: int | None = 0,
    ) -> Estimate:
        """The average effect of `arms=(treated, control)`, by default (1, 0).

        `given` makes it a conditional effect, and `factual={treatment: 1}` that on the treated.
        For the joint effect of several treatments, each arm has a value or a rule for each.

        >>> from scmsim.scenarios import confounded_physicians
        >>> world = confounded_physicians.world()
        >>> round(world.effect("X", "Y", given={"P2": 0}), 2)
        0.05
        """

        def ask(world: World, solver: Solver) -> Estimate:
            worlds = _worlds(world, given, factual)
            treated, control = estimands.two_settings(worlds, treatment, arms)
            for name in itertools.chain(*map(world.meant_by, treated)):
                queries.require_untouched(worlds, name, given)
            node = queries.contrast(worlds, outcome, treated, control)
            return queries.mean(solver, node, queries.evidence_of(worlds, None, given, factual))

        bounded = [] if given or factual else [("effect", treatment, outcome, arms)]
        return self._answer(ask, Solver(method, n, seed), bounded=bounded)

    def causation(
        self,
        treatment: str,
        outcome: str | Event,
        *,
        arms: Sequence[Any] | None = None,
        method: Method = "auto",
        n: int = UNITS,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """PN, PS and PNS. A bare outcome means `{outcome: 1}`. NaN if no unit is of the kind.

        `low` and `high` are Tian and Pearl's bounds: all that a trial and a survey could show.

        >>> from scmsim import Bernoulli
        >>> world = SCM({"X": Bernoulli(0.5), "U": Bernoulli(0.25), "Y": lambda X, U: X | U})
        >>> world.causation("X", "Y")["probability"].round(2).to_dict()
        {'PN': 0.75, 'PS': 1.0, 'PNS': 0.75}
        """
        pair = estimands.two_arms(Worlds(self._world), treatment, arms)

        def ask(world: World, solver: Solver) -> pd.DataFrame:
            return causation(solver, Worlds(world), treatment, outcome, pair)

        bounded = [(of, treatment, outcome, pair) for of in ("PN", "PS", "PNS")]
        return self._answer(ask, Solver(method, n, seed), bounded=bounded)

    def mediation(
        self,
        treatment: str,
        outcome: Quantity | Event,
        *,
        via: str | Sequence[str],
        arms: Sequence[Any] | None = None,
        method: Method = "auto",
        n: int = UNITS,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """The total effect, and the natural direct and indirect effects through `via`.

        >>> world = SCM({"X": 0, "M": lambda X: 2 * X, "Y": lambda X, M: X + 3 * M})
        >>> world.mediation("X", "Y", via="M")["effect"].to_dict()
        {'total': 7.0, 'direct': 1.0, 'indirect': 6.0}
        """
        mediators = [n for name in name_list(via, "via") for n in self._world.meant_by(name)]
        pair = estimands.two_arms(Worlds(self._world), treatment, arms)

        def ask(world: World, solver: Solver) -> pd.DataFrame:
            return estimands.mediation(solver, Worlds(world), treatment, outcome, mediators, pair)

        return self._answer(ask, Solver(method, n, seed))

    def best_regime(
        self,
        outcome: Quantity | Event,
        sees: Mapping[str, Iterable[str]],
        *,
        good: Literal["higher", "lower"] = "higher",
        arms: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
        approximate: bool = False,
        method: Method = "auto",
        n: int = UNITS,
        seed: int | None = 0,
    ) -> Regime:
        """The rules that give the best mean outcome, where each treatment `sees` some variables.

        `arms` lists the values to choose from, for all treatments or by name. Where the best rules
        cannot be found, it refuses, unless asked for an `approximate` search.

        >>> from scmsim.scenarios import greedy_casino
        >>> world = greedy_casino.world()
        >>> best = world.best_regime("Y", {"X": ["intent"]})
        >>> best.rules["X"](intent=1), round(best.value, 2)
        (0, 0.45)
        """

        def search(world: World, solver: Solver) -> Regime:
            return best_regime(solver, world, self._latent, outcome, sees, good, arms, approximate)

        solver = Solver(method, n, seed)
        if self._origin:
            return self._origin.regime(self._world, solver, search, (outcome, sees, arms))
        return search(self._world, solver)

    def intercept_for(
        self,
        weights: Mapping[str, float],
        prevalence: float,
        *,
        n: int = UNITS,
        seed: int | None = 0,
    ) -> Estimate:
        """The intercept with which `Logistic(weights, intercept)` has this mean.

        >>> round(SCM({"age": 50}).intercept_for({"age": 0.03}, prevalence=0.5), 6)
        -1.5
        """

        def ask(world: World, solver: Solver) -> Estimate:
            return estimands.intercept_for(solver, Worlds(world), weights, prevalence)

        return self._answer(ask, Solver("auto", n, seed, sample_if_costly=True))

    def counterfactual(
        self,
        data: pd.DataFrame,
        *,
        do: Mapping[str, Any],
        draws: int = 1,
        include_latent: bool = False,
        n: int = 2000,
        seed: int | None = 0,
    ) -> pd.DataFrame:
        """The observed rows as they would have been under `do`, each `draws` times.

        Absent columns and empty cells are unobserved. Where the posterior of the noise cannot be
        drawn exactly, each draw is picked from `n` weighted candidates.

        >>> from scmsim import Linear, Normal
        >>> world = SCM({"X": Normal(0, 1), "Y": Normal(Linear({"X": 2}), 1)})
        >>> seen = pd.DataFrame({"X": [1.0], "Y": [2.5]})
        >>> world.counterfactual(seen, do={"X": 0})["Y"].tolist()
        [0.5]
        """
        nodes = self._columns(Worlds(self._world), do, include_latent)
        refuse_reachable_faults(nodes.values())
        draws, n = whole_number(draws, "draws"), whole_number(n, "n", most=10**7)
        seed = checked_seed(seed)
        if isinstance(data, pd.DataFrame) and len(data) > 1:
            seen = data.dropna(axis="columns").columns
            if not all(name in seen for name in self._world.shared):
                remedy = "Give each shared variable's column, or one row at a time."
                self._world.require_independent("counterfactual()", remedy)
        rows = with_gaps(
            nodes, lambda plain: unit_counterfactuals(self._world, data, plain, draws, n, seed)
        )
        if self._origin:
            self._origin.check_units(self._world, data, nodes.values())
        return rows

    def d_separated(
        self,
        first: str | Iterable[str],
        second: str | Iterable[str],
        given: str | Iterable[str] = (),
    ) -> bool:
        """Whether `given` blocks every path between the two sets of variables.

        >>> SCM({"A": 0, "B": lambda A: A, "C": lambda B: B}).d_separated("A", "C", given="B")
        True
        """
        sets = [self._world.known_names(names, "d_separated") for names in (first, second, given)]
        return graphs.d_separated(self.graph, *sets)

    def adjustment_sets(
        self, treatment: str | Sequence[str], outcome: str, *, most: int = 1000
    ) -> list[set[str]]:
        """All minimal observed sets to adjust for: `[set()]` if no adjustment is needed.

        >>> SCM({"Z": 0, "X": lambda Z: Z, "Y": lambda X, Z: X + Z}).adjustment_sets("X", "Y")
        [{'Z'}]
        """
        roles = self._world.known_names(treatment, "treatment"), self._world.node(outcome).name
        return adjustment.adjustment_sets(self.graph, *roles, whole_number(most, "most"))

    def adjustment_set(self, treatment: str | Sequence[str], outcome: str) -> set[str]:
        """The observed set to adjust for that gives the estimate of least variance.

        >>> world = SCM({"Z": 0, "W": 0, "X": lambda Z: Z, "Y": lambda X, W: X + W})
        >>> world.adjustment_set("X", "Y")
        {'W'}
        """
        roles = self._world.known_names(treatment, "treatment"), self._world.node(outcome).name
        return adjustment.efficient_set(self.graph, *roles)

    def intervention_sets(
        self,
        outcome: str,
        kind: Literal["possibly-optimal", "minimal", "all"] = "possibly-optimal",
        *,
        among: Iterable[str] | None = None,
        most: int = 10_000,
    ) -> list[set[str]]:
        """The sets worth intervening on, `among` those that can be set (by default all observed).

        A set is minimal if no smaller one has the same effects, and possibly optimal if it holds
        the one best intervention in some model with this graph (Lee and Bareinboim 2018).

        >>> SCM({"Z": 0, "X": lambda Z: Z, "Y": lambda X: X}).intervention_sets("Y")
        [{'X'}]
        """
        others = [name for name in graphs.observed(self.graph) if name != outcome]
        names = self._world.known_names(others if among is None else among, "among")
        target = self._world.node(outcome).name
        found = intervention_sets(self.graph, target, names, kind, whole_number(most, "most"))
        return list(map(set, found))

    def latent_projection(self) -> tuple[nx.DiGraph, nx.Graph]:
        """The observed variables' directed edges, and the pairs that a latent cause confounds.

        >>> world = SCM({"U": 0, "X": lambda U: U, "Y": lambda X, U: X + U}, latent=["U"])
        >>> [list(graph.edges) for graph in world.latent_projection()]
        [[('X', 'Y')], [('X', 'Y')]]
        """
        return graphs.latent_projection(self.graph)

    def draw(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """A picture of the graph with latent variables dashed, also saved if a path is given."""
        from scmsim.io.figures import saved
        from scmsim.io.graph_picture import graph_picture

        return saved(graph_picture(self.graph, self._world.visits), path)

    def to_dot(self) -> str:
        """The graph in Graphviz's language.

        >>> print(SCM({"X": 0, "Y": lambda X: X}).to_dot())
        digraph { "X" "Y" "X" -> "Y" }
        """
        return graph_text.to_dot(self.graph)

    def to_dagitty(self) -> str:
        """The graph in dagitty's language.

        >>> print(SCM({"X": 0, "Y": lambda X: X}).to_dagitty())
        dag { "X" "Y" "X" -> "Y" }
        """
        return graph_text.to_dagitty(self.graph)

    def __repr__(self) -> str:
        caveat = (
            ": one of many that fit its table" if self._origin and self._origin.fit.hidden else ""
        )
        return f"<SCM of {len(self._world.nodes)} variables, {len(self._latent)} latent{caveat}>"

    def _repr_png_(self) -> bytes | None:
        from scmsim.io.graph_picture import graph_picture

        visits = self._world.visits
        is_small = len(self.graph) - len(visits) + len(self._world.repeated) <= 100
        return graph_picture(self.graph, visits)._repr_png_() if is_small else None

    def _answer(
        self,
        ask: Callable[[World, Solver], Answer],
        solver: Solver,
        states: int = 0,
        bounded: Sequence[Any] = (),
    ) -> Answer:
        """A fitted model checks the query, and asks it again of its refits."""
        if self._origin:
            return self._origin.answer(self._world, solver, ask, states, bounded)
        return ask(self._world, solver)

    def _columns(self, worlds: Worlds, do: Any, include_latent: bool) -> dict[str, Node]:
        names = [n for n in self._world.mechanisms if include_latent or n not in self._latent]
        return dict(zip(names, worlds.nodes(names, do), strict=True))


def _worlds(world: World, *evidence: Any) -> Worlds:
    return Worlds(at_stated_time(world, *evidence))


def world_of(model: SCM) -> World:
    """The model's mechanisms and nodes, for the packages that build on it."""
    return model._world
