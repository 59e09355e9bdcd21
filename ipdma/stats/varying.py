"""The one-stage model in which every coefficient may vary, for any number and size of studies.

An unstructured T needs more studies than coefficients, and with small ones is mostly noise, which makes
intervals far too wide. So T starts as three variances: of the baseline risk, of the strength of all effects
together, and one that every direction of the effects shares, in units of the linear predictor. An
effect that plainly varies more than that gets a variance of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ipdma.stats.fixed import fit_single
from ipdma.stats.heterogeneity import Heterogeneity
from ipdma.stats.likelihood import Expansion, NormalLikelihood, StudyLikelihood, apply, marginal, square_root
from ipdma.stats.mixed import MixedFit, fit_components, weights_of
from ipdma.stats.scales import t_quantile, z_quantile
from ipdma.stats.variance import Profile, Rows, Variance, reach
from ipdma.stats.within import CaseMix, WithStudyMeans

REFINING_STEPS = 3
# The p-value under which an effect gets a variance of its own.
STANDS_OUT = 0.02
UPPER_QUARTILE = 0.75
# The participant whose interval is matched has this many times the average squared distance from the mean.
UNUSUAL = 4.0


@dataclass(frozen=True, eq=False)
class Modes:
    """Where the studies' likelihoods are expanded, in every imputation."""

    case_mix: CaseMix
    directions: tuple[np.ndarray, ...]
    """Of each component of T, the intercept's first. Each adds 1 to the average participant's variance."""
    fit: MixedFit
    at: np.ndarray
    spread: np.ndarray
    """What the expansions' tilt is taken for."""

    @classmethod
    def of(cls, likelihood: StudyLikelihood) -> "Modes":
        """Raises `UnestimableTerm` for a term that these studies cannot estimate."""
        fixed = fit_single(likelihood)
        single, case_mix, p = fixed.by_study[0], CaseMix.of(likelihood, fixed), likelihood.shape[1]
        effects = [case_mix.whitening / np.sqrt(p - 1)] if p > 1 else []
        if p > 2 and (spread := single[1:] @ case_mix.covariance @ single[1:]) > 0:
            effects.insert(0, single[1:, None] / np.sqrt(spread))
        directions = (np.eye(p)[:, :1], *map(case_mix.about_the_mean, effects))
        within = WithStudyMeans.of(likelihood, case_mix)
        fit = fit_components(within, _components(directions))
        # Firth's correction, without which many terms and few events would exaggerate the effects and lower
        # the intercept, is the tilt of the opposite sign for the error that μ passes on to each study.
        following = np.eye(len(fit.mean)) - fit.spread @ within.expand(fit.by_study).information
        passed_on = within.basis.swapaxes(1, 2) @ following
        spread = fit.spread[:, :p, :p] - passed_on @ fit.covariance @ passed_on.swapaxes(1, 2)
        return cls(case_mix, directions, fit, within.own_coefficients(fit.by_study), spread)

    def expand(self, likelihood: StudyLikelihood) -> Expansion:
        return likelihood.expand(self.at, self.spread)


@dataclass(frozen=True, eq=False)
class VaryingModel:
    heterogeneity: Heterogeneity
    structured: Heterogeneity
    """Before T is refined."""
    case_mix: CaseMix
    directions: tuple[np.ndarray, ...]
    """Those of `Modes`, and then of each effect with a variance of its own."""
    standing_out: list[int]
    """Those effects."""

    @classmethod
    def of(
        cls, modes: Modes, imputed: Sequence[Expansion], unmeasured: np.ndarray, basis: np.ndarray
    ) -> "VaryingModel":
        """`unmeasured` is a mask of studies by terms, and `basis` turns these terms into the model's."""
        studies, deviations = _combine(imputed, unmeasured)
        within = WithStudyMeans.of(studies, modes.case_mix)
        q, directions, fit = within.means.shape[1], modes.directions, modes.fit
        single = modes.case_mix.about_the_mean(np.diag(np.diag(modes.case_mix.covariance) ** -0.5))
        waiting, standing_out = list(range(1, q + 1)), []
        while True:
            fit = fit_components(within, _components(directions), fit)
            structured = Heterogeneity.of(within, fit, np.pad(basis, ((0, 0), (0, q))))
            p_values = structured.excess(np.pad(single, ((0, q), (1, 0)))[:, waiting])
            # The last effect's variation would be that of the other components.
            if len(waiting) < 2 or p_values.min() > STANDS_OUT:
                break
            standing_out.append(waiting.pop(p_values.argmin()))
            directions += (single[:, [standing_out[-1] - 1]],)
        structured = replace(structured, n_study_means=q)
        if len(imputed) > 1:
            error = _shared_error(structured, within, apply(studies.root.swapaxes(1, 2), deviations))
            structured = replace(structured, imputation_error=error)
        return cls(structured.refined(REFINING_STEPS), structured, modes.case_mix, directions, standing_out)

    def predictive(self, coefficients: np.ndarray, n_studies: int, level: float) -> np.ndarray | None:
        """M, such that a new study's xb lies within x·`coefficients` ± t(k − 1) √(xMx′).

        M is T plus the error of the coefficients, with T's parts scaled so that this interval is the one
        that averages over their uncertainty. None if too few studies show the baseline risk.
        """
        model, basis = self.heterogeneity, self.heterogeneity.basis
        average = np.pad(np.append(1, self.case_mix.mean), (0, model.n_study_means))
        baseline = model.variance(basis @ average)
        if baseline is None or n_studies < 3:
            return None
        t, z = t_quantile(level, n_studies - 1), z_quantile(level)
        raised = replace(model, between=self._raised(average, baseline, t, level))
        coefficients = coefficients * model.estimated
        offset = coefficients - model.mean
        matrix = basis @ raised.between @ basis.T + raised.covariance - model.sampling
        # Sampling error is known, so it needs only the normal quantile.
        matrix += (z / t) ** 2 * (model.sampling + np.outer(offset, offset))

        average, intercept = basis @ average, np.eye(len(matrix))[0]
        present = average @ matrix @ average
        wanted = (baseline.prediction_reach(average @ coefficients, level) / t) ** 2
        if wanted > present:
            return matrix + (wanted - present) * np.outer(intercept, intercept)
        scaling = np.eye(len(matrix)) + (np.sqrt(wanted / present) - 1) * np.outer(intercept, average)
        return scaling @ matrix @ scaling.T

    def _raised(self, average: np.ndarray, baseline: Variance, t: float, level: float) -> np.ndarray:
        """T, with as much variation in the effects as widens an unusual participant's interval rightly."""
        model, p = self.structured, len(self.directions[0])
        weights = weights_of(_components(self.directions), model.between[:p, :p])
        between, effects = self.heterogeneity.between.copy(), []
        for own, weight in zip(self.directions[1:], weights[1:], strict=True):
            own = np.pad(own, ((0, model.n_study_means), (0, 0)))
            others = model.between - weight * own @ own.T
            if variance := Rows.of_component(model.information, model.pull, others, own).variance():
                between += max(variance.quantile(UPPER_QUARTILE) - weight, 0) * own @ own.T
                effects.append(variance.profile)
        present, known = (
            UNUSUAL * np.sum(matrix[1:p, 1:p] * self.case_mix.covariance)
            for matrix in (between, model.own_sampling)
        )
        narrowest = reach(baseline.chances, baseline.values + baseline.errors[0], level)
        # Sampling error is added apart, but takes its place in the mixture, whose tails it hardly moves.
        variances = _summed(baseline.profile, effects).quantiles() + baseline.errors[0] + known
        widest = reach(np.full(len(variances), 1 / len(variances)), variances, level)
        wanted = max(widest**2 - narrowest**2 - z_quantile(level) ** 2 * known, 0) / t**2
        to_baseline = np.outer(np.eye(len(between))[0], average)
        factors = np.full(len(between), np.sqrt(wanted / present if present else 0))
        factors[self.standing_out] = max(factors[0], 1)
        scaling = to_baseline + (np.eye(len(between)) - to_baseline) * factors
        return scaling @ between @ scaling.T


def _summed(baseline: Profile, effects: Sequence[Profile]) -> Profile:
    """An unusual participant's variance, with Welch's degrees of freedom."""
    parts = [baseline, *(Profile(UNUSUAL * own.spread, UNUSUAL * own.offset, own.df) for own in effects)]
    spreads, offsets, dfs = np.transpose(parts)
    # Many directions show how much the effects vary, but only the studies show it for one participant's.
    own_direction = (spreads - offsets).clip(0) ** 2 @ (1 / baseline.df - 1 / dfs).clip(0)
    df = spreads.sum() ** 2 / max(np.sum(spreads**2 / dfs) + own_direction, 1e-300)
    return Profile(spreads.sum(), offsets.sum(), max(df, 1))


def _components(directions: Sequence[np.ndarray]) -> np.ndarray:
    return np.array([own @ own.T for own in directions])


def _combine(imputed: Sequence[Expansion], unmeasured: np.ndarray) -> tuple[NormalLikelihood, np.ndarray]:
    """Rubin's rules for each study's likelihood, and how each imputation's target departs from the mean.

    Otherwise the noise of imputation would pass for variation between studies.
    """
    m, information = len(imputed), np.mean([local.information for local in imputed], axis=0)
    root = square_root(information)
    scale = np.sqrt(np.einsum("kpp->p", information))
    inverse = np.linalg.pinv(root / scale, rcond=1e-7).swapaxes(1, 2) / scale
    steps = np.array([apply(inverse, local.score - local.tilt / 2) for local in imputed])
    target, deviations = apply(root, imputed[0].at) + steps.mean(axis=0), steps - steps.mean(axis=0)
    kept = (
        np.eye(len(scale)) / np.sqrt(1 + (1 + 1 / m) * (deviations**2).sum(axis=0) / max(m - 1, 1))[:, None]
    )
    if unmeasured.any():
        absent = kept @ root / scale * unmeasured[:, None]
        kept = kept - absent @ np.linalg.pinv(absent, rcond=1e-7) @ kept
    # A term that is constant in a study takes the intercept with it, of which rounding must leave no trace.
    left = np.linalg.norm(kept @ root, axis=1, keepdims=True) > 1e-9 * scale
    return NormalLikelihood(kept @ root * left, apply(kept, target)), apply(kept, deviations)


def _shared_error(model: Heterogeneity, within: WithStudyMeans, pulls: np.ndarray) -> np.ndarray:
    """The variance of μ between imputations, beyond what each study's own already accounts for."""
    m, pulls = len(pulls), apply(within.basis, pulls)
    covariance = np.linalg.inv(marginal(model.information, model.pull, model.between)[0].sum(axis=0))
    parts = np.array([marginal(model.information, pull, model.between)[1] for pull in pulls]) @ covariance
    scale = np.sqrt(np.diag(covariance))
    together, apart = parts.sum(axis=1) / scale, parts.reshape(-1, len(scale)) / scale
    sizes, axes = np.linalg.eigh((together.T @ together - apart.T @ apart) * (1 + 1 / m) / (m - 1))
    axes = axes * scale[:, None]
    return (axes * sizes.clip(0)) @ axes.T
