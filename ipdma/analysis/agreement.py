"""Do the studies' own models give the same patient the same risk?"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from ipdma.analysis.effects import PooledCoefficients, StudyFits
from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.stats.fit import Fit
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.sample import Sample

MOST_STUDIES = 15
BINS = 25
ROWS_AT_ONCE = 50_000


@dataclass(frozen=True, repr=False)
class Agreement(Result):
    table: pd.DataFrame
    """For each pair: first, second, correlation, mean_difference (absolute, in risk)."""
    studies: tuple[str, ...]
    counts: np.ndarray
    """Pairs by bins of the first's risk by bins of the second's."""
    highest_risk: float
    """The upper edge of the last bin, which also holds all beyond it."""
    completed: tuple[str, ...]
    """Studies whose own model borrows a pooled coefficient."""
    n_compared: int
    n_studies: int
    summary: pd.DataFrame
    """The `median`, `min` and `max` of the table's numbers, over all the pairs."""
    furthest: tuple[str, str]


def compare_predictions(
    cohort: Cohort, fits: StudyFits, pooled: PooledCoefficients, same_baseline: bool = False
) -> Agreement | None:
    """Apply each study's model to the participants of all studies. None without two such models.

    With `same_baseline`, the intercepts are moved to give one mean risk, so that only the effects differ.
    """
    roster, mean = fits.roster, np.nan_to_num(pooled.table["estimate"].to_numpy())
    # A model that is mostly borrowed would only show the pooled one again.
    has_model = np.array([fit.information()[0, 0] > 0 and fit.estimable.mean() >= 0.5 for fit in fits.fits])
    chosen = np.flatnonzero(roster.largest(MOST_STUDIES, among=has_model & (roster.rarer >= FEW_EVENTS)))
    if len(chosen) < 2:
        return None
    coefficients = np.array([_completed(fits.fits[at], mean) for at in chosen])
    if same_baseline:
        coefficients[:, 0] += _shifts_to_one_mean_risk(cohort.sample(0), coefficients)

    k, pairs = len(chosen), list(combinations(range(len(chosen)), 2))
    counts, distance = np.zeros((len(pairs), BINS, BINS)), np.zeros(len(pairs))
    moments, top = np.zeros((k + 1, k + 1)), 0.0
    for sample in cohort.samples():
        link = sample.outcome.link
        if not top:
            high = link.natural(np.quantile(sample.x @ coefficients.mean(axis=0), 0.99))
            top = next((edge for edge in (0.02, 0.05, 0.1, 0.2, 0.5) if edge > 1.2 * high), 1.0)
        for start in range(0, len(sample.x), ROWS_AT_ONCE):
            risk = link.natural(coefficients @ sample.x[start : start + ROWS_AT_ONCE].T)
            with_ones = np.vstack([np.ones(risk.shape[1]), risk])
            moments += with_ones @ with_ones.T
            bins = np.minimum(risk / top * BINS, BINS - 1).astype(np.intp)
            for at, (first, second) in enumerate(pairs):
                cells = np.bincount(bins[first] * BINS + bins[second], minlength=BINS * BINS)
                counts[at] += cells.reshape(BINS, BINS)
                distance[at] += np.abs(risk[first] - risk[second]).sum()

    total = moments[0, 0]
    covariance = moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / total
    spread = np.sqrt(np.where(np.diag(covariance) > 1e-12 * total, np.diag(covariance), np.nan))
    studies = tuple(roster.studies[at] for at in chosen)
    table = pd.DataFrame(
        [(studies[a], studies[b], covariance[a, b] / spread[a] / spread[b]) for a, b in pairs],
        columns=["first", "second", "correlation"],
    ).assign(mean_difference=distance / total)
    counts /= cohort.n_imputations
    completed = tuple(roster.studies[at] for at in chosen if not fits.fits[at].estimable.all())
    summary = table[["correlation", "mean_difference"]].agg(["median", "min", "max"])
    furthest = tuple(table.loc[table["mean_difference"].idxmax(), ["first", "second"]])
    return Agreement(table, studies, counts, top, completed, k, len(roster.studies), summary, furthest)


def _shifts_to_one_mean_risk(sample: Sample, coefficients: np.ndarray) -> list[float]:
    def mean_risk(shift: float, lp: np.ndarray) -> float:
        return sample.outcome.link.natural(lp + shift).mean()

    target = np.mean([mean_risk(0, sample.x @ own) for own in coefficients])
    lps = [sample.x @ own for own in coefficients]
    return [
        brentq(
            lambda shift, lp: mean_risk(shift, lp) - target, -50 - lp.max(), 50 - lp.min(), (lp,), xtol=1e-4
        )
        for lp in lps
    ]


def _completed(fit: Fit, pooled: np.ndarray) -> np.ndarray:
    """Of the coefficients that fit the study equally well, those with effects nearest the pooled ones."""
    move, *_ = np.linalg.lstsq(fit.null[1:], (pooled - fit.coefficients)[1:])
    return fit.coefficients + fit.null @ move
