"""Updating a published model: recalibration, refitting, stacking, and a local model from a prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import nnls
from scipy.special import stdtr

from ipdma.errors import FitError
from ipdma.stats.heterogeneity import Heterogeneity
from ipdma.stats.likelihood import StudyLikelihood
from ipdma.stats.sample import Sample
from ipdma.stats.variants import GlobalFit, Structure, combine_global_fits, fit_estimable, fit_variant


@dataclass(frozen=True)
class Recipe:
    """The updated coefficients are offset + basis · t, where t is estimated and starts with an intercept."""

    basis: np.ndarray
    offset: np.ndarray
    non_negative: bool = False
    """Whether the other entries of t are weights that cannot fall below 0."""

    @classmethod
    def intercept(cls, published: np.ndarray) -> "Recipe":
        return cls(np.eye(len(published))[:, :1], published)

    @classmethod
    def weighing(cls, *indices: np.ndarray, non_negative: bool = False) -> "Recipe":
        """An intercept, and a weight for the linear predictor that each vector of coefficients gives."""
        p = len(indices[0])
        return cls(np.column_stack([np.eye(p)[0], *indices]), np.zeros(p), non_negative)

    @classmethod
    def refit(cls, published: np.ndarray) -> "Recipe":
        """t is the change, so a term that the data cannot estimate keeps its published coefficient."""
        return cls(np.eye(len(published)), published)

    def coefficients(self, t: np.ndarray) -> np.ndarray:
        return self.offset + self.basis @ t

    def fit(self, sample: Sample, structure: Structure) -> GlobalFit:
        """The estimate of t, with an intercept that varies between studies."""
        if self.basis.shape[1] == 1:
            # A Cox fit's intercept belongs to its own slope, so a slope of 1 needs a likelihood of its own.
            lp = sample.x @ self.offset
            likelihoods = sample.outcome.calibration_likelihoods(lp, sample.study, sample.n_studies)
            if "citl" not in likelihoods:
                raise FitError("No study has events and follow-up to the horizon.")
            return fit_variant(cast(StudyLikelihood, likelihoods["citl"]), structure)
        if self.offset.any():
            return fit_estimable(sample.likelihood().reduce(self.basis, self.offset), structure)
        likelihood = replace(sample, x=sample.x @ self.basis).likelihood()
        return (fit_non_negative if self.non_negative else fit_estimable)(likelihood, structure)


def mean_intercept_p_value(fits: Sequence[GlobalFit], k: int) -> float:
    """That a random change of intercept is 0 on average over k studies, from its fit in each imputation."""
    fit = combine_global_fits(fits)
    # Maximum likelihood divides a random intercept's sum of squares by k, and not by k − 1.
    statistic = abs(fit.coefficients[0]) / np.sqrt(fit.covariance[0, 0] * k / (k - 1))
    return float(2 * stdtr(k - 1, -statistic))


def shared_change_p_value(model: Heterogeneity, published: np.ndarray, k: int, slope_is_free: bool) -> float:
    """That the average effects over k studies are the published ones, or else a multiple of them."""
    contrasts = np.eye(len(published))[model.estimated][1:]
    if slope_is_free:
        contrasts = null_space((contrasts @ published)[None]).T @ contrasts
    return model.p_value(contrasts, k, contrasts @ published) if len(contrasts) else 1.0


def fit_non_negative(likelihood: StudyLikelihood, structure: Structure) -> GlobalFit:
    """Every coefficient but the intercept is at least 0. Those held at 0 are `dropped`.

    Non-negative least squares on the quadratic approximation says which stay, and those are fitted again.
    """
    kept = np.ones(likelihood.shape[1], bool)
    while True:
        fit = fit_estimable(likelihood.reduce(np.diag(kept * 1.0)), structure)
        if (fit.coefficients[1:] >= 0).all():
            return fit
        free = np.setdiff1d(np.arange(1, len(kept)), fit.dropped)
        whitening = np.linalg.inv(np.linalg.cholesky(fit.covariance[np.ix_(free, free)]))
        kept[free] = nnls(whitening, whitening @ fit.coefficients[free])[0] > 0


def deal_folds(event: np.ndarray, study: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, with every study's events and non-events dealt out evenly."""
    fold = np.empty(len(event), np.intp)
    fold[np.lexsort((rng.random(len(event)), event, study))] = np.arange(len(event)) % folds
    return fold
