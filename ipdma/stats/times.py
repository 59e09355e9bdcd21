"""When each participant came under observation, and when and how that ended."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

CENSORED, EVENT, COMPETING = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Times:
    """A participant is at risk after `entry`, up to and including `time`."""

    time: np.ndarray
    status: np.ndarray
    """`CENSORED`, `EVENT` or `COMPETING`."""
    entry: np.ndarray | None = None
    """−∞ for those who were there from the start, as everyone was without it."""
    start: float = 0

    @cached_property
    def event(self) -> np.ndarray:
        return (self.status == EVENT).astype(float)

    @cached_property
    def competing(self) -> np.ndarray:
        return self.status == COMPETING

    @property
    def observed(self) -> np.ndarray:
        """Those who were at risk at some time."""
        return np.ones(len(self.time), bool) if self.entry is None else self.entry < self.time

    @property
    def is_known(self) -> np.ndarray:
        return ~np.isnan(self.time + self.status)

    def take(self, rows: np.ndarray | slice) -> "Times":
        entry = None if self.entry is None else self.entry[rows]
        return Times(self.time[rows], self.status[rows], entry, self.start)

    def until(self, end: float) -> "Times":
        """Censored at `end`."""
        time, status = np.minimum(self.time, end), np.where(self.time > end, CENSORED, self.status)
        if self.entry is None:
            return Times(time, status, None, self.start)
        status = np.where(self.entry >= time, CENSORED, status)
        return Times(time, status, np.minimum(self.entry, time), self.start)

    def of_cause(self, cause: int) -> "Times":
        """With that cause as the event and the other censored, as a cause-specific hazard needs."""
        return replace(self, status=np.where(np.isnan(self.status), np.nan, self.status == cause))
