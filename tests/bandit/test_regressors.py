"""LinearThompson regresses on every number of its context."""

import numpy as np
import pytest

from scmsim import SCM, Bandit, Bernoulli, Categorical, Linear, Normal, ScmsimError, Study, many
from scmsim.agents import RDC, LinearThompson, Thompson

WEIGHTS = {f"b{i + 1}": weight for i, weight in enumerate(np.linspace(-1, 1, 8))}
WORLD = SCM(
    {
        **many("b", 8, Bernoulli(0.5)),
        **{f"blurred_{b}": Normal(Linear({b: 1}), 1e-6) for b in WEIGHTS},
        **many("label", 8, Categorical([0.5, 0.5], labels=["no", "yes"])),
        "c": Normal(0, 1),
        "P": Bernoulli(0.5),
        "A": Bernoulli(0.5),
        "s": Linear(WEIGHTS | {"c": 0.3}),
        "Y": Normal(lambda s, A: A * s, 0.5),
    },
    latent=["s"],
)


def regret(agent, context):
    bandit = Bandit(WORLD, treatment="A", outcome="Y", context=[*context, "c"], intents=["P"])
    return Study(bandit, {"a": agent, "b": Thompson(context=[])}, 1000, 50).run().regret["a"]


@pytest.mark.parametrize("agent", [LinearThompson(), RDC(explore=LinearThompson())])
def test_indicators_serve_as_well_as_the_same_numbers_blurred(agent):
    exact, blurred = regret(agent, WEIGHTS), regret(agent, [f"blurred_{b}" for b in WEIGHTS])
    assert abs(exact.mean() - blurred.mean()) < 4 * np.hypot(exact.sem(), blurred.sem())
    assert exact.mean() < 60


def test_more_regressions_than_the_horizon_can_fit_are_refused():
    with pytest.raises(ScmsimError, match=r"256 combinations.*indicators"):
        regret(LinearThompson(), [f"label{i}" for i in range(1, 9)])
