"""Does it work in a left-out study?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import pandas as pd

from ipdma.analysis.calibration import CalibrationCurves
from ipdma.analysis.cross_validation import CrossValidation
from ipdma.analysis.performance import ENOUGH_EVENTS, Performance
from ipdma.data.cohort import ALL
from ipdma.data.endpoint import Endpoint
from ipdma.report import numbers, performance
from ipdma.report.blocks import Answer, Block, Bullets, Export, Headline, Method, Text, cite, ref
from ipdma.report.develop.wording import model_name
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences
from ipdma.stats.performance import MEASURES

INTERCEPTS = {
    "average": "The left-out study was given the average intercept and effects of the others.",
    "most_similar": "The left-out study was given the average effects, and the intercept of the study "
    "whose mean predictor values were nearest to its own (Mahalanobis distance).",
    "outcome_rate": "The left-out study was given the average effects, and an intercept recalibrated to its "
    "own outcome rate. Calibration-in-the-large and O:E are then ideal by construction and validate nothing.",
}


def methods(result: CrossValidation) -> list[Method]:
    scores = result.validated.performance
    others = "the other studies of its group" if len(scores.groups) > 1 else "the other studies"
    fixed = "The variant and the imputations were" if scores.n_imputations > 1 else "The variant was"
    text = sentences(
        f"The {model_name(result.structure)} was validated by internal–external cross-validation "
        f"{cite('royston2004', 'debray2013')}: each study in turn was left out, the model was developed in "
        f"{others}, and its predictions were tested in that study.",
        result.data_driven and "Every data-driven step of model building was repeated in each fold.",
        f"{fixed} fixed beforehand.",
        INTERCEPTS[result.intercept],
        f"Studies with fewer than {ENOUGH_EVENTS} events or non-events are marked as imprecise "
        f"{cite('vergouwe2005')}.",
    )
    own = Method("Internal–external cross-validation", text, covers=["model_building", "predictions_method"])
    return [own, performance.performance_methods([scores], result.endpoint)]


def _recalibrated(result: CrossValidation) -> str:
    return ", after recalibrating the intercept" if result.intercept == "outcome_rate" else ""


def pooled_table(result: CrossValidation) -> list[Block]:
    scores = result.validated.performance
    caption = f"Pooled performance in left-out studies{_recalibrated(result)}."
    return [
        Text(
            f"{ref('tbl', 'iecv_pooled')} gives the pooled performance, {ref('fig', 'iecv_c')} each study’s "
            f"discrimination and {ref('fig', 'iecv_calibration')} its calibration."
        ),
        performance.pooled_table(scores.table, "group", scores.level, "iecv_pooled", caption),
    ]


def horizons_table(others: Sequence[CrossValidation]) -> list[Block]:
    """Pooled only, since a study's results at two horizons could give away a few events between them."""
    if not others:
        return []
    parts = [
        one.table.assign(horizon=one.endpoint.predicted_at, risk=f"Risk{one.endpoint.when}") for one in others
    ]
    rows = pd.concat(parts, ignore_index=True)
    rows["risk"] += ["" if group == ALL else f", {group}" for group in rows["group"]]
    whens = numbers.listed((one.endpoint.when.strip() for one in others), 10)
    caption = f"Pooled performance in left-out studies for the risk {whens}{_recalibrated(others[0])}."
    table = performance.pooled_table(
        rows, "risk", others[0].validated.performance.level, "iecv_horizons", caption
    )
    text = sentences(
        f"{ref('tbl', table.name)} repeats the validation, in the same folds, for the risk {whens}.",
        *(
            f"For the risk{one.endpoint.when}, the model could not be fitted without "
            f"{numbers.listed(one.failed, 12)}."
            for one in others
            if one.failed
        ),
    )
    return [Text(text), replace(table, data=rows.drop(columns="risk"))]


def study_table(result: CrossValidation) -> list[Block]:
    caption = f"Performance in each study when it was left out{_recalibrated(result)}."
    table = performance.study_table(result.validated.performance, "iecv_by_study", caption)
    return signposted(table, "list", "each study’s estimates")


def intercepts_table(result: CrossValidation, with_random: CrossValidation | None) -> list[Block]:
    if with_random is None:
        return []
    both = pd.concat(
        [
            result.table.assign(intercepts="Intercept per study"),
            with_random.table.assign(intercepts="Random intercept"),
        ]
    )
    both["model"] = both["intercepts"] + ["" if group == ALL else f", {group}" for group in both["group"]]
    caption = (
        "Pooled performance in left-out studies with an intercept per study and with a random intercept."
    )
    return [
        Text(f"{ref('tbl', 'iecv_intercepts')} repeats the validation with a random intercept."),
        performance.pooled_table(
            both, "model", result.validated.performance.level, "iecv_intercepts", caption
        ),
    ]


def affected_folds(result: CrossValidation) -> list[Block]:
    reasons = defaultdict(list)
    for study, reason in result.failed.items():
        reasons[f"not validated, because {reason}"].append(study)
    for study, fold in result.folds.items():
        if fold.dropped:
            terms = numbers.listed(f"“{term}”" for term in fold.dropped)
            reasons[f"the other studies could not estimate {terms}, so the model went without"].append(study)
    studies = result.validated.performance.by_study[["study"]].drop_duplicates()
    folds = studies.assign(
        terms=[", ".join(fold.coding.names[1:]) for fold in result.folds.values()],
        shrinkage=[fold.shrinkage for fold in result.folds.values()],
        intercept_from=[fold.similar_study for fold in result.folds.values()],
        status="ok",
    )
    blocks: list[Block] = (
        [Export("iecv_folds", folds)] if result.data_driven or result.intercept == "most_similar" else []
    )
    if reasons:
        items = [f"{numbers.listed(studies, 12)}: {reason}." for reason, studies in reasons.items()]
        blocks += [Text("Some folds were affected."), Bullets(items)]
    return blocks


def forest_plots(result: CrossValidation) -> list[Block]:
    scores = result.validated.performance
    calibration = "Calibration in each left-out study. Vertical lines mark the ideal values."
    return [
        *performance.forest_plots(scores, "iecv_c", "Discrimination in each left-out study.", ["c"]),
        *performance.forest_plots(scores, "iecv_calibration", calibration, ["slope", "citl", "oe"]),
    ]


def calibration_plots(curves: CalibrationCurves, endpoint: Endpoint) -> list[Block]:
    caption = "Observed against predicted risk in left-out studies."
    figures = performance.calibration_plots(curves, "iecv_curves", caption, endpoint=endpoint)
    shown = signposted(figures, "show", "calibration over the range of predicted risks")
    return [*shown, Export("iecv_curves", curves.table)]


def answer(result: CrossValidation) -> list[Answer | Headline]:
    scores = result.validated.performance
    grouped = list(scores.groups) != [ALL]

    def pooled(measure: str) -> str:
        return numbers.listed(
            performance.performance_sentence(scores, measure, group) + (f" for {group}" if grouped else "")
            for group in scores.groups
        )

    unbounded = [group for group in scores.groups if not performance.is_bounded(scores.pooled("c", group))]
    where = (
        f"For {numbers.listed(unbounded)} there are" if len(unbounded) < len(scores.groups) else "There are"
    )
    slope = f"The calibration slope was {pooled('slope')}."
    text = sentences(
        f"In left-out studies the pooled c statistic was {pooled('c')}.",
        not grouped and slope,
        unbounded and f"{where} too few studies to predict the performance in a new one.",
    )
    detail = sentences(
        grouped and slope,
        f"The ratio of observed to expected events was {pooled('oe')}.",
        result.intercept == "outcome_rate"
        and "That is after recalibration to each study’s own outcome rate.",
        "The slope and the ratio are 1 for a perfect model.",
        not scores.in_pool.all()
        and f"The pooled values leave out {numbers.counted((~scores.in_pool).sum(), 'study')} that never "
        "measured one of the predictors, since imputing it would flatter the model. Such a study still "
        "shapes the average intercept that the others are given, which can move their pooled calibration "
        "away from the ideal.",
    )
    return [Answer(text, detail), *_headlines(scores, grouped)[:4]]


def _headlines(scores: Performance, grouped: bool) -> list[Headline]:
    headlines = []
    for group, measure in product(scores.groups, ("c", "slope")):
        pooled = scores.pooled(measure, group)
        label = MEASURES[measure].label + (f", {group}" if grouped else "")
        value = numbers.with_interval(pooled.estimate, pooled.lower, pooled.upper)
        headlines.append(
            Headline(f"{label} ({numbers.level_label(scores.level)}\N{NO-BREAK SPACE}CI)", value)
        )
    return headlines
