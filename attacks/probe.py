"""A user's model as attacks see it: in evaluation mode, left as it was, and never flat."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from scmsim import ScmsimError
from scmsim.errors import require_known
from scmsim.nets.batch import widest_float

Loss = Callable[[Tensor], Tensor]

# Beyond this logit a loss's slope would be lost, which is all that a step needs.
_FARTHEST = {torch.float64: 300.0, torch.float32: 40.0}
_SIGMOIDS = (torch.sigmoid, Tensor.sigmoid, torch.nn.functional.sigmoid, torch.special.expit)


class Probe:
    """Gives logits for a binary outcome, and means for any other."""

    def __init__(self, model: Any, outputs: str | None, binary: bool) -> None:
        declared = getattr(model, "outputs", None)
        outputs = outputs or (declared if isinstance(declared, str) else None)
        self._kind = outputs or ("probabilities" if binary else "means")
        require_known(self._kind, ("logits", "probabilities", "means"), "kind of outputs")
        self.binary = self._kind != "means"
        if self.binary and not binary:
            raise ScmsimError(f"The outcome is not 0 or 1, so the outputs cannot be {self._kind}.")
        self._model = model
        modular = isinstance(model, torch.nn.Module)
        self._modules = list(model.modules()) if modular else []
        tensors = itertools.chain(model.parameters(), model.buffers()) if modular else ()
        self._like = next((tensor for tensor in tensors if tensor.is_floating_point()), None)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        modes = [module.training for module in self._modules]
        try:
            for module in self._modules:
                module.training = False
            with torch.inference_mode(False), torch.no_grad():
                yield
        finally:
            for module, mode in zip(self._modules, modes, strict=True):
                module.training = mode

    def __call__(self, x: Tensor) -> Tensor:
        return self._scores(self._raw(x).to(x.device).to(widest_float(x.device)))

    def gradient(self, x: Tensor, loss: Loss, true_length: bool = False) -> Tensor:
        """Each patient's steepest ascent. At its true length it may round to 0."""
        with torch.enable_grad():
            point = x.detach().clone().requires_grad_()
            with _SlopedSigmoids() if self._kind == "probabilities" else nullcontext():
                raw = self._raw(point)
            if not raw.requires_grad:
                raise ScmsimError("The model's outputs have no gradient. Do not detach them.")
            held = raw.detach().to(x.device).to(widest_float(x.device))
            scores = self._scores(held).requires_grad_()
            (slopes,) = torch.autograd.grad(loss(scores).sum(), scores)
            if self._kind == "probabilities":
                slopes = slopes * (2 + 2 * scores.detach().cosh())
            size = slopes.abs().amax(dim=-1, keepdim=True).clamp(min=torch.finfo(held.dtype).tiny)
            scaled = (slopes / size).to(raw)
            (gradient,) = torch.autograd.grad(raw, point, scaled, materialize_grads=True)
        return gradient.nan_to_num(0) * (size.to(x) if true_length else 1)

    def _raw(self, x: Tensor) -> Tensor:
        raw = self._model(x if self._like is None else x.to(self._like.dtype).to(self._like.device))
        if isinstance(raw, tuple | list):
            raw = torch.stack([part.reshape(x.shape[:-1]) for part in raw], dim=-1)
        if raw.shape != (*x.shape[:-1], 2):
            raise ScmsimError(
                f"For features of shape {list(x.shape)} the model must return (control, treated) "
                f"in the shape {[*x.shape[:-1], 2]}, not {list(raw.shape)}."
            )
        return raw  # type: ignore[no-any-return]

    def _scores(self, raw: Tensor) -> Tensor:
        if raw.isnan().any():
            raise ScmsimError("The model returns NaN.")
        if self._kind == "probabilities":
            if ((raw < 0) | (raw > 1)).any():
                raise ScmsimError(
                    "The model's outputs are not probabilities. Pass outputs='logits'."
                )
            return raw.logit().clamp(-_SlopedSigmoids.REACH, _SlopedSigmoids.REACH)
        farthest = _FARTHEST[raw.dtype]
        return raw.clamp(-farthest, farthest) if self.binary else raw


class _SlopedSigmoids(TorchFunctionMode):
    """A float's sigmoid is exactly 1 from 17 on, and its slope exactly 0. Here a slope remains."""

    REACH = 40.0

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        value = function(*args, **(kwargs or {}))
        if function not in _SIGMOIDS or not args:
            return value
        held = args[0].detach()
        slope = 1 / (2 + 2 * held.clamp(-self.REACH, self.REACH).cosh())
        return value.detach() + slope * (args[0] - held)
