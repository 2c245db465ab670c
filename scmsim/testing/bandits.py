"""Strategies for worlds with intents: of several actors, or at several visits."""

import itertools
import string
from typing import Any

from scmsim.bandit import Bandit
from scmsim.errors import ScmsimError
from scmsim.model.distributions import Noisy, Table
from scmsim.scm import SCM
from scmsim.testing.choices import MOST_STATES, Size, Tables, size_range, st
from scmsim.testing.source import DeferredCall

_ERRORS = (0, 0.5, 0.1, 0.25, 0.04, 0.001, 1)


def intent_bandits(
    *, arms: Size = 3, classes: Size = 3, actors: Size = 2, states: Size = 4, noise: float = 0.0
) -> st.SearchStrategy[Bandit]:
    """Bandits whose latent U has `states` values, and drives both the outcome Y and the actors.

    Each class (A, B, ...) has a different policy of U, and `actors` members (A1, A2, ...) who err
    at rates of up to `noise`. The treatment X is what A1 intends.

    >>> from scmsim.testing import falsify
    >>> def intents_help(bandit):
    ...     return bandit.value() >= bandit.value([]) - 1e-9
    >>> bool(falsify(intents_help, bandit=intent_bandits(), examples=20))
    True
    """
    if not 0 <= noise <= 1:
        raise ScmsimError(f"noise is a probability, not {noise!r}.")
    sizes = {
        "arms": size_range(arms, "arms", 2, MOST_STATES),
        "states": size_range(states, "states", 2, MOST_STATES),
        "classes": size_range(classes, "classes", 1, 10),
        "actors": size_range(actors, "actors", 1, 10),
    }
    if sizes["arms"][0] ** sizes["states"][0] < sizes["classes"][0]:
        raise ScmsimError("That is more classes than there are policies. Raise the least states.")
    errors = dict.fromkeys(error for error in (*_ERRORS, noise) if error <= noise)
    return _intent_bandits(sizes, list(errors))


@st.composite
def _intent_bandits(draw: st.DrawFn, sizes: dict[str, range], errors: list[float]) -> Any:
    most = {name: options[-1] for name, options in sizes.items()}
    choices = Tables(draw)
    arms, states, classes = (choices.pick(sizes[name]) for name in ("arms", "states", "classes"))
    hidden = {"U": DeferredCall(Table, [], choices.table([], states, positive=True))}
    chances = choices.table([(0, arms), (1, states)], 2, positive=False)
    outcome = DeferredCall(Table, ["X", "U"], chances)
    certain = [[int(arm == other) for other in range(arms)] for arm in range(arms)]
    actors, taken = {}, set()
    for letter in string.ascii_uppercase[: min(classes, arms**states)]:
        members = choices.pick(sizes["actors"])
        policy = tuple(choices.pick(range(arms)) for _ in range(most["states"]))[:states]
        if policy in taken:
            every = itertools.product(range(arms), repeat=states)
            policy = next(other for other in every if other not in taken)
        taken.add(policy)
        rates = [choices.pick(errors) for _ in range(most["actors"])]
        for member, error in enumerate(rates[:members]):
            name = f"{letter}{member + 1}"
            actors[name] = DeferredCall(Table, ["U"], [certain[arm] for arm in policy])
            if error:
                hidden[f"policy_{letter}"] = actors[name]
                actors[name] = DeferredCall(Noisy, f"policy_{letter}", error)
    equations = hidden | actors | {"X": DeferredCall(Table, ["A1"], certain), "Y": outcome}
    world = DeferredCall(SCM, equations, latent=list(hidden))
    return DeferredCall(Bandit, world, treatment="X", outcome="Y", intents=list(actors)).made()


def visit_bandits(
    *, visits: Size = 2, arms: Size = 2, states: Size = 2
) -> st.SearchStrategy[Bandit]:
    """Bandits whose visit k has a sign Sk, an intent Ik, and then a decision Xk.

    A latent U drives the signs, the intents and the outcome Y. Each treatment's natural value is
    its intent, and each decision sees the whole history.

    >>> from scmsim.testing import falsify
    >>> def the_best_regime_beats_practice(bandit):
    ...     best = bandit.world.best_regime("Y", bandit.decisions)
    ...     return best.value >= bandit.world.expectation("Y") - 1e-9
    >>> bool(falsify(the_best_regime_beats_practice, bandit=visit_bandits(), examples=20))
    True
    """
    sizes = size_range(visits, "visits", 1, 3), size_range(arms, "arms", 2, 3)
    return _visit_bandits(*sizes, size_range(states, "states", 2, 3))


@st.composite
def _visit_bandits(draw: st.DrawFn, visits: range, arms: range, states: range) -> Any:
    choices, sizes, equations = Tables(draw), dict[str, int](), {}
    count, arm_count, state_count = map(choices.pick, (visits, arms, states))

    def declare(name: str, parents: list[str], size: int) -> None:
        table = choices.table(list(enumerate(map(sizes.__getitem__, parents))), size, name == "U")
        equations[name], sizes[name] = DeferredCall(Table, parents, table), size

    declare("U", [], state_count)
    certain = [[int(arm == other) for other in range(arm_count)] for arm in range(arm_count)]
    history, last, decisions = list[str](), list[str](), {}
    for visit in range(1, count + 1):
        sign, intent, treatment = (f"{letter}{visit}" for letter in "SIX")
        declare(sign, ["U", *last], state_count)
        declare(intent, ["U", sign], arm_count)
        equations[treatment], sizes[treatment] = DeferredCall(Table, [intent], certain), arm_count
        decisions[treatment], last = [*history, sign, intent], [sign, treatment]
        history += [sign, intent, treatment]
    declare("Y", ["U", last[0], *decisions], 2)
    world, intents = DeferredCall(SCM, equations, latent=["U"]), history[1::3]
    return DeferredCall(Bandit, world, decisions=decisions, outcome="Y", intents=intents).made()
