"""Which model can be tested where, and how its predictions are spread there."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ipdma.analysis.performance import scored_sample
from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.data.published import Declared, Model, published_models
from ipdma.data.roster import SHOWN, Roster
from ipdma.errors import DataError
from ipdma.params.validate import PublishedModel

TESTED, DEVELOPED = "tested", "developed here"
LACKS, INCOMPLETE = "lacks a predictor", "no complete participant"


@dataclass(frozen=True, repr=False)
class Coverage(Result):
    table: pd.DataFrame
    """model, study, use, lacking (predictors), incomplete (some were left out for gaps), status."""
    models: tuple[Model, ...]
    rows: Mapping[str, np.ndarray] = field(repr=False)
    """For each model that can be tested, the participants in whom."""
    roster: Roster

    @property
    def tested(self) -> list[Model]:
        return [model for model in self.models if model.name in self.rows]


def find_coverage(cohort: Cohort, given: Mapping[str, PublishedModel], declared: Declared) -> Coverage:
    """A model is tested in the studies that recorded all its predictors, less those that developed it."""
    models = published_models(cohort, given, declared)
    studies, parts = np.array(cohort.studies), []
    rows: dict[str, np.ndarray] = {}
    for model in models:
        measured = cohort.measured[model.coding.columns]
        developed, holds_all = np.isin(studies, model.developed_in), measured.all(axis=1).to_numpy()
        eligible = cohort.analysed & cohort.study.isin(studies[holds_all & ~developed])
        usable = scorable(cohort, model, eligible)
        n = np.bincount(cohort.study_index[usable[cohort.analysed]], minlength=len(studies))
        labels = np.array([cohort.variables[name].label for name in measured.columns])
        columns = {
            "model": model.name,
            "study": studies,
            "use": np.select([developed, ~holds_all, n == 0], [DEVELOPED, LACKS, INCOMPLETE], TESTED),
            "lacking": [", ".join(labels[~row]) for row in measured.to_numpy(bool)],
            "incomplete": (n > 0) & (n < cohort.roster.n),
            "status": SHOWN,
        }
        parts.append(pd.DataFrame(columns))
        if usable.any():
            rows[model.name] = usable
    table = pd.concat(parts, ignore_index=True)
    if not rows:
        reasons = table.groupby(["model", "use", "lacking"], sort=False).size().head(10)
        raise DataError(
            "No model can be tested in any study. If the studies only share their names with those that "
            "developed a model, set its `developed_in: []`. By number of studies:\n"
            + "\n".join(
                f"- {model}: {use}{f' ({lacking})' if lacking else ''}, in {count}"
                for (model, use, lacking), count in reasons.items()
            )
        )
    return Coverage(table, models, rows, cohort.roster)


def scorable(cohort: Cohort, model: Model, rows: np.ndarray) -> np.ndarray:
    """Those of `rows` with a prediction in every imputation. Recorded values that give none are an error."""
    usable = rows & cohort.analysed
    if not usable.any():
        return usable
    within = cohort.restricted(usable)
    recorded = cohort.frame[usable]
    for term in (*(model.score.coding.terms if model.score else ()), *model.coding.terms):
        complete = recorded[list(set(term.columns))].notna().all(axis=1).to_numpy()
        if (undefined := complete & ~np.isfinite(term.uncentred(recorded))).any():
            first = within.studies[within.study_index[undefined][0]]
            raise DataError(
                f"`{term.name}` in `{model.name}` has no value for {undefined.sum():,} participants, the "
                f'first in study "{first}", as with a division by 0 or the logarithm of 0. '
                "Check the expression, the column's unit and its `missing_codes`."
            )
    usable[usable] = np.logical_and.reduce(
        [np.isfinite(model.linear_predictor(within, frame)) for frame in within.completed()]
    )
    return usable


@dataclass(frozen=True, repr=False)
class Predictions(Result):
    table: pd.DataFrame
    """model, study, mean, sd, q1, median, q3, status."""
    tested: tuple[tuple[Model, Roster], ...]


def describe_predictions(cohort: Cohort, coverage: Coverage) -> Predictions:
    """Mean, SD and quartiles of each linear predictor in each study, averaged over the imputations."""
    parts, where = [], []
    for model in coverage.tested:
        tested = cohort.restricted(coverage.rows[model.name])
        imputed = []
        for number in range(tested.n_imputations):
            sample = scored_sample(tested, model, number)
            lps = [sample.x[rows, 1] for rows in sample.study_rows()]
            imputed.append(
                [[lp.mean(), lp.std(ddof=len(lp) > 1), *np.quantile(lp, [0.25, 0.5, 0.75])] for lp in lps]
            )
        part = pd.DataFrame(np.mean(imputed, axis=0), columns=["mean", "sd", "q1", "median", "q3"])
        where.append((model, tested.roster))
        names = pd.DataFrame({"model": model.name, "study": tested.studies})
        parts.append(names.join(part).assign(status=SHOWN))
    return Predictions(pd.concat(parts, ignore_index=True), tuple(where))
