"""How uncertain is a between-study variance, and what does that do to an interval?

The data are independent rows yᵢ ~ N(xᵢμ, 1 + θλᵢ). A meta-analysis takes this form once each row is divided
by its standard error, and so does any one component θ of a multivariate model.

The REML score for θ sets U = Σ λᵢ rᵢ² / (1 + θλᵢ)², for residuals r, against its mean. U is a weighted sum of
χ² variables, here taken as one with Satterthwaite's degrees of freedom. The chance of a larger U at each θ is
a confidence distribution for θ. With equal standard errors it is the exact one, Cochran's Q profile, and with
unequal ones it lets small studies count for as little as they know. Intervals average over it, as
Nagashima, Noma and Furukawa (2019) propose, but by quadrature and so without random draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, chdtri, ndtr

from ipdma.stats.likelihood import apply, marginal

COMPUTED_POINTS, INTERPOLATED_POINTS = 32, 400
# With two or three studies, θ can be this many times what they show.
LONGEST_TAIL = 1e5


class Profile(NamedTuple):
    """A confidence distribution in brief: θ + `offset` is distributed as `spread` × df / χ²(df)."""

    spread: float
    offset: float
    df: float

    def quantiles(self) -> np.ndarray:
        """Of θ, at equal steps of chance."""
        shares = (np.arange(INTERPOLATED_POINTS) + 0.5) / INTERPOLATED_POINTS
        return (self.spread * self.df / chdtri(self.df, shares) - self.offset).clip(0)


@dataclass(frozen=True)
class Variance:
    """A confidence distribution for θ, and at each value the estimate of one contrast of μ."""

    values: np.ndarray
    """Rising from 0, which has the whole chance of a spread as wide as the one seen."""
    chances: np.ndarray
    means: np.ndarray
    errors: np.ndarray
    """The variances of `means`."""
    estimate: float
    """By REML."""
    sampling: float
    """A typical study's sampling variance, as Higgins and Thompson define it."""
    profile: Profile

    @classmethod
    def mixed(cls, imputed: Sequence["Variance"]) -> "Variance":
        """Over imputations, each of which has an equal share of the chances."""
        values, chances, means, errors = np.hstack(
            [[one.values, one.chances, one.means, one.errors] for one in imputed]
        )
        order = np.argsort(values, kind="stable")
        estimate, sampling = np.mean([(one.estimate, one.sampling) for one in imputed], axis=0)
        profile = Profile(*np.mean([one.profile for one in imputed], axis=0))
        return cls(
            values[order],
            chances[order] / len(imputed),
            means[order],
            errors[order],
            estimate,
            sampling,
            profile,
        )

    @property
    def se(self) -> float:
        """Of the mean, if θ were its estimate."""
        return float(np.sqrt(np.interp(self.estimate, self.values, self.errors)))

    @property
    def p_value(self) -> float:
        """That θ is 0."""
        return float(self.chances[self.values == 0].sum())

    @property
    def i2(self) -> float:
        """Per cent."""
        return 100 * self.estimate / (self.estimate + self.sampling)

    def quantile(self, share: float | np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.chances.cumsum(), share)]

    def confidence_reach(self, centre: float, level: float) -> float:
        """Half the interval around `centre` that holds the mean."""
        return reach(self.chances, self.errors + (self.means - centre) ** 2, level)

    def prediction_reach(self, centre: float, level: float) -> float:
        """Half the interval around `centre` that holds a new study's value."""
        return reach(self.chances, self.values + self.errors + (self.means - centre) ** 2, level)


@dataclass(frozen=True, eq=False)
class Rows:
    """`information` and `pull` are X′X and X′y of further rows, which θ does not touch."""

    values: np.ndarray
    design: np.ndarray
    loadings: np.ndarray
    information: np.ndarray | float = 0.0
    pull: np.ndarray | float = 0.0

    @classmethod
    def of_estimates(cls, values: np.ndarray, ses: np.ndarray) -> "Rows":
        return cls(values / ses, 1 / ses[:, None], ses**-2)

    @classmethod
    def of_component(
        cls, information: np.ndarray, pull: np.ndarray, others: np.ndarray, directions: np.ndarray
    ) -> "Rows":
        """For studies whose coefficients have the covariance `others` + θ LL′, with L the `directions`.

        Study j has the log-likelihood pullⱼ·b − b′ informationⱼ b / 2.
        """
        information, pull = marginal(information, pull, others)
        loaded = information @ directions
        sizes, axes = np.linalg.eigh(directions.T @ loaded)
        informed = sizes > 1e-9 * max(sizes.max(), 0)
        loadings = sizes[informed]
        design = (loaded @ axes).swapaxes(1, 2)[informed] / np.sqrt(loadings)[:, None]
        values = apply(axes.swapaxes(1, 2), pull @ directions)[informed] / np.sqrt(loadings)
        rest = information.sum(axis=0) - design.T @ design, pull.sum(axis=0) - values @ design
        return cls(values, design, loadings, *rest)

    def variance(self, contrast: np.ndarray | None = None) -> Variance | None:
        """None if no study can be compared with another. The contrast is by default μ's first entry."""
        if not len(self.values) or self._at_zero[1][0] < 1e-8 * self.loadings.sum():
            return None
        contrast = np.eye(self.design.shape[1])[0] if contrast is None else contrast
        observed, expected, df, *_ = (part[0] for part in self._at_zero)
        # θ acts through θ + a sampling variance, on whose logarithm all is nearly straight.
        offset = df / expected
        longest = np.log(LONGEST_TAIL ** min(2 / df, 1) * 10 * (1 + observed / expected))
        coarse = np.linspace(0, longest, COMPUTED_POINTS)
        observed, expected, df, means, covariances = self._at(offset * np.expm1(coarse))
        log_ratio = np.log(np.maximum(observed / expected, 1e-300))

        edges = np.linspace(0, longest, INTERPOLATED_POINTS)
        df = np.interp(edges, coarse, df)
        below = chdtrc(df, df * np.exp(np.interp(edges, coarse, log_ratio)))
        below = np.append(np.maximum.accumulate(below)[:-1], 1)
        middles = np.append(0, (edges[1:] + edges[:-1]) / 2)
        position = np.interp(0, -np.minimum.accumulate(log_ratio), coarse)
        estimate, own_df = offset * np.expm1(position), float(np.interp(position, edges, df))
        total = own_df / np.interp(position, coarse, expected)
        return Variance(
            values=offset * np.expm1(middles),
            chances=np.diff(below, prepend=0),
            means=np.interp(middles, coarse, means @ contrast),
            errors=np.exp(np.interp(middles, coarse, np.log(contrast @ covariances @ contrast))),
            estimate=estimate,
            profile=Profile(total * min(np.exp(log_ratio[0]), 1), total - estimate, own_df),
            sampling=max(len(self.values) - 1, 1) / self._at_zero[1][0],
        )

    @cached_property
    def _at_zero(self) -> tuple[np.ndarray, ...]:
        return self._at(np.zeros(1))

    def _at(self, variances: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each θ: U, its mean and its degrees of freedom, and μ's estimate and covariance."""
        design, weights = self.design, 1 / (1 + variances[:, None] * self.loadings)
        loaded = weights * self.loadings

        def gram(by_row: np.ndarray) -> np.ndarray:
            return np.array([(design.T * row) @ design for row in by_row])

        covariances = np.linalg.inv(self.information + gram(weights))
        means = apply(covariances, self.pull + (weights * self.values) @ design)
        observed = (loaded * weights * (self.values - means @ design.T) ** 2).sum(axis=1)
        fitted = covariances @ gram(loaded * weights)
        expected = loaded.sum(axis=1) - np.einsum("gii->g", fitted)
        half_variance = (loaded**2).sum(axis=1) + np.einsum("gij,gji->g", fitted, fitted)
        half_variance -= 2 * np.einsum("gij,gij->g", covariances, gram(loaded**2 * weights))
        return observed, expected, (expected**2 / half_variance.clip(1e-300)).clip(1), means, covariances


def reach(chances: np.ndarray, variances: np.ndarray, level: float) -> float:
    """Half the central interval of a mixture of normal distributions with mean 0."""
    sds = np.sqrt(variances)

    def shortfall(log_reach: float) -> float:
        return float(1 - 2 * chances @ ndtr(-np.exp(log_reach) / sds) - level)

    return float(np.exp(brentq(shortfall, np.log(sds.min() / 10), np.log(sds.max() * 10), xtol=1e-9)))
