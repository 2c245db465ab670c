"""A simulation study of estimators, on samples from a world whose truth is known."""

import inspect
import math
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from scmsim.compiler.fingerprint import content_digest, python_digest
from scmsim.engine.nodes import Node
from scmsim.engine.noise import checked_seed, stream_keys
from scmsim.engine.sampling import require_room, sample_frame
from scmsim.errors import ScmsimError, error_text, whole_number
from scmsim.scm import SCM, world_of
from scmsim.study.estimator_results import EstimatorResults
from scmsim.study.part import EstimatesPart
from scmsim.study.record import Record, plain
from scmsim.study.running.game import Game
from scmsim.study.running.job import Job
from scmsim.study.running.run import MOST_REPETITIONS, Run
from scmsim.study.storage.identity import digest_of_variable, versions


class EstimatorStudy:
    """Each estimator is called on the same `repetitions` samples of `n` rows, without the latents.

    It returns an estimate, or (estimate, low, high). If it has a parameter `rng`, that gets a
    seeded NumPy generator. Power is the share of intervals that leave out `null`.

    >>> from scmsim import SCM, Normal
    >>> world = SCM({"Y": Normal(3, 1)})
    >>> study = EstimatorStudy(world, {"mean": lambda rows: rows["Y"].mean()}, truth=3, n=100)
    >>> round(float(study.run().summary().loc["mean", "rmse"]), 1), study.rows(0).shape
    (0.1, (100, 1))
    """

    def __init__(
        self,
        world: SCM,
        estimators: Mapping[str, Callable[..., Any]],
        truth: float,
        n: int,
        repetitions: int = 1000,
        seed: int | None = 0,
        *,
        null: float = 0.0,
    ) -> None:
        if not isinstance(world, SCM):
            raise ScmsimError(f"An estimator study needs an SCM, not a {type(world).__name__}.")
        is_named = isinstance(estimators, Mapping) and all(
            isinstance(name, str) and callable(f) for name, f in estimators.items()
        )
        if not (is_named and estimators):
            raise ScmsimError("This needs named functions of the rows, such as {'ols': ols}.")
        for name, number in (("truth", truth), ("null", null)):
            if not (isinstance(number, Real) and math.isfinite(number)):
                raise ScmsimError(f"{name}= must be a number, not {number!r}.")
        self.world, self.estimators, self.truth, self.null = world, dict(estimators), truth, null
        self.n, self.seed = whole_number(n, "n"), checked_seed(seed)
        self.repetitions = whole_number(repetitions, "repetitions", most=MOST_REPETITIONS)
        self.is_unseeded, self.shared_settings = seed is None, dict[str, Any]()
        require_room(self._sampling().columns.values(), self.n)

    def run(
        self,
        threads: int | None = None,
        executor: Executor | None = None,
        out: str | os.PathLike[str] | None = None,
        *,
        stderr: float | None = None,
        max_repetitions: int = 10**6,
        progress: bool = True,
    ) -> EstimatorResults:
        """As `Study.run`, with `stderr` as that of each bias. By default it uses one thread."""
        job = self._job({}, fingerprinted=out is not None)
        Run(threads, executor, out, stderr, max_repetitions, progress).finish([job])
        if job.record.error:
            raise ScmsimError(job.record.error)
        return EstimatorResults([(job.record, job.whole())])

    def rows(self, repetition: int) -> pd.DataFrame:
        """That repetition's sample, on which to try an estimator that failed."""
        return self._sampling().rows(self.seed, whole_number(repetition, "repetition", 0))

    def _sampling(self) -> "_Sampling":
        graph, nodes = self.world.graph, world_of(self.world).nodes
        observed = {name: nodes[name] for name, latent in graph.nodes(data="latent") if not latent}
        return _Sampling(observed, dict(self.estimators), self.n)

    def _job(self, parameters: Mapping[str, Any], fingerprinted: bool) -> Job:
        graph = self.world.graph
        record = Record(
            plain(parameters),
            plain(self.shared_settings),
            seed=self.seed,
            horizon=self.n,
            repetitions=self.repetitions,
            agents=list(self.estimators),
            parents={name: list(graph.pred[name]) for name in graph},
            latent=[name for name, latent in graph.nodes(data="latent") if latent],
            estimand={
                "truth": float(self.truth),
                "stderr": getattr(self.truth, "stderr", 0.0),
                "null": float(self.null),
            },
        )
        if fingerprinted:
            mechanisms = sorted(world_of(self.world).mechanisms.items())
            digests = {f"the variable {name!r}": digest_of_variable(m) for name, m in mechanisms}
            digests |= {
                f"the estimator {name!r}": python_digest(f) for name, f in self.estimators.items()
            }
            digests["the truth or the null"] = content_digest(
                [f"{x:.9g}" for x in (self.truth, self.null)]
            )
            digests["the list of latent variables"] = content_digest(sorted(record.latent))
            record.fingerprint = digests
            record.versions = versions()
        return Job(record, self._sampling())


@dataclass
class _Sampling(Game):
    columns: Mapping[str, Node]
    estimators: Mapping[str, Callable[..., Any]]
    n: int

    def rows(self, seed: int, repetition: int) -> pd.DataFrame:
        """Whole numbers are widened, as an estimator's arithmetic could overflow narrow ones."""
        rows = sample_frame(self.columns, stream_keys(seed, "world", [repetition]), 0, self.n, 1)
        narrow = {
            name: "Int64" if isinstance(kind, pd.api.extensions.ExtensionDtype) else np.int64
            for name, kind in rows.dtypes.items()
            if kind.kind == "i"
        }
        return rows.astype(narrow) if narrow else rows

    def played(
        self,
        seed: int,
        group: range,
        stop: threading.Event | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> EstimatesPart:
        found = np.full((len(self.estimators), len(group), 3), np.nan)
        failures = np.full(found.shape[:2], "", object)
        seeded = {name for name, function in self.estimators.items() if _takes_rng(function)}
        for place, repetition in enumerate(group):
            if stop and stop.is_set():
                break
            rows = self.rows(seed, repetition)
            for i, (name, function) in enumerate(self.estimators.items()):
                key = stream_keys(seed, f"estimator {name}", [repetition])
                given = {"rng": np.random.default_rng(key)} if name in seeded else {}
                try:
                    answer = function(rows.copy(), **given)
                except Exception as problem:
                    failures[i, place] = error_text(problem)[:500] or "An error."
                else:
                    found[i, place], failures[i, place] = _checked(name, answer)
            advance(self.n)
        return EstimatesPart(found, failures)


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
