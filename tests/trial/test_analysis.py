import itertools
import json

import made_up_trials as made_up
import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_mean
from scipy import stats

from scmsim import Bandit, ScmsimError
from scmsim.trial import analyze, power

NOISY = ([0.04] * 3, [0.04] * 3)


def trial(n=2000, seed=0, **world):
    return made_up.physicians(np.random.default_rng(seed), n, **world)[0]


def analysed(table, **settings):
    actors = [name for name in table if name[0] in "ab" and name[1].isdigit()]
    return analyze(table, treatment="X", outcome="Y", intents=actors, **settings)


def near(interval, truth):
    return abs(interval[0] - truth) <= SIGMAS * (interval[2] - interval[1]) / 3.92


def test_rates_and_their_intervals_are_scipys():
    table = trial(300)
    effects = analysed(table).effects
    assert effects["kind"].value_counts().to_dict() == {
        "experimental": 2, "observational": 4, "counterfactual": 4, "class": 8
    }  # fmt: skip
    for row in effects.itertuples():
        group = table[table["X"] == row.arm]
        if row.kind == "class":
            group = group[(group[["a0", "b0"]] == list(row.intent)).all(axis=1)]
        elif row.actor:
            group = group[group[row.actor] == row.intent]
            assert (row.kind == "observational") == (row.intent == row.arm)
        wilson = stats.binomtest(group["Y"].sum(), len(group)).proportion_ci(method="wilson")
        assert (row.n, row.mean, row.low, row.high) == pytest.approx(
            (len(group), group["Y"].mean(), *wilson)
        )


def test_a_difference_of_rates_is_newcombes():
    # Newcombe 1998, example (a), method 10: 56/70 against 48/80.
    outcomes = [1] * 48 + [0] * 32 + [1] * 56 + [0] * 14
    row = analysed(pd.DataFrame({"X": [0] * 80 + [1] * 70, "Y": outcomes, "a0": 0})).effects.iloc[1]
    assert [row["difference_low"], row["difference_high"]] == pytest.approx(
        [0.0524, 0.3339], abs=5e-5
    )


def test_a_difference_of_means_is_welchs():
    table = trial(60, spread=1, share=0.3)
    row = analysed(table).effects.iloc[1]
    treated, control = (table.loc[table["X"] == arm, "Y"] for arm in (1, 0))
    welch = stats.ttest_ind(treated, control, equal_var=False).confidence_interval()
    assert [row["difference_low"], row["difference_high"]] == pytest.approx(welch)


def test_the_policy_reaches_the_papers_value_under_unequal_allocation():
    policy = analysed(trial(40_000, share=0.2)).policy
    assert policy.table["arm"].tolist() == [1, 0, 0, 1]
    assert near(policy.value, 0.775)
    assert near(policy.gain, 0.075)
    assert near(policy.gains.loc["b0"].tolist()[1:], 0.775 - 0.675)


def test_lower_is_better_mirrors_higher():
    table = trial(spread=0.3)
    higher, lower = (
        analysed(table).policy,
        analysed(table.assign(Y=-table["Y"]), good="lower").policy,
    )
    assert lower.table.equals(higher.table)
    assert lower.gain == pytest.approx(higher.gain)
    assert lower.value == pytest.approx(
        (-higher.value.estimate, -higher.value.high, -higher.value.low)
    )


def test_a_policy_of_pure_noise_is_not_flattered():
    gains = []
    for seed in range(40):
        generator = np.random.default_rng(seed)
        columns = [*(f"a{i}" for i in range(5)), "X", "Y"]
        gains.append(
            analysed(
                pd.DataFrame(generator.integers(2, size=(300, 7)), columns=columns)
            ).policy.gain[0]
        )
    assert_mean(gains, 0)


def test_three_arms():
    generator = np.random.default_rng(0)
    need, arm = generator.integers(3, size=(2, 6000))
    intents, _ = made_up.panel(generator, [(need + 1) % 3], [[0.0] * 2], 3)
    table = intents.assign(X=arm, Y=generator.random(6000) < 0.3 + 0.3 * (arm == need))
    found = analysed(table)
    assert found.policy.table["arm"].tolist() == [2, 0, 1]
    assert near(found.policy.gain, 0.2)
    assert found.confounding.df == 6


def test_a_dense_table_gives_pearsons_test_within_arms():
    table, expected = trial(5000), 0
    for _, rows in table.groupby("X"):
        counts = pd.crosstab([rows["a0"], rows["b0"]], rows["Y"])
        expected += stats.chi2_contingency(counts).statistic * (len(rows) - 1) / len(rows)
    test = analysed(table).confounding
    assert (test.statistic, test.df, test.method) == (pytest.approx(expected), 6, "chi-squared")


def test_a_sparse_table_gives_the_exact_permutation_p_value():
    intents, outcomes = np.array([1, 1, 1, 0, 0, 0, 0, 0, 0]), np.array([1, 1, 1, 1, 0, 0, 0, 0, 0])
    table = pd.DataFrame(
        {"X": [0] * 9 + [1] * 3, "a0": [*intents, 0, 1, 0], "Y": [*outcomes, 1, 1, 1]}
    )
    gaps = [abs(intents[list(ones)].sum() - 4 / 3) for ones in itertools.combinations(range(9), 4)]
    exact = np.mean(np.array(gaps) >= 3 - 4 / 3 - 1e-9)
    assert abs(analysed(table).confounding.p_value - exact) <= SIGMAS * exact / np.sqrt(200)


@pytest.mark.parametrize("kind", ["stage", "threshold and step", "U-shaped", "score"])
def test_recorded_covariates_are_no_hidden_confounder(kind):
    p_values = []
    for seed in range(25):
        table, _, covariates = made_up.by_covariates(np.random.default_rng(seed), 1000, kind)
        p_values.append(analysed(table, covariates=covariates).confounding.p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 1e-4
    unadjusted = analysed(table)
    assert unadjusted.confounding.p_value < 0.001
    assert "No covariates were given" in " ".join(repr(unadjusted).split())


def test_a_hidden_cause_is_found_beside_a_recorded_one():
    table, _, covariates = made_up.by_covariates(np.random.default_rng(0), 2000, "threshold", 0.5)
    table.loc[::10, "age"] = np.nan
    assert analysed(table, covariates=covariates).confounding.p_value < 0.001


def test_physicians_who_treat_on_a_real_trials_risk_score(public_data):
    table = pd.read_csv(public_data / "trials/indo_rct.csv")
    table["dr"] = np.where(table["risk"] >= 3, "1_indomethacin", "0_placebo")
    settings = {"treatment": "rx", "outcome": "outcome", "intents": ["dr"], "good": "0_no"}
    plain, adjusted = analyze(table, **settings), analyze(table, **settings, covariates=["risk"])
    assert plain.effects["mean"][:2].tolist() == pytest.approx([1 - 52 / 307, 1 - 27 / 295])
    assert plain.confounding.p_value < 0.05
    assert (adjusted.confounding.p_value, adjusted.confounding.df) == (1, 0)
    assert "does not rule confounding out" in " ".join(repr(adjusted).split())


def test_an_actor_who_saw_the_arm_is_refused():
    table = trial()
    with pytest.raises(ScmsimError, match="'a1' predict the assigned arm"):
        analysed(table.assign(a1=table["X"]))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"a0": 7}, {}, "row 0, column 'a0': 7 is none of the arms 0, 1"),
        ({"a0": None}, {}, "'a0' has stated no intent"),
        ({}, {"covariates": ["Y"]}, "'Y' is named twice"),
        ({"id": list(map("p{}".format, range(2000)))}, {"covariates": ["id"]}, "2,000 different"),
        ({"id": 1}, {"patient": "id"}, "have one value of 'id'"),
        ({}, {"good": "alive"}, "never 'alive'"),
        ({}, {"tolerance": 2}, "tolerance must be"),
    ],
)
def test_mistakes(change, settings, message):
    with pytest.raises(ScmsimError, match=message):
        analysed(trial().assign(**change), **settings)


def test_the_command_and_its_report(command, tmp_path):
    table = trial(errors=NOISY).replace(
        {name: {0: "<b>$x_", 1: "=1+1"} for name in ["X", *trial(errors=NOISY)][:-2]}
    )
    table.loc[0, "Y"] = None
    table.to_csv("trial.csv", index=False)
    words = [
        "analyze",
        "trial.csv",
        "--treatment",
        "X",
        "--outcome",
        "Y",
        "--intents",
        "a0,a1,a2, b0,b1,b2",
    ]
    status, printed, errors = command(*words, "--json", "--report", "report.html")
    document, page = json.loads(printed), (tmp_path / "report.html").read_text()
    assert (status, document["rows"]) == (0, 1999)
    assert document["classes"] == [["a0", "a1", "a2"], ["b0", "b1", "b2"]]
    assert document["confounding"]["p_value"] < 0.001
    assert "Y = 1 is the good outcome" in errors
    assert "1 (no value for 'Y')" in errors
    assert "<h1>The intents change the best treatment." in page
    assert "<b>" not in page
    assert page.count("data:image/png") == page.count("src=") == 2
    assert command(*words, "--report", "trial.csv")[0] == 2


def test_power_has_the_papers_blind_spot(physicians):
    both, alone = (
        power(
            Bandit(physicians, treatment="X", outcome="Y", intents=actors), 350, repetitions=200
        ).table.iloc[0]
        for actors in (["P1", "P2"], ["P1"])
    )
    # A χ² with 6 df and the world's non-centrality, 350 × (0.005 + 0.02) / 2 / 0.21.
    expected = stats.ncx2.sf(stats.chi2.isf(0.05, 6), 6, 350 * 0.0125 / 0.21)
    assert abs(both["confounding"] - expected) <= SIGMAS * np.sqrt(expected * (1 - expected) / 200)
    assert abs(alone["confounding"] - 0.05) <= SIGMAS * np.sqrt(0.05 * 0.95 / 200)
    assert both["classes"] == 1


def test_the_power_command(command, tmp_path):
    words = [
        "power",
        "confounded-physicians",
        "--patients",
        "50,100",
        "--repetitions",
        "4",
        "--actors",
    ]
    status, printed, _ = command(*words, "2,6", "--json", "--out", "plan")
    assert (status, len(json.loads(printed)["power"])) == (0, 4)
    assert {path.name for path in (tmp_path / "plan").iterdir()} == {"power.csv", "power.png"}
    assert "at most 10" in command(*words, "11")[2]
