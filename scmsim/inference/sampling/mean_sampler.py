"""Draw units that meet the evidence, block by block, and tally their weighted values."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scmsim.engine.nodes import Node, cell_count, cells_of
from scmsim.engine.noise import address, stream_keys
from scmsim.errors import ScmsimError
from scmsim.inference.abduction import Abduction, AbductionPlan, block_size, constant_columns
from scmsim.inference.conditions import Conditions
from scmsim.inference.gaussian import draw_noise
from scmsim.inference.sampling.tail_sampling import (
    LAST_SCORE,
    MOST_IN_FAR_TAILS,
    Stretching,
    are_farthest,
    far_draws,
    log_sum,
)
from scmsim.inference.sampling.weighted_means import WeightedMeans
from scmsim.model.domain import Array

_BLOCK, _FAR_DRAWS = 2**16, 4096


@dataclass
class Sample:
    """The units of the best rank so far. `flaws` and `doubts` hold logs of their units' weights."""

    tally: WeightedMeans
    rank: float = np.inf
    log_total: float = -np.inf
    is_probed: bool = False
    #: [value, cell]: what the probe takes the errors of a plain sample to be.
    probed_stderr: Any = 0.0
    patterns: set[int] = field(default_factory=set)
    #: Logs of sums over stretched draws: of the weight, and of it times each value's size.
    sizes: Any = -np.inf
    #: The same in the last decade of the tails and in the last two, with distances from the centre.
    far_sizes: Any = -np.inf
    flaws: dict[str, float] = field(default_factory=lambda: defaultdict(lambda: -np.inf))
    doubts: dict[str, float] = field(default_factory=lambda: defaultdict(lambda: -np.inf))


def allowed_errors(tally: WeightedMeans) -> Array:
    """The error that may be allowed: to the weight as a share, and then to each value."""
    answer = tally.grouped()
    return np.append(MOST_IN_FAR_TAILS, np.nansum(answer.stderr * answer.mass, axis=1))


class MeanSampler:
    def __init__(
        self,
        values: Sequence[Node],
        groups: Sequence[Node],
        evidence: Conditions,
        seed: int,
        each_cell: bool,
    ) -> None:
        self._each_cell = each_cell
        self._values, self._groups, self._seed, self._plan = values, groups, seed, AbductionPlan()
        self.points = dict(evidence.points)
        self.points |= {n: int(m.argmax()) for n, m in evidence.allowed.items() if m.sum() == 1}
        self._masks = {n: mask for n, mask in evidence.allowed.items() if n not in self.points}
        self._wanted = [*values, *groups, *self._masks]

    def sample(self, n: int, kind: str = "plain") -> Sample:
        """A "probe" is "stretched" too, but its errors are those of as many plain draws.

        A "posterior" one is drawn exactly, given linear Gaussian evidence, and needs no weights.
        """
        while isinstance(found := self._attempt(n, kind), Node):
            self._plan = self._plan.promoting(found)
        return found

    def lies_past_the_tails(self, sample: Sample, n: int) -> Array:
        """For the evidence and then each value: whether much of it lies where no draw can go."""
        tally, found = sample.tally, np.zeros(1 + len(self._values), bool)
        with contextlib.suppress(ScmsimError), np.errstate(all="ignore"):
            if not (far := self._far_block()):
                return found
            units, columns, log_share = far
            count = len(log_share)
            alive = units.rank == sample.rank
            log_weight = units.log_weight + log_share + np.log(n / count) - sample.log_total
            values = np.array([columns[node] for node in self._values]).reshape(-1, count)
            distances = np.vstack([np.ones(count), abs(values - tally.centre[:, None])])
            past = np.exp(log_weight + np.log(distances))[:, alive].sum(axis=1)
            errors = allowed_errors(tally)
            unseen = tally.unseen_change(tally.centre[:, None])[:, 0] / tally.effective
            errors[1:] = np.where(errors[1:] > 0, errors[1:], unseen)
            found = past > errors
        return found

    def is_met_past_the_tails(self) -> bool:
        with contextlib.suppress(ScmsimError), np.errstate(all="ignore"):
            if far := self._far_block():
                return bool((far[0].rank < np.inf).any())
        return False

    def _far_block(self) -> tuple[Abduction, dict[Node, Array], Array] | None:
        generator = np.random.default_rng(address(self._seed, "far"))
        count = block_size(everything := [*self.points, *self._wanted], _FAR_DRAWS)
        noise, log_share = far_draws(everything, self.points, LAST_SCORE, generator, count)
        return (*self._block(range(count), self._plan, noise), log_share) if noise else None

    def _block(
        self, numbers: range, plan: AbductionPlan, noise: dict[Node, Array]
    ) -> tuple[Abduction, dict[Node, Array]]:
        observed = constant_columns(self.points, len(numbers))
        units = Abduction(observed, stream_keys(self._seed, "query"), numbers, plan, noise)
        columns = dict(zip(self._wanted, units.columns(self._wanted), strict=True))
        for node, mask in self._masks.items():
            units.rank[~mask[columns[node]]] = np.inf
        return units, columns

    def _attempt(self, n: int, kind: str) -> Sample | Node:
        """The sample, or else a node that must be observed sooner."""
        everything = [*self.points, *self._wanted]
        stretching = Stretching(everything) if kind in ("probe", "stretched") else None
        generator = np.random.default_rng(address(self._seed, kind))
        plan, sample = replace(self._plan, thorough=bool(stretching)), self._empty(np.inf)
        size = block_size(everything if stretching else list(self.points), _BLOCK)
        for start in range(0, n, size):
            count = min(size, n - start)
            noise, log_share = dict[Node, Array](), np.zeros(count)
            if stretching:
                noise, log_share = stretching.drawn(generator, count)
            elif kind == "posterior":
                noise = draw_noise(constant_columns(self.points, count), generator, traces=True)
                if not noise:
                    break
            units, columns = self._block(range(start, start + count), plan, noise)
            if units.rank.min() < sample.rank:
                sample = self._empty(units.rank.min())
            if units.stuck_rank.min() < sample.rank + 0.5:
                return units.obstacle
            if (alive := (units.rank == sample.rank) & (sample.rank < np.inf)).any():
                kept = slice(None) if alive.all() else alive  # A slice copies nothing.
                if kind != "posterior":
                    log_weight = units.log_weight[kept] + log_share[kept]
                else:
                    log_weight = log_share[kept]
                self._add(sample, units, kept, log_weight)
                codes = [columns[node][kept] for node in self._groups]
                cell = cells_of(self._groups, codes, len(log_weight))
                share = np.exp(log_share[kept]) if kind == "probe" else None
                values = [columns[node][kept] for node in self._values]
                sample.tally.add(log_weight, cell, values, share)
                if stretching and noise:
                    far = [are_farthest(noise, decades)[kept] for decades in (1, 2)]
                    self._add_sizes(sample, log_weight, values, far)
        return sample

    def _empty(self, rank: float) -> Sample:
        sizes = len(self._values), cell_count(self._groups)
        return Sample(WeightedMeans(*sizes, each_cell=self._each_cell), rank)

    @staticmethod
    def _add(sample: Sample, units: Abduction, kept: Array | slice, log_weight: Array) -> None:
        sample.log_total = np.logaddexp(sample.log_total, log_sum(log_weight))
        patterns = units.pattern[kept]
        sample.patterns |= {patterns.min(), patterns.max()}
        for totals, found in ((sample.flaws, units.flaws), (sample.doubts, units.doubts)):
            for message, where in found.items():
                if (affected := np.broadcast_to(where, len(units.rank))[kept]).any():
                    totals[message] = np.logaddexp(totals[message], log_sum(log_weight[affected]))

    @staticmethod
    def _add_sizes(
        sample: Sample, log_weight: Array, values: list[Array], far: list[Array]
    ) -> None:
        top, columns = log_weight.max(), np.array([np.ones(len(log_weight)), *values])
        weight, centre = np.exp(log_weight - top), np.append(0, sample.tally.centre)[:, None]
        with np.errstate(divide="ignore", over="ignore"):
            sizes = top + np.log(abs(columns) @ weight)
            far_sizes = top + np.log([abs(columns[:, at] - centre) @ weight[at] for at in far])
        sample.sizes = np.logaddexp(sample.sizes, sizes)
        sample.far_sizes = np.logaddexp(sample.far_sizes, far_sizes)
