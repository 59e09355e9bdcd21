"""Models head to head, and what a marker adds."""

import math
from typing import Any

import pandas as pd

from ipdma.analysis.validation.comparison import Comparison
from ipdma.analysis.validation.extension import AddedValue
from ipdma.data.endpoint import Endpoint
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Export, Method, Table, Text, ref
from ipdma.report.kinds import words
from ipdma.report.numbers import with_level
from ipdma.report.signpost import signposted
from ipdma.report.tables import cells, sentences, under_subheadings
from ipdma.report.validation.performance import printed_name, wide_cells
from ipdma.stats.performance import MEASURES

DIGITS = {"c": 3, "brier": 4}


def methods(result: Comparison, endpoint: Endpoint) -> Method:
    text = sentences(
        "Models were compared in the participants in whom all of them could be tested, and ranked on each "
        "measure. The differences in c and in the Brier score between two models were given variances that "
        f"allow for the pairing, {words(endpoint).paired_variances}.",
        len(result.roster.studies) > 1
        and "They were estimated within each study, and pooled on their own scale by random-effects "
        "meta-analysis.",
    )
    return Method("Comparing models", text, covers=["performance_method"])


def ranking_table(result: Comparison) -> list[Block]:
    shown = wide_cells(_with_printed_names(result.table, result), "model", "Model")
    note = sentences(
        f"Estimates with {numbers.level_label(result.level)} confidence intervals, and ranks in "
        "square brackets. Calibration is ranked by its distance from the ideal.",
        result.left_out and f"Not compared: {numbers.listed(result.left_out, 20)}.",
    )
    caption = f"The models, ranked in the participants that they share{_from(result)}."
    table = Table("head_to_head", caption, result.table, shown, note, covers=["performance"])
    tests = ref("tbl", "paired_differences")
    return signposted(table, "rank", f"the models, and {tests} says how large and how certain the gaps are")


def differences_table(result: Comparison) -> list[Block]:
    table, level = result.differences.table, numbers.level_label(result.level)
    parts = {}
    for measure, pairs in _with_printed_names(table, result).groupby("measure", sort=False):
        pairs = pairs[pairs["reference"] == pairs["reference"].iloc[0]]
        columns = {
            "Comparison": list(pairs["model"] + " − " + pairs["reference"]),
            f"Difference ({level} CI)": cells(pairs, _difference),
        }
        if table["pi_lower"].notna().any():
            columns[f"{level} prediction interval"] = cells(
                pairs, lambda row: numbers.interval(row.pi_lower, row.pi_upper, DIGITS[row.measure])
            )
        parts[MEASURES[str(measure)].label] = pd.DataFrame(columns)
    note = sentences(
        "A higher c and a lower Brier score are better." if len(parts) > 1 else "A higher c is better.",
        len(result.models) > 2 and "The file paired_differences.csv has every pair of models.",
    )
    caption = "Paired differences " + ("between the models." if len(parts) > 1 else "in the c statistic.")
    return [
        Table("paired_differences", caption, table, under_subheadings(parts), note, covers=["performance"]),
        Export("paired_differences_by_study", result.differences.by_study),
    ]


def _with_printed_names(table: pd.DataFrame, result: Comparison) -> pd.DataFrame:
    names = {name: printed_name(name, result.banded) for name in result.models}
    return table.assign(**{key: table[key].map(names) for key in ("model", "reference") if key in table})


def _difference(row: Any) -> str:
    return numbers.with_interval(row.estimate, row.lower, row.upper, DIGITS[row.measure])


def difference_phrase(row: pd.Series, level: float) -> str:
    """ "+0.012 (95% CI 0.002 to 0.022)"."""
    digits = DIGITS[row.measure]
    return "+" * int(round(row.estimate, digits) > 0) + with_level(row, level, digits)


def answer(result: Comparison) -> Answer:
    families = [result.banded.get(name, name) for name in result.models]
    rival = next(place for place, family in enumerate(families) if family != families[0])
    best, second = (printed_name(result.models[place], result.banded) for place in (0, rival))
    gap, table = result.differences.table.query("measure == 'c'").iloc[rival - 1], result.table
    if not math.isfinite(gap.estimate):
        return Answer("The studies that the models share hold too few events or non-events to compare them.")
    runner_up = f"{second}, which comes next," if len(set(families)) > 2 else second
    text = (
        f"In the participants that the models share{_from(result)}, {best} ranks first by its c statistic. "
        f"That of {runner_up} differs by {difference_phrase(gap, result.level)}."
    )
    phrases = {
        "slope": "the slope nearest to 1",
        "oe": "the O:E ratio nearest to 1",
        "brier": "the lowest Brier score",
    }
    winners: dict[str, list[str]] = {}
    for measure, phrase in phrases.items():
        ranked = table[(table["measure"] == measure) & table["rank"].notna()]
        if len(ranked) > 1:
            winners.setdefault(ranked.loc[ranked["rank"].idxmin(), "model"], []).append(phrase)
    detail = sentences(*(f"{model} has {numbers.listed(found)}." for model, found in winners.items()))
    return Answer(text, detail, covers=["performance"])


def marker_methods(result: AddedValue) -> Method | None:
    if not len(result.table):
        return None
    text = sentences(
        "Where the marker was recorded, the outcome was regressed on the model’s linear predictor with and "
        "without it, so the marker gets no credit for recalibrating the model. Both versions were "
        "cross-validated in the same folds, and their differences in c and in the Brier score were paired.",
        result.table["n_studies"].max() > 1
        and "The intercept varied between studies, and the studies’ differences were pooled.",
        "The intervals of the differences treat the fitted coefficients as fixed.",
    )
    return Method("Added value of a marker", text, covers=["updating_method"])


def marker_tables(result: AddedValue, endpoint: Endpoint) -> list[Block]:
    skipped: list[Block] = [
        Text(f"{marker} was not added to {model}. {why}") for (model, marker), why in result.skipped.items()
    ]
    if not len(result.table):
        return skipped
    by_study = Export("added_value_by_study", result.by_study)
    guide = Text(
        f"A marker can be related to the outcome ({ref('tbl', 'marker_effects')}) and still add little to "
        f"the predictions ({ref('tbl', 'added_value')})."
    )
    return [guide, _effects_table(result, endpoint), _gains_table(result), by_study, *skipped]


def _effects_table(result: AddedValue, endpoint: Endpoint) -> Table:
    effects = result.effects
    ratios = [numbers.with_interval(row.estimate, row.lower, row.upper) for row in effects.itertuples()]
    heading = f"{endpoint.ratio.capitalize()} ({numbers.level_label(result.level)} CI)"
    shown = pd.DataFrame({"Marker": effects["term"], "Added to": effects["model"], heading: ratios})
    note = "A dash means that the effect has no finite estimate." if effects["estimate"].isna().any() else ""
    return Table(
        "marker_effects", "Each marker’s effect, given the model’s prediction.", effects, shown, note
    )


def _gains_table(result: AddedValue) -> Table:
    table, pooled = result.table, result.table["n_studies"].max() > 1
    digits = table["measure"].map(DIGITS)
    lines = pd.DataFrame(
        {
            "Measure": [MEASURES[measure].label for measure in table["measure"]],
            **({"Studies": table["n_studies"].map(numbers.count)} if pooled else {}),
            "Without": list(map(numbers.number, table["without"], digits)),
            "With": list(map(numbers.number, table["with"], digits)),
            f"Difference ({numbers.level_label(result.level)} CI)": cells(table, _difference),
        }
    )
    parts = dict(iter(lines.groupby(table["marker"] + " added to " + table["model"], sort=False)))
    which = "each marker" if len(parts) > 1 else next(iter(parts))
    note = sentences(
        pooled
        and "The differences are pooled from each study’s own, so they need not equal those of the pooled "
        "values.",
    )
    caption = f"Cross-validated performance without and with {which}."
    return Table("added_value", caption, table, under_subheadings(parts), note, covers=["updating_results"])


def marker_answer(result: AddedValue) -> Answer:
    gains = (
        result.table.query("measure == 'c'").dropna(subset="estimate") if len(result.table) else result.table
    )
    if not len(gains):
        return Answer("No marker could be assessed in any model.")
    gains = gains.loc[result.standing[gains.index].sort_values(ascending=False).index]
    most, least = gains.iloc[0], gains.iloc[-1]
    text = (
        f"Adding {most.marker} changes the cross-validated c statistic of {most.model} by "
        f"{difference_phrase(most, result.level)}."
    )
    if len(gains) > 1:
        text += (
            f" That is the most favourable of {len(gains)} comparisons; the least is a change of "
            f"{numbers.number(least.estimate, 3)}, for {least.marker} in {least.model}."
        )
    return Answer(text, covers=["updating_results"])


def _from(result: Comparison) -> str:
    k = len(result.roster.studies)
    return f" ({k:,} studies)" if k > 1 else ""
