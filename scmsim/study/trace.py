"""One repetition, trial by trial."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit import Agent, Bandit, nodes_of
from scmsim.bandit.contexts import context_table
from scmsim.bandit.posteriors import named_posteriors
from scmsim.engine.noise import stream_keys
from scmsim.engine.sampling import sample_frame
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.player import Player
from scmsim.study.running.game import RegretGame


@dataclass(frozen=True, repr=False)
class Trace:
    """`trials` has a row a trial. The rest is the agent at the end, or None if it has none."""

    trials: pd.DataFrame
    regret: float
    state: dict[str, Any]
    classes: list[list[str]] | None
    posteriors: pd.DataFrame | None
    trust: float | None
    matches: dict[str, int | None] | None
    regime: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<Trace of {len(self.trials):,} trials, with a regret of {self.regret:g}>"


def traced(bandit: Bandit, agent: Agent, game: RegretGame, seed: int, repetition: int) -> Trace:
    """The game has a checkpoint at every trial."""
    arena, one = game.arena, range(repetition, repetition + 1)
    played = np.empty(len(arena.checkpoints), np.int32)
    tally, _ = game.tally_of(seed, one, played=played)
    if not (length := int(tally.trials[0, 0])):
        raise ScmsimError(f"Repetition {repetition:,} stopped before its first trial.")
    played, trials = played[:length], np.arange(1, length + 1)
    regret, optimal = tally.curves[0, 0, :, :length]
    table = _units(bandit, stream_keys(seed, "world", one), played)
    scores = {"optimal": np.diff(optimal, prepend=0) > 0, "regret": regret}
    for column, values in scores.items():
        table[f"the agent's {column}" if column in table else column] = values
    (player,), (state,) = arena.players, arena.final_states()
    beliefs = agent.beliefs(SimpleNamespace(**state), player.problem) if state else {}
    posteriors = beliefs.get("posteriors")
    return Trace(
        table.set_axis(pd.Index(trials, name="trial")),
        float(regret[-1]),
        state,
        beliefs.get("classes"),
        None if posteriors is None else _in_the_worlds_terms(posteriors, bandit, player),
        beliefs.get("trust"),
        beliefs.get("matches"),
    )


def _units(bandit: Bandit, keys: Array, played: Array) -> pd.DataFrame:
    """What came before the choice, then the arm played and its outcome."""
    before = dict.fromkeys([*bandit.state, *bandit.context, *bandit.intents])
    columns = {
        f"{name} intended" if name == bandit.treatment else name: node
        for name, node in zip(before, nodes_of(bandit).named(before), strict=True)
    }
    table = sample_frame(columns, keys, 0, len(played), 1) if columns else pd.DataFrame()
    worlds, outcomes = Worlds(nodes_of(bandit).world), []
    for code in np.unique(played):
        node = worlds.node(bandit.outcome, bandit.interventions[code])
        outcomes.append(sample_frame({"y": node}, keys, 0, len(played), 1)["y"][played == code])
    treatment = bandit.treatment if isinstance(bandit.treatment, str) else "arm"
    table[treatment] = nodes_of(bandit).arms.array[played]
    table[bandit.outcome] = pd.concat(outcomes).sort_index()
    return table


def _in_the_worlds_terms(posteriors: Any, bandit: Bandit, player: Player) -> pd.DataFrame:
    nodes = nodes_of(bandit)
    contexts = context_table(nodes.as_seen(player.grouping), player.bins, player.problem.horizon)
    outcome = nodes.outcome
    return named_posteriors(posteriors, contexts, bandit.arms, outcome.sign, outcome.offset)
