"""Does a predictor act on the event, on the competing event, or on both?"""

from dataclasses import dataclass

import pandas as pd

from ipdma.analysis.effects import PooledCoefficients, StudyFits, fit_studies, pool_coefficients
from ipdma.analysis.result import Result
from ipdma.data.coding import INTERCEPT
from ipdma.data.cohort import Cohort
from ipdma.data.roster import NOT_ESTIMABLE, Roster
from ipdma.errors import FitError
from ipdma.stats.performance import FEW_EVENTS

SUBDISTRIBUTION = "subdistribution"
NUMBERS = ["estimate", "se", "lower", "upper", "tau", "n_studies"]


@dataclass(frozen=True, repr=False)
class CauseSpecific(Result):
    table: pd.DataFrame
    """hazard (`subdistribution`, `event` or `competing`), term, label, the log ratio's `NUMBERS`, status."""
    rosters: dict[str, Roster]
    """For each hazard."""
    level: float


def cause_specific_effects(
    cohort: Cohort, fits: StudyFits, pooled: PooledCoefficients
) -> CauseSpecific | None:
    """Cox models for each cause with the other censored, pooled like the main model. None with one cause."""
    causes = cohort.endpoint.causes()
    if not causes or not cohort.coding.terms:
        return None
    tables, rosters = {SUBDISTRIBUTION: pooled.by_effect}, {SUBDISTRIBUTION: cohort.roster}
    for name, endpoint in causes.items():
        own = cohort.predicting(endpoint)
        rosters[name] = own.roster
        tables[name] = pd.DataFrame({"term": fits.effects.names, "status": NOT_ESTIMABLE})
        if own.roster.events.sum() >= FEW_EVENTS:
            try:
                tables[name] = pool_coefficients(fit_studies(own), pooled.level).by_effect
            except FitError:
                continue
    table = pd.concat(tables, names=["hazard"]).reset_index("hazard")
    table = table[table["term"] != INTERCEPT].reset_index(drop=True)
    labels = table["term"].map(dict(zip(fits.effects.names, fits.effects.labels, strict=True)))
    return CauseSpecific(
        table.assign(label=labels)[["hazard", "term", "label", *NUMBERS, "status"]], rosters, pooled.level
    )
