"""Logistic regression by maximum likelihood, and by Firth's method where that runs away."""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import logit

from ipdma.stats.fit import Fit, find_aliases, is_nearly_separated
from ipdma.stats.likelihood import logistic_loss, logistic_skew
from ipdma.stats.newton import Limits, minimise

# A step's size is its largest change of a linear predictor.
# Newton's method ends in about six steps when a maximum exists. Under separation it never slows down.
LIMITS = Limits(tolerance=1e-7, max_steps=25, trusted=1e-3)
FIRTH_LIMITS = Limits(tolerance=1e-7, max_steps=500)
LARGEST_STEP = 5.0


def fit_logistic(x: np.ndarray, y: np.ndarray, offset: np.ndarray | float = 0.0) -> Fit:
    """`x` starts with a column of ones. Nothing is estimable without both outcomes and a spare row."""
    if not 0 < y.sum() < len(y):
        return Fit.impossible(x.shape[1])
    kept, null = find_aliases(x.T @ x)
    if kept.sum() >= len(y):
        return Fit.impossible(x.shape[1])
    sign, intercept = 1 - 2 * y, logit(y.mean()) - np.mean(offset)
    rows, offset = (x if kept.all() else x[:, kept]) * sign[:, None], offset * sign
    maximum = _maximise_likelihood(rows, offset)
    return Fit.of_kept(*(maximum or _fit_firth(rows, offset, intercept)), kept, null, firth=maximum is None)


class _Point:
    """The likelihood at `beta`. `x` and `offset` are multiplied by 1 − 2y, so both outcomes are alike."""

    def __init__(self, x: np.ndarray, offset: np.ndarray, beta: np.ndarray) -> None:
        loss, self.miss, self.weight = logistic_loss(x @ beta + offset)
        self.deviance, self.score = 2 * loss.sum(), -self.miss @ x
        self.information = (x.T * self.weight) @ x

    def firth_terms(self, x: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's leverage, and the score of Firth's penalty."""
        leverage = self.weight * np.vecdot(x @ covariance, x)
        return leverage, logistic_skew(self.miss, leverage) @ x / 2


def _maximise_likelihood(x: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Newton's method, or None if it runs away or nearly does.

    It starts where R's glm does, and takes the covariance at the step where glm stops, so that the standard
    errors are those that R prints. They differ from the ones at the exact maximum in about the fifth figure.
    """
    deviances, inverses = [], []

    def propose(point: _Point) -> tuple[np.ndarray, float]:
        deviances.append(point.deviance)
        inverses.append(np.linalg.inv(point.information))
        step = inverses[-1] @ point.score
        return step, np.abs(x @ step).max()

    working = -(np.log(3) + 4 / 3) - offset
    start = np.linalg.solve(x.T @ x, x.T @ working)
    beta, point, step = minimise(partial(_Point, x, offset), propose, start, LIMITS)
    if step is None or is_nearly_separated(inverses[-1], point.firth_terms(x, inverses[-1])[1]):
        return None
    glm_stops = [abs(after - before) < 1e-8 * (after + 0.1) for before, after in pairwise(deviances)]
    return beta + step, inverses[glm_stops.index(True) if any(glm_stops) else -1]


def _fit_firth(x: np.ndarray, offset: np.ndarray, intercept: float) -> tuple[np.ndarray, np.ndarray]:
    """Minimise deviance − log det I."""

    def propose(point: _Point) -> tuple[np.ndarray, float]:
        leverage, penalty_score = point.firth_terms(x, np.linalg.inv(point.information))
        # The penalty acts like `leverage` extra observations, and counting them speeds up convergence.
        step = np.linalg.solve((x.T * (point.weight * (1 + leverage))) @ x, point.score + penalty_score)
        size = np.abs(x @ step).max()
        return step / max(size / LARGEST_STEP, 1), size

    def penalised(point: _Point) -> float:
        return point.deviance - np.linalg.slogdet(point.information)[1]

    start = np.eye(x.shape[1])[0] * intercept
    beta, point, _ = minimise(partial(_Point, x, offset), propose, start, FIRTH_LIMITS, objective=penalised)
    return beta, np.linalg.inv(point.information)
