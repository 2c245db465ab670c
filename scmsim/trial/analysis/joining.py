"""Put a trial together from its table and its actors' answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scmsim.data.reading import TrialTable, require_distinct
from scmsim.data.trial import Trial
from scmsim.errors import ScmsimError, warn
from scmsim.io.tables import Sheet
from scmsim.model.domain import Array
from scmsim.trial.analysis import answers as replies
from scmsim.trial.analysis.answers import Answers, Statement
from scmsim.trial.blinding import LEAK, association


@dataclass(frozen=True)
class Layout:
    """How tables of intents are written."""

    long: tuple[str, ...]
    arm_names: Mapping[Any, Any] | None


class TrialSource:
    """A trial's table, to which answers can be joined by `patient`."""

    def __init__(self, table: TrialTable, patient: str | None) -> None:
        self.table, self._patient = table, patient
        if patient is not None:
            require_distinct(table.sheet, [table.treatment, table.outcome, patient])
            replies.patient_keys(table.sheet.column(patient))

    @property
    def patient(self) -> str:
        if self._patient is None:
            raise ScmsimError(
                "Answers are matched to patients by a column that identifies them. Name it with "
                "patient= (--patient)."
            )
        return self._patient

    def trial(
        self,
        actors: Sequence[str] | None,
        answers: Answers | None,
        layout: Layout,
        covariates: Sequence[str],
        notes: list[str],
    ) -> Trial:
        table, sheet = self.table, self.table.sheet
        if answers is None and (actors is None or layout.long):
            raise ScmsimError(
                "Name the columns of intents with intents= (--intents), or their tables with "
                "answers= (--answers). A long table of intents is given as answers."
            )
        own = [actor for actor in actors or () if answers is None or sheet.has(actor)]
        require_distinct(sheet, [table.treatment, table.outcome, *own, *covariates])
        everyone = np.arange(len(table.arm))
        said = [Statement(actor, table.column(actor), everyone) for actor in own]
        if answers is not None:
            said += self._statements(answers, actors, layout, notes)
        names, intents = replies.intents_matrix(
            said, actors, len(everyone), table.arms, layout.arm_names, notes
        )
        for name, column in zip(names, intents.T, strict=True):
            if association(table.arm, column) < LEAK:
                notes.append(
                    f"The intents of {name!r} predict the assigned arm. Either that actor was not "
                    "blinded or the arms were not randomised alike, and these results do not hold."
                )
                warn(notes[-1])
        adjusted = {name: table.covariate(name) for name in covariates}
        return Trial(table.arms.values, table.arm, table.outcomes, names, intents, adjusted)

    def new_intents(self, answers: Answers, layout: Layout) -> tuple[tuple[str, ...], Array]:
        notes: list[str] = []
        said, table = self._statements(answers, None, layout, notes), self.table
        found = replies.intents_matrix(
            said, None, len(table.arm), table.arms, layout.arm_names, notes
        )
        for note in notes:
            warn(note)
        return found

    @cached_property
    def _keys(self) -> pd.Index:
        return replies.patient_keys(self.table.sheet.column(self.patient))

    def _statements(
        self, answers: Answers, actors: Sequence[str] | None, layout: Layout, notes: list[str]
    ) -> list[Statement]:
        wanted = [self.patient, *(layout.long or actors or ())]
        sheets: list[Sheet] = replies.read_answers(answers, wanted, self.table.sheet.decimal)
        kept = self.table.kept
        place_among_kept = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)
        said: list[Statement] = []
        for sheet in sheets:
            places = replies.patients_among(self._keys, sheet.column(self.patient), notes)
            shown = self.table.sheet.names
            said += replies.statements(sheet, place_among_kept[places], actors, layout.long, shown)
        return said
