"""Look for the smallest counterexample to a claim."""

import contextlib
import inspect
import math
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import scmsim
from scmsim.errors import ScmsimError, needing_extra, require_known, whole_number
from scmsim.inference.conditions import ImpossibleEvidenceError
from scmsim.testing.choices import has_hypothesis_chosen, lay_tape
from scmsim.testing.source import Printing

with needing_extra("testing"):
    import hypothesis
    from hypothesis import strategies as st
    from hypothesis.errors import Unsatisfiable, UnsatisfiedAssumption

EXAMPLES = 300
_FRESH_STARTS, _TRIES_AN_EXAMPLE, _TAPE = 100, 10, 1024
#: A choice of 0 is the simplest, so a tape with many of them makes a small model with ties.
_HALF_TO_ZERO = bytes(128) + bytes(range(128, 256))

_IMPORTS = {
    "scmsim": [name for name in dir(scmsim) if name[0].isupper()],
    "scmsim.testing": ("causal_graph",),
}


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if the claim survived. `held` and `skipped` count the examples before any failure."""

    counterexample: dict[str, Any] | None
    held: int
    skipped: int
    reason: str = ""

    def __bool__(self) -> bool:
        return self.counterexample is None

    def __repr__(self) -> str:
        """A counterexample is all Python, ready to paste."""
        if self.counterexample is None:
            return f"No counterexample in {self.held:,} examples ({self.skipped:,} more skipped)."
        body = "\n".join(f"{name} = {value!r}" for name, value in self.counterexample.items())
        used = {
            module: [name for name in names if re.search(rf"\b{name}\(", body)]
            for module, names in _IMPORTS.items()
        }
        imports = [f"from {m} import {', '.join(names)}" for m, names in used.items() if names]
        comments = [f"# {line}" for line in f"Refuted. {self.reason}".strip().splitlines()]
        return "\n".join([*comments, *imports, body])


class _RefutedError(Exception):
    pass


def falsify(
    claim: Callable[..., Any], /, *, examples: int = EXAMPLES, seed: int | None = 0, **given: Any
) -> Verdict:
    """Try `claim` on drawn arguments. It fails by returning False, or by a failed `assert`.

    Each argument is a strategy, or a function from earlier arguments to a strategy. An example is
    skipped if it fails `hypothesis.assume`, or if the claim conditions on something impossible.

    >>> from scmsim.testing import finite_models
    >>> bool(falsify(lambda world: world.effect("X", "Y") >= 0, world=finite_models("X -> Y")))
    False
    """
    search = _Search(claim, _cases(claim, given), seed)
    if search.survives_a_survey(count := whole_number(examples, "examples")):
        return Verdict(None, search.held, search.skipped)
    search.find_and_shrink(count)
    # Shrinking moves one choice at a time, and can stall. A fresh start may land lower.
    while (best := search.counterexample) and _prints_in_full(best):
        search.run(_FRESH_STARTS, len(repr(best)))
        if search.counterexample is best:
            break
    return Verdict(search.counterexample, search.held, search.skipped, search.reason)


class _Search:
    def __init__(
        self, claim: Callable[..., Any], cases: st.SearchStrategy[Any], seed: int | None
    ) -> None:
        self._claim, self._cases, self._seed = claim, cases, seed
        self._found: Exception | None = None
        self._is_surveyed = False
        self._known: dict[str, str | None] = {}
        self.counterexample: dict[str, Any] | None = None
        self.held, self.skipped, self.reason = 0, 0, ""

    def survives_a_survey(self, examples: int) -> bool:
        """Try all the examples within one of hypothesis's, each of which costs more than a model.

        Only our own strategies can be read so, and nothing that fails can be shrunk.
        """
        generator = random.Random(self._seed)

        @st.composite
        def survey(draw: st.DrawFn) -> None:
            if self._is_surveyed:  # A filter gave up, and hypothesis has begun another example.
                return
            self._is_surveyed = True
            for number in range(_TRIES_AN_EXAMPLE * examples):
                tape = generator.randbytes(_TAPE) if number else bytes(_TAPE)
                lay_tape(tape if number % 4 else tape.translate(_HALF_TO_ZERO))
                try:
                    case = draw(self._cases)
                    if has_hypothesis_chosen():
                        return
                    self._try(case)
                except UnsatisfiedAssumption:
                    continue
                except Exception as failure:
                    self._found = failure
                if self._found or self.held == examples:
                    return

        with contextlib.suppress(Unsatisfiable):
            _settings(1)(hypothesis.given(survey())(lambda _: None))()
        return self.held == examples

    def find_and_shrink(self, examples: int) -> None:
        """What a survey found is looked for with more examples, and stands if none is found."""
        surveyed, counts = (self.counterexample, self.reason), (self.held, self.skipped)
        self.counterexample, self.held, self.skipped = None, 0, 0
        self.run(examples * (_TRIES_AN_EXAMPLE if self._found else 1), math.inf)
        if self._found:
            self.held, self.skipped = counts
        if self._found and self.counterexample is None:
            if not isinstance(self._found, _RefutedError):
                raise self._found
            self.counterexample, self.reason = surveyed

    def run(self, examples: int, shorter_than: float) -> None:
        @_settings(examples)
        @hypothesis.given(self._cases)
        def attempt(case: dict[str, Any]) -> None:
            if shorter_than == math.inf or len(repr(case)) < shorter_than:
                self._try(case)

        try:
            (attempt if self._seed is None else hypothesis.seed(self._seed)(attempt))()
        except _RefutedError:
            pass
        except Unsatisfiable:
            if self.counterexample is None:
                raise ScmsimError(
                    "No example met the claim's premises, so nothing was tested. Draw from a "
                    "narrower strategy, such as a fixed graph or positive=True."
                ) from None

    def _try(self, case: dict[str, Any]) -> None:
        searching = self.counterexample is None
        try:
            reason = _failure(self._claim, case) if searching else self._remembered(case)
        except (ImpossibleEvidenceError, UnsatisfiedAssumption):
            self.skipped += searching
            hypothesis.reject()
        if reason is not None:
            self.counterexample, self.reason = case, reason  # The smallest is replayed last.
            raise _RefutedError
        self.held += searching

    def _remembered(self, case: dict[str, Any]) -> str | None:
        """Many steps of shrinking change nothing."""
        if not _prints_in_full(case):
            return _failure(self._claim, case)
        if (source := repr(case)) not in self._known:
            self._known[source] = _failure(self._claim, case)
        return self._known[source]


def _settings(examples: int) -> hypothesis.settings:
    return hypothesis.settings(
        max_examples=examples,
        derandomize=False,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        print_blob=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )


def _prints_in_full(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_prints_in_full, value.items() if isinstance(value, dict) else value))
    return isinstance(value, Printing | int | float | str)


def _failure(claim: Callable[..., Any], case: dict[str, Any]) -> str | None:
    try:
        answer = claim(**case)
    except AssertionError as failure:
        return str(failure).partition("\n")[0]
    if answer is None:
        return None
    # A difference returned by mistake would be "true" exactly where the claim is false.
    is_numpy_bool = getattr(answer, "dtype", 0) == "?" and not answer.ndim
    if not (isinstance(answer, bool) or is_numpy_bool):
        raise ScmsimError(f"A claim returns True or False, or uses assert. It returned {answer!r}.")
    return None if answer else ""


def _cases(claim: Callable[..., Any], given: dict[str, Any]) -> st.SearchStrategy[dict[str, Any]]:
    try:
        inspect.signature(claim).bind(**given)
    except TypeError as problem:
        raise ScmsimError(f"Give a strategy for each argument of the claim: {problem}.") from None
    reads: dict[str, list[str]] = {}
    for name, source in given.items():
        parameters = inspect.signature(source).parameters.values() if callable(source) else ()
        needs = [p.name for p in parameters if p.default is p.empty]
        for other in needs:
            require_known(other, reads, f"earlier argument for {name}:")
        reads[name] = needs

    @st.composite
    def cases(draw: st.DrawFn) -> dict[str, Any]:
        case: dict[str, Any] = {}
        for name, source in given.items():
            if callable(source):
                source = source(**{other: case[other] for other in reads[name]})
            if not isinstance(source, st.SearchStrategy):
                raise ScmsimError(
                    f"{name}= needs a strategy, not {source!r}. Wrap it in st.just()."
                )
            case[name] = draw(source)
        return case

    return cases()
