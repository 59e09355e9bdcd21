"""What is missing: the gaps in each study and variable."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.analysis.suppression import hidden_cells, hidden_sizes
from ipdma.data.cohort import Cohort
from ipdma.data.impute import Imputed
from ipdma.data.impute.plan import Plan
from ipdma.data.roster import HIDDEN, SHOWN

COMPLETE, SPORADIC, SYSTEMATIC = "complete", "sporadic", "systematic"
OUTCOME, PREDICTOR, OTHER, AUXILIARY = "outcome", "predictor", "other", "auxiliary"


@dataclass(frozen=True, repr=False)
class Gaps(Result):
    """The outcome is counted among all eligible participants, and the rest among those who have one."""

    table: pd.DataFrame
    """study, variable, pattern, n, missing, percent, status."""
    totals: pd.DataFrame
    """A row for each variable. `at_least` adds up the studies' counts that are shown."""
    participants: int
    incomplete: int
    """Participants who lack some value that the analysis uses."""
    is_exact: bool
    """Otherwise both numbers are rounded, because they would give a hidden count back."""
    left_out: tuple[str, ...]
    """The studies whose gaps in the predictors leave nobody to analyse."""
    plan: Plan
    derived: tuple[str, ...]
    """The variables that were computed from their imputed inputs."""
    has_further_terms: bool
    """Whether the imputation's outcome model had more than main effects."""
    has_follow_up: bool
    min_cell_count: int

    @property
    def with_gaps(self) -> pd.DataFrame:
        """The rows of `totals` for incomplete variables."""
        return self.totals[self.totals["studies_sporadic"] + self.totals["studies_systematic"] > 0]

    def never_measured(self, roles: tuple[str, ...] = (PREDICTOR, OTHER)) -> dict[str, list[str]]:
        """By a variable's label, the studies that have no value of it."""
        lacking = self.table[self.table["pattern"] == SYSTEMATIC]
        return {
            row.label: lacking.loc[lacking["variable"] == row.variable, "study"].tolist()
            for row in self.totals.itertuples()
            if row.studies_systematic and row.role in roles
        }

    def barely_measured(self, roles: tuple[str, ...] = (PREDICTOR, OTHER)) -> dict[str, list[str]]:
        """By a variable's label, the studies with so few values that they count as not having measured it."""
        return {
            row.label: list(self.plan.barely_measured[row.variable])
            for row in self.totals.itertuples()
            if row.variable in self.plan.barely_measured and row.role in roles
        }

    def lacking_studies(self, roles: tuple[str, ...] = (PREDICTOR, OTHER)) -> set[str]:
        """Those that never or barely measured some variable."""
        lists = (*self.never_measured(roles).values(), *self.barely_measured(roles).values())
        return {study for studies in lists for study in studies}


def describe_gaps(imputed: Imputed) -> Gaps:
    cohort, plan, least = imputed.cohort, imputed.plan, imputed.cohort.min_cell_count
    outcome = list(cohort.endpoint.columns)
    no_outcome = cohort.frame[outcome].isna().any(axis=1).to_numpy()
    described = cohort.analysed | ~no_outcome
    by_study = [_by_study(cohort, cohort.endpoint.column, no_outcome, np.ones_like(described))]
    names = [(cohort.endpoint.column, cohort.endpoint.label, OUTCOME)]
    incomplete = no_outcome & described
    for name in (*plan.needed[len(outcome) :], *plan.auxiliary):
        gaps = cohort.frame[name].isna().to_numpy() & described
        role = PREDICTOR if name in cohort.predictors else AUXILIARY if name in plan.auxiliary else OTHER
        by_study.append(_by_study(cohort, name, gaps, described))
        names.append((name, cohort.variables[name].label, role))
        if role != AUXILIARY:
            incomplete = incomplete | gaps

    totals = pd.DataFrame(names, columns=["variable", "label", "role"]).join(
        pd.DataFrame([total for _, total in by_study])
    )
    totals.insert(
        len(totals.columns) - 1, "studies_borrowing", [imputed.borrowing.get(n, 0) for n, *_ in names]
    )
    participants, lacking = int(described.sum()), int(incomplete.sum())
    counted = totals["role"].isin([PREDICTOR, OTHER]) | plan.keeps_missing_outcomes
    is_exact = not (
        (totals["status"] == HIDDEN)[counted].any()
        or cohort.roster.is_small(np.array([lacking, participants - lacking])).any()
        or _reveals_an_exclusion(cohort, described)
    )
    if not is_exact:
        participants, lacking = (round(n / (4 * least)) * 4 * least for n in (participants, lacking))
    table = pd.concat([rows for rows, _ in by_study], ignore_index=True)
    left_out = tuple(cohort.study[described].remove_unused_categories().categories.drop(list(cohort.studies)))
    return Gaps(
        table=table,
        totals=totals,
        participants=participants,
        incomplete=lacking,
        is_exact=is_exact,
        left_out=left_out,
        plan=plan,
        derived=imputed.derived,
        has_further_terms=imputed.has_further_terms,
        has_follow_up=len(outcome) > 1,
        min_cell_count=least,
    )


def _reveals_an_exclusion(cohort: Cohort, rows: np.ndarray) -> bool:
    """Whether the number of these rows could give back a small step of the participants' flow."""
    steps = [sum(step.counts.values()) for step in cohort.history.exclusions if step.stage == "analysis"]
    return bool((rows & ~cohort.analysed).any() and cohort.roster.is_small(np.array(steps)).any())


def _by_study(cohort: Cohort, name: str, gaps: np.ndarray, among: np.ndarray) -> tuple[pd.DataFrame, dict]:
    """One variable's rows of `Gaps.table`, and its total."""
    studies, is_small = cohort.study.categories, cohort.roster.is_small
    n, missing, analysed = (
        np.bincount(cohort.study.codes[rows], minlength=len(studies))
        for rows in (among, gaps, cohort.analysed)
    )
    pattern = np.select([missing == 0, missing == n], [COMPLETE, SYSTEMATIC], SPORADIC)
    secret_size = is_small(n) | is_small(n - analysed)
    secret_size |= studies.isin(np.array(cohort.studies)[hidden_sizes(cohort.roster)])
    # A count of none or all follows from the pattern, so hiding it would protect no other.
    hidden, partly = (pattern == SYSTEMATIC) & secret_size, pattern == SPORADIC
    if partly.any():
        hidden[partly] = hidden_cells(np.c_[missing, n - missing][partly], cohort.min_cell_count).any(axis=1)
    # The sum of the hidden counts follows from the total.
    left_over = np.array([missing[hidden].sum(), (n - missing)[hidden].sum()])
    secret_total = _reveals_an_exclusion(cohort, among)
    total_hidden = hidden.sum() == 1 or is_small(left_over).any()
    total_hidden |= secret_total and (
        name == cohort.endpoint.column or (gaps == ~cohort.analysed)[among].all()
    )
    rows = pd.DataFrame(
        {
            "study": studies,
            "variable": name,
            "pattern": pattern,
            "n": np.where(secret_size | (hidden & (n > analysed)), np.nan, n),
            "missing": np.where(hidden, np.nan, missing),
            "percent": np.where(hidden | (partly & secret_size), np.nan, 100 * missing / n.clip(1)),
            "status": np.where(hidden, HIDDEN, SHOWN),
        }
    )
    total = {
        "n": np.nan if total_hidden or secret_total else n.sum(),
        "missing": np.nan if total_hidden else missing.sum(),
        "at_least": missing[~hidden].sum(),
        "percent": np.nan if total_hidden or secret_total else 100 * missing.sum() / n.sum(),
        "studies_sporadic": partly.sum(),
        "studies_systematic": np.sum(pattern == SYSTEMATIC),
        "status": HIDDEN if total_hidden else SHOWN,
    }
    return rows[n > 0], total
