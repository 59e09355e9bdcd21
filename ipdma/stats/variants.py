"""The variants of the global model, from no heterogeneity to all of it (Steyerberg 2019, section 5.4)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import eigh, null_space

from ipdma.params.develop import Variant
from ipdma.stats.fixed import FixedFit, UnestimableTerm, fit_single, fit_within
from ipdma.stats.likelihood import StudyLikelihood, apply, marginal
from ipdma.stats.meta import pool
from ipdma.stats.mixed import MixedFit, fit_mixed
from ipdma.stats.rubin import combine_vectors
from ipdma.stats.within import CaseMix, WithStudyMeans

# A bias of this many standard errors leaves a 95% interval a coverage of 94.3%.
NEGLIGIBLE_SHIFT = 0.25


@dataclass(frozen=True)
class Structure:
    """A variant, with the choices that are made once for all groups and folds."""

    variant: Variant
    per_study_intercepts: bool = False
    """For `common_effect`: effect-coded intercepts in place of a random one."""
    index_from_single_fit: bool = False
    diagonal: bool = False
    """For `fully_stratified`: no correlations in T."""
    within_studies: bool = False
    """Beside a random intercept: differences in the studies' mean predictors do not inform effects."""


@dataclass(frozen=True)
class GlobalFit:
    """Every variant in the same terms: study coefficients ~ N(`coefficients`, `between`)."""

    coefficients: np.ndarray
    covariance: np.ndarray
    between: np.ndarray
    by_study: np.ndarray
    deviance: float
    n_parameters: int
    tau_slope: float = np.nan
    """The between-study SD of the slope on the rank-1 index."""
    dropped: tuple[int, ...] = ()
    """Terms that could not be estimated, whose coefficients are 0."""
    fixed: FixedFit | None = field(default=None, repr=False)
    mixed: MixedFit | None = field(default=None, repr=False)
    """The steps of the fit, from which a fit to fewer studies can start."""

    @property
    def tau_intercept(self) -> float:
        return float(np.sqrt(self.between[0, 0]))

    def start_for(self, kept: np.ndarray) -> "GlobalFit":
        fixed = self.fixed and replace(self.fixed, by_study=self.fixed.by_study[kept])
        mixed = self.mixed and replace(
            self.mixed, by_study=self.mixed.by_study[kept], spread=self.mixed.spread[kept]
        )
        return replace(self, fixed=fixed, mixed=mixed)


def fit_variant(
    likelihood: StudyLikelihood, structure: Structure, start: GlobalFit | None = None
) -> GlobalFit:
    """Raises `UnestimableTerm` for a term that these studies cannot estimate."""
    k, p = likelihood.shape
    # One study shows no heterogeneity, and without predictors only the intercept can vary.
    variant = "single_fit" if k == 1 else structure.variant
    variant = "common_effect" if p == 1 and variant != "single_fit" else variant
    fixed_start = start.fixed.by_study if start and start.fixed else None
    mixed_start = start.mixed if start else None

    if variant == "single_fit":
        fixed = fit_single(likelihood, None if fixed_start is None else fixed_start[0])
        covariance = np.linalg.inv(fixed.information.sum(axis=0))
        return GlobalFit(
            fixed.by_study[0], covariance, np.zeros((p, p)), fixed.by_study, fixed.deviance, p, fixed=fixed
        )
    if variant == "common_effect" and structure.per_study_intercepts:
        return _average_intercepts(fit_within(likelihood, fixed_start))
    if variant == "common_effect" and structure.within_studies and likelihood.stratified and p > 1:
        return _random_intercepts_beside(fit_within(likelihood, fixed_start), likelihood, mixed_start)
    if variant in ("rank_1", "rank_2"):
        if structure.index_from_single_fit:
            fixed = fit_single(likelihood, None if fixed_start is None else fixed_start[0])
        else:
            fixed = fit_within(likelihood, fixed_start)
        return _fit_low_rank(likelihood, fixed, structure, mixed_start)

    # The fit without random effects is what shows a term to be unestimable.
    fixed = fit_single(likelihood, None if fixed_start is None else fixed_start[0])
    q = 1 if variant == "common_effect" else p
    mixed, steps = _fit_random(likelihood, q, structure, fixed, mixed_start)
    n_parameters = p + (q if structure.diagonal else q * (q + 1) // 2)
    parts = mixed.mean, mixed.covariance, mixed.between, mixed.by_study, mixed.deviance
    return GlobalFit(*parts, n_parameters, fixed=fixed, mixed=steps)


def fit_estimable(
    likelihood: StudyLikelihood, structure: Structure, start: GlobalFit | None = None
) -> GlobalFit:
    """`fit_variant` without the terms that these studies cannot estimate, which it lists in `dropped`."""
    try:
        return fit_variant(likelihood, structure, start)
    except UnestimableTerm as error:
        kept = np.delete(np.arange(likelihood.shape[1]), error.term)
        basis = np.eye(likelihood.shape[1])[:, kept]
        fit = fit_estimable(likelihood.reduce(basis), structure)
        dropped = tuple(sorted([error.term, *kept[list(fit.dropped)].tolist()]))
        return replace(mapped(fit, basis), dropped=dropped)


def shrink(likelihood: StudyLikelihood, structure: Structure, fit: GlobalFit, factor: float) -> GlobalFit:
    """Multiply the effects by `factor`, and estimate the intercept again with them held fixed."""
    if factor == 1:
        return fit
    basis = np.diag([1.0] + [factor] * (len(fit.coefficients) - 1))
    shrunk = mapped(fit, basis)
    intercept_only = likelihood.reduce(basis[:, :1], offset=np.append(0, shrunk.coefficients[1:]))
    refit = fit_variant(intercept_only, structure)
    return replace(
        shrunk,
        coefficients=np.append(refit.coefficients, shrunk.coefficients[1:]),
        by_study=np.column_stack([refit.by_study, shrunk.by_study[:, 1:]]),
    )


def combine_global_fits(fits: Sequence[GlobalFit]) -> GlobalFit:
    """Rubin's rules for the coefficients, and the mean over imputations for everything else."""
    coefficients, covariance = combine_vectors(
        np.array([fit.coefficients for fit in fits]), np.array([fit.covariance for fit in fits])
    )
    between, by_study, deviance, tau_slope = (
        np.mean([getattr(fit, name) for fit in fits], axis=0)
        for name in ("between", "by_study", "deviance", "tau_slope")
    )
    dropped = tuple(sorted({term for fit in fits for term in fit.dropped}))
    return GlobalFit(
        coefficients, covariance, between, by_study, float(deviance), fits[0].n_parameters, tau_slope, dropped
    )


def shifts(across: GlobalFit, within: GlobalFit, weights: np.ndarray) -> np.ndarray:
    """How far each row of `weights` differs between the fits, in the standard errors of the second."""
    ses = np.vecdot(weights @ within.covariance, weights) ** 0.5
    return np.abs(weights @ (across.coefficients - within.coefficients)) / np.where(ses > 0, ses, np.inf)


def index_basis(coefficients: np.ndarray) -> np.ndarray:
    """Terms by (intercept, index): the design times this is a column of ones and the prognostic index."""
    return np.column_stack([np.eye(len(coefficients))[0], np.append(0, coefficients[1:])])


def _fit_random(
    likelihood: StudyLikelihood,
    n_random: int,
    structure: Structure,
    fixed: FixedFit | None,
    start: MixedFit | None,
) -> tuple[MixedFit, MixedFit]:
    """The fit in the likelihood's own terms, and as a start for another."""
    diagonal = structure.diagonal and structure.variant == "fully_stratified"
    if not structure.within_studies or likelihood.shape[1] == 1:
        fit = fit_mixed(likelihood, n_random, diagonal, start=start)
        return fit, fit
    within = WithStudyMeans.of(likelihood, CaseMix.of(likelihood, fixed or fit_single(likelihood)))
    fit = fit_mixed(within, n_random, diagonal, start=start)
    return within.without_means(fit), fit


def mapped(fit: GlobalFit, basis: np.ndarray) -> GlobalFit:
    """In the terms of which `basis` · coefficients are the coefficients."""
    return replace(
        fit,
        coefficients=basis @ fit.coefficients,
        covariance=basis @ fit.covariance @ basis.T,
        between=basis @ fit.between @ basis.T,
        by_study=fit.by_study @ basis.T,
        fixed=None,
        mixed=None,
    )


def _average_intercepts(fixed: FixedFit) -> GlobalFit:
    """Effect coding: the intercept is the unweighted mean, whose variance counts the sampling of studies."""
    weight, p = fixed.information[:, 0, 0], fixed.by_study.shape[1]
    informative = weight > 0
    weight, intercepts, k = weight[informative], fixed.by_study[informative, 0], informative.sum()
    covariance, between = _error_through_effects(fixed, informative / k), np.zeros((p, p))
    between[0, 0] = np.nan_to_num(pool(intercepts, weight**-0.5, classical=True).tau) ** 2
    covariance[0, 0] += np.mean(1 / weight) / k + between[0, 0] / k
    coefficients = np.append(intercepts.mean(), fixed.by_study[0, 1:])
    by_study = np.where(informative[:, None], fixed.by_study, coefficients)
    return GlobalFit(coefficients, covariance, between, by_study, fixed.deviance, p + k - 1, fixed=fixed)


def _random_intercepts_beside(
    fixed: FixedFit, likelihood: StudyLikelihood, start: MixedFit | None
) -> GlobalFit:
    """The effects of the stratified fit, and a random intercept with those held fixed."""
    p, effects, weight = likelihood.shape[1], np.append(0, fixed.by_study[0, 1:]), fixed.information[:, 0, 0]
    intercept = np.eye(p)[0]
    mixed = fit_mixed(likelihood.reduce(intercept[:, None], effects), 1, start=start)
    shares = weight / (1 + weight * mixed.between[0, 0])
    covariance = _error_through_effects(fixed, shares / shares.sum())
    covariance[0, 0] += mixed.covariance[0, 0]
    between, by_study = np.diag(intercept * mixed.between[0, 0]), effects + mixed.by_study * intercept
    parts = effects + mixed.mean * intercept, covariance, between, by_study, mixed.deviance
    return GlobalFit(*parts, p + 1, fixed=fixed, mixed=mixed)


def _error_through_effects(fixed: FixedFit, shares: np.ndarray) -> np.ndarray:
    """The covariance that the effects' error gives them and the mean of the intercepts with these shares."""
    information = fixed.information
    means = information[:, 0, 1:] / information[:, :1, 0].clip(1e-300)
    effects = np.linalg.inv(information[:, 1:, 1:].sum(axis=0) - means.T @ information[:, 0, 1:])
    loading = np.vstack([-shares @ means, np.eye(len(effects))])
    return loading @ effects @ loading.T


def _fit_low_rank(
    likelihood: StudyLikelihood, fixed: FixedFit, structure: Structure, start: MixedFit | None
) -> GlobalFit:
    p = likelihood.shape[1]
    basis = index_basis(fixed.by_study[0])
    mixed, first = _fit_random(likelihood.reduce(basis), 2, structure, None, start)
    second_index = structure.variant == "rank_2" and p > 2
    if second_index:
        basis = np.column_stack([basis, _leading_residual_direction(likelihood, basis, mixed)])
        mixed, _ = _fit_random(likelihood.reduce(basis), 3, structure, None, None)
    between = basis @ mixed.between @ basis.T
    # The index was estimated too, so the covariance comes from the information on all terms.
    covariance = np.linalg.inv(
        marginal(fixed.information, np.zeros(likelihood.shape), between)[0].sum(axis=0)
    )
    n_parameters = p + 6 + (p - 3) if second_index else p + 3
    parts = basis @ mixed.mean, covariance, between, mixed.by_study @ basis.T, mixed.deviance
    return GlobalFit(*parts, n_parameters, np.sqrt(mixed.between[1, 1]), fixed=fixed, mixed=first)


def _leading_residual_direction(likelihood: StudyLikelihood, basis: np.ndarray, fit: MixedFit) -> np.ndarray:
    """Where the studies' scores under the rank-1 fit vary most, relative to their sampling variance."""
    local = likelihood.expand(fit.by_study @ basis.T)
    expected = marginal(local.information, local.score, basis @ fit.between @ basis.T)[0].sum(axis=0)
    scores = local.score - apply(local.information, np.linalg.solve(expected, local.score.sum(axis=0)))
    scale = np.sqrt(np.diag(expected))[:, None]
    others = null_space((local.information.sum(axis=0) @ basis / scale).T) / scale
    _, directions = eigh((scores @ others).T @ (scores @ others), others.T @ expected @ others)
    return others @ directions[:, -1]
