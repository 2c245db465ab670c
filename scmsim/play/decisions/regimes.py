"""The regime that each repetition's data favour, by Q-learning with a saturated model."""

import numpy as np

from scmsim.bandit.decisions.nodes import Stage
from scmsim.engine.nodes import cell_count, shape_of
from scmsim.model.domain import Array
from scmsim.play.decisions.classes import Classes
from scmsim.play.decisions.history import History
from scmsim.play.decisions.view import View, Vote, strides_of

UNKNOWN = -1


class RegimeTally:
    def __init__(self, view: View, lanes: int) -> None:
        self._view, self._decisions, self._lanes = view, view.problem.decisions, np.arange(lanes)
        firsts = {each.like: self._decisions[each.like] for each in self._decisions}
        self._kept = {k: each.kept for k, each in firsts.items()}
        self._news = {k: each.news for k, each in firsts.items()}
        shapes = {k: (lanes, each.contexts, len(each.arms)) for k, each in firsts.items()}
        self._sums = {k: np.zeros(shape) for k, shape in shapes.items()}
        self._counts = {k: np.zeros((*shapes[k], max(firsts[k].outcomes, 1))) for k in firsts}

    @staticmethod
    def size_for(view: View) -> int:
        """In numbers, for one repetition."""
        own = (each for place, each in enumerate(view.problem.decisions) if each.like == place)
        return sum(each.contexts * len(each.arms) * (each.outcomes + 2) for each in own)

    def add(self, history: History, rows: slice) -> None:
        contexts, arms, rewards = history.contexts[rows], history.arms[rows], history.rewards[rows]
        for like, counts in self._counts.items():
            # Like decisions are added together, so that the order is the same for any rows.
            own = [place for place, each in enumerate(self._decisions) if each.like == like]
            pairs = contexts[:, own] * counts.shape[2] + arms[:, own]
            places = (self._lanes * self._kept[like].size + pairs).ravel()
            np.add.at(self._sums[like].ravel(), places, rewards[:, own].ravel())
            if len(news := self._news[like]):
                fresh = contexts[:, np.add(own, 1)] - self._kept[like].take(pairs)
                numbers = np.zeros(news[-1] + 1, np.intp)
                numbers[news] = range(len(news))
                places = places * len(news) + numbers.take(fresh.ravel())
            np.add.at(counts.ravel(), places, 1.0)

    def regimes(self, stages: list[Stage], classes: Classes | None) -> Array:
        """[lane, each decision's cells in turn]: an arm's number, or UNKNOWN without data."""
        found, later = list[Array](), np.zeros((len(self._lanes), 0))
        for place, decision in reversed(list(enumerate(self._decisions))):
            counts, totals = self._counts[decision.like], self._sums[decision.like]
            if decision.outcomes:
                reached = np.add.outer(self._kept[decision.like], self._news[decision.like])
                totals = totals + (counts * later[:, reached]).sum(axis=3)
            n = counts.sum(axis=3)
            values = np.where(n > 0, totals / n.clip(1), -np.inf)
            later = np.where(n.any(axis=2), values.max(axis=2), 0)
            policy = np.where(n.any(axis=2), values.argmax(axis=2), UNKNOWN)
            found.append(policy[self._lanes, self._contexts_of_cells(stages, place, classes)].T)
        return np.hstack(found[::-1]).astype(np.int16)

    def _contexts_of_cells(self, stages: list[Stage], place: int, classes: Classes | None) -> Array:
        """[cell of all that the decision sees, lane]: the agent's context there."""
        seen, axes = stages[place].seen, self._view.axes[place]
        count = cell_count(seen.values())
        codes = dict(zip(seen, np.indices(shape_of(seen.values())).reshape(-1, count), strict=True))
        found = np.zeros((count, len(self._lanes)), np.intp)
        intents = {}
        for axis, stride in zip(axes, strides_of(axes), strict=True):
            if not isinstance(axis.source, Vote):
                found += stride * codes[axis.name][:, None]
            elif (earlier := axis.source.place) not in intents:
                arms = stages[earlier].arms
                columns = [
                    np.array([arms.find(value) or 0 for value in seen[actor].domain.values])[
                        codes[actor]
                    ]
                    for actor in self._view.intents[earlier]
                ]
                intents[earlier] = np.column_stack(columns)[:, None].repeat(
                    len(self._lanes), axis=1
                )
        return found + classes.context_of(place, intents) if classes else found
