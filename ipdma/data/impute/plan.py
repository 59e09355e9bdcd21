"""What is imputed, by which method and how often."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from ipdma.data.cohort import Cohort
from ipdma.data.extremes import FEWEST
from ipdma.data.measuring import FEWEST_EVENTS, FEWEST_PARTICIPANTS, SMALLEST_STUDY, barely_measuring
from ipdma.errors import DataError
from ipdma.params import Params

Method = Literal["complete", "complete_case", "within_study", "multilevel", "supplied"]

FEWEST_IMPUTATIONS, MOST_IMPUTATIONS = 5, 50
HEAVILY_MISSING, MOSTLY_MISSING = 0.2, 0.5


@dataclass(frozen=True)
class Plan:
    method: Method
    """`complete` when no analysed participant has a gap to fill."""
    automatic: bool
    """The data decided the method."""
    needed: tuple[str, ...]
    """The columns that the analysis uses, the outcome's first."""
    auxiliary: tuple[str, ...]
    """The columns that only the imputation uses."""
    unimputed: tuple[str, ...]
    """The columns whose gaps all stay."""
    fills_whole_studies: bool
    """Whether a column is imputed in a study that never measured it."""
    keeps_missing_outcomes: bool
    workflow: str
    barely_measured: Mapping[str, tuple[str, ...]]
    """For each variable, the studies with too few values to impute the rest from."""
    imputations: int = 1
    by_rule: bool = True
    """The number of imputations follows from the share of incomplete participants."""
    iterations: int = 0


def in_analysed_studies(cohort: Cohort) -> np.ndarray:
    """A mask of rows. A study that the analysis leaves out has no part in the imputation."""
    return (np.bincount(cohort.study.codes, cohort.analysed) > 0)[cohort.study.codes]


def plan_imputation(cohort: Cohort, settings: Params) -> tuple[Plan, dict[str, np.ndarray]]:
    """The plan, and for each column of the imputation model the mask of rows to fill.

    An `unimputed` column among them is filled only while the other columns are drawn.
    """
    missing, frame, study = settings.missing, cohort.frame, cohort.study.codes
    used = {*cohort.predictors, *(Counter(settings.extra_columns()) - Counter(missing.auxiliary))}
    auxiliary = [name for name in cohort.variables if name in missing.auxiliary and name not in used]
    needed = [*cohort.endpoint.columns, *(name for name in cohort.variables if name not in auxiliary)]
    fills_whole_studies = settings.workflow != "validate" or missing.method == "multilevel"
    barely_measured = _barely_measured(cohort, settings)
    measured = replace(cohort, barely_measured=barely_measured).measured
    if settings.workflow == "develop":
        _require_measured(measured[list(cohort.predictors)])

    taking_part, rare, unimputed = in_analysed_studies(cohort), cohort.history.rare_predictors, []
    to_fill = {name: frame[name].isna().to_numpy() & taking_part for name in cohort.endpoint.columns}
    for name in cohort.variables:
        gaps = frame[name].isna().to_numpy() & taking_part
        if not measured[name].any() or (gaps.any() and name in (*settings.unimputed_columns(), *rare)):
            unimputed.append(name)
        if measured[name].any() and name not in rare:
            measuring = cohort.study.categories.isin(measured.index[measured[name]])
            to_fill[name] = gaps if fills_whole_studies else gaps & measuring[study]

    kept = {name: gaps for name, gaps in to_fill.items() if name not in unimputed}
    incomplete = np.any([gaps for name, gaps in kept.items() if name in needed], axis=0)
    method: Method
    if missing.imputed_data:
        method = "supplied"
    elif missing.method == "complete_case":
        method = "complete_case"
    elif not (incomplete & cohort.analysed).any():
        method = "complete"
    elif missing.method == "auto":
        systematic = fills_whole_studies and not measured[list(cohort.predictors)].all(axis=None)
        method = "multilevel" if systematic else "within_study"
    else:
        method = missing.method

    imputations, iterations = 1, 0
    if method in ("within_study", "multilevel"):
        # The number of imputations is public, so it must not give a small count back.
        counts = np.bincount(study, incomplete)
        worst = (counts.clip(max(FEWEST, cohort.min_cell_count)) / np.bincount(study).clip(1))[
            counts > 0
        ].max()
        by_rule = min(max(math.ceil(round(100 * worst, 6)), FEWEST_IMPUTATIONS), MOST_IMPUTATIONS)
        imputations = missing.imputations or by_rule
        iterations = missing.iterations or _iterations(cohort, to_fill, measured)
    plan = Plan(
        method=method,
        automatic=missing.method == "auto",
        needed=tuple(needed),
        auxiliary=tuple(auxiliary),
        unimputed=tuple(unimputed),
        fills_whole_studies=fills_whole_studies,
        keeps_missing_outcomes=missing.keep_missing_outcomes,
        workflow=settings.workflow,
        barely_measured=barely_measured,
        imputations=imputations,
        by_rule=missing.imputations is None,
        iterations=iterations,
    )
    return plan, to_fill


def _iterations(cohort: Cohort, to_fill: Mapping[str, np.ndarray], measured: pd.DataFrame) -> int:
    """Each cycle keeps about as much of the start's error as a study's share of imputed values."""
    by_study = pd.DataFrame(to_fill).groupby(cohort.study, observed=True)
    # A tiny study lacks most values by chance, and hardly counts.
    shares = by_study.sum().div(by_study.size().clip(2 * SMALLEST_STUDY), axis=0).loc[measured.index]
    if (shares.where(measured) > MOSTLY_MISSING).any(axis=None):
        return 25
    return 10 if max(gaps.mean() for gaps in to_fill.values()) > HEAVILY_MISSING else 5


def _barely_measured(cohort: Cohort, settings: Params) -> dict[str, tuple[str, ...]]:
    """Where nothing is imputed, a few values stand for no more than themselves."""
    if settings.missing.method == "complete_case":
        return {}
    frame, found = cohort.frame, {}
    event = frame[cohort.endpoint.column].to_numpy() == 1
    among = cohort.analysed | frame[list(cohort.endpoint.columns)].notna().all(axis=1).to_numpy()
    for name in cohort.variables:
        if frame[name].hasnans and name not in settings.unimputed_columns():
            studies = barely_measuring(frame[name].notna().to_numpy(), event, cohort.study.codes, among)
            found[name] = tuple(cohort.study.categories[studies])
    return {name: studies for name, studies in found.items() if studies}


def _require_measured(measured: pd.DataFrame) -> None:
    for name in measured.columns[~measured.any()]:
        raise DataError(
            f"No study recorded `{name}` often enough to impute the rest: for half of its participants, or "
            f"for {FEWEST_PARTICIPANTS} of whom {FEWEST_EVENTS} had the event. Leave it out, or set "
            "`missing: {method: complete_case}`."
        )
