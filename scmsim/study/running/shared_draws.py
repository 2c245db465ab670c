"""What each repetition drew once for all its units, and how good its recommended arms then are."""

import numpy as np

from scmsim.bandit.nodes import BanditNodes
from scmsim.engine.nodes import spans_of
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program
from scmsim.model.domain import Array
from scmsim.study.endings import DRAW, ERROR_OF_MEANS, SIMPLE_REGRET


def of_shared_draws(
    bandit: BanditNodes, seed: int, repetitions: range, recommended: Array
) -> dict[str, Array]:
    """Each array is [agent, repetition], as `recommended` is."""
    if not bandit.drawn:
        return {}
    nodes, means = bandit.named(bandit.drawn), bandit.means_given_the_draw
    rules = {arm: rule for arm, rule in bandit.rules.items() if not spans_of([rule])[rule]}
    outputs = [*nodes, *rules.values(), *([means.node] if means else [])]
    program = Program(outputs, capacity=len(repetitions))
    block = Block(program).run(stream_keys(seed, "world", repetitions), 0, 1)
    found = {
        DRAW + name: node.domain.array[block[node]] if node.domain.finite else block[node]
        for name, node in zip(bandit.drawn, nodes, strict=True)
    }
    found[SIMPLE_REGRET], found[ERROR_OF_MEANS] = np.array(np.nan), np.array(np.nan)
    if means:
        own, lanes = block[means.node], np.arange(len(repetitions))
        open_to_any = own.copy()
        for arm, rule in rules.items():  # The draw may rule an arm out for a whole repetition.
            open_to_any[rule.domain.array[block[rule]] == 0, arm] = -np.inf
        found[SIMPLE_REGRET] = open_to_any.max(axis=1) - own[lanes, recommended]
        found[ERROR_OF_MEANS] = np.array(means.error)
    return {name: np.broadcast_to(each, recommended.shape).copy() for name, each in found.items()}
