"""The tables and sentences on missing values."""

from typing import Any

import pandas as pd

from ipdma.analysis.missing import AUXILIARY, COMPLETE, OUTCOME, PREDICTOR, SYSTEMATIC, Gaps
from ipdma.data.measuring import FEWEST_EVENTS, FEWEST_PARTICIPANTS, SMALLEST_STUDY
from ipdma.data.roster import HIDDEN
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Export, Headline, Method, Table, Text, cite, ref
from ipdma.report.flow_diagram import bounded
from ipdma.report.numbers import count, counted, listed
from ipdma.report.studies import MOST_STUDIES_PRINTED
from ipdma.report.tables import sentences

MOST_LISTED_VARIABLES = 8
HOW = {
    "within_study": "imputed within each study",
    "multilevel": "imputed by a multilevel model",
    "supplied": "taken from the authors’ own imputations",
}


def summary_table(gaps: Gaps) -> Table | None:
    rows = gaps.with_gaps
    if rows.empty:
        return None
    suffix = {OUTCOME: " (outcome)", AUXILIARY: " (auxiliary)"}
    shown = pd.DataFrame(
        {
            ("", "Variable"): [row.label + suffix.get(row.role, "") for row in rows.itertuples()],
            ("", "Missing, n (%)"): list(map(_total, rows.itertuples())),
            ("Studies", "With some gaps"): list(map(count, rows["studies_sporadic"])),
            ("Studies", "Never measured"): list(map(count, rows["studies_systematic"])),
        }
    )
    borrowing = gaps.plan.method == "within_study" and rows["studies_borrowing"].any()
    if borrowing:
        shown["Studies", "Borrowing"] = list(map(count, rows["studies_borrowing"]))
    complete = gaps.totals["label"].drop(rows.index)
    note = sentences(
        len(complete) and f"Complete in every study: {listed(complete, 12)}.",
        _denominators(gaps),
        bool(gaps.barely_measured())
        and "A study that recorded too few values is counted here as having gaps.",
        borrowing
        and "A study borrows from the others when it has too few values or events for a model of its own.",
    )
    caption = "Missing values by variable."
    return Table(
        "missing_by_variable", caption, gaps.totals, shown, note, covers=["missing_data", "characteristics"]
    )


def study_table(gaps: Gaps) -> Block | None:
    table, variables = gaps.table, gaps.with_gaps
    if variables.empty:
        return None
    with_gaps = _studies_with_gaps(gaps)
    if len(with_gaps) > MOST_STUDIES_PRINTED:
        return Export("missing_by_study", table)
    text = pd.Series(map(_count_and_share, table.itertuples()), table.index).mask(
        table["pattern"] == SYSTEMATIC, "All"
    )
    wide = table.assign(text=text).pivot(index="study", columns="variable", values="text")
    shown = wide.loc[with_gaps, variables["variable"]].fillna(numbers.NOT_AVAILABLE).reset_index()
    others = table["study"].nunique() - len(with_gaps)
    note = sentences(
        (table["pattern"] == SYSTEMATIC).any() and "All: the study never measured it.",
        (shown == numbers.NOT_AVAILABLE).any(axis=None) and f"{numbers.NOT_AVAILABLE} Nobody has an outcome.",
        others and f"{counted(others, 'further study')} had no gaps.",
    )
    shown = shown.set_axis(["Study", *variables["label"]], axis="columns")
    return Table("missing_by_study", "Missing values by study, n (%).", table, shown, note)


def _studies_with_gaps(gaps: Gaps) -> list[str]:
    return list(gaps.table.loc[gaps.table["pattern"] != COMPLETE, "study"].unique())


def _count_and_share(row: Any) -> str:
    if pd.isna(row.missing):
        return numbers.WITHHELD if pd.isna(row.percent) else f"{numbers.WITHHELD} ({row.percent:.0f})"
    if not row.missing:
        return "0"
    return f"{count(row.missing)} ({'<0.1' if row.percent < 0.05 else numbers.number(row.percent, 1)})"


def _total(row: Any) -> str:
    if row.status == HIDDEN and row.at_least:
        share = "" if pd.isna(row.percent) else f" ({numbers.number(row.percent, 1)})"
        return f"At least {count(row.at_least)}{share}"
    return _count_and_share(row)


def _in(studies: list[str]) -> str:
    """Names that are numbers need a noun."""
    if len(studies) > 1 and studies[0].isdigit():
        return f"in studies {listed(studies, 5)}"
    return f"in {listed(map(numbers.study_name, studies), 5)}"


def _denominators(gaps: Gaps) -> str:
    if OUTCOME not in set(gaps.with_gaps["role"]) or gaps.plan.keeps_missing_outcomes:
        return ""
    return "The outcome is counted among all eligible participants, and the rest among those with an outcome."


def handling(gaps: Gaps) -> Text | None:
    """What was done about the gaps, and why."""
    if gaps.with_gaps.empty:
        return None
    plan, never, barely = gaps.plan, gaps.never_measured(), gaps.barely_measured()
    unimputed = gaps.totals.loc[gaps.totals["variable"].isin(plan.unimputed), "label"]
    by_default = plan.automatic and plan.method == "within_study" and not gaps.lacking_studies((PREDICTOR,))
    return Text(
        sentences(
            f"{ref('fig', 'missing_map')} and {ref('tbl', 'missing_by_variable')} show where the gaps are.",
            len(_studies_with_gaps(gaps)) <= MOST_STUDIES_PRINTED
            and f"{ref('tbl', 'missing_by_study')} counts them by study.",
            by_default
            and plan.fills_whole_studies
            and "Every study measured every predictor, so the imputation was done within studies.",
            never and f"Never measured: {_where(never)}.",
            barely
            and f"Recorded for too few participants, and so treated as never measured: {_where(barely)}.",
            gaps.left_out and f"The gaps leave nobody to analyse {_in(list(gaps.left_out))}.",
            _whole_studies(gaps),
            len(unimputed)
            and plan.method in HOW
            and f"The gaps in {listed(unimputed)} were left as they are.",
            _missing_outcomes(gaps),
        )
    )


def _where(studies_by_label: dict[str, list[str]]) -> str:
    clauses = [f"{label} {_in(studies)}" for label, studies in studies_by_label.items()]
    if len(clauses) > MOST_LISTED_VARIABLES:
        others = len(clauses) - MOST_LISTED_VARIABLES + 1
        clauses[MOST_LISTED_VARIABLES - 1 :] = [f"and {others} other variables"]
    return "; ".join(clauses)


def _whole_studies(gaps: Gaps) -> str:
    """What became of the variables that an analysed study never measured."""
    plan = gaps.plan
    if not gaps.lacking_studies() - set(gaps.left_out):
        return ""
    if not plan.fills_whole_studies:
        return "Those values were left missing, so a model is tested only where all its inputs were measured."
    if plan.method not in HOW:
        return "Those values were left missing."
    if plan.method == "within_study":
        return "An analysed study that lacks a variable took it from a multilevel model of all studies."
    return sentences(
        plan.method == "multilevel"
        and "A study’s own data cannot fill such gaps, so a multilevel model drew on the other studies.",
        plan.workflow == "develop"
        and gaps.lacking_studies((PREDICTOR,))
        and "A study gives no coefficient for a predictor that it never measured.",
    )


def _missing_outcomes(gaps: Gaps) -> str:
    if OUTCOME not in set(gaps.with_gaps["role"]):
        return ""
    partly = gaps.totals["studies_sporadic"].iloc[0] > 0
    if partly and gaps.plan.keeps_missing_outcomes:
        return "Missing outcomes were imputed and analysed, in the studies that recorded the outcome."
    if partly and gaps.plan.iterations:
        return "Participants without an outcome helped the imputation and were then left out."
    return "Participants without an outcome were left out."


def methods(gaps: Gaps) -> Method:
    plan = gaps.plan
    combining = (
        f"Estimates were combined by Rubin’s rules {cite('rubin1987')} within each study, and then pooled."
    )
    if plan.iterations:
        text = sentences(_imputation_method(gaps), _missing_outcomes(gaps), combining)
    elif plan.method == "supplied":
        text = sentences(
            f"Missing values were taken from {plan.imputations} imputations that the authors supplied, after",
            "checking that each repeats every observed value and fills every gap.",
            _missing_outcomes(gaps),
            combining,
        )
    elif _has_none(gaps):
        text = sentences(
            "No analysed participant lacked a value, so nothing was imputed.", _missing_outcomes(gaps)
        )
    elif plan.method == "complete_case":
        text = (
            "Nothing was imputed: only participants with the outcome and all of a model’s predictors were "
            "analysed. This is unbiased for the coefficients if, given the predictors, having a gap is "
            "unrelated to the outcome."
        )
    else:
        text = sentences("Nothing was imputed.", _not_across_studies(gaps), _missing_outcomes(gaps))
    text = sentences(text, _too_few(gaps), _assumes_every_predictor(gaps))
    return Method("Missing data", text, covers=["missing_data"])


def _too_few(gaps: Gaps) -> str:
    if not gaps.barely_measured():
        return ""
    return (
        f"A study of {SMALLEST_STUDY} or more participants counted as never having measured a variable that "
        f"it recorded for under half of them, if those were fewer than {FEWEST_PARTICIPANTS} or had fewer "
        f"than {FEWEST_EVENTS} events, and other studies held most of the values. Its imputed values would "
        "only repeat their effect."
    )


def _assumes_every_predictor(gaps: Gaps) -> str:
    if gaps.plan.method not in HOW:
        return ""
    return (
        "Since imputation uses the outcome, which is unknown at the time of a prediction, the reported "
        "performance is that in patients with every predictor measured."
    )


def _not_across_studies(gaps: Gaps) -> str:
    if gaps.left_out:
        return f"A study that never measured a predictor was left out {cite('allotey2017')}."
    if gaps.plan.fills_whole_studies or not gaps.lacking_studies():
        return ""
    return f"A variable that a study never measured was left missing there {cite('allotey2017')}."


def _imputation_method(gaps: Gaps) -> str:
    plan, totals = gaps.plan, gaps.totals
    auxiliary = totals.loc[(totals["role"] == AUXILIARY) & ~totals["variable"].isin(plan.unimputed), "label"]
    derived = totals.loc[totals["variable"].isin(gaps.derived), "label"]
    terms = "all the variables"
    if gaps.has_further_terms:
        own = "the published models’ and markers’ terms"
        if plan.workflow == "develop":
            own = "the non-linear terms and interactions considered for the model"
        terms += f" and {own}"
    multilevel = (
        f"two-stage multilevel models after Resche-Rigon and White {cite('rescherigon2018')}, in which "
        "each coefficient and residual variance varies independently between studies"
    )
    if plan.method == "multilevel":
        where = f"The studies were linked by {multilevel}."
    else:
        where = f"Each study had its own regressions {cite('allotey2017')}"
        borrowing = totals["studies_borrowing"].any()
        where += (
            f" or, with too few values or events for that, took part in {multilevel}." if borrowing else "."
        )
    return sentences(
        "Missing values were assumed missing at random and imputed by chained equations "
        f"{cite('white2011')} that are compatible with the analysis model {cite('bartlett2015')}.",
        "Each value was drawn from a regression on the other variables, weighted by the likelihood of the",
        f"participant’s outcome under a {'Cox' if gaps.has_follow_up else 'logistic'} regression on {terms}.",
        plan.workflow == "validate"
        and "Its coefficients were estimated, not taken from the published models.",
        len(auxiliary) and f"{listed(auxiliary, 12)} served as auxiliary information.",
        len(derived) and f"Gaps in {listed(derived, 12)} were computed from the imputed inputs.",
        where,
        _not_across_studies(gaps),
        "Parameters were drawn from their approximate posterior distributions. Categories came from logistic",
        "or multinomial regression. Numbers came from linear regression, as they were or as normal scores,",
        f"with local residual draws {cite('morris2014')}, and were rounded to the nearest observed value.",
        f"There were {plan.imputations} imputations, with {counted(plan.iterations, 'iteration')} each.",
        plan.by_rule
        and "The number of imputations is the largest percentage of incomplete participants in any study, "
        "kept between 5 and 50.",
    )


def _has_none(gaps: Gaps) -> bool:
    return not gaps.incomplete[1]


def answer(gaps: Gaps) -> list[Block]:
    plan = gaps.plan
    if _has_none(gaps):
        everyone = bounded(gaps.participants)
        if gaps.with_gaps.empty:
            text = f"Nothing: all {everyone} eligible participants have the outcome and every predictor."
        else:
            text = (
                f"All {everyone} analysed participants have the outcome and every predictor; the gaps are "
                "in other participants or variables."
            )
        return [Answer(text, covers=["missing_data"])]
    share, many = _how_many(gaps)
    lacking = gaps.never_measured() | gaps.barely_measured()
    text = f"{many} lack at least one value"
    if lacking:
        what = f"“{listed(lacking)}”" if len(lacking) == 1 else "one or more variables"
        how = f"recorded {what} for few or none" if gaps.barely_measured() else f"never measured {what}"
        text += f", and {counted(len(gaps.lacking_studies()), 'study')} {how}"
    if plan.method in HOW:
        done = (
            f"The gaps were {HOW[plan.method]}, and the results combine {plan.imputations} imputations. "
            "Performance assumes that every predictor is measured when the model is used."
        )
    elif lacking and plan.workflow == "validate":
        done = "Nothing was imputed, so each model is tested in those who have all its inputs."
    else:
        done = "Nothing was imputed, so the results describe those with complete data."
    return [
        Answer(f"{text}. {done}", covers=["missing_data"]),
        Headline("With missing values", share),
    ]


def _how_many(gaps: Gaps) -> tuple[str, str]:
    """The incomplete participants, as a headline and as the subject of a sentence."""
    fraction = sum(gaps.incomplete) / sum(gaps.participants)
    share = "<1%" if fraction < 0.005 else numbers.percent(fraction)
    if gaps.participants[0] < gaps.participants[1]:
        return share, f"{bounded(gaps.incomplete, 'participant')} ({share})"
    return share, f"{bounded(gaps.incomplete)} of {bounded(gaps.participants)} participants ({share})"
