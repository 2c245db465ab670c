"""Power against the number of patients and of actors, by simulating whole trials."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scmsim.bandit import Bandit, nodes_of
from scmsim.compiler.kernel import compiled
from scmsim.data.trial import Covariate, Outcomes, Trial
from scmsim.engine.noise import checked_seed, stream_keys
from scmsim.engine.program import Block, Program
from scmsim.errors import ScmsimError, whole_number
from scmsim.intents.classes import Grouping
from scmsim.intents.clustering import learn_classes
from scmsim.io.progress import progress_bar
from scmsim.model.domain import Array
from scmsim.trial.analysis.analyze import FEWEST_PATIENTS
from scmsim.trial.analysis.confounding import confounding_test
from scmsim.trial.analysis.policy import HeldOut
from scmsim.trial.design import HIRCT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PATIENTS = 10**6
_MEASURES = ("confounding", "gain", "classes")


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
    seed: int | None = 0,
    progress: bool = True,
) -> Power:
    """How often `analyze` finds confounding, shows a gain, and gets the classes right.

    Each of the `repetitions` is a trial, with a panel of so many of the bandit's `actors`, by
    default all of them. The test is adjusted for the bandit's context.

    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> len(power(bandit, [50, 200], [1], repetitions=5).table)
    2
    """
    sizes = _counts(patients, "patients", FEWEST_PATIENTS, MOST_PATIENTS)
    design, known = HIRCT(bandit, sizes[-1], allocation=allocation), len(bandit.intents)
    if not known:
        raise ScmsimError("Planning an HI-RCT needs actors. Give the bandit intents=.")
    what = f"actors, who are drawn from the scenario's {known},"
    panels = _counts(known if actors is None else actors, what, 1, known)
    trials, seed = whole_number(repetitions, "repetitions", 2, 10**6), checked_seed(seed)
    if not 1e-4 <= alpha < 1:
        raise ScmsimError(f"alpha must be at least 0.0001 and below 1, not {alpha!r}.")
    truth = {name: label for label, names in enumerate(bandit.classes) for name in names}
    grid, generator = list(itertools.product(sizes, panels)), np.random.default_rng(seed)
    hits = np.zeros((len(grid), len(_MEASURES)))
    with progress_bar(trials, progress) as advance:
        for whole in _simulated(design, trials, seed):
            order, own_seed = generator.permutation(known), int(generator.integers(2**63))
            for row, (size, panel) in zip(hits, grid, strict=True):
                row += _findings(_part(whole, size, np.sort(order[:panel])), truth, alpha, own_seed)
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


def _simulated(design: HIRCT, trials: int, seed: int) -> Iterator[Trial]:
    bandit, n = nodes_of(design.bandit), design.n
    rewards, context = bandit.outcome.rewards, bandit.context
    block = Block(Program([*rewards, *bandit.intents, design._arm, *context], capacity=n))
    for key in stream_keys(seed, "trial", range(trials)).reshape(-1, 1):
        block.run(key, 0, n)
        arm = block[design._arm]
        values = block.matrix(rewards, np.float64)[arm, np.arange(n)]
        outcomes = Outcomes(values, bandit.outcome.binary, 1.0, "")
        intents = np.array([block[node] for node in bandit.intents], np.int16).T
        covariates = {
            node.name: Covariate(block[node].astype(float), node.domain.kind == "label")
            for node in context
        }
        yield Trial(
            list(bandit.arms.values), arm, outcomes, covariates, tuple(bandit.actors), intents
        )


def _part(trial: Trial, size: int, panel: Array) -> Trial:
    return Trial(
        trial.arms,
        trial.arm[:size],
        replace(trial.outcomes, values=trial.outcomes.values[:size]),
        {name: replace(c, values=c.values[:size]) for name, c in trial.covariates.items()},
        tuple(trial.actors[actor] for actor in panel),
        trial.intents[:size, panel],
    )


def _findings(trial: Trial, truth: Mapping[str, int], alpha: float, seed: int) -> list[bool]:
    grouping = Grouping(trial.intents, len(trial.arms), learn=compiled(learn_classes))
    test = confounding_test(trial, grouping, seed, permutations=round(20 / alpha) - 1)
    gain, _ = HeldOut(trial, grouping.groups[0], seed).gain()
    true_labels = pd.factorize(np.array([truth[actor] for actor in trial.actors]))[0]
    return [test.p_value <= alpha, gain.low > 0, bool((true_labels == grouping.labels).all())]
