"""Replay a log in many orders, without each group of patients in turn, for an interval."""

import math
import threading
from typing import Any

import numpy as np
import scipy

from scmsim.bandit import Agent
from scmsim.bandit.checks import checking
from scmsim.data.folds import stratified_folds
from scmsim.data.trial import Trial
from scmsim.engine.noise import stream_keys
from scmsim.engine.threads import in_order
from scmsim.live.evidence import Evidence
from scmsim.live.setting import Setting, View
from scmsim.model.domain import Array
from scmsim.play.prepared import Prepared
from scmsim.play.rejection import replay

GROUPS = 20


class Log:
    def __init__(self, trial: Trial, setting: Setting, numbers: Array, seed: int) -> None:
        self._setting, self._seed, counts = setting, seed, np.bincount(trial.arm)
        intents = trial.intents.reshape(len(trial), len(trial.actors))
        rewards = trial.outcomes.rewards
        self._patients = numbers, intents, rewards
        self._logged = trial.arm.astype(np.int64), counts.min() / counts
        self._group = stratified_folds(trial.arm, GROUPS, np.random.default_rng(seed))
        self.trial_means = np.array([rewards[self._group != g].mean() for g in range(GROUPS)])

    def player(self, name: str, agent: Agent, horizon: int) -> tuple[Prepared, View, int]:
        with checking(name, agent):
            view = View(self._setting, agent)
            # It is also asked about the patients who are then passed over.
            return Prepared(name, agent, view.problem(len(self._group)), [replay]), view, horizon

    def play(
        self, agent: Prepared, view: View, horizon: int, each: int, threads: int
    ) -> tuple[Array, Array]:
        """Its mean outcome without each group in `each` orders, and its pulls of each arm."""
        log = view.units(*self._patients), *self._logged
        prior = Evidence.none(self._setting).prior(view)
        keys = [
            stream_keys(self._seed, stream, range(GROUPS * each)).reshape(GROUPS, each, 1)
            for stream in ("log", f"agent {agent.name}")
        ]
        pulls = np.zeros((GROUPS, agent.problem.arms))

        def run(state: list[Any], order: Array, group: int, place: int) -> Any:
            rngs, own = keys[1][group, place, None].copy(), keys[0][group, place].copy()
            arguments = *log, order, horizon, own, pulls[group]
            return agent.play(replay, state, rngs, *arguments, prior=prior)

        run(agent.new_state(1), np.arange(0), 0, 0)  # It compiles here, where Ctrl-C works.

        def without(group: int, stop: threading.Event) -> list[float]:
            state, order, means = agent.new_state(1), np.flatnonzero(self._group != group), []
            for place in range(each):
                means.append(run(state, order, group, place))
                if stop.is_set():
                    break
            return means

        return np.array(list(in_order(without, range(GROUPS), threads))), pulls.sum(axis=0)


def interval(runs: Array) -> tuple[float, float, float]:
    """From [group left out, order]. The spread between groups includes noise from the orders.

    That noise is subtracted, with Satterthwaite's degrees of freedom, if it narrows the interval.
    """
    means, orders = np.nanmean(runs, axis=1), runs.shape[1]
    spread = (GROUPS - 1) * means.var()
    noise = np.nanvar(runs, axis=1, ddof=1).mean() / orders
    reach = scipy.special.stdtrit(GROUPS - 1, 0.975) * math.sqrt(spread)
    variance = spread - (GROUPS - 2) * noise
    if variance > spread / 2:
        freedom = (GROUPS - 1) * (variance / spread) ** 2
        reach = min(reach, scipy.special.stdtrit(freedom, 0.975) * math.sqrt(variance))
    return means.mean(), means.mean() - reach, means.mean() + reach
