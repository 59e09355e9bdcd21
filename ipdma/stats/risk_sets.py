"""Who is at risk at each event time, as sums that take linear time after one sort.

After a competing event a participant stays in the later sets, weighted by the chance that they would still
have been under observation (Fine and Gray 1999). That weight is one factor for the row times one for the
set, so running sums serve for it too (Kawaguchi and others 2021).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ipdma.stats.life_table import LifeTable
from ipdma.stats.slices import study_slices
from ipdma.stats.times import Times

# A study's times are coarse if the average event is tied with more than this share of those at risk.
COARSE = 0.05
BLOCK_WIDTHS = (1, 4, 16, 64)


@dataclass(frozen=True, eq=False)
class Members:
    """Some rows, and the one set that each is counted in."""

    rows: np.ndarray
    sets: np.ndarray
    """In rising order."""
    n_sets: int

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.sets, prepend=-1))

    def pick(self, of_all_rows: np.ndarray) -> np.ndarray:
        return of_all_rows.take(self.rows, axis=-1)

    def spread(self, by_set: np.ndarray) -> np.ndarray:
        return by_set.take(self.sets, axis=-1)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """From a value for each member to one for each set."""
        sums = np.zeros((*values.shape[:-1], self.n_sets))
        sums[..., self.sets[self._starts]] = np.add.reduceat(values, self._starts, axis=-1)
        return sums


@dataclass(frozen=True, eq=False)
class Lingering:
    """Those with a competing event, each under the first set that comes after it."""

    members: Members
    row_factor: np.ndarray
    set_factor: np.ndarray
    tables: list[LifeTable]
    """Each study's, from which the factors come."""


@dataclass(frozen=True, eq=False)
class RiskSets:
    """One set per study and event time, latest first. Each study ends with an empty one, at time −∞.

    Methods take values in the order of `order`, along the last axis.
    """

    order: np.ndarray
    times: np.ndarray
    study: np.ndarray
    """Each set's."""
    joining: Members
    """Every row, under the latest set that it is at risk in."""
    events: Members
    leaving: Members | None
    """Late entrants, under the latest set before their entry."""
    lingering: Lingering | None

    @classmethod
    def of(cls, rows: Times, study: np.ndarray | None = None, n_studies: int | None = None) -> "RiskSets":
        order = np.argsort(-rows.time)
        if study is None:
            study = np.zeros(len(order), np.intp)
        else:
            order = order[np.argsort(study[order], kind="stable")]
        rows, study = rows.take(order), study[order]
        n_studies = n_studies or study.max(initial=0) + 1
        starts = np.flatnonzero((np.diff(rows.time, prepend=np.inf) != 0) | (np.diff(study, prepend=-1) != 0))
        has_event = np.add.reduceat(rows.event, starts) > 0
        own_set = np.repeat(np.cumsum(has_event) - has_event, np.diff(starts, append=len(order))) + study

        heads = starts[has_event]
        set_study = np.repeat(np.arange(n_studies), np.bincount(study[heads], minlength=n_studies) + 1)
        times = np.full(len(set_study), -np.inf)
        times[own_set[heads]] = rows.time[heads]
        with_event = np.flatnonzero(rows.event)
        parts = list(zip(study_slices(study, n_studies), study_slices(set_study, n_studies), strict=True))
        return cls(
            order,
            times,
            set_study,
            Members(np.arange(len(order)), own_set, len(times)),
            Members(with_event, own_set[with_event], len(times)),
            None if rows.entry is None else _leaving(rows.entry, times, parts),
            _lingering(rows, own_set, times, parts) if rows.competing.any() else None,
        )

    @property
    def n_studies(self) -> int:
        return int(self.study[-1]) + 1

    @cached_property
    def tied(self) -> np.ndarray:
        """For each event, the number of events in its set."""
        return self.events.spread(np.bincount(self.events.sets, minlength=1))

    @cached_property
    def grouped(self) -> Members:
        """Among the events, those that share a coarse time and leave someone at risk."""
        sets, at_risk = self.events.sets, self.events.spread(self.total(np.ones(len(self.order))))
        study = self.study[sets]
        is_coarse = np.bincount(study, (self.tied - 1) / at_risk) > COARSE * np.bincount(study)
        chosen = np.flatnonzero(is_coarse[study] & (self.tied > 1) & (at_risk > self.tied))
        return Members(chosen, sets[chosen], len(self.times))

    @cached_property
    def share_gone(self) -> np.ndarray:
        """Each event is one step of the hazard. This is how much of the tied events has left before it."""
        sets = self.events.sets
        shares = (np.arange(len(sets)) - np.searchsorted(sets, sets)) / self.tied
        shares[self.grouped.rows] = 1
        return shares

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over each set."""
        changes = self.joining.sum(values)
        if self.leaving:
            changes -= self.leaving.sum(self.leaving.pick(values))
        sums = self._running_sum(changes, 1)
        return sums + self.total_lingering(values) if self.lingering else sums

    def accumulated(self, by_set: np.ndarray) -> np.ndarray:
        """For each row, the sum over the sets that hold it."""
        running = self._running_sum(by_set, -1)
        sums = self.joining.spread(running)
        if self.leaving:
            sums[..., self.leaving.rows] -= self.leaving.spread(running)
        if self.lingering:
            sums[..., self.lingering.members.rows] += self.accumulated_lingering(by_set)
        return sums

    def total_lingering(self, values: np.ndarray) -> np.ndarray:
        assert self.lingering
        members = self.lingering.members
        changes = members.sum(members.pick(values) * self.lingering.row_factor)
        return self._running_sum(changes, -1) * self.lingering.set_factor

    def accumulated_lingering(self, by_set: np.ndarray) -> np.ndarray:
        """For those who linger alone."""
        assert self.lingering
        running = self._running_sum(by_set * self.lingering.set_factor, 1)
        return self.lingering.members.spread(running) * self.lingering.row_factor

    @cached_property
    def _empty(self) -> np.ndarray:
        return np.flatnonzero(np.isinf(self.times))

    @cached_property
    def _runs(self) -> list[slice | np.ndarray]:
        """Each large study's sets, and blocks of small studies by their sets, padded with their empty one."""
        empty, lengths = self._empty, np.diff(self._empty, prepend=-1) - 1
        runs: list[slice | np.ndarray] = [
            slice(last - n, last) for last, n in zip(empty, lengths, strict=True) if n > BLOCK_WIDTHS[-1]
        ]
        for narrower, width in pairwise(BLOCK_WIDTHS):
            if (own := (lengths > narrower) & (lengths <= width)).any():
                runs.append(np.minimum((empty - lengths)[own, None] + np.arange(width), empty[own, None]))
        return runs

    def _running_sum(self, by_set: np.ndarray, direction: int) -> np.ndarray:
        # One sum over all studies, less each study's start, would lose a small set in the rounding.
        sums = by_set.astype(float)
        sums[..., self._empty] = 0
        for own in self._runs:
            part = sums[..., own]
            part[..., ::direction].cumsum(axis=-1, out=part[..., ::direction])
            sums[..., own] = part
        sums[..., self._empty] = 0
        return sums


def _leaving(entry: np.ndarray, times: np.ndarray, parts: list[tuple[slice, slice]]) -> Members:
    sets = np.concatenate([own.start + np.searchsorted(-times[own], -entry[rows]) for rows, own in parts])
    late = np.flatnonzero(np.isfinite(times[sets]))
    late = late[np.argsort(sets[late], kind="stable")]
    return Members(late, sets[late], len(times))


def _lingering(
    rows: Times, own_set: np.ndarray, times: np.ndarray, parts: list[tuple[slice, slice]]
) -> Lingering:
    mass, set_factor = np.zeros(len(own_set)), np.zeros(len(times))
    tables = [LifeTable.of(rows.take(own)) for own, _ in parts]
    for table, (own, _) in zip(tables, parts, strict=True):
        if table.events.any():
            mass[own] = table.mass[table.place]
    with_event = np.flatnonzero(rows.event)
    set_factor[own_set[with_event]] = 1 / mass[with_event]
    # The set before a study's first is another study's empty one.
    lingering = np.flatnonzero(rows.competing & np.isfinite(times[own_set - 1]))
    members = Members(lingering, own_set[lingering] - 1, len(times))
    return Lingering(members, mass[lingering], set_factor, tables)
