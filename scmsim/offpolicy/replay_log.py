"""How agents would have done on the patients of a real trial or log."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import pandas as pd

from scmsim.bandit import Agent
from scmsim.bandit.checks import named_agents
from scmsim.data.doubts.outcome import unclear_direction
from scmsim.data.doubts.raising import settled_trial
from scmsim.data.main_effect.report import assumptions, minor_doubts
from scmsim.data.request import DesignArguments, Request, takes_design
from scmsim.data.survival import require_full_follow_up
from scmsim.engine.noise import checked_seed
from scmsim.engine.threads import thread_count
from scmsim.errors import name_list, whole_number
from scmsim.io.amounts import Scale, left_out_text
from scmsim.io.sections import Displayed, Section
from scmsim.live.evidence import setting_of
from scmsim.offpolicy.jackknife import Log, interval
from scmsim.offpolicy.thinning import GROUPS, thinning_of
from scmsim.play.loop import stepper_for
from scmsim.tables.sheet import Data
from scmsim.trial.analysis.joining import Layout, refuse_unblinded, with_intents

_STEPS_BY_DEFAULT = 4 * 10**7
_ORDERS_IN_PYTHON = 10


@dataclass(frozen=True, repr=False)
class LogReplay(Displayed):
    """`table` has each agent's `mean` outcome over `horizon` patients, from `low` to `high`.

    Its `gain` is over the trial's own allocation, and is positive where the agent does better.
    `shares` says how often each agent gave each arm.
    """

    table: pd.DataFrame
    shares: pd.DataFrame
    horizon: int
    rows: int
    trial_mean: float
    doubts: list[str]
    assumptions: list[str]
    notes: list[str]
    _scale: Scale

    def _parts(self, pictures: bool) -> tuple[list[str], list[Section]]:
        scale, table = self._scale, self.table
        gains = scale.intervals(table[["gain", "gain_low", "gain_high"]], signed=True)
        columns = {
            "agent": table.index,
            "good outcomes" if scale.percent else "mean": scale.intervals(table.iloc[:, :3]),
            scale.heading("gain"): gains,
        } | {f"gave {arm}": share.map("{:.0%}".format).array for arm, share in self.shares.items()}
        text = (
            f"The trial's own allocation gave {scale.number(self.trial_mean)}. Intervals are 95%."
        )
        title = f"Each agent's first {self.horizon:,} patients"
        return (
            [*self.notes, *minor_doubts(self.doubts)],
            [Section(title, [text, " ".join(self.assumptions)], pd.DataFrame(columns))],
        )


@takes_design
def replay_log(
    data: Data,
    agents: Mapping[str, Agent],
    *,
    treatment: str,
    outcome: str,
    intents: Iterable[str] = (),
    context: Iterable[str] = (),
    bounds: tuple[float, float] | None = None,
    horizon: int | None = None,
    repetitions: int | None = None,
    arm_names: Mapping[Any, Any] | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    **design: Unpack[DesignArguments],
) -> LogReplay:
    """Estimate each agent's mean outcome on patients like those of a trial or a log.

    The table and its design are read as `scmsim.trial.analyze` reads them. `horizon` is by default
    the most that the log can supply: somewhat less than its rows times the least chance of an arm.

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
    request = Request.of(treatment, outcome, design, context=columns, actors=actors)
    trial = settled_trial(data, request, [unclear_direction])
    require_full_follow_up(trial, "replay_log")
    thinning = thinning_of(trial, horizon)
    horizon = thinning.horizon
    if actors:
        trial = with_intents(trial, actors, None, Layout((), arm_names))
        refuse_unblinded(trial)
    if by_default := repetitions is None:
        repetitions = min(max(_STEPS_BY_DEFAULT // (horizon * len(trial.arms)), 400), 20_000)
    each = math.ceil(whole_number(repetitions, "repetitions", 10 * GROUPS, 10**7) / thinning.groups)
    values = trial.outcomes.values
    limits = (values.min(), values.max()) if bounds is None else bounds
    setting, numbers = setting_of(trial, actors, columns, limits, is_whole=True)
    log = Log(trial, setting, numbers, thinning, seed)
    players = {name: log.player(name, agent, horizon) for name, agent in agents.items()}
    rows, shares = {}, {}
    for name, player in players.items():
        is_slow = not stepper_for(agents[name]).is_compiled
        means, pulls = log.play(
            name,
            player,
            _ORDERS_IN_PYTHON if is_slow and by_default else each,
            1 if is_slow else thread_count(threads),
        )
        mean = [setting.sign * end for end in interval(means)]
        rows[name] = [mean[0], *sorted(mean[1:]), *interval(means - log.trial_means[:, None])]
        shares[name] = pulls / pulls.sum()
    figures = ["mean", "low", "high", "gain", "gain_low", "gain_high"]
    found = pd.DataFrame.from_dict(rows, "index", columns=figures).rename_axis("agent")
    if trial.outcomes.is_rate:
        found[figures[:3]] = found[figures[:3]].clip(0, 1)
    read = f"{len(trial):,} patients; {trial.outcomes.meaning}. {left_out_text(trial.left_out)}"
    return LogReplay(
        found,
        pd.DataFrame.from_dict(shares, "index", columns=setting.arms).rename_axis("agent"),
        horizon,
        len(trial),
        float(values.mean()),
        list(trial.doubts),
        assumptions(trial),
        [read, *trial.all_notes, *thinning.notes],
        trial.outcomes.scale,
    )
