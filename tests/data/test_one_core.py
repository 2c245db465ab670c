"""One estimand has one answer, whichever analysis is asked, and none of them needs torch."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from scmsim import Graph, ScmsimError, evaluate_policy
from scmsim.attacks import audit
from scmsim.trial import analyze

ROLES = {"treatment": "rx", "outcome": "y"}


def confounded(kind, binary, n=3000):
    rng = np.random.default_rng(0)
    a = rng.integers(3, size=n) if kind == "discrete" else rng.normal(size=n)
    b = rng.normal(size=n) if kind == "real" else rng.integers(8, size=n)
    risk = a / 2 + np.sin(b) / 2
    rx = 1 * (rng.random(n) < expit(risk - 0.5))
    y = 1 * (rng.random(n) < expit(risk + rx / 2 - 1)) if binary else rng.normal(risk + rx)
    return pd.DataFrame({"a": a, "b": b, "rx": rx, "y": y, "dr": rng.integers(2, size=n)})


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("kind", ["real", "codes", "discrete"])
def test_an_adjusted_contrast_is_the_same_from_every_analysis(kind, binary):
    table, design = confounded(kind, binary), ROLES | {"confounders": ["a", "b"]}
    effect = Graph("a -> rx -> y, a -> y, b -> rx, b -> y").effect(table, "rx", "y").estimate
    values = evaluate_policy(table, {"0": 0, "1": 1}, context=["a"], **design).table["mean"]
    assert values["1"] - values["0"] == pytest.approx(effect, abs=1e-9)
    for found in (audit(table, features=[], **design), analyze(table, intents=["dr"], **design)):
        assert found.contrasts.loc["difference", "estimate"] == pytest.approx(effect, abs=1e-9)


@pytest.mark.parametrize("design", [{}, {"strata": ["a"]}, {"propensity": "p"}], ids=str)
def test_a_fixed_arms_value_is_its_mean_in_an_audit(design):
    rng = np.random.default_rng(1)
    a = rng.integers(2, size=800)
    chance = 0.3 + 0.4 * a * bool(design)
    rx = 1 * (rng.random(800) < chance)
    table = pd.DataFrame({"rx": rx, "y": rng.normal(a + rx)})
    table = table.assign(**{"a": a} if "strata" in design else {})
    table = table.assign(
        **{"p": np.where(rx, chance, 1 - chance)} if "propensity" in design else {}
    )
    values = evaluate_policy(table, {"0": 0, "1": 1}, **ROLES, **design).table["mean"]
    np.testing.assert_allclose(values, audit(table, features=[], **ROLES, **design).arms["mean"])


def test_a_misspelt_argument_of_the_design_is_named():
    with pytest.raises(ScmsimError, match=r"no argument stratum=\. Did you mean 'strata'"):
        audit(confounded("real", True), **ROLES, stratum="a")


def test_an_audit_and_its_report_need_no_torch(tmp_path):
    confounded("real", True).drop(columns="a").to_csv(tmp_path / "trial.csv", index=False)
    program = """
import sys
class NoTorch:
    def find_spec(self, name, *rest):
        if name.partition(".")[0] in ("torch", "pytorch_lightning"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoTorch())
from scmsim.attacks import audit
found = audit("trial.csv", treatment="rx", outcome="y", good=1, confounders=["b"], features=["b"],
              subgroups=["dr"], errors={"b": 1}, threshold=0.1)
found.report("report.html")
print(len(found.subgroups), "flagged" in set(found.patients["status"]), found.notes[-1])
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.startswith("2 False No patient is flagged"), done.stderr
    assert 'pip install "scmsim[nets]"' in done.stdout
    assert "Prespecified subgroups" in (tmp_path / "report.html").read_text()
