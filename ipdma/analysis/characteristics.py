"""The analysed participants' characteristics, overall and by study."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN, Roster
from ipdma.data.variable import Variable

COLUMNS = ["variable", "level", "count", "percent", "mean", "sd", "status"]


@dataclass(frozen=True, repr=False)
class Characteristics(Result):
    table: pd.DataFrame
    """Over all studies. A binary variable has a row for its second level only."""
    by_study: pd.DataFrame
    """The same for each study. `not estimable` means that the study never recorded the variable."""
    variables: Mapping[str, Variable]
    roster: Roster
    has_gaps: bool


def describe_participants(cohort: Cohort) -> Characteristics:
    roster, tables = cohort.roster, []
    for name, variable in cohort.variables.items():
        column = cohort.frame[name][cohort.analysed]
        if variable.kind == "continuous":
            table = _means(column, cohort.study_index)
        else:
            table = _counts(count_levels(column, cohort.study_index, len(roster.n))[:, 1:], variable)
        tables.append(table.assign(variable=name))
    table = pd.concat(tables or [pd.DataFrame()]).reindex(columns=["position", *COLUMNS])
    table = table.astype({"count": "Int64", "position": int})
    is_total = table["position"] == len(roster.studies)
    by_study = table[~is_total].sort_values("position", kind="stable").reset_index(drop=True)
    by_study.insert(0, "study", np.array(roster.studies, object)[by_study.pop("position")])
    overall = table.loc[is_total, COLUMNS].reset_index(drop=True)
    has_gaps = any(cohort.frame[name][cohort.analysed].hasnans for name in cohort.variables)
    return Characteristics(overall, by_study, cohort.variables, roster, has_gaps)


def count_levels(column: pd.Series, group: np.ndarray, n_groups: int) -> np.ndarray:
    """Groups by gaps and then each level. A number has the one level of being recorded."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        width, codes = len(column.cat.categories) + 1, column.cat.codes.to_numpy() + 1
    else:
        width, codes = 2, column.notna().to_numpy()
    return np.bincount(group * width + codes, minlength=n_groups * width).reshape(-1, width)


def _means(column: pd.Series, study: np.ndarray) -> pd.DataFrame:
    summary = column.groupby(study).agg(["mean", "std"]).to_numpy()
    mean, sd = np.vstack([summary, [column.mean(), column.std()]]).T
    status = np.where(np.isnan(mean), NOT_ESTIMABLE, SHOWN)
    return pd.DataFrame({"position": range(len(mean)), "level": "", "mean": mean, "sd": sd, "status": status})


def _counts(by_study: np.ndarray, variable: Variable) -> pd.DataFrame:
    counts = np.vstack([by_study, by_study.sum(axis=0)])
    recorded, first = counts.sum(axis=1, keepdims=True), int(variable.kind == "binary")
    shown = np.where(recorded > 0, counts, np.nan)[:, first:]
    return pd.DataFrame(
        {
            "position": np.repeat(range(len(counts)), shown.shape[1]),
            "level": np.tile(np.array(variable.levels[first:], object), len(counts)),
            "count": shown.ravel(),
            "percent": (100 * shown / recorded).ravel(),
            "status": np.where(np.isnan(shown), NOT_ESTIMABLE, SHOWN).ravel(),
        }
    )
