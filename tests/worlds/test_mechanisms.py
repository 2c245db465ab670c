"""Each further mechanism against SciPy: its draws, its noise across worlds, and as evidence."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_estimates, assert_mean
from pytest import approx
from scipy import special, stats

from scmsim import (
    SCM,
    Bandit,
    Bernoulli,
    Between,
    Categorical,
    Exponential,
    Linear,
    Logistic,
    Missing,
    NegativeBinomial,
    Normal,
    Poisson,
    ScmsimError,
    StudentT,
    Study,
    Table,
    Truncated,
    Under,
    Uniform,
    Weibull,
    agents,
    correlated,
    many,
)


def truncated_poisson(rate, low, high):
    counts = np.arange(low, high + 1)
    logs = stats.poisson.logpmf(counts, rate)
    return stats.rv_discrete(values=(counts, special.softmax(logs)))()


#: A declaration that reads X, and SciPy's distribution at each X.
LAWS = {
    "t": (StudentT(3, lambda X: 2 * X, 1.5), lambda x: stats.t(3, 2 * x, 1.5)),
    "Weibull": (Weibull(lambda X: 0.8 + X, 4), lambda x: stats.weibull_min(0.8 + x, scale=4)),
    "negative binomial": (
        NegativeBinomial(lambda X: 3 + 4 * X, 0.5),
        lambda x: stats.nbinom(2, 2 / (5 + 4 * x)),
    ),
    "half normal": (
        Truncated(Normal(lambda X: X, 2), low=0),
        lambda x: stats.truncnorm(-x / 2, np.inf, x, 2),
    ),
    "a far tail": (
        Truncated(Normal(lambda X: X / 9, 1), 9, 11),
        lambda x: stats.truncnorm(9 - x / 9, 11 - x / 9, x / 9),
    ),
    "a moving end": (
        Truncated(Exponential(1), high=lambda X: 2 + X),
        lambda x: stats.truncexpon(2 + x),
    ),
    "no zeros": (
        Truncated(Poisson(lambda X: 1 + X), low=1),
        lambda x: truncated_poisson(1 + x, 1, 60),
    ),
    "a count's tail": (
        Truncated(Poisson(lambda X: 1 + X), 30, 50),
        lambda x: truncated_poisson(1 + x, 30, 50),
    ),
    "SciPy's": (stats.laplace(lambda X: X, 2), lambda x: stats.laplace(x, 2)),
    "SciPy's count": (stats.geom(lambda X: 0.2 + 0.3 * X), lambda x: stats.geom(0.2 + 0.3 * x)),
    "SciPy's, truncated": (
        Truncated(stats.expon(scale=2), low=lambda X: X / 2),
        lambda x: stats.expon(x / 2, 2),
    ),
}
EACH = pytest.mark.parametrize(("declaration", "law"), LAWS.values(), ids=LAWS)


def is_count(law):
    return hasattr(law(0).dist, "pmf")


@EACH
@pytest.mark.parametrize("parent", [Bernoulli(0.5), Uniform(0, 1)], ids=["finite", "real"])
def test_each_is_scipys_quantile_of_one_noise(declaration, law, parent):
    noise = SCM({"Y": Uniform(0, 1)}).sample(2000, 0)["Y"]
    world = SCM({"X": parent, "Y": declaration})
    rows = world.sample(2000, 0, counterfactuals={x: Under("Y", X=x) for x in (0, 1)})
    for x in (0, 1):
        assert rows[x].tolist() == approx(law(x).ppf(noise).tolist(), rel=1e-7)
    assert rows["Y"][:20].tolist() == approx(
        [law(x).ppf(v) for x, v in zip(rows["X"][:20], noise, strict=False)]
    )


@EACH
def test_means_and_tails(declaration, law):
    world, cut = SCM({"X": Bernoulli(1), "Y": declaration}), law(1).ppf(0.9)
    mean, tail = (
        world.expectation("Y", n=20_000),
        world.probability({"Y": Between(high=cut)}, n=20_000),
    )
    assert mean == approx(law(1).mean(), rel=1e-8, abs=SIGMAS * mean.stderr)
    assert tail == approx(law(1).cdf(cut))


@EACH
@pytest.mark.parametrize("seen", ["Y", "Z"])
def test_each_is_evidence_directly_and_through_a_function(declaration, law, seen):
    world, y = (
        SCM({"X": Bernoulli(0.3), "Y": declaration, "Z": lambda Y: 2 * Y + 1}),
        law(1).ppf(0.6),
    )
    zero, one = (law(x).pmf(y) if is_count(law) else law(x).pdf(y) for x in (0, 1))
    value = y if seen == "Y" else 2 * y + 1
    found = world.expectation("X", given={seen: value}, n=20_000)
    assert found == approx(0.3 * one / (0.3 * one + 0.7 * zero), abs=SIGMAS * found.stderr + 1e-9)
    other = world.counterfactual(pd.DataFrame({"X": [1], seen: [value]}), do={"X": 0})["Y"][0]
    low, high = law(0).ppf(law(1).cdf([y - is_count(law), y]).clip(1e-12))
    assert low - 1e-6 <= other <= high + 1e-6


def test_censored_survival_times_as_evidence():
    world = SCM(
        {
            "T": Weibull(1.5, 10),
            "C": Truncated(Normal(8, 4), low=0),
            "Y": lambda T, C: min(T, C),
            "died": lambda T, C: T < C,
        }
    )
    truth = stats.weibull_min(1.5, scale=10).expect(lb=6, conditional=True)
    assert_estimates(world.expectation("T", given={"Y": 6.0, "died": 0}, n=50_000), truth)


def test_any_frozen_distribution():
    histogram = stats.rv_histogram(([1, 3], [0, 1, 2]), density=True)
    listed = stats.rv_discrete(values=([0.5, 2], [0.25, 0.75]))
    world = SCM(
        {
            "A": histogram,
            "B": listed,
            "C": stats.hypergeom(20, 7, 12),
            "D": stats.gamma(a=2, scale=3),
            "E": stats.norm,
        }
    )
    means = [world.expectation(name, method="exact") for name in "ABCDE"]
    assert means == approx([1.25, 1.625, 4.2, 6, 0])
    assert world.probability({"C": 3}, method="exact") == approx(stats.hypergeom.pmf(3, 20, 7, 12))
    assert_mean(world.do(E=stats.rayleigh(1)).sample(9000, 0)["E"], stats.rayleigh(1).mean())


def test_a_study_of_them_is_stored_and_sent_to_workers(tmp_path):
    def study(heights):
        noise = Truncated(stats.rv_histogram((heights, [0, 1, 2]), density=True), low=0.5)
        world = SCM({"X": Bernoulli(0.5), "E": noise, "Y": Weibull(2, Linear({"X": 1, "E": 1}))})
        return Study(Bandit(world, treatment="X", outcome="Y"), {"a": agents.Thompson()}, 50, 9)

    first = study([1, 3]).run(out=tmp_path / "a").regret
    with ThreadPoolExecutor(1) as pool:
        assert study([1, 3]).run(executor=pool).regret.equals(first)
    np.random.rand()  # SciPy's distributions hold this generator, which must not count.
    assert study([1, 3]).run(out=tmp_path / "a").regret.equals(first)
    with pytest.raises(ScmsimError, match="'E' differs"):
        study([1, 2]).run(out=tmp_path / "a")


def test_the_logistic_function_to_the_last_digits():
    rows = SCM({"X": StudentT(1, 0, 10), "P": Logistic({"X": 2}, -1)}).sample(20_000, 0)
    assert rows["P"].to_numpy() == approx(
        special.expit(2 * rows["X"] - 1), rel=1e-15 * 4, abs=1e-300
    )


def test_a_logistic_model_as_evidence():
    world = SCM(
        {"X": Normal(0, 1), "P": Logistic({"X": 2}, -1), "Y": Bernoulli(Logistic({"X": 2}, -1))}
    )
    moment = [stats.norm.expect(lambda x, k=k: x**k * special.expit(2 * x - 1)) for k in (0, 1)]
    assert_estimates(world.expectation("X", given={"Y": 1}), moment[1] / moment[0])
    assert world.expectation("X", given={"P": 0.5}, n=1000) == approx(0.5)


@pytest.mark.parametrize("prevalence", [1e-5, 0.3, 0.99])
def test_the_intercept_for_a_prevalence(prevalence):
    world = SCM({"age": Normal(60, 10), "sex": Bernoulli(0.5)})
    exact, found = (
        world.intercept_for({name: 0.1}, prevalence, n=50_000) for name in ("sex", "age")
    )
    assert (special.expit([exact, exact + 0.1]).mean(), exact.stderr) == (approx(prevalence), 0)
    low, high = (
        stats.norm(6, 1).expect(lambda x, s=s: special.expit(x + found + s * SIGMAS * found.stderr))
        for s in (-1, 1)
    )
    assert low < prevalence < high
    assert found.stderr < 0.01


def test_correlated_normals():
    matrix = np.array([[1, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 1]])
    normals = {"A": Normal(1, 2), "B": Normal(Linear({"X": 3}), 0.5), "C": Normal(0, 1)}
    world, covariance = (
        SCM({"X": 1, **correlated(normals, matrix)}),
        matrix * np.outer([2, 0.5, 1], [2, 0.5, 1]),
    )
    rows = world.sample(50_000, 0)
    assert list(rows) == ["X", "A", "B", "C"]
    centred = rows[["A", "B", "C"]].to_numpy() - [1, 3, 0]
    for i, j in zip(*np.triu_indices(3), strict=True):
        assert_mean(centred[:, i] * centred[:, j], covariance[i, j])
    expected = covariance[2, :2] @ np.linalg.solve(covariance[:2, :2], [1, -1])
    assert world.expectation("C", given={"A": 2, "B": 2}, method="exact") == approx(expected)
    assert world.do(A=9).sample(50_000, 0)["B"].equals(rows["B"])


@pytest.mark.parametrize("parent", [Categorical([0.5, 0.5]), Uniform(0, 1)])
def test_correlated_normals_whose_spread_varies(parent):
    rows = SCM(
        {"X": parent, **correlated({"A": Normal(0, lambda X: 1 + X), "B": Normal(0, 1)}, -0.7)}
    ).sample(20_000, 0)
    assert_mean(rows["A"] / (1 + rows["X"]) * rows["B"], -0.7)
    assert_mean((rows["A"] / (1 + rows["X"])) ** 2, 1)


DROPOUT = SCM(
    {
        "X": Bernoulli(0.5),
        "Y": Normal(lambda X: X, 1),
        "N": Poisson(2),
        "G": Categorical([0.5, 0.5], ["a", "b"]),
        "dropped": Bernoulli(lambda X: 0.1 + 0.4 * X),
        "y": Missing("Y", when="dropped"),
        "n": Missing("N", when=lambda Y: Y > 1),
        "g": Missing("G", when="dropped"),
        "twice": Missing("y", when=lambda N: N == 0),
    }
)


def test_a_missing_value_is_empty_in_a_sample():
    for rows in (DROPOUT.sample(500, 0), DROPOUT.sample(500, 0, given={"X": 1})):
        gone = rows["dropped"] == 1
        for name, whole, gaps in (
            ("y", "Y", gone),
            ("g", "G", gone),
            ("n", "N", rows["Y"] > 1),
            ("twice", "Y", gone | (rows["N"] == 0)),
        ):
            assert rows[name].isna().tolist() == gaps.tolist()
            assert rows[name][~gaps].tolist() == rows[whole][~gaps].tolist()
    assert not DROPOUT.do(dropped=0).sample(99, 0)["y"].isna().any()


def test_a_missing_value_in_queries():
    assert DROPOUT.probability({"y": None}) == approx(0.3)
    assert DROPOUT.expectation("X", given={"g": np.nan}) == approx(0.25 / 0.3)
    assert DROPOUT.expectation("y", given={"dropped": 0}) == approx(0.25 / 0.7)
    assert DROPOUT.expectation("y", do={"dropped": 0}) == approx(0.5)
    assert_estimates(DROPOUT.expectation("X", given={"y": 0.5}, n=20_000), 0.25 / 0.7)
    seen = pd.DataFrame({"X": [1, 1], "y": [2.0, None]})
    found = DROPOUT.counterfactual(seen, do={"X": 1})
    assert (found["dropped"].tolist(), found["y"].isna().tolist(), found["y"][0]) == (
        [0, 1],
        [False, True],
        approx(2),
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: DROPOUT.extend({"Z": lambda y: y + 1}),
            "'Z' reads 'y', which is missing where 'dropped'",
        ),
        (lambda: DROPOUT.extend({"Z": Normal(Linear({"n": 1}), 1)}), "'Z' reads 'n'"),
        (lambda: DROPOUT.extend({"Z": Table(["g"], np.eye(2))}), "'Z' reads 'g'"),
        (lambda: DROPOUT.extend({"Z": Missing("X", when="n")}), "'Z' reads 'n'"),
        (lambda: DROPOUT.do(X=Missing("X", when=lambda N: N > 1)), "reads 'X', which is missing"),
        (lambda: DROPOUT.expectation("y"), "needs 'y'.*given="),
        (lambda: DROPOUT.effect("X", "y"), "needs 'y'"),
        (lambda: DROPOUT.distribution("g"), "needs 'g'"),
        (lambda: DROPOUT.probability(lambda y: y > 0), "reads 'y'"),
        (lambda: Bandit(DROPOUT, treatment="X", outcome="y"), "cannot use 'y'"),
        (
            lambda: DROPOUT.counterfactual(pd.DataFrame({"dropped": [1], "y": [0.5]}), do={}),
            "contradicts",
        ),
        (lambda: DROPOUT.extend({"Z": Missing("X", when="N")}).sample(99, 0), "true or false"),
        (lambda: Missing("Y", when=0.1), "declare a variable"),
        (lambda: SCM({"X": StudentT(1)}).expectation("X"), "no mean"),
        (lambda: SCM({"X": stats.cauchy()}).expectation("X"), "no mean"),
        (lambda: SCM({"X": Weibull(0, 1)}), "'X'.*must be positive"),
        (lambda: SCM({"X": NegativeBinomial(1, 0)}), "use Poisson"),
        (lambda: SCM({"X": Truncated(Uniform(0, 1), low=2)}), "must hold some probability"),
        (lambda: SCM({"X": Truncated(Normal(0, 1), 1, 0)}), "must hold some probability"),
        (lambda: SCM({"X": Truncated(Bernoulli(0.5), low=1)}), "cannot truncate"),
        (lambda: SCM({"X": stats.gamma}), "not frozen"),
        (lambda: SCM({"X": stats.gamma(-1)}), "SciPy must accept"),
        (lambda: SCM({"X": stats.multivariate_normal([0, 0])}), "correlated"),
        (lambda: correlated(many("X", 3, Normal(0, 1)), -0.6), "positive definite"),
        (lambda: correlated(many("X", 2, Normal(0, 1)), [[4, 1], [1, 4]]), "ones on"),
        (
            lambda: SCM({"U": Normal(0, 1), "Y": Bernoulli(Linear({"U": 1}))}).sample(99, 0),
            r"'Y': Bernoulli\(-?\d",
        ),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ScmsimError, match=message):
        call()
