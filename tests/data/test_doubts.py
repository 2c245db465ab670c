"""A table that is not a simple trial is read rightly or refused, and the refusal's advice works."""

import ast
import re
import shlex

import design_worlds as worlds
import designs
import numpy as np
import pandas as pd
import pytest
from checks import assert_rate
from scipy.special import expit

from scmsim import Graph, ScmsimError, agents, evaluate_policy, replay_log
from scmsim.attacks import audit
from scmsim.trial import analyze

ROLES = worlds.ROLES


def made(design, **sizes):
    return design(np.random.default_rng(0), **sizes)[0]


def plain(n=600):
    rng = np.random.default_rng(0)
    treated = rng.random(n) < 0.5
    return worlds.table_of(rng, treated, rng.normal(50 + 3 * treated, 8).round(1))


def every(table, step, column, value):
    return table.assign(**{column: table[column].mask(table["id"] % step == 0, value)})


def many_sites():
    """Odd sites treat more, which no order of their numbers shows."""
    rng = np.random.default_rng(0)
    site = rng.integers(40, size=2000)
    treated = rng.random(2000) < 0.3 + 0.4 * (site % 2)
    return worlds.table_of(rng, treated, rng.normal(10 * (site % 2)), centre_id=site)


def small_sites():
    rng, site = np.random.default_rng(0), np.random.default_rng(1).integers(300, size=2400)
    treated = rng.random(2400) < 0.25 + 0.5 * (site % 2)
    return worlds.table_of(rng, treated, rng.normal(site % 2), site=site)


def stepped_wedge():
    rng = np.random.default_rng(0)
    clinic, period = rng.integers(12, size=1200), rng.integers(1, 4, size=1200)
    outcome = rng.normal(rng.normal(size=12)[clinic] + period / 2)
    return worlds.table_of(rng, period > clinic // 3, outcome, clinic=clinic, period=period)


def missing_by_a_product(n=3000):
    rng = np.random.default_rng(0)
    treated, old, male = rng.random((3, n)) < 0.5
    outcome = np.where(
        rng.random(n) < 0.6 * (old == male), np.nan, rng.normal(3 * (old == male) * treated)
    )
    return worlds.table_of(rng, treated, outcome, old=old, male=male)


def through_a_gap(n=3000):
    rng = np.random.default_rng(0)
    gap = abs(np.subtract(*(both := rng.normal(size=(2, n)))))
    treated = rng.random(n) < expit(gap - 1)
    return worlds.table_of(rng, treated, rng.normal(3 * gap + treated), a=both[0], b=both[1])


def drifting(n=3000):
    rng, when = np.random.default_rng(0), np.linspace(0.1, 0.9, n)
    return worlds.table_of(rng, rng.random(n) < when, worlds.events(rng, when))


def through_codes(n=2000):
    """Odd codes are treated more, and do better."""
    rng = np.random.default_rng(0)
    code = rng.integers(40, size=n)
    treated = rng.random(n) < 0.25 + 0.5 * (code % 2)
    return worlds.table_of(rng, treated, rng.normal(4 * (code % 2) + treated), code=code)


def through_a_step(n=3000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    band = abs(x - 0.5) < 0.5
    treated = rng.random(n) < expit(2 * band - 1)
    return worlds.table_of(rng, treated, rng.normal(2 * band + treated), x=x)


def without_overlap():
    table, rng = made(worlds.observational), np.random.default_rng(1)
    treated = rng.random(len(table)) < expit(5 * table["severity"])
    return table.assign(
        rx=np.where(treated, "drug", "placebo"), y=rng.normal(treated + table["severity"] ** 3)
    )


PLAIN, TIMED = plain(), made(worlds.censored).rename(columns={"y": "died"})
SCALE = PLAIN.assign(y=(PLAIN["y"] // 5).clip(8, 12) - 8)
CHANCES, SURVIVAL = made(worlds.known_chances), worlds.gain_by_700(1e-3)
COUNTS = pd.DataFrame(
    {"rx": ["drug", "placebo"] * 2, "y": [1, 1, 0, 0], "Freq": [300, 200, 200, 300]}
)
BY_700 = {"time": "days", "at": 700}
#: The table, the call's options, words of the refusal, the options that settle it, the true gain.
REFUSED = {
    "strata": (made(worlds.strata), {}, "Adjusted for 'site'", {"strata": ["site"]}, 5),
    "site numbers": (many_sites(), {}, "differ in 'centre_id", {"strata": ["centre_id"]}, 0),
    "small sites": (small_sites(), {}, "differ in 'site'", {"strata": ["site"]}, 0),
    "a stepped wedge": (
        stepped_wedge(),
        {"strata": "period"},
        "stepped wedge",
        {"cluster": "clinic"},
        0,
    ),
    "stacked counts": (
        pd.concat([COUNTS, COUNTS.assign(Freq=COUNTS["Freq"] * 2)]),
        {},
        "its count",
        {"weights": "Freq"},
        0.2,
    ),
    "late entry with a blank": (
        every(made(worlds.late_entry), 900, "entry", np.nan),
        BY_700,
        "follow-up began",
        {"entry": [], "strata": []},
        None,
    ),
    "unknown as a label": (
        every(PLAIN.assign(y=np.where(PLAIN["y"] > 50, "cured", "ill")), 4, "y", "not done"),
        {"good": "cured"},
        "is 'not done'",
        {"missing": {"y": ["not done"]}},
        None,
    ),
    "9 beside a longer scale": (
        every(PLAIN.assign(y=PLAIN["id"] % 7), 10, "y", 9),
        {},
        "'y' is 9",
        {"missing": {"y": [9]}},
        0,
    ),
    "a confounder": (
        made(worlds.observational),
        {},
        "differ in",
        {"confounders": ["severity"]},
        2.5,
    ),
    "a consequence": (
        PLAIN.assign(pulse=PLAIN["y"] + PLAIN["weight"] + 9 * (PLAIN["rx"] == "drug")),
        {},
        "differ in 'pulse'",
        {"strata": []},
        3,
    ),
    "chances": (
        CHANCES.rename(columns={"p": "propensity"}),
        {},
        "looks like each row's chance",
        {"propensity": "propensity"},
        2,
    ),
    "drift": (drifting(), {}, "shares change", {"periods": 20}, 0),
    "unnamed clusters": (
        made(worlds.unequal_clusters).rename(columns={"clinic": "g"}),
        {},
        "have the same arm",
        {"cluster": "g"},
        2,
    ),
    "counts": (COUNTS, {}, "looks like its count", {"weights": "Freq"}, 0.2),
    "a time as the outcome": (
        TIMED,
        {"outcome": "days"},
        "hazard ratio of 0",
        {"outcome": "died", "time": "days"},
        None,
    ),
    "an event as the outcome": (
        TIMED,
        {"outcome": "died", "good": 0, "exclude": ["days"]},
        "time of follow-up",
        {"time": "days"},
        None,
    ),
    "late entry": (
        made(worlds.late_entry),
        BY_700,
        "follow-up began",
        {"entry": "entry"},
        SURVIVAL,
    ),
    "late entry by another name": (
        made(worlds.late_entry).rename(columns={"entry": "referral"}),
        BY_700,
        "follow-up began",
        {"entry": "referral"},
        SURVIVAL,
    ),
    "a competing event": (
        made(worlds.competing),
        BY_700 | {"event": 1},
        "With 2 as competing",
        {"censored": [0]},
        worlds.competing(np.random.default_rng(0))[2],
    ),
    "censoring by risk": (
        made(worlds.censored_by_risk),
        BY_700,
        "censored by 'score'",
        {"features": ["score"]},
        worlds.censored_by_risk(np.random.default_rng(0))[2],
    ),
    "dropout by a baseline": (
        made(worlds.missing_by_baseline),
        {},
        "missing by 'before'",
        {"features": ["before"]},
        2,
    ),
    "uneven dropout": (
        PLAIN.assign(y=PLAIN["y"].mask((PLAIN["rx"] == "drug") & (PLAIN["id"] % 5 == 0))),
        {},
        "did worst",
        {"dropout": "random"},
        3,
    ),
    "999": (every(PLAIN, 50, "y", 999), {}, "'y' is 999 in 12 rows", {"missing": {"y": [999]}}, 3),
    "0": (
        every(PLAIN.assign(y=PLAIN["y"] + 90), 20, "y", 0),
        {},
        "'y' is 0",
        {"missing": {"y": [0]}},
        3,
    ),
    "two codes": (
        every(every(PLAIN, 50, "y", -9), 70, "y", -8),
        {},
        "is -9, -8",
        {"missing": {"y": [-9, -8]}},
        3,
    ),
    "9 on a scale": (every(SCALE, 40, "y", 9), {}, "'y' is 9", {"missing": {"y": [9]}}, None),
    "a real 999": (
        every(PLAIN, 50, "y", 999),
        {},
        "If they are real",
        {"missing": {"y": []}},
        None,
    ),
    "a code in a subgroup": (
        every(PLAIN, 90, "age", -1),
        {"subgroups": "age"},
        "'age' is -1",
        {"missing": {"age": [-1]}},
        3,
    ),
    "pain": (
        PLAIN.rename(columns={"y": "PainScore"}),
        {"outcome": "PainScore"},
        "Which way",
        {"good": "lower"},
        -3,
    ),
    "a control": (
        PLAIN.replace({"drug": "apixaban", "placebo": "surgery"}),
        {},
        "cannot be told",
        {"reference": "surgery"},
        3,
    ),
    "a flag either way round": (
        TIMED.assign(censor=1 - TIMED["died"]).drop(columns="died"),
        BY_700 | {"outcome": "censor"},
        "other way round",
        {"event": 0},
        SURVIVAL,
    ),
    "a good event": (
        TIMED.rename(columns={"died": "healed"}),
        BY_700 | {"outcome": "healed"},
        "a good event",
        {"good": 1},
        -SURVIVAL,
    ),
    "poor overlap": (
        without_overlap(),
        {"confounders": "severity"},
        "overlap poorly",
        {"trim": 0.05},
        1,
    ),
    "a copy": (
        PLAIN.assign(z=2 * PLAIN["y"] + PLAIN["weight"] / 12),
        {"confounders": "z"},
        "all but copies",
        {"features": ["z"]},
        None,
    ),
    "visits without a number": (
        made(worlds.repeated).drop(columns="id"),
        {"strata": []},
        "rows repeat",
        {"patient": []},
        None,
    ),
}
#: The table, the call's options, words of the note, the same reading in full, and the true gain.
READ = {
    "clusters": (made(worlds.clusters), {}, "'clinic' as clusters", {"cluster": "clinic"}, 2),
    "visits": (made(worlds.repeated), {}, "'id' as the patient", {"patient": "id"}, 2),
    "an excluded number": (
        made(worlds.repeated),
        {"exclude": "id", "features": []},
        "as the patient",
        {"patient": "id"},
        2,
    ),
    "a crossover": (
        made(worlds.crossover).rename(columns={"id": "MRN"}),
        {},
        "'MRN'",
        {"patient": "MRN"},
        2,
    ),
    "the chance of treatment": (
        CHANCES.assign(q=0.15 + 0.7 * CHANCES["risk"]),
        {"propensity": "q"},
        "chance of 'drug'",
        {"propensity": "p"},
        2,
    ),
    "the chance of control": (
        CHANCES.assign(q=0.85 - 0.7 * CHANCES["risk"]),
        {"propensity": "q"},
        "chance of 'placebo'",
        {"propensity": "p"},
        2,
    ),
    "a product": (made(worlds.product), {"confounders": ["a", "b"]}, "a × b", {}, 1),
    "codes": (through_codes(), {"confounders": ["code", "age"]}, "each value of code", {}, 1),
    "a step": (through_a_step(), {"confounders": "x"}, "x over", {}, 1),
    "a gap": (through_a_gap(), {"confounders": ["a", "b"]}, "a less b", {}, 1),
    "missing by a product": (
        missing_by_a_product(),
        {"features": ["old", "male"]},
        "missing by 'old', 'male'",
        {},
        1.5,
    ),
    "usual care": (
        PLAIN.replace({"drug": "tight control", "placebo": "usual"}),
        {},
        "",
        {"reference": "usual"},
        3,
    ),
    "observation": (
        PLAIN.replace({"drug": "Lev", "placebo": "Obs"}),
        {},
        "",
        {"reference": "Obs"},
        3,
    ),
}


def assert_near(interval, truth):
    """Within three standard errors."""
    estimate, low, high = interval
    assert abs(estimate - truth) < 3 * (high - low) / 3.92


@pytest.mark.parametrize("case", REFUSED)
def test_an_open_question_is_refused_and_its_advice_gives_the_right_value(case):
    table, options, words, remedy, truth = REFUSED[case]
    with pytest.raises(ScmsimError, match=words) as refusal:
        audit(table, **ROLES | options)
    assert all(f"{name}={value!r}" in str(refusal.value) for name, value in remedy.items())
    found = audit(table, **ROLES | options | remedy, errors=0, progress=False)
    if truth is not None:
        assert_near(found.average_effect, truth)


@pytest.mark.parametrize(
    "case", ["strata", "a consequence", "counts", "999", "a real 999", "drift"]
)
def test_the_command_exits_with_2_writes_nothing_and_takes_its_advice(case, command, tmp_path):
    table, _, _, remedy, _ = REFUSED[case]
    table.to_csv(tmp_path / "t.csv", index=False)
    words = "audit", "t.csv", "--treatment", "rx", "--outcome", "y", "--out", "a/b"
    status, printed, errors = command(*words)
    assert (status, printed, [path.name for path in tmp_path.iterdir()]) == (2, "", ["t.csv"])
    advice = re.findall(r"(\w+)=([^ ]+(?: [^ (]+)*?) \((--[^)]+ [^)]+)\)", " ".join(errors.split()))
    (option,) = (o for name, value, o in advice if remedy == {name: ast.literal_eval(value)})
    assert command(*words, *shlex.split(option))[0] == 0


@pytest.mark.parametrize("case", READ)
def test_a_plain_reading_is_taken_and_said(case):
    table, options, words, in_full, truth = READ[case]
    found = audit(table, **ROLES | options)
    assert words in " ".join(found.notes)
    assert_near(found.average_effect, truth)
    told = audit(table, **ROLES | options | in_full)
    assert found.average_effect == pytest.approx(told.average_effect, abs=1e-6)


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (PLAIN.assign(p=1), {"propensity": "p"}, "is 1 in every row"),
        (PLAIN.assign(p=0.9), {"propensity": "p"}, "do not fit the arms"),
        (PLAIN.assign(y=PLAIN["y"].astype(str).mask(PLAIN["y"] > 55, ">55")), {}, "beyond a limit"),
        (COUNTS.assign(Freq=COUNTS["Freq"] / 7), {"weights": "Freq"}, "no count of patients"),
        (made(worlds.late_entry), BY_700 | {"entry": "entry", "subgroups": "age"}, "whole arms"),
        (made(worlds.late_entry).assign(entry=900), BY_700 | {"entry": "entry"}, "from 0 to the"),
        (made(worlds.competing), BY_700 | {"censored": 0}, "Name the event"),
    ],
)
def test_what_no_argument_can_settle_is_refused(table, options, words):
    with pytest.raises(ScmsimError, match=words):
        audit(table, **ROLES | options)


def test_one_error_holds_every_question_even_one_that_another_hides():
    with pytest.raises(ScmsimError, match=r"2 questions(?s:.*)'site'(?s:.*)999"):
        audit(every(made(worlds.strata), 10, "y", 999), **ROLES)


def test_lees_bounds_allow_for_strata():
    table = made(worlds.strata, n=4000)
    table["y"] = table["y"].mask((table["rx"] == "drug") & (table["id"] % 10 == 0))
    with pytest.raises(ScmsimError) as refusal:
        audit(table, **ROLES, strata="site")
    low, high = map(
        float,
        re.search(r"gains (\S+) over 'placebo', and .* best, (\S+)\.", str(refusal.value)).groups(),
    )
    # A tenth of a normal outcome with an SD of 10 moves its mean by 1.95.
    assert (low, high) == pytest.approx((5 - 1.95, 5 + 1.95), abs=1.1)


@pytest.mark.parametrize("case", ["strata", "unnamed clusters", "999", "drift", "counts"])
@pytest.mark.parametrize(
    "analysis",
    [
        lambda table, **options: (
            analyze(table.assign(dr="drug"), intents=["dr"], **options)
            .contrasts["estimate"]
            .iloc[0]
        ),
        lambda table, **options: np.diff(
            evaluate_policy(table, {"0": "placebo", "1": "drug"}, **options).table["mean"]
        )[0],
        lambda table, **options: (
            replay_log(table, {"a": agents.Random()}, repetitions=200, **options).rows
        ),
    ],
    ids=["analyze", "evaluate_policy", "replay_log"],
)
def test_every_analysis_has_the_same_questions_and_arguments(analysis, case):
    table, _, words, remedy, _ = REFUSED[case]
    with pytest.raises(ScmsimError, match=words):
        analysis(table, **ROLES)
    told = audit(table, **ROLES | remedy)
    assert analysis(table, **ROLES | remedy) in (
        pytest.approx(told.average_effect.estimate),
        len(told.patients),
    )


@pytest.mark.filterwarnings("ignore:Fewer than 5 rows")
def test_a_graph_asks_about_counts():
    with pytest.raises(ScmsimError, match="weights='Freq'"):
        Graph("rx -> y").effect(COUNTS, "rx", "y", arms=("drug", "placebo"))
    for weights, effect in (("Freq", 0.2), ([], 0)):
        found = Graph("rx -> y").effect(
            COUNTS, "rx", "y", arms=("drug", "placebo"), weights=weights
        )
        assert found.estimate == pytest.approx(effect)


@pytest.mark.parametrize("design", [worlds.ordinary, worlds.ordinary_binary, worlds.side_effects])
@pytest.mark.parametrize("trials", [40, pytest.param(1000, marks=pytest.mark.long)])
def test_an_ordinary_trial_is_not_refused(design, trials):
    assert_rate(designs.judged(design, trials)["refusal"].notna(), at_most=0.01)


def test_what_only_looks_like_a_sign():
    rng, drug = np.random.default_rng(1), PLAIN["rx"] == "drug"
    table = PLAIN.assign(
        dose=10 * drug,
        months=12,
        before=(PLAIN["y"] - 3 * drug + rng.normal(0, 4, 600)).round(),
        change=rng.integers(-9, 10, 600),
        saturation=rng.integers(88, 100, 600),
        age_in_months=12 * PLAIN["age"],
        visit_no=rng.integers(1, 4, 600),
        site=np.arange(600) // 100,
        subject=np.arange(600) % 100,
        marital_status=rng.integers(2, size=600),
    ).rename(columns={"y": "pain_relief"})
    for order in ("rx", "pain_relief"):
        found = audit(table.sort_values(order), treatment="rx", outcome="pain_relief", exclude=[])
        assert (found.doubts, list(found.left_out)) == ([], ["id", "dose", "months"])


def test_leaks_are_judged_on_the_analysed_rows():
    table = PLAIN.assign(rx=PLAIN["rx"].mask(PLAIN["id"] % 3 == 0, "surgery"))
    table["age"] += 40 * (table["rx"] == "surgery")
    assert "age" in audit(table, **ROLES, arms=("drug", "placebo"), exclude=[]).features.index


def test_only_columns_that_are_vouched_for_enter_a_model():
    table = PLAIN.assign(week24=PLAIN["y"] + np.random.default_rng(1).normal(0, 7, 600))
    found = audit(table, **ROLES, good="higher", strata=[])
    assert found.average_effect == pytest.approx(tuple(found.contrasts.iloc[0, :3]))
    assert "features= (--features)" in found.notes[-1]
    for options in ({"features": ["age", "weight"]}, {"exclude": "week24"}):
        found = audit(table, **ROLES, strata=[], **options)
        assert sorted(found.features.index) == ["age", "weight"]


def test_no_decision_is_made_without_a_direction():
    table = PLAIN.rename(columns={"y": "sbp"}).assign(dr="drug")
    roles = {"treatment": "rx", "outcome": "sbp"}
    found = audit(table, **roles, features="age")
    assert not {"decision", "supported"} & set(found.patients)
    assert " gains " not in repr(found)
    told = audit(table, **roles, features="age", good="lower").patients
    assert (told["decision"] == "do not treat").all()
    with pytest.raises(ScmsimError, match="Which way 'sbp' is good"):
        analyze(table, **roles, intents=["dr"])
    with pytest.raises(ScmsimError, match="Which way 'sbp' is good"):
        replay_log(table, {"a": agents.Random()}, **roles)


def test_answers_for_patients_who_were_chosen_by_outcome_are_refused():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(1000, 3)), columns=["rx", "y", "dr"])
    table["new"] = table["dr"].where(table.index.isin(table.index[table["y"] == 1][:20]))
    with pytest.raises(ScmsimError, match="'new' answered for nearly all have a like outcome"):
        analyze(table, **ROLES, intents=["dr", "new"])


@pytest.mark.parametrize(
    ("file", "roles"),
    [
        ("indo_rct", {"treatment": "rx", "outcome": "outcome", "good": "0_no"}),
        ("actg175", {"treatment": "arms", "outcome": "cens", "good": 0}),
        ("actg175", {"treatment": "arms", "outcome": "cens", "good": 0, "time": "days"}),
        ("actg175", {"treatment": "treat", "outcome": "cd420"}),
        ("colon", {"treatment": "rx", "outcome": "status", "time": "time"}),
        ("colon", {"treatment": "rx", "outcome": "status", "good": 0}),
        ("vitamin_a", {"treatment": "assigned", "outcome": "good", "weights": "count"}),
    ],
)
@pytest.mark.parametrize("features", [None, []])
def test_a_public_trial_runs_with_its_roles(file, roles, features, public_data):
    table = pd.read_csv(public_data / "trials" / f"{file}.csv")
    table = table.query("etype == 2") if file == "colon" else table
    found = audit(table, **roles, strata=[], features=features)
    assert found.arms["analysed"].sum() == table.get("count", table[roles["outcome"]].notna()).sum()


def dated(spelling):
    dates = pd.date_range("2020-01-01", periods=3000, freq="7h").strftime(spelling)
    return drifting().drop(columns="id").assign(seen=dates).sample(frac=1, random_state=0)


EVENTS_OF_N = pd.DataFrame({"rx": ["drug", "placebo"] * 3, "y": [20, 10, 30, 15, 40, 20]})
EVENTS_OF_N["n"] = 10 * EVENTS_OF_N["y"]


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (dated("%d/%m/%Y"), {}, "change along 'seen'"),
        (dated("%Y-%m-%d %H:%M"), {}, "change along 'seen'"),
        (drifting().sort_values("rx"), {}, "change along 'id'"),
        (EVENTS_OF_N, {}, "events out of 'n'"),
        (EVENTS_OF_N, {"weights": "n"}, "events out of 'n'"),
        (PLAIN.assign(y=PLAIN["y"].mask(PLAIN["age"] > 70)), {"features": "age"}, "no outcomes"),
        (
            TIMED.assign(days=TIMED["days"].where(TIMED["died"] == 1)),
            BY_700 | {"outcome": "died", "dropout": "random"},
            "a blank may mean no event",
        ),
    ],
)
def test_a_table_that_must_be_mended_is_refused(table, options, words):
    with pytest.raises(ScmsimError, match=words):
        audit(table, **ROLES | options)


def test_the_hazard_ratio_allows_for_censoring_by_risk():
    """The arms are alike, but the drug's frail patients are lost sooner."""
    rng = np.random.default_rng(0)
    treated, frail = rng.random((2, 3000)) < 0.5
    death = rng.exponential(np.where(frail, 1, 5))
    seen = np.minimum(4, np.where(treated & frail, rng.exponential(1.5, 3000), 4))
    table = worlds.table_of(
        rng, treated, 1 * (death < seen), years=np.minimum(death, seen), frail=frail
    )
    found = audit(table, **ROLES, time="years", at=2, features="frail").contrasts
    assert found.loc["hazard ratio", "low"] < 1 < found.loc["hazard ratio", "high"]
    assert found.loc["hazard ratio", "high"] < 1.2


def test_the_codes_of_competing_events_are_not_averaged():
    table = made(worlds.competing)
    with pytest.raises(ScmsimError, match="codes for how it ended"):
        designs.read(table, {})
    assert designs.read(table, {"time": []}).outcomes.follow_up is None
