"""One measure's estimates over studies, and how much their pooled value rests on single or small ones."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ipdma.analysis.performance import POOLED_COLUMNS
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE, SHOWN
from ipdma.stats.meta import Pooled, is_poolable, pool
from ipdma.stats.meta_tests import MIN_FOR_ASYMMETRY, Asymmetry, funnel_asymmetry
from ipdma.stats.scales import Scale

# As they read within a sentence.
LABELS = {
    "c": "c statistic",
    "oe": "O:E ratio",
    "slope": "calibration slope",
    "citl": "calibration-in-the-large",
}


@dataclass(frozen=True, eq=False)
class Estimates:
    """`values` and `ses` are on `scale`, with NaN where a study has none."""

    measure: str
    label: str
    """As it reads within a sentence, such as "c statistic" or "O:E ratio"."""
    scale: Scale
    studies: np.ndarray
    values: np.ndarray
    ses: np.ndarray
    size: np.ndarray | None = None
    """Proportional to a study's precision, yet not computed from its estimate: see `effective_size`."""
    hidden: np.ndarray | None = None
    """Studies that count in what is pooled, but show nothing of their own."""
    model: str = ""
    ideal: float | None = None
    """The natural value of perfect calibration, around which a funnel plot draws its contours."""
    classical_intervals: bool = False

    @property
    def title(self) -> str:
        return f"{self.model}: {self.label}" if self.model else self.label[0].upper() + self.label[1:]

    @property
    def usable(self) -> np.ndarray:
        return is_poolable(self.values, self.ses)

    @property
    def shown(self) -> np.ndarray:
        return self.usable if self.hidden is None else self.usable & ~self.hidden

    def pool(self, level: float, kept: np.ndarray | None = None) -> Pooled:
        kept = np.ones(len(self.values), bool) if kept is None else kept
        return pool(self.values[kept], self.ses[kept], level, classical=self.classical_intervals)

    def common_effect(self, level: float) -> Pooled:
        """Inverse-variance pooling that assumes no heterogeneity, and so says nothing about it."""
        pooled = pool(self.values, self.ses, level, fixed_effect=True)
        return replace(pooled, tau=np.nan, i2=np.nan, pi_lower=np.nan, pi_upper=np.nan)

    def row(self, pooled: Pooled, withheld: bool = False) -> dict[str, str | float]:
        """A tidy row on the natural scale."""
        natural = (Pooled(pooled.n_studies) if withheld else pooled).natural(self.scale)
        status = HIDDEN if withheld else SHOWN if np.isfinite(pooled.estimate) else NOT_ESTIMABLE
        numbers = {name: getattr(natural, name) for name in POOLED_COLUMNS}
        return {
            "model": self.model,
            "measure": self.measure,
            "studies": pooled.n_studies,
            **numbers,
            "status": status,
        }

    def without_studies(self) -> "Estimates":
        """The names alone, for results that a report may read."""
        nothing = np.empty(0)
        return replace(self, studies=nothing, values=nothing, ses=nothing, size=None, hidden=None)


@dataclass(frozen=True)
class Influence:
    of: Estimates
    level: float
    overall: Pooled
    """On the natural scale."""
    table: pd.DataFrame
    """The pooled result without each `study`, largest change first. It is empty below three studies."""


def leave_one_out(estimates: Estimates, level: float = 0.95) -> Influence:
    overall, positions = estimates.pool(level).natural(estimates.scale), np.arange(len(estimates.values))
    shown = estimates.shown
    rows = [
        {
            "study": estimates.studies[at],
            **estimates.row(estimates.pool(level, positions != at), not shown[at]),
        }
        for at in (positions[estimates.usable] if overall.n_studies >= 3 else ())
    ]
    table = pd.DataFrame(rows, columns=["model", "measure", "study", "studies", *POOLED_COLUMNS, "status"])
    table.insert(5, "change", table["estimate"] - overall.estimate)
    table = table.sort_values("change", key=abs, ascending=False, kind="stable", ignore_index=True)
    return Influence(estimates.without_studies(), level, overall, table)


@dataclass(frozen=True)
class Funnel:
    of: Estimates
    centre: float
    """The pooled estimate, on the pooling scale."""
    points: pd.DataFrame
    """`study`, and its `value` and `se` on the pooling scale."""
    n_studies: int
    test: Asymmetry | None
    """None with too few studies, or if they are all of one size."""


def funnel(estimates: Estimates, level: float = 0.95) -> Funnel:
    """The test rests on the studies' sizes unless most of them lack one."""
    usable, size = estimates.usable, estimates.size
    sized = usable & (size > 0) if size is not None else np.zeros_like(usable)
    if size is not None and sized.sum() >= max(MIN_FOR_ASYMMETRY, usable.sum() / 2):
        test = funnel_asymmetry(estimates.values[sized], estimates.ses[sized], size[sized], level)
    else:
        test = funnel_asymmetry(estimates.values[usable], estimates.ses[usable], None, level)
    points = pd.DataFrame({"study": estimates.studies, "value": estimates.values, "se": estimates.ses})
    centre = estimates.pool(level).estimate
    return Funnel(estimates.without_studies(), centre, points[estimates.shown], int(usable.sum()), test)
