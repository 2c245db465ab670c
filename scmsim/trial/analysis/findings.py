"""The numbers of an analysis, which its report and its pictures read."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from scmsim.data.main_effect.contrasts import MainEffect
from scmsim.data.main_effect.report import assumptions
from scmsim.data.trial import Trial
from scmsim.intents.classes import Grouping
from scmsim.model.domain import Array
from scmsim.trial.analysis.confounding import confounding_test
from scmsim.trial.analysis.effects import MOST_GROUPS_LISTED, effects_table
from scmsim.trial.analysis.policy import learn_policy


class IntentFindings:
    def __init__(
        self,
        trial: Trial,
        tolerance: float | None,
        seed: int,
        arguments: Mapping[str, Any],
    ) -> None:
        self._trial, self._seed, self._arguments = trial, seed, arguments
        self._main, self.doubts, self.assumptions = (
            MainEffect(trial),
            list(trial.doubts),
            assumptions(trial),
        )
        self._grouping = grouping = Grouping(trial.intents, len(trial.arms), tolerance)
        self.rows, self.left_out = len(trial), trial.left_out
        self.arms, self.good = trial.arms, trial.outcomes.meaning
        self.classes = grouping.names(trial.actors)
        self.actors = grouping.actors_table(trial.actors)
        self.effects = effects_table(trial, grouping)
        self.confounding = confounding_test(trial, grouping, seed)
        self.policy = learn_policy(trial, grouping, seed)
        self.notes = [*trial.all_notes, *grouping.notes(trial.actors)]
        if (groups := len(grouping.groups[1])) > MOST_GROUPS_LISTED:
            self.notes.append(
                f"Of {groups:,} sets of class intents, the tables list the {MOST_GROUPS_LISTED:,} "
                "most common. The policy and its value use them all."
            )

    @property
    def contrasts(self) -> pd.DataFrame:
        """The main effect, as an audit gives it."""
        return self._main.contrasts


def trial_of(analysis: IntentFindings) -> tuple[Trial, Array]:
    """Also its [patient, class] intents."""
    return analysis._trial, analysis._grouping.class_intents
