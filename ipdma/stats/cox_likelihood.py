"""What the global models of a time-to-event outcome are fitted to.

A large study enters by its own estimates and their covariance. With few events these would bias the pool: a
study that by chance has more events gets a higher estimate and more weight, and one without any gets none.
Over the 466 hospitals of the International Stroke Trial, that turns a risk of 22% into 27%. A small study
therefore enters by the likelihood that its estimates stand for,

    partial likelihood of β  ×  Poisson(d; exp(α) Σ s exp(xβ)),

where α is ln H0(horizon), d counts its events by the horizon, and s is each row's share of exposure to H0.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ipdma.stats.cox import fit_cox
from ipdma.stats.exposure import dealt_out, exposures
from ipdma.stats.fit import Fit
from ipdma.stats.life_table import LifeTable
from ipdma.stats.likelihood import Expansion, NormalLikelihood, PoissonLikelihood, apply
from ipdma.stats.newton import Limits, minimise
from ipdma.stats.partial import Partial
from ipdma.stats.risk_sets import RiskSets
from ipdma.stats.slices import study_slices
from ipdma.stats.times import Times

# The bias of ln H0 is about half the number of coefficients over the events, so this keeps it under 0.5%.
EVENTS_PER_COEFFICIENT = 100
# In a smaller study, whether anyone is left at the horizon depends on its events. Leaving out those where
# nobody is would lower the pooled risk.
FEWEST_TO_END_EARLY = 100


def ends_early(times: Times, horizon: float, study: np.ndarray, n_studies: int) -> np.ndarray:
    """The studies that say nothing of the baseline risk, since their follow-up stops before the horizon."""
    if _nobody_reaches(times, horizon):
        return np.ones(n_studies, bool)
    found, short = np.zeros(n_studies, bool), np.bincount(study, times.time >= horizon, n_studies) == 0
    # After delayed entry, studies may each cover another part of the time.
    if times.entry is None:
        for number, rows in enumerate(study_slices(study, n_studies)):
            if short[number] and rows.stop - rows.start >= FEWEST_TO_END_EARLY:
                found[number] = not LifeTable.of(times.take(rows)).reaches(horizon)
    return found


def _nobody_reaches(times: Times, horizon: float) -> bool:
    return not (times.time >= horizon).any() and not LifeTable.of(times).reaches(horizon)


class _AtEffects(NamedTuple):
    """The small studies' partial likelihoods, and their expected events where α is 0."""

    deviance: np.ndarray
    score: np.ndarray
    information: np.ndarray
    expected: np.ndarray
    gradients: np.ndarray
    """Of the logarithm of the expected events."""


@dataclass(frozen=True, eq=False)
class _Studies:
    """What does not depend on which of the studies are used."""

    x: np.ndarray
    """Rows by terms, without the intercept."""
    times: Times
    """Censored at the horizon."""
    horizon: float
    study: np.ndarray
    events: np.ndarray
    """Each study's by the horizon, or NaN if it ends early."""
    large: NormalLikelihood
    """Without information on the small studies."""
    rows: np.ndarray
    """Those of the small studies, in the order of `sets`."""
    sets: RiskSets

    @cached_property
    def _columns(self) -> np.ndarray:
        return self.x.T.take(self.rows, axis=1)

    @cached_property
    def _slices(self) -> list[tuple[int, slice, slice]]:
        """Each small study's number, rows and events."""
        k, sets = len(self.events), self.sets
        parts = zip(
            study_slices(self.study[self.rows], k),
            study_slices(sets.events.spread(sets.study), k),
            strict=True,
        )
        return [
            (number, rows, events) for number, (rows, events) in enumerate(parts) if rows.stop > rows.start
        ]

    def at_effects(self, effects: np.ndarray, exposed: np.ndarray) -> _AtEffects:
        """`effects` are studies by terms, without the intercept."""
        x, k, p = self._columns, len(effects), effects.shape[1] + 1
        score, information, gradients, total = (
            np.zeros((k, p)),
            np.zeros((k, p, p)),
            np.ones((k, p)),
            np.zeros(k),
        )
        sizes = np.bincount(self.study[self.rows], minlength=k)
        small, starts = sizes > 0, (np.cumsum(sizes) - sizes)[sizes > 0]
        local = Partial.at(self.sets, np.einsum("pr,pr->r", x, np.repeat(effects.T, sizes, axis=1)))
        deviance = np.bincount(self.sets.events.spread(self.sets.study), local.deviances, k)
        score[small, 1:] = np.add.reduceat(x * local.residual, starts, axis=1).T
        means = local.means(x)
        by_row, by_step = x * local.expected, means * local.counts
        for number, rows, steps in self._slices:
            information[number, 1:, 1:] = (
                by_row[:, rows] @ x[:, rows].T - by_step[:, steps] @ means[:, steps].T
            )

        risk = local.risk * exposed
        total[small] = np.add.reduceat(risk, starts)
        gradients[small, 1:] = (np.add.reduceat(x * risk, starts, axis=1) / total[small].clip(1e-300)).T
        return _AtEffects(deviance, score, information, total, gradients)

    def expand(self, at: np.ndarray, spread: np.ndarray | None, own: _AtEffects) -> Expansion:
        """The tilt is exact for random intercepts, and ignores the effects'."""
        large, gradients, counted = self.large.expand(at), own.gradients, own.expected > 0
        log_expected = at[:, :1] + np.log(np.where(counted, own.expected, 1))[:, None]
        variance = None if spread is None else gradients[:, None] @ spread @ gradients[:, :, None]
        counts = PoissonLikelihood(np.where(counted, self.events, 0), counted * 1.0).expand(
            log_expected, variance
        )
        return Expansion(
            at,
            large.deviance + own.deviance + counts.deviance,
            large.score + own.score + counts.score * gradients,
            large.information
            + own.information
            + counts.information * gradients[:, :, None] * gradients[:, None],
            counts.tilt * gradients,
        )


@dataclass(frozen=True, eq=False)
class _Chosen:
    """Some of the studies. The exposures come from these alone, so one that is held out changes nothing."""

    studies: _Studies
    numbers: np.ndarray

    @cached_property
    def exposed(self) -> np.ndarray:
        """Of the small studies' rows."""
        own = self.studies
        if not len(own.rows):
            return np.zeros(0)
        shares = np.zeros(len(own.study))
        rows = np.flatnonzero(np.isin(np.arange(len(own.events)), self.numbers)[own.study])
        x, times, study = own.x[rows], own.times.take(rows), own.study[rows]
        if not _nobody_reaches(times, own.horizon):
            lp = x @ self._rough_effects(x.var(axis=0))
            exposed = exposures(times, own.horizon, study, len(own.events), lp)
            shares[rows] = dealt_out(exposed, times, study, lp)
        return (shares * ~np.isnan(own.events)[own.study])[own.rows]

    def _rough_effects(self, variances: np.ndarray) -> np.ndarray:
        """Those within studies, kept finite by a prior that is worth one event."""
        own, prior = self.studies, np.diag(np.where(variances > 0, variances, 1))

        def evaluate(beta: np.ndarray) -> Expansion:
            at = np.tile(np.append(0, beta), (len(own.events), 1))
            local = own.expand(at, None, own.at_effects(at[:, 1:], np.zeros(len(own.rows))))
            information, score = local.information[self.numbers], local.score[self.numbers]
            means = information[:, 0] / information[:, :1, 0].clip(1e-300)
            within = (information.sum(axis=0) - means.T @ information[:, 0])[1:, 1:]
            gained = score[:, 0] ** 2 / information[:, 0, 0].clip(1e-300)
            deviance = np.sum(local.deviance[self.numbers] - gained) + beta @ prior @ beta
            pull = (score.sum(axis=0) - score[:, 0] @ means)[1:] - prior @ beta
            return Expansion(beta, deviance, pull, within + prior, beta)

        def propose(local: Expansion) -> tuple[np.ndarray, float]:
            step = np.linalg.solve(local.information, local.score)
            return step, np.sqrt(step @ prior @ step)

        return minimise(evaluate, propose, np.zeros(len(prior)), Limits(tolerance=0.1, max_steps=20)).end


@dataclass(frozen=True, eq=False)
class CoxLikelihood:
    chosen: _Chosen
    basis: np.ndarray
    offset: np.ndarray
    """Studies by the terms of the design, whose coefficients are offset + basis · ours."""
    stratified: ClassVar[bool] = True

    @classmethod
    def of(
        cls, x: np.ndarray, times: Times, horizon: float, study: np.ndarray, n_studies: int
    ) -> "CoxLikelihood":
        p, by_horizon = x.shape[1], times.until(horizon)
        early = ends_early(by_horizon, horizon, study, n_studies)
        events = np.where(early, np.nan, np.bincount(study, by_horizon.event, n_studies))
        is_small = (
            np.where(early, np.bincount(study, times.event, n_studies), events) < EVENTS_PER_COEFFICIENT * p
        )
        fits = [Fit.impossible(p)] * n_studies
        for number, own in enumerate(study_slices(study, n_studies)):
            # Late entry leaves the first steps of a study's own hazard to a few participants.
            is_small[number] |= times.entry is not None and np.isfinite(times.entry[own]).any()
            # Alone, a study has no pool to bias and nobody to borrow from.
            is_small[number] &= n_studies > 1
            if not is_small[number]:
                fits[number] = fit_cox(x[own], times.take(own), horizon, reached=not early[number])
        rows = np.flatnonzero(is_small[study])
        sets = RiskSets.of(times.take(rows), study[rows], n_studies)
        studies = _Studies(
            x[:, 1:], by_horizon, horizon, study, events, NormalLikelihood.of(fits), rows[sets.order], sets
        )
        basis = np.tile(np.eye(p), (n_studies, 1, 1))
        return cls(_Chosen(studies, np.arange(n_studies)), basis, np.zeros((n_studies, p)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.basis), self.basis.shape[2]

    @cached_property
    def one_sided(self) -> np.ndarray:
        own = self.chosen.studies
        exposed = np.bincount(own.study[own.rows], self.chosen.exposed, len(own.events)) > 0
        return (exposed & (own.events == 0))[self.chosen.numbers] * 1

    def _for_all_studies(self, values: np.ndarray) -> np.ndarray:
        """With zeros for those that were not chosen."""
        padded = np.zeros((len(self.chosen.studies.events), *values.shape[1:]))
        padded[self.chosen.numbers] = values
        return padded

    @cached_property
    def _at_held_effects(self) -> _AtEffects | None:
        """Where only the intercept is free, one pass over the rows serves a whole fit."""
        if self.basis[:, 1:].any():
            return None
        return self.chosen.studies.at_effects(self._for_all_studies(self.offset[:, 1:]), self.chosen.exposed)

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion:
        own, numbers = self.chosen.studies, self.chosen.numbers
        basis, back = self.basis, self.basis.swapaxes(1, 2)
        full = self._for_all_studies(self.offset + apply(basis, at))
        full_spread = None if spread is None else self._for_all_studies(basis @ spread @ back)
        at_effects = self._at_held_effects or own.at_effects(full[:, 1:], self.chosen.exposed)
        local = own.expand(full, full_spread, at_effects)
        score, tilt = apply(back, local.score[numbers]), apply(back, local.tilt[numbers])
        return Expansion(at, local.deviance[numbers], score, back @ local.information[numbers] @ basis, tilt)

    def only(self, kept: np.ndarray) -> "CoxLikelihood":
        if kept.all():
            return self
        chosen = _Chosen(self.chosen.studies, self.chosen.numbers[kept])
        return CoxLikelihood(chosen, self.basis[kept], self.offset[kept])

    def reduce(self, basis: np.ndarray, offset: np.ndarray | None = None) -> "CoxLikelihood":
        moved = self.offset + (0 if offset is None else self.basis @ offset)
        return replace(self, basis=self.basis @ basis, offset=moved)

    def simulate(self, truth: np.ndarray, rng: np.random.Generator) -> NormalLikelihood:
        return NormalLikelihood.drawn(self.expand(truth), rng)
