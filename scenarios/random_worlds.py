"""Seeded random worlds, each with a confounded treatment X and an outcome Y whose effect varies."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from scmsim import SCM, Bernoulli, Equation, Linear, Logistic, Normal, Table
from scmsim.errors import require_known, whole_number

__all__ = ["world"]

MECHANISMS = ("linear", "table", "network")
_MOST_PARENTS, _HIDDEN_UNITS, _PILOT_ROWS, _MOST_VARIABLES = 3, 8, 500, 1000


def world(seed: Any = 0, variables: int = 10, mechanism: str = "network", hidden: int = 0) -> SCM:
    """The observed `variables` are X, Y and covariates V1, V2 and so on, numbered at random.

    `seed` is a number or a NumPy generator. Each `hidden` cause, U1 and so on, is a parent of two
    observed variables, which for the first are X and Y. A real variable has a variance near 1, so
    that variances do not give the causal order away. With "table", all variables are 0 or 1.

    >>> model = world(3, variables=5, mechanism="linear", hidden=1)
    >>> list(model.sample(1, seed=0)), bool(model.adjustment_sets("X", "Y"))
    (['V1', 'V2', 'V3', 'X', 'Y'], False)
    """
    require_known(mechanism, MECHANISMS, "mechanism")
    count = whole_number(variables, "variables", 3, _MOST_VARIABLES) - 2
    latent = [f"U{number + 1}" for number in range(whole_number(hidden, "hidden", 0, count + 2))]
    rng = np.random.default_rng(seed)
    names = [f"V{number + 1}" for number in range(count)]
    parents = _graph(rng, [names[place] for place in rng.permutation(count)], latent)
    equations = _tables(rng, parents) if mechanism == "table" else _reals(rng, parents, mechanism)
    return SCM({name: equations[name] for name in (*latent, *names, "X", "Y")}, latent)


def _graph(rng: np.random.Generator, order: list[str], latent: list[str]) -> dict[str, list[str]]:
    """Each variable's parents, in causal order. Y's leave out X, and begin with one of X's."""

    def some(names: list[str], least: int, most: int) -> list[str]:
        size = min(int(rng.integers(least, most + 1)), len(names))
        return [names[place] for place in rng.permutation(len(names))[:size]]

    parents = {name: list[str]() for name in latent}
    parents |= {name: some(order[:place], 0, _MOST_PARENTS) for place, name in enumerate(order)}
    parents["X"] = some(order, 1, _MOST_PARENTS)
    parents["Y"] = list(dict.fromkeys([parents["X"][0], *some(order, 2, _MOST_PARENTS + 1)]))
    for place, name in enumerate(latent):
        for child in some([*order, "X", "Y"], 2, 2) if place else ("X", "Y"):
            parents[child].append(name)
    return parents


def _tables(rng: np.random.Generator, parents: dict[str, list[str]]) -> dict[str, Any]:
    """X's chances keep away from 0 and 1, so that every kind of patient may have either arm."""
    equations = {}
    for name, own in parents.items():
        edge = 0.2 if name == "X" or not own else 0.05
        chances = rng.uniform(edge, 1 - edge, (2,) * len(own))
        if name == "Y":
            modifiers = rng.permutation(len(own)) < rng.integers(1, 4)
            boost = rng.normal(rng.normal(0, 0.5), 1, 1 + modifiers)
            own, odds = ["X", *own], np.log(chances / (1 - chances))
            chances = expit(np.stack([odds, odds + boost]))
        equations[name] = Table(own, np.stack([1 - chances, chances], axis=-1))
    return equations


def _reals(rng: np.random.Generator, parents: dict[str, list[str]], kind: str) -> dict[str, Any]:
    """A pilot sample, drawn as the equations are made, gives each its scale."""
    equations, pilot = dict[str, Any](), dict[str, Any]()

    def mechanism(own: Sequence[str], sd: float, mean: float = 0.0) -> tuple[Any, Any, Any]:
        inputs = np.column_stack([pilot[parent] for parent in own])
        return (_line if kind == "linear" else _network)(rng, inputs, sd, mean)

    for name, own in parents.items():
        noise, explained = rng.normal(size=_PILOT_ROWS), rng.uniform(0.3, 0.7) * bool(own)
        rest = float(np.sqrt(1 - explained))
        if not own:
            equations[name], pilot[name] = Normal(0, 1), noise
        elif name == "X":
            function, line, _ = mechanism(own, 0.7)
            chance = Logistic(dict(zip(own, line[0], strict=True)), line[1]) if line else None
            equations[name] = Bernoulli(chance or Equation(own, _as_chance(function)))
        elif name == "Y":
            places = sorted(rng.permutation(len(own))[: rng.integers(1, 4)].tolist())
            base = mechanism(own, np.sqrt(0.75 * explained))[0]
            effect = mechanism([own[place] for place in places], 0.5, rng.normal(0, 0.4))[0]
            mean: Any = Equation(["X", *own], _with_effect(base, effect, places))
            equations[name] = Normal(mean, float(np.sqrt(0.85 - 0.75 * explained)))
        else:
            function, line, values = mechanism(own, np.sqrt(explained))
            mean = (
                Linear(dict(zip(own, line[0], strict=True)), line[1])
                if line
                else Equation(own, function)
            )
            equations[name], pilot[name] = Normal(mean, rest), values + rest * noise
    return equations


def _line(rng: np.random.Generator, inputs: Any, sd: float, mean: float) -> tuple[Any, Any, Any]:
    """A function with that mean and sd, its weights and intercept, and its values on the pilot."""
    weights = rng.uniform(0.5, 2, inputs.shape[1]) * rng.choice([-1, 1], inputs.shape[1])
    weights *= sd / (inputs @ weights).std()
    return (
        lambda *x: mean + np.array(x) @ weights,
        (weights.tolist(), mean),
        mean + inputs @ weights,
    )


def _network(rng: np.random.Generator, inputs: Any, sd: float, mean: float) -> tuple[Any, Any, Any]:
    first = rng.normal(0, 1.5 / np.sqrt(inputs.shape[1]), (inputs.shape[1], _HIDDEN_UNITS))
    shifts, second = rng.normal(size=(2, _HIDDEN_UNITS))
    values = second @ np.tanh(first.T @ inputs.T + shifts[:, None])
    centre = values.sum() / len(values)
    values -= centre
    scale = sd / np.sqrt(values @ values / len(values))
    second, level = scale * second, float(mean - scale * centre)
    values = mean + scale * values
    return lambda *x: level + np.tanh(np.array(x) @ first + shifts) @ second, None, values


def _as_chance(log_odds: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *x: 1 / (1 + np.exp(-log_odds(*x)))


def _with_effect(base: Any, effect: Any, places: list[int]) -> Callable[..., Any]:
    return lambda X, *x: base(*x) + (X - 0.5) * effect(*[x[place] for place in places])
