"""Censored outcomes of several studies as one weighted binary outcome, which keeps each study's censoring."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipdma.stats.fit import Fit, find_aliases
from ipdma.stats.newton import Limits, minimise
from ipdma.stats.outcome import Estimate
from ipdma.stats.scales import CLOGLOG, Scale

NEWTON = Limits(tolerance=1e-6, max_steps=50)


class _Point(NamedTuple):
    deviance: float
    residual: np.ndarray
    curvature: np.ndarray


@dataclass(frozen=True, eq=False)
class AtHorizon:
    """Standard errors take the weights as known, which makes them a little large."""

    event: np.ndarray
    weights: np.ndarray
    """0 where the state at the horizon is unknown."""

    @property
    def link(self) -> Scale:
        return CLOGLOG

    def take(self, rows: np.ndarray | slice) -> "AtHorizon":
        return AtHorizon(self.event[rows], self.weights[rows])

    def observed_risk(self) -> Estimate:
        if not self.weights.any():
            return Estimate()
        shares = self.weights / self.weights.sum()
        risk = shares @ self.event
        return Estimate(risk, float(np.linalg.norm(shares * (self.event - risk))))

    def fit(self, x: np.ndarray) -> Fit:
        """With the complementary log–log link, and a sandwich variance."""
        risk = self.observed_risk().value
        if not 0 < risk < 1:
            return Fit.impossible(x.shape[1])
        kept, null = find_aliases((x.T * self.weights) @ x)
        design = x[:, kept]

        def evaluate(beta: np.ndarray) -> _Point:
            hazard = np.exp((design @ beta).clip(-50, 5))
            odds, weights = np.expm1(hazard), self.weights
            deviance = 2 * weights @ (hazard - self.event * np.log(odds))
            residual = weights * hazard * (self.event * (1 + 1 / odds) - 1)
            return _Point(deviance, residual, weights * hazard**2 / odds)

        def propose(point: _Point) -> tuple[np.ndarray, float]:
            step = np.linalg.solve((design.T * point.curvature) @ design, point.residual @ design)
            return step, np.abs(design @ step).max()

        search = minimise(evaluate, propose, np.eye(kept.sum())[0] * CLOGLOG.link(risk), NEWTON)
        if search.step is None:
            return Fit.impossible(x.shape[1])
        errors = np.linalg.solve(
            (design.T * search.local.curvature) @ design, design.T * search.local.residual
        )
        return Fit.of_kept(search.end, errors @ errors.T, kept, null, firth=False)
