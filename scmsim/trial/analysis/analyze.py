"""Analyse an HI-RCT (Definition 4.5) from the user's own table."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from scmsim.data.doubts.chances import unstable_weights
from scmsim.data.doubts.outcome import unclear_direction
from scmsim.data.doubts.raising import settled_trial
from scmsim.data.leaks import Leaks
from scmsim.data.main_effect import report as main_report
from scmsim.data.reading import with_covariates
from scmsim.data.request import DesignArguments, Request, takes_design
from scmsim.data.survival import require_full_follow_up
from scmsim.engine.noise import checked_seed
from scmsim.errors import ScmsimError, name_list
from scmsim.io.files import write_table
from scmsim.io.outputs import replacing_own
from scmsim.io.sections import Displayed, Section, write_html
from scmsim.tables.sheet import Data
from scmsim.trial.analysis import report
from scmsim.trial.analysis.answers import ANONYMOUS, Answers, long_columns
from scmsim.trial.analysis.findings import IntentFindings
from scmsim.trial.analysis.joining import (
    Layout,
    new_intents,
    patient_column,
    refuse_unblinded,
    with_intents,
)
from scmsim.trial.blinding import blinded, in_order_of_identifiers, refuse_to_replace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_PATIENTS = 10


@takes_design
def analyze(
    data: Data,
    *,
    treatment: str,
    outcome: str,
    intents: Iterable[str] | None = None,
    covariates: Iterable[str] = (),
    answers: Answers | None = None,
    reference: Any = None,
    long: Sequence[str] | None = None,
    arm_names: Mapping[Any, Any] | None = None,
    tolerance: float | None = None,
    seed: int | None = 0,
    **design: Unpack[DesignArguments],
) -> "Analysis":
    """What actors' intents reveal about a randomised trial, given as a DataFrame or a file.

    `good` is the good outcome's value, or "higher" or "lower". `intents` names the actors' columns.
    They may lie in other tables, `answers`, which are joined on `patient`; one with a row an
    answer takes `long=(the actor's column, the intent's column)`. `arm_names` maps the actors'
    words to arms. `tolerance` asks for the paper's rule for classes. The design is named as for
    `scmsim.attacks.audit`.

    >>> from scmsim.scenarios import greedy_casino
    >>> from scmsim.trial import HIRCT
    >>> table = HIRCT(greedy_casino.study().bandit, 2000).sample(seed=0)
    >>> found = analyze(table, treatment="X", outcome="Y", intents=["intent"])
    >>> found.policy.table["arm"].tolist(), found.confounding.p_value < 0.001
    ([1, 0], True)
    """
    arguments = dict(locals())
    arguments |= arguments.pop("design")
    actors = None if intents is None else name_list(intents, "intents")
    adjusted, layout = name_list(covariates, "covariates"), Layout(long_columns(long), arm_names)
    request = Request.of(
        treatment, outcome, design, reference=reference, context=adjusted, actors=actors
    )
    adjusted = tuple(dict.fromkeys([*adjusted, *request.confounders]))
    trial = settled_trial(data, request, [unclear_direction, unstable_weights])
    require_full_follow_up(trial, "analyze")
    if len(trial) < FEWEST_PATIENTS:
        raise ScmsimError(
            f"An analysis needs {FEWEST_PATIENTS} patients with an arm and an outcome, and "
            f"{trial.origin.sheet.name} has {len(trial)}."
        )
    trial = with_intents(with_covariates(trial, adjusted), actors, answers, layout)
    Leaks(trial).refuse(request.context, "covariates")
    refuse_unblinded(trial)
    return Analysis(trial, tolerance, checked_seed(seed), arguments)


class Analysis(IntentFindings, Displayed):
    """What `analyze` found. Printing it gives a summary in words and tables.

    >>> from scmsim.trial import HIRCT
    >>> from scmsim.scenarios import greedy_casino
    >>> table = HIRCT(greedy_casino.study().bandit, 500).sample(seed=0)
    >>> table = table.assign(id=table.index, note=table["intent"])
    >>> found = analyze(table, treatment="X", outcome="Y", intents=["intent"], patient="id")
    >>> form = found.questionnaire(show=["note"])
    >>> found.match(form[["id"]].assign(newcomer=form["note"]))["class"].tolist()
    [1]
    """

    def questionnaire(
        self, path: str | os.PathLike[str] | None = None, *, show: Iterable[str], size: int = 20
    ) -> pd.DataFrame:
        """Blinded charts of the patients that Definition 4.7 picks, for a new actor to fill in."""
        from scmsim.trial.analysis.questionnaire import chosen_patients

        origin = self._trial.origin
        patient_column(self._trial)
        refuse_to_replace([Path(path)] if path else [])
        shown = blinded(origin.sheet, origin.request, name_list(show, "show"))
        chosen = chosen_patients(self._trial, self._grouping, size, self._seed)
        form = in_order_of_identifiers(shown[origin.kept].iloc[chosen])
        form = form.assign(**{ANONYMOUS: None}).reset_index(drop=True)
        if path:
            write_table(form, path, private=True)
        return form

    def match(
        self,
        answers: Answers,
        *,
        long: Sequence[str] | None = None,
        arm_names: Mapping[Any, Any] | None = None,
    ) -> pd.DataFrame:
        """Each new actor's `class`: its number, "matches none" or "undecided"."""
        from scmsim.trial.analysis.questionnaire import matches

        actors, said = new_intents(self._trial, answers, Layout(long_columns(long), arm_names))
        return matches(actors, said, self._grouping)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Each arm's mean outcome, for everyone and for each common set of class intents."""
        from scmsim.io.figures import saved
        from scmsim.trial.analysis.plots import effects_picture

        return saved(effects_picture(self), path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML file."""
        with replacing_own(path, self._trial.origin.digest):
            write_html(path, "Analysis of an HI-RCT", *self._parts(pictures=True, most_rows=2000))

    def _opening(self) -> list[str]:
        doubts = main_report.minor_doubts(self.doubts)
        return [*report.headline(self), *report.data_notes(self), *doubts]

    def _parts(self, pictures: bool, most_rows: int = 40) -> tuple[list[str], list[Section]]:
        parts = report.sections(self, most_rows=most_rows)
        if pictures:
            from scmsim.trial.analysis.plots import effects_picture, gains_picture

            parts["class"] = replace(parts["class"], picture=effects_picture(self))
            parts["policy"] = replace(parts["policy"], picture=gains_picture(self))
        made = main_report.provenance(self._trial, self._arguments, self._seed)
        main = main_report.main_sections(self._main, pictures)
        return self._opening(), [*main, *parts.values(), made]
