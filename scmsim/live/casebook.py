"""A recommender's patients, and its agent, kept in step with its journal."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scmsim.bandit import Agent, Seen
from scmsim.bandit.checks import checking
from scmsim.bandit.posteriors import named_posteriors
from scmsim.bandit.units import Cohort
from scmsim.engine.noise import stream_keys
from scmsim.errors import ScmsimError
from scmsim.intents.keys import in_context
from scmsim.live.journal import Journal
from scmsim.live.setting import View
from scmsim.play.loop import stepper_for
from scmsim.tables.columns import key_of


class Case(NamedTuple):
    event: dict[str, Any]
    patient: Cohort
    memo: Any


class Casebook:
    def __init__(self, agent: Agent, journal: Journal) -> None:
        """Plays the journal's events. The arms that were really advised and given stand."""
        name, self._agent, self._setting = type(agent).__name__, agent, journal.setting
        with checking(name, agent):
            self._view = View(journal.setting, agent)
            self._problem = self._view.problem(journal.horizon, **journal.evidence.sizes())
            self._stepper = stepper_for(agent)(name, agent, self._problem)
        trial, key = journal.evidence, stream_keys(journal.seed, f"agent {name}")
        self._stepper.start(key, trial.prior(self._view), trial.participants(self._view))
        self.journal = replace(journal, events=[])
        self.waiting: dict[str, Case] = {}
        self._closed: dict[str, int] = {}
        for event in journal.events:
            if "intents" in event:
                self.admit(event["patient"], event["intents"], event["context"], is_new=False)
                logged = {"arm": self._arm(event["arm"])[1], "propensity": event.get("propensity")}
                if "stamp" in event:
                    logged["stamp"] = event["stamp"]
                self.journal.events[-1] |= logged
            else:
                self.close(event["patient"], event["outcome"], event["arm"])

    @property
    def count(self) -> int:
        return len(self.waiting) + len(self._closed)

    def unused_number(self) -> int:
        number = self.count + 1
        while str(number) in self.waiting or str(number) in self._closed:
            number += 1
        return number

    def admit(
        self,
        patient: int | str,
        intents: Mapping[str, Any],
        context: Mapping[str, Any],
        *,
        is_new: bool = True,
    ) -> dict[str, Any]:
        """Returns the event."""
        key, setting = key_of(patient), self._setting
        if key in self.waiting or key in self._closed:
            raise ScmsimError(f"Patient {patient!r} has had advice already. See .patients.")
        if self.count >= self._problem.horizon:
            raise ScmsimError(
                f"There is room for only {self.count:,} patients. Save it, and load it with a "
                "larger horizon=."
            )
        cohort, numbers = self._unit(intents, context)
        if is_new:
            rng = stream_keys(self.journal.seed, "propensity", range(self.count, self.count + 1))
            code, memo, chance, _ = self._stepper.logged_choice(cohort, 0, rng)
        else:
            (code, memo), chance = self._stepper.choose(cohort, 0), math.nan
        stated = zip(setting.actors, cohort.units.intents[:, 0].tolist(), strict=True)
        event = {
            "patient": patient,
            "intents": {actor: setting.arms[arm] for actor, arm in stated if arm >= 0},
            "context": {v.name: v.value(n) for v, n in zip(setting.context, numbers, strict=True)},
            "arm": setting.arms[code],
            "propensity": None if math.isnan(chance) else chance,
        }
        self.waiting[key] = Case(event, cohort, memo)
        self.journal.events.append(event)
        return event

    def close(self, patient: int | str, outcome: Any, arm: Any) -> None:
        """By intention to treat, since whoever overrules advice may know who will do badly."""
        key = key_of(patient)
        if key in self._closed:
            before = self.journal.events[self._closed[key]]["outcome"]
            raise ScmsimError(
                f"Patient {patient!r} has the outcome {before!r} already. To correct it, pass "
                "replace=True."
            )
        if key not in self.waiting:
            raise ScmsimError(f"Patient {patient!r} has had no advice. See .pending for who has.")
        case, (value, reward) = self.waiting[key], self._setting.outcome(outcome)
        code, advised = self._arm(case.event["arm"])
        given = advised if arm is None else self._arm(arm)[1]
        self._stepper.learn(case.patient, 0, code, case.memo, reward)
        del self.waiting[key]
        self._closed[key] = len(self.journal.events)
        self.journal.events.append(
            {"patient": case.event["patient"], "arm": given, "outcome": value}
        )

    def corrected(self, patient: int | str, outcome: Any, arm: Any) -> "Casebook":
        """As if the outcome had been right from the first."""
        place, events = self._closed.get(key_of(patient)), list(self.journal.events)
        if place is None:
            raise ScmsimError(f"Patient {patient!r} has no outcome to replace. Leave out replace=.")
        events[place] = events[place] | {"outcome": outcome} | ({} if arm is None else {"arm": arm})
        return Casebook(self._agent, replace(self.journal, events=events))

    def estimates(self, intents: Mapping[str, Any], context: Mapping[str, Any]) -> pd.DataFrame:
        unit, sign = self._unit(intents, context)[0].units, self._setting.sign
        with np.errstate(over="ignore"):
            key = in_context(unit.keys[0], unit.contexts[0])
        seen = Seen(int(unit.contexts[0]), unit.intents[:, 0], unit.features[:, 0], key)
        found = self._stepper.estimates(seen)
        unknown = np.full(self._problem.arms, np.nan)
        low, mean, high = (sign * found.get(name, unknown) for name in ("low", "mean", "high"))
        columns = {"n": np.array(found["n"], int) if "n" in found else unknown, "mean": mean}
        columns |= {"low": np.minimum(low, high), "high": np.maximum(low, high)}
        if "trial_n" in found:
            columns |= {"trial_n": found["trial_n"].astype(int)}
            columns |= {"trial_mean": sign * found["trial_mean"]}
        return pd.DataFrame(columns, pd.Index(self._setting.arms, name="arm"))

    def beliefs(self) -> dict[str, Any]:
        found = dict(self._stepper.beliefs())
        if "posteriors" in found:
            terms = self._view.contexts(), self._setting.arms, self._setting.sign, 0.0
            found["posteriors"] = named_posteriors(found["posteriors"], *terms)
        return found

    def table(self) -> pd.DataFrame:
        rows: dict[Any, dict[str, Any]] = {}
        for event in self.journal.events:
            if "intents" in event:
                said = {f"{a} intended": event["intents"].get(a) for a in self._setting.actors}
                result = {"advised": event["arm"], "given": None, "outcome": None}
                result["propensity"] = event["propensity"] or np.nan
                own = {f"context {k}" if k in result else k: v for k, v in event["context"].items()}
                rows[event["patient"]] = said | own | result
            else:
                rows[event["patient"]] |= {"given": event["arm"], "outcome": event["outcome"]}
        return pd.DataFrame.from_dict(rows, "index").rename_axis("patient")

    def _unit(self, intents: Mapping[str, Any], context: Mapping[str, Any]) -> tuple[Cohort, Any]:
        numbers = self._setting.numbers(context)
        codes = self._setting.intents(intents)
        return self._view.cohort(numbers[None], codes[None], first=self.count), numbers.tolist()

    def _arm(self, arm: Any) -> tuple[int, Any]:
        code = self._setting.arm_labels.code(arm)
        return code, self._setting.arms[code]
