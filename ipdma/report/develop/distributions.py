"""Each predictor's distribution in each study."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from ipdma.analysis.distributions import CENTILES, Distributions
from ipdma.data.roster import HIDDEN
from ipdma.data.variable import Variable
from ipdma.report import style
from ipdma.report.blocks import Block, Text, ref
from ipdma.report.colours import shades
from ipdma.report.paging import paged_figures
from ipdma.report.tables import sentences, with_unit

ROW_HEIGHT = 0.115
MOST_LEVELS = 6
SHADES = shades(style.PRIMARY)
TITLE_OVERHANG = 0.15
TIGHT_LEGEND: dict[str, Any] = {
    "fontsize": 6.5,
    "handlelength": 0.8,
    "handletextpad": 0.3,
    "columnspacing": 0.8,
    "labelspacing": 0.2,
    "borderaxespad": 0,
}


def distribution_figures(found: Distributions) -> list[Block]:
    if not found.variables:
        return []
    kinds, k = {variable.kind for variable in found.variables}, len(found.studies)
    opening = "Recorded values of each predictor in " + (
        "each study" if k == found.n_studies else f"the {k} largest studies"
    )
    caption = sentences(
        f"{opening}.",
        "continuous" in kinds
        and "Boxes show the median and quartiles, and lines the 10th and 90th centiles.",
        kinds != {"continuous"} and "Bars show percentages.",
        any(len(variable.levels) > MOST_LEVELS for variable in found.variables)
        and f"Only the first {MOST_LEVELS} levels are drawn.",
        "What was never measured is left blank.",
        (found.table[list(CENTILES)].isna().any(axis=1) & found.table["p50"].notna()).any()
        and "A small study’s outer centiles are left out.",
        (_is_hidden(_shares(found), "percent").any() or _is_hidden(found.table, "p50").any())
        and style.HIDDEN_NOTE,
    )
    alt = "Box plots and stacked bars of each predictor, with one row for each study."
    columns = style.columns_for([_title(variable) for variable in found.variables])
    row_height = _height(found) + _margins(found, found.variables, columns).down
    per_page = columns * max(int(style.MAX_HEIGHT / row_height), 1)
    draw = partial(_draw_page, found, columns)
    introduction = Text(
        f"{ref('fig', 'distributions')} compares the studies one predictor at a time, and "
        f"{ref('tbl', 'case_mix')} on all predictors at once."
    )
    return [
        introduction,
        *paged_figures("distributions", caption, alt, found.variables, per_page, draw, ["case_mix"]),
    ]


def _shares(found: Distributions) -> pd.DataFrame:
    table = found.characteristics.by_study
    return table[
        table["study"].isin(found.studies)
        & (table["level"] != "")
        & table["variable"].isin([v.name for v in found.variables])
    ]


def _is_hidden(rows: pd.DataFrame, column: str) -> np.ndarray:
    return (rows[column].isna() & (rows["status"] == HIDDEN)).to_numpy()


def _height(found: Distributions) -> float:
    return max(len(found.studies) * ROW_HEIGHT, 0.5)


def _study_labels(found: Distributions) -> list[str]:
    return style.shortened_apart(found.studies, 20)


def _title(variable: Variable) -> str:
    if variable.kind == "continuous":
        return with_unit(variable)
    return f"{variable.indicator_label if variable.kind == 'binary' else variable.label} (%)"


def _legend(variable: Variable, width: float) -> tuple[list[str], int]:
    """The names of the levels that get a key, and how many go side by side."""
    levels = variable.levels[:MOST_LEVELS] if variable.kind != "binary" else ()
    room = int(width / style.CHARACTER_WIDTH)
    names = style.shortened_apart(levels, room)
    in_one_line = sum(len(name) + 2 for name in names) <= room + 2
    across = len(names) if in_one_line else room // (max(map(len, names)) + 2)
    return names, max(across, 1)


def _margins(found: Distributions, variables: Sequence[Variable], columns: int) -> style.Margins:
    left = 0.2 + 1.1 * style.CHARACTER_WIDTH * max(map(len, _study_labels(found)))
    margins = style.Margins(left, right=0.15, across=0.26)
    width = margins.panel_width(columns)
    _, top = style.fitted_titles([_title(variable) for variable in variables], width + TITLE_OVERHANG)
    legends = (_legend(variable, width) for variable in variables)
    below = [0.24 + 0.115 * math.ceil(len(names) / across) for names, across in legends]
    last_row = (len(variables) - 1) // columns * columns
    return replace(margins, top=top, bottom=max(below[last_row:]), down=max(below) + top)


def _draw_page(found: Distributions, columns: int, variables: Sequence[Variable]) -> matplotlib.figure.Figure:
    margins, height = _margins(found, variables, columns), _height(found)
    width = margins.panel_width(columns)
    titles, _ = style.fitted_titles([_title(variable) for variable in variables], width + TITLE_OVERHANG)
    labels = [(row, label, False) for row, label in enumerate(_study_labels(found))]
    drawing, grid = style.panel_grid(len(variables), columns, height, margins)
    for axes, variable, title in zip(grid, variables, titles, strict=True):
        axes.set_title(title)
        style.rows_without_axis(axes, len(labels) - 0.4, -0.6)
        if variable.kind == "continuous":
            _draw_boxes(axes, found.table[found.table["variable"] == variable.name])
        else:
            shares = _shares(found)
            _draw_bars(axes, shares[shares["variable"] == variable.name], variable, height, width)
    for axes in grid[::columns]:
        style.label_rows(axes, labels, (0.04 - margins.left) / width)
    return drawing


def _rectangles(left: np.ndarray, right: np.ndarray, colour: object) -> PolyCollection:
    corners = [
        [(start, row - 0.36), (end, row - 0.36), (end, row + 0.36), (start, row + 0.36)]
        for row, (start, end) in enumerate(zip(left, right, strict=True))
        if end >= start
    ]
    return PolyCollection(corners, facecolors=[colour], linewidths=0)


def _draw_boxes(axes: Axes, rows: pd.DataFrame) -> None:
    low, lower, median, upper, high = rows[list(CENTILES)].to_numpy(float).T
    place = np.arange(len(rows))
    axes.plot(*style.segments(low, high, place), color=style.PRIMARY, lw=0.6, zorder=0)
    axes.add_collection(_rectangles(lower, upper, SHADES[1]))
    axes.plot(median, place, "|", color=style.INK, markersize=6)
    axes.autoscale_view(scaley=False)
    style.mark_hidden_rows(axes, place[_is_hidden(rows, "p50")])


def _draw_bars(axes: Axes, rows: pd.DataFrame, variable: Variable, height: float, width: float) -> None:
    levels = list(rows["level"].unique())[:MOST_LEVELS]
    steps = np.linspace(0, len(SHADES) - 1, len(levels))
    colours = [style.PRIMARY] if len(levels) == 1 else [SHADES[math.ceil(step)] for step in steps]
    start = np.zeros(rows["study"].nunique())
    for level, colour in zip(levels, colours, strict=True):
        share = rows.loc[rows["level"] == level, "percent"].to_numpy(float)
        axes.add_collection(_rectangles(start, start + share, colour))
        start = start + np.nan_to_num(share)
    hidden = _is_hidden(rows, "percent").reshape(len(start), -1).any(axis=1)
    style.mark_hidden_rows(axes, np.flatnonzero(hidden), 1.01 if len(levels) > 1 else 0.03)
    axes.set_xlim(0, 100 if len(levels) > 1 else min(max(1.1 * start.max(), 1), 100))
    if len(levels) > 1:
        names, across = _legend(variable, width)
        keys = [Patch(color=colour) for colour in colours]
        below_axis = (0.5, -0.17 / height)
        axes.legend(keys, names, loc="upper center", bbox_to_anchor=below_axis, ncols=across, **TIGHT_LEGEND)
