"""Attacks against the paper's equations, closed forms and brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from torch import nn

from scmsim import ScmsimError
from scmsim.attacks import (
    ITE,
    AverageEffect,
    ControlModel,
    Factual,
    Joint,
    NearestITE,
    RandomNoise,
    Region,
    TreatmentModel,
    smallest_change,
)
from scmsim.nets import Patients, decisions
from scmsim.nets.batch import batch_of

KINDS = [Factual, TreatmentModel, ControlModel, Joint, ITE, NearestITE, AverageEffect, RandomNoise]
WEIGHTS = np.array([[1.0, -2.0, 0.5, 0.3], [-0.4, 1.0, 1.5, -2.0]])


def patients_at(x, seed=0):
    generator = np.random.default_rng(seed)
    arm, potential = np.arange(len(x)) % 2, generator.integers(2, size=(len(x), 2))
    patients = Patients(x, arm, potential[np.arange(len(x)), arm], potential=potential)
    return replace(patients, neighbours=patients)


def linear(weights=WEIGHTS):
    model = nn.Linear(weights.shape[1], 2, bias=False).double()
    model.weight.data, model.outputs = torch.tensor(weights), "logits"
    return model


def curved(features=4, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(features, 9), nn.Tanh(), nn.Linear(9, 2), nn.Sigmoid()).double()


def run(model, patients):
    return model(torch.tensor(patients.x)).detach().numpy()


@pytest.fixture
def patients():
    return patients_at(np.random.default_rng(1).normal(size=(40, 4)))


@pytest.mark.parametrize("attack", [Joint(0.01, pi=0.3), ITE(0.01)], ids=["eq. 6", "eq. 8"])
def test_autograd_gives_the_papers_gradients(patients, attack):
    model, x, y = curved(), patients.x, patients.potential
    first, second = (layer.weight.detach().numpy() for layer in (model[0], model[2]))
    hidden = np.tanh(x @ first.T + model[0].bias.detach().numpy())
    of_logits = np.einsum("ah,nh,hf->naf", second, 1 - hidden**2, first)
    f = run(model, patients)
    if isinstance(attack, Joint):
        factors = (f - y) * [0.7, 0.3]
    else:
        factors = 2 * (np.diff(f) - np.diff(y)) * f * (1 - f) * [-1, 1]
    expected = np.einsum("na,naf->nf", factors, of_logits)
    point = torch.tensor(x, requires_grad=True)
    attack.loss(model[:3](point), batch_of(patients)).sum().backward()
    np.testing.assert_allclose(point.grad, expected, atol=1e-12)
    settings = {"pi": 0.3} if isinstance(attack, Joint) else {}
    step = type(attack)(Region(0.01, norm="l2"), steps=1, **settings)(model, patients).x - x
    np.testing.assert_allclose(step, 0.01 * expected / np.linalg.norm(expected, axis=1)[:, None])


@pytest.mark.parametrize(("steps", "share"), [(1, 1), (7, 0.3)])
def test_algorithm_1_as_printed(patients, steps, share):
    model, theta = curved(), 1.5
    x, t, y = map(torch.tensor, (patients.x, patients.treatment.astype(int), patients.outcome))
    point = x
    for _ in range(steps):
        point = point.detach().requires_grad_()
        nn.functional.binary_cross_entropy(model(point)[range(40), t], y).backward()
        point = (point + share * theta * point.grad.sign()).clamp(x - theta, x + theta)
    found = Factual(theta, steps=steps, step_size=share)(model, patients)
    np.testing.assert_allclose(found.x, point.detach(), atol=1e-12)


@pytest.mark.parametrize(("kind", "arm"), [(ControlModel, 0), (TreatmentModel, 1)])
def test_one_head_of_a_linear_model(patients, kind, arm):
    expected = 0.2 * np.sign(WEIGHTS[arm]) * (1 - 2 * patients.potential[:, [arm]])
    np.testing.assert_allclose(kind(0.2)(linear(), patients).x - patients.x, expected)
    real = replace(patients, potential=None)
    known = (patients.treatment == arm)[:, None]
    np.testing.assert_allclose(kind(0.2)(linear(), real).x - real.x, expected * known)


def test_the_nearest_neighbour_stands_in_for_the_unseen_outcome(patients):
    guessed = np.repeat(patients.neighbour_outcome[:, None], 2, axis=1)
    guessed[np.arange(40), patients.treatment.astype(int)] = patients.outcome
    expected = ITE(0.3)(curved(), replace(patients, potential=guessed))
    assert (NearestITE(0.3)(curved(), patients).x == expected.x).all()


@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_the_average_effect_of_linear_means(patients, direction, sign):
    scores, model = replace(patients, outcome=np.arange(40), binary=None), linear()
    moved = AverageEffect(0.1, direction=direction, outputs="means")(model, scores)
    change = np.diff(run(model, moved)) - np.diff(run(model, scores))
    np.testing.assert_allclose(change, sign * 0.1 * np.abs(WEIGHTS[1] - WEIGHTS[0]).sum())


@pytest.mark.parametrize("squashed", [False, True])
@pytest.mark.parametrize("kind", [Factual, Joint, ITE])
def test_a_saturated_sigmoid_gives_a_direction(kind, squashed):
    model = linear(np.array([[-100.0], [100.0]])).float()
    model = nn.Sequential(model, nn.Sigmoid()) if squashed else model
    sure = Patients([[5.0], [5.0]], [0, 1], [0, 1], potential=[[0, 1], [0, 1]])
    np.testing.assert_allclose(kind(0.5)(model, sure).x, 4.5)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_of_the_callers_changes(patients, kind):
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), curved()).double()
    model[2].eval()
    x, state = patients.x.copy(), {k: v.clone() for k, v in model.state_dict().items()}
    modes = [module.training for module in model.modules()]
    with torch.inference_mode():
        assert (kind(0.3)(model, patients).x != x).any()
    assert (kind(0)(model, patients).x == x).all()
    assert (patients.x == x).all()
    assert modes == [module.training for module in model.modules()]
    assert all(torch.equal(value, state[key]) for key, value in model.state_dict().items())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_model_may_be_a_function_that_returns_a_pair(patients):
    model = curved()
    pair = Joint(0.2)(lambda x: model(x).split(1, dim=-1), patients)
    assert (pair.x == Joint(0.2)(model, patients).x).all()


@given(
    st.sampled_from(KINDS),
    st.sampled_from(["linf", "l2"]),
    st.lists(st.sampled_from([0, 0.05, 0.3, 1, 1.5, 40]), min_size=4, max_size=4),
    st.sampled_from([0.1, 0.25, 1, 7]),
    st.integers(1, 6),
    st.integers(0, 1000),
)
def test_a_patient_stays_plausible(kind, norm, budgets, step, steps, seed):
    generator = np.random.default_rng(seed)
    x = np.column_stack([generator.normal(size=(30, 4)), np.eye(3)[generator.integers(3, size=30)]])
    x[:15, 1] = np.rint(x[:15, 1] / step) * step
    patients, budget = patients_at(x, seed), np.array([*budgets[:3], 5, *[budgets[3]] * 3])
    region = Region(
        pd.Series(budget, patients.features),
        norm=norm,
        frozen=["X4"],
        bounds={"X2": (-1.05, 0.93), "X3": (0, None)},
        grid={"X2": step},
        one_hot=[["X5", "X6", "X7"]],
    )
    moved = kind(region, steps=steps)(curved(7, seed), patients)
    new, changed = moved.x, moved.x != x
    assert (np.abs(new - x) <= budget + 1e-12).all()
    assert norm == "linf" or (((new - x) / budget.clip(1e-9)) ** 2).sum(axis=1).max() <= 1 + 1e-9
    assert not changed[:, 3].any()
    gridded = new[changed[:, 1], 1]
    np.testing.assert_allclose(gridded / step, np.rint(gridded / step), atol=1e-9)
    assert ((gridded >= -1.05) & (gridded <= 0.93)).all()
    assert (new[changed[:, 2], 2] >= 0).all()
    assert (np.sort(new[:, 4:]) == [0, 0, 1]).all()
    assert region.contains(patients, moved).all()
    assert not region.contains(patients, patients.moved(new + np.eye(7)[3] * 1e-6)).any()


def test_a_grid_and_a_group_reach_the_worst_patient():
    generator = np.random.default_rng(3)
    x = np.column_stack([generator.integers(5, size=24), np.eye(3)[np.arange(24) % 3]])
    patients = patients_at(x)
    region = Region(1.6, bounds={"X1": (0, 4)}, grid={"X1": 1}, one_hot=[["X2", "X3", "X4"]])
    everyone = np.array([[a, *b] for a, b in itertools.product(range(5), np.eye(3))])
    moved = Factual(region)(linear(), patients)
    for before, after, arm, y in zip(x, moved.x, patients.treatment, patients.outcome, strict=True):
        harm = (1 - 2 * y) * WEIGHTS[int(arm)]
        assert after @ harm == (everyone[np.abs(everyone[:, 0] - before[0]) < 2] @ harm).max()


@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2)])
@pytest.mark.parametrize("arm", [None, 1])
def test_the_smallest_flip_is_the_distance_to_the_boundary(patients, norm, dual, arm):
    heads = patients.treatment.astype(int) if arm is None else np.ones(40, int)
    right = (WEIGHTS[heads] * patients.x).sum(axis=1) * (
        2 * patients.potential[range(40), heads] - 1
    )
    expected = right.clip(0) / np.linalg.norm(WEIGHTS[heads], dual, axis=1) / 0.6
    changes = smallest_change(linear(), patients, Region(0.6, norm=norm), arm=arm)
    assert (changes.found == (expected < 1)).all()
    assert 0 < changes.found.sum() < 40
    np.testing.assert_allclose(changes.size[changes.found], expected[changes.found], atol=2e-3)
    assert (changes.patients.x == patients.x)[~changes.found | (expected == 0)].all()


@pytest.mark.parametrize(
    ("decision", "signs"), [("A", [-1, 1]), ("B", [1, 1]), ("C", [-1, -1]), ("D", [1, -1])]
)
def test_a_forced_decision_is_the_linear_programs(patients, decision, signs):
    sides = WEIGHTS * np.array(signs)[:, None]
    within = np.column_stack([np.vstack([np.eye(4), -np.eye(4)]), -np.ones(8)])
    rows = np.vstack([np.column_stack([-sides, [0, 0]]), within])
    least = np.array(
        [
            linprog(np.eye(5)[4], rows, [*sides @ x, *[0] * 8], bounds=(None, None)).fun
            for x in patients.x
        ]
    )
    changes = smallest_change(linear(), patients, 4, decision=decision)
    assert (decisions(1 / (1 + np.exp(-run(linear(), changes.patients)))) == decision).all()
    assert (4 * changes.size >= least - 1e-9).all()
    assert (4 * changes.size <= least + 0.01).all()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda p: Factual(Region({"X9": 1}))(linear(), p), "X9"),
        (lambda p: Factual(-1), "0 or more"),
        (lambda p: Region(1, bounds={"X1": (2, 1)}), "bounds of X1"),
        (lambda p: Factual(Region(1, one_hot=[["X1", "X2"]]))(linear(), p), "one 1"),
        (lambda p: Factual(1)(nn.Linear(4, 3), p), r"\[40, 2\]"),
        (lambda p: Factual(1)(lambda x: 9 * x[:, :2], p), "outputs='logits'"),
        (lambda p: Factual(1)(lambda x: curved()(x).detach(), p), "no gradient"),
        (lambda p: Factual(1)(linear(), p.x), "Patients"),
        (lambda p: NearestITE(1)(linear(), replace(p, neighbours=None)), "training rows"),
        (lambda p: smallest_change(linear(), p, 1, decision="E"), "decision"),
    ],
)
def test_bad_attacks(patients, attempt, message):
    with pytest.raises(ScmsimError, match=message):
        attempt(patients)
