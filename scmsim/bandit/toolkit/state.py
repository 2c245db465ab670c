"""An agent's state is put together from parts, which must not overwrite one another."""

from typing import Any

from scmsim.errors import ScmsimError


class State(dict[str, Any]):
    """`|` refuses a name that both sides have. To replace an entry on purpose, assign to it."""

    def __or__(self, other: Any) -> "State":  # type: ignore[override]
        if shared := self.keys() & other.keys():
            raise ScmsimError(
                f"two parts of its state are both called {min(shared)!r}, so one would overwrite "
                "the other. Rename yours."
            )
        return State({**self, **other})

    __ior__ = __or__

    def __ror__(self, other: Any) -> "State":  # type: ignore[override]
        return State(other) | self
