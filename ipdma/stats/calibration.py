"""Smoothed calibration curves and risk groups, over imputations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ipdma.stats.fit import Fit
from ipdma.stats.outcome import Observed
from ipdma.stats.rubin import combine_estimates, combine_fits
from ipdma.stats.scales import Scale, z_quantile
from ipdma.stats.splines import KNOT_QUANTILES, spline_design

GRID_POINTS = 30
MOST_GROUPS = 10
TAIL = 0.025


@dataclass(frozen=True)
class Plan:
    """Where the curve bends and is drawn, and where the risk groups part, on the link scale."""

    knots: tuple[float, ...]
    grid: np.ndarray
    cuts: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """One imputation's spline fit, and each group's mean predicted risk, observed risk and its SE."""

    curve: Fit
    groups: np.ndarray


def plan_calibration(outcome: Observed, lp: np.ndarray, smallest_count: int) -> Plan:
    """The grid avoids the extremes, and every group has `smallest_count` participants with each outcome."""
    rarer = min(outcome.event.sum(), len(lp) - outcome.event.sum())
    knots = np.unique(np.quantile(lp, KNOT_QUANTILES[3 if rarer < 100 else 4]))
    tail = min(max(TAIL, smallest_count / len(lp)), 0.25)
    low, high = np.quantile(lp, [tail, 1 - tail]).round(2)
    grid = np.linspace(low, high, GRID_POINTS)

    n_groups = int(np.clip(rarer // 10, 2, MOST_GROUPS))
    cuts = np.unique(np.quantile(lp, np.arange(1, n_groups) / n_groups))
    group = np.searchsorted(cuts, lp)
    counts = np.array(
        [np.bincount(group, kind, len(cuts) + 1) for kind in (outcome.event, 1 - outcome.event)]
    )
    kept, start = [], 0
    for position, cut in enumerate(cuts, start=1):
        below, above = counts[:, start:position].sum(axis=1), counts[:, position:].sum(axis=1)
        if min(*below, *above) >= max(smallest_count, 1):
            kept.append(cut)
            start = position
    return Plan(tuple(knots), grid, np.array(kept))


def calibrate(outcome: Observed, lp: np.ndarray, plan: Plan) -> Calibration:
    group, risk = np.searchsorted(plan.cuts, lp), outcome.link.natural(lp)
    members = [group == number for number in range(len(plan.cuts) + 1)]
    groups = [
        (risk[rows].mean(), *outcome.take(rows).observed_risk()) if rows.any() else (np.nan,) * 3
        for rows in members
    ]
    return Calibration(outcome.fit(spline_design(lp, plan.knots)), np.array(groups))


def smoothed_curve(imputed: Sequence[Calibration], plan: Plan, link: Scale, level: float) -> np.ndarray:
    """Rows of predicted risk, observed risk and its pointwise limits, by Rubin's rules."""
    fit, design = combine_fits([one.curve for one in imputed]), spline_design(plan.grid, plan.knots)
    centre = design @ fit.coefficients
    reach = z_quantile(level) * np.sqrt((design @ fit.covariance * design).sum(axis=1))
    curve = link.natural(np.column_stack([plan.grid, centre, centre - reach, centre + reach]))
    return curve[(np.abs(design @ fit.null) < 1e-6).all(axis=1)]


def risk_groups(imputed: Sequence[Calibration], link: Scale, level: float) -> np.ndarray:
    """The same columns as `smoothed_curve`, for each risk group."""
    predicted, observed, se = np.array([one.groups for one in imputed]).transpose(2, 0, 1)
    risk, risk_se = combine_estimates(observed, se, link)
    return np.column_stack([predicted.mean(axis=0), risk, *link.interval(risk, risk_se, level)])
