import numpy as np
import pytest
from scipy import stats

from scmsim import SCM, Agent, Bandit, Bernoulli, Categorical, Normal, ScmsimError, Study
from scmsim.agents import HIRDC, RDC, Committee, Oracle, Thompson
from scmsim.scenarios import confounded_physicians

WORLD = SCM(
    {
        "C": Normal(0, 1),
        "X": Categorical([0.5, 0.5], ["old", "new"]),
        "Y": Normal(lambda X, C: 10 + C * (X == "new"), 1),
    }
)
BANDIT = Bandit(WORLD, treatment="X", outcome="Y", context="C", intents="X", good="lower")


class Clerk(Agent):
    """Writes down when it hears of each unit, and what."""

    def state(self, problem):
        return {"now": np.zeros(1), "heard": np.full((problem.horizon, 6), np.nan)}

    @staticmethod
    def choose(state, seen, rng):
        state.now[0] += 1
        return int(state.now[0]) % 3 % 2, (seen.context, state.now.copy())

    @staticmethod
    def learn(state, seen, arm, memo, outcome):
        row = state.heard[int(memo[1][0]) - 1]
        row[0], row[1], row[2] = state.now[0], arm, outcome
        row[3], row[4], row[5] = seen.features[0], seen.intents[0], seen.context - memo[0]


@pytest.mark.parametrize(
    ("horizon", "delay", "batch"),
    [(50, 3, 1), (50, 0, 7), (50, 9, 4), (50, 99, 1), (300_000, 1234, 77)],
)
def test_each_outcome_arrives_when_due(horizon, delay, batch):
    study = Study(BANDIT, {"clerk": Clerk()}, horizon, 3, delay=delay, batch=batch)
    trace = study.trace(2)
    trials, heard = trace.trials, trace.state["heard"]
    due = -(-(trials.index + delay) // batch) * batch
    truth = [
        due,
        trials["X"] == "new",
        -trials["Y"],
        trials["C"],
        trials["X intended"] == "new",
        0 * due,
    ]
    expected = np.where(due <= horizon, np.array(truth, float), np.nan).T
    np.testing.assert_array_equal(heard, expected)
    on_time = Study(BANDIT, {"clerk": Clerk()}, horizon, 3).run()
    assert study.run().curves.equals(on_time.curves)
    assert trace.regret == on_time.regret.loc[2, "clerk"]


def test_a_batch_of_thompson_choices_is_binomial():
    world = SCM({"X": Bernoulli(0.5), "Y": lambda X: X})
    study = Study(Bandit(world, treatment="X", outcome="Y"), {"ts": Thompson()}, 8, 20_000, batch=4)
    # After k failures of arm 0 and 4 - k successes of arm 1, arm 0 wins a draw with this chance.
    k = np.arange(5)
    later = stats.binom.pmf(k, 4, 0.5) @ (1 / np.array([6, 15, 20, 15, 6]))
    row = study.run().summary().loc["ts"]
    assert abs(row["regret"] - (2 + 4 * later)) < 4.5 * row["stderr"]


def test_a_trace_is_the_stored_repetition():
    study = confounded_physicians.study()
    study = Study(study.bandit, study.agents, 3000, 100)
    results = study.run()
    for agent in study.agents:
        assert study.trace(93, agent).regret == results.regret.loc[93, agent]
    trace = study.trace(93, "HI-RDC-L")
    trials = trace.trials
    means = confounded_physicians.RECOVERY[:, trials["S"], trials["R"]]
    gaps = means.max(axis=0) - means[trials["X"], range(3000)]
    np.testing.assert_allclose(trials["regret"], gaps.cumsum())
    assert (trials["optimal"] == (gaps == 0)).all()
    assert (means.max(axis=0) - trials["Y"]).sum() == pytest.approx(
        results.realized_regret.loc[93, "HI-RDC-L"]
    )
    assert trace.classes == study.bandit.classes
    with pytest.raises(ScmsimError, match="HI-RDC-L"):
        study.trace(0)


@pytest.mark.parametrize(
    ("agent", "cells"),
    [
        (RDC("lenient1"), ["lenient1"]),
        (Oracle(), ["S", "R"]),
        (HIRDC(tolerance=0.1), ["stringent1", "lenient1"]),
    ],
)
def test_posteriors_are_the_trials_counts(agent, cells):
    trace = Study(confounded_physicians.bandit([0, 0], [0]), {"a": agent}, 500).trace(0)
    counts = trace.trials.groupby([*cells, "X"])["Y"].agg(["sum", "size"]).to_numpy().T
    beta = stats.beta(counts[0] + 1, counts[1] - counts[0] + 1)
    found = trace.posteriors.query("n > 0")
    assert list(found)[:-4] == cells
    np.testing.assert_allclose(found[["n", "mean", "sd"]].T, [counts[1], beta.mean(), beta.std()])


def test_posteriors_are_on_the_users_scale():
    trace = Study(BANDIT, {"ts": Thompson(bins=2)}, 400).trace(0)
    assert trace.classes is None
    for row in trace.posteriors.query("n > 1").itertuples():
        own = trace.trials[
            (trace.trials["X"] == row.arm) & trace.trials["C"].map(row.C.__contains__)
        ]
        assert (row.n, row.mean, row.sd) == pytest.approx(
            (len(own), own["Y"].mean(), own["Y"].sem())
        )
    assert trace.posteriors["n"].sum() == 400


def test_the_committee_has_classes():
    bandit = confounded_physicians.bandit([0, 0], [0])
    assert Study(bandit, {"c": Committee()}, 200).trace(0).classes == bandit.classes
