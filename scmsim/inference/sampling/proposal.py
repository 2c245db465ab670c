"""Where to draw noise so that rare evidence is met often: the cross-entropy method.

Most draws come from independent normals, fitted to the standard scores of the noise that met it.
The rest are stretched, which bounds every weight.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from scmsim.engine.nodes import Node
from scmsim.inference.sampling.tail_sampling import Stretching
from scmsim.model.domain import Array

_FITTED_SHARE, _FEWEST_EFFECTIVE = 0.75, 50
#: A fit to few draws is too narrow, and a narrow one makes large weights.
_WIDENING = 1.2


@dataclass(frozen=True, eq=False)
class Proposal:
    """`mean` and `sd` are [noise, 1], once it is fitted."""

    stretching: Stretching
    stretches: bool = False
    mean: Array | None = None
    sd: Array | None = None

    @classmethod
    def plain(cls, evidence: Sequence[Node]) -> "Proposal":
        return cls(Stretching(evidence))

    @property
    def noise(self) -> list[Node]:
        return self.stretching.noise

    def drawn(self, generator: np.random.Generator, count: int) -> tuple[dict[Node, Array], Array]:
        """Each noise's column, and the log of each unit's weight."""
        if not self.stretches:
            uniforms = generator.random((len(self.noise), count)).clip(2.0**-53)
            return dict(zip(self.noise, uniforms, strict=True)), np.zeros(count)
        columns, log_weight = self.stretching.drawn(generator, count)
        if self.mean is None or self.sd is None:
            return columns, log_weight
        fitted = self.mean + self.sd * generator.standard_normal((len(self.noise), count))
        is_fitted = generator.random(count) < _FITTED_SHARE
        scores = np.where(is_fitted, fitted, scipy.special.ndtri([*columns.values()]))
        uniforms = scipy.special.ndtr(scores).clip(1e-300, 1 - 2.0**-53)
        columns = dict(zip(self.noise, uniforms, strict=True))
        ratio = (scores**2 - ((scores - self.mean) / self.sd) ** 2) / 2 - np.log(self.sd)
        return columns, -np.logaddexp(
            np.log(_FITTED_SHARE) + ratio.sum(axis=0),
            np.log(1 - _FITTED_SHARE) - self.stretching.log_weights(columns),
        )

    def fitted_to(self, noise: Mapping[Node, Array], log_weight: Array) -> "Proposal":
        """Weights are flattened until enough draws count, and what may be chance is left alone."""
        scores = scipy.special.ndtri([*noise.values()])
        weights = np.exp(log_weight - log_weight.max())
        for _ in range(12):
            if (effective := weights.sum() ** 2 / (weights @ weights)) < _FEWEST_EFFECTIVE:
                log_weight = (log_weight - log_weight.max()) / 2
                weights = np.exp(log_weight)
        mean = np.average(scores, axis=1, weights=weights, keepdims=True)
        variance = np.average((scores - mean) ** 2, axis=1, weights=weights, keepdims=True)
        variance = (effective * variance + 1) / effective
        matters = effective * (mean**2 + variance - 1 - np.log(variance)) > 6 + np.log(len(scores))
        widening = _WIDENING ** (1 / max(matters.sum(), 1) ** 0.5)
        sd = np.where(matters, widening * np.sqrt(variance), 1)
        return replace(self, mean=mean * matters, sd=sd)
