"""The net under a user's own Trainer, in a cluster's job, and on a device without float64."""

import signal
import subprocess
import sys

import lightning
import numpy as np
import pytest
import pytorch_lightning
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.data import DataLoader, TensorDataset

from scmsim.attacks import Factual
from scmsim.nets import CounterfactualNet, batch, fit_net
from scmsim.scenarios import adversarial_patients

pytestmark = pytest.mark.filterwarnings("ignore:::.*lightning")
either_package = pytest.mark.parametrize("package", [pytorch_lightning, lightning.pytorch])
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(scope="module")
def parts():
    return adversarial_patients.patients(400, realisations=2).split()


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(parts, epochs, package=pytorch_lightning, resume=None, own=None, **settings):
    train, validation, _ = parts
    net = CounterfactualNet(len(train.features), train.realisations, **own or {})
    trainer = package.Trainer(max_epochs=epochs, accelerator="cpu", **QUIET | settings)
    trainer.fit(net, *net.loaders(train, validation), ckpt_path=resume)
    return net, trainer


@either_package
@pytest.mark.parametrize("alternating", [False, True])
def test_either_trainer_gives_what_fit_net_does(parts, package, alternating):
    net, trainer = trained(parts, 3, package, own={"alternating": alternating})
    expected = fit_net(*parts[:2], epochs=3, alternating=alternating, accelerator="cpu").predict(
        parts[2]
    )
    assert (net.predict(parts[2]) == expected).all()
    (found,) = trainer.predict(net, net.loaders(parts[0], parts[2])[1])
    order = parts[2].treatment.argsort(kind="stable")[..., None]
    np.testing.assert_allclose(found, np.take_along_axis(expected, order, 1), atol=1e-6)


def test_predictions_from_a_plain_loader_are_in_its_order(parts):
    net, trainer = trained([part[0] for part in parts], 1)
    x = parts[2][0].x
    found = trainer.predict(net, DataLoader(TensorDataset(torch.tensor(x)), 32))
    np.testing.assert_allclose(torch.cat(found), net.predict(x), atol=1e-6)


@pytest.mark.parametrize("cut", [4, 12, 30])
def test_a_resumed_run_ends_as_an_unbroken_one(parts, cut):
    own = {"learning_rate": 0.02, "patience": 10, "dropout": 0.1}
    whole, _ = trained(parts, 40, own=own, enable_checkpointing=False)
    assert whole.best_epochs.min() < 12
    _, first = trained(parts, cut, own=own)
    resumed, _ = trained(parts, 40, own=own, resume=first.checkpoint_callback.best_model_path)
    assert resumed.best_epochs.tolist() == whole.best_epochs.tolist()
    assert (resumed.predict(parts[2]) == whole.predict(parts[2])).all()


@either_package
@pytest.mark.parametrize(
    ("precision", "error"), [("64-true", 1e-3), ("bf16-true", 0.05), ("bf16-mixed", 0.05)]
)
def test_other_precisions_give_nearly_the_same_net(parts, package, precision, error):
    own = {"attack": Factual(0.01, steps=1)}
    plain, other = (trained(parts, 2, package, own=own, precision=p)[0] for p in (32, precision))
    assert abs(plain.predict(parts[2]) - other.predict(parts[2])).max() < error


@pytest.mark.parametrize("algorithm", ["norm", "value"])
@pytest.mark.parametrize("precision", [32, "bf16-mixed"])
def test_clipping_treats_a_realisation_as_it_would_be_alone(parts, algorithm, precision):
    clipped = {
        "gradient_clip_val": 1e-7,
        "gradient_clip_algorithm": algorithm,
        "precision": precision,
    }
    stacked = trained(parts, 3, **clipped)[0].predict(parts[2])[1]
    alone = trained([part[1] for part in parts], 3, **clipped)[0].predict(parts[2][1])
    free = trained(parts, 3, precision=precision)[0].predict(parts[2])[1]
    assert abs(stacked - alone).max() < abs(stacked - free).max() / 20


TWO_PROCESSES = """
import torch
from pytorch_lightning import Callback, Trainer
from scmsim.nets import CounterfactualNet, Patients

class Seen(Callback):
    def on_train_batch_start(self, trainer, net, batch, index):
        with open(f"rows{trainer.global_rank}", "a") as file:
            print(*batch.x.ravel().int().tolist(), file=file)

train = Patients(torch.arange(40)[:, None], [0, 1] * 20, [0, 0, 1, 1] * 10)
net = CounterfactualNet(1)
trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=1, callbacks=Seen())
trainer.fit(net, *net.loaders(train, train, 16))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_processes_share_out_the_patients(tmp_path):
    subprocess.run([sys.executable, "-c", TWO_PROCESSES], check=True, timeout=300)
    first, second = ((tmp_path / f"rows{rank}").read_text().split() for rank in (0, 1))
    assert len(first) == len(second)
    assert sorted(map(int, first + second)) == list(range(40))


def test_a_slurm_job_changes_nothing(parts, monkeypatch):
    expected = fit_net(*parts[:2], epochs=2).predict(parts[2])
    trained(parts, 1, own={"seed": 5})[1].save_checkpoint("hpc_ckpt_1.ckpt")
    job = {"NTASKS": 4, "NTASKS_PER_NODE": 4, "PROCID": 2, "LOCALID": 2, "NODEID": 0, "JOB_ID": 7}
    for name, value in (job | {"JOB_NAME": "fit"}).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (fit_net(*parts[:2], epochs=2).predict(parts[2]) == expected).all()


def test_ctrl_c_is_an_interrupt_and_works_again_afterwards(parts):
    def interrupted(model, batch):
        raise KeyboardInterrupt

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        fit_net(parts[0], attack=interrupted)
    assert signal.getsignal(signal.SIGINT) is handler


class NoDoubles(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        value = function(*args, **kwargs or {})
        assert getattr(value, "dtype", None) != torch.float64, function
        return value


def test_training_with_an_attack_needs_no_float64_on_the_device(parts, monkeypatch):
    """The processor stands in for Apple's MPS, from the move of a batch to the end of its step."""

    def without_doubles(name):
        plain = getattr(CounterfactualNet, name)

        def step(net, given, *rest):
            assert given.x.dtype == given.outcome.dtype == torch.float32
            with NoDoubles():
                return plain(net, given, *rest)

        monkeypatch.setattr(CounterfactualNet, name, step)

    settings = {"epochs": 2, "attack": Factual(0.1), "accelerator": "cpu"}
    expected = fit_net(*parts[:2], **settings).predict(parts[2])
    monkeypatch.setattr(batch, "WITHOUT_DOUBLES", {"cpu"})
    for name in ("transfer_batch_to_device", "training_step", "validation_step"):
        without_doubles(name)
    found = fit_net(*parts[:2], **settings).predict(parts[2])
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("steps", [60, 61])
def test_a_checkpoint_holds_the_kept_weights_under_a_limit_on_steps(parts, steps):
    own = {"learning_rate": np.float64(0.02), "patience": np.int64(99), "heads": np.array([9, 9])}
    net, trainer = trained(parts, -1, own=own, max_steps=steps)
    assert net.best_epochs.min() < trainer.current_epoch - 1
    loaded = CounterfactualNet.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert (loaded.predict(parts[2]) == net.predict(parts[2])).all()
