"""Draw each repetition's sample, and call the estimators on it."""

import inspect
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from scmsim.engine.nodes import Node
from scmsim.engine.noise import stream_keys
from scmsim.engine.sampling import sample_frame
from scmsim.errors import ScmsimError, error_text, listing
from scmsim.model.domain import Array
from scmsim.model.graph import observed
from scmsim.play.stepper import failure
from scmsim.scm import SCM, world_of
from scmsim.study.estimating.individual_effects import FreshPatients, IndividualEffects
from scmsim.study.part import EstimatesPart
from scmsim.study.running.game import Game
from scmsim.study.running.new_worlds import Maker

#: The name of an estimand that is given alone.
ONLY = ""


def observed_nodes(world: SCM) -> dict[str, Node]:
    return {name: world_of(world).nodes[name] for name in observed(world.graph)}


def rows_of(world: SCM, keys: Array, n: int) -> pd.DataFrame:
    return sample_frame(observed_nodes(world), keys, 0, n, 1)


def with_its_draws(world: SCM, seed: int, repetition: int) -> SCM:
    """With each variable that the whole sample shares set to that repetition's value."""
    lowered = world_of(world)
    nodes = {name: lowered.nodes[name] for name, every in lowered.shared.items() if every == 0}
    if not nodes:
        return world
    draws = sample_frame(nodes, stream_keys(seed, "world", [repetition]), 0, 1, 1)
    return world.do({name: column.tolist()[0] for name, column in draws.items()})


def asks_the_world(truth: Any) -> bool:
    return callable(truth) or (isinstance(truth, Mapping) and any(map(callable, truth.values())))


def truths_of(truth: Any, world: SCM, repetition: int | None) -> dict[str, Any]:
    """By estimand, a number or `IndividualEffects`."""
    place = "" if repetition is None else f" in repetition {repetition:,}"

    def value_of(given: Any) -> Any:
        try:
            return given(world) if callable(given) else given
        except Exception as fault:
            raise failure("The function that gives the truth", fault, place) from fault

    found = value_of(truth)
    named = (
        {k: value_of(v) for k, v in found.items()} if isinstance(found, Mapping) else {ONLY: found}
    )
    is_sound = all(
        isinstance(key, str)
        and (
            isinstance(each, IndividualEffects) or (isinstance(each, Real) and math.isfinite(each))
        )
        for key, each in named.items()
    )
    if not (named and is_sound):
        raise ScmsimError(
            f"truth= must be a number, IndividualEffects, or a dictionary of these by name, not "
            f"{found!r}{place}."
        )
    return named


@dataclass
class Sampling(Game):
    """`world` and `truths` are the first repetition's. `anew` makes those of the others."""

    world: SCM
    truths: dict[str, Any]
    anew: tuple[Maker[SCM] | None, Any] | None
    estimators: Mapping[str, Callable[..., Any]]
    n: int

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(name, estimand) for name in self.estimators for estimand in self.truths]

    @property
    def has_one_truth(self) -> bool:
        return not self.anew and isinstance(self.truths.get(ONLY), Real)

    def played(
        self,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> EstimatesPart:
        shape = len(self.estimators), len(self.truths), len(group)
        found, failures = np.full((*shape, 3), np.nan), np.full(shape, "", object)
        numbers = np.zeros((*shape, 2))
        world, truths, patients = self.world, self.truths, None
        for place, repetition in enumerate(group):
            if stop and stop.is_set():
                break
            if self.anew:
                (world, truths), patients = self._made(seed, repetition), None
            if patients is None:
                scored = {k: t for k, t in truths.items() if isinstance(t, IndividualEffects)}
                patients = {key: FreshPatients(each, world) for key, each in scored.items()}
            keys = stream_keys(seed, "world", [repetition])
            rows, fresh = (
                rows_of(world, keys, self.n),
                {k: p.drawn(keys) for k, p in patients.items()},
            )
            for i, name in enumerate(self.estimators):
                answers = self._answers(name, rows, fresh, seed, repetition)
                for j, (key, truth) in enumerate(truths.items()):
                    found[i, j, place], failures[i, j, place] = answers[key]
                    if key not in fresh:
                        numbers[i, j, place] = truth, getattr(truth, "stderr", 0.0)
            advance(self.n)
        found, failures, numbers = (a.reshape(-1, *a.shape[2:]) for a in (found, failures, numbers))
        return EstimatesPart(found, failures, None if self.has_one_truth else numbers)

    def _made(self, seed: int, repetition: int) -> tuple[SCM, dict[str, Any]]:
        assert self.anew
        maker, truth = self.anew
        world = maker.made(seed, repetition) if maker else self.world
        truths = truths_of(truth, with_its_draws(world, seed, repetition), repetition)
        if truths.keys() != self.truths.keys():
            raise ScmsimError(
                f"The estimands are {listing(truths)} in repetition {repetition:,}, but "
                f"{listing(self.truths)} in the first. Give the same ones in each."
            )
        return world, {key: truths[key] for key in self.truths}

    def _answers(
        self, name: str, rows: pd.DataFrame, fresh: Mapping[str, Any], seed: int, repetition: int
    ) -> dict[str, tuple[Any, str]]:
        """By estimand, (estimate, low, high) and why that failed."""
        function, key = self.estimators[name], stream_keys(seed, f"estimator {name}", [repetition])
        given = {"rng": np.random.default_rng(key)} if _takes_rng(function) else {}
        try:
            answer = function(rows.copy(), **given)
        except Exception as problem:
            return dict.fromkeys(self.truths, _failed(problem))
        if ONLY in self.truths:
            answer = {ONLY: answer}
        elif not (isinstance(answer, Mapping) and answer.keys() <= self.truths.keys()):
            raise ScmsimError(
                f"The estimator {name!r} returned {answer!r}. It must return a dictionary with "
                f"some of the keys {listing(self.truths)}, which the first repetition's truth has."
            )
        found = dict.fromkeys(self.truths, (np.nan, "It gave no answer for this estimand."))
        for estimand, each in answer.items():
            is_model = estimand in fresh and each is not None
            found[estimand] = (
                _pehe(name, each, *fresh[estimand]) if is_model else _checked(name, each)
            )
        return found


def _failed(problem: Exception) -> tuple[Any, str]:
    return np.nan, error_text(problem)[:500] or "An error."


def _pehe(name: str, model: Any, patients: pd.DataFrame, effects: Array) -> tuple[Any, str]:
    if not callable(effect := getattr(model, "effect", model)):
        raise ScmsimError(
            f"The estimator {name!r} returned {model!r}. For individual effects it must return a "
            "function of the patients, or an object with a method effect."
        )
    try:
        found = effect(patients.copy())
        is_indexed = isinstance(found, pd.Series | pd.DataFrame)
        found = np.asarray(
            found.sort_index(kind="stable") if is_indexed else found, float
        ).squeeze()
    except Exception as problem:
        return _failed(problem)
    if found.shape not in ((), effects.shape):
        raise ScmsimError(
            f"The model of {name!r} gave an array of the shape {found.shape} for "
            f"{len(effects):,} patients. It must give one effect for each."
        )
    return _checked(name, np.mean((found - effects) ** 2))


def _takes_rng(function: Callable[..., Any]) -> bool:
    try:
        return "rng" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def _checked(name: str, answer: Any) -> tuple[Any, str]:
    """An answer that is not finite is a failure. One of another form is the estimator's fault."""
    try:
        numbers = np.array(np.nan if answer is None else answer, float).ravel()
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if len(numbers) not in (1, 3) or (len(numbers) == 3 and numbers[1] > numbers[2]):
        raise ScmsimError(
            f"The estimator {name!r} returned {answer!r}. It must return a number, or "
            "(estimate, low, high)."
        )
    if not np.isfinite(numbers[0]) or np.isnan(numbers).any():
        return np.nan, f"It returned {numbers.tolist()}."
    return np.append(numbers, [np.nan, np.nan])[:3], ""
