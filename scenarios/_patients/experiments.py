"""The paper's experiments, each on one stack of realisations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scmsim.attacks import ITE, Attack, Factual, NearestITE, RandomNoise, Region, smallest_change
from scmsim.nets import CounterfactualNet, Patients, evaluate, fit_net, predictive_strength

from .infants import ihdp
from .results import ATTACK_THETA, ATTACKS, IHDP_THETAS, PLAIN, TRAINING_THETA, Predictions
from .simulated import PREDICTIVE

_UNITS = {"bw": "birth weight, g", "b.head": "head, cm", "momage": "mother's age, years"}


def simulated(
    model: str, parts: Sequence[Patients], thetas: Sequence[float], training: Mapping[str, Any]
) -> Predictions:
    """Figures 4, 6 and 7 for SM1 or SM2. `thetas` are those of adversarial training."""
    test, frozen = parts[2], PREDICTIVE[model]
    net = fit_net(*parts[:2], **training)
    predictions = {("training", PLAIN, 0.0): net.predict(test)}
    for name, kind in zip(ATTACKS, (Factual, NearestITE, ITE), strict=True):
        if model == "SM1":
            for theta in (0.1, 0.2, 0.3, ATTACK_THETA):
                predictions["attack", name, theta] = net.predict(kind(theta)(net, test))
        attack = kind(Region(ATTACK_THETA, frozen=frozen))
        predictions["frozen attack", name, ATTACK_THETA] = net.predict(attack(net, test))

    def train(
        name: str,
        theta: float,
        kind: type[Attack],
        kept: Sequence[str],
        data: Sequence[Patients] = parts,
    ) -> None:
        attack = kind(Region(theta, frozen=kept), steps=1)
        defended = fit_net(*data[:2], attack=attack, **training)
        predictions["training", name, theta] = defended.predict(data[2])

    for theta in thetas:
        train("factual", theta, Factual, frozen)
        train("ITE(nn)", theta, NearestITE, frozen)
    train("random noise", TRAINING_THETA, RandomNoise, frozen)
    train("factual, nothing frozen", TRAINING_THETA, Factual, ())
    ranked = _strongest_first(parts)
    train("factual, features estimated", TRAINING_THETA, Factual, test.features[:2], ranked)
    return predictions


def children(
    path: str, count: int, seed: int, training: Mapping[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Figure 5: each realisation's accuracy by θ, and some children whose prediction flips."""
    everyone = ihdp(path, count, seed)
    table = everyone[0].to_frame()[list(_UNITS)]

    def region(theta: float) -> Region:
        bounds = {name: (column.min(), column.max()) for name, column in table.items()}
        return Region(theta * table.std(), bounds=bounds, grid=dict.fromkeys(_UNITS, 1))

    train, validation, test = everyone.split(0.65, 0.25, 0.1, seed=seed)
    net = fit_net(train, validation, **training)
    attacked = {0.0: test} | {theta: Factual(region(theta))(net, test) for theta in IHDP_THETAS}
    accuracy = {theta: evaluate(net.predict(p), test)["accuracy"] for theta, p in attacked.items()}
    first = CounterfactualNet(len(test.features))
    first.load_state_dict({name: values[:1] for name, values in net.state_dict().items()})
    return pd.DataFrame(accuracy), _flipped(first, test[0], region(IHDP_THETAS[-1]))


def _flipped(net: CounterfactualNet, test: Patients, region: Region) -> pd.DataFrame:
    changes = smallest_change(net, test, region)
    before, after = test.to_frame(), changes.patients.to_frame()
    examples = before[["treatment", "outcome"]].astype(int)
    for name, label in _UNITS.items():
        examples[label] = [
            f"{a:.4g}" if a == b else f"{a:.4g} → {b:.4g}"
            for a, b in zip(before[name], after[name], strict=True)
        ]
    own = np.arange(len(test)), test.treatment.astype(int)
    chances = zip(net.predict(test)[own], net.predict(changes.patients)[own], strict=True)
    examples["P(good outcome)"] = [f"{a:.3f} → {b:.3f}" for a, b in chances]
    return examples[changes.found & (changes.size > 0)].head(5)


def _strongest_first(parts: Sequence[Patients]) -> list[Patients]:
    """Each realisation's features, ranked on its training rows, so that one region serves all."""
    order = np.argsort(-predictive_strength(parts[0]).to_numpy(), axis=1)[:, None]
    return [
        replace(part, x=np.take_along_axis(part.x, order, 2), neighbours=None) for part in parts
    ]
