"""Logistic regression by maximum likelihood, and by Firth's method where that runs away."""

import numpy as np
from scipy.special import expit, log_expit, logit

from ipdma.stats.fit import Fit, find_aliases, is_nearly_separated

# Newton's method ends in about six steps when a maximum exists. Under separation it never slows down.
MAX_NEWTON_STEPS = 25
MAX_FIRTH_STEPS = 500
LARGEST_STEP = 5.0


def fit_logistic(x: np.ndarray, y: np.ndarray, offset: np.ndarray | float = 0.0) -> Fit:
    """`x` starts with a column of ones. Nothing is estimable without both outcomes and a spare row."""
    if not 0 < y.sum() < len(y):
        return Fit.impossible(x.shape[1])
    kept, null = find_aliases(x.T @ x)
    if kept.sum() >= len(y):
        return Fit.impossible(x.shape[1])
    design = x if kept.all() else x[:, kept]
    maximum = _maximise_likelihood(design, y, offset)
    return Fit.of_kept(*(maximum or _fit_firth(design, y, offset)), kept, null, firth=maximum is None)


def _maximise_likelihood(
    x: np.ndarray, y: np.ndarray, offset: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Newton's method, or None if it runs away or nearly does.

    It starts where R's glm does, and takes the covariance at the step where glm stops, so that the standard
    errors are those that R prints. They differ from the ones at the exact maximum in about the fifth figure.
    """
    working = (2 * y - 1) * (np.log(3) + 4 / 3) - offset
    beta = np.linalg.solve(x.T @ x, x.T @ working)
    eta, covariance = x @ beta + offset, None
    current = _log_likelihood(eta, y)
    for _ in range(MAX_NEWTON_STEPS):
        risk = expit(eta)
        try:
            inverse = np.linalg.inv((x.T * (risk * (1 - risk))) @ x)
        except np.linalg.LinAlgError:
            return None
        step = inverse @ (x.T @ (y - risk))
        change = x @ step
        size = np.abs(change).max()
        if size < 1e-7:
            leverage = risk * (1 - risk) * np.vecdot(x @ inverse, x)
            if is_nearly_separated(inverse, x.T @ (leverage * (0.5 - risk))):
                return None
            return beta + step, inverse if covariance is None else covariance
        if not np.isfinite(size):
            return None
        while (trial := _log_likelihood(eta + change, y)) < current and size > 1e-3:
            step, change, size = step / 2, change / 2, size / 2
        if covariance is None and abs(trial - current) < 1e-8 * (0.05 - trial):
            covariance = inverse
        beta, eta, current = beta + step, eta + change, trial
    return None


def _fit_firth(x: np.ndarray, y: np.ndarray, offset: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Maximise log L + ½ log det I."""

    def evaluate(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        eta = x @ beta + offset
        risk = expit(eta)
        information = (x.T * (risk * (1 - risk))) @ x
        return _log_likelihood(eta, y) + np.linalg.slogdet(information)[1] / 2, risk, information

    beta = np.eye(x.shape[1])[0] * (logit(y.mean()) - np.mean(offset))
    objective, risk, information = evaluate(beta)
    for _ in range(MAX_FIRTH_STEPS):
        weight = risk * (1 - risk)
        leverage = weight * (x @ np.linalg.inv(information) * x).sum(axis=1)
        # The penalty acts like `leverage` extra observations, and counting them speeds up convergence.
        curvature = (x.T * (weight * (1 + leverage))) @ x
        step = np.linalg.solve(curvature, x.T @ (y - risk + leverage * (0.5 - risk)))
        size = np.abs(x @ step).max()
        if size < 1e-7:
            break
        step *= min(1, LARGEST_STEP / size)
        while (trial := evaluate(beta + step))[0] < objective - 1e-10:
            step /= 2
        beta, (objective, risk, information) = beta + step, trial
    return beta, np.linalg.inv(information)


def _log_likelihood(eta: np.ndarray, y: np.ndarray) -> float:
    return float(log_expit(eta * (2 * y - 1)).sum())
