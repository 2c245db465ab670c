"""Definition 4.5: a simulated randomised trial in which actors also state their intents."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from scmsim.bandit import Bandit, nodes_of
from scmsim.bandit.participants import Source
from scmsim.engine.nodes import recoded
from scmsim.engine.noise import checked_seed, stream_keys
from scmsim.engine.sampling import sample_frame
from scmsim.engine.threads import thread_count
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, listing, require_known, whole_number
from scmsim.intents.correlation import checked_tolerance
from scmsim.model.distributions import Categorical
from scmsim.trial.calibration_sets import CalibrationSet

MOST_PARTICIPANTS = 10**7
MOST_QUESTIONS = 100_000
_NO_SHARING = "Declare it as any other variable. power(cluster=) shares such a one within clusters."


class HIRCT:
    """A trial of `n` participants in the bandit's world. `allocation` gives each arm's share.

    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> list(HIRCT(bandit, 100).sample(seed=0))
    ['intent', 'X', 'Y']
    """

    def __init__(
        self, bandit: Bandit, n: int, *, allocation: Mapping[Any, float] | None = None
    ) -> None:
        if not isinstance(bandit, Bandit):
            raise ScmsimError(f"A trial design needs a Bandit, not a {type(bandit).__name__}.")
        nodes_of(bandit).world.require_independent("A trial's design", _NO_SHARING)
        self.bandit, self.n = bandit, whole_number(n, "n", most=MOST_PARTICIPANTS)
        if not isinstance(treatment := bandit.treatment, str):
            raise ScmsimError("A trial needs a bandit with one treatment, and not a list of them.")
        allocation = dict.fromkeys(bandit.arms, 1.0) if allocation is None else allocation
        valid = isinstance(allocation, Mapping) and set(allocation) == set(bandit.arms)
        if not valid or not all(0 < share < np.inf for share in allocation.values()):
            raise ScmsimError(
                f"allocation needs a positive share for each arm: {listing(bandit.arms)}."
            )
        shares = np.array([allocation[arm] for arm in bandit.arms], float)
        self._shares = shares / shares.sum()
        assigned = {treatment: Categorical(self._shares, bandit.arms)}
        names = [name for name, latent in bandit.world.graph.nodes(data="latent") if not latent]
        names = list(dict.fromkeys([*names, treatment, bandit.outcome]))
        nodes = nodes_of(bandit)
        self._columns = dict(zip(names, Worlds(nodes.world).nodes(names, assigned), strict=True))
        self._arm = recoded(self._columns[treatment], nodes.arms, str)
        if treatment in bandit.intents:
            self._columns[f"{treatment} intended"] = nodes.world.nodes[treatment]

    def sample(self, seed: int | None = None) -> pd.DataFrame:
        """One trial, with the world's observed variables as columns."""
        keys = stream_keys(checked_seed(seed), "trial")
        return sample_frame(self._columns, keys, 0, self.n, thread_count(None))

    def calibration(
        self,
        size: int = 20,
        *,
        selection: Literal["heuristic", "random"] = "heuristic",
        diversity: Literal["intents", "intents and arm"] = "intents",
        tolerance: float | None = None,
    ) -> Source:
        """A calibration set for an agent. In a study, each repetition draws its own trial.

        The heuristic is Definition 4.7, on classes found as `HIRDC(tolerance=...)` finds them.

        >>> from scmsim.agents import HIRDC
        >>> from scmsim.scenarios import greedy_casino
        >>> design = HIRCT(greedy_casino.study().bandit, 1000)
        >>> agent = HIRDC(calibration=design.calibration(20))
        """
        require_known(selection, ("heuristic", "random"), "selection")
        require_known(diversity, ("intents", "intents and arm"), "diversity")
        most = min(self.n, MOST_QUESTIONS) if selection == "heuristic" else self.n
        size = whole_number(size, "The size of a calibration set", most=most)
        if selection == "heuristic" and not self.bandit.intents:
            raise ScmsimError("The heuristic needs a trial with intents. Use selection='random'.")
        rule = (checked_tolerance(tolerance), diversity != "intents")
        return CalibrationSet(
            self.bandit, self._arm, self.n, size, rule if selection == "heuristic" else None
        )
