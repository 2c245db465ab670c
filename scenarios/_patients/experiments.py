"""The paper's experiments. Each result has a row for every setting and realisation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from scmsim.attacks import ITE, Attack, Factual, NearestITE, RandomNoise, Region, smallest_change
from scmsim.nets import Patients, evaluate, fit_net, predictive_strength, subgroup_curve

from ..adversarial_patients import PREDICTIVE, ihdp, patients

ATTACKS = {"factual": Factual, "ITE(nn)": NearestITE, "ITE": ITE}
ATTACK_THETA, TRAINING_THETA = 0.4, 0.25
PLAIN = "the paper's net"
UNITS = {"bw": "birth weight, g", "b.head": "head, cm", "momage": "mother's age, years"}
IHDP_THETAS = (0.1, 0.2, 0.3, 0.4, 0.5)
# A larger stack no longer fits the processor's cache.
_STACK = 50
_THRESHOLDS = [-np.inf, *np.linspace(-0.4, 1, 141)]

Advance = Callable[[int], None]


@dataclass(frozen=True)
class Simulated:
    """`scores` is indexed by (experiment, variant, θ, realisation). `curves` has TPR and FPR."""

    scores: pd.DataFrame
    curves: dict[tuple[str, str], pd.DataFrame]

    def at(self, experiment: str, variant: str, theta: float) -> pd.DataFrame:
        plain = theta == 0 or variant == PLAIN
        return self.scores.loc[("training", PLAIN, 0.0) if plain else (experiment, variant, theta)]


def fits_needed(thetas: Sequence[float]) -> int:
    return 4 + 2 * len(thetas)


def simulated(
    model: str, count: int, seed: int, thetas: Sequence[float], patience: int, advance: Advance
) -> Simulated:
    """Figures 4, 6 and 7 for SM1 or SM2. `thetas` are those of adversarial training."""
    parts = patients(realisations=count, seed=seed, model=model).split(seed=seed)
    test, frozen = parts[2], PREDICTIVE[model]
    net = fit_net(*parts[:2], patience=patience, seed=seed)
    predictions = {("training", PLAIN, 0.0): net.predict(test)}
    advance(count)
    for name, kind in ATTACKS.items():
        for theta in (0.1, 0.2, 0.3, ATTACK_THETA) if model == "SM1" else ():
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
        attack, found = kind(Region(theta, frozen=kept), steps=1), []
        for stack in _stacks(count):
            defended = fit_net(
                data[0][stack], data[1][stack], attack=attack, patience=patience, seed=seed
            )
            found.append(defended.predict(data[2][stack]))
            advance(len(found[-1]))
        predictions["training", name, theta] = np.concatenate(found)

    for theta in thetas:
        train("factual", theta, Factual, frozen)
        train("ITE(nn)", theta, NearestITE, frozen)
    train("random noise", TRAINING_THETA, RandomNoise, frozen)
    train("factual, nothing frozen", TRAINING_THETA, Factual, ())
    train(
        "factual, features estimated",
        TRAINING_THETA,
        Factual,
        test.features[:2],
        _strongest_first(parts),
    )
    scores = pd.concat({key: evaluate(found, test) for key, found in predictions.items()})
    shown = (0.0, TRAINING_THETA)
    curves = {
        (experiment, name): subgroup_curve(found, test, _THRESHOLDS)
        for (experiment, name, theta), found in predictions.items()
        if experiment == "frozen attack" or (experiment == "training" and theta in shown)
    }
    return Simulated(scores.sort_index(), curves)


def children(
    path: str, count: int, seed: int, advance: Advance
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Figure 5: each realisation's accuracy by θ, and some children whose prediction flips."""
    everyone = ihdp(path, count, seed)
    table, rows = everyone[0].to_frame()[list(UNITS)], []

    def region(theta: float) -> Region:
        bounds = {name: (column.min(), column.max()) for name, column in table.items()}
        return Region(theta * table.std(), bounds=bounds, grid=dict.fromkeys(UNITS, 1))

    for stack in _stacks(count):
        train, validation, test = everyone[stack].split(0.65, 0.25, 0.1, seed=seed)
        net = fit_net(train, validation, seed=seed)
        attacked = {0.0: test} | {theta: Factual(region(theta))(net, test) for theta in IHDP_THETAS}
        rows.append(
            pd.DataFrame(
                {theta: evaluate(net.predict(p), test)["accuracy"] for theta, p in attacked.items()}
            )
        )
        advance(len(rows[-1]))
    train, validation, test = everyone[0].split(0.65, 0.25, 0.1, seed=seed)
    net = fit_net(train, validation, seed=seed)
    changes = smallest_change(net, test, region(IHDP_THETAS[-1]))
    before, after = test.to_frame(), changes.patients.to_frame()
    examples = before[["treatment", "outcome"]].astype(int)
    for name, label in UNITS.items():
        examples[label] = [
            f"{a:.4g}" + f" → {b:.4g}" * (a != b)
            for a, b in zip(before[name], after[name], strict=True)
        ]
    own = np.arange(len(test)), test.treatment.astype(int)
    chances = zip(net.predict(test)[own], net.predict(changes.patients)[own], strict=True)
    examples["P(good outcome)"] = [f"{a:.3f} → {b:.3f}" for a, b in chances]
    return pd.concat(rows), examples[changes.found & (changes.size > 0)].head(5)


def _stacks(count: int) -> list[slice]:
    return [slice(start, start + _STACK) for start in range(0, count, _STACK)]


def _strongest_first(parts: Sequence[Patients]) -> list[Patients]:
    """Each realisation's features, ranked on its training rows, so that one region serves all."""
    order = np.argsort(-predictive_strength(parts[0]).to_numpy(), axis=1)[:, None]
    return [
        replace(part, x=np.take_along_axis(part.x, order, 2), neighbours=None) for part in parts
    ]
