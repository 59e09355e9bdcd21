"""One model for the periods between horizons, in which each study has its own baseline hazard in each period.

Pooling the logarithm of H0's rise in each period, rather than ln H0 at each horizon, makes risks grow with
the horizon in every setting, and lets a study inform the periods that it covers and no others.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from ipdma.analysis.follow_up import timed_outcome
from ipdma.data.cohort import Cohort
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE, SHOWN
from ipdma.stats.cox_likelihood import CoxLikelihood, period_events
from ipdma.stats.fixed import UnestimableTerm
from ipdma.stats.heterogeneity import Heterogeneity
from ipdma.stats.meta import Pooled
from ipdma.stats.mixed import MixedFit, fit_mixed
from ipdma.stats.rubin import combine_vectors
from ipdma.stats.scales import CLOGLOG, LOG, Scale, t_quantile
from ipdma.stats.variance import Variance

POOLED_COLUMNS = ["estimate", "lower", "upper", "tau", "pi_lower", "pi_upper", "n_studies"]


@dataclass(frozen=True)
class PeriodModel:
    """Its coefficients are ln of H0's rise in each period, then the effects."""

    mean: np.ndarray
    """NaN where not estimable."""
    covariance: np.ndarray
    between: np.ndarray
    informs: np.ndarray
    """Studies by coefficients."""
    shareable: np.ndarray
    """Coefficients that rest on enough events to be shown."""
    imputed: tuple[Heterogeneity, ...] = ()
    """What the prediction intervals average over. Without it they are the classical ones."""

    def log_hazard(self, periods: slice) -> tuple[float, np.ndarray]:
        """ln of the rise over successive periods, with its gradient."""
        rises = np.zeros(len(self.mean))
        rises[periods] = np.exp(self.mean[periods])
        return float(np.log(rises.sum())), rises / rises.sum()

    def status(self, used: slice | np.ndarray) -> str:
        if np.isnan(self.mean[used]).any():
            return NOT_ESTIMABLE
        return SHOWN if self.shareable[used].all() else HIDDEN

    def risk(self, periods: slice, level: float) -> dict[str, object]:
        """Of the event within these periods, for an average participant who is at risk at their start."""
        return self._row(*self.log_hazard(periods), periods, CLOGLOG, level)

    def hazard_ratio(self, weights: np.ndarray, level: float) -> dict[str, object]:
        used = weights != 0
        return self._row(weights[used] @ self.mean[used], weights, used, LOG, level)

    def variance(self, value: float, gradient: np.ndarray) -> Variance | None:
        """Of a function of the coefficients that has this value and gradient at their mean."""
        offset = value - gradient @ np.nan_to_num(self.mean)
        found = [own for model in self.imputed if (own := model.variance(gradient))]
        return Variance.mixed([replace(own, means=own.means + offset) for own in found]) if found else None

    def _row(
        self, value: float, gradient: np.ndarray, used: slice | np.ndarray, scale: Scale, level: float
    ) -> dict[str, object]:
        k, status = int(self.informs[:, used].sum(axis=0).min()), self.status(used)
        se, tau = (np.sqrt(gradient @ matrix @ gradient) for matrix in (self.covariance, self.between))
        pooled = Pooled(k)
        if status == SHOWN:
            variance = self.variance(value, gradient)
            pooled = Pooled.around(value, se, t_quantile(level, k - 1) * se, tau, k, level, variance)
        numbers = asdict(pooled.natural(scale))
        return {**{name: numbers[name] for name in POOLED_COLUMNS}, "status": status}


def fit_periods(cohort: Cohort, horizons: Sequence[float], effects_vary: bool = False) -> PeriodModel:
    """By REML. T is unstructured over the periods or, if the effects vary too, diagonal."""
    m, k, roster = len(horizons), len(cohort.studies), cohort.roster
    outcome = timed_outcome(cohort, cohort.imputation(0))
    events, covered = period_events(outcome.time, outcome.event, cohort.study_index, k, horizons)
    measured = [cohort.fully_measured(term.columns) & (roster.events > 0) for term in cohort.coding.terms]
    informs = np.column_stack([covered, *measured])
    behind = np.append((events * covered).sum(axis=0), [roster.events[own].sum() for own in measured])
    shareable = ~roster.is_small(behind) & informs[~roster.protected].any(axis=0)

    kept = behind > 0
    while kept[:m].any():
        basis = np.eye(len(kept))[:, kept]
        n_random = 0 if k == 1 else int(kept.sum() if effects_vary else kept[:m].sum())
        try:
            fits, imputed = _fit_imputations(cohort, horizons, basis, n_random, effects_vary)
        except UnestimableTerm as error:
            kept[np.flatnonzero(kept)[error.term]] = False
            continue
        mean, covariance = combine_vectors(
            np.array([f.mean for f in fits]), np.array([f.covariance for f in fits])
        )
        between = np.mean([fit.between for fit in fits], axis=0)
        matrices = basis @ covariance @ basis.T, basis @ between @ basis.T
        return PeriodModel(
            np.where(kept, basis @ mean, np.nan),
            *matrices,
            informs,
            shareable,
            () if cohort.classical_intervals else imputed,
        )
    nothing = np.zeros((len(kept), len(kept)))
    return PeriodModel(np.full(len(kept), np.nan), nothing, nothing, informs, shareable)


def _fit_imputations(
    cohort: Cohort, horizons: Sequence[float], basis: np.ndarray, n_random: int, diagonal: bool
) -> tuple[list[MixedFit], tuple[Heterogeneity, ...]]:
    fits: list[MixedFit] = []
    imputed = []
    for frame in cohort.completed():
        outcome, x = timed_outcome(cohort, frame), cohort.coding.matrix(frame)
        likelihood = CoxLikelihood.of(
            x, outcome.time, outcome.event, cohort.study_index, len(cohort.studies), horizons
        )
        reduced = likelihood.reduce(basis)
        fits.append(fit_mixed(reduced, n_random, diagonal, True, fits[0] if fits else None))
        imputed.append(Heterogeneity.of(reduced, fits[-1], basis))
    return fits, tuple(imputed)
