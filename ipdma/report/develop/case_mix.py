"""Is the case mix alike?"""

from typing import Any

import pandas as pd

from ipdma.analysis.case_mix import CaseMix
from ipdma.data.roster import HIDDEN
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Method, Table, cite
from ipdma.report.kinds import words
from ipdma.report.studies import largest_note, printed_studies
from ipdma.report.tables import marks_note, sentences
from ipdma.stats.membership import ROWS_PER_TERM
from ipdma.stats.performance import FEW_EVENTS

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
        hidden = mix.table[name].isna() & (mix.table["status"] == HIDDEN)
        return list(mix.table[name].map(numbers.number).mask(hidden, numbers.WITHHELD))

    def events(row: Any) -> str:
        if pd.isna(row.events):
            return numbers.WITHHELD
        share = (
            "" if pd.isna(row.n) or mix.endpoint.is_censored else f" ({numbers.percent(row.events / row.n)})"
        )
        return numbers.count(row.events) + share

    shown = pd.DataFrame(
        {
            ("", "Study"): mix.table["study"],
            ("", "Events"): list(map(events, mix.table.itertuples())),
            ("Single fit’s LP", "Mean"): column("lp_mean"),
            ("Single fit’s LP", "SD"): column("lp_sd"),
            ("Own model’s LP", "Mean"): column("own_lp_mean"),
            ("Own model’s LP", "SD"): column("own_lp_sd"),
            ("Membership c", "With outcome"): column("membership_c"),
            ("Membership c", "Without"): column("membership_c_predictors"),
        }
    )
    printed = printed_studies(mix.roster)
    note = sentences(
        "LP, linear predictor; SD, standard deviation. The single fit is one model for all studies, so its "
        "LP reflects case mix alone; a study’s own model also reflects that study’s effects.",
        marks_note(mix.table[printed]),
        largest_note(mix.roster, "case_mix"),
    )
    caption = "Outcome, spread of predicted risk, and how well each study can be told from the others."
    return Table("case_mix", caption, mix.table, shown[printed], note, covers=["case_mix"])


def answer(mix: CaseMix) -> Answer:
    """From the studies that are large enough to judge, so that hiding small ones changes nothing."""
    table = mix.table.set_index("study")
    large = mix.roster.n >= SMALL_FOR_MEMBERSHIP
    with_events = large & (mix.roster.rarer >= FEW_EVENTS) & table["membership_c"].notna()
    if with_events.sum() > 1:
        rows, membership = table[with_events], "membership_c"
        which = f"with at least {SMALL_FOR_MEMBERSHIP} participants and {FEW_EVENTS} events and non-events"
    else:
        fewest = SMALL_FOR_MEMBERSHIP if large.sum() > 1 else FEW_EVENTS
        rows, membership = table[mix.roster.n >= fewest], "membership_c_predictors"
        which = f"with at least {fewest} participants"
    if len(rows) < 2:
        return Answer("The studies are too small for their case mix to be compared.")
    rows, n_large = rows.dropna(subset=membership), len(rows)
    if len(rows) < 2:
        return Answer("The studies’ case mix cannot be compared here without giving away a small count.")
    which += " that can be shown" if len(rows) < n_large else ""
    among = f" among the {len(rows)} studies {which}" if len(rows) < len(table) else ""
    spreads = rows["lp_sd"].dropna()
    spread = (
        f"The standard deviation of the linear predictor {_range(spreads, mix.standing['lp_sd'])}"
        if len(spreads) > 1
        else ""
    )
    if spread and len(spreads) < len(rows):
        spread += ", where it can be shown"
    # Under censoring, that share mostly reflects follow-up, and with case-control samples the design.
    shows_risk = membership == "membership_c" and not (
        mix.endpoint.is_censored or mix.roster.case_control.any()
    )
    shares = (rows["events"] / rows["n"]).astype(float)
    first = (
        f"The share of participants with an event {_range(shares, shares, numbers.percent)}"
        if shows_risk
        else spread
    )
    text = sentences(
        first and f"{first}{among}.",
        "The membership c statistic, which is 0.5 for a study just like the rest, "
        f"{_range(rows[membership], mix.standing[membership])}{'' if first else among}.",
    )
    detail = sentences(
        shows_risk and spread and f"{spread}.",
        "A wider spread gives a higher c statistic in validation, even when the effects are the same.",
    )
    return Answer(text, detail)


def _range(values: pd.Series, standing: pd.Series, write: numbers.Writer = numbers.number) -> str:
    ends = standing[values.index].agg(["idxmin", "idxmax"])
    lowest, highest = map(write, values[ends])
    if write(values.min()) == write(values.max()):
        return f"was {lowest} in each study"
    first, last = map(numbers.study_name, ends)
    return f"ranged from {lowest} ({first}) to {highest} ({last})"
