"""Do the predictors' effects stay the same throughout follow-up?"""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ipdma.analysis.result import Result
from ipdma.analysis.window import timed
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import TimedEndpoint
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN
from ipdma.parallel import map_tasks
from ipdma.stats.fit import find_aliases
from ipdma.stats.life_table import LifeTable
from ipdma.stats.proportional_hazards import score_for_drift
from ipdma.stats.rubin import combine_chi_squares, combine_estimates
from ipdma.stats.scales import z_quantile
from ipdma.stats.time_to_event import TimeToEvent


@dataclass(frozen=True, repr=False)
class HazardsCheck(Result):
    table: pd.DataFrame
    """term, label, ratio (of the hazard ratio at the horizon to that at the start), limits, p_value."""
    p_value: float
    """For all terms together."""
    df: int
    endpoint: TimedEndpoint
    level: float


def check_proportional_hazards(cohort: Cohort, level: float = 0.95) -> HazardsCheck:
    """Each study keeps its own effects and baseline hazard, and an effect's change over time is common."""
    p = len(cohort.coding.terms)
    measured = np.reshape(
        [cohort.fully_measured(term.columns) for term in cohort.coding.terms], (p, len(cohort.studies))
    ).T

    def check_imputation(number: int) -> tuple[np.ndarray, np.ndarray, float, int]:
        sample = cohort.sample(number)
        outcome = cast(TimeToEvent, sample.outcome)
        clock = _share_of_risk_passed(outcome)
        score, information, scale = np.zeros(p), np.zeros((p, p)), np.zeros(p)
        for rows, counts in zip(sample.study_rows(), measured, strict=True):
            own, x = outcome.take(rows), sample.x[rows]
            fit = own.fit(x)
            if fit.estimable.any():
                u, v = score_for_drift(x[:, 1:], own.times, fit.coefficients[1:], clock[rows])
                score, information = score + u * counts, information + v * np.outer(counts, counts)
                scale += (x[:, 1:] ** 2).mean(axis=0) * own.event.sum()
        kept = find_aliases(information, np.sqrt(scale))[0]
        statistic = score[kept] @ np.linalg.solve(information[np.ix_(kept, kept)], score[kept])
        variance = 1 / np.where(kept, np.diag(information), np.nan)
        return score * variance, np.sqrt(variance), statistic, int(kept.sum())

    imputed = map_tasks(check_imputation, range(cohort.n_imputations), "imputations")
    changes, ses, statistics, dfs = map(np.array, zip(*imputed, strict=True))
    change, se = combine_estimates(changes, ses)
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp(change + z_quantile(level) * np.outer([0, -1, 1], se))
    table = {
        "term": cohort.coding.names[1:],
        "label": cohort.coding.labels[1:],
        "ratio": ratio,
        "lower": lower,
        "upper": upper,
        "p_value": 2 * ndtr(-np.abs(change / se)),
        "status": np.where(np.isfinite(change), SHOWN, NOT_ESTIMABLE),
    }
    df = int(dfs.max())
    return HazardsCheck(
        pd.DataFrame(table), combine_chi_squares(statistics, df) if df else np.nan, df, timed(cohort), level
    )


def _share_of_risk_passed(outcome: TimeToEvent) -> np.ndarray:
    """The observed risk just before each time, scaled to 1 at the last event by the horizon."""
    table = LifeTable.of(outcome.times)
    passed = np.append(0, np.cumsum(table.mass * table.events))[table.place]
    return passed / ((passed * outcome.life_table.rows.event).max() or 1)
