"""Drawing when and how follow-up ended, for participants who lack the time, the event indicator or both."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import digamma

from ipdma.stats.life_table import LifeTable
from ipdma.stats.times import Times

TRIES = 30
NEIGHBOURS_IN_TIME = 20


@dataclass(frozen=True)
class Endings:
    """One study's cumulative hazards of the event and of censoring: 0, then one for each time of `table`.

    `hazard` is always each participant's relative hazard of the event.
    """

    table: LifeTable
    of_event: np.ndarray
    of_censoring: np.ndarray

    @classmethod
    def of(cls, whole: Times, hazard: np.ndarray, rng: np.random.Generator) -> Self:
        """From whole outcomes. The hazard of the event is a draw from its posterior."""
        table = LifeTable.of(whole)
        mean_hazard = np.bincount(table.place, hazard)[::-1].cumsum()[::-1] / table.at_risk
        of_event = (
            _steps(table.events, table.at_risk) / mean_hazard * rng.gamma(table.events) / table.events.clip(1)
        )
        of_censoring = _steps(table.censored, table.at_risk_of_censoring)
        return cls(table, np.append(0, of_event.cumsum()), np.append(0, of_censoring.cumsum()))

    def draw(
        self, time: np.ndarray, event: np.ndarray, hazard: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Times and events that keep whichever of the two is not NaN."""
        drawn_time, drawn_event = self._simulate(event, hazard, rng)
        is_timed = ~np.isnan(time)
        by_time = rng.random(len(time)) < self._chance_of_event(time, hazard)
        drawn_event = np.where(is_timed, by_time, drawn_event)
        return np.where(is_timed, time, drawn_time), np.where(np.isnan(event), drawn_event, event)

    def _simulate(
        self, event: np.ndarray, hazard: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first of several tries that ends as a known event says."""
        shape, times = (TRIES, len(event)), self.table.times
        reach = np.where(event == 1, -np.expm1(-self.of_event[-1] * hazard), 1)
        endured = -np.log1p(-reach * rng.random(shape)) / hazard
        occurs = np.searchsorted(self.of_event[1:], endured)
        leaves = np.searchsorted(self.of_censoring[1:], rng.exponential(size=shape)).clip(max=len(times) - 1)
        first = ((occurs <= leaves) != 1 - event).argmax(axis=0), np.arange(len(event))
        has_event, place = (occurs <= leaves)[first], np.minimum(occurs, leaves)[first]
        # New ties would weaken a small study's hazard ratios, so only times that are tied already get more.
        between = np.interp(endured[first], self.of_event, np.append(0, times))
        return np.where(has_event & (self.table.events[place] == 1), between, times[place]), has_event

    def _chance_of_event(self, time: np.ndarray, hazard: np.ndarray) -> np.ndarray:
        """That follow-up which ended at this time ended in the event, from the hazards around it."""
        place, last = np.searchsorted(self.table.times, time), len(self.table.times)
        half = min(NEIGHBOURS_IN_TIME, last // 5) // 2
        start, stop = (place - half).clip(0, last - 1), (place + half + 1).clip(1, last)
        occurs = -np.expm1((self.of_event[start] - self.of_event[stop]) * hazard)
        leaves = -np.expm1(self.of_censoring[start] - self.of_censoring[stop])
        return occurs / (occurs + (1 - occurs) * leaves).clip(1e-300)


def _steps(leaving: np.ndarray, at_risk: np.ndarray) -> np.ndarray:
    """1 / n + 1 / (n − 1) + …, with a term for each who leaves."""
    return digamma(at_risk + 1) - digamma(at_risk - leaving + 1)
