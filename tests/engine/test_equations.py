import functools
import math
import types
from dataclasses import dataclass

import numba
import numpy as np
import pytest

import scmsim as s
from scmsim import SCM, Bernoulli, Categorical, Normal, ScmsimError, uncompiled

DRUG = Categorical([0.5, 0.5], labels=["aspirin", "warfarin"])
SCALE = np.array([1.0, 10.0])
LEVELS = [1, 2.5]


@numba.njit
def jitted_double(x):
    return 2 * x


@numba.njit("int64(float64)")
def truncated(x):
    return x


def plain_helper(x):
    return jitted_double(x) + SCALE[1]


@dataclass
class Settings:
    slope: float


SETTINGS = Settings(3.0)


def scaled(factor, U, *, shift):
    return factor * U + shift


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        (lambda U: plain_helper(U), lambda r: 2 * r.U + 10),
        (lambda U, B: SCALE[B] * U + LEVELS[B], lambda r: (1 + 9 * r.B) * r.U + 1 + 1.5 * r.B),
        (lambda U, table=SCALE, *, k=2: k * table[1] * U, lambda r: 20 * r.U),
        (lambda U: SETTINGS.slope * U, lambda r: 3 * r.U),
        (lambda U: truncated(3 * U), lambda r: np.trunc(3 * r.U)),
        (functools.partial(scaled, 2, shift=1), lambda r: 2 * r.U + 1),
        (lambda U, D: U * (D == "warfarin"), lambda r: r.U * (r.D == "warfarin")),
        (lambda U, B: (U > 0) + (B > 0), lambda r: 1 * (r.U > 0) + r.B),
        (s.Equation(["U", "B"], lambda *parents: parents[0] + parents[1]), lambda r: r.U + r.B),
    ],
)
def test_compiled_and_uncompiled_give_the_plain_answer(equation, expected):
    for form in (equation, uncompiled(equation)):
        rows = SCM({"U": Normal(0, 1), "B": Bernoulli(0.5), "D": DRUG, "Y": form}).sample(300, 0)
        np.testing.assert_allclose(rows["Y"], expected(rows))


def test_a_rare_branch_keeps_its_fraction_and_its_label():
    world = SCM(
        {
            "U": Normal(0, 1),
            "dose": lambda U: 0.5 if U > 4 else 0,
            "grade": lambda U: "extreme" if U > 4 else "usual",
        }
    )
    rows = world.sample(500_000, 0)
    assert set(rows["dose"]) == {0, 0.5}
    assert ((rows["grade"] == "extreme") == (rows["U"] > 4)).all()


def test_an_integer_to_a_negative_power_is_a_fraction():
    rows = SCM({"X": s.Poisson(3), "Y": lambda X: 2**-X}).sample(1000, 0)
    assert rows["Y"].to_numpy() == pytest.approx(0.5 ** rows["X"].to_numpy())


def test_numbers_arrive_wide_whatever_the_output_type():
    world = SCM({"B": Bernoulli(1), "Y": lambda B: B * 200 * 200 - (0 - B)})
    assert world.sample(1, 0)["Y"][0] == 40_001


def test_labels_pass_through_in_their_order():
    reverse = s.Equation(["D"], lambda d: "aspirin" if d == "warfarin" else "warfarin")
    world = SCM({"D": DRUG, "E": reverse, "Y": s.Table(["E"], [[1, 0], [0, 1]])})
    rows = world.sample(50, 0)
    assert (rows["Y"] == (rows["E"] == "warfarin")).all()


def test_a_model_is_a_snapshot():
    table, cut, module = np.array([1.0, 2.0]), 0.0, types.ModuleType("settings")
    module.shift = 5

    class Config:
        bonus = 100

    world = SCM(
        {
            "B": Bernoulli(1),
            "U": Normal(0, 1),
            "Y": lambda B: table[int(B)] + module.shift + Config.bonus,
            "Z": lambda U, B: table[int(B)] + (cut < U),
        }
    )
    before = world.sample(50, 0)
    table[:], cut, module.shift, Config.bonus = 0, 99.0, 0, 0
    assert world.sample(50, 0).equals(before)
    # An intervention outside the domain runs the functions again, on the same snapshot.
    assert world.do(B=1.5).sample(50, 0)[["Y", "Z"]].equals(before[["Y", "Z"]])


def test_equations_without_source():
    scope = {"SCM": SCM, "Normal": Normal}
    exec("k = 3\nworld = SCM({'U': Normal(0, 1), 'Y': lambda U: k * U})", scope)
    rows = scope["world"].sample(5, 0)
    np.testing.assert_allclose(rows["Y"], 3 * rows["U"])


def _from_a_comprehension():
    return {f"A{i}": lambda B: B + i for i in range(3)}  # noqa: B023


def _one_of_several_models():
    return [{"A": lambda B: B + i} for i in range(3)][0]  # noqa: B023, RUF015


def _through_a_helper():
    equations = {}
    for i in range(3):

        def shifted(x):
            return x + i  # noqa: B023

        equations[f"A{i}"] = Normal(lambda B, shifted=shifted: shifted(B), 1)
    return equations


def _changed_in_place():
    equations, i = {}, np.zeros(1)
    for number in range(3):
        i[0] = number
        equations[f"A{number}"] = lambda B: B + i[0]
    return equations


def _without_source():
    exec("e = {}\nfor i in range(2): e[f'A{i}'] = lambda: i", scope := {})
    return scope["e"]


@pytest.mark.parametrize(
    "made",
    [
        _from_a_comprehension,
        _one_of_several_models,
        _through_a_helper,
        _changed_in_place,
        _without_source,
    ],
)
def test_a_shared_loop_variable_is_refused(made):
    with pytest.raises(ScmsimError, match=r"share 'i'.*i=i"):
        SCM({"B": Bernoulli(0.5), **made()})


def test_a_loop_that_makes_whole_models_shares_nothing():
    def each():
        for i in range(3):
            yield {"A": lambda: i}  # noqa: B023

    assert [SCM(equations).expectation("A") for equations in each()] == [0, 1, 2]
    worlds = [SCM({"A": lambda: i}) for i in range(3)]  # noqa: B023
    assert [world.expectation("A") for world in worlds] == [0, 1, 2]
    for scale in (1, 2):
        world = SCM({f"A{i}": lambda i=i: scale * i for i in range(3)})  # noqa: B023
        assert world.expectation("A2") == 2 * scale


def test_a_shared_table_is_no_loop_variable():
    table = np.arange(3)
    bound = {f"A{i}": lambda i=i: table[i] for i in range(3)}
    alike = {f"B{i}": s.Equation([f"A{i}"], lambda a: table[a]) for i in range(3)}
    assert SCM(bound | alike).sample(1, 0).iloc[0].tolist() == [0, 1, 2, 0, 1, 2]


def test_an_error_counts_only_where_it_can_be_reached():
    world = SCM({"A": Bernoulli(0.5), "B": lambda A: A, "Y": lambda A, B: 1 / (1 + A - B)})
    assert (world.sample(100, 0)["Y"] == 1).all()
    with pytest.raises(ScmsimError, match=r"'Y' at A=0, B=1 raised ZeroDivisionError"):
        world.do(B=1)
    with pytest.raises(ScmsimError, match="'Y' at A=1"):
        SCM({"A": Bernoulli(1e-12), "Y": lambda A: 1 / (1 - A)})


def test_a_faulty_cell_behind_a_continuous_parent_raises_when_reached():
    world = SCM({"U": Normal(0, 1), "A": lambda U: U > 2, "Y": lambda A: 1 / (1 - A)})
    with pytest.raises(ScmsimError, match="'Y' at A=1"):
        world.sample(1000, 0)


def test_an_intervention_outside_the_domain():
    world = SCM({"X": Bernoulli(0.5), "M": lambda X: 2 * X, "Y": lambda M: M + 1})
    assert world.do(X=7).sample(1, 0).iloc[0].tolist() == [7, 14, 15]
    assert world.do(X=Normal(3, 0)).sample(1, 0).iloc[0].tolist() == [3, 6, 7]
    policy = world.extend({"Z": Bernoulli(0.5)}).do(X=lambda Z: 1 - Z)
    assert ("Z", "X") in policy.graph.edges
    assert policy.probability(lambda X, Z: X == Z) == 0


def test_a_table_stays_tied_to_its_parents_states():
    world = SCM({"X": Categorical([0.5, 0.5], [1, 2]), "Y": s.Table(["X"], [[1, 0], [0, 1]])})
    assert [world.expectation("Y", do={"X": x}) for x in (1, 2)] == [0, 1]
    with pytest.raises(ScmsimError, match="'Y' has no row for X=0"):
        world.do(X=0)


GENERATOR = np.random.default_rng(0)
COIN, GAUSS = Bernoulli(0.5), Normal(0, 1)


def out_of_range(index):
    return SCALE[index]


unchecked = numba.njit(inline="always")(out_of_range)


@pytest.mark.parametrize(
    ("equations", "message"),
    [
        ({"A": lambda Y: Y, "Y": lambda A: A}, "cycle: (A -> Y -> A|Y -> A -> Y)"),
        ({"Age": COIN, "Y": lambda age: age}, "'Y' reads 'age'.*Did you mean 'Age'"),
        ({"X": COIN, "Y": lambda X=1: X}, "'X' of 'Y' has a default"),
        ({"Y": Bernoulli(1.2)}, r"'Y'.*1.2.*\[0, 1\]"),
        ({"X": COIN, "Y": Bernoulli(lambda X: 1.5 * X)}, r"'Y' at X=1.*\[0, 1\]"),
        ({"X": GAUSS, "Y": Bernoulli(s.Linear({"X": 1}))}, r"'Y'.*\[0, 1\]"),
        ({"X": COIN, "Y": s.Table(["X"], [[0.5, 0.5], [0.5, 0.4]])}, "'Y' at X=1.*sum to 1"),
        ({"X": COIN, "Y": s.Table(["X"], np.eye(3)[[0]])}, "'Y' has 1 entries along 'X'"),
        ({"Y": Categorical([0.5, 0.5], ["a", "b", "c"])}, "'Y' has 3 labels but 2"),
        ({"Y": Categorical([0.5, 0.5], ["a", "a"])}, "labels of 'Y'"),
        ({"Y": Normal(0, -1)}, "'Y'.*sd"),
        ({"Y": Normal(math.nan, 1)}, "'Y'.*NaN"),
        ({"Y": Normal(GAUSS, 1)}, "'Y' is a distribution"),
        ({"Y": Bernoulli}, "'Y' is the class"),
        ({"X": COIN, "Y": s.Noisy("X", 1.5)}, r"'Y'.*\[0, 1\]"),
        ({"X": COIN, "Y": lambda X: np.log(X - 0.5)}, "'Y' at X=0 returned NaN"),
        ({"X": GAUSS, "Y": lambda X: np.sqrt(X + 3.8)}, "'Y' at X=-.* returned NaN"),
        ({"X": COIN, "Y": lambda X: SCALE[2 * X]}, "'Y' at X=1 raised IndexError"),
        ({"X": GAUSS, "Y": lambda X: unchecked(2 * (X > 3.8))}, "'Y' at X=.* raised IndexError"),
        ({"X": GAUSS, "Y": lambda X: 1 // (X < 3.8)}, r"'Y'.*ZeroDivisionError.*line \d+"),
        ({"X": COIN, "Y": lambda X: None}, "'Y'.*returned None"),
        ({"X": COIN, "Y": lambda X: "a" if X else 0}, "'Y' returns both labels"),
        ({"D": DRUG, "Y": lambda D: D == "warfrin"}, "'Y' compares 'D' with 'warfrin'"),
        ({"D": DRUG, "Y": lambda D: D == 1}, "'Y' compares 'D' with 1"),
        ({"D": DRUG, "Y": lambda D: (lambda d: d in ["x"])(D)}, "'Y' compares 'D' with 'x'"),
        ({"D": DRUG, "U": GAUSS, "Y": lambda D, U: U > 9 and D != "x"}, "'Y' compares 'D'"),
        ({"X": COIN, "Y": lambda X: X == "yes"}, "'X' is a number"),
        ({"X": COIN, "Y": lambda X: (SCALE[X] > 0) + (SCALE[X] > 5)}, "'Y'.*NumPy's booleans"),
        ({"X": COIN, "Y": lambda X: ~(X > 0)}, "'Y' applies ~"),
        ({"X": COIN, "Y": lambda X: X + np.random.normal()}, "'Y'.*own random numbers"),
        ({"X": COIN, "Y": lambda X: X + GENERATOR.normal()}, "'Y'.*own random numbers"),
        ({"X": s.Poisson(3), "Y": lambda X: 2 ** -int(X)}, "'Y'.*in Python but .* when compiled"),
        (
            {"X": GAUSS, "Y": lambda X: float(f"{X:.2f}")},
            r"(?s)compile the equation of 'Y' .*test_equations.py, line \d+.*uncompiled",
        ),
    ],
)
def test_mistakes_name_the_variable(equations, message):
    with pytest.raises(ScmsimError, match=message):
        SCM(equations).sample(200_000, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.do(D="Aspirin"), "no state 'Aspirin'.*'aspirin', 'warfarin'"),
        (lambda w: w.do(D=1), "no state 1"),
        (lambda w: w.do(D=COIN), "no state 0"),
        (lambda w: w.do(X="yes"), "'X' is a number"),
        (lambda w: w.do(x=1), "Did you mean 'X'"),
        (lambda w: w.sample(-1), "n must be at least 0"),
        (lambda w: w.sample(10**13), "in parts"),
        (lambda w: w.extend({"X": COIN}), "already a variable"),
        (lambda w: SCM({"X": COIN}, latent=["U"]), "latent variable 'U'"),
    ],
)
def test_mistakes_in_calls(call, message):
    with pytest.raises(ScmsimError, match=message):
        call(SCM({"D": DRUG, "X": COIN}))


def test_a_long_chain_needs_no_recursion():
    links = {f"X{i + 1}": Normal(s.Linear({f"X{i}": 1}, 1), 0) for i in range(3000)}
    assert SCM({"X0": 0, **links}).do(X0=5).sample(3, 0)["X3000"].tolist() == [3005] * 3
