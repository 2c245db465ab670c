"""One agent in a study of several decisions or of doses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim.bandit import Agent, Bandit, Prior, PythonAgent, decisions_of
from scmsim.bandit.checks import checking, reasons_of
from scmsim.bandit.decisions.course import Columns, Course, Patients
from scmsim.engine.noise import stream_keys
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.decisions.classes import Classes, fitting_times
from scmsim.play.decisions.compiled import DRIVERS, CompiledAgents
from scmsim.play.decisions.history import History
from scmsim.play.decisions.python import PythonAgents
from scmsim.play.decisions.regimes import RegimeTally
from scmsim.play.decisions.view import View
from scmsim.play.delayed import due_after
from scmsim.play.lanes import Schedule
from scmsim.play.prepared import Prepared
from scmsim.play.python_stepper import copy_of

_MOST_TALLIED = 2**22


class DecisionPlayer:
    """It holds the agent `compiled`, or else a copy of it as `agent`."""

    compiled: Prepared | None = None
    agent: Any = None
    design = None

    def __init__(self, name: str, agent: Agent, bandit: Bandit, horizon: int) -> None:
        decisions = decisions_of(bandit)
        assert decisions
        self.name, self.decisions = name, decisions
        with checking(name, agent, "doses" if decisions.doses else "decisions"):
            self.source = agent.calibration
            if self.source and self.source.bandit is not bandit:
                raise ScmsimError("its records are of another Bandit. Make them from the study's.")
            if reasons_of(agent):
                raise ScmsimError("with several decisions or a dose, an agent cannot stop itself.")
            self.view = view = View(agent, decisions, horizon)
            self.variables = [list(named) for named in view.named]
            if isinstance(agent, PythonAgent):
                self.agent = copy_of(name, agent)
            else:
                self.compiled = Prepared(name, agent, view.problem, DRIVERS)
        self.scores = decisions.scores_for_any_policy if view.sees_more else decisions.scores
        # Choices that rest on what is not seen would confound the estimate.
        is_sound = decisions.has_tables and not view.sees_more
        self.has_regime = is_sound and RegimeTally.size_for(view) <= _MOST_TALLIED
        self.scoring = [*self.scores.gaps, self.scores.best, decisions.scores.mistakes]

    def prior(self, seed: int, repetitions: range) -> Prior:
        """Its records. Their contexts and arms are [lane, record, decision]."""
        stages, lanes = self.decisions.stages, len(repetitions)
        contexts = arms = np.zeros((lanes, 0, len(stages)), np.int32)
        outcomes = nothing = np.zeros((lanes, 0))
        if self.source:
            nodes = [*self.view.contexts, *(stage.as_arm(stage.choice) for stage in stages)]
            found = self.source.sampler(nodes, False)(seed, repetitions)
            contexts, arms = (
                c.copy() for c in np.split(np.stack(found.columns, axis=2), 2, axis=2)
            )
            outcomes = found.outcome
        return Prior(contexts, nothing, nothing, arms, outcomes, *[nothing] * 5)


class Playing:
    """That agent in some repetitions, from their first patients to their last."""

    def __init__(
        self,
        player: DecisionPlayer,
        course: Course,
        history: History,
        schedule: Schedule,
        seed: int,
        repetitions: range,
        keeps_regime: bool,
    ) -> None:
        self._player, self._view, self._course = player, player.view, course
        self.history, self._schedule, self._lanes = history, schedule, len(repetitions)
        keys = stream_keys(seed, f"agent {player.name}", repetitions)
        self.agents: Any
        if player.compiled:
            self.agents = CompiledAgents(player.compiled, history, repetitions, keys)
        else:
            self.agents = PythonAgents(
                player.name, player.agent, self._view, history, repetitions, keys
            )
        self.agents.start(player.prior(seed, repetitions))
        is_tallied = keeps_regime and player.has_regime
        self._tally = RegimeTally(self._view, self._lanes) if is_tallied else None
        self._classes, self._fits, self._learned = None, set[int](), 0
        if any(self._view.classes):
            self._classes = Classes(self._view, self._lanes)
            self._fits = fitting_times(self._view.problem.horizon)
            self._contexts_without_votes = history.contexts.copy()
            self._note_classes()

    def play(
        self,
        patients: Patients,
        first: int,
        count: int,
        on_choices: Callable[[Any, int], None] | None,
    ) -> None:
        """`on_choices` is given the agents once a patient has had all of them."""
        history, view, decisions = self.history, self._view, self._player.decisions
        _, delay, batch = self._schedule
        for trial in range(first, first + count):
            row, columns = trial % len(history.arms), patients.at(trial - first)
            if trial in self._fits:
                self._regroup(trial)
            if on_choices:
                self.agents.remember()
            for place, stage in enumerate(decisions.stages):
                self._course.take(place, columns, self._lanes)
                self._note(row, place, columns)
                self.agents.choose(trial, place, columns)
                columns[stage.choice] = stage.coded(history.arms[row, place])
            self._course.take(len(decisions.stages), columns, self._lanes)
            decisions.outcome.check_declared_bounds(columns)
            history.outcomes[row] = columns[decisions.reward]
            for place, reward in enumerate(view.rewards):
                history.rewards[row, place] = columns[reward]
            if on_choices:
                on_choices(self, trial)
            if due := due_after(trial, delay, batch):
                self.agents.learn(due)
                self._learned = due.stop
        if self._tally and not self._classes:
            self._tally.add(history, self.rows(first, count))

    def rows(self, first: int, count: int) -> slice:
        return slice(start := first % len(self.history.arms), start + count)

    def regimes(self) -> Array | None:
        if not self._tally:
            return None
        if self._classes:
            self._tally.add(self.history, slice(self._view.problem.horizon))
        return self._tally.regimes(self._player.decisions.stages, self._classes)

    def _note(self, row: int, place: int, columns: Columns) -> None:
        history, view = self.history, self._view
        history.contexts[row, place] = columns[view.contexts[place]]
        for column, node in enumerate(view.intents[place].values()):
            history.intents[row, place, :, column] = columns[node]
        for column, node in enumerate(view.features[place].values()):
            history.features[row, place, :, column] = columns[node]
        if self._classes:
            self._contexts_without_votes[row, place] = history.contexts[row, place]
            history.contexts[row, place] += self._classes.context_of(place, history.intents[row])

    def _regroup(self, trial: int) -> None:
        """With the classes fitted anew, the agent learns its whole history again."""
        assert self._classes
        intents = self.history.intents[:trial]
        self._classes.refit(intents)
        for place in range(intents.shape[1]):
            votes = self._classes.context_of(place, intents.swapaxes(0, 1))
            self.history.contexts[:trial, place] = (
                self._contexts_without_votes[:trial, place] + votes
            )
        self.agents.forget()
        self._note_classes()
        self.agents.learn(range(self._learned))

    def _note_classes(self) -> None:
        if self._classes and hasattr(self.agents.fields, "outcomes"):
            self.agents.fields.outcomes[...] = self._classes.outcomes()
