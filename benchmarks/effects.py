"""The effect model and the audit: python benchmarks/effects.py CHECK [FOLDER]

CHECK is six, others, random, variation, support, certificates, size, or public (and its folder).
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from effect_worlds import DECISIONS, OTHERS, SIX, STEADY, supported_shares
from measure import PEAK, in_new_process

from scmsim import EstimatorStudy, IndividualEffects
from scmsim.nets import EffectEstimator
from scmsim.scenarios import random_worlds

TRAINING, TESTING = 1500, 2000


def pehe(fit, name, seed):
    x, treated, outcome, effect = (SIX | OTHERS)[name](seed, TRAINING + TESTING)
    model = fit(x[:TRAINING], outcome[:TRAINING], treated[:TRAINING])
    return np.mean((model.effect(x[TRAINING:]) - effect[TRAINING:]) ** 2)


def ours(name, seed):
    return pehe(EffectEstimator().fit, name, seed)


def forest(name, seed):
    """It too is told that the arms were randomised."""
    from econml.dml import CausalForestDML
    from sklearn.dummy import DummyClassifier

    settings = {"discrete_treatment": True, "model_t": DummyClassifier(), "n_jobs": 1}
    model = CausalForestDML(n_estimators=400, random_state=0, **settings)
    return pehe(lambda x, y, treated: model.fit(y, treated, X=x), name, seed)


def compare(worlds, realisations):
    ratios = []
    for name in worlds:
        own, peer = (np.array([f(name, s) for s in range(realisations)]) for f in (ours, forest))
        ratios.append(own.mean() / peer.mean())
        error = (own - ratios[-1] * peer).std(ddof=1) / realisations**0.5 / peer.mean()
        figures = f"{own.mean():.4f} forest {peer.mean():.4f} ratio {ratios[-1]:.2f} ± {error:.2f}"
        print(f"{name:24} PEHE {figures}", flush=True)
    print(f"Geometric mean {np.exp(np.log(ratios).mean()):.2f}")


def random_models():
    """The arms are confounded here, so the forest has its own default model of their chances."""

    def forest(x, y, treated):
        from econml.dml import CausalForestDML

        model = CausalForestDML(n_estimators=400, discrete_treatment=True, random_state=0, n_jobs=1)
        return model.fit(y, treated, X=x)

    def on_rows(fit):
        return lambda rows: fit(rows.drop(columns=["X", "Y"]), rows["Y"], rows["X"])

    return {
        "default": on_rows(lambda *data: EffectEstimator().fit(*data)),
        "paper": on_rows(lambda *data: EffectEstimator("paper", random_state=0).fit(*data)),
        "forest": on_rows(forest),
    }


def random_study(models, kind, repetitions, seed):
    truth = IndividualEffects("X", "Y", patients=TESTING)
    world = partial(random_worlds.world, mechanism=kind)
    return EstimatorStudy(world, models, truth, TRAINING, repetitions, seed)


def random():
    """No model was tuned on the worlds of the seeds 0, 1 and 2."""
    logs = []
    for seed, (kind, count) in enumerate({"linear": 66, "table": 67, "network": 67}.items()):
        results = random_study(random_models(), kind, count, seed).run(progress=False)
        pehe = results.estimates.pivot(index="repetition", columns="estimator", values="estimate")
        logs.append(np.log(pehe[["default", "paper"]].div(pehe["forest"], axis=0)))
        print(kind, "PEHE", pehe.mean().round(4).to_dict(), flush=True)
    for kind, part in zip(
        (*random_worlds.MECHANISMS, "all"), (*logs, pd.concat(logs)), strict=True
    ):
        for name, values in part.items():
            ratio = np.exp(values.mean())
            print(f"{kind}: {name} {ratio:.2f} ± {ratio * values.sem():.2f} of {values.count()}")


def variation():
    from scmsim.effects.variation import variation_test

    runs = [(name, 500) for name in STEADY] + [(name, 50) for name in ("SM1", "linear", "smooth")]
    for name, trials in runs:
        draws = ((STEADY | SIX)[name](seed, 600)[:3] for seed in range(trials))
        claims = [variation_test(*(1.0 * part for part in draw))[0] <= 0.05 for draw in draws]
        print(f"{name}: variation claimed in {np.mean(claims):.1%} of {trials}", flush=True)


def support():
    for n, trials in ((400, 10), (1600, 3), (5000, 1)):
        for name in DECISIONS:
            wrong, right = np.mean([supported_shares(name, s, n) for s in range(trials)], axis=0)
            print(f"{n:5} {name:24} wrongly supported {wrong:.1%}, rightly {right:.0%}", flush=True)


def certificates():
    from scmsim.attacks import certify

    for model in ("paper", "sparse"):
        shares = []
        for seed in range(5):
            x, treated, outcome, _ = SIX["SM1"](seed, 2000)
            fitted = EffectEstimator(model, random_state=0).fit(
                x[:1500], outcome[:1500], treated[:1500]
            )
            shares.append(certify(fitted, x[1500:], 0.05)["status"].value_counts(normalize=True))
        print(model, pd.DataFrame(shares).fillna(0).agg(["mean", "max"]), sep="\n", flush=True)


def timed(*arguments):
    script = f"""
import contextlib, sys
from scmsim.cli import main
sys.argv = ["scmsim", "audit", *{list(map(str, arguments))!r}]
with contextlib.redirect_stdout(sys.stderr), contextlib.suppress(SystemExit):
    main()
print(peak())"""
    start = time.perf_counter()
    (megabytes,) = in_new_process(PEAK + script, os.environ)
    print(f"{Path(arguments[0]).name}: {time.perf_counter() - start:.0f} s, {megabytes:.0f} MB")


def size():
    x, treated, outcome, _ = SIX["SM1"](0, 100_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.csv")
        pd.DataFrame(x).add_prefix("x").assign(t=treated, y=outcome).to_csv(path, index=False)
        timed(path, "--treatment", "t", "--outcome", "y", "--good", 1, "--out", folder)


def public(folder):
    """The reports go to results/."""
    data = Path(folder)
    timed(
        data / "trials/indo_rct.csv", "--treatment", "rx", "--outcome", "outcome", "--good", "0_no"
    )
    later = ["--exclude", "offtrt,cd420,cd496,r,cd820,days", "--arms", "1,0"]
    timed(
        data / "trials/actg175.csv", "--treatment", "arms", "--outcome", "cens", "--good", 0, *later
    )
    children = pd.read_csv(data / "ihdp/ihdp_985.csv").iloc[:, :26]
    children["iqsb36"] = pd.read_csv(data / "ihdp/ihdp_985_outcome.csv")["iqsb36"]
    with tempfile.TemporaryDirectory() as scratch:
        children.to_csv(path := Path(scratch, "ihdp.csv"), index=False)
        timed(path, "--treatment", "treat", "--outcome", "iqsb36")


if __name__ == "__main__":
    checks = {"six": lambda: compare(SIX, 10), "others": lambda: compare(OTHERS, 10)}
    checks |= {
        check.__name__: check for check in (random, variation, support, certificates, size, public)
    }
    checks[sys.argv[1]](*sys.argv[2:])
