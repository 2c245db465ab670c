"""Unit counterfactuals: abduction, action and prediction for each observed row."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from scmsim.engine.nodes import Lookup, Node, clocks_of
from scmsim.engine.noise import address, stream_keys
from scmsim.engine.sampling import frame_of_columns
from scmsim.equations.world import World
from scmsim.errors import ScmsimError, listing, warn
from scmsim.inference.abduction import TWO_EXPLANATIONS, Abduction, AbductionPlan, block_size
from scmsim.inference.finite.exact import NotFiniteError
from scmsim.inference.finite.ordering import TooCostlyError
from scmsim.inference.finite.posterior import draw_hidden
from scmsim.inference.gaussian import draw_noise
from scmsim.inference.observed import observed_columns
from scmsim.inference.rounding import merged_states
from scmsim.inference.sampling.tail_sampling import (
    LAST_SCORE,
    MOST_IN_FAR_TAILS,
    Stretching,
    are_farthest,
    evidence_too_far,
    far_draws,
)
from scmsim.model.domain import Array

MOST_ROWS = 10**8
_BLOCK = 2**17
_FEWEST_EFFECTIVE = 10
# A row with too few good candidates gets this many times more, while the total allows.
_GROWTH, _MOST_RETRIED = 16, 2**24
# Plain candidates seldom pass this standard score, so a few more measure the share that lies there.
_PLAIN_SCORE, _FAR_DRAWS, _MOST_MISSED = 3.5, 256, 0.2


def unit_counterfactuals(
    world: World,
    data: pd.DataFrame,
    outputs: Mapping[str, Node],
    draws: int,
    candidates: int,
    seed: int,
) -> pd.DataFrame:
    if len(data) * draws > MOST_ROWS:
        raise ScmsimError(
            f"{len(data):,} rows × {draws:,} draws is over {MOST_ROWS:,}. Split the rows."
        )
    columns_seen, present = observed_columns(world, data)
    timed = {node for node, there in zip(columns_seen, present.T, strict=True) if there.all()}
    if untimed := set(clocks_of([*outputs.values(), *columns_seen])) - timed:
        clock = min(node.name for node in untimed)
        raise ScmsimError(f"The world changes with {clock!r}, so say when: give it in every row.")
    observed = dict(map(_as_merged, columns_seen, columns_seen.values()))
    columns: list[Array] = [np.empty(len(data) * draws, node.dtype) for node in outputs.values()]
    sampler = _RowSampler(list(outputs.values()), candidates, seed, data.index)
    patterns = pd.DataFrame(present).groupby([*range(len(observed))]).indices if len(data) else {}
    for rows in patterns.values():
        seen = [node for node, there in zip(observed, present[rows[0]], strict=True) if there]
        units = (rows[:, None] * draws + np.arange(draws)).ravel()
        for start in range(0, len(units), _BLOCK):
            part = units[start : start + _BLOCK]
            row = part // draws
            found = sampler.draw({node: observed[node][row] for node in seen}, row)
            for column, values in zip(columns, found, strict=True):
                column[part] = values
    if sampler.thin_rows:
        raise ScmsimError(
            f"The effective sample size is below {_FEWEST_EFFECTIVE} for the rows "
            f"{listing(data.index[sorted(sampler.thin_rows)].tolist(), 5)}, too few to draw from. "
            "Raise n, or leave their most precise or most extreme values empty."
        )
    for doubt in sampler.doubts:
        warn(doubt)
    return frame_of_columns(outputs, columns).set_axis(data.index.repeat(draws))


def _as_merged(node: Node, column: Array) -> tuple[Node, Array]:
    """A row's 0.3 could be the state 0.3 or the state 0.1 + 0.2."""
    if node.domain.finite and node.domain.kind == "real":
        codes = merged_states(node.domain.array)
        if (codes != np.arange(len(codes))).any():
            merged = Node(node.name, node.domain, Lookup(codes), (node,))
            return merged, codes[column].astype(np.int32)
    return node, column


class _RowSampler:
    """Keeps one of several weighted candidates for each row, or its only one if that is exact."""

    def __init__(
        self, outputs: Sequence[Node], candidates: int, seed: int, index: pd.Index
    ) -> None:
        self._outputs, self._candidates, self._index = outputs, candidates, index
        self._keys = stream_keys(seed, "abduction")
        self._generator = np.random.default_rng(address(seed, "posterior"))
        self._far_generator = np.random.default_rng(address(seed, "far"))
        self._next_unit, self._spare = 0, _MOST_RETRIED
        self.thin_rows: set[int] = set()
        self.doubts: dict[str, None] = {}

    def draw(self, observed: dict[Node, Array], rows: Array) -> list[Array]:
        hidden: dict[Node, Array] = {}
        with contextlib.suppress(NotFiniteError, TooCostlyError):
            hidden = draw_hidden(observed, self._generator) if observed else {}
        self._exactly_drawn, self._is_linear = bool(hidden), False
        self._block = block_size([*observed], _BLOCK)
        self._found: list[Array] = [np.empty(len(rows), node.dtype) for node in self._outputs]
        self._observed, self._rows = observed | hidden, rows
        waiting = [(np.arange(len(rows)), 1, AbductionPlan())]
        while waiting:
            places, each, plan = waiting.pop()
            at_once = max(1, self._block // each)
            for start in range(0, len(places), at_once):
                waiting += self._resample(places[start : start + at_once], each, plan)
        return self._found

    def _resample(
        self, places: Array, each: int, plan: AbductionPlan
    ) -> list[tuple[Array, int, AbductionPlan]]:
        """Fill in these rows. Returns those to try again, with more candidates or another plan."""
        count, everyone = len(places), np.arange(len(places))
        observed = {node: column[places].repeat(each) for node, column in self._observed.items()}
        self._next_unit += count * each
        numbers = range(self._next_unit - count * each, self._next_unit)
        if self._is_linear and self._drew_as_linear(places, numbers[:count]):
            return []
        noise, log_share = dict[Node, Array](), np.zeros(count * each)
        if is_stretched := each > self._candidates:
            noise, log_share = Stretching(list(observed)).drawn(self._generator, count * each)
        units = Abduction(observed, self._keys, numbers, plan, noise)
        exact = ~units.weights_vary[::each]
        if each == 1 and not exact.any():
            with contextlib.suppress(NotFiniteError):
                noise = draw_noise(observed, self._generator)
            if not noise:
                return [(places, max(2, self._candidates), plan)]
            units, exact = Abduction(observed, self._keys, numbers, plan, noise), ~exact
        rank, stuck_rank = (ranks.reshape(count, each) for ranks in (units.rank, units.stuck_rank))
        best = rank.min(axis=1)
        log_weight = (units.log_weight + log_share).reshape(count, each)
        logs = np.where(rank == best[:, None], log_weight, -np.inf)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True).clip(-1e300))
        effective = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1).clip(1e-300)
        stuck = stuck_rank.min(axis=1) < best + 0.5
        thin = (effective < _FEWEST_EFFECTIVE) & ~exact & ~stuck
        too_far = np.zeros(count, bool)
        if each > 1:
            log_chance = scipy.special.logsumexp(logs, axis=1) - np.log(each)
            score = LAST_SCORE if is_stretched else _PLAIN_SCORE
            log_missed = self._log_chance_past(score, places, best, plan) - log_chance.clip(-1e300)
            is_weighed = (best < np.inf) & ~exact & ~stuck
            if is_stretched and noise:
                far = (weights * are_farthest(noise).reshape(count, each)).sum(axis=1)
                too_far = ~thin & (far > 4 * MOST_IN_FAR_TAILS * weights.sum(axis=1))
                too_far |= log_missed > np.log(_MOST_MISSED)
                too_far &= is_weighed
            else:
                thin |= is_weighed & (log_missed > np.log(_MOST_MISSED))
        more = self._candidates if each == 1 else each * _GROWTH
        again = []
        cost = more * int(thin.sum()) if each > 1 else 0
        can_grow = each == 1 or (more <= 4 * self._block and cost <= self._spare)
        unreached = too_far if can_grow else too_far | thin
        if unreached.any() and self._drew_as_linear(places, numbers[:count]):
            self._is_linear = True
            return []
        if too_far.any():
            raise evidence_too_far(f"Row {self._label(places[too_far.argmax()])}")
        if can_grow:
            self._spare -= cost
            again.append((places[thin], max(2, more), replace(plan, thorough=each > 1)))
            done = ~thin & ~stuck
        else:
            self.thin_rows.update(self._rows[places[thin]].tolist())
            done = ~stuck
        stuck_at = units.stuck_at[everyone * each + stuck_rank.argmin(axis=1)]
        for place in np.unique(stuck_at[stuck]):
            promoted = plan.promoting(units.order[place])
            again.append((places[stuck & (stuck_at == place)], each, promoted))
        if (unmatched := done & (best == np.inf)).any():
            row = unmatched.argmax()
            mismatches = units.mismatch[row * each : (row + 1) * each]
            names = [units.order[place].name for place in np.unique(mismatches)]
            raise self._impossible(places[row], names, 0 if exact[row] else each)
        patterns = units.pattern.reshape(count, each)
        usual = patterns[everyone, logs.argmax(axis=1)][:, None]
        if (mixed := done & ((patterns != usual) & (logs > -np.inf)).any(axis=1)).any():
            raise ScmsimError(f"Row {self._label(places[mixed.argmax()])}: {TWO_EXPLANATIONS}")
        scores = logs + self._generator.gumbel(size=logs.shape) if each > 1 else logs
        picks = (everyone * each + scores.argmax(axis=1))[done]
        for found, column in zip(self._found, units.columns(self._outputs), strict=True):
            found[places[done]] = column[picks]
        for flaw, where in units.flaws.items():
            if len(flawed := picks[np.broadcast_to(where, count * each)[picks]]):
                raise ScmsimError(f"Row {self._label(places[flawed[0] // each])}: {flaw}")
        for doubt, where in units.doubts.items():
            if np.broadcast_to(where, count * each)[picks].any():
                self.doubts[doubt] = None
        return [task for task in again if len(task[0])]

    def _drew_as_linear(self, places: Array, numbers: range) -> bool:
        """Fill in these rows with exact draws, if their equations trace to linear Gaussian ones."""
        observed = {node: column[places] for node, column in self._observed.items()}
        try:
            noise = draw_noise(observed, self._generator, traces=True)
        except NotFiniteError:
            return False
        units = Abduction(observed, self._keys, numbers, AbductionPlan(), noise)
        if not noise or np.isinf(units.rank).any() or any(map(np.any, units.flaws.values())):
            return False
        for found, column in zip(self._found, units.columns(self._outputs), strict=True):
            found[places] = column
        return True

    def _log_chance_past(
        self, score: float, places: Array, best: Array, plan: AbductionPlan
    ) -> Array:
        """For each row, the part of its likelihood that needs some noise past a standard score."""
        each = max(16, min(_FAR_DRAWS, self._block // len(places)))
        observed = {node: column[places].repeat(each) for node, column in self._observed.items()}
        size = len(places) * each
        noise, log_share = far_draws([*observed], observed, score, self._far_generator, size)
        with contextlib.suppress(ScmsimError):  # An equation may fail so far out.
            units = Abduction(observed, self._keys, range(size), plan, noise)
            logs = np.where(units.rank == best.repeat(each), units.log_weight + log_share, -np.inf)
            return np.asarray(
                scipy.special.logsumexp(logs.reshape(-1, each), axis=1) - np.log(each)
            )
        return np.full(len(places), -np.inf)

    def _impossible(self, place: int, names: list[str], candidates: int) -> ScmsimError:
        if candidates:
            return ScmsimError(
                f"None of {candidates:,} candidates matched row {self._label(place)}, at "
                f"{listing(names)}. It has probability zero, or needs a larger n."
            )
        cause = "its values" if self._exactly_drawn else f"its value of {names[0]!r}"
        return ScmsimError(
            f"Row {self._label(place)} has probability zero: the model cannot give "
            f"{cause} together with the rest of the row. Correct the row or the model."
        )

    def _label(self, place: int) -> str:
        return repr(self._index[[self._rows[place]]].tolist()[0])
