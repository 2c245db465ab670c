"""Old records of a bandit's world: some of an actor's own practice, and some randomised."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scmsim.bandit import Bandit, decisions_of, nodes_of
from scmsim.bandit.decisions.nodes import Decisions
from scmsim.bandit.participants import Participants, Sampler, Source
from scmsim.bandit.truth.closed_form import remaining_noise
from scmsim.engine.nodes import Node, recoded, substituted
from scmsim.engine.noise import stream_keys
from scmsim.engine.program import Block, Program, evaluate
from scmsim.errors import ScmsimError, listing, require_known, whole_number
from scmsim.tables.sheet import Data
from scmsim.trial.design import MOST_PARTICIPANTS
from scmsim.trial.real_records import read_decisions, read_records, recorded_nodes


class Records(Source):
    """Side data for an agent, drawn anew in each repetition of a study.

    In the `observational` records `actor` chose the arm, so it is also that actor's intent. In the
    `experimental` ones the arms take turns, and nobody's intent is known.

    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> Records(bandit, observational=200, experimental=100).actor
    'intent'
    """

    _rows: Participants | None = None

    def __init__(
        self,
        bandit: Bandit,
        *,
        observational: int = 0,
        experimental: int = 0,
        actor: str | None = None,
    ) -> None:
        if not isinstance(bandit, Bandit):
            raise ScmsimError(f"Records need a Bandit, not a {type(bandit).__name__}.")
        (decisions_of(bandit) or nodes_of(bandit)).world.require_independent("A set of records")
        self.observational = whole_number(observational, "observational", 0)
        self.experimental = whole_number(experimental, "experimental", 0)
        count = self.observational + self.experimental
        self.bandit = bandit
        self.size = whole_number(count, "The number of records", 1, MOST_PARTICIPANTS)
        self.actor = bandit.intents[0] if actor is None and len(bandit.intents) == 1 else actor
        if decisions := decisions_of(bandit):
            if decisions.doses or experimental or actor:
                raise ScmsimError(
                    "With decisions=, records are observational, and each treatment follows its "
                    "own equation. Give only observational=. A dose takes no records."
                )
            return
        if self.observational and not bandit.intents:
            raise ScmsimError(
                "In observational records an actor chose the arm, but this bandit has no intents. "
                "Give it intents=, or ask for experimental records only."
            )
        if self.observational and self.actor is None:
            raise ScmsimError(
                "Say with actor= who chose the arms in the observational records: "
                f"{listing(bandit.intents)}."
            )
        if self.observational:
            require_known(self.actor, bandit.intents, "actor")
        self.followed = (self.actor, self.observational)

    @classmethod
    def from_table(
        cls,
        data: Data,
        bandit: Bandit,
        *,
        randomised: bool | str = False,
        actor: str | None = None,
        treatment: str | None = None,
        outcome: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> "Records":
        """Real records, which are the same in every repetition.

        Columns are named as the bandit's context, treatment and outcome are, unless those two are
        given. `randomised` is true or false of all rows, or names a column that says it of each.

        >>> import pandas as pd
        >>> from scmsim.scenarios import greedy_casino
        >>> table = pd.DataFrame({"X": [0, 1, 1], "Y": [1, 0, 1], "trial": ["no", "no", "yes"]})
        >>> bandit = greedy_casino.study().bandit
        >>> Records.from_table(table, bandit, randomised="trial").observational
        2
        """
        if isinstance(bandit, Bandit) and bandit.decisions and randomised is False:
            rows = read_decisions(data, bandit, outcome or bandit.outcome, decimal, encoding)
            made = cls(bandit, observational=len(rows.outcome), actor=actor)
            made._rows = rows
            return made
        if not isinstance(bandit, Bandit) or not isinstance(bandit.treatment, str):
            raise ScmsimError(
                "Write Records.from_table(table, bandit), for a bandit with one treatment, or with "
                "decisions= and no randomised rows."
            )
        columns = treatment or bandit.treatment, outcome or bandit.outcome
        rows, observed = read_records(data, bandit, randomised, *columns, decimal, encoding)
        made = cls(
            bandit, observational=observed, experimental=len(rows.arm) - observed, actor=actor
        )
        made._rows = rows
        return made

    def identity(self) -> Any:
        sizes = self.observational, self.experimental, self.actor
        return sizes if self._rows is None else (*sizes, *self._rows[:3])

    def problem_sizes(self, whole_trial: bool) -> dict[str, Any]:
        return {"prior_size": self.size, "missing_intents": True}

    def sampler(self, nodes: Sequence[Node], whole_trial: bool) -> Sampler:
        if self._rows is not None:
            return self._repeating(self._rows, nodes)
        if decisions := decisions_of(self.bandit):
            return _observing(decisions, nodes, self.size)
        bandit, size, observed = nodes_of(self.bandit), self.size, self.observational
        rewards = bandit.outcome.rewards
        intent = [bandit.actors[str(self.actor)]] if observed else []
        program = Program([*rewards, *intent, *nodes], most=size)
        block, in_turn = Block(program), np.arange(size) % len(rewards)

        def draw(seed: int, repetitions: range) -> Participants:
            keys, shape = stream_keys(seed, "records", repetitions), (len(repetitions), size)
            arm, outcome = np.tile(in_turn, (len(keys), 1)), np.empty(shape)
            columns: list[Any] = [np.empty(shape, node.dtype) for node in nodes]
            for lane in range(len(keys)):
                for first in range(0, size, program.capacity):
                    count = min(program.capacity, size - first)
                    block.run(keys[lane : lane + 1], first, count)
                    part = lane, slice(first, first + count)
                    if first < observed:
                        arm[part][: observed - first] = block[intent[0]][: observed - first]
                    outcome[part] = block.matrix(rewards, np.float64)[arm[part], np.arange(count)]
                    for column, node in zip(columns, nodes, strict=True):
                        column[part] = block[node]
            return Participants(columns, arm, outcome)

        return draw

    def _repeating(self, rows: Participants, nodes: Sequence[Node]) -> Sampler:
        decisions = decisions_of(self.bandit)
        read = recorded_nodes(decisions) if decisions else nodes_of(self.bandit).context
        known = dict(zip(read, rows.columns, strict=True))
        if lacking := list(remaining_noise(nodes, known)):
            raise ScmsimError(
                f"The records have no {lacking[0].name!r}. Read them for the bandit that they "
                "inform."
            )
        columns = evaluate(nodes, stream_keys(0, ""), self.size, 0, known) if nodes else []

        def draw(seed: int, repetitions: range) -> Participants:
            *own, arm, outcome = (
                np.tile(c, (len(repetitions), 1)) for c in (*columns, rows.arm, rows.outcome)
            )
            return Participants(own, arm, outcome)

        return draw


def _observing(decisions: Decisions, nodes: Sequence[Node], size: int) -> Sampler:
    """Each treatment takes its natural value."""
    swaps: dict[Node, Node] = {}
    for place, stage in enumerate(decisions.stages):
        natural = stage.as_arm(decisions.nodes([stage.name], {}, place)[0])
        (swaps[stage.choice],) = substituted([recoded(natural, stage.choice.domain, str)], swaps)
    outputs = substituted([*nodes, decisions.reward], swaps)

    def draw(seed: int, repetitions: range) -> Participants:
        keys = stream_keys(seed, "records", repetitions).reshape(-1, 1)
        by_lane = [evaluate(outputs, key, size) for key in keys]
        *columns, outcome = map(np.array, zip(*by_lane, strict=True))
        return Participants(columns, np.empty(0), outcome)

    return draw
