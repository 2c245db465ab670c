"""Run the experiments, judge the claims and draw the figures."""

import importlib
import os
from collections import defaultdict
from typing import Any

import joblib
import numpy as np
import pandas as pd

from scmsim.errors import whole_number
from scmsim.progress import progress_bar

from . import claims, figures
from .infants import ihdp
from .results import ATTACK_THETA, ATTACKS, PLAIN, TRAINING_THETA, Simulated
from .simulated import PREDICTIVE, patients

# A larger stack no longer fits the processor's cache.
_STACK = 50
_QUICK: dict[str, Any] = {"patience": 3, "batch_size": 250, "learning_rate": 0.003}

#: What its result is filed under, the function as "module.name", and the arguments.
Task = tuple[str, str, tuple[Any, ...]]


def replication(
    repetitions: int | None, seed: int, threads: int | None, quick: bool, data: str | None
) -> dict[str, Any]:
    count = (6 if quick else 100) if repetitions is None else repetitions
    count = whole_number(count, "repetitions", 2, 2000)
    thetas = [TRAINING_THETA] if quick else [0.1, TRAINING_THETA, 0.4]
    training = {"seed": seed} | (_QUICK if quick else {})
    parts = {
        model: patients(realisations=count, seed=seed, model=model).split(seed=seed)
        for model in PREDICTIVE
    }
    tasks: list[Task] = []
    for model, split in parts.items():
        for start in range(0, count, _STACK):
            stack = [part[start : start + _STACK] for part in split]
            tasks.append((model, "experiments.simulated", (model, stack, thetas, training)))
    if data is not None:
        tasks += _ihdp_tasks(data, count if quick else 10 * count, training)
    done = _run([*tasks, ("directions", "directions.directions_picture", (seed,))], threads)
    results = {model: Simulated.of(done[model], split[2]) for model, split in parts.items()}
    accuracy = pd.concat(rows for rows, _ in done["ihdp"]) if data is not None else None
    means = {n: results["SM1"].at("attack", n, ATTACK_THETA).mean() for n in (PLAIN, *ATTACKS)}
    attacked = pd.DataFrame(means).T.drop(columns="average_effect")
    verdicts = claims.verdicts(claims.of_the_paper(results, accuracy))
    found: dict[str, Any] = {
        f"The paper's claims, over {count:,} realisations": verdicts,
        f"Attacks on SM1 at θ = {ATTACK_THETA}": attacked,
        f"Adversarial training at θ = {TRAINING_THETA}": claims.training_table(results),
        "figures-2-3": done["directions"][0],
        "figure-4": figures.attacks_picture(results["SM1"]),
        "figure-6": figures.subgroups_picture(results),
        "figure-7": figures.training_picture(results),
    }
    if accuracy is not None:
        examples = done["ihdp"][0][1]
        found["Children of the IHDP whose predicted outcome flips"] = examples
        found["figure-5"] = figures.children_picture(accuracy, examples)
    return found


def _ihdp_tasks(path: str, count: int, training: dict[str, Any]) -> list[Task]:
    ihdp(path)  # A bad file is refused before any training.
    sizes = [min(_STACK, count - start) for start in range(0, count, _STACK)]
    seeds = np.random.SeedSequence(training["seed"]).generate_state(len(sizes)).tolist()
    where = os.path.abspath(path)
    return [
        ("ihdp", "experiments.children", (where, *pair, training))
        for pair in zip(sizes, seeds, strict=True)
    ]


def _run(tasks: list[Task], threads: int | None) -> dict[str, list[Any]]:
    """A process a core is faster than torch's own threads on nets this small."""
    cores = joblib.cpu_count() if threads is None else whole_number(threads, "threads")
    processes = min(cores, len(tasks))
    pool = joblib.Parallel(processes, return_as="generator", batch_size=1, max_nbytes=None)
    done = defaultdict(list)
    # A stack of SM1 or SM2 takes about as long as fifteen of the IHDP.
    costs = [15 if key in PREDICTIVE else 1 for key, _, _ in tasks]
    with progress_bar(sum(costs), True) as advance:
        advance(0)
        answers = pool(joblib.delayed(_call)(*task[1:]) for task in tasks)
        for task, cost, answer in zip(tasks, costs, answers, strict=True):
            done[task[0]].append(answer)
            advance(cost)
    return done


def _call(function: str, arguments: tuple[Any, ...]) -> Any:
    """By name, so that only the workers import torch."""
    module, name = function.split(".")
    experiment = getattr(importlib.import_module(f".{module}", __package__), name)
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return experiment(*arguments)
    finally:
        torch.set_num_threads(threads)
