"""A strategy for models that break the usual assumptions of smoothness, scale and type."""

from typing import Any

from scmsim.model import distributions as kinds
from scmsim.model.equations import Equation, Linear
from scmsim.scm import SCM
from scmsim.testing.choices import Choices, Size, size_range, st
from scmsim.testing.source import DeferredCall, Lambda

MOST_EQUATIONS = 20

_CAUSES = (
    DeferredCall(kinds.Normal, 0, 1),
    DeferredCall(kinds.Exponential, 0.5),
    DeferredCall(kinds.Uniform, -1, 2),
    DeferredCall(kinds.Normal, 1, 2),
    DeferredCall(kinds.LogNormal, 0, 1),
    DeferredCall(kinds.Gamma, 2, 1),
    DeferredCall(kinds.Beta, 2, 3),
    DeferredCall(kinds.Normal, DeferredCall(Linear, {"A": 1}), 1),
    DeferredCall(kinds.Uniform, 0, DeferredCall(Linear, {"A": 1}, 1)),
    DeferredCall(kinds.Normal, 0, DeferredCall(Linear, {"A": 1})),  # It has no spread where A is 0.
    DeferredCall(kinds.Normal, 1.7e9, 1e6),
    DeferredCall(kinds.Normal, 0, 1e-9),
)
# x and y are earlier real variables, and c is a constant. A is a coin, K a label and N a count.
_EQUATIONS = (
    ("x", "min(x, {c})"),
    ("x y", "x + y"),
    ("x y A", "A * x + (1 - A) * y"),
    ("x y", "min(x, y)"),
    ("x y", "max(x, y + {c})"),
    ("x", "max(-{c}, min(x, {c}))"),
    ("x A", "A * x"),
    ("x y", "x if y > {c} else 0.0"),
    ("x y K", "x if K == 'low' else y if K == 'high' else {c}"),
    ("x", "(x - {c}) ** 2"),
    ("x", "abs(x - {c})"),
    ("x y", "x * y"),
    ("x", "x - 0.2 * (x > {c})"),
    ("x", "x if x < {c} else 3 * x"),
    ("x", "x // {c} * {c}"),
    ("x", "round(x, 1)"),
    ("x", "x % {c}"),
    ("x N", "x + {c} * N"),
    ("x N", "min(x, N + {c})"),
    ("x", "x / (1 + abs(x))"),
    ("x y", "1.0 * (x <= y)"),
)
_SCALINGS = ((1e9, 0), (1e-9, 0), (1, 1e6), (0.1, 0.2))


def hostile_models(equations: Size = 3) -> st.SearchStrategy[SCM]:
    """Models built from switches, minima, rounding, atoms, extreme scales and mixed types.

    Each has a coin A, a label K, a count N, continuous causes X1 to X3, and real variables Y1,
    Y2, ... that are computed from earlier ones.

    >>> from scmsim.testing import falsify
    >>> def has_no_atom(world):
    ...     return world.sample(100, seed=0)["Y1"].is_unique
    >>> bool(falsify(has_no_atom, world=hostile_models(1)))
    False
    """
    return _hostile_models(size_range(equations, "equations", 1, MOST_EQUATIONS))


@st.composite
def _hostile_models(draw: st.DrawFn, counts: range) -> Any:
    choices = Choices(draw)
    declared = {
        "A": DeferredCall(kinds.Bernoulli, choices.pick((0.5, 0.3, 0.98))),
        "K": DeferredCall(kinds.Categorical, [0.5, 0.3, 0.2], ["low", "high", "none"]),
        "N": DeferredCall(kinds.Poisson, choices.pick((1, 4))),
    }
    reals = ["X1", "X2", "X3"]
    declared |= {name: choices.pick(_CAUSES) for name in reals}
    for number in range(1, choices.pick(counts) + 1):
        declared[f"Y{number}"] = _equation(choices, reals)
        reals.insert(0, f"Y{number}")
    return DeferredCall(SCM, declared).made()


def _equation(choices: Choices, reals: list[str]) -> DeferredCall:
    """`reals` has the latest first, which is the likeliest parent, so that equations nest."""
    x = choices.pick(reals[:1] * 3 + reals)
    y = choices.pick([name for name in reals if name != x])
    parameters, body = choices.pick(_EQUATIONS)
    constant, (scale, shift) = choices.pick((0.5, 0.3, 1.0)), choices.pick(_SCALINGS)
    kind = choices.pick(("function",) * 8 + ("scaled", "measured"))
    if kind != "function":
        linear = DeferredCall(Linear, {x: scale}, shift)
        return linear if kind == "scaled" else DeferredCall(kinds.Normal, linear, scale / 2)
    # Parents go by position, so that one compiled function serves every model.
    parents = [{"x": x, "y": y}.get(name, name) for name in parameters.split()]
    return DeferredCall(Equation, parents, Lambda(parameters.split(), body.format(c=constant)))
