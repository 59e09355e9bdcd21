"""The calls for work in Python. Each takes from the cohort's settings whatever the command would."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import ValidationError

from ipdma.analysis import (
    calibration,
    case_mix,
    cross_validation,
    effects,
    final_model,
    global_model,
    study_covariates,
)
from ipdma.analysis.building.model import BuiltModel, Procedure, build_model
from ipdma.analysis.performance import Scorer
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.impute import impute
from ipdma.data.load import load_cohort
from ipdma.data.model_file import SavedModel
from ipdma.disclosure import Census, protect
from ipdma.errors import ParamsError
from ipdma.params import Params, load_params
from ipdma.params.develop import GlobalModel, HeldOutIntercept
from ipdma.params.explain import explain
from ipdma.params.stages import Stages
from ipdma.params.text import as_list
from ipdma.run.plan import plan_stages
from ipdma.stats.variants import Structure

Result = TypeVar("Result")

# What the stages hand each other on the way to a model and its cross-validation.
_ON_THE_WAY = {
    "participants",
    "imputed",
    "cohort",
    "procedure",
    "fits",
    "pooled",
    "final_model",
    "validation",
}


@dataclass(frozen=True, eq=False)
class ProjectCohort(Cohort):
    """A cohort with the settings that it was read with, and the terms that they lead to."""

    settings: Params = field(kw_only=True, repr=False)
    built: BuiltModel | None = field(default=None, repr=False)
    """What `shapes`, `interactions`, `selection` and `bootstrap` decided."""


@dataclass(frozen=True, repr=False)
class ProjectFits(effects.StudyFits):
    """The studies' fits, with the project's confidence level for pooling them."""

    level: float = field(kw_only=True)


def read_cohort(
    data: pd.DataFrame | str | Path | None = None, *, params: str | Path | None = None, **settings: Any
) -> ProjectCohort:
    """Read, harmonise and impute, then choose the model's terms as `ipdma run` does.

    `settings` are keys of a params file, and overrule those of `params`. None gives a key its default.
    """
    if isinstance(data, str | Path):
        settings["data"] = Path(data).resolve()
    checked = _checked(params, settings)
    _refuse_edited_stages(checked)
    cohort = impute(load_cohort(checked, data if isinstance(data, pd.DataFrame) else None), checked).cohort
    built = build_model(cohort, checked, checked.confidence) if checked.workflow == "develop" else None
    return ProjectCohort(
        **_parts(built.applied_to(cohort) if built else cohort), settings=checked, built=built
    )


def compare_case_mix(cohort: Cohort) -> case_mix.CaseMix:
    """The spread of the linear predictor in each study, and how well a study can be told from the rest."""
    return _without_small_counts(case_mix.compare_case_mix(cohort), cohort)


def fit_studies(cohort: Cohort, coding: Coding | None = None, one_stage: bool | None = None) -> ProjectFits:
    """The model in each study alone."""
    fits = _without_small_counts(effects.fit_studies(cohort, coding, one_stage), cohort)
    return ProjectFits(**_parts(fits), level=_level(cohort, None))


def pool_coefficients(fits: effects.StudyFits, level: float | None = None) -> effects.PooledCoefficients:
    """The studies' coefficients pooled, with their variation between studies."""
    return effects.pool_coefficients(fits, level or (fits.level if isinstance(fits, ProjectFits) else 0.95))


def compare_variants(
    cohort: Cohort, settings: GlobalModel | None = None, seed: int | None = None
) -> global_model.VariantComparison:
    """Fit the variants and choose one. `settings` overrules the project's `model`, key by key."""
    project, given = _settings(cohort), settings.as_given() if settings else {}
    for key in ("separate_by", "held_out_intercept"):
        if key in given and given[key] != getattr(project.model, key):
            raise ParamsError(
                f"`{key}` has no part in comparing the variants, and later calls would not see it. "
                f'Give it to read_cohort, as model={{"{key}": {given[key]!r}}}.'
            )
    model = project.model.model_copy(update=given)
    return global_model.compare_variants(cohort, model, project.seed if seed is None else seed)


def explain_heterogeneity(
    cohort: Cohort, covariates: Sequence[str], structure: Structure, level: float | None = None
) -> study_covariates.CovariateEffects:
    """How far each study-level covariate accounts for the differences between studies."""
    return study_covariates.explain_heterogeneity(cohort, covariates, structure, _level(cohort, level))


def cross_validate(
    cohort: Cohort,
    structure: Structure,
    separate_by: str | None = None,
    intercept: HeldOutIntercept | None = None,
    procedure: cross_validation.Procedure | None = None,
    level: float | None = None,
) -> cross_validation.CrossValidation:
    """Leave out each study in turn. Knots, selection and shrinkage are decided again without it."""
    model = _settings(cohort).model
    result = cross_validation.cross_validate(
        cohort,
        structure,
        separate_by or model.separate_by,
        intercept or model.held_out_intercept,
        procedure or _procedure(cohort),
        _level(cohort, level),
    )
    return _without_small_counts(result, cohort)


def calibration_curves(
    cohort: Cohort, scorer: Scorer, level: float | None = None
) -> calibration.CalibrationCurves:
    """Observed against predicted risk, in the studies that the scorer has predictions for."""
    if isinstance(scorer, cross_validation.HeldOutModels):
        cohort = cohort.only(np.isin(cohort.studies, list(scorer.folds)))
    return _without_small_counts(
        calibration.calibration_curves(cohort, scorer, _level(cohort, level)), cohort
    )


def fit_final_model(
    cohort: Cohort,
    structure: Structure,
    separate_by: str | None = None,
    shrinkage: float | None = None,
    level: float | None = None,
) -> final_model.FinalModel:
    """The model in all studies, or in each group of them, shrunk by the factor that the bootstrap found."""
    if shrinkage is None:
        procedure = _procedure(cohort)
        shrinkage = procedure.shrinkage if procedure else 1
    separate_by = separate_by or _settings(cohort).model.separate_by
    level, horizons = _level(cohort, level), _settings(cohort).horizons
    model = final_model.fit_final_model(cohort, structure, separate_by, shrinkage, level, horizons)
    return _without_small_counts(model, cohort)


def saved_model(cohort: Cohort, model: final_model.FinalModel, level: float | None = None) -> SavedModel:
    """What `model.json` holds, with an equation for each of the project's `horizons`."""
    return final_model.saved_model(cohort, model, level or model.level)


def _without_small_counts(result: Result, cohort: Cohort) -> Result:
    return protect(result, Census(cohort, rounds=False))


def _checked(params: str | Path | None, settings: dict[str, Any]) -> Params:
    if settings.get("extends"):
        raise ParamsError("`extends` works only inside a params file. Give that file as params=.")
    if params is not None:
        known = Params.model_fields
        defaults = {
            key: known[key].get_default(call_default_factory=True)
            for key, value in settings.items()
            if value is None and key in known
        }
        return load_params(params, **settings).model_copy(update=defaults)
    try:
        return Params.model_validate(settings)
    except ValidationError as error:
        raise ParamsError(as_list("The settings have", explain(error, Params, settings, {}))) from None


def _refuse_edited_stages(settings: Params) -> None:
    if settings.stages.folder:
        built_in = [step.code for step in plan_stages(settings.model_copy(update={"stages": Stages()}))]
        for step in plan_stages(settings):
            if _ON_THE_WAY & set(step.declared.writes) and step.code not in built_in:
                raise ParamsError(
                    f"`stages.folder` has its own {step.path.name}, which these calls do not run, so their "
                    "results could differ from the report's. Use run_project, or pass stages=None."
                )


def _parts(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record)}


def _settings(cohort: Cohort) -> Params:
    return cohort.settings if isinstance(cohort, ProjectCohort) else Params.model_validate({})


def _level(cohort: Cohort, given: float | None) -> float:
    return given or _settings(cohort).confidence


def _procedure(cohort: Cohort) -> Procedure | None:
    return cohort.built.procedure if isinstance(cohort, ProjectCohort) and cohort.built else None
