"""A model's performance in an infinitely large study, on the pooling scales. Nothing here uses ipdma."""

import numpy as np
from scipy.special import expit, logit

# For integrals over the baseline cumulative hazard from 0 to 1, dense where the highest risks play out.
_nodes, _weights = np.polynomial.legendre.leggauss(12)
BASELINE, WEIGHTS = ((_nodes + 1) / 2) ** 3, 1.5 * ((_nodes + 1) / 2) ** 2 * _weights


def risk_of_log_hazard(lp):
    return -np.expm1(-np.exp(lp))


def log_hazard_of_risk(risk):
    """A limit that has rounded to 1 stays finite."""
    return np.log(-np.log1p(-np.minimum(risk, 1 - 1e-15)))


def concordance(cases, controls, weights):
    """Rows are times, and columns are participants in rising order of prediction."""
    concordant = np.vecdot(cases, np.cumsum(controls, axis=1) - controls / 2)
    return logit(weights @ concordant / (weights @ (cases.sum(axis=1) * controls.sum(axis=1))))


def area_under_curve(risk, lp):
    cases = risk[None, np.argsort(lp)]
    return concordance(cases, 1 - cases, np.ones(1))


def true_binary_performance(true_lp, lp):
    risk = expit(true_lp)
    x, line, shift = np.column_stack([np.ones(len(lp)), lp]), np.array([0.0, 1.0]), 0.0
    for _ in range(8):
        fitted, moved = expit(x @ line), expit(lp + shift)
        line += np.linalg.solve(x.T * (fitted * (1 - fitted)) @ x, x.T @ (risk - fitted)).clip(-1, 1)
        shift += np.clip(np.sum(risk - moved) / np.sum(moved * (1 - moved)), -1, 1)
    oe = np.log(risk.mean() / expit(lp).mean())
    return {"c": area_under_curve(risk, lp), "slope": line[1], "citl": shift, "oe": oe}


def cox_slope(density, survival, lp, weights):
    """The root of the partial likelihood's expected score."""
    events, slope = weights * density.sum(axis=1), 1.0
    for _ in range(6):
        relative = np.exp(slope * lp)
        total, first, second = (survival @ (relative * lp**order) for order in range(3))
        mean = first / total
        score = weights @ density @ lp - events @ mean
        slope += np.clip(score / (events @ (second / total - mean**2)), -0.5, 0.5)
    return slope


def slope_at_horizon(true_lp, lp):
    """Of the complementary log–log regression of the true risks on `lp`."""
    risk, x, line = risk_of_log_hazard(true_lp), np.column_stack([np.ones(len(lp)), lp]), np.array([0.0, 1.0])
    for _ in range(10):
        hazard = np.exp((x @ line).clip(-30, 5))
        score = x.T @ (hazard * (risk / -np.expm1(-hazard) - 1))
        line += np.linalg.solve(x.T * (hazard**2 / np.expm1(hazard)) @ x, score).clip(-1, 1)
    return line[1]


def true_timed_performance(true_lp, lp, observed, visits):
    """Up to the horizon, among those who are event-free at the start.

    Time is measured by the baseline cumulative hazard, which is 1 at the horizon. `observed` gives the
    chance of being under observation at such times, which matters to the unweighted c and to the slope.
    For c, events between the same two `visits` are tied, and times after the last are exact. Calibration
    is always that of the exact times.
    """
    order = np.argsort(lp)
    hazard, lp = np.exp(true_lp[order]), lp[order]
    risk = -np.expm1(-hazard)
    survival = np.exp(-np.outer(BASELINE, hazard))
    density = survival * hazard
    at_visits, later = np.exp(-np.outer(visits, hazard)), visits[-1] + (1 - visits[-1]) * BASELINE
    at_later = np.exp(-np.outer(later, hazard))
    cases = np.vstack([-np.diff(at_visits, axis=0), at_later * hazard])
    controls = np.vstack([at_visits[1:], at_later])
    weights = np.append(np.ones(len(visits) - 1), (1 - visits[-1]) * WEIGHTS)
    seen = observed(np.append(visits[1:], later))
    return {
        "c": concordance(cases, controls, weights * seen**2),
        "c_uno": concordance(cases, controls, weights),
        "auc": area_under_curve(risk, lp),
        "slope": cox_slope(density, survival, lp - lp.mean(), WEIGHTS * observed(BASELINE)),
        "citl": np.log(WEIGHTS @ (density.sum(axis=1) / (survival @ np.exp(lp)))),
        "oe": np.log(risk.mean() / risk_of_log_hazard(lp).mean()),
    }
