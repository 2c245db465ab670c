"""The normal inverse CDF to double precision (Wichura 1988, algorithm AS 241).

It is here, and not scipy's, because each part of it can be made to vectorise.
"""

import math
from typing import Any

import numpy as np

from scmsim.compiler.jit import seldom
from scmsim.engine.elementary import log_of_positive, polynomial
from scmsim.model.domain import Array

CENTRE = 0.425
_FAR_OUT = math.exp(-25)

# Numerator and denominator of each rational piece, highest power first.
# fmt: off
_CENTRAL = (
    (2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4,
     4.5921953931549871457e4, 1.3731693765509461125e4, 1.9715909503065514427e3,
     1.3314166789178437745e2, 3.3871328727963666080),
    (5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4,
     2.1213794301586595867e4, 5.3941960214247511077e3, 6.8718700749205790830e2,
     4.2313330701600911252e1, 1.0),
)
_NEAR = (
    (7.7454501427834140764e-4, 2.2723844989269184583e-2, 2.4178072517745061177e-1,
     1.2704582524523683826, 3.6478483247632046050, 5.7694972214606914055,
     4.6303378461565452959, 1.4234371107496835773),
    (1.0507500716444168432e-9, 5.4759380849953449460e-4, 1.5198666563616457197e-2,
     1.4810397642748007459e-1, 6.8976733498510000455e-1, 1.6763848301838038494,
     2.0531916266377588219, 1.0),
)
_FAR = (
    (2.0103343992922881327e-7, 2.7115555687434875782e-5, 1.2426609473880784386e-3,
     2.6532189526576123093e-2, 2.9656057182850489123e-1, 1.7848265399172913358,
     5.4637849111641143699, 6.6579046435011037772),
    (2.0442631033899397856e-15, 1.4215117583164458887e-7, 1.8463183175100546818e-5,
     7.8686913114561329059e-4, 1.4875361290850614853e-2, 1.3692988092273580531e-1,
     5.9983220655588793769e-1, 1.0),
)
# fmt: on


def _ratio(piece: tuple[tuple[float, ...], ...], x: Any) -> Any:
    return polynomial(piece[0], x) / polynomial(piece[1], x)


def _central(v: Any) -> Any:
    offset = v - 0.5
    return offset * _ratio(_CENTRAL, 0.180625 - offset * offset)


def _depth(v: float) -> float:
    return math.sqrt(-log_of_positive(min(v, 1.0 - v)))


@seldom
def normal_quantiles(noise: Array, out: Array, places: Array, tails: Array) -> None:
    """A whole column. The tails are gathered first, because a branch on each would mispredict."""
    for i in range(len(out)):
        out[i] = _central(noise[i])
    count = np.uint64(0)
    for i in range(len(out)):
        places[count] = i
        count += np.uint64(abs(noise[i] - 0.5) > CENTRE)
    for i in range(np.int64(count)):
        tails[i] = noise[places[i]]
    for i in range(np.int64(count)):
        tails[i] = math.copysign(_depth(tails[i]), tails[i] - 0.5)
    for i in range(np.int64(count)):
        tails[i] = math.copysign(_ratio(_NEAR, abs(tails[i]) - 1.6), tails[i])
    for i in range(np.int64(count)):
        v, out[places[i]] = noise[places[i]], tails[i]
        if min(v, 1.0 - v) < _FAR_OUT:
            out[places[i]] = math.copysign(_ratio(_FAR, _depth(v) - 5.0), v - 0.5)


def normal_quantiles_in_numpy(noise: Array) -> Array:
    out: Array = _central(noise)
    tails = np.flatnonzero(abs(noise - 0.5) > CENTRE)
    nearest = np.minimum(noise[tails], 1.0 - noise[tails])
    depth = np.sqrt(-log_of_positive(nearest))
    size = np.where(nearest < _FAR_OUT, _ratio(_FAR, depth - 5.0), _ratio(_NEAR, depth - 1.6))
    out[tails] = np.copysign(size, noise[tails] - 0.5)
    return out
