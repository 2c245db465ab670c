"""Many two-headed nets as one, by batched matrix products. No number passes between them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

Layers = list[tuple[Tensor, Tensor]]


class StackedLayers(nn.Module):
    """Weights are [realisation, inputs, outputs], and start as those of `torch.nn.Linear` do."""

    def __init__(self, widths: Sequence[int], generators: Sequence[np.random.Generator]) -> None:
        super().__init__()

        def drawn(inputs: int, *shape: int) -> Tensor:
            values = np.array([g.uniform(-1, 1, shape) for g in generators]) / np.sqrt(inputs)
            return torch.tensor(values, dtype=torch.float32)

        pairs = list(itertools.pairwise(widths))
        self.weights = nn.ParameterList([drawn(a, a, b) for a, b in pairs])
        self.biases = nn.ParameterList([drawn(a, 1, b) for a, b in pairs])

    def layers(self, members: Tensor | None) -> Layers:
        return [
            (w, b) if members is None else (w.index_select(0, members), b.index_select(0, members))
            for w, b in zip(self.weights, self.biases, strict=True)
        ]


@dataclass(frozen=True)
class Stack:
    """Some of a net's realisations, as a function of [realisation, patient, feature].

    `dropped` has a generator for each realisation, or none for no dropout.
    """

    shared: Layers
    heads: tuple[Layers, Layers]
    #: The centre and spread of the features, and then those of the outcome.
    scales: tuple[Tensor, ...]
    outputs: str
    dropout: float = 0.0
    dropped: Sequence[np.random.Generator] = ()
    #: The patients that each head is run on. Elsewhere its output is meaningless.
    spans: tuple[slice, slice] = (slice(None), slice(None))

    def __call__(self, x: Tensor) -> Tensor:
        centre, spread, level, unit = self.scales
        hidden = ((x - centre) / spread).to(unit.dtype)
        for weight, bias in self.shared:
            hidden = self._thinned(torch.baddbmm(bias, hidden, weight).relu_())
        out = hidden.new_zeros((*hidden.shape[:2], 2))
        for arm, (layers, span) in enumerate(zip(self.heads, self.spans, strict=True)):
            own = hidden[:, span]
            for weight, bias in layers[:-1]:
                own = self._thinned(torch.baddbmm(bias, own, weight).relu_())
            weight, bias = layers[-1]
            out[:, span, arm] = torch.baddbmm(bias, weight.mT, own.mT)[:, 0]
        return out if self.outputs == "logits" else out * unit + level

    def factual(self, treatment: Tensor) -> "Stack":
        """Runs each head only where it has patients, which is half of a batch sorted by arm."""
        if self.dropped:  # A realisation's draws must not depend on the others' arms.
            return self
        spans = []
        for arm in (0, 1):
            places = (treatment == arm).any(dim=0).nonzero()
            spans.append(slice(int(places[0]), int(places[-1]) + 1) if len(places) else slice(0, 1))
        return replace(self, spans=(spans[0], spans[1]))

    def _thinned(self, hidden: Tensor) -> Tensor:
        if not self.dropped:
            return hidden
        draws = np.array([g.random(hidden.shape[1:], np.float32) for g in self.dropped])
        kept = torch.from_numpy(draws >= self.dropout).to(hidden.device)
        return hidden * kept / (1 - self.dropout)
