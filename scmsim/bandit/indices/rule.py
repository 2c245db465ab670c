"""A rule that is one elementwise function of an arm's numbers."""

import math
import traceback
from functools import cache
from typing import Any

import numba
import numpy as np

from scmsim.bandit.agent import Agent, Problem
from scmsim.bandit.indices.arm import Arm
from scmsim.bandit.indices.formula import SHARED, SHARED_BY_ALL, Formula, quoted
from scmsim.bandit.indices.picking import NanIndexError, chance_among_ties, pick_by
from scmsim.bandit.indices.terms import literal, number
from scmsim.bandit.rule import Rule
from scmsim.bandit.toolkit.steps import Steps
from scmsim.compiler.kernel import COMPILE_ERRORS
from scmsim.compiler.overloads import teach_numba
from scmsim.errors import ScmsimError, error_text


class IndexRule(Rule):
    """Plays each arm once, and then the one with the largest `index`. Ties break at random.

    `index` is arithmetic and NumPy's ufuncs on the numbers of an `Arm`. It is called once, with
    stand-ins for those numbers, so it must not draw or remember anything itself.

    >>> from scmsim import Study
    >>> from scmsim.agents import RDC
    >>> from scmsim.scenarios import greedy_casino
    >>> class Hopeful(IndexRule):
    ...     def index(self, arm):
    ...         return (arm.total + 5) / (arm.n + 5)
    >>> study = Study(greedy_casino.study().bandit, {"a": RDC(explore=Hopeful())}, 1000, 50)
    >>> bool(study.run().regret["a"].mean() < 30)
    True
    """

    check_bounds = False
    #: If not, `index` also scores the arms whose `n` is 0.
    tries_each_first = True

    def index(self, arm: Arm) -> Any:
        raise NotImplementedError("An IndexRule needs a method index(self, arm).")

    def compiled_steps(self) -> Steps:
        steps = super().compiled_steps()
        if type(self).pick is not Rule.pick or type(self).index is IndexRule.index:
            return steps
        code, kind = formula_of(self).code, type(self)
        holders = (vars(base) for base in kind.__mro__)
        if "group_propensity" in next(h for h in holders if h.keys() & _CHOOSING):
            return steps._replace(pick=pick_by(code), propensity=kind.group_propensity)
        propensity = Rule.group_propensity if code.is_random else chance_among_ties
        return steps._replace(pick=pick_by(code), propensity=propensity)

    def state_for(self, problem: Problem, count: int) -> dict[str, Any]:
        formula = formula_of(self)
        bounds = (0.0, 1.0) if problem.binary else problem.bounds
        if bounds is None and "outcome_range" in formula.code.inputs:
            raise ScmsimError(
                f"{type(self).__name__} needs an outcome with a least and a greatest value. State "
                "them with bounds=(low, high) beside the outcome, or use Thompson or "
                "GaussianThompson."
            )
        reach = bounds[1] - bounds[0] if bounds else 0.0
        fixed = [problem.arms, problem.horizon, reach, problem.binary, *formula.settings]
        levels = np.zeros(formula.rows)
        levels[len(SHARED) : len(SHARED) + len(fixed)] = fixed
        # A stored study goes by the version to tell that a seed's choices have changed.
        return self.sums_state(problem, count) | {"levels": levels, "sampler_version": 2}


_CHOOSING = {"index", "group_propensity"}


def formula_of(rule: IndexRule) -> Formula:
    arm, name = Arm(), type(rule).__name__
    try:
        index = number(rule.index(arm))
    except Exception as fault:
        frames = traceback.extract_tb(fault.__traceback__)[1:]
        own = [f for f in frames if "numpy" not in f.filename and "indices" not in f.filename]
        code = type(rule).index.__code__
        place = (
            (own[-1].filename, own[-1].lineno) if own else (code.co_filename, code.co_firstlineno)
        )
        raise ScmsimError(
            f"The index of {name} cannot be compiled {quoted(place)}\n{error_text(fault)}"  # type: ignore[arg-type]
        ) from None
    if rule.tries_each_first:
        place = index.place
        index = np.where(arm.n == literal(0), literal(math.inf), index)  # type: ignore[assignment, call-overload]
        index.place = place
    formula = Formula(index)
    for ufunc, place in formula.ufuncs().items():
        if not _compiles(ufunc):
            raise ScmsimError(
                f"The index of {name} cannot be compiled {quoted(place)}\nnumba has no "
                f"{ufunc.__name__} of real numbers. Write it with other functions."
            )
    return formula


@cache
def _compiles(ufunc: np.ufunc) -> bool:
    teach_numba()
    context = numba.core.registry.cpu_target.typing_context
    context.refresh()
    try:
        kind, given = context.resolve_value_type(ufunc), (numba.float64,) * ufunc.nin
        return context.resolve_function_type(kind, given, {}) is not None
    except (*COMPILE_ERRORS, ValueError):
        return False


def nan_in_words(agent: Agent, problem: Problem, fault: NanIndexError) -> str:
    rule, (n, total, squares, t, origin) = getattr(agent, "explore", agent), fault.args
    assert isinstance(rule, IndexRule)
    fixed = rule.state_for(problem, 1)["levels"][len(SHARED) :]
    inputs = {"n": n, "_sum": total, "_squares": squares, "t": t, "_origin": origin}
    line = formula_of(rule).blamed_for_nan(inputs | dict(zip(SHARED_BY_ALL, fixed, strict=False)))
    return (
        f"has an index of NaN {line}\nThe arm had n = {n:g} and a total of {total + n * origin:g}. "
        "Guard that case with np.where or np.maximum."
    )
