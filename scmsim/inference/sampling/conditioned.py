"""Units drawn from their distribution given some evidence.

In a finite or a linear Gaussian model the draws are exact. Otherwise weighted candidates are kept
in proportion to their weights, which is rejection sampling once no weight exceeds the threshold.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from scmsim.engine.nodes import Lookup, Node
from scmsim.engine.noise import address, stream_keys
from scmsim.engine.program import evaluate
from scmsim.engine.sampling import frame_of_columns, require_room
from scmsim.errors import ScmsimError, warn
from scmsim.inference.abduction import (
    TWO_EXPLANATIONS,
    Abduction,
    AbductionPlan,
    block_size,
    constant_columns,
)
from scmsim.inference.conditions import Conditions, ImpossibleEvidenceError
from scmsim.inference.finite.exact import NotFiniteError, joint, refuse_reachable_faults
from scmsim.inference.finite.ordering import TooCostlyError
from scmsim.inference.finite.posterior import draw_hidden
from scmsim.inference.gaussian import draw_noise
from scmsim.inference.sampling.proposal import Proposal
from scmsim.inference.sampling.tail_sampling import (
    LAST_SCORE,
    MOST_IN_FAR_TAILS,
    OutOfReachError,
    are_farthest,
    evidence_too_far,
    far_draws,
    log_sum,
)
from scmsim.inference.timing import require_a_time
from scmsim.model.domain import BINARY, Array

_BLOCK, _ROUNDS = 2**16, 6
#: Candidates × noises that any sample may take, and the candidates that each row adds.
_EFFORT, _CANDIDATES_A_ROW = 2**26, 300


def conditioned_frame(
    outputs: Mapping[str, Node], evidence: Conditions, n: int, seed: int
) -> pd.DataFrame:
    nodes, observed = list(outputs.values()), dict(evidence.points)
    for node, mask in evidence.allowed.items():
        if mask.sum() == 1:
            observed[node] = int(mask.argmax())
        else:
            observed[Node(node.name, BINARY, Lookup(1 * mask), (node,))] = 1
    require_room(nodes, n)
    require_a_time([*nodes, *observed])
    refuse_reachable_faults([*nodes, *observed])
    if not observed:
        return frame_of_columns(outputs, evaluate(nodes, stream_keys(seed, "conditioned"), n))
    sampler = _ConditionalSampler(nodes, observed, evidence, seed)
    try:
        columns = sampler.exactly(max(n, 1))
    except (NotFiniteError, TooCostlyError):
        try:
            columns = sampler.by_rejection(max(n, 1))
        except OutOfReachError as refusal:
            try:
                columns = sampler.exactly(max(n, 1), traces=True)
            except (NotFiniteError, TooCostlyError):
                raise refusal from None
    for doubt in sampler.doubts:
        warn(doubt)
    return frame_of_columns(outputs, (column[:n] for column in columns))


def _too_narrow(n: int, worth: float) -> OutOfReachError:
    """`worth` is about how many rows the candidates could give."""
    fewer = min(int(worth / 4), n // 2)
    in_parts = (
        f" Or ask for {fewer:,} rows at a time, each time with another seed." if fewer else ""
    )
    return OutOfReachError(
        f"The evidence is too narrow for {n:,} independent rows to be found. Widen it with "
        f"Between.{in_parts}"
    )


class _Candidates(NamedTuple):
    """The units of a block that have its lowest rank, and so outweigh all its others."""

    units: Abduction
    rank: float
    places: Array
    log_weight: Array
    noise: dict[Node, Array]


class _ConditionalSampler:
    def __init__(
        self,
        outputs: Sequence[Node],
        observed: Mapping[Node, float],
        evidence: Conditions,
        seed: int,
    ) -> None:
        self._outputs, self._observed, self._evidence = outputs, observed, evidence
        self._keys, self._used = stream_keys(seed, "conditioned"), 0
        self._generator = np.random.default_rng(address(seed, "conditioned"))
        self._size, self._plan = block_size([*observed], _BLOCK), AbductionPlan(thorough=True)
        self._patterns: set[int] = set()
        self.doubts: dict[str, None] = {}

    def exactly(self, n: int, *, traces: bool = False) -> list[Array]:
        if not self._evidence.points and joint([], self._evidence.allowed)[1] == -np.inf:
            raise self._evidence.impossible()
        parts = []
        for start in range(0, n, self._size):
            count, noise = min(self._size, n - start), dict[Node, Array]()
            observed = constant_columns(self._observed, count)
            if not self._evidence.points:
                observed |= draw_hidden(observed, self._generator)
            elif self._evidence.allowed:
                raise NotFiniteError(next(iter(self._evidence.allowed)))
            elif not (noise := draw_noise(observed, self._generator, traces=traces)):
                raise self._evidence.impossible()
            numbers = range(start, start + count)
            units = Abduction(observed, self._keys, numbers, AbductionPlan(), noise)
            if not np.isfinite(units.rank).all():
                raise NotFiniteError(next(iter(observed)))
            parts.append(self._rows(units, np.arange(count)))
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def by_rejection(self, n: int) -> list[Array]:
        """Each candidate's priority is its weight over a uniform, and the n highest are kept."""
        proposal, rank = self._fitted_proposal()
        budget = self._used + _EFFORT // max(len(proposal.noise), 4) + _CANDIDATES_A_ROW * n
        kept: list[list[Array]] = []
        threshold, excess, waiting = -np.inf, np.inf, 0
        log_total, first, log_past = -np.inf, self._used, self._log_chance_past_the_tails(rank)
        while excess > 0.1 * n**0.5 and (self._used < budget or not kept):
            found = self._candidates(proposal)
            if found.rank < rank:
                kept, threshold, log_total, rank = [], -np.inf, -np.inf, found.rank
                log_past = self._log_chance_past_the_tails(rank)
                self._patterns.clear()
            if found.rank == rank:
                log_total = np.logaddexp(log_total, log_sum(found.log_weight))
            if -np.inf < log_total < log_past:  # No number of candidates would make up for that.
                raise evidence_too_far(f"The evidence on {self._evidence.names}")
            priority = found.log_weight - np.log(self._generator.random(len(found.places)))
            high = (priority > threshold) & (found.rank == rank)
            if high.any():
                rows = self._rows(found.units, found.places[high])
                self._patterns.update(np.unique(found.units.pattern[found.places[high]]).tolist())
                far = are_farthest(found.noise)[found.places[high]]
                kept.append([priority[high], found.log_weight[high], far, *rows])
                waiting += len(far)
            if waiting > n / 4 and sum(len(part[0]) for part in kept) > n:
                priorities, *columns = map(np.concatenate, zip(*kept, strict=True))
                order = np.argpartition(-priorities, n)
                kept, waiting = [[c[order[:n]] for c in (priorities, *columns)]], 0
                threshold = priorities[order[n]]
                # A candidate with a weight above the threshold is kept once, but is due more
                # copies. This is the total of those missing copies.
                excess = np.expm1((kept[0][1] - threshold).clip(0, 50)).sum()
        _, log_weight, far, *columns = map(np.concatenate, zip(*kept, strict=True))
        log_chance = log_total - np.log(self._used - first)
        copies = log_weight.clip(threshold)
        far_share = np.average(far, weights=np.exp(copies - copies.max()))
        is_past = log_past > log_chance + np.log(MOST_IN_FAR_TAILS)
        if is_past or far_share > max(MOST_IN_FAR_TAILS, min(2 / n, 0.5)):
            raise evidence_too_far(f"The evidence on {self._evidence.names}")
        if len(self._patterns) > 1:
            raise ScmsimError(TWO_EXPLANATIONS)
        if excess > 0.1 * n**0.5:
            raise _too_narrow(n, np.exp(log_total - log_weight.max()))
        rows_kept = self._generator.permutation(len(far))
        return [column[rows_kept] for column in columns]

    def _fitted_proposal(self) -> tuple[Proposal, float]:
        """The one under which most candidates would be kept, and the rank that they have."""
        plain = Proposal.plain(list(self._observed))
        merits, proposal = dict[Proposal, tuple[float, float]](), plain
        totals: dict[Proposal, float] = {}
        budget = _EFFORT // max(len(plain.noise), 4)
        while len(merits) < _ROUNDS and self._used < budget:
            found = self._candidates(proposal)
            if len(found.places):
                weights = np.exp(found.log_weight - found.log_weight.max())
                merits[proposal] = (found.rank, -weights.sum())
                totals[proposal] = log_sum(found.log_weight)
                # Even weights are no merit if they miss a rare cause that explains far more.
                rival = totals[proposal] - np.log(2)
                if plain in merits and merits[plain][0] == found.rank and totals[plain] < rival:
                    del merits[plain]
                if proposal is not plain and min(merits.values())[1] < -self._size / 20:
                    break
            if proposal is plain or not len(found.places):
                proposal = replace(plain, stretches=True)
            else:
                noise = {node: column[found.places] for node, column in found.noise.items()}
                proposal = proposal.fitted_to(noise, found.log_weight)
        if not merits:
            raise ImpossibleEvidenceError(
                f"None of {self._used:,} units met the evidence on {self._evidence.names}. It has "
                "probability zero, or is too rare to be found. Check it, or widen it."
            )
        best = min(merits, key=merits.__getitem__)
        return best, merits[best][0]

    def _candidates(self, proposal: Proposal) -> _Candidates:
        while True:
            noise, log_share = proposal.drawn(self._generator, self._size)
            numbers = range(self._used, self._used + self._size)
            observed = constant_columns(self._observed, self._size)
            units = Abduction(observed, self._keys, numbers, self._plan, noise)
            self._used, rank = numbers.stop, units.rank.min()
            if not units.stuck_rank.min() < rank + 0.5:
                places = np.flatnonzero((units.rank == rank) & (rank < np.inf))
                log_weight = (units.log_weight + log_share)[places]
                return _Candidates(units, rank, places, log_weight, noise)
            self._plan = self._plan.promoting(units.obstacle)

    def _log_chance_past_the_tails(self, rank: float) -> float:
        observed = constant_columns(self._observed, size := self._size // 8)
        generator = np.random.default_rng(address(int(self._keys[0]), "far"))
        noise, log_share = far_draws([*observed], observed, LAST_SCORE, generator, size)
        with contextlib.suppress(ScmsimError):  # An equation may fail so far out.
            units = Abduction(observed, self._keys, range(size), self._plan, noise)
            return log_sum((units.log_weight + log_share - np.log(size))[units.rank == rank])
        return -np.inf

    def _rows(self, units: Abduction, places: Array) -> list[Array]:
        columns = [column[places] for column in units.columns(self._outputs)]
        for message, where in (units.flaws | units.doubts).items():
            if np.broadcast_to(where, len(units.rank))[places].any():
                if message in units.flaws:
                    raise ScmsimError(message)
                self.doubts[message] = None
        return columns
