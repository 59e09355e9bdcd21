"""Proportional hazards, several horizons and landmark models."""

import math

import numpy as np
import pandas as pd

from ipdma.analysis.horizons import Horizons
from ipdma.analysis.landmarks import LandmarkModels
from ipdma.analysis.proportional_hazards import HazardsCheck
from ipdma.data.coding import INTERCEPT
from ipdma.data.roster import SHOWN
from ipdma.report import numbers, style
from ipdma.report.blocks import Answer, Block, Figure, Heading, Method, Table, Text, cite, ref
from ipdma.report.follow_up import risk_with_interval
from ipdma.report.tables import cells, marks_note, sentences


def methods(horizons: Horizons, landmarks: LandmarkModels) -> Method:
    endpoint, duration = horizons.endpoint, horizons.endpoint.duration
    text = sentences(
        f"Proportional hazards were checked by score tests {cite('grambsch1994')} for a change of each "
        f"effect with the overall {endpoint.estimator} risk, common to the studies, each of which kept its "
        "own effects and baseline hazard.",
        f"For risks at {_times(horizons.horizons, horizons)}, a model with a random baseline and common "
        f"effects was fitted to each period, in those who were {endpoint.event_free} at its start.",
        f"Landmark models {cite('vanhouwelingen2007')} were fitted to the participants still at risk at "
        f"{_times(landmarks.times, horizons)}, with follow-up censored {duration(landmarks.window)} later, "
        "and with independent random effects on the baseline hazard and on every predictor. Both were "
        "fitted by REML, to the same kind of likelihood as the global models.",
    )
    return Method("Changes over time", text, covers=["heterogeneity_method"])


def proportional_hazards(check: HazardsCheck) -> list[Block]:
    if not check.df:
        return []
    table, label, ratio = check.table, numbers.level_label(check.level), check.endpoint.ratio
    ratios = cells(table, lambda row: numbers.with_interval(row.ratio, row.lower, row.upper))
    shown = {
        "Predictor": table["label"],
        f"Late ÷ early {check.endpoint.ratio_abbreviation} ({label} CI)": ratios,
        "p": [numbers.p_value(p) for p in table["p_value"]],
    }
    note = sentences(
        f"The {ratio} ({check.endpoint.ratio_abbreviation}) at the horizon divided by that at the start, "
        "from one scoring step and for one term at a time. It is 1 under proportional hazards. CI, "
        "confidence interval.",
        marks_note(table),
    )
    text = (
        f"The model gives each predictor one {ratio} for all the follow-up that it uses. "
        f"{ref('tbl', 'proportional_hazards')} estimates how far each one drifts; the joint test of no "
        f"drift gave {numbers.p_clause(check.p_value)}. Where an effect drifts, the model’s ratio is "
        "an average over that time, and the landmark models below show it period by period."
    )
    caption = "Change of each predictor’s effect over follow-up."
    return [
        Heading("Proportional hazards"),
        Text(text),
        Table("proportional_hazards", caption, table, pd.DataFrame(shown), note),
    ]


def horizon_risks(horizons: Horizons) -> list[Block]:
    table, duration = horizons.table, horizons.endpoint.duration
    periods = [
        f"By {duration(row.end)}"
        + (f", if {horizons.endpoint.event_free} at {duration(row.start)}" if row.start else "")
        for row in table.itertuples()
    ]
    early = [
        f"before {duration(time)} in {numbers.listed(studies, 4)}"
        for time, studies in horizons.end_early.items()
        if studies
    ]
    text = sentences(
        f"{ref('tbl', 'horizon_risks')} gives the risk of a participant with average predictor values in an "
        "average study, from the start and after an event-free period. Each comes from a model for its own "
        "period, so it can differ slightly from the final model’s.",
        bool(early)
        and f"Follow-up ended {'; '.join(early)}. A study informs only the periods that it covers.",
    )
    caption = "Risk of the average participant at each horizon, and conditional on being event-free."
    shown = _risk_cells(table, "Risk", periods, horizons.level)
    return [
        Heading("Several horizons and conditional risks"),
        Text(text),
        Table("horizon_risks", caption, table, shown, _risk_note(table)),
    ]


def landmark_models(landmarks: LandmarkModels) -> list[Block]:
    table, duration, window = landmarks.table, landmarks.endpoint.duration, landmarks.window
    risks, effects = table[table["term"] == INTERCEPT], table[table["term"] != INTERCEPT]
    text = (
        "Landmark models do not assume that effects last: each is fitted to those still at risk at its "
        f"landmark, and predicts the next {duration(window)} from the predictor values at the start. "
        f"{ref('tbl', 'landmark_risks')} follows the baseline risk and its heterogeneity."
    )
    periods = [f"{start:,g} to {duration(start + window)}" for start in risks["landmark"]]
    blocks: list[Block] = [
        Table(
            "landmark_risks",
            "Risk of the average participant in the window after each landmark.",
            risks.drop(columns=["term", "label"]),
            _risk_cells(risks, "Window", periods, landmarks.level),
            _risk_note(risks),
        )
    ]
    if (effects["status"] == SHOWN).any():
        text += (
            f" {ref('fig', 'landmark_effects')} and {ref('tbl', 'landmark_effects')} do so for the effects."
        )
        blocks += [_effects_figure(effects, landmarks), _effects_table(effects, landmarks)]
    return [Heading("Landmark models"), Text(text), *blocks]


def answer(check: HazardsCheck, horizons: Horizons, landmarks: LandmarkModels) -> Answer:
    duration, table = horizons.endpoint.duration, horizons.table
    risks = table[(table["start"] == horizons.endpoint.start) & (table["status"] == SHOWN)]
    at_horizons = [f"{numbers.percent(row.estimate, 1)} by {duration(row.end)}" for row in risks.itertuples()]
    taus = landmarks.table[landmarks.table["term"] == INTERCEPT].dropna(subset="tau")
    text = sentences(
        f"The average participant’s risk was {numbers.listed(at_horizons, 11)}."
        if at_horizons
        else "The risks at several horizons could not be estimated.",
        len(taus) > 1
        and f"The between-study SD of the log baseline hazard was {numbers.number(taus['tau'].iloc[0])} at "
        f"the landmark of {duration(taus['landmark'].iloc[0])} and {numbers.number(taus['tau'].iloc[-1])} "
        f"at that of {duration(taus['landmark'].iloc[-1])}.",
    )
    if not math.isfinite(check.p_value):
        return Answer(text)
    row = check.table.loc[check.table["p_value"].idxmin()]
    return Answer(
        text,
        f"The joint test of proportional hazards gave {numbers.p_clause(check.p_value)}. The term with the "
        f"smallest p-value was “{row['label']}”, whose {check.endpoint.ratio} changed up to the horizon by a "
        f"factor of {numbers.with_interval(row['ratio'], row['lower'], row['upper'])}.",
    )


def _times(times: tuple[float, ...], horizons: Horizons) -> str:
    return numbers.listed([*(f"{time:,g}" for time in times[:-1]), horizons.endpoint.duration(times[-1])], 11)


def _risk_cells(table: pd.DataFrame, heading: str, periods: list[str], level: float) -> pd.DataFrame:
    label = numbers.level_label(level)
    return pd.DataFrame(
        {
            heading: periods,
            "Studies": [numbers.count(k) for k in table["n_studies"]],
            f"Pooled, % ({label} CI)": cells(
                table, lambda row: risk_with_interval(row.estimate, row.lower, row.upper)
            ),
            f"{label} prediction interval": cells(
                table, lambda row: numbers.interval(100 * row.pi_lower, 100 * row.pi_upper, 1)
            ),
            "τ": cells(table, lambda row: numbers.number(row.tau)),
        }
    )


def _risk_note(table: pd.DataFrame) -> str:
    return sentences(
        "CI, confidence interval. The prediction interval is the range expected in a new, similar study, "
        "and τ is the between-study standard deviation of the log cumulative hazard. The studies counted "
        "are those that inform the baseline hazard in that period.",
        marks_note(table),
    )


def _effects_table(effects: pd.DataFrame, landmarks: LandmarkModels) -> Table:
    label, duration = numbers.level_label(landmarks.level), landmarks.endpoint.duration
    ratio, short = landmarks.endpoint.ratio, landmarks.endpoint.ratio_abbreviation
    shown = {("", "Predictor"): effects.drop_duplicates("term")["label"].tolist()}
    for start, rows in effects.groupby("landmark"):
        span = f"From {duration(start)}"
        shown[span, f"{short} ({label} CI)"] = cells(
            rows, lambda row: numbers.with_interval(row.estimate, row.lower, row.upper)
        )
        shown[span, "τ"] = cells(rows, lambda row: numbers.number(row.tau))
    note = sentences(
        f"{short}, {ratio}; CI, confidence interval; τ, between-study standard deviation of its logarithm.",
        marks_note(effects),
    )
    caption = f"Pooled effects in the {duration(landmarks.window)} after each landmark."
    return Table("landmark_effects", caption, effects, pd.DataFrame(shown), note)


def _effects_figure(effects: pd.DataFrame, landmarks: LandmarkModels) -> Figure:
    terms = list(effects.groupby("term", sort=False))
    labels = [rows["label"].iloc[0] for _, rows in terms]
    columns = style.columns_for(labels)
    width = min(style.WIDTH, 0.8 + 2.4 * columns)
    titles, above = style.fitted_titles(labels, (width - 0.6) / columns)
    margins = style.Margins(left=0.65, top=above, bottom=0.42, across=0.42, down=0.25 + above)
    figure, grid = style.panel_grid(len(terms), columns, 1.05, margins, width)
    times = np.array(landmarks.times)
    padding = 0.15 * (np.ptp(times) or landmarks.window)
    for axes, title, (_, rows) in zip(grid, titles, terms, strict=True):
        with np.errstate(divide="ignore"):
            logs = np.log(rows[["estimate", "lower", "upper", "pi_lower", "pi_upper"]])
        axes.axhline(0, color=style.MUTED, linewidth=0.6)
        axes.vlines(times, logs["pi_lower"], logs["pi_upper"], color=style.ACCENT, linewidth=0.7)
        axes.vlines(times, logs["lower"], logs["upper"], color=style.PRIMARY, linewidth=2.2)
        axes.plot(times, logs["estimate"], "o-", color=style.PRIMARY, mfc="white", linewidth=0.7)
        axes.set(xlim=(times[0] - padding, times[-1] + padding), title=title)
        if len(times) <= 4:
            axes.set_xticks(times, [f"{time:,g}" for time in times])
    unit = landmarks.endpoint.time_unit
    style.label_axes(
        figure, f"Landmark ({unit})" if unit else "Landmark", f"Log {landmarks.endpoint.ratio_abbreviation}"
    )
    caption = (
        f"Pooled effects at each landmark, with {numbers.level_label(landmarks.level)} confidence intervals "
        "(thick) and prediction intervals (thin). Under proportional hazards each line would be level."
    )
    return Figure(
        "landmark_effects", caption, figure, "Each predictor’s log hazard ratio against the landmark."
    )
