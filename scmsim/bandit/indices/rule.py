"""A rule that is one elementwise function of an arm's numbers."""

import os
import traceback
from typing import Any

import numpy as np

from scmsim.bandit.agent import Agent, Problem
from scmsim.bandit.indices.arm import Arm
from scmsim.bandit.indices.formula import SHARED, SHARED_BY_ALL, IndexFormula, quoted
from scmsim.bandit.indices.picking import FAULT_ROWS, chance_among_ties, pick_by
from scmsim.bandit.rule import Rule
from scmsim.bandit.toolkit.steps import Steps
from scmsim.compiler.overloads import can_call
from scmsim.engine import terms
from scmsim.engine.terms import number
from scmsim.errors import ScmsimError, error_text
from scmsim.model.domain import Array


class IndexRule(Rule):
    """Plays each arm once, and then the one with the largest `index`. Ties break at random.

    `index` is arithmetic and NumPy's ufuncs on the numbers of an `Arm`. It is called before
    a run, with stand-ins for those numbers, so it must not draw or remember anything itself.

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
        """The arm's score, by NumPy's elementwise functions. The largest is played."""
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
        if str(formula.settings) != str(formula_of(self).settings):
            raise ScmsimError(
                f"the index of {type(self).__name__} gave other numbers when it was called again. "
                "It is not called at each trial, so it cannot draw or count. Use arm.uniform, "
                "arm.normal or arm.t."
            )
        bounds = (0.0, 1.0) if problem.binary else problem.bounds
        if bounds is None and "outcome_range" in formula.code.inputs:
            raise ScmsimError(
                f"{type(self).__name__} needs an outcome with a least and a greatest value. State "
                "them with bounds=(low, high) beside the outcome, or use Thompson or "
                "GaussianThompson."
            )
        reach = bounds[1] - bounds[0] if bounds else 0.0
        fixed = [problem.arms, problem.horizon, reach, problem.binary, *formula.settings]
        levels = np.zeros(formula.rows + FAULT_ROWS)
        levels[len(SHARED) : len(SHARED) + len(fixed)] = fixed
        # A stored study goes by the version to tell that a seed's choices have changed.
        own = {"levels": levels, "kept": np.zeros(formula.code.kept), "sampler_version": 3}
        return self.sums_state(problem, count) | own


_LIBRARIES = terms.__file__, *(os.path.dirname(file) + os.sep for file in (np.__file__, __file__))
_CHOOSING = {"index", "group_propensity"}


def formula_of(rule: IndexRule) -> IndexFormula:
    arm, name = Arm(), type(rule).__name__
    try:
        index: Any = number(rule.index(arm))
    except Exception as fault:
        frames = traceback.extract_tb(fault.__traceback__)[1:]
        own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
        code = type(rule).index.__code__
        place = (
            (own[-1].filename, own[-1].lineno) if own else (code.co_filename, code.co_firstlineno)
        )
        raise ScmsimError(
            f"The index of {name} cannot be compiled {quoted(place)}\n{error_text(fault)}"  # type: ignore[arg-type]
        ) from None
    formula = IndexFormula(index, bool(rule.tries_each_first))
    for ufunc, place in formula.ufuncs.items():
        if not can_call(ufunc):
            raise ScmsimError(
                f"The index of {name} cannot be compiled {quoted(place)}\nnumba has no "
                f"{ufunc.__name__} of real numbers. Write it with other functions."
            )
    return formula


def nan_in_words(agent: Agent, levels: Array) -> str:
    """From the [lane, row] levels that the failure left."""
    own = levels[levels[:, -FAULT_ROWS].argmax()]
    n, total, squares = own[1 - FAULT_ROWS :]
    inputs = dict(zip((*SHARED, *SHARED_BY_ALL), own, strict=False))
    inputs |= {"n": n, "_sum": total, "_squares": squares}
    # An agent of the user's may hold its rule under any name.
    rule = next(
        (each for each in (agent, *vars(agent).values()) if isinstance(each, IndexRule)), None
    )
    line = formula_of(rule).blamed_for_nan(inputs) if rule else ""
    return (
        f"has an index of NaN {line}\nThe arm had n = {n:g} and a total of "
        f"{total + n * inputs['_origin']:g}. Guard that case with np.where or np.maximum."
    )
