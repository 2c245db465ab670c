"""A frozen SciPy distribution as a declaration."""

import copy
from typing import Any

import scipy

from scmsim.errors import ScmsimError
from scmsim.model.distributions import Categorical, Distribution


class FromScipy(Distribution):
    def __init__(self, law: Any, parameters: dict[str, Any]) -> None:
        super().__init__("SciPy", **parameters)
        self.law = copy.copy(law)


def as_declaration(name: str, given: Any) -> Any:
    """Anything that is not from SciPy comes back as it is."""
    if isinstance(given, type) or not (hasattr(given, "rvs") or hasattr(given, "icdf")):
        return given
    law = getattr(given, "dist", given)
    if not isinstance(law, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
        raise ScmsimError(
            f"{name!r} needs a frozen SciPy distribution of one number, such as "
            "scipy.stats.gamma(2). For several normals, use scmsim.correlated."
        )
    names = [*(law.shapes or "").replace(",", " ").split(), "loc"]
    if isinstance(law, scipy.stats.rv_continuous):
        names.append("scale")
    values = dict(zip(names, getattr(given, "args", ()), strict=False)) | getattr(given, "kwds", {})
    values = {"loc": 0, "scale": 1} | values
    if lacking := [each for each in names if each not in values]:
        raise ScmsimError(f"{name!r} is not frozen. Call it with its {' and '.join(lacking)}.")
    if hasattr(law, "xk"):  # It lists its values, which need not be whole.
        return Categorical(law.pk, (law.xk + values["loc"]).tolist())
    return FromScipy(law, {each: values[each] for each in names})
