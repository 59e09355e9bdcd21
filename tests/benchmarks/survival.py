"""One study's Cox and Fine–Gray fits and concordance, against R, from ten thousand rows to a million."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ipdma.stats.time_to_event import CompetingRisks, TimeToEvent
from ipdma.stats.times import EVENT, Times
from tests.benchmarks.timing import R_SCRIPTS, Timing, seconds

HORIZON = 1.0


def measure(data: Path) -> list[Timing]:
    return [timing for n in (10_000, 100_000, 1_000_000) for timing in _measure_at(n)]


def participants(n):
    rng = np.random.default_rng(n)
    x = np.asfortranarray(np.column_stack([np.ones(n), rng.normal(size=(n, 5))]))
    lp = x @ [-1, 0.5, -0.4, 0.3, 0.2, 0]
    ends = np.array([rng.exponential(2, n), rng.exponential(np.exp(-lp)), rng.exponential(3, n)])
    return x, lp, Times(ends.min(axis=0), ends.argmin(axis=0) * 1.0)


def _measure_at(n: int) -> list[Timing]:
    x, lp, times = participants(n)
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder, "rows")
        np.vstack([times.time, times.status, lp, x[:, 1:].T]).tofile(rows)
        command = ["Rscript", R_SCRIPTS / "survival_speed.R", rows, str(HORIZON)]
        printed = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    tasks = {
        "cox": ("Cox fit with baseline hazard", lambda: TimeToEvent(times.of_cause(EVENT), HORIZON).fit(x)),
        "c": ("Harrell's and Uno's c", lambda: TimeToEvent(times.of_cause(EVENT), HORIZON).concordance(lp)),
        "fine_gray": ("Fine–Gray fit with standard errors", lambda: CompetingRisks(times, HORIZON).fit(x)),
    }
    ours = {key: np.median([seconds(work) for _ in range(5)]) for key, (_, work) in tasks.items()}
    return [
        Timing(f"{tasks[key][0]}, {n:,} rows", ours[key], f"R, {package}", float(theirs))
        for key, package, theirs in map(str.split, printed.splitlines())
    ]
