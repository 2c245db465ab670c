"""Each repetition's classes of actors at each decision, learned as HIRDC learns them."""

import numpy as np

from scmsim.intents.classes import Grouping
from scmsim.model.domain import Array
from scmsim.play.decisions.view import View, Vote, strides_of

_FIRST_FIT = 24


def fitting_times(horizon: int) -> set[int]:
    """Whenever the history has grown by a third."""
    times = [_FIRST_FIT]
    while times[-1] < horizon:
        times.append(times[-1] * 4 // 3)
    return set(times)


class Classes:
    """Until the first fit, each decision's actors are one class."""

    def __init__(self, view: View, lanes: int) -> None:
        self._view, self._decisions = view, view.problem.decisions
        #: For each decision with classes, [lane, class, actor].
        self._weights = {}
        for place in np.flatnonzero(view.classes).tolist():
            self._weights[place] = np.zeros((lanes, view.classes[place], len(view.intents[place])))
            self._weights[place][:, 0] = 1
        self._votes = [
            [
                (axis.source, stride)
                for axis, stride in zip(axes, strides_of(axes), strict=True)
                if isinstance(axis.source, Vote)
            ]
            for axes in view.axes
        ]

    def refit(self, intents: Array) -> None:
        """From [trial, decision, lane, actor]."""
        for place, weights in self._weights.items():
            weights[:] = 0
            for lane, own in enumerate(weights):
                found = Grouping(
                    intents[:, place, lane, : own.shape[1]], len(self._decisions[place].arms)
                )
                largest = sorted(found.members, key=len, reverse=True)[: len(own)]
                for row, members in zip(own, sorted(largest, key=min), strict=False):
                    row[members] = found.weights[members].clip(1e-3)

    def context_of(self, decision: int, intents: dict[int, Array] | Array) -> Array:
        """The votes' part of it, as [..., lane], from each decision's [..., lane, actor]."""
        found, votes = np.zeros((), np.int32), {}
        for (place, label), stride in self._votes[decision]:
            if place not in votes:
                weights = self._weights[place]
                # A tie goes to the earliest actor.
                weights = weights * (1 + 1e-9 * 0.5 ** np.arange(weights.shape[2]))
                named, arms = (
                    intents[place][..., : weights.shape[2]],
                    len(self._decisions[place].arms),
                )
                tallies = [
                    np.einsum("lca,...la->...lc", weights, named == arm) for arm in range(arms)
                ]
                votes[place] = np.argmax(tallies, axis=0)
            found = found + stride * votes[place][..., label]
        return found

    def outcomes(self) -> Array:
        """[lane, decision]: how many of its `outcomes` the classes in use can give."""
        lanes = len(next(iter(self._weights.values())))
        found = np.tile([decision.outcomes for decision in self._decisions], (lanes, 1))
        for place, weights in self._weights.items():
            if place:
                unused = (~weights.any(axis=2)).sum(axis=1)
                found[:, place - 1] //= len(self._decisions[place].arms) ** unused
        return found
