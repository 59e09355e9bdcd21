"""Is the case mix alike?"""

import pandas as pd

from ipdma.analysis.case_mix import CaseMix
from ipdma.data.roster import HIDDEN
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Method, Table, cite
from ipdma.report.kinds import words
from ipdma.report.studies import printed_note, studies_with_results
from ipdma.report.tables import cells, sentences
from ipdma.stats.membership import ROWS_PER_TERM

# Below this, the membership model fits a study's noise and its c statistic is too high.
SMALL_FOR_MEMBERSHIP = 50


def methods(mix: CaseMix) -> Method:
    outcome = words(mix.endpoint).outcome_terms
    text = sentences(
        "Case mix was summarised by the mean and standard deviation (SD) of the linear predictor in each "
        "study, from one model for all studies and from the study’s own. A multinomial logistic membership "
        f"model predicted each participant’s study from the predictors, with and without {outcome} "
        f"{cite('debray2015')}.",
        "Its c statistic for one study against the rest is 0.5 if that study cannot be told from them.",
        f"In a study with fewer than {ROWS_PER_TERM} participants per term, what chance adds to it was taken "
        "off.",
        mix.n_imputations > 1 and "These summaries are means over the imputations.",
    )
    return Method("Case mix", text, covers=["heterogeneity_method"])


def table(mix: CaseMix) -> Table:
    def column(name: str) -> list[str]:
        return cells(mix.table, lambda row: numbers.number(getattr(row, name)))

    def events(row: pd.Series) -> str:
        if pd.isna(row.events):
            return numbers.WITHHELD
        share = (
            "" if pd.isna(row.n) or mix.endpoint.is_censored else f" ({numbers.percent(row.events / row.n)})"
        )
        return numbers.count(row.events) + share

    shown = pd.DataFrame(
        {
            ("", "Study"): mix.table["study"],
            ("", "Events"): cells(mix.table, events),
            ("Single fit’s LP", "Mean"): column("lp_mean"),
            ("Single fit’s LP", "SD"): column("lp_sd"),
            ("Own model’s LP", "Mean"): column("own_lp_mean"),
            ("Own model’s LP", "SD"): column("own_lp_sd"),
            ("Membership c", "With outcome"): column("membership_c"),
            ("Membership c", "Without"): column("membership_c_predictors"),
        }
    )
    note = sentences(
        "LP, linear predictor; SD, standard deviation. The single fit is one model for all studies, so its "
        "LP reflects case mix alone; a study’s own model also reflects that study’s effects.",
        printed_note(mix.table, mix.roster, "case_mix"),
        (mix.table["events"].isna() & (mix.table["status"] != HIDDEN)).any()
        and f"Events alone are hidden ({numbers.WITHHELD}) where very few came after the horizon.",
    )
    caption = "Outcome, spread of predicted risk, and how well each study can be told from the others."
    return Table(
        "case_mix", caption, mix.table, shown[studies_with_results(mix.roster)], note, covers=["case_mix"]
    )


def answer(mix: CaseMix) -> Answer:
    shown = mix.table.dropna(subset=["n", "membership_c"]).set_index("study")
    large = shown[shown["n"] >= SMALL_FOR_MEMBERSHIP]
    rows = large if len(large) > 1 else shown
    if len(rows) < 2 or rows["lp_sd"].isna().all():
        return Answer(
            "The studies are too small for their case mix to be compared without giving counts away."
        )

    among = (
        f" among the {len(rows)} studies that are neither tiny nor hidden"
        if len(rows) < len(mix.table)
        else ""
    )
    spread = f"The standard deviation of the linear predictor {_range(rows['lp_sd'])}"
    shares = f"The share of participants with an event {_range(rows['events'] / rows['n'], numbers.percent)}"
    # Under censoring, that share mostly reflects follow-up, and with case-control samples the design.
    shows_risk = not (mix.endpoint.is_censored or mix.roster.case_control.any())
    first = shares if shows_risk else spread
    text = (
        f"{first}{among}. The membership c statistic, which is 0.5 for a study just like the rest, "
        f"{_range(rows['membership_c'])}."
    )
    detail = sentences(
        shows_risk and f"{spread}.",
        "A wider spread gives a higher c statistic in validation, even when the effects are the same.",
    )
    return Answer(text, detail)


def _range(values: pd.Series, write: numbers.Writer = numbers.number) -> str:
    lowest, highest = write(values.min()), write(values.max())
    if lowest == highest:
        return f"was {lowest} in each study"
    first, last = (numbers.study_name(str(study)) for study in (values.idxmin(), values.idxmax()))
    return f"ranged from {lowest} ({first}) to {highest} ({last})"
