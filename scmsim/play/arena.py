"""Run repetitions of several agents on one bandit. All of them meet the same units."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from scmsim.bandit.agent import Agent, Prior
from scmsim.bandit.bandit import Bandit, nodes_of
from scmsim.bandit.participants import Sampler
from scmsim.compiler.kernel import Call
from scmsim.compiler.side_by_side import compile_together
from scmsim.engine.nodes import Node
from scmsim.engine.noise import stream_keys
from scmsim.model.domain import Array
from scmsim.play.delayed import Lag, new_lag
from scmsim.play.loop import REFUSED
from scmsim.play.player import Player
from scmsim.play.prepared import BadChoiceError
from scmsim.play.priors import Questionnaire, no_prior
from scmsim.play.python_loop import PythonLane
from scmsim.play.supply import Supply, program_for
from scmsim.play.tally import Tally

_STATE_BYTES_AT_ONCE = 2**23
_PRIOR_UNITS_AT_ONCE = 2**17
_PYTHON_UNITS_AT_ONCE = 2**12


class _Block(NamedTuple):
    """Trials `first` to `first + size` of some repetitions. A rehearsal is only to compile."""

    repetitions: range
    first: int
    size: int
    is_rehearsal: bool


class _Workspace(NamedTuple):
    """One thread's buffers, and what each agent is given of them."""

    supply: Supply
    states: list[list[Any]]
    lags: list[Lag | None]
    samplers: list[Sampler]
    played: Array


class Arena:
    """Several short repetitions share a block of units, a lane each, to save calls from Python."""

    def __init__(
        self,
        bandit: Bandit,
        agents: Mapping[str, Agent],
        checkpoints: Array,
        most_lanes: int,
        delay: int = 0,
        batch: int = 1,
        looks: Sequence[int] = (),
    ):
        """Regret is recorded at the `checkpoints`, and the arms' sums too at the `looks`."""
        self._bandit = nodes = nodes_of(bandit)
        self.checkpoints, self._lag = checkpoints, (delay, batch)
        self.marks = np.union1d(checkpoints, np.array(looks, np.int64))
        self._looks = np.full(len(self.marks), -1)
        self._looks[np.searchsorted(self.marks, looks)] = range(len(looks))
        self._horizon = horizon = int(checkpoints[-1])
        self._most_waiting = min(delay + batch, horizon) if delay or batch > 1 else 0
        contexts: dict[Any, Node] = {}
        self.players = [
            Player(name, agent, bandit, horizon, contexts, self._most_waiting > 0)
            for name, agent in agents.items()
        ]
        self.program = program_for(nodes, self.players, min(2**17, horizon * most_lanes))
        sources = dict.fromkeys(player.source for player in self.players if player.source)
        for player in () if sources else self.players:  # Otherwise like agents share one kernel.
            player.starts = not player.is_idle_without_data
        limits = [self.program.capacity // horizon]
        limits += [
            _STATE_BYTES_AT_ONCE // player.state_bytes
            for player in self.players
            if player.state_bytes
        ]
        limits += [
            _PRIOR_UNITS_AT_ONCE // max(player.problem.prior_size, player.problem.trial_size)
            for player in self.players
            if player.source
        ]
        # A Python agent is slow, and a run can stop or show progress only between blocks.
        limits += [_PYTHON_UNITS_AT_ONCE // horizon for player in self.players if player.is_python]
        self._lanes = max(1, min(limits))
        self._questionnaires = [
            Questionnaire(
                source, nodes, [p for p in self.players if p.source is source], self._lanes
            )
            for source in sources
        ]
        self._no_prior = no_prior(self._lanes, len(nodes.actors), len(nodes.features))
        self._local = threading.local()
        #: So many of the first repetitions play as they did in release 0.1, which stored them.
        self.earlier_repetitions = 0
        self.state_bytes = self._lanes * sum(player.state_bytes for player in self.players)
        unit_bytes = 4 * len(nodes.actors) + 8 * len(nodes.features) + 32
        self.state_bytes += len(agents) * self._most_waiting * unit_bytes

    def release(self) -> None:
        """Free every thread's buffers, as a sweep moves on to its next cell."""
        self._local = threading.local()

    def final_states(self) -> list[dict[str, Any]]:
        """After this thread has run one repetition."""
        return list(map(Player.lane_of, self.players, self._workspace().states))

    def compile(self, repetitions: int = 1, processes: int = 1) -> None:
        """Play one trial, so that the slow first call is on this thread, where Ctrl-C works."""
        compile_together(self._calls(repetitions), processes)
        self.run(0, range(1), trials=0)

    def _calls(self, repetitions: int) -> Iterator[Call]:
        workspace, block = self._workspace(), _Block(range(1), 0, 1, True)
        tally, rngs = self._tally(1).of(0, slice(1)), np.zeros((1, 1), np.uint64)
        yield from workspace.supply.calls_for(repetitions * self._horizon)
        for questionnaire in self._questionnaires:
            yield from questionnaire.calls()
        for i, player in enumerate(self.players):
            arguments = self._arguments(i, block, tally, None)
            yield player.call(player.driver, workspace.states[i], rngs, arguments, self._no_prior)

    def _tally(self, repetitions: int) -> Tally:
        sizes = self._bandit.arms.size, len(self.marks), int(self._looks.max()) + 1
        return Tally.empty(len(self.players), repetitions, *sizes)

    def _arguments(self, i: int, block: _Block, tally: Tally, memos: Any) -> tuple[Any, ...]:
        supply, _, lags, _, arms = self._workspace()
        units, lag = supply.units[i], lags[i]
        if self.players[i].is_python:
            units, lag = units._replace(contexts=arms), None
        return units, block.first, block.size, self.marks, self._looks, tally, arms, lag, memos

    def run(
        self,
        seed: int,
        repetitions: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
        trials: int | None = None,
        played: Array | None = None,
    ) -> Tally:
        """`advance` is told of the trials done. After `stop` is set the tally is incomplete.

        `trials` ends each repetition early, and 0 only rehearses one trial. With one agent and one
        repetition, `played` can take each trial's arm.
        """
        tally = self._tally(len(repetitions))
        keys = stream_keys(seed, "world", repetitions)
        rngs = [
            stream_keys(seed, f"agent {p.name}", repetitions).reshape(-1, 1) for p in self.players
        ]
        workspace, horizon, span = (
            self._workspace(),
            self._horizon if trials is None else max(trials, 1),
            self.program.capacity,
        )
        for lanes in self._lanes_of(repetitions):
            numbers, carried = repetitions[lanes], dict[int, Any]()
            for player, state in zip(self.players, workspace.states, strict=True):
                player.choose_sampler(state, numbers.start < self.earlier_repetitions)
            priors = self.priors(seed, numbers)
            for first in range(0, horizon, span):
                block = _Block(numbers, first, min(span, horizon - first), trials == 0)
                workspace.supply.draw(keys[lanes], first, block.size)
                for i, player in enumerate(self.players):
                    if stop and stop.is_set():
                        return tally
                    play = self._play_in_python if player.is_python else self._play
                    own = tally.of(i, lanes), rngs[i][lanes], priors[player]
                    carried[i] = play(i, block, *own, carried.get(i))
                if played is not None:
                    played[first : first + block.size] = workspace.played[: block.size]
                advance(block.size * len(numbers))
        return tally

    def _lanes_of(self, repetitions: range) -> Iterator[slice]:
        """The repetitions that share a block have one version of the sampler."""
        earlier = len(range(repetitions.start, min(self.earlier_repetitions, repetitions.stop)))
        for first, stop in ((0, earlier), (earlier, len(repetitions))):
            for start in range(first, stop, self._lanes):
                yield slice(start, min(start + self._lanes, stop))

    def _play(
        self, i: int, block: _Block, tally: Tally, rngs: Array, prior: Prior, memos: Any
    ) -> Any:
        """Returns the memos of the units that still wait for their outcomes."""
        (_, states, _, _, arms), player = self._workspace(), self.players[i]
        arguments = self._arguments(i, block, tally, memos)
        try:
            memos = player.play(
                player.driver, states[i], rngs, *arguments, prior=prior, starting=not block.first
            )
        except BadChoiceError as mistake:
            lane, trial = divmod(int((arms == REFUSED).argmax()), block.size)
            arms[:] = 0
            if not block.is_rehearsal:
                raise mistake.at(block.repetitions[lane], block.first + trial + 1) from None
        if block.first + block.size == self._horizon and not block.is_rehearsal:
            for lane, arm in enumerate(player.recommendations(states[i], len(rngs))):
                tally.recommended[lane] = arm
        return memos

    def _play_in_python(
        self, i: int, block: _Block, tally: Tally, rngs: Array, prior: Prior, ongoing: Any
    ) -> Any:
        """A repetition that outlasts its block is alone in it, and is returned to go on with."""
        (supply, _, _, _, arms), player = self._workspace(), self.players[i]
        for lane, number in enumerate(() if block.is_rehearsal else block.repetitions):
            ongoing = ongoing if block.first else PythonLane(player, rngs[lane], number, self._lag)
            rows = slice(lane * block.size, (lane + 1) * block.size)
            arms[rows] = ongoing.play(supply, rows, block.first)
            if block.first + block.size == self._horizon:
                tally.recommended[lane] = ongoing.stepper.recommended()
        self._play(i, block, tally, rngs, prior, None)
        return ongoing

    def priors(self, seed: int, repetitions: range) -> dict[Player, Prior]:
        """For as many repetitions as a block has lanes."""
        priors = dict.fromkeys(self.players, self._no_prior)
        for questionnaire, draw in zip(
            self._questionnaires, self._workspace().samplers, strict=True
        ):
            priors |= questionnaire.priors(draw, seed, repetitions)
        return priors

    def _workspace(self) -> _Workspace:
        if not hasattr(self._local, "workspace"):
            supply, size = Supply(self._bandit, self.players, self.program), self._most_waiting
            self._local.workspace = _Workspace(
                supply,
                [player.new_state(self._lanes) for player in self.players],
                [new_lag(*self._lag, own, size) if size else None for own in supply.units],
                [questionnaire.sampler() for questionnaire in self._questionnaires],
                np.zeros(self.program.capacity, np.int32),
            )
        return self._local.workspace  # type: ignore[no-any-return]
