"""Play an agent on a randomised log, keeping the patients whose arm it would have chosen.

Those are a fair sample whatever it chooses (Li, Chu, Langford and Wang 2011), once the larger arms
have been thinned to the size of the smallest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from scmsim import draw
from scmsim.bandit import Seen
from scmsim.intents.keys import row_key
from scmsim.model.domain import Array
from scmsim.play.prepared import state_source


def recipe(
    start: Any, choose: Any, learn: Any, is_array: tuple[bool, ...]
) -> tuple[str, dict[str, Any]]:
    fields, state = state_source(is_array, "borrowed({})")
    source = f"""\
def kernel(prior, log, order, horizon, shuffle, rng, pulls, {fields}):
    state = {state}
    start(state, Prior(*prior), rng)
    return play(state, log, order, horizon, borrowed(shuffle), borrowed(rng), borrowed(pulls))
"""
    return source, {"start": start, "play": _make_loop(choose, learn)}


def _make_loop(choose: Callable[..., Any], learn: Callable[..., Any]) -> Callable[..., Any]:
    def play(
        state: Any, log: Any, order: Array, horizon: int, shuffle: Array, rng: Array, pulls: Array
    ) -> tuple[bool, float]:
        """True and the mean outcome, or False and an arm that does not exist.

        `order` lists the rows that may be used, and is shuffled only as far as they are needed.
        """
        contexts, intents, features, arms, rewards, chance_of_keeping = log
        kept, total = 0, 0.0
        for place in range(len(order)):
            other = place + draw.integer(shuffle, len(order) - place)
            row = order[other]
            order[other], order[place] = order[place], row
            if draw.uniform(shuffle) > chance_of_keeping[arms[row]]:
                continue
            key = row_key(contexts[row], intents[row])
            seen = Seen(contexts[row], intents[row], features[row], key)
            arm, memo = choose(state, seen, rng)
            if not 0 <= arm < len(pulls):
                return False, np.float64(arm)
            if arm == arms[row]:
                learn(state, seen, arm, memo, rewards[row])
                pulls[arm] += 1
                kept, total = kept + 1, total + rewards[row]
                if kept == horizon:
                    break
        return True, total / kept if kept else np.nan

    return play
