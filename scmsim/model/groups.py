"""Many like variables in one line."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from scmsim.errors import ScmsimError, whole_number
from scmsim.model.distributions import Noisy
from scmsim.model.equations import Equation

_MOST_IN_A_GROUP = 10**6


def many(prefix: str, count: int, declaration: Any) -> dict[str, Any]:
    """Variables numbered from 1 that share a declaration. Each has its own noise.

    >>> from scmsim import Normal
    >>> list(many("X", 3, Normal(0, 1)))
    ['X1', 'X2', 'X3']
    """
    numbers = range(1, whole_number(count, "count", 0, _MOST_IN_A_GROUP) + 1)
    return {f"{prefix}{number}": declaration for number in numbers}


def roster(
    prefix: str,
    policy: str | Callable[..., Any] | Equation,
    errors: Iterable[float],
    *,
    arms: Sequence[Any] | None = None,
) -> dict[str, Noisy]:
    """The actors of one intent class, numbered from 1, one for each error rate.

    Adding rosters to a world gives the HI-SCM of Forney and Bareinboim's Definition 4.2.

    >>> list(roster("lenient", lambda S, R: S ^ R, errors=[0, 0.04]))
    ['lenient1', 'lenient2']
    """
    if not isinstance(errors, Iterable):
        raise ScmsimError(f"errors takes one rate an actor, such as [{errors!r}] * 5.")
    return {f"{prefix}{i + 1}": Noisy(policy, error, arms=arms) for i, error in enumerate(errors)}
