"""The paper prints no values, so each claim is a paired difference that it says is positive."""

from collections.abc import Iterator, Mapping

import pandas as pd

from scmsim.data.intervals import student

from .results import ATTACK_THETA, IHDP_THETAS, PLAIN, TRAINING_THETA, Simulated

Claims = Iterator[tuple[str, pd.Series]]

#: The paper calls an attack's effect on the other objective small. We take that as this share.
SMALL = 0.25


def verdicts(claims: Claims) -> pd.DataFrame:
    """A claim is undecided while the 95% interval of its difference holds 0."""
    rows = {}
    for claim, differences in claims:
        mean, stderr = differences.mean(), differences.sem()
        clear = abs(mean) > student(len(differences) - 1) * stderr
        rows[claim] = mean, stderr, "undecided" if not clear else "holds" if mean > 0 else "fails"
    return pd.DataFrame.from_dict(rows, "index", columns=["difference", "stderr", "verdict"])


def of_the_paper(results: Mapping[str, Simulated], accuracy: pd.DataFrame | None) -> Claims:
    yield from _directions(results["SM1"])
    if accuracy is not None:
        loss = accuracy[0.0] - accuracy[IHDP_THETAS[-1]]
        yield "Fig. 5 IHDP: three features lower accuracy", loss
    for model, result in results.items():
        auc = {
            name: result.at("frozen attack", name, ATTACK_THETA)["subgroup_auc"]
            for name in (PLAIN, "factual", "ITE(nn)", "ITE")
        }
        yield f"Fig. 6 {model}: non-predictive features lower the AUC", auc[PLAIN] - auc["factual"]
        for name in ("ITE(nn)", "ITE"):
            yield f"Fig. 6 {model}: {name} lowers it more than factual", auc["factual"] - auc[name]
    for model, result in results.items():
        plain, factual, ite = (
            result.at("training", name, TRAINING_THETA) for name in (PLAIN, "factual", "ITE(nn)")
        )
        for name, trained in (("factual", factual), ("ITE(nn)", ite)):
            yield f"Fig. 7 {model}: {name} training lowers PEHE", plain["pehe"] - trained["pehe"]
            gain = trained["subgroup_auc"] - plain["subgroup_auc"]
            yield f"Fig. 7 {model}: {name} training raises the AUC", gain
        yield f"Fig. 7 {model}: factual is the stronger regulariser", ite["pehe"] - factual["pehe"]


def training_table(results: Mapping[str, Simulated]) -> pd.DataFrame:
    rows = {}
    for model, result in results.items():
        plain = result.at("training", PLAIN, 0)["pehe"]
        for name in (name for experiment, name in result.curves if experiment == "training"):
            scores = result.at("training", name, TRAINING_THETA)
            change = (scores["pehe"] - plain) / plain.mean()
            rows[f"{model}: {name}"] = {
                "pehe": scores["pehe"].mean(),
                "stderr": scores["pehe"].sem(),
                "change": change.mean(),
                "its_stderr": change.sem(),
                **scores[["pehe_outcomes", "subgroup_auc"]].mean(),
            }
    return pd.DataFrame.from_dict(rows, "index")


def _directions(result: Simulated) -> Claims:
    objectives = {"factual": "factual_loss", "ITE(nn)": "pehe_neighbours", "ITE": "pehe_outcomes"}
    clean = result.at("attack", PLAIN, 0)
    harm = {name: result.at("attack", name, ATTACK_THETA) - clean for name in objectives}
    for name, objective in objectives.items():
        rivals = [harm[other][objective] for other in objectives if other != name]
        rival = max(rivals, key=pd.Series.mean)
        yield f"Fig. 4: {name} hurts its own objective most", harm[name][objective] - rival
    for name, other in (("ITE", "factual"), ("factual", "ITE")):
        objective = objectives[other]
        claim = f"Fig. 4: {name} does under {SMALL:.0%} of {other}'s harm to its objective"
        yield claim, SMALL * harm[other][objective] - harm[name][objective]
