"""How well does each published model perform?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ipdma.analysis.calibration import CalibrationCurves, calibration_curves
from ipdma.analysis.performance import Performance, Scorer, Validated, assess
from ipdma.analysis.validation.coverage import Coverage
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.published import Model
from ipdma.data.roster import Roster
from ipdma.stats.performance import FEW_EVENTS, MEASURES

DISCRIMINATION = [key for key, measure in MEASURES.items() if measure.aspect == "discrimination"]


@dataclass(frozen=True)
class _Ranks:
    """Points may be on any scale, so only their order goes into the measures."""

    scorer: Scorer

    @property
    def coding(self) -> Coding:
        return self.scorer.coding

    def linear_predictor(self, cohort: Cohort, frame: pd.DataFrame) -> np.ndarray:
        distinct, ranks = np.unique(self.scorer.linear_predictor(cohort, frame), return_inverse=True)
        return ranks / len(distinct)


@dataclass(frozen=True)
class _AsBefore:
    """Scores participants as members of their own studies, after those have been merged."""

    scorer: Scorer
    coding: Coding
    cohort: Cohort

    def linear_predictor(self, cohort: Cohort, frame: pd.DataFrame) -> np.ndarray:
        return self.scorer.linear_predictor(self.cohort, frame)


def validate(
    cohort: Cohort, name: str, scorer: Scorer, rows: np.ndarray, level: float = 0.95, risks: bool = True
) -> Validated:
    """In the participants of `rows`. Without `risks` the scorer only ranks them, so only c is kept."""
    with np.errstate(all=None if risks else "ignore"):
        performance = assess(cohort.restricted(rows), scorer if risks else _Ranks(scorer), level, brier=risks)
    return Validated(name, scorer, rows, performance if risks else _discrimination_only(performance))


def validate_models(cohort: Cohort, coverage: Coverage, level: float = 0.95) -> list[Validated]:
    return [
        validate(cohort, model.name, model, coverage.rows[model.name], level, model.gives_risks)
        for model in coverage.tested
    ]


def with_points(cohort: Cohort, models: Sequence[Validated]) -> list[Validated]:
    """Each score that has a risk table is followed by its points alone, in the same participants."""
    listed = []
    for model in models:
        listed.append(model)
        if score := points_of(model):
            listed.append(
                validate(cohort, score.name, score, model.rows, model.performance.level, risks=False)
            )
    return listed


def points_of(model: Validated) -> Model | None:
    """The score behind a model that gives the risks of a table."""
    return model.scorer.score if isinstance(model.scorer, Model) else None


def banded(models: Sequence[Validated]) -> dict[str, str]:
    """For the name of each score's points, the name of the same score with its risk table."""
    return {score.name: model.name for model in models if (score := points_of(model))}


def revalidate(cohort: Cohort, model: Validated, rows: np.ndarray) -> Validated:
    """In only those of its participants that `rows` keeps."""
    rows = rows & model.rows
    if np.array_equal(rows & cohort.analysed, model.rows & cohort.analysed):
        return model
    return validate(cohort, model.name, model.scorer, rows, model.performance.level, gives_risks(model))


def validate_together(cohort: Cohort, model: Validated, among: np.ndarray) -> pd.DataFrame:
    """Rows like `Performance.by_study`, for some of the model's studies as one sample."""
    tested, performance = cohort.restricted(model.rows), model.performance
    scorer, merged = _AsBefore(model.scorer, model.scorer.coding, tested.only(among)), tested.merged(among)
    rows = validate(
        merged, "", scorer, merged.analysed, performance.level, gives_risks(model)
    ).performance.by_study
    return rows[rows["measure"].isin(performance.measures)]


def gives_risks(model: Validated) -> bool:
    return "slope" in model.performance.measures


def large_enough(roster: Roster, among: np.ndarray) -> np.ndarray:
    """The studies of a mask whose estimates may be taken as normal: all, unless some have few events.

    They are then picked by size, since picking them by their own events would bias calibration.
    """
    if not (among & (roster.rarer < FEW_EVENTS)).any():
        return among
    risk = roster.predicted_events[among].sum() / roster.n[among].sum()
    return among & (roster.n * min(risk, 1 - risk) >= FEW_EVENTS)


def calibrate_models(cohort: Cohort, models: Sequence[Validated]) -> dict[str, CalibrationCurves]:
    return {
        model.name: calibration_curves(cohort.restricted(model.rows), model.scorer, model.performance.level)
        for model in filter(gives_risks, models)
    }


def pooled_rows(models: Sequence[Validated]) -> pd.DataFrame:
    return _stacked({model.name: model.performance.table.drop(columns="group") for model in models})


def study_rows(models: Sequence[Validated]) -> pd.DataFrame:
    return _stacked({model.name: model.performance.by_study for model in models})


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)


def _discrimination_only(performance: Performance) -> Performance:
    scores = performance.scores
    values, ses = (
        {key: part[key] for key in DISCRIMINATION if key in part} for part in (scores.values, scores.ses)
    )
    table, by_study = (
        rows[rows["measure"].isin(DISCRIMINATION)].reset_index(drop=True)
        for rows in (performance.table, performance.by_study)
    )
    scores = replace(scores, values=values, ses=ses, firth=np.zeros_like(scores.firth))
    return replace(performance, table=table, by_study=by_study, scores=scores)
