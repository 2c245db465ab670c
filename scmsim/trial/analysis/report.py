"""An analysis in words and tables, for the terminal and the report alike."""

from typing import Any

import pandas as pd

from scmsim.io.amounts import Scale, left_out_text, p_value_text
from scmsim.io.sections import Section
from scmsim.trial.analysis.findings import IntentFindings

ALPHA = 0.05


def headline(analysis: IntentFindings) -> list[str]:
    policy, scale = analysis.policy, analysis._trial.outcomes.scale
    others = policy.table.loc[policy.table["arm"] != policy.best_arm, "n"].sum() / analysis.rows
    best, gain = repr(policy.best_arm), scale.gain(*policy.gain)
    if not others:
        return [
            "In this trial the intents do not change the best treatment.",
            f"Whatever the actors intended, {best} did best.",
        ]
    detail = (
        f"The best single arm is {best}, and choosing by the intents gives another to "
        f"{others:.0%} of patients. On held-out patients that gains {gain}."
    )
    if policy.gain.low > 0:
        return ["The intents change the best treatment.", detail]
    return ["This trial does not show that the intents change the best treatment.", detail]


def data_notes(analysis: IntentFindings) -> list[str]:
    read = f"{analysis.rows:,} patients; {analysis.good}. {left_out_text(analysis.left_out)}"
    return [read, *analysis.notes]


def sections(analysis: IntentFindings, most_rows: int) -> dict[str, Section]:
    effects, scale = analysis.effects, analysis._trial.outcomes.scale

    def effects_section(title: str, text: str, *kinds: str) -> Section:
        rows = effects[effects["kind"].isin(kinds)]
        limit = max(1, most_rows // len(analysis.arms)) * len(analysis.arms)
        if kinds[0] == "observational":
            keys = [rows["actor"].map(analysis._trial.actors.index)]
            keys += [rows[name].map(analysis.arms.index) for name in ("intent", "arm")]
            rows = rows.loc[pd.concat(keys, axis=1).sort_values(["actor", "intent", "arm"]).index]
        elif len(rows) > limit:
            sizes = rows.groupby("intent", sort=False)["n"].transform("sum")
            rows = rows.loc[sizes.sort_values(ascending=False, kind="stable").index]
        if len(rows) > limit:
            text += f" Shown: {limit} of {len(rows):,} rows; .effects and --json have all."
        return Section(title, [text], _effects_table(analysis, rows[:limit], scale))

    return {
        "classes": classes_section(analysis.actors),
        "class": effects_section(
            "Class-specific effects",
            "Each arm, by what the classes intended. Intervals are 95%, each on its own.",
            "class",
        ),
        "confounding": Section("Confounding (Theorem 4.3)", _confounding(analysis)),
        "policy": _policy_section(analysis, scale),
        "actors": effects_section(
            "Observational and counterfactual effects",
            "Each arm, by what one actor intended: observational where the two agree.",
            "observational",
            "counterfactual",
        ),
    }


def classes_section(actors: pd.DataFrame) -> Section:
    text = (
        "Actors of one class follow one policy. The error rate, with its 95% interval, is how "
        "often an actor departs from it."
    )
    sizes = set(actors["class"].value_counts())
    if 1 in sizes:
        text += " It cannot be known for an actor who is alone in a class."
    if 2 in sizes:
        text += " In a class of two, only the sum of the two rates is known."
    columns = {"class": actors["class"], "actor": actors.index, "answers": actors["n"]}
    errors = Scale().intervals(actors[["error", "low", "high"]])
    return Section("Intent classes", [text], pd.DataFrame({**columns, "error rate": errors}))


def group_text(intents: tuple[Any, ...]) -> str:
    return ", ".join("(no answer)" if arm is None else str(arm) for arm in intents)


def group_heading(classes: int) -> str:
    return (
        "class 1 intends"
        if classes == 1
        else f"classes 1{', ' if classes == 2 else '-'}{classes} intend"
    )


def _confounding(analysis: IntentFindings) -> list[str]:
    test, recorded = analysis.confounding, ", ".join(analysis.confounding.covariates)
    figures = f"({p_value_text(test.p_value)}; {test.df} df, {test.method})"
    beyond = f" beyond {recorded}" if recorded else ""
    if test.p_value > ALPHA:
        found = (
            f"There is no evidence that the intents predict the outcome{beyond} {figures}."
            if test.df
            else f"The intents do not vary{beyond}, so there is nothing to test."
        )
        return [
            f"{found} That does not rule confounding out: these actors may not react to a "
            "confounder, its effects may cancel, or the trial may be too small."
        ]
    if recorded:
        return [
            f"The intents predict the outcome{beyond} {figures}. So the actors react to something "
            "else that also bears on the outcome: an unobserved confounder, as far as these "
            "covariates go."
        ]
    return [
        f"The intents predict the outcome {figures}. No covariates were given, so that is all that "
        "this shows: actors who act on recorded facts would give the same result. Name those facts "
        "as covariates to test for a hidden confounder."
    ]


def _policy_section(analysis: IntentFindings, scale: Scale) -> Section:
    policy = analysis.policy
    text = (
        "The policy gives the arm that did best for each set of class intents. Its value is "
        f"{scale.interval(*policy.value)}, on {policy.held_out:,} patients, each scored by a "
        "policy that was learned without them. A positive gain favours the policy."
    )
    gains = [scale.interval(*policy.gain, signed=True)]
    gains += scale.intervals(policy.gains[["gain", "low", "high"]], signed=True)
    columns = {
        "compared with": ["the best single arm", *policy.gains.index],
        "patients": [policy.held_out, *policy.gains["n"]],
        scale.heading("gain"): gains,
    }
    return Section("The HI-RDC policy", [text], pd.DataFrame(columns))


def _effects_table(analysis: IntentFindings, rows: pd.DataFrame, scale: Scale) -> pd.DataFrame:
    kind = rows["kind"].iloc[0]
    columns: dict[str, Any] = {}
    if kind == "class":
        columns[group_heading(len(analysis.classes))] = rows["intent"].map(group_text)
    else:
        columns = {"actor": rows["actor"], "intends": rows["intent"], "kind": rows["kind"]}
    columns |= {"arm": rows["arm"], "patients": rows["n"]}
    mean = "good outcomes" if scale.percent else "mean"
    columns[mean] = scale.intervals(rows[["mean", "low", "high"]])
    differences = rows[["difference", "difference_low", "difference_high"]]
    columns[f"minus {analysis.arms[0]}"] = scale.intervals(differences, signed=True)
    if kind == "class":
        table = analysis.policy.table
        chosen = dict(zip(table["intent"], table["arm"], strict=True))
        pairs = zip(rows["intent"], rows["arm"], strict=True)
        columns["policy"] = ["chosen" if chosen[intent] == arm else "" for intent, arm in pairs]
    return pd.DataFrame(columns)
