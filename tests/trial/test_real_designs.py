"""HI-RCTs with strata and clusters, plans for them, real records, and raters of one state."""

import design_worlds as worlds
import numpy as np
import pandas as pd
import pytest
from checks import SIGMAS, assert_rate
from design_worlds import ROLES
from pytest import approx
from scipy import stats

from scmsim import SCM, Bandit, Bernoulli, Linear, Normal, Recommender, ScmsimError, Study, agents
from scmsim.trial import Records, analyze, find_classes, power


def with_intent(design, seed):
    """The actor follows age, which says nothing of the outcome."""
    table, options, truth = design(np.random.default_rng(seed))
    return table.assign(intent=np.where(table["age"] > 60, "drug", "placebo")), options, truth


@pytest.mark.filterwarnings("ignore::scmsim.ScmsimWarning")  # One in a hundred draws a doubt.
@pytest.mark.parametrize(
    "design", [worlds.strata, worlds.clusters, worlds.repeated, worlds.known_chances]
)
@pytest.mark.parametrize("trials", [15, pytest.param(500, marks=pytest.mark.long)])
def test_an_analysis_keeps_its_error_rates(design, trials):
    rejected, missed, gained = [], [], []
    for seed in range(trials):
        table, options, truth = with_intent(design, seed)
        found = analyze(table, **ROLES, **options, intents=["intent"])
        own = found.effects.query("kind == 'class' and arm == 'drug'")
        missed += [*((own["difference_low"] > truth) | (own["difference_high"] < truth))]
        rejected.append(found.confounding.p_value <= 0.05)
        gained.append(found.policy.gain.low > 0)
    for events in (rejected, missed, gained):
        assert_rate(events, at_most=0.05)


def test_a_policys_value_allows_for_the_chances_of_treatment():
    table, options, _ = worlds.strata(np.random.default_rng(0), 8000)
    value = analyze(
        table.assign(intent="drug"), **ROLES, **options, intents=["intent"]
    ).policy.value
    assert abs(value.estimate - 45) < SIGMAS * (value.high - value.low) / 3.92 < 4


def test_an_answer_holds_for_every_row_of_its_patient():
    table, options, _ = with_intent(worlds.repeated, 0)
    answers = table[["id", "intent"]].drop_duplicates().rename(columns={"intent": "dr"})
    joined = analyze(table.drop(columns="intent"), **ROLES, **options, answers=answers)
    own = analyze(table.rename(columns={"intent": "dr"}), **ROLES, **options, intents=["dr"])
    assert joined.effects.equals(own.effects)


def test_the_command_takes_the_design(command):
    with_intent(worlds.censored_strata, 0)[0].to_csv("trial.csv", index=False)
    words = "analyze trial.csv --treatment rx --outcome y --intents intent --time days --at 700"
    words += " --good 0"
    status, printed, _ = command(*words.split(), "--strata", "site", "--report", "report.html")
    assert (status, "hazard ratio" in printed, "2 strata" in " ".join(printed.split())) == (
        0,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("design", "variance", "freedom"),
    [
        ({}, 4 * (1 + 1 + 0.25) / 200, 198),
        ({"strata": ["Z"]}, 4 * (1 + 0.25) / 200, 196),
        ({"cluster": "U", "clusters": 10}, 4 * (0.25 + 2 / 20) / 10, 8),
    ],
)
def test_power_is_that_of_the_t_test(design, variance, freedom):
    outcome = Normal(Linear({"X": 0.5, "Z": 2, "U": 1}), 1)
    world = SCM({"Z": Bernoulli(0.5), "U": Normal(0, 0.5), "X": Bernoulli(0.5), "Y": outcome})
    row = power(
        Bandit(world, treatment="X", outcome="Y"), 200, repetitions=1000, **design
    ).table.iloc[0]
    right = stats.nct.sf(stats.t.ppf(0.975, freedom), freedom, 0.5 / np.sqrt(variance))
    assert abs(row["effect"] - right) < SIGMAS * row["effect_stderr"]


def test_plans_that_cannot_be():
    world = SCM({"U": Normal(0, 1), "X": Bernoulli(0.5), "Y": Bernoulli(lambda X: 0.2 + X / 2)})
    for design, message in (
        ({"cluster": "U"}, "Give their number as clusters="),
        ({"strata": "Y"}, "follows the treatment"),
        ({"clusters": 10}, "Say with cluster="),
    ):
        with pytest.raises(ScmsimError, match=message):
            power(Bandit(world, treatment="X", outcome="Y"), 100, **design)


def test_real_records_are_an_agents_prior(tmp_path):
    causes = {"C": Bernoulli(0.5), "age": Normal(60, 10), "P": Bernoulli(0.5), "X": lambda P: P}
    world = SCM(causes | {"Y": Bernoulli(lambda X, C: 0.3 + 0.4 * (X == C))})
    bandit = Bandit(world, treatment="X", outcome="Y", intents=["P"], context=["C", "age"])
    table = world.sample(400, seed=0).assign(trial=lambda rows: rows.index % 4 == 0)
    table.rename(columns={"X": "rx"}).to_csv(tmp_path / "old.csv", sep=";")

    def study(rows):
        records = Records.from_table(rows, bandit, treatment="rx", randomised="trial")
        assert (records.observational, records.experimental) == (300, 100)
        return Study(bandit, {"a": agents.Thompson(context=["C"], calibration=records)}, 1, 3)

    beliefs = study(tmp_path / "old.csv").trace(2).posteriors
    assert abs(beliefs["n"].to_numpy() - table.groupby(["C", "X"]).size().to_numpy()).sum() == 1
    study(tmp_path / "old.csv").run(out=tmp_path / "study")
    with pytest.raises(ScmsimError, match="differs"):
        study(table.assign(rx=1 - table["X"])).run(out=tmp_path / "study")
    with pytest.raises(ScmsimError, match="row 0, column 'rx': 2 is none of the model's values"):
        study(table.assign(rx=2))


SKILLS = np.array([(0.40, 0.99), (0.70, 0.89), (0.60, 0.99), (0.49, 0.97), (0.92, 0.69)])


def ratings(rng, ill, prefix):
    chances = np.where(ill[:, None], SKILLS[:, 0], 1 - SKILLS[:, 1])
    return pd.DataFrame(1 * (rng.random(chances.shape) < chances)).add_prefix(prefix)


@pytest.mark.parametrize("seed", range(4))
def test_raters_of_one_state_are_one_class_and_of_two_states_two(seed):
    rng = np.random.default_rng(seed)
    ill, other = rng.random((2, 3000)) < 0.2
    table = ratings(rng, ill, "a")
    found, errors = find_classes(table), (1 - SKILLS) @ [0.2, 0.8]
    assert found.classes == [list(table)]
    assert (
        abs(found.actors["error"] - errors)
        < SIGMAS * (found.actors["high"] - found.actors["low"]) / 3.92
    ).all()
    for second in (other, np.where(rng.random(3000) < 0.4, other, ill)):
        both = table.join(ratings(rng, second, "b")).assign(c=rng.integers(2, size=3000))
        assert find_classes(both).classes == [list(both)[:5], list(both)[5:10], ["c"]]


def test_several_good_values_reach_a_recommender(tmp_path):
    table = with_intent(worlds.ordinary, 0)[0].assign(y=lambda rows: rows["id"] % 7)
    found = analyze(table, **ROLES, good="0,1,2", intents=["intent"])
    Recommender.from_trial(agents.Thompson(), found).save(tmp_path / "clinic.json")
    clinic = Recommender.load(tmp_path / "clinic.json")
    before, advice = clinic.estimates(), clinic.recommend()
    assert before["mean"].to_numpy() == approx(3 / 7, abs=0.1)
    clinic.record(advice.patient, 2)
    assert clinic.estimates().loc[advice.arm, "mean"] > before.loc[advice.arm, "mean"]
