"""The multinomial membership model: how well can a participant's study be told from their data?"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri

from ipdma.stats.binary import share_below
from ipdma.stats.fit import find_aliases
from ipdma.stats.likelihood import apply
from ipdma.stats.slices import study_slices

CELLS_IN_CACHE = 2**17
# Too weak to move a c statistic, but it ends the fit when a study can be told apart perfectly.
RIDGE = 1e-3
# Under this, chance alone would give a study that is just like the rest a c of 0.6 or more.
ROWS_PER_TERM = 10


def membership_c(x: np.ndarray, study: np.ndarray, n_studies: int) -> np.ndarray:
    """Each study's c statistic against all others. `x` starts with a column of ones; `study` is sorted."""
    gram = x.T @ x
    kept, _ = find_aliases(gram)
    whitening = np.zeros((kept.sum(), x.shape[1]))
    whitening[:, kept] = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(kept, kept)] / len(x)))
    columns = whitening @ x.T
    own_rows = study_slices(study, n_studies)
    coefficients, log_total = _fit_multinomial(columns, own_rows)

    c = np.empty(n_studies)
    for number, rows in enumerate(own_rows):
        log_probability = (coefficients[number] @ columns - log_total).astype(np.float32)
        n, others = rows.stop - rows.start, len(x) - (rows.stop - rows.start)
        below = share_below(np.sort(log_probability), np.sort(log_probability[rows])).mean() * len(x)
        c[number] = (below - n / 2) / others
    return _without_optimism(c, np.bincount(study, minlength=n_studies), kept.sum() - 1)


def _without_optimism(c: np.ndarray, sizes: np.ndarray, n_terms: int) -> np.ndarray:
    """Normal groups a distance d apart have c = Φ(d / √2), and chance adds p(1/n₁ + 1/n₂) to d²."""
    chance = n_terms * (1 / sizes + 1 / (sizes.sum() - sizes))
    # A study that is told apart perfectly counts as if one pair were out of order.
    squared = 2 * ndtri(c.clip(0.5, 1 - 1 / sizes / (sizes.sum() - sizes) / 2)) ** 2
    return np.where(sizes < ROWS_PER_TERM * n_terms, ndtr(np.sqrt((squared - chance).clip(0) / 2)), c)


def _fit_multinomial(columns: np.ndarray, own_rows: list[slice]) -> tuple[np.ndarray, np.ndarray]:
    """Studies by terms, and each row's log normalising constant.

    A study's block of the Hessian is close to X′X of its own rows. L-BFGS on coefficients scaled by those
    blocks needs a dozen passes however many studies there are, where Newton's method would need k² blocks.
    """
    p, n = columns.shape
    grams = np.array([columns[:, rows] @ columns[:, rows].T for rows in own_rows])
    own_sums = grams[:, 0]
    scaling = np.linalg.cholesky(np.linalg.inv(grams + np.eye(p)))
    start = np.zeros((len(own_rows), p))
    start[:, 0] = np.log(own_sums[:, 0] / n)
    log_total, width = np.empty(n), max(CELLS_IN_CACHE // len(own_rows), 256)

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        shift = apply(scaling, scaled.reshape(start.shape))
        coefficients, gradient = start + shift, RIDGE * shift - own_sums
        for first in range(0, n, width):
            part = columns[:, first : first + width]
            odds = coefficients @ part
            highest = odds.max(axis=0)
            odds -= highest
            total = np.exp(odds, out=odds).sum(axis=0)
            log_total[first : first + width] = np.log(total) + highest
            gradient += odds @ (part / total).T
        value = log_total.sum() - np.vdot(coefficients, own_sums) + RIDGE / 2 * np.vdot(shift, shift)
        return value, apply(scaling.transpose(0, 2, 1), gradient).ravel()

    # The gradient is in standard errors, which are far smaller than matters in large data.
    options = {"maxiter": 100, "ftol": 0, "gtol": max(0.01, 1e-4 * np.sqrt(n))}
    best = minimize(objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
    return start + apply(scaling, best.x.reshape(start.shape)), log_total
