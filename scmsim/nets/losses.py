"""Each patient's loss, from a model's [..., (control, treated)] logits or means."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from scmsim.nets.batch import Batch


def outcome_loss(output: Tensor, outcome: Tensor, binary: bool) -> Tensor:
    """Cross-entropy, in a form whose slope does not round to 0 for a confident model."""
    if binary:
        return -(outcome * logsigmoid(output) + (1 - outcome) * logsigmoid(-output))
    return (output - outcome) ** 2


def factual_loss(outputs: Tensor, batch: Batch) -> Tensor:
    own = torch.where(batch.treatment == 1, outputs[..., 1], outputs[..., 0])
    return outcome_loss(own, batch.outcome, batch.binary)


def residuals(outputs: Tensor, outcomes: Tensor, binary: bool) -> Tensor:
    """The predicted mean minus the outcome. 1 - σ(z) would round to 0, so it is σ(-z)."""
    if binary:
        return (1 - outcomes) * logsigmoid(outputs).exp() - outcomes * logsigmoid(-outputs).exp()
    return outputs - outcomes
