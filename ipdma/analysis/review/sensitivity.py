"""What a review's pooled performance depends on: study characteristics, and the reviewer's own choices."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from ipdma.analysis.estimates import Estimates
from ipdma.analysis.moderators import Moderator, moderators
from ipdma.analysis.review.performance import POOLED, Review, is_repeat
from ipdma.errors import FitError
from ipdma.stats.likelihood import PoissonLikelihood
from ipdma.stats.meta import Pooled
from ipdma.stats.mixed import fit_mixed
from ipdma.stats.papers import PooledPapers, pool_papers
from ipdma.stats.performance import FEW_EVENTS, MixedEstimate, pool_mixed_estimates
from ipdma.stats.restore import FROM_COUNTS
from ipdma.stats.three_level_counts import working_estimates

MAIN, COMMON_EFFECT, POISSON = "Main analysis", "Common effect", "Poisson mixed model"
LOW_BIAS, REPORTED_PRECISION = "Low risk of bias only", "Reported precision only"
AVERAGED, WITHOUT_REPEATS = "One average for each paper", "Repeated results counted once"


def examine_characteristics(review: Review, columns: tuple[str, ...]) -> list[Moderator]:
    characteristics = review.validations.labelled(columns)
    return [
        result
        for estimates, rows in review.parts()
        for result in moderators(estimates, characteristics.loc[rows.index], review.level)
    ]


def pool_in_other_ways(review: Review) -> pd.DataFrame:
    """The main result of each model and measure, then each `analysis` that differs from it."""
    records, level = [], review.level
    for estimates, rows in review.parts():
        usable = estimates.usable
        if usable.sum() < 2:
            continue
        ways = {
            MAIN: estimates.pool(level),
            COMMON_EFFECT: estimates.common_effect(level),
        }
        subsets = {LOW_BIAS: review.validations.rows["bias"][rows.index] == "low"}
        if estimates.n_units(usable) < usable.sum():
            ways[AVERAGED] = estimates.counting_rows(estimates.averaged().pool(level))
            subsets[WITHOUT_REPEATS] = ~is_repeat(rows)
        if estimates.measure == "c":
            subsets[REPORTED_PRECISION] = rows["se_from"] != FROM_COUNTS
        for name, kept in subsets.items():
            if 0 < (usable & kept).sum() < usable.sum():
                ways[name] = estimates.pool(level, kept.to_numpy())
        if estimates.measure == "oe" and (rows["observed"][usable] < FEW_EVENTS).any():
            observed, expected = rows[["observed", "expected"]].where(rows["use"] == POOLED).to_numpy().T
            ways[POISSON] = pool_counts(estimates, observed, expected, level)
        records += [{"analysis": name} | estimates.row(pooled) for name, pooled in ways.items()]
    return pd.DataFrame(records)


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
