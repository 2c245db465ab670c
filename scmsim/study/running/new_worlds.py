"""A world for each repetition, made by a user's function of a random generator."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from scmsim.bandit import Bandit, decisions_of, nodes_of
from scmsim.compiler.fingerprint import python_digest
from scmsim.engine.noise import stream_keys
from scmsim.errors import ScmsimError
from scmsim.play.decisions.arena import DecisionArena
from scmsim.play.stepper import failure
from scmsim.study.decisions.game import DecisionGame
from scmsim.study.endings import (
    ERROR_OF_MEANS,
    HAS_OTHER_ARMS,
    SIMPLE_REGRET,
    YARDSTICK_ERROR,
    Endings,
)
from scmsim.study.part import Part
from scmsim.study.running.game import Game, RegretGame

World = TypeVar("World")
_UNITS_FOR_MEANS = 100_000


@dataclass(frozen=True)
class Maker(Generic[World]):
    function: Callable[[np.random.Generator], World]
    kind: type[World]

    def made(self, seed: int, repetition: int) -> World:
        rng = np.random.default_rng(stream_keys(seed, "new world", [repetition]))
        subject, place = "The function that makes the worlds", f" in repetition {repetition:,}"
        try:
            world = self.function(rng)
        except Exception as fault:
            raise failure(subject, fault, place) from fault
        if not isinstance(world, self.kind):
            raise ScmsimError(
                f"{subject} returned {world!r}{place}. It must return a {self.kind.__name__}."
            )
        return world

    def require_repeatable(self, seed: int, digests: Callable[[World], Any]) -> None:
        if digests(self.made(seed, 0)) != digests(self.made(seed, 0)):
            raise ScmsimError(
                "The function that makes the worlds gave two different ones from the same rng, so "
                "no repetition could be played again. Let it draw only from rng, and remember "
                "nothing between calls."
            )

    def fingerprint(self) -> dict[str, str]:
        return {"the function that makes the worlds": python_digest(self.function)}


@dataclass
class NewBanditsGame(Game):
    """`first` is the game of the first repetition, whose arms the results go by."""

    maker: Maker[Bandit]
    game_on: Callable[[Bandit], RegretGame | DecisionGame]
    first: RegretGame | DecisionGame
    keeps_arms: bool = False

    def played(
        self,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> Any:
        parts = []
        for repetition in group:
            bandit = self.maker.made(seed, repetition)
            try:
                game = self.game_on(bandit)
            except ScmsimError as problem:
                raise ScmsimError(f"In repetition {repetition:,}: {problem}") from None
            game.keeps_arms = self.keeps_arms
            if not (part := game.played(seed, range(repetition, repetition + 1), stop, advance)):
                return None
            parts.append(self._with_its_world(part, bandit))
        return Part.joined(parts)

    def _with_its_world(self, part: Part, bandit: Bandit) -> Part:
        endings, first = part.endings, self.first.arena
        assert endings
        if isinstance(first, DecisionArena) or decisions_of(bandit):
            return replace(part, endings=self._of_decisions(endings, bandit))
        nodes, arms = nodes_of(bandit), first.bandit.arms
        found: dict[str, Any] = {SIMPLE_REGRET: np.nan, ERROR_OF_MEANS: np.nan}
        if nodes.drawn:
            found = {name: endings.of_worlds[name] for name in found}
        elif known := nodes.means_over(_UNITS_FOR_MEANS):
            means = np.array(known[0])
            found = {
                SIMPLE_REGRET: means.max() - means[endings.recommended],
                ERROR_OF_MEANS: known[1],
            }
        found[YARDSTICK_ERROR] = nodes.means.error + nodes.scores.error
        found[HAS_OTHER_ARMS] = has_other_arms = nodes.arms.values != arms.values
        shape = endings.trials.shape
        endings = endings._replace(
            of_worlds={k: np.broadcast_to(v, shape) for k, v in found.items()}
        )
        if has_other_arms:  # Its tallies by arm would not line up, and the results refuse them.
            if self.keeps_arms:
                zeros = np.zeros((*shape, arms.size))
                endings = endings._replace(n=zeros.astype(np.int64), total=zeros)
            if part.allocation is not None:
                part = replace(part, allocation=np.zeros((*part.allocation.shape[:2], arms.size)))
        return replace(part, endings=endings)

    def _of_decisions(self, endings: Endings, bandit: Bandit) -> Endings:
        own, first = decisions_of(bandit), getattr(self.first.arena, "decisions", None)
        if not (own and first) or [s.name for s in own.stages] != [s.name for s in first.stages]:
            raise ScmsimError(
                "The function that makes the worlds must give all the same decisions."
            )
        errors = np.full(endings.trials.shape, own.scores.error)
        return endings._replace(of_worlds=endings.of_worlds | {YARDSTICK_ERROR: errors})

    def compile(self, repetitions: int = 1, processes: int = 1) -> None:
        self.first.compile(repetitions, processes)

    def sampler_versions(self) -> Any:
        return self.first.sampler_versions()
