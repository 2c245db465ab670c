"""A regret study: agents, a bandit, and many repetitions."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit import AdaptiveDesign, Agent, Bandit, decisions_of, nodes_of
from scmsim.bandit.checks import checking, named_agents, reasons_of
from scmsim.bandit.design import checked_looks
from scmsim.bandit.stopping import Progress
from scmsim.compiler.copies import Copier
from scmsim.engine.noise import checked_seed
from scmsim.errors import ScmsimError, require_known, whole_number
from scmsim.model.domain import Array
from scmsim.play.arena import Arena
from scmsim.play.decisions.arena import DecisionArena
from scmsim.study.decisions.game import DecisionGame, described
from scmsim.study.decisions.patients import logged_decisions, traced_decisions
from scmsim.study.endings import StoppingPlan
from scmsim.study.log import logged
from scmsim.study.record import Record, pieces, plain, stages_for
from scmsim.study.results import Results
from scmsim.study.running.game import Game, RegretGame
from scmsim.study.running.job import Job
from scmsim.study.running.new_worlds import Maker, NewBanditsGame
from scmsim.study.running.run import MOST_REPETITIONS, Run
from scmsim.study.storage.identity import digests_of_bandit, identity_of, versions
from scmsim.study.trace import Trace, traced

MOST_TRIALS = 10**10
MOST_PENDING = 10**7
MOST_LOGGED = 10**7
#: Of repetitions × agents × arms. Past it, the results do not keep each arm's tally.
MOST_KEPT = 5 * 10**7
SIZES = ("horizon", "repetitions", "seed", "delay", "batch")


class Study:
    """`repetitions` runs of `horizon` trials for each agent. All agents meet the same units.

    `bandit` may be a function of a NumPy generator, which makes one for each repetition.

    An outcome is known once `delay` more units have had their arms, and agents learn what is known
    after every `batch` units.

    A repetition ends at the first of its `looks` at which `stop(run)` is true, or where its agent
    stops it. Each of `measures` is then called on it. `run` has the `trial`, and `n`, `total`,
    `mean` and `sd` by arm.

    >>> from scmsim.agents import RDC, Thompson
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> results = Study(bandit, {"ts": Thompson(), "rdc": RDC()}, 1000, repetitions=50).run()
    >>> results.summary()["regret"].idxmin()
    'rdc'
    """

    def __init__(
        self,
        bandit: Bandit | Callable[[np.random.Generator], Bandit],
        agents: Mapping[str, Agent],
        horizon: int = 10_000,
        repetitions: int = 1000,
        seed: int | None = 0,
        *,
        delay: int = 0,
        batch: int = 1,
        looks: Iterable[int] = (),
        stop: Callable[[Progress], Any] | None = None,
        measures: Mapping[str, Callable[[Progress], Any]] | None = None,
    ) -> None:
        if not (isinstance(bandit, Bandit) or callable(bandit)):
            raise ScmsimError(
                f"A study needs a Bandit, or a function of rng that makes one, not a "
                f"{type(bandit).__name__}."
            )
        self.bandit: Any = bandit
        self.agents = named_agents(agents)
        self.horizon = whole_number(horizon, "horizon", most=MOST_TRIALS)
        self.repetitions = whole_number(repetitions, "repetitions", most=MOST_REPETITIONS)
        self.seed = checked_seed(seed)
        self.delay = whole_number(delay, "delay", 0, MOST_PENDING)
        self.batch = whole_number(batch, "batch", 1, MOST_PENDING)
        self.looks, self.stop, self.measures = looks, stop, measures
        self.looks = self._plan().looks
        self.is_unseeded = seed is None
        self.shared_settings: Mapping[str, Any] = {}

    def run(
        self,
        threads: int | None = None,
        executor: Executor | None = None,
        out: str | os.PathLike[str] | None = None,
        *,
        stderr: float | Mapping[str, float] | None = None,
        max_repetitions: int = 10**6,
        progress: bool = True,
    ) -> Results:
        """Run on `threads`, by default one a core, or on an `executor`. Neither changes a result.

        `out` is a folder to store into and resume from. With `stderr`, repetitions are added until
        each agent's regret has at most that standard error. For measures, give a dictionary.
        """
        run = Run(threads, executor, out, stderr, max_repetitions, progress)
        job = self._job({}, fingerprinted=out is not None)
        run.finish([job])
        if job.record.error:
            raise ScmsimError(job.record.error)
        return Results(job.record, job.whole(), job.bandit)

    def bandit_of(self, repetition: int) -> Bandit:
        """The study's bandit, or the one that its function makes for that repetition."""
        if isinstance(self.bandit, Bandit):
            return self.bandit
        return Maker(self.bandit, Bandit).made(self.seed, whole_number(repetition, "repetition", 0))

    def trace(self, repetition: int, agent: str | None = None) -> Trace:
        """One repetition of one agent, trial by trial, exactly as `run` plays it.

        >>> from scmsim.scenarios import greedy_casino
        >>> greedy_casino.study().trace(7, "Thompson").trials.columns.tolist()
        ['D', 'B', 'intent', 'X', 'Y', 'optimal', 'regret']
        """
        name = self._one(agent)
        number = whole_number(repetition, "repetition", 0, MOST_REPETITIONS - 1)
        whole_number(self.horizon, "The horizon of a trace", most=MOST_LOGGED)
        bandit, marks = self.bandit_of(number), np.arange(1, self.horizon + 1)
        game = self._game_on({name: self.agents[name]}, marks)(bandit)
        if isinstance(game, DecisionGame):
            return traced_decisions(bandit, game.arena, self.seed, number)
        return traced(bandit, self.agents[name], game, self.seed, number)

    def log(self, agent: str | None = None, repetitions: int = 1) -> pd.DataFrame:
        """A row for each trial of an agent's first repetitions, exactly as `run` plays them.

        Each has the model's observed variables under the arm played, and that arm's `propensity`.
        Where `exact_propensity` is false, that was estimated from choices by copies of the agent.

        >>> from scmsim.scenarios import greedy_casino
        >>> greedy_casino.study().log("Thompson").columns.tolist()
        ['repetition', 'trial', 'intent', 'X', 'Y', 'propensity', 'exact_propensity']
        """
        name = self._one(agent)
        count = whole_number(
            repetitions, "With this horizon, repetitions", most=max(1, MOST_LOGGED // self.horizon)
        )
        whole_number(self.horizon, "The horizon of a log", most=MOST_LOGGED)
        game_on, tables = self._game_on({name: self.agents[name]}, np.array([self.horizon])), []
        for some in pieces(range(count), count if isinstance(self.bandit, Bandit) else 1):
            bandit = self.bandit_of(some.start)
            if isinstance(game := game_on(bandit), DecisionGame):
                tables += [logged_decisions(bandit, game.arena, self.seed, each) for each in some]
            else:
                tables += logged(bandit, self.agents[name], game, self._record({}, bandit), some)
        if not tables:
            raise ScmsimError(
                "Every repetition stopped before its first trial, so there is no log."
            )
        return pd.concat(tables, ignore_index=True)

    def _one(self, agent: str | None) -> str:
        name = next(iter(self.agents)) if agent is None and len(self.agents) == 1 else agent
        require_known(name, self.agents, "agent")
        return str(name)

    def _plan(self) -> StoppingPlan:
        return StoppingPlan.checked(self.looks, self.stop, self.measures, self.horizon)

    def _game_on(
        self, agents: Mapping[str, Agent], checkpoints: Array, **sizes: Any
    ) -> Callable[[Bandit], RegretGame | DecisionGame]:
        """Without `sizes`, it is for one repetition at a time."""
        lag = {"delay": self.delay, "batch": self.batch, "most_lanes": 1}
        return partial(_game, agents, checkpoints, self._plan(), lag | sizes)

    def _stages(self) -> list[int]:
        looks, may_stop = list(self.looks if self.stop else ()), False
        for name, agent in self.agents.items():
            if isinstance(agent, AdaptiveDesign):
                with checking(name, agent):
                    looks += [*checked_looks(agent.looks, self.horizon), self.horizon]
            else:
                may_stop |= bool(reasons_of(agent))
        return stages_for(looks, self.horizon, may_stop)

    def _record(self, parameters: Mapping[str, Any], bandit: Bandit) -> Record:
        graph = bandit.world.graph
        return Record(
            plain(parameters),
            plain(self.shared_settings),
            **{name: getattr(self, name) for name in SIZES},
            agents=list(self.agents),
            **_of_bandit(bandit, self.repetitions * len(self.agents)),
            yardstick=bandit.yardstick,
            looks=list(self.looks) if self.stop else [],
            measures=list(self.measures or ()),
            has_new_worlds=not isinstance(self.bandit, Bandit),
            stages=self._stages(),
            reasons=list(dict.fromkeys(r for a in self.agents.values() for r in reasons_of(a))),
            parents={name: list(graph.pred[name]) for name in graph},
            latent=[name for name, latent in graph.nodes(data="latent") if latent],
        )

    def _job(self, parameters: Mapping[str, Any], fingerprinted: bool) -> Job:
        bandit = self.bandit_of(0)
        record = self._record(parameters, bandit)
        nodes = None if record.has_new_worlds or record.decisions else nodes_of(bandit)
        sizes: dict[str, Any] = {"stages": record.stages}
        if not record.has_new_worlds:
            sizes |= {"most_lanes": record.group_size, "repetitions": self.repetitions}
        game_on = self._game_on(self.agents, record.checkpoints, **sizes)
        first = game_on(bandit)
        game: Game = first
        if record.has_new_worlds:
            record.keeps_arms &= not record.decisions
            # A sweep's next cell may change what the function or the agents read.
            function, game_on = Copier((self.bandit, game_on))()
            game = NewBanditsGame(maker := Maker(function, Bandit), game_on, first)
            maker.require_repeatable(self.seed, digests_of_bandit)
        game.keeps_arms = record.keeps_arms
        if fingerprinted:
            record.fingerprint = identity_of(bandit, self.agents, first.arena.players, first.plan)
            record.versions, record.sampler_version = versions(), int(game.sampler_versions().max())
            if record.has_new_worlds:
                record.fingerprint |= Maker(self.bandit, Bandit).fingerprint()
            elif nodes:
                record.arm_means, record.arm_means_error = nodes.overall_means or (None, 0.0)
        return Job(record, game, nodes)


def _game(
    agents: Mapping[str, Agent],
    checkpoints: Array,
    plan: StoppingPlan,
    sizes: Mapping[str, Any],
    bandit: Bandit,
) -> RegretGame | DecisionGame:
    if not decisions_of(bandit):
        arena = Arena(bandit, agents, checkpoints, looks=plan.stopping_looks, **sizes)
        return RegretGame(arena, plan)
    if plan.stop or plan.measures:
        raise ScmsimError(
            "stop= and measures= read each arm's tally, so they need one choice among listed arms. "
            "With decisions= or a dose, work from study.log()."
        )
    own = DecisionArena(bandit, agents, checkpoints, sizes["delay"], sizes["batch"])
    return DecisionGame(own, plan, sizes.get("repetitions", 1))


def _of_bandit(bandit: Bandit, runs: int) -> dict[str, Any]:
    """Its part of a record."""
    if decisions := decisions_of(bandit):
        scores, outcome, width = decisions.scores, decisions.outcome, decisions.cells
        own = {"notes": [scores.note] if scores.note else [], "yardstick_error": scores.error}
        own["decisions"] = described(decisions)
    else:
        nodes = nodes_of(bandit)
        outcome, width = nodes.outcome, len(bandit.arms)
        own = {"notes": nodes.notes, "yardstick_error": nodes.means.error + nodes.scores.error}
        own["arms"] = list(bandit.arms)
    scale = [outcome.sign, outcome.offset]
    return own | {"keeps_arms": runs * width <= MOST_KEPT, "outcome_scale": scale}
