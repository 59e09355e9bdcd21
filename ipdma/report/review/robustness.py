"""How far a review's pooled results depend on single studies, small studies and the way of pooling."""

from dataclasses import replace

import pandas as pd

from ipdma.analysis.estimates import Funnel, Influence
from ipdma.analysis.review.performance import Review
from ipdma.analysis.review.sensitivity import (
    AVERAGED,
    COMMON_EFFECT,
    INVERSE_VARIANCE,
    LOW_BIAS,
    POISSON,
    REPORTED_PRECISION,
    WITHOUT_REPEATS,
)
from ipdma.report import influence
from ipdma.report import numbers as fmt
from ipdma.report.blocks import Answer, Block, Method, Table
from ipdma.report.review.pooled import cells_by_measure
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences
from ipdma.stats.performance import FEW_EVENTS

# A change of this share of the confidence interval's width is worth a sentence.
NOTABLE = 0.25
IN_WORDS = {
    COMMON_EFFECT: "with a common effect",
    AVERAGED: "with one weighted average for each paper",
    WITHOUT_REPEATS: "without the rows that repeat a result of their paper",
    LOW_BIAS: "for the validations at low risk of bias",
    REPORTED_PRECISION: "without the c statistics whose standard error came from counts",
    POISSON: "with a Poisson mixed model of the counts",
    INVERSE_VARIANCE: "with inverse-variance weights, which few events bias",
}


def influential_studies(omissions: list[Influence]) -> list[Block]:
    table = influence.leave_one_out_table(omissions, "review")
    return signposted(table, "show", f"how far single {omissions[0].of.units} move the pooled values")


def small_studies(funnels: list[Funnel], level: float) -> list[Block]:
    plots, tests = (
        influence.funnel_plots(funnels, "review"),
        influence.asymmetry_table(funnels, "review", level),
    )
    return signposted([*plots, tests] if tests else plots, "set", "small studies against large ones")


def other_ways_table(ways: pd.DataFrame, review: Review) -> list[Block]:
    if not len(ways):
        return []
    note = sentences(
        "A common-effect analysis assumes away heterogeneity, and so leans on the largest studies.",
        (ways["analysis"] == AVERAGED).any()
        and "It and the next row use each paper’s average, with the precision that it would have if all the "
        "paper’s rows had the same participants.",
        (ways["analysis"] == REPORTED_PRECISION).any()
        and "Reported precision means a published standard error or interval.",
        (ways["analysis"] == POISSON).any()
        and "The Poisson model takes the counts as they are, which suits validations with under "
        f"{FEW_EVENTS} events.",
    )
    titles = {(one.model, one.measure): one.title for one in review.estimates}
    shown = cells_by_measure(ways, "analysis", titles, review.level)
    examined = [titles[names] for names in dict.fromkeys(zip(ways["model"], ways["measure"], strict=True))]
    caption = f"{'Performance' if len(examined) > 1 else examined[0]}, pooled in other ways."
    table = Table("review_sensitivity", caption, ways, shown, note, covers=["subgroup_results"])
    return signposted(table, "show", "how much depends on the way of pooling")


def methods(ways: pd.DataFrame, funnels: list[Funnel]) -> Method:
    method = influence.methods(funnels)
    done = [words for name, words in IN_WORDS.items() if name in set(ways.get("analysis", ()))]
    return replace(
        method, text=sentences(method.text, done and f"The pooling was repeated {fmt.listed(done)}.")
    )


def _largest_changes(ways: pd.DataFrame, omissions: list[Influence]) -> str:
    """For each measure, if it is notable. A common effect answers another question."""
    mains, found = {(one.of.model, one.of.measure): one for one in omissions}, dict[str, tuple[float, str]]()
    for row in ways.itertuples():
        main = mains[row.model, row.measure]
        change = abs(row.estimate - main.overall.estimate)
        if row.analysis != COMMON_EFFECT and change > NOTABLE * (main.overall.upper - main.overall.lower):
            way, model = IN_WORDS[row.analysis], f" for {row.model}" if row.model else ""
            text = (
                f"{way[0].upper()}{way[1:]}, the pooled {main.of.label}{model} is {fmt.number(row.estimate)} "
                f"in place of {fmt.number(main.overall.estimate)}."
            )
            if fmt.number(row.estimate) != fmt.number(main.overall.estimate):
                found[row.measure] = max(found.get(row.measure, (0, "")), (change, text))
    return sentences(*(text for _, text in found.values()))


def answer(omissions: list[Influence], funnels: list[Funnel], ways: pd.DataFrame) -> Answer:
    return Answer(
        sentences(
            influence.leave_one_out_sentence(omissions),
            _largest_changes(ways, omissions),
            influence.asymmetry_sentence(funnels),
        ),
        "Asymmetry can come from selective publication, but also from small studies that differ in case "
        "mix or conduct. The test has little power, so a large p-value does not show that nothing is "
        "missing.",
        covers=["small_study_effects", "subgroup_results"],
    )
