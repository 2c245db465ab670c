"""A stopping rule may remember its looks, wherever it keeps them."""

import itertools
import sys
import threading
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType

import numpy as np
import pytest
from scipy.stats import binom

from scmsim import SCM, Agent, Bandit, Bernoulli, PythonAgent, ScmsimError, Study
from scmsim.agents import Random

COIN = Bandit(SCM({"X": Bernoulli(0.5), "Y": Bernoulli(0.5)}), treatment="X", outcome="Y")
streak = 0
notes = sys.modules["notes_of_a_rule"] = ModuleType("notes_of_a_rule")
notes.streak = 0


def is_high(run):
    return bool(run.total.sum() > run.trial / 2)


def count_up(run):
    global streak
    streak += is_high(run)


def in_a_global(run):
    count_up(run)
    return streak == 2


def in_a_module(run):
    notes.streak += is_high(run)
    return notes.streak == 2


def in_an_import(run):
    import notes_of_a_rule

    notes_of_a_rule.streak += is_high(run)
    return notes_of_a_rule.streak == 2


def in_a_default(run, highs=deque()):  # noqa: B006
    highs.append(is_high(run))
    return sum(highs) == 2


def in_a_closure():
    highs = 0

    def note(run):
        nonlocal highs
        highs += is_high(run)

    return lambda run: note(run) or highs == 2


def in_an_array(highs, run):
    highs[0] += is_high(run)
    return highs[0] == 2


@dataclass
class OnTheInstance:
    highs: list = field(default_factory=list)
    lock: object = field(default_factory=threading.Lock)

    def __call__(self, run):
        with self.lock:
            self.highs.append(is_high(run))
        return self.count == 2

    @property
    def count(self):
        return sum(self.highs)


class Base:
    highs = 0

    @classmethod
    def note(cls, run):
        cls.highs += is_high(run)


class OnTheClass(Base):
    def stop(self, run):
        super().note(run)
        return self.highs == 2


def in_an_iterator(counter=itertools.count(1)):  # noqa: B008
    return lambda run: is_high(run) and next(counter) == 2


RULES = [in_a_global, in_a_module, in_a_default, in_a_closure(), OnTheInstance(), OnTheClass().stop]
RULES += [partial(in_an_array, np.zeros(1)), in_an_iterator(), in_an_import]


@pytest.mark.parametrize("rule", RULES)
def test_two_high_looks_in_a_row_have_their_binomial_chance(rule):
    exact = sum(binom.pmf(k, 10, 0.5) * binom.sf(10 - k, 10, 0.5) for k in range(6, 11))
    study = Study(COIN, {"a": Random(), "b": Random()}, 30, 600, looks=[10, 20], stop=rule)
    trials = study.run(threads=2).measures["trials"]
    assert set(trials) == {20, 30}
    assert abs((trials == 20).mean() - exact) < 4 * (exact * (1 - exact) / 600) ** 0.5
    assert streak == notes.streak == Base.highs == 0


def test_a_measure_reads_what_its_repetitions_rule_noted():
    rule = OnTheInstance()
    measures = {"highs": lambda run: rule.count}
    study = Study(COIN, {"a": Random()}, 30, 200, looks=[10, 20], stop=rule, measures=measures)
    found = study.run().measures
    assert ((found["highs"] == 2) == (found["trials"] == 20)).all()
    assert set(found["highs"]) == {0, 1, 2}


def test_copies_do_not_draw_the_same_random_numbers():
    generator, draws = np.random.default_rng(0), []
    stop = lambda run: draws.append(generator.random()) or draws[0] < 0.5  # noqa: E731
    trials = Study(COIN, {"a": Random()}, 30, 400, looks=[10], stop=stop).run().measures["trials"]
    assert abs((trials == 10).mean() - 0.5) < 4 * 0.025


def test_memory_that_cannot_be_copied_is_refused():
    bounds = (bound for bound in (7, 12))
    stop = lambda run: run.total.sum() > next(bounds)  # noqa: E731
    with pytest.raises(ScmsimError, match="cannot be copied"):
        Study(COIN, {"a": Random()}, 30, 5, looks=[10, 20], stop=stop).run()


class RoundRobin(PythonAgent):
    def choose(self, seen):
        return seen.trial % 2


@pytest.mark.parametrize("rates", [(0.4, 0.6), (0.6, 0.4)])
def test_ties_for_the_best_mean_are_fair(rates):
    joint = np.outer(binom(5, 0.4).pmf(range(6)), binom(5, 0.6).pmf(range(6)))
    exact = 0.2 * (np.tril(joint, -1).sum() + np.trace(joint) / 2)
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: rates[X])})
    study = Study(Bandit(world, treatment="X", outcome="Y"), {"a": RoundRobin()}, 10, 3000)
    regret = study.run().simple_regret["a"]
    assert abs(regret.mean() - exact) < 4 * regret.sem()


class ChangesItsMind(RoundRobin):
    def learn(self, seen, arm, outcome):
        self.trials = seen.trial

    def recommend(self):
        return int(self.trials != 7)


class CompiledToChangeItsMind(Agent):
    def state(self, problem):
        return {"trials": np.zeros(1)}

    @staticmethod
    def choose(state, seen, rng):
        state.trials[0] += 1
        return int(state.trials[0]) % 2, None

    def recommend(self, state, problem):
        return int(state.trials[0] != 7)


@pytest.mark.parametrize("agent", [ChangesItsMind(), CompiledToChangeItsMind()])
def test_the_recommendation_is_the_one_at_the_stop(agent):
    world = SCM({"X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.2 + 0.6 * X)})
    bandit = Bandit(world, treatment="X", outcome="Y")
    results = Study(bandit, {"a": agent}, 500, 40, looks=[7], stop=is_high).run()
    stopped = results.measures["trials"].to_numpy() == 7
    assert 0 < stopped.sum() < 40
    np.testing.assert_allclose(results.simple_regret["a"], 0.6 * stopped)
