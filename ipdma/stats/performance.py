"""Discrimination and calibration in each study, and their pooling.

The samples here have two columns: ones, and the linear predictor.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ipdma.errors import FitError
from ipdma.stats.heterogeneity import Heterogeneity
from ipdma.stats.likelihood import Likelihood
from ipdma.stats.meta import Pooled, pool
from ipdma.stats.mixed import MixedFit, fit_mixed
from ipdma.stats.outcome import Estimate
from ipdma.stats.rubin import combine_estimates
from ipdma.stats.sample import Sample
from ipdma.stats.scales import IDENTITY, LOG, LOGIT, Scale, t_quantile
from ipdma.stats.variance import Variance

# Below this, a study's standard errors follow its estimates, which biases inverse-variance pooling.
FEW_EVENTS = 10


@dataclass(frozen=True)
class Measure:
    """All that pooling, ranking and printing need to know of a measure."""

    label: str
    scale: Scale
    """Where it is pooled."""
    aspect: Literal["discrimination", "calibration", "overall"]
    """Discrimination needs only ranks. Over small studies calibration has mixed models, and the rest
    are pooled by size."""
    best: float
    digits: int = 2

    @property
    def ideal(self) -> float | None:
        """The value that a right model has, if there is one."""
        return self.best if self.aspect == "calibration" else None

    def shortfall(self, estimate: float) -> float:
        """Lower is better."""
        if self.ideal is None:
            return abs(estimate - self.best)
        with np.errstate(divide="ignore"):
            return abs(self.scale.link(estimate) - self.scale.link(self.best))

    def sizes(self, n: np.ndarray, events: np.ndarray) -> np.ndarray:
        """What each study's variance is inversely proportional to."""
        return n if self.aspect == "overall" else events * (n - events).clip(1) / n


MEASURES = {
    "c": Measure("C statistic", LOGIT, "discrimination", best=1),
    "c_uno": Measure("Uno’s c", LOGIT, "discrimination", best=1),
    "auc": Measure("Time-dependent AUC", LOGIT, "discrimination", best=1),
    "slope": Measure("Calibration slope", IDENTITY, "calibration", best=1),
    "citl": Measure("Calibration-in-the-large", IDENTITY, "calibration", best=0),
    "oe": Measure("O:E ratio", LOG, "calibration", best=1),
    "brier": Measure("Brier score", LOGIT, "overall", best=0, digits=3),
    "scaled_brier": Measure("Scaled Brier score", IDENTITY, "overall", best=1, digits=3),
}


@dataclass(frozen=True)
class StudyScores:
    """For each measure, every study's natural estimate and standard error."""

    values: dict[str, np.ndarray]
    ses: dict[str, np.ndarray]
    firth: np.ndarray
    """Studies whose slope is Firth's estimate."""


@dataclass(frozen=True)
class MixedEstimate:
    """A measure pooled by a mixed model, on its pooling scale."""

    value: float
    se: float
    tau: float
    n_studies: int
    variance: Variance | None

    @classmethod
    def of(cls, likelihood: Likelihood, fit: MixedFit) -> "MixedEstimate":
        """The last coefficient."""
        model = Heterogeneity.of(likelihood, fit)
        informative = int((model.information[:, -1, -1] > 0).sum())
        se, tau = np.sqrt([fit.covariance[-1, -1], fit.between[-1, -1]])
        return cls(fit.mean[-1], se, tau, informative, model.variance(model.basis[-1]))


def score_studies(sample: Sample, brier: bool = False) -> StudyScores:
    by_study, firth = [], []
    for rows in sample.study_rows():
        outcome, lp = sample.outcome.take(rows), sample.x[rows, 1]
        line = outcome.calibration_line(lp)
        scores = {
            **outcome.concordance(lp),
            "slope": Estimate(line.estimate[1], line.se[1]) if outcome.is_cohort else Estimate(),
            "citl": outcome.calibration_in_the_large(lp),
            "oe": outcome.observed_to_expected(lp),
        }
        by_study.append({**scores, **outcome.brier_scores(lp)} if brier else scores)
        firth.append(line.firth)
    columns = {name: np.array([scores[name] for scores in by_study]).T for name in by_study[0]}
    values, ses = ({name: pair[part] for name, pair in columns.items()} for part in (0, 1))
    return StudyScores(values, ses, np.array(firth))


def combine_scores(imputed: Sequence[StudyScores]) -> StudyScores:
    values, ses = {}, {}
    for name in imputed[0].values:
        values[name], ses[name] = combine_estimates(
            np.array([scores.values[name] for scores in imputed]),
            np.array([scores.ses[name] for scores in imputed]),
            MEASURES[name].scale,
        )
    return StudyScores(values, ses, np.any([scores.firth for scores in imputed], axis=0))


def fit_calibration_models(sample: Sample) -> dict[str, MixedEstimate]:
    """One mixed model for each calibration measure, to which studies without events contribute too."""
    estimates = {}
    likelihoods = sample.outcome.calibration_likelihoods(sample.x[:, 1], sample.study, sample.n_studies)
    for name, likelihood in likelihoods.items():
        try:
            estimates[name] = MixedEstimate.of(likelihood, fit_mixed(likelihood, likelihood.shape[1]))
        except FitError:
            estimates[name] = MixedEstimate(np.nan, np.nan, np.nan, 0, None)
    return estimates


def pool_mixed_estimates(imputed: Sequence[MixedEstimate], level: float, classical: bool = False) -> Pooled:
    value, se = combine_estimates(*np.array([(fit.value, fit.se) for fit in imputed]).T)
    k, tau = min(fit.n_studies for fit in imputed), np.sqrt(np.mean([fit.tau**2 for fit in imputed]))
    variances = [fit.variance for fit in imputed if fit.variance]
    variance = Variance.mixed(variances) if variances else None
    half_width = t_quantile(level, k - 1) * float(se)
    if variance:
        half_width = max(half_width, variance.confidence_reach(float(value), level))
    return Pooled.around(float(value), float(se), half_width, tau, k, level, None if classical else variance)


def errors_by_size(ses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Standard errors of the same average size that depend on `sizes` alone, and not on the estimates."""
    known = np.isfinite(ses) & (sizes > 0)
    unit_variance = np.average(ses[known] ** 2 * sizes[known], weights=sizes[known]) if known.any() else 0
    return np.sqrt(unit_variance / sizes)


def pool_by_size(
    values: np.ndarray,
    ses: np.ndarray,
    sizes: np.ndarray,
    scale: Scale,
    level: float,
    classical: bool = False,
) -> Pooled:
    """Pool natural estimates with variances proportional to 1 / `sizes`, so weights ignore the estimates.

    A c of 1 from three events then counts for little, not for everything. The result is carried to `scale`
    by the delta method.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        smoothed = errors_by_size(ses, sizes)
        natural = pool(values, smoothed, level, classical=True)
        centre, stretch = scale.to_link(natural.estimate, 1)
        if np.isfinite(centre):
            return pool(
                centre + stretch * (values - natural.estimate), stretch * smoothed, level, classical=classical
            )
        # Every study has the same estimate, with no variance: a c of 0.5 or of 1.
        estimates = values[np.isfinite(values)]
        return replace(
            Pooled(len(estimates)), estimate=scale.link(estimates.mean()) if len(estimates) else np.nan
        )
