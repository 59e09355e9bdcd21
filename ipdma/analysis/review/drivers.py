"""Study characteristics and performance across several models, in the two stages of Damen 2019."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ipdma.analysis.estimates import Estimates
from ipdma.analysis.moderators import Moderator, subgroups, trend
from ipdma.analysis.review.performance import POOLED, Review
from ipdma.params.review import Drivers
from ipdma.stats.fit import Fit
from ipdma.stats.likelihood import NormalLikelihood
from ipdma.stats.meta import MetaRegression, Pooled, pool
from ipdma.stats.meta_tests import combination
from ipdma.stats.mixed import fit_mixed, needs_diagonal
from ipdma.stats.performance import MEASURES, MixedEstimate, pool_mixed_estimates
from ipdma.stats.scales import t_quantile

UNCLEAR, PER_SD = "Not reported", "per SD"
KEYS = ["measure", "characteristic", "category"]
WITHIN_COLUMNS = [
    "validations",
    "value",
    "value_lower",
    "value_upper",
    "difference",
    "estimate",
    "se",
    "lower",
    "upper",
]


@dataclass(frozen=True)
class DriverResults:
    level: float
    anchors: dict[str, float]
    """For each measure, the value assumed for the reference category or the mean."""
    categories: dict[str, list[str]]
    """Of each categorical characteristic, the reference first."""
    within: pd.DataFrame
    """A row for each model and contrast. `estimate` is the coefficient; `value` is the fitted measure in the
    category, or one SD above the mean, and `difference` is how far that lies from the reference."""
    table: pd.DataFrame
    """Each contrast pooled over models. `value` and its limits start from the anchor."""
    mixes_horizons: bool
    has_papers: bool
    """Whether some validations, of one model or of several, are from one paper."""


def find_drivers(review: Review, settings: Drivers) -> DriverResults:
    level, rows = review.level, review.validations.rows
    analysed = rows.index.isin(review.table.index[review.table["use"] == POOLED])
    columns, categories = {}, {}
    for column, (name, values) in zip(
        settings.characteristics, review.validations.labelled(settings.characteristics).items(), strict=True
    ):
        if isinstance(values.dtype, pd.CategoricalDtype):
            declared = review.validations.references.get(column)
            values = _reference_first(values[analysed], rows["model"][analysed], declared).reindex(rows.index)
            categories[name] = list(values.cat.categories)
        columns[name] = values

    records = []
    lines: dict[tuple[str, str], list[MetaRegression]] = {}
    for estimates, own in review.parts():
        for name, values in columns.items():
            if name in categories:
                found = _contrasts(estimates, values[own.index], level)
            else:
                line = trend(estimates, values[own.index], level, over_all=True)
                found = [{"category": PER_SD, "validations": line.n_studies} | _describe(line, line.fit, 1)]
                if line.fit:
                    lines.setdefault((estimates.measure, name), []).append(line.fit)
            records += [
                {"model": estimates.model, "measure": estimates.measure, "characteristic": name} | r
                for r in found
            ]
    within = pd.DataFrame(records, columns=["model", *KEYS, *WITHIN_COLUMNS, "shares"])

    anchors = {
        measure: MEASURES[measure].ideal or settings.reference_c for measure in within["measure"].unique()
    }
    fitted, pooled_rows = dict(iter(within.dropna(subset="estimate").groupby(KEYS))), []
    for measure, anchor in anchors.items():
        scale = MEASURES[measure].scale
        for name in columns:
            for category in categories[name][1:] if name in categories else [PER_SD]:
                own = fitted.get((measure, name, category), within[:0])
                pooled = _pool(own, lines.get((measure, name)), level)
                if review.validations.papers and len(own) > 1:
                    pooled = _allow_for_shared_papers(pooled, own, level)
                limits = {key: getattr(pooled, key) for key in ("estimate", "lower", "upper")}
                natural = scale.natural(scale.link(anchor) + np.array(list(limits.values())))
                pooled_rows.append(
                    dict(zip(KEYS, (measure, name, category), strict=True))
                    | {"reference": categories[name][0] if name in categories else "mean", "models": len(own)}
                    | {"validations": own["validations"].sum(), **limits, "tau": pooled.tau}
                    | dict(zip(("value", "value_lower", "value_upper"), natural, strict=True))
                    | {"status": "ok" if len(own) else "not estimable"}
                )
    return DriverResults(
        level=level,
        anchors=anchors,
        categories=categories,
        within=within.drop(columns="shares"),
        table=pd.DataFrame(pooled_rows),
        mixes_horizons=review.mixes_horizons,
        has_papers=bool(review.validations.papers),
    )


def _reference_first(values: pd.Series, models: pd.Series, declared: str | None) -> pd.Series:
    """The reference is the category present in most models; of several, the one with most validations."""
    present = values.cat.remove_unused_categories()
    order = list(present.cat.categories)
    counts = {one: (models[values == one].nunique(), (values == one).sum()) for one in order}
    order.sort(
        key=lambda one: one != (declared if declared in counts else max(counts, key=counts.__getitem__))
    )
    if values.isna().any() and UNCLEAR not in order:
        order.append(UNCLEAR)
    filled = present.cat.set_categories(order)
    return filled.fillna(UNCLEAR) if UNCLEAR in order else filled


def _contrasts(estimates: Estimates, values: pd.Series, level: float) -> list[dict]:
    groups = subgroups(estimates, values, level)
    fit = groups.fit if groups.table["group"].iloc[0] == values.cat.categories[0] else None
    return [
        {"category": row.group, "validations": row.studies}
        | {"value": row.estimate, "value_lower": row.lower, "value_upper": row.upper}
        | _describe(groups, fit, position)
        for position, row in enumerate(groups.table.itertuples())
    ]


def _describe(result: Moderator, fit: MetaRegression | None, term: int) -> dict:
    if fit is None:
        return {}
    unit, natural, level = np.eye(len(fit.coefficients)), result.of.scale.natural, result.level
    fitted = natural(np.array(combination(fit, np.maximum(unit[0], unit[term]), level)))
    described = dict(zip(("value", "value_lower", "value_upper"), fitted, strict=True))
    if term:
        described |= zip(("estimate", "lower", "upper"), combination(fit, unit[term], level), strict=True)
        described |= {
            "se": np.sqrt(fit.covariance[term, term]),
            "difference": fitted[0] - natural(fit.coefficients[0]),
            "shares": {paper: shares[term] for paper, shares in result.shares.items()},
        }
    return described


def _pool(own: pd.DataFrame, lines: list[MetaRegression] | None, level: float) -> Pooled:
    if len(own) == 1:
        return Pooled(1, *own[["estimate", "se", "lower", "upper"]].iloc[0])
    if not lines:
        return pool(own["estimate"].to_numpy(float), own["se"].to_numpy(float), level)
    fits = [Fit(line.coefficients, line.covariance, np.empty((2, 0))) for line in lines]
    joint = fit_mixed(NormalLikelihood.of(fits), 2, diagonal=needs_diagonal(len(fits), 2), reml=True)
    se, tau = np.sqrt([joint.covariance[1, 1], joint.between[1, 1]])
    return pool_mixed_estimates([MixedEstimate(joint.mean[1], se, tau, len(fits), None)], level)


def _allow_for_shared_papers(pooled: Pooled, own: pd.DataFrame, level: float) -> Pooled:
    """A paper that validates several models makes their coefficients err together, by an unknown amount.

    The interval gains the largest covariance that the shared papers could cause (Cauchy-Schwarz).
    """
    weights = 1 / (own["se"] ** 2 + pooled.tau**2)
    shares = pd.DataFrame(list(own["shares"])).fillna(0).to_numpy()
    parts = (weights / weights.sum() * own["se"]).to_numpy()[:, None] * np.sqrt(shares)
    covariance = np.sum(parts.sum(axis=0) ** 2 - (parts**2).sum(axis=0))
    shared = t_quantile(level, shares.shape[1] - 2) * np.sqrt(max(covariance, 0))
    half_width = np.hypot(pooled.upper - pooled.estimate, shared)
    return replace(pooled, lower=pooled.estimate - half_width, upper=pooled.estimate + half_width)
