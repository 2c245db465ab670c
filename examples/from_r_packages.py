"""Worked examples of the R packages simcausal, simstudy and simDAG, rebuilt from their models."""

import math

from scipy.special import expit

from scmsim import SCM, Bernoulli, Linear, Logistic, Normal, correlated, visits


def diabetes():
    """simcausal's vignette: 16 visits of high A1c, intensified treatment, and a failure.

    Its L1 is CVD here, its L2 is A1c, and its A1 is TI. `low` counts the visits with a low A1c.
    """

    def fails(Y_last, CVD, A1c_last, low_last):
        return 1 if Y_last else expit(-6.5 + CVD + 4 * A1c_last + 0.05 * low_last)

    def is_high(TI_last, A1c_last, visit):
        return 0.1 if TI_last else 0.9 if A1c_last else min(1, 0.1 + visit / 16)

    start = {
        "Y": 0,
        "A1c": Bernoulli(0.05),
        "TI": Bernoulli(lambda CVD, A1c: 0.1 + 0.4 * (CVD + A1c)),
        "low": lambda A1c: 1 - A1c,
    }
    each = {
        "Y": Bernoulli(fails),
        "A1c": Bernoulli(is_high),
        "TI": Bernoulli(lambda TI_last, CVD, A1c: TI_last or 0.1 + 0.2 * CVD + 0.4 * A1c),
        "low": lambda low_last, A1c: low_last + 1 - A1c,
    }
    return SCM(
        {"CVD": Bernoulli(lambda A1c0: 0.1 + 0.4 * A1c0), **visits(16, start=start, each=each)}
    )


def risk_of_waiting(times):
    """The extra risk if treatment starts at the first high A1c, and not at once."""
    waiting = lambda A1c0: A1c0, lambda TI_last, A1c: TI_last or A1c
    world = diabetes()
    return [world.effect(["TI0", "TI"], f"Y{time}", arms=(waiting, (1, 1))) for time in times]


def two_treatments():
    """simcausal's replication of Lefebvre, Delaney and Platt 2008, scenario 1."""
    normals = {}
    for name in ("O1", "O2", "O3", "C"):
        mean = Linear({"A0": -0.3}) if name == "C" else 0
        normals |= correlated({f"{name}_0": Normal(0, 1), f"{name}_1": Normal(mean, 1)}, 0.7)
    five = math.log(5)
    outcome = Linear({"O1_1": 0.98, "O2_1": 0.58, "O3_1": 0.33, "C_1": 0.98, "A1": -0.37})
    treatments = {
        "A0": Bernoulli(Logistic({"C_0": five}, math.log(0.6))),
        "A1": Bernoulli(Logistic({"C_1": five, "A0": five})),
    }
    return SCM(normals | treatments | {"Y": Normal(outcome, 1)})


def prevalence_figures(model):
    """simstudy's vignette on targeted logistic coefficients.

    The prevalence with no intercept, the intercept for 40%, and a treatment's risk ratio.
    """
    x1, x2, b1, b2, *slopes = {
        1: (0, 0, 0.3, 0.7, 0.15, 0.25, 0.1, 0.3),
        2: (1, 3, 0.5, 0.8, 0.2, 0.35, 0.2, 0.45),
    }[model]
    causes = {"x1": Normal(x1, 1), "x2": Normal(x2, 1), "b1": Bernoulli(b1), "b2": Bernoulli(b2)}
    weights = dict(zip(causes, slopes, strict=True))
    world = SCM(causes | {"rx": Bernoulli(0.5), "y": Bernoulli(Logistic(weights | {"rx": -0.4}))})
    control, treated = world.table("y", do="rx")["mean"]
    return control, world.intercept_for(weights, prevalence=0.4), treated / control


def confounded_exposure(sd=1.0, intercept=-2.0):
    """simDAG's vignette on calibration."""
    exposure, outcome = Logistic({"X": 1.1}, intercept), Logistic({"A": 0.7, "X": 0.4}, -1.2)
    return SCM({"X": Normal(0, sd), "A": Bernoulli(exposure), "Y": Bernoulli(outcome)})


if __name__ == "__main__":
    print("simcausal, risk differences:", risk_of_waiting([4, 9, 12, 16]))
    print(
        "simcausal, the first treatment:",
        two_treatments().effect(["A0", "A1"], "Y", arms=((1, 0), (0, 0))),
    )
    print("simstudy:", prevalence_figures(1), prevalence_figures(2))
    print(
        "simDAG:",
        confounded_exposure().expectation("Y"),
        confounded_exposure(1.5, -1.974).expectation("A"),
    )
