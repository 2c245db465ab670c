"""A plain Python interpreter of small models, and a strategy that makes them.

It shares no code with the engine. A model is a list of variables, parents first.
"""

import hashlib
import itertools
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from scmsim import SCM, Bernoulli, Equation, Table

MASK = 2**64 - 1
STEP = 0x9E3779B97F4A7C15


def mix(bits):
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


def address(*parts):
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def noise(seed, name, unit):
    key = mix(mix(address(seed, "world")) ^ address(name, 0))
    return ((mix(key + unit * STEP & MASK) >> 12) + 0.5) / 2**52


# Each takes two parents in 0..2 and returns a value in 0..2.
FUNCTIONS = [
    lambda a, b: (a + 2 * b) % 3,
    lambda a, b: (a > 0) + (b > 0),
    lambda a, b: a == b,
    lambda a, b: (a - b) // 2 + 1,
]
CHANCES = [lambda a, b: (a + b) / 4, lambda a, b: 0.9 if a > b else 0.2]


@dataclass
class Variable:
    name: str
    parents: list
    kind: str
    content: object

    def value(self, parents, v):
        if self.kind == "function":
            return int(self.content(*parents))
        if self.kind == "bernoulli":
            return int(v < self.content(*parents))
        return sum(bool(v >= cut) for cut in self.cuts(parents))

    def cuts(self, parents):
        if self.kind == "table":
            return list(itertools.accumulate(self.content[tuple(parents)]))[:-1]
        return [self.content(*parents)] if self.kind == "bernoulli" else []


def build(model):
    def declared(variable):
        if variable.kind == "table":
            return Table(variable.parents, variable.content)
        equation = Equation(variable.parents, variable.content)
        return Bernoulli(equation) if variable.kind == "bernoulli" else equation

    return SCM({variable.name: declared(variable) for variable in model})


def solve(model, noises, do=None):
    values = {}
    for variable in model:
        parents = [values[parent] for parent in variable.parents]
        values[variable.name] = (do or {}).get(
            variable.name, variable.value(parents, noises[variable.name])
        )
    return values


def sample(model, n, seed, do=None):
    return [solve(model, {v.name: noise(seed, v.name, u) for v in model}, do) for u in range(n)]


def all_units(model):
    """Each (probability, noises), with one noise from every interval that any world tells apart."""
    choices = []
    for variable in model:
        settings = itertools.product(range(3), repeat=len(variable.parents))
        cuts = {round(cut, 12) for parents in settings for cut in variable.cuts(parents)}
        ends = itertools.pairwise(sorted(cuts | {0.0, 1.0}))
        choices.append([(high - low, (low + high) / 2) for low, high in ends])
    for choice in itertools.product(*choices):
        widths, noises = zip(*choice, strict=True)
        yield np.prod(widths), dict(zip((v.name for v in model), noises, strict=True))


@st.composite
def models(draw, most=5):
    # Tenths do not add up exactly in binary, which is the point of using them.
    rows = st.sampled_from(
        [(0.1, 0.2, 0.7), (0.3, 0.0, 0.7), (1.0, 0.0, 0.0), (0.0, 0.3, 0.7), (0.5, 0.2, 0.3)]
    )
    model = []
    for index in range(draw(st.integers(2, most))):
        names = draw(st.permutations([variable.name for variable in model]))
        kind = draw(st.sampled_from(["table", "function", "bernoulli"])) if index > 1 else "table"
        if kind == "table":
            parents = names[: draw(st.integers(0, min(2, index)))]
            cells = [draw(rows) for _ in range(3 ** len(parents))]
            content = np.reshape(cells, (3,) * (len(parents) + 1))
        else:
            parents = names[:2]
            content = draw(st.sampled_from(FUNCTIONS if kind == "function" else CHANCES))
        model.append(Variable(f"V{index}", parents, kind, content))
    return model
