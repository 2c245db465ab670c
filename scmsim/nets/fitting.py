"""Train a net with a Trainer that prints nothing and writes nothing."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scmsim.errors import whole_number
from scmsim.nets.net import CounterfactualNet
from scmsim.nets.patients import Patients


def fit_net(
    train: Patients,
    validation: Patients | None = None,
    *,
    epochs: int = 200,
    batch_size: int = 100,
    accelerator: str = "auto",
    **settings: Any,
) -> CounterfactualNet:
    """A net for each realisation, on the CPU once trained. Takes `CounterfactualNet`'s settings.

    With `validation`, each stops on its own and keeps its best weights.

    >>> from scmsim.scenarios import adversarial_patients
    >>> train, validation, test = adversarial_patients.patients(400).split()
    >>> fit_net(train, validation, epochs=2).predict(test).shape
    (100, 2)
    """
    from lightning_fabric.plugins.environments.lightning import LightningEnvironment
    from pytorch_lightning import Trainer

    settings = {"binary": train.binary} | settings
    net = CounterfactualNet(len(train.features), train.realisations, **settings)
    # In a SLURM job, Lightning would join the other tasks and resume from any checkpoint here.
    with _quietly(), _interruptible(), tempfile.TemporaryDirectory() as empty:
        trainer = Trainer(
            accelerator=accelerator,
            devices=1,
            plugins=[LightningEnvironment()],
            default_root_dir=empty,
            max_epochs=whole_number(epochs, "epochs"),
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            limit_val_batches=0 if validation is None else None,
        )
        trainer.fit(net, *net.loaders(train, validation, batch_size))
    net.trainer = None
    return net.cpu().eval()


@contextmanager
def _interruptible() -> Iterator[None]:
    """At Ctrl-C, Lightning exits the program and ignores any later Ctrl-C, even in a notebook."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as ending:
        if isinstance(ending.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)


@contextmanager
def _quietly() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
