"""Finding actors by name."""

from collections.abc import Iterable

from scmsim import ScmsimError
from scmsim.bandit import Problem


def position(actor: str | None, problem: Problem) -> int:
    """Where the actor's intent lies in `seen.intents`. None stands for the only actor."""
    if actor is None and len(problem.intents) == 1:
        return 0
    if actor not in problem.intents:
        example = (*problem.intents, "an actor")[0]
        unnamed = f"name one of the bandit's actors, as in actor={example!r}"
        wanted = unnamed if actor is None else f"{actor!r} is not an actor"
        raise ScmsimError(f"{wanted}. The bandit's intents= are {list(problem.intents)}.")
    return problem.intents.index(actor)


def named_classes(labels: Iterable[int], problem: Problem) -> dict[int, list[str]]:
    classes: dict[int, list[str]] = {}
    for label, actor in zip(labels, problem.intents, strict=True):
        classes.setdefault(label, []).append(actor)
    return classes
