"""Weighted likelihoods of a linear predictor, with each study's baseline as a nuisance.

Selection and the bootstrap need nothing else of an outcome. Designs are terms by rows, without an intercept.
Weights may have a leading axis of fits, and then so has everything else.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ipdma.stats.likelihood import logistic_loss
from ipdma.stats.partial import Partial
from ipdma.stats.risk_sets import RiskSets


@dataclass(frozen=True)
class Point:
    """An objective at `eta`. The score of a design is x · `residual`, with the baselines eliminated."""

    eta: np.ndarray
    deviance: np.ndarray
    residual: np.ndarray
    curvature: np.ndarray
    totals: np.ndarray
    """Each study's curvature, if it has an intercept."""
    baseline_step: np.ndarray | float = 0.0
    slack: np.ndarray | float = 0.0
    """The deviance that the baselines' own step would gain."""

    def of_fit(self, number: int) -> "Point":
        rows = self.eta, self.deviance, self.residual, self.curvature, self.totals
        return Point(*(values[number] for values in rows))


@dataclass(frozen=True, eq=False)
class Objective(ABC):
    event: np.ndarray
    study: np.ndarray
    """Sorted, from 0, with no number left out."""
    weights: np.ndarray

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.study, prepend=-1))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.diff(self._starts, append=len(self.study))

    def by_study(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._starts, axis=-1)

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self._sizes, axis=-1)

    def weighted(self, weights: np.ndarray) -> "Objective":
        return replace(self, weights=weights)

    @property
    def informative(self) -> np.ndarray:
        """Which rows' studies count."""
        return np.ones(self.weights.shape, bool)

    @property
    def deflation(self) -> float:
        """What a test statistic is multiplied by, for the baselines that were estimated beside it."""
        return 1.0

    @cached_property
    def null(self) -> Point:
        """The fit without predictors."""
        return self.at(np.zeros(self.weights.shape))

    def moved(self, point: Point, change: np.ndarray) -> np.ndarray:
        """The linear predictor after a change in the effects, which the baselines follow."""
        return point.eta + change

    def information(self, point: Point, x: np.ndarray, means: np.ndarray | None = None) -> np.ndarray:
        rows, means = x * np.sqrt(point.curvature), self.means(point, x)[0] if means is None else means
        return rows @ rows.T - means @ means.T

    def information_by_study(self, point: Point, x: np.ndarray) -> np.ndarray:
        """Terms by studies: the diagonals alone."""
        means, study = self.means(point, x)
        explained = [np.bincount(study, term**2, len(self._starts)) for term in means]
        return self.by_study(x**2 * point.curvature) - explained

    def deviance(self, eta: np.ndarray) -> np.ndarray:
        return self.at(eta).deviance

    @abstractmethod
    def at(self, eta: np.ndarray) -> Point: ...

    @abstractmethod
    def means(self, point: Point, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of `x` that each baseline absorbs, times the root of its weight, and its study."""


@dataclass(frozen=True, eq=False)
class StudyIntercepts(Objective):
    """Logistic regression. A study with only one outcome says nothing about effects, and has no weight."""

    @cached_property
    def _counts(self) -> tuple[np.ndarray, np.ndarray]:
        return self.by_study(self.weights * self.event), self.by_study(self.weights * (1 - self.event))

    @cached_property
    def informative(self) -> np.ndarray:
        return self._by_row(np.minimum(*self._counts) > 0)

    @cached_property
    def deflation(self) -> float:
        """As in the conditional likelihood, each intercept uses up one participant."""
        return float(1 - np.sum(np.minimum(*self._counts) > 0) / self._used.sum())

    @cached_property
    def _used(self) -> np.ndarray:
        return self.weights * self.informative

    @cached_property
    def _sign(self) -> np.ndarray:
        return 1 - 2 * self.event

    @cached_property
    def _signed_weights(self) -> np.ndarray:
        return -self._sign * self._used

    @cached_property
    def null(self) -> Point:
        events, others = (np.where(counts > 0, counts, 1) for counts in self._counts)
        return self.at(self._by_row(np.log(events / others)))

    def deviance(self, eta: np.ndarray) -> np.ndarray:
        return 2 * np.vecdot(logistic_loss(eta * self._sign)[0], self._used)

    def at(self, eta: np.ndarray) -> Point:
        loss, residual, curvature = logistic_loss(eta * self._sign)
        curvature *= self._used
        residual *= self._signed_weights
        totals, score = np.maximum(self.by_study(curvature), 1e-100), self.by_study(residual)
        step = score / totals
        residual -= curvature * self._by_row(step)
        deviance = 2 * np.vecdot(loss, self._used)
        return Point(eta, deviance, residual, curvature, totals, step.clip(-2, 2), np.vecdot(score, step))

    def moved(self, point: Point, change: np.ndarray) -> np.ndarray:
        followed = self.by_study(change * point.curvature) / point.totals
        return point.eta + change + self._by_row(point.baseline_step - followed)

    def means(self, point: Point, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # A term at a time stays in the processor's cache.
        sums = np.reshape([self.by_study(term * point.curvature) for term in x], (len(x), len(self._starts)))
        return sums / np.sqrt(point.totals), np.arange(len(self._starts))


@dataclass(frozen=True, eq=False)
class StratifiedCox(Objective):
    """The partial likelihood, with a baseline hazard for each study."""

    sets: RiskSets

    @cached_property
    def _back(self) -> np.ndarray:
        return np.argsort(self.sets.order)

    @cached_property
    def _ordered_weights(self) -> np.ndarray:
        return self.weights.take(self.sets.order, axis=-1)

    def _partial(self, eta: np.ndarray) -> Partial:
        return Partial.at(self.sets, eta.take(self.sets.order, axis=-1), self._ordered_weights)

    def deviance(self, eta: np.ndarray) -> np.ndarray:
        return self._partial(eta).deviance

    def at(self, eta: np.ndarray) -> Point:
        local = self._partial(eta)
        residual, curvature = (
            values.take(self._back, axis=-1) for values in (local.residual, local.expected)
        )
        return Point(eta, local.deviance, residual, curvature.clip(0), eta[..., :0])

    def means(self, point: Point, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        local, sets = self._partial(point.eta), self.sets
        return local.means(x.take(sets.order, axis=1)) * np.sqrt(local.counts), sets.events.spread(sets.study)


def consecutive(study: np.ndarray) -> np.ndarray:
    """Sorted numbers of studies, afresh from 0 with none left out."""
    return np.cumsum(np.diff(study, prepend=study[0]) > 0)
