"""The risk in a new study along each predictor, under each variant of the global model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ipdma.analysis.new_setting import Patient, RiskProfiles
from ipdma.data.endpoint import Endpoint
from ipdma.data.variable import Variable
from ipdma.report import numbers, style
from ipdma.report.blocks import Block, Export, Text, ref
from ipdma.report.develop.wording import VARIANT_NAMES
from ipdma.report.paging import paged_figures
from ipdma.report.tables import level_name, sentences, with_unit

MOST_LISTED_VALUES, ROWS_PER_FIGURE = 12, 3
MOST_LEVELS = 8
MARKS = dict(zip(VARIANT_NAMES, zip((style.MUTED, *style.PALETTE), "osD^v", strict=False), strict=True))


def patient_text(patient: Patient, variables: tuple[Variable, ...]) -> str:
    return "; ".join(
        f"{variable.label}: {value_text(variable, patient[variable.name])}" for variable in variables
    )


def value_text(variable: Variable, value: float | str) -> str:
    if isinstance(value, str):
        return level_name(variable, value)
    return f"{value:.10g} {variable.unit or ''}".strip()


def profile_figures(profiles: RiskProfiles, endpoint: Endpoint) -> list[Block]:
    export = Export("risk_profiles", profiles.table)
    if not profiles.variables:
        return [export]
    has_limits = profiles.table["lower"].notna().any()
    caption = sentences(
        f"Risk{endpoint.when} in a new study along each predictor, under each variant of the global model.",
        _bars(profiles) if has_limits else "There are no prediction intervals below three studies.",
        "The other predictors are held at typical values "
        f"({patient_text(profiles.patient, profiles.variables)})."
        if len(profiles.variables) <= MOST_LISTED_VALUES
        else "The other predictors are held at their median or commonest level.",
        any(len(variable.levels) > MOST_LEVELS for variable in profiles.variables)
        and f"Only a predictor’s first {MOST_LEVELS} levels are drawn.",
    )
    alt = "Predicted risk with its interval at several values of each predictor, for each model variant."
    columns = style.columns_for([with_unit(variable) for variable in profiles.variables])
    draw = partial(_draw_page, profiles.table, columns, f"Predicted risk{endpoint.when} (%)")
    return [
        export,
        Text(f"{ref('fig', 'risk_profiles')} shows what each variant implies for a patient in a new study."),
        *paged_figures("risk_profiles", caption, alt, profiles.variables, ROWS_PER_FIGURE * columns, draw),
    ]


def _bars(profiles: RiskProfiles) -> str:
    bars = f"Bars are {numbers.level_label(profiles.level)} prediction intervals"
    if profiles.classical_intervals:
        return f"{bars}; the single fit allows no heterogeneity, so its bar is a confidence interval."
    return f"{bars}, which allow every effect to vary whatever the variant assumes."


def _draw_page(
    table: pd.DataFrame, columns: int, risk_label: str, variables: Sequence[Variable]
) -> matplotlib.figure.Figure:
    margins = style.Margins(across=0.32)
    width = margins.panel_width(columns)
    titles, above = style.fitted_titles([with_unit(variable) for variable in variables], width + 0.2)
    by_panel = [table[table["predictor"] == variable.name] for variable in variables]
    values = [list(rows["value"].unique())[:MOST_LEVELS] for rows in by_panel]
    below = [0.68 if _are_crowded(own, width) else 0.28 for own in values]
    last_row = (len(variables) - 1) // columns * columns
    margins = replace(margins, top=above + 0.28, bottom=max(below[last_row:]), down=above + max(below))
    drawing, grid = style.panel_grid(len(variables), columns, 1.25, margins)
    for axes, title, variable, rows, own in zip(grid, titles, variables, by_panel, values, strict=True):
        axes.set_title(title)
        _draw_panel(axes, rows[rows["value"].isin(own)], len(own))
        labels = [level_name(variable, value) for value in own]
        if _are_crowded(own, width):
            axes.set_xticks(
                range(len(own)),
                style.shortened_apart(labels, 16),
                rotation=35,
                ha="right",
                rotation_mode="anchor",
            )
        else:
            axes.set_xticks(range(len(own)), labels)
    variants = table["model"].unique()
    keys = [Line2D([], [], color=MARKS[variant][0], marker=MARKS[variant][1]) for variant in variants]
    drawing.legend(
        keys, [VARIANT_NAMES[variant] for variant in variants], loc="upper center", ncols=len(keys)
    )
    style.label_axes(drawing, "", risk_label)
    return drawing


def _are_crowded(labels: Sequence[str], width: float) -> bool:
    return 0.9 * style.CHARACTER_WIDTH * max(map(len, labels)) > width / len(labels)


def _draw_panel(axes: Axes, rows: pd.DataFrame, n_values: int) -> None:
    by_variant = list(rows.groupby("model", sort=False))
    for at, (variant, own) in enumerate(by_variant):
        colour, marker = MARKS[variant]
        x = np.arange(n_values) + 0.14 * (at - (len(by_variant) - 1) / 2)
        along, across = style.segments(own["lower"], own["upper"], x)
        axes.plot(across, 100 * along, color=colour, linewidth=0.8)
        axes.plot(x, 100 * own["risk"].to_numpy(), marker, color=colour, markersize=2)
    axes.set(xlim=(-0.55, n_values - 0.45), ylim=(0, 106 * rows[["risk", "upper"]].max(axis=None)))
