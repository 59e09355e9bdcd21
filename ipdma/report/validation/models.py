"""Which model could be tested where?"""

import numpy as np
import pandas as pd

from ipdma.analysis.validation.coverage import DEVELOPED, LACKS, TESTED, Coverage, Predictions
from ipdma.analysis.validation.ranges import Outside
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.published import Model
from ipdma.data.roster import HIDDEN
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Export, Method, Table, cite, ref
from ipdma.report.equation import derivation_note, range_text
from ipdma.report.forest import MOST_LABELLED_ROWS, Panel, forest_figures
from ipdma.report.kinds import risk_meaning
from ipdma.report.signpost import signposted
from ipdma.report.tables import by_study, cells, sentences


def methods(coverage: Coverage) -> Method:
    bounded = [_stand_ins(model) for model in coverage.models if model.stand_ins]
    text = sentences(
        f"The published {'models were' if len(coverage.models) > 1 else 'model was'} applied as given in "
        f"{ref('tbl', 'published_terms')}, with nothing estimated again. A model was tested in every study "
        f"that recorded all its predictors, except any that helped to develop it {cite('allotey2017')}.",
        any(model.given.risk for model in coverage.models) and "Ready-made risks were not imputed.",
        any(not model.gives_risks for model in coverage.models)
        and "A point score without a risk table predicts no risks, so only its discrimination was assessed.",
        any(model.score for model in coverage.models)
        and "A score with a risk table was assessed by the risks of its bands, and its c statistic also by "
        "its points, which tell apart the participants within a band.",
        bounded
        and "A risk of exactly 0 or 1 has no linear predictor, so it was moved as if it had been rounded, "
        f"without changing its rank: {'; '.join(bounded)}. If many participants have such a risk, the "
        "calibration slope depends on that choice.",
    )
    return Method("The published models", text, covers=["predictions_method", "coding", "model_building"])


def models_table(coverage: Coverage, cohort: Cohort) -> list[Block]:
    tested = coverage.table[coverage.table["use"] == TESTED].groupby("model").size()
    data = pd.DataFrame(
        {
            "model": model.name,
            "form": _form(model, cohort.endpoint),
            "predictors": ", ".join(cohort.variables[name].label for name in model.coding.columns),
            "studies": int(tested.get(model.name, 0)),
        }
        for model in coverage.models
    )
    shown = data.astype(str).set_axis(["Model", "Form", "Predictors", "Studies that test it"], axis=1)
    table = Table("published_models", "The published models.", data, shown, covers=["predictors"])
    return signposted(
        table, "list", f"the predictors that a study needs, and {ref('tbl', 'published_terms')} their weights"
    )


def terms_table(coverage: Coverage, cohort: Cohort) -> Table:
    records = [(model.name, *row) for model in coverage.models for row in _as_published(model, cohort)]
    data = pd.DataFrame(records, columns=["model", "term", "value"])
    wide = data.assign(cell=[f"{value:z.6g}".replace("-", "−") for value in data["value"]])
    wide = wide.drop_duplicates(["model", "term"]).pivot(index="term", columns="model", values="cell")
    order = sorted(data["term"].unique(), key=lambda term: term != "Intercept")
    shown = wide.reindex(index=order, columns=data["model"].unique()).fillna("")
    risk = cohort.endpoint.risk_formula
    note = sentences(
        any(model.gives_risks and not model.given.risks for model in coverage.models)
        and "The linear predictor (LP) is the intercept plus each coefficient times its term, and the risk"
        f"{cohort.endpoint.when} is {risk}.",
        risk_meaning(cohort.endpoint),
        any(model.given.baseline_survival for model in coverage.models)
        and f"A {cohort.endpoint.model} model’s intercept is ln(−ln S₀), for its baseline survival S₀ at the "
        "horizon, less any centre.",
        any(model.given.file for model in coverage.models)
        and "A model from a file codes its terms as that file says.",
        derivation_note(
            cohort.history.derivations, [name for model in coverage.models for name in model.coding.columns]
        ),
        any(model.given.points for model in coverage.models) and "A score is the sum of its points.",
    )
    shown = shown.rename_axis(index="Term", columns=None).reset_index(allow_duplicates=True)
    scores = any(model.given.points for model in coverage.models)
    return Table(
        "published_terms",
        f"The published coefficients{' and points' * scores}, as applied.",
        data,
        shown,
        note,
        covers=["model"],
    )


def coverage_table(coverage: Coverage) -> list[Block]:
    """Printed only if some model misses some study or participant."""
    table = coverage.table
    if (table["use"] == TESTED).all() and not table["incomplete"].any():
        return [Export("model_coverage", table)]

    def write(row: pd.Series) -> str:
        return f"Lacks {row.lacking}" if row.use == LACKS else row.use.capitalize() + " †" * row.incomplete

    note = "† Participants without a value that the model needs were left out." * bool(
        table["incomplete"].any()
    )
    shown = _study_first(by_study(table, "model", write))
    printed = Table(
        "model_coverage", "Which model could be tested where.", table, shown, note, covers=["counts"]
    )
    return signposted(printed, "show", "where studies or participants had to be left out")


def ranges_table(result: Outside) -> list[Block]:
    outside = result.table
    if outside.empty:
        return []
    shown = pd.DataFrame(
        {
            "Model": outside["model"],
            "Predictor": outside["predictor"],
            "The model’s range": list(map(range_text, outside["lower"], outside["upper"])),
            "Participants outside it": cells(outside, lambda row: _share(row.percent_outside)),
        }
    )
    note = "Approximate shares of those with a recorded value. They count in every result."
    caption = "Participants outside the range that a model was built on."
    table = Table("outside_range", caption, outside, shown, note, covers=["case_mix"])
    return signposted(table, "show", "where a model’s risks are extrapolations")


def _share(percent: float) -> str:
    return "1% or less" if percent == 1 else f"{percent:.0f}%"


def predictions(coverage: Coverage, result: Predictions, cohort: Cohort) -> list[Block]:
    link, roster, spread = cohort.endpoint.link, coverage.roster, result.table
    studies = [study for study in roster.studies if study in set(spread["study"])]
    wide = by_study(spread, "model", lambda row: numbers.with_se(row.mean, row.sd)).reindex(studies)
    note = sentences(
        any(not model.gives_risks for model in coverage.tested) and "For a score without risks, its points.",
        wide.isna().any(axis=None) and "An empty cell means that the model was not tested there.",
    )
    caption = "Mean (SD) of the linear predictor in each study."
    if len(coverage.tested) == 1:
        caption = "The linear predictor in each study."
        names = {
            "Mean": "mean",
            "SD": "sd",
            "Lower quartile": "q1",
            "Median": "median",
            "Upper quartile": "q3",
        }
        written = spread[list(names.values())].map(
            lambda value: numbers.WITHHELD if np.isnan(value) else numbers.number(value)
        )
        wide = written.set_axis(list(names), axis=1).set_axis(spread["study"])
    blocks: list[Block] = [
        Table("linear_predictor", caption, spread, _study_first(wide.fillna("")), note, covers=["case_mix"])
    ]
    if len(studies) > MOST_LABELLED_ROWS:
        blocks = [Export("linear_predictor", spread)]
    what = "the spread of the predictions: the wider it is, the higher the c statistic tends to be"
    if spread["median"].isna().all() or len(studies) == 1:
        return signposted(blocks, "show", what)
    panels = []
    for model in coverage.tested:
        rows = spread[spread["model"] == model.name].set_index("study").reindex(studies)
        quartiles = rows[["median", "q1", "q3"]].to_numpy().T
        median, lower, upper = 100 * link.natural(quartiles) if model.gives_risks else quartiles
        title = f"{model.name}: {f'risk{cohort.endpoint.when} (%)' if model.gives_risks else 'points'}"
        panels.append(
            Panel(
                title,
                median,
                lower,
                upper,
                digits=1,
                hidden=((rows["status"] == HIDDEN) & rows["median"].isna()).to_numpy(),
            )
        )
    caption = (
        "The spread of the predictions in each study. Squares are medians, and lines join the quartiles."
    )
    alt = "The median and quartiles of each model’s predictions in each study."
    blocks += forest_figures("prediction_spread", caption, alt, studies, panels, covers=["case_mix"])
    return signposted(blocks, "show", what)


def answer(coverage: Coverage, result: Outside) -> Answer:
    where, outside = _where_tested(coverage), result.table
    if not (outside["percent_outside"] > 1).any():
        return where
    most = outside.loc[outside["percent_outside"].idxmax()]
    text = (
        f"{where.text} For {most.percent_outside:.0f}% of the participants, {most.predictor} is outside the "
        f"range that {most.model} was built on."
    )
    advice = f"Their risks are extrapolations, unless the unit differs ({ref('tbl', 'outside_range')})."
    return Answer(text, sentences(where.detail, advice))


def _where_tested(coverage: Coverage) -> Answer:
    table, k, m = coverage.table, len(coverage.roster.studies), len(coverage.models)
    tested = (table["use"] == TESTED).groupby(table["model"], sort=False).sum()
    subject = coverage.models[0].name if m == 1 else "Both models" if m == 2 else f"All {m} models"
    if (tested == k).all():
        where = {1: "the one study", 2: "both studies"}.get(k, f"all {k} studies")
        return Answer(f"{subject} could be tested in {where}.")
    counts = [f"{name} in {count or 'none'}" for name, count in tested.items()]
    reasons = {DEVELOPED: "helped to develop the model", LACKS: "lacked one of its predictors"}
    found = [reason for use, reason in reasons.items() if (table["use"] == use).any()]
    found += ["had no participant with all its values"] * bool((~table["use"].isin([TESTED, *reasons])).any())
    text = f"Of the {numbers.counted(k, 'study')}, it was possible to test {numbers.listed(counts)}."
    return Answer(
        text, f"A study was passed over where it {' or '.join(found)} ({ref('tbl', 'model_coverage')})."
    )


def _study_first(wide: pd.DataFrame) -> pd.DataFrame:
    return wide.rename_axis(index="Study", columns=None).reset_index(allow_duplicates=True)


def _form(model: Model, endpoint: Endpoint) -> str:
    given = model.given
    if given.points:
        return "Point score with a risk table" if given.risks else "Point score"
    if given.risk:
        return "Ready-made risks"
    name = (model.saved.endpoint if model.saved else endpoint).model
    return f"{name[0].upper()}{name[1:]} model" + (" from a file" if given.file else "")


def _as_published(model: Model, cohort: Cohort) -> list[tuple[str, float]]:
    given = model.given
    if given.risks:
        rows = []
        for text, points in given.points.items():
            label = cohort.variables[text].label if text in cohort.variables else text
            levels = points.items() if isinstance(points, dict) else ()
            rows += [(f"{label}: {level}", n) for level, n in levels] or [(label, points)]  # type: ignore[list-item]
        lowest, *others = sorted(given.risks)
        bands = [f"below {others[0]:g}", *(f"from {total:g}" for total in others)]
        totals = zip(bands, [lowest, *others], strict=True)
        return rows + [(f"Risk at a total {band}", given.risks[total]) for band, total in totals]
    slopes, centres = model.coefficients[1:], [term.centre for term in model.coding.terms]
    terms = list(zip(model.coding.labels, [model.coefficients[0] - slopes @ centres, *slopes], strict=True))
    return terms if model.gives_risks else terms[1:]


def _stand_ins(model: Model) -> str:
    taken = numbers.listed(f"{bound} as {value:.15g}" for bound, value in model.stand_ins.items())
    return f"{model.name} takes {taken}"
