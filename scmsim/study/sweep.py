"""A study for each combination of some parameters."""

import copy
import inspect
import itertools
import math
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

from scmsim.errors import ScmsimError, error_text, listing, name_list, require_known, warn
from scmsim.study.endings import COLUMNS
from scmsim.study.estimating.results import MEASURES, PEHE, EstimatorResults
from scmsim.study.estimating.study import EstimatorStudy
from scmsim.study.part import ESTIMATES
from scmsim.study.record import Record, label, plain
from scmsim.study.running.job import Job
from scmsim.study.running.run import Run
from scmsim.study.study import Study
from scmsim.study.sweep_results import SweepResults

MOST_CELLS = 10_000
_OF_ESTIMATORS = ("estimator", *ESTIMATES, *MEASURES, PEHE)


class Sweep:
    """Calls `make_study(**cell)` for each cell. Cells with the same seed meet the same noise.

    `grid` gives each parameter's values, for all their combinations, or is a list of cells.

    >>> from scmsim.agents import RDC
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> sweep = Sweep(lambda n: Study(bandit, {"rdc": RDC()}, n, 10), {"n": [9, 99]})
    >>> sweep.run().summary()["n"].tolist()
    [9, 99]
    """

    def __init__(
        self,
        make_study: Callable[..., Study | EstimatorStudy],
        grid: Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]],
    ) -> None:
        if not callable(make_study):
            raise ScmsimError(f"A sweep needs a function that returns a Study, not {make_study!r}.")
        self._make_study = make_study
        self.cells = _completed(make_study, _cells(grid))
        if taken := self.cells[0].keys() & COLUMNS:
            raise ScmsimError(f"The results have a column {min(taken)!r}. Rename that parameter.")
        seen = set()
        for cell in self.cells:
            if (key := tuple(plain(cell).values())) in seen:
                raise ScmsimError(
                    f"Two cells read {label(plain(cell))}. List each once. To sweep objects, "
                    "sweep their names, and look them up in the function."
                )
            seen.add(key)

    def run(
        self,
        threads: int | None = None,
        executor: Executor | None = None,
        out: str | os.PathLike[str] | None = None,
        *,
        stderr: float | Mapping[str, float] | None = None,
        max_repetitions: int = 10**6,
        progress: bool = True,
    ) -> Any:
        """As `Study.run`. A cell that fails is reported, and the others go on.

        It returns `SweepResults` or, for studies of estimators, `EstimatorResults`.
        """
        run = Run(threads, executor, out, stderr, max_repetitions, progress)
        jobs = self._jobs(fingerprinted=out is not None)
        unbuilt = [job for job in jobs if job.record.error]
        _report(unbuilt, len(jobs))
        if len(kinds := {bool(job.record.estimand) for job in jobs if job.game}) > 1:
            raise ScmsimError("A sweep's cells must all be a Study, or all an EstimatorStudy.")
        run.finish(jobs)
        failed = [job for job in jobs if job.record.error]
        if failed != unbuilt:
            _report(failed, len(jobs))
        cells = [(job.record, None if job.record.error else job.whole()) for job in jobs]
        if any(kinds):
            return EstimatorResults(cells)
        return SweepResults(cells, [job.bandit for job in jobs])

    def _jobs(self, fingerprinted: bool) -> list[Job]:
        """Each is frozen before the next is made, which might change what its agents read."""
        jobs, drawn_seed = [], None
        fixed = getattr(self._make_study, "keywords", {})
        for cell in self.cells:
            try:
                study = copy.copy(self._make_study(**cell))
                if not isinstance(study, Study | EstimatorStudy):
                    raise ScmsimError(f"The function must return a Study, not {study!r}.")
                measures = study.measures or () if isinstance(study, Study) else _OF_ESTIMATORS
                if both := cell.keys() & set(measures):
                    name = min(both)
                    raise ScmsimError(f"{name!r} is both a parameter and a measure. Rename one.")
                if study.is_unseeded:
                    drawn_seed = study.seed = study.seed if drawn_seed is None else drawn_seed
                settings = {**fixed, **study.shared_settings}
                study.shared_settings = {k: v for k, v in settings.items() if k not in cell}
                jobs.append(study._job(cell, fingerprinted))
            except Exception as problem:
                jobs.append(Job(Record(plain(cell), error=error_text(problem)), None))
        return jobs


def _report(failed: list[Job], count: int) -> None:
    if failed:
        first = f"At {failed[0].record.label}: {failed[0].record.error}"
        if len(failed) == count:
            raise ScmsimError(f"Every cell failed. {first}")
        warn(f"{len(failed)} of {count} cells failed, and are listed under failures. {first}")


def _cells(grid: Any) -> list[dict[str, Any]]:
    if isinstance(grid, Mapping):
        for name, values in grid.items():
            if isinstance(values, str | set | Mapping) or not isinstance(values, Iterable):
                raise ScmsimError(f"The grid needs a list of values for {name!r}, not {values!r}.")
        axes = [list(itertools.islice(values, MOST_CELLS + 1)) for values in grid.values()]
        if empty := [name for name, values in zip(grid, axes, strict=True) if not values]:
            raise ScmsimError(f"The grid has no value for {empty[0]!r}.")
        count = math.prod(map(len, axes))
        cells: Any = (dict(zip(grid, values, strict=True)) for values in itertools.product(*axes))
    else:
        cells = list(itertools.islice(grid, MOST_CELLS + 1)) if isinstance(grid, Iterable) else []
        count = len(cells)
    if count > MOST_CELLS:
        raise ScmsimError(f"A sweep has at most {MOST_CELLS:,} cells. Use fewer values.")
    cells = list(cells)
    if not all(isinstance(cell, Mapping) for cell in cells) or not any(cells):
        raise ScmsimError("grid= is {'noise': [0, 0.1]}, or a list of cells such as {'noise': 0}.")
    return cells  # type: ignore[no-any-return]


def _completed(make_study: Callable[..., Any], cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A parameter that only some cells give has its default in the others."""
    parameters = inspect.signature(make_study).parameters
    names = name_list(dict.fromkeys(name for cell in cells for name in cell), "A grid's parameters")
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    if all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
        for name in names:
            require_known(name, named, "parameter")
    defaults = {name: p.default for name, p in named.items() if p.default is not p.empty}
    for cell in cells:
        if lacking := [n for n in dict.fromkeys([*names, *named]) if n not in defaults | cell]:
            raise ScmsimError(f"The cell {label(cell)} needs a value for {listing(lacking)}.")
    return [{name: (defaults | cell)[name] for name in names} for cell in cells]
