"""Power against the number of patients and of actors, by simulating whole trials."""

import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scmsim.bandit import Bandit
from scmsim.compiler.kernel import compiled
from scmsim.data.intervals import p_value_of
from scmsim.data.request import Names
from scmsim.data.scores import Scores
from scmsim.data.trial import Trial
from scmsim.engine.noise import checked_seed
from scmsim.errors import ScmsimError, name_list, whole_number
from scmsim.intents.classes import Grouping
from scmsim.intents.clustering import learn_classes
from scmsim.io.sections import Section, in_notebook
from scmsim.model.domain import Array
from scmsim.progress import progress_bar
from scmsim.trial.analysis.analyze import FEWEST_PATIENTS
from scmsim.trial.analysis.confounding import confounding_test
from scmsim.trial.analysis.policy import HeldOut
from scmsim.trial.design import HIRCT
from scmsim.trial.simulated import Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PATIENTS = 10**6
_MEASURES = ("confounding", "gain", "classes", "effect")


@dataclass(frozen=True, repr=False)
class Power:
    """`table` has a row for each size of trial and panel, with shares of the simulated trials."""

    table: pd.DataFrame
    alpha: float

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Each share against the number of patients."""
        from scmsim.io.figures import saved
        from scmsim.trial.power_picture import power_picture

        return saved(power_picture(self.table, self.alpha), path)

    def _repr_html_(self) -> str:
        return in_notebook([], [Section("Power", (), self.table.round(3), self.plot())])  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return str(self.table.to_string(index=False, float_format="{:.3f}".format))


def power(
    bandit: Bandit,
    patients: int | Iterable[int] = (100, 200, 500, 1000, 2000),
    actors: int | Iterable[int] | None = None,
    *,
    repetitions: int = 500,
    alpha: float = 0.05,
    allocation: Mapping[Any, float] | None = None,
    strata: Names = (),
    cluster: Names = (),
    clusters: int | None = None,
    seed: int | None = 0,
    progress: bool = True,
) -> Power:
    """How often `analyze` finds confounding, a gain, the right classes, and an effect of the arm.

    Each of the `repetitions` is a trial, with a panel of so many of the bandit's `actors`, by
    default all of them. The test is adjusted for the bandit's context. Arms are randomised
    within the values of `strata`. Whole clusters are randomised if `cluster` names the variables
    that their patients share: there are `clusters` of them, or else one for each value.

    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> len(power(bandit, [50, 200], [1], repetitions=5).table)
    2
    """
    sizes = _counts(patients, "patients", FEWEST_PATIENTS, MOST_PATIENTS)
    design, known = HIRCT(bandit, sizes[-1], allocation=allocation), len(bandit.intents)
    simulation = Simulation(
        design, name_list(strata, "strata"), name_list(cluster, "cluster"), clusters
    )
    what = f"actors, who are drawn from the scenario's {known},"
    panels = _counts(known if actors is None else actors, what, min(known, 1), known)
    trials, seed = whole_number(repetitions, "repetitions", 2, 10**6), checked_seed(seed)
    if not 1e-4 <= alpha < 1:
        raise ScmsimError(f"alpha must be at least 0.0001 and below 1, not {alpha!r}.")
    classes = bandit.classes if known else []
    truth = {name: label for label, names in enumerate(classes) for name in names}
    grid, generator = list(itertools.product(sizes, panels)), np.random.default_rng(seed)
    hits = np.zeros((len(grid), len(_MEASURES)))
    with progress_bar(trials, progress) as advance:
        for cohort in simulation.cohorts(trials, seed):
            order, own_seed = generator.permutation(known), int(generator.integers(2**63))
            for row, (size, panel) in zip(hits, grid, strict=True):
                trial = simulation.trial(cohort, size, np.random.default_rng([own_seed, size]))
                if trial is not None:
                    row[-1] += _shows_effect(trial, alpha)
                    part = _with_panel(trial, np.sort(order[:panel]))
                    row[:-1] += _findings(part, truth, alpha, own_seed) if known else np.nan
            advance(1)
    table = pd.DataFrame(grid, columns=["patients", "actors"])
    for name, share in zip(_MEASURES, hits.T / trials, strict=True):
        table[name], table[f"{name}_stderr"] = share, np.sqrt(share * (1 - share) / trials)
    return Power(table, alpha)


def _counts(given: int | Iterable[int], what: str, least: int, most: int) -> list[int]:
    counts = given if isinstance(given, Iterable) else [given]
    found = sorted({whole_number(count, what, least, most) for count in counts})
    if not found:
        raise ScmsimError(f"{what} needs at least one number.")
    return found


def _with_panel(trial: Trial, panel: Array) -> Trial:
    actors = tuple(trial.actors[actor] for actor in panel)
    return replace(trial, actors=actors, intents=trial.intents[:, panel])


def _shows_effect(trial: Trial, alpha: float) -> bool:
    """Whether some arm differs from the first, with Bonferroni's allowance for their number."""
    if not np.bincount(trial.arm, minlength=len(trial.arms)).all():
        return False
    means = Scores(trial, trial.outcomes.values).means()
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = means.against_first(np.ones_like(means.mean))
    p_values = p_value_of(means.mean - means.mean[:, :1], *errors)[0, 1:]
    return bool((p_values <= alpha / len(p_values)).any())


def _findings(trial: Trial, truth: Mapping[str, int], alpha: float, seed: int) -> list[bool]:
    grouping = Grouping(trial.intents, len(trial.arms), learn=compiled(learn_classes))
    test = confounding_test(trial, grouping, seed, permutations=round(20 / alpha) - 1)
    gain, _ = HeldOut(trial, grouping.groups[0], seed).gain()
    true_labels = pd.factorize(np.array([truth[actor] for actor in trial.actors]))[0]
    return [test.p_value <= alpha, gain.low > 0, bool((true_labels == grouping.labels).all())]
