"""What every agent and scenario must do. A failure is an AssertionError that names the cause."""

import copy
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from scmsim.bandit import AdaptiveDesign, Agent, Bandit, PythonAgent, decisions_of
from scmsim.bandit.units import OPTIMAL
from scmsim.errors import ScmsimError, ScmsimWarning, whole_number
from scmsim.loader import Scenario
from scmsim.model.domain import Array
from scmsim.play.arena import Arena
from scmsim.play.decisions.arena import DecisionArena
from scmsim.scm import SCM
from scmsim.study.study import Study
from scmsim.testing.check_bandits import (
    EASY_GAP,
    ordinary,
    with_a_dose,
    with_an_easy_arm,
    with_an_easy_decision,
    with_two_decisions,
)
from scmsim.testing.statistics import FALSE_ALARM, assert_mean, checked_rate
from scmsim.trial import Records

_SHORT, _FEW = 300, 6
# A learner errs in at most this share of its later trials. The margin is what the check can miss.
_MISTAKES, _MARGIN = 0.25, 0.15


def check_agent(
    agent: Agent,
    bandit: Bandit | None = None,
    *,
    learns: bool = True,
    horizon: int = 2000,
    false_alarm: float = FALSE_ALARM,
) -> None:
    """It plays valid arms, reproducibly, starts each repetition afresh, and learns an easy problem.

    The default bandits have 2 and 3 arms, the actors P1 and P2, and the context C. An agent that
    plays no such bandit gets one of two decisions, or of a dose. Only the check of
    learning can fail by chance, at most at the rate `false_alarm`.

    >>> from scmsim.agents import Thompson
    >>> check_agent(Thompson())
    """
    observes = ["X"] if getattr(agent, "knows_observed", False) is True else []
    bandits = _defaults_for(agent, observes) if bandit is None else [bandit]
    rate, horizon = checked_rate(false_alarm), whole_number(horizon, "horizon", 2)
    name = getattr(agent, "__name__", type(agent).__name__)
    for each in bandits:
        try:
            _check_repetitions(Study(each, {name: agent}))
        except AssertionError as failure:
            if bandit is None:
                failure.add_note("This was in a default bandit. To use your own, pass bandit=.")
            raise
        if learns and decisions_of(each):
            for is_last in (False, True):
                _check_learning_decisions(agent, each, is_last, horizon, rate / 2 / len(bandits))
        elif learns:
            for best in (each.arms[0], each.arms[-1]):
                easy = with_an_easy_arm(each, best, agent.knows_observed)
                _check_learning(agent, easy, best, horizon, rate / 2 / len(bandits))


def check_scenario(
    scenario: str | os.PathLike[str], /, *, false_alarm: float = FALSE_ALARM, **parameters: Any
) -> None:
    """A built-in name or a .py file gives the same sound world and study each time it is loaded.

    `parameters` go to its `study`, or else to its `world`.

    >>> check_scenario("greedy-casino", observations=50)
    """
    if not isinstance(scenario, str | os.PathLike):
        raise ScmsimError(f"check_scenario takes a name or a .py file's path, not {scenario!r}.")
    rate = checked_rate(false_alarm)
    first, second = (Scenario(os.fspath(scenario)) for _ in range(2))
    if not hasattr(first.module, "study"):
        _check_worlds(*(each.call("world", SCM, parameters) for each in (first, second)))
        return
    study, again = (each.call("study", Study, parameters) for each in (first, second))
    _check_worlds(study.bandit_of(0).world, again.bandit_of(0).world)
    if hasattr(first.module, "world"):
        _check_worlds(*(each.call("world", SCM, {}) for each in (first, second)))
    _require(study.seed == again.seed, "The study's seed differs each time. Give it a number.")
    _require(
        np.array_equal(_check_repetitions(study), _totals(again, range(_FEW))),
        "The agents differ each time study() is called. Seed whatever it draws.",
    )
    results = Study(study.bandit, study.agents, _short(study), 200).run(progress=False)
    for name, gaps in (results.realized_regret - results.regret).items():
        try:
            assert_mean(gaps, 0, false_alarm=rate / len(study.agents))
        except AssertionError as failure:
            raise AssertionError(
                f"The realised regret of {name!r} differs from its regret, so state= leaves out "
                f"something that the agent can use. Add it. {failure}"
            ) from None


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except ScmsimError as problem:
        raise AssertionError(str(problem)) from None


def _check_worlds(world: SCM, again: SCM) -> None:
    with _as_failure():
        units, others = (each.sample(20_000, 0, include_latent=True) for each in (world, again))
    for name in dict.fromkeys([*units, *others]):
        _require(
            name in units and name in others and units[name].equals(others[name]),
            f"{name!r} differs each time the scenario is loaded. Seed whatever builds it, and let "
            "its equation draw no random numbers of its own.",
        )


def _play(study: Study, marks: list[int], repetitions: range) -> Any:
    with _as_failure():
        lag = study.delay, study.batch
        if decisions_of(bandit := study.bandit_of(0)):
            return DecisionArena(bandit, study.agents, np.array(marks), *lag).run(0, repetitions)
        arena = Arena(bandit, study.agents, np.array(marks), len(repetitions), *lag)
        return arena.run(0, repetitions)


def _short(study: Study) -> int:
    """A horizon that has all the looks of its designs."""
    designs = [agent for agent in study.agents.values() if isinstance(agent, AdaptiveDesign)]
    return max([_SHORT, *(look for design in designs for look in design.looks)])


def _totals(study: Study, repetitions: range) -> Array:
    return np.asarray(_play(study, [_short(study)], repetitions).totals)


def _check_repetitions(study: Study) -> Array:
    together, again = (_totals(study, range(_FEW)) for _ in range(2))
    alone = _totals(study, range(_FEW - 1, _FEW))
    for i, (name, agent) in enumerate(study.agents.items()):
        place = "its own attributes" if isinstance(agent, PythonAgent) else "the arrays of state()"
        remedy = f"Keep all that changes in {place}."
        _require(
            np.array_equal(together[i], again[i]),
            f"Agent {name!r} plays differently from the same seed. Draw only from rng. {remedy}",
        )
        _require(
            np.array_equal(together[i, -1], alone[i, 0]),
            f"Agent {name!r} plays a repetition differently after others than alone, so it carries "
            f"something between them. {remedy}",
        )
    return together


def _check_learning(agent: Agent, easy: Bandit, best: Any, horizon: int, rate: float) -> None:
    """Hoeffding's bound holds for any agent, because a repetition's share lies from 0 to 1."""
    count, half = math.ceil(-math.log(rate) / (2 * _MARGIN**2)), horizon // 2
    name = type(agent).__name__
    with warnings.catch_warnings(action="ignore", category=ScmsimWarning):  # Of the easy bandit.
        tally = _play(Study(easy, {name: agent}), [half, horizon], range(count))
    later = tally.totals[0, :, OPTIMAL] - tally.curves[0, :, 1, 0]
    # After a stop, the arm that it recommends stands for the trials that are left.
    is_right = tally.recommended[0] == easy.arms.index(best)
    later += is_right * (horizon - tally.trials[0].clip(half))
    # A search for the best arm explores to the end, and is judged by what it recommends.
    mistakes = 1 - max(later.mean() / (horizon - half), is_right.mean())
    _require(
        mistakes <= _MISTAKES + _MARGIN,
        f"Agent {name!r} does not learn: where the arm {best!r} is always far the best, it played "
        f"another in {mistakes:.0%} of trials {half + 1:,} to {horizon:,}. If it is slow, raise "
        "horizon=; if it is not meant to learn, pass learns=False.",
    )


def _check_learning_decisions(
    agent: Agent, bandit: Bandit, is_last: bool, horizon: int, rate: float
) -> None:
    count, half = math.ceil(-math.log(rate) / (2 * _MARGIN**2)), horizon // 2
    name, easy = type(agent).__name__, with_an_easy_decision(bandit, is_last)
    if source := agent.calibration:
        agent = copy.copy(agent)
        agent.calibration = Records(easy, observational=source.size)
    regret = _play(Study(easy, {name: agent}), [half, horizon], range(count)).curves[0, :, 0]
    share = np.diff(regret).mean() / (horizon - half) / EASY_GAP
    _require(
        share <= _MISTAKES + _MARGIN,
        f"Agent {name!r} does not learn: where one choice is always far the best, it had "
        f"{share:.0%} of the worst one's regret in trials {half + 1:,} to {horizon:,}. If it is "
        "slow, raise horizon=; if it is not meant to learn, pass learns=False.",
    )


def _defaults_for(agent: Agent, observes: Sequence[str]) -> list[Bandit]:
    if "arms" in (plays := getattr(agent, "plays", ["arms"])):
        return [ordinary(2, observes), ordinary(3, observes)]
    return [with_two_decisions() if "decisions" in plays else with_a_dose()]
