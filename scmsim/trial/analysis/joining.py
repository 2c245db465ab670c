"""Join actors' intents to a trial's patients, from its own table or from tables of answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.leaks import Leaks
from scmsim.data.trial import Arms, Trial
from scmsim.errors import ScmsimError, warn
from scmsim.model.domain import Array
from scmsim.trial.analysis.answers import (
    Answers,
    Statement,
    intents_matrix,
    patients_among,
    read_answers,
    statements,
)


@dataclass(frozen=True)
class Layout:
    """How tables of intents are written."""

    long: tuple[str, ...]
    arm_names: Mapping[Any, Any] | None


def with_intents(
    trial: Trial, actors: Sequence[str] | None, answers: Answers | None, layout: Layout
) -> Trial:
    origin, notes = trial.origin, list(trial.notes)
    if answers is None and (actors is None or layout.long):
        raise ScmsimError(
            "Name the columns of intents with intents= (--intents), or their tables with "
            "answers= (--answers). A long table of intents is given as answers."
        )
    own = [actor for actor in actors or () if answers is None or origin.sheet.has(actor)]
    origin.sheet.require_distinct([origin.treatment, origin.outcome, *own, *trial.covariates])
    everyone = np.arange(len(trial))
    said = [Statement(actor, origin.column(actor), everyone) for actor in own]
    if answers is not None:
        said += _statements(trial, answers, actors, layout, notes)
    arms = Arms.of(trial.arms)
    names, intents = intents_matrix(said, actors, len(trial), arms, layout.arm_names, notes)
    leaks = Leaks(trial)
    for name, column in zip(names, intents.T, strict=True):
        if leaks.predicts_arm(column):
            notes.append(
                f"The intents of {name!r} predict the assigned arm. Either that actor was not "
                "blinded or the arms were not randomised alike, and these results do not hold. If "
                "the chance of treatment varied, name the design with strata= or propensity=."
            )
            warn(notes[-1])
    return replace(trial, actors=names, intents=intents, notes=tuple(notes))


def new_intents(trial: Trial, answers: Answers, layout: Layout) -> tuple[tuple[str, ...], Array]:
    """The names of actors who were not in the trial, and what they intend for its patients."""
    notes: list[str] = []
    said = _statements(trial, answers, None, layout, notes)
    found = intents_matrix(said, None, len(trial), Arms.of(trial.arms), layout.arm_names, notes)
    for note in notes:
        warn(note)
    return found


def patient_column(trial: Trial) -> str:
    if not trial.origin.request.patient:
        raise ScmsimError(
            "Answers are matched to patients by a column that identifies them. Name it with "
            "patient= (--patient)."
        )
    return trial.origin.request.patient[0]


def _statements(
    trial: Trial, answers: Answers, actors: Sequence[str] | None, layout: Layout, notes: list[str]
) -> list[Statement]:
    own, kept, patient = trial.origin.sheet, trial.origin.kept, patient_column(trial)
    column, ours = own.column(patient), trial.design.patient
    if len(np.unique(column.labels.codes[kept])) < (len(trial) if ours is None else ours.max() + 1):
        raise ScmsimError(
            f"Patients of different clusters share values of {patient!r}, so answers cannot be "
            "matched to them. Give each patient a number of their own."
        )
    known = pd.Index(column.labels.keys, dtype=object)
    analysed = pd.DataFrame({"patient": column.labels.codes[kept], "place": range(len(trial))})
    said: list[Statement] = []
    for sheet in read_answers(answers, [patient, *(layout.long or actors or ())], own.decimal):
        about = patients_among(known, sheet.column(patient), notes)
        # An answer holds for every row of its patient.
        for statement in statements(sheet, about, actors, layout.long, own.names):
            pairs = pd.DataFrame({"patient": statement.patients}).reset_index().merge(analysed)
            rows, given = pairs["index"].to_numpy(), statement.column
            given = replace(given, rows=given.rows[rows], codes=given.codes[rows])
            said.append(Statement(statement.actor, given, pairs["place"].to_numpy()))
    return said
