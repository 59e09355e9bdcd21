"""Times to event: rows that tests/r/timed_rows.R builds too, what R says of them, and simulated ones."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import ipdma
from ipdma.analysis.performance import Validated, assess
from ipdma.data.published import published_models
from ipdma.stats.time_to_event import CompetingRisks, TimeToEvent
from ipdma.stats.times import CENSORED, COMPETING, EVENT, Times

HORIZON = 40
TRUTH = np.array([-1.2, 0.6, -0.5])


@dataclass(frozen=True)
class Rows:
    number: np.ndarray
    x: np.ndarray
    times: Times

    @property
    def lp(self):
        return self.x @ [-1.2, 0.2, 0.3]

    def cox(self, horizon=HORIZON, end=np.inf):
        return TimeToEvent(self.times.of_cause(EVENT), horizon, end)

    def fine_gray(self, horizon=HORIZON, end=np.inf):
        return CompetingRisks(self.times, horizon, end)


def timed_rows(tied, late, n=400):
    i = np.arange(1, n + 1)
    a, b = i * 37 % 11 - 3, i * 7 % 3 == 0
    time = (i * 53 % (n + 1) + 1 / (i + 1)) * 100 / n * np.exp(-0.15 * a - 0.5 * b)
    entry = time * (i * 29 % 17) / 19
    if tied:
        time, entry = np.floor(2 * time) / 2, np.floor(2 * entry) / 2
    entry[(i % 7 < 3) | (entry >= time)] = -np.inf
    kind = i * 13 % 19 + 2 * b - (a > 2)
    status = np.select([kind < 9, kind < 14], [EVENT, COMPETING], CENSORED)
    return Rows(i, np.column_stack([np.ones(n), a, b]), Times(time, status, entry if late else None))


CASES = {
    "untied": timed_rows(tied=False, late=False),
    "tied": timed_rows(tied=True, late=False),
    "untied_late": timed_rows(tied=False, late=True),
    "tied_late": timed_rows(tied=True, late=True),
}


def from_r(path):
    """The values that the script of the same name in tests/r wrote. A single number is not in an array."""
    values = json.loads((Path(__file__).parent / path).read_text())
    return {name: np.squeeze(numbers)[()] for name, numbers in values.items()}


def simulated(rng, n, competing=False, late=False, end=3.0, visits=None):
    """x and times, with a risk by time 1 of 1 − exp(−exp(x · TRUTH)). Late entry loses some of the n.

    With `visits` in each unit of time, participants are seen, and enter and leave, at those alone.
    """
    x = np.column_stack([np.ones(n), rng.normal(1, 1, n), rng.random(n) < 0.4])
    time, status = rng.exponential(np.exp(-x @ TRUTH)), np.full(n, EVENT)
    if competing:
        # The subdistribution hazard stops at 1.2. Whoever is spared has the other event, sooner if x is high.
        status[time > 1.2] = COMPETING
        time = np.where(status == EVENT, time, rng.exponential(1.5 * np.exp(-0.3 * x[:, 1])))
    censoring = np.minimum(rng.exponential(1.5, n), end)
    entry = np.where(rng.random(n) < 0.6, rng.uniform(0, 0.9, n), -np.inf) if late else None
    if visits:
        time, censoring = np.ceil(time * visits) / visits, np.ceil(censoring * visits) / visits
        entry = np.ceil(entry * visits - 0.5) / visits if late else None
    times = Times(np.minimum(time, censoring), np.where(time <= censoring, status, CENSORED), entry)
    return x[times.observed], times.take(times.observed)


def jackknife(statistic, n):
    """The standard error of `statistic`, which takes a mask of rows."""
    left_out = np.array([statistic(rows) for rows in ~np.eye(n, dtype=bool)])
    return left_out.std(axis=0) * np.sqrt(n - 1)


def assessed(data, model, **settings):
    """The cohort, and a published model's validation in it."""
    cohort = ipdma.read_cohort(data, workflow="validate", models={"model": model}, **settings)
    (scorer,) = published_models(cohort, cohort.settings.models, cohort.settings.declared_columns())
    return cohort, Validated("model", scorer, cohort.analysed, assess(cohort, scorer, brier=True))
