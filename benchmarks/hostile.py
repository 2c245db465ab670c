"""Queries on hostile models, against plain sampling: python benchmarks/hostile.py [MODELS] [SEED]

Evidence comes from a sampled row. The reference conditions a large sample on the rows nearest to
it. Rows below and above the value are averaged apart, as the truth may jump or slope between them.
"""

import sys
import warnings
from collections import Counter

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings

from scmsim import Between, ScmsimError, ScmsimWarning, Under
from scmsim.testing import hostile_models

ROWS, WINDOW, UNITS, OWN_ROWS = 1_000_000, 1500, 100_000, 400
# About one false alarm in a million checks.
SIGMAS = 5.0


def verdict_of(check):
    """`check` returns whether the answer agrees with the reference."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ScmsimWarning)
        try:
            agrees, detail = check()
        except ScmsimError as refusal:
            # The evidence was sampled from the model, so to call it impossible is to be wrong.
            denied = "has probability zero:" in str(refusal)
            return "wrong" if denied else "refused", str(refusal)
    if caught:
        return "warned", str(caught[0].message)
    return "right" if agrees else "wrong", detail


def nearest(values, value):
    """One set of rows if the value is an atom. Otherwise a set on each side, without the atoms."""
    order = np.argsort(values)
    if len(equal := np.flatnonzero(values == value)) > 20:
        return [equal]
    _, counts = np.unique(values, return_counts=True)
    order = order[np.repeat(counts <= 20, counts)]
    middle = np.searchsorted(values[order], value)
    return [order[max(0, middle - WINDOW) : middle], order[middle : middle + WINDOW]]


def agrees(answer, values, windows):
    """Whether it lies between the windows' means, within the errors of both."""
    ends = []
    for found in (values[window] for window in windows):
        unseen = 3 * np.ptp(found if np.ptp(found) else values) / len(found)
        error = np.hypot(found.std() / np.sqrt(len(found)), answer.stderr)
        reach = SIGMAS * (error + unseen) + 1e-9 * abs(found.mean())
        ends += [found.mean() - reach, found.mean() + reach]
    return min(ends) <= answer <= max(ends), f"{answer} ± {answer.stderr} against {ends}"


def query_checks(world, generator):
    """A mean, a probability and a counterfactual mean, each given one real value and perhaps A."""
    computed = [name for name in world.graph if name.startswith("Y")]
    do = {"A": 0} if generator.random() < 0.5 else {"X1": 0.25}
    rows = world.sample(ROWS, 1, counterfactuals={"other": Under(computed[-1], **do)})
    for kind in ("mean", "probability", "counterfactual"):
        seen, row = generator.choice([*computed, computed[-1]]), generator.integers(1000)
        evidence, kept = {str(seen): float(rows[seen][row])}, rows
        if generator.random() < 0.3:
            evidence["A"], kept = int(rows["A"][row]), rows[rows["A"] == rows["A"][row]]
        row = kept.index.get_loc(row)
        windows = nearest(kept[seen].to_numpy(), evidence[seen])
        if min(map(len, windows)) < 100:
            continue
        causes = [name for name in world.graph if name not in ("K", seen)]
        parents = [name for name in world.graph.pred[seen] if name != "K"]
        target = str(generator.choice(causes + 3 * parents))
        values = kept["other" if kind == "counterfactual" else target].to_numpy(float)
        cut = float(np.quantile(values, 0.4) + 0.01 * values.std())

        def check(kind=kind, evidence=evidence, target=target, at=(values, windows, cut, row)):
            values, windows, cut, row = at
            if kind == "mean":
                answer = world.expectation(target, given=evidence, n=UNITS)
            elif kind == "probability":
                answer = world.probability({target: Between(high=cut)}, given=evidence, n=UNITS)
                values = 1.0 * (values <= cut)
            else:
                answer = world.expectation(computed[-1], do=do, factual=evidence, n=UNITS)
            # If the evidence fixes the value, the row has it, though no window is narrow enough.
            own = values[row]
            if (
                kind != "probability"
                and np.count_nonzero(values == own) < 1000
                and np.isclose(answer, own, 1e-9, 0)
            ):
                return True, ""
            return agrees(answer, values, windows)

        yield f"{kind} of {target} given {evidence}, do {do}", check


def own_rows_check(world, generator):
    """Draws for the hidden columns of sampled rows must be distributed as the true ones are."""
    rows = world.sample(OWN_ROWS, 2)
    seen = [name for name in rows if generator.random() < (0.7 if name[0] == "Y" else 0.25)]
    seen = seen or ["Y1"]

    def check():
        drawn = world.counterfactual(rows[seen], do={}, n=300, seed=0)
        for name in rows.columns.drop("K"):
            true, found = rows[name].to_numpy(float), drawn[name].to_numpy(float)
            if name in seen and not np.allclose(true, found, 1e-6, 1e-6 * true.std()):
                return False, f"{name} has changed"
            cut = np.quantile(true, 0.4) + 0.01 * true.std() + 1e-9 * abs(true).max()
            change = 1.0 * (found > cut) - (true > cut)
            for by in rows[seen].select_dtypes("number").to_numpy(float).T:
                for part in (by <= np.median(by), by > np.median(by)):
                    if abs(change[part].sum()) > SIGMAS * np.sqrt(abs(change[part]).sum()):
                        return False, f"{name} is drawn too high or too low"
        return True, ""

    return f"its own rows, seeing {seen}", check


def search(models, first_seed=0):
    """A (verdict, model, question, detail) for each question."""
    found = []

    @seed(first_seed)
    @settings(
        max_examples=models,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(hostile_models())
    def ask(world):
        generator = np.random.default_rng(list(repr(world).encode()))
        for question, check in [*query_checks(world, generator), own_rows_check(world, generator)]:
            verdict, detail = verdict_of(check)
            found.append((verdict, world, question, detail))

    ask()
    return found


def main(models=1000, first_seed=0):
    found = search(models, first_seed)
    for verdict, world, question, detail in found:
        if verdict != "right":
            print(verdict, world, question, detail, sep="\n", end="\n\n")
    print(dict(Counter(verdict for verdict, *_ in found)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
