"""One measure's estimates over studies, and how much their pooled value rests on single or small ones."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ipdma.analysis.performance import POOLED_COLUMNS
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN
from ipdma.errors import FitError
from ipdma.stats.likelihood import PoissonLikelihood
from ipdma.stats.meta import Pooled, is_poolable, pool
from ipdma.stats.meta_tests import MIN_FOR_ASYMMETRY, Asymmetry, funnel_asymmetry, implied_size
from ipdma.stats.mixed import fit_mixed
from ipdma.stats.papers import PooledPapers, count_papers, paper_averages, pool_papers
from ipdma.stats.performance import MixedEstimate, pool_mixed_estimates
from ipdma.stats.scales import Scale
from ipdma.stats.three_level_counts import working_estimates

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
    model: str = ""
    ideal: float | None = None
    """The natural value of perfect calibration, around which a funnel plot draws its contours."""
    classical_intervals: bool = False
    papers: np.ndarray | None = None
    """Each study's paper, in a review where some share one. Otherwise the studies are independent."""
    counts: np.ndarray | None = None
    """Observed and expected events, where so many studies have few that these are pooled instead."""

    @property
    def title(self) -> str:
        return f"{self.model}: {self.label}" if self.model else self.label[0].upper() + self.label[1:]

    @property
    def usable(self) -> np.ndarray:
        return is_poolable(self.values, self.ses)

    @property
    def unit(self) -> str:
        """The noun for what is independent."""
        return "study" if self.papers is None else "paper"

    @property
    def units(self) -> str:
        """Its plural."""
        return "studies" if self.papers is None else "papers"

    def papers_of(self, kept: np.ndarray) -> np.ndarray | None:
        """The papers of the studies in a mask."""
        return None if self.papers is None else self.papers[kept]

    def n_units(self, kept: np.ndarray) -> int:
        """How many of the studies in a mask are independent."""
        return int(kept.sum()) if self.papers is None else count_papers(self.papers[kept])

    def averaged(self) -> "Estimates":
        """With each paper as one study, as precise as if all its rows had the same participants."""
        if self.papers is None:
            return self
        values, ses = paper_averages(self.values, self.ses, self.papers)
        names = np.unique(self.papers)
        return replace(self, studies=names, values=values, ses=ses, size=None, papers=None, counts=None)

    def counting_rows(self, pooled: Pooled) -> Pooled:
        """A result for the `averaged` papers, with the number of rows behind it."""
        return pooled if self.papers is None else PooledPapers.of(pooled, int(self.usable.sum()))

    def pool(self, level: float, kept: np.ndarray | None = None) -> Pooled:
        kept = np.ones(len(self.values), bool) if kept is None else kept
        values, ses = self.values[kept], self.ses[kept]
        if self.counts is not None:
            observed, expected = np.where(kept & self.usable, self.counts, np.nan)
            if np.isfinite((pooled := pool_counts(self, observed, expected, level)).estimate):
                return pooled
        if self.papers is None:
            return pool(values, ses, level, classical=self.classical_intervals)
        return pool_papers(values, ses, self.papers[kept], level, self.classical_intervals)

    def common_effect(self, level: float) -> Pooled:
        """Inverse-variance pooling that assumes no heterogeneity, and so says nothing about it."""
        independent = self.averaged()
        pooled = pool(independent.values, independent.ses, level, fixed_effect=True)
        return self.counting_rows(replace(pooled, tau=np.nan, i2=np.nan, pi_lower=np.nan, pi_upper=np.nan))

    def row(self, pooled: Pooled) -> dict[str, str | float]:
        """A tidy row on the natural scale."""
        natural = pooled.natural(self.scale)
        status = SHOWN if np.isfinite(pooled.estimate) else NOT_ESTIMABLE
        numbers = {name: getattr(natural, name) for name in POOLED_COLUMNS}
        row = {
            "model": self.model,
            "measure": self.measure,
            "studies": pooled.n_studies,
            **numbers,
            "status": status,
        }
        if isinstance(pooled, PooledPapers):
            row |= {"studies": pooled.n_rows, "papers": pooled.n_studies}
            row |= {"tau_between": pooled.tau_between, "tau_within": pooled.tau_within}
        return row

    def without_studies(self) -> "Estimates":
        """The names alone, for results that a report may read."""
        nothing = np.empty(0)
        papers = None if self.papers is None else nothing
        return replace(
            self,
            studies=nothing,
            values=nothing,
            ses=nothing,
            size=None,
            papers=papers,
            counts=None,
        )


def pool_counts(of: Estimates, observed: np.ndarray, expected: np.ndarray, level: float) -> Pooled:
    """ln O:E by a Poisson mixed model, with the papers and the kind of interval that `of` has.

    With few events a study's standard error follows its estimate, which biases inverse-variance weights;
    this needs neither those nor a correction for zeros.
    """
    known = np.isfinite(observed) & (expected > 0)
    observed, expected, papers = observed[known], expected[known], of.papers_of(known)
    pooled = Pooled(of.n_units(known))
    if pooled.n_studies > 1 and observed.any():
        with suppress(FitError):
            if papers is not None and pooled.n_studies < len(papers):
                values, ses = working_estimates(observed, expected, papers)
                return replace(pool_papers(values, ses, papers, level, of.classical_intervals), i2=np.nan)
            likelihood = PoissonLikelihood(observed, expected)
            estimate = MixedEstimate.of(likelihood, fit_mixed(likelihood, 1))
            pooled = pool_mixed_estimates([estimate], level, of.classical_intervals)
    return pooled if papers is None else PooledPapers.of(pooled, len(papers))


@dataclass(frozen=True)
class Influence:
    of: Estimates
    level: float
    overall: Pooled
    """On the natural scale."""
    table: pd.DataFrame
    """The pooled result without each `study` or paper, largest change first. It is empty below three."""


def leave_one_out(estimates: Estimates, level: float = 0.95) -> Influence:
    overall = estimates.pool(level).natural(estimates.scale)
    names = estimates.studies if estimates.papers is None else estimates.papers
    units = np.arange(len(names)) if estimates.papers is None else pd.factorize(names)[0]
    rows = []
    for unit in np.unique(units[estimates.usable]) if overall.n_studies >= 3 else ():
        own = units == unit
        row = estimates.row(estimates.pool(level, ~own))
        rows.append(row | {"study": names[own][0]})
    columns = list(estimates.row(overall))
    table = pd.DataFrame(rows, columns=[*columns[:2], "study", *columns[2:]])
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
    n_tested_units: int


def funnel(estimates: Estimates, level: float = 0.95) -> Funnel:
    """The test rests on the studies' sizes or, if most lack one, on those that their errors imply."""
    usable, size = estimates.usable, estimates.size
    sized = usable & (size > 0) if size is not None else np.zeros_like(usable)
    if size is not None and estimates.n_units(sized) >= MIN_FOR_ASYMMETRY and 2 * sized.sum() >= usable.sum():
        tested, size = sized, size[sized]
    else:
        tested, size = (
            usable,
            implied_size(estimates.measure, estimates.values[usable], estimates.ses[usable]),
        )
    values, ses, papers = estimates.values[tested], estimates.ses[tested], estimates.papers_of(tested)
    points = pd.DataFrame({"study": estimates.studies, "value": estimates.values, "se": estimates.ses})
    return Funnel(
        of=estimates.without_studies(),
        centre=estimates.pool(level).estimate,
        points=points[usable],
        n_studies=int(usable.sum()),
        test=funnel_asymmetry(values, ses, size, level, papers),
        n_tested_units=estimates.n_units(tested),
    )
