"""One dose from a range, and its regret against the best dose for that unit."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from scmsim.bandit.decisions.nodes import Decisions, Scores, Stage
from scmsim.bandit.outcome import outcome_of
from scmsim.bandit.truth.means import arm_means
from scmsim.engine.nodes import (
    Apply,
    Lookup,
    Masked,
    Node,
    Noise,
    cell_count,
    clocks_of,
    draws_of,
    may_be_missing,
    shape_of,
    weighted_sum,
)
from scmsim.engine.noise import address, stream_keys
from scmsim.engine.pilot import pilot_columns
from scmsim.engine.program import evaluate
from scmsim.equations.world import World, Worlds
from scmsim.errors import ScmsimError
from scmsim.inference.conditions import Between
from scmsim.model.domain import REAL, Array

_GRIDS, _FINEST_GRID, _ZOOMS, _ZOOM = (65, 513), 4097, 6, np.linspace(-1, 1, 9)
_PILOT_UNITS, _DOSES_AT_ONCE = 64, 2**18
#: As shares of the gap between the best dose's mean and the worst's.
_SMALL_ERROR, _NEARLY_BEST = 1e-4, 0.01


class Dose(Decisions):
    doses: tuple[float, float]
    yardstick = "dose"

    def __init__(
        self,
        world: World,
        treatment: str,
        outcome: str,
        context: Sequence[str],
        state: Sequence[str],
        doses: Between,
        good: Any,
        bounds: Any,
    ) -> None:
        self.doses = low, high = float(doses.low), float(doses.high)
        if not 0 < high - low < math.inf or world.declared[treatment].kind == "label":
            raise ScmsimError(
                f"A dose needs a numeric treatment and two finite ends, as in Between(0, 10). "
                f"{treatment!r} was given {doses!r}."
            )
        noise = Node(treatment, REAL, Noise(address(treatment, "regime")))
        self._dose = weighted_sum(treatment, [(noise, high - low)], low)
        self.world, self._worlds = world, Worlds(world)
        for name in (outcome, *context, *state):
            if isinstance(world.nodes[name].operation, Masked):
                raise may_be_missing(world.nodes[name], "A bandit cannot use")
        self.stages = [Stage(self._dose, None, {name: world.nodes[name] for name in context})]
        self.outcome = outcome_of(self.nodes([outcome], {}), good, bounds)
        known = [world.nodes[name] for name in state]
        self._state = [*known, *clocks_of([self.reward], known), *draws_of([self.reward], known)]

    def nodes(
        self, names: Sequence[str], rules: Mapping[str, Any], decided: int | None = None
    ) -> list[Node]:
        return self._worlds.nodes(names, rules if decided == 0 else {self._dose.name: self._dose})

    @cached_property
    def scores(self) -> Scores:  # type: ignore[override]
        state, means = self._state, arm_means([self.reward], [*self._state, self._dose])
        self._means, cells = means.node, cell_count(state)
        if 0 < cells <= _PILOT_UNITS:
            pilot, grids = list(np.indices(shape_of(state)).reshape(-1, cells)), [_FINEST_GRID]
        else:
            step = slice(None, None, 2**16 // _PILOT_UNITS)
            pilot, grids = [each[step] for each in pilot_columns(state)], [*_GRIDS, _FINEST_GRID]
        finer, worst = self._extremes(pilot, 3 * _FINEST_GRID)
        spread = float((finer - worst).mean())
        for grid in grids:
            found = self._extremes(pilot, grid)[0]
            if (error := float(abs(finer - found).mean())) <= _SMALL_ERROR * spread:
                break

        def search(out: Array, *columns: Array) -> None:
            out[:] = self._extremes(columns, grid)[0]

        def shortfall(out: Array, best: Array, own: Array) -> None:
            np.maximum(best - own[:, 0], 0, out=out)

        def is_far(out: Array, gap: Array) -> None:
            out[:] = gap > _NEARLY_BEST * spread

        operation = Lookup(found) if 0 < cells <= _PILOT_UNITS else Apply(search)
        best = Node("regret", REAL, operation, tuple(state))
        gap = Node("regret", REAL, Apply(shortfall), (best, means.node))
        error = max(error, float(np.finfo(float).eps))
        note = (
            f"The best dose is searched for on {grid:,} points, and then more closely. A finer "
            f"search moves its mean by about {error:.2g} a trial."
        )
        mistakes = Node("regret", REAL, Apply(is_far), (gap,))
        return Scores(
            [gap], best, mistakes, f"{note} {means.note or ''}".strip(), error + means.error
        )

    def _extremes(self, state: Sequence[Array], points: int) -> tuple[Array, Array]:
        """For each unit, the best dose's mean, and the least mean on the grid."""
        (low, high), count = self.doses, len(state[0]) if state else 1
        best, worst, size = np.empty(count), np.empty(count), max(1, _DOSES_AT_ONCE // points)
        for start in range(0, count, size):
            own, units = (
                [c[start : start + size] for c in state],
                np.arange(min(size, count - start)),
            )
            doses = np.tile(np.linspace(low, high, points), (len(units), 1))
            means, reach = self._means_at(own, doses), (high - low) / (points - 1)
            worst[start + units] = means.min(axis=1)
            for _ in range(_ZOOMS):
                doses = (doses[units, means.argmax(axis=1), None] + reach * _ZOOM).clip(low, high)
                means, reach = self._means_at(own, doses), reach / 4
            best[start + units] = means.max(axis=1)
        return best, worst

    def _means_at(self, state: Sequence[Array], doses: Array) -> Array:
        supplied = {n: c.repeat(doses.shape[1]) for n, c in zip(self._state, state, strict=True)}
        supplied[self._dose] = doses.ravel()
        (means,) = evaluate([self._means], stream_keys(0, ""), doses.size, 0, supplied)
        return means.reshape(doses.shape)
