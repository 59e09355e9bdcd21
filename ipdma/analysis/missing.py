"""What is missing: the gaps in each study and variable."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.data.impute import Imputed
from ipdma.data.impute.plan import Plan
from ipdma.data.roster import SHOWN, Bounds

COMPLETE, SPORADIC, SYSTEMATIC = "complete", "sporadic", "systematic"
OUTCOME, PREDICTOR, OTHER, AUXILIARY = "outcome", "predictor", "other", "auxiliary"


@dataclass(frozen=True, repr=False)
class Gaps(Result):
    """The outcome is counted among all eligible participants, and the rest among those who have one."""

    table: pd.DataFrame
    """study, variable, pattern, n, missing, percent, status."""
    totals: pd.DataFrame
    """A row for each variable."""
    participants: Bounds
    incomplete: Bounds
    """Participants who lack some value that the analysis uses."""
    counts: pd.DataFrame
    """By study, those two as `described` and `incomplete`."""
    left_out: tuple[str, ...]
    """The studies whose gaps in the predictors leave nobody to analyse."""
    plan: Plan
    derived: tuple[str, ...]
    """The variables that were computed from their imputed inputs."""
    has_further_terms: bool
    """Whether the imputation's outcome model had more than main effects."""
    has_follow_up: bool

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
    cohort, plan = imputed.cohort, imputed.plan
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
    counts = {
        name: np.bincount(cohort.study.codes[rows], minlength=len(cohort.study.categories))
        for name, rows in {"described": described, "incomplete": incomplete}.items()
    }
    table = pd.concat([rows for rows, _ in by_study], ignore_index=True)
    left_out = tuple(cohort.study[described].remove_unused_categories().categories.drop(list(cohort.studies)))
    return Gaps(
        table=table,
        totals=totals,
        participants=(participants, participants),
        incomplete=(lacking, lacking),
        counts=pd.DataFrame(counts, cohort.study.categories),
        left_out=left_out,
        plan=plan,
        derived=imputed.derived,
        has_further_terms=imputed.has_further_terms,
        has_follow_up=len(outcome) > 1,
    )


def _by_study(cohort: Cohort, name: str, gaps: np.ndarray, among: np.ndarray) -> tuple[pd.DataFrame, dict]:
    """One variable's rows of `Gaps.table`, and its total."""
    studies = cohort.study.categories
    n, missing = (np.bincount(cohort.study.codes[rows], minlength=len(studies)) for rows in (among, gaps))
    pattern = np.select([missing == 0, missing == n], [COMPLETE, SYSTEMATIC], SPORADIC)
    rows = pd.DataFrame({"study": studies, "variable": name, "pattern": pattern, "n": n, "missing": missing})
    total = {
        "n": n.sum(),
        "missing": missing.sum(),
        "at_least": missing.sum(),
        "percent": 100 * missing.sum() / n.sum(),
        "studies_sporadic": np.sum(pattern == SPORADIC),
        "studies_systematic": np.sum(pattern == SYSTEMATIC),
        "status": SHOWN,
    }
    return rows.assign(percent=100 * missing / n.clip(1), status=SHOWN)[n > 0], total
