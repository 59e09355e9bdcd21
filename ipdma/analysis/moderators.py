"""Whether study characteristics explain the heterogeneity of a measure: subgroups and meta-regression."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.estimates import Estimates
from ipdma.stats.meta import MetaRegression
from ipdma.stats.meta_tests import combination
from ipdma.stats.papers import regress, row_weights, sandwich_of

# Studies or papers beyond the number of coefficients, without which the residual τ is anyone's guess.
SPARE_STUDIES = 2


@dataclass(frozen=True)
class Moderator:
    """One characteristic against one measure. Without enough studies or variation, `fit` is None."""

    of: Estimates
    level: float
    characteristic: str
    n_studies: int
    n_units: int
    """Those that are independent: the papers, where some studies share one."""
    n_lacking: int
    """Studies with an estimate but no value of the characteristic."""
    fit: MetaRegression | None
    tau_before: float
    shares: dict[str, np.ndarray]
    """Where some studies share a paper, each paper's share of each coefficient's variance."""

    @property
    def p_value(self) -> float:
        return self.fit.p_value if self.fit else np.nan

    @property
    def explained(self) -> float:
        """The share of the between-study variance."""
        return max(1 - (self.fit.tau / self.tau_before) ** 2, 0) if self.fit and self.tau_before else np.nan


@dataclass(frozen=True)
class Subgroups(Moderator):
    table: pd.DataFrame
    """Each `group` pooled alone."""


@dataclass(frozen=True)
class Trend(Moderator):
    """`fit` is on the standardised characteristic."""

    mean: float
    sd: float
    points: pd.DataFrame
    """`study`, `x`, the natural `estimate`, and its `weight` in the regression."""

    def slope(self) -> tuple[float, ...]:
        """Per SD, on the pooling scale, with its limits."""
        return (
            tuple(map(float, combination(self.fit, np.eye(2)[1], self.level))) if self.fit else (np.nan,) * 3
        )

    def at(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        """The fitted measure and its limits, on the natural scale."""
        if not self.fit:
            return (np.full(len(x), np.nan),) * 3
        design = np.column_stack([np.ones(len(x)), (x - self.mean) / self.sd])
        return tuple(map(self.of.scale.natural, combination(self.fit, design, self.level)))


def moderators(estimates: Estimates, characteristics: pd.DataFrame, level: float = 0.95) -> list[Moderator]:
    """One at a time. A row for each study; a column's name is its label, and numbers are continuous."""
    return [
        (trend if column.dtype.kind in "fiu" else subgroups)(estimates, column, level)
        for _, column in characteristics.items()
    ]


def subgroups(estimates: Estimates, column: pd.Series, level: float = 0.95) -> Subgroups:
    groups = pd.Categorical(column)
    used = estimates.usable & (groups.codes >= 0)
    present = np.unique(groups.codes[used])
    rows = []
    for code in present:
        members = groups.codes == code
        pooled = estimates.pool(level, members)
        names = {"characteristic": str(column.name), "group": str(groups.categories[code])}
        rows.append(names | estimates.row(pooled))
    found = _regress(estimates, level, str(column.name), used, groups.codes[used, None] == present[1:])
    return Subgroups(**vars(found), table=pd.DataFrame(rows))


def trend(estimates: Estimates, column: pd.Series, level: float = 0.95, over_all: bool = False) -> Trend:
    """Standardised over the studies in the regression or, with `over_all`, also those without an estimate."""
    x = column.to_numpy(float, na_value=np.nan)
    used = estimates.usable & np.isfinite(x)
    varies = len(np.unique(x[used])) > 1
    known = x[np.isfinite(x) if over_all else used]
    mean, sd = (float(known.mean()), float(known.std(ddof=1))) if varies else (np.nan, np.nan)
    terms = (x[used, None] - mean) / sd if varies else np.empty((used.sum(), 0))
    found = _regress(estimates, level, str(column.name), used, terms)
    weights = 1 / (estimates.ses[used] ** 2 + (found.fit.tau**2 if found.fit else 0))
    if found.fit and estimates.papers is not None:
        weights = row_weights(found.fit, estimates.ses[used], estimates.papers[used])
    points = pd.DataFrame(
        {
            "study": estimates.studies[used],
            "x": x[used],
            "estimate": estimates.scale.natural(estimates.values[used]),
            "weight": weights,
        }
    )
    return Trend(**vars(found), mean=mean, sd=sd, points=points)


def _regress(estimates: Estimates, level: float, name: str, used: np.ndarray, terms: np.ndarray) -> Moderator:
    (k, p), n_units = terms.shape, estimates.n_units(used)
    fit, tau_before, shares = None, np.nan, {}
    if p > 0 and n_units >= p + 1 + SPARE_STUDIES:
        values, ses, papers = estimates.values[used], estimates.ses[used], estimates.papers_of(used)
        design = np.column_stack([np.ones(k), terms])
        fit, tau_before = (
            regress(values, ses, design, papers),
            regress(values, ses, np.ones((k, 1)), papers).tau,
        )
        if papers is not None:
            by_paper = sandwich_of(fit, values, ses, design, papers).shares()
            shares = dict(zip(np.unique(papers), by_paper, strict=True))
    return Moderator(
        of=estimates.without_studies(),
        level=level,
        characteristic=name,
        n_studies=k,
        n_units=n_units,
        n_lacking=int((estimates.usable & ~used).sum()),
        fit=fit,
        tau_before=tau_before,
        shares=shares,
    )
