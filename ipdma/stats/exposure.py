"""How much of the baseline hazard up to the horizon each participant of a small study was exposed to.

A small study cannot show the course of its own hazard: the last steps of Breslow's estimate rest on a few
participants, and there are none before its first entry or after its last exit. So all studies share one
course, each times a level of its own, as in a frailty model. A study departs from that course, in each
quarter of the hazard, as far as its events show.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ipdma.stats.times import CENSORED, Times

CELLS = 256
ROUNDS = 8
PARTS = 4
# Late entry leaves a small study's first risk sets so small that its own weights would lower its risk.
LENT_AFTER_LATE_ENTRY = 30
# With this many events, a study's own course counts as much as the shared one. Below that it fades fast,
# since its noise would raise a tiny study's risk.
EVENTS_FOR_OWN_COURSE = 45
FRAILTY_PRECISIONS = np.geomspace(0.3, 300, 31)[:, None]


def exposures(times: Times, horizon: float, study: np.ndarray, n_studies: int, lp: np.ndarray) -> np.ndarray:
    """Each row's share of its study's H0(horizon). `times` are censored at the horizon."""
    if not times.event.any():
        return ((times.time - times.start) / (horizon - times.start)) * times.observed
    grid = _Grid.of(times, horizon, study, n_studies)
    risk, with_event = np.exp((lp - lp.mean()).clip(-100, 100)), np.flatnonzero(times.event)
    own_study, own_cell, own_risk = study[with_event], grid.exit[with_event], risk[with_event]
    events, throughout = grid.sum(grid.exit, 1.0, with_event), grid.at_risk(risk)
    totals, levels, spared = events.sum(axis=1), np.ones(n_studies), np.full(len(with_event), 0.5)
    for _ in range(ROUNDS):
        at_risk = throughout - grid.sum(grid.exit, own_risk * spared, with_event)
        course = events.sum(axis=0) / np.maximum(levels @ at_risk, 1e-200)
        expected = at_risk @ course
        # Whoever has the event in a cell is spared the rest of it: half, or more if the hazard is high.
        hazard = (levels[own_study] * course[own_cell] * own_risk).clip(1e-4, 50)
        spared = 1 - 1 / hazard + 1 / np.expm1(hazard)
        levels = _shrunk_levels(totals, expected)

    part = np.minimum(PARTS * (np.cumsum(course) - course / 2) / course.sum(), PARTS - 1).astype(int)
    in_part = part[:, None] == np.arange(PARTS)
    own_level = totals / np.maximum(expected, 1e-200)
    predicted = own_level[:, None] * (at_risk * course) @ in_part
    borrowed = EVENTS_FOR_OWN_COURSE**2 / PARTS / totals[:, None].clip(1)
    shares = course * ((events @ in_part + borrowed) / (predicted + borrowed))[:, part]
    shares /= shares.sum(axis=1, keepdims=True)
    exposed = grid.accumulated(shares)
    exposed[with_event] -= spared * shares[own_study, own_cell]
    return exposed.clip(0)


def dealt_out(exposed: np.ndarray, times: Times, study: np.ndarray, lp: np.ndarray) -> np.ndarray:
    """The same expected events in each study, shared by the participants' risks instead of their fates.

    The partial likelihood already says who had the event. Said again here, it would weaken the effects.
    """
    hazard = np.exp((lp - lp.mean()).clip(-100, 100))
    level = max(times.event.sum(), 1) / max(exposed @ hazard, 1e-200)
    risk = -np.expm1(-level * hazard) * times.observed
    scale = np.bincount(study, exposed * hazard) / np.bincount(study, risk).clip(1e-200)
    return risk / hazard * scale[study]


def _shrunk_levels(events: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Under the gamma frailty that fits best, with a mean of 1."""
    precision = FRAILTY_PRECISIONS
    likelihood = gammaln(events + precision) - gammaln(precision) + precision * np.log(precision)
    likelihood -= (events + precision) * np.log(expected + precision)
    best = precision[likelihood.sum(axis=1).argmax()]
    levels = (events + best) / (expected + best)
    return levels / levels.mean()


@dataclass(frozen=True, eq=False)
class _Grid:
    """Studies by cells of time. A row is at risk after the cell `before`, up to the cell `exit`."""

    times: Times
    study: np.ndarray
    n_studies: int
    before: np.ndarray
    exit: np.ndarray

    @classmethod
    def of(cls, times: Times, horizon: float, study: np.ndarray, n_studies: int) -> "_Grid":
        def cell(time: np.ndarray) -> np.ndarray:
            """0 before the start, and 1 at it."""
            elapsed = (time - times.start) / (horizon - times.start)
            return np.ceil(1 + CELLS * elapsed - 1e-9).clip(0).astype(np.intp)

        last = cell(times.time)
        if times.entry is None:
            return cls(times, study, n_studies, 0 * last, last)
        return cls(times, study, n_studies, np.minimum(cell(times.entry), last - times.observed), last)

    def sum(
        self, cell: np.ndarray, values: np.ndarray | float, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """`values` are those of `rows`."""
        place = self.study[rows] * (CELLS + 2) + cell[rows]
        sums = np.bincount(place, values * np.ones(len(place)), self.n_studies * (CELLS + 2))
        return sums.reshape(self.n_studies, -1)

    def at_risk(self, risk: np.ndarray) -> np.ndarray:
        sums = self._followed(risk)
        competing = self.times.competing
        if competing.any():
            seen = self._still_seen()
            sums += seen * _before(self.sum(self.exit, risk[competing], competing) / seen)
        return sums

    def accumulated(self, by_cell: np.ndarray) -> np.ndarray:
        running, competing = np.cumsum(by_cell, axis=1), self.times.competing
        sums = running[self.study, self.exit] - running[self.study, self.before]
        if competing.any():
            seen = self._still_seen()
            later = _before((seen * by_cell)[:, ::-1])[:, ::-1] / seen
            sums[competing] += later[self.study[competing], self.exit[competing]]
        return sums

    def _followed(self, values: np.ndarray | float) -> np.ndarray:
        return _before(self.sum(self.before, values) - self.sum(self.exit, values)).clip(0)

    def _still_seen(self) -> np.ndarray:
        """The chance of being under observation, up to a factor. All studies lend each some participants."""
        lent = 1 if self.times.entry is None else LENT_AFTER_LATE_ENTRY
        censored = self.times.status == CENSORED
        left = self._followed(1.0) - self.sum(self.exit, 1.0, ~censored)
        change = self.sum(self.before, 1.0) - self.sum(self.exit, 1.0, censored)
        usual = change.sum(axis=0) / left.sum(axis=0).clip(1)
        return np.exp(
            _before(np.log((1 + (change + lent * usual) / (left + lent)).clip(1e-6))).clip(-200, 200)
        )


def _before(values: np.ndarray) -> np.ndarray:
    """The sum over earlier cells."""
    sums = np.zeros(values.shape)
    np.cumsum(values[:, :-1], axis=1, out=sums[:, 1:])
    return sums
