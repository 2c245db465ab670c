"""The best regime, as rules that can be printed and passed to `do`."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from scmsim.equations.world import World
from scmsim.errors import ScmsimError, listing, name_list, require_known
from scmsim.inference.conditions import Conditions
from scmsim.inference.regimes.diagram import Diagram
from scmsim.inference.regimes.search import RegimeSearch
from scmsim.inference.solver import Estimate, Method, NoExactAnswerError, Solver
from scmsim.model.domain import Array
from scmsim.model.equations import Equation
from scmsim.model.visits import LAST


class TreatmentRule(Equation):
    """`table` has a row for each setting of what it sees that can occur, and then the arm."""

    def __init__(
        self,
        name: str,
        values: Sequence[Any],
        sees: Mapping[str, Sequence[Any]],
        policy: Array,
        reached: Array,
    ) -> None:
        names, cells = list(sees), list(itertools.product(*sees.values()))
        arms = {cell: values[code] for cell, code in zip(cells, policy, strict=True)}

        def rule(*seen: Any) -> Any:
            if seen not in arms:
                raise ScmsimError(
                    f"The rule for {name!r} has no row for {listing(names)} = {seen}."
                )
            return arms[seen]

        super().__init__(names, rule, values=values)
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
    sign, seen = 1.0 if good == "higher" else -1.0, checked_sees(world, sees, latent)
    diagram = Diagram(world, outcome, seen, arms_by_name(world, seen, arms), sign)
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
    rules = {}
    for d, axes in diagram.seen.items():
        values = {name: axis.domain.values for name, axis in axes.items()}
        found_rule = search.policies[d], search.reached[d]
        rules[d.name] = TreatmentRule(d.name, d.domain.values, values, *found_rule)
    value = Estimate(sign * found.mean[0, 0] + 0.0, found.stderr[0, 0])
    is_optimal = not (search.unproven or search.is_sampled)
    return Regime({name: rules[name] for name in seen}, value, is_optimal)


def checked_sees(world: World, sees: Any, latent: Collection[str]) -> dict[str, tuple[str, ...]]:
    """A repeated treatment's bare name stands for each visit that is not listed by itself."""
    if not isinstance(sees, Mapping) or not sees:
        raise ScmsimError(f"Say what each treatment may see, as in {{'A1': ['L1']}}, not {sees!r}.")
    found = {}
    for key in sees:
        for name in world.meant_by(key):
            listed = name_list(sees.get(name, sees[key]), f"What {key!r} sees")
            found[name] = seen = names_at(world, name, listed)
            if hidden := [variable for variable in seen if variable in latent]:
                raise ScmsimError(
                    f"{hidden[0]!r} is latent, so {name!r} cannot see it. Leave it out."
                )
    if found.keys() <= world.visits.keys():
        return dict(sorted(found.items(), key=lambda item: world.visits[item[0]][1]))
    return found


def names_at(world: World, treatment: str, names: Sequence[str]) -> tuple[str, ...]:
    """For a treatment at a visit, L is that visit's, and L_last the one before if there is one."""
    found = []
    for name in names:
        stem = str(name).removesuffix(LAST)
        if name in world.nodes or stem not in world.repeated or treatment not in world.visits:
            found += world.meant_by(name)
        elif (meant := f"{stem}{world.visits[treatment][1] - (stem != name)}") in world.nodes:
            found.append(meant)
    return tuple(dict.fromkeys(found))


def arms_by_name(world: World, treatments: Collection[str], arms: Any) -> Any:
    if not isinstance(arms, Mapping):
        return arms
    found = {name: arms.get(name, arms[key]) for key in arms for name in world.meant_by(key)}
    for name in found:
        require_known(name, treatments, "treatment in arms=")
    return found
