"""Join actors' intents to a trial's patients, from its own table or from tables of answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.covariates import joint_codes
from scmsim.data.folds import as_if_randomised, one_row_each
from scmsim.data.leaks import association
from scmsim.data.trial import Arms, Trial
from scmsim.errors import ScmsimError, listing, warn
from scmsim.model.domain import Array
from scmsim.trial.analysis.answers import (
    Answers,
    Statement,
    intents_matrix,
    patients_among,
    read_answers,
    statements,
)
from scmsim.trial.blinding import FALSE_ALARM, excess

_ROWS_TO_FIND_PEERS = 2000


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
    return replace(trial, actors=names, intents=intents, notes=tuple(notes))


def refuse_unblinded(trial: Trial, argument: str = "intents= (--intents)") -> None:
    """Given the design, randomisation makes any function of the intents independent of the arm.

    Agreement with the arm may go with the outcome, which is what an HI-RCT looks for. It is
    refused only where it all but settles the outcome.
    """
    if not trial.actors:
        return
    rows, cluster = as_if_randomised(trial, 0), trial.design.cluster
    if cluster is not None and joint_codes([cluster, trial.arm]).max() == cluster.max():
        rows[rows] = one_row_each(cluster[rows], trial.arm[rows], 0)
    remedy = (
        f"Drop their columns and list the other actors with {argument}, or collect the intents "
        "again on blinded charts."
    )
    if suspects := _who_predict_arm(trial.actors, trial.intents[rows], trial.arm[rows]):
        raise ScmsimError(
            f"The intents of {listing(suspects)} predict the assigned arm, which those of blinded "
            f"actors cannot. {remedy} If instead the chance of treatment varied, name the design "
            "with strata=, cluster= or propensity=."
        )
    said = zip(trial.actors, trial.intents.T, strict=True)
    if suspects := [name for name, intents in said if _settles_outcome(trial, intents)]:
        raise ScmsimError(
            f"With the arm, the intents of {listing(suspects)} all but settle the outcome, as "
            f"those of an actor who saw it would. {remedy}"
        )
    said = zip(trial.actors, trial.intents.T, strict=True)
    if suspects := [name for name, own in said if _is_chosen_by_outcome(trial, own >= 0)]:
        raise ScmsimError(
            f"The patients that {listing(suspects)} answered for nearly all have a like outcome, "
            "as those of a questionnaire do, so rates among them would be biased. List the other "
            f"actors with {argument}, and give a questionnaire's answers to match() (--match)."
        )


def _is_chosen_by_outcome(trial: Trial, answered: Array) -> bool:
    rewards = trial.outcomes.rewards
    is_high = rewards > (0.5 if trial.outcomes.is_rate else np.median(rewards))
    is_alike = abs(is_high[answered].mean() - 0.5) >= 0.35
    return bool(
        is_alike and association(1 * answered, 1 * is_high) < FALSE_ALARM / len(trial.actors)
    )


def _who_predict_arm(actors: Sequence[str], intents: Array, arm: Array) -> list[str]:
    """Each actor alone, or else where the most similar peer differs, or else all by their vote."""
    level = FALSE_ALARM / len(actors)
    # Not answering counts as an answer.
    alone = [excess(own + 1, arm) for own in intents.T]
    suspects = [name for name, p_value in zip(actors, alone, strict=True) if p_value < level]
    if suspects or len(actors) == 1 or not len(arm):
        return suspects
    some = intents[:: 1 + len(arm) // _ROWS_TO_FIND_PEERS]
    for place, own in enumerate(intents.T):
        agreed = ((some == some[:, [place]]) & (some >= 0)).sum(axis=0)
        agreed[place] = -1
        peer = intents[:, agreed.argmax()]
        differ = (own != peer) & (own >= 0) & (peer >= 0)
        if excess(own[differ], arm[differ]) < level:
            suspects.append(actors[place])
    votes = np.array([(intents == code).sum(axis=1) for code in range(arm.max() + 1)])
    if not suspects and excess(votes.argmax(axis=0), arm) < FALSE_ALARM:
        return list(actors)
    return suspects


def _settles_outcome(trial: Trial, intents: Array) -> bool:
    """Whether the intents undo nearly all the mistakes of guessing the outcome from the arm."""
    known, arms = intents >= 0, len(trial.arms)
    values = trial.outcomes.values[known]
    if not len(values):
        return False
    is_high = values > (0.5 if trial.outcomes.is_rate else np.median(values))
    counts = np.zeros((arms, arms, 2))
    np.add.at(counts, (trial.arm[known], intents[known], is_high.astype(int)), 1)
    before, after = counts.sum(axis=1).min(axis=1).sum(), counts.min(axis=2).sum()
    # A strong effect on a precise measurement can all but settle its half, too.
    allowed = 0.1 if trial.outcomes.is_rate else 0.02
    return bool(before >= 10 * arms and after <= allowed * before)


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
    for sheet in read_answers(answers, [patient, *(layout.long or actors or ())], own):
        about = patients_among(known, sheet.column(patient), notes)
        # An answer holds for every row of its patient.
        for statement in statements(sheet, about, actors, layout.long, own.names):
            pairs = pd.DataFrame({"patient": statement.patients}).reset_index().merge(analysed)
            rows, given = pairs["index"].to_numpy(), statement.column
            given = replace(given, rows=given.rows[rows], codes=given.codes[rows])
            said.append(Statement(statement.actor, given, pairs["place"].to_numpy()))
    return said
