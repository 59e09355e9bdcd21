"""Tests on a meta-regression: of its coefficients, and of a funnel plot's symmetry."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ipdma.stats.meta import MetaRegression
from ipdma.stats.papers import count_papers, regress

MIN_FOR_ASYMMETRY = 10


def combination(fit: MetaRegression, weights: np.ndarray, level: float) -> tuple[np.ndarray, ...]:
    """weights · coefficients with its limits, for one row of weights or several."""
    half_width = fit.half_width(weights, level)
    estimate = weights @ fit.coefficients
    return estimate, estimate - half_width, estimate + half_width


def effective_size(n: np.ndarray, events: np.ndarray) -> np.ndarray:
    """events × non-events / n. Not for O:E, of which the events are a part: there, take n."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return events * (n - events) / n


def implied_size(measure: str, values: np.ndarray, ses: np.ndarray) -> np.ndarray | None:
    """Precision without its dependence on the estimate: by Newcombe's variance of logit c, or as 1 / O."""
    if measure == "c":
        c = expit(values)
        return ((1 - c) / (2 - c) + c / (1 + c)) / (c * (1 - c)) / ses**2
    return np.exp(-values) / ses**2 if measure == "oe" else None


@dataclass(frozen=True)
class Asymmetry:
    slope: float
    """The change in the estimate per unit of standard error."""
    lower: float
    upper: float
    p_value: float
    n_studies: int
    by_size: bool


def funnel_asymmetry(
    values: np.ndarray,
    ses: np.ndarray,
    size: np.ndarray | None,
    level: float = 0.95,
    papers: np.ndarray | None = None,
) -> Asymmetry | None:
    """Random-effects regression on the standard error or, given sizes, on what a study's size implies for it.

    The standard errors of logit c and ln O:E are computed from the estimates themselves, so regressing on
    them finds asymmetry where nothing was withheld.
    """
    if (len(values) if papers is None else count_papers(papers)) < MIN_FOR_ASYMMETRY:
        return None
    if size is not None:
        ses = np.sqrt(np.median(ses**2 * size) / size)
    if np.ptp(ses) < 1e-6 * ses.mean():
        return None
    fit = regress(values, ses, np.column_stack([np.ones(len(ses)), ses]), papers)
    slope, lower, upper = map(float, combination(fit, np.array([0.0, 1.0]), level))
    return Asymmetry(slope, lower, upper, fit.p_value, len(values), size is not None)
