"""Discrimination and calibration together: bivariate meta-analysis and what it predicts (Snell 2016)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from ipdma.stats.fit import Fit
from ipdma.stats.heterogeneity import Heterogeneity
from ipdma.stats.likelihood import NormalLikelihood
from ipdma.stats.mixed import fit_mixed
from ipdma.stats.outcome import Outcome
from ipdma.stats.scales import t_quantile

# A correlation does not depend on the study's size, so samples of a large study can stop at this many events.
MOST_RESAMPLED_EVENTS = 100
QUADRATURE_POINTS = 2000


@dataclass(frozen=True)
class Bivariate:
    """On the pooling scales."""

    mean: np.ndarray
    covariance: np.ndarray
    between: np.ndarray
    n_studies: int
    predictive: np.ndarray
    df: int
    """A new study's pair is bivariate t, with this scale matrix and these degrees of freedom."""

    def probability(self, first_at_least: float, second_within: tuple[float, float]) -> float:
        """For a new study, by integrating the first measure's conditional t over the second's quantiles."""
        df, sd = self.df, np.sqrt(np.diag(self.predictive))
        correlation = self.predictive[0, 1] / sd.prod()
        low, high = stdtr(df, (np.array(second_within) - self.mean[1]) / sd[1])
        if high - low < 1e-9:
            return 0.0
        second = stdtrit(df, low + (high - low) * (np.arange(QUADRATURE_POINTS) + 0.5) / QUADRATURE_POINTS)
        spread = np.sqrt((df + second**2) / (df + 1) * max(1 - correlation**2, 1e-12))
        margin = correlation * second - (first_at_least - self.mean[0]) / sd[0]
        return float((high - low) * stdtr(df + 1, margin / spread).mean())

    def region(self, level: float) -> np.ndarray:
        """Points around the ellipse that holds a new study's pair with this probability."""
        df, angles = self.df, np.linspace(0, 2 * np.pi, 400)
        radius = np.sqrt(df * ((1 - level) ** (-2 / df) - 1))
        circle = radius * np.array([np.cos(angles), np.sin(angles)])
        return self.mean + (np.linalg.cholesky(self.predictive) @ circle).T


def pool_pairs(
    values: np.ndarray,
    ses: np.ndarray,
    correlations: np.ndarray,
    level: float = 0.95,
    classical: bool = False,
) -> Bivariate:
    """REML with an unstructured T. `values` and `ses` are studies by two.

    Unless it is `classical`, each margin of the prediction is as wide as that measure's prediction interval.
    """
    fits = [
        Fit(pair, np.outer(se, se) * np.array([[1, r], [r, 1]]), np.empty((2, 0)))
        for pair, se, r in zip(values, ses, correlations, strict=True)
    ]
    likelihood, k = NormalLikelihood.of(fits), len(fits)
    fit = fit_mixed(likelihood, 2, reml=True)
    predictive, df = fit.between + fit.covariance, k - 2
    if not classical:
        model, df = Heterogeneity.of(likelihood, fit), k - 1
        reaches = np.array([model.pooled(row, level, classical).pi_upper for row in np.eye(2)]) - fit.mean
        shortfall = (reaches / t_quantile(level, df)) ** 2 - np.diag(predictive)
        predictive = predictive + np.diag(shortfall.clip(0))
    return Bivariate(fit.mean, fit.covariance, fit.between, k, predictive, df)


def resampled_scores(
    outcome: Outcome, lp: np.ndarray, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """Bootstrap samples of one study by c, slope and calibration-in-the-large."""
    n, events = len(lp), outcome.event.sum()
    size = min(n, round(n * MOST_RESAMPLED_EVENTS / max(min(events, n - events), 1)))
    scores = np.empty((resamples, 3))
    for row in scores:
        rows = rng.integers(n, size=size)
        drawn, index = outcome.take(rows), lp[rows]
        row[0], row[1] = drawn.concordance(index)["c"].value, drawn.calibration_line(index).estimate[1]
        row[2] = drawn.calibration_in_the_large(index).value
    return scores


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Over the resamples that gave both. It is kept from ±1, where the pair's covariance has no inverse."""
    both = np.isfinite(first + second)
    if both.sum() < 3 or not (first[both].std() and second[both].std()):
        return np.nan
    return float(np.clip(np.corrcoef(first[both], second[both])[0, 1], -0.99, 0.99))
