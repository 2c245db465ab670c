"""Late entry, competing events, Cox's model and clusters, against independent computations."""

import design_worlds as worlds
import numpy as np
import pytest
import scipy
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

from scmsim.attacks import audit


def test_late_entry_gives_statsmodels_curves_and_ratio():
    table, options, _ = worlds.late_entry(np.random.default_rng(0))
    found = audit(table, **worlds.ROLES, **options)
    for arm, rows in table.groupby("rx"):
        curve = SurvfuncRight(rows["days"], rows["y"], entry=rows["entry"])
        last = np.searchsorted(curve.surv_times, 700) - 1
        risk, low, high = found.arms.loc[arm, ["mean", "low", "high"]]
        assert risk == pytest.approx(1 - curve.surv_prob[last])
        assert (high - low) / 3.92 == pytest.approx(curve.surv_prob_se[last], rel=0.03)
    treated = 1.0 * (table[["rx"]] == "drug").to_numpy()
    fit = PHReg(
        table["days"].to_numpy(), treated, table["y"].to_numpy(), entry=table["entry"].to_numpy()
    ).fit()
    assert found.contrasts.loc["hazard ratio", "estimate"] == pytest.approx(np.exp(fit.params[0]))
    weighted = audit(table.assign(p=0.5), **worlds.ROLES, **options, propensity="p").contrasts
    assert weighted.loc["hazard ratio"].iloc[:3].tolist() == pytest.approx(
        found.contrasts.loc["hazard ratio"].iloc[:3].tolist(), rel=0.02
    )


def test_competing_events_give_statsmodels_cumulative_incidence():
    table, options, _ = worlds.competing(np.random.default_rng(0))
    found = audit(table, **worlds.ROLES, **options, features=["age"])
    for arm, rows in table.groupby("rx"):
        curve = CumIncidenceRight(rows["days"], rows["y"])
        last = np.searchsorted(curve.times, 700) - 1
        risk, low, high = found.arms.loc[arm, ["mean", "low", "high"]]
        assert risk == pytest.approx(curve.cinc[0][last])
        assert (high - low) / 3.92 == pytest.approx(curve.cinc_se[0][last], rel=0.03)
    assert "restricted mean" not in found.contrasts.index
    assert "decision" not in found.patients


@pytest.mark.parametrize(("seed", "controls", "ratio"), [(0, 180, 10), (6, 20, 0.15)])
def test_a_strong_effect_in_unequal_arms_has_a_hazard_ratio(seed, controls, ratio):
    rng, treated = np.random.default_rng(seed), np.arange(200) >= controls
    death = rng.exponential(np.where(treated, 1000 / ratio, 1000) * min(ratio, 1))
    lost = rng.uniform(100, 400, 200)
    days = np.ceil(np.minimum(death, lost))
    table = worlds.table_of(rng, treated, 1 * (death < lost), days=days)
    fit = PHReg(days, 1.0 * treated[:, None], death < lost, ties="efron").fit(method="bfgs")
    found = audit(table, **worlds.ROLES, time="days").contrasts.loc["hazard ratio", "estimate"]
    assert found == pytest.approx(np.exp(fit.params[0]), rel=1e-3)


def test_unequal_clusters_have_bell_and_mccaffreys_interval():
    rng, clinic = np.random.default_rng(0), np.arange(12).repeat([60, 30, 20, 10, 5, 5] * 2)
    y, x = rng.normal(size=len(clinic)), np.column_stack([np.ones(len(clinic)), clinic >= 6])
    bread = np.linalg.inv(x.T @ x)
    residual_maker, rows = np.eye(len(y)) - x @ bread @ x.T, []
    for own in clinic == np.arange(12)[:, None]:
        root = scipy.linalg.fractional_matrix_power(residual_maker[np.ix_(own, own)], -0.5).real
        rows.append(residual_maker[:, own] @ root @ x[own] @ bread[:, 1])
    sizes = np.linalg.eigvalsh(np.array(rows) @ np.array(rows).T)
    reach = scipy.stats.t.ppf(0.975, sizes.sum() ** 2 / (sizes @ sizes)) * np.linalg.norm(rows @ y)
    table = worlds.table_of(rng, clinic >= 6, y, clinic=clinic)
    estimate, _, high = audit(table, **worlds.ROLES, cluster="clinic").average_effect
    assert high - estimate == pytest.approx(reach)
