"""Early stopping for each realisation of a stack on its own."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_NOT_SAVED = ("_live", "_patience")


class Stopping:
    """Keeps each realisation's weights from the epoch of its lowest validation loss."""

    def __init__(self, parameters: Iterable[Tensor], patience: int) -> None:
        self._live, self._patience = list(parameters), patience
        self._best = [parameter.detach().clone() for parameter in self._live]
        self._latest: list[Tensor] = []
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
        self._epoch, self._latest = self._epoch + 1, []
        losses = losses.cpu().double()
        better = losses < self._lowest[self.running]
        improved = self.running[better]
        self._lowest[improved], self.best_epochs[improved] = losses[better], self._epoch
        for best, live in zip(self._best, self._live, strict=True):
            best[improved] = live.detach()[improved]
        self.running = self.running[self._epoch - self.best_epochs[self.running] < self._patience]

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _NOT_SAVED}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        self._best = [best.to(live) for best, live in zip(self._best, self._live, strict=True)]

    @torch.no_grad()
    def go_on(self) -> None:
        """Training resumes from the latest weights, though the checkpoint may show the best."""
        for latest, live in zip(self._latest, self._live, strict=False):
            live.copy_(latest)
        self._latest = []

    @torch.no_grad()
    def restore(self) -> None:
        self._latest = self._latest or [live.detach().clone() for live in self._live]
        for best, live in zip(self._best, self._live, strict=True):
            if self._epoch:
                live.copy_(best)
