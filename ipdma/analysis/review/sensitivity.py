"""What a review's pooled performance depends on: study characteristics, and the reviewer's own choices."""

from dataclasses import replace

import pandas as pd

from ipdma.analysis.estimates import pool_counts
from ipdma.analysis.moderators import Moderator, moderators
from ipdma.analysis.review.performance import POOLED, Review, is_repeat
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.restore import FROM_COUNTS

MAIN, COMMON_EFFECT, POISSON = "Main analysis", "Common effect", "Poisson mixed model"
LOW_BIAS, REPORTED_PRECISION = "Low risk of bias only", "Reported precision only"
AVERAGED, WITHOUT_REPEATS = "One average for each paper", "Repeated results counted once"
INVERSE_VARIANCE = "Inverse-variance weights"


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
        if estimates.counts is not None:
            ways[INVERSE_VARIANCE] = replace(estimates, counts=None).pool(level)
        elif estimates.measure == "oe" and (rows["observed"][usable] < FEW_EVENTS).any():
            observed, expected = rows[["observed", "expected"]].where(rows["use"] == POOLED).to_numpy().T
            ways[POISSON] = pool_counts(estimates, observed, expected, level)
        records += [{"analysis": name} | estimates.row(pooled) for name, pooled in ways.items()]
    return pd.DataFrame(records)
