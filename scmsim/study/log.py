"""An agent's repetitions trial by trial, with the propensity of each arm that it played."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit import Agent, Bandit, nodes_of
from scmsim.bandit.checks import checking
from scmsim.engine.noise import stream_keys
from scmsim.engine.sampling import sample_frame
from scmsim.equations.world import Worlds
from scmsim.model.domain import Array
from scmsim.play.arena import Arena
from scmsim.play.delayed import due_after
from scmsim.play.prepared import BadChoiceError
from scmsim.play.python_stepper import PythonStepper
from scmsim.play.stepper import Choice, Stepper
from scmsim.play.supply import Supply
from scmsim.play.units import Units
from scmsim.study.record import Record


def logged(
    bandit: Bandit, name: str, agent: Agent, record: Record, lengths: Sequence[int]
) -> pd.DataFrame:
    logger, columns, tables = _Logger(bandit, name, agent, record), _Columns(bandit), []
    for repetition, length in enumerate(lengths):
        arms, _, chances, exact = zip(*logger.choices(repetition, length), strict=True)
        table = columns.under(np.array(arms), stream_keys(record.seed, "world", [repetition]))
        own = {"repetition": repetition, "trial": range(1, length + 1)}
        own |= {"propensity": np.array(chances), "exact_propensity": np.array(exact)}
        for place, (column, values) in zip((0, 1, None, None), own.items(), strict=True):
            column = f"the log's {column}" if column in table else column
            table.insert(table.shape[1] if place is None else place, column, values)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


class _Logger:
    def __init__(self, bandit: Bandit, name: str, agent: Agent, record: Record) -> None:
        self._record, self._arena = record, Arena(bandit, {name: agent}, record.checkpoints, 1)
        (self._player,) = players = self._arena.players
        self._supply = Supply(nodes_of(bandit), players, self._arena.program)
        with checking(name, agent):
            self._compiled = (
                None if self._player.is_python else Stepper(name, agent, self._player.problem)
            )

    def choices(self, repetition: int, length: int) -> Iterator[Choice]:
        record, player, supply, compiled = self._record, self._player, self._supply, self._compiled
        world, rng, other = (
            stream_keys(record.seed, stream, [repetition])
            for stream in ("world", f"agent {player.name}", "propensity")
        )
        if compiled:
            compiled.start(
                self._arena.priors(record.seed, range(repetition, repetition + 1))[player], rng
            )
        else:
            python = PythonStepper(
                player.name, player.python_agent, player.problem, rng, repetition
            )
        waiting, span = deque[tuple[Any, ...]](), self._arena.program.capacity
        for first in range(0, length, span):
            count = min(span, length - first)
            supply.draw(world, first, count)
            units = _own_copy(supply.units[0])
            rngs = stream_keys(int(other[0]), "trials", range(first, first + count)).reshape(-1, 1)
            if not compiled:
                python.shown = supply.shown(player, slice(0, count), first)
            for unit in range(count):
                try:
                    choice = (
                        compiled.choose(units, unit, rngs[unit])
                        if compiled
                        else python.logged_choice(unit, rngs[unit])
                    )
                except BadChoiceError as mistake:
                    raise mistake.at(repetition, first + unit + 1) from None
                yield choice._replace(memo=None)
                after = None if compiled else supply.after(unit, choice.arm)
                waiting.append((units, unit, choice.arm, choice.memo, after))
                for _ in due_after(first + unit, record.delay, record.batch):
                    block, place, arm, memo, after = waiting.popleft()
                    if compiled:
                        compiled.learn(block, place, arm, memo, block.rewards.item(arm, place))
                    else:
                        memo.after = after
                        python.learn(memo, arm, block.rewards.item(arm, place))


def _own_copy(units: Units) -> Units:
    """It outlasts the block, and each unit's intents and features are contiguous in it."""
    copied = Units._make(part if part is units.scores else part.copy() for part in units)
    return copied._replace(intents=units.intents.copy("F"), features=units.features.copy("F"))


class _Columns:
    """The model's observed variables, each under the arm that its row got."""

    def __init__(self, bandit: Bandit) -> None:
        graph, self._bandit = bandit.world.graph, bandit
        roles = [bandit.outcome, *[bandit.treatment] * isinstance(bandit.treatment, str)]
        self._names = [name for name in graph if name in roles or not graph.nodes[name]["latent"]]
        self._worlds, self._nodes = Worlds(nodes_of(bandit).world), dict[int, Any]()

    def under(self, arms: Array, keys: Array) -> pd.DataFrame:
        bandit, parts = self._bandit, []
        for arm in np.unique(arms).tolist():
            if arm not in self._nodes:
                nodes = self._worlds.nodes(self._names, bandit.interventions[arm])
                self._nodes[arm] = dict(zip(self._names, nodes, strict=True))
                if bandit.treatment in (*bandit.intents, *bandit.context):
                    self._nodes[arm][f"{bandit.treatment} intended"] = self._worlds.node(
                        str(bandit.treatment)
                    )
            parts.append(sample_frame(self._nodes[arm], keys, 0, len(arms), 1)[arms == arm])
        table = pd.concat(parts).sort_index()
        if not isinstance(bandit.treatment, str):
            table["the arm" if "arm" in table else "arm"] = nodes_of(bandit).arms.array[arms]
        return table
