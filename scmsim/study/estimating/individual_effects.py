"""Each patient's effect as an estimand."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from scmsim.bandit import Bandit, nodes_of
from scmsim.engine.nodes import Apply, Node
from scmsim.engine.sampling import sample_frame
from scmsim.equations.world import Worlds
from scmsim.errors import ScmsimError, whole_number
from scmsim.inference.estimands import two_arms
from scmsim.model.domain import REAL, Array
from scmsim.model.graph import observed
from scmsim.scm import SCM, world_of

#: Fresh patients come long after the sample's, and have the same draw of a `Shared` variable.
_FIRST_FRESH = 2**40


class IndividualEffects:
    """A `truth` that scores a model by PEHE: its effects' mean squared error on new patients.

    The estimator returns a function, or an object with a method `effect`. That is given the
    observed columns that the treatment does not affect. A patient's true effect is that on their
    mean outcome, given all its other causes. `arms` is (treated, control), and `good` a label.

    >>> from scmsim import Bernoulli, EstimatorStudy, Normal
    >>> world = SCM({"C": Normal(0, 1), "X": Bernoulli(0.5), "Y": Normal(lambda X, C: X * C, 1)})
    >>> models = {"no effect": lambda rows: lambda patients: 0}
    >>> study = EstimatorStudy(world, models, IndividualEffects("X", "Y"), n=10, repetitions=20)
    >>> round(float(study.run().summary().loc["no effect", "pehe"]), 1)
    1.0
    """

    def __init__(
        self,
        treatment: str,
        outcome: str,
        *,
        patients: int = 2000,
        arms: Sequence[Any] | None = None,
        good: Any = None,
    ) -> None:
        self.treatment, self.outcome, self.arms, self.good = treatment, outcome, arms, good
        self.patients = whole_number(patients, "patients", most=10**7)


class FreshPatients:
    def __init__(self, estimand: IndividualEffects, world: SCM) -> None:
        treatment, outcome, self._count = estimand.treatment, estimand.outcome, estimand.patients
        if clocks := world_of(world).clocks:
            raise ScmsimError(
                f"Fresh patients have no time on the clock {clocks[0]!r}, so individual effects "
                "cannot be scored. Fix it with do(), or draw it from a distribution."
            )
        treated, control = two_arms(Worlds(world_of(world)), treatment, estimand.arms)
        roles: dict[str, Any] = {"arms": [control, treated], "good": estimand.good}
        bandit = nodes_of(Bandit(world, treatment=treatment, outcome=outcome, **roles))
        later = {treatment, outcome, *nx.descendants(world.graph, treatment)}
        names = [name for name in observed(world.graph) if name not in later]
        self._columns: dict[Any, Node] = dict(zip(names, bandit.named(names), strict=True))
        sign, self._outcome = bandit.outcome.sign, outcome

        def difference(out: Array, means: Array) -> None:
            out[:] = sign * (means[:, 1] - means[:, 0])

        self._columns[outcome] = Node(outcome, REAL, Apply(difference), (bandit.means.node,))

    def drawn(self, keys: Array) -> tuple[pd.DataFrame, Array]:
        """Their features, and their true effects."""
        patients = sample_frame(self._columns, keys, _FIRST_FRESH, self._count, 1)
        effects = np.asarray(patients.pop(self._outcome))
        return patients.reset_index(drop=True), effects
