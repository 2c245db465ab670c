"""A compiled agent made ready for one problem. Every driver starts and steps it through this class.

A driver is a function of the agent's `Functions` that returns the function to compile,
`drive(state, rng, lane, ...)`. That returns whether every arm was valid, the arm if one was not,
and its own result. A lane is one repetition: each array of state has a first axis of lanes.
"""

from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from scmsim.bandit.agent import Agent, Prior, Problem
from scmsim.bandit.checks import checked_state, hook_of, is_built_in, reasons_of
from scmsim.bandit.indices.picking import NAN_INDEX
from scmsim.bandit.indices.rule import nan_in_words
from scmsim.bandit.stopping import Stop, decoded_stop
from scmsim.bandit.units import Units
from scmsim.compiler.intrinsics import IN_PYTHON, borrowed
from scmsim.compiler.jit import with_line
from scmsim.compiler.kernel import COMPILE_ERRORS, Call, Kernel, compile_failure
from scmsim.compiler.snapshot import Snapshot
from scmsim.compiler.tuple_argument import whole
from scmsim.engine.assembly import aligned
from scmsim.engine.noise import address
from scmsim.errors import ScmsimError
from scmsim.model.domain import Array
from scmsim.play.inlining import Functions
from scmsim.play.remedies import remedy_for
from scmsim.play.stepper import bad_choice, failure

Driver = Callable[[Functions], Callable[..., Any]]
_SOURCE = """\
def kernel(prior, starting, rngs, {arguments}{fields}):
    lane = 0
    while True:
        state, rng = whole(State({state})), borrowed(rngs[lane])
        if prior is not None:
            if starting:
                start(state, Prior({prior}), rng)
        valid, arm, result = drive(state, rng, lane, {passed})
        if not valid or lane == len(rngs) - 1:
            return valid, arm, result
        lane += 1
"""


class BadChoiceError(ScmsimError):
    """A caller that knows the trial reports the `arm` again, with that place."""

    def __init__(self, name: str, arm: Any, problem: Problem) -> None:
        super().__init__(str(bad_choice(name, arm, problem, "")))
        self.arm = arm


class Prepared:
    def __init__(
        self, name: str, agent: Agent, problem: Problem, drivers: Sequence[Driver]
    ) -> None:
        self.name, self.problem, self._agent = name, problem, agent
        self.fields = {key: _quick_to_copy(f) for key, f in checked_state(agent, problem).items()}
        self.own_fields = dict(self.fields)
        self.fields["allowed_arms"] = np.ones(problem.arms, bool)
        self.fields["restricts_arms"] = problem.restricts_arms
        self.recommends = hook_of(agent, "recommend")
        self.state_bytes = sum(np.asarray(field).nbytes for field in self.fields.values())
        self._lanes = {
            key: ("0" if key in agent.common else "lane") if isinstance(field, np.ndarray) else ""
            for key, field in self.fields.items()
        }
        layout = tuple(self._lanes.items())
        # Built-in code cannot change, so a sweep need not copy and digest it for every cell.
        make = _cached_kernel if is_built_in(agent) else _kernel
        self.functions = functions = Functions(
            agent.start,
            agent.choose,
            agent.learn,
            hook_of(agent, "learn_after") if problem.observes else None,
            hook_of(agent, "propensity") or Agent.propensity,
            problem.restricts_arms,
        )
        self._kernels = {d: make(d, functions, layout, agent.check_bounds) for d in drivers}
        self._compiled: dict[Any, Any] = {}
        #: Whether `start` has work to do. One that is idle without data can be left uncompiled.
        self.starts = True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}}

    def new_state(self, lanes: int) -> list[Any]:
        """Room for it. `play` fills it in when it starts the agent."""
        return [
            _room(lanes if lane == "lane" else 1, field) if lane else field
            for field, lane in zip(self.fields.values(), self._lanes.values(), strict=True)
        ]

    def reset(self, state: list[Any], lanes: int) -> None:
        for room, field in zip(state, self.fields.values(), strict=True):
            if isinstance(field, np.ndarray):
                room[:lanes] = field

    def is_loaded(self, driver: Driver) -> bool:
        return self._kernels[driver].is_loaded

    def failure(self, error: Exception, state: list[Any]) -> ScmsimError:
        if error.args == (NAN_INDEX,):
            levels = state[list(self.fields).index("levels")]
            return ScmsimError(f"Agent {self.name!r} {nan_in_words(self._agent, levels)}")
        message = f"Agent {self.name!r} raised {type(error).__name__}: {with_line(error)}."
        if isinstance(error, IndexError):
            message += " Check its indices against the shapes in its state()."
        return ScmsimError(message)

    def lane_of(self, state: list[Any], lane: int = 0) -> dict[str, Any]:
        """The entries that the agent's own `state` has."""
        views = (
            field[lane % len(field)] if isinstance(field, np.ndarray) else field for field in state
        )
        return dict(zip(self.own_fields, views, strict=False))

    def recommended(self, state: list[Any], lane: int = 0) -> int:
        """The arm that the agent takes to be best, or -1."""
        if not self.recommends:
            return -1
        try:
            arm = self.recommends(SimpleNamespace(**self.lane_of(state, lane)), self.problem)
        except Exception as fault:
            raise failure(f"Agent {self.name!r}", fault, " in recommend()") from fault
        if arm is not None and arm not in range(self.problem.arms):
            raise bad_choice(self.name, arm, self.problem, " as the best")
        return -1 if arm is None else int(arm)

    def stop_of(self, choice: int) -> Stop:
        return decoded_stop(self.name, int(choice), reasons_of(self._agent))

    def play(
        self,
        driver: Driver,
        state: list[Any],
        rngs: Array,
        *arguments: Any,
        prior: Prior | None = None,
    ) -> Any:
        """Drive a lane for each of `rngs`, and return the last one's result.

        Given a `prior`, which has an axis of lanes too, each lane first starts afresh from it.
        """
        if prior is not None:
            self.reset(state, len(rngs))
        return self.go_on(driver, state, rngs, arguments, prior, starting=True)

    def go_on(
        self,
        driver: Driver,
        state: list[Any],
        rngs: Array,
        arguments: Sequence[Any],
        prior: Prior | None,
        starting: bool,
    ) -> Any:
        """The same without a reset. The `prior` is read if `starting`, by the same kernel."""
        key = (driver, *map(type, arguments))
        arguments = self.call(driver, state, rngs, arguments, prior, starting).arguments
        if key not in self._compiled:
            self._compiled[key] = self._compile(driver, arguments)
        try:
            valid, arm, result = self._compiled[key](*arguments)
        except Exception as error:
            if IN_PYTHON:
                raise
            raise self.failure(error, state) from None
        if not valid:
            raise BadChoiceError(self.name, arm, self.problem)
        return result

    def call(
        self,
        driver: Driver,
        state: list[Any],
        rngs: Array,
        arguments: Sequence[Any],
        prior: Prior | None,
        starting: bool = True,
    ) -> Call:
        given = prior if self.starts else None
        return Call(self._kernels[driver], (given, starting, rngs, *arguments, *state))

    def _compile(self, driver: Driver, arguments: Sequence[Any]) -> Any:
        try:
            return self._kernels[driver].specialised(*arguments)
        except COMPILE_ERRORS as error:
            raise ScmsimError(
                f"numba cannot compile agent {self.name!r}"
                f"{compile_failure(error)}\n{remedy_for(error)}"
            ) from None


def _room(lanes: int, field: Array) -> Array:
    return aligned(lanes * field.size, field.dtype, np.zeros).reshape(lanes, *field.shape)


def _quick_to_copy(field: Any) -> Any:
    """A broadcast array is copied a row at a time, but a large one is worth the memory saved."""
    small = isinstance(field, np.ndarray) and field.nbytes <= 2**20
    return np.ascontiguousarray(field) if small else field


def _kernel(
    driver: Driver,
    functions: Functions,
    layout: tuple[tuple[str, str], ...],
    check_bounds: bool,
) -> Kernel:
    """`layout` has each entry of the state, and for an array the index of its lane."""
    start = functions.start
    drive, (names, lanes) = driver(functions), zip(*layout, strict=True)
    fields = [f"field{i}" for i in range(len(layout))]
    arguments = [f"argument{i}" for i in range(drive.__code__.co_argcount - 3)]
    entries = zip(fields, lanes, strict=True)
    source = _SOURCE.format(
        arguments="".join(f"{name}, " for name in arguments),
        passed=", ".join(f"whole({name})" for name in arguments),
        fields=", ".join(fields),
        state=", ".join(f"borrowed({f}[{lane}])" if lane else f for f, lane in entries),
        prior=", ".join(f"prior.{name}[lane]" for name in Prior._fields),
    )
    called = Snapshot().of({"start": start, "drive": drive})
    # Units is here so that its fields are part of the kernel's digest.
    types = {"State": _state_type(names), "Prior": Prior, "Units": Units, "borrowed": borrowed}
    return Kernel(source, called | types | {"whole": whole}, tuple(called) if check_bounds else ())


_cached_kernel = cache(_kernel)


@cache
def _state_type(fields: tuple[str, ...]) -> type:
    # numba's symbols hold a tuple's name and types but not its fields, so the name must.
    return namedtuple(f"State_{address(*fields):x}", fields)
