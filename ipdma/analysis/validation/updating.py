"""How much of each model needs estimating again (Vergouwe 2017), and does that help?"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.global_model import FEWEST_FOR_RANDOM_EFFECTS
from ipdma.analysis.performance import Validated
from ipdma.analysis.result import Result
from ipdma.analysis.validation.refitting import Refit, refit, require_events, structure_of
from ipdma.analysis.varying import fit_varying
from ipdma.data.cohort import Cohort
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel, model_of
from ipdma.data.published import Model
from ipdma.data.roster import SHOWN
from ipdma.errors import FitError
from ipdma.params.validate import Updating
from ipdma.stats.rubin import combine_chi_squares
from ipdma.stats.updating import Recipe, mean_intercept_p_value, shared_change_p_value
from ipdma.stats.variants import GlobalFit, fit_estimable


@dataclass(frozen=True)
class Update:
    model: Model
    method: str
    before: Validated
    refit: Refit | None
    """None if the model stays as published."""
    saved: SavedModel


@dataclass(frozen=True, repr=False)
class Updates(Result):
    table: pd.DataFrame
    """model, method, minus_2_log_lik, df and p_value against the model's last row, selected, status."""
    updates: tuple[Update, ...]
    failed: Mapping[str, str]
    """The reason for each model that could not be updated."""
    settings: Updating
    level: float
    n_imputations: int


def update_models(
    cohort: Cohort, validated: Sequence[Validated], settings: Updating, seed: int, level: float = 0.95
) -> Updates:
    """Each model, in the studies in which it was tested. The method is chosen once, before the folds."""
    tests, updates, failed = [], [], {}
    for before in validated:
        model, tested = before.scorer, cohort.restricted(before.rows)
        assert isinstance(model, Model)
        if model.given.risk:
            tested = tested.predicting(tested.endpoint.for_bare_risks())
        recipes, fitted = recipes_for(model), None
        try:
            require_events(tested)
            test = closed_test(tested, model, recipes)
            method = choose_method(test, settings)
            if method != "original":
                fitted = refit(tested, model.name, model.coding, recipes[method], settings.folds, seed, level)
        except FitError as error:
            failed[model.name] = str(error).split(". ")[0].rstrip(".") + "."
            continue
        published = Equation(horizon=cohort.endpoint.predicted_at, coefficients=model.coefficients.tolist())
        studies = [*model.developed_in, *(tested.studies if fitted else ())]
        equation = fitted.equation(tested) if fitted else model.equation or published
        saved = model_of(tested, model.coding, [equation], studies, level)
        tests.append(test.assign(selected=test["method"] == method, status=SHOWN))
        updates.append(Update(model, method, before, fitted, saved))
    table = pd.concat(tests, ignore_index=True) if tests else pd.DataFrame()
    return Updates(table, tuple(updates), failed, settings, level, cohort.n_imputations)


def closed_test(cohort: Cohort, model: Model, recipes: Mapping[str, Recipe]) -> pd.DataFrame:
    """Tests of the most extensive update against each simpler one: by likelihood ratio in one study.

    Over several, the change must be one that studies share, so it is tested against their variation. The
    published model is right if the new intercept is 0 on average and is all that is needed: two tests,
    joined by Simes' rule. A few studies can hardly test the first, so there it has no p-value.
    """
    structure, deviances, k = structure_of(cohort), defaultdict(list), 0
    fits: dict[str, list[GlobalFit]] = {method: [] for method in recipes}
    for sample in cohort.samples(model.coding):
        likelihood = sample.likelihood()
        k = likelihood.shape[0]
        if model.gives_risks and k == 1:
            deviances["original"].append(likelihood.expand(model.coefficients[None]).deviance[0])
        for method, recipe in recipes.items():
            fits[method].append(fit_estimable(likelihood.reduce(recipe.basis, recipe.offset), structure))
            deviances[method].append(fits[method][-1].deviance)

    sizes = {method: max(len(fit.coefficients) - len(fit.dropped) for fit in fits[method]) for method in fits}
    fullest, rows = list(recipes)[-1], []
    varying = fit_varying(cohort, model.coding, held=model.coefficients).heterogeneity if k > 1 else None
    for method, own in deviances.items():
        df = sizes[fullest] - sizes.get(method, 0)
        if not df:
            p_value = 1.0
        elif varying is None:
            p_value = combine_chi_squares(np.subtract(own, deviances[fullest]), df)
        else:
            p_value = shared_change_p_value(varying, model.coefficients, k, slope_is_free=method == "slope")
        rows.append({"method": method, "minus_2_log_lik": np.mean(own), "df": df, "p_value": p_value})
    if model.gives_risks and k > 1:
        p_value, cohorts = np.nan, len(set(cohort.studies) - set(cohort.case_control))
        if cohorts >= FEWEST_FOR_RANDOM_EFFECTS:
            p_value = mean_intercept_p_value(fits["intercept"], cohorts)
            if rows[0]["df"]:
                smaller, larger = sorted([p_value, rows[0]["p_value"]])
                p_value = min(2 * smaller, larger)
        rows.insert(0, {"method": "original", "p_value": p_value})
    rows[-1]["p_value"] = np.nan
    table = pd.DataFrame(rows, columns=["model", "method", "minus_2_log_lik", "df", "p_value"])
    return table.assign(model=model.name)


def recipes_for(model: Model) -> dict[str, Recipe]:
    """Points are on no scale of risk, and with one term a new slope is already a refit."""
    published, n_terms = model.coefficients, len(model.coding.terms)
    recipes = {"intercept": Recipe.intercept(published)} if model.gives_risks else {}
    if n_terms > 0:
        recipes["slope"] = Recipe.weighing(published)
    if n_terms > 1:
        recipes["refit"] = Recipe.refit(published * model.gives_risks)
    return recipes


def choose_method(test: pd.DataFrame, settings: Updating) -> str:
    """The simplest that passes its test. One that was asked for but does not apply yields to the nearest."""
    methods = list(test["method"])
    if settings.method == "auto":
        return next((row.method for row in test.itertuples() if row.p_value >= settings.alpha), methods[-1])
    if settings.method in methods:
        return settings.method
    return methods[0] if settings.method in ("original", "intercept") else methods[-1]
