"""How many participants lie outside the range that a model file was built on?"""

import numpy as np
import pandas as pd

from ipdma.analysis.validation.coverage import Coverage
from ipdma.data.cohort import Cohort
from ipdma.data.roster import HIDDEN, SHOWN

COLUMNS = ["model", "predictor", "lower", "upper", "percent_outside", "status"]


def outside_ranges(cohort: Cohort, coverage: Coverage) -> pd.DataFrame:
    """A row for each predictor that has recorded values outside. The share is hidden if it means a few."""
    rows = []
    for model in coverage.tested:
        for variable in model.predictors:
            if variable.usual_range:
                values = cohort.frame.loc[coverage.rows[model.name], variable.name].dropna().to_numpy(float)
                outside = int(variable.is_unusual(values).sum())
                if outside:
                    hidden = outside < cohort.min_cell_count
                    # Whole percentages, so that models tested in different studies give no count back.
                    percent = np.nan if hidden else np.ceil(100 * outside / len(values))
                    if len(values) - outside < cohort.min_cell_count and not hidden:
                        percent = 100
                    label = cohort.variables[variable.name].label
                    rows.append(
                        (model.name, label, *variable.usual_range, percent, HIDDEN if hidden else SHOWN)
                    )
    return pd.DataFrame(rows, columns=COLUMNS)
