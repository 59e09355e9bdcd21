"""How does each candidate predictor relate to the outcome?"""

from typing import Any

import pandas as pd

from ipdma.analysis.building.candidates import (
    ADJUSTED,
    MEAN,
    MISSING,
    UNADJUSTED,
    ByOutcome,
    PrognosticValue,
)
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Figure, Method, Table, Text, cite, ref
from ipdma.report.forest import MOST_LABELLED_ROWS, Panel, forest_figures
from ipdma.report.tables import cells, level_name, sentences, with_unit


def methods(value: PrognosticValue) -> Method:
    family = value.endpoint.model
    if value.one_stage:
        how = sentences(
            "The studies were too small for their own estimates to be pooled without bias. Each candidate’s",
            f"prognostic value therefore comes from one mixed {family} model of all studies, unadjusted and",
            f"adjusted for {_adjustment(value)}, in which every coefficient could vary between studies.",
            value.n_imputations > 1 and "Imputations were combined by Rubin’s rules.",
        )
    else:
        how = sentences(
            "Each candidate’s prognostic value was estimated by two-stage meta-analysis",
            f"{cite('allotey2017')}. A {family} model was fitted in each study that measured it, unadjusted",
            f"and adjusted for {_adjustment(value)}.",
            value.n_imputations > 1 and "Imputations were combined within each study by Rubin’s rules.",
            f"The log {value.endpoint.ratio}s were pooled by REML, with the wider of the",
            f"Hartung–Knapp and Wald intervals {cite('hartung2001')}.",
        )
    text = f"{how} These analyses played no part in choosing predictors."
    return Method("Candidate predictors", text, covers=["predictors"])


def introduction() -> Text:
    return Text(
        f"{ref('tbl', 'candidates_by_outcome')} describes the candidates in those with and without the "
        f"outcome. {ref('tbl', 'prognostic_value')} pools their associations within studies."
    )


def by_outcome_table(described: ByOutcome) -> Table:
    def write(row: Any) -> str:
        if row.statistic == MEAN:
            return numbers.with_se(row.mean, row.sd, numbers.digits_for([row.sd / 5]) - 1)
        percent = numbers.percent(row.percent / 100)
        return percent if pd.isna(row.n) else f"{numbers.count(row.n)} ({percent})"

    lines = []
    table = described.table.assign(cell=cells(described.table, write))
    for name, own in table.groupby("candidate", sort=False):
        variable = described.variables[name]
        if variable.kind != "continuous":
            lines.append([variable.label, "", ""])
        for (statistic, level), pair in own.groupby(["statistic", "level"], sort=False):
            title = with_unit(variable)
            label = {MEAN: title, MISSING: "  Missing"}.get(statistic, f"  {level_name(variable, level)}")
            lines.append([label, *pair["cell"]])
    headings = ["Without the outcome", "With the outcome"]
    if described.totals:
        headings = [
            f"{text}\n(n = {numbers.count(n)})" for text, n in zip(headings, described.totals, strict=True)
        ]
    note = sentences(
        "Mean (standard deviation) or number (percentage),",
        "before any imputation and in all studies together.",
        described.endpoint.counted and f"The outcome is an event{described.endpoint.counted}.",
        (table["n"].isna() & table["percent"].notna()).any()
        and "Where the numbers would give a small count back, only approximate percentages are given.",
    )
    shown = pd.DataFrame(lines, columns=["Candidate", *headings])
    caption = "Candidate predictors by outcome."
    return Table("candidates_by_outcome", caption, described.table, shown, note, covers=["unadjusted"])


def value_table(value: PrognosticValue) -> Table:
    level, ratio = numbers.level_label(value.level), value.endpoint.ratio_abbreviation
    columns = {("", "Candidate"): list(value.labels.values())}
    for analysis in (UNADJUSTED, ADJUSTED):
        own, heading = value.table[value.table["analysis"] == analysis], analysis.capitalize()
        columns[heading, "k"] = [numbers.count(k) for k in own["n_studies"]]
        columns[heading, f"{ratio} ({level} CI)"] = cells(own, _ratio)
        columns[heading, "I²"] = cells(own, lambda row: numbers.percent(row.i2 / 100))
        columns[heading, f"{level} PI"] = cells(own, _reach)
    note = sentences(
        f"k, studies that could estimate it; {ratio}, {value.endpoint.ratio}; CI, confidence",
        f"interval; PI, prediction interval for a new study. Adjusted for {_adjustment(value)}.",
        (value.table["status"] == NOT_ESTIMABLE).any() and "No study could estimate a row with k = 0.",
    )
    caption = (
        f"Prognostic value of each candidate, by {'one' if value.one_stage else 'two'}-stage meta-analysis."
    )
    return Table("prognostic_value", caption, value.table, pd.DataFrame(columns), note, covers=["unadjusted"])


def value_figure(value: PrognosticValue) -> list[Text | Figure]:
    if len(value.labels) > MOST_LABELLED_ROWS:
        return []
    panels = []
    for name, own in value.table.groupby("analysis", sort=False):
        estimate, lower, upper = own[["estimate", "lower", "upper"]].to_numpy(float).T
        panels.append(
            Panel(
                str(name).capitalize(),
                estimate,
                lower,
                upper,
                reference=1,
                log=True,
                hidden=(own["status"] == HIDDEN).to_numpy(),
            )
        )
    ratios = f"{value.endpoint.ratio}s"
    caption = (
        f"Pooled {ratios} of the candidates, with {numbers.level_label(value.level)} confidence intervals."
    )
    alt = f"Two forest plots of the candidates’ pooled {ratios}, unadjusted and adjusted."
    figures = forest_figures("prognostic_value", caption, alt, list(value.labels.values()), panels)
    return [Text(f"{ref('fig', 'prognostic_value')} shows what the adjustment changes."), *figures]


def answer(value: PrognosticValue) -> Answer:
    adjusted = value.table[value.table["analysis"] == ADJUSTED]

    def clear_of_one(lower: str, upper: str) -> pd.DataFrame:
        return adjusted[(adjusted[lower] > 1) | (adjusted[upper] < 1)]

    found, lasting = clear_of_one("lower", "upper"), clear_of_one("pi_lower", "pi_upper")
    level, total = numbers.level_label(value.level), adjusted["candidate"].nunique()
    text = (
        f"After adjustment, {found['candidate'].nunique() or 'none'} of "
        f"{numbers.counted(total, 'candidate')} had a pooled {value.endpoint.ratio} whose "
        f"{level} confidence interval excluded 1."
    )
    if adjusted["pi_lower"].notna().any():
        text += (
            f" The prediction interval for a new study did so for {lasting['candidate'].nunique() or 'none'}."
        )
    named = numbers.listed((f"“{value.labels[term]}”" for term in lasting["term"]), 8)
    detail = sentences(
        named and f"The same direction of effect is thus expected in a new study for {named}.",
        f"An association does not show what a candidate adds to a model ({ref('tbl', 'prognostic_value')}).",
    )
    return Answer(text, detail)


def _adjustment(value: PrognosticValue) -> str:
    return numbers.listed(value.adjusted_for, 12) or "all the other candidates"


def _digits(row: Any) -> int:
    return min(numbers.digits_for([(row.upper - row.lower) / 4]), 4)


def _ratio(row: Any) -> str:
    return numbers.with_interval(row.estimate, row.lower, row.upper, _digits(row))


def _reach(row: Any) -> str:
    """With three studies, the limits of a ratio can be astronomical."""
    if row.pi_upper > 1000:
        return f"{numbers.number(row.pi_lower, 2)} to >1,000"
    return numbers.interval(row.pi_lower, row.pi_upper, _digits(row))
