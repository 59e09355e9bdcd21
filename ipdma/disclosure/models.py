"""The rules for fitted models: each study's own, the pooled ones, and those that are saved."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.building.candidates import UNADJUSTED, PrognosticValue
from ipdma.analysis.building.model import BuiltModel
from ipdma.analysis.case_mix import CaseMix
from ipdma.analysis.causes import CauseSpecific
from ipdma.analysis.characteristics import count_levels
from ipdma.analysis.effects import (
    CompleteCases,
    PooledCoefficients,
    PredictorTests,
    StudyFits,
    fit_studies,
)
from ipdma.analysis.global_model import OneStage
from ipdma.analysis.horizons import Horizons
from ipdma.analysis.landmarks import LandmarkModels
from ipdma.analysis.proportional_hazards import HazardsCheck
from ipdma.analysis.shapes import Shapes
from ipdma.analysis.study_covariates import CovariateEffects
from ipdma.data.coding import INTERCEPT, Coding, Formula
from ipdma.disclosure.census import FEWEST_RESIDUAL_DF, Census
from ipdma.disclosure.counts import is_small
from ipdma.disclosure.rounding import STEP, Checked, round_estimates, round_p_values, step_near, to_step
from ipdma.disclosure.rules import protect, with_hidden
from ipdma.disclosure.scope import Scope, emptied
from ipdma.stats.scales import CLOGLOG, IDENTITY, LOG


def round_linear_predictor(
    mean: pd.Series, sd: pd.Series, coding: Coding, coefficients: np.ndarray, census: Census, scope: Scope
) -> tuple[np.ndarray, np.ndarray]:
    """Its mean and SD in each study. The mean is a sum over levels' counts, so it takes their stand-ins."""
    places = pd.Index(census.cohort.studies).get_indexer(scope.roster.studies)
    shift = sum(
        weight * census.shift(term)[places]
        for weight, term in zip(coefficients[1:], coding.terms, strict=True)
    )
    size = scope.own_coarseness * sd.to_numpy() / np.sqrt(scope.roster.n)
    # So is the SD, unless a number is among the predictors.
    columns = [census.column(name) for name in coding.columns]
    is_a_count = [~own.levels.exact.all(axis=1) | own.moments.has_small_cell for own in columns]
    has_a_number = np.any(
        [~(own.moments.has_small_cell | bool(own.levels.true.size)) for own in columns], axis=0
    )
    hide_sd = (np.any(is_a_count, axis=0) & ~has_a_number)[places] if columns else False
    hide_mean = np.zeros(len(places), bool)
    hide_mean |= hide_sd & np.any([own.moments.hide_mean[places] for own in columns], axis=0)
    for term in coding.terms:
        if any(isinstance(factor, Formula) for factor in term.factors) and not census.shift(term).any():
            hide_mean |= census.moments(census.values(term)).hide_mean[places]
    mean_shown = to_step(mean + shift * scope.rounds, size)
    return np.where(hide_mean, np.nan, mean_shown), np.where(hide_sd, np.nan, to_step(sd, size, sides=(0,)))


@protect.register
def _case_mix(result: CaseMix, census: Census) -> CaseMix:
    coding, table = census.cohort.coding, result.table.copy()
    scope = census.own_models(coding)
    n, coarseness = scope.roster.n, scope.own_coarseness
    table["lp_mean"], table["lp_sd"] = round_linear_predictor(
        table["lp_mean"], table["lp_sd"], coding, result.coefficients, census, scope
    )
    for name in ("own_lp_mean", "own_lp_sd"):
        table[name] = to_step(table[name], coarseness / np.sqrt(scope.roster.rarer.clip(1)))
    for name in ("membership_c", "membership_c_predictors"):
        table[name] = to_step(table[name], coarseness * 0.3 / np.sqrt(n))
    own = ["own_lp_mean", "own_lp_sd"]
    table.loc[scope.withheld | (table["lp_sd"].isna() & result.table["lp_sd"].notna()), own] = np.nan
    table.loc[scope.withheld, "membership_c"] = np.nan
    if coarseness.any():
        table[STEP] = step_near(coarseness * result.table["lp_sd"] / np.sqrt(n))
    table = with_hidden(table, (table.isna() & result.table.notna()).any(axis=1) | ~scope.events.exact)
    # A study's case mix says how many events to expect, which helps to tell its few from a pooled result.
    table = emptied(
        table,
        ((n < max(FEWEST_RESIDUAL_DF, census.least)) & (census.least > 1))
        | (scope.withheld & scope.hides_events()),
    )
    table = table.assign(n=census.sizes.column, events=scope.events.column)
    return replace(result, table=table, coefficients=result.coefficients[:0], roster=scope.shown_roster)


@protect.register
def _study_fits(result: StudyFits, census: Census) -> StudyFits:
    scope = census.own_models(result.coding)
    rare = _rare_terms(result.coding, census)

    def shown(table: pd.DataFrame, weights: np.ndarray) -> pd.DataFrame:
        # A standard error gives the number of carriers back, and an intercept the predictors' overall means.
        table = emptied(table, (rare @ (weights != 0).T).ravel() & table["estimate"].notna())
        table = scope.by_study(table, always=(table["term"] == INTERCEPT).to_numpy())
        return table.assign(firth=table["firth"] & table["estimate"].notna())

    together = None
    if (among := scope.together) is not None:
        merged = Census(census.cohort.merged(among))
        fits = fit_studies(merged.cohort, one_stage=False, effects=result.effects)
        together = scope.pooled(protect(fits, replace(merged, rounds=False)).by_effect, among=among)
    return replace(
        result,
        table=shown(result.table, np.eye(len(result.coding.names))),
        by_effect=shown(result.by_effect, result.effects.weights),
        roster=scope.shown_roster,
        together=together,
    )


def _rare_terms(coding: Coding, census: Census) -> np.ndarray:
    """Studies by coefficients: whether the term is the same for all but a few of the participants."""
    rare = np.zeros((len(census.cohort.studies), len(coding.names)), bool)
    for at, term in enumerate(coding.terms, start=1):
        for name in term.columns:
            column, variable = census.column(name), census.cohort.variables[name]
            rare[:, at] |= column.moments.hide_mean[:-1]
            if variable.levels and len(term.columns) == 1:
                values = term.uncentred({name: pd.Series(pd.Categorical(variable.levels, variable.levels))})
                counts = column.levels.true[:-1] @ (values[:, None] == np.unique(values))
                rare[:, at] |= is_small(counts.sum(axis=1) - counts.max(axis=1), census.least)
                if variable.kind == "categorical":
                    rare[:, at] |= is_small(column.levels.true[:-1, 0], census.least)
    return rare


@protect.register
def _pooled(result: PooledCoefficients, census: Census, scope: Scope | None = None) -> PooledCoefficients:
    scope = scope or census.scope()
    return replace(result, table=scope.pooled(result.table), by_effect=scope.pooled(result.by_effect))


@protect.register
def _complete_cases(result: CompleteCases, census: Census) -> CompleteCases:
    scope = census.scope(result.roster)
    share = to_step(result.share, (census.least > 1) * max(2 * census.least / census.sizes.true.sum(), 0.01))
    pooled = result.pooled and _pooled(result.pooled, census, scope)
    return CompleteCases(pooled, float(share), scope.shown_roster)


@protect.register(PredictorTests)
@protect.register(CovariateEffects)
@protect.register(OneStage)
def _of_all_studies(result: Any, census: Census) -> Any:
    tables = {name: own for name, own in vars(result).items() if isinstance(own, pd.DataFrame)}
    return replace(result, **{name: census.scope().pooled(table, IDENTITY) for name, table in tables.items()})


@protect.register
def _shapes(result: Shapes, census: Census) -> Shapes:
    return replace(result, table=census.scope().pooled(result.table, LOG, "ratio"))


@protect.register
def _hazards(result: HazardsCheck, census: Census) -> HazardsCheck:
    scope = census.scope()
    p_value = round_p_values(np.array([result.p_value]), scope.coarseness())[0]
    p_value = np.nan if scope.hides_everything() else p_value
    return replace(result, table=scope.pooled(result.table, LOG, "ratio"), p_value=p_value)


@protect.register
def _causes(result: CauseSpecific, census: Census) -> CauseSpecific:
    parts = [
        census.scope(result.rosters[hazard]).pooled(rows)
        for hazard, rows in result.table.groupby("hazard", sort=False)
    ]
    return replace(result, table=pd.concat(parts), rosters={})


@protect.register
def _horizons(result: Horizons, census: Census) -> Horizons:
    census = census.beside(result.rosters)
    parts = [
        _of_a_period(census, roster).pooled(result.table[at : at + 1], CLOGLOG)
        for at, roster in enumerate(result.rosters)
    ]
    end_early = {time: census.without_tiny(studies) for time, studies in result.end_early.items()}
    return replace(result, table=pd.concat(parts), rosters=(), end_early=end_early)


@protect.register
def _landmarks(result: LandmarkModels, census: Census) -> LandmarkModels:
    parts, census = [], census.beside(result.rosters)
    for roster, (_, rows) in zip(result.rosters, result.table.groupby("landmark", sort=False), strict=True):
        scope = _of_a_period(census, roster)
        parts += [scope.pooled(rows[:1], CLOGLOG), scope.pooled(rows[1:], LOG)]
    return replace(result, table=pd.concat(parts), rosters=())


def _of_a_period(census: Census, roster: Any) -> Scope:
    """Two periods may differ by a few events."""
    return replace(census.scope(roster), sizes=roster.rarer)


@protect.register
def _prognostic_value(result: PrognosticValue, census: Census) -> PrognosticValue:
    """An unadjusted ratio and its limits give back the table of the candidate by the outcome."""
    cohort, table = census.cohort, result.table
    event = cohort.endpoint.is_predicted_event(cohort.frame)[cohort.analysed].astype(int)
    with_small_cell = []
    for name in table["candidate"].unique():
        if name in cohort.variables and cohort.variables[name].levels:
            counts = count_levels(cohort.frame[name][cohort.analysed], event, 2)[:, 1:]
            if is_small(counts, census.least).any():
                with_small_cell.append(name)
    table = emptied(table, table["candidate"].isin(with_small_cell) & (table["analysis"] == UNADJUSTED))
    return replace(result, table=census.scope().pooled(table, LOG))


@protect.register
def _built(result: BuiltModel, census: Census) -> BuiltModel:
    coarseness, path, validation = census.scope().coarseness(), result.path, result.validation
    if not coarseness:
        return replace(result, table=Checked(result.table))
    if path:
        size = coarseness * path.se
        curve = {"deviance": to_step(path.deviance, size), "se": to_step(path.se, size, sides=(0,))}
        penalties = path.penalties / path.penalties[0] * float(f"{path.penalties[0]:.1g}")
        sizes = to_step(path.sizes, coarseness * path.sizes.max() / 10, sides=(0,))
        path = replace(path, **curve, penalties=penalties, sizes=sizes)
    if validation:
        table = round_estimates(validation.table, coarseness, IDENTITY, "corrected")
        for name in ("apparent", "optimism"):
            table[name] = to_step(validation.table[name], table[STEP])
        shrinkage = round_shrinkage(validation.shrinkage, coarseness)
        validation = replace(validation, table=table, shrinkage=shrinkage)
    table = round_estimates(result.table, coarseness).drop(columns=STEP)
    return replace(result, table=table, path=path, validation=validation)


def round_shrinkage(factor: float, coarseness: float) -> float:
    return float(to_step(factor, coarseness * (1 - factor), sides=(0, 1)))
