"""How is each predictor distributed in each study?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.characteristics import Characteristics, describe_participants
from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.data.roster import with_status
from ipdma.data.variable import Variable

MOST_STUDIES = 40
CENTILES = {"p10": 0.1, "p25": 0.25, "p50": 0.5, "p75": 0.75, "p90": 0.9}


@dataclass(frozen=True, repr=False)
class Distributions(Result):
    table: pd.DataFrame
    """study, variable and `CENTILES` of the continuous predictors, with the number `recorded`."""
    characteristics: Characteristics
    variables: tuple[Variable, ...]
    studies: tuple[str, ...]
    """The largest ones, in the order of the data."""
    n_studies: int


def describe_distributions(cohort: Cohort) -> Distributions:
    """Of the recorded values alone."""
    variables = tuple(cohort.variables[name] for name in cohort.coding.columns)
    largest = np.sort(np.argsort(-cohort.roster.n, kind="stable")[:MOST_STUDIES])
    studies, cuts = tuple(cohort.studies[at] for at in largest), np.array(list(CENTILES.values()))
    rows = []
    for variable in (variable for variable in variables if variable.kind == "continuous"):
        by_study = np.split(
            cohort.frame[variable.name].to_numpy()[cohort.analysed], np.cumsum(cohort.roster.n)[:-1]
        )
        for at in largest:
            values = by_study[at][~np.isnan(by_study[at])]
            centiles = np.quantile(values, cuts) if len(values) else np.nan * cuts
            rows.append((cohort.studies[at], variable.name, *centiles, len(values)))
    table = pd.DataFrame(rows, columns=["study", "variable", *CENTILES, "recorded"])
    table = with_status(table, "p50")
    return Distributions(table, describe_participants(cohort), variables, studies, len(cohort.studies))
