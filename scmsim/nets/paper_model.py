"""The paper's net as an effect model."""

import numpy as np
import scipy

from scmsim.effects.network import IDENTITY, RELU, SIGMOID, Layer, Network
from scmsim.model.domain import Array
from scmsim.nets.fitting import fit_net
from scmsim.nets.patients import Patients

_MOST_BATCHES = 100


def fit_paper(x: Array, treated: Array, outcome: Array, binary: bool, seed: int) -> Network:
    """A quarter of the rows say when to stop. The two heads become one block-diagonal stack."""
    train, validation = Patients(x, treated, outcome, binary=binary).split(0.75, 0.25, seed=seed)
    batch_size = max(100, len(x) // _MOST_BATCHES)
    net = fit_net(train, validation, seed=seed, batch_size=batch_size)
    shared, control, treatment = (
        [[part[0].detach().cpu().double().numpy() for part in pair] for pair in block.layers(None)]
        for block in (net.shared, net.control, net.treated)
    )
    centre, spread, level, unit = (
        net.get_buffer(name).cpu().double().numpy().ravel()
        for name in ("centre", "spread", "level", "unit")
    )
    pairs = shared + [
        [(scipy.linalg.block_diag(a, b) if depth else np.hstack([a, b])), np.hstack([c, d])]
        for depth, ((a, c), (b, d)) in enumerate(zip(control, treatment, strict=True))
    ]
    pairs[0] = [pairs[0][0] / spread[:, None], pairs[0][1] - centre / spread @ pairs[0][0]]
    pairs[-1] = [pairs[-1][0] * unit, pairs[-1][1] * unit + level]
    kinds = [*[RELU] * (len(pairs) - 1), SIGMOID if binary else IDENTITY]
    return [
        Layer(weight, bias.ravel(), np.full(bias.size, kind))
        for (weight, bias), kind in zip(pairs, kinds, strict=True)
    ]
