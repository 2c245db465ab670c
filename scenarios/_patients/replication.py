"""Run the experiments, judge the claims and draw the figures."""

from typing import Any

import pandas as pd

from scmsim.errors import needing_extra, whole_number
from scmsim.io.progress import progress_bar
from scmsim.nets import fit_net

from ..adversarial_patients import PREDICTIVE, patients
from . import claims, experiments, figures
from .directions import directions_picture
from .experiments import ATTACK_THETA, ATTACKS, PLAIN, TRAINING_THETA

with needing_extra("nets"):
    import torch


def replication(
    repetitions: int | None, seed: int, threads: int | None, quick: bool, data: str | None
) -> dict[str, Any]:
    count = whole_number(repetitions or (6 if quick else 100), "repetitions", 2, 2000)
    if threads is not None:
        torch.set_num_threads(whole_number(threads, "threads"))
    ihdp_count = 0 if data is None else count if quick else 10 * count
    thetas, patience = ([TRAINING_THETA], 5) if quick else ([0.1, TRAINING_THETA, 0.4], 15)
    accuracy = examples = None
    with progress_bar(
        2 * count * experiments.fits_needed(thetas) + ihdp_count // 3, True
    ) as advance:
        if data is not None:
            accuracy, examples = experiments.children(
                data, ihdp_count, seed, lambda done: advance(done // 3)
            )
        results = {
            model: experiments.simulated(model, count, seed, thetas, patience, advance)
            for model in PREDICTIVE
        }
    train, validation, _ = patients(seed=seed).split(seed=seed)
    attacked = {
        name: results["SM1"].at("attack", name, ATTACK_THETA).mean() for name in (PLAIN, *ATTACKS)
    }
    found: dict[str, Any] = {
        f"The paper's claims, over {count:,} realisations": claims.verdicts(
            claims.of_the_paper(results, accuracy)
        ),
        f"Attacks on SM1 at θ = {ATTACK_THETA}": pd.DataFrame(attacked).T.drop(
            columns="average_effect"
        ),
        f"Adversarial training at θ = {TRAINING_THETA}": claims.training_table(results),
        "figures-2-3": directions_picture(
            fit_net(train, validation, seed=seed), len(train.features)
        ),
        "figure-4": figures.attacks_picture(results["SM1"]),
        "figure-6": figures.subgroups_picture(results),
        "figure-7": figures.training_picture(results),
    }
    if accuracy is not None:
        found["Children of the IHDP whose predicted outcome flips"] = examples
        found["figure-5"] = figures.children_picture(accuracy, examples)
    return found
