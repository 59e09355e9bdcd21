"""Do predicted risks match observed ones over their whole range?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.performance import Scorer, scored_sample
from ipdma.analysis.result import Result
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.published import Model
from ipdma.data.roster import Roster, with_status
from ipdma.parallel import map_tasks
from ipdma.stats.calibration import Calibration, calibrate, plan_calibration, risk_groups, smoothed_curve
from ipdma.stats.outcome import Observed
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.sample import Sample

MOST_CURVES = 39
FEWEST_IN_A_GROUP = 5
COLUMNS = ["predicted", "observed", "lower", "upper"]


@dataclass(frozen=True, repr=False)
class CalibrationCurves(Result):
    table: pd.DataFrame
    """study (empty for all studies together), kind (`curve` or `risk group`), then `COLUMNS`, and status."""
    studies: tuple[str, ...]
    """Those with a curve of their own."""
    roster: Roster
    coding: Coding
    is_cross_validated: bool
    level: float


def calibration_curves(cohort: Cohort, scorer: Scorer, level: float = 0.95) -> CalibrationCurves:
    """A curve for all studies together, and one for each of the studies with most events."""
    about = scorer.coding, not isinstance(scorer, Model), level
    if cohort.roster.case_control.all():
        return CalibrationCurves(
            pd.DataFrame(columns=["study", "kind", *COLUMNS, "status"]), (), cohort.roster, *about
        )
    cohort = cohort.only(~np.isin(cohort.studies, cohort.case_control))
    roster, first = cohort.roster, scored_sample(cohort, scorer, 0)
    own = roster.largest(MOST_CURVES, among=roster.rarer >= FEW_EVENTS)
    rows = {
        study: part
        for study, part, shown in zip(roster.studies, first.study_rows(), own, strict=True)
        if shown
    }
    together = {"": slice(None)} if len(roster.studies) > 1 and roster.events.sum() >= FEW_EVENTS else {}
    parts = together | rows

    def observed(sample: Sample, study: str) -> Observed:
        return sample.outcome.take(parts[study]) if study else sample.outcome.stacked(sample.study)

    fewest = max(FEWEST_IN_A_GROUP, cohort.min_cell_count)
    plans = {
        study: plan_calibration(observed(first, study), first.x[part, 1], fewest)
        for study, part in parts.items()
    }

    def calibrate_imputation(number: int) -> dict[str, Calibration]:
        sample = scored_sample(cohort, scorer, number)
        return {s: calibrate(observed(sample, s), sample.x[part, 1], plans[s]) for s, part in parts.items()}

    imputed = map_tasks(calibrate_imputation, range(cohort.n_imputations), "calibration curves")
    records: list[tuple[object, ...]] = []
    for study, plan in plans.items():
        fits = [one[study] for one in imputed]
        records += [(study, "curve", *row) for row in smoothed_curve(fits, plan, first.outcome.link, level)]
        records += [(study, "risk group", *row) for row in risk_groups(fits, first.outcome.link, level)]
    table = pd.DataFrame(records, columns=["study", "kind", *COLUMNS]).astype(dict.fromkeys(COLUMNS, float))
    table = with_status(table[np.isfinite(table["observed"])], "observed")
    drawn = set(table["study"])
    return CalibrationCurves(table, tuple(study for study in rows if study in drawn), roster, *about)
