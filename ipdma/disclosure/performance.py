"""The rules for a model's performance, in each study, pooled and in parts of the data."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.cross_validation import CrossValidation
from ipdma.analysis.estimates import Funnel, Influence
from ipdma.analysis.moderators import Moderator, Subgroups, Trend
from ipdma.analysis.performance import Validated
from ipdma.analysis.robustness import MEAN_LP, SD_LP, Repeated, Sensitivity
from ipdma.analysis.validation.comparison import Comparison, Differences
from ipdma.analysis.validation.coverage import Coverage, Predictions
from ipdma.analysis.validation.joint import JointPerformance
from ipdma.analysis.validation.performance import validate_together
from ipdma.analysis.validation.ranges import Outside
from ipdma.data.published import Model
from ipdma.disclosure.census import Census
from ipdma.disclosure.counts import is_small
from ipdma.disclosure.descriptions import round_quantiles
from ipdma.disclosure.models import round_linear_predictor, round_shrinkage
from ipdma.disclosure.rounding import (
    STEP,
    Checked,
    conditional_errors,
    round_estimates,
    round_matrix,
    round_record,
    round_tau,
    to_step,
)
from ipdma.disclosure.rules import protect, with_hidden
from ipdma.disclosure.scope import ABOUT_THE_BASELINE, Scope, emptied
from ipdma.stats.scales import IDENTITY, LOGIT

QUARTILES = ["q1", "median", "q3"]


@protect.register
def _validated(result: Validated, census: Census) -> Validated:
    performance = result.performance
    scope = census.scope(performance.roster, result.scorer.coding, fitted=False)
    pooled = [
        scope.pooled(
            performance.table[performance.table["group"] == group], among=members & performance.in_pool
        )
        for group, members in performance.groups.items()
    ]
    together = None
    if (among := scope.together) is not None:
        together = scope.pooled(validate_together(census.cohort, result, among), among=among)
    scores = replace(performance.scores, firth=performance.scores.firth & ~scope.withheld)
    changes = {
        "table": pd.concat(pooled, ignore_index=True),
        "by_study": scope.by_study(performance.by_study, shared=not isinstance(result.scorer, Model)),
        "roster": scope.shown_roster,
        "scores": scores,
        "together": together,
    }
    return replace(result, performance=replace(performance, **changes))


@protect.register
def _cross_validation(result: CrossValidation, census: Census) -> CrossValidation:
    validated, coarseness = protect(result.validated, census), census.scope().coarseness()
    folds = {
        study: replace(fold, shrinkage=round_shrinkage(fold.shrinkage, coarseness))
        for study, fold in result.folds.items()
    }
    return replace(result, table=validated.performance.table, validated=validated, folds=folds)


@protect.register
def _differences(result: Differences, census: Census) -> Differences:
    scope = census.scope(result.roster)
    by_study = scope.by_study(result.by_study, IDENTITY, shared=result.is_cross_validated)
    return replace(
        result, table=scope.pooled(result.table, IDENTITY), by_study=by_study, roster=scope.shown_roster
    )


@protect.register
def _comparison(result: Comparison, census: Census) -> Comparison:
    scope, differences = census.scope(result.roster), protect(result.differences, census)
    return replace(
        result, table=scope.pooled(result.table), differences=differences, roster=scope.shown_roster
    )


@protect.register
def _joint(result: JointPerformance, census: Census) -> JointPerformance:
    scopes, parts, fits = {name: census.scope(roster) for name, roster in result.rosters.items()}, [], {}
    of_c = {"c": "estimate", "c_lower": "lower", "c_upper": "upper", "tau_c": "tau"}
    for name, rows in result.table.groupby("model", sort=False):
        if "c" in rows and (coarseness := scopes[name].coarseness()):
            c = round_estimates(rows[[*of_c, "studies"]].rename(columns=of_c), coarseness, LOGIT)
            rows = round_estimates(rows, coarseness, IDENTITY, sway=scopes[name].sway())
            rows = rows.assign(**{own: c[plain] for own, plain in of_c.items()})
        parts.append(rows)
    for (name, measure), fit in result.fits.items():
        coarseness, errors = (
            max(scopes[name].coarseness(), scopes[name].sway()),
            conditional_errors(fit.covariance),
        )
        matrices: dict[str, Any] = {
            key: round_matrix(getattr(fit, key), errors, coarseness / 2, coarseness)
            for key in ("covariance", "between", "predictive")
        }
        fits[name, measure] = replace(fit, mean=to_step(fit.mean, coarseness * errors), **matrices)
    return replace(result, table=Checked(pd.concat(parts)), fits=fits, rosters={})


@protect.register
def _coverage(result: Coverage, census: Census) -> Coverage:
    return replace(result, table=Checked(result.table), roster=census.scope().shown_roster)


@protect.register
def _predictions(result: Predictions, census: Census) -> Predictions:
    parts, least = [], census.least
    for (model, roster), (_, rows) in zip(
        result.tested, result.table.groupby("model", sort=False), strict=True
    ):
        scope = census.scope(roster, model.coding, fitted=False)
        quartiles = round_quantiles(rows[QUARTILES].to_numpy(), rows["sd"], roster.n, least)
        moments = round_linear_predictor(
            rows["mean"], rows["sd"], model.coding, model.coefficients, census, scope
        )
        rows = rows.assign(**dict(zip(["mean", "sd", *QUARTILES], [*moments, *quartiles.T], strict=True)))
        # A quartile needs enough participants beyond it.
        parts.append(emptied(with_hidden(rows, rows["sd"].isna()), (roster.n < 4 * least) & (least > 1)))
    return replace(result, table=pd.concat(parts))


@protect.register
def _outside(result: Outside, census: Census) -> Outside:
    few_inside, few_outside = is_small(result.counts, census.least).T
    size = np.maximum(100 * census.least / result.counts.sum(axis=1), 1) * (census.least > 1)
    percent = np.maximum(to_step(result.table["percent_outside"], size), 1).clip(max=100)
    table = result.table.assign(percent_outside=np.select([few_outside, few_inside], [np.nan, 100], percent))
    return Outside(Checked(with_hidden(table, few_outside)), result.counts[:0])


@protect.register
def _repeated(result: Repeated, census: Census) -> Repeated:
    """The parts of one variable add up to the whole, so a small one would follow from the others."""
    if result.table.empty:
        return result
    parts, least = [], census.least
    for _, table in result.table.groupby(list(result.table.filter(["model", "variable"])), sort=False):
        rosters = [result.rosters[part] for part in table["part"].unique()]
        scopes = [census.scope(roster) for roster in rosters]
        whole = census.scope()
        outcomes = np.array([roster.outcome_counts.sum(axis=1) for roster in rosters])
        rest = whole.roster.outcome_counts.sum(axis=1) - outcomes.sum(axis=0)
        tied = is_small([*outcomes, rest], least).any() or whole.hides_events()
        sizes = _sizes_of_parts(rosters, census) if "participants" in table else None
        for at, (scope, (_, rows)) in enumerate(zip(scopes, table.groupby("part"), strict=True)):
            if tied:
                scope = replace(
                    scope,
                    touched=np.ones_like(scope.touched),
                    sizes=scope.roster.rarer,
                    least_sway=whole.sway(),
                )
            rows = scope.pooled(rows.drop(columns="part"))
            if sizes is not None:
                rows["participants"] = sizes.column[at]
                if not (sizes.exact[at] or sizes.hidden[at]):
                    rows["participants_lower"], rows["participants_upper"] = sizes[at].bounds
            parts.append(rows)
    return replace(result, table=Checked(pd.concat(parts, ignore_index=True)), rosters=())


def _sizes_of_parts(rosters: list[Any], census: Census) -> Any:
    """Summed from the studies' own, as the table of characteristics shows those."""
    counts = pd.DataFrame([pd.Series(roster.n, roster.studies) for roster in rosters]).T.fillna(0).astype(int)
    sizes = census.sizes[pd.Index(census.cohort.studies).get_indexer(counts.index)]
    recorded = sizes.split(np.column_stack([counts.sum(axis=1), sizes.true - counts.sum(axis=1)]))[:, 0]
    return recorded.split(counts.to_numpy()).total(bool(recorded.total().exact) and len(rosters) <= 3)


@protect.register
def _sensitivity(result: Sensitivity, census: Census) -> Sensitivity:
    scopes = {name: census.scope(roster) for name, roster in result.rosters.items()}
    return replace(
        result,
        influence=[_influence(one, scopes[one.of.model]) for one in result.influence],
        funnels=[_funnel(one, scopes[one.of.model]) for one in result.funnels],
        moderators=[_moderator(one, scopes[one.of.model], census) for one in result.moderators],
        rosters={name: scope.shown_roster for name, scope in scopes.items()},
    )


def _influence(result: Influence, scope: Scope) -> Influence:
    """A withheld study keeps its rounded `change`, or the largest influence would be understated."""
    coarseness, sway = scope.coarseness(), scope.sway() * ABOUT_THE_BASELINE.get(result.of.measure, 0)
    table = round_estimates(result.table, coarseness, sway=sway)
    if STEP in table:
        # Outwards, so that "at most" stays true.
        change, step = result.table["change"].to_numpy(), table[STEP].min()
        table["change"] = (np.sign(change) * np.ceil(np.abs(change) / step) * step).round(12)
    table = emptied(table, scope.withheld[scope.places(table)]).assign(change=table["change"])
    return replace(
        result, table=table, overall=round_record(result.overall, coarseness, result.of.scale, sway=sway)
    )


def _funnel(result: Funnel, scope: Scope) -> Funnel:
    points = result.points.rename(columns={"value": "estimate"})
    points = scope.by_study(points, IDENTITY, always=True).rename(columns={"estimate": "value"})
    coarseness, error = scope.coarseness(), (result.points["se"] ** -2).sum() ** -0.5
    return replace(
        result,
        centre=float(to_step(result.centre, coarseness * error)),
        points=points.dropna(subset="value"),
        test=result.test and round_record(result.test, coarseness, value="slope"),
    )


def _moderator(result: Moderator, scope: Scope, census: Census) -> Moderator:
    coarseness, changes = scope.coarseness(), dict[str, Any]()
    if (fit := result.fit) and coarseness:
        errors = conditional_errors(fit.covariance)
        tau, tau_before = round_tau(np.array([fit.tau, result.tau_before]), coarseness, errors[0])
        rounded: dict[str, Any] = {
            "coefficients": to_step(fit.coefficients, coarseness * errors),
            "wald_covariance": round_matrix(fit.wald_covariance, errors, coarseness / 2),
            "knapp_hartung": float(to_step(fit.knapp_hartung, coarseness)),
        }
        changes = {"fit": replace(fit, **rounded, tau=tau), "tau_before": tau_before}
    if isinstance(result, Subgroups) and len(result.table):
        share = result.table["studies"].clip(lower=1) / len(scope.sizes)
        table = emptied(result.table, (result.table["studies"] == 1) & scope.withheld.any())
        changes["table"] = round_estimates(table, coarseness / np.sqrt(share))
    if isinstance(result, Trend):
        points = result.points.assign(se=result.points["weight"] ** -0.5)
        # A linear predictor's moments are sums over the predictors' counts.
        from_rows = result.characteristic in (MEAN_LP, SD_LP)
        places = scope.places(points)
        points = points[~(scope.withheld | (from_rows & scope.touched & scope.rounds))[places]]
        own = scope.by_study(points, result.of.scale, always=True)
        size = from_rows * coarseness * result.sd
        changes["points"] = own.assign(x=to_step(points["x"], size), weight=own["se"] ** -2).drop(
            columns="se"
        )
        changes["mean"], changes["sd"] = to_step([result.mean, result.sd], size, sides=(0,))
    return replace(result, **changes)
