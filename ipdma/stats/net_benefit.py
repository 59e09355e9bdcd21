"""Net benefit (Vickers and Elkin 2006), from observed risks, which allows for censoring (Vickers 2008)."""

from dataclasses import dataclass

import numpy as np

from ipdma.stats.outcome import Estimate, Outcome
from ipdma.stats.scales import t_quantile, z_quantile


@dataclass(frozen=True)
class Benefit:
    """Of treating those whose predicted risk reaches each threshold."""

    model: np.ndarray
    treat_all: np.ndarray
    se_over_none: np.ndarray
    se_over_all: np.ndarray
    treated: np.ndarray
    """The number of participants."""


def net_benefit(outcome: Outcome, risk: np.ndarray, thresholds: np.ndarray) -> Benefit:
    """share treated × (their risk − (1 − their risk) × t / (1 − t)). NaN if follow-up ends too early."""
    n, order = len(risk), np.argsort(-risk)
    represented = np.append(0, np.cumsum(outcome.represents[order])) / n
    outcome, overall = outcome.take(order), outcome.observed_risk().value
    # A risk of exactly 10% in a score's table must not fall below 10% on its way through the link.
    treated = np.searchsorted(-risk[order], -thresholds * (1 - 1e-9), "right")
    sizes, position = np.unique(treated, return_inverse=True)
    halves = np.array([_split_risks(outcome, size, represented[size], overall) for size in sizes])[position]
    risks, ses = halves[..., 0].T, halves[..., 1].T
    shares, weight = (
        np.array([represented[treated], 1 - represented[treated]]).clip(0, 1),
        1 / (1 - thresholds),
    )
    each = (risks - thresholds) * weight
    variances = (shares * weight * ses) ** 2 + each**2 * shares * (1 - shares) / n
    model = np.where(np.isnan(overall), np.nan, shares[0] * each[0])
    over_none, over_all = np.sqrt(variances)
    return Benefit(model, (overall - thresholds) * weight, over_none, over_all, treated)


def _split_risks(outcome: Outcome, size: int, share: float, overall: float) -> list[Estimate]:
    """Of the first `size` and of the rest. If one's follow-up ends early, the other and the whole give it."""
    n = len(outcome.event)
    counts, shares = (size, n - size), (share, 1 - share)
    parts = [
        outcome.take(rows).observed_risk() if count else Estimate(0, 0)
        for rows, count in zip((slice(size), slice(size, n)), counts, strict=True)
    ]
    for own, other in ((0, 1), (1, 0)):
        if np.isnan(parts[own].value):
            risk = np.clip((overall - shares[other] * parts[other].value) / max(shares[own], 1e-12), 0, 1)
            parts[own] = Estimate(risk, np.sqrt(risk * (1 - risk) / counts[own]))
    return parts


def weighted_mean(
    values: np.ndarray, ses: np.ndarray, sizes: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean over studies (rows) by size, and half its interval: the wider of between- and within-study.

    A net benefit's variance grows with the estimate, so inverse-variance weights would pull it towards 0.
    """
    k, weights = len(sizes), sizes / sizes.sum()
    mean = weights @ values
    within = z_quantile(level) * np.sqrt(weights**2 @ ses**2)
    if k == 1:
        return mean, within
    between = (weights**2 / (1 - weights)) @ (values - mean) ** 2
    return mean, np.maximum(within, t_quantile(level, k - 1) * np.sqrt(between))
