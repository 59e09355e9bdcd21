"""Which global model is enough?"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from ipdma.analysis.contrasts import Effects, readable_effects
from ipdma.analysis.result import Result
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN
from ipdma.errors import FitError
from ipdma.parallel import generator, map_tasks
from ipdma.params.develop import GlobalModel, Variant
from ipdma.stats.closed_test import bootstrap_p_value, chi_squared_p_value, select_variant, simulate_statistic
from ipdma.stats.fixed import UnestimableTerm
from ipdma.stats.meta import median_odds_ratio
from ipdma.stats.mixed import deviance_at, needs_diagonal
from ipdma.stats.variants import (
    NEGLIGIBLE_SHIFT,
    GlobalFit,
    Structure,
    combine_global_fits,
    fit_variant,
    shifts,
)

FEWEST_FOR_RANDOM_EFFECTS = 5
FEWEST_FOR_AN_INTERCEPT = 5
MOST_FAILED_SIMULATIONS = 0.2
# With fewer, the fully stratified model's Laplace likelihood keeps rising with T, whatever the truth.
FEWEST_EVENTS_PER_PARAMETER = 2
NOTABLE_SHIFT = 1.0
WITHOUT_RANDOM_SLOPES: tuple[Variant, ...] = ("single_fit", "common_effect")

Untested = Literal[
    "few_studies", "many_coefficients", "few_events", "per_study_intercepts", "no_predictors", "fit_failed"
]


@dataclass(frozen=True, repr=False)
class VariantComparison(Result):
    table: pd.DataFrame
    """model, minus_2_log_lik, parameters, aic, bic, tau_intercept, tau_slope, median_odds_ratio, p_value,
    selected, status. With a parametric bootstrap, also p_value_chi_squared."""
    fits: Mapping[Variant, GlobalFit]
    structure: Structure
    """The variant that later stages use."""
    suggested: Variant
    """The closed test's choice. `auto` takes it, unless it is the single fit."""
    used: GlobalFit
    """The fit of `structure`."""
    favoured: tuple[Variant, Variant] | None
    """By AIC and by BIC. None if they do not tell the variants apart."""
    confounded: pd.DataFrame
    """term, label, across, within: the effects that differences between studies move by much."""
    untested: Untested | None
    simulations: int
    failed_simulations: int
    n_studies: int
    n_imputations: int
    endpoint: Endpoint


@contextmanager
def explaining_unestimable(coding: Coding) -> Iterator[None]:
    """Turn a term's position into an error that names it and the way out."""
    try:
        yield
    except UnestimableTerm as error:
        term, others = coding.names[error.term], [f"'{coding.names[at]}'" for at in error.partners if at]
        if others:
            cause = f"is collinear with {', '.join(others)}. Remove one of them from the predictors."
        elif error.partners:
            cause = (
                "does not vary within any study that can estimate it. Remove it from the predictors; a "
                "characteristic of whole studies belongs in study_covariates."
            )
        else:
            cause = (
                "predicts the outcome perfectly in some participants, so its effect has no finite estimate. "
                "Merge its rare levels with others, or remove it from the predictors."
            )
        raise FitError(f"The term '{term}' {cause}") from None


def suits_intercept_per_study(cohort: Cohort) -> bool:
    """With few studies, unless one has so few events that its intercept would swamp their plain mean."""
    rarer = cohort.roster.rarer[~cohort.roster.case_control]
    return (
        len(cohort.studies) < FEWEST_FOR_RANDOM_EFFECTS
        and not ((rarer > 0) & (rarer < FEWEST_FOR_AN_INTERCEPT)).any()
    )


def structure_for(cohort: Cohort, variant: Variant, settings: GlobalModel) -> Structure:
    """Studies are counted here once, before any split into groups or folds."""
    k = len(cohort.studies)
    wanted = settings.intercepts == "per_study" or (
        settings.intercepts == "auto" and suits_intercept_per_study(cohort)
    )
    return Structure(
        variant,
        per_study_intercepts=wanted and settings.variant in ("auto", *WITHOUT_RANDOM_SLOPES),
        index_from_single_fit=settings.rank_1_index == "single_fit",
        diagonal=needs_diagonal(k, len(cohort.coding.names)),
    )


def fit_global_models(cohort: Cohort, structures: Mapping[str, Structure]) -> dict[str, list[GlobalFit]]:
    """Each structure's fit to every imputation. One that does not converge in them all is left out."""

    def fit_imputation(number: int) -> dict[str, GlobalFit]:
        likelihood, fits = cohort.sample(number).likelihood(), {}
        for name, structure in structures.items():
            try:
                fits[name] = replace(fit_variant(likelihood, structure), fixed=None, mixed=None)
            except UnestimableTerm:
                raise
            except FitError:
                continue
        return fits

    with explaining_unestimable(cohort.coding):
        imputed = map_tasks(fit_imputation, range(cohort.n_imputations), "imputations")
    return {
        name: [fits[name] for fits in imputed] for name in structures if all(name in fits for fits in imputed)
    }


@dataclass(frozen=True, repr=False)
class OneStage(Result):
    table: pd.DataFrame
    """term, estimate, se, tau."""
    by_effect: pd.DataFrame


def fit_one_stage(cohort: Cohort) -> OneStage | None:
    """The mixed model that matches two-stage pooling. None with too few studies or no convergence."""
    if len(cohort.studies) < FEWEST_FOR_RANDOM_EFFECTS:
        return None
    fits = fit_global_models(cohort, {"full": structure_for(cohort, "fully_stratified", GlobalModel())})
    if not fits:
        return None
    fit = combine_global_fits(fits["full"])
    return OneStage(
        _contrasts(fit, Effects.of_terms(cohort.coding)), _contrasts(fit, readable_effects(cohort))
    )


def _contrasts(fit: GlobalFit, effects: Effects) -> pd.DataFrame:
    weights = effects.weights
    se, tau = (
        np.vecdot(weights @ matrix, weights).clip(0) ** 0.5 for matrix in (fit.covariance, fit.between)
    )
    return pd.DataFrame({"term": effects.names, "estimate": weights @ fit.coefficients, "se": se, "tau": tau})


def compare_intercepts(cohort: Cohort, structure: Structure) -> dict[str, GlobalFit] | None:
    """The common-effect model both ways, if it has an intercept per study."""
    if structure.variant != "common_effect" or not structure.per_study_intercepts:
        return None
    both = {"per_study": structure, "random": replace(structure, per_study_intercepts=False)}
    return {kind: combine_global_fits(fits) for kind, fits in fit_global_models(cohort, both).items()}


def compare_variants(cohort: Cohort, settings: GlobalModel | None = None, seed: int = 1) -> VariantComparison:
    """Fit the variants, test each against the fully stratified model, and choose unless the user has."""
    settings = settings or GlobalModel()
    k, p = len(cohort.studies), len(cohort.coding.names)
    # The likelihood of a model with an intercept per study cannot be set beside a mixed model's.
    per_study = structure_for(cohort, "common_effect", settings).per_study_intercepts
    simple_only = per_study or k < FEWEST_FOR_RANDOM_EFFECTS or p == 1
    worth_fitting = (
        WITHOUT_RANDOM_SLOPES if simple_only else [v for v in get_args(Variant) if v != "rank_2" or p > 2]
    )
    sparse = k > p and cohort.roster.rarer.sum() < FEWEST_EVENTS_PER_PARAMETER * p * (p + 3) / 2
    if sparse:
        worth_fitting = [variant for variant in worth_fitting if variant != "fully_stratified"]
    variants = [variant for variant in get_args(Variant) if variant in (*worth_fitting, settings.variant)]
    structures = {variant: structure_for(cohort, variant, settings) for variant in variants}
    imputed = fit_global_models(cohort, structures)
    fits = {variant: combine_global_fits(imputed[variant]) for variant in variants if variant in imputed}

    obstacles: dict[Untested, bool] = {
        "few_studies": k < FEWEST_FOR_RANDOM_EFFECTS,
        "no_predictors": p == 1,
        "many_coefficients": k <= p,
        "per_study_intercepts": per_study,
        "few_events": sparse,
        "fit_failed": bool(set(variants) - {"rank_2"} - set(fits)),
    }
    untested = next((reason for reason, applies in obstacles.items() if applies), None)
    p_values: dict[Variant, float] = {}
    chi_squared: dict[Variant, float] = {}
    simulations, failed = 0 if untested else settings.test_simulations, 0
    at_pooled = {} if untested else _deviances_at_pooled(cohort, fits)
    for variant in [tested for tested in at_pooled if tested != "fully_stratified"]:
        pairs = zip(imputed[variant], imputed["fully_stratified"], strict=True)
        statistics = np.array([simple.deviance - full.deviance for simple, full in pairs])
        gap = at_pooled[variant] - at_pooled["fully_stratified"]
        p_values[variant] = chi_squared[variant] = chi_squared_p_value(statistics, gap, variant, p)
        if simulations and np.isfinite(chi_squared[variant]):
            simulated = _simulate_null(cohort, structures[variant], fits[variant], simulations, seed)
            p_values[variant] = bootstrap_p_value(statistics, gap, variant, p, simulated)
            failed += int(np.isnan(simulated).sum())

    suggested: Variant = "common_effect" if untested else select_variant(p_values)
    # With all effects free to vary too, the test often misses a baseline risk that plainly does.
    automatic: Variant = "common_effect" if suggested == "single_fit" else suggested
    chosen = automatic if settings.variant == "auto" else settings.variant
    if chosen not in fits:
        raise FitError(
            f"The {chosen} model did not converge: the studies hold too few events for it. "
            "Set model.variant to a simpler one, or use fewer predictors."
        )
    table = _comparison_table(cohort, variants, fits).assign(p_value=lambda rows: rows["model"].map(p_values))
    if simulations:
        table["p_value_chi_squared"] = table["model"].map(chi_squared)
    table["selected"] = table["model"] == chosen
    table["status"] = np.where(table["model"].isin(list(fits)), SHOWN, NOT_ESTIMABLE)

    structure, used = structures[chosen], fits[chosen]
    within = _fit_within_studies(cohort, structure) or used
    moved = _moved_effects(readable_effects(cohort), used, within)
    distorted = settings.variant == settings.intercepts == "auto" and (moved["size"] > NEGLIGIBLE_SHIFT).any()
    # A stratified partial likelihood is free of bias, and needs no model for the studies' baselines.
    stratified = cohort.endpoint.is_censored and chosen == "common_effect" and within is not used
    if distorted or stratified:
        structure, used = replace(structure, within_studies=True), within
    by_aic, by_bic = (table.loc[table[criterion].idxmin(), "model"] for criterion in ("aic", "bic"))
    return VariantComparison(
        table=table,
        fits=fits,
        structure=structure,
        suggested=suggested,
        used=used,
        favoured=(by_aic, by_bic) if np.ptp(table["aic"].dropna()) > 0.05 else None,
        confounded=moved[moved["size"] > NOTABLE_SHIFT].drop(columns="size"),
        untested=untested,
        simulations=simulations,
        failed_simulations=failed,
        n_studies=k,
        n_imputations=cohort.n_imputations,
        endpoint=cohort.endpoint,
    )


def _fit_within_studies(cohort: Cohort, structure: Structure) -> GlobalFit | None:
    """The same variant with effects from within studies alone. None if they already are, or if it fails."""
    if not cohort.coding.terms or (structure.variant == "common_effect" and structure.per_study_intercepts):
        return None
    variant = "common_effect" if structure.variant == "single_fit" else structure.variant
    fits = fit_global_models(cohort, {"within": replace(structure, variant=variant, within_studies=True)})
    return combine_global_fits(fits["within"]) if fits else None


def _moved_effects(effects: Effects, across: GlobalFit, within: GlobalFit) -> pd.DataFrame:
    """Each effect in both fits, and the `size` of the difference in standard errors, largest first."""
    weights = effects.weights
    table = pd.DataFrame({"term": effects.names, "label": effects.labels})
    table["across"], table["within"] = weights @ across.coefficients, weights @ within.coefficients
    table["size"] = shifts(across, within, weights)
    return table[1:].sort_values("size", ascending=False)


def _deviances_at_pooled(cohort: Cohort, fits: Mapping[Variant, GlobalFit]) -> dict[Variant, float]:
    """Each variant's mean deviance over the imputations, with its parameters fixed at their pooled values."""
    if cohort.n_imputations == 1:
        return {variant: fit.deviance for variant, fit in fits.items()}

    def evaluate(number: int) -> list[float]:
        likelihood = cohort.sample(number).likelihood()
        return [deviance_at(likelihood, fit.coefficients, fit.between, fit.by_study) for fit in fits.values()]

    deviances = map_tasks(evaluate, range(cohort.n_imputations), "imputations")
    return dict(zip(fits, np.mean(deviances, axis=0), strict=True))


def _simulate_null(cohort: Cohort, structure: Structure, fit: GlobalFit, count: int, seed: int) -> np.ndarray:
    def simulate_batch(numbers: np.ndarray) -> list[float]:
        likelihood = cohort.sample(numbers[0] % cohort.n_imputations).likelihood()
        generators = (generator(seed, "closed test", structure.variant, number) for number in numbers)
        return [simulate_statistic(likelihood, structure, fit, rng) for rng in generators]

    batches = [np.arange(first, count, 20) for first in range(min(20, count))]
    simulated = np.concatenate(map_tasks(simulate_batch, batches, f"bootstrap of {structure.variant}"))
    if np.isnan(simulated).mean() > MOST_FAILED_SIMULATIONS:
        raise FitError(
            f"Over {MOST_FAILED_SIMULATIONS:.0%} of the parametric-bootstrap fits failed. "
            "Set model.test_simulations to 0, or choose model.variant yourself."
        )
    return simulated


def _comparison_table(
    cohort: Cohort, variants: list[Variant], fits: Mapping[Variant, GlobalFit]
) -> pd.DataFrame:
    # BIC counts participants, or events when the outcome is censored.
    size = (cohort.roster.events if cohort.endpoint.is_censored else cohort.roster.n).sum()
    n_baselines, rows = len(cohort.studies) - np.sum(cohort.roster.case_control), {}
    for variant, fit in fits.items():
        tau = fit.tau_intercept if variant != "single_fit" and n_baselines > 1 else np.nan
        rows[variant] = {
            "minus_2_log_lik": fit.deviance,
            "parameters": fit.n_parameters,
            "aic": fit.deviance + 2 * fit.n_parameters,
            "bic": fit.deviance + np.log(size) * fit.n_parameters,
            "tau_intercept": tau,
            "tau_slope": fit.tau_slope,
            "median_odds_ratio": median_odds_ratio(tau),
        }
    return pd.DataFrame.from_dict(rows, orient="index").reindex(variants).rename_axis("model").reset_index()
