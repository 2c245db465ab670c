"""A stack of nets against one net at a time under Lightning: python benchmarks/nets.py"""

import logging
import warnings

import pytorch_lightning as lightning
import torch
from measure import best_times, report
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from scmsim.nets import fit_net
from scmsim.scenarios import adversarial_patients

EPOCHS, STACK, ALONE = 20, 50, 4


class OneNet(lightning.LightningModule):
    def __init__(self):
        super().__init__()

        def hidden(inputs):
            return [nn.Linear(inputs, 50), nn.ReLU(), nn.Linear(50, 50), nn.ReLU()]

        self.shared = nn.Sequential(*hidden(15))
        self.heads = nn.ModuleList(nn.Sequential(*hidden(50), nn.Linear(50, 1)) for _ in range(2))

    def training_step(self, batch, index):
        x, treatment, outcome = batch
        control, treated = (
            head(shared)[:, 0] for shared in [self.shared(x)] for head in self.heads
        )
        logits = torch.where(treatment == 1, treated, control)
        return nn.functional.binary_cross_entropy_with_logits(logits, outcome)

    def validation_step(self, batch, index):
        self.log("loss", self.training_step(batch, index))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-3)


def one_at_a_time(train, validation):
    def loader(patients, **settings):
        arrays = (patients.x, patients.treatment, patients.outcome)
        return DataLoader(TensorDataset(*(torch.tensor(a).float() for a in arrays)), **settings)

    quiet = dict.fromkeys(
        ("enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    for i in range(ALONE):
        trainer = lightning.Trainer(
            accelerator="cpu", max_epochs=EPOCHS, logger=False, num_sanity_val_steps=0, **quiet
        )
        trainer.fit(
            OneNet(),
            loader(train[i], batch_size=100, shuffle=True),
            loader(validation[i], batch_size=500),
        )


def main():
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    train, validation, _ = adversarial_patients.patients(realisations=STACK).split()
    times = best_times(
        rounds=4,
        ours=lambda: fit_net(train, validation, epochs=EPOCHS, patience=EPOCHS, accelerator="cpu"),
        peer=lambda: one_at_a_time(train, validation),
    )
    ours, peer = (times[name] * 1e3 / EPOCHS / n for name, n in (("ours", STACK), ("peer", ALONE)))
    report(f"An epoch of one net, in a stack of {STACK}", ours, peer, "ms", "Lightning, alone")


if __name__ == "__main__":
    main()
