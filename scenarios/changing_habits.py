"""The Confounded Physicians, of whom the lenient ones come to do the opposite part-way."""

from scmsim import SCM, Agent, Bandit, Clock, Equation, Study, roster
from scmsim.agents import HIRDC, Oracle, Restarting, Thompson

from . import confounded_physicians

__all__ = ["study", "world"]


def world(change: int = 5000) -> SCM:
    """The drugs work as before. From the trial numbered `change`, P1's intent means the reverse."""
    habit = Equation(["S", "R", "t"], lambda S, R, t: S ^ R ^ (t >= change), values=[0, 1])
    return confounded_physicians.world().extend({"t": Clock()}).do(P1=habit)


def study(change: int = 5000, noise: float = 0.04, actors_per_class: int = 3) -> Study:
    """HI-RDC as it is and with two ways to forget, and an oracle whom habits cannot mislead."""
    errors = [noise] * actors_per_class
    actors = roster("stringent", "P2", errors) | roster("lenient", "P1", errors)
    bandit = Bandit(world(change).extend(actors), treatment="X", outcome="Y", intents=list(actors))
    agents: dict[str, Agent] = {
        "HI-RDC": HIRDC(),
        "Discounted": HIRDC(explore=Thompson(discount=0.999)),
        "Restarting": HIRDC(explore=Restarting(Thompson())),
        "Oracle": Oracle(),
    }
    return Study(bandit, agents, horizon=10_000, repetitions=500)
