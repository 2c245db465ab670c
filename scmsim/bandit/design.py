"""A trial's design: plain Python that is asked only at its looks."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from scmsim.bandit.agent import Agent, Problem
from scmsim.bandit.stopping import Progress
from scmsim.errors import ScmsimError, whole_number

MOST_LOOKS = 10**5


class AdaptiveDesign(Agent):
    """At each of its `looks`, it sets the arms' weights or stops. Patients are randomised by them.

    Looks are counted in patients treated, and it is asked once more at the horizon, with all
    outcomes. Each repetition plays a deep copy. With a `context` of context variables or actors,
    it may set weights for each combination of their values, from `run.by_context`.

    >>> from scmsim import SCM, Bandit, Bernoulli, Stop, Study
    >>> class PlayTheLeader(AdaptiveDesign):
    ...     looks = [40]
    ...
    ...     def decide(self, run):
    ...         if run.is_over:
    ...             return Stop("chosen", arm=run.mean.argmax())
    ...         return 1 + 2 * (run.mean == run.mean.max())
    >>> world = SCM({"X": Bernoulli(0.5), "Y": lambda X: X})
    >>> bandit = Bandit(world, treatment="X", outcome="Y")
    >>> set(Study(bandit, {"a": PlayTheLeader()}, 100, 20).run().measures["recommended"])
    {1}
    """

    looks: Iterable[int] = ()
    context: Sequence[str] | None = ()
    #: Whether `run` holds only the patients who may have every arm, so that the arms compare.
    eligible_only = False

    def __init__(
        self,
        looks: Iterable[int] | None = None,
        *,
        context: Sequence[str] | None = None,
        bins: int = 8,
    ) -> None:
        super().__init__(context=self.context if context is None else context, bins=bins)
        self.looks = checked_looks(self.looks if looks is None else looks)

    def start(self, problem: Problem, rng: np.random.Generator) -> Any:  # type: ignore[override]
        """Get ready for a repetition. It may return the first weights, which are else equal."""

    def decide(self, run: Progress) -> Any:
        """Return the arms' weights until the next look, None to keep them, or a `Stop`."""
        raise NotImplementedError


def checked_looks(looks: Any, horizon: int | None = None) -> tuple[int, ...]:
    if not isinstance(looks, Iterable) or isinstance(looks, str):
        raise ScmsimError(f"looks= is a list of trials, such as [50, 100], not {looks!r}.")
    trials = [whole_number(look, "A look") for look in itertools.islice(looks, MOST_LOOKS + 1)]
    if len(trials) > MOST_LOOKS:
        raise ScmsimError(f"There may be at most {MOST_LOOKS:,} looks. Look less often.")
    if trials and horizon and max(trials) > horizon:
        raise ScmsimError(
            f"The look at trial {max(trials):,} is past the horizon of {horizon:,}. Drop it, or "
            "raise horizon=."
        )
    return tuple(sorted(set(trials)))
