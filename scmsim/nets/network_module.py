"""A fitted model's layers as a torch module, for gradients."""

from scmsim.effects.network import RELU, SIGMOID, SQUARE, Network
from scmsim.errors import needing_extra

with needing_extra("nets"):
    import torch
    from torch import Tensor, nn

_FUNCTIONS = {RELU: torch.relu, SIGMOID: torch.sigmoid, SQUARE: torch.square}


class NetworkModule(nn.Module):
    def __init__(self, network: Network, binary: bool) -> None:
        super().__init__()
        self.outputs = "probabilities" if binary else "means"
        self.weights, self.biases, self.kinds = (
            nn.ParameterList(
                nn.Parameter(torch.tensor(part), requires_grad=False) for part in parts
            )
            for parts in zip(*network, strict=True)
        )
        self._used = [sorted(_FUNCTIONS.keys() & layer.kinds.tolist()) for layer in network]

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weights[0])
        layers = zip(self.weights, self.biases, self.kinds, self._used, strict=True)
        for weight, bias, kinds, used in layers:
            x = x @ weight + bias
            for kind in used:
                x = torch.where(kinds == kind, _FUNCTIONS[kind](x), x)
        return x.clamp(0, 1) if self.outputs == "probabilities" else x
