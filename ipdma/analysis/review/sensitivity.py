"""What a review's pooled performance depends on: study characteristics, and the reviewer's own choices."""

import numpy as np
import pandas as pd

from ipdma.analysis.moderators import Moderator, moderators
from ipdma.analysis.review.performance import Review
from ipdma.errors import FitError
from ipdma.stats.likelihood import PoissonLikelihood
from ipdma.stats.meta import Pooled
from ipdma.stats.mixed import fit_mixed
from ipdma.stats.performance import FEW_EVENTS, MixedEstimate, pool_mixed_estimates
from ipdma.stats.restore import FROM_COUNTS

MAIN, COMMON_EFFECT, POISSON = "Main analysis", "Common effect", "Poisson mixed model"
LOW_BIAS, REPORTED_PRECISION = "Low risk of bias only", "Reported precision only"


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
        if estimates.measure == "c":
            subsets[REPORTED_PRECISION] = rows["se_from"] != FROM_COUNTS
        for name, kept in subsets.items():
            if 0 < (usable & kept).sum() < usable.sum():
                ways[name] = estimates.pool(level, kept.to_numpy())
        if estimates.measure == "oe" and (rows["observed"][usable] < FEW_EVENTS).any():
            observed, expected = rows.loc[usable, ["observed", "expected"]].to_numpy().T
            ways[POISSON] = pool_counts(observed, expected, level)
        records += [{"analysis": name} | estimates.row(pooled) for name, pooled in ways.items()]
    return pd.DataFrame(records)


def pool_counts(observed: np.ndarray, expected: np.ndarray, level: float) -> Pooled:
    """ln O:E by a Poisson mixed model. With few events a study's standard error follows its estimate, which
    biases inverse-variance weights; this needs neither those nor a correction for zeros."""
    known = np.isfinite(observed) & (expected > 0)
    if known.sum() < 2 or not observed[known].any():
        return Pooled(int(known.sum()))
    likelihood = PoissonLikelihood(observed[known], expected[known])
    try:
        fit = fit_mixed(likelihood, 1)
    except FitError:
        return Pooled(int(known.sum()))
    return pool_mixed_estimates([MixedEstimate.of(likelihood, fit)], level)
