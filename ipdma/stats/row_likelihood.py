"""Each participant's likelihood as a function of their own linear predictor, which imputation weighs by."""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self

import numpy as np

from ipdma.stats.endings import Endings
from ipdma.stats.likelihood import logistic_loss, logistic_skew
from ipdma.stats.matching import matched_endings
from ipdma.stats.partial import Partial
from ipdma.stats.risk_sets import RiskSets
from ipdma.stats.slices import study_slices
from ipdma.stats.times import Times

LARGEST_EXPONENT = 50.0


class RowLikelihood(Protocol):
    """Rows are sorted by study. An outcome may be NaN. Where `rows` is given, `lp` has its shape."""

    has_baselines: ClassVar[bool]
    """Whether `given` estimates each study's baseline, so that an intercept has nothing left to say."""

    @property
    def study(self) -> np.ndarray: ...

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        """The status, and any follow-up time."""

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

    The steps of H0 are estimated, or drawn from their gamma posterior. Averaged over those draws, the
    likelihood is the partial one, however small the study.
    """

    recorded: Times
    end: float
    """Follow-up is censored here, but a missing time is drawn from all of it."""
    study: np.ndarray
    sets: RiskSets
    rows: np.ndarray
    """Those with a whole outcome, in the order of the sets."""
    counts: np.ndarray
    baseline: np.ndarray
    """H0 over each row's time at risk, and 0 where the outcome is unknown."""
    has_baselines: ClassVar[bool] = True

    @classmethod
    def of(cls, recorded: Times, end: float, study: np.ndarray) -> Self:
        times, known = recorded.until(end), np.flatnonzero(recorded.is_known)
        sets, counts = RiskSets.of(times.take(known), study[known]), times.event * recorded.is_known
        return cls(recorded, end, study, sets, known[sets.order], counts, np.zeros(len(study)))

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        return self.recorded.status, self.recorded.time

    def effective_events(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.study, rows * self.counts)

    def given(self, lp: np.ndarray, rng: np.random.Generator | None = None) -> Self:
        local = Partial.at(self.sets, lp[self.rows].clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
        expected = local.exposure(local.steps * (rng.exponential(size=len(local.steps)) if rng else 1))
        # An event at a coarse time keeps its score, though it counts as 1 here.
        expected[self.sets.events.rows] += 1 - local.observed
        baseline = np.zeros(len(lp))
        baseline[self.rows] = expected.clip(0) / local.risk
        return replace(self, baseline=baseline)

    def derivatives(self, lp: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        expected = self.baseline[rows] * _bounded_exp(lp)
        return self.counts[rows] - expected, expected, expected

    def relative(self, lp: np.ndarray, rows: np.ndarray) -> np.ndarray:
        expected = self.baseline[rows] * _bounded_exp(lp)
        return np.exp(-expected) * np.where(self.counts[rows] == 1, np.e * expected, 1)

    def completing(self, recorded: Self, lp: np.ndarray, rng: np.random.Generator) -> Self:
        """Censoring follows the study's own pattern. A study with no whole outcome takes that of all."""
        own, time, status = self.recorded, recorded.recorded.time.copy(), recorded.recorded.status.copy()
        lacking, known = ~recorded.recorded.is_known, own.is_known
        has_competing = own.competing.any()
        for rows in study_slices(self.study, self.study[-1] + 1):
            gaps = rows.start + np.flatnonzero(lacking[rows])
            whole = rows.start + np.flatnonzero(known[rows])
            if len(gaps):
                others = whole if len(whole) else np.flatnonzero(known)
                donors, lacks = own.take(others), recorded.recorded.take(gaps)
                if has_competing:
                    drawn = matched_endings(donors, lp[others], lacks, lp[gaps], rng)
                else:
                    model = Endings.of(donors, _bounded_exp(lp[others]), rng)
                    drawn = model.draw(lacks.time, lacks.status, _bounded_exp(lp[gaps]), rng)
                time[gaps], status[gaps] = drawn
        return self.of(replace(own, time=time, status=status), self.end, self.study)


def _expit(lp: np.ndarray) -> np.ndarray:
    # Faster than scipy's.
    return 1 / (1 + _bounded_exp(-lp))


def _bounded_exp(lp: np.ndarray) -> np.ndarray:
    return np.exp(lp.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
