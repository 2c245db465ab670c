"""What an agent is, and what it is shown."""

import inspect
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Never

from scmsim.bandit.decisions.interface import Decision
from scmsim.bandit.participants import Source
from scmsim.errors import UnknownSettingError, name_list, suggestion, whole_number
from scmsim.model.domain import Array

MOST_BINS = 10**7


@dataclass(frozen=True)
class Problem:
    """All that an agent knows before the first trial."""

    arms: int
    contexts: int
    intents: tuple[str, ...]
    features: tuple[str, ...]
    binary: bool
    horizon: int
    prior_size: int = 0
    missing_intents: bool = False
    #: The least and the greatest outcome, as agents get it, if there are such.
    bounds: tuple[float, float] | None = None
    #: For an agent that `sees_trial`: the trial's patients, and the most classes that it can have.
    trial_size: int = 0
    trial_classes: int = 0
    #: The arms themselves, and what each sets.
    arm_values: tuple[Any, ...] = ()
    interventions: tuple[Mapping[str, Any], ...] = field(default=(), hash=False)
    #: Whether the bandit rules out some arms for some units.
    restricts_arms: bool = False
    #: What is seen after acting, and each one's values if it has few. A label comes as its place.
    observes: tuple[str, ...] = ()
    observed_values: tuple[tuple[Any, ...], ...] = ()
    #: For an agent that `knows_observed`: [context, arm, their values in row-major order].
    observed_chances: Array | None = field(default=None, compare=False)
    #: An outcome y reaches the agent as sign × (y - offset).
    outcome_sign: float = 1.0
    outcome_offset: float = 0.0
    #: With `decisions=` or a dose, each decision. `arms` and `contexts` are then the most at any.
    decisions: tuple[Decision, ...] = ()
    #: The least and the greatest dose, if the agent is to return one.
    doses: tuple[float, float] | None = None


class Seen(NamedTuple):
    """One unit, before its arm is chosen. Its arrays are good only during the call."""

    context: int  # From 0 to problem.contexts - 1.
    intents: Array  # The arm that each actor intends, or -1 if that is missing.
    features: Array  # The continuous context, not binned.
    key: Any  # A 64-bit hash of the context and the intents.


class Prior(NamedTuple):
    """Units seen before the first trial, a row each.

    An agent that `sees_trial` also gets the whole trial that they were picked from.
    """

    context: Array
    intents: Array
    features: Array
    arm: Array
    outcome: Array
    trial_row: Array  # Where each of those units is in the trial.
    trial_context: Array
    trial_intents: Array  # What each of the trial's classes intends, or -1.
    trial_arm: Array
    trial_outcome: Array


class Agent:
    """A policy: named arrays for its state, and three functions that numba compiles.

    Arms are numbered from 0, and a higher outcome is always the better one.

    >>> import numpy as np
    >>> from scmsim import SCM, Bandit, Bernoulli, Study, draw
    >>> class Greedy(Agent):
    ...     def state(self, problem: Problem):
    ...         shape = (problem.contexts, problem.arms)
    ...         return {"pulls": np.ones(shape), "mean": np.ones(shape)}
    ...
    ...     @staticmethod
    ...     def start(state, prior: Prior, rng):
    ...         for unit in range(len(prior.arm)):
    ...             state.mean[prior.context[unit], prior.arm[unit]] = prior.outcome[unit]
    ...
    ...     @staticmethod
    ...     def choose(state, seen: Seen, rng):
    ...         return draw.argmax(rng, state.mean[seen.context]), None
    ...
    ...     @staticmethod
    ...     def learn(state, seen, arm, memo, outcome):
    ...         cell = seen.context, arm
    ...         state.pulls[cell] += 1
    ...         state.mean[cell] += (outcome - state.mean[cell]) / state.pulls[cell]
    >>> world = SCM({"X": Bernoulli(0.5), "Y": lambda X: X})
    >>> study = Study(Bandit(world, treatment="X", outcome="Y"), {"greedy": Greedy()}, 100, 20)
    >>> float(study.run().regret["greedy"].max())
    1.0
    """

    #: The context variables to condition on. None means all of the bandit's.
    context: Sequence[str] | None = None
    #: The number of equally likely bins for each continuous context variable.
    bins: int = 8
    #: Where prior data come from, such as `HIRCT.calibration(...)`.
    calibration: Source | None = None
    #: Whether `seen.context` also encodes the unit's state u. Only an oracle sets this.
    sees_state: bool = False
    #: Whether `start` is also given the whole trial that its calibration set comes from.
    sees_trial: bool = False
    #: Whether `problem.observed_chances` tells it the distribution of what is seen after each arm.
    knows_observed: bool = False
    #: Whether numbers with few values are `features` too, and so do not divide `seen.context`.
    regresses: bool = False
    #: The reasons that it may stop with. Results show each one's share, even if that is 0.
    reasons: Sequence[str] = ()
    #: What it can play: one choice among "arms", several "decisions", or "doses".
    plays: Collection[str] = ("arms",)
    #: With several decisions: whether like ones have the same transitions and rewards, whether its
    #: contexts have the votes of learned classes in place of their actors, and whether
    #: `seen.intents` has the arm of its `actor`.
    markov = learns_classes = follows = False
    #: The arrays of its state that repetitions may share, to spare the processor's cache: those
    #: that never change, and scratch that no call reads before it writes.
    common: Collection[str] = ()
    #: Whether a bad index or a division by zero raises. Off is faster, and unsafe.
    check_bounds: bool = True

    def __init__(
        self,
        *,
        context: Sequence[str] | None = None,
        bins: int = 8,
        calibration: Source | None = None,
        **unknown: Never,
    ) -> None:
        if unknown:
            name = next(iter(unknown))
            known = suggestion(name, _parameters_of(type(self)))
            raise UnknownSettingError(f"{type(self).__name__} has no setting {name!r}. {known}")
        self.context = None if context is None else name_list(context, "context")
        self.bins = whole_number(bins, "bins", most=MOST_BINS)
        self.calibration = calibration

    def state(self, problem: Problem) -> Mapping[str, Any]:
        """Arrays, which each repetition gets a fresh copy of, and numbers, which are settings."""
        return {}

    @staticmethod
    def start(state: Any, prior: Prior, rng: Array) -> None:
        """Take in prior data, before the first trial."""

    @staticmethod
    def choose(state: Any, seen: Seen, rng: Array) -> tuple[int, Any]:
        """Return an arm, and a memo that `learn` gets back along with that unit's outcome."""
        raise NotImplementedError

    @staticmethod
    def learn(state: Any, seen: Seen, arm: int, memo: Any, outcome: float) -> None:
        """Take in one outcome. Other units may have been chosen for in between."""

    @staticmethod
    def learn_after(state: Any, seen: Seen, arm: int, outcome: float, after: Array) -> None:
        """Follows `learn`, with the values of the bandit's `observes` under that arm."""

    @staticmethod
    def propensity(state: Any, seen: Seen, arm: int) -> float:
        """Just after `choose`, the chance that it had of this arm, or NaN to have it estimated."""
        return math.nan

    def recommend(self, state: Any, problem: Problem) -> int | None:
        """In plain Python, the arm that it takes to be best. None means the best observed mean."""
        return None

    def beliefs(self, state: Any, problem: Problem) -> Mapping[str, Any]:
        """In plain Python, what a state means: "classes", "posteriors", both or neither."""
        return {}

    def estimates(self, state: Any, problem: Problem, seen: Seen) -> Mapping[str, Any]:
        """In plain Python, each arm's "n", "mean", "low" and "high" for this unit, or nothing."""
        return {}


def settings_of(agent: Agent) -> dict[str, Any]:
    """What stored studies and recommenders know of a built-in agent besides its name.

    Studies' fingerprints depend on this order. Only what the instance holds counts, so a new
    setting stays on the class unless it is given.
    """
    own = vars(agent)
    names = ["explore", "context", "bins", "calibration"]
    names += [name for name in own if not name.startswith("_") and not callable(own[name])]
    return {name: own[name] for name in names if name in own}


def _parameters_of(kind: type) -> list[str]:
    constructors = [vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base)]
    parameters = (p for f in constructors for p in inspect.signature(f).parameters.values())
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return [name for name in dict.fromkeys(named) if name != "self"]
