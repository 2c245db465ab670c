"""Normal variables with correlated noise, as plain declarations with latent common causes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scmsim.errors import ScmsimError
from scmsim.model.distributions import Distribution, Normal
from scmsim.model.domain import Array
from scmsim.model.equations import Linear

MOST_CORRELATED = 1000


class SharedNoise(Normal):
    """A standard normal that is always latent."""

    def __init__(self) -> None:
        super().__init__(0, 1)


def correlated(normals: Mapping[str, Normal], correlation: ArrayLike) -> dict[str, Any]:
    """Normal variables whose noise has this correlation: one number, or a matrix in their order.

    They share latent causes, so to set one does not move the others.

    >>> from scmsim import SCM
    >>> world = SCM(correlated({"height": Normal(170, 10), "weight": Normal(70, 12)}, 0.5))
    >>> round(world.expectation("weight", given={"height": 180}), 1)
    76.0
    """
    are_normal = isinstance(normals, Mapping) and all(type(n) is Normal for n in normals.values())
    if not are_normal or not 2 <= len(normals) <= MOST_CORRELATED:
        raise ScmsimError(
            f"correlated takes a dictionary of 2 to {MOST_CORRELATED:,} Normal variables. For "
            "other shapes, correlate latent normals and write functions of them."
        )
    matrix = _checked(correlation, len(normals))
    # Each keeps as much noise of its own as it can, so that it can be evidence.
    own = 0.95 * np.linalg.eigvalsh(matrix)[0]
    loadings = np.linalg.cholesky(matrix - own * np.eye(len(matrix)))
    is_shared = np.count_nonzero(loadings, axis=0) > 1
    causes = [f"{name}_shared" for name, shared in zip(normals, is_shared, strict=True) if shared]
    declarations: dict[str, Any] = dict.fromkeys(causes, SharedNoise())
    for (name, normal), row in zip(normals.items(), loadings[:, is_shared], strict=True):
        if name in causes:
            raise ScmsimError(f"correlated names a latent cause {name!r}. Rename your variable.")
        shared = Linear({cause: w for cause, w in zip(causes, row, strict=True) if w})
        declarations[name] = Distribution(
            "CorrelatedNormal", **normal._parameters, shared=shared, own=np.sqrt(1 - row @ row)
        )
    return declarations


def _checked(correlation: Any, size: int) -> Array:
    try:
        matrix = np.array(correlation, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if not matrix.ndim:
        matrix = np.where(np.eye(size), 1, matrix)
    is_square = matrix.shape == (size, size)
    if not (is_square and np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)):
        raise ScmsimError(
            f"The correlation is one number, or a symmetric {size} × {size} matrix with ones on "
            "its diagonal. Give the spreads as each Normal's sd."
        )
    if np.linalg.eigvalsh(matrix)[0] < 1e-9:
        raise ScmsimError(
            "No distinct variables have these correlations: the matrix is not positive definite. "
            "Weaken them, or write a variable that others determine as a function of those."
        )
    return matrix
