"""The multi-task counterfactual net of Papangelou et al. 2018, Figure 1."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scmsim.engine.noise import address, checked_seed
from scmsim.errors import ScmsimError, needing_extra, whole_number
from scmsim.model.domain import Array
from scmsim.nets.batch import Batch, Batches, batch_of, map_tensors, set_states, states_of
from scmsim.nets.patients import Patients

with needing_extra("nets"):
    import torch
    from torch import Tensor

from scmsim.nets.lightning_module import LightningModule
from scmsim.nets.losses import factual_loss
from scmsim.nets.stack import Stack, StackedLayers
from scmsim.nets.stopping import Stopping

_ROWS_AT_ONCE = 2**15
_SCALES = ("centre", "spread", "level", "unit")
_PROGRESS = "scmsim_progress"


class CounterfactualNet(LightningModule):
    """Shared ReLU layers, then a head for each arm. It is one net for each of `realisations`.

    Calling it gives [..., (control, treated)] logits, or means if the outcome is not `binary`.
    `attack(model, batch)` returns adversarial features to train on, with the share
    `attack_weight`. If it has a `training_loss(outputs, batch)`, they are trained on that.

    >>> CounterfactualNet(features=3).predict(np.zeros((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self,
        features: int,
        realisations: int | Sequence[int] = 1,
        *,
        binary: bool = True,
        shared: Sequence[int] = (50, 50),
        heads: Sequence[int] = (50, 50),
        dropout: float = 0.0,
        alternating: bool = False,
        learning_rate: float = 1e-3,
        patience: int = 15,
        attack: Callable[[Any, Batch], Tensor] | None = None,
        attack_weight: float = 0.5,
        seed: int | None = 0,
    ) -> None:
        super().__init__()
        if not (0 <= dropout < 1 and 0 <= attack_weight <= 1 and learning_rate > 0):
            raise ScmsimError(
                "dropout and attack_weight lie from 0 to 1, and learning_rate above 0."
            )
        if not isinstance(realisations, Iterable):
            realisations = range(whole_number(realisations, "realisations"))
        self._numbers, self._seed = list(map(int, realisations)), checked_seed(seed)
        self.save_hyperparameters(ignore=["attack"], logger=False)
        # A checkpoint that holds NumPy's numbers cannot be loaded safely.
        self.hparams.update({k: np.asarray(v).tolist() for k, v in self.hparams.items()})
        self.hparams.update(seed=self._seed, realisations=self._numbers)
        trunk = [whole_number(width, "A layer's width") for width in (features, *shared)]
        head = [trunk[-1], *(whole_number(width, "A layer's width") for width in heads), 1]
        generators = self._generators("weights")
        self.shared = StackedLayers(trunk, generators)
        self.control = StackedLayers(head, generators)
        self.treated = StackedLayers(head, generators)
        count = len(self._numbers)
        starts = [(trunk[0], 0.0), (trunk[0], 1.0), (1, 0.0), (1, 1.0)]
        for name, (width, value) in zip(_SCALES, starts, strict=True):
            self.register_buffer(name, torch.full((count, 1, width), value))
        self.outputs = "logits" if binary else "means"
        #: After training with validation, the epoch whose weights each realisation kept.
        self.best_epochs: Array | None = None
        self.automatic_optimization = not alternating
        self._attack, self._attack_weight, self._dropout = attack, attack_weight, dropout
        self._learning_rate, self._patience = (
            float(learning_rate),
            whole_number(patience, "patience"),
        )
        self._dropped = self._generators("dropout") if dropout else []
        self._stopping: Stopping | None = None
        self._resumed: Any = None
        self._validated: list[tuple[Tensor, int]] = []

    def forward(self, x: Tensor) -> Tensor:
        count, features = len(self._numbers), self.get_buffer("centre").shape[-1]
        if x.shape[-1] != features or x.shape[:-2] not in ((), (count,)) or x.dim() < 2:
            raise ScmsimError(
                f"The net takes [patient, {features}] or [{count}, patient, {features}], not "
                f"{list(x.shape)}."
            )
        outputs = self._stack(None, self.training)(x.expand(count, -1, -1))
        return outputs[0] if x.dim() == 2 and count == 1 else outputs

    def predict(self, x: Any) -> Array:
        """[..., patient, (control, treated)] probabilities or means, for features or `Patients`."""
        if not isinstance(x, Patients):
            blank = np.zeros(np.shape(x)[:-1])
            x = Patients(x, blank, blank)
        training = self.training
        with torch.no_grad():
            parts = torch.tensor(x.x).split(max(1, _ROWS_AT_ONCE // len(self._numbers)), dim=-2)
            try:
                outputs = [self.eval()(part.to(self.dtype).to(self.device)).cpu() for part in parts]
            finally:
                self.train(training)
        return self._means(torch.cat(outputs, dim=-2).double()).numpy()

    def loaders(
        self, train: Patients, validation: Patients | None = None, batch_size: int = 100
    ) -> list[Any]:
        """For `trainer.fit(net, *loaders)`. Also sets the net's scales from the training rows."""
        for patients in filter(None, (train, validation)):
            if patients.features != train.features or len(patients.realisations) != len(
                self._numbers
            ):
                raise ScmsimError(
                    f"The net is {len(self._numbers)} realisations. It needs as many, with the "
                    "same features, to train and to validate on."
                )
        x, arm, outcome = map(train._stacked, (train.x, train.treatment, train.outcome))
        self(torch.zeros((1, x.shape[-1]), device=self.device))
        if not np.ptp(arm, axis=1).all():
            raise ScmsimError(
                "The training rows have only one arm, so one head could learn nothing."
            )
        self._set_scales("centre", "spread", x)
        if self.outputs == "means":
            self._set_scales("level", "unit", outcome[..., None])
        size = whole_number(batch_size, "batch_size")
        neighbours = getattr(self._attack, "needs_neighbours", False)
        loaders = [Batches(replace(train, neighbours=train), size, self._seed, neighbours)]
        if validation is not None:
            loaders.append(Batches(validation, max(size, _ROWS_AT_ONCE // len(x)), None))
        return loaders

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Lightning cannot clip the gradients of a fused optimiser in mixed precision.
        clips = self._trainer is not None and bool(self.trainer.gradient_clip_val)
        return torch.optim.Adam(self.parameters(), self._learning_rate, fused=not clips)

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Each realisation has a norm of its own, as it would have alone."""
        if not gradient_clip_val or gradient_clip_algorithm == "value":
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)
            return
        gradients = [each.grad for each in self.parameters() if each.grad is not None]
        norms = torch.cat([gradient.flatten(1) for gradient in gradients], dim=1).norm(dim=1)
        for gradient in gradients:
            gradient *= (gradient_clip_val / (norms + 1e-6)).clamp(max=1)[:, None, None]

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Processes share out the patients of each training batch from `loaders`."""
        if not isinstance(batch, Batch):
            return batch
        rank, processes = self.trainer.global_rank, self.trainer.world_size
        if self.trainer.training and batch.x.dim() == 3 and 1 < processes <= batch.x.shape[1]:
            batch = map_tensors(batch, lambda tensor: tensor[:, rank::processes])
        return batch.to(self.dtype)  # Before the move, since some devices have no float64.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self._stopping:
            # A limit on steps or time may end training between two validations.
            if self.trainer.should_stop or self.global_step == self.trainer.max_steps:
                self._stopping.restore()  # The checkpoint shares the weights' memory.
            checkpoint[_PROGRESS] = self._stopping.state_dict(), states_of(self._dropped)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        is_resuming = self._trainer is not None and self.trainer.state.fn == "fit"
        self._resumed = checkpoint.get(_PROGRESS) if is_resuming else None

    def on_train_start(self) -> None:
        self._stopping = Stopping(self.parameters(), self._patience)
        if self._resumed:
            (stopping, dropped), self._resumed = self._resumed, None
            self._stopping.load_state_dict(stopping)
            self._stopping.go_on()
            set_states(self._dropped, dropped)
            self._note_progress()

    def training_step(self, given: Any, index: int) -> Tensor | None:
        batch, members = self._running_part(given)
        adversarial = self._adversarial(batch, members)
        if self.automatic_optimization:
            return self._loss(batch, adversarial, self._stack(members, True), None)
        optimizer: Any = self.optimizers()
        for arm, other in enumerate((self.treated, self.control)):
            optimizer.zero_grad()
            self.manual_backward(self._loss(batch, adversarial, self._stack(members, True), arm))
            other.zero_grad()  # Without a gradient, Adam's momentum leaves it alone too.
            optimizer.step()
        return None

    def validation_step(self, given: Any, index: int) -> None:
        batch, members = self._running_part(given)
        stack = self._stack(members, False).factual(batch.treatment)
        self._validated.append((factual_loss(stack(batch.x), batch).sum(dim=1), batch.x.shape[1]))

    def on_validation_epoch_end(self) -> None:
        sums, counts = zip(*self._validated, strict=True)
        losses, self._validated = torch.stack(sums).sum(dim=0) / sum(counts), []
        # With the user's own loaders each process sees other rows, yet all must stop together.
        losses = self.trainer.strategy.reduce(losses)
        if self._stopping is None:
            self.log("val_loss", losses.mean())
            return
        self._stopping.record(losses)
        self.log("val_loss", self._stopping.mean_loss)
        self._note_progress()
        # Checkpoints are written next, and the last one should hold the weights that are kept.
        if self.trainer.should_stop or self.current_epoch + 1 == self.trainer.max_epochs:
            self._stopping.restore()

    def predict_step(self, given: Any, index: int = 0, dataloader_idx: int = 0) -> Tensor:
        """As `predict`, for a `Batch`, features alone, or a tuple that starts with them."""
        x = given[0] if isinstance(given, list | tuple) else getattr(given, "x", given)
        outputs = self._means(self(x.to(self.dtype)))
        return outputs[0] if outputs.dim() == 3 and len(outputs) == 1 else outputs

    def on_train_end(self) -> None:
        if self._stopping:
            self._stopping.restore()
        self._stopping = None

    def _note_progress(self) -> None:
        assert self._stopping
        if self._stopping.best_epochs.any():
            self.best_epochs = self._stopping.best_epochs.numpy()
        self.trainer.should_stop |= not len(self._stopping.running)

    def _means(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid() if self.outputs == "logits" else outputs

    def _set_scales(self, centre: str, spread: str, values: Array) -> None:
        varies = np.ptp(values, axis=1, keepdims=True) > 0
        sd = np.where(varies, values.std(axis=1, keepdims=True), 1)
        for name, scale in ((centre, values.mean(axis=1, keepdims=True)), (spread, sd)):
            self.get_buffer(name).copy_(torch.tensor(scale).to(self.dtype))

    def _generators(self, purpose: str) -> list[np.random.Generator]:
        return [np.random.default_rng(address(self._seed, purpose, n)) for n in self._numbers]

    def _stack(self, members: Tensor | None, training: bool) -> Stack:
        chosen = slice(None) if members is None else members
        places = range(len(self._numbers)) if members is None else members.tolist()
        return Stack(
            self.shared.layers(members),
            (self.control.layers(members), self.treated.layers(members)),
            tuple(self.get_buffer(name)[chosen] for name in _SCALES),
            self.outputs,
            self._dropout,
            [self._dropped[place] for place in places] if training and self._dropped else (),
        )

    def _running_part(self, given: Any) -> tuple[Batch, Tensor | None]:
        """Realisations that have stopped cost nothing more. None stands for all of them."""
        count, binary = len(self._numbers), self.outputs == "logits"
        batch = given
        if not isinstance(given, Batch):
            batch = batch_of(Patients(*given)).to(self.dtype).to(self.device)
        if binary and not batch.binary:
            raise ScmsimError("The outcome is not 0 or 1. Make the net with binary=False.")
        batch = replace(batch, binary=binary)
        if batch.x.dim() == 2:
            batch = map_tensors(batch, lambda tensor: tensor.expand(count, *tensor.shape))
        if self._stopping is None or len(self._stopping.running) == count:
            return batch.to(self.dtype), None
        members = self._stopping.running.to(self.device)
        return map_tensors(batch, lambda tensor: tensor[members].to(self.dtype)), members

    def _adversarial(self, batch: Batch, members: Tensor | None) -> Tensor | None:
        if self._attack is None:
            return None
        with torch.no_grad():
            stack = self._stack(members, False)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(address(self._seed, self.global_step))
            return self._attack(self._heads_for_attack(stack, batch), batch).detach()

    def _heads_for_attack(self, stack: Stack, batch: Batch) -> Stack:
        return stack.factual(batch.treatment) if getattr(self._attack, "_factual", False) else stack

    def _loss(
        self, batch: Batch, adversarial: Tensor | None, stack: Stack, arm: int | None
    ) -> Tensor:
        """A sum over realisations, so that each one's gradient is what it would be alone."""
        losses = factual_loss(stack.factual(batch.treatment)(batch.x), batch)
        if adversarial is not None:
            loss = getattr(self._attack, "training_loss", factual_loss)
            attacked = loss(self._heads_for_attack(stack, batch)(adversarial), batch)
            losses = losses + self._attack_weight * (attacked - losses)
        counted = torch.ones_like(losses) if arm is None else (batch.treatment == arm)
        means = (losses * counted).sum(dim=1) / counted.sum(dim=1).clamp(min=1)
        total = (means / stack.scales[-1].ravel() ** 2).sum()
        if not total.isfinite():
            raise ScmsimError("The loss is no longer finite. Lower learning_rate, or rescale.")
        return total
