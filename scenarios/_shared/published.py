"""Our regret beside a paper's."""

from collections.abc import Mapping

import pandas as pd

from scmsim import Study


def beside(
    study: Study, published: Mapping[str, float], repetitions: int, seed: int, threads: int | None
) -> pd.DataFrame:
    ours = (
        Study(study.bandit, study.agents, study.horizon, repetitions, seed).run(threads).summary()
    )
    columns = {"published": pd.Series(published), "ours": ours["regret"], "stderr": ours["stderr"]}
    return pd.DataFrame(columns, ours.index)
