"""A fitted model's answers: determined by its table or refused, and with that table's error."""

import contextlib
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import scipy

from scmsim.data.intervals import Z
from scmsim.engine.nodes import Node
from scmsim.equations.world import EMPTY, World, Worlds
from scmsim.errors import ScmsimError, ScmsimWarning
from scmsim.inference import queries
from scmsim.inference.conditions import Conditions
from scmsim.inference.regimes.diagram import Diagram
from scmsim.inference.regimes.regime import Regime, arms_by_name, checked_sees
from scmsim.inference.solver import Estimate, Solver
from scmsim.learning.bounds import Question, bounds
from scmsim.learning.fitting.determined import Judge, JudgedSolver, UndeterminedError
from scmsim.learning.fitting.model import Fit

#: An `Estimate`, or a frame with the column `stderr`.
Answer = TypeVar("Answer")
#: A method of `World`, and its argument.
Step = tuple[str, Mapping[str, Any]]
_REFITS, _SEARCHES, _FEWEST_UNITS = 40, 8, 20_000
#: Kept apart from the fits, so that a query changes no model's pickle or fingerprint.
_DECLARATIONS: WeakKeyDictionary[Fit, dict[tuple[int, str], Any]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Origin:
    """A fit, the nodes that it gave, and the `steps` from there to a model."""

    fit: Fit
    nodes: Mapping[str, Node]
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> "Origin":
        return replace(self, steps=(*self.steps, step))

    def answer(
        self,
        world: World,
        solver: Solver,
        ask: Callable[[World, Solver], Answer],
        states: int = 0,
        bounded: Sequence[Any] = (),
    ) -> Answer:
        """A refusal gives the bounds on any `bounded` (quantity, treatment, outcome, arms)."""
        judge = Judge(self.fit, self.nodes)
        try:
            found = ask(world, JudgedSolver(**asdict(solver), judge=judge, states=states))
        except UndeterminedError as refusal:
            raise ScmsimError(" ".join([str(refusal), *self._bounds(bounded)])) from None
        again: list[Any] = []
        # Latent classes are slow to fit, so they get fewer refits and a wider allowance.
        is_slow = judge.needed.keys() - self.fit.choices.keys()
        for other in self._refits(judge.needed, _REFITS // 2 if is_slow else _REFITS):
            with warnings.catch_warnings(action="ignore", category=ScmsimWarning):
                try:
                    again.append(ask(other, _cheaper(solver)))
                except ScmsimError:  # Evidence may be too rare for the fewer units.
                    again.append(ask(other, solver))
        return cast(Answer, _with_error(found, again)) if again else found

    def as_sufficiency(self, event: Any, do: Any, factual: Any) -> list[Any]:
        """What to bound, if this asks whether the other arm would have changed a binary outcome."""
        if not all(isinstance(each, Mapping) for each in (event, do, factual)):
            return []
        if len(event) != 1 or len(do) != 1 or factual.keys() != {*event, *do}:
            return []
        (outcome,), (treatment,), variables = event, do, self.fit.rows.variables
        pair = [event[outcome], factual[outcome]]
        if not all(map(np.isscalar, [*pair, do[treatment], factual[treatment]])):
            return []
        if outcome not in variables or list(variables[outcome].values) not in (pair, pair[::-1]):
            return []
        return [("PS", treatment, event, (do[treatment], factual[treatment]))]

    def check_units(self, world: World, data: pd.DataFrame, outputs: Collection[Node]) -> None:
        seen = [
            world.nodes[name] for name in data if data[name].notna().any() and name in world.nodes
        ]
        Judge(self.fit, self.nodes).check([*outputs, *seen], [], Conditions())

    def regime(
        self,
        world: World,
        solver: Solver,
        search: Callable[[World, Solver], Regime],
        question: tuple[Any, Mapping[str, Any], Any],
    ) -> Regime:
        """`question` is the outcome, what each treatment sees, and the arms."""
        best, (outcome, sees, arms) = search(world, solver), question
        seen = checked_sees(world, sees, ())
        arms = arms_by_name(world, seen, arms)
        # Rules that draw their arms at random need all that any rule needs.
        judge, diagram = Judge(self.fit, self.nodes), Diagram(world, outcome, seen, arms, 1)
        judge.check([diagram.reward, *diagram.arms], [], Conditions())

        def worth(world: World, solver: Solver) -> Estimate:
            node = queries.quantity_node(Worlds(world), outcome, best.rules)
            return queries.mean(solver, node, Conditions())

        # The best of noisy values is too high, by about twice what a refit gains from new rules.
        with warnings.catch_warnings(action="ignore", category=ScmsimWarning):
            gains = [
                abs(search(other, _cheaper(solver)).value - worth(other, _cheaper(solver)))
                for other in self._refits(judge.needed, _SEARCHES)
            ]
        gain = 2 * float(np.mean(gains or [0]))
        gain = gain if gain > 1e-11 * (1 + abs(best.value)) else 0
        stderr = np.hypot(self.answer(world, solver, worth).stderr, gain)
        return Regime(best.rules, Estimate(best.value, stderr), best.optimal and not gain)

    def _refits(self, needed: Collection[str], count: int) -> Iterator[World]:
        fit, known = self.fit, _DECLARATIONS.setdefault(self.fit, {})
        for number in range(count):
            for name in needed:
                if (number, name) not in known:
                    known |= {(number, n): d for n, d in fit.again(number, name).items()}
            changed = {name: known[number, name] for name in needed}
            for classes in fit.hidden:
                if changed.keys() & classes.declared:
                    changed |= {name: known[number, name] for name in classes.declared}
            if all(changed[name] is fit.declarations[name] for name in changed):
                return
            world = EMPTY.extended(fit.declarations | changed)
            for method, argument in self.steps:
                world = getattr(world, method)(argument)
            yield world

    def _bounds(self, questions: Sequence[Any]) -> Iterator[str]:
        """Only where they come with no doubt, and are about the model as it was fitted."""
        fit = self.fit
        if any(method == "intervened" for method, _ in self.steps):
            return
        for question in (Question._make([*each, None]) for each in questions):
            names = [question.treatment, question.outcome]
            if not all(map(np.isscalar, () if question.arms is None else question.arms)):
                continue
            names[1:] = list(names[1]) if isinstance(names[1], Mapping) else names[1:]
            if len(names) == 2 and all(
                isinstance(n, str) and n in fit.graph.variables for n in names
            ):
                with (
                    contextlib.suppress(ScmsimError, ScmsimWarning),
                    warnings.catch_warnings(action="error", category=ScmsimWarning),
                ):
                    found = bounds(fit.graph, fit.rows, question, lambda *witness: None)
                    yield f"For {'the effect' if question.of == 'effect' else question.of}: {found}"


def _cheaper(solver: Solver) -> Solver:
    """The refits share their units' noise, so few units show how their answers differ."""
    return replace(solver, n=min(solver.n, max(solver.n // _REFITS, _FEWEST_UNITS)))


def _with_error(found: Any, again: list[Any]) -> Any:
    if isinstance(found, Estimate):
        return Estimate(found, np.hypot(found.stderr, _error(np.array(again)[:, None])[0]))
    values = np.array([each.iloc[:, 0].reindex(found.index) for each in again], float)
    return found.assign(stderr=np.hypot(found["stderr"], _error(values)))


def _error(values: Any) -> Any:
    """The spread of [refit, answer] values, widened as Student's t is because they are few."""
    with warnings.catch_warnings(action="ignore"):  # Of an answer that is NaN throughout.
        spread = np.nanstd(values, axis=0, ddof=1) * scipy.stats.t.ppf(0.975, len(values) - 1) / Z
        return np.where(spread > 1e-11 * np.nanmax(abs(values), axis=0).clip(1e-3), spread, 0)
