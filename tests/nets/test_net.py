"""The net against plain torch, and a stack against its nets trained alone."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from scmsim import ScmsimError
from scmsim.attacks import ITE, Factual, NearestITE, RandomNoise, Region
from scmsim.nets import CounterfactualNet, Patients, evaluate, fit_net
from scmsim.nets.batch import batch_of
from scmsim.scenarios import adversarial_patients

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")

SMALL = {"shared": [8, 8], "heads": [6]}
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(scope="module")
def parts():
    return adversarial_patients.patients(320, realisations=3, features=7).split()


def plain_layers(stacked, last_is_linear):
    layers = []
    for weight, bias in zip(stacked.weights, stacked.biases, strict=True):
        layer = nn.Linear(*weight.shape[1:])
        layer.load_state_dict({"weight": weight[0].T, "bias": bias[0, 0]})
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[: -1 if last_is_linear else None])


@pytest.mark.parametrize("theta", [0, 0.3])
@pytest.mark.parametrize("alternating", [False, True])
def test_training_matches_a_plain_torch_loop(parts, alternating, theta):
    train = parts[0][0]
    start = CounterfactualNet(7, **SMALL)
    shared = plain_layers(start.shared, False)
    heads = [plain_layers(head, True) for head in (start.control, start.treated)]
    optimizer = torch.optim.Adam(nn.ModuleList([shared, *heads]).parameters(), 1e-2)
    x, t, y = (torch.tensor(a).float() for a in (train.x, train.treatment, train.outcome))
    centre, spread = x.mean(dim=0), x.std(dim=0, correction=0)

    def losses(point, arm):
        logits = heads[arm](shared((point - centre) / spread))[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(logits, y, reduction="none")[t == arm]

    for _ in range(8):
        point = x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(losses(point, 0).sum() + losses(point, 1).sum(), point)
        for arms in [[0], [1]] if alternating else [[0, 1]]:
            optimizer.zero_grad()
            both = [losses(p, arm) for p in (x, x + theta * slope.sign()) for arm in arms]
            torch.cat(both).mean().backward()
            optimizer.step()
    expected = torch.cat([head(shared((x - centre) / spread)) for head in heads], 1).sigmoid()
    settings = {"alternating": alternating, "attack": Factual(theta, steps=1) if theta else None}
    net = fit_net(train, epochs=8, batch_size=999, learning_rate=1e-2, **settings, **SMALL)
    np.testing.assert_allclose(net.predict(train), expected.detach(), atol=1e-4)
    assert np.abs(net.predict(train) - start.predict(train)).max() > 0.05


@pytest.mark.parametrize(
    "settings",
    [{}, {"dropout": 0.2}, {"alternating": True}, {"attack": NearestITE(0.2, steps=1)}],
    ids=lambda settings: "".join(settings),
)
def test_a_stack_is_its_nets_trained_alone(parts, settings):
    train, validation, test = parts
    settings |= {"epochs": 40, "patience": 2, "learning_rate": 0.01, "batch_size": 50, **SMALL}
    stack = fit_net(train, validation, **settings)
    alone = [fit_net(train[i], validation[i], **settings) for i in range(3)]
    assert stack.best_epochs.tolist() == [net.best_epochs[0] for net in alone]
    assert len(set(stack.best_epochs)) > 1
    expected = [net.predict(test[i]) for i, net in enumerate(alone)]
    np.testing.assert_allclose(stack.predict(test), expected, atol=1e-4)


def test_early_stopping_keeps_the_best_epoch(parts):
    train, validation = parts[0][0], parts[1][0]
    net = fit_net(train, validation, patience=3, learning_rate=0.03, **SMALL)
    best = int(net.best_epochs[0])
    stopped = [fit_net(train, epochs=e + 1, learning_rate=0.03, **SMALL) for e in range(best + 3)]
    losses = [evaluate(n.predict(validation), validation)["factual_loss"][0] for n in stopped]
    assert np.argmin(losses) + 1 == best
    np.testing.assert_allclose(net.predict(train), stopped[best - 1].predict(train), atol=1e-6)


def test_a_seed_decides_everything_and_nothing_is_left(parts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = torch.get_rng_state()
    first, again, other = (
        fit_net(parts[0], epochs=2, dropout=0.1, attack=RandomNoise(0.3), seed=seed, **SMALL)
        for seed in (1, 1, 2)
    )
    assert (first.predict(parts[2]) == again.predict(parts[2])).all()
    assert (first.predict(parts[2]) != other.predict(parts[2])).all()
    assert torch.equal(state, torch.get_rng_state())
    assert not list(tmp_path.iterdir())


def test_a_users_trainer_and_checkpoint(parts, tmp_path):
    net, saver = CounterfactualNet(7, 3, patience=2, **SMALL), ModelCheckpoint(tmp_path)
    Trainer(max_epochs=6, callbacks=[saver], **QUIET).fit(net, *net.loaders(*parts[:2]))
    expected = fit_net(*parts[:2], epochs=6, patience=2, **SMALL).predict(parts[2])
    loaded = CounterfactualNet.load_from_checkpoint(saver.best_model_path)
    for model in (net, loaded):
        np.testing.assert_allclose(model.predict(parts[2]), expected, atol=1e-6)


def test_a_plain_loader_with_one_arm_batches():
    generator = np.random.default_rng(0)
    x, arm = generator.normal(size=(200, 2)), np.repeat([0, 1], 100)
    rows = TensorDataset(*map(torch.tensor, (x, arm, arm)))
    net = CounterfactualNet(2, learning_rate=0.02, alternating=True, **SMALL)
    Trainer(max_epochs=8, enable_checkpointing=False, **QUIET).fit(net, DataLoader(rows, 20))
    assert np.diff(net.predict(x)).min() > 0.8


def test_a_continuous_outcome_in_any_units():
    generator = np.random.default_rng(1)
    z, arm = generator.normal(size=(1500, 2)), generator.integers(2, size=1500)
    means = np.column_stack([z[:, 0], z[:, 0] + 2 + z[:, 1]])
    outcome = means[np.arange(1500), arm] + 0.3 * generator.normal(size=1500)
    errors = []
    for unit in (1, 1000):
        patients = Patients(unit * (z + 3), arm, unit * outcome, means=unit * means)
        train, validation, test = patients.split()
        net = fit_net(train, validation, epochs=30, learning_rate=0.01, **SMALL)
        errors.append(evaluate(net.predict(test), test)["pehe"][0] / unit**2)
    assert errors[0] < 0.05  # A constant effect scores 1.
    assert errors[1] == pytest.approx(errors[0], rel=0.2)


def test_one_treated_row_and_a_constant_feature():
    x = np.column_stack([np.linspace(0, 1, 40), np.full(40, 0.1)])
    train, validation = Patients(x, np.arange(40) == 7, np.arange(40) % 2).split(0.75, 0.25)
    assert train.treatment.sum() == 1
    for attack in (None, NearestITE(0.1)):
        net = fit_net(train, validation, epochs=3, batch_size=4, attack=attack, **SMALL)
        assert np.isfinite(net.predict(x)).all()


def test_a_users_function_is_an_attack(parts):
    settings = {"epochs": 2, **SMALL}
    own = fit_net(parts[0], attack=lambda model, batch: batch.x + 0, **settings)
    frozen = fit_net(parts[0], attack=Factual(Region(1, frozen=parts[0].features)), **settings)
    expected = fit_net(parts[0], **settings).predict(parts[2])
    for net in (own, frozen):
        np.testing.assert_allclose(net.predict(parts[2]), expected, atol=1e-5)


def test_adversarial_training_lowers_the_error_of_the_effect():
    train, validation, test = adversarial_patients.patients(realisations=8).split()
    attack = Factual(Region(0.25, frozen=["X1", "X2"]), steps=1)
    plain, defended = (
        evaluate(fit_net(train, validation, patience=5, attack=a).predict(test), test)["pehe"]
        for a in (None, attack)
    )
    assert (plain - defended).mean() > 3 * (plain - defended).sem()


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"treatment": np.ones(160)}, {}, "only one arm"),
        ({"potential": None}, {"attack": ITE(0.1)}, "NearestITE"),
        ({"outcome": np.arange(160), "binary": None}, {"binary": True}, "binary=False"),
        ({}, {"learning_rate": 1e30}, "no longer finite"),
        ({}, {"dropout": 1}, "dropout"),
    ],
)
def test_bad_training(parts, change, settings, message):
    with pytest.raises(ScmsimError, match=message):
        fit_net(replace(parts[0][0], **change), epochs=3, **settings)


def test_shapes_that_do_not_fit(parts):
    with pytest.raises(ScmsimError, match=r"takes \[patient, 7\]"):
        CounterfactualNet(7).predict(np.zeros((4, 3)))
    with pytest.raises(ScmsimError, match="as many"):
        fit_net(parts[0], parts[1][0])
    assert batch_of(parts[0]).x.shape == (3, 160, 7)


def test_without_the_extra_the_rest_works():
    script = """
import sys

class NoTorch:
    def find_spec(self, name, *_):
        if name in ("torch", "pytorch_lightning"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, NoTorch())
from scmsim import *
from scmsim.nets import evaluate
from scmsim.scenarios import adversarial_patients
patients = adversarial_patients.patients(50)
print(evaluate(patients.means, patients)["pehe"][0])
from scmsim.nets import fit_net
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "0.0\n"
    assert 'pip install "scmsim[nets]"' in done.stderr.splitlines()[-1]
