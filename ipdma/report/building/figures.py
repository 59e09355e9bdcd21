"""The LASSO's path and the fitted shapes."""

import math
from collections.abc import Sequence

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from ipdma.analysis.building.model import BuiltModel
from ipdma.analysis.shapes import MOST_LINES, Shapes
from ipdma.data.variable import Variable
from ipdma.report import numbers, style
from ipdma.report.blocks import Block, Export, Figure, Text, ref
from ipdma.report.paging import paged_figures
from ipdma.report.tables import with_unit

PANELS_PER_PAGE = 12
PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def lasso_figure(built: BuiltModel) -> list[Block]:
    path, selection = built.path, built.recipe.selection
    if path is None or selection is None or built.table["forced"].all():
        return []
    chosen, free = getattr(path, selection.penalty), ~built.table["forced"].to_numpy()
    figure, (left, right) = style.panel_grid(2, 2, 2.0, style.Margins(left=0.6, across=0.7))
    left.fill_between(path.penalties, path.deviance - path.se, path.deviance + path.se, color=style.FAINT)
    left.plot(path.penalties, path.deviance, color=style.PRIMARY)
    left.set(title="Cross-validated deviance", ylabel="Deviance per participant")
    for sizes in path.sizes.T[free]:
        kept = sizes[chosen] > 0
        right.plot(path.penalties, sizes, color=style.PRIMARY if kept else "#B5B5B5", lw=0.9, zorder=2 + kept)
    right.set(title="Effects of the candidates", ylabel=f"|Log {built.endpoint.ratio}| per SD")
    for axes in (left, right):
        axes.axvline(path.penalties[chosen], color=style.ACCENT, linewidth=0.9)
        axes.axvline(path.penalties[path.minimum], color=style.MUTED, linewidth=0.7, linestyle=":")
        axes.set(xscale="log", xlabel="Penalty", xlim=path.penalties[[0, -1]] * [1.05, 1])
        axes.xaxis.set(
            major_locator=_round_ticks(path.penalties[-1], path.penalties[0]),
            major_formatter=PLAIN,
            minor_locator=NullLocator(),
        )
    selected = built.table["candidate"][free & (path.sizes[chosen] > 0)]
    by_size = selected.iloc[np.argsort(-path.sizes[-1, selected.index])]
    caption = (
        "The LASSO as its penalty is relaxed. The band is one standard error wide on each side. The solid "
        "vertical line is the chosen penalty, and the dotted one has the lowest deviance. Effects in grey "
        "were not selected; forced predictors are not drawn."
    )
    if len(by_size) > 1:
        names = numbers.listed(map(built.recipe.label, by_size), 12)
        caption += f" At the right-hand edge, from the top, the selected ones are {names}."
    alt = "Cross-validated deviance, and each candidate’s effect, against the LASSO’s penalty."
    curve = {"penalty": path.penalties, "deviance": path.deviance, "se": path.se}
    data = pd.DataFrame(curve | {"n": (path.sizes[:, free] > 0).sum(axis=1), "status": "ok"})
    return [
        Text(f"{ref('fig', 'lasso')} shows how the penalty was chosen."),
        Figure("lasso", caption, figure, alt),
        Export("lasso_path", data.rename(columns={"n": "candidates"})),
    ]


def shape_figures(shapes: Shapes | None) -> list[Block]:
    if shapes is None:
        return []
    ratio = shapes.endpoint.ratio
    parts = [part for _, part in shapes.table.groupby("shape", sort=False)]
    caption = (
        f"Pooled shapes. Each is the {ratio} against a typical participant, who has the median of each "
        f"number and the commonest category, with {numbers.level_label(shapes.level)} confidence intervals. "
        "They span about the central 98% of values, and come before any shrinkage."
    )
    modifiers = [shapes.variables[name] for name in shapes.table["modifier"].unique() if name]
    if any(variable.kind == "continuous" for variable in modifiers):
        caption += " A number in a legend is at its lower and upper quartile."
    if any(len(variable.levels) > MOST_LINES for variable in modifiers):
        caption += f" Only the first {MOST_LINES} categories of a legend are drawn."

    def draw(own: Sequence[pd.DataFrame]) -> matplotlib.figure.Figure:
        columns = 2 if len(own) in (1, 2, 4) else 3
        width = style.WIDTH if len(own) > 1 else 3.6
        legend = (
            0.2 + 0.14 * math.ceil(max(part["modifier_value"].nunique() for part in own) / 2)
            if modifiers
            else 0
        )
        margins = style.Margins(top=0.12 + legend, across=0.6, down=0.55 + legend)
        figure, grid = style.panel_grid(len(own), min(columns, len(own)), 1.6, margins, width)
        for axes, part in zip(grid, own, strict=True):
            _draw_shape(axes, part, dict(shapes.variables), width / columns)
            axes.set_ylabel(ratio.capitalize())
        return figure

    alt = f"The {ratio} against each curved or interacting predictor."
    figures = paged_figures("shapes", caption, alt, parts, PANELS_PER_PAGE, draw)
    return [
        Text(f"{ref('fig', 'shapes')} shows the curves and interactions."),
        Export("shapes", shapes.table),
        *figures,
    ]


def _draw_shape(axes: Axes, part: pd.DataFrame, variables: dict[str, Variable], inches: float) -> None:
    variable, modifier = variables[part["predictor"].iloc[0]], variables.get(part["modifier"].iloc[0])
    lines, handles = list(part.groupby("modifier_value", sort=False)), []
    for at, ((_, line), colour) in enumerate(zip(lines, style.PALETTE, strict=False)):
        if variable.kind == "continuous":
            x = line["value"].to_numpy(float)
            axes.fill_between(x, line["lower"], line["upper"], color=colour, alpha=0.15, linewidth=0)
            handles += axes.plot(x, line["ratio"], color=colour)
        else:
            x = np.arange(len(line)) + 0.5 * ((at + 0.5) / len(lines) - 0.5)
            axes.vlines(x, line["lower"], line["upper"], color=colour, linewidth=0.8)
            handles += axes.plot(x, line["ratio"], "s", color=colour)
            length = max(int(inches / style.CHARACTER_WIDTH / len(line)) - 3, 4)
            axes.set_xticks(range(len(line)), [style.shortened(level, length) for level in line["value"]])
    if modifier:
        labels = [
            style.shortened(value if isinstance(value, str) else f"{value:g}", 16) for value, _ in lines
        ]
        axes.legend(
            handles,
            labels,
            title=style.shortened(modifier.label),
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=2,
            handlelength=1.2,
            labelspacing=0.2,
            columnspacing=0.8,
        )
    low = max(np.nanmin([1, *part["lower"]]), np.nanmin([1, *part["ratio"]]) / 5) / 1.05
    high = min(np.nanmax([1, *part["upper"]]), np.nanmax([1, *part["ratio"]]) * 5) * 1.05
    axes.axhline(1, color=style.MUTED, linewidth=0.6)
    axes.set(yscale="log", ylim=(low, high), xlabel=style.wrapped(with_unit(variable), inches))
    axes.yaxis.set(major_locator=_round_ticks(low, high), major_formatter=PLAIN, minor_locator=NullLocator())


def _round_ticks(low: float, high: float) -> FixedLocator | MaxNLocator:
    """For a logarithmic axis."""
    if high / low < 5:
        return MaxNLocator(4, steps=[1, 2, 5, 10])
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
    ticks = np.outer(decades, [1, 2, 5] if high / low < 100 else [1]).ravel()
    return FixedLocator(ticks[(ticks >= low) & (ticks <= high)].tolist(), nbins=7)
