"""The map of gaps, and the two checks of the imputations."""

import textwrap
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure as Drawing
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ipdma.analysis.imputation_checks import FEWEST_VALUES, ImputationChecks
from ipdma.analysis.missing import COMPLETE, SYSTEMATIC, Gaps
from ipdma.data.variable import Variable
from ipdma.report import numbers, style
from ipdma.report.blocks import Block, Export, Figure, Text, ref
from ipdma.report.tables import sentences, with_unit

MOST_NAMED_STUDIES = 60
SHADES = {"Under 5%": 0.2, "5% to 20%": 0.45, "20% to 50%": 0.72, "50% or more": 1.0}
NEVER, UNSHOWN, UNCOUNTED = "Never measured", "Some; share hidden", "No outcomes, so not counted"
BARELY = "Recorded for too few"
COLOURS = {
    **{label: (style.PRIMARY, alpha) for label, alpha in SHADES.items()},
    BARELY: (style.ACCENT, 0.55),
    NEVER: (style.ACCENT, 1.0),
    UNSHOWN: (style.MUTED, 0.55),
    UNCOUNTED: (style.MUTED, 0.15),
}


def gap_map(gaps: Gaps) -> Figure | None:
    if gaps.with_gaps.empty:
        return None
    every = pd.MultiIndex.from_product(
        [gaps.table["study"].unique(), gaps.totals["variable"]], names=["study", "variable"]
    )
    table, labels = (
        gaps.table.set_index(every.names).reindex(every).reset_index(),
        gaps.totals["label"].tolist(),
    )
    holes = table[table["pattern"] != COMPLETE]
    studies = pd.Index(table["study"].unique())
    left_out = 0
    if len(studies) > MOST_NAMED_STUDIES:
        burden = (
            holes["percent"].fillna(100.0 * (holes["pattern"] == SYSTEMATIC)).groupby(holes["study"]).sum()
        )
        left_out, studies = (
            len(studies) - len(burden),
            burden.sort_values(ascending=False, kind="stable").index,
        )
    named = len(studies) <= MOST_NAMED_STUDIES
    figure, axes = _map_axes(
        [style.shortened(name) for name in studies] if named else [], len(studies), labels
    )

    kind = pd.cut(holes["percent"], [0, 5, 20, 50, np.inf], right=False, labels=list(SHADES)).astype(object)
    barely = [
        study in gaps.plan.barely_measured.get(name, ())
        for study, name in zip(holes["study"], holes["variable"], strict=True)
    ]
    kind = (
        kind.fillna(UNSHOWN)
        .mask(barely, BARELY)
        .mask(holes["pattern"] == SYSTEMATIC, NEVER)
        .mask(holes["pattern"].isna(), UNCOUNTED)
        .to_numpy()
    )
    across = pd.Index(gaps.totals["variable"]).get_indexer(holes["variable"])
    centres = np.column_stack([across, studies.get_indexer(holes["study"])])
    corners = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) / 2
    keys = {"None missing": Patch(facecolor="white", edgecolor=style.MUTED, linewidth=0.4)}
    for label, (colour, alpha) in COLOURS.items():
        if (kind == label).any():
            cells = centres[kind == label, None] + corners
            axes.add_collection(PolyCollection(list(cells), facecolors=colour, alpha=alpha, linewidths=0))
            keys[label] = Patch(facecolor=colour, alpha=alpha, linewidth=0)
    figure.legend(
        keys.values(),
        keys,
        loc="lower center",
        ncols=len(keys) if len(keys) < 7 else 5,
        fontsize=7,
        handlelength=1,
        handletextpad=0.4,
        columnspacing=1,
    )
    caption = sentences(
        "The share of participants without a value, by study and variable.",
        left_out and f"It leaves out {numbers.counted(left_out, 'study')} with no gaps.",
        not named and f"Each row is one of {numbers.count(len(studies))} studies, the least complete first.",
    )
    return Figure(
        "missing_map", caption, figure, "A grid of studies by variables, shaded by what is missing."
    )


def _map_axes(studies: list[str], n_studies: int, variables: list[str]) -> tuple[Drawing, Axes]:
    left = 0.15 + style.CHARACTER_WIDTH * max(map(len, studies), default=0)
    width = min(style.WIDTH - left - 0.1, 0.9 * len(variables))
    fitting = max(int(width / len(variables) / (0.85 * style.CHARACTER_WIDTH)), 1)
    lines = [textwrap.wrap(label, fitting, break_long_words=False) for label in variables]
    upright = any(len(parts) > 3 or any(len(part) > fitting for part in parts) for parts in lines)
    if upright:
        variables = style.shortened_apart(variables, 24)
        top = 0.15 + style.CHARACTER_WIDTH * max(map(len, variables))
    else:
        variables, top = list(map("\n".join, lines)), 0.1 + 0.125 * max(map(len, lines))
    bottom = 0.48
    rows = min(max(0.14, min(0.25, 1.5 / n_studies)) * n_studies, 6.0, style.MAX_HEIGHT - top - bottom)
    height, left = top + rows + bottom, max(left, (style.WIDTH - width) / 2)
    figure = style.new_figure(height)
    axes = figure.add_axes((left / style.WIDTH, bottom / height, width / style.WIDTH, rows / height))
    axes.set(xlim=(-0.5, len(variables) - 0.5), ylim=(n_studies - 0.5, -0.5))
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(variables)), variables, rotation=90 if upright else 0)
    axes.set_yticks(range(len(studies)), studies, fontsize=min(7, 64 * rows / n_studies) if studies else 7)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(True)
    rule: dict[str, Any] = {"colors": style.FAINT, "linewidths": 0.5}
    axes.vlines(np.arange(1, len(variables)) - 0.5, -0.5, n_studies - 0.5, **rule)
    axes.hlines(np.arange(1, len(studies)) - 0.5, -0.5, len(variables) - 0.5, **rule)
    return figure, axes


def convergence(checks: ImputationChecks) -> list[Block]:
    if checks.traces.empty or checks.traces["iteration"].max() < 2:
        return []
    figure, panels = _panels(checks, down=0.5, bottom=0.45)
    for axes, variable in zip(panels, checks.variables, strict=True):
        rows = checks.traces[checks.traces["variable"] == variable.name]
        means = rows.pivot(index="imputation", columns="iteration", values="mean")
        # One broken line draws much faster than a line for each imputation.
        x, y = np.append(means.columns, np.nan), np.pad(means, ((0, 0), (0, 1)), constant_values=np.nan)
        axes.plot(np.tile(x, len(y)), y.ravel(), color=style.PRIMARY, alpha=0.35, linewidth=0.5)
        axes.plot(means.columns, means.mean(), color=style.INK)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.supxlabel("Iteration", fontsize=style.FONT_SIZE, y=0.06 / figure.get_figheight())
    kinds = {variable.kind for variable in checks.variables}
    caption = sentences(
        "Convergence of the chained equations: the mean of the imputed values at each iteration.",
        "Thin lines are imputations and the thick line is their average, which should level off.",
        "binary" in kinds and "For a binary variable it is the share outside the reference category.",
        "categorical" in kinds and "For a categorical variable it is the share in the commonest category.",
    )
    alt = "Lines of the mean imputed value over the iterations, one panel for each variable."
    return [
        Text(f"{ref('fig', 'imputation_convergence')} shows whether the imputations settled."),
        Figure("imputation_convergence", caption, figure, alt),
        Export("imputation_traces", checks.traces),
    ]


def distributions(checks: ImputationChecks) -> list[Block]:
    if not checks.variables:
        return []
    figure, panels = _panels(checks, down=0.62, bottom=0.68)
    for axes, variable in zip(panels, checks.variables, strict=True):
        _compare(axes, variable, checks.table[checks.table["variable"] == variable.name])
    keys = [Patch(color=style.MUTED, alpha=0.4, linewidth=0), Patch(fill=False, edgecolor=style.ACCENT)]
    figure.legend(keys, ["Observed", "Imputed"], loc="lower center", ncols=2)
    caption = sentences(
        "Observed and imputed values, as percentages of each, over all studies and imputations.",
        "They differ when those without a value differ from the others in study, outcome or predictors.",
        (checks.table["level"] == "").any() and "The outer bars of a histogram hold everything beyond them.",
        checks.table["observed"].isna().any() and style.HIDDEN_NOTE,
        checks.too_few
        and f"Not shown, with fewer than {FEWEST_VALUES} observed or imputed values: "
        f"{numbers.listed(checks.too_few)}.",
    )
    alt = "Bars of observed values with outlines of imputed values, one panel for each variable."
    text = Text(f"{ref('fig', 'imputed_values')} compares the imputed values with the observed ones.")
    return [
        text,
        Figure("imputed_values", caption, figure, alt),
        Export("imputed_distributions", checks.table),
    ]


def _compare(axes: Axes, variable: Variable, rows: pd.DataFrame) -> None:
    observed, imputed = 100 * rows["observed"].to_numpy(), 100 * rows["imputed"].to_numpy()
    if variable.kind == "continuous":
        inner = rows["upper"].to_numpy()[:-1]
        edges = np.concatenate([[2 * inner[0] - inner[1]], inner, [2 * inner[-1] - inner[-2]]])
    else:
        edges = (np.arange(len(rows))[:, None] + np.array([-0.35, 0.35])).ravel()
        observed, imputed = (np.insert(y, range(1, len(y)), np.nan) for y in (observed, imputed))
        inches = axes.bbox.width / axes.figure.dpi / len(rows)
        slanted = style.CHARACTER_WIDTH * max(map(len, variable.levels)) > inches
        labels = style.shortened_apart(variable.levels, 9) if slanted else variable.levels
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        every = int(np.ceil(0.12 / inches))
        axes.set_xticks(range(0, len(rows), every), labels[::every], **slant)
    axes.stairs(observed, edges, fill=True, color=style.MUTED, alpha=0.4, linewidth=0)
    axes.stairs(imputed, edges, color=style.ACCENT, linewidth=1)
    middles = (edges[:-1] + edges[1:])[:: 1 if variable.kind == "continuous" else 2] / 2
    for middle in middles[rows["observed"].isna()]:
        axes.text(middle, 0, numbers.WITHHELD, ha="center", va="bottom", fontsize=7)
    axes.set_ylim(0, 1.08 * np.nanmax([1, *observed, *imputed]))


def _panels(checks: ImputationChecks, down: float, bottom: float) -> tuple[Drawing, list[Axes]]:
    n = len(checks.variables)
    labels = [with_unit(variable) for variable in checks.variables]
    columns = style.columns_for(labels) if n <= 20 else 5 if n <= 30 else 6
    width = min(style.WIDTH, 0.6 + 2.4 * n)
    margins = style.Margins(left=0.45, bottom=bottom, across=0.45)
    # A page of many rows has no height for long titles.
    lines = 2 if n > 12 else style.MOST_TITLE_LINES
    titles, top = style.fitted_titles(labels, margins.panel_width(columns, width) + 0.2, lines)
    figure, panels = style.panel_grid(
        n, columns, 1.05, replace(margins, top=top, down=top + down - 0.25), width
    )
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title)
    return figure, panels
