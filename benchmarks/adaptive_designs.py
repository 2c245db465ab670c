"""Designs and searches that stop early: python benchmarks/adaptive_designs.py"""

import os

import numpy as np
import pandas as pd
from measure import PEAK, best_times, in_new_process, report

from scmsim.scenarios import dropping_arms

SEARCH = """
import time
from scmsim import Study, agents
from scmsim.scenarios import best_arm
study = Study(best_arm.study(best_arm.FIRST).bandit, dict(a=agents.TrackAndStop()), {horizon}, 500)
times = []
for _ in range(4):
    start = time.perf_counter()
    study.run(1, progress=False)
    times.append(time.perf_counter() - start)
print(min(times), peak())
"""


def by_posterior_draws(rates, trials, rng, superior=dropping_arms.CALIBRATED):
    """adaptr's method in NumPy, with 5,000 draws from each posterior at each look."""
    rates, rows = np.array(rates), []
    for _ in range(trials):
        remaining, shares, reason = np.arange(3), np.full(3, 1 / 3), "horizon"
        arms, events = np.empty(0, int), np.empty(0)
        for known in range(300, 2001, 100):
            new = rng.choice(remaining, min(known + 100, 2000) - len(arms), p=shares)
            arms, events = np.r_[arms, new], np.r_[events, rng.random(len(new)) < rates[new]]
            n, total = (np.bincount(arms[:known], w, 3) for w in (None, events[:known]))
            draws = rng.beta(
                1 + total[remaining, None], 1 + (n - total)[remaining, None], (len(remaining), 5000)
            )
            while (chances := _chances(draws)).min() < 1 - superior:
                remaining, draws = (part[chances >= 1 - superior] for part in (remaining, draws))
            if chances.max() > superior or (np.ptp(draws, axis=0) < 0.05).mean() > 0.9:
                reason = "superior" if chances.max() > superior else "equivalent"
                break
            shares, low = chances, np.zeros(len(chances), bool)
            while (shares < 0.2).any():
                low |= shares < 0.2
                shares = np.where(low, 0.2, chances * (1 - 0.2 * low.sum()) / chances[~low].sum())
        rows.append((len(arms), reason))
    return pd.DataFrame(rows, columns=["trials", "reason"])


def _chances(draws):
    return np.bincount(draws.argmin(axis=0), minlength=len(draws)) / draws.shape[1]


def adaptr():
    for rates in dropping_arms.PUBLISHED:
        study = dropping_arms.study(rates)
        study.repetitions = 10_000
        times = best_times(
            2,
            ours=lambda study=study: study.run(1, progress=False),
            peer=lambda rates=rates: by_posterior_draws(rates, 200, np.random.default_rng(0)),
        )
        report(f"10,000 trials at {rates}", times["ours"], 50 * times["peer"], "s", "NumPy draws")


def generous_horizon():
    (short, small), (long, large) = (
        in_new_process(PEAK + SEARCH.format(horizon=horizon), os.environ)
        for horizon in (24_000, 2_400_000)
    )
    print(
        f"Track-and-Stop with 100 times the horizon: {long / short:.2f}× the time of {short:.2f} s"
    )
    print(f"and {large / small:.2f}× the memory of {small:.0f} MB")


if __name__ == "__main__":
    adaptr()
    generous_horizon()
