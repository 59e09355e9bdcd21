"""Univariate random-effects meta-analysis and meta-regression, by REML."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, fdtrc, ndtri

from ipdma.stats.scales import Scale, t_quantile, z_quantile
from ipdma.stats.variance import Rows, Variance


@dataclass(frozen=True)
class Pooled:
    """A random-effects summary, on the scale on which it was pooled. What cannot be estimated is NaN."""

    n_studies: int
    estimate: float = math.nan
    se: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    tau: float = math.nan
    i2: float = math.nan
    """Per cent."""
    pi_lower: float = math.nan
    pi_upper: float = math.nan

    @classmethod
    def of_row(cls, row: Mapping[str, Any]) -> "Pooled":
        """From a row of a table that has these columns, or some of them."""
        return cls(**{each.name: row[each.name] for each in fields(cls) if each.name in row})

    @classmethod
    def around(
        cls,
        estimate: float,
        se: float,
        half_width: float,
        tau: float,
        n_studies: int,
        level: float,
        variance: Variance | None,
    ) -> "Pooled":
        """The prediction interval averages over `variance`, or else is the classical one, from t on k − 2."""
        reach = t_quantile(level, n_studies - 2) * math.hypot(tau, se)
        if variance and math.isfinite(reach):
            # A multivariate model's τ can exceed what this one contrast shows by itself.
            least = np.fmax(half_width, z_quantile(level) * tau)
            reach = float(np.fmax(variance.prediction_reach(estimate, level), least))
        limits = {"lower": -half_width, "upper": half_width, "pi_lower": -reach, "pi_upper": reach}
        tau = tau if n_studies > 1 else math.nan
        return cls(n_studies, estimate, se, tau=tau, **{key: estimate + by for key, by in limits.items()})

    def natural(self, scale: Scale) -> "Pooled":
        """The estimate and its limits transformed back. `se` and `tau` stay as they are."""
        names = ("estimate", "lower", "upper", "pi_lower", "pi_upper")
        with np.errstate(over="ignore"):
            return replace(self, **{name: float(scale.natural(getattr(self, name))) for name in names})  # type: ignore[arg-type]


@dataclass(frozen=True)
class MetaRegression:
    coefficients: np.ndarray
    wald_covariance: np.ndarray
    knapp_hartung: float
    """The factor that turns the Wald covariance into Hartung and Knapp's."""
    tau: float
    i2: float
    df: int

    @property
    def covariance(self) -> np.ndarray:
        """The larger of the two."""
        return self.wald_covariance * max(self.knapp_hartung, 1)

    def half_width(self, weights: np.ndarray, level: float) -> np.ndarray:
        """Of the wider of the Hartung-Knapp and Wald intervals for weights · coefficients, row by row."""
        multiplier = np.fmax(t_quantile(level, self.df) * math.sqrt(self.knapp_hartung), z_quantile(level))
        return multiplier * np.sqrt(np.sum(weights @ self.wald_covariance * weights, axis=-1))

    @property
    def wald(self) -> float:
        """The χ² statistic for all coefficients but the first."""
        slopes = self.coefficients[1:]
        return float(slopes @ np.linalg.solve(self.wald_covariance[1:, 1:], slopes))

    @property
    def p_value(self) -> float:
        """That those are all 0: the larger of the Hartung-Knapp and Wald p-values."""
        n_slopes = len(self.coefficients) - 1
        f = self.wald / n_slopes / max(self.knapp_hartung, 1e-300)
        return float(np.fmax(chdtrc(n_slopes, self.wald), fdtrc(n_slopes, self.df, f)))


def meta_regression(
    values: np.ndarray, ses: np.ndarray, design: np.ndarray, fixed_effect: bool = False
) -> MetaRegression:
    """values ~ N(design · coefficients, se² + tau²). `design` has full rank and its own column of ones."""
    variances, df = ses**2, len(values) - design.shape[1]

    def weighted_fit(tau2: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
        weights = 1 / (variances + tau2)
        weighted = design.T * weights
        covariance = np.linalg.inv(weighted @ design)
        coefficients = covariance @ weighted @ values
        trace = weights.sum() - np.sum(covariance * (weighted @ weighted.T))
        return coefficients, covariance, weights, values - design @ coefficients, trace

    def score(tau2: float) -> float:
        *_, weights, residuals, trace = weighted_fit(tau2)
        return float(np.sum((weights * residuals) ** 2) - trace)

    def deviance(tau2: float) -> float:
        _, covariance, weights, residuals, _ = weighted_fit(tau2)
        return float(weights @ residuals**2 - np.log(weights).sum() - np.linalg.slogdet(covariance)[1])

    tau2 = 0.0
    if df > 0 and not fixed_effect:
        # The restricted likelihood can have more than one peak, so look along a grid.
        largest = 2 * len(values) * values.var() + 10 * variances.max()
        grid = np.append(0, np.geomspace(variances.min() / 10, largest, 16))
        rising = np.array([score(point) > 0 for point in grid])
        brackets = np.flatnonzero(rising[:-1] & ~rising[1:])
        peaks = [brentq(score, grid[at], grid[at + 1], xtol=grid[at + 1] * 1e-11) for at in brackets]
        tau2 = min([0.0, *peaks], key=deviance)
    coefficients, covariance, weights, residuals, _ = weighted_fit(tau2)
    if df == 0:
        return MetaRegression(coefficients, covariance, 1.0, 0.0, math.nan, df)
    typical_variance = df / weighted_fit(0)[-1]
    knapp_hartung = 0.0 if fixed_effect else float(weights @ residuals**2 / df)
    i2 = 100 * tau2 / (tau2 + typical_variance)
    return MetaRegression(coefficients, covariance, knapp_hartung, math.sqrt(tau2), i2, df)


def is_poolable(values: np.ndarray, ses: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & np.isfinite(ses) & (ses > 0)


def pool(
    values: np.ndarray,
    ses: np.ndarray,
    level: float = 0.95,
    fixed_effect: bool = False,
    classical: bool = False,
) -> Pooled:
    """Pool the studies that have a finite estimate and a positive standard error."""
    usable = is_poolable(values, ses)
    k = int(usable.sum())
    if k == 0:
        return Pooled(0)
    fit = meta_regression(values[usable], ses[usable], np.ones((k, 1)), fixed_effect)
    half_width = float(fit.half_width(np.ones(1), level))
    se = math.sqrt(fit.covariance[0, 0])
    variance = None if classical else Rows.of_estimates(values[usable], ses[usable]).variance()
    pooled = Pooled.around(float(fit.coefficients[0]), se, half_width, fit.tau, k, level, variance)
    return replace(pooled, i2=fit.i2)


def median_odds_ratio(tau: float) -> float:
    """Median odds ratio between two random studies: exp(sqrt(2) * tau * z_0.75)."""
    return math.exp(math.sqrt(2) * tau * ndtri(0.75))
