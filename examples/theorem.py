"""Test a theorem on random models, and refute it without its premise: python examples/theorem.py

The front-door formula gives P(Y | do(X)) from the observed joint distribution, if X acts only
through M and no hidden cause touches M.
"""

from scmsim.testing import falsify, finite_models


def front_door_error(world):
    p = world.probability
    formula = sum(
        p({"M": m}, given={"X": 1}) * p({"Y": 1}, given={"X": x, "M": m}) * p({"X": x})
        for m in (0, 1)
        for x in (0, 1)
    )
    return formula - p({"Y": 1}, do={"X": 1})


def the_formula_holds(world):
    return abs(front_door_error(world)) < 1e-9


def models(graph):
    return finite_models(graph, states=2, positive=True)


if __name__ == "__main__":
    print(falsify(the_formula_holds, world=models("X -> M -> Y, X <-> Y")))
    verdict = falsify(the_formula_holds, world=models("X -> M -> Y, M <-> Y"))
    print(verdict)
    print(f"# There the formula is off by {front_door_error(verdict.counterexample['world']):.3f}.")
