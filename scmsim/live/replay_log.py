"""How agents would have done in a real randomised trial."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit import Agent
from scmsim.bandit.checks import named_agents
from scmsim.data.reading import TrialTable
from scmsim.engine.noise import checked_seed
from scmsim.engine.threads import thread_count
from scmsim.errors import ScmsimError, name_list, whole_number
from scmsim.io.amounts import Scale, left_out_text
from scmsim.io.sections import Section, as_text
from scmsim.io.tables import Data, read_table
from scmsim.live.evidence import setting_of
from scmsim.live.jackknife import GROUPS, Log, interval
from scmsim.model.domain import Array
from scmsim.trial.analysis.joining import Layout, TrialSource

_STEPS_BY_DEFAULT = 4 * 10**7


@dataclass(frozen=True, repr=False)
class LogReplay:
    """`table` has each agent's `mean` outcome over `horizon` patients, from `low` to `high`.

    Its `gain` is over the trial's own allocation, and is positive where the agent does better.
    `shares` says how often each agent gave each arm.
    """

    table: pd.DataFrame
    shares: pd.DataFrame
    horizon: int
    rows: int
    trial_mean: float
    notes: list[str]
    _scale: Scale

    def __repr__(self) -> str:
        scale, table = self._scale, self.table
        gains = scale.intervals(table[["gain", "gain_low", "gain_high"]], signed=True)
        columns = {
            "agent": table.index,
            "good outcomes" if scale.percent else "mean": scale.intervals(table.iloc[:, :3]),
            "gain" + ", in points" * scale.percent: gains,
        } | {f"gave {arm}": share.map("{:.0%}".format).array for arm, share in self.shares.items()}
        text = (
            f"The trial's own allocation gave {scale.number(self.trial_mean)}. Intervals are 95%."
        )
        title = f"Each agent's first {self.horizon:,} patients"
        return as_text(self.notes, [Section(title, [text], pd.DataFrame(columns))])


def replay_log(
    data: Data,
    agents: Mapping[str, Agent],
    *,
    treatment: str,
    outcome: str,
    intents: Iterable[str] = (),
    context: Iterable[str] = (),
    good: Any = None,
    bounds: tuple[float, float] | None = None,
    horizon: int | None = None,
    repetitions: int | None = None,
    arm_names: Mapping[Any, Any] | None = None,
    decimal: str | None = None,
    seed: int | None = 0,
    threads: int | None = None,
) -> LogReplay:
    """Estimate each agent's mean outcome on patients like those of a randomised trial.

    The table is read as `scmsim.trial.analyze` reads it. `horizon` is by default the most that the
    log can supply, which is somewhat less than the size of its smallest arm.

    >>> from scmsim.agents import RDC
    >>> from scmsim.scenarios import greedy_casino
    >>> from scmsim.trial import HIRCT
    >>> table = HIRCT(greedy_casino.study().bandit, 2000).sample(seed=0)
    >>> roles = {"treatment": "X", "outcome": "Y", "intents": ["intent"]}
    >>> found = replay_log(table, {"rdc": RDC()}, repetitions=400, **roles)
    >>> bool(found.table.loc["rdc", "gain_low"] > 0)
    True
    """
    actors, columns = name_list(intents, "intents"), name_list(context, "context")
    agents, seed = named_agents(agents), checked_seed(seed)
    sheet = read_table(data, [treatment, outcome, *actors, *columns], decimal)
    table = TrialTable(sheet, treatment, outcome, good)
    counts, said, notes = np.bincount(table.arm), np.empty((len(table.arm), 0)), list(table.notes)
    horizon = _checked_horizon(horizon, counts, table)
    if actors:
        said = (
            TrialSource(table, None).trial(actors, None, Layout((), arm_names), (), notes).intents
        )
    if repetitions is None:
        repetitions = min(max(_STEPS_BY_DEFAULT // (horizon * len(counts)), 400), 20_000)
    each = math.ceil(whole_number(repetitions, "repetitions", 10 * GROUPS, 10**7) / GROUPS)
    limits = (
        (table.outcomes.values.min(), table.outcomes.values.max()) if bounds is None else bounds
    )
    setting, numbers, rewards = setting_of(table, actors, columns, limits)
    log = Log(setting, numbers, said, table.arm, rewards, seed)
    players = {name: log.player(name, agent, horizon) for name, agent in agents.items()}
    rows, shares = {}, {}
    for name, player in players.items():
        means, pulls = log.play(*player, each, thread_count(threads))
        mean = [setting.sign * end for end in interval(means)]
        rows[name] = [mean[0], *sorted(mean[1:]), *interval(means - log.trial_means[:, None])]
        shares[name] = pulls / pulls.sum()
    figures = ["mean", "low", "high", "gain", "gain_low", "gain_high"]
    found = pd.DataFrame.from_dict(rows, "index", columns=figures).rename_axis("agent")
    if table.outcomes.binary:
        found[figures[:3]] = found[figures[:3]].clip(0, 1)
    read = f"{len(rewards):,} patients; {table.outcomes.meaning}. {left_out_text(table.left_out)}"
    return LogReplay(
        found,
        pd.DataFrame.from_dict(shares, "index", columns=setting.arms).rename_axis("agent"),
        horizon,
        len(rewards),
        float(table.outcomes.values.mean()),
        [read, *notes],
        Scale.of(table.outcomes),
    )


def _checked_horizon(horizon: int | None, counts: Array, table: TrialTable) -> int:
    if counts.min() < GROUPS:
        raise ScmsimError(
            f"A replay needs {GROUPS} patients in each arm, and "
            f"{table.arms.values[counts.argmin()]!r} has {counts.min()}. Correct it if it is a "
            "slip, or leave those rows out."
        )
    # Three standard deviations short of the patients that an agent can expect to be matched with.
    expected = counts.min() * (1 - 1 / GROUPS)
    most = int(expected - 3 * math.sqrt(expected * (1 - counts.min() / counts.sum())))
    return most if horizon is None else whole_number(horizon, "With this log, horizon", most=most)
