"""Monte Carlo means, checked against a smaller sample that goes looking for rare events."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scmsim.engine.nodes import Node, cell_count, cells_of
from scmsim.engine.noise import address, stream_keys
from scmsim.errors import ScmsimError, warn
from scmsim.inference.abduction import Abduction, AbductionPlan, block_size, constant_columns
from scmsim.inference.conditions import Conditions
from scmsim.inference.sampling.tail_sampling import Stretching, are_farthest
from scmsim.inference.sampling.weighted_means import Grouped, WeightedMeans
from scmsim.model.domain import Array

FEWEST_EFFECTIVE = 100
FEWEST_CARRIERS = 10
MOST_GROUPS = 2**22
_BLOCK = 2**16


@dataclass
class _Sample:
    """The units of the best rank so far. `flaws` and `doubts` hold logs of their units' weights."""

    tally: WeightedMeans
    rank: float = np.inf
    log_total: float = -np.inf
    patterns: set[int] = field(default_factory=set)
    #: Logs of the weight and of each value's weighted size: in all draws, and in the farthest.
    sizes: Any = -np.inf
    farthest_sizes: Any = -np.inf
    flaws: dict[str, float] = field(default_factory=lambda: defaultdict(lambda: -np.inf))
    doubts: dict[str, float] = field(default_factory=lambda: defaultdict(lambda: -np.inf))


def sampled_means(
    values: Sequence[Node], groups: Sequence[Node], evidence: Conditions, n: int, seed: int
) -> Grouped | None:
    """The answer, or None if no unit met the evidence."""
    if (cells := cell_count(groups)) > MOST_GROUPS:
        raise ScmsimError(
            f"The table would have {cells:,} rows, and the most is {MOST_GROUPS:,}. Fix the values "
            "of some of its variables."
        )
    sampler = _MeanSampler(values, groups, evidence, seed)
    sample, probes = sampler.sample(n), int(np.clip(n // 16, 2048, 2**20))
    # An equation may fail, or take a value unseen before, where no plain draw ever goes.
    with contextlib.suppress(ScmsimError):
        probe = sampler.sample(probes, "probe")
        if _misses_something(sample, probe, n, probes):
            stretched = sampler.sample(n, "stretched")
            sample = stretched if stretched.rank <= sample.rank else sample
            if probe.rank < sample.rank < np.inf:
                warn("The evidence has a rare exact explanation that no draw reached. Raise n.")
    return None if sample.rank == np.inf else _reported(sample, bool(values), n)


def _misses_something(plain: _Sample, probe: _Sample, n: int, probes: int) -> bool:
    """The probe estimates what the plain sample's errors really are."""
    if probe.rank != plain.rank:
        return probe.rank < plain.rank
    if plain.rank == np.inf:
        return False
    ratio = probes / n
    seen, real = plain.tally.grouped(), probe.tally.grouped()
    claimed, true = (np.nansum(each.stderr * seen.mass, axis=1) for each in (seen, real))
    return bool(
        (true * np.sqrt(ratio) > 1.5 * claimed).any()
        or (len(seen.mean) and real.mass[seen.mass == 0].any())
        or probe.tally.effective / ratio < plain.tally.effective / 3
        or plain.tally.carriers < min(2 * FEWEST_CARRIERS, n / 500)
        or plain.tally.effective < min(FEWEST_EFFECTIVE, n / 4)
    )


def _reported(sample: _Sample, has_values: bool, n: int) -> Grouped:
    tally, negligible = sample.tally, sample.log_total + np.log(1e-6)
    for flaw, log_weight in sample.flaws.items():
        if log_weight > negligible:
            raise ScmsimError(flaw)
    for doubt, log_weight in sample.doubts.items():
        if log_weight > negligible:
            warn(doubt)
    if len(sample.patterns) > 1:
        warn(
            "The evidence is explained by an atom of one variable, or else of another. The answer "
            "takes all to be measured equally finely. To say how finely, give each a Between."
        )
    if np.any(sample.farthest_sizes > sample.sizes + np.log(0.005)):
        warn(
            "The answer rests on tails beyond a chance of 1e-15, which no draw reaches, so it and "
            "its standard error are unreliable. Check the units of the evidence and of the model."
        )
    answer = tally.grouped()
    effective = answer.effective[answer.effective > 0].min() if has_values else tally.effective
    if effective < min(FEWEST_EFFECTIVE, n / 4):
        warn(
            f"The effective sample size is {effective:.1f} of {n:,}, so the answer and its "
            "standard error are unreliable. Raise n, or widen the evidence."
        )
    elif tally.carriers < min(FEWEST_CARRIERS / 2, effective / 500):
        warn(
            f"About {tally.carriers:.0f} of {n:,} draws carry the answer, so it and its standard "
            "error are unreliable. Raise n."
        )
    with np.errstate(divide="ignore"):  # A standard error of 0 would claim that it is exact.
        unseen = tally.unseen_change(answer.mean) / answer.effective
    return answer._replace(stderr=np.where(answer.stderr == 0, unseen.clip(1e-300), answer.stderr))


class _MeanSampler:
    def __init__(
        self, values: Sequence[Node], groups: Sequence[Node], evidence: Conditions, seed: int
    ) -> None:
        self._values, self._groups, self._seed, self._plan = values, groups, seed, AbductionPlan()
        self._points = dict(evidence.points)
        self._points |= {n: int(m.argmax()) for n, m in evidence.allowed.items() if m.sum() == 1}
        self._masks = {n: mask for n, mask in evidence.allowed.items() if n not in self._points}
        self._wanted = [*values, *groups, *self._masks]

    def sample(self, n: int, kind: str = "plain") -> _Sample:
        """A "probe" is "stretched" too, but its errors are those of as many plain draws."""
        while isinstance(found := self._attempt(n, kind), Node):
            self._plan = self._plan.promoting(found)
        return found

    def _attempt(self, n: int, kind: str) -> _Sample | Node:
        """The sample, or else a node that must be observed sooner."""
        everything, keys = [*self._points, *self._wanted], stream_keys(self._seed, "query")
        stretching = None if kind == "plain" else Stretching(everything)
        generator = np.random.default_rng(address(self._seed, kind))
        plan, sample = replace(self._plan, thorough=bool(stretching)), self._empty(np.inf)
        size = block_size(everything if stretching else list(self._points), _BLOCK)
        for start in range(0, n, size):
            count = min(size, n - start)
            noise, log_share = dict[Node, Array](), np.zeros(count)
            if stretching:
                noise, log_share = stretching.drawn(generator, count)
            observed = constant_columns(self._points, count)
            units = Abduction(observed, keys, range(start, start + count), plan, noise)
            columns = dict(zip(self._wanted, units.columns(self._wanted), strict=True))
            for node, mask in self._masks.items():
                units.rank[~mask[columns[node]]] = np.inf
            if units.rank.min() < sample.rank:
                sample = self._empty(units.rank.min())
            if units.stuck_rank.min() < sample.rank + 0.5:
                return units.obstacle
            if (alive := (units.rank == sample.rank) & (sample.rank < np.inf)).any():
                log_weight = (units.log_weight + log_share)[alive]
                self._add(sample, units, alive, log_weight)
                codes = [columns[node][alive] for node in self._groups]
                cell = cells_of(self._groups, codes, len(log_weight))
                share = np.exp(log_share[alive]) if kind == "probe" else None
                values = [columns[node][alive] for node in self._values]
                sample.tally.add(log_weight, cell, values, share)
                if noise:
                    self._add_sizes(sample, log_weight, values, are_farthest(noise)[alive])
        return sample

    def _empty(self, rank: float) -> _Sample:
        return _Sample(WeightedMeans(len(self._values), cell_count(self._groups)), rank)

    @staticmethod
    def _add(sample: _Sample, units: Abduction, alive: Array, log_weight: Array) -> None:
        def log_sum(logs: Array) -> float:
            return float(logs.max() + np.log(np.exp(logs - logs.max()).sum()))

        sample.log_total = np.logaddexp(sample.log_total, log_sum(log_weight))
        sample.patterns |= {units.pattern[alive].min(), units.pattern[alive].max()}
        for totals, found in ((sample.flaws, units.flaws), (sample.doubts, units.doubts)):
            for message, where in found.items():
                if (affected := np.broadcast_to(where, len(alive))[alive]).any():
                    totals[message] = np.logaddexp(totals[message], log_sum(log_weight[affected]))

    @staticmethod
    def _add_sizes(sample: _Sample, log_weight: Array, values: list[Array], far: Array) -> None:
        top = log_weight.max()
        sizes = np.abs([np.ones(len(far)), *values]) * np.exp(log_weight - top)
        with np.errstate(divide="ignore", over="ignore"):
            every, farthest = top + np.log([sizes.sum(axis=1), sizes[:, far].sum(axis=1)])
        sample.sizes = np.logaddexp(sample.sizes, every)
        sample.farthest_sizes = np.logaddexp(sample.farthest_sizes, farthest)
