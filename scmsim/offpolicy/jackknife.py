"""Replay a log in many orders, without each group of patients in turn, for an interval."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim.bandit import Agent
from scmsim.bandit.checks import checking
from scmsim.data.folds import folds_of
from scmsim.data.intervals import student
from scmsim.data.trial import Trial
from scmsim.engine.noise import stream_keys
from scmsim.engine.threads import in_order
from scmsim.live.evidence import Evidence
from scmsim.live.setting import Setting, View
from scmsim.model.domain import Array
from scmsim.offpolicy.thinning import Thinning
from scmsim.play.loop import stepper_for
from scmsim.play.prepared import Prepared
from scmsim.play.rejection import plain_replay, replay

Replay = Callable[..., Any]


class Log:
    def __init__(
        self, trial: Trial, setting: Setting, numbers: Array, thinning: Thinning, seed: int
    ) -> None:
        self._trial, self._setting, self._seed, self._thinning = trial, setting, seed, thinning
        intents = trial.intents.reshape(len(trial), len(trial.actors))
        rewards, groups = trial.outcomes.rewards, range(thinning.groups)
        self._patients = numbers, intents, rewards
        self._group = folds_of(trial, thinning.groups, np.random.default_rng(seed))
        self.trial_means = np.array([rewards[self._group != g].mean() for g in groups])

    def player(self, name: str, agent: Agent, horizon: int) -> Replay:
        """A function that replays the log once."""
        kind, local = stepper_for(agent), threading.local()
        with checking(name, agent):
            view = View(self._setting, agent)
            # It is also asked about the patients who are then passed over.
            problem, cohort = view.problem(len(self._group)), view.cohort(*self._patients)
            prepared = Prepared(name, agent, problem, [replay]) if kind.is_compiled else None
        arms, prior = self._trial.arm.astype(np.int64), Evidence.none(self._setting).prior(view)

        def run(rng: Array, kept: Array, order: Array, shuffle: Array, pulls: Array) -> Any:
            arguments = arms, kept, order, horizon, shuffle, pulls
            if prepared is None:
                stepper = kind(name, agent, problem)
                stepper.start(rng, prior)
                return plain_replay(stepper, cohort, *arguments)
            if not hasattr(local, "state"):
                local.state = prepared.new_state(1)
            return prepared.play(replay, local.state, rng, cohort.units, *arguments, prior=prior)

        return run

    def play(self, name: str, run: Replay, each: int, threads: int) -> tuple[Array, Array]:
        """Its mean outcome without each group in `each` orders, and its pulls of each arm."""
        groups = self._thinning.groups
        shuffles, rngs = (
            stream_keys(self._seed, stream, range(groups * each)).reshape(groups, each, 1)
            for stream in ("log", f"agent {name}")
        )
        pulls = np.zeros((groups, len(self._setting.arms)))
        # It compiles here, where Ctrl-C works.
        run(rngs[0, :1].copy(), np.zeros(0), np.arange(0), shuffles[0, 0].copy(), pulls[0])

        def without(group: int, stop: threading.Event) -> list[float]:
            kept, means = self._chances_without(group), []
            order = np.flatnonzero(kept)
            for place in range(each):
                rng, shuffle = rngs[group, place, None].copy(), shuffles[group, place].copy()
                means.append(run(rng, kept, order, shuffle, pulls[group]))
                if stop.is_set():
                    break
            return means

        return np.array(list(in_order(without, range(groups), threads))), pulls.sum(axis=0)

    def _chances_without(self, group: int) -> Array:
        """Of keeping each row. To leave out a cluster upsets the balance of the arms."""
        trial, chance = self._trial, np.where(self._group == group, 0, self._thinning.chance)
        if trial.design.cluster is not None:
            totals = np.bincount(trial.arm, chance)
            chance *= (totals.min() / totals.clip(1e-300))[trial.arm]
        return chance


def interval(runs: Array) -> tuple[float, float, float]:
    """From [group left out, order]. The spread between groups includes noise from the orders.

    That noise is subtracted, with Satterthwaite's degrees of freedom, if it narrows the interval.
    """
    means, (groups, orders) = np.nanmean(runs, axis=1), runs.shape
    spread = (groups - 1) * means.var()
    noise = np.nanvar(runs, axis=1, ddof=1).mean() / orders
    reach = student(groups - 1) * math.sqrt(spread)
    variance = spread - (groups - 2) * noise
    if variance > spread / 2:
        freedom = (groups - 1) * (variance / spread) ** 2
        reach = min(reach, student(freedom) * math.sqrt(variance))
    return means.mean(), means.mean() - reach, means.mean() + reach
