"""For each patient: could a measurement error change the model's decision?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scmsim import ScmsimError
from scmsim.auditing.findings import CERTIFIED, FLAGGED, UNDECIDED
from scmsim.auditing.measurement import Errors, checked_threshold, error_table
from scmsim.effects.encoding import Feature, spans
from scmsim.effects.network import Network, outputs
from scmsim.errors import needing_extra
from scmsim.nets import EffectEstimator, decisions
from scmsim.nets.estimator import fitted_parts

from .region import Limits
from .splitting import cleared

_STEPS = 8
_MOST_BOXES = 500
_PATIENTS_AT_ONCE = 2000


def certify(
    estimator: EffectEstimator, X: Any, errors: Errors, *, threshold: float = 0.0
) -> pd.DataFrame:
    """Whether the decision, to treat if the effect is above `threshold`, survives the `errors`.

    Those are a number for every numeric feature, a dictionary by feature, or a table or its file.
    Each row's `status` is "certified", "flagged" (with the smallest `change` found) or "undecided".

    >>> dose, treated = np.linspace(-1, 1, 400)[:, None], np.arange(400) % 2
    >>> model = EffectEstimator().fit(dose, treated * dose[:, 0], treatment=treated)
    >>> certify(model, [[0.05], [0.8]], 0.1)["status"].tolist()
    ['flagged', 'certified']
    """
    if not isinstance(estimator, EffectEstimator):
        raise ScmsimError(f"certify needs an EffectEstimator, not a {type(estimator).__name__}.")
    x, (features, network) = estimator.encode(X), fitted_parts(estimator)
    found = verdicts(
        network, estimator.binary_, features, x, error_table(errors, features), threshold
    )
    return found.set_axis(X.index) if isinstance(X, pd.DataFrame) else found


def _limits_of(errors: pd.DataFrame, features: Sequence[Feature], x: np.ndarray) -> Limits:
    """Its budget has a row a patient, since a missing value cannot be mismeasured."""
    budget, low, high, step = np.zeros_like(x), *np.tile([[0.0], [1.0], [1.0]], x.shape[1])
    groups = []
    for (feature, span), row in zip(spans(features), errors.itertuples(), strict=True):
        own = slice(span.start, span.stop - feature.has_gaps)
        present = 1 - x[:, span.stop - 1, None] if feature.has_gaps else 1
        budget[:, own] = row.error * present
        if feature.labels is None:
            low[own], high[own], step[own] = row.low, row.high, row.step
        elif row.error:
            groups.append(list(range(span.start, span.stop)))
    return Limits(budget, low, high, step, groups, "linf")


def verdicts(
    network: Network,
    binary: bool,
    features: Sequence[Feature],
    x: np.ndarray,
    errors: pd.DataFrame,
    threshold: float,
    attacks: bool = True,
) -> pd.DataFrame:
    """Without `attacks`, which need torch, no patient is flagged."""
    limits = _limits_of(errors, features, x)
    threshold, before = checked_threshold(threshold), outputs(network, x)
    side = np.where(np.diff(before)[:, 0] > threshold, 1.0, -1.0)
    safe, size, moved = np.zeros(len(x), bool), np.full(len(x), np.inf), x.copy()

    unit = 1.0 if binary else float(before.std() or 1)

    def parts(among: Any = True) -> list[tuple[np.ndarray, Limits]]:
        rows = np.flatnonzero(~safe & np.isinf(size) & among)
        pieces = np.array_split(rows, 1 + len(rows) // _PATIENTS_AT_ONCE) if len(rows) else []
        return [(part, limits._replace(budget=limits.budget[part])) for part in pieces]

    def bound(most_boxes: int) -> None:
        for rows, own in parts():
            goal, least = np.outer(side[rows], [-1, 1]), side[rows] * threshold
            safe[rows], moved[rows] = cleared(network, x[rows], own, goal, least, most_boxes)

    def attack(among: Any = True) -> None:
        if attacks:
            for rows, own in parts(among):
                way = -side[rows] / unit
                moved[rows], size[rows] = _attack(
                    network, x[rows], moved[rows], own, way, threshold
                )

    # Most patients are cleared at once. Splitting is dear, so it waits for what attacks leave.
    bound(1)
    attack()
    bound(_MOST_BOXES)
    attack(among=(moved != x).any(axis=1))
    flagged, after = np.isfinite(size), outputs(network, moved)
    columns = {
        **_decided(before, threshold, binary),
        "status": np.where(safe, CERTIFIED, np.where(flagged, FLAGGED, UNDECIDED)),
        "change": [
            _changes(features, x[row], moved[row]) if hit else None
            for row, hit in enumerate(flagged)
        ],
        "size": np.where(flagged, size, np.nan),
    }
    for name, values in _decided(after, threshold, binary).items():
        if name not in ("control", "treated"):
            columns[f"{name}_after"] = pd.Series(values).where(flagged)
    return pd.DataFrame(columns)


def _attack(
    network: Network,
    x: np.ndarray,
    start: np.ndarray,
    limits: Limits,
    way: np.ndarray,
    threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The changed patients, for whom way × (effect - threshold) is positive, and their sizes."""
    with needing_extra("nets"):
        import torch

        from scmsim.nets.network_module import NetworkModule

        from .probe import Probe
        from .smallest import search

    # The search wants its goal met by a clear margin, which this scale makes a tiny one.
    probe, scale = Probe(NetworkModule(network, False), "means", False), torch.tensor(100 * way)
    with probe.evaluating():
        moved, size = search(
            probe,
            torch.tensor(x),
            limits,
            lambda y: scale[:, None] * (y.diff() - threshold),
            _STEPS,
            torch.tensor(start),
        )
    return moved.numpy(), size.numpy()


def _decided(means: np.ndarray, threshold: float, binary: bool) -> dict[str, Any]:
    effect = np.diff(means)[:, 0]
    shown = means.clip(0, 1) if binary else means
    found = {"control": shown[:, 0], "treated": shown[:, 1], "effect": effect}
    found["decision"] = np.where(effect > threshold, "treat", "do not treat")
    return found | ({"scenario": decisions(shown)} if binary else {})


def _changes(
    features: Sequence[Feature], x: np.ndarray, moved: np.ndarray
) -> dict[str, tuple[Any, Any]]:
    changes: dict[str, tuple[Any, Any]] = {}
    differs = (x != moved).tolist()
    for feature, span in spans(features):
        if any(differs[span]):
            old, new = (
                feature.labels[row[span].argmax()] if feature.labels else float(row[span.start])
                for row in (x, moved)
            )
            changes[feature.name] = old, new
    return changes
