"""The rules for the models that give risks: the global one, and published ones once they are updated."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.final_model import FinalModel
from ipdma.analysis.global_model import VariantComparison
from ipdma.analysis.new_setting import RiskProfiles
from ipdma.analysis.validation.extension import AddedValue, Stack
from ipdma.analysis.validation.local import LocalModels
from ipdma.analysis.validation.refitting import Refit
from ipdma.analysis.validation.updating import Updates
from ipdma.data.coding import Coding, Score, Term
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel
from ipdma.disclosure.census import Census
from ipdma.disclosure.models import round_shrinkage
from ipdma.disclosure.rounding import (
    STEP,
    Checked,
    conditional_errors,
    round_estimates,
    round_matrix,
    round_p_values,
    step_near,
    to_step,
)
from ipdma.disclosure.rules import protect
from ipdma.disclosure.scope import Scope, emptied, share_of_sway
from ipdma.errors import DataError
from ipdma.stats.meta import median_odds_ratio
from ipdma.stats.scales import IDENTITY, LOG
from ipdma.stats.variants import GlobalFit

GIVES_A_COUNT_AWAY = "The model rests on a small count of events or non-events, and would give it away."
# How far one participant typically moves a deviance.
DEVIANCE_OF_ONE = 3


def _errors(covariance: np.ndarray, between: np.ndarray | None, k: int) -> np.ndarray:
    """Conditional ones. An average over the studies is uncertain by their variation too."""
    errors = conditional_errors(covariance)
    if between is not None and errors[0]:
        errors[0] = np.fmax(errors[0], np.sqrt(between[0, 0] / max(k, 1)))
    return errors


def _round_fit(fit: GlobalFit, coarseness: float, sway: float) -> GlobalFit:
    if not coarseness:
        return fit
    errors, sways = (
        _errors(fit.covariance, fit.between, len(fit.by_study)),
        sway * _intercept(fit.coefficients),
    )
    return replace(
        fit,
        coefficients=to_step(fit.coefficients, np.maximum(coarseness, sways) * errors, sides=(0,)),
        covariance=round_matrix(fit.covariance, errors, coarseness / 2, sways),
        between=round_matrix(fit.between, errors, coarseness, sways),
        tau_slope=float(to_step(fit.tau_slope, coarseness * max(fit.tau_slope, 0.1))),
    )


def _intercept(coefficients: Any) -> np.ndarray:
    return np.arange(len(coefficients)) == 0


def round_equation(
    equation: Equation, coarseness: float, sway: Any = 0, coefficients: Any = None
) -> Equation:
    if not coarseness or equation.covariance is None:
        return equation
    matrices = {name: getattr(equation, name) for name in ("covariance", "between", "predictive")}
    matrices = {name: np.array(matrix) for name, matrix in matrices.items() if matrix is not None}
    errors = _errors(matrices["covariance"], matrices.get("between"), equation.n_studies)
    sways = sway if np.ndim(sway) else sway * _intercept(errors)
    if coefficients is None:
        coefficients = to_step(equation.coefficients, np.maximum(coarseness, sways) * errors, sides=(0,))
    rounded = {}
    for name, matrix in matrices.items():
        gives_limits = name != "between"
        own = coarseness / 4 if gives_limits else coarseness
        rounded[name] = round_matrix(matrix, errors, own, sways, upwards=gives_limits).tolist()
    return Equation.model_validate(equation.model_dump() | rounded | {"coefficients": list(coefficients)})


@protect.register
def _global_fit(result: GlobalFit, census: Census) -> GlobalFit:
    scope = census.scope()
    return _round_fit(result, scope.coarseness(), scope.sway())


def _round_deviances(deviances: pd.Series, scope: Scope) -> np.ndarray:
    """Their differences move much less with one participant than they do themselves."""
    coarseness, best = max(scope.coarseness(), scope.sway()), deviances.min()
    if not coarseness:
        return deviances.to_numpy()
    gaps = deviances.to_numpy() - best
    return to_step(best, scope.least * DEVIANCE_OF_ONE) + to_step(gaps, coarseness * 2 * np.sqrt(gaps + 1))


@protect.register
def _variants(result: VariantComparison, census: Census) -> VariantComparison:
    scope, table = census.scope(), result.table
    coarseness, sway = scope.coarseness(), _sway(scope, result.structure)
    if not coarseness:
        return replace(result, table=Checked(table))
    fits = {variant: _round_fit(fit, coarseness, sway) for variant, fit in result.fits.items()}
    deviance = _round_deviances(table["minus_2_log_lik"], scope)
    size = (scope.events if result.endpoint.is_censored else census.sizes).total().middle
    tau = table["model"].map({variant: fit.tau_intercept for variant, fit in fits.items()})
    tau = tau.where(table["tau_intercept"].notna()).round(10)
    table = table.assign(
        minus_2_log_lik=deviance,
        aic=deviance + 2 * table["parameters"],
        bic=(deviance + np.log(size) * table["parameters"]).round(1),
        tau_intercept=tau,
        tau_slope=table["model"].map({variant: fit.tau_slope for variant, fit in fits.items()}),
        median_odds_ratio=tau.map(median_odds_ratio).round(2),
        **{
            name: round_p_values(p.to_numpy(float), max(coarseness, sway))
            for name, p in table.filter(like="p_value").items()
        },
        **{STEP: step_near(scope.least * DEVIANCE_OF_ONE)},
    )
    moved = result.confounded
    size = coarseness * (moved["across"] - moved["within"]).abs() / 2
    moved = moved.assign(across=to_step(moved["across"], size), within=to_step(moved["within"], size))
    return replace(
        result,
        table=Checked(table),
        fits=fits,
        used=_round_fit(result.used, coarseness, sway),
        confounded=moved,
    )


def _sway(scope: Scope, structure: Any, among: Any = slice(None)) -> float:
    """The plain mean of an intercept per study rests on the study with fewest events as much as on any."""
    if scope.rounds and structure.per_study_intercepts and scope.hides_events(among):
        return np.sqrt(scope.least)
    return scope.sway(among)


@protect.register
def _final_model(result: FinalModel, census: Census) -> FinalModel:
    census = census.beside([model.roster for model in (result, *result.others)])
    scope, names = census.scope(result.roster, result.coding), result.coding.names
    by_group, fits, tables, effects = {}, {}, [], []
    by_study = result.by_study["estimate"].to_numpy().reshape(-1, len(names)).copy()
    for group, members in result.groups.items():
        if scope.rounds and scope.hides_everything(members):
            where = f" This is so where '{result.separate_by}' is '{group}'." if result.separate_by else ""
            raise DataError(
                f"{GIVES_A_COUNT_AWAY}{where} Add studies, or merge groups or categories. To see the report "
                "for yourself, run with --unprotected."
            )
        coarseness, sway, fit = (
            scope.coarseness(members),
            _sway(scope, result.structure, members),
            result.fits[group],
        )
        by_group[group] = equation = round_equation(result.by_group[group], coarseness, sway)
        shown = np.array(equation.coefficients)
        fits[group] = replace(
            _round_fit(fit, coarseness, sway), coefficients=shown, between=np.array(equation.between)
        )
        steps = np.maximum(coarseness, sway * _intercept(names)) * _errors(
            fit.covariance, fit.between, members.sum()
        )
        table, by_effect = (rows[rows["group"] == group] for rows in (result.table, result.by_effect))
        table, by_effect = (
            round_estimates(rows, coarseness, sway=sway * share_of_sway(rows)) for rows in (table, by_effect)
        )
        if coarseness:
            known = table["estimate"].notna()
            table = table.assign(estimate=np.where(known, shown, np.nan), **{STEP: step_near(steps)})
            # The settings' departures add up to 0, so each is rounded by its own study's size.
            sizes = steps * np.sqrt(scope.roster.n[members].sum() / scope.roster.n[members, None])
            by_study[members] = (shown + to_step(by_study[members] - fit.coefficients, sizes)).round(12)
        tables.append(table)
        effects.append(by_effect)
    table, coarseness = pd.concat(tables), scope.coarseness()
    return replace(
        result,
        table=table,
        by_effect=table if result.effects.are_terms else pd.concat(effects),
        by_study=emptied(
            result.by_study.assign(estimate=by_study.ravel()), scope.withheld.repeat(len(names))
        ),
        fits=fits,
        by_group=by_group,
        shrinkage=round_shrinkage(result.shrinkage, coarseness),
        coding=_with_round_centres(result.coding, census) if coarseness else result.coding,
        roster=scope.shown_roster,
        others=tuple(protect(other, census) for other in result.others),
    )


def _with_round_centres(coding: Coding, census: Census) -> Coding:
    """A centre is a mean over all participants, from which the studies' means would leave the hidden ones."""
    cohort, n = census.cohort, census.sizes.total().middle
    frame, centres = cohort.frame[coding.columns][cohort.analysed], {}
    plain = [term for term in coding.terms if len(term.factors) == 1]
    for term in plain:
        values = term.uncentred(frame)
        spread = (
            np.nanmax(values) - np.nanmin(values) if isinstance(term.factors[0], Score) else np.nanstd(values)
        )
        centres[term.name] = float(to_step(term.centre + census.shift(term)[-1], census.least * spread / n))

    def centre(term: Term) -> float:
        """An interaction's is the product of its factors'."""
        of_factors = [centres[one.name] for one in plain if one.factors[0] in term.factors]
        whole = len(of_factors) == len(term.factors)
        return float(f"{np.prod(of_factors):.12g}" if whole else f"{term.centre:.2g}")

    return Coding(terms=tuple(term.model_copy(update={"centre": centre(term)}) for term in coding.terms))


@protect.register
def _profiles(result: RiskProfiles, census: Census) -> RiskProfiles:
    scope, link = census.scope(), census.cohort.endpoint.link
    # The limits are those for a new setting, which are at least twice as wide as the risk's own.
    table = round_estimates(result.table, scope.coarseness() / 2, link, "risk", scope.sway() / 2)
    limits = round_estimates(result.table, scope.coarseness(), link, "risk", scope.sway())
    table = table.assign(
        lower=limits["lower"].clip(upper=table["risk"]), upper=limits["upper"].clip(table["risk"])
    )
    return replace(result, table=table)


def _refit(refit: Refit, saved: SavedModel, census: Census) -> tuple[Refit, SavedModel]:
    """The few parameters that were estimated are rounded, and the coefficients follow from them."""
    scope = census.scope(
        refit.validated.performance.roster,
        refit.coding,
        len(refit.fit.coefficients) == len(refit.coding.names),
    )
    coarseness, sway = scope.coarseness(), scope.sway()
    fit = _round_fit(refit.fit, coarseness, sway)
    coefficients = refit.recipe.coefficients(np.append(refit.fit.coefficients[0], fit.coefficients[1:]))
    error = _errors(refit.fit.covariance, refit.fit.between, len(fit.by_study))[0]
    intercept = to_step(coefficients[0], max(coarseness, sway) * error)
    parameters = np.append(refit.fit.coefficients[0] + intercept - coefficients[0], fit.coefficients[1:])
    fit = replace(fit, coefficients=parameters.round(12) if coarseness else parameters)
    coefficients = np.append(intercept, coefficients[1:])[np.isin(refit.coding.names, saved.coding.names)]
    equation = round_equation(saved.equations[0], coarseness, sway, coefficients)
    refit = replace(refit, fit=fit, validated=protect(refit.validated, census))
    return refit, saved.model_copy(update={"equations": (equation,)})


@protect.register
def _updates(result: Updates, census: Census) -> Updates:
    census = census.beside([update.before.performance.roster for update in result.updates])
    updates, tables, failed = [], [], dict(result.failed)
    for update in result.updates:
        scope = census.scope(update.before.performance.roster, update.model.coding, update.method == "refit")
        if scope.hides_everything():
            failed[update.model.name] = GIVES_A_COUNT_AWAY
            continue
        rows = result.table[result.table["model"] == update.model.name]
        p_values = round_p_values(rows["p_value"].to_numpy(float), scope.coarseness())
        tables.append(
            rows.assign(minus_2_log_lik=_round_deviances(rows["minus_2_log_lik"], scope), p_value=p_values)
        )
        refit, saved = _refit(update.refit, update.saved, census) if update.refit else (None, update.saved)
        updates.append(replace(update, before=protect(update.before, census), refit=refit, saved=saved))
    table = Checked(pd.concat(tables) if tables else pd.DataFrame())
    return replace(result, table=table, updates=tuple(updates), failed=failed)


@protect.register
def _stack(result: Stack, census: Census) -> Stack | str:
    scope = census.scope(result.best.performance.roster, result.refit.coding, fitted=False)
    if scope.hides_everything():
        return GIVES_A_COUNT_AWAY
    refit, saved = _refit(result.refit, result.saved, census)
    table = scope.pooled(result.table)
    if STEP in table:
        steps = step_near(scope.coarseness() * conditional_errors(result.refit.fit.covariance))
        table.loc[1:, ["estimate", STEP]] = np.column_stack([refit.fit.coefficients, steps])[1:]
    return Stack(table, refit, protect(result.best, census), protect(result.differences, census), saved)


@protect.register
def _added_value(result: AddedValue, census: Census) -> AddedValue:
    if not result.rosters:
        return result
    census = census.beside(list(result.rosters.values()))
    pooled, effects, by_study = [], [], []
    for (model, marker), roster in result.rosters.items():
        scope = census.scope(roster, result.codings[model, marker], fitted=False)
        gains, ratios, each = (
            table[(table["model"] == model) & (table["marker"] == marker)]
            for table in (result.table, result.effects, result.by_study)
        )
        shown = scope.pooled(gains, IDENTITY)
        if STEP in shown:
            # A c statistic's error is about 0.3 / √events, and a Brier score's no more.
            size = (
                np.maximum(scope.coarseness(), 3 * scope.sway() * share_of_sway(gains))
                * 0.3
                / np.sqrt(max(roster.rarer.sum(), 1))
                * (gains["without"] / 0.75)
            )
            without = to_step(gains["without"].where(shown["without"].notna()), size)
            change = to_step(gains["with"] - gains["without"], shown[STEP])
            shown = shown.assign(**{"without": without, "with": (without + change).round(12)})
        pooled.append(shown)
        effects.append(scope.pooled(ratios, LOG))
        by_study.append(scope.by_study(each, IDENTITY, shared=True))
    tables = {"table": pd.concat(pooled), "effects": pd.concat(effects), "by_study": pd.concat(by_study)}
    return replace(result, **tables, rosters={})


@protect.register
def _local_models(result: LocalModels, census: Census) -> LocalModels:
    assert result.saved
    scope = census.scope(result.before.performance.roster, result.saved.coding)
    coarseness = scope.own_coarseness * scope.touched
    equations = [
        round_equation(equation, own)
        for equation, own in zip(result.saved.equations, coarseness, strict=True)
    ]
    table = scope.by_study(result.coefficients)
    table["estimate"] = np.where(
        table["estimate"].notna(), np.ravel([one.coefficients for one in equations]), np.nan
    )
    shown = tuple(one for one, withheld in zip(equations, scope.withheld, strict=True) if not withheld)
    saved = result.saved.model_copy(update={"equations": shown}) if shown else None
    return LocalModels(
        protect(result.before, census), protect(result.after, census), table, saved, result.n_folds
    )
