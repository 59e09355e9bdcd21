"""Does the model work in a study that was left out? Internal-external cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from ipdma.analysis.final_model import FinalModel, for_group
from ipdma.analysis.performance import Validated, assess
from ipdma.analysis.result import Result
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.errors import FitError
from ipdma.parallel import map_tasks
from ipdma.params.develop import GlobalModel, HeldOutIntercept
from ipdma.stats.likelihood import StudyLikelihood
from ipdma.stats.slices import study_slices
from ipdma.stats.variants import GlobalFit, Structure, fit_estimable, shrink

# From here on a fold's time goes to numpy, so threads can share the rows instead of copying them.
ROWS_FOR_THREADS = 100_000


class Procedure(Protocol):
    """The data-driven steps of model building."""

    def repeat(self, cohort: Cohort) -> tuple[Coding, float]:
        """The terms and the shrinkage factor that these participants alone lead to."""


@dataclass(frozen=True)
class Fold:
    """The model developed without one study."""

    coding: Coding
    coefficients: np.ndarray
    shrinkage: float = 1
    dropped: tuple[str, ...] = ()
    """Terms that the other studies could not estimate."""
    similar_study: str | None = None


@dataclass(frozen=True)
class HeldOutModels:
    """Scores each study by the model that was developed without it."""

    folds: Mapping[str, Fold]

    @property
    def coding(self) -> Coding:
        """That of the fold with fewest terms."""
        return min((fold.coding for fold in self.folds.values()), key=lambda coding: len(coding.terms))

    def linear_predictor(self, cohort: Cohort, frame: pd.DataFrame) -> np.ndarray:
        lp, shared = np.empty(len(frame)), cohort.coding.matrix(frame)
        slices = study_slices(cohort.study_index, len(cohort.studies))
        for study, rows in zip(cohort.studies, slices, strict=True):
            fold = self.folds[study]
            x = shared[rows] if fold.coding == cohort.coding else fold.coding.matrix(frame.iloc[rows])
            lp[rows] = x @ fold.coefficients
        return lp


@dataclass(frozen=True, repr=False)
class CrossValidation(Result):
    table: pd.DataFrame
    """The pooled performance."""
    validated: Validated
    folds: Mapping[str, Fold]
    failed: Mapping[str, str]
    """The reason for each study without a fold."""
    structure: Structure
    intercept: HeldOutIntercept
    data_driven: bool
    endpoint: Endpoint


@dataclass(frozen=True)
class _Plan:
    study: int
    group: str
    training: np.ndarray
    coding: Coding
    shrinkage: float


def cross_validate(
    cohort: Cohort,
    structure: Structure,
    separate_by: str | None = None,
    intercept: HeldOutIntercept = "average",
    procedure: Procedure | None = None,
    level: float = 0.95,
) -> CrossValidation:
    """Leave out each study in turn, develop the model in the rest of its group, and test it in that study.

    A fold's coefficients are averaged over the imputations, as the published model's are.
    """
    groups, studies, everyone = cohort.groups(separate_by), cohort.studies, range(len(cohort.studies))
    group_of = {
        study: group for group, members in groups.items() for study in np.flatnonzero(members).tolist()
    }
    failed = {
        studies[at]: "no other study is in its group" for at in everyone if groups[group_of[at]].sum() == 1
    }
    if len(failed) == len(studies):
        raise FitError(
            f"Every study has its own value of '{separate_by}', so none can be left out. Remove separate_by."
        )

    def plan_fold(study: int) -> _Plan | str:
        others = np.array(everyone) != study
        try:
            coding, shrinkage = procedure.repeat(cohort.only(others)) if procedure else (cohort.coding, 1.0)
        except FitError as error:
            return f"model building failed without it ({str(error).split('. ')[0].rstrip('.')})"
        return _Plan(study, group_of[study], groups[group_of[study]] & others, coding, shrinkage)

    left_out = [at for at in everyone if studies[at] not in failed]
    planned = dict(zip(left_out, map_tasks(plan_fold, left_out, "model building in each fold"), strict=True))
    failed |= {studies[at]: reason for at, reason in planned.items() if isinstance(reason, str)}
    plans = [plan for plan in planned.values() if isinstance(plan, _Plan)]
    imputed = map_tasks(
        lambda number: _fit_folds(cohort, number, plans, groups, structure),
        range(cohort.n_imputations),
        "imputations",
    )
    distances = _case_mix_distances(cohort) if intercept == "most_similar" else None
    folds = {}
    for plan, fits in zip(plans, zip(*imputed, strict=True), strict=True):
        if any(fit is None for fit in fits):
            failed[studies[plan.study]] = "the model could not be fitted without it"
        else:
            folds[studies[plan.study]] = _combine_fold(plan, fits, studies, distances)
    if not folds:
        raise FitError("No study can be left out: the others hold too few events to fit the model.")

    tested = np.array([study in folds for study in studies])
    held_out = cohort.only(tested)
    if intercept == "outcome_rate":
        folds = _recalibrated(held_out, folds)
    measured = cohort.measured.to_dict("index")
    in_pool = np.array([all(map(measured[study].get, fold.coding.columns)) for study, fold in folds.items()])
    tested_groups = {group: members[tested] for group, members in groups.items() if members[tested].any()}
    scorer = HeldOutModels(folds)
    performance = assess(held_out, scorer, level, tested_groups, in_pool)
    validated = Validated("Cross-validated model", scorer, held_out.analysed, performance)
    return CrossValidation(
        table=performance.table,
        validated=validated,
        folds=folds,
        failed=failed,
        structure=structure,
        intercept=intercept,
        data_driven=procedure is not None,
        endpoint=cohort.endpoint,
    )


def at_other_horizons(cohort: Cohort, result: CrossValidation, model: FinalModel) -> list[CrossValidation]:
    """The same folds, with the terms and shrinkage that each arrived at, for each further horizon."""
    return [
        cross_validate(
            cohort.predicting(other.endpoint),
            other.structure,
            model.separate_by,
            result.intercept,
            _Replay(cohort, result),
            result.validated.performance.level,
        )
        for other in model.others
    ]


def with_random_intercept(
    cohort: Cohort, result: CrossValidation, settings: GlobalModel
) -> CrossValidation | None:
    """The same folds with a random intercept, if the user chose an intercept per study."""
    if settings.intercepts != "per_study" or result.structure.variant != "common_effect":
        return None
    structure, level = (
        replace(result.structure, per_study_intercepts=False),
        result.validated.performance.level,
    )
    return cross_validate(
        cohort, structure, settings.separate_by, result.intercept, _Replay(cohort, result), level
    )


@dataclass(frozen=True)
class _Replay:
    """Gives each fold the terms and shrinkage that it has already arrived at."""

    cohort: Cohort
    result: CrossValidation

    def repeat(self, cohort: Cohort) -> tuple[Coding, float]:
        (left_out,) = set(self.cohort.studies) - set(cohort.studies)
        fold = self.result.folds.get(left_out)
        return (fold.coding, fold.shrinkage) if fold else (cohort.coding, 1)


def _fit_folds(
    cohort: Cohort,
    imputation: int,
    plans: list[_Plan],
    groups: Mapping[str, np.ndarray],
    structure: Structure,
) -> list[GlobalFit | None]:
    shared = cohort.sample(imputation).likelihood()

    def fit(
        likelihood: StudyLikelihood, own: Structure, start: GlobalFit | None, shrinkage: float
    ) -> GlobalFit | None:
        try:
            return shrink(likelihood, own, fit_estimable(likelihood, own, start), shrinkage)
        except FitError:
            return None

    # The fit to a whole group is only where each fold's search starts, which saves most of its passes.
    starts = {
        g: fit(shared.only(kept), for_group(structure, kept, cohort.coding), None, 1)
        for g, kept in groups.items()
    }

    def fit_fold(plan: _Plan) -> GlobalFit | None:
        members, start, likelihood = groups[plan.group], starts[plan.group], shared
        if plan.coding != cohort.coding:
            start, likelihood = None, cohort.sample(imputation, plan.coding).likelihood()
        start = start and start.start_for(plan.training[members])
        fold = fit(
            likelihood.only(plan.training), for_group(structure, members, plan.coding), start, plan.shrinkage
        )
        return fold and replace(fold, by_study=fold.by_study[:, :1].copy(), fixed=None, mixed=None)

    return map_tasks(fit_fold, plans, "left-out studies", threads=cohort.roster.n.sum() > ROWS_FOR_THREADS)


def _combine_fold(
    plan: _Plan, fits: tuple[GlobalFit, ...], studies: tuple[str, ...], distances: np.ndarray | None
) -> Fold:
    coefficients = np.mean([fit.coefficients for fit in fits], axis=0)
    dropped = tuple(
        plan.coding.names[term] for term in sorted({term for fit in fits for term in fit.dropped})
    )
    if distances is None:
        return Fold(plan.coding, coefficients, plan.shrinkage, dropped)
    nearest = distances[plan.study, plan.training].argmin()
    coefficients[0] = np.mean([fit.by_study[nearest, 0] for fit in fits])
    return Fold(
        plan.coding, coefficients, plan.shrinkage, dropped, studies[np.flatnonzero(plan.training)[nearest]]
    )


def _case_mix_distances(cohort: Cohort) -> np.ndarray:
    """Squared Mahalanobis distances between the studies' mean predictors. Outcomes play no part."""
    means, gram = 0.0, 0.0
    for sample in cohort.samples():
        means += np.array([sample.x[rows].mean(axis=0) for rows in sample.study_rows()])
        gram += sample.x.T @ sample.x
    whitened = np.linalg.solve(np.linalg.cholesky(gram), np.transpose(means)).T
    # A case-control study has no intercept to lend.
    return np.where(cohort.roster.case_control, np.inf, ((whitened[:, None] - whitened) ** 2).sum(axis=2))


def _recalibrated(cohort: Cohort, folds: Mapping[str, Fold]) -> dict[str, Fold]:
    """Shift each intercept to its held-out study's outcome rate, where that study can estimate the shift."""
    scores = assess(cohort, HeldOutModels(folds)).scores
    shifts = zip(folds.items(), np.nan_to_num(scores.values["citl"]), strict=True)
    return {
        study: replace(fold, coefficients=np.append(fold.coefficients[0] + shift, fold.coefficients[1:]))
        for (study, fold), shift in shifts
    }
