"""The operating characteristics that a trial's protocol reports."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scmsim.model.domain import Array
from scmsim.study.endings import Endings
from scmsim.study.record import Record

#: Each arm's true mean and their largest standard error, if they are known.
Truth = tuple[Array, float] | None


def by_agent_table(
    record: Record, endings: Endings, truth: Truth, reasons: Sequence[str]
) -> pd.DataFrame:
    why, sizes = endings.reasons_in_full(), endings.trials
    columns = {reason: (why == reason).mean(axis=1) for reason in reasons}
    quartiles = np.quantile(sizes, [0.25, 0.5, 0.75], axis=1, method="inverted_cdf")
    columns["size"] = sizes.mean(axis=1)
    columns |= dict(zip(("size_q1", "size_median", "size_q3"), quartiles, strict=True))
    if truth and (errors := _errors(endings, truth)) is not None:
        chosen = np.take_along_axis(errors, endings.recommended[..., None], axis=2)[..., 0]
        columns |= _bias(chosen.T, truth)
    return pd.DataFrame(columns, pd.Index(record.agents, name="agent"))


def by_arm_table(record: Record, endings: Endings, truth: Truth) -> pd.DataFrame:
    arms, repetitions = len(record.arms), endings.trials.shape[1]
    counts = [np.bincount(own, minlength=arms) for own in endings.recommended]
    columns = {"recommended": np.concatenate(counts) / repetitions}
    if endings.n is not None:
        columns["patients"] = endings.n.mean(axis=1).ravel()
    if truth and (errors := _errors(endings, truth)) is not None:
        columns["true_mean"] = np.tile(truth[0], len(record.agents))
        columns |= _bias(errors.swapaxes(0, 1).reshape(repetitions, -1), truth)
    rows = pd.MultiIndex.from_product([record.agents, record.arms], names=["agent", "arm"])
    return pd.DataFrame(columns, rows)


def _errors(endings: Endings, truth: tuple[Array, float]) -> Array | None:
    """[agent, repetition, arm]: the observed mean less the true one, or NaN without outcomes."""
    if endings.n is None or endings.total is None:
        return None
    return endings.total / np.where(endings.n > 0, endings.n, np.nan) - truth[0]


def _bias(errors: Array, truth: tuple[Array, float]) -> dict[str, Array]:
    """From a row for each repetition."""
    table = pd.DataFrame(errors)
    stderr = np.hypot(table.sem().to_numpy(), truth[1])
    return {"bias": table.mean().to_numpy(), "bias_stderr": stderr}
