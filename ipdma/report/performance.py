"""A model's performance per study and pooled: tables, forest plots, calibration plots and sentences."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd

from ipdma.analysis.calibration import MOST_CURVES, CalibrationCurves
from ipdma.analysis.performance import ENOUGH_EVENTS, Performance
from ipdma.data.cohort import ALL
from ipdma.data.endpoint import Endpoint
from ipdma.data.roster import HIDDEN
from ipdma.report import numbers, style
from ipdma.report.blocks import Export, Figure, Method, Table, cite
from ipdma.report.forest import Panel, forest_figures
from ipdma.report.kinds import words
from ipdma.report.studies import forest_rows, printed_note, studies_with_results, with_together, withheld_note
from ipdma.report.tables import by_study, cells, sentences, under_subheadings
from ipdma.stats.meta import Pooled
from ipdma.stats.performance import FEW_EVENTS, MEASURES
from ipdma.stats.scales import LOG

# With fewer studies, t has so few degrees of freedom that a prediction interval spans almost anything.
FEWEST_TO_BOUND = 5


def performance_methods(performances: Sequence[Performance], endpoint: Endpoint) -> Method:
    first, level = performances[0], numbers.level_label(performances[0].level)
    several = any(len(one.roster.studies) > 1 for one in performances)
    text = sentences(
        words(endpoint).measures,
        "brier" in first.measures and "Overall error was measured by the Brier score.",
        "scaled_brier" in first.measures
        and "Its scaled form is the share of the error of giving everyone the observed risk that the model "
        "avoids.",
        first.n_imputations > 1
        and "Imputations were combined within each study by Rubin’s rules, so performance is that with every "
        "predictor measured.",
        several
        and "The studies’ values were pooled by random-effects meta-analysis with restricted maximum "
        f"likelihood, c on the logit scale and O:E on the log scale {cite('debray2017', 'snell2018')}.",
        several and interval_methods(first.level, "studies", first.classical_intervals),
        any(one.small_study_methods for one in performances)
        and f"Where a study had fewer than {FEW_EVENTS} events or non-events, inverse-variance weights "
        "would be biased. Calibration was then pooled by mixed models, which include studies without "
        "events (Poisson for O:E), with t intervals, and c with variances that depend only on the numbers "
        "of events and non-events.",
        any(one.roster.case_control.any() for one in performances)
        and "A study that sampled its participants by outcome gave only the c statistic.",
        f"Calibration curves are {words(endpoint).curves}, with four knots, or three "
        f"under {ENOUGH_EVENTS} events, and pointwise {level} bands.",
        several and words(endpoint).stacked_curve,
    )
    return Method(
        "Measures of performance", text, covers=["performance_method", "performance_heterogeneity_method"]
    )


def interval_methods(level: float, units: str, classical: bool = False) -> str:
    return (
        f"Each {numbers.level_label(level)} confidence interval is the wider of the Hartung–Knapp "
        f"{cite('hartung2001')} and Wald intervals. {prediction_method(classical, units)}"
    )


def prediction_method(classical: bool, units: str) -> str:
    if classical:
        return (
            f"Prediction intervals use the t distribution with k − 2 degrees of freedom for k {units} "
            f"{cite('higgins2009')}, and so need three. They take τ as known, and can be too narrow."
        )
    return (
        f"Prediction intervals need three {units}, and allow for the uncertainty of τ by averaging over its "
        f"confidence distribution {cite('nagashima2019')}."
    )


def study_table(performance: Performance, name: str, caption: str) -> Table | Export:
    roster, left_out = performance.roster, ~performance.in_pool
    printed = studies_with_results(roster)
    table = with_together(performance.by_study, performance.together)
    wide = by_study(table, "measure", _estimate).rename(columns=lambda key: MEASURES[key].label)
    together, wide = wide[len(printed) :].rename_axis("Study").reset_index(), wide[: len(printed)].copy()
    marks = np.char.add(np.where(performance.imprecise, "†", ""), np.where(left_out, "‡", ""))
    wide.insert(
        0, "Study", [f"{study} {mark}".strip() for study, mark in zip(roster.studies, marks, strict=True)]
    )
    shown = under_subheadings(
        {group: wide[members & printed] for group, members in performance.groups.items()}
    )
    shown = pd.concat([shown, together], ignore_index=True)
    if not printed.any() and together.empty:
        return Export(name, table)
    firth = np.array(roster.studies)[performance.scores.firth & printed]
    note = sentences(
        f"Estimates with {numbers.level_label(performance.level)} confidence intervals.",
        "O:E, observed to expected events.",
        performance.imprecise[printed].any()
        and f"† Fewer than {ENOUGH_EVENTS} events or non-events, so imprecise.",
        left_out[printed].any()
        and "‡ Never measured one of the predictors, so left out of the pooled values.",
        roster.case_control.any()
        and "Calibration cannot be judged where participants were sampled by outcome "
        f"({numbers.listed(np.array(roster.studies)[roster.case_control])}).",
        len(firth)
        and f"The slope is Firth’s estimate in {numbers.listed(map(numbers.study_name, firth))}, because of "
        "separation.",
        printed_note(performance.by_study, roster, name, performance.together),
    )
    return Table(name, caption, table, shown, note, len(together), covers=["performance"])


def _estimate(row: Any) -> str:
    return numbers.with_interval(row.estimate, row.lower, row.upper, MEASURES[row.measure].digits)


def _prediction_interval(row: Any) -> str:
    return numbers.interval(row.pi_lower, row.pi_upper, MEASURES[row.measure].digits)


def pooled_cells(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """The printed columns for rows of `Performance.table`."""
    label = numbers.level_label(level)
    return pd.DataFrame(
        {
            "Measure": [MEASURES[measure].label for measure in table["measure"]],
            "Studies": [numbers.count(k) for k in table["n_studies"]],
            f"Pooled ({label} CI)": cells(table, _estimate),
            f"{label} prediction interval": cells(table, _prediction_interval),
            "τ": cells(table, lambda row: numbers.number(row.tau)),
            "I²": cells(table, lambda row: numbers.percent(row.i2 / 100)),
        }
    )


def pooled_table(table: pd.DataFrame, by: str, level: float, name: str, caption: str) -> Table:
    """`table` has the columns of `Performance.table`. Each value of `by` gets a subheading."""
    shown = under_subheadings(
        {value: pooled_cells(rows, level) for value, rows in table.groupby(by, sort=False)}
    )
    reached = table.dropna(subset="pi_lower")
    note = sentences(
        "CI, confidence interval; O:E, observed to expected events; τ, between-study standard deviation, "
        "on the logit scale for c and the log scale for O:E; I², the share of the variation that is not "
        "sampling error.",
        (table["measure"] == "auc").any() and "AUC, area under the curve, with τ on the logit scale.",
        (table["measure"] == "brier").any() and "The Brier score’s τ is on the logit scale.",
        "The prediction interval is the range expected in a new, similar study"
        + ("." if len(reached) else ", and needs three studies."),
        (reached["n_studies"] < FEWEST_TO_BOUND).any()
        and f"From fewer than {FEWEST_TO_BOUND} studies it says little.",
        table["i2"].isna().any() and "I² is not defined for a mixed model or a single study.",
    )
    return Table(name, caption, table, shown, note, covers=["performance", "performance_heterogeneity"])


def forest_plots(performance: Performance, name: str, caption: str, measures: Sequence[str]) -> list[Figure]:
    panels, roster, together = [], performance.roster, performance.together
    drawn, groups = forest_rows(roster, together), performance.groups
    table = with_together(performance.by_study, together)
    for key in measures:
        measure, rows = MEASURES[key], table[table["measure"] == key][drawn]
        pooled = {group: performance.pooled(key, group) for group in performance.groups}
        estimate, lower, upper = rows[["estimate", "lower", "upper"]].to_numpy().T
        pooled = pooled if len(performance.roster.studies) > 1 else {}
        log = measure.scale is LOG
        panels.append(
            Panel(
                measure.label,
                estimate,
                lower,
                upper,
                pooled,
                measure.ideal,
                log,
                measure.digits,
                (rows["status"] == HIDDEN).to_numpy(),
            )
        )
    caption = sentences(
        caption,
        f"Lines are {numbers.level_label(performance.level)} confidence intervals.",
        performance.imprecise.any() and f"Open squares mark fewer than {ENOUGH_EVENTS} events or non-events.",
        not drawn.all() and withheld_note(roster, together),
        not performance.in_pool.all()
        and "Studies marked ‡ never measured one of the predictors, and are not pooled.",
    )
    alt = f"Forest plot of {numbers.listed(MEASURES[key].label for key in measures)} in each study."
    pairs = zip(performance.roster.studies, performance.in_pool, strict=True)
    studies = [study if pooled else f"{study} ‡" for study, pooled in pairs]
    hollow = performance.imprecise
    if together is not None:
        # Their row goes with the group that most of them are in.
        home = max(groups, key=lambda group: np.sum(groups[group] & roster.withheld))
        groups = {group: np.append(members, group == home) for group, members in groups.items()}
        studies, hollow = [*studies, together["study"].iloc[0]], np.append(hollow, False)
    groups = {group: members[drawn] for group, members in groups.items()}
    return forest_figures(name, caption, alt, list(compress(studies, drawn)), panels, groups, hollow[drawn])


def calibration_plots(
    curves: CalibrationCurves, name: str, caption: str, side: float = 2.6, endpoint: Endpoint | None = None
) -> list[Figure]:
    """Panels of at most `side` inches. Empty if no study has enough events."""
    panels = [(str(study), rows) for study, rows in curves.table.groupby("study", sort=False)]
    if not panels:
        return []
    without = len(curves.roster.studies) - len(curves.studies)
    reason = (
        f"beyond the {MOST_CURVES} with most events"
        if len(curves.studies) == MOST_CURVES
        else "with too few events or non-events"
        + (", or without follow-up over the whole time" if endpoint and endpoint.is_censored else "")
    )
    caption = sentences(
        caption,
        f"Smoothed curves and risk groups (points) with {numbers.level_label(curves.level)} confidence "
        "intervals; the diagonal is perfect calibration. Curves leave out the most extreme predictions, "
        "and small risk groups are merged.",
        without and f"There is no separate panel for {numbers.counted(without, 'study')} {reason}.",
    )
    alt = "Observed against predicted risk, as a smoothed curve with its band and as risk groups, per study."
    drawing = _draw_calibration(panels, side, endpoint.when if endpoint else "")
    return [Figure(name, caption, drawing, alt, covers=["performance"])]


def is_bounded(pooled: Pooled) -> bool:
    """Whether its prediction interval is worth quoting in a sentence. Tables always give it."""
    return pooled.n_studies >= FEWEST_TO_BOUND and math.isfinite(pooled.pi_lower)


def performance_sentence(performance: Performance, measure: str, group: str = ALL) -> str:
    """ "0.79 (95% CI 0.76 to 0.82; prediction interval 0.65 to 0.88)"."""
    pooled, digits = performance.pooled(measure, group), MEASURES[measure].digits
    if not math.isfinite(pooled.estimate):
        return "not available"
    estimate = numbers.number(pooled.estimate, digits)
    if not math.isfinite(pooled.lower):
        return estimate
    limits = (
        f"{numbers.level_label(performance.level)} CI {numbers.interval(pooled.lower, pooled.upper, digits)}"
    )
    if is_bounded(pooled):
        limits += f"; prediction interval {numbers.interval(pooled.pi_lower, pooled.pi_upper, digits)}"
    return f"{estimate} ({limits})"


def _draw_calibration(
    panels: Sequence[tuple[str, pd.DataFrame]], side: float, when: str
) -> matplotlib.figure.Figure:
    most_across = 4 if len(panels) <= 8 else 5 if len(panels) <= 15 else 6
    columns = math.ceil(len(panels) / math.ceil(len(panels) / most_across))
    margins = style.Margins(left=0.55, right=0.15, top=0.22, bottom=0.42, across=0.2, down=0.3)
    around = margins.left + margins.right + (columns - 1) * margins.across
    side = min((style.WIDTH - around) / columns, side)
    figure, grid = style.panel_grid(len(panels), columns, side, margins, width=around + columns * side)
    highest = np.quantile([rows[["predicted", "observed"]].max(axis=None) for _, rows in panels], 0.9)
    top = next(top for top in (0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0) if top >= min(highest * 1.05, 1))
    for position, (axes, (study, rows)) in enumerate(zip(grid, panels, strict=True)):
        curve, groups = (rows[rows["kind"] == kind] for kind in ("curve", "risk group"))
        axes.plot([0, top], [0, top], color=style.MUTED, linewidth=0.6)
        axes.fill_between(
            curve["predicted"], curve["lower"], curve["upper"], color=style.PRIMARY, alpha=0.2, lw=0
        )
        axes.plot(curve["predicted"], curve["observed"], color=style.PRIMARY)
        axes.vlines(groups["predicted"], groups["lower"], groups["upper"], color=style.ACCENT, linewidth=0.6)
        axes.plot(groups["predicted"], groups["observed"], "o", color=style.ACCENT, markersize=2.2)
        axes.set(xlim=(0, top), ylim=(0, top), title=style.wrapped(study or "All studies", side + 0.1, 1))
        ticks = [0, top / 2, top]
        for axis, outer in (
            (axes.xaxis, position + columns >= len(panels)),
            (axes.yaxis, position % columns == 0),
        ):
            axis.set_ticks(ticks if outer else [], [f"{100 * tick:g}" for tick in ticks] if outer else [])
    # One row of small panels is too low for the horizon.
    upright = when if figure.get_figheight() > 2.2 else ""
    style.label_axes(figure, f"Predicted risk{when} (%)", f"Observed risk{upright} (%)")
    return figure
