"""Aalen-Johansen risks, which without competing events are Kaplan and Meier's, and censoring weights.

At a tied time, events of either kind come before censoring.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ipdma.stats.times import CENSORED, COMPETING, EVENT, Times

# The share of the time to the horizon that may pass before the first participant enters.
LATEST_FIRST_ENTRY = 0.05
NEARLY_NOBODY = 0.02


@dataclass(frozen=True, eq=False)
class LifeTable:
    """Counts at each distinct time at which someone's follow-up ended."""

    rows: Times
    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    competing: np.ndarray
    censored: np.ndarray

    @classmethod
    def of(cls, rows: Times) -> "LifeTable":
        seen = rows if rows.entry is None else rows.take(rows.observed)
        times, leaving = np.unique(seen.time, return_counts=True)
        events, competing = (
            np.diff(np.searchsorted(np.sort(seen.time[seen.status == cause]), times, "right"), prepend=0)
            for cause in (EVENT, COMPETING)
        )
        at_risk = np.cumsum(leaving[::-1])[::-1]
        if seen.entry is not None:
            at_risk = at_risk - len(seen.entry) + np.searchsorted(np.sort(seen.entry), times)
        return cls(rows, times, at_risk, events, competing, leaving - events - competing)

    @cached_property
    def place(self) -> np.ndarray:
        """Each row's time, as a position in `times`."""
        return np.searchsorted(self.times, self.rows.time).clip(max=len(self.times) - 1)

    @cached_property
    def _ended(self) -> np.ndarray:
        return self.events + self.competing

    @cached_property
    def at_risk_of_censoring(self) -> np.ndarray:
        """At least 1, so that it can divide."""
        return np.maximum(self.at_risk - self._ended, 1)

    @cached_property
    def mass(self) -> np.ndarray:
        """At each time, the share of the population that one participant at risk stands for.

        It is the inverse of the chance of being under observation, over n (Geskus 2011).
        """
        # Survival stays above 0 where the few who had entered all had an event, and others entered later.
        surviving = self.at_risk_of_censoring / (self.at_risk_of_censoring + self._ended)
        return np.append(1, np.cumprod(surviving))[:-1] / self.at_risk

    def of_cause(self, cause: int) -> np.ndarray:
        return self.events if cause == EVENT else self.competing

    def reaches(self, time: np.ndarray | float) -> np.ndarray:
        """Whether the risk by that time is known: someone was followed throughout, or nobody was left."""
        if not len(self.times):
            return np.zeros(np.shape(time), bool)
        rows, emptied = self.rows, np.flatnonzero(self.at_risk == self._ended + self.censored)[0]
        # A last participant who stands for many that were censored does not show that nobody is left.
        stands_for_few = self.mass[-1] <= max(2 / len(rows.time), NEARLY_NOBODY)
        nobody_left = emptied == len(self.times) - 1 and self.censored[-1] == 0 and stands_for_few
        first_entry = -np.inf if rows.entry is None else rows.entry[rows.observed].min()
        in_time = first_entry - rows.start <= LATEST_FIRST_ENTRY * (self.times[-1] - rows.start)
        return in_time & ((time <= self.times[emptied]) | nobody_left)

    def risk(self, time: np.ndarray | float, cause: int = EVENT) -> tuple[np.ndarray, np.ndarray]:
        """The cumulative incidence, with its standard error by the delta method. NaN where not reached."""
        passed = np.searchsorted(self.times, time, "right")

        def so_far(values: np.ndarray) -> np.ndarray:
            return np.append(0, np.cumsum(values))[passed]

        own = self.of_cause(cause)
        steps = self.mass * own
        incidence, risk = np.cumsum(steps), np.where(self.reaches(time), so_far(steps).clip(0, 1), np.nan)
        greenwood = self._ended / self.at_risk / self.at_risk_of_censoring * (self.at_risk > self._ended)
        share = steps / self.at_risk
        variance = so_far(
            self.mass * share * (self.at_risk - own) + incidence * (greenwood * incidence + 2 * share)
        )
        variance += risk * (risk * so_far(greenwood) - 2 * so_far(greenwood * incidence + share))
        return risk, np.sqrt(np.where(variance < 1e-14, 0, variance))

    def known_at(self, horizon: float) -> np.ndarray:
        """The `mass` of each row whose state at the horizon is known, and 0 for the others.

        The rows are censored at the horizon.
        """
        rows = self.rows
        known = ((rows.status != CENSORED) | (rows.time >= horizon)) & rows.observed
        return known * self.mass[self.place]

    def influence_of_masses(self, gradient: np.ndarray) -> np.ndarray:
        """What each row adds to a statistic's error by its part in estimating `mass`.

        `gradient` is the statistic's with respect to ln `mass`, along the last axis.
        """
        later = gradient.sum(axis=-1, keepdims=True) - np.cumsum(gradient, axis=-1)
        of_ending = later / self.at_risk_of_censoring
        of_being_at_risk = np.cumsum((of_ending * self._ended - gradient) / self.at_risk, axis=-1)
        influence = of_being_at_risk.take(self.place, axis=-1)
        influence -= of_ending.take(self.place, axis=-1) * (self.rows.status != CENSORED)
        if self.rows.entry is not None:
            missed = np.searchsorted(self.times, self.rows.entry, "right")
            influence -= of_being_at_risk.take(missed - 1, axis=-1) * (missed > 0)
        return influence * self.rows.observed

    def cumulative_hazard(self, time: np.ndarray) -> np.ndarray:
        """Nelson and Aalen's, of the event."""
        return np.append(0, np.cumsum(self.events / self.at_risk))[np.searchsorted(self.times, time, "right")]

    def still_followed(self, time: np.ndarray | float) -> np.ndarray:
        """The reverse Kaplan-Meier estimate: the chance of not being censored before that time."""
        followed = np.append(1, np.cumprod(1 - self.censored / self.at_risk_of_censoring))
        return followed[np.searchsorted(self.times, time, "left")]
