"""Meet in `ipdma check` whatever would stop a run, as far as the data already show it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ipdma.analysis.building.model import build_model
from ipdma.analysis.building.workbench import Workbench
from ipdma.analysis.final_model import fit_final_model
from ipdma.analysis.global_model import compare_variants, fit_global_models, structure_for
from ipdma.analysis.robustness import divide
from ipdma.analysis.validation.comparison import require_shared_rows
from ipdma.analysis.validation.coverage import find_coverage, scorable
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.impute import impute
from ipdma.data.impute.plan import plan_imputation
from ipdma.data.published import check_terms, plain_term
from ipdma.data.recipe import write_recipe
from ipdma.errors import FitError
from ipdma.parallel import generator
from ipdma.params import Params
from ipdma.report.bias import appraise
from ipdma.stats.variants import Structure


def foresee(cohort: Cohort, settings: Params) -> None:
    """Make the stages' own calls, on the simplest models and without imputing. It raises what they raise."""
    cohort = impute(cohort, settings).cohort if settings.missing.imputed_data else _filled(cohort, settings)
    if settings.workflow == "develop":
        _develop(cohort, settings)
    else:
        _validate(cohort, settings)
    for name, cuts in settings.subgroups.items():
        divide(cohort, name, cuts)
    if settings.risk_of_bias:
        appraise(settings.risk_of_bias, cohort.studies)


def _filled(cohort: Cohort, settings: Params) -> Cohort:
    """Each gap gets a recorded value at random, which makes no problem that the data do not have."""
    if settings.missing.method == "complete_case":
        return cohort
    cohort = replace(cohort, barely_measured=plan_imputation(cohort, settings)[0].barely_measured)
    filling, rng = {}, generator(settings.seed, "check")
    for name, column in cohort.frame.items():
        gaps = column.isna()
        if gaps.any() and not gaps.all() and name not in settings.unimputed_columns():
            values = column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column
            filling[str(name)] = rng.choice(values[~gaps].to_numpy(), gaps.sum())
    return replace(cohort, fillings=(filling,))


def _develop(cohort: Cohort, settings: Params) -> None:
    model, baseline = settings.model, replace(cohort, chosen_coding=Coding(terms=()))
    if settings.selection or settings.bootstrap:
        Workbench(cohort, write_recipe(cohort, settings)).screen()
        cohort = baseline
    else:
        cohort = build_model(cohort, settings).applied_to(cohort)
    common = structure_for(cohort, "common_effect", model)
    if not _all_fit(
        cohort, [common, Structure("single_fit"), Structure("common_effect", per_study_intercepts=True)]
    ):
        # Whether that stops the run depends on the variants that it needs.
        compare_variants(cohort, model.model_copy(update={"test_simulations": 0}))
    if model.separate_by or settings.horizons:
        fit_final_model(baseline, common, model.separate_by, horizons=settings.horizons)


def _all_fit(cohort: Cohort, structures: list[Structure]) -> bool:
    named = {repr(structure): structure for structure in structures}
    try:
        return len(fit_global_models(cohort, named)) == len(named)
    except FitError:
        return False


def _validate(cohort: Cohort, settings: Params) -> None:
    declared = settings.declared_columns()
    coverage = find_coverage(cohort, settings.models, declared)
    if settings.compare:
        require_shared_rows(coverage.rows, settings.compare)
    for marker in settings.markers:
        if marker not in cohort.variables or not cohort.variables[marker].levels:
            coding = Coding(terms=(plain_term(marker, cohort, declared),))
            check_terms(coding, cohort)
            for model in coverage.tested:
                scorable(
                    cohort, replace(model, coding=coding, coefficients=np.ones(2)), coverage.rows[model.name]
                )
