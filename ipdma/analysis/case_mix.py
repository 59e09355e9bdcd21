"""Is the case mix alike?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.global_model import explaining_unestimable
from ipdma.analysis.result import Result, standings
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.roster import Roster, with_status
from ipdma.parallel import map_tasks
from ipdma.stats.fixed import fit_single
from ipdma.stats.membership import membership_c

STATISTICS = ["lp_mean", "lp_sd", "own_lp_mean", "own_lp_sd", "membership_c", "membership_c_predictors"]


@dataclass(frozen=True, repr=False)
class CaseMix(Result):
    table: pd.DataFrame
    """study, n, events, then `STATISTICS`, and status.

    `lp` is the single fit's linear predictor and `own_lp` that of the study's own model. `membership_c` uses
    the predictors and the outcome.
    """
    standing: pd.DataFrame
    """For each of `STATISTICS`, by study."""
    coefficients: np.ndarray
    """Of the single fit."""
    roster: Roster
    n_imputations: int
    endpoint: Endpoint


def compare_case_mix(cohort: Cohort) -> CaseMix:
    def describe_imputation(number: int) -> tuple[np.ndarray, np.ndarray]:
        sample = cohort.sample(number)
        single = fit_single(sample.likelihood()).by_study[0]
        spreads = []
        for rows in sample.study_rows():
            own = sample.outcome.take(rows).fit(sample.x[rows])
            # Aliased terms leave the fitted values alone, but a missing baseline risk does not.
            own_coefficients = (
                own.coefficients if np.allclose(sample.x[rows] @ own.null, 0, atol=1e-5) else np.nan * single
            )
            lp = sample.x[rows] @ np.column_stack([single, own_coefficients])
            sd = lp.std(axis=0, ddof=1) if len(lp) > 1 else np.full(2, np.nan)
            spreads.append(np.column_stack([lp.mean(axis=0), sd]).ravel())
        with_outcome = np.column_stack([sample.x, sample.outcome.as_covariates()])
        memberships = map_tasks(
            lambda x: membership_c(x, sample.study, sample.n_studies),
            (with_outcome, sample.x),
            "membership models",
            threads=True,
        )
        return np.column_stack([spreads, *memberships]), single

    with explaining_unestimable(cohort.coding):
        imputed = map_tasks(describe_imputation, range(cohort.n_imputations), "imputations")
    roster, (statistics, coefficients) = cohort.roster, zip(*imputed, strict=True)
    table = pd.DataFrame({"study": roster.studies, "n": roster.n, "events": roster.events})
    table[STATISTICS] = np.mean(statistics, axis=0)
    table = with_status(table, "lp_mean")
    standing = table.set_index("study")[STATISTICS].apply(standings)
    return CaseMix(table, standing, np.mean(coefficients, axis=0), roster, len(imputed), cohort.endpoint)
