"""What an agent is told of each decision, and what it is shown there."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from scmsim.model.domain import Array


@dataclass(frozen=True)
class Decision:
    """One of `problem.decisions`. Its contexts number the `values` of what it `sees`, row-major.

    >>> first = Decision("X1", (0, 1), ("S1",), ((0, 1),), carried=(4, 2), fresh=((2, 1),))
    >>> first.contexts, first.kept.tolist(), first.news.tolist()
    (2, [[0, 2], [4, 6]], [0, 1])
    """

    name: str
    arms: tuple[Any, ...]
    sees: tuple[str, ...]
    values: tuple[tuple[Any, ...], ...]
    #: The names of `seen.intents` and `seen.features` here.
    intents: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    #: The least and the greatest `seen.reward`, if there are such, and whether it is 0 or 1.
    bounds: tuple[float, float] | None = None
    binary: bool = False
    #: For an agent with `markov`, the first decision that has the same transitions and rewards.
    like: int = 0
    #: In the next decision's context, the stride of each of these variables and then of the arm.
    carried: tuple[int, ...] = field(default=(), repr=False)
    #: Each arm's place among the values that the next decision knows this treatment by.
    codes: tuple[int, ...] = field(default=(), repr=False)
    #: The size and the stride of each variable that the next decision sees first. None at the last,
    #: and where the next context leaves out too much for a value to be passed back through it.
    fresh: tuple[tuple[int, int], ...] | None = field(default=None, repr=False)

    @property
    def contexts(self) -> int:
        """How many there are."""
        return math.prod(map(len, self.values))

    @property
    def outcomes(self) -> int:
        """How many contexts the next decision may have after one context and arm here."""
        return 0 if self.fresh is None else math.prod(size for size, _ in self.fresh)

    @property
    def kept(self) -> Array:
        """[context, arm]. The next decision's context is this plus one of `news`."""
        *strides, of_arm = self.carried or [0] * (len(self.values) + 1)
        of_context = _offsets(tuple(zip(map(len, self.values), strides, strict=True)))
        codes = np.array(self.codes or range(len(self.arms)))
        return np.asarray(of_context[:, None] + of_arm * codes)

    @property
    def news(self) -> Array:
        """One for each of the `outcomes`, in ascending order."""
        return _offsets(self.fresh or ())[: self.outcomes]


def _offsets(axes: tuple[tuple[int, int], ...]) -> Array:
    found = np.zeros(1, np.int64)
    for size, stride in axes:
        found = np.add.outer(found, stride * np.arange(size)).ravel()
    return found


class Step(NamedTuple):
    """A compiled agent's `seen` at one decision. The last two are known only in `learn`.

    >>> Step._fields
    ('decision', 'context', 'intents', 'features', 'next_context', 'reward')
    """

    decision: int  # Its place in problem.decisions.
    context: int
    intents: Array
    features: Array
    next_context: int  # -1 after the last decision.
    reward: float  # The part of the outcome that the next decision's value does not account for.
