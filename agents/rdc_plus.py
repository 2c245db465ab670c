"""RDC+ (Forney, Pearl and Bareinboim 2017)."""

from typing import Any

from scmsim import ScmsimError
from scmsim.trial import Records

from .rdc import RDC


class RDCPlus(RDC):
    """`RDC` that starts from observational records, which show what following the intent gives.

    >>> from scmsim import Study
    >>> from scmsim.scenarios import greedy_casino
    >>> bandit = greedy_casino.study().bandit
    >>> agent = RDCPlus(Records(bandit, observational=200))
    >>> regret = Study(bandit, {"a": agent}, 1000, 50).run().regret
    >>> bool(regret["a"].mean() < 15)
    True
    """

    def __init__(self, records: Records, **settings: Any) -> None:
        if not isinstance(records, Records) or not records.observational:
            raise ScmsimError(
                f"{type(self).__name__} starts from scmsim.trial.Records(bandit, observational=n)."
            )
        super().__init__(records.actor, calibration=records, **settings)
