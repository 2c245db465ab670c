"""A compiled agent in many repetitions, called for all of them at each decision."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba.typed import List

from scmsim.bandit import Prior, Problem, Step
from scmsim.bandit.decisions.course import Columns
from scmsim.compiler.intrinsics import blank_item, borrowed, borrowed_items
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.decisions.history import History
from scmsim.play.inlining import Functions
from scmsim.play.prepared import BadChoiceError, Prepared
from scmsim.play.propensity import DRAWS
from scmsim.play.stepper import where

_BYTES_OF_COPIES = 2**23


def _starting(agent: Functions) -> Callable[..., Any]:
    choose = agent.choose

    def drive(
        state: Any, rng: Array, lane: int, history: History, size: int
    ) -> tuple[bool, int, Any]:
        """Returns a holder of the memos' list, whose type only compiled code knows."""
        of_its_type, holder = [], List()
        if size < 0:  # Dead branch: it lets numba infer the memo's type.
            seen = Step(size, size, history.intents[0, 0, 0], history.features[0, 0, 0], size, 0.0)
            of_its_type.append((size, choose(state, seen, rng)[1]))
        holder.append(
            [blank_item(of_its_type)] * (size if lane == history.arms.shape[2] - 1 else 0)
        )
        return True, 0, holder

    return drive


def _choosing(agent: Functions) -> Callable[..., Any]:
    choose, propensity = agent.choose, agent.propensity

    def drive(
        state: Any,
        rng: Array,
        lane: int,
        history: History,
        row: int,
        decision: int,
        ends: tuple[float, float],
        holder: Any,
    ) -> tuple[bool, Any, None]:
        history, at = borrowed(history), (np.uint64(row), np.uint64(decision), np.uint64(lane))
        if state.restricts_arms:
            for other in range(len(state.allowed_arms)):
                state.allowed_arms[other] = other <= ends[1]
        context: Any = np.int64(history.contexts[at])
        seen = Step(decision, context, history.intents[at], history.features[at], -1, 0.0)
        arm, memo = choose(state, seen, rng)
        if not ends[0] <= arm <= ends[1]:
            return False, (lane, arm), None
        history.arms[at], (_, decisions, lanes) = arm, history.arms.shape
        borrowed_items(holder[0])[(row * decisions + decision) * lanes + lane] = (row, memo)
        if len(history.chances):
            history.chances[at] = propensity(state, seen, history.arms[at])
        return history.arms[at] == arm, (lane, arm), None

    return drive


def _learning(agent: Functions) -> Callable[..., Any]:
    learn = agent.learn

    def drive(
        state: Any, rng: Array, lane: int, history: History, first: int, last: int, holder: Any
    ) -> tuple[bool, int, None]:
        history, memos = borrowed(history), borrowed_items(holder[0])
        ring, decisions, lanes = history.arms.shape
        for trial in range(first, last):
            row = np.int64(np.uint64(trial) % np.uint64(ring))
            for decision in range(decisions):
                at = np.uint64(row), np.uint64(decision), np.uint64(lane)
                after: Any = (
                    history.contexts[row, decision + 1, lane] if decision + 1 < decisions else -1
                )
                context: Any = np.int64(history.contexts[at])
                seen = Step(
                    decision,
                    context,
                    history.intents[at],
                    history.features[at],
                    after,
                    history.rewards[at],
                )
                memo = memos[(row * decisions + decision) * lanes + lane][1]
                learn(state, seen, history.arms[at], memo, history.outcomes[row, lane])
        return True, 0, None

    return drive


DRIVERS = _starting, _choosing, _learning


def ends_of(problem: Problem, decision: int) -> tuple[float, float]:
    """The least and the greatest choice."""
    return problem.doses or (0.0, len(problem.decisions[decision].arms) - 1.0)


def wrong_choice(
    name: str, choice: Any, problem: Problem, decision: int, place: str
) -> ScmsimError:
    (low, high), treatment = ends_of(problem, decision), problem.decisions[decision].name
    choice = choice.item() if isinstance(choice, np.generic) else choice
    remedy = f"Its arms are numbered from 0 to {high:g}, whatever its values."
    if problem.doses:
        remedy = f"Return a dose from {low:g} to {high:g}."
    return ScmsimError(f"Agent {name!r} chose {choice!r} for {treatment!r}{place}. {remedy}")


class CompiledAgents:
    def __init__(self, agent: Prepared, history: History, repetitions: range, rngs: Array) -> None:
        self._agent, self._history, self._repetitions = agent, history, repetitions
        self._state, self._rngs = agent.new_state(len(rngs)), rngs.reshape(-1, 1)
        #: The state by name. Each array has a first axis of lanes.
        self.fields = SimpleNamespace(**dict(zip(agent.fields, self._state, strict=True)))
        self._ends = [ends_of(agent.problem, k) for k in range(len(agent.problem.decisions))]
        self._copies: CompiledAgents | None = None

    def start(self, prior: Prior) -> None:
        arguments = self._history, self._history.arms.size
        self._memos = self._agent.play(_starting, self._state, self._rngs, *arguments, prior=prior)
        self._prior = prior

    def choose(self, trial: int, decision: int, columns: Columns) -> None:
        row, agent = trial % len(self._history.arms), self._agent
        arguments = self._history, row, decision, self._ends[decision], self._memos
        try:
            agent.go_on(_choosing, self._state, self._rngs, arguments, None, starting=False)
        except BadChoiceError as mistake:
            lane, choice = mistake.arm
            place = where(self._repetitions[lane], trial + 1)
            raise wrong_choice(agent.name, choice, agent.problem, decision, place) from None

    def learn(self, trials: range) -> None:
        arguments = self._history, trials.start, trials.stop, self._memos
        self._agent.go_on(_learning, self._state, self._rngs, arguments, None, starting=False)

    def forget(self) -> None:
        self._agent.reset(self._state, len(self._rngs))

    def state(self) -> dict[str, Any]:
        return self._agent.lane_of(self._state)

    def remember(self) -> None:
        """Its only lane as it is before a patient, for `other_choices`."""
        self._before = [np.copy(field) for field in self._state]

    def other_choices(self, trial: int, rng: np.random.Generator) -> Array:
        """[draw, decision]: what else it might have chosen in that patient's contexts."""
        agent, row, found = self._agent, trial % len(self._history.arms), []
        lanes = int(np.clip(_BYTES_OF_COPIES // agent.state_bytes, 1, DRAWS))
        if (copies := self._copies) is None:
            history, same = History.empty(agent.problem, 1, lanes), self._repetitions[0]
            rngs = rng.integers(2**63, size=lanes).astype(np.uint64)
            copies = self._copies = CompiledAgents(agent, history, [same] * lanes, rngs)  # type: ignore[arg-type]
            copies.start(Prior._make(part.repeat(lanes, axis=0) for part in self._prior))
        for theirs, ours in zip(copies._history[:3], self._history[:3], strict=True):
            theirs[0] = ours[row]
        for _ in range(DRAWS // lanes):
            for room, field in zip(copies._state, self._before, strict=True):
                if isinstance(room, np.ndarray):
                    room[...] = field
            for decision in range(len(self._ends)):
                copies.choose(trial, decision, {})
            found.append(copies._history.arms[0].T.copy())
        return np.concatenate(found)
