"""A clinical rule's calibration from counts by stratum."""

import numpy as np
import pandas as pd

from ipdma.analysis.review.rule import OVERALL, RuleCalibration
from ipdma.data.review.rule import RuleCounts
from ipdma.report import numbers as fmt
from ipdma.report.blocks import Answer, Block, Export, Figure, Headline, Method, Table, cite, ref
from ipdma.report.forest import forest_figures
from ipdma.report.numbers import with_level
from ipdma.report.review.extraction import independence
from ipdma.report.review.pooled import as_pooled, panel
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.strata import equivalent_coefficients

EFFECTS = {"fixed": "Fixed effect", "random": "Random effects", "poisson": "Poisson model"}
COVERS = ("synthesis_results", "performance")
INVERSE = "P:O is the inverse of the usual O:E ratio: above 1, the rule predicts too many events."


def count_methods(counts: RuleCounts) -> Method:
    origin = (
        f"the counts of the derivation study ({counts.derivation})"
        if counts.derivation
        else "the derivation study, as published"
    )
    text = sentences(
        f"The numbers of participants and events in each of the rule’s {len(counts.strata)} strata were "
        f"extracted for {fmt.counted(len(counts.studies), 'validation study')}; no participant data were "
        f"used. Each stratum’s risk was taken from {origin}, and multiplied by a validation study’s "
        f"participants in that stratum to give its predicted events {cite('dimitrov2015')}. These risks "
        "were treated as known. Each study’s c statistic was computed from its counts, ranking the strata "
        f"by risk and counting ties as half, with DeLong’s variance {cite('delong1988')}.",
        independence(counts.validations),
        bool(counts.corrected)
        and f"The derivation study had no events, or only events, in {fmt.listed(counts.corrected)}, so 0.5 "
        "was added to its events and non-events there.",
    )
    return Method("Predicted events from counts", text, covers=["extraction", "performance_method"])


def risk_table(counts: RuleCounts) -> Table:
    data = pd.DataFrame(
        {"stratum": counts.strata, "risk": counts.risks, "coefficient": equivalent_coefficients(counts.risks)}
    ).assign(n=counts.n.sum(axis=0), observed=counts.events.sum(axis=0))
    data["predicted"] = data["n"] * data["risk"]
    derived, validated = "Derivation", "All validation studies"
    shown = {
        ("", "Stratum"): data["stratum"],
        (derived, "Risk"): [fmt.percent(risk, 2) for risk in data["risk"]],
        (derived, "Coefficient"): data["coefficient"].map(fmt.number),
        (validated, "Participants"): data["n"].map(fmt.count),
        (validated, "Observed events"): data["observed"].map(fmt.count),
        (validated, "Predicted events"): [fmt.number(value, 1) for value in data["predicted"]],
    }
    note = (
        "The coefficients are those of the equivalent logistic model: the first is its intercept, and the "
        "others are log odds ratios against the first stratum."
    )
    return Table(
        "rule_risks", "The rule’s risk in each stratum.", data, pd.DataFrame(shown), note, covers=["model"]
    )


def count_table(counts: RuleCounts) -> Table:
    keys = pd.MultiIndex.from_product([counts.studies, counts.strata], names=["study", "stratum"])
    predicted = counts.n * counts.risks
    data = pd.DataFrame(
        {"n": counts.n.ravel(), "observed": counts.events.ravel(), "predicted": predicted.ravel()}, keys
    )
    with_total = [np.column_stack([part, part.sum(axis=1)]) for part in (counts.events, predicted, counts.n)]
    write = np.vectorize(
        lambda o, p, n: f"{fmt.count(o)}/{fmt.count(n)} ({fmt.number(p, 1)})" if n else fmt.NOT_AVAILABLE
    )
    shown = pd.DataFrame(write(*with_total), columns=[*counts.strata, OVERALL])
    shown.insert(0, "Study", counts.studies, allow_duplicates=True)
    note = f"{fmt.NOT_AVAILABLE} No participants in this stratum." if (counts.n == 0).any() else ""
    caption = "Observed events / participants (predicted events) in each study and stratum."
    return Table(
        "rule_counts", caption, data.reset_index(), shown, note, covers=["characteristics", "counts"]
    )


def count_answer(counts: RuleCounts) -> list[Block]:
    text = sentences(
        f"Among {fmt.counted(counts.n.sum(), 'participant')} in "
        f"{fmt.counted(len(counts.studies), 'validation study')}, the rule predicts "
        f"{fmt.counted(round((counts.n @ counts.risks).sum()), 'event')}, against "
        f"{fmt.count(counts.events.sum())} observed.",
    )
    detail = (
        f"{ref('tbl', 'rule_risks')} divides these by stratum, and {ref('tbl', 'rule_counts')} also by study."
    )
    return [
        Headline("Validation studies", fmt.count(len(counts.studies))),
        Answer(text, detail, covers=["counts"]),
    ]


def methods(result: RuleCalibration) -> Method:
    if result.adjusted:
        lacking = result.by_study.loc[result.by_study["shift"].isna(), "study"]
        text = sentences(
            "For each study, a constant was added to the log odds of every stratum so that the predicted "
            "events summed to those observed. The ratios were then pooled again, and the Hosmer–Lemeshow "
            "test lost one degree of freedom. The adjustment uses the same events that it is then compared "
            "with, so the adjusted results describe the spacing of the strata and are no validation.",
            len(lacking) > 0
            and "No such constant exists without both events and non-events, which left out "
            f"{fmt.listed(lacking)}.",
        )
        return Method("Adjusting the intercept", text, covers=["updating_method"])
    text = (
        "Calibration was expressed as the ratio of predicted to observed events (P:O) "
        f"{cite('dimitrov2015')}, which is the inverse of O:E. It was treated as a risk ratio between two "
        "groups of the stratum’s size n, whose logarithm has variance 1/P + 1/O − 2/n. Counting P as "
        "random makes the intervals wider, and I² smaller, than those of the O:E ratio, and changes the "
        "weights, so the two pooled ratios are not exact inverses. Where nobody or everybody in a stratum "
        "had the event, 0.5 was added to all four cells; a stratum without participants was left out. "
        "Ratios were pooled with a fixed effect by inverse variance, and with random effects (REML, which "
        f"also gives I²) using the wider of the Hartung–Knapp {cite('hartung2001')} and Wald intervals. The "
        "Hosmer–Lemeshow statistic has one degree of freedom for each stratum, since nothing was fitted to "
        "these studies."
    )
    if result.counts.validations.papers:
        text += (
            " Where studies shared a paper, the random effects had three levels, with intervals that rest on "
            f"the number of papers {cite('konstantopoulos2011')}, and the fixed effect used one average for "
            "each paper."
        )
    if (result.table["effects"] == "poisson").any():
        text += (
            f" Since some strata had under {FEW_EVENTS} events, which biases inverse-variance weights, the "
            "counts were also pooled as they are by a Poisson mixed model."
        )
    return Method("Calibration by stratum", text, covers=["synthesis_method"])


def _name(result: RuleCalibration, what: str) -> str:
    return f"rule_adjusted_{what}" if result.adjusted else f"rule_{what}"


def _after(result: RuleCalibration) -> str:
    return ", after adjusting each study’s intercept" if result.adjusted else ""


def pooled_table(result: RuleCalibration) -> list[Block]:
    by_effects = dict(iter(result.table.groupby("effects", sort=False)))
    random = by_effects["random"]
    level = fmt.level_label(result.level)
    shown = {
        "Stratum": list(random["stratum"]),
        "Studies": list(random["studies"].map(fmt.count)),
        **{
            f"{EFFECTS[str(name)]}\n({level} CI)": [
                fmt.with_interval(row.estimate, row.lower, row.upper) for row in rows.itertuples()
            ]
            for name, rows in by_effects.items()
        },
        f"{level} prediction interval": [
            fmt.interval(row.pi_lower, row.pi_upper) for row in random.itertuples()
        ],
        "I²": [fmt.percent(i2 / 100) for i2 in random["i2"]],
    }
    if "papers" in random:
        shown = {"Stratum": shown["Stratum"], "Papers": list(random["papers"].map(fmt.count))} | shown
    corrected = result.ratios["corrected"] & result.ratios["estimate"].notna()
    note = sentences(
        INVERSE,
        "The prediction interval and I² belong to the random effects.",
        "poisson" in by_effects and "Where strata have few events, the Poisson model is the least biased.",
        corrected.any() and f"{fmt.counted(corrected.sum(), 'ratio')} needed 0.5 added for a zero cell.",
    )
    caption = f"Pooled ratios of predicted to observed events (P:O){_after(result)}."
    table = Table(
        _name(result, "pooled"),
        caption,
        result.table,
        pd.DataFrame(shown),
        note,
        int(not result.adjusted),
        covers=COVERS,
    )
    what = f"the ratios of {ref('fig', _name(result, 'forest'))}, stratum by stratum"
    return signposted([table, Export(_name(result, "ratios"), result.ratios)], "pool", what)


def forests(result: RuleCalibration) -> list[Figure]:
    panels = []
    for _, row in result.table[result.table["effects"] == "random"].iterrows():
        ratios = result.ratios[result.ratios["stratum"] == row["stratum"]]
        panels.append(panel(row["stratum"], ratios, pooled={"": as_pooled(row)}, reference=1, log=True))
    caption = (
        f"Predicted over observed events in each study and stratum{_after(result)}, with "
        f"{fmt.level_label(result.level)} confidence intervals. Pooling is by random effects."
    )
    alt = "Forest plots of the ratio of predicted to observed events, one for each stratum."
    return forest_figures(_name(result, "forest"), caption, alt, result.counts.studies, panels, covers=COVERS)


def fit_table(before: RuleCalibration, after: RuleCalibration) -> list[Block]:
    shown = {
        ("", "Study"): before.by_study["study"],
        ("", "Intercept shift"): after.by_study["shift"].map(fmt.number),
    }
    for name, tests in (("Before adjustment", before.by_study), ("After adjustment", after.by_study)):
        shown[name, "χ² (df)"] = [
            f"{fmt.number(row.chi_squared, 1)} ({row.df})" if np.isfinite(row.p_value) else fmt.NOT_AVAILABLE
            for row in tests.itertuples()
        ]
        shown[name, "p"] = tests["p_value"].map(fmt.p_value)
    data = before.by_study.drop(columns="shift").merge(after.by_study, on="study", suffixes=("", "_adjusted"))
    note = (
        "A positive shift raises the predicted risks. The test has little power in a small study, and its "
        "p-value is rough where a stratum has fewer than five predicted events."
    )
    caption = "Each study’s intercept adjustment and Hosmer–Lemeshow test."
    table = Table(
        "rule_hosmer_lemeshow", caption, data, pd.DataFrame(shown), note, covers=["updating_results"]
    )
    return signposted(table, "show", "how far each intercept moved, and how much misfit remains")


def _span(result: RuleCalibration) -> str:
    table = result.table.dropna(subset="estimate")
    rows = table[(table["effects"] == "random") & (table["stratum"] != OVERALL)].sort_values("estimate")
    ends = [f"{fmt.number(row.estimate)} ({row.stratum})" for row in rows.itertuples()]
    return f"from {ends[0]} to {ends[-1]}" if ends else ""


def answer(result: RuleCalibration) -> list[Block]:
    row = result.table[result.table["effects"] == "random"].iloc[-1]
    value = fmt.with_interval(row["estimate"], row["lower"], row["upper"])
    text = (
        f"The pooled ratio of predicted to observed events (P:O) is {with_level(row, result.level)}. By "
        f"stratum it runs {_span(result)}."
    )
    return [Headline("Pooled P:O ratio", value), Answer(text, INVERSE, covers=COVERS)]


def adjusted_answer(before: RuleCalibration, after: RuleCalibration) -> Answer:
    if not _span(after):
        return Answer("No study has both events and non-events, so no intercept could be adjusted.")
    worst = [
        result.table.loc[result.table["stratum"] != OVERALL, "i2"].max() / 100 for result in (before, after)
    ]
    return Answer(
        sentences(
            f"With each study’s own intercept, the pooled P:O ratio by stratum runs {_span(after)}.",
            np.isfinite(worst).all()
            and f"The largest I² goes from {fmt.percent(worst[0])} to {fmt.percent(worst[1])}.",
        ),
        "Over all strata the adjusted ratio is 1 by construction, and the c statistic does not change. A "
        "ratio that stays away from 1 means that the strata’s risks are spaced wrongly, which no intercept "
        "can repair.",
        covers=["updating_results"],
    )
