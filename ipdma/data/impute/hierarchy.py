"""The second stage of multilevel imputation: the studies' coefficients vary around a common mean."""

import numpy as np

from ipdma.stats.likelihood import apply

# Each between-study standard deviation is drawn on this grid, in units of its half-t(3) prior's scale.
GRID = np.geomspace(0.02, 12, 24)
LOG_PRIOR = np.log(GRID) - 2 * np.log1p(GRID**2 / 3)


class Hierarchy:
    """b_s ~ N(mu, diag(tau²)), where study s has the log-likelihood score_s·b − b'·information_s·b / 2.

    In that form a study needs no estimate of its own: it may be tiny, or have no information at all.
    `alone` is a mask of studies by coefficients. These inform mu and tau, but their own prior is
    N(0, vague²), as is that of mu. `update` sets each study's posterior `mean`, `covariance` and a `draw`,
    and then redraws tau.
    """

    def __init__(self, alone: np.ndarray, vague: np.ndarray, tau_scale: np.ndarray) -> None:
        self.alone, self.vague, self.tau_scale = alone, vague, tau_scale
        self.tau = tau_scale
        self.mean = np.zeros((len(alone), len(vague)))
        self.draw = np.zeros_like(self.mean)
        self.covariance = np.zeros((*self.mean.shape, len(vague)))

    def update(self, information: np.ndarray, score: np.ndarray, rng: np.random.Generator) -> None:
        shared_precision = np.where(self.alone, 0, self.tau**-2)
        mu = mu_noise = np.zeros(len(self.vague))
        if not self.alone.all():
            mu, mu_noise = self._pool(information, score, rng)
        if (apart := self.alone.any(axis=1)).any():
            precision = np.where(self.alone, self.vague**-2, shared_precision)
            self.covariance[apart] = _inverse(information[apart], precision[apart])
        self.mean = apply(self.covariance, score + shared_precision * mu)
        shared_noise = apply(self.covariance, shared_precision * mu_noise)
        self.draw = self.mean + shared_noise + noise(self.covariance, rng)

    def _pool(
        self, information: np.ndarray, score: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean of mu and a draw of its error, as if no study stood alone."""
        precision = self.tau**-2
        self.covariance = _inverse(information, precision)
        pull, own = self.covariance * precision, apply(self.covariance, score)
        total = precision[:, None] * (len(score) * np.eye(len(precision)) - pull.sum(axis=0))
        mu_covariance = _inverse(total, self.vague**-2)
        mu = mu_covariance @ (precision * own.sum(axis=0))
        # Dividing the prior out of a coefficient's posterior leaves what the study says of it alone.
        variance = np.einsum("sii->si", self.covariance)
        weight = np.maximum(1 / variance - precision, 1e-9)
        self.tau = self._draw_tau(((own + pull @ mu) / variance - mu * precision) / weight, weight, rng)
        return mu, noise(mu_covariance, rng)

    def _draw_tau(self, estimate: np.ndarray, weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each coefficient, from the restricted likelihood of its random-effects meta-analysis."""
        informed = (weight > 1e-6).any(axis=1)
        estimate, grid = estimate[informed], GRID[:, None] * self.tau_scale
        weights = 1 / (1 / weight[informed] + grid[:, None] ** 2)
        total = weights.sum(axis=1) + self.vague**-2
        first, second = (np.einsum("gsj,sj->gj", weights, estimate**power) for power in (1, 2))
        log_likelihood = (np.log(weights).sum(axis=1) - np.log(total) - second + first**2 / total) / 2
        chosen = np.argmax(log_likelihood + LOG_PRIOR[:, None] + rng.gumbel(size=grid.shape), axis=0)
        return GRID[chosen] * self.tau_scale


def standing_alone(able: np.ndarray, has_gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A `Hierarchy`'s `alone`, and whose rows it needs: those without gaps only if another study borrows."""
    return (np.ones_like(able), has_gaps) if able[has_gaps].all() else (able, np.ones_like(has_gaps))


def by_role(inputs: np.ndarray, intercept: float, slope: float) -> np.ndarray:
    return np.where(inputs == 0, intercept, slope)


def tau_scales(inputs: np.ndarray, intercept: float, all_slopes: float) -> np.ndarray:
    """The slopes share one allowance, or many of them would add up to far too much spread."""
    return by_role(inputs, intercept, all_slopes / np.sqrt(len(inputs)))


def _inverse(information: np.ndarray, prior_precision: np.ndarray) -> np.ndarray:
    # The relative ridge outweighs rounding where columns are collinear.
    diagonal = prior_precision + 1e-9 * np.einsum("...ii->...i", information)
    return np.linalg.inv(information + diagonal[..., None] * np.eye(information.shape[-1]))


def noise(covariance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    symmetric = (covariance + covariance.swapaxes(-1, -2)) / 2
    return apply(np.linalg.cholesky(symmetric), rng.standard_normal(covariance.shape[:-1]))
