"""Each participant's likelihood as a function of their own linear predictor, which imputation weighs by."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from ipdma.stats.endings import Endings
from ipdma.stats.likelihood import logistic_loss, logistic_skew
from ipdma.stats.risk_sets import RiskSets
from ipdma.stats.slices import study_slices

LARGEST_EXPONENT = 50.0


class RowLikelihood(Protocol):
    """Rows are sorted by study. An outcome may be NaN. Where `rows` is given, `lp` has its shape."""

    has_baselines: ClassVar[bool]
    """Whether `given` estimates each study's baseline, so that an intercept has nothing left to say."""

    @property
    def study(self) -> np.ndarray: ...

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        """The event indicator, and any follow-up time."""

    def effective_events(self, rows: np.ndarray) -> np.ndarray:
        """For each study, the count among these rows that limits how many effects they can estimate."""

    def given(self, lp: np.ndarray, rng: np.random.Generator | None = None) -> Self:
        """With the baselines that go with every row's `lp`: their estimates or, with `rng`, a draw."""

    def derivatives(self, lp: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the log-likelihood of known outcomes: the first, and minus the second and third."""

    def relative(self, lp: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The likelihood as a share of the highest that any `lp` gives. 1 for an unknown outcome."""

    def completing(self, recorded: Self, lp: np.ndarray, rng: np.random.Generator) -> Self:
        """The outcomes of `recorded`, with what they lack drawn from this model at every row's `lp`."""


@dataclass(frozen=True, eq=False)
class Bernoulli:
    event: np.ndarray
    study: np.ndarray
    has_baselines: ClassVar[bool] = False

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        return (self.event,)

    def effective_events(self, rows: np.ndarray) -> np.ndarray:
        return np.minimum(*(np.bincount(self.study, rows & (self.event == value)) for value in (0, 1)))

    def given(self, lp: np.ndarray, rng: np.random.Generator | None = None) -> Self:
        return self

    def derivatives(self, lp: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        _, risk, weight = logistic_loss(lp)
        return (self.event[rows] == 1) - risk, weight, logistic_skew(risk, weight)

    def relative(self, lp: np.ndarray, rows: np.ndarray) -> np.ndarray:
        event = self.event[rows]
        return np.where(np.isnan(event), 1, _expit(lp * (2 * event - 1)))

    def completing(self, recorded: Self, lp: np.ndarray, rng: np.random.Generator) -> Self:
        drawn = rng.random(len(lp)) < _expit(lp)
        return replace(self, event=np.where(np.isnan(recorded.event), drawn, recorded.event))


@dataclass(frozen=True, eq=False)
class ProportionalHazards:
    """Given its study's baseline, a row is a Poisson count of 1 or 0 with the mean H0(time) exp(lp).

    The steps of H0 are Breslow's, or drawn from their gamma posterior. Averaged over those draws, the
    likelihood is Cox's partial one, however small the study.
    """

    time: np.ndarray
    event: np.ndarray
    study: np.ndarray
    sets: RiskSets
    baseline: np.ndarray
    """H0 at each row's time, and 0 where the outcome is unknown."""
    has_baselines: ClassVar[bool] = True

    @classmethod
    def of(cls, time: np.ndarray, event: np.ndarray, study: np.ndarray) -> Self:
        known = np.flatnonzero(~np.isnan(time + event))
        sets = RiskSets.of(time[known], event[known], study[known])
        return cls(time, event, study, replace(sets, rows=known[sets.rows]), np.zeros(len(time)))

    @cached_property
    def _counts(self) -> np.ndarray:
        return ((self.event == 1) & ~np.isnan(self.time)).astype(float)

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        return self.event, self.time

    def effective_events(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.study, rows * self._counts)

    def given(self, lp: np.ndarray, rng: np.random.Generator | None = None) -> Self:
        sets, baseline = self.sets, np.zeros(len(lp))
        events = sets.among_joining(sets.event)
        steps = (rng.gamma(events) if rng else events) / sets.total(_bounded_exp(lp[sets.rows]))
        baseline[sets.rows] = sets.accumulated(steps)
        return replace(self, baseline=baseline)

    def derivatives(self, lp: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        expected = self.baseline[rows] * _bounded_exp(lp)
        return self._counts[rows] - expected, expected, expected

    def relative(self, lp: np.ndarray, rows: np.ndarray) -> np.ndarray:
        expected = self.baseline[rows] * _bounded_exp(lp)
        return np.exp(-expected) * np.where(self._counts[rows] == 1, np.e * expected, 1)

    def completing(self, recorded: Self, lp: np.ndarray, rng: np.random.Generator) -> Self:
        """Censoring follows the study's own pattern. A study with no whole outcome takes that of all."""
        time, event = recorded.time.copy(), recorded.event.copy()
        lacking, known = np.isnan(time + event), ~np.isnan(self.time + self.event)
        for rows in study_slices(self.study, self.study[-1] + 1):
            gaps = rows.start + np.flatnonzero(lacking[rows])
            own = rows.start + np.flatnonzero(known[rows])
            if len(gaps):
                others = own if len(own) else np.flatnonzero(known)
                model = Endings.of(self.time[others], self.event[others], _bounded_exp(lp[others]), rng)
                time[gaps], event[gaps] = model.draw(time[gaps], event[gaps], _bounded_exp(lp[gaps]), rng)
        return self.of(time, event, self.study)


def _expit(lp: np.ndarray) -> np.ndarray:
    # Faster than scipy's.
    return 1 / (1 + _bounded_exp(-lp))


def _bounded_exp(lp: np.ndarray) -> np.ndarray:
    return np.exp(lp.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
