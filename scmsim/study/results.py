"""What a study found."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scmsim.bandit.contexts import combinations_table
from scmsim.bandit.nodes import BanditNodes
from scmsim.bandit.stopping import HORIZON
from scmsim.bandit.units import OPTIMAL, REALIZED, REGRET
from scmsim.errors import ScmsimError, require_known, whole_number
from scmsim.io.sections import Section, in_notebook
from scmsim.model.domain import Array
from scmsim.study.comparison import t_test
from scmsim.study.decisions.regimes import rules_of
from scmsim.study.endings import (
    BY_DECISION,
    DRAW,
    ERROR_OF_MEANS,
    HAS_OTHER_ARMS,
    REGIME,
    SIMPLE_REGRET,
    YARDSTICK_ERROR,
    Endings,
)
from scmsim.study.moments import Moments
from scmsim.study.part import EstimatesPart, Part
from scmsim.study.protocol import by_agent_table, by_arm_table
from scmsim.study.record import Record, yardsticks_in_words

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results:
    """The results of `Study.run`.

    `regret` and `realized_regret` have a row a repetition and a column an agent. `curves` has a
    row for each agent and checkpoint. `notes` says what, if anything, had to be estimated.

    >>> from scmsim.scenarios import greedy_casino
    >>> results = greedy_casino.study().run()
    >>> bool(results.compare("Thompson", "Intent-specific")["low"] > 100)
    True
    """

    def __init__(self, record: Record, whole: Part, bandit: BanditNodes | None = None) -> None:
        self._of_worlds = whole.endings.of_worlds if whole.endings else {}
        notes = record.remarks
        if YARDSTICK_ERROR in self._of_worlds:
            errors = self._of_worlds[YARDSTICK_ERROR][0]
            record = replace(record, yardstick_error=float(errors.mean()))
            if errors.any():
                notes.append(
                    f"The yardstick is estimated in {np.count_nonzero(errors):,} of the worlds."
                )
        self._has_other_arms = bool(np.any(self._of_worlds.get(HAS_OTHER_ARMS)))
        self._record, self._endings, self._bandit = record, whole.endings, bandit
        agents, checkpoints = record.agents, record.checkpoints
        finals, curves = whole.finals, whole.curves

        trials = whole.endings.trials if whole.endings else checkpoints[-1]
        self.regret = self._by_agent(finals[..., REGRET])
        self.realized_regret = self._by_agent(finals[..., REALIZED])
        self._optimal_rate = self._by_agent(finals[..., OPTIMAL] / np.where(trials, trials, np.nan))
        self._allocation = None if self._has_other_arms else whole.allocation
        self._can_stop = bool(record.looks or record.stages or np.any(trials < record.horizon))
        rate, its_error = curves.mean[:, 1], curves.stderr[:, 1]
        if self._can_stop:
            rate, its_error = _among_the_running(curves, trials, checkpoints)
        self.curves = pd.DataFrame(
            {
                "agent": np.repeat(agents, len(checkpoints)),
                "trial": np.tile(checkpoints, len(agents)),
                "regret": curves.mean[:, 0].ravel(),
                "stderr": curves.stderr[:, 0].ravel(),
                "optimal_rate": rate.ravel(),
                "optimal_stderr": its_error.ravel(),
            }
        )
        self.notes = notes
        measures = whole.endings.measures if whole.endings else {}
        for name, values in measures.items():
            if undefined := int(np.isnan(values).sum()):
                self.notes.append(
                    f"The measure {name!r}{record.where} is NaN in {undefined:,} of "
                    f"{values.size:,} runs, which its mean leaves out."
                )
        self._remarks = [*yardsticks_in_words([record]), *self.notes]

    def summary(self) -> pd.DataFrame:
        """Each agent's mean final regret of both kinds, and its share of optimal choices.

        Each measure has its mean and its Monte Carlo error. If runs can stop, so have `trials` and
        the share of each reason.
        `attrs["yardstick"]` names what regret is measured from. If that is estimated, the column
        `yardstick_error` says about how far regret may be off besides its `stderr`.
        """
        table = pd.DataFrame(
            {
                "regret": self.regret.mean(),
                "stderr": self.regret.sem(),
                "realized_regret": self.realized_regret.mean(),
                "realized_sd": self.realized_regret.std(),
                "optimal_rate": self._optimal_rate.mean(),
            }
        )
        measures = self._record.measures
        for name in ["trials", *measures, *self._reasons] if self._can_stop else measures:
            values = _values_of(self._known(), name)
            counts = (~np.isnan(values)).sum(axis=1)
            table[name] = self._by_agent(values).mean()
            table[f"{name}_stderr"] = _spreads(values) / np.sqrt(counts.clip(1))
        table.attrs["yardstick"] = self._record.yardstick
        if (error := self._record.yardstick_error) != 0:
            table["yardstick_error"] = np.nan if error is None else error * self._record.horizon
        return table

    def protocol(self, *, by_arm: bool = False) -> pd.DataFrame:
        """A design's operating characteristics, with a row for each agent.

        They are the share of each reason, the size's mean and quartiles, and the bias of the
        recommended arm's mean. `by_arm` gives each arm's chance of that, its patients and its bias.
        """
        endings, means = self._known(), self._true_means()
        if by_arm:
            self._require_same_arms()
            return by_arm_table(self._record, endings, means)
        return by_agent_table(self._record, endings, means, self._reasons)

    def plot_protocol(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """For each agent, the chance of having stopped by each look, and the allocation."""
        from scmsim.io.figures import saved
        from scmsim.study.protocol_picture import protocol_picture

        return saved(protocol_picture(self._record, self._known(), self._allocation), path)

    @cached_property
    def measures(self) -> pd.DataFrame:
        """A row for each agent and repetition, with its number of `trials` and each measure.

        `reason` says why it ended, and `recommended` is the arm that `simple_regret` is about.
        """
        endings, arms = self._known(), pd.Index(self._record.arms, tupleize_cols=False).to_numpy()
        columns = {"trials": endings.trials, **endings.measures}
        columns.setdefault("reason", endings.reasons_in_full())
        if self._has_other_arms:
            columns["recommended_number"] = endings.recommended
        else:
            columns["recommended"] = arms[endings.recommended]
        return self._long({name: values.ravel() for name, values in columns.items()})

    @cached_property
    def arms(self) -> pd.DataFrame:
        """A row for each agent, repetition and arm, with its `n` outcomes and their `mean`."""
        self._require_same_arms()
        n, total = self._known()[2:4]
        if n is None or total is None:
            raise ScmsimError(
                "Repetitions × agents × arms was too large for each arm's tally to be kept. Use "
                "fewer repetitions, or get what you need from measures=."
            )
        columns = {"n": n.ravel(), "mean": (total / np.where(n > 0, n, np.nan)).ravel()}
        return self._long(columns, arm=self._record.arms)

    @cached_property
    def simple_regret(self) -> pd.DataFrame:
        """The best arm's true mean less that of the arm recommended at the end, like `regret`.

        That arm is the one with the best observed mean, unless the agent has `recommend`.
        """
        recommended, shortfalls, error = self._known().recommended, np.array(np.nan), np.nan
        if self._of_worlds:
            shortfalls, error = (
                self._of_worlds[SIMPLE_REGRET],
                self._of_worlds[ERROR_OF_MEANS].max(),
            )
        elif found := self._mean_rewards():
            shortfalls, error = max(found[0]) - np.array(found[0])[recommended], found[1]
        if np.isnan(shortfalls).any():
            raise ScmsimError(
                "The arms' true means cannot be worked out reliably, so neither can simple regret. "
                "world.expectation(outcome, do=...) says why. In a world with a clock, an arm is "
                "best only at some time."
            )
        table = self._by_agent(shortfalls)
        table.attrs["stderr_of_means"] = float(error)
        return table

    @cached_property
    def draws(self) -> pd.DataFrame:
        """A row for each repetition, with the `Shared` variables that all of its units had."""
        if self._record.has_new_worlds:
            raise ScmsimError("A function made these worlds. Get each with study.bandit_of().")
        if self._record.decisions:
            raise ScmsimError("With decisions= or a dose, study.trace() has a repetition's draws.")
        own = {k.removeprefix(DRAW): v[0] for k, v in self._of_worlds.items() if k.startswith(DRAW)}
        return pd.DataFrame(own, self.regret.index)

    @cached_property
    def by_decision(self) -> pd.DataFrame:
        """With several decisions, the mean regret that arose at each, and its standard error.

        It is what the arm lost, had the yardstick made all the later decisions.
        """
        if BY_DECISION not in self._of_worlds:
            raise ScmsimError("by_decision is for a bandit with decisions=.")
        names, parts = (
            [each["name"] for each in self._record.decisions],
            self._of_worlds[BY_DECISION],
        )
        index = pd.MultiIndex.from_product(
            [self._record.agents, names], names=["agent", "decision"]
        )
        table = pd.DataFrame(parts.swapaxes(0, 1).reshape(len(self.regret), -1), columns=index)
        return pd.DataFrame({"regret": table.mean(), "stderr": table.sem()})

    def regime(self, agent: str, repetition: int = 0) -> dict[str, Any]:
        """The rules that this repetition's data favour at its end, as `world.do` takes them."""
        regimes = self._regimes_of(agent)
        number = whole_number(repetition, "repetition", 0, len(regimes) - 1)
        return rules_of(self._record.decisions, regimes[number])

    def plot_regime(self, agent: str, path: str | os.PathLike[str] | None = None) -> "Figure":
        """For each history, the share of the repetitions whose final regime gives each arm."""
        from scmsim.io.figures import saved
        from scmsim.study.decisions.regime_picture import regime_picture

        return saved(regime_picture(agent, self._record.decisions, self._regimes_of(agent)), path)

    def _regimes_of(self, agent: str) -> Array:
        require_known(agent, self._record.agents, "agent")
        regimes = self._of_worlds.get(REGIME, np.zeros((len(self._record.agents), 0)))
        own: Array = regimes[self._record.agents.index(agent)]
        if not (own >= 0).any():
            raise ScmsimError(
                f"No regime of {agent!r} is kept. That takes one bandit whose decisions= each see "
                "a table of a few values, and an agent that sees no more than they do. Where there "
                "are too many repetitions to keep, study.trace(repetition, agent).regime has one."
            )
        return own

    def compare(
        self, first: str, second: str, *, paired: bool = True, realized: bool = False
    ) -> pd.Series:
        """A t-test of `first`'s regret minus `second`'s, with a 95% interval from `low` to `high`.

        Forney and Bareinboim's two-sample test is `paired=False, realized=True`.
        """
        table = self.realized_regret if realized else self.regret
        for agent in (first, second):
            require_known(agent, list(table), "agent")
        if len(table) < 2:
            raise ScmsimError("A comparison needs at least 2 repetitions.")
        return t_test(table[first], table[second], paired)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Cumulative regret and the rate of optimal choices, with 95% confidence bands."""
        from scmsim.io.figures import saved
        from scmsim.study.plots import curves_picture

        return saved(curves_picture(self.curves, len(self.regret)), path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML file."""
        from scmsim.study.report import protocol_sections, write_study_report

        protocol = []
        if self._can_stop:
            by_arm = pd.DataFrame() if self._has_other_arms else self.protocol(by_arm=True)
            tables = self.protocol().reset_index(), by_arm.reset_index()
            protocol = protocol_sections(*tables, {"": self.plot_protocol()}, len(self.regret))
        cell, summary = (self._record, self.regret, self.curves), without_reasons(self)
        write_study_report(path, cell, summary, self._remarks, protocol, self._of_decisions())

    def _of_decisions(self) -> list[Section]:
        from scmsim.study.report import by_decision_section

        if len(self._record.decisions) < 2:
            return []
        sections = [by_decision_section(self.by_decision.reset_index())]
        for agent, regimes in zip(
            self._record.agents, self._of_worlds.get(REGIME, ()), strict=False
        ):
            if (regimes >= 0).any():
                sections.append(
                    Section(f"The final regimes of {agent}", picture=self.plot_regime(agent))  # type: ignore[arg-type]
                )
        return sections

    @cached_property
    def _reasons(self) -> list[str]:
        """Those that are declared or that occur. A measure of the same name takes its place."""
        if not self._can_stop:
            return []
        found = [*self._record.reasons, *sorted(set(self._known().reasons_in_full().ravel()))]
        ordered = dict.fromkeys([*(reason for reason in found if reason != HORIZON), HORIZON])
        return [reason for reason in ordered if reason not in self._record.measures]

    def _require_same_arms(self) -> None:
        if self._has_other_arms:
            raise ScmsimError(
                "The repetitions' worlds have different arms, so there is no table by arm. Get "
                "what you need from measures=."
            )

    def _mean_rewards(self) -> tuple[list[float], float] | None:
        if self._bandit:
            return self._bandit.overall_means
        record = self._record
        return None if record.arm_means is None else (record.arm_means, record.arm_means_error)

    def _true_means(self) -> tuple[Array, float] | None:
        """On the outcome's own scale, with their largest standard error."""
        if not (self._record.outcome_scale and (found := self._mean_rewards())):
            return None
        sign, offset = self._record.outcome_scale
        return offset + sign * np.array(found[0]), found[1]

    def _known(self) -> Endings:
        if self._record.decisions:
            raise ScmsimError(
                "With several decisions or a dose there are no results by arm. Work from "
                "study.log() or, with decisions, from by_decision and regime()."
            )
        return _required(self._endings)

    def _by_agent(self, values: Array) -> pd.DataFrame:
        table = pd.DataFrame(values.T, columns=self._record.agents)
        return table.rename_axis(index="repetition", columns="agent")

    def _long(self, columns: dict[str, Array], **inner: Sequence[Any]) -> pd.DataFrame:
        axes = {"agent": self._record.agents, "repetition": range(len(self.regret)), **inner}
        return combinations_table(axes).assign(**columns)

    def _repr_html_(self) -> str:
        from scmsim.study.report import rounded_table

        table = rounded_table(self.summary().reset_index())
        return in_notebook(self._remarks, [Section("Regret", (), table, self.plot())])  # type: ignore[arg-type]

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.3f}".format)
        return "\n".join([table, *self._remarks])


def without_reasons(results: Results) -> pd.DataFrame:
    """The summary less what a protocol has."""
    shares = [reason + end for reason in results._reasons for end in ("", "_stderr")]
    return results.summary().drop(columns=shares)


def record_of(results: Results) -> Record:
    """The settings that the study ran with."""
    return results._record


def spread_of(whole: Part | EstimatesPart, name: str) -> float:
    """The largest standard deviation among the agents, of regret, the trials or a measure."""
    if isinstance(whole, EstimatesPart):
        return float(np.nan_to_num(_spreads(whole.errors)).max())
    is_regret = name == "regret"
    values = whole.finals[..., REGRET] if is_regret else _values_of(_required(whole.endings), name)
    return float(np.nan_to_num(_spreads(values)).max())


@np.errstate(divide="ignore", invalid="ignore")
def _among_the_running(curves: Moments, trials: Array, checkpoints: Array) -> tuple[Array, Array]:
    """The rate of optimal choices and its error. `curves` has 0 for a stopped repetition."""
    ends, places = np.unique(trials, return_inverse=True)
    spans, places = np.diff(checkpoints, prepend=0), places.reshape(trials.shape)
    shares = np.diff(np.minimum(ends[:, None], checkpoints), prepend=0) / spans
    counts = np.stack([np.bincount(own, minlength=len(ends)) for own in places])
    running, total = counts @ shares, curves.count * curves.mean[:, 1]
    rate, squares = total / running, curves.squared_deviations[:, 1] + total * curves.mean[:, 1]
    scatter = (squares - rate**2 * (counts @ shares**2)).clip(0)
    return rate, np.sqrt(scatter / running / np.where(running > 1, running - 1, np.nan))


def _required(endings: Endings | None) -> Endings:
    if endings is None:
        raise ScmsimError(
            "This study was begun in format 1, which keeps regret alone. Run it into a new folder."
        )
    return endings


def _values_of(endings: Endings, name: str) -> Array:
    if name in endings.measures:
        return endings.measures[name]
    return endings.trials if name == "trials" else endings.reasons_in_full() == name


def _spreads(values: Array) -> Array:
    """Each agent's standard deviation. That of a constant event is as if one run had differed."""
    spreads: Array = pd.DataFrame(values.T, dtype=float).std().to_numpy()
    is_unseen = (spreads == 0) & (values.dtype == bool)
    return np.where(is_unseen, values.shape[1] ** -0.5, spreads)
