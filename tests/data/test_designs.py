"""The main effect of each design, against textbook analyses, published figures and known truths."""

import json

import design_worlds as worlds
import designs
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from checks import SIGMAS, assert_rate
from design_worlds import ROLES
from pytest import approx
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from scmsim import ScmsimError
from scmsim.attacks import audit
from scmsim.data.main_effect.contrasts import MainEffect

EXACT = {"rel": 1e-9}
SEARCHED = ROLES | {"good": "higher", "exclude": [], "errors": 0}


def made(design, seed=0, **sizes):
    return design(np.random.default_rng(seed), **sizes)


def main_effect(table, **options):
    return MainEffect(designs.read(table, options))


def by_arm(table, column="y"):
    return [table.loc[table["rx"] == arm, column] for arm in ("drug", "placebo")]


def assert_is_test(row, test, estimate):
    assert row.tolist() == approx([estimate, *test.confidence_interval(), test.pvalue], **EXACT)


@pytest.mark.parametrize("design", worlds.DESIGNS, ids=lambda design: design.__name__)
def test_an_audit_of_each_design(design):
    table, options, truth = made(design, seed=1)
    subgroups = [] if "entry" in options else ["age"]
    good = ([0, 2] if "censored" in options else 0) if "time" in options else "higher"
    found = audit(
        table,
        **ROLES,
        **options | {"good": options.get("good") or good},
        subgroups=subgroups,
        errors=0,
    )
    estimate, low, high = found.average_effect
    assert abs(estimate - truth) < SIGMAS * (high - low) / 3.92
    assert not found.doubts
    assert repr(found).startswith("On average, 'drug' gains")


@pytest.mark.long
@pytest.mark.parametrize("design", worlds.DESIGNS, ids=lambda design: design.__name__)
def test_intervals_cover(design):
    for _, hits in designs.covered(design, 1000).items():
        assert_rate(hits, at_least=0.94, at_most=0.965)


def test_a_simple_trial_gets_welchs_test():
    table = made(worlds.ordinary)[0]
    found, (drug, placebo) = main_effect(table), by_arm(table.dropna(subset="y"))
    test = stats.ttest_ind(drug, placebo, equal_var=False)
    assert_is_test(found.contrasts.loc["difference"], test, drug.mean() - placebo.mean())
    counts = table.groupby("rx")["y"].agg(["size", "count", "mean"]).loc[["placebo", "drug"]]
    assert found.arms[["randomised", "analysed", "mean"]].to_numpy() == approx(counts.to_numpy())
    assert found.arms["missing"].sum() == table["y"].isna().sum()


@pytest.mark.parametrize(("design", "unit"), [(worlds.clusters, "clinic"), (worlds.repeated, "id")])
def test_clusters_and_patients_get_the_test_of_their_means(design, unit):
    table, options, _ = made(design)
    drug, placebo = by_arm(table.groupby([unit, "rx"], as_index=False)["y"].mean())
    # Bell and McCaffrey's degrees of freedom for equal clusters are Student's.
    test = stats.ttest_ind(drug, placebo, equal_var=unit == "clinic")
    found = main_effect(table, **options)
    assert_is_test(found.contrasts.loc["difference"], test, drug.mean() - placebo.mean())
    assert found.arms["randomised"].sum() == table["id"].nunique()


@pytest.mark.parametrize("design", [worlds.pairs, worlds.crossover])
def test_pairs_get_the_paired_test(design):
    table, options, _ = made(design)
    drug, placebo = by_arm(table)
    found = main_effect(table, **options).contrasts.loc["difference"]
    assert_is_test(found, stats.ttest_rel(drug, placebo), drug.mean() - placebo.mean())


def test_strata_are_standardised_however_they_are_named():
    table, options, _ = made(worlds.strata)
    means = table.groupby(["site", "rx"])["y"].mean().unstack()
    right = (means["drug"] - means["placebo"]) @ table["site"].value_counts(normalize=True)
    chance = np.where((table["site"] == "north") == (table["rx"] == "drug"), 0.75, 0.25)
    for named in (options, {"confounders": "site"}, {"propensity": "p"}):
        assert main_effect(table.assign(p=chance), **named).gain().estimate == approx(right)


def test_a_stratum_that_lacks_an_arm_is_counted_out():
    table, options, _ = made(worlds.strata)
    table.loc[table.index[table["rx"] == "drug"][:7], "site"] = "east"
    found = main_effect(table, **options)
    assert found.trial.left_out == {"in a stratum that lacks an arm": 7}
    assert (found.arms["randomised"] - found.arms["analysed"]).tolist() == [0, 7]


@pytest.mark.parametrize(
    ("labels", "good", "sign"),
    [
        ((0, 1), 0, -1),
        ((0, 1), 1, 1),
        (("0_no", "1_yes"), "0_no", -1),
        (("well", "ill"), "well", -1),
    ],
)
def test_ratios_count_the_event_whichever_is_good(labels, good, sign):
    y = np.array(labels)[[1] * 15 + [0] * 85 + [1] * 30 + [0] * 70]
    found = main_effect(pd.DataFrame({"rx": ["drug"] * 100 + ["placebo"] * 100, "y": y}), good=good)
    assert found.contrasts["estimate"].tolist() == approx([-0.15, 0.5, (15 / 85) / (30 / 70)])
    katz = 0.5 * np.exp(np.array([-1.96, 1.96]) * np.sqrt(1 / 15 + 1 / 30 - 2 / 100))
    assert found.contrasts.loc["risk ratio", ["low", "high"]].tolist() == approx(katz, rel=1e-4)
    assert found.gain().estimate == approx(-0.15 * sign)


@pytest.mark.parametrize("design", [worlds.binary_strata, worlds.binary_clusters, worlds.censored])
def test_an_arm_without_events_claims_no_precision(design, tmp_path):
    table, options, _ = made(design)
    found = audit(
        table.assign(y=table["y"] * (table["rx"] == "placebo")), **ROLES, **options, errors=0
    )
    assert found.arms.loc["drug", "mean"] == approx(0)
    assert found.arms.loc["drug", "high"] > 0.003
    assert not (found.contrasts["high"] - found.contrasts["low"] < 1e-3).any()
    found.report(tmp_path / "report.html")


def test_risks_are_kaplan_and_meiers_with_greenwoods_errors():
    table, options, _ = made(worlds.censored)
    found = main_effect(table, **options)
    for arm, rows in table.groupby("rx"):
        curve = SurvfuncRight(rows["days"], rows["y"])
        last, own = np.searchsorted(curve.surv_times, 700, "right") - 1, found.arms.loc[arm]
        assert own["mean"] == approx(1 - curve.surv_prob[last])
        assert (own["high"] - own["low"]) / 2 == approx(1.96 * curve.surv_prob_se[last], rel=0.01)
        steps = np.diff([0, *curve.surv_times[: last + 1], 700])
        assert own["restricted_mean"] == approx(steps @ [1, *curve.surv_prob[: last + 1]])


def test_the_robust_hazard_ratio_is_that_of_statsmodels():
    table, options, _ = made(worlds.censored_clusters, count=100)
    fit = PHReg(table["days"], 1.0 * table[["rx"]].eq("drug"), table["y"]).fit(
        groups=table["clinic"]
    )
    row = np.log(main_effect(table, **options).contrasts.loc["hazard ratio"])
    assert row["estimate"] == approx(fit.params[0])
    # Ours is wider by its corrections for the number of clusters, which are about 3% here.
    assert 1 < (row["high"] - row["low"]) / 3.92 / fit.bse[0] < 1.06


def test_the_colon_trial(public_data):
    table = pd.read_csv(public_data / "trials" / "colon.csv").query("etype == 2")
    roles = {"treatment": "rx", "outcome": "status", "time": "time", "at": 1826}
    found = audit(table, **roles, arms=("Lev+5FU", "Obs"), features=["age"], errors=0)
    assert found.arms["events"].tolist() == [168, 123]
    assert (1 - found.arms["mean"]).tolist() == approx([0.5257, 0.6340], abs=5e-5)
    assert found.arms["restricted_mean"].tolist() == approx([1339.1, 1450.5], abs=0.05)
    ratio = found.contrasts.loc["hazard ratio"]
    assert ratio.tolist() == approx([0.6888, 0.5457, 0.8694, 0.0016], abs=5e-5)
    assert found.average_effect.estimate == approx(0.6340 - 0.5257, abs=1e-4)
    assert "chi-squared = 9.97" in " ".join(repr(found).split())
    every = audit(table, **roles, reference="Obs")
    assert every.contrasts.loc["Lev+5FU"].to_numpy() == approx(found.contrasts.to_numpy())
    assert list(every.arms.index) == ["Obs", "Lev", "Lev+5FU"]


def test_the_nhefs_survey(public_data):
    names = [
        "sex",
        "race",
        "age",
        "education",
        "smokeintensity",
        "smokeyrs",
        "exercise",
        "active",
        "wt71",
    ]
    roles = {"treatment": "qsmk", "outcome": "wt82_71", "confounders": names}
    found = audit(public_data / "observational" / "nhefs.csv", **roles, errors=0)
    assert found.estimates[1].iloc[:2].tolist() == approx([2.5406, 3.4405], abs=5e-5)
    # Published: 3.44 (2.41 to 4.47) by weighting, and 3.52 by another outcome model than ours.
    assert found.estimates[1].iloc[2:].tolist() == approx([3.52, 3.44], abs=0.1)
    assert 2.41 < found.average_effect.low < found.average_effect.high < 4.47
    assert found.arms["analysed"].sum() == 1566
    assert found.balance["after"].max() < 0.1 < found.balance["before"].max()
    assert "were not randomised" in repr(found)


def test_either_model_alone_makes_an_observational_estimate_right():
    rng, n = np.random.default_rng(0), 20_000
    x = rng.uniform(-2, 2, n)
    for logit, mean in ((x, 3 * np.exp(x)), (2 * np.sign(x - 0.5), 3 * x**2 + x)):
        treated = rng.random(n) < stats.logistic.cdf(logit)
        table = worlds.table_of(rng, treated, rng.normal(mean + treated), x=x)
        estimate, low, high = main_effect(table, confounders="x").gain()
        assert abs(estimate - 1) < SIGMAS * (high - low) / 3.92 < 0.5


def test_prespecified_subgroups():
    table = made(worlds.strata, n=4000)[0].assign(
        rx=lambda rows: np.where(rows["id"] % 2, "drug", "placebo")
    )
    table["y"] += 3 * (table["rx"] == "drug") * (table["site"] == "north")
    found = audit(table, **ROLES, subgroups=["site", "age"], features=["age"], errors=0).subgroups
    fit = smf.ols("y ~ site * rx", table).fit(cov_type="HC2")
    south = found.query("level == 'south'").iloc[0]
    assert south["estimate"] == approx(-fit.params.iloc[2:].sum())
    assert south["p_interaction"] == approx(fit.pvalues.iloc[-1], rel=0.05)
    assert found.query("variable == 'age'")["n"].sum() == 4000


def test_a_small_trial_gets_the_main_analysis(command):
    made(worlds.censored, n=50)[0].to_csv("small.csv", index=False)
    words = (
        "audit small.csv --treatment rx --outcome y --time days --at 365 --features age --seed 3"
    )
    status, printed, _ = command(*words.split())
    assert status == 0
    for part in (
        "hazard ratio",
        "needs 40 patients in each arm",
        "From small.csv",
        "seed 3",
        "at=365",
    ):
        assert part in " ".join(printed.split())
    document = json.loads(command(*words.split(), "--json")[1])
    assert [row["measure"] for row in document["contrasts"]][-1] == "restricted mean"
    assert document["variation"]["p_value"] is None


def test_noise_supports_no_decision_and_a_clear_effect_does():
    rng, supported = np.random.default_rng(0), []
    for seed in range(20):
        table = worlds.table_of(rng, rng.random(300) < 0.5, rng.normal(50, 10, 300))
        found = audit(table, **SEARCHED, seed=seed).patients
        assert (found["status"] == "certified").all()
        supported.append(found["supported"].any())
    assert_rate(supported, at_most=0.1)
    table["y"] += 10 * (table["rx"] == "drug")
    assert audit(table, **SEARCHED).patients["supported"].mean() > 0.8


def test_variation_is_found_under_unequal_chances_and_not_made_up_by_them():
    table, options, _ = made(worlds.observational, n=4000)
    constant = audit(table, **SEARCHED, **options)
    assert constant.variation_p_value > 1e-3
    assert constant.patients["effect"].mean() == approx(2.5, abs=0.7)
    table["y"] += 6 * (table["rx"] == "drug") * (table["age"] > 60)
    varied = audit(table, **SEARCHED, **options)
    assert (varied.variation_p_value < 1e-6, varied.features.index[0]) == (True, "age")
    assert varied.subgroup.inside.low < 8.5 < varied.subgroup.inside.high


@pytest.mark.parametrize(
    ("design", "change", "options", "message"),
    [
        (worlds.clusters, {}, {"cluster": None, "strata": "clinic"}, "use cluster="),
        (worlds.clusters, {"clinic": None}, {}, "row 0, column 'clinic': the cell is missing"),
        (worlds.clusters, {}, {"cluster": ["clinic"]}, "Give its name alone"),
        (worlds.clusters, {}, {"cluster": "rx"}, "'rx' is named twice"),
        (worlds.known_chances, {"p": 50}, {}, "50 must be the chance of the arm that this row got"),
        (worlds.censored, {}, {"at": 5000}, "was followed beyond"),
        (worlds.censored, {}, {"time": None}, "there is no time="),
        (worlds.censored, {"days": -1}, {}, "-1 is below 0"),
        (worlds.censored, {}, {"outcome": "weight", "good": None}, "the outcome marks the event"),
        (worlds.censored, {"id": 1}, {"patient": "id"}, "keep one row a patient"),
        (worlds.strata, {}, {"strata": ["sites"]}, "Did you mean 'site'"),
        (worlds.strata, {}, {"reference": "dummy"}, "must be one of them"),
    ],
)
def test_mistakes(design, change, options, message):
    table, named, _ = made(design)
    with pytest.raises(ScmsimError, match=message):
        audit(table.assign(**change), **ROLES | named | options)


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("alive", (1, 0), {"good": 1}),
        ("CNSR", (1, 0), {}),
        ("status", (1, 2), {"event": 2}),
        ("status", ("lost", "dead"), {"event": "Dead"}),
    ],
)
def test_an_event_however_it_is_coded(name, values, options):
    table, design, _ = worlds.censored(np.random.default_rng(0))
    expected = MainEffect(designs.read(table, design))
    table[name], table["days"] = np.take(values, table["y"]), pd.to_timedelta(table["days"], "D")
    found = MainEffect(designs.read(table, design | {"outcome": name, "good": None} | options))
    assert found.gain() == approx(expected.gain())
    assert found.contrasts.to_numpy() == approx(expected.contrasts.to_numpy())


def test_times_that_all_end_in_the_event():
    table, design, _ = worlds.censored(np.random.default_rng(0))
    found = MainEffect(designs.read(table.assign(y=1), design | {"at": 200}))
    assert found.arms["mean"].to_dict() == approx(
        (table["days"] <= 200).groupby(table["rx"]).mean().to_dict()
    )


@pytest.mark.parametrize("stored", [np.float32, lambda p: p.round(2)])
def test_chances_that_were_rounded(stored):
    rng = np.random.default_rng(0)
    treated = rng.random(900) < 2 / 3
    table = worlds.table_of(
        rng, treated, rng.normal(50 + 5 * treated), p=stored(np.where(treated, 2, 1) / 3)
    )
    means = table.groupby("rx")["y"].mean()
    assert MainEffect(designs.read(table, {"propensity": "p"})).gain().estimate == approx(
        means["drug"] - means["placebo"]
    )


def test_sites_may_number_their_patients_alike():
    table = worlds.strata(np.random.default_rng(0))[0]
    table["id"] = table.groupby("site").cumcount()
    found = [
        MainEffect(designs.read(table, {"strata": "site"} | more)).gain()
        for more in ({}, {"patient": "id"})
    ]
    assert found[0] == found[1]
