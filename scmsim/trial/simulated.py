"""Whole trials from a bandit's world, randomised simply, within strata, or by cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scmsim.bandit import nodes_of
from scmsim.data.covariates import joint_codes
from scmsim.data.trial import Covariate, Design, Outcomes, Trial
from scmsim.engine.nodes import Node, Noise, ancestors, cell_count
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program, evaluate
from scmsim.errors import ScmsimError, listing, require_known, whole_number
from scmsim.model.domain import Array
from scmsim.trial.design import HIRCT

FEWEST_CLUSTERS_AN_ARM = 2


@dataclass(frozen=True)
class Enrolment:
    """Patients before randomisation. `arm` is what simple randomisation gives them."""

    rewards: Array  # [arm, patient]
    arm: Array
    intents: Array
    covariates: dict[str, Covariate]
    stratum: Array | None
    cluster: Array | None


class Simulation:
    """`cluster` names what a cluster's patients share, which each of `clusters` draws once.

    Without that number, each combination of those variables' values is a cluster.
    """

    def __init__(
        self, design: HIRCT, strata: Sequence[str], cluster: Sequence[str], clusters: int | None
    ) -> None:
        self._design, self._bandit = design, nodes_of(design.bandit)
        self._strata = self._baseline(strata, "strata", finite=True)
        self._shared = self._baseline(cluster, "cluster", finite=clusters is None)
        least = FEWEST_CLUSTERS_AN_ARM * len(design._shares)
        self._count = (
            clusters if clusters is None else whole_number(clusters, "clusters", least, design.n)
        )
        if clusters is not None and not cluster:
            raise ScmsimError("Say with cluster= which variables a cluster's patients share.")
        own = set(ancestors(self._shared))
        if cluster and not own.issuperset(self._strata):
            raise ScmsimError(
                f"Whole clusters are randomised, so cluster= must also list {listing(strata)}."
            )
        if cluster and clusters is None and cell_count(self._shared) < least:
            raise ScmsimError(
                f"{listing(cluster)} has fewer than {least} values, which is two clusters an arm. "
                "Give the number of clusters as clusters=."
            )
        self._noise = [
            n for n in ancestors(self._shared) if isinstance(n.operation, Noise) and clusters
        ]

    def cohorts(self, trials: int, seed: int) -> Iterator[Enrolment]:
        bandit, n, arm = self._bandit, self._design.n, self._design._arm
        rewards, named = bandit.outcome.rewards, [*self._strata, *self._shared]
        outputs = [*rewards, *bandit.intents, arm, *bandit.context, *named]
        block = Block(Program(outputs, self._noise, capacity=n))
        for key in stream_keys(seed, "trial", range(trials)).reshape(-1, 1):
            cluster = None if self._count is None else np.arange(n) % self._count
            drawn = evaluate(self._noise, key, self._count) if self._count else []
            block.run(
                key, 0, n, {node: c[cluster] for node, c in zip(self._noise, drawn, strict=True)}
            )
            if self._shared and cluster is None:
                cluster = joint_codes([block[node] for node in self._shared])
            yield Enrolment(
                block.matrix(rewards, np.float64),
                block[arm],
                np.array([block[node] for node in bandit.intents], np.int16).reshape(-1, n).T,
                {
                    v.name: Covariate(
                        block[v].astype(float), v.domain.kind == "label", v.domain.values
                    )
                    for v in bandit.context
                },
                joint_codes([block[node] for node in self._strata]) if self._strata else None,
                cluster,
            )

    def trial(self, cohort: Enrolment, size: int, generator: np.random.Generator) -> Trial | None:
        """Of the first patients. None if no stratum has every arm."""
        arms, rows = len(self._design._shares), np.arange(size)
        stratum, cluster = (c if c is None else c[:size] for c in (cohort.stratum, cohort.cluster))
        arm, design = cohort.arm[:size], Design()
        if stratum is not None or cluster is not None:
            arm = self._in_blocks(
                np.zeros(size, int) if stratum is None else stratum,
                rows if cluster is None else cluster,
                generator,
            )
            if stratum is not None:
                counts = np.bincount(
                    stratum * arms + arm, minlength=(stratum.max() + 1) * arms
                ).reshape(-1, arms)
                rows = rows[counts.min(axis=1)[stratum] > 0]
                if not len(rows):
                    return None
                chances = (counts / counts.sum(axis=1, keepdims=True))[stratum[rows]]
                design = Design(
                    joint_codes([stratum[rows]]),
                    chance=chances[np.arange(len(rows)), arm[rows]],
                    chances=chances,
                )
            if cluster is not None:
                design = replace(design, cluster=joint_codes([cluster[rows]]))
        outcomes = Outcomes(cohort.rewards[arm[rows], rows], self._bandit.outcome.binary, 1.0, "")
        covariates = {
            name: replace(c, values=c.values[rows]) for name, c in cohort.covariates.items()
        }
        named = (
            list(self._bandit.arms.values),
            arm[rows],
            outcomes,
            covariates,
            tuple(self._bandit.actors),
        )
        return Trial(*named, cohort.intents[rows], design=design)

    def _in_blocks(self, stratum: Array, unit: Array, generator: np.random.Generator) -> Array:
        """Each stratum's units get the arms in their shares, as nearly as whole numbers allow."""
        _, first, unit = np.unique(unit, return_index=True, return_inverse=True)
        own = stratum[first]
        order, sizes = np.lexsort([generator.random(len(own)), own]), np.bincount(own)
        rank = np.argsort(order) - (np.cumsum(sizes) - sizes)[own]
        place = (rank + generator.random(len(sizes))[own]) / sizes[own]
        return np.searchsorted(np.cumsum(self._design._shares)[:-1], place, "right")[unit]

    def _baseline(self, names: Sequence[str], role: str, finite: bool) -> list[Node]:
        bandit, nodes = self._design.bandit, self._bandit.world.nodes
        for name in names:
            require_known(name, nodes, "variable")
            if nodes[str(bandit.treatment)] in ancestors([nodes[name]]):
                raise ScmsimError(f"{name!r} follows the treatment, so it cannot be in {role}=.")
            if finite and not nodes[name].domain.finite:
                remedy = (
                    "Group its values." if role == "strata" else "Give their number as clusters=."
                )
                raise ScmsimError(
                    f"{role}= needs finite variables, and {name!r} is not one. {remedy}"
                )
        return [nodes[name] for name in names]
