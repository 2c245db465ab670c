"""Arms' means without a closed form, as weighted averages over fixed points of the noise.

Evenly spread points miss a harm that is rarer than one in their number. So they are checked against
a far larger sample that reaches into the tails, and give way to points fitted to it if they fail.
"""

import contextlib
import heapq
import itertools
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy

from scmsim.bandit.truth.closed_form import remaining_noise
from scmsim.engine.nodes import Apply, Node
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import evaluate
from scmsim.errors import ScmsimError
from scmsim.inference.sampling.averaging import with_last_step_averaged
from scmsim.inference.sampling.tail_sampling import Stretching
from scmsim.model.domain import REAL, Array

POINTS = 256
_FEATURES = 16
#: The numbers of units and of reference points to fit to, tried in turn.
_EFFORTS = ((32, 2**15), (512, 2**15), (32, 2**19))
#: The error that is good enough, as a share of the gap between best and worst arm.
_TOLERANCE = 0.02


class _Rule(NamedTuple):
    nodes: Sequence[Node]
    points: dict[Node, Array]
    weights: Array

    def values(self, units: dict[Node, Array], count: int) -> list[Array]:
        """A [unit, point] matrix for each node."""
        size = len(self.weights)
        supplied = {noise: np.tile(column, count) for noise, column in self.points.items()}
        supplied |= {node: column.repeat(size) for node, column in units.items()}
        columns = evaluate(self.nodes, stream_keys(0, ""), count * size, 0, supplied)
        return [column.reshape(count, size) for column in columns]

    def means(self, units: dict[Node, Array], count: int) -> Array:
        """[unit, node]."""
        out = np.empty((count, len(self.nodes)))
        at_once = max(1, min(2**18, 2**23 // len(self.nodes)) // len(self.weights))
        for start in range(0, count, at_once):
            part = out[start : start + at_once]
            some = {node: column[start : start + at_once] for node, column in units.items()}
            for place, values in enumerate(self.values(some, len(part))):
                part[:, place] = np.einsum("up,p->u", values, self.weights)
        return out


def averaged_means(rewards: Sequence[Node], state: Sequence[Node]) -> tuple[Node, float]:
    """A [unit, arm] matrix of means, and their error on an average unit."""
    found = None
    with contextlib.suppress(ScmsimError):  # An equation may fail where no plain draw ever goes.
        found = _checked_rule(rewards, state, into_tails=True)
    rule, error = found or _checked_rule(rewards, state, into_tails=False)

    def average(out: Array, *columns: Array) -> None:
        out[:] = rule.means(dict(zip(state, columns, strict=True)), len(out))

    return Node(rewards[0].name, REAL, Apply(average), tuple(state), len(rewards)), error


def _checked_rule(
    rewards: Sequence[Node], state: Sequence[Node], into_tails: bool
) -> tuple[_Rule, float]:
    smoothed = [with_last_step_averaged(reward, state) for reward in rewards]
    pilots = [_pilot(state, seed, 8, into_tails) for seed in range(1, 5)]
    shares = np.concatenate([weights for _, weights in pilots])
    reference = partial(_reference, smoothed, state, into_tails)

    def means(rules: Iterable[_Rule]) -> Array:
        pairs = zip(pilots, rules, strict=False)
        return np.vstack([rule.means(units, len(weights)) for (units, weights), rule in pairs])

    # Rules are judged on other units and other points than they were fitted to.
    truth = cache(lambda size: means(reference(size, seed) for seed in itertools.count(1)))
    rules = [_evenly_spread(rewards, state)]

    def best(size: int) -> tuple[_Rule, float]:
        gaps = [abs(means(itertools.repeat(rule)) - truth(size)).max(axis=1) for rule in rules]
        errors = np.average(gaps, axis=1, weights=shares)
        return rules[errors.argmin()], float(errors.min())

    size = _EFFORTS[0][1]
    for units, next_size in _EFFORTS:
        if best(size)[1] <= _TOLERANCE * np.average(np.ptp(truth(size), axis=1), weights=shares):
            break
        size = next_size
        rules.append(_fitted(reference(size, 0), *_pilot(state, 0, units, into_tails)))
    return best(size)


def _evenly_spread(nodes: Sequence[Node], state: Sequence[Node]) -> _Rule:
    """Sobol points moved to the middles of their strata, so that each margin is a midpoint rule."""
    noise = remaining_noise(nodes, state)
    points = (np.floor(_sobol(len(noise), POINTS, 0) * POINTS) + 0.5) / POINTS
    return _Rule(nodes, dict(zip(noise, points, strict=True)), np.full(POINTS, 1 / POINTS))


def _sobol(dimensions: int, count: int, seed: int) -> Array:
    points: Array = scipy.stats.qmc.Sobol(max(dimensions, 1), seed=seed).random(count)
    return points.T[:dimensions].clip(2.0**-53)


def _weighted_points(
    stretching: Stretching, count: int, seed: int, into_tails: bool
) -> tuple[dict[Node, Array], Array]:
    uniforms = _sobol(len(stretching.noise), count, seed)
    points, log_weight = dict(zip(stretching.noise, uniforms, strict=True)), np.zeros(count)
    if into_tails:
        points, log_weight = stretching.stretched(uniforms)
    return points, np.exp(log_weight)


def _reference(
    nodes: Sequence[Node], state: Sequence[Node], into_tails: bool, size: int, seed: int
) -> _Rule:
    stretching = Stretching(nodes, stop=state)
    columns = max(len(stretching.noise), len(nodes))
    count = max(4 * POINTS, size >> (columns // 16).bit_length())
    points, weights = _weighted_points(stretching, count, seed, into_tails)
    return _Rule(nodes, points, weights / weights.sum())


def _pilot(
    state: Sequence[Node], seed: int, count: int, into_tails: bool
) -> tuple[dict[Node, Array], Array]:
    """Some units' states, and their weights."""
    noise, weights = _weighted_points(Stretching(state), count, seed + 100, into_tails)
    columns = evaluate(state, stream_keys(0, ""), count, 0, noise)
    return dict(zip(state, columns, strict=True)), weights


def _fitted(reference: _Rule, units: dict[Node, Array], shares: Array) -> _Rule:
    """Points with like outcomes are grouped, and the most typical takes its group's weight."""
    weights, generator = reference.weights, np.random.default_rng(0)
    # A random projection keeps the distances between points, however many arms and units.
    features = np.zeros((len(weights), _FEATURES))
    for place, share in enumerate(shares):
        outcomes = np.vstack(reference.values({n: c[[place]] for n, c in units.items()}, 1))
        features += outcomes.T @ generator.normal(0, share**0.5, (len(outcomes), _FEATURES))

    def group(members: Array) -> tuple[float, int, Array, Array]:
        """Minus its weighted scatter, for the heap; its most central point; and its two halves."""
        weight = weights[members]
        offsets = features[members] - features[members[0]]
        offsets -= weight @ offsets / weight.sum()
        scatter = weight @ offsets**2
        above = offsets[:, scatter.argmax()] > 0
        harm = scatter.sum() * weight.sum() if 0 < above.sum() < len(members) else 0.0
        return -harm, members[(offsets**2).sum(axis=1).argmin()], members[above], members[~above]

    groups = [group(np.arange(len(weights)))]
    while len(groups) < POINTS and groups[0][0] < 0:
        for half in heapq.heappop(groups)[2:]:
            heapq.heappush(groups, group(half))
    typical = [point for _, point, _, _ in groups]
    totals = np.array([weights[one].sum() + weights[other].sum() for _, _, one, other in groups])
    return _Rule(reference.nodes, {n: c[typical] for n, c in reference.points.items()}, totals)
