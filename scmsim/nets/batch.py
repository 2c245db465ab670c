"""Patients as tensors, which is how nets and attacks see them."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scmsim.engine.noise import address
from scmsim.errors import needing_extra
from scmsim.nets.patients import Patients, interleaved

with needing_extra("nets"):
    import torch
    from torch import Tensor


#: The kinds of device that have no float64.
WITHOUT_DOUBLES = {"mps"}


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type in WITHOUT_DOUBLES else torch.float64


# Lightning's precision plugins refuse a frozen dataclass.
@dataclass(unsafe_hash=True)
class Batch:
    """The arrays of `Patients`. `neighbour_outcome` is there only if an attack asks for it."""

    x: Tensor
    treatment: Tensor
    outcome: Tensor
    potential: Tensor | None = None
    neighbour_outcome: Tensor | None = None
    features: Sequence[str] = ()
    binary: bool = True

    def to(self, *arguments: Any, **settings: Any) -> "Batch":
        """As a tensor's. Lightning moves a batch to its device with it."""
        return map_tensors(self, lambda tensor: tensor.to(*arguments, **settings))


def batch_of(patients: Patients, neighbours: bool = False) -> Batch:
    arrays = [patients.x, patients.treatment, patients.outcome, patients.potential]
    arrays.append(patients.neighbour_outcome if neighbours else None)
    tensors: list[Any] = [None if array is None else torch.tensor(array) for array in arrays]
    return replace(Batch(*tensors), features=patients.features, binary=bool(patients.binary))


def map_tensors(batch: Batch, function: Callable[[Tensor], Tensor]) -> Batch:
    tensors = {name: value for name, value in vars(batch).items() if isinstance(value, Tensor)}
    changed: dict[str, Any] = {name: function(tensor) for name, tensor in tensors.items()}
    return replace(batch, **changed)


class Batches:
    """All realisations side by side, each shuffled by its own seed. None is no shuffling.

    Every batch has the arms in proportion, with the controls first.
    """

    def __init__(self, patients: Patients, size: int, seed: int | None, neighbours: bool = False):
        whole = batch_of(patients, neighbours)
        self._whole = (
            whole if patients.x.ndim == 3 else map_tensors(whole, lambda tensor: tensor[None])
        )
        self._arms, self._size = patients._stacked(patients.treatment), size
        self._generators = [
            np.random.default_rng(address(seed, "batches", number))
            for number in patients.realisations
            if seed is not None
        ]

    def __len__(self) -> int:
        return len(range(0, self._arms.shape[1], self._size))

    def state_dict(self) -> dict[str, Any]:
        """Lightning keeps it in a checkpoint, so that a resumed run shuffles as an unbroken one."""
        return {"generators": states_of(self._generators)}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        set_states(self._generators, saved["generators"])

    def __iter__(self) -> Iterator[Batch]:
        count, n = self._arms.shape
        order = np.tile(np.arange(n), (count, 1))
        for row, arm, generator in zip(order, self._arms, self._generators, strict=False):
            row[:] = interleaved(arm, generator)
        flat = map_tensors(self._whole, lambda tensor: tensor.flatten(0, 1))
        for start in range(0, n, self._size):
            rows = order[:, start : start + self._size] + n * np.arange(count)[:, None]
            rows = np.take_along_axis(rows, self._arms.ravel()[rows].argsort(kind="stable"), 1)
            yield _gathered(flat, torch.from_numpy(rows))


def states_of(generators: Sequence[np.random.Generator]) -> str:
    """As text, because `torch.load` takes no integer of 128 bits."""
    return json.dumps([generator.bit_generator.state for generator in generators])


def set_states(generators: Sequence[np.random.Generator], states: str) -> None:
    for generator, state in zip(generators, json.loads(states), strict=False):
        generator.bit_generator.state = state


def _gathered(flat: Batch, rows: Tensor) -> Batch:
    places = rows.ravel()
    return map_tensors(flat, lambda tensor: tensor.index_select(0, places).unflatten(0, rows.shape))
