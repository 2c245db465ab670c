"""Final regimes, from the arms' numbers that a study keeps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from scmsim.inference.regimes.regime import TreatmentRule
from scmsim.model.domain import Array
from scmsim.play.decisions.regimes import UNKNOWN

Described = Sequence[Mapping[str, Any]]


def by_decision(decisions: Described, regimes: Array) -> Iterator[tuple[Mapping[str, Any], Array]]:
    """Each decision with its cells, which lie along the last axis."""
    start = 0
    for decision in decisions:
        cells = math.prod(map(len, decision["sees"].values()))
        yield decision, regimes[..., start : start + cells]
        start += cells


def rules_of(decisions: Described, regime: Array) -> dict[str, TreatmentRule]:
    """A history that the agent never met gets the first arm, and no row in the rule's table."""
    return {
        own["name"]: TreatmentRule(
            own["name"], own["arms"], own["sees"], arms.clip(0), arms != UNKNOWN
        )
        for own, arms in by_decision(decisions, regime)
    }
