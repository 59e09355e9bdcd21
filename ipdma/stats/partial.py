"""The partial likelihood of Cox's and of Fine and Gray's model, stratified by study. All else uses this one.

Each event is one step of the baseline hazard. Tied events leave their set in equal shares (Efron 1977).
Where times are coarse, those at high risk will have left sooner, and Efron's rule weakens the effects. There
the likelihood of a set is that of its events coming first in any order (Kalbfleisch and Prentice 1973),

    ∫ Π (1 − exp(−u r / R)) exp(−u) du,   for events' relative hazards r and the others' sum R,

with the integrand taken at its mode in ln u. For light ties that agrees with Efron's to the first order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipdma.stats.risk_sets import RiskSets

LARGEST_EXPONENT, TINY = 150, 1e-150
MAX_MODE_STEPS = 50


@dataclass(frozen=True, eq=False)
class Partial:
    """Arrays run over rows in the order of the sets, or over events. They may have a leading axis of fits."""

    sets: RiskSets
    risk: np.ndarray
    """Each row's weighted relative hazard."""
    deviances: np.ndarray
    """Each event's."""
    observed: np.ndarray
    """Each event's count."""
    gone: np.ndarray
    """The part of each event's `risk` that leaves its set during the tie."""
    counts: np.ndarray
    """The events behind each step."""
    at_risk: np.ndarray
    """The sum of `risk` at each step."""

    @classmethod
    def at(cls, sets: RiskSets, eta: np.ndarray, weights: np.ndarray | None = None) -> "Partial":
        events, eta = sets.events, eta.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
        risk = np.exp(eta) if weights is None else weights * np.exp(eta)
        own_eta, gone = events.pick(eta), events.pick(risk)
        observed = np.ones(gone.shape) if weights is None else events.pick(weights) * np.ones(gone.shape)
        of_events = events.sum(gone)
        whole = np.maximum(sets.total(risk), of_events)

        grouped = sets.grouped
        if len(grouped.rows):
            rest = np.maximum(whole - of_events, 1e-12 * of_events + TINY)
            exact, count, staying = _grouped(sets, grouped.pick(own_eta), grouped.pick(observed), rest)
            observed[..., grouped.rows] = count
            gone[..., grouped.rows] -= staying
        counts = events.spread(events.sum(observed)) / sets.tied
        at_start = events.spread(whole)
        at_risk = np.maximum(
            at_start - sets.share_gone * events.spread(events.sum(gone)), 1e-13 * at_start + TINY
        )
        deviances = 2 * (counts * np.log(at_risk) - observed * own_eta)
        if len(grouped.rows):
            deviances[..., grouped.rows] = exact
        return cls(sets, risk, deviances, observed, gone, counts, at_risk)

    @property
    def deviance(self) -> np.ndarray:
        return self.deviances.sum(axis=-1)

    @cached_property
    def steps(self) -> np.ndarray:
        """Of the baseline hazard, where the linear predictor is 0."""
        return self.counts / self.at_risk

    @cached_property
    def expected(self) -> np.ndarray:
        """Each row's cumulative hazard, which is also the curvature of its log-likelihood."""
        return self.exposure(self.steps)

    @cached_property
    def residual(self) -> np.ndarray:
        """The score of a design is x · `residual`."""
        residual = -self.expected
        residual[..., self.sets.events.rows] += self.observed
        return residual

    def exposure(self, by_step: np.ndarray) -> np.ndarray:
        """For each row, the sum over steps of these values times its `risk` at that step."""
        events = self.sets.events
        sums = self.sets.accumulated(events.sum(by_step))
        sums *= self.risk
        sums[..., events.rows] -= self.gone * events.spread(events.sum(by_step * self.sets.share_gone))
        return sums

    def means(self, x: np.ndarray) -> np.ndarray:
        """Terms by steps: the means of `x`, weighted by `risk`."""
        events = self.sets.events
        sums = events.spread(self.sets.total(x * self.risk))
        if self.sets.share_gone.any():
            sums -= self.sets.share_gone * events.spread(events.sum(events.pick(x) * self.gone))
        return sums / self.at_risk

    def information(self, x: np.ndarray, means: np.ndarray) -> np.ndarray:
        return (x * self.expected) @ x.T - (means * self.counts) @ means.T


def _grouped(
    sets: RiskSets, eta: np.ndarray, weights: np.ndarray, rest: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each event's deviance, and the count and `risk` of a Poisson row with the same derivatives."""
    grouped = sets.grouped
    relative = np.exp(eta) / grouped.spread(rest)
    # The equation of the mode is convex, and this start lies below its root.
    mode = (1 + grouped.sum(weights)) / (1 + grouped.sum(weights * relative) / 2)
    for _ in range(MAX_MODE_STEPS):
        mode = np.maximum(mode, 1)
        hazard = (relative * grouped.spread(mode)).clip(TINY, 50)
        score = hazard / np.expm1(hazard)
        curvature = score * (hazard + score - 1)
        surplus = 1 + grouped.sum(weights * score) - mode
        if np.abs(surplus / mode).max() < 1e-12:
            break
        mode = mode + surplus / (1 + grouped.sum(weights * curvature) / mode)
    shared = grouped.spread(np.log(mode) - mode) / grouped.pick(sets.tied)
    step = grouped.spread(grouped.sum(weights * score) / rest)
    deviances = -2 * (weights * np.log(-np.expm1(-hazard)) + shared)
    return deviances, weights * (score + curvature), weights * curvature / np.maximum(step, TINY)
