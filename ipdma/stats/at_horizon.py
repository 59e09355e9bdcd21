"""Censored outcomes as a weighted binary one: the state at the horizon. It assumes nothing of the hazards."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ipdma.stats.fit import Fit, find_aliases
from ipdma.stats.likelihood import Expansion, NormalLikelihood
from ipdma.stats.newton import Limits, minimise
from ipdma.stats.outcome import Estimate
from ipdma.stats.scales import CLOGLOG, Scale
from ipdma.stats.slices import study_slices

NEWTON = Limits(tolerance=1e-6, max_steps=50)
# Events. A sandwich from fewer is too small.
FEWEST_FOR_SANDWICH = 20


class _Rows:
    """Each row's part in a complementary log–log regression."""

    def __init__(self, eta: np.ndarray, event: np.ndarray, weights: np.ndarray) -> None:
        hazard = np.exp(eta.clip(-50, 5))
        odds = np.expm1(hazard)
        self.deviances = 2 * weights * (hazard - event * np.log(odds))
        self.deviance = self.deviances.sum()
        self.residual = weights * hazard * (event * (1 + 1 / odds) - 1)
        self.curvature = weights * hazard**2 / odds
        self.skew = self.curvature * (2 - hazard * (1 + 1 / odds))


@dataclass(frozen=True, eq=False)
class AtHorizon:
    """Standard errors take the weights as known, which makes them a little large."""

    event: np.ndarray
    weights: np.ndarray
    """0 where the state at the horizon is unknown."""
    stratum: np.ndarray
    """Who shares their censoring weights."""

    @property
    def link(self) -> Scale:
        return CLOGLOG

    def take(self, rows: np.ndarray | slice) -> "AtHorizon":
        return AtHorizon(self.event[rows], self.weights[rows], self.stratum[rows])

    def observed_risk(self) -> Estimate:
        if not self.weights.any():
            return Estimate()
        shares = self.weights / self.weights.sum()
        risk = shares @ self.event
        return Estimate(risk, float(np.linalg.norm(shares * (self.event - risk))))

    def fit(self, x: np.ndarray) -> Fit:
        risk = self.observed_risk().value
        if not 0 < risk < 1:
            return Fit.impossible(x.shape[1])
        kept, null = find_aliases((x.T * self.weights) @ x)
        design = x[:, kept]

        def propose(rows: _Rows) -> tuple[np.ndarray, float]:
            step = np.linalg.solve((design.T * rows.curvature) @ design, rows.residual @ design)
            return step, np.abs(design @ step).max()

        start = np.eye(kept.sum())[0] * CLOGLOG.link(risk)
        search = minimise(lambda beta: _Rows(design @ beta, self.event, self.weights), propose, start, NEWTON)
        if search.step is None:
            return Fit.impossible(x.shape[1])
        rows = search.local
        if self.event.sum() < FEWEST_FOR_SANDWICH:
            curvature = _Rows(design @ search.end, self.event, self._effective_weights()).curvature
            covariance = np.linalg.inv((design.T * curvature) @ design)
        else:
            errors = np.linalg.solve((design.T * rows.curvature) @ design, design.T * rows.residual)
            covariance = errors @ errors.T
        return Fit.of_kept(search.end, covariance, kept, null, firth=False)

    def likelihood(self, x: np.ndarray, study: np.ndarray, n_studies: int) -> "HorizonLikelihood":
        return HorizonLikelihood(x, np.zeros(len(x)), self.event, self._effective_weights(), study, n_studies)

    def _effective_weights(self) -> np.ndarray:
        """Scaled so that the information is that of those who were seen."""
        squares = self.weights * (self.event - np.nan_to_num(self.observed_risk().value)) ** 2
        information, variance = (
            np.bincount(self.stratum, part) for part in (squares, squares * self.weights)
        )
        return self.weights * (information / variance.clip(1e-300))[self.stratum]


@dataclass(frozen=True, eq=False)
class HorizonLikelihood:
    x: np.ndarray
    offset: np.ndarray
    event: np.ndarray
    weights: np.ndarray
    study: np.ndarray
    n_studies: int
    stratified: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_studies, self.x.shape[1]

    @property
    def one_sided(self) -> np.ndarray:
        has_event, has_other = (self._sum(self.weights * (self.event == state)) > 0 for state in (1, 0))
        return has_other * 1 - has_event

    def _sum(self, by_row: np.ndarray) -> np.ndarray:
        return np.bincount(self.study, by_row, self.n_studies)

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion:
        rows = _Rows(self.offset + np.vecdot(self.x, at[self.study]), self.event, self.weights)
        score, tilt, information = np.zeros(at.shape), np.zeros(at.shape), np.zeros((*at.shape, at.shape[1]))
        for number, own in enumerate(study_slices(self.study, self.n_studies)):
            x = self.x[own]
            score[number], information[number] = rows.residual[own] @ x, (x.T * rows.curvature[own]) @ x
            if spread is not None:
                tilt[number] = (np.vecdot(x @ spread[number], x) * rows.skew[own]) @ x
        return Expansion(at, self._sum(rows.deviances), score, information, tilt)

    def only(self, kept: np.ndarray) -> "HorizonLikelihood":
        rows = kept[self.study]
        study = (np.cumsum(kept) - 1)[self.study[rows]]
        return HorizonLikelihood(
            self.x[rows], self.offset[rows], self.event[rows], self.weights[rows], study, int(kept.sum())
        )

    def reduce(self, basis: np.ndarray, offset: np.ndarray | None = None) -> "HorizonLikelihood":
        x = self.x @ basis if basis.ndim == 2 else np.einsum("rp,rpq->rq", self.x, basis[self.study])
        return replace(self, x=x, offset=self.offset + (0 if offset is None else self.x @ offset))

    def simulate(self, truth: np.ndarray, rng: np.random.Generator) -> NormalLikelihood:
        return NormalLikelihood.drawn(self.expand(truth), rng)
