"""The calibration of a clinical rule from counts by stratum, after Dimitrov 2015."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ipdma.analysis.estimates import Estimates, pool_counts
from ipdma.data.review.rule import RuleCounts
from ipdma.data.review.validations import Validations
from ipdma.stats import strata
from ipdma.stats.meta import Pooled
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.scales import LOG

OVERALL = "All strata"


@dataclass(frozen=True)
class RuleCalibration:
    counts: RuleCounts
    level: float
    adjusted: bool
    ratios: pd.DataFrame
    """A row for each study and stratum. Unless `adjusted`, `OVERALL` is a stratum too."""
    table: pd.DataFrame
    """Each stratum pooled with `effects` fixed and random and, if any has few events, poisson."""
    by_study: pd.DataFrame
    """The intercept's `shift`, and the Hosmer-Lemeshow test."""


def calibrate_rule(
    counts: RuleCounts, level: float = 0.95, adjust_intercepts: bool = False
) -> RuleCalibration:
    n, events, studies = counts.n, counts.events, np.array(counts.studies)
    shifts = strata.intercept_shifts(n, events, counts.risks) if adjust_intercepts else np.zeros(len(n))
    predicted = n * expit(logit(counts.risks) + shifts[:, None])
    cells = {name: (predicted[:, at], events[:, at], n[:, at]) for at, name in enumerate(counts.strata)}
    if not adjust_intercepts:
        cells[OVERALL] = predicted.sum(axis=1), events.sum(axis=1), n.sum(axis=1)

    classical = counts.validations.source.classical_intervals
    papers = counts.validations.papers.names if counts.validations.papers else None
    ratios, pooled = [], []
    for stratum, (expected, observed, size) in cells.items():
        values, ses, corrected = strata.log_risk_ratio(expected, observed, size)
        ratio = np.exp(values)
        lower, upper = LOG.interval(ratio, ses * ratio, level)
        given = {"study": studies, "stratum": stratum, "n": size, "observed": observed, "predicted": expected}
        ratios.append(
            pd.DataFrame(given).assign(estimate=ratio, lower=lower, upper=upper, corrected=corrected)
        )
        estimates = Estimates(
            "po", "P:O ratio", LOG, studies, values, ses, classical_intervals=classical, papers=papers
        )
        pooled += [
            {"stratum": stratum, "effects": "fixed"} | estimates.row(estimates.common_effect(level)),
            {"stratum": stratum, "effects": "random"} | estimates.row(estimates.pool(level)),
        ]
        if (events[n > 0] < FEW_EVENTS).any():
            turned = _inverse(pool_counts(estimates, observed, expected, level))
            pooled.append({"stratum": stratum, "effects": "poisson"} | estimates.row(turned))
    statistic, df, p_value = strata.hosmer_lemeshow(n, events, predicted, fitted=adjust_intercepts)
    by_study = pd.DataFrame(
        {"study": studies, "shift": shifts, "chi_squared": statistic, "df": df, "p_value": p_value}
    )
    table = pd.DataFrame(pooled).drop(columns=["model", "measure"])
    return RuleCalibration(
        counts, level, adjust_intercepts, pd.concat(ratios, ignore_index=True), table, by_study
    )


def _inverse(ratio: Pooled) -> Pooled:
    """On the log scale."""
    turned = replace(ratio, estimate=-ratio.estimate, lower=-ratio.upper, upper=-ratio.lower)
    return replace(turned, pi_lower=-ratio.pi_upper, pi_upper=-ratio.pi_lower)


def as_validations(counts: RuleCounts) -> Validations:
    """Each study's totals and c statistic, as if it had published them."""
    c, se = strata.concordance_of_counts(counts.n, counts.events, counts.risks)
    totals = {
        "n": counts.n.sum(axis=1),
        "events": counts.events.sum(axis=1),
        "expected": counts.n @ counts.risks,
    }
    return counts.validations.with_numbers(**totals, c=c, c_se=se)
