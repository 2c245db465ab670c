"""How a repetition ends early, and what a rule sees of it at a look."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from scmsim.errors import ScmsimError
from scmsim.model.domain import Array

#: The reasons of a repetition that ran to its end, and of one whose stopping rule said True.
HORIZON, STOPPED = "horizon", "stopped"
ONLY_IN_A_STUDY = "Only a repetition of a Study can end early, so use an agent that goes on."
_FIRST_CODE, _EACH_REASON = -(2**41), 2**20


@dataclass(frozen=True)
class Stop:
    """Ends a repetition. `arm` is the number of the arm to recommend, counted from 0.

    A design's `decide`, a study's `stop` and a `PythonAgent`'s `choose` may return one.

    >>> Stop("superior", arm=1).reason
    'superior'
    """

    reason: str = STOPPED
    arm: Any = None

    def __post_init__(self) -> None:
        if not (isinstance(self.reason, str) and self.reason):
            raise ScmsimError(f"Stop takes a word for its reason first, not {self.reason!r}.")


def stop_with(arm: int, reason: int) -> int:
    """What a compiled `choose` returns in place of an arm, to end its repetition.

    `arm` is the one to recommend, or -1, and `reason` a place in the agent's `reasons`.
    """
    return _FIRST_CODE + reason * _EACH_REASON + arm + 1


def is_stop(choice: Any) -> Any:
    return _FIRST_CODE // 2 > choice >= 2 * _FIRST_CODE


def decoded_stop(name: str, choice: int, reasons: Sequence[str]) -> Stop:
    reason, arm = divmod(choice - _FIRST_CODE + _EACH_REASON // 2, _EACH_REASON)
    if not 0 <= reason < len(reasons):
        raise ScmsimError(
            f"Agent {name!r} stopped with the reason {reason}, and has {len(reasons)}. List them "
            "on its class, as in reasons = ('identified',)."
        )
    arm -= _EACH_REASON // 2 + 1
    return Stop(reasons[reason], None if arm == -1 else arm)


class AgentStoppedError(ScmsimError):
    """A study takes this for the end of a repetition. Anywhere else it is an error."""

    def __init__(self, name: str, stop: Stop, place: str) -> None:
        super().__init__(f"Agent {name!r} stopped itself{place} ({stop.reason}). {ONLY_IN_A_STUDY}")
        self.stop = stop


class Progress(NamedTuple):
    """One repetition so far. The arrays are by arm, with NaN for too few outcomes."""

    trial: int
    n: Array
    total: Array
    mean: Array
    sd: Array
    #: Whether the repetition has ended, and all its outcomes are known.
    is_over: bool = False
    #: For a design, the same with arrays of [context, arm].
    by_context: Any = None
    #: For a measure: why it ended and the arm that is recommended, and its copy of any design.
    stop: Stop | None = None
    design: Any = None
