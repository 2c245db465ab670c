"""Thompson sampling that takes the noise to be normal, with one standard deviation for all arms."""

from typing import Any

from scmsim.bandit import Arm, IndexRule

from ._shared.settings import number


class GaussianThompson(IndexRule):
    """Draws each mean from N(mean, sd² / n). By default `sd` is that of all outcomes so far.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import where_to_intervene
    >>> bandit = where_to_intervene.study(task=2).bandit
    >>> regret = Study(bandit, {"a": GaussianThompson(sd=0.5)}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 50)
    True
    """

    sd: float | None = None

    def __init__(self, sd: float | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.sd = None if sd is None else number(sd, "sd", zero=False)

    def index(self, arm: Arm) -> Any:
        return arm.mean + (self.sd or arm.pooled_sd) * arm.normal * arm.n**-0.5
