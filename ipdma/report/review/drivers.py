"""Study characteristics and performance across several models."""

import numpy as np
import pandas as pd

from ipdma.analysis.estimates import LABELS
from ipdma.analysis.review.drivers import PER_SD, UNCLEAR, DriverResults
from ipdma.report import numbers as fmt
from ipdma.report.blocks import Answer, Block, Export, Figure, Method, Table, cite
from ipdma.report.forest import MOST_LABELLED_ROWS, forest_figures
from ipdma.report.numbers import with_level
from ipdma.report.review.pooled import panel
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences
from ipdma.stats.meta import Pooled
from ipdma.stats.performance import MEASURES

COVERS = ("subgroup_results",)
POOLING_SCALE = {"c": "logit c", "oe": "ln O:E", "slope": "the slope"}
VALUE = ["value", "value_lower", "value_upper"]


def methods(results: DriverResults) -> Method:
    units = "papers" if results.has_papers else "validations"
    text = sentences(
        "Associations between study characteristics and performance were estimated in two stages "
        f"{cite('damen2019')}. Within each model, "
        f"{fmt.listed(POOLING_SCALE[measure] for measure in results.anchors)} "
        f"{'was' if len(results.anchors) == 1 else 'were'} regressed on one characteristic at a time, by "
        "random-effects meta-regression (REML) with the larger of the Hartung–Knapp and Wald standard "
        f"errors. A regression needed two {units} more than it had coefficients.",
        results.has_papers
        and "Where a paper gave several validations of a model, the regression had the same three levels as "
        f"the pooling, and standard errors no smaller than the cluster-robust ones {cite('bell2002')}.",
        bool(results.categories)
        and "All models share one reference category, by default that present in most models, and a model "
        "without it gave no contrast. Each category’s coefficients were then pooled over models with "
        "random effects.",
        any(UNCLEAR in levels for levels in results.categories.values())
        and f"Validations that lack a categorical characteristic form the category “{UNCLEAR}”.",
        (results.table["category"] == PER_SD).any()
        and "Continuous characteristics were standardised within each model, and validations that lack one "
        "were left out of its analysis. Their intercepts and slopes were pooled jointly over models by "
        f"bivariate REML {cite('jackson2011')}, with t intervals.",
        results.has_papers
        and "A paper that validates several models makes their coefficients err together, so each pooled "
        "interval was widened by the largest covariance that such papers could cause.",
        "No correction was made for multiple comparisons.",
    )
    return Method("Characteristics across models", text, covers=["subgroup_method"])


def _anchor(results: DriverResults, measure: str) -> str:
    return f"{LABELS[measure]} of {fmt.number(results.anchors[measure])}"


def _contrast(row: pd.Series) -> str:
    return "Per SD" if row.category == PER_SD else f"{row.category} vs {row.reference}"


def pooled_table(results: DriverResults) -> list[Block]:
    lines, level = [], fmt.level_label(results.level)
    for measure, rows in results.table.groupby("measure", sort=False):
        anchor = fmt.number(results.anchors[str(measure)])
        lines.append([f"{MEASURES[str(measure)].label} (reference {anchor})", *[""] * 6])
        lines += [
            [
                row.characteristic,
                _contrast(row),
                fmt.count(row.models),
                fmt.count(row.validations),
                fmt.with_interval(row.estimate, row.lower, row.upper),
                fmt.number(row.tau),
                fmt.with_interval(row.value, row.value_lower, row.value_upper),
            ]
            for row in rows.itertuples()
        ]
    header = [
        "Characteristic",
        "Contrast",
        "Models",
        "Validations",
        f"Difference ({level} CI)",
        "τ",
        "On the original scale",
    ]
    note = (
        "Differences and τ, their SD between models, are in "
        f"{fmt.listed(POOLING_SCALE[m] for m in results.anchors)}. The last column applies each difference "
        "to the value assumed for the reference category or the mean. Validations are those in the "
        "category, among the models that gave the contrast."
    )
    caption = "Associations between study characteristics and performance, pooled over models."
    table = Table(
        "drivers_pooled", caption, results.table, pd.DataFrame(lines, columns=header), note, covers=COVERS
    )
    return signposted(table, "list", "every contrast, with the models and validations behind it")


def pooled_figures(results: DriverResults) -> list[Block]:
    figures = []
    for measure, anchor in results.anchors.items():
        rows = results.table[(results.table["measure"] == measure) & (results.table["models"] > 0)]
        if not len(rows):
            continue
        groups = {
            name: (rows["characteristic"] == name).to_numpy() for name in rows["characteristic"].unique()
        }
        labels = [
            _contrast(row) if len(groups) > 1 else f"{row.characteristic}: {_contrast(row)}"
            for row in rows.itertuples()
        ]
        panels = [
            panel(f"Difference in {POOLING_SCALE[measure]}", rows, reference=0),
            panel(MEASURES[measure].label, rows, VALUE, reference=anchor, log=measure == "oe"),
        ]
        caption = (
            f"Study characteristics and the {LABELS[measure]}, pooled over models, with "
            f"{fmt.level_label(results.level)} confidence intervals. The right panel starts from a reference "
            f"{_anchor(results, measure)}."
        )
        alt = f"Forest plot of differences in the {LABELS[measure]} by study characteristic."
        figures += forest_figures(f"drivers_{measure}", caption, alt, labels, panels, groups, covers=COVERS)
    return signposted(figures, "show", "the pooled differences, and what they mean on the original scale")


def within_models(results: DriverResults) -> list[Block]:
    """For each categorical characteristic a figure and a table, then one figure for all continuous ones."""
    within, level = results.within, fmt.level_label(results.level)
    models = list(within["model"].unique())
    blocks: list[Block] = [Export("drivers_within_models", within)]
    for number, (name, categories) in enumerate(results.categories.items(), start=1):
        rows = within[within["characteristic"] == name]
        figures = _category_figures(rows, name, level, f"drivers_by{number}")
        table = _category_table(rows, name, categories, f"drivers_categories{number}")
        blocks += signposted([*figures, table], "show", f"whether the models agree about “{name}”")
    slopes = dict(
        iter(within[within["category"] == PER_SD].set_index("model").groupby(["measure", "characteristic"]))
    )
    panels = [
        panel(
            f"{row.characteristic}: {POOLING_SCALE[row.measure]}",
            slopes[row.measure, row.characteristic].reindex(models),
            pooled={"": Pooled(row.models, row.estimate, lower=row.lower, upper=row.upper)},
            reference=0,
        )
        for row in results.table.itertuples()
        if row.category == PER_SD and row.models
    ]
    if panels:
        caption = (
            f"The change per SD of each continuous characteristic within each model, with {level} "
            "confidence intervals."
        )
        figures = forest_figures("drivers_slopes", caption, caption, models, panels, covers=COVERS)
        blocks += signposted(figures, "show", "whether the models agree about the continuous characteristics")
    return blocks


def _category_figures(rows: pd.DataFrame, name: str, level: str, file: str) -> list[Figure]:
    """As many models to a figure as leave room to name every row."""
    models, figures = rows["model"].unique(), []
    per_figure = max(MOST_LABELLED_ROWS // (rows["category"].nunique() + 3), 1)
    caption = f"Each model’s performance by “{name}”, with {level} confidence intervals."
    for page, start in enumerate(range(0, len(models), per_figure), start=1):
        some = models[start : start + per_figure]
        own = rows[rows["model"].isin(some)]
        lines = own[["model", "category"]].drop_duplicates()
        panels = [
            panel(
                MEASURES[str(measure)].label,
                lines.merge(values, how="left"),
                VALUE,
                reference=MEASURES[str(measure)].ideal,
                log=measure == "oe",
            )
            for measure, values in own.groupby("measure", sort=False)
        ]
        groups = {model: (lines["model"] == model).to_numpy() for model in some}
        labels = list(lines["category"] if len(some) > 1 else lines["model"] + ": " + lines["category"])
        figures += forest_figures(f"{file}_{page}", caption, caption, labels, panels, groups, covers=COVERS)
    return figures


def _category_table(rows: pd.DataFrame, name: str, categories: list[str], file: str) -> Table:
    def cell(row: pd.Series) -> str:
        change = (
            f" ({'+' * (round(row.difference, 2) >= 0)}{fmt.number(row.difference)})"
            if np.isfinite(row.difference)
            else ""
        )
        return f"{fmt.number(row.value)}{change}, k = {row.validations}"

    lines = []
    for measure, own in rows.groupby("measure", sort=False):
        lines.append([MEASURES[str(measure)].label, *[""] * len(categories)])
        cells = {(row.model, row.category): cell(row) for row in own.itertuples()}
        lines += [
            [model, *(cells.get((model, one), fmt.NOT_AVAILABLE) for one in categories)]
            for model in own["model"].unique()
        ]
    shown = pd.DataFrame(lines, columns=["Model", f"{categories[0]} (reference)", *categories[1:]])
    note = (
        "Each cell gives the value from the model’s meta-regression, its difference from the reference, "
        "and the number of validations. Where a model has no regression, each category is pooled alone."
    )
    return Table(file, f"Each model’s performance by “{name}”.", rows, shown, note, covers=COVERS)


def answer(results: DriverResults) -> Answer:
    table = results.table[results.table["models"] > 1]
    if not len(table):
        return Answer("No contrast could be estimated in two models, so nothing was pooled across them.")
    clarity = table["estimate"].abs() / (table["upper"] - table["lower"])
    parts = []
    for row in table.loc[clarity.groupby(table["measure"], sort=False).idxmax()].itertuples():
        change = (
            "one SD more" if row.category == PER_SD else f"“{row.category}” in place of “{row.reference}”"
        )
        value = with_level(
            Pooled(row.models, row.value, lower=row.value_lower, upper=row.value_upper), results.level
        )
        parts.append(
            f"The {LABELS[row.measure]} is most clearly related to “{row.characteristic}”: {change} would "
            f"move it from {fmt.number(results.anchors[row.measure])} to {value}."
        )
    return Answer(
        sentences(*parts, results.mixes_horizons and "The validations mix prediction horizons."),
        f"These are the clearest of {fmt.counted(len(table), 'contrast')}, so their intervals overstate the "
        "evidence. Characteristics were examined one at a time and may confound each other, and opposite "
        "associations in different models cancel when pooled.",
        covers=COVERS,
    )
