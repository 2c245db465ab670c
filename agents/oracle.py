"""The yardstick that no real agent can be."""

from .thompson import Thompson


class Oracle(Thompson):
    """Thompson sampling that sees the unit's state u, latent or not. It must still learn.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> regret = Study(bandit, {"a": Oracle()}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 30)
    True
    """

    sees_state = True
