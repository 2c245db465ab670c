"""Drawn objects that print as the Python which rebuilds them."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from scmsim.bandit import Bandit
from scmsim.scm import SCM
from scmsim.testing.choices import has_hypothesis_chosen


class DeferredCall:
    """A call not yet made. The object and its source both come from it, and so cannot differ."""

    def __init__(self, function: Callable[..., Any], /, *arguments: Any, **settings: Any) -> None:
        self._function, self._arguments, self._settings = function, arguments, settings

    def made(self) -> Any:
        """Shrinking draws the same model again and again, and a survey seldom does."""
        return _made_once(self) if has_hypothesis_chosen() else self._make()

    def _make(self) -> Any:
        function = _PRINTING.get(self._function, self._function)
        made = function(*map(_made, self._arguments), **_made(self._settings))
        if isinstance(made, Printing):
            made._call = self
        return made

    def __hash__(self) -> int:
        return hash(self._source)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeferredCall) and self._source == other._source

    def __repr__(self) -> str:
        return self._source

    @cached_property
    def _source(self) -> str:
        settings = (f"{name}={value!r}" for name, value in self._settings.items())
        return f"{self._function.__name__}({', '.join([*map(_text, self._arguments), *settings])})"


class Lambda(DeferredCall):
    """A function, from the project's own text."""

    def __init__(self, parameters: list[str], body: str) -> None:
        self._source = f"lambda {', '.join(parameters)}: {body}"

    def _make(self) -> Any:
        return eval(self._source, {})


class Printing:
    _call: DeferredCall

    def __repr__(self) -> str:
        return repr(self._call)


class _PrintingSCM(Printing, SCM):
    pass


class _PrintingBandit(Printing, Bandit):
    pass


_made_once = lru_cache(64)(DeferredCall._make)
_PRINTING: dict[Any, Any] = {SCM: _PrintingSCM, Bandit: _PrintingBandit}


def _made(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _made(item) for name, item in value.items()}
    return value._make() if isinstance(value, DeferredCall) else value


def _text(value: Any) -> str:
    if isinstance(value, dict) and any(isinstance(item, DeferredCall) for item in value.values()):
        return "{\n" + "".join(f"    {name!r}: {item!r},\n" for name, item in value.items()) + "}"
    return repr(value)
