"""Time and memory at the usual size and at ten times that: python benchmarks/stress.py"""

import os
import tempfile

from measure import PEAK, in_new_process

SCRIPT = """
import contextlib, os, sys, time
from scmsim import *
from scmsim.agents import *
from scmsim.cli import main
from scmsim.scenarios import confounded_physicians as physicians

def variables(n):
    chain = lambda i: Bernoulli(Equation([f"V{{i - 1}}"], lambda v: 0.2 + 0.6 * v))
    world = SCM({{f"V{{i}}": chain(i) if i else Bernoulli(0.5) for i in range(n)}})
    world.sample(100_000, 0, threads=1), world.probability({{f"V{{n - 1}}": 1}}, do={{"V0": 1}})

def actors(n):
    bandit = physicians.bandit([0.04] * (n // 2), [0.04] * (n // 2))
    Study(bandit, {{"a": HIRDC()}}, 10_000, 10).run(1, progress=False)

def arms(n):
    world = SCM({{"X": Categorical([1 / n] * n), "Y": Bernoulli(lambda X: X / n)}})
    bandit = Bandit(world, treatment="X", outcome="Y")
    Study(bandit, {{"a": Thompson()}}, 10_000, 100).run(1, progress=False)

def gaussian_chain(n):
    step = lambda i: Normal(Linear({{f"V{{i - 1}}": 0.9}}) if i else 0, 1)
    return SCM({{f"V{{i}}": step(i) for i in range(n)}})

def gaussian_evidence(n):
    gaussian_chain(n).expectation("V0", given={{f"V{{i}}": 0.5 for i in range(1, n, 2)}})

def counterfactual_variables(n):
    world = gaussian_chain(n)
    world.counterfactual(world.sample(1000, 0, threads=1), do={{"V0": 1}})

def visits(n):
    made = {{"C": Normal(0, 1), "X": Bernoulli(0.5)}}
    for i in range(2 * n):
        made[f"M{{i}}"] = Normal(Linear(dict.fromkeys(list(made)[-2:], 0.5)), 1)
    bandit = Bandit(SCM(made), treatment="X", outcome=list(made)[-1], context=["C"])
    Study(bandit, {{"a": Random()}}, 100, 2).run(1, progress=False)

def states(n):
    SCM({{"K": Categorical([1 / n] * n), "Y": Bernoulli(lambda K: K / n)}}).table("Y", given="K")

def rows(n):
    sys.argv = ["scmsim", "sample", "confounded-physicians", "-n", str(n), "--out", {file!r}]
    with contextlib.redirect_stdout(sys.stderr), contextlib.suppress(SystemExit):
        main()

{job}(min({size}, {warm}))
start = time.perf_counter()
{job}({size})
print(time.perf_counter() - start, peak())
"""
USUAL = {"variables": 200, "actors": 10, "arms": 10, "rows": 10**7}
USUAL |= {"gaussian_evidence": 200, "counterfactual_variables": 200, "visits": 30, "states": 800}


def main():
    with tempfile.TemporaryDirectory() as folder:
        for job, usual in USUAL.items():
            scripts = [
                PEAK
                + SCRIPT.format(
                    job=job,
                    size=size,
                    warm=200 if job == "gaussian_evidence" else 4,
                    file=f"{folder}/rows.parquet",
                )
                for size in (4, usual, 10 * usual)
            ]
            # The first run fills the kernel cache.
            _, small, large = (in_new_process(script, os.environ) for script in scripts)
            print(
                f"{usual:,} and {10 * usual:,} {job}: {small[0]:.2f} and {large[0]:.2f} s "
                f"({large[0] / small[0]:.1f}×), {small[1]:.0f} and {large[1]:.0f} MB"
            )


if __name__ == "__main__":
    main()
