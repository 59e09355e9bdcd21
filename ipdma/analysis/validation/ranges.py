"""How many participants lie outside the range that a model file was built on?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.analysis.validation.coverage import Coverage
from ipdma.data.cohort import Cohort
from ipdma.data.roster import SHOWN

COLUMNS = ["model", "predictor", "lower", "upper", "percent_outside", "status"]


@dataclass(frozen=True, repr=False)
class Outside(Result):
    table: pd.DataFrame
    """A row for each predictor that has recorded values outside, with the share rounded up."""
    counts: np.ndarray
    """For each row, the values inside and outside."""


def outside_ranges(cohort: Cohort, coverage: Coverage) -> Outside:
    rows, counts = [], []
    for model in coverage.tested:
        for variable in model.predictors:
            if variable.usual_range:
                values = cohort.frame.loc[coverage.rows[model.name], variable.name].dropna().to_numpy(float)
                outside = int(variable.is_unusual(values).sum())
                if outside:
                    label, percent = (
                        cohort.variables[variable.name].label,
                        np.ceil(100 * outside / len(values)),
                    )
                    rows.append((model.name, label, *variable.usual_range, percent, SHOWN))
                    counts.append((len(values) - outside, outside))
    return Outside(pd.DataFrame(rows, columns=COLUMNS), np.array(counts, int).reshape(-1, 2))
