"""Published logistic coefficients combined with one participant data set (Steyerberg 2019, B.1 and B.2).

`values` and `ses` are publications by slopes, with NaN for a gap. `x` starts with a column of ones.
Where a function takes no `papers`, the publications are independent, as `by_paper` makes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from ipdma.stats.binary import Binary
from ipdma.stats.fit import Fit
from ipdma.stats.likelihood import NormalLikelihood, logistic_loss
from ipdma.stats.logistic import fit_logistic
from ipdma.stats.meta import Pooled, pool
from ipdma.stats.mixed import MixedFit, fit_mixed, needs_diagonal, posterior_modes
from ipdma.stats.papers import count_papers, paper_means

FLAT_VARIANCE = 1e6


@dataclass(frozen=True)
class Coefficients:
    estimate: np.ndarray
    covariance: np.ndarray

    @property
    def se(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    @property
    def correlation(self) -> np.ndarray:
        return self.covariance / np.outer(self.se, self.se)


def slopes_of(fit: Fit) -> Coefficients:
    return Coefficients(fit.coefficients[1:], fit.covariance[1:, 1:])


def by_paper(values: np.ndarray, ses: np.ndarray, papers: np.ndarray) -> tuple[np.ndarray, ...]:
    """Values and standard errors with one row for each paper, and each slope's variance within papers."""
    if count_papers(papers) == len(papers):
        return values, ses, np.zeros(values.shape[1])
    by_slope = [paper_means(column, se, papers) for column, se in zip(values.T, ses.T, strict=True)]
    return tuple(np.array(part).T for part in zip(*by_slope, strict=True))


def with_own(
    own: Coefficients, values: np.ndarray, ses: np.ndarray, papers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Values and standard errors by paper, with the participants' own slopes first, as one more paper."""
    numbers = np.append(-1, np.unique(papers, return_inverse=True)[1])
    values, ses, _ = by_paper(np.vstack([own.estimate, values]), np.vstack([own.se, ses]), numbers)
    return values, ses


def pool_each(values: np.ndarray, ses: np.ndarray, level: float = 0.95) -> list[Pooled]:
    return [pool(column, se, level) for column, se in zip(values.T, ses.T, strict=True)]


def pool_separately(values: np.ndarray, ses: np.ndarray, correlation: np.ndarray) -> Coefficients:
    """One meta-analysis for each slope. Two of them share `correlation` as far as they share publications."""
    estimate, se = np.array([(one.estimate, one.se) for one in pool_each(values, ses)]).T
    return Coefficients(estimate, correlation * _overlap(values) * np.outer(se, se))


def pool_jointly(values: np.ndarray, ses: np.ndarray, correlation: np.ndarray) -> MixedFit:
    """Multivariate REML, in which every publication borrows `correlation` for its estimates."""
    k, p = values.shape
    fits = [
        Fit(row, correlation * np.outer(se, se), np.empty((p, 0)))
        for row, se in zip(values, ses, strict=True)
    ]
    return fit_mixed(NormalLikelihood.of(fits), p, diagonal=needs_diagonal(k, p), reml=True)


def literature_prior(
    values: np.ndarray, ses: np.ndarray, papers: np.ndarray, correlation: np.ndarray
) -> Coefficients:
    """What the publications predict for a new study's slopes. A single one is taken as it is."""
    values, ses, within = by_paper(values, ses, papers)
    if len(values) == 1:
        return Coefficients(values[0], correlation * np.outer(ses, ses) + np.diag(within))
    fit = pool_jointly(values, ses, correlation)
    return Coefficients(fit.mean, fit.covariance + fit.between + np.diag(within))


def posterior_mode(x: np.ndarray, y: np.ndarray, prior: Coefficients) -> Coefficients:
    """Under a normal prior on the slopes and a flat one on the intercept, with Laplace's covariance."""
    likelihood = Binary(y).likelihood(x, np.zeros(len(y), np.intp), 1)
    mean = with_local_intercept(x, y, prior).estimate
    (mode,), (covariance,) = posterior_modes(likelihood, mean, block_diag(FLAT_VARIANCE, prior.covariance))
    return Coefficients(mode, (covariance + covariance.T) / 2)


def with_local_intercept(x: np.ndarray, y: np.ndarray, slopes: Coefficients) -> Coefficients:
    """Add the intercept at which these slopes predict the participants' own number of events."""
    offset = x[:, 1:] @ slopes.estimate
    fit = fit_logistic(x[:, :1], y, offset)
    _, _, weight = logistic_loss(fit.coefficients[0] + offset)
    # The intercept moves against each slope by that term's weighted mean.
    carry = np.vstack([-np.average(x[:, 1:], axis=0, weights=weight), np.eye(len(slopes.estimate))])
    covariance = carry @ slopes.covariance @ carry.T
    covariance[0, 0] += fit.covariance[0, 0]
    return Coefficients(np.append(fit.coefficients, slopes.estimate), covariance)


@dataclass(frozen=True)
class Adaptation:
    """The slopes of the participant data, alone and adapted."""

    univariable: Coefficients
    multivariable: Coefficients
    pooled: list[Pooled]
    """The univariable slopes of the publications and the participants together."""
    adapted: Coefficients
    firth: bool


def adapt(
    x: np.ndarray,
    y: np.ndarray,
    blocks: Sequence[np.ndarray],
    values: np.ndarray,
    ses: np.ndarray,
    papers: np.ndarray,
    level: float,
) -> Adaptation:
    """adapted = pooled univariable + (own multivariable − own univariable).

    `blocks` are the columns of `x` that belong to each predictor, in order. The own slopes share their
    participants, so their joint covariance comes from each participant's influence on them.
    """
    full = fit_logistic(x, y)
    designs = [x[:, np.append(0, block)] for block in blocks]
    singles = [fit_logistic(design, y) for design in designs]
    on_singles = np.hstack([_influence(design, y, fit) for design, fit in zip(designs, singles, strict=True)])
    own = Coefficients(np.concatenate([fit.coefficients[1:] for fit in singles]), on_singles.T @ on_singles)

    every_value, every_se = with_own(own, values, ses, papers)
    pooled = pool_each(every_value, every_se, level)
    weights = np.nan_to_num(1 / (every_se**2 + np.nan_to_num([one.tau for one in pooled]) ** 2))
    own_share = weights[0] / weights.sum(axis=0)
    on_adapted = _influence(x, y, full) - (1 - own_share) * on_singles
    borrowed = np.sqrt((np.array([one.se for one in pooled]) ** 2 - (own_share * own.se) ** 2).clip(0))
    adapted = Coefficients(
        np.array([one.estimate for one in pooled]) + full.coefficients[1:] - own.estimate,
        on_adapted.T @ on_adapted
        + own.correlation * _overlap(every_value[1:]) * np.outer(borrowed, borrowed),
    )
    return Adaptation(own, slopes_of(full), pooled, adapted, any(fit.firth for fit in (full, *singles)))


def _overlap(values: np.ndarray) -> np.ndarray:
    present = np.isfinite(values) / np.sqrt(np.isfinite(values).sum(axis=0).clip(1))
    return present.T @ present


def _influence(x: np.ndarray, y: np.ndarray, fit: Fit) -> np.ndarray:
    """Participants by slopes, scaled so that the squares sum to the fit's own variances."""
    influence = (x * (y - expit(x @ fit.coefficients))[:, None]) @ fit.covariance[:, 1:]
    return influence * fit.se[1:] / np.linalg.norm(influence, axis=0)
