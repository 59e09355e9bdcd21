"""A censored time to an event, with risks at one horizon (Steyerberg 2019, Appendix A)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipdma.stats.concordance import concordance
from ipdma.stats.cox import SlopeLikelihood, fit_cox
from ipdma.stats.cox_likelihood import CoxLikelihood
from ipdma.stats.fit import Fit
from ipdma.stats.life_table import LifeTable
from ipdma.stats.likelihood import Likelihood, PoissonLikelihood
from ipdma.stats.outcome import Estimate
from ipdma.stats.risk_sets import RiskSets
from ipdma.stats.row_likelihood import ProportionalHazards
from ipdma.stats.scales import CLOGLOG, Scale
from ipdma.stats.slices import study_slices


@dataclass(frozen=True, eq=False)
class TimeToEvent:
    """Effects and Harrell's c use all follow-up. Nothing is extrapolated to the horizon."""

    time: np.ndarray
    event: np.ndarray
    horizon: float
    is_cohort = True

    @property
    def link(self) -> Scale:
        return CLOGLOG

    @cached_property
    def life_table(self) -> LifeTable:
        return LifeTable.of(self.time, self.event)

    @cached_property
    def event_by_horizon(self) -> np.ndarray:
        return self.event * (self.time <= self.horizon)

    def take(self, rows: np.ndarray | slice) -> "TimeToEvent":
        return TimeToEvent(self.time[rows], self.event[rows], self.horizon)

    def as_covariates(self) -> np.ndarray:
        """The event indicator and the Nelson-Aalen hazard (White and Royston 2009)."""
        known = ~np.isnan(self.time + self.event)
        hazard = self.take(known).life_table.cumulative_hazard(self.time)
        return np.column_stack([self.event, np.where(known, hazard, np.nan)])

    def fit(self, x: np.ndarray) -> Fit:
        return fit_cox(x, self.time, self.event, [self.horizon])

    def likelihood(self, x: np.ndarray, study: np.ndarray, n_studies: int) -> CoxLikelihood:
        return CoxLikelihood.of(x, self.time, self.event, study, n_studies, [self.horizon])

    def row_likelihood(self, study: np.ndarray) -> ProportionalHazards:
        return ProportionalHazards.of(self.time, self.event, study)

    def observed_risk(self) -> Estimate:
        return Estimate(*map(float, self.life_table.risk(self.horizon)))

    def concordance(self, lp: np.ndarray) -> dict[str, Estimate]:
        """Harrell's c, and Uno's, which weights the events up to the horizon by 1 / G(t−)²."""
        weights = np.ones((2, len(lp)))
        weights[1] = self.event_by_horizon * self._censoring_weights**2
        c, influence = concordance(self.time, self.event, lp, weights)
        harrell, uno = map(Estimate, c, np.linalg.norm(influence, axis=1))
        return {"c": harrell, "c_uno": uno if self.life_table.reaches(self.horizon) else Estimate()}

    def calibration_in_the_large(self, lp: np.ndarray) -> Estimate:
        """ln of Breslow's hazard at the horizon, with `lp` as an offset."""
        if not self.event_by_horizon.any() or self.time.max() < self.horizon:
            return Estimate()
        _, events, at_risk = self._breslow(lp)
        hazard = np.sum(events / at_risk)
        return Estimate(np.log(hazard), np.sqrt(np.sum(events / at_risk**2)) / hazard)

    def brier_score(self, lp: np.ndarray) -> Estimate:
        score, influence = self._brier(lp)
        return Estimate(score, np.sqrt(influence @ influence)) if len(lp) else Estimate()

    def influence(self, lp: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "c": concordance(self.time, self.event, lp, np.ones((1, len(lp))))[1][0],
            "brier": self._brier(lp)[1],
        }

    def calibration_likelihoods(
        self, lp: np.ndarray, study: np.ndarray, n_studies: int
    ) -> dict[str, Likelihood]:
        """Poisson models for the events by the horizon, and the partial likelihood for the slope.

        Someone censored early is exposed for the share of the hazard that all studies have seen by then.
        A study that ends before the horizon informs only the slope.
        """
        sets = RiskSets.of(self.time, self.event, study)
        likelihoods: dict[str, Likelihood] = {
            "slope": SlopeLikelihood(sets, (lp - lp.mean())[sets.rows], n_studies)
        }
        counted = (np.bincount(study, self.time >= self.horizon, n_studies) > 0)[study]
        observed = np.bincount(study, self.event_by_horizon * counted, n_studies)
        if not observed.any():
            return likelihoods
        times, events, at_risk = self.take(counted)._breslow(lp[counted])
        hazard = np.append(0, np.cumsum(events / at_risk))
        exposure = counted * hazard[np.searchsorted(times, self.time, "right")] / hazard[-1]
        # The size of an uncensored study with the same events and the same Kaplan-Meier risk.
        size = np.bincount(study, exposure, n_studies)
        for number, rows in enumerate(study_slices(study, n_studies)):
            if observed[number]:
                size[number] = observed[number] / self.take(rows).observed_risk().value
        n = np.bincount(study, minlength=n_studies).clip(1)
        mean_risk = np.bincount(study, CLOGLOG.natural(lp), n_studies) / n
        return likelihoods | {
            "citl": PoissonLikelihood(observed, np.bincount(study, exposure * np.exp(lp), n_studies)),
            "oe": PoissonLikelihood(observed, size * mean_risk),
        }

    @cached_property
    def _censoring_weights(self) -> np.ndarray:
        """1 / G for those whose state at the horizon is known, and 0 for the others."""
        known = (self.event == 1) | (self.time >= self.horizon)
        table = self.life_table
        by_time = table.still_followed(np.minimum(table.times, self.horizon))
        return known / by_time[np.unique(self.time, return_inverse=True)[1]]

    def _brier(self, lp: np.ndarray) -> tuple[float, np.ndarray]:
        """With inverse probability of censoring weights, whose estimation the influence allows for."""
        table, n = self.life_table, len(lp)
        if not table.reaches(self.horizon):
            return np.nan, np.full(n, np.nan)
        losses = self._censoring_weights * (self.event_by_horizon - CLOGLOG.natural(lp)) ** 2
        # Someone censored before the horizon passes their weight on to those who outlast them.
        turn = np.searchsorted(table.times, self.time)
        outlasting = losses.sum() - np.cumsum(np.bincount(turn, losses))
        passed_on = (table.times < self.horizon) * outlasting / table.at_risk_of_censoring
        due = passed_on * table.censored / table.at_risk_of_censoring
        influence = losses + np.where(self.event == 1, due[turn], passed_on[turn]) - np.cumsum(due)[turn]
        return losses.mean(), (influence - influence.mean()) / (np.sqrt(n * (n - 1)) or np.nan)

    def _breslow(self, lp: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Event times up to the horizon, their events, and the sum of exp(lp) over those at risk."""
        sets = RiskSets.of(self.time, self.event_by_horizon)
        return sets.times[::-1], sets.among_joining(sets.event)[::-1], sets.total(np.exp(lp[sets.rows]))[::-1]
