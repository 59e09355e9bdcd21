"""A censored time to an event, with risks at one horizon (Steyerberg 2019, Appendix A)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from ipdma.stats.at_horizon import AtHorizon
from ipdma.stats.building.objective import StratifiedCox, consecutive
from ipdma.stats.concordance import Pairs, weight_below
from ipdma.stats.cox import SlopeLikelihood, fit_cox
from ipdma.stats.cox_likelihood import FEWEST_TO_END_EARLY, CoxLikelihood, ends_early
from ipdma.stats.exposure import exposures
from ipdma.stats.fit import Fit
from ipdma.stats.life_table import LifeTable
from ipdma.stats.likelihood import Likelihood, PoissonLikelihood, StudyLikelihood
from ipdma.stats.outcome import Estimate
from ipdma.stats.partial import Partial
from ipdma.stats.risk_sets import RiskSets
from ipdma.stats.row_likelihood import ProportionalHazards
from ipdma.stats.scales import CLOGLOG, Scale
from ipdma.stats.slices import study_slices
from ipdma.stats.times import COMPETING, EVENT, Times

FEWEST_EVENTS_IN_A_PERIOD = 20


@dataclass(frozen=True, eq=False)
class TimeToEvent:
    """Effects, the slope and Harrell's c use follow-up until `end`. All else is at the horizon."""

    recorded: Times
    horizon: float
    end: float = np.inf
    is_cohort = True

    @property
    def link(self) -> Scale:
        return CLOGLOG

    @cached_property
    def times(self) -> Times:
        return self.recorded.until(self.end)

    @property
    def event(self) -> np.ndarray:
        return self.times.event

    @cached_property
    def life_table(self) -> LifeTable:
        """Up to the horizon."""
        return LifeTable.of(self.times if self.end == self.horizon else self.recorded.until(self.horizon))

    @property
    def reaches_horizon(self) -> bool:
        return bool(self.life_table.reaches(self.horizon))

    @cached_property
    def _mass(self) -> np.ndarray:
        """The share of the population that each row stands for at the horizon. They add up to 1."""
        if not self.reaches_horizon:
            return np.full(len(self.event), np.nan)
        return self.life_table.known_at(self.horizon)

    @property
    def represents(self) -> np.ndarray:
        """Late entrants have already survived, so those at high risk stand for more."""
        if self.recorded.entry is None or not self.reaches_horizon:
            return np.ones(len(self.event))
        return self._mass * len(self.event)

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, recorded=self.recorded.take(rows))

    def stacked(self, study: np.ndarray) -> AtHorizon:
        """Small studies share their censoring weights. A larger one that misses the horizon has none."""
        weights, sizes = np.zeros(len(study)), np.bincount(study, minlength=1)
        stratum = np.where(sizes >= FEWEST_TO_END_EARLY, np.arange(len(sizes)) + 1, 0)[study]
        order = np.argsort(stratum, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
            mass = self.take(rows)._mass
            weights[rows] = np.nan_to_num(mass) * len(mass)
        return AtHorizon(self.life_table.rows.event * (weights > 0), weights, stratum)

    def as_covariates(self) -> np.ndarray:
        """The event less its Nelson-Aalen hazard, whose mean does not depend on the length of follow-up."""
        return self._residual(EVENT)[:, None]

    def _residual(self, cause: int) -> np.ndarray:
        times = self.times.of_cause(cause)
        hazard = LifeTable.of(times).cumulative_hazard
        return times.event - hazard(times.time) + (0 if times.entry is None else hazard(times.entry))

    def fit(self, x: np.ndarray) -> Fit:
        return fit_cox(x, self.times, self.horizon, self.reaches_horizon)

    def likelihood(self, x: np.ndarray, study: np.ndarray, n_studies: int) -> StudyLikelihood:
        return CoxLikelihood.of(x, self.times, self.horizon, study, n_studies)

    def row_likelihoods(self, study: np.ndarray, horizons: Sequence[float] = ()) -> list[ProportionalHazards]:
        """One for each period between horizons, since effects may fade, and one for any competing event.

        What came after the last horizon counts too, since it may go with which values are missing.
        """
        recorded, ends = self.recorded, [np.inf]
        times = recorded.until(np.inf)
        event_times = times.time[(times.event == 1) & times.is_known]
        for horizon in sorted({self.horizon, *horizons}, reverse=True) if np.isfinite(self.end) else ():
            before, after = (
                np.sum(event_times <= horizon),
                np.sum((event_times > horizon) & (event_times <= ends[0])),
            )
            if min(before, after) >= FEWEST_EVENTS_IN_A_PERIOD:
                ends.insert(0, horizon)
        factors = []
        for start, end in pairwise([-np.inf, *ends]):
            status = np.where((times.event == 1) & (times.time <= start), np.nan, recorded.status)
            factors.append(ProportionalHazards.of(replace(recorded, status=status), end, study))
        if times.competing.sum() >= FEWEST_EVENTS_IN_A_PERIOD:
            status = np.where(times.event == 1, np.nan, times.of_cause(COMPETING).status)
            factors.append(ProportionalHazards.of(replace(times, status=status), np.inf, study))
        return factors

    def objective(self, study: np.ndarray, weights: np.ndarray) -> StratifiedCox:
        study = consecutive(study)
        return StratifiedCox(self.event, study, weights, RiskSets.of(self.times, study))

    def observed_risk(self) -> Estimate:
        return Estimate(*map(float, self.life_table.risk(self.horizon)))

    def observed_to_expected(self, lp: np.ndarray) -> Estimate:
        observed, risk = self.observed_risk(), CLOGLOG.natural(lp)
        expected = np.mean(risk * self.represents)
        ratio = observed.value / expected
        if self.recorded.entry is None or np.isnan(ratio):
            return Estimate(ratio, observed.se / expected or np.nan)
        errors = self._influence(self._mass * (self.life_table.rows.event - ratio * risk) / expected)
        return Estimate(ratio, float(np.linalg.norm(errors)) or np.nan)

    def concordance(self, lp: np.ndarray) -> dict[str, Estimate]:
        """Harrell's c, and Uno's and the time-dependent AUC, which censoring does not change."""
        if not self.reaches_horizon:
            return {"c": _estimate(*self._c(lp)), "c_uno": Estimate(), "auc": Estimate()}
        weights = np.array([self.event, self.life_table.rows.event * self._mass**2])
        harrell, uno = map(_estimate, *Pairs.of(self.times, lp, weights).concordance())
        return {"c": harrell, "c_uno": uno, "auc": self._auc(lp)}

    def mean_c(self, study: np.ndarray, lp: np.ndarray) -> float:
        parts = [(self.take(rows), lp[rows]) for rows in study_slices(study, study[-1] + 1)]
        scored = [(own._c(lp)[0], own.event.sum()) for own, lp in parts if own.event.any()]
        c, events = np.reshape(scored, (-1, 2)).T
        return float(np.nansum(c * events) / (events[~np.isnan(c)].sum() or np.nan))

    def calibration_line(self, lp: np.ndarray) -> Fit:
        return self.fit(np.column_stack([np.ones(len(lp)), lp]))

    def calibration_in_the_large(self, lp: np.ndarray) -> Estimate:
        """ln of the baseline hazard at the horizon, with `lp` as an offset."""
        if not self.life_table.events.any() or not self.reaches_horizon:
            return Estimate()
        sets = RiskSets.of(self.life_table.rows)
        local = Partial.at(sets, lp[sets.order])
        hazard = local.steps.sum()
        return Estimate(np.log(hazard), np.sqrt(np.sum(local.steps / local.at_risk)) / hazard)

    def brier_scores(self, lp: np.ndarray) -> dict[str, Estimate]:
        """Also scaled: the share of the error of giving everyone the observed risk that the model avoids."""
        score, errors = self._brier(lp)
        risk = self.observed_risk().value
        if not 0 < risk < 1:
            return {"brier": _estimate(score, errors), "scaled_brier": Estimate()}
        null, null_errors = self._brier(np.full(len(lp), CLOGLOG.link(risk)))
        scaled = _estimate(1 - score / null, (errors - score / null * null_errors) / null)
        return {"brier": _estimate(score, errors), "scaled_brier": scaled}

    def with_influence(self, lp: np.ndarray) -> dict[str, tuple[float, np.ndarray]]:
        return {"c": self._c(lp), "brier": self._brier(lp)}

    def calibration_likelihoods(
        self, lp: np.ndarray, study: np.ndarray, n_studies: int
    ) -> dict[str, Likelihood]:
        """Those of `citl` and `oe` are Poisson models for the events by the horizon."""
        by_horizon = self.life_table.rows
        likelihoods = {"slope": self._slope_likelihood(lp, study, n_studies)}
        counted = ~ends_early(by_horizon, self.horizon, study, n_studies)[study]
        observed = np.bincount(study, by_horizon.event * counted, n_studies)
        if not observed.any():
            return likelihoods
        exposed = counted * exposures(by_horizon, self.horizon, study, n_studies, lp)
        expected = np.bincount(study, exposed * np.exp(lp), n_studies)
        return likelihoods | {
            "citl": PoissonLikelihood(observed, expected),
            "oe": self._ratio_likelihood(lp, study, observed, exposed),
        }

    def _slope_likelihood(self, lp: np.ndarray, study: np.ndarray, n_studies: int) -> Likelihood:
        sets = RiskSets.of(self.times, study, n_studies)
        return SlopeLikelihood(sets, (lp - lp.mean())[sets.order])

    def _ratio_likelihood(
        self, lp: np.ndarray, study: np.ndarray, observed: np.ndarray, exposed: np.ndarray
    ) -> PoissonLikelihood:
        """Each study counts as an uncensored one with the same events and the same O:E."""
        expected = np.zeros(len(observed))
        for number, rows in enumerate(study_slices(study, len(observed))):
            risk, hazard, events = CLOGLOG.natural(lp[rows]), np.exp(lp[rows]), observed[number]
            if not events:
                expected[number] = exposed[rows] @ risk
                continue
            ratio = self.take(rows).observed_to_expected(lp[rows]).value
            if np.isnan(ratio):
                ratio = -np.expm1(-hazard * events / (exposed[rows] @ hazard)).sum() / risk.sum()
            expected[number] = events / ratio
        # Events of known risks vary less than a Poisson count, and the difference would be taken off τ.
        risk = -np.expm1(-np.exp(lp) * observed.sum() / (exposed @ np.exp(lp)))
        dispersion = max(1 - (exposed * risk) @ risk / (exposed @ risk), 1e-3)
        return PoissonLikelihood(observed / dispersion, expected / dispersion)

    def _c(self, lp: np.ndarray) -> tuple[float, np.ndarray]:
        c, errors = Pairs.of(self.times, lp, self.event[None]).concordance()
        return c[0], errors[0]

    def _auc(self, lp: np.ndarray) -> Estimate:
        """Whoever has had the event by the horizon is a case, and everyone else a control."""
        cases = self._mass * self.life_table.rows.event
        controls = self._mass - cases
        if not cases.sum() > 0 < controls.sum():
            return Estimate()
        cases, controls = cases / cases.sum(), controls / controls.sum()
        below_controls, below_cases = weight_below(lp, np.array([controls, cases]))
        auc = round(cases @ below_controls, 12)
        return _estimate(
            auc, self._influence(cases * (below_controls - auc) + controls * (1 - below_cases - auc))
        )

    def _brier(self, lp: np.ndarray) -> tuple[float, np.ndarray]:
        n = len(lp)
        if not self.reaches_horizon:
            return np.nan, np.full(n, np.nan)
        losses = (self.life_table.rows.event - CLOGLOG.natural(lp)) ** 2
        score = self._mass @ losses
        return score, self._influence(self._mass * (losses - score)) * np.sqrt(n / (n - 1 or np.nan))

    def _influence(self, parts: np.ndarray) -> np.ndarray:
        """From each row's part in the error at known weights to its part with the weights estimated."""
        table = self.life_table
        return parts + table.influence_of_masses(np.bincount(table.place, parts, len(table.times)))


class CompetingRisks(TimeToEvent):
    """The event can be prevented by another. Risks are cumulative incidences, by Fine and Gray's model."""

    def fit(self, x: np.ndarray) -> Fit:
        return fit_cox(x, self.times, self.horizon, self.reaches_horizon, sandwich=True)

    def as_covariates(self) -> np.ndarray:
        return np.column_stack([self._residual(EVENT), self._residual(COMPETING)])

    def concordance(self, lp: np.ndarray) -> dict[str, Estimate]:
        return {"c": _estimate(*self._c(lp)), "auc": self._auc(lp) if self.reaches_horizon else Estimate()}

    def calibration_line(self, lp: np.ndarray) -> Fit:
        """At the horizon. Right risks from cause-specific hazards can have a Fine-Gray slope of 1.1."""
        return self.stacked(np.zeros(len(lp), int)).fit(np.column_stack([np.ones(len(lp)), lp]))

    def _slope_likelihood(self, lp: np.ndarray, study: np.ndarray, n_studies: int) -> Likelihood:
        return self.stacked(study).likelihood(np.column_stack([np.ones(len(lp)), lp]), study, n_studies)

    def _c(self, lp: np.ndarray) -> tuple[float, np.ndarray]:
        """Wolbers' c up to the horizon, weighted for censoring. A competing event outlasts any event."""
        table = self.life_table
        if not table.events.any():
            return np.nan, np.full(len(lp), np.nan)
        rows, mass = table.rows, table.mass[table.place]
        cases = (rows.event * mass)[None]
        pairs = Pairs.of(rows, lp, cases * mass).with_earlier(rows.time, lp, cases, rows.competing * mass)
        c, errors = pairs.concordance()
        return c[0], errors[0]


class IncidenceAtHorizon(CompetingRisks):
    """For updating risks that need not come from a Fine-Gray model."""

    def likelihood(self, x: np.ndarray, study: np.ndarray, n_studies: int) -> StudyLikelihood:
        return self.stacked(study).likelihood(x, study, n_studies)


def _estimate(value: float, influence: np.ndarray) -> Estimate:
    # Rounding must not give a perfect value a tiny standard error, and with it an enormous weight.
    se = float(np.linalg.norm(influence)) if np.isfinite(value) else np.nan
    return Estimate(value, 0.0 if se < 1e-12 else se)
