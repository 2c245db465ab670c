"""Several decisions for one patient, and their regret against a regime.

A decision's regret is what the patient loses by its arm, if the regime decides from then on. These
add up, on average, to the regime's value less the agent's (Kakade and Langford 2002).
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from scmsim.bandit.decisions.nodes import Decisions, Scores, Stage
from scmsim.bandit.decisions.parts import parts_of
from scmsim.bandit.outcome import outcome_of
from scmsim.bandit.truth.closed_form import remaining_noise
from scmsim.engine.nodes import (
    Apply,
    Lookup,
    Masked,
    Node,
    as_reals,
    cell_count,
    constant,
    may_be_missing,
    shape_of,
    weighted_sum,
)
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import evaluate
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, name_list, require_known
from scmsim.inference.conditions import Conditions
from scmsim.inference.finite.exact import refuse_reachable_faults
from scmsim.inference.regimes.diagram import Diagram
from scmsim.inference.regimes.one_pass import TIE, arm_values
from scmsim.inference.regimes.regime import Regime, arms_by_name, checked_sees
from scmsim.inference.solver import Solver
from scmsim.model.domain import REAL, Array
from scmsim.scm import SCM, world_of

_PASS_ONE = "To measure regret against a regime of your own, pass its rules as yardstick=."
_SIMULATED = (
    "Regret compares each patient's outcome with their own under the regime, from the same noise. "
    "That is unbiased, and its standard error covers it."
)


class SeveralDecisions(Decisions):
    def __init__(
        self,
        model: SCM,
        sees: Any,
        outcome: str,
        intents: Any,
        arms: Any,
        good: Any,
        bounds: Any,
        yardstick: Any,
    ) -> None:
        self.world = world = world_of(model)
        latent = [name for name, is_latent in model.graph.nodes(data="latent") if is_latent]
        self.sees = sees = checked_sees(world, sees, latent)
        if outcome in sees:
            raise ScmsimError(f"{outcome!r} cannot be both a treatment and the outcome.")
        if isinstance(world.nodes[outcome].operation, Masked):
            raise may_be_missing(world.nodes[outcome], "A bandit cannot use")
        natural = outcome_of([world.nodes[outcome]], good, bounds)
        is_direction = natural.good is None or good is None or natural.good != good
        self._target = outcome if is_direction else {outcome: natural.good}
        self._model, self._name, self._good, self._bounds = model, outcome, good, bounds
        self._sign, self._arms = natural.sign, arms_by_name(world, sees, arms)
        self._diagram = diagram = Diagram(
            world, self._target, sees, self._arms, self._sign, tables=False
        )
        self.has_tables = diagram.has_tables
        actors = self._actors_by_decision(intents)
        self.stages = [
            Stage(choice, codes, diagram.seen[choice], actors[choice.name])
            for choice, codes in diagram.arms.items()
        ]
        (node,) = self.nodes([outcome], {})
        self.outcome = outcome_of([node], good, bounds)
        refuse_reachable_faults([self.reward])
        if is_direction and not set(world.parents[outcome]) & set(latent):
            self.parts = parts_of(node, self.outcome.sign, self.choices)
        self.yardstick = "regime" if yardstick is None else "given regime"
        seen = (node for stage in self.stages for node in stage.seen.values())
        if yardstick is not None:
            self.given_rules = self.checked_rules(yardstick, "yardstick=")
        elif not self.has_tables and all(node.domain.finite for node in seen):
            self.best_regime()  # It names the limit on histories.

    def nodes(
        self, names: Sequence[str], rules: Mapping[str, Any], decided: int | None = None
    ) -> list[Node]:
        return self._diagram.nodes(names, rules, decided)

    def checked_rules(self, rules: Any, what: str) -> dict[str, Any]:
        rules = rules.rules if isinstance(rules, Regime) else rules
        if not isinstance(rules, Mapping):
            raise ScmsimError(
                f"With decisions=, {what} is a rule for each treatment, as do() takes them, and "
                f"not {rules!r}."
            )
        for name in Worlds(self.world).changes(rules):
            require_known(name, self.sees, f"treatment in {what}")
        return dict(rules)

    def best_regime(self) -> Regime:
        if varying := [*self.world.clocks, *self.world.shared]:
            raise ScmsimError(
                f"The best regime may depend on {varying[0]!r}, which is a clock or is shared by "
                f"patients. {_PASS_ONE}"
            )
        direction: Any = "higher" if self._sign > 0 else "lower"
        try:
            return self._model.best_regime(self._target, self.sees, good=direction, arms=self._arms)
        except ScmsimError as problem:
            reason = str(problem).partition(" Pass approximate")[0].partition(" Or pass")[0]
            raise ScmsimError(
                f"{reason} {_PASS_ONE} world.best_regime(..., approximate=True) may find one."
            ) from None

    @cached_property
    def rules(self) -> Mapping[str, Any]:
        return self.best_regime().rules if self.yardstick == "regime" else self.given_rules

    @cached_property
    def policies(self) -> dict[Node, Array] | None:
        """The regime as tables of codes, unless it draws lots or reads more than is seen."""
        if not self.has_tables:
            return None
        found = {}
        for place, choice in enumerate(self.choices):
            (arm,), axes = self.nodes([choice.name], self.rules, place), choice.axes
            if arm.domain != choice.domain or remaining_noise([arm], axes):
                return None
            cells = np.indices(shape_of(axes)).reshape(len(axes), cell_count(axes))
            supplied = dict(zip(axes, cells, strict=True))
            try:
                (found[choice],) = evaluate(
                    [arm], stream_keys(0, ""), cell_count(axes), 0, supplied
                )
            except ScmsimError:  # A rule need not be defined where no patient comes.
                return None
        return found

    @cached_property
    def scores(self) -> Scores:  # type: ignore[override]
        _ = self.rules
        policies = None if self.world.clocks or self.world.shared else self.policies
        if not (policies and (values := arm_values(self._diagram, policies))):
            return self.scores_for_any_policy
        gaps, mistakes = [], []
        for choice in self.choices:
            unseen, table = values[choice]
            gap = np.nan_to_num(table[np.arange(len(table)), :, policies[choice], None] - table)
            gap[abs(gap) <= TIE * np.nanmax(abs(table))] = 0
            axes = *choice.axes, *unseen, choice
            gaps.append(Node("regret", REAL, Lookup(gap.ravel()), axes))
            is_worse = Lookup(1.0 * (gap > 0).any(axis=1).ravel())
            mistakes.append((Node("regret", REAL, is_worse, (*choice.axes, choice)), 1.0))
        under = self._diagram.under(policies)[self._diagram.reward]
        value = Solver("exact").means([under], [], Conditions()).mean[0, 0]
        best = constant("regret", REAL, value - self.outcome.sign * self.outcome.offset)
        return Scores(gaps, best, weighted_sum("regret", mistakes))

    @cached_property
    def scores_for_any_policy(self) -> Scores:
        turns = range(len(self.stages) + 1)
        outcomes = [self.nodes([self._name], self.rules, decided)[0] for decided in turns]
        pairs = itertools.pairwise(outcome_of(outcomes, self._good, self._bounds).rewards)
        gaps = [weighted_sum("regret", [(before, 1), (after, -1)]) for before, after in pairs]
        best = weighted_sum("regret", [(node, 1) for node in (self.reward, *gaps)])
        arms = [(self.nodes([c.name], self.rules, k)[0], c) for k, c in enumerate(self.choices)]
        columns = [n if n.domain.kind == "label" else as_reals(n) for pair in arms for n in pair]
        return Scores(gaps, best, Node("regret", REAL, Apply(_differ), tuple(columns)), _SIMULATED)

    def _actors_by_decision(self, intents: Any) -> dict[str, tuple[str, ...]]:
        left = [
            name for each in name_list(intents, "intents") for name in self.world.meant_by(each)
        ]
        found = {}
        for choice, seen in self._diagram.seen.items():
            found[choice.name] = tuple(actor for actor in left if actor in seen)
            left = [actor for actor in left if actor not in seen]
        if left:
            raise ScmsimError(
                f"No decision sees the actor {left[0]!r}. List it in decisions=, under the "
                "treatment that it intends."
            )
        return found


def _differ(out: Array, *columns: Array) -> None:
    out[:] = np.not_equal(columns[::2], columns[1::2]).any(axis=0)
