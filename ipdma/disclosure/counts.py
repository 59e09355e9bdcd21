"""Counts as a reader may know them: exactly, or only within bounds that do not depend on a small count."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ipdma.data.roster import Bounds
from ipdma.disclosure.rounding import to_step

VAGUEST_SHARE = 0.15


def is_small(counts: Any, least: int) -> np.ndarray:
    return (np.asarray(counts) > 0) & (np.asarray(counts) < least)


def has_small(counts: Any, least: int) -> np.ndarray:
    """For each column."""
    return np.asarray(is_small(counts, least).any(axis=0))


@dataclass(frozen=True)
class Counts:
    true: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    least: int
    """The smallest count, above 0, that may be known."""

    @classmethod
    def of(cls, counts: Any, least: int) -> "Counts":
        """Counts that no known total ties together."""
        counts = np.asarray(counts, int)
        small = is_small(counts, least)
        return cls(counts, np.where(small, 1, counts), np.where(small, least - 1, counts), least)

    def __getitem__(self, index: Any) -> "Counts":
        return Counts(self.true[index], self.lower[index], self.upper[index], self.least)

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.true + other.true, self.lower + other.lower, self.upper + other.upper, self.least)

    @property
    def exact(self) -> np.ndarray:
        return self.lower == self.upper

    @property
    def hidden(self) -> np.ndarray:
        """Those that may be small, of which not even a range or a share is given."""
        return ~self.exact & (self.lower < self.least)

    def share_of(self, base: np.ndarray) -> np.ndarray:
        """The stand-in as a percentage. NaN if it is hidden, or so vague that it would mislead."""
        vague = self.hidden | (self.upper - self.lower > VAGUEST_SHARE * base)
        return np.where(vague, np.nan, to_step(100 * self.middle / base, 100 / base))

    @property
    def middle(self) -> np.ndarray:
        """What stands in for each count in anything that is worked out from it."""
        return (self.lower + self.upper) / 2

    @property
    def bounds(self) -> Bounds:
        return int(self.lower), int(self.upper)

    @property
    def column(self) -> Any:
        """The exact ones, for a table."""
        return pd.array(np.where(self.exact, self.true, np.nan).ravel(), "Int64")

    def blurred(self, where: np.ndarray) -> "Counts":
        """With the large counts of a mask known only to a band of twice `least`."""
        band = 2 * max(self.least, 1)
        where, start = where & self.exact & (self.true > 0), self.true // band * band
        lower = np.where(where, np.maximum(start, self.least), self.lower)
        return replace(self, lower=lower, upper=np.where(where, start + band - 1, self.upper))

    def split(self, parts: np.ndarray) -> "Counts":
        """Each count's parts, in a row. The largest is as vague as the small ones and the sum make it."""
        cells = Counts.of(parts, self.least)
        lower, upper, largest = cells.lower, cells.upper, (np.arange(len(parts)), parts.argmax(axis=1))
        lower[largest] = upper[largest] = 0
        low, high = (self.lower - upper.sum(axis=1))[:, None], (self.upper - lower.sum(axis=1))[:, None]
        # That it is no less than a close rival would narrow it down, so then they share their bounds.
        rivals = cells.exact & (lower > np.maximum(low, 0))
        others, number = (parts * rivals).sum(axis=1, keepdims=True), rivals.sum(axis=1, keepdims=True)
        slack = (high - low) * (number > 0)
        low, high = (low + others) // (number + 1) - slack, (high + others) // (number + 1) + slack
        rivals[largest] = True
        lower[:], upper[:] = np.where(rivals, low, lower), np.where(rivals, high, upper)
        # Where even the largest could be small, to show which it is would give the others away.
        murky = (lower[largest] < self.least) & (self.upper > 0)
        neither_empty = (self.exact & (parts.shape[1] == 2))[murky, None]
        lower[murky], upper[murky] = neither_empty, self.upper[murky, None] - neither_empty
        return cells

    def total(self, may_be_exact: bool = True) -> "Counts":
        """The sum of each column: exact if that leaves its hidden counts free, or else a short range."""
        true, lower, upper = (counts.sum(axis=0) for counts in (self.true, self.lower, self.upper))
        slack = np.minimum(true - lower, upper - true)
        free = (lower == upper) | ((slack >= self.least - 1) & ((~self.exact).sum(axis=0) > 2))
        if may_be_exact and free.all():
            return Counts(true, true, true, self.least)
        width = max(self.least, 1)
        last = np.maximum((upper - lower + 1) // width - 1, 0)
        band = np.minimum((true - lower) // width, last)
        start = lower + band * width
        return Counts(true, start, np.where(band == last, upper, start + width - 1), self.least)

    def above(self, last: "Counts") -> "Counts":
        """With one more row."""
        pairs = (self.true, last.true), (self.lower, last.lower), (self.upper, last.upper)
        true, lower, upper = (np.concatenate([rows, np.asarray(row)[None]]) for rows, row in pairs)
        return Counts(true, lower, upper, self.least)
