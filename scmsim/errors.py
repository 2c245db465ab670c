"""The errors and warnings that a user's input causes, and the checks that many callers share."""

import difflib
import numbers
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from traceback import walk_stack

_PASSED_OVER = ("scmsim", "contextlib", "functools")


class ScmsimError(Exception):
    """Base of every error that a user's input causes.

    >>> from scmsim import SCM
    >>> try:
    ...     SCM({"dose": 1}).expectation("Dose")
    ... except ScmsimError as mistake:
    ...     print(mistake)
    Unknown variable 'Dose'. Did you mean 'dose'? Choose from 'dose'.
    """


class MissingExtraError(ScmsimError, ImportError):
    pass


class UnknownSettingError(ScmsimError, TypeError):
    pass


class ScmsimWarning(UserWarning):
    """The input is legal, but the result may not be what its author meant.

    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", ScmsimWarning)
    """


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    callers = walk_stack(sys._getframe(1))
    packages = (str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in callers)
    inside = next((depth for depth, name in enumerate(packages) if name not in _PASSED_OVER), 0)
    warnings.warn(message, ScmsimWarning, stacklevel=inside + 2)


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the imports of packages that only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as missing:
        raise MissingExtraError(
            f"This needs {missing.name}, from the {extra!r} extra. Run: "
            f'{sys.executable} -m pip install "scmsim[{extra}]"'
        ) from None


def error_text(problem: Exception) -> str:
    if isinstance(problem, ScmsimError):
        return str(problem)
    return f"{type(problem).__name__}: {problem}"


def listing(items: Iterable[object], most: int = 20) -> str:
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest if shown else "none"


def suggestion(name: object, known: Collection[str]) -> str:
    """The nearest known name, if one is near, and then all of them."""
    folded = {str(other).casefold(): other for other in known}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.5)
    hint = f"Did you mean {folded[nearest[0]]!r}? " if nearest else ""
    return f"{hint}Choose from {listing(known, 60)}."


def require_one_name(name: object, what: str) -> None:
    if isinstance(name, list | tuple | set) and name:
        raise ScmsimError(
            f"This takes one {what}, and not the {type(name).__name__} {name!r}. Give its name "
            f"alone, as in {next(iter(name))!r}."
        )


def require_known(name: object, known: Collection[str], what: str) -> None:
    if not isinstance(name, str) or name not in known:
        require_one_name(name, what)
        raise ScmsimError(f"Unknown {what} {name!r}. {suggestion(name, known)}")


def whole_number(value: object, what: str, least: int = 1, most: int = 2**63 - 1) -> int:
    """Accept 10000 and 1e4 alike, but nothing fractional or out of range."""
    if type(value) is int and least <= value <= most:
        return value
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool):
        raise ScmsimError(f"{what} must be a whole number, not {value!r}.")
    number: int = int(value)  # type: ignore[call-overload]
    if number < least:
        raise ScmsimError(f"{what} must be at least {least:,}, not {number:,}.")
    if number > most:
        raise ScmsimError(f"{what} must be at most {most:,}, not {number:,}.")
    return number


def name_list(names: str | Iterable[str], what: str) -> tuple[str, ...]:
    """One name or several, none of them twice."""
    if not isinstance(names, Iterable):
        raise ScmsimError(f"{what} must be a name or a list of names, not {names!r}.")
    found = (names,) if isinstance(names, str) else tuple(names)
    seen = set()
    for name in found:
        if not isinstance(name, str):
            raise ScmsimError(f"{what} must be names, but holds {name!r}.")
        if name in seen:
            raise ScmsimError(f"{what} names {name!r} twice. List each name once.")
        seen.add(name)
    return found
