"""Monte Carlo means, checked against a smaller sample that goes looking for rare events."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scmsim.engine.nodes import Node, cell_count, cells_of
from scmsim.engine.noise import address, stream_keys
from scmsim.errors import ScmsimError, listing, warn
from scmsim.inference.abduction import (
    TWO_EXPLANATIONS,
    Abduction,
    AbductionPlan,
    block_size,
    constant_columns,
)
from scmsim.inference.conditions import Conditions
from scmsim.inference.gaussian import draw_noise, is_linear_if_traced
from scmsim.inference.sampling.tail_sampling import (
    LAST_SCORE,
    MOST_IN_FAR_TAILS,
    OutOfReachError,
    Stretching,
    are_farthest,
    evidence_too_far,
    far_draws,
    log_sum,
)
from scmsim.inference.sampling.weighted_means import Grouped, WeightedMeans
from scmsim.model.domain import Array

FEWEST_EFFECTIVE = 100
FEWEST_CARRIERS = 10
MOST_GROUPS = 2**22
_BLOCK, _FAR_DRAWS = 2**16, 4096
#: Past this Pareto shape a sampled mean cannot be relied on (Vehtari et al. 2024).
_HEAVIEST_TAIL = 0.7
_LOG_NEGLIGIBLE = np.log(1e-6)


class UnreliableMeanError(ScmsimError):
    pass


@dataclass
class _Sample:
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


def sampled_means(
    values: Sequence[Node],
    groups: Sequence[Node],
    evidence: Conditions,
    n: int,
    seed: int,
    each_cell: bool = False,
) -> Grouped | None:
    """The answer, or None if no unit met the evidence.

    Its checks weigh the cells by their mass. With `each_cell`, it has a `cautious_stderr` too.
    """
    if (cells := cell_count(groups)) > MOST_GROUPS:
        raise ScmsimError(
            f"The table would have {cells:,} rows, and the most is {MOST_GROUPS:,}. Fix the values "
            "of some of its variables."
        )
    sampler = _MeanSampler(values, groups, evidence, seed, each_cell and cells > 1)
    names = listing(dict.fromkeys(value.name for value in values), 3)
    try:
        sample = _weighted_sample(sampler, evidence, names, n)
    except OutOfReachError:
        if not is_linear_if_traced([*sampler.points]):
            raise
        if (sample := sampler.sample(n, "posterior")).rank == np.inf:
            raise
        _require_one_reading(sample)
        require_effective(sample.tally.effective, n)
    if sample is None:
        return None
    _require_many_carriers(sample.tally, names, n)
    for doubt, log_weight in sample.doubts.items():
        if log_weight > sample.log_total + _LOG_NEGLIGIBLE:
            warn(doubt)
    return _reported(sample)


def _weighted_sample(
    sampler: "_MeanSampler", evidence: Conditions, names: str, n: int
) -> _Sample | None:
    sample, probes = sampler.sample(n), int(np.clip(n // 16, 2048, 2**20))
    probe = None
    # An equation may fail, or take a value unseen before, where no plain draw ever goes.
    with contextlib.suppress(ScmsimError):
        probe = sampler.sample(probes, "probe")
        if _misses_something(sample, probe, n, probes):
            stretched = sampler.sample(n, "stretched")
            sample = stretched if stretched.rank <= sample.rank else sample
        elif probe.rank == sample.rank < np.inf:
            sample.probed_stderr = probe.tally.grouped().stderr * np.sqrt(probes / n)
        sample.is_probed = True
    if sample.rank == np.inf:
        if sampler.is_met_past_the_tails():
            raise evidence_too_far(f"The evidence on {evidence.names}")
        return None
    if probe and probe.rank < sample.rank:
        raise ScmsimError(
            "The evidence has a rare exact explanation that no draw reached. Raise n."
        )
    _require_one_reading(sample)
    in_tails = _rests_on_far_tails(sample) | sampler.lies_past_the_tails(sample, n)
    if n < probes and probe and probe.rank == sample.rank:  # It then knows the tails better.
        in_tails |= _rests_on_far_tails(probe)
    if in_tails[0]:
        raise evidence_too_far(f"The evidence on {evidence.names}")
    require_effective(sample.tally.effective, n)
    if in_tails.any():
        raise UnreliableMeanError(
            f"The mean of {names} does not exist, or rests on tails beyond a chance of 1e-15, "
            "which no draw reaches. Ask for the probability of a wider range, or for the mean of "
            "a function that caps it."
        )
    return sample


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


def _require_one_reading(sample: _Sample) -> None:
    for flaw, log_weight in sample.flaws.items():
        if log_weight > sample.log_total + _LOG_NEGLIGIBLE:
            raise ScmsimError(flaw)
    if len(sample.patterns) > 1:
        raise ScmsimError(TWO_EXPLANATIONS)


def _rests_on_far_tails(sample: _Sample) -> Array:
    """For the evidence and then each value: whether much of it lies where the draws end."""
    tally = sample.tally
    if np.ndim(sample.sizes) == 0:
        return np.zeros(1 + len(tally.centre), bool)
    (last, last_two), sizes = (
        np.exp(sample.far_sizes - sample.log_total),
        np.exp(sample.sizes - sample.log_total),
    )
    is_large = last > MOST_IN_FAR_TAILS * sizes
    # However small its scale, a tail that adds as much in every decade has no end to its sum.
    never_fades = (last > 0.8 * (last_two - last)) & (last[0] < 1e-11)
    is_felt = (last > _errors(tally)) | never_fades
    return np.asarray(is_large | (is_felt & (last > 1e-9 * sizes) & np.append(False, tally.varied)))


def _errors(tally: WeightedMeans) -> Array:
    """The error that may be allowed: to the weight as a share, and then to each value."""
    answer = tally.grouped()
    return np.append(MOST_IN_FAR_TAILS, np.nansum(answer.stderr * answer.mass, axis=1))


def require_effective(effective: float, n: int, where: str = "", or_else: str = "") -> None:
    if effective < min(FEWEST_EFFECTIVE, max(n / 4, 1.5)):
        raise OutOfReachError(
            f"The effective sample size{where} is {effective:.1f} of {n:,}, too few for an "
            f"answer. Raise n to {_round_up(2 * n * FEWEST_EFFECTIVE / effective):,} "
            f"or more, or widen the evidence{or_else}."
        )


def _round_up(count: float) -> int:
    unit = 10 ** int(np.log10(count))
    return int(np.ceil(count / unit) * unit)


def _require_many_carriers(tally: WeightedMeans, names: str, n: int) -> None:
    is_heavy = tally.carriers < FEWEST_CARRIERS and tally.tail_shape > _HEAVIEST_TAIL
    if is_heavy or tally.carriers < min(FEWEST_CARRIERS / 2, tally.effective / 500):
        raise UnreliableMeanError(
            f"About {tally.carriers:.0f} of {n:,} draws carry the mean of {names}, so it cannot be "
            "relied on. If it rests on a rare event, raise n. If it may not exist, as that of a "
            "ratio may not, ask for a probability, or for the mean of a function that caps it."
        )


def _reported(sample: _Sample) -> Grouped:
    tally = sample.tally
    answer = tally.grouped()
    with np.errstate(divide="ignore"):  # A standard error of 0 would claim that it is exact.
        unseen = tally.unseen_change(answer.mean) / answer.effective
    stderr = np.where(answer.stderr == 0, unseen.clip(1e-300), answer.stderr)
    answer = answer._replace(stderr=stderr, is_probed=sample.is_probed)
    if (carriers := tally.carriers_by_cell) is None:
        return answer
    is_doubtful = carriers < np.minimum(FEWEST_CARRIERS, answer.effective / 50)
    is_doubtful |= sample.probed_stderr > 3 * stderr
    wider = np.fmax(stderr + unseen, sample.probed_stderr)
    return answer._replace(cautious_stderr=np.where(is_doubtful, wider, stderr))


class _MeanSampler:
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

    def sample(self, n: int, kind: str = "plain") -> _Sample:
        """A "probe" is "stretched" too, but its errors are those of as many plain draws.

        A "posterior" one is drawn exactly, given linear Gaussian evidence, and needs no weights.
        """
        while isinstance(found := self._attempt(n, kind), Node):
            self._plan = self._plan.promoting(found)
        return found

    def lies_past_the_tails(self, sample: _Sample, n: int) -> Array:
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
            errors = _errors(tally)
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

    def _attempt(self, n: int, kind: str) -> _Sample | Node:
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

    def _empty(self, rank: float) -> _Sample:
        sizes = len(self._values), cell_count(self._groups)
        return _Sample(WeightedMeans(*sizes, each_cell=self._each_cell), rank)

    @staticmethod
    def _add(sample: _Sample, units: Abduction, kept: Array | slice, log_weight: Array) -> None:
        sample.log_total = np.logaddexp(sample.log_total, log_sum(log_weight))
        patterns = units.pattern[kept]
        sample.patterns |= {patterns.min(), patterns.max()}
        for totals, found in ((sample.flaws, units.flaws), (sample.doubts, units.doubts)):
            for message, where in found.items():
                if (affected := np.broadcast_to(where, len(units.rank))[kept]).any():
                    totals[message] = np.logaddexp(totals[message], log_sum(log_weight[affected]))

    @staticmethod
    def _add_sizes(
        sample: _Sample, log_weight: Array, values: list[Array], far: list[Array]
    ) -> None:
        top, columns = log_weight.max(), np.array([np.ones(len(log_weight)), *values])
        weight, centre = np.exp(log_weight - top), np.append(0, sample.tally.centre)[:, None]
        with np.errstate(divide="ignore", over="ignore"):
            sizes = top + np.log(abs(columns) @ weight)
            far_sizes = top + np.log([abs(columns[:, at] - centre) @ weight[at] for at in far])
        sample.sizes = np.logaddexp(sample.sizes, sizes)
        sample.far_sizes = np.logaddexp(sample.far_sizes, far_sizes)
