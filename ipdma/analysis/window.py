"""A model for one window of time, in those who are still at risk at its start."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import TimedEndpoint
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN
from ipdma.errors import FitError
from ipdma.stats.cox_likelihood import ends_early
from ipdma.stats.fixed import UnestimableTerm
from ipdma.stats.heterogeneity import Heterogeneity
from ipdma.stats.meta import Pooled
from ipdma.stats.mixed import MixedFit, fit_mixed
from ipdma.stats.rubin import combine_vectors
from ipdma.stats.scales import CLOGLOG, LOG, Scale, t_quantile
from ipdma.stats.variance import Variance

POOLED_COLUMNS = ["estimate", "lower", "upper", "tau", "pi_lower", "pi_upper", "n_studies"]


@dataclass(frozen=True)
class WindowModel:
    """Its coefficients are ln of H0's rise over the window, then the effects."""

    mean: np.ndarray
    """NaN where not estimable."""
    covariance: np.ndarray
    between: np.ndarray
    n_studies: np.ndarray
    """That inform each coefficient."""
    imputed: tuple[Heterogeneity, ...] = ()
    """What the prediction intervals average over. Without it they are the classical ones."""

    @classmethod
    def impossible(cls, p: int) -> "WindowModel":
        return cls(np.full(p, np.nan), np.zeros((p, p)), np.zeros((p, p)), np.zeros(p, int))

    def risk(self, level: float) -> dict[str, object]:
        """Of the average participant."""
        return self._row(np.eye(len(self.mean))[0], CLOGLOG, level)

    def hazard_ratio(self, weights: np.ndarray, level: float) -> dict[str, object]:
        return self._row(weights, LOG, level)

    def _row(self, weights: np.ndarray, scale: Scale, level: float) -> dict[str, object]:
        used = weights != 0
        k, value = int(self.n_studies[used].min()), weights[used] @ self.mean[used]
        status = NOT_ESTIMABLE if np.isnan(value) else SHOWN
        pooled = Pooled(k)
        if status == SHOWN:
            se, tau = (np.sqrt(weights @ matrix @ weights) for matrix in (self.covariance, self.between))
            variances = [own for model in self.imputed if (own := model.variance(weights))]
            variance = Variance.mixed(variances) if variances else None
            pooled = Pooled.around(value, se, t_quantile(level, k - 1) * se, tau, k, level, variance)
        numbers = asdict(pooled.natural(scale))
        return {**{name: numbers[name] for name in POOLED_COLUMNS}, "status": status}


def timed(cohort: Cohort) -> TimedEndpoint:
    assert isinstance(cohort.endpoint, TimedEndpoint)
    return cohort.endpoint


def studies_ending_early(cohort: Cohort) -> np.ndarray:
    """A mask of those that do not inform the baseline risk."""
    endpoint = timed(cohort)
    times = endpoint.times(cohort.imputation(0)).until(endpoint.horizon)
    return ends_early(times, endpoint.horizon, cohort.study_index, len(cohort.studies))


def in_window(cohort: Cohort, start: float, end: float) -> Cohort:
    """Those known to be event-free and followed after `start`, censored at `end`."""
    endpoint, times = timed(cohort), timed(cohort).times(cohort.frame)
    if start > endpoint.start:
        cohort = cohort.restricted((times.time > start) & times.is_known)
    return cohort.predicting(
        replace(endpoint, start=max(start, endpoint.start), horizon=end, all_follow_up=False)
    )


def fit_window(cohort: Cohort, effects_vary: bool = False) -> WindowModel:
    """By REML, with a random baseline and, if the effects vary too, a diagonal T."""
    p = len(cohort.coding.names)
    if not cohort.analysed.any():
        return WindowModel.impossible(p)
    roster = cohort.roster
    measured = [cohort.fully_measured(term.columns) & (roster.events > 0) for term in cohort.coding.terms]
    informs = np.column_stack([~studies_ending_early(cohort), *measured])
    behind = roster.events @ informs
    kept = behind > 0
    while kept[0]:
        basis = np.eye(p)[:, kept]
        n_random = 0 if len(cohort.studies) == 1 else int(kept.sum()) if effects_vary else 1
        try:
            fits, imputed = _fit_imputations(cohort, basis, n_random)
        except UnestimableTerm as error:
            kept[np.flatnonzero(kept)[error.term]] = False
            continue
        except FitError:
            break
        mean, covariance = combine_vectors(
            np.array([f.mean for f in fits]), np.array([f.covariance for f in fits])
        )
        return WindowModel(
            mean=np.where(kept, basis @ mean, np.nan),
            covariance=basis @ covariance @ basis.T,
            between=basis @ np.mean([fit.between for fit in fits], axis=0) @ basis.T,
            n_studies=informs.sum(axis=0),
            imputed=() if cohort.classical_intervals else imputed,
        )
    return replace(WindowModel.impossible(p), n_studies=informs.sum(axis=0))


def _fit_imputations(
    cohort: Cohort, basis: np.ndarray, n_random: int
) -> tuple[list[MixedFit], tuple[Heterogeneity, ...]]:
    fits: list[MixedFit] = []
    imputed = []
    for sample in cohort.samples():
        reduced = sample.likelihood().reduce(basis)
        # Each starts afresh, since a term may have no finite estimate in one imputation alone.
        fits.append(fit_mixed(reduced, n_random, diagonal=True, reml=True))
        imputed.append(Heterogeneity.of(reduced, fits[-1], basis))
    return fits, tuple(imputed)
