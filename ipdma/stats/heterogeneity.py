"""What the studies say of the average coefficients and of a new study's, if every one of them may vary."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc

from ipdma.stats.likelihood import Likelihood, apply, marginal
from ipdma.stats.meta import Pooled
from ipdma.stats.mixed import MixedFit
from ipdma.stats.scales import z_quantile
from ipdma.stats.variance import Rows, Variance


@dataclass(frozen=True, eq=False)
class Heterogeneity:
    """Study j has the log-likelihood pullⱼ·b − b′ informationⱼ b / 2, and its b is N(μ, T).

    Contrasts are over the model's terms, which are `basis` · b.
    """

    information: np.ndarray
    pull: np.ndarray
    between: np.ndarray
    basis: np.ndarray
    n_study_means: int = 0
    """The last entries of b belong to the studies' mean predictors, and are no part of the model."""
    imputation_error: np.ndarray | float = 0.0
    """The covariance of μ that imputation adds to all studies alike."""

    @classmethod
    def of(cls, likelihood: Likelihood, fit: MixedFit, basis: np.ndarray | None = None) -> "Heterogeneity":
        """The likelihood as it is near the modes of `fit`."""
        local = likelihood.expand(fit.by_study, fit.spread)
        pull = local.score + apply(local.information, local.at) - local.tilt / 2
        return cls(local.information, pull, fit.between, np.eye(len(fit.mean)) if basis is None else basis)

    @cached_property
    def _marginal(self) -> tuple[np.ndarray, np.ndarray]:
        return marginal(self.information, self.pull, self.between)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return np.linalg.inv(self._marginal[0].sum(axis=0))

    @cached_property
    def _mean(self) -> np.ndarray:
        return self._covariance @ self._marginal[1].sum(axis=0)

    @cached_property
    def own_sampling(self) -> np.ndarray:
        """The covariance that the model's own entries of μ would have if nothing varied."""
        p = len(self.between) - self.n_study_means
        return np.pad(np.linalg.inv(self.information.sum(axis=0)[:p, :p]), (0, self.n_study_means))

    @property
    def estimated(self) -> np.ndarray:
        """A mask of the model's terms."""
        return np.count_nonzero(self.basis, axis=1) > 0

    @property
    def mean(self) -> np.ndarray:
        return self.basis @ self._mean

    @property
    def covariance(self) -> np.ndarray:
        """Of `mean`, with T taken as known."""
        return self.basis @ (self._covariance + self.imputation_error) @ self.basis.T

    @property
    def sampling(self) -> np.ndarray:
        return self.basis @ self.own_sampling @ self.basis.T

    def n_informing(self, contrast: np.ndarray) -> int:
        """The studies that show the baseline risk or, for an effect, in which all of its terms vary."""
        weight, own = self.information[:, 0, 0], np.einsum("kpp->kp", self.information)
        used = (contrast @ self.basis) != 0
        if used[0]:
            return int(np.sum(weight > 0))
        within = own - self.information[:, 0] ** 2 / np.where(weight > 0, weight, np.inf)[:, None]
        return int((within > 1e-9 * own.sum(axis=0))[:, used].all(axis=1).sum())

    def pooled(self, contrast: np.ndarray, level: float, classical: bool) -> Pooled:
        """Both intervals average over τ, unless the prediction interval is to be `classical`."""
        if contrast[~self.estimated].any():
            return Pooled(0)
        k, estimate = self.n_informing(contrast), float(contrast @ self.mean)
        variance = self.variance(contrast) if k > 1 else None
        if variance is None:
            se = np.sqrt(contrast @ self.covariance @ contrast)
            return Pooled.around(estimate, se, z_quantile(level) * se, np.nan, k, level, None)
        half_width, tau = variance.confidence_reach(estimate, level), np.sqrt(variance.estimate)
        pooled = Pooled.around(
            estimate, variance.se, half_width, tau, k, level, None if classical else variance
        )
        return replace(pooled, i2=variance.i2)

    def refined(self, steps: int) -> "Heterogeneity":
        """After EM steps towards an unstructured T, which go only as far as the studies are precise."""
        refined = self
        for _ in range(steps):
            information, pull = refined._marginal
            scores, between = pull - information @ refined._mean, refined.between
            expected = (information - information @ refined._covariance @ information).sum(axis=0)
            step = between @ (scores.T @ scores - expected) @ between / len(scores)
            refined = replace(refined, between=between + (step + step.T) / 2)
        return refined

    def excess(self, directions: np.ndarray) -> np.ndarray:
        """For each column, the score test's p-value that the studies vary along it by more than T."""
        information, pull = self._marginal
        loaded = information @ directions
        scores = (pull - information @ self._mean) @ directions
        expected = ((directions - self._covariance @ loaded) * loaded).sum(axis=1).clip(1e-12)
        df = expected.sum(axis=0) ** 2 / (expected**2).sum(axis=0)
        return chdtrc(df, df * (scores**2).sum(axis=0) / expected.sum(axis=0))

    def variance(self, contrasts: np.ndarray) -> Variance | None:
        """Of a contrast between studies, or what several rows of them share, in units of the first's."""
        contrasts = np.atleast_2d(contrasts) @ self.basis
        if self.n_study_means and contrasts[0, 0]:
            return self._baseline_variance(contrasts[0])
        # The other coefficients move as they do in a study's errors, which leaves each contrast to itself.
        errors = contrasts @ self.own_sampling @ contrasts.T
        directions = np.linalg.solve(errors, contrasts @ self.own_sampling).T
        rows = self._rows(contrasts, directions, directions @ np.linalg.cholesky(errors / errors[0, 0]))
        return self._with_error(rows.variance(contrasts[0]), contrasts[0])

    def p_value(self, contrasts: np.ndarray, n_studies: int, null: np.ndarray | float = 0.0) -> float:
        """That the contrasts of μ are all `null`, by Box's (1954) F approximation.

        Unlike Hotelling's test, it does not need more studies than contrasts.
        """
        whitening = np.linalg.inv(np.linalg.cholesky(contrasts @ self.sampling @ contrasts.T))
        distance = whitening @ (contrasts @ self.mean - null)
        spread = whitening @ contrasts @ self.covariance @ contrasts.T @ whitening.T
        df = np.trace(spread) ** 2 / np.sum(spread**2)
        return float(
            fdtrc(df, df * (n_studies - 1) if n_studies > 1 else 1e9, distance @ distance / np.trace(spread))
        )

    def _rows(self, contrasts: np.ndarray, directions: np.ndarray, scaled: np.ndarray) -> Rows:
        rest = np.eye(len(self.between)) - directions @ contrasts
        return Rows.of_component(self.information, self.pull, rest @ self.between @ rest.T, scaled)

    def _with_error(
        self, variance: Variance | None, contrast: np.ndarray, more: float = 0
    ) -> Variance | None:
        more += np.sum(contrast * self.imputation_error * contrast[:, None])
        return variance and replace(variance, errors=variance.errors + more)

    def _baseline_variance(self, contrast: np.ndarray) -> Variance | None:
        """A new study's means are unknown, so what they explain counts too. The effects are held still."""
        intercept = np.eye(len(contrast))[:, :1]
        rows = self._rows(contrast[None], intercept, intercept)
        effects = np.pad(self._mean[1 : len(contrast) - self.n_study_means], (1, self.n_study_means))
        variance = Rows(rows.values - rows.design @ effects, rows.design[:, :1], rows.loadings).variance()
        of_effects = contrast @ self._covariance @ contrast - 1 / self._marginal[0][:, 0, 0].sum()
        variance = variance and replace(variance, means=variance.means + contrast @ effects)
        return self._with_error(variance, contrast, max(of_effects, 0))
