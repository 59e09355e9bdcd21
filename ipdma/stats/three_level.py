"""Meta-analysis of rows that come in papers, by the three-level model (Konstantopoulos 2011).

Row i of paper j is yᵢⱼ = xᵢⱼβ + uⱼ + vᵢⱼ + eᵢⱼ, with the variances `between`, `within` and seᵢⱼ². Given
`within`, each paper's weighted mean holds all that it says of `between`, so the papers form an ordinary
meta-analysis.

t on the number of papers is not enough for intervals: where `between` is estimated as 0 by chance, a paper
with many rows takes most of the weight. So they also average over both variances: over `within` by its
restricted likelihood, and at each such value over the confidence distribution of `between`.

`papers` has a label for each row.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc

from ipdma.stats.meta import MetaRegression
from ipdma.stats.variance import Rows, reach

GRID_POINTS, STEP = 32, 1e-5
NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(5)
NEGLIGIBLE_CHANCE = 1e-7
MOST_UNEQUAL = 1e4
# Where few papers have a second row, the likelihood says little of `within`, and its doubt would be counted
# again in `between`. So it is weighted by (within + a typical se²) to the power −3.
PRIOR_POWER = -3


@dataclass(frozen=True)
class _Papers:
    """What the rows come to at several values of `within`, which is the first axis.

    The last axes run over the design's columns and then the values.
    """

    precision: np.ndarray
    means: np.ndarray
    scatter: np.ndarray
    """The weighted products of the rows' departures from their papers' means."""
    log_determinant: np.ndarray

    def products(self, between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[X y]′V⁻¹[X y] and log det V, with `between` as the second axis."""
        weights = 1 / (between[..., None] + 1 / self.precision[:, None])
        products = [
            by_paper @ (means[:, :, None] * means[:, None, :]).reshape(len(means), -1)
            for by_paper, means in zip(weights, self.means, strict=True)
        ]
        square = np.reshape(products, weights.shape[:2] + self.scatter.shape[1:])
        return square + self.scatter[:, None], self.log_determinant[:, None] - np.log(weights).sum(axis=-1)

    def deviance(self, between: np.ndarray) -> np.ndarray:
        """−2 times the restricted log-likelihood, up to a constant."""
        products, log_determinant = self.products(between)
        # Equal values leave no residual, and then no Cholesky factor.
        products[..., -1, -1] += 1
        pivots = np.einsum("ghpp->ghp", np.linalg.cholesky(products)) ** 2
        return log_determinant + np.log(pivots[..., :-1]).sum(axis=-1) + pivots[..., -1]

    def solve(self, between: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and their covariance."""
        products, _ = self.products(between)
        covariance = np.linalg.inv(products[..., :-1, :-1])
        return (covariance @ products[..., :-1, -1:])[..., 0], covariance

    def rows(self, at: int) -> Rows:
        """For the variance `between`, at one value of `within`."""
        precision, scatter = self.precision[at], self.scatter[at]
        # Beside a paper this much more precise than the rest, their part would be lost to round-off.
        precision = precision.clip(max=MOST_UNEQUAL * np.sort(precision)[-len(scatter)])
        scaled = self.means[at] * np.sqrt(precision)[:, None]
        return Rows(scaled[:, -1], scaled[:, :-1], precision, scatter[:-1, :-1], scatter[:-1, -1])


@dataclass(frozen=True)
class ThreeLevelFit(MetaRegression):
    """`tau` is the SD of both levels together, and `df` counts papers."""

    tau_between: float
    tau_within: float
    chances: np.ndarray
    """Of pairs of the two variances."""
    totals: np.ndarray
    """Each pair's sum."""
    errors: np.ndarray
    """At each pair, the mean square error of `coefficients`, as a matrix."""

    def half_width(self, weights: np.ndarray, level: float) -> np.ndarray:
        """Of the wider of the t interval and the one that averages over the variances."""
        averaged = [reach(self.chances, self.errors @ row @ row, level) for row in np.atleast_2d(weights)]
        return np.maximum(super().half_width(weights, level), np.reshape(averaged, weights.shape[:-1]))

    @property
    def p_value(self) -> float:
        """The larger of the F test's and the one that averages over the variances."""
        slopes = self.coefficients[1:]
        wald = np.linalg.inv(self.errors[:, 1:, 1:]) @ slopes @ slopes
        return max(super().p_value, float(self.chances @ chdtrc(len(slopes), wald)))

    def prediction_reach(self, level: float) -> float:
        """Half the interval around the first coefficient that holds a new row of a new paper."""
        return reach(self.chances, self.totals + self.errors[:, 0, 0], level)


class ThreeLevelModel:
    """`design` has full rank, its own column of ones, and fewer columns than there are papers.

    A variance's position is log(1 + variance / a typical se²), on which the deviance is nearly a round bowl.
    """

    def __init__(self, values: np.ndarray, ses: np.ndarray, design: np.ndarray, papers: np.ndarray) -> None:
        order = np.argsort(papers, kind="stable")
        _, self._starts, self._paper = np.unique(papers[order], return_index=True, return_inverse=True)
        self._columns, self._sampling = np.column_stack([design, values])[order], ses[order] ** 2
        self._unit = 1 / np.mean(ses**-2)
        self._axis = np.linspace(0, np.log(30 * (1 + values.var() / self._unit)), GRID_POINTS)
        self._grid = self._deviance(self._axis, self._axis)

    @cached_property
    def variances(self) -> np.ndarray:
        """`within` and `between`, by REML. There can be several peaks, so it starts at the grid's best."""

        def with_slope(position: np.ndarray) -> tuple[float, np.ndarray]:
            near = self._deviance(*(position[:, None] + [-STEP, 0, STEP]))
            return near[1, 1], np.array([near[2, 1] - near[0, 1], near[1, 2] - near[1, 0]]) / (2 * STEP)

        start = self._axis[list(np.unravel_index(self._grid.argmin(), self._grid.shape))]
        bounds, options = [(0, 2 * self._axis[-1])] * 2, {"ftol": 1e-12, "gtol": 1e-6}
        return self._variance(minimize(with_slope, start, jac=True, bounds=bounds, options=options).x)

    def fit(self) -> ThreeLevelFit:
        """The coefficients at the estimated variances, and all that their intervals need."""
        within, between = self.variances
        means, covariances = self._papers(np.array([within])).solve(np.array([between]))
        coefficients, covariance = means[0, 0], covariances[0, 0]

        withins = self._likely_withins()
        papers = self._papers(withins)
        distributions = [papers.rows(at).variance() for at in range(len(withins))]
        betweens, chances = np.stack([(one.values, one.chances) for one in distributions if one], axis=1)
        chances = chances * NODE_WEIGHTS[:, None] / 2
        means, covariances = papers.solve(betweens)
        likely = chances > NEGLIGIBLE_CHANCE
        departures = means[likely] - coefficients
        return ThreeLevelFit(
            coefficients=coefficients,
            wald_covariance=covariance,
            knapp_hartung=1.0,
            tau=math.sqrt(within + between),
            i2=100 * (within + between) / (within + between + self._typical_sampling_variance()),
            df=len(self._starts) - len(coefficients),
            tau_between=math.sqrt(between),
            tau_within=math.sqrt(within),
            chances=chances[likely] / chances[likely].sum(),
            totals=(withins[:, None] + betweens)[likely],
            errors=covariances[likely] + departures[:, :, None] * departures[:, None, :],
        )

    def _likely_withins(self) -> np.ndarray:
        """Its quantiles at the `NODES`, with `between` summed out."""
        likelihood = np.exp((self._grid.min() - self._grid) / 2).sum(axis=1)
        density = likelihood * np.exp((PRIOR_POWER + 1) * self._axis)
        below = np.append(0, (density[1:] + density[:-1]).cumsum())
        return self._variance(np.interp((NODES + 1) / 2, below / below[-1], self._axis))

    def _typical_sampling_variance(self) -> float:
        """Higgins and Thompson's, as I² needs it."""
        design = self._columns[:, :-1]
        weighted = design.T / self._sampling
        fitted = np.trace(np.linalg.solve(weighted @ design, weighted @ weighted.T))
        return (len(design) - design.shape[1]) / (np.sum(1 / self._sampling) - fitted)

    def _variance(self, position: np.ndarray) -> np.ndarray:
        return self._unit * np.expm1(position)

    def _deviance(self, within: np.ndarray, between: np.ndarray) -> np.ndarray:
        """At each pair of these positions."""
        return self._papers(self._variance(within)).deviance(self._variance(between))

    def _papers(self, within: np.ndarray) -> _Papers:
        weights = 1 / (self._sampling + within[:, None])
        precision = np.add.reduceat(weights, self._starts, axis=1)
        sums = np.add.reduceat(weights[..., None] * self._columns, self._starts, axis=1)
        means = sums / precision[..., None]
        departures = self._columns - means[:, self._paper]
        scatter = (weights[..., None] * departures).swapaxes(1, 2) @ departures
        return _Papers(precision, means, scatter, np.log(precision).sum(axis=1) - np.log(weights).sum(axis=1))
