"""A simulation study of estimators, on samples from a world whose truth is known."""

import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from scmsim.compiler.copies import Copier
from scmsim.compiler.fingerprint import content_digest, python_digest
from scmsim.engine.noise import checked_seed, stream_keys
from scmsim.engine.sampling import require_room
from scmsim.errors import ScmsimError, whole_number
from scmsim.scm import SCM, world_of
from scmsim.study.estimating.individual_effects import IndividualEffects
from scmsim.study.estimating.results import EstimatorResults
from scmsim.study.estimating.sampling import (
    ONLY,
    Sampling,
    asks_the_world,
    observed_nodes,
    rows_of,
    truths_of,
    with_its_draws,
)
from scmsim.study.record import Record, plain
from scmsim.study.running.job import Job
from scmsim.study.running.new_worlds import Maker
from scmsim.study.running.run import MOST_REPETITIONS, Run
from scmsim.study.storage.identity import digest_of_variable, versions


class EstimatorStudy:
    """Each estimator is called on the same `repetitions` samples of `n` rows, without the latents.

    It returns an estimate, or (estimate, low, high). If it has a parameter `rng`, that gets a
    seeded NumPy generator. Power is the share of intervals that leave out `null`.

    `world` may be a function of a generator, which makes one for each repetition. `truth` is a
    number, `IndividualEffects`, or a dictionary of these by estimand, in which case estimators
    return one too. It may also be a function of the world that returns any of them, and is given
    the world with that repetition's `Shared` draws.

    >>> from scmsim import SCM, Normal
    >>> world = SCM({"Y": Normal(3, 1)})
    >>> study = EstimatorStudy(world, {"mean": lambda rows: rows["Y"].mean()}, truth=3, n=100)
    >>> round(float(study.run().summary().loc["mean", "rmse"]), 1), study.rows(0).shape
    (0.1, (100, 1))
    """

    def __init__(
        self,
        world: SCM | Callable[[np.random.Generator], SCM],
        estimators: Mapping[str, Callable[..., Any]],
        truth: Any,
        n: int,
        repetitions: int = 1000,
        seed: int | None = 0,
        *,
        null: Any = 0.0,
    ) -> None:
        if not (isinstance(world, SCM) or callable(world)):
            raise ScmsimError(
                "An estimator study needs an SCM, or a function of rng that makes one, not a "
                f"{type(world).__name__}."
            )
        is_named = isinstance(estimators, Mapping) and all(
            isinstance(name, str) and callable(f) for name, f in estimators.items()
        )
        if not (is_named and estimators):
            raise ScmsimError("This needs named functions of the rows, such as {'ols': ols}.")
        if not (isinstance(null, Real) and math.isfinite(null)):
            raise ScmsimError(f"null= must be a number, not {null!r}.")
        self.world: Any = world
        self.estimators, self.truth, self.null = dict(estimators), truth, null
        self.n, self.seed = whole_number(n, "n"), checked_seed(seed)
        self.repetitions = whole_number(repetitions, "repetitions", most=MOST_REPETITIONS)
        self.is_unseeded, self.shared_settings = seed is None, dict[str, Any]()
        self._sampling()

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
        number = whole_number(repetition, "repetition", 0)
        return rows_of(self.world_of(number), stream_keys(self.seed, "world", [number]), self.n)

    def world_of(self, repetition: int) -> SCM:
        """The study's world, or the one that its function makes for that repetition."""
        if isinstance(self.world, SCM):
            return self.world
        return Maker(self.world, SCM).made(self.seed, whole_number(repetition, "repetition", 0))

    def _sampling(self) -> Sampling:
        world = self.world_of(0)
        require_room(observed_nodes(world).values(), self.n)
        drawn, is_one = with_its_draws(world, self.seed, 0), isinstance(self.world, SCM)
        first = truths_of(self.truth, drawn, None if is_one else 0)
        if is_one:
            anew = (
                (None, Copier(self.truth)())
                if drawn is not world and asks_the_world(self.truth)
                else None
            )
            return Sampling(world, first, anew, dict(self.estimators), self.n)
        # A sweep's next cell may change what the functions read.
        function, truth = Copier((self.world, self.truth))()
        maker = Maker(function, SCM)
        maker.require_repeatable(self.seed, _digests)
        return Sampling(world, first, (maker, truth), dict(self.estimators), self.n)

    def _job(self, parameters: Mapping[str, Any], fingerprinted: bool) -> Job:
        game = self._sampling()
        graph, truth = game.world.graph, game.truths[ONLY] if game.has_one_truth else 0.0
        record = Record(
            plain(parameters),
            plain(self.shared_settings),
            seed=self.seed,
            horizon=self.n,
            repetitions=self.repetitions,
            agents=[name if key == ONLY else f"{name}: {key}" for name, key in game.pairs],
            parents={name: list(graph.pred[name]) for name in graph},
            latent=[name for name, latent in graph.nodes(data="latent") if latent],
            estimand={
                "truth": float(truth),
                "stderr": getattr(truth, "stderr", 0.0),
                "null": float(self.null),
            },
            has_new_worlds=game.anew is not None,
        )
        if not game.has_one_truth:
            scored = {key: isinstance(t, IndividualEffects) for key, t in game.truths.items()}
            record.estimands = [[name, key, scored[key]] for name, key in game.pairs]
        if fingerprinted:
            digests = _digests(game.world) | {
                f"the estimator {name!r}": python_digest(f) for name, f in self.estimators.items()
            }
            digests["the truth or the null"] = content_digest(
                [*map(_in_words, game.truths.values()), f"{self.null:.9g}"]
            )
            digests["the list of latent variables"] = content_digest(sorted(record.latent))
            if not isinstance(self.world, SCM):
                digests |= Maker(self.world, SCM).fingerprint()
            if game.anew:
                digests["the function that gives the truth"] = python_digest(self.truth)
            if not game.has_one_truth:
                digests["the list of estimands"] = content_digest(list(game.truths))
            record.fingerprint, record.versions = digests, versions()
        return Job(record, game)


def _digests(world: SCM) -> dict[str, str]:
    mechanisms = sorted(world_of(world).mechanisms.items())
    return {f"the variable {name!r}": digest_of_variable(each) for name, each in mechanisms}


def _in_words(truth: Any) -> str:
    return repr(vars(truth)) if isinstance(truth, IndividualEffects) else f"{truth:.9g}"
