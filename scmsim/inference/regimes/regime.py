"""The best regime, as rules that can be printed and passed to `do`."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from scmsim.engine.nodes import Node
from scmsim.equations.world import World
from scmsim.errors import ScmsimError, listing, name_list, require_known
from scmsim.inference.conditions import Conditions
from scmsim.inference.regimes.diagram import Diagram
from scmsim.inference.regimes.search import RegimeSearch
from scmsim.inference.solver import Estimate, Method, NoExactAnswerError, Solver
from scmsim.model.domain import Array
from scmsim.model.equations import Equation


class TreatmentRule(Equation):
    """`table` has a row for each setting of what it sees that can occur, and then the arm."""

    def __init__(self, decision: Node, policy: Array, reached: Array) -> None:
        name, domain, names = decision.name, decision.domain, [n.name for n in decision.axes]
        cells = list(itertools.product(*(axis.domain.values for axis in decision.axes)))
        arms = {cell: domain.values[code] for cell, code in zip(cells, policy, strict=True)}

        def rule(*seen: Any) -> Any:
            if seen not in arms:
                raise ScmsimError(
                    f"The rule for {name!r} has no row for {listing(names)} = {seen}."
                )
            return arms[seen]

        super().__init__(names, rule, values=domain.values)
        self._compiled = False
        columns = [*(f"natural {each}" if each == name else each for each in names), name]
        rows = [(*cell, arms[cell]) for cell in itertools.compress(cells, reached)]
        self.table = pd.DataFrame(rows, columns=columns)

    def __call__(self, *values: Any, **by_name: Any) -> Any:
        return self.function(*values, *(by_name.get(name) for name in self.parents[len(values) :]))

    def __repr__(self) -> str:
        *seen, name = map(str, self.table)
        if self.table[name].nunique() == 1:
            always = f"{name} = {self.table[name].tolist()[0]!r}"
            return f"{always}, whatever {' and '.join(seen)}" if seen else always
        return str(self.table.to_string(index=False, max_rows=64))


@dataclass(frozen=True, repr=False)
class Regime:
    """`value` is the outcome's mean under the `rules`. `optimal` says that no others do better."""

    rules: dict[str, TreatmentRule]
    value: Estimate
    optimal: bool

    def __repr__(self) -> str:
        error = f" ± {self.value.stderr:.2g}" if self.value.stderr else ""
        what = "The best regime" if self.optimal else "The best regime that was found"
        heading = f"{what} has a mean of {self.value:.6g}{error}."
        return "\n\n".join([heading, *map(repr, self.rules.values())])


def best_regime(
    solver: Solver,
    world: World,
    latent: Collection[str],
    outcome: Any,
    sees: Any,
    good: str,
    arms: Any,
    approximate: bool,
) -> Regime:
    require_known(good, ("higher", "lower"), "direction")
    sign, seen = 1.0 if good == "higher" else -1.0, _checked(world, sees, latent)
    if isinstance(arms, Mapping):
        for name in arms:
            require_known(name, seen, "treatment in arms=")
    diagram = Diagram(world, outcome, seen, arms, sign)
    if solver.method == "sample" and not approximate:
        raise ScmsimError(
            "Rules that are chosen on a sample need not be the best. Leave method='sample' out, "
            "or add approximate=True."
        )
    if solver.method == "auto":
        method: Method = "auto" if approximate else "exact"
        solver = replace(solver, method=method, sample_if_costly=approximate)
    search = RegimeSearch(diagram, solver, approximate)
    try:
        search.run()
        # The largest of several estimates is biased upward, so the value is from fresh units.
        fresh = replace(solver, seed=(solver.seed or 0) + 1)
        found = fresh.means([diagram.under(search.policies)[diagram.reward]], [], Conditions())
    except NoExactAnswerError as problem:
        raise ScmsimError(
            f"The best regime cannot be found exactly: {problem.args[0]}. Pass approximate=True, "
            "with no method=, for the rules that do best on a sample."
        ) from None
    rules = {d.name: TreatmentRule(d, search.policies[d], search.reached[d]) for d in diagram.arms}
    value = Estimate(sign * found.mean[0, 0] + 0.0, found.stderr[0, 0])
    is_optimal = not (search.unproven or search.is_sampled)
    return Regime({name: rules[name] for name in seen}, value, is_optimal)


def _checked(world: World, sees: Any, latent: Collection[str]) -> dict[str, tuple[str, ...]]:
    if not isinstance(sees, Mapping) or not sees:
        raise ScmsimError(f"Say what each treatment may see, as in {{'A1': ['L1']}}, not {sees!r}.")
    found = {name: name_list(seen, f"What {name!r} sees") for name, seen in sees.items()}
    for name, seen in found.items():
        for variable in (name, *seen):
            world.node(variable)
        if hidden := [variable for variable in seen if variable in latent]:
            raise ScmsimError(f"{hidden[0]!r} is latent, so {name!r} cannot see it. Leave it out.")
    return found
