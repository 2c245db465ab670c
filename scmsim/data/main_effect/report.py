"""The main effect in words and tables, for the terminal and the report alike."""

import math
import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from scmsim.data.main_effect.balance import balance_table, overlap_table
from scmsim.data.main_effect.contrasts import RATIOS, MainEffect
from scmsim.data.trial import Trial
from scmsim.errors import listing
from scmsim.io.amounts import Scale, left_out_text, p_value_text
from scmsim.io.sections import Section

_MOST_ARMS_IN_A_SENTENCE = 4
_TABLES = ("answers", "errors")
_RATIO = Scale(False, 2)


def gain_in_words(main: MainEffect) -> str:
    trial, parts = main.trial, []
    for place, arm in list(enumerate(trial.arms))[1:_MOST_ARMS_IN_A_SENTENCE]:
        parts.append(f"{_named(arm)} gains {trial.outcomes.scale.gain(*main.gain(place))}")
        if follow_up := trial.outcomes.follow_up:
            ratio = _RATIO.interval(*main.hazard_ratios[place][:3])
            parts[-1] += f" by {follow_up.at:g}, with a hazard ratio of {ratio},"
    return f"{' and '.join(parts)} over {_named(trial.arms[0])}"


def headline(main: MainEffect, has_direction: bool) -> str:
    trial = main.trial
    if has_direction:
        return f"On average, {gain_in_words(main)}, where {trial.outcomes.meaning}."
    differences = main.figures.T[len(trial.arms) :]
    parts = [
        f"{trial.outcomes.scale.gain(*difference)} in {_named(arm)}"
        for arm, difference in zip(
            trial.arms[1:_MOST_ARMS_IN_A_SENTENCE], differences, strict=False
        )
    ]
    return f"Against {_named(trial.arms[0])}, {measured(trial)} differs by {' and '.join(parts)}."


def minor_doubts(doubts: Sequence[str]) -> list[str]:
    return [f"{doubt} That changes no comparison by enough to matter." for doubt in doubts]


def assumptions(trial: Trial) -> list[str]:
    request, design = trial.origin.request, trial.design
    if design.is_known:
        how = f"Each row is taken to have had the chance in {request.propensity!r} of its arm."
        if design.stabilising is not None:
            how += (
                " Some chances come near 0, so rows count less where earlier ones foretell a large "
                "variance. That takes the rows to be in the order of time, and patients and "
                "outcomes not to change along it."
            )
    elif design.is_observational:
        how = (
            "The arms were not randomised. The estimate is doubly robust, and is a causal effect "
            f"only if {listing(dict.fromkeys([*request.confounders, *request.strata]))} hold all "
            "that affects both the arm and the outcome, and were known before treatment. No table "
            "can show that. It also needs every patient to have had a chance of each arm, and one "
            "of its two models to be right."
        )
    elif design.stratum is not None:
        periods = ["the period"] if request.periods else []
        how = (
            f"The arms are taken to be randomised within each of the {design.stratum.max() + 1:,} "
            f"strata of {listing([*request.strata, *periods])}, and means are standardised to "
            "their sizes."
        )
    else:
        how = "All patients are taken to have had the same chance of each arm."
    if design.cluster is None:
        units = "Rows are taken to be independent."
    else:
        what = f"clusters of {request.cluster!r}" if request.cluster else "patients"
        units = f"The {design.cluster.max() + 1:,} {what} are taken to be independent."
    if any(reason.startswith("no value") for reason in trial.left_out):
        return [how, units, "Rows without an outcome are taken to be like the rest of their arm."]
    return [how, units]


def main_sections(main: MainEffect, pictures: bool) -> list[Section]:
    trial, curves, overlap = main.trial, None, None
    if pictures:
        from scmsim.data.main_effect import plots

        curves = plots.survival_picture(trial) if trial.outcomes.follow_up else None
        overlap = plots.overlap_picture(trial) if trial.design.is_observational else None
    sections = [
        Section("Patients", [left_out_text(trial.left_out)], _arms(main)),
        Section(
            "Main effect", [_method(main), " ".join(assumptions(trial))], _contrasts(main), curves
        ),
    ]
    if trial.design.is_observational:
        on_overlap = "Each arm's rows had these chances of it. Weights leave an effective number."
        on_balance = (
            "Standardised differences from the reference arm, before and after weighting. Above "
            "0.1 after it, the estimate leans on the outcome model."
        )
        shown = overlap_table(trial).round({"effective_n": 0}).round(3).astype({"effective_n": int})
        balance = balance_table(trial).sort_values("before", ascending=False).round(2)
        on_methods = "The difference by each model alone. If they disagree, one of them is wrong."
        estimates = main.estimates.map(lambda value: trial.outcomes.scale.number(value, True))
        sections += [
            Section("Adjustment", [on_methods], estimates.reset_index()),
            Section("Overlap", [on_overlap], shown.reset_index().rename(columns=_spaced), overlap),
            Section("Balance", [on_balance], balance.reset_index()),
        ]
    return sections


def subgroups_section(main: MainEffect, table: pd.DataFrame, pictures: bool) -> Section:
    scale, picture = main.trial.outcomes.scale, None
    if pictures:
        from scmsim.data.main_effect.plots import forest_picture

        picture = forest_picture(main, table)
    columns = {name: table[name] for name in ("variable", "level", "arm", "n")}
    if len(main.trial.arms) == 2:
        del columns["arm"]
    differences = scale.intervals(table[["estimate", "low", "high"]], signed=True)
    columns[scale.heading("difference")] = differences
    is_first = ~table.duplicated(["variable", "arm"])
    columns["interaction"] = table["p_interaction"].map(_p_text).where(is_first, "")
    text = (
        f"The difference from {main.trial.arms[0]!r} in {measured(main.trial)}, with 95% "
        "intervals. Judge a subgroup by the test of interaction, and not by its own interval."
    )
    return Section("Prespecified subgroups", [text], pd.DataFrame(columns), picture)


def provenance(trial: Trial, options: Mapping[str, Any], seed: int) -> Section:
    """`options` are the arguments of the call."""
    given = [
        f"{name}={_without_folders(value) if name in _TABLES else repr(value)}"
        for name, value in options.items()
        if name not in ("data", "seed", "progress") and value is not None
        if not (isinstance(value, tuple | dict) and not value)
    ]
    sheet = trial.origin.sheet
    name = "a DataFrame" if isinstance(options["data"], pd.DataFrame) else Path(sheet.name).name
    made = f"From {name} ({len(sheet):,} rows), by scmsim {version('scmsim')} with the seed {seed}."
    return Section("How this was made", [made, f"Options: {', '.join(given)}."])


def _without_folders(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_without_folders, value))}]"
    if isinstance(value, str | os.PathLike):
        return repr(Path(value).name)
    return "a table" if isinstance(value, pd.DataFrame) else repr(value)


def measured(trial: Trial) -> str:
    outcomes, request = trial.outcomes, trial.origin.request
    by = f" by {request.time} = {outcomes.follow_up.at:g}" if outcomes.follow_up else ""
    return (
        f"the risk of {outcomes.event}{by}"
        if outcomes.is_rate
        else f"the mean of {request.outcome}"
    )


def _named(arm: Any) -> str:
    return repr(arm) if isinstance(arm, str) else f"arm {arm}"


def _spaced(name: str) -> str:
    return name.replace("_", " ")


def _p_text(p_value: float) -> str:
    return "-" if math.isnan(p_value) else p_value_text(p_value)


def _arms(main: MainEffect) -> pd.DataFrame:
    arms, trial = main.arms, main.trial
    table = arms.drop(columns=["mean", "low", "high"])
    table["risk" if trial.outcomes.is_rate else "mean"] = trial.outcomes.scale.intervals(
        arms[["mean", "low", "high"]]
    )
    if (follow_up := trial.outcomes.follow_up) and "restricted_mean" in table:
        scale = Scale.of_amounts(follow_up.restricted_time)
        table["restricted_mean"] = table.pop("restricted_mean").map(scale.number)
    if trial.design.is_observational:
        table = table.rename(columns={"randomised": "patients"})
    return table.reset_index().rename(columns=_spaced)


def _contrasts(main: MainEffect) -> pd.DataFrame:
    outcomes, rows = main.trial.outcomes, main.contrasts.reset_index()
    scales = dict.fromkeys(RATIOS, _RATIO) | {"difference": outcomes.scale}
    if outcomes.follow_up:
        scales["restricted mean"] = Scale.of_amounts(outcomes.follow_up.restricted_time)
    figures = [
        scales[row.measure].interval(row.estimate, row.low, row.high, row.measure not in RATIOS)
        for row in rows.itertuples()
    ]
    table = rows.drop(columns=["estimate", "low", "high", "p_value"])
    table = table.replace({"measure": {"difference": outcomes.scale.heading("difference")}})
    return table.assign(
        **{"estimate (95% interval)": figures, "test": rows["p_value"].map(_p_text)}
    )


def _method(main: MainEffect) -> str:
    trial = main.trial
    text = f"Each arm against {_named(trial.arms[0])}, in {measured(trial)}."
    if len(trial.arms) > 2:
        text += " The p-values are not adjusted for the number of arms."
    if main.has_pooled_odds:
        text += " The odds ratio is Mantel and Haenszel's, within strata."
    if main.contrasts["estimate"].isna().any():
        text += " A ratio is unknown where an arm has no events, or nothing but events."
    if follow_up := trial.outcomes.follow_up:
        request = trial.origin.request
        if follow_up.competing.any():
            text += " Risks are Aalen and Johansen's."
        else:
            mean = f"{request.time} reached" if request.entry else "time"
            text += (
                f" Risks are Kaplan and Meier's, and the restricted mean is the {mean} without the "
                "event until then."
            )
        span = "weighted for censoring" if request.lost_by else "over all follow-up"
        text += f" The hazard ratio is Cox's, {span}, and it alone assumes proportional hazards."
    for place, ratio in main.hazard_ratios.items():
        if not math.isnan(ratio.log_rank):
            figures = f"chi-squared = {ratio.log_rank:.2f}, {_p_text(ratio.p_value)}"
            text += f" The log-rank test of {trial.arms[place]!r} gives {figures}."
    return text
