"""Follow-up, and the observed risk over time in each study and in all together."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ipdma.analysis.follow_up import RISK, STEPS, FollowUp
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE, SHOWN
from ipdma.report import numbers, style
from ipdma.report.blocks import Answer, Block, Export, Figure, Method, Table, cite
from ipdma.report.signpost import signposted
from ipdma.report.studies import printed_note, studies_with_results, with_together
from ipdma.report.tables import cells, sentences
from ipdma.stats.performance import FEW_EVENTS

MOST_PANELS = 29
COUNTS = {"events": "Events", "competing_events": "Competing events"}


def risk_with_interval(risk: float, lower: float, upper: float) -> str:
    return numbers.with_interval(100 * risk, 100 * lower, 100 * upper, 1)


def methods(follow_up: FollowUp) -> Method:
    least, endpoint = follow_up.roster.min_cell_count, follow_up.endpoint
    estimate = "one minus the Kaplan–Meier estimate, with Greenwood’s variance"
    if endpoint.causes():
        estimate = f"the Aalen–Johansen estimate {cite('aalen1978')}, with its variance by the delta method"
    text = sentences(
        f"Follow-up was summarised by the reverse Kaplan–Meier method {cite('schemper1996')}, and the risk "
        f"over time by {estimate} and limits on the complementary log–log scale. Censoring was assumed to be "
        "unrelated to the outcome within each study. No observed risk was carried beyond the end of a "
        "study’s follow-up.",
        f"Curves were evaluated in {STEPS} steps.",
        least > 1
        and f"To protect participants, a point was left out if 1 to {least - 1} of them were at risk, or "
        "that many events lay between it and another.",
    )
    return Method("Follow-up", text, covers=["outcome"])


def study_table(follow_up: FollowUp) -> Table | Export:
    table = with_together(follow_up.table, follow_up.together)
    endpoint, step = follow_up.endpoint, follow_up.at_risk_rounding
    horizon, label = (
        follow_up.endpoint.duration(follow_up.endpoint.horizon),
        numbers.level_label(follow_up.level),
    )
    hidden = table["status"] == HIDDEN

    def at_risk(most: float) -> str:
        least = most - step + 1
        return (
            numbers.count(most) if step == 1 or not most else f"{numbers.count(least)}–{numbers.count(most)}"
        )

    counts = {name: heading for name, heading in COUNTS.items() if name in table}
    shown = {
        "Study": table["study"],
        **{
            heading: [numbers.WITHHELD if pd.isna(n) else numbers.count(n) for n in table[name]]
            for name, heading in counts.items()
        },
        "Median follow-up": cells(table, lambda row: _time(row.median_follow_up)),
        f"At risk at {horizon}": [numbers.WITHHELD if pd.isna(n) else at_risk(n) for n in table["at_risk"]],
        f"Risk by then, % ({label} CI)": [
            numbers.WITHHELD if row.status == HIDDEN else risk_with_interval(row.risk, row.lower, row.upper)
            for row in table.itertuples()
        ],
    }
    note = sentences(
        f"Events are those{endpoint.counted}, and the risk is the {endpoint.estimator} estimate. Median "
        "follow-up" + (f", in {endpoint.time_unit}," if endpoint.time_unit else ""),
        "is that of all that was recorded, rounded to two significant figures. CI, confidence interval.",
        ((table["status"] == NOT_ESTIMABLE).any() or table["median_follow_up"][~hidden].isna().any())
        and f"{numbers.NOT_AVAILABLE} Not estimable: too few, or none, were under observation for that whole "
        "time.",
        printed_note(table[:0], follow_up.roster, "follow_up", follow_up.together),
    )
    caption = f"Follow-up, events and observed risk at {horizon} in each study."
    printed = pd.DataFrame(shown)[np.append(studies_with_results(follow_up.roster), [True])[: len(table)]]
    if printed.empty:
        return Export("follow_up", table)
    return Table("follow_up", caption, table, printed, note, covers=["counts"])


def curves_figure(follow_up: FollowUp) -> list[Block]:
    """Empty if no study may show a curve."""
    roster, endpoint = follow_up.roster, follow_up.endpoint
    curves = {
        study: rows
        for study, rows in follow_up.curves.groupby("study", sort=False)
        if rows["time"].nunique() > 1
    }
    drawn = np.array(roster.studies)[roster.largest(MOST_PANELS, among=np.isin(roster.studies, list(curves)))]
    panels = [(study, curves[study]) for study in drawn]
    if len(roster.studies) > 1 and follow_up.overall["time"].nunique() > 1:
        panels.insert(0, ("All studies", follow_up.overall))
    if not panels:
        return []
    count = len(panels)
    columns = count if count <= 3 else 3 if count in (5, 6, 9) else 4 if count <= 16 else 5
    margins = style.Margins(left=0.55, right=0.15, top=0.22, bottom=0.42, across=0.16, down=0.28)
    width = style.WIDTH if columns > 1 else 4.0
    figure, grid = style.panel_grid(count, columns, min(4.6 / columns, 2.2), margins, width)
    points = pd.concat(rows for _, rows in panels)
    right = endpoint.start + 1.03 * (max(points["time"].max(), endpoint.horizon) - endpoint.start)
    highest = points["risk"].max()
    top = 100 * min(max(1.1 * highest, min(points["upper"].max(), 1.5 * highest)), 1) or 100
    for position, (axes, (title, rows)) in enumerate(zip(grid, panels, strict=True)):
        axes.axvline(endpoint.horizon, color=style.MUTED, linewidth=0.6, linestyle=":")
        for cause, shown in rows.groupby("cause"):
            _draw_steps(axes, shown.set_index("time")[RISK] * 100, follow_up.grid, is_event=cause == "event")
        axes.set(xlim=(endpoint.start, right), ylim=(0, top), title=style.wrapped(title, 5.6 / columns, 1))
        if position + columns < count:
            axes.set_xticks([])
        if position % columns:
            axes.set_yticks([])
    style.label_axes(figure, f"Time ({endpoint.time_unit})" if endpoint.time_unit else "Time", "Risk (%)")
    without, late = (
        len(roster.studies) - len(drawn),
        ", or not observed from the start" if endpoint.entry else "",
    )
    caption = sentences(
        f"{endpoint.estimator} risk over time, with its {numbers.level_label(follow_up.level)} confidence "
        "band.",
        endpoint.causes() and "Triangles show the risk of the competing event.",
        "Steps join neighbouring estimates, and a faint line crosses any that are hidden. The dotted line "
        "marks the horizon.",
        without
        and f"There is no panel for the {numbers.counted(without, 'study')} with too few events{late}."
        if len(drawn) == len(curves)
        else f"Only the {len(drawn)} studies with most events have a panel.",
    )
    alt = "Cumulative risk of the outcome against time, in one panel for each study."
    exports = Export("kaplan_meier", follow_up.curves), Export("overall_risk", follow_up.overall)
    return [Figure("kaplan_meier", caption, figure, alt), *exports]


def _draw_steps(axes: Axes, shown: pd.DataFrame, grid: np.ndarray, is_event: bool) -> None:
    """A step across hidden points would draw them as unchanged, so there a faint line joins those shown."""
    colour, on_grid = style.PRIMARY if is_event else style.ACCENT, shown.reindex(grid)
    axes.plot(shown["risk"], color=colour, linewidth=0.4, alpha=0.4)
    known = on_grid["risk"].notna().to_numpy()
    for first in np.flatnonzero(known[:-1] & known[1:]):
        step = on_grid.iloc[first : first + 2]
        axes.step(step.index, step["risk"], where="post", color=colour, linewidth=1 if is_event else 0.7)
    axes.plot(shown["risk"], "o" if is_event else "^", color=colour, markersize=1.5)
    if is_event:
        limits = shown.fillna(0)
        axes.fill_between(shown.index, limits["lower"], limits["upper"], color=colour, alpha=0.15, lw=0)


def results(follow_up: FollowUp) -> list[Block]:
    figure = curves_figure(follow_up)
    table = study_table(follow_up)
    return [
        *signposted(table, "give", "each study’s follow-up and observed risk"),
        *signposted(figure, "show", "how the risk builds up"),
    ]


def answer(follow_up: FollowUp) -> Answer:
    low, median, high = follow_up.quartiles
    horizon, early = follow_up.endpoint.duration(follow_up.endpoint.horizon), follow_up.end_early
    known = follow_up.table["status"] == SHOWN
    # Only risks that are precise enough to compare, so that hiding small studies changes nothing.
    risks = follow_up.table["risk"][known & (follow_up.roster.rarer >= FEW_EVENTS)]
    among = (
        ""
        if len(risks) == len(known)
        else f" that show a risk from at least {FEW_EVENTS} events and non-events"
    )
    spread = f" (quartiles {_time(low)} and {_time(high)})" if math.isfinite(high) else ""
    lowest, highest = (numbers.percent(risk, 1) for risk in (risks.min(), risks.max()))
    overall, competing = (_overall_text(follow_up, cause) for cause in ("event", "competing"))
    together = " in all studies together" if len(follow_up.table) > 1 else ""
    text = sentences(
        f"Median follow-up was {follow_up.endpoint.duration(median)}{spread}."
        if math.isfinite(median)
        else "Too few participants were censored to estimate the median follow-up.",
        overall
        and f"The observed risk{follow_up.endpoint.when} was {overall}{together}"
        + (f", and that of a competing event {competing}." if competing else "."),
        len(risks) > 1
        and f"The risk of the event ranged from {lowest} to {highest} over the {len(risks)} studies{among}.",
    )
    tiny = ", leaving aside those too small to describe" if follow_up.has_tiny_studies else ""
    if not early:
        return Answer(
            text, f"Follow-up covered the time to {horizon} in every study{tiny}." if together else ""
        )
    without = follow_up.without_baseline
    return Answer(
        text,
        sentences(
            f"Follow-up did not cover the whole time to {horizon} in {numbers.counted(len(early), 'study')} "
            f"({numbers.listed(early)}){tiny}. Such a study can inform the predictors’ effects and the c "
            "statistic, but has no observed risk of its own.",
            without and f"The baseline risk takes nothing from {numbers.listed(without)}.",
            set(early) - set(without)
            and f"{'The others inform' if without else 'It informs'} the baseline risk by the time covered, "
            "with the course of the hazard taken from all studies.",
        ),
    )


def _overall_text(follow_up: FollowUp, cause: str) -> str:
    risk = follow_up.overall_risk(cause)
    return numbers.percent(risk, 1) if math.isfinite(risk) else ""


def _time(value: float) -> str:
    return f"{value:,g}" if math.isfinite(value) else numbers.NOT_AVAILABLE
