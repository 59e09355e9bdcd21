"""Making more of a model: stacking it with others (Debray 2014), or adding a marker."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd

from ipdma.analysis.performance import POOLED_COLUMNS, Validated
from ipdma.analysis.result import Result, standings
from ipdma.analysis.validation.comparison import Differences, comparable, paired_differences, shared_rows
from ipdma.analysis.validation.coverage import scorable
from ipdma.analysis.validation.performance import revalidate
from ipdma.analysis.validation.refitting import Refit, refit
from ipdma.data.coding import Coding, Term, terms_of
from ipdma.data.cohort import Cohort
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel, model_of
from ipdma.data.published import Declared, Model, joined, plain_term
from ipdma.data.roster import Roster, with_status
from ipdma.errors import FitError
from ipdma.stats.meta import Pooled
from ipdma.stats.scales import LOG
from ipdma.stats.updating import Recipe

STACKED = "Stacked model"


@dataclass(frozen=True, repr=False)
class Stack(Result):
    table: pd.DataFrame
    """term (`intercept` or a model), estimate, lower, upper. A weight held at 0 has no limits."""
    refit: Refit
    best: Validated
    """The single model with the highest c in the same participants."""
    differences: Differences
    saved: SavedModel


@dataclass(frozen=True, repr=False)
class AddedValue(Result):
    table: pd.DataFrame
    """model, marker, measure, its cross-validated value `without` and `with` it, and the difference."""
    standing: pd.Series
    """Of the differences."""
    effects: pd.DataFrame
    """model, marker, term, and its odds or hazard ratio given the model's linear predictor."""
    by_study: pd.DataFrame
    rosters: Mapping[tuple[str, str], Roster]
    """For each model and marker that was assessed."""
    codings: Mapping[tuple[str, str], Coding]
    skipped: Mapping[tuple[str, str], str]
    """The reason for each model and marker that could not be assessed."""
    level: float


def stack_models(
    cohort: Cohort, validated: Sequence[Validated], names: Sequence[str], folds: int, seed: int
) -> Stack | str | None:
    """The stack, or the reason why it could not be fitted. None unless two models share a participant."""
    chosen = comparable(validated, names)
    if len(chosen) < 2:
        return None
    rows, level = shared_rows(chosen), chosen[0].performance.level
    shared, models = cohort.restricted(rows), [_model(one) for one in chosen]
    coding, indices = joined(models)
    try:
        fitted = refit(
            shared, STACKED, coding, Recipe.weighing(*indices, non_negative=True), folds, seed, level
        )
    except FitError as error:
        return str(error)
    singles = [revalidate(cohort, one, rows) for one in chosen]
    best = max(singles, key=lambda one: one.performance.standing)
    table = _weights_table(["intercept", *(model.name for model in models)], fitted, shared)
    studies = [*(study for model in models for study in model.developed_in), *shared.studies]
    saved = model_of(shared, *_without_zeros(coding, fitted.equation(shared)), studies, level)
    return Stack(table, fitted, best, paired_differences(cohort, [best, fitted.validated]), saved)


def _without_zeros(coding: Coding, equation: Equation) -> tuple[Coding, list[Equation]]:
    """A predictor that only models of no weight use need not be measured."""
    used = np.append(True, np.array(equation.coefficients[1:]) != 0)
    numbers = equation.model_dump() | {"coefficients": list(compress(equation.coefficients, used))}
    for name in ("covariance", "between", "predictive"):
        if numbers[name]:
            numbers[name] = np.array(numbers[name])[np.ix_(used, used)].tolist()
    return Coding(terms=tuple(compress(coding.terms, used[1:]))), [Equation.model_validate(numbers)]


def added_value(
    cohort: Cohort,
    validated: Sequence[Validated],
    markers: Sequence[str],
    declared: Declared,
    folds: int,
    seed: int,
) -> AddedValue:
    """Each recalibrated model against the same with the marker, both cross-validated in the same folds."""
    level, pooled, effects, by_study, skipped = validated[0].performance.level, [], [], [], {}
    rosters, codings = {}, {}
    for marker in markers:
        variable = cohort.variables.get(marker)
        terms = terms_of(variable) if variable else [plain_term(marker, cohort, declared)]
        label = variable.label if variable else marker
        for one in validated:
            names = {"model": one.name, "marker": label}
            try:
                without, extended = _with_and_without(cohort, one, terms, folds, seed)
            except FitError as error:
                skipped[one.name, label] = str(error)
                continue
            differences = paired_differences(cohort, [without.validated, extended.validated])
            table = differences.table.assign(**names).drop(columns="reference")
            for name, fitted in {"without": without, "with": extended}.items():
                table[name] = [fitted.validated.performance.pooled(key).estimate for key in table["measure"]]
            pooled.append(table)
            rosters[one.name, label], codings[one.name, label] = differences.roster, extended.coding
            by_study.append(differences.by_study.assign(**names).drop(columns="reference"))
            pooled_weights = extended.pooled_weights(cohort.restricted(extended.validated.rows))
            effects.append(_marker_ratios(terms, pooled_weights[2:]).assign(**names))
    table, ratios, each = (
        pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        for parts in (pooled, effects, by_study)
    )
    return AddedValue(
        table, standings(table.get("estimate", pd.Series())), ratios, each, rosters, codings, skipped, level
    )


def _marker_ratios(terms: Sequence[Term], pooled: Sequence[Pooled]) -> pd.DataFrame:
    table = pd.DataFrame([asdict(one.natural(LOG)) for one in pooled])[[*POOLED_COLUMNS, "n_studies"]]
    table.insert(0, "term", [term.label for term in terms])
    return with_status(table)


def _with_and_without(
    cohort: Cohort, validated: Validated, terms: Sequence[Term], folds: int, seed: int
) -> tuple[Refit, Refit]:
    model, level = _model(validated), validated.performance.level
    coding, (index,) = joined([model], terms)
    own, columns = len(joined([model])[0].names), Coding(terms=tuple(terms)).columns
    if len(coding.names) < own + len(terms) or (
        list(columns) == [terms[0].name] and columns[0] in model.coding.columns
    ):
        raise FitError("The model already includes it.")
    measured = cohort.study.isin(np.array(cohort.studies)[cohort.fully_measured(columns)])
    rows = scorable(cohort, replace(model, coding=coding, coefficients=index), validated.rows & measured)
    if not rows.any():
        raise FitError("No study that tests the model recorded it.")
    tested, additions = cohort.restricted(rows), np.eye(len(index))[own:]
    return (
        refit(tested, "without", coding, Recipe.weighing(index), folds, seed, level),
        refit(tested, "with", coding, Recipe.weighing(index, *additions), folds, seed, level),
    )


def _model(validated: Validated) -> Model:
    assert isinstance(validated.scorer, Model)
    return validated.scorer


def _weights_table(names: Sequence[str], fitted: Refit, cohort: Cohort) -> pd.DataFrame:
    """The limits allow that the weights vary between studies, and take those held at 0 as given."""
    weights = fitted.fit.coefficients
    free = np.append(True, weights[1:] > 0)
    pooled = replace(
        fitted, recipe=replace(fitted.recipe, basis=fitted.recipe.basis[:, free])
    ).pooled_weights(cohort)
    table = pd.DataFrame({"term": names, "estimate": weights, "lower": np.nan, "upper": np.nan})
    table.loc[free, "lower"] = np.fmin([one.lower for one in pooled], weights[free])
    table.loc[free, "upper"] = np.fmax([one.upper for one in pooled], weights[free])
    table.loc[1:, "lower"] = table["lower"].clip(lower=0)
    return table
