"""Early stopping for each realisation of a stack on its own."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Stopping:
    """Keeps each realisation's weights from the epoch of its lowest validation loss."""

    def __init__(self, parameters: Iterable[Tensor], patience: int) -> None:
        self._live, self._patience = list(parameters), patience
        self._best = [parameter.detach().clone() for parameter in self._live]
        count = len(self._live[0])
        self._lowest = torch.full((count,), torch.inf, dtype=torch.float64)
        self._epoch = 0
        self.best_epochs = torch.zeros(count, dtype=torch.int64)
        self.running = torch.arange(count)

    @property
    def mean_loss(self) -> float:
        """Of the weights that are kept."""
        return float(self._lowest.mean())

    def record(self, losses: Tensor) -> None:
        """Takes the losses of the realisations that are running."""
        self._epoch += 1
        losses = losses.cpu().double()
        better = losses < self._lowest[self.running]
        improved = self.running[better]
        self._lowest[improved], self.best_epochs[improved] = losses[better], self._epoch
        for best, live in zip(self._best, self._live, strict=True):
            best[improved] = live.detach()[improved]
        self.running = self.running[self._epoch - self.best_epochs[self.running] < self._patience]

    @torch.no_grad()
    def restore(self) -> None:
        for best, live in zip(self._best, self._live, strict=True):
            if self._epoch:
                live.copy_(best)
