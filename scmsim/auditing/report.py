"""An audit in words and tables, for the terminal and the report alike."""

from typing import Any

import pandas as pd

from scmsim.auditing.findings import FLAGGED, STATUSES, Findings
from scmsim.auditing.measurement import GUESS
from scmsim.data.doubts.outcome import has_direction
from scmsim.data.main_effect import report as main
from scmsim.effects.support import ALPHA
from scmsim.errors import listing
from scmsim.io.amounts import Scale, p_value_text
from scmsim.io.sections import Section
from scmsim.nets.metrics import SCENARIOS


def search_cautions(errors_guessed: bool) -> list[str]:
    if not errors_guessed:
        return []
    return [
        f"The measurement errors are a guess: {GUESS} standard deviations, or one step of the "
        "scale. Correct them, and pass them with --errors."
    ]


def lead(audit: Findings) -> list[str]:
    opening = [main.headline(audit._main, has_direction(audit._trial.origin.request))]
    if audit._trial.design.is_observational:
        opening.append(audit.assumptions[0])
    if audit._has_decisions:
        counts = f"{audit.patients['supported'].sum():,} of {len(audit.patients):,} {_rows(audit)}"
        support = f"The trial supports the model's decision for {counts}."
        opening.append(f"{_on_variation(audit)} {support}")
    elif audit._was_searched:
        opening.append(_on_variation(audit))
    return [*opening, *audit.notes, *main.minor_doubts(audit.doubts)]


def sections(audit: Findings, most_rows: int, pictures: bool) -> list[Section]:
    found = main.main_sections(audit._main, pictures)
    if len(audit.subgroups):
        found.append(main.subgroups_section(audit._main, audit.subgroups, pictures))
    if audit._was_searched:
        found += _search_sections(audit, most_rows, pictures)
    made = main.provenance(audit._trial, audit._arguments, audit._arguments["seed"])
    return [*found, _columns(audit), made]


def _search_sections(audit: Findings, most_rows: int, pictures: bool) -> list[Section]:
    scale, ranking, effects = audit._trial.outcomes.scale, None, None
    if pictures:
        from scmsim.auditing.plots import effects_picture, features_picture

        ranking = features_picture(audit)
        effects = effects_picture(audit) if audit._has_decisions else None
    on_features = [*_on_search(audit, scale), *_on_features(audit, most_rows)]
    table = _features(audit, scale, most_rows)
    variation = Section("The search for variation", on_features, table, ranking)
    if not audit._has_decisions:
        return [variation]
    decisions = Section("Decisions", _on_decisions(audit, scale), _decisions(audit), effects)
    return [variation, _subgroup(audit, scale), decisions, _flags(audit, scale, most_rows)]


def _rows(audit: Findings) -> str:
    return "patients" if audit._trial.design.patient is None else "rows"


def _on_variation(audit: Findings) -> str:
    p = p_value_text(audit.variation_p_value)
    if audit.variation_p_value <= ALPHA:
        return f"The effect varies between patients ({p})."
    return f"There is no evidence that the effect varies between patients ({p})."


def _on_search(audit: Findings, scale: Scale) -> list[str]:
    text, trial = f"This part is exploratory. {_on_variation(audit)}", audit._trial
    if audit.variation_p_value > ALPHA:
        text += (
            " The average is then the best guide for everyone, and the differences below may be "
            "noise. A trial of this size can also miss real variation."
        )
    if trial.origin.request.cluster is not None:
        text += " The test compares patients within clusters, and says nothing of whole clusters."
    if trial.design.is_simple and not trial.outcomes.follow_up:
        text += f" Adjusted by the models, the average is {scale.gain(*audit.average_effect)}."
    return [text]


def change_text(change: Any) -> str | None:
    if not isinstance(change, dict):
        return None
    parts = (f"{name}: {_value(old)} → {_value(new)}" for name, (old, new) in change.items())
    return "; ".join(parts)


def _value(value: Any) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value)


def _on_features(audit: Findings, most_rows: int) -> list[str]:
    leading = audit.features["prognostic"].nlargest(5)
    return [
        "A predictive feature changes the effect, and a prognostic one the outcome under control. "
        "Each figure is the standard deviation that the model owes to the feature. A p-value tests "
        "that feature alone as predictive, so about one in twenty is below 0.05 by chance.",
        f"The most prognostic, in order: {listing(leading.index[leading > 0])}."
        + (f" Shown: the {most_rows} most predictive." if len(audit.features) > most_rows else ""),
    ]


def _features(audit: Findings, scale: Scale, most_rows: int) -> pd.DataFrame:
    rows = audit.features.head(most_rows)
    columns = {
        scale.heading(kind): [scale.number(value).rstrip("%") for value in rows[kind]]
        for kind in ("predictive", "prognostic")
    }
    tests = list(map(p_value_text, rows["p_value"]))
    return pd.DataFrame({"feature": rows.index, **columns, "as predictive": tests})


def _subgroup(audit: Findings, scale: Scale) -> Section:
    subgroup, title = audit.subgroup, "Who benefits most"
    if not subgroup.rule:
        text = "No rule picks out patients above both the threshold and the average."
        return Section(title, [text])
    text = (
        f"Half of the patients suggested this rule: {subgroup.rule}. The effects below are from "
        "the other half alone, with 95% intervals."
    )
    verdict = "confirm" if subgroup.difference.low > 0 else "do not confirm"
    text += f" They {verdict} that it picks out a larger effect."
    estimates = [subgroup.inside, subgroup.outside, subgroup.difference]
    columns = {
        "patients": ["who meet the rule", "who do not", "the difference"],
        "n": [*(f"{count:,}" for count in subgroup.held_out), ""],
        scale.heading("effect"): [scale.interval(*each, signed=True) for each in estimates],
    }
    return Section(title, [text], pd.DataFrame(columns))


def _on_decisions(audit: Findings, scale: Scale) -> list[str]:
    threshold = (
        f"{100 * audit.threshold:.4g} percentage points"
        if scale.percent
        else f"{audit.threshold:.4g}"
    )
    trivial = (
        ""
        if audit.errors["error"].any()
        else " No feature has an error, so every certificate is trivial."
    )
    return [
        f"The decision is to treat, with the arm {audit._trial.arms[1]!r}, if the effect is above "
        f"{threshold}. Each patient's effect comes from a model that did not train on them.",
        "Certified: no change within the measurement errors can flip that model's decision. "
        "Flagged: such a change was found. Undecided: neither was shown." + trivial,
        "Certificates concern the model, and not the patient: a model of pure noise has them too. "
        "A decision is supported only if its sampling error also stays on one side of the "
        "threshold. That error spans the 95% intervals of the model, and of the trial's own "
        "estimate for such patients.",
        "The trial must also bear the decision out among the patient's neighbours: on both sides "
        "of them in each feature that changes the effect, and in any group of theirs that gains "
        "suspiciously little. A group too small for the trial to tell from the rest can be missed.",
    ]


def _decisions(audit: Findings) -> pd.DataFrame:
    patients, scale = audit.patients, audit._trial.outcomes.scale
    counts = pd.crosstab(patients["decision"], patients["status"])
    counts = counts.reindex(index=["treat", "do not treat"], columns=list(STATUSES), fill_value=0)
    by_decision = patients.groupby("decision")
    typical = by_decision[["effect", "effect_low", "effect_high"]].median().reindex(counts.index)
    counts["supported"] = by_decision["supported"].sum().reindex(counts.index, fill_value=0)
    counts[scale.heading("median effect and sampling error")] = scale.intervals(
        typical, signed=True
    )
    return counts.rename_axis(index="decision", columns=None).reset_index()


def _flags(audit: Findings, scale: Scale, most_rows: int) -> Section:
    patients = audit.patients.set_axis(audit._row_numbers)
    flagged = patients[patients["status"] == FLAGGED]
    rows, title = flagged.nsmallest(most_rows, "size"), "Flagged patients"
    if flagged.empty:
        return Section(title, ["None."])
    text = [
        f"The {len(rows):,} of {len(flagged):,} who need the smallest change. A smaller may exist."
    ]
    columns: dict[str, Any] = {"row": rows.index}
    for heading, suffix in (("before", ""), ("after", "_after")):
        columns[heading] = [
            f"{scale.number(row[f'effect{suffix}'], signed=True)}: {row[f'decision{suffix}']}"
            + (f" ({row[f'scenario{suffix}']})" if "scenario" in row else "")
            for row in rows.to_dict("records")
        ]
    if "scenario" in rows:
        key = "; ".join(f"{k}, {status}: {step}" for k, (_, status, step) in SCENARIOS.items())
        text.append(
            "Letters are the scenarios of Papangelou et al.'s Table 1, which goes by the likelier "
            f"outcome under each arm, and not by the threshold. {key}."
        )
    columns["change"] = list(map(change_text, rows["change"]))
    return Section(title, text, pd.DataFrame(columns))


def _columns(audit: Findings) -> Section:
    trial, errors = audit._trial, audit.errors["error"]
    numeric = set(trial.frame.select_dtypes("number"))
    moving = [
        f"{name} ± {error:g}" if name in numeric else f"{name} (any label)"
        for name, error in errors[errors > 0].items()
    ]
    empty_cells = trial.frame[errors.index].isna().sum()
    gaps = [f"{name} ({count:,})" for name, count in empty_cells.items() if count]
    lists = {
        "Used, with their measurement errors": moving,
        "Used, and taken to be right": list(errors.index[errors == 0]),
        "Missing values, which count as a value of their own and never change": gaps,
        "Left out": [f"{name} ({reason})" for name, reason in audit.left_out.items()],
    }
    text = [f"{heading}: {', '.join(names)}." for heading, names in lists.items() if names]
    return Section("Columns", text or ["There are no others."])
