"""Counts of what followed each history and arm, and backward induction over a patient's futures."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from scmsim import ScmsimError
from scmsim.bandit import Agent, Problem, Step, best_allowed
from scmsim.bandit.toolkit import State, chance_as_best

MOST_COUNTS = 2**22
#: The columns of `state.layout`, which has a row for each decision. The last five are where its
#: entries begin: by context, by context and arm, in `news`, in `counts`, and among shared contexts.
ARMS, WIDTH, LIKE, KIND, CELL, PAIR, NEWS, RECORD, SHARED = range(9)
#: Kinds of reward.
CONSTANT, BINARY, REAL = range(3)
#: An arm's record begins with these, and then has a count for each of the decision's outcomes.
N, TOTAL, FOLLOWED = range(3)
#: The columns of `state.overall`. Rewards are summed from the origin.
SQUARES, ORIGIN = 2, 3


class Planner(Agent):
    """An agent that values each arm of each history from its counts."""

    plays, check_bounds, learns_classes = ("decisions",), False, True
    common: Collection[str] = (
        "layout",
        "kept",
        "news",
        "numbers",
        "best",
        "queue",
        "ends",
        "span",
        "is_queued",
        "scores",
        "allowed_arms",
    )

    def __init__(self, *, markov: bool = False, **settings: Any) -> None:
        super().__init__(**settings)
        self.markov = bool(markov)

    def state(self, problem: Problem) -> dict[str, Any]:
        decisions, layout = problem.decisions, np.zeros((len(problem.decisions) + 1, 9), np.int64)
        for place, decision in enumerate(decisions):
            row, arms, width = layout[place], len(decision.arms), FOLLOWED + decision.outcomes
            is_constant = decision.bounds is not None and decision.bounds[0] == decision.bounds[1]
            kind = BINARY if decision.binary else CONSTANT if is_constant else REAL
            row[:CELL], is_first = (arms, width, decision.like, kind), decision.like == place
            pairs = decision.contexts * arms
            sizes = decision.contexts, pairs, decision.outcomes, pairs * width, decision.contexts
            layout[place + 1, CELL:] = row[CELL:] + np.multiply(
                sizes, [1, 1, 1, is_first, is_first]
            )
            row[RECORD:] = layout[decision.like, RECORD:]
        cells, pairs, _, records, shared = layout[-1, CELL:].tolist()
        if max(records, pairs) > MOST_COUNTS:
            raise ScmsimError(
                f"its histories, arms and outcomes make {max(records, pairs):,} counts, and "
                f"{MOST_COUNTS:,} is the limit. Give it a smaller context=."
            )
        overall = np.zeros((len(decisions), 4))
        overall[:, ORIGIN] = [(each.bounds or [math.nan])[0] for each in decisions]
        numbers = np.zeros(cells, np.int32)
        for place, decision in enumerate(decisions[:-1]):
            reached = layout[place + 1, CELL] + np.add.outer(
                np.unique(decision.kept), decision.news
            )
            numbers[reached] = range(decision.outcomes)
        kept = [(each.kept + layout[k + 1, CELL]).ravel() for k, each in enumerate(decisions)]
        return State(
            layout=layout,
            # With learned classes, the loop lowers these to what the classes in use can give.
            outcomes=np.array([decision.outcomes for decision in decisions]),
            kept=np.concatenate(kept).astype(np.uint32),
            news=np.concatenate([decision.news for decision in decisions]).astype(np.uint32),
            numbers=numbers,
            counts=np.zeros(records),
            overall=overall,
            values=np.zeros(pairs),
            best=np.zeros(cells),
            queue=np.zeros(cells, np.uint32),
            ends=np.zeros(len(decisions) + 1, np.int64),
            span=np.zeros(2, np.int64),
            is_queued=np.zeros(cells, bool),
            scores=np.zeros(problem.arms),
        ) | self.more_state(problem, shared, pairs, records)

    def more_state(self, problem: Problem, shared: int, pairs: int, records: int) -> dict[str, Any]:
        """Given the numbers of shared contexts, of contexts and arms, and of counts."""
        return {}

    @staticmethod
    def learn(state: Any, seen: Step, arm: int, memo: Any, outcome: float) -> None:  # type: ignore[override]
        count(state, seen.decision, seen.context, arm, seen.next_context, seen.reward)


def record_of(state: Any, decision: int, context: Any, arm: Any) -> Any:
    """Its place in `state.counts`."""
    row = state.layout[np.uint64(decision)]
    return row[RECORD] + (np.int64(context) * row[ARMS] + arm) * row[WIDTH]


def count(state: Any, decision: int, context: int, arm: int, after: int, reward: float) -> None:
    at, overall = (
        record_of(state, decision, context, arm),
        state.overall[state.layout[decision, LIKE]],
    )
    if math.isnan(overall[ORIGIN]):
        overall[ORIGIN] = reward
    reward -= overall[ORIGIN]
    state.counts[at + N] += 1
    state.counts[at + TOTAL] += reward
    overall[N] += 1
    overall[TOTAL] += reward
    overall[SQUARES] += reward * reward
    if state.outcomes[decision]:
        state.counts[at + FOLLOWED + state.numbers[state.layout[decision + 1, CELL] + after]] += 1


def find_futures(state: Any, seen: Step) -> bool:
    """Whether a plan is due. It covers the decisions in `span`, up to one without outcomes.

    The contexts that this patient may come to at each are then in `queue`, up to its `ends`.
    """
    decision, queue, size = seen.decision, state.queue, 1
    if decision and state.outcomes[decision - 1]:
        return False
    queue[0], state.ends[decision], state.ends[decision + 1] = seen.context, 0, 1
    while state.outcomes[decision]:
        row, first = state.layout[decision], state.layout[decision + 1, CELL]
        for place in range(state.ends[decision], state.ends[decision + 1]):
            pair = row[PAIR] + queue[np.uint64(place)] * row[ARMS]
            for arm in range(row[ARMS]):
                kept = state.kept[np.uint64(pair + arm)]
                if not state.is_queued[kept]:  # Those that follow one arm come all together.
                    state.is_queued[kept] = True
                    for outcome in range(state.outcomes[decision]):
                        queue[np.uint64(size)] = (
                            kept + state.news[np.uint64(row[NEWS] + outcome)] - first
                        )
                        size += 1
        state.ends[decision + 2], decision = size, decision + 1
    state.span[0], state.span[1] = seen.decision, decision + 1
    return True


def after(state: Any, decision: int, pair: int, outcome: int) -> float:
    """The value of the history that this outcome leads to."""
    news = state.news[np.uint64(state.layout[np.uint64(decision), NEWS] + outcome)]
    return state.best[state.kept[np.uint64(pair)] + news]  # type: ignore[no-any-return]


def induction(value_of: Callable[[Any, int, Any, int, int], float]) -> Callable[[Any], None]:
    """`value_of(state, decision, context, arm, pair)` is infinite for an arm to be tried first."""

    def plan(state: Any) -> None:
        for decision in range(state.span[1] - 1, state.span[0] - 1, -1):
            row = state.layout[np.uint64(decision)]
            for place in range(state.ends[decision], state.ends[decision + 1]):
                context, best = np.int64(state.queue[np.uint64(place)]), -math.inf
                for arm in range(row[ARMS]):
                    pair = row[PAIR] + context * row[ARMS] + arm
                    state.values[np.uint64(pair)] = value = value_of(
                        state, decision, context, arm, pair
                    )
                    best = max(best, value if value < math.inf else best)
                cell = np.uint64(row[CELL] + context)
                state.best[cell], state.is_queued[cell] = best if best > -math.inf else 0.0, False

    return plan


def planned_arm(state: Any, seen: Step, rng: Any) -> int:
    row = state.layout[np.uint64(seen.decision)]
    for arm in range(row[ARMS]):
        state.scores[arm] = state.values[np.uint64(row[PAIR] + seen.context * row[ARMS] + arm)]
    return best_allowed(state, rng)


def chance_of_plan(state: Any, arm: int) -> float:
    return chance_as_best(state, 0, None, arm)
