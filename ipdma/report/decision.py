"""Decision curves, pooled and per study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing
from matplotlib.lines import Line2D

from ipdma.analysis.decision import DecisionCurves
from ipdma.report import numbers, style
from ipdma.report.blocks import Block, Export, Figure, Method, Table, Text, cite, ref
from ipdma.report.kinds import words
from ipdma.report.signpost import signposted
from ipdma.report.tables import cells, sentences
from ipdma.report.validation.performance import for_horizon
from ipdma.stats.performance import FEW_EVENTS

MOST_PANELS = 16
MOST_LINES = 40
DASHES = ("-", "--", ":", "-.")
AXIS_LABELS = "Risk threshold (%)", "Net benefit per 100"


def methods(results: Sequence[DecisionCurves]) -> Method | None:
    if not results:
        return None
    text = sentences(
        "The net benefit of treating those whose predicted risk reaches a threshold t is the share of true "
        f"positives, less that of false positives times t / (1 − t) {cite('vickers2006')}.",
        "The threshold is a clinical judgement, so the curves cover a range of them.",
        words(results[0].endpoint).observed_risks,
        any(result.in_pool.sum() > 1 for result in results)
        and "The studies’ curves were averaged with their sizes as weights. The interval of the gain over "
        "treating all or none is the wider of those from the variation between studies and within them.",
    )
    return Method("Decision curves", text, covers=["performance_method"])


def blocks(results: Sequence[DecisionCurves], panel_for_each_study: bool) -> list[Block]:
    found: list[Block] = []
    for number, result in enumerate(results, start=1):
        name = "decision_curves" + f"_{number}" * (number > 1)
        if result.table["net_benefit"].notna().any():
            named = len(results) > 1 or result.table["model"].nunique() > 1
            text = f"{ref('tbl', name)} gives the net benefit, and {ref('fig', name)} the decision curves."
            found += [
                Text(text),
                _table(result, name, named),
                _pooled_figure(result, name, not panel_for_each_study),
            ]
            by_study = _study_figure(result, name) if panel_for_each_study else []
            found += signposted(by_study, "show", "whether the benefit holds in each study")
            found.append(Export(f"{name}_by_study", result.by_study))
    return found


def sentence(results: Sequence[DecisionCurves]) -> str:
    """For the key threshold nearest the middle."""
    if not results:
        return ""
    result, key = results[0], results[0].key_thresholds
    rows = result.table[result.table["threshold"].isin(key)].dropna(subset="gain")
    if not len(rows):
        return "There are too few events to show a net benefit at the thresholds of interest."
    rows = rows.assign(off=(rows["threshold"] - key[(len(key) - 1) // 2]).abs())
    best = rows.sort_values(["off", "gain"], ascending=[True, False], kind="stable").iloc[0]
    subject = best.model if result.table["model"].nunique() > 1 or len(results) > 1 else "the model"
    start = f"At a risk threshold of {_percent(best.threshold)}{for_horizon(result.endpoint)}"
    if len(key) > 2 and len(key) % 2 and best.off == 0:
        start += f", the middle one in {ref('tbl', 'decision_curves')}"
    if best.treated in (0, 1):
        return (
            f"{start}, {subject} would treat {'everyone' if best.treated else 'no one'}, and so adds nothing."
        )
    return (
        f"{start}, the net benefit of {subject} is {_per_100(abs(best.gain), result)} per 100 participants "
        f"{'above' if best.gain >= 0 else 'below'} that of treating "
        f"{'everyone' if best.treat_all > 0 else 'no one'} ({numbers.level_label(result.level)} CI of the "
        f"difference {_per_100(best.lower, result)} to {_per_100(best.upper, result)})."
    )


def _percent(threshold: float) -> str:
    return f"{100 * threshold:g}%"


def _per_100(value: float, result: DecisionCurves) -> str:
    return numbers.number(100 * value, _digits(result))


def _digits(result: DecisionCurves) -> int:
    return 1 if result.table["treat_all"].max() > 0.1 else 2 if result.table["treat_all"].max() > 0.01 else 3


def _table(result: DecisionCurves, name: str, named: bool) -> Table:
    rows, digits = result.table[result.table["threshold"].isin(result.key_thresholds)], _digits(result)
    rows = rows.sort_values("threshold", kind="stable")
    level = numbers.level_label(result.level)
    shown = pd.DataFrame(
        {
            "Threshold": rows["threshold"].map(_percent).mask(rows["threshold"].duplicated(), ""),
            "Model": rows["model"],
            "Treated": cells(rows, _share_treated),
            "Using the model": cells(rows, lambda row: _per_100(row.net_benefit, result)),
            "Treating all": cells(rows, lambda row: _per_100(row.treat_all, result)),
            f"Gain ({level} CI)": cells(
                rows,
                lambda row: numbers.with_interval(100 * row.gain, 100 * row.lower, 100 * row.upper, digits),
            ),
        }
    )
    shown = shown if named else shown.drop(columns="Model")
    studies, sampled = np.array(result.roster.studies), result.roster.case_control
    left_out, case_control = ~result.in_pool & ~sampled, studies[~result.in_pool & sampled]
    names = list(studies[left_out & ~result.roster.withheld])
    if unnamed := int(np.sum(left_out & result.roster.withheld)):
        names.append(numbers.counted(unnamed, "small study"))
    note = sentences(
        "Treated: the share whose predicted risk reaches the threshold. Treating no one has a net benefit "
        "of 0. The gain is over the better of treating all and treating none.",
        names and f"Left out, for lack of a predictor or of follow-up: {numbers.listed(names)}.",
        len(case_control)
        and f"Case-control samples show no net benefit, and are left out: {numbers.listed(case_control)}.",
    )
    caption = f"Net benefit per 100 participants{_where(result)}."
    return Table(name, caption, result.table, shown, note, covers=["performance"])


def _share_treated(row: Any) -> str:
    if 0 < row.treated < 0.01 or 0.99 < row.treated < 1:
        return "<1%" if row.treated < 0.01 else ">99%"
    return {0: "No one", 1: "Everyone"}.get(row.treated) or numbers.percent(row.treated)


def _where(result: DecisionCurves) -> str:
    k = int(result.in_pool.sum())
    return for_horizon(result.endpoint) + f", over {numbers.counted(k, 'study')}" * (k > 1)


def _pooled_figure(result: DecisionCurves, name: str, with_studies: bool) -> Figure:
    with_studies = with_studies and len(result.roster.studies) > 1
    lines = _legend_lines(result.table)
    figure, (left, right) = style.panel_grid(2, 2, 2.0, style.Margins(top=0.25 + 0.16 * lines, across=0.65))
    _draw_curves(left, result.table, _limits(result.table))
    left.set(xlabel=AXIS_LABELS[0], ylabel=AXIS_LABELS[1], title="Net benefit")
    right.axhline(0, color=style.INK, linewidth=0.6)
    if with_studies:
        largest = np.array(result.roster.studies)[
            result.roster.largest(MOST_LINES, _large(result) & result.in_pool)
        ]
        rows = result.by_study[result.by_study["study"].isin(largest)].dropna(subset="gain")
        ends = np.flatnonzero(rows["study"].to_numpy()[1:] != rows["study"].to_numpy()[:-1]) + 1
        broken = np.insert(100 * rows[["threshold", "gain"]].to_numpy(), ends, np.nan, axis=0)
        right.plot(*broken.T, color="#B5B5B5", linewidth=0.5)
    for position, (_, rows) in enumerate(result.table.groupby("model", sort=False)):
        rows = rows.dropna(subset="gain")
        look, x = _look(position), 100 * rows["threshold"]
        right.plot(x, 100 * rows["gain"], **look)
        if result.table["model"].nunique() <= 2:
            lower, upper = (100 * rows[limit].fillna(rows["gain"]) for limit in ("lower", "upper"))
            right.fill_between(x, lower, upper, color=look["color"], alpha=0.2, lw=0)
    right.set(
        xlabel=AXIS_LABELS[0],
        ylabel="Gain per 100",
        title="Gain over treating all or none",
        xlim=left.get_xlim(),
    )
    _legend(figure, result.table)
    caption = sentences(
        f"Decision curves{_where(result)}.",
        result.table["model"].nunique() <= 2
        and f"Shading is the {numbers.level_label(result.level)} confidence interval.",
        with_studies
        and f"Each grey line on the right is one of those studies with at least {FEW_EVENTS} events.",
    )
    return Figure(name, caption, figure, "Net benefit, and its gain over treating all or none, by threshold.")


def _large(result: DecisionCurves) -> np.ndarray:
    return result.roster.rarer >= FEW_EVENTS


def _study_figure(result: DecisionCurves, name: str) -> list[Block]:
    roster, table = result.roster, result.by_study
    drawable = np.isin(roster.studies, table.dropna(subset="net_benefit")["study"])
    studies = np.array(roster.studies)[roster.largest(MOST_PANELS, _large(result) & drawable)]
    if len(roster.studies) == 1 or not len(studies):
        return []
    columns = min(len(studies), 4 if len(studies) > 6 else 3 if len(studies) != 4 else 2)
    margins = style.Margins(top=0.25 + 0.16 * _legend_lines(table), down=0.42)
    figure, grid = style.panel_grid(len(studies), columns, 1.5 if columns < 4 else 1.1, margins)
    for axes, study in zip(grid, studies, strict=True):
        rows = table[table["study"] == study]
        _draw_curves(axes, rows, _limits(rows))
        axes.set_title(style.wrapped(study, 5.4 / columns, 1))
    style.label_axes(figure, *AXIS_LABELS)
    _legend(figure, table)
    which = (
        "each study"
        if len(studies) == len(roster.studies)
        else f"the {numbers.counted(len(studies), 'study')} with most events"
    )
    caption = f"Decision curves{for_horizon(result.endpoint)} in {which}."
    return [
        Figure(f"{name}_studies", caption, figure, "Net benefit by threshold, with a panel for each study.")
    ]


def _limits(rows: pd.DataFrame) -> tuple[float, float]:
    top = 108 * np.nanmax([rows["net_benefit"].max(), rows["treat_all"].max(), 1e-4])
    return -0.15 * top, top


def _draw_curves(axes: Axes, table: pd.DataFrame, limits: tuple[float, float]) -> None:
    first = table.drop_duplicates("threshold")
    axes.axhline(0, color=style.INK, linewidth=0.6)
    axes.plot(
        100 * first["threshold"], 100 * first["treat_all"], color=style.MUTED, linewidth=0.8, linestyle="--"
    )
    for position, (_, rows) in enumerate(table.groupby("model", sort=False)):
        rows = rows.dropna(subset="net_benefit")
        axes.plot(100 * rows["threshold"], 100 * rows["net_benefit"], **_look(position))
    axes.set(xlim=(0, 102 * first["threshold"].max()), ylim=limits)


def _look(position: int) -> dict:
    turn, colour = divmod(position, len(style.PALETTE) - 2)
    return {
        "color": style.PALETTE[colour],
        "linestyle": DASHES[turn % len(DASHES)],
        "marker": "o",
        "markersize": 1.8,
    }


def _legend_lines(table: pd.DataFrame) -> int:
    return -(-(table["model"].nunique() + 2) // 4)


def _legend(figure: Drawing, table: pd.DataFrame) -> None:
    models = [style.shortened(model, 22) for model in table["model"].unique()]
    handles = [Line2D([], [], **_look(position)) for position in range(len(models))]
    handles += [Line2D([], [], color=style.MUTED, lw=0.8, ls="--"), Line2D([], [], color=style.INK, lw=0.6)]
    figure.legend(handles, [*models, "Treat all", "Treat none"], loc="upper center", ncols=4, borderaxespad=0)
