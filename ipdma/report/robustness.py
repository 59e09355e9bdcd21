"""Subgroups of participants and sensitivity to the studies."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ipdma.analysis.decision import DecisionCurves
from ipdma.analysis.moderators import Subgroups, Trend
from ipdma.analysis.robustness import EVERY_STUDY, LOW_RISK, Repeated, Sensitivity
from ipdma.data.roster import HIDDEN
from ipdma.report import decision, influence, moderators, numbers
from ipdma.report.blocks import Answer, Block, Method, Table, Text, ref
from ipdma.report.flow_diagram import bounded
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences, under_subheadings
from ipdma.report.validation.performance import wide_cells
from ipdma.stats.meta_tests import MIN_FOR_ASYMMETRY
from ipdma.stats.performance import FEW_EVENTS

NAME = "robustness"


def subgroups(result: Repeated, level: float) -> list[Block]:
    table = result.table
    if not len(table):
        return []
    method = (
        "Performance was assessed again, with the predictions unchanged, in subgroups of participants "
        f"({numbers.listed(table['variable'].unique(), 12)})."
    )
    note = sentences(
        f"Estimates with {numbers.level_label(level)} confidence intervals. A narrower range of risks "
        "within a subgroup lowers c, even for a correct model.",
        table["some_unrecorded"].any() and "Participants whose value was not recorded are in no subgroup.",
    )
    lines = table.assign(subgroup=table["variable"] + ": " + table["subgroup"])
    caption, shown = "Performance in subgroups of participants.", _lines(lines, "Subgroup")
    return [
        Method("Subgroups of participants", method, covers=["subgroup_method"]),
        Text(f"{ref('tbl', 'participant_subgroups')} gives the performance in subgroups of participants."),
        Table("participant_subgroups", caption, table, shown, note, covers=["subgroup_results"]),
    ]


def low_risk(result: Repeated, level: float) -> list[Block]:
    table = result.table
    if not len(table):
        return []
    if not (table["subgroup"] == LOW_RISK).any():
        return [Text("No study that was analysed is rated at low risk of bias in every domain.")]
    method = "Performance was pooled again in only the studies rated at low risk of bias in every domain."
    note = sentences(
        f"Estimates with {numbers.level_label(level)} confidence intervals. A study without a rating does "
        "not count as low.",
    )
    caption = "Performance in the studies at low risk of bias."
    return [
        Method("Studies at low risk of bias", method, covers=["bias_method"]),
        Text(f"{ref('tbl', 'low_risk_of_bias')} keeps only the studies at low risk of bias."),
        Table(
            "low_risk_of_bias", caption, table, _lines(table, "Studies used"), note, covers=["bias_results"]
        ),
    ]


def studies(result: Sensitivity, level: float, with_bubbles: bool) -> list[Block | None]:
    left_out = influence.leave_one_out_table(result.influence, NAME)
    if not left_out:
        return []
    scope = sentences(
        f"{ref('tbl', f'{NAME}_most_influential')} shows how far single studies move the pooled values.",
        any(isinstance(one, Subgroups) and len(one.table) for one in result.moderators)
        and f"{ref('tbl', f'{NAME}_subgroups')} compares kinds of study.",
        any(isinstance(one, Trend) for one in result.moderators)
        and f"{ref('tbl', f'{NAME}_meta_regression')} relates performance to the studies’ characteristics.",
        any(len(one.points) >= influence.FEWEST_POINTS for one in result.funnels)
        and f"{ref('fig', f'{NAME}_funnel')} sets small studies against large ones.",
        any(one.test for one in result.funnels)
        and f"{ref('tbl', f'{NAME}_asymmetry')} tests for a trend with size.",
        result.without_small_studies
        and f"Only the studies large enough to expect {FEW_EVENTS} events and non-events are used here, "
        "since inverse-variance weights are sound in those, so the pooled values can differ from the main "
        "ones.",
        result.by_other_method
        and not result.without_small_studies
        and "These analyses weight each study by its precision, which is less sound with few events than the "
        "main pooling, so the pooled values can differ from the main ones.",
    )
    blocks: list[Block | None] = [Text(scope), *left_out]
    if not result.funnels:
        method = (
            "Each pooled estimate was computed again without each study in turn. Meta-regression and funnel "
            f"plots were not attempted, since they need {MIN_FOR_ASYMMETRY} studies."
        )
        return [Method("Influential studies", method), *blocks]
    subgroups = moderators.subgroup_table(result.moderators, NAME)
    bubbles = moderators.bubble_plots(result.moderators, NAME) if with_bubbles else []
    asymmetry = influence.asymmetry_table(result.funnels, NAME, level)
    return [
        influence.methods(result.funnels),
        moderators.methods(result.moderators) if result.moderators else None,
        *blocks,
        *signposted(subgroups, "pool", "each category of studies alone"),
        moderators.regression_table(result.moderators, NAME),
        *signposted(bubbles, "show", "whether a trend rests on a few studies"),
        *influence.funnel_plots(result.funnels, NAME),
        *signposted(asymmetry, "test", "whether small studies differ from large ones"),
    ]


def answer(
    curves: Sequence[DecisionCurves],
    by_subgroup: Repeated,
    by_bias: Repeated,
    sensitivity: Sensitivity,
) -> Answer:
    moved = influence.leave_one_out_sentence(sensitivity.influence)
    if moved and sensitivity.without_small_studies:
        moved = f"Among the larger studies, {moved[0].lower()}{moved[1:]}"
    main = sentences(decision.sentence(curves), moved)
    detail = sentences(
        _subgroup_sentence(by_subgroup),
        _bias_sentence(by_bias.table),
        bool(sensitivity.funnels) and moderators.answer(sensitivity.moderators).text,
        bool(sensitivity.funnels) and influence.asymmetry_sentence(sensitivity.funnels),
    )
    if main:
        return Answer(main, detail)
    return Answer(detail or "This needs a model that gives risks, or three studies to leave out in turn.")


def _lines(table: pd.DataFrame, title: str) -> pd.DataFrame:
    parts = {}
    for model, rows in table.groupby("model", sort=False):
        lines, of_c = wide_cells(rows, "subgroup", title), rows[rows["measure"] == "c"]
        if table["n_studies"].max() > 1:
            lines.insert(1, "Studies", [numbers.count(k) for k in of_c["n_studies"]])
        if "participants" in rows:
            sizes = list(map(_size, of_c.itertuples()))
            lines.insert(1, "Participants", sizes)
        parts[model] = lines
    return under_subheadings(parts)


def _size(row: Any) -> str:
    if pd.notna(row.participants):
        return numbers.count(row.participants)
    bounds = getattr(row, "participants_lower", pd.NA), getattr(row, "participants_upper", pd.NA)
    return numbers.WITHHELD if pd.isna(bounds[0]) else bounded(bounds)


def _best_model(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows of c for the model where it is highest on average, and how to name that model."""
    rows = table[table["measure"] == "c"].dropna(subset="estimate") if len(table) else table
    if not len(rows):
        return rows, ""
    model = rows.groupby("model")["estimate"].mean().idxmax()
    return rows[rows["model"] == model], f" of {model}" * bool(model)


def _subgroup_sentence(result: Repeated) -> str:
    table = result.table
    rows, of = _best_model(table)
    if len(rows) < 2:
        return ""
    which = "subgroups of participants"
    if (table["status"] == HIDDEN).any():
        which = "the subgroups of participants that can be shown"
    if len(shown := set(rows["estimate"].map(numbers.number))) == 1:
        return f"The c statistic{of} is about {shown.pop()} in all {which}."
    low, high = (
        f"{numbers.number(row.estimate)} ({row.variable}: {row.subgroup})"
        for row in rows.loc[result.standing[rows.index].agg(["idxmin", "idxmax"])].itertuples()
    )
    return f"Across {which}, the c statistic{of} ranges from {low} to {high}."


def _bias_sentence(table: pd.DataFrame) -> str:
    rows, of = _best_model(table)
    if len(rows) < 2:
        return ""
    c = rows.set_index("subgroup")["estimate"].map(numbers.number)
    return (
        f"The c statistic{of} is {c[LOW_RISK]} in the studies at low risk of bias, and {c[EVERY_STUDY]} in "
        "all."
    )
