"""Papangelou et al. 2018, on random nets. `y` is (y0, y1), and `f` the two heads' probabilities."""

import numpy as np
import torch
from claims import refuted, same, theorem
from hypothesis import assume
from hypothesis import strategies as st

from scmsim.attacks import ITE, Joint
from scmsim.nets import CounterfactualNet, Patients
from scmsim.nets.batch import batch_of

CASES = {
    "net": st.integers(0, 10**6),
    "x": st.tuples(*[st.integers(-30, 30).map(lambda tenths: tenths / 10)] * 3),
    "y": st.tuples(st.integers(0, 1), st.integers(0, 1)),
    "pi": st.sampled_from([0.5, 0.1, 0.9, 0.01]),
}


def weights(net, x, y, pi):
    """f, and the multiples of the heads' gradients that the joint and ITE gradients are."""
    model = CounterfactualNet(3, shared=[12], heads=[12], seed=net).double()
    point = torch.tensor([x], dtype=torch.float64, requires_grad=True)
    batch, logits = batch_of(Patients([x], [0], [y[0]], potential=[y])), model(point)
    f, losses = logits.sigmoid()[0], [a.loss(logits, batch) for a in (Joint(1, pi=pi), ITE(1))]
    slopes = np.array(
        [torch.autograd.grad(v, point, retain_graph=True)[0][0] for v in (*f, *losses)]
    )
    assume(np.linalg.matrix_rank(slopes[:2], tol=1e-5) == 2)
    found = np.linalg.lstsq(slopes[:2].T, slopes[2:].T)[0].T
    assert (found @ slopes[:2]).ravel() == same(slopes[2:].ravel())
    return f.detach().numpy(), *found


@theorem(**CASES)
def test_equation_6_and_its_signs(net, x, y, pi):
    f, joint, _ = weights(net, x, y, pi)
    beta = np.where(y, -1 / f, 1 / (1 - f))
    assert joint == same(beta * [1 - pi, pi])
    assert ((joint < 0) == y).all()


@theorem(**CASES)
def test_equation_8_and_its_signs(net, x, y, pi):
    f, _, ite = weights(net, x, y, pi)
    gamma = f[1] - f[0] - (y[1] - y[0])
    assert ite == same(2 * gamma * np.array([-1, 1]))
    assert np.sign(ite[1]) == (y[0] - y[1] or np.sign(f[1] - f[0]))


@theorem(**CASES | {"y": st.sampled_from([(0, 1), (1, 0)])})
def test_the_directions_agree_when_the_outcomes_differ(net, x, y, pi):
    _, joint, ite = weights(net, x, y, pi)
    assert (np.sign(joint) == np.sign(ite)).all()


@refuted(**CASES)
def test_the_directions_need_the_outcomes_to_differ(net, x, y, pi):
    _, joint, ite = weights(net, x, y, pi)
    assert (np.sign(joint) == np.sign(ite)).all()
