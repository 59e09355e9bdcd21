"""Pooling and regression of rows that may share a paper. `papers` has a label for each row.

Where no two of the rows at hand share one, every result is that of an ordinary meta-analysis.
"""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy.special import fdtrc

from ipdma.stats.meta import MetaRegression, Pooled, is_poolable, meta_regression, pool
from ipdma.stats.sandwich import Sandwich
from ipdma.stats.scales import t_quantile, z_quantile
from ipdma.stats.three_level import ThreeLevelFit, ThreeLevelModel


@dataclass(frozen=True)
class PooledPapers(Pooled):
    """`n_studies` counts the papers, since they are what is independent. `tau` covers both levels."""

    n_rows: int = 0
    tau_between: float = math.nan
    tau_within: float = math.nan

    @classmethod
    def of(cls, pooled: Pooled, n_rows: int) -> "PooledPapers":
        """A result that does not divide τ between the levels."""
        return cls(**asdict(pooled), n_rows=n_rows)


@dataclass(frozen=True)
class RobustFit(ThreeLevelFit):
    """No interval is narrower, and no p-value smaller, than the cluster-robust one.

    The model takes every row of a paper as fresh evidence on a characteristic that varies within it. It is
    not, if the rows share their participants or the association differs between papers.
    """

    sandwich: Sandwich

    @property
    def covariance(self) -> np.ndarray:
        """The model's, inflated as far as the slopes' robust variance exceeds it."""
        return self.wald_covariance * max(self.sandwich.inflation(self._slopes)[0], 1)

    def half_width(self, weights: np.ndarray, level: float) -> np.ndarray:
        """Of the widest of three intervals."""
        robust = []
        for row in np.atleast_2d(weights):
            inflation, df = self.sandwich.inflation(row)
            robust.append(t_quantile(level, df) * math.sqrt(inflation * row @ self.wald_covariance @ row))
        return np.maximum(super().half_width(weights, level), np.reshape(robust, weights.shape[:-1]))

    @property
    def p_value(self) -> float:
        """The largest of three. The robust one divides the Wald statistic by the mean inflation."""
        inflation, df = self.sandwich.inflation(self._slopes)
        f = self.wald / len(self._slopes) / max(inflation, 1e-300)
        return max(super().p_value, float(fdtrc(len(self._slopes), df, f)))

    @property
    def _slopes(self) -> np.ndarray:
        return np.eye(len(self.coefficients))[1:]


def count_papers(papers: np.ndarray) -> int:
    """The number of different labels."""
    return len(set(papers))


def regress(
    values: np.ndarray, ses: np.ndarray, design: np.ndarray, papers: np.ndarray | None
) -> MetaRegression:
    """A meta-regression with as many levels as the rows have."""
    if papers is None or count_papers(papers) == len(papers):
        return meta_regression(values, ses, design)
    fit = ThreeLevelModel(values, ses, design, papers).fit()
    return RobustFit(**vars(fit), sandwich=sandwich_of(fit, values, ses, design, papers))


def pool_papers(
    values: np.ndarray, ses: np.ndarray, papers: np.ndarray, level: float = 0.95, classical: bool = False
) -> PooledPapers:
    """Pool the rows that have a finite estimate and a positive standard error."""
    usable = is_poolable(values, ses)
    values, ses, papers = values[usable], ses[usable], papers[usable]
    k, n_rows = count_papers(papers), len(papers)
    if k == n_rows:
        return PooledPapers.of(pool(values, ses, level, classical=classical), n_rows)
    if k == 1:
        return _pool_one_paper(values, ses, level)
    fit = ThreeLevelModel(values, ses, np.ones((n_rows, 1)), papers).fit()
    estimate, half_width = float(fit.coefficients[0]), float(fit.half_width(np.ones(1), level))
    pooled = Pooled.around(estimate, math.sqrt(fit.covariance[0, 0]), half_width, fit.tau, k, level, None)
    if k > 2 and not classical:
        reach = max(fit.prediction_reach(level), half_width)
        pooled = replace(pooled, pi_lower=estimate - reach, pi_upper=estimate + reach)
    return replace(
        PooledPapers.of(pooled, n_rows), i2=fit.i2, tau_between=fit.tau_between, tau_within=fit.tau_within
    )


def _pool_one_paper(values: np.ndarray, ses: np.ndarray, level: float) -> PooledPapers:
    """Nothing shows how far the rows share their participants, so the interval holds if they share all."""
    rows = pool(values, ses, level, classical=True)
    shared_se = float(np.average(ses, weights=1 / (ses**2 + rows.tau**2)))
    half_width = max(rows.upper - rows.estimate, z_quantile(level) * shared_se)
    pooled = Pooled.around(rows.estimate, max(rows.se, shared_se), half_width, math.nan, 1, level, None)
    return replace(PooledPapers.of(pooled, len(values)), tau_within=rows.tau)


def paper_averages(values: np.ndarray, ses: np.ndarray, papers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each paper's weighted mean, and its standard error if all its rows had the same participants.

    Papers are in the order of their sorted labels, and one without a usable row has NaN.
    """
    means, weights, paper = _weighted_means(values, ses, papers, 0.0)
    with np.errstate(invalid="ignore"):
        return means, np.bincount(paper, np.sqrt(weights)) / np.bincount(paper, weights)


def paper_means(values: np.ndarray, ses: np.ndarray, papers: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each paper's mean and standard error in the three-level model, and the variance within papers.

    An ordinary meta-analysis of these gives that model's estimate. The order is that of `paper_averages`.
    """
    pooled = pool_papers(values, ses, papers, classical=True)
    within = np.nan_to_num(pooled.tau_within) ** 2
    means, weights, paper = _weighted_means(values, ses, papers, within)
    precision = pooled.se**-2 if pooled.n_studies == 1 else np.bincount(paper, weights)
    return means, np.where(np.isnan(means), np.nan, precision) ** -0.5, within


def _weighted_means(
    values: np.ndarray, ses: np.ndarray, papers: np.ndarray, within: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With each row's weight and the position of its paper."""
    usable, paper = is_poolable(values, ses), np.unique(papers, return_inverse=True)[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = np.where(usable, 1 / (ses**2 + within), 0)
        means = np.bincount(paper, np.where(usable, weights * values, 0)) / np.bincount(paper, weights)
    return means, weights, paper


def row_weights(fit: MetaRegression, ses: np.ndarray, papers: np.ndarray) -> np.ndarray:
    """What each row counts for in a mean. The rows of a paper divide its weight between them."""
    weights, paper, discount = _inverse_covariance(fit, ses, papers)
    return weights * (1 - discount * np.bincount(paper, weights))[paper]


def sandwich_of(
    fit: MetaRegression, values: np.ndarray, ses: np.ndarray, design: np.ndarray, papers: np.ndarray
) -> Sandwich:
    """With the papers in the order of their sorted labels."""
    weights, paper, discount = _inverse_covariance(fit, ses, papers)
    columns = np.column_stack([design, values - design @ fit.coefficients])
    products = []
    for at, own_discount in enumerate(discount):
        own, weighted = columns[paper == at], columns[paper == at] * weights[paper == at, None]
        totals = weighted.sum(axis=0)
        products.append(weighted.T @ own - own_discount * np.outer(totals, totals))
    return Sandwich.of(np.array(products)[:, :-1, :-1], np.array(products)[:, :-1, -1])


def _inverse_covariance(
    fit: MetaRegression, ses: np.ndarray, papers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A paper's rows have V⁻¹ = diag(w) − d ww′. These are w, each row's paper, and each paper's d."""
    between = fit.tau_between**2 if isinstance(fit, ThreeLevelFit) else 0
    weights, paper = 1 / (ses**2 + fit.tau**2 - between), np.unique(papers, return_inverse=True)[1]
    return weights, paper, between / (1 + between * np.bincount(paper, weights))
