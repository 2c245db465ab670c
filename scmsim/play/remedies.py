"""What to do about an agent that numba cannot compile, chosen by the words of numba's error."""

import re

from scmsim.bandit.agent import Prior, Seen
from scmsim.compiler.kernel import without_colours

_REMEDIES = {
    r"lowering WholeState_.*\)\.(\w+) = ": (
        "state.{0} cannot be assigned to. For a number that changes, give state() an array such as "
        "np.zeros(1), and change state.{0}[0]."
    ),
    r"getitem\(WholeState_.*Literal\[str\]\((\w+)\)": "Write state.{0}, and not state['{0}'].",
    r"Unknown attribute '(\w+)' of type WholeState_": (
        "state() returns no entry called '{0}'. Add it."
    ),
    r"Unknown attribute '\w+' of type Seen": f"seen has {', '.join(Seen._fields)}.",
    r"Unknown attribute '\w+' of type Prior": f"prior has {', '.join(Prior._fields)}.",
    r"Unknown attribute '\w+' of type array\(uint64, 1d": (
        "rng has no methods. Pass it to scmsim.draw, as in draw.integer(rng, n)."
    ),
}


def remedy_for(error: Exception) -> str:
    text = without_colours(error)
    for complaint, remedy in _REMEDIES.items():
        if found := re.search(complaint, text):
            return remedy.format(*found.groups())
    return (
        "choose(state, seen, rng) must return (an arm's number, a memo), with a memo of one type "
        "throughout, and learn(state, seen, arm, memo, outcome) can change only the state's arrays."
    )
