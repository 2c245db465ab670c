"""An agent's repetitions trial by trial, with the propensity of each arm that it played."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit import AdaptiveDesign, Agent, Bandit, nodes_of
from scmsim.bandit.stopping import AgentStoppedError
from scmsim.bandit.supply import Supply
from scmsim.bandit.units import Cohort
from scmsim.engine.noise import stream_keys
from scmsim.engine.sampling import sample_frame
from scmsim.equations.world import Worlds
from scmsim.model.domain import Array
from scmsim.play.loop import Loop, stepper_for
from scmsim.study.record import Record
from scmsim.study.running.game import RegretGame


def logged(
    bandit: Bandit, agent: Agent, game: RegretGame, record: Record, repetitions: range
) -> list[pd.DataFrame]:
    """A table for each repetition that treated anybody."""
    is_design, columns, tables = isinstance(agent, AdaptiveDesign), _Columns(bandit), []
    choices = (
        partial(_of_design, game, record) if is_design else _Logger(bandit, agent, game, record)
    )
    for repetition in repetitions:
        arms, chances, exact = choices(repetition)
        if not (length := len(arms)):
            continue
        table = columns.under(np.array(arms), stream_keys(record.seed, "world", [repetition]))
        own = {"repetition": repetition, "trial": range(1, length + 1)}
        own |= {"propensity": np.array(chances), "exact_propensity": np.array(exact)}
        for place, (column, values) in zip((0, 1, None, None), own.items(), strict=True):
            column = f"the log's {column}" if column in table else column
            table.insert(table.shape[1] if place is None else place, column, values)
        tables.append(table)
    return tables


def _of_design(game: RegretGame, record: Record, repetition: int) -> tuple[Any, Any, Any]:
    arms, chances = np.empty(record.horizon, np.int32), np.empty(record.horizon)
    one = range(repetition, repetition + 1)
    length = game.tally_of(record.seed, one, played=arms, chances=chances)[0].trials[0, 0]
    return arms[:length], chances[:length], np.ones(length, bool)


class _Logger:
    def __init__(self, bandit: Bandit, agent: Agent, game: RegretGame, record: Record) -> None:
        self._record, self._game, self._arena = record, game, game.arena
        (self._player,) = self._arena.players
        self._supply = Supply(nodes_of(bandit), self._arena.program)
        self._stepper = stepper_for(agent)(self._player.name, agent, self._player.problem)

    def __call__(self, repetition: int) -> tuple[Any, Any, Any]:
        """Each trial's arm, its propensity, and whether that is exact."""
        length, rows = self._record.horizon, []
        if self._game.plan.stop:
            tally, _ = self._game.tally_of(self._record.seed, range(repetition, repetition + 1))
            length = int(tally.trials[0, 0])
        with suppress(AgentStoppedError):
            for row in self._choices(repetition, length):
                rows.append(row)
        return tuple(zip(*rows, strict=True)) or ((), (), ())  # type: ignore[return-value]

    def _choices(self, repetition: int, length: int) -> Iterator[tuple[int, float, bool]]:
        record, player, supply, stepper = self._record, self._player, self._supply, self._stepper
        one, span = range(repetition, repetition + 1), self._arena.program.capacity
        streams = "world", f"agent {player.name}", "propensity"
        world, own, other = (stream_keys(record.seed, stream, one) for stream in streams)
        stepper.repetition = repetition
        stepper.start(own, self._arena.priors(record.seed, one)[player])
        loop = Loop(stepper, record.delay, record.batch)

        def choose(cohort: Cohort, unit: int) -> tuple[Any, ...]:
            return stepper.logged_choice(cohort, unit, keys[unit : unit + 1])

        for first in range(0, length, span):
            count = min(span, length - first)
            supply.draw(world, first, count)
            keys = stream_keys(int(other[0]), "trials", range(first, first + count))
            cohort = supply.cohort(
                supply.units(player.context, player.features), player.named, slice(count), first
            )
            for _, (arm, _, chance, is_exact) in loop.play(cohort, range(count), choose):
                yield arm, chance, is_exact


class _Columns:
    """The model's observed variables, each under the arm that its row got."""

    def __init__(self, bandit: Bandit) -> None:
        graph, self._bandit = bandit.world.graph, bandit
        roles = [bandit.outcome, bandit.treatment]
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
