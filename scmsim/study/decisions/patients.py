"""One repetition patient by patient, as a log or a trace."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit import Bandit
from scmsim.engine.nodes import Node
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import evaluate
from scmsim.engine.sampling import frame_of_columns, with_gaps
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.decisions.arena import DecisionArena
from scmsim.play.decisions.player import Playing
from scmsim.study.decisions.game import described
from scmsim.study.decisions.regimes import rules_of
from scmsim.study.trace import Trace


def logged_decisions(
    bandit: Bandit, arena: DecisionArena, seed: int, repetition: int
) -> pd.DataFrame:
    """A decision's propensity is its arm's chance, given all that this patient had before it."""
    one, horizon = range(repetition, repetition + 1), int(arena.checkpoints[-1])
    rng, is_exact = (
        np.random.default_rng(stream_keys(seed, "propensity", one)),
        np.ones(horizon, bool),
    )

    def estimate(playing: Playing, trial: int) -> None:
        arms, chances = playing.history.arms[trial, :, 0], playing.history.chances[trial, :, 0]
        if (chances <= 0).any() or (chances > 1 + 1e-9).any():
            raise ScmsimError(
                f"Agent {arena.players[0].name!r} gave {chances.tolist()} as the propensities of "
                "the arms that it chose. Return a number above 0 and at most 1, or NaN."
            )
        if arena.players[0].view.sees_more:  # It follows a coin, or something that no log has.
            chances[:], is_exact[trial] = np.nan, False
            return
        is_exact[trial] = not (unknown := np.isnan(chances)).any()
        if not is_exact[trial] and (others := playing.agents.other_choices(trial, rng)) is not None:
            # The real choices count too, which makes the inverse all but unbiased.
            alike = np.r_[len(others), (others == arms).cumprod(axis=1).sum(axis=0)] + 1
            chances[unknown] = (alike[1:] / alike[:-1])[unknown]

    on_choices = None if arena.decisions.doses else estimate
    out = arena.new_results(1, keeps_regimes=False)
    (playing,) = arena.play(seed, one, out, on_choices=on_choices, is_whole=True)
    graph, roles = bandit.world.graph, [bandit.outcome, *(s.name for s in arena.decisions.stages)]
    names = [name for name in graph if name in roles or not graph.nodes[name]["latent"]]
    table = _variables(arena, names, playing.history.arms[:horizon, :, 0], seed, one)
    own: dict[str, Any] = {"repetition": repetition, "trial": range(1, horizon + 1)}
    if on_choices:
        chances = playing.history.chances[:horizon, :, 0].clip(max=1)
        own |= {f"propensity_{name}": each for name, each in zip(roles[1:], chances.T, strict=True)}
        own |= {"propensity": chances.prod(axis=1), "exact_propensity": is_exact}
    for place, (column, values) in enumerate(own.items()):
        column = f"the log's {column}" if column in table else column
        table.insert(place if place < 2 else table.shape[1], column, values)
    return table


def traced_decisions(bandit: Bandit, arena: DecisionArena, seed: int, repetition: int) -> Trace:
    """The arena has a checkpoint at every trial."""
    one, out = range(repetition, repetition + 1), arena.new_results(1, keeps_regimes=True)
    (playing,), (regret, optimal) = arena.play(seed, one, out, is_whole=True), out.curves[0, 0]
    arms = playing.history.arms[: len(regret), :, 0]
    table = _variables(arena, list(bandit.world.graph), arms, seed, one)
    for column, values in {"optimal": np.diff(optimal, prepend=0) > 0, "regret": regret}.items():
        table[f"the agent's {column}" if column in table else column] = values
    table = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="trial"))
    has_regime = arena.players[0].has_regime
    regime = rules_of(described(arena.decisions), out.regimes[0, 0]) if has_regime else None
    return Trace(table, float(regret[-1]), playing.agents.state(), None, None, None, None, regime)


def _variables(
    arena: DecisionArena, names: list[str], arms: Array, seed: int, one: range
) -> pd.DataFrame:
    """Under the [trial, decision] arms that were played."""
    decisions, keys = arena.decisions, stream_keys(seed, "world", one)
    nodes = dict(zip(names, decisions.nodes(names, {}), strict=True))
    nodes |= {f"{s.name} intended": s.seen[s.name] for s in decisions.stages if s.name in s.seen}
    supplied = {s.choice: s.coded(own) for s, own in zip(decisions.stages, arms.T, strict=True)}

    def frame(plain: Mapping[str, Node]) -> pd.DataFrame:
        columns = evaluate(list(plain.values()), keys, len(arms), 0, supplied, shares=True)
        return frame_of_columns(plain, columns)

    return with_gaps(nodes, frame)
