"""How well does each published model perform?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from ipdma.analysis.calibration import CalibrationCurves
from ipdma.analysis.performance import Validated
from ipdma.analysis.validation.performance import banded, gives_risks, pooled_rows, study_rows
from ipdma.data.endpoint import Endpoint
from ipdma.report import numbers
from ipdma.report import performance as shared
from ipdma.report.blocks import Answer, Block, Export, Heading, Headline, Method
from ipdma.report.kinds import risk_meaning
from ipdma.report.signpost import signposted
from ipdma.report.tables import cells, sentences
from ipdma.stats.performance import MEASURES

SUMMARY_MEASURES = ("c", "slope", "citl", "oe", "brier")
MOST_HEADLINES = 3


def printed_name(name: str, with_bands: Mapping[str, str]) -> str:
    """Beside a score's points, its other results are labelled as those of its risk table."""
    return f"{name} (risk bands)" if name in with_bands.values() else name


def methods(models: Sequence[Validated], endpoint: Endpoint) -> Method:
    fullest = sorted(models, key=gives_risks, reverse=True)
    return shared.performance_methods([model.performance for model in fullest], endpoint)


def pooled_table(models: Sequence[Validated], endpoint: Endpoint) -> list[Block]:
    several = any(len(model.performance.roster.studies) > 1 for model in models)
    subject = f"Performance{for_horizon(endpoint)}"
    which = "each model" if len(models) > 1 else "the model"
    caption = f"{subject}, pooled over the studies that test {which}." if several else f"{subject}."
    level = models[0].performance.level
    rows, with_bands = pooled_rows(models), banded(models)
    named = rows.assign(model=[printed_name(name, with_bands) for name in rows["model"]])
    table = replace(shared.pooled_table(named, "model", level, "validation_pooled", caption), data=rows)
    what = "the performance as published, before any updating"
    if several or table.shown is None:
        return signposted(table, "give", what)
    header = ["Measure", f"Estimate ({numbers.level_label(level)} CI)"]
    note = "CI, confidence interval; O:E, observed to expected events."
    shown = table.shown.iloc[:, [0, 2]].set_axis(header, axis=1)
    return signposted(replace(table, shown=shown, note=note), "give", what)


def for_horizon(endpoint: Endpoint) -> str:
    return f" for the risk{endpoint.when}" if endpoint.when else ""


def each_model(
    models: Sequence[Validated], curves: Mapping[str, CalibrationCurves], endpoint: Endpoint
) -> list[Block]:
    """Blocks are numbered by the model's place, since its name is the user's text."""
    blocks: list[Block] = [Export("validation_by_study", study_rows(models))]
    with_bands = banded(models)
    places = [model.name for model in models if model.name not in with_bands]
    for model in models:
        performance, title = model.performance, printed_name(model.name, with_bands)
        name = f"validation_{places.index(with_bands.get(model.name, model.name)) + 1}"
        if model.name in with_bands:
            name += "_points"
        own: list[Block] = []
        if len(performance.roster.studies) > 1:
            # A forest plot of one measure prints its numbers, but does not say why some are missing.
            if len(performance.measures) > 1 or performance.by_study["estimate"].isna().any():
                own.append(shared.study_table(performance, name, f"{title}: performance in each study."))
            measures = [key for key in performance.measures if key in ("c", "slope", "citl", "oe")]
            caption = f"{title}: performance in each study and pooled."
            own += shared.forest_plots(performance, f"{name}_forest", caption, measures)
            own = signposted(own, "show", f"how the performance of {title} varies between the studies")
        if model.name in curves:
            curve, caption = curves[model.name], f"{title}: calibration{for_horizon(endpoint)}."
            plots = shared.calibration_plots(curve, f"{name}_calibration", caption, endpoint=endpoint)
            own += signposted(
                plots, "show", "at which levels of risk the predictions are too high or too low"
            )
            own.append(Export(f"{name}_calibration", curve.table))
        if own and len(models) > 1:
            blocks.append(Heading(title))
        blocks += own
    return blocks


def wide_cells(table: pd.DataFrame, key: str, title: str) -> pd.DataFrame:
    """Pooled rows with a line for each value of `key`, and a column for each measure, with any rank."""
    table = table[table["measure"].isin(SUMMARY_MEASURES)]
    gap = "\n" if table["measure"].nunique() > 3 else " "

    def write(row: pd.Series) -> str:
        digits, rank = MEASURES[row.measure].digits, getattr(row, "rank", 0)
        estimate, *limits = numbers.with_interval(row.estimate, row.lower, row.upper, digits).split(" ", 1)
        return gap.join([estimate + f" [{rank:.0f}]" * (rank > 0), *limits])

    wide = table.assign(cell=cells(table, write)).pivot(index=key, columns="measure", values="cell")
    labels = {measure: MEASURES[measure].label for measure in SUMMARY_MEASURES if measure in wide}
    lines = wide.loc[table[key].unique(), list(labels)].rename(columns=labels).fillna("")
    return lines.rename_axis(index=title, columns=None).reset_index()


def answer(models: Sequence[Validated], endpoint: Endpoint) -> list[Block]:
    known = [model for model in models if math.isfinite(model.performance.pooled("c").estimate)]
    if not known:
        return [Answer("There were too few events or non-events to report how well any model performs.")]
    known.sort(key=lambda model: -model.performance.standing)
    with_bands = banded(models)
    names = {model.name: printed_name(model.name, with_bands) for model in models}
    families: dict[str, list[Validated]] = {}
    for model in known:
        families.setdefault(with_bands.get(model.name, model.name), []).append(model)
    (_, own), *rivals = families.items()
    best = own[0]
    c = shared.performance_sentence(best.performance, "c")
    parts = [f"{names[best.name]} has {'the highest c statistic,' if rivals else 'a c statistic of'} {c}."]
    parts += [f"That of {names[model.name]} is {_c([model])}." for model in own[1:]]
    for name, lowest in rivals[-1:]:
        parts.append(f"{f'The lowest, of {name},' if rivals[1:] else f'That of {name}'} is {_c(lowest)}.")
    for model in filter(gives_risks, own):
        slope, ratio = (shared.performance_sentence(model.performance, key) for key in ("slope", "oe"))
        subject = "Its calibration slope" if len(known) == 1 else f"The calibration slope of {model.name}"
        events = f"events{endpoint.when}"
        parts.append(f"{subject} is {slope}, and its ratio of observed to expected {events} is {ratio}.")
    text = sentences(*parts)
    same = len({model.performance.roster.studies for model in models}) == 1
    detail = sentences(
        risk_meaning(endpoint),
        any(map(gives_risks, models))
        and "A slope below 1 means that predictions are too extreme, and a ratio above 1 that they are too "
        "low.",
        with_bands
        and "A score’s bands tie participants whom its points tell apart, so their c is usually lower.",
        not same and "The models were tested in different studies, so these values do not rank them.",
    )
    headlines = [
        Headline(
            MEASURES[key].label + f", {names[model.name]}" * (len(models) > 1),
            numbers.with_interval(pooled.estimate, pooled.lower, pooled.upper),
        )
        for model in known[:MOST_HEADLINES]
        for key in (["c", "slope", "oe"] if len(known) == 1 and gives_risks(model) else ["c"])
        for pooled in [model.performance.pooled(key)]
    ]
    return [Answer(text, detail, covers=["performance"]), *headlines]


def _c(family: Sequence[Validated]) -> str:
    """Of a model, or of a score's points and its risk table."""
    values = [numbers.number(one.performance.pooled("c").estimate) for one in sorted(family, key=gives_risks)]
    return f"{values[0]} by its points and {values[1]} by its risk bands" if values[1:] else values[0]
