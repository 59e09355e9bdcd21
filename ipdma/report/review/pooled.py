"""Pooled published performance, and the same pooled in other ways."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.estimates import LABELS, Estimates
from ipdma.analysis.performance import POOLED_COLUMNS
from ipdma.analysis.review.performance import NOT_STATED, POOLED, PooledReview, Review, horizon_groups
from ipdma.report import numbers as fmt
from ipdma.report import performance as shared
from ipdma.report.blocks import Answer, Block, Figure, Headline, Method, Table, cite, ref
from ipdma.report.forest import MOST_LABELLED_ROWS, Panel, forest_figures
from ipdma.report.moderators import tau_meaning
from ipdma.report.numbers import with_level
from ipdma.report.performance import FEWEST_TO_BOUND, interval_methods, is_bounded
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences, under_subheadings
from ipdma.stats.meta import Pooled
from ipdma.stats.performance import FEW_EVENTS, MEASURES
from ipdma.stats.restore import FROM_COUNTS
from ipdma.stats.scales import z_quantile

COVERS = ("synthesis_results", "performance", "performance_heterogeneity")
SCALES = {"c": "c on the logit scale", "oe": "O:E on the log scale", "slope": "the slope as it is"}
MEANINGS = {
    "c": "the c statistic",
    "oe": "the ratio of observed to expected events (O:E)",
    "slope": "the calibration slope",
}
ALL_HORIZONS = "All horizons"
LIMITS = ("estimate", "lower", "upper")


def methods(pooled: PooledReview) -> Method:
    review = pooled.review
    horizons, stated = review.horizons, review.validations.rows["horizon"].notna().any()
    target = f"{horizons.at or 0:g} {horizons.unit or ''}".strip()
    if horizons.at and horizons.others == "exclude":
        about_horizons = f"Only validations at a horizon of {target} were pooled."
    elif horizons.at:
        about_horizons = (
            f"Observed and predicted risks were extrapolated to a horizon of {target} under a constant "
            f"hazard {cite('debray2019')}, which leaves out O:E ratios without a stated horizon or risk. "
            "Other measures cannot be extrapolated, and were pooled over horizons."
        )
    elif len(pooled.by_horizon):
        about_horizons = (
            "The validations differ in their prediction horizon, and were pooled both together and by "
            "horizon. Later analyses pool over horizons, and are labelled mixed-horizon."
        )
    else:
        about_horizons = (
            "" if stated else "No prediction horizons were extracted, so they were taken to be alike."
        )
    text = sentences(
        f"Performance was summarised by {fmt.listed(MEANINGS[measure] for measure in review.measures)}.",
        f"{'Each model’s validations' if len(review.models) > 1 else 'The validations'} were pooled by "
        f"random-effects meta-analysis (REML), {fmt.listed(SCALES[measure] for measure in review.measures)} "
        f"{cite('debray2017', 'snell2018')}.",
        _inference(pooled),
        any(one.counts is not None for one in review.estimates)
        and f"Where over a quarter of the validations had fewer than {FEW_EVENTS} events, that would bias "
        "O:E, which was instead pooled by a Poisson mixed model of the counts.",
        about_horizons,
    )
    return Method("Pooling performance", text, covers=["performance_method", "synthesis_method"])


def _inference(pooled: PooledReview) -> str:
    review, table = pooled.review, pooled.table
    classical = review.validations.source.classical_intervals
    if "papers" not in table or (table["papers"] == table["studies"]).all():
        return interval_methods(review.level, "validations", classical)
    if classical:
        prediction = (
            f"It uses the t distribution with k − 2 degrees of freedom {cite('higgins2009')}, takes both "
            "variances as known, and can be too narrow."
        )
    else:
        prediction = "It averages over both variances in the same way."
    return (
        "The model had three levels: sampling error, variation within a paper, and variation between papers "
        f"{cite('konstantopoulos2011')}. Each {fmt.level_label(review.level)} confidence interval is the "
        "wider of two. One uses the t distribution with k − 1 degrees of freedom for k papers. The other "
        "allows for the uncertainty of both variances, by averaging over the likely values of that within "
        f"papers and the confidence distribution of that between them {cite('nagashima2019')}. A prediction "
        f"interval is for one validation in a new paper, and needs three papers. {prediction} In any "
        "analysis with only one result from each paper, the model had two levels, and the wider of the "
        f"Hartung–Knapp {cite('hartung2001')} and Wald intervals. In any with only one paper, its results "
        "were taken to share their participants."
    )


def pooled_cells(table: pd.DataFrame, title: str, labels: pd.Series, level: float) -> pd.DataFrame:
    """As for participant data, but with `labels` in a first column named `title`."""
    shown = shared.pooled_cells(table.rename(columns={"studies": "n_studies"}), level).set_axis(table.index)
    counted = "Validations"
    if "papers" in table:
        counted += " (papers)"
        shown["Studies"] += table["papers"].map(lambda papers: f" ({fmt.count(papers)})")
    return shown.assign(Measure=labels).rename(columns={"Measure": title, "Studies": counted})


def cells_by_measure(
    table: pd.DataFrame, column: str, titles: Mapping[tuple[str, str], str], level: float
) -> pd.DataFrame:
    """A line for each value of `column`, under the title of its model and measure."""
    lines = pooled_cells(table, column.capitalize(), table[column], level)
    groups = lines.groupby([table["model"], table["measure"]], sort=False)
    return under_subheadings({titles[names]: rows for names, rows in groups})


def pooled_table(pooled: PooledReview) -> list[Block]:
    review, table = pooled.review, pooled.table
    mixed, measures = _is_mixed(table), table["measure"].map(lambda measure: MEASURES[measure].label)
    marks = mixed.map({True: " †", False: ""})
    several = len(review.models) > 1
    title, labels = ("Model", table["model"]) if several else ("Measure", measures)
    shown = pooled_cells(table, title, labels + marks, review.level)
    if several:
        shown = under_subheadings(dict(iter(shown.groupby(measures, sort=False))))
    note = sentences(
        f"CI, confidence interval; τ, {tau_meaning(review.estimates[0])} on the pooling scale; I², the share "
        "of the variation that is not sampling error.",
        mixed.any()
        and f"† Pooled over different prediction horizons: {ref('tbl', 'review_by_horizon')} keeps them "
        "apart.",
    )
    caption = f"Pooled {_subject(review)}{_at_horizon(table)}."
    printed = Table("review_pooled", caption, table, shown, note, covers=COVERS)
    apart = f", and {ref('tbl', 'review_by_horizon')} keeps the horizons apart" * bool(len(pooled.by_horizon))
    return signposted(printed, "give", f"the average performance and its variation between settings{apart}")


def _subject(review: Review) -> str:
    """For the caption of a table whose subheadings may not name the measure."""
    measures = {estimates.measure for estimates in review.estimates}
    return "performance" if len(measures) > 1 else LABELS[measures.pop()]


def _is_mixed(table: pd.DataFrame) -> pd.Series:
    return table["horizons"].str.contains(";")


def _at_horizon(table: pd.DataFrame) -> str:
    """If all these pooled rows share one."""
    first, *others = table["horizons"].unique()
    return f" at a horizon of {first}" if first and not others and ";" not in first else ""


def horizon_table(pooled: PooledReview) -> Table | None:
    if not len(table := pooled.by_horizon):
        return None
    titles = {
        (row.model, row.measure): f"{row.model}: {LABELS[row.measure]}"
        if row.model
        else MEASURES[row.measure].label
        for row in table.itertuples()
    }
    shown = cells_by_measure(table, "horizon", titles, pooled.review.level)
    caption = (
        f"{'Pooled performance' if len(titles) > 1 else next(iter(titles.values()))} at each prediction "
        "horizon."
    )
    return Table("review_by_horizon", caption, table, shown, covers=COVERS)


def panel(title: str, rows: pd.DataFrame, columns: Sequence[str] = LIMITS, **options: Any) -> Panel:
    estimate, lower, upper = rows[list(columns)].to_numpy(float).T
    return Panel(title, estimate, lower, upper, **options)


def _measure_panel(measure: str, rows: pd.DataFrame, pooled: dict[str, Pooled]) -> Panel:
    known = MEASURES[measure]
    return panel(known.label, rows, pooled=pooled, reference=known.ideal, log=measure == "oe")


def as_pooled(row: pd.Series) -> Pooled:
    """`n_studies` counts what is independent."""
    return Pooled(row.get("papers", row["studies"]), **{name: row[name] for name in POOLED_COLUMNS})


def forests(pooled: PooledReview) -> list[Block]:
    """For one model, a plot for each measure. For several, a plot of them all and one for each."""
    review, level = pooled.review, fmt.level_label(pooled.review.level)
    parts = list(review.parts())
    if len(review.models) == 1:
        figures = [figure for estimates, rows in parts for figure in _one_measure(pooled, estimates, rows)]
        return signposted(figures, "show", "how far the validations differ")
    by_model = {
        measure: rows.set_index("model").reindex(review.models)
        for measure, rows in pooled.table.groupby("measure", sort=False)
    }
    caption = f"Each model’s pooled performance, with {level} confidence intervals."
    panels = [_measure_panel(str(measure), rows, {}) for measure, rows in by_model.items()]
    overview = forest_figures("review_models", caption, caption, review.models, panels, covers=COVERS)
    figures = []
    for number, model in enumerate(review.models, start=1):
        own = [(estimates.measure, rows) for estimates, rows in parts if estimates.model == model]
        if own and len(own[0][1]) > 1:
            panels = [
                _measure_panel(
                    measure, rows.where(rows["use"] == POOLED), {"": as_pooled(by_model[measure].loc[model])}
                )
                for measure, rows in own
            ]
            caption = f"The validations of {model}, with {level} confidence intervals."
            figures += forest_figures(
                f"review_model{number}", caption, caption, list(own[0][1]["study"]), panels
            )
    return [
        *signposted(overview, "set", "the models side by side"),
        *signposted(figures, "show", "how far each model’s validations differ"),
    ]


def _one_measure(pooled: PooledReview, estimates: Estimates, rows: pd.DataFrame) -> list[Figure]:
    measure, rows = estimates.measure, rows[rows["use"] == POOLED]
    groups = horizon_groups(rows, pooled.review.horizons)
    overall = as_pooled(pooled.table.set_index("measure").loc[measure])
    if len(groups) > 1:
        apart = pooled.by_horizon[pooled.by_horizon["measure"] == measure]
        summaries = {f"Horizon {row['horizon']}": as_pooled(row) for _, row in apart.iterrows()} | {
            ALL_HORIZONS: overall
        }
        groups = dict(zip(summaries, [*groups.values(), np.zeros(len(rows), bool)], strict=True))
    else:
        summaries, groups = {"": overall}, {}
    hollow = (rows["se_from"] == FROM_COUNTS).to_numpy() & (
        measure == "c" and len(rows) <= MOST_LABELLED_ROWS
    )
    caption = sentences(
        f"The {LABELS[measure]} in each validation, with {fmt.level_label(pooled.review.level)} confidence "
        "intervals.",
        hollow.any() and "Open squares mark standard errors approximated from counts.",
    )
    drawn = [_measure_panel(measure, rows, summaries)]
    alt = f"Forest plot of the {estimates.label}."
    figures = forest_figures(
        f"review_forest_{measure}", caption, alt, list(rows["study"]), drawn, groups, hollow, COVERS
    )
    if estimates.n_units(estimates.usable) <= MOST_LABELLED_ROWS < len(rows):
        return [*_by_paper(estimates, rows, overall, pooled.review.level), *figures]
    return figures


def _by_paper(estimates: Estimates, rows: pd.DataFrame, overall: Pooled, level: float) -> list[Figure]:
    """For when the papers can be named and their validations cannot."""
    averages, sizes = estimates.averaged(), rows.groupby("paper", sort=False).size()
    reach = z_quantile(level) * averages.ses
    links = {"estimate": averages.values, "lower": averages.values - reach, "upper": averages.values + reach}
    papers = estimates.scale.natural(pd.DataFrame(links, averages.studies).loc[sizes.index])
    caption = (
        f"The average {estimates.label} in each paper, with its number of rows. The "
        f"{fmt.level_label(level)} confidence intervals take a paper’s validations to share their "
        "participants."
    )
    return forest_figures(
        f"review_papers_{estimates.measure}",
        caption,
        f"Forest plot of each paper’s average {estimates.label}.",
        [f"{paper} ({fmt.counted(size, 'row')})" for paper, size in sizes.items()],
        [_measure_panel(estimates.measure, papers, {"": overall})],
        covers=COVERS,
    )


def answer(pooled: PooledReview) -> list[Block]:
    table, level = pooled.table, pooled.review.level
    measures = set(table["measure"])
    meaning = sentences(
        "c" in measures and "A c statistic of 0.5 ranks patients no better than chance, and 1 perfectly.",
        "oe" in measures and "An O:E ratio above 1 means that the predicted risks are too low.",
    )
    uncalibrated = (
        measures == {"c"} and "Calibration was not pooled, so the predicted risks may still be wrong."
    )
    if len(pooled.review.models) > 1:
        caution = "The models’ validations can differ in population, so this is no ranking of them."
        return [
            Answer(
                sentences(*_spans(table), _mixing(pooled), uncalibrated),
                sentences(caution, meaning),
                covers=COVERS,
            )
        ]
    rows = list(table.itertuples())
    values = [
        f"the pooled {LABELS[row.measure]}{_at_horizon(table[at : at + 1])} is {with_level(row, level)}"
        for at, row in enumerate(rows)
    ]
    text = sentences(f"T{fmt.listed(values)[1:]}.", _new_setting(table, level), _mixing(pooled), uncalibrated)
    headlines = [
        Headline(f"Pooled {estimates.label}", fmt.with_interval(row.estimate, row.lower, row.upper))
        for estimates, row in zip(pooled.review.estimates, rows, strict=True)
    ]
    return [*headlines, Answer(text, sentences(*_levels(pooled), meaning), covers=COVERS)]


def _new_setting(table: pd.DataFrame, level: float) -> str:
    """The prediction intervals that enough independent validations stand behind."""
    reaches = [
        f"the {LABELS[row['measure']]} could be from {fmt.interval(row['pi_lower'], row['pi_upper'])}"
        for _, row in table.iterrows()
        if is_bounded(as_pooled(row))
    ]
    if not reaches:
        units = "papers" if "papers" in table else "validations"
        return f"With under {FEWEST_TO_BOUND} {units}, the data cannot tell what to expect in a new setting."
    intervals = "interval" if len(reaches) == 1 else "intervals"
    return f"In a new setting, {fmt.listed(reaches)} ({fmt.level_label(level)} prediction {intervals})."


def _levels(pooled: PooledReview) -> Iterator[str]:
    """How τ divides, where enough papers have several validations to show it."""
    for (_, rows), row in zip(pooled.review.parts(), pooled.table.itertuples(), strict=True):
        if "paper" not in rows or not row.tau > 0:
            continue
        if (rows.loc[rows["use"] == POOLED, "paper"].value_counts() > 1).sum() >= FEWEST_TO_BOUND:
            yield (
                f"An estimated {fmt.percent((row.tau_between / row.tau) ** 2)} of the real variation in the "
                f"{LABELS[row.measure]} lies between papers (τ {fmt.number(row.tau_between)}), and the rest "
                f"within them (τ {fmt.number(row.tau_within)})."
            )


def _spans(table: pd.DataFrame) -> Iterator[str]:
    for measure, rows in table.groupby("measure", sort=False):
        ends = rows.sort_values("estimate").iloc[[0, -1]].drop_duplicates("model")
        span = " to ".join(f"{fmt.number(row.estimate)} ({row.model})" for row in ends.itertuples())
        yield f"The pooled {LABELS[str(measure)]} {'runs from' if len(ends) > 1 else 'is'} {span}."


def _mixing(pooled: PooledReview) -> str:
    """O:E depends on the horizon most, so a single model's is also given at each."""
    mixed = pooled.table.loc[_is_mixed(pooled.table), "measure"].unique()
    if pooled.review.validations.seems_to_mix_horizons:
        return "The table seems to mix prediction horizons, which were not taken into account."
    if not len(mixed):
        return ""
    text = (
        f"The {fmt.listed(LABELS[one] for one in mixed)} {'mix' if len(mixed) > 1 else 'mixes'} prediction "
        "horizons"
    )
    if "oe" not in mixed or len(pooled.review.models) > 1:
        return f"{text}."
    at = "at" if pooled.review.horizons.unit else "at horizon"
    apart = [
        f"{fmt.number(row.estimate)} "
        + ("where none is stated" if row.horizon == NOT_STATED else f"{at} {row.horizon}")
        for row in pooled.by_horizon.query("measure == 'oe'").itertuples()
    ]
    return f"{text}; kept apart, O:E is {fmt.listed(apart)}."
