"""An agent that advises on real patients, one at a time."""

import copy
import dataclasses
import os
import secrets
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scmsim.bandit import Agent
from scmsim.engine.noise import checked_seed
from scmsim.errors import ScmsimError, name_list, warn, whole_number
from scmsim.live import journal as files
from scmsim.live import saving
from scmsim.live.casebook import Casebook
from scmsim.live.declared import declared_setting
from scmsim.live.evidence import Evidence, evidence_of
from scmsim.live.journal import Journal
from scmsim.live.setting import require_moderate
from scmsim.play.loop import stepper_for
from scmsim.play.python_stepper import copy_of
from scmsim.trial.analysis.analyze import Analysis
from scmsim.trial.analysis.answers import Answers, long_columns
from scmsim.trial.analysis.joining import Layout

MOST_PATIENTS = 10**7


@dataclass(frozen=True, repr=False)
class Advice:
    """The `arm` to give this `patient`. `estimates` has each arm's `n`, `mean`, `low`, `high`."""

    patient: int | str
    arm: Any
    estimates: pd.DataFrame
    #: The agent's chance of advising this arm: exact if it knows it, and otherwise estimated.
    propensity: float

    def __repr__(self) -> str:
        table = self.estimates.to_string(float_format="{:.3f}".format, index_names=False)
        return f"Patient {self.patient!r}: give {self.arm!r}\n{table}"


class Recommender:
    """Runs an agent on real patients. Their outcomes may come later, and in any order.

    `good` is the good one of the `outcomes`, or "higher" or "lower" for an amount. `context` maps
    each variable to its labels or to typical numbers. It has room for `horizon` patients.
    Without a `seed` it draws a fresh one, so that nobody can foresee its allocation.

    >>> from scmsim.agents import RDC
    >>> clinic = Recommender(RDC(), arms=["aspirin", "placebo"], actors=["dr_a"])
    >>> advice = clinic.recommend({"dr_a": "placebo"})
    >>> clinic.record(advice.patient, 1)
    >>> float(clinic.estimates({"dr_a": "placebo"}).loc[advice.arm, "mean"].round(2))
    0.67
    >>> clinic.save("clinic.json")
    >>> resumed = Recommender.load("clinic.json")
    >>> len(resumed.patients), resumed.pending, list(resumed.beliefs())
    (1, [], ['posteriors'])
    """

    def __init__(
        self,
        agent: Agent,
        *,
        arms: Sequence[Any],
        actors: Iterable[str] = (),
        context: Mapping[str, Iterable[Any]] | pd.DataFrame | None = None,
        outcomes: Sequence[Any] | None = None,
        good: Any = None,
        bounds: tuple[float, float] | None = None,
        horizon: int = 100_000,
        seed: int | None = None,
    ) -> None:
        setting = declared_setting(arms, actors, context, outcomes, good, bounds)
        self._open(agent, Journal(setting, Evidence.none(setting), horizon, checked_seed(seed), []))

    @classmethod
    def from_trial(
        cls,
        agent: Agent,
        analysis: Analysis,
        answers: Answers | None = None,
        *,
        actors: Iterable[str] | None = None,
        context: Iterable[str] = (),
        long: Sequence[str] | None = None,
        arm_names: Mapping[Any, Any] | None = None,
        bounds: tuple[float, float] | None = None,
        horizon: int = 100_000,
        seed: int | None = None,
    ) -> "Recommender":
        """Start from an analysed trial, and the questionnaires that new actors have filled in.

        The actors are those in `answers`, or else the trial's own; `actors` picks from both.
        `context` names columns of the trial's table.

        >>> from scmsim.agents import RDC
        >>> from scmsim.scenarios import greedy_casino
        >>> from scmsim.trial import HIRCT, analyze
        >>> table = HIRCT(greedy_casino.study().bandit, 500).sample(seed=0)
        >>> found = analyze(table, treatment="X", outcome="Y", intents=["intent"])
        >>> Recommender.from_trial(RDC(), found, seed=0).recommend({"intent": 0}).arm
        1
        """
        if not isinstance(analysis, Analysis):
            raise ScmsimError(
                "from_trial(agent, analysis) needs what scmsim.trial.analyze returns."
            )
        names = None if actors is None else name_list(actors, "actors")
        layout, columns = Layout(long_columns(long), arm_names), name_list(context, "context")
        setting, evidence = evidence_of(agent, analysis, answers, layout, names, columns, bounds)
        made = cls.__new__(cls)
        made._open(agent, Journal(setting, evidence, horizon, checked_seed(seed), []))
        return made

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], agent: Agent | None = None, *, horizon: int | None = None
    ) -> "Recommender":
        """Go on from a saved file. It holds no code, so your own `agent` must be given again."""
        made = cls.__new__(cls)
        try:
            content = Path(path).read_bytes()
            stored, journal = files.decoded(content)
            takes_over = agent is not None and stored["name"] != type(agent).__name__
            if agent is not None and takes_over:
                everyone = range(len(journal.setting.actors))
                journal.evidence = journal.evidence.fit_for(agent, everyone)
            journal.horizon = journal.horizon if horizon is None else horizon
            made._open(files.revived(stored) if agent is None else agent, journal)
        except OSError as problem:
            raise ScmsimError(f"{path} cannot be loaded. {problem.strerror}.") from None
        except (AttributeError, KeyError, TypeError, ValueError) as fault:
            raise ScmsimError(f"{path} is damaged ({fault!r}). Use an earlier copy.") from None
        except ScmsimError as problem:
            raise ScmsimError(f"{path} cannot be loaded. {problem}") from None
        made._digests[os.path.realpath(path)] = saving.digest(content)
        if takes_over:
            warn(f"{path} was saved with {stored['name']}. {type(agent).__name__} takes over.")
        return made

    def _open(self, agent: Agent, journal: Journal, digests: dict[str, str] | None = None) -> None:
        self._digests = digests or {}  # Of each file, as it was last loaded or saved.
        journal.horizon = whole_number(journal.horizon, "horizon", most=MOST_PATIENTS)
        is_compiled, name = stepper_for(agent).is_compiled, type(agent).__name__
        self._agent = copy.copy(agent) if is_compiled else copy_of(name, agent)
        self._lock = threading.Lock()
        if 2 * len(journal.evidence.asked) < len(journal.evidence.arm):
            # Files of versions 1 and 2 do not say whether a questionnaire chose these few.
            journal.evidence = journal.evidence.fit_for(agent, range(len(journal.setting.actors)))
        self._book = Casebook(self._agent, journal)
        self.arms, self.actors = tuple(journal.setting.arms), tuple(journal.setting.actors)

    def recommend(
        self,
        intents: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        *,
        patient: int | str | None = None,
    ) -> Advice:
        """Choose an arm for a new patient. An absent actor is left out of `intents`, or is None.

        The agent explores, so the arm is not always the one with the best estimate.
        """
        with self._lock:
            name = self._book.unused_number() if patient is None else _name(patient)
            given = _mapping(intents, "intents"), _mapping(context, "context")
            for variable, value in given[1].items():
                require_moderate(value, variable)
            estimates = self._book.estimates(*given)
            event = self._book.admit(name, *given)
            if patient is None:
                # Two programs give the same next number, and advice, to different patients.
                event["stamp"] = secrets.token_hex(8)
            return Advice(name, event["arm"], estimates, event["propensity"] or np.nan)

    def record(
        self, patient: int | str, outcome: Any, *, arm: Any = None, replace: bool = False
    ) -> None:
        """`arm` is the one given, if the advice was not followed. `replace` corrects a record.

        The outcome counts for the arm that was advised, by intention to treat.
        """
        require_moderate(outcome, "The outcome")
        with self._lock:
            if replace:
                self._book = self._book.corrected(_name(patient), outcome, arm)
            else:
                self._book.close(_name(patient), outcome, arm)

    def estimates(
        self, intents: Mapping[str, Any] | None = None, context: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Each arm's mean outcome for such a patient, with a 95% interval. It changes nothing."""
        with self._lock:
            return self._book.estimates(_mapping(intents, "intents"), _mapping(context, "context"))

    def beliefs(self) -> dict[str, Any]:
        """Whichever it has of "classes", "posteriors", "trust" in the trial, and "matches"."""
        with self._lock:
            return self._book.beliefs()

    @property
    def patients(self) -> pd.DataFrame:
        """A row a patient: intents, context, `advised`, `given`, `outcome` and `propensity`."""
        with self._lock:
            return self._book.table()

    @property
    def pending(self) -> list[int | str]:
        """The patients whose outcomes are awaited."""
        with self._lock:
            return [case.event["patient"] for case in self._book.waiting.values()]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON file, whole or not at all. Refuses if that would lose what it holds."""
        with self._lock:
            content = files.encoded(files.described(self._agent), self._book.journal)
            saving.save(path, content, self._digests.values())
            self._digests[os.path.realpath(path)] = saving.digest(content)

    def __getstate__(self) -> tuple[Agent, Journal, dict[str, str]]:
        """A copy plays the journal again, as `load` does."""
        agent = copy.copy(self._agent)
        agent.calibration = None
        with self._lock:
            journal = dataclasses.replace(self._book.journal, events=[*self._book.journal.events])
            return agent, journal, dict(self._digests)

    def __setstate__(self, state: tuple[Agent, Journal, dict[str, str]]) -> None:
        self._open(*state)

    def __repr__(self) -> str:
        counts = f"{self._book.count:,} patients, {len(self._book.waiting):,} pending"
        return f"<Recommender: {type(self._agent).__name__}, {counts}>"


def _name(patient: Any) -> int | str:
    if isinstance(patient, Integral) and not isinstance(patient, bool | np.bool_):
        return int(patient)
    if not isinstance(patient, str) or not patient.strip():
        raise ScmsimError(f"A patient is named by a whole number or by text, not {patient!r}.")
    return patient


def _mapping(given: Any, what: str) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping | pd.Series):
        raise ScmsimError(f"{what} must be a dictionary by name, not {given!r}.")
    return {} if given is None else dict(given)
