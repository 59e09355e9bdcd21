"""Effects from comparisons within studies, whatever a study's case mix has to do with its baseline risk.

A random intercept is taken to be unrelated to the predictors, so it lets differences between studies into
the effects. Regressing the intercept on each study's mean predictors keeps them out (Mundlak 1978), and
unlike an intercept per study it is not biased in small ones.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipdma.stats.fixed import FixedFit
from ipdma.stats.likelihood import Expansion, StudyLikelihood, apply
from ipdma.stats.mixed import MixedFit, fit_mixed

# The prior SD of the change in baseline for a shift of one SD in a study's means. It is too wide to hold a
# real relation back, and keeps the fit finite with fewer studies than predictors.
PLAUSIBLE_CHANGE = 3.0
USUAL_TAU = 0.3


@dataclass(frozen=True)
class CaseMix:
    """The terms' moments, without the intercept."""

    by_study: np.ndarray
    """Each study's means, less their average over studies."""
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, likelihood: StudyLikelihood, single: FixedFit) -> "CaseMix":
        """Where everyone has the same risk, the information is proportional to the moments."""
        at, total = np.zeros(likelihood.shape), single.information.sum(axis=0)
        at[:, 0] = total[0] @ single.by_study[0] / total[0, 0]
        information = likelihood.expand(at).information
        known = information[:, 0, 0] > 0
        means = information[known, 0, 1:] / information[known, :1, 0]
        by_study = np.zeros((len(known), means.shape[1]))
        # As a mean intercept weighs them. A study of one would otherwise move it as much as any other.
        weights = 1 / (1 / information[known, 0, 0] + USUAL_TAU**2)
        by_study[known] = means - np.average(means, axis=0, weights=weights)
        moments = information.sum(axis=0) / information[:, 0, 0].sum()
        mean = moments[0, 1:]
        return cls(by_study, mean, moments[1:, 1:] - np.outer(mean, mean))

    def about_the_mean(self, effects: np.ndarray) -> np.ndarray:
        """Columns of effects, each under the intercept with which it leaves the average participant alone."""
        return np.vstack([-self.mean @ effects, effects])

    @property
    def whitening(self) -> np.ndarray:
        """Its columns are effects that each give the linear predictor a variance of 1, independently."""
        return np.linalg.inv(np.linalg.cholesky(self.covariance)).T


@dataclass(frozen=True, eq=False)
class WithStudyMeans:
    """The coefficients, followed by those of the study's whitened means, which move its intercept."""

    likelihood: StudyLikelihood
    means: np.ndarray

    @classmethod
    def of(cls, likelihood: StudyLikelihood, case_mix: CaseMix) -> "WithStudyMeans":
        return cls(likelihood, case_mix.by_study @ case_mix.whitening)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.means), self.likelihood.shape[1] + self.means.shape[1]

    @property
    def one_sided(self) -> np.ndarray:
        return self.likelihood.one_sided

    @cached_property
    def basis(self) -> np.ndarray:
        """Studies by these coefficients by the likelihood's own."""
        k, p = self.likelihood.shape
        basis = np.tile(np.eye(self.shape[1], p), (k, 1, 1))
        basis[:, p:, 0] = self.means
        return basis

    def own_coefficients(self, at: np.ndarray) -> np.ndarray:
        return apply(self.basis.swapaxes(1, 2), at)

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion:
        """The studies share the prior by their information, so that it outweighs none of them."""
        basis, size, p = self.basis, self.shape[1], self.likelihood.shape[1]
        own_spread = None if spread is None else spread[:, :p, :p]
        local = self.likelihood.expand(self.own_coefficients(at), own_spread)
        weight = local.information[:, 0, 0]
        prior = np.outer(weight / weight.sum(), np.arange(size) >= p) / PLAUSIBLE_CHANGE**2
        return Expansion(
            at,
            local.deviance + np.vecdot(at**2, prior),
            apply(basis, local.score) - at * prior,
            basis @ local.information @ basis.swapaxes(1, 2) + prior[:, None] * np.eye(size),
            apply(basis, local.tilt),
        )

    def without_means(self, fit: MixedFit) -> MixedFit:
        """In the model's own terms, with the random intercept fitted again beside these effects.

        A new setting's means are unknown, so what they explain is part of the variation in baseline risk.
        """
        k, p = self.likelihood.shape
        by_study = self.own_coefficients(fit.by_study)
        effects = np.stack([np.tile(np.eye(p)[0], (k, 1)), by_study * (np.arange(p) > 0)], axis=2)
        baselines = fit_mixed(self.likelihood.reduce(effects).reduce(np.eye(2)[:, :1], np.eye(2)[1]), 1)
        by_study[:, 0] = baselines.by_study[:, 0]
        covariance, between = fit.covariance[:p, :p].copy(), fit.between[:p, :p].copy()
        # The intercept varies at least as much as its relation with the effects implies.
        implied = between[0, 1:] @ np.linalg.pinv(between[1:, 1:], rtol=1e-8, hermitian=True) @ between[0, 1:]
        between[0, 0] = max(baselines.between[0, 0], implied)
        covariance[0, 0] += max(between[0, 0] - fit.between[0, 0], 0) / k
        mean = np.append(baselines.mean, fit.mean[1:p])
        return MixedFit(mean, covariance, between, by_study, fit.spread[:, :p, :p], fit.deviance)
