"""Monte Carlo means, checked against a smaller sample that goes looking for rare events."""

import contextlib
from collections.abc import Sequence

import numpy as np

from scmsim.engine.nodes import Node, cell_count
from scmsim.errors import ScmsimError, listing, warn
from scmsim.inference.abduction import TWO_EXPLANATIONS
from scmsim.inference.conditions import Conditions
from scmsim.inference.gaussian import is_linear_if_traced
from scmsim.inference.sampling.mean_sampler import MeanSampler, Sample, allowed_errors
from scmsim.inference.sampling.tail_sampling import (
    MOST_IN_FAR_TAILS,
    OutOfReachError,
    evidence_too_far,
)
from scmsim.inference.sampling.weighted_means import Grouped, WeightedMeans
from scmsim.model.domain import Array

FEWEST_EFFECTIVE = 100
FEWEST_CARRIERS = 10
MOST_GROUPS = 2**22
#: Past this Pareto shape a sampled mean cannot be relied on (Vehtari et al. 2024).
_HEAVIEST_TAIL = 0.7
_LOG_NEGLIGIBLE = np.log(1e-6)


class UnreliableMeanError(ScmsimError):
    pass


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
    sampler = MeanSampler(values, groups, evidence, seed, each_cell and cells > 1)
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
    sampler: MeanSampler, evidence: Conditions, names: str, n: int
) -> Sample | None:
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


def _misses_something(plain: Sample, probe: Sample, n: int, probes: int) -> bool:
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


def _require_one_reading(sample: Sample) -> None:
    for flaw, log_weight in sample.flaws.items():
        if log_weight > sample.log_total + _LOG_NEGLIGIBLE:
            raise ScmsimError(flaw)
    if len(sample.patterns) > 1:
        raise ScmsimError(TWO_EXPLANATIONS)


def _rests_on_far_tails(sample: Sample) -> Array:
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
    is_felt = (last > allowed_errors(tally)) | never_fades
    return np.asarray(is_large | (is_felt & (last > 1e-9 * sizes) & np.append(False, tally.varied)))


def fewest_effective(n: int) -> float:
    return min(FEWEST_EFFECTIVE, max(n / 4, 1.5))


def require_effective(effective: float, n: int, where: str = "", or_else: str = "") -> None:
    if effective < fewest_effective(n):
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


def _reported(sample: Sample) -> Grouped:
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
