"""The forest plot: panels that share their rows, with pooled estimates and prediction intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from ipdma.report import numbers, style
from ipdma.report.blocks import Figure
from ipdma.report.paging import paged_figures
from ipdma.report.tables import sentences
from ipdma.stats.meta import Pooled

MOST_LABELLED_ROWS, MOST_BLANK_ROWS = 56, 5
ROW_HEIGHT = 0.135
RANKED_HEIGHT = 2.0
TITLE_OVERHANG = 0.12
# Rows may shrink to this share of their height, to spare a page.
TIGHTEST = 0.87
HIDDEN_RANKED = "Estimates that would give away a small count are left out."
RATIO_TICKS = (
    (0.9, 0.95, 1, 1.05, 1.1),
    (0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.4),
    (0.5, 0.7, 1, 1.4, 2),
    (0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3),
    (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20),
    (0.01, 0.04, 0.2, 1, 5, 25, 100),
    tuple(10.0**power for power in range(-6, 7)),
    tuple(1000.0**power for power in range(-6, 7)),
)


@dataclass(frozen=True)
class Panel:
    """Natural values, one for each label. A row whose estimate is NaN stays empty."""

    title: str
    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    pooled: Mapping[str, Pooled] = field(default_factory=dict)
    """By group. Without groups of rows, its one entry may have any name."""
    reference: float | None = None
    log: bool = False
    digits: int = 2
    hidden: np.ndarray | np.bool_ = np.False_
    """The rows whose estimate is withheld, which get a mark."""

    def only(self, kept: np.ndarray) -> "Panel":
        estimate, lower, upper = np.array([self.estimate, self.lower, self.upper])[:, kept]
        hidden = np.broadcast_to(self.hidden, len(kept))[kept]
        return replace(self, estimate=estimate, lower=lower, upper=upper, hidden=hidden)


@dataclass(frozen=True)
class _Layout:
    """The vertical place of everything, in rows from the top."""

    place: np.ndarray
    pooled_place: dict[str, float]
    members: dict[str, np.ndarray]
    texts: list[tuple[float, str, bool]]
    length: float
    ranked: bool


def forest_figures(
    name: str,
    caption: str,
    alt: str,
    labels: Sequence[str],
    panels: Sequence[Panel],
    groups: Mapping[str, np.ndarray] | None = None,
    hollow: np.ndarray | None = None,
    covers: Sequence[str] = (),
) -> list[Figure]:
    """One figure, continued as `<name>_2` and so on if the panels need more than a page.

    `groups` are masks over `labels`. The caption is completed with how to read the plot. A lone panel also
    prints its numbers. Too many rows to label are ranked by estimate instead.
    """
    has_pooled = any(panel.pooled for panel in panels)
    groups = groups or {next((g for panel in panels for g in panel.pooled), ""): np.ones(len(labels), bool)}
    hollow = np.zeros(len(labels), bool) if hollow is None else hollow
    drawn = np.any([~np.isnan(panel.estimate) for panel in panels], axis=0)
    if MOST_BLANK_ROWS < np.sum(~drawn) < len(labels):
        caption = sentences(
            caption, f"The {numbers.count(np.sum(~drawn))} rows with no estimate to show are left out."
        )
        labels, hollow = list(compress(labels, drawn)), hollow[drawn]
        groups = {group: members[drawn] for group, members in groups.items()}
        panels = [panel.only(drawn) for panel in panels]
    layout = _lay_out(labels, groups, has_pooled)
    height = RANKED_HEIGHT if layout.ranked else layout.length * ROW_HEIGHT
    titles = [panel.title for panel in panels]
    columns = style.columns_for(titles)
    margins = _margins(layout, titles, columns)
    per_page = columns * max(int(style.MAX_HEIGHT / (TIGHTEST * height + margins.down)), 1)

    def draw(on_page: Sequence[Panel]) -> matplotlib.figure.Figure:
        return _draw_page(on_page, columns, height, layout, hollow)

    caption = sentences(caption, _how_to_read(panels, layout))
    return paged_figures(name, caption, alt, panels, per_page, draw, covers)


def _how_to_read(panels: Sequence[Panel], layout: _Layout) -> str:
    pooled = [one for panel in panels for one in panel.pooled.values()]
    has_gaps = any((np.isnan(panel.estimate) & ~panel.hidden).any() for panel in panels)
    return sentences(
        pooled and "Diamonds are pooled estimates with their confidence intervals.",
        any(math.isfinite(one.pi_lower) for one in pooled) and "Bars through them are prediction intervals.",
        any(map(_runs_off, panels)) and "The widest intervals are cut at the edge of the axis.",
        layout.ranked and "The rows are too many to name, so each panel ranks them by estimate.",
        any(np.any(panel.hidden) for panel in panels)
        and (HIDDEN_RANKED if layout.ranked else style.HIDDEN_NOTE),
        has_gaps and "Estimates that are not available are not drawn.",
    )


def _runs_off(panel: Panel) -> bool:
    low, high = _axis_limits(panel)
    reaches = [limit for one in panel.pooled.values() for limit in (one.pi_lower, one.pi_upper)]
    ends = np.concatenate([panel.lower, panel.upper, reaches])
    return bool(((ends < low) | (ends > high)).any())


def _lay_out(labels: Sequence[str], groups: Mapping[str, np.ndarray], has_pooled: bool) -> _Layout:
    ranked = len(labels) + 3 * (len(groups) - 1) > MOST_LABELLED_ROWS
    step = 14 / len(labels) if ranked else 1
    place = np.full(len(labels), np.nan)
    pooled_place, texts, row = {}, [], 0.0
    for group, members in groups.items():
        if len(groups) > 1:
            texts.append((row, group, True))
            row += 1
        place[members] = row + step * np.arange(members.sum())
        if not ranked:
            texts += [(place[at], labels[at], False) for at in np.flatnonzero(members).tolist()]
        row += step * members.sum() + (0.6 if ranked else 0)
        if has_pooled:
            pooled_place[group] = row + 0.2
            texts.append((row + 0.2, "Pooled", True))
            row += 1.5
    return _Layout(place, pooled_place, dict(groups), texts, row + 0.4, ranked)


def _row_labels(layout: _Layout, columns: int) -> list[tuple[float, str, bool]]:
    longest = 42 if columns <= 2 else 22
    return [(row, style.shortened(text, longest), bold) for row, text, bold in layout.texts]


def _prints_numbers(layout: _Layout, columns: int) -> bool:
    return columns == 1 and not layout.ranked


def _margins(layout: _Layout, titles: Sequence[str], columns: int) -> style.Margins:
    longest = max((len(text) for _, text, _ in _row_labels(layout, columns)), default=0)
    left = 0.2 + style.CHARACTER_WIDTH * min(1.15 * longest, longest + 1)
    right = 1.6 if _prints_numbers(layout, columns) else 0.15
    margins = style.Margins(left, right, bottom=0.24, across=0.24)
    _, top = style.fitted_titles(titles, margins.panel_width(columns) + TITLE_OVERHANG)
    return replace(margins, top=top, down=top + 0.28)


def _draw_page(
    panels: Sequence[Panel], columns: int, height: float, layout: _Layout, hollow: np.ndarray
) -> matplotlib.figure.Figure:
    titles = [panel.title for panel in panels]
    margins = _margins(layout, titles, columns)
    width = margins.panel_width(columns)
    titles, _ = style.fitted_titles(titles, width + TITLE_OVERHANG)
    figure, grid = style.panel_grid(len(panels), columns, height, margins)
    for position, (axes, panel, title) in enumerate(zip(grid, panels, titles, strict=True)):
        axes.set_title(title)
        _scale_axis(axes, panel, width)
        _draw_estimates(axes, panel, layout, hollow)
        _draw_pooled(axes, panel, layout)
        if position % columns == 0:
            style.label_rows(axes, _row_labels(layout, columns), (0.04 - margins.left) / width)
        if _prints_numbers(layout, columns):
            style.label_rows(axes, _numbers(panel, layout), 1 + (margins.right - 0.04) / width, "right")
    return figure


def _numbers(panel: Panel, layout: _Layout) -> list[tuple[float, str, bool]]:
    rows = list(zip(layout.place, panel.estimate, panel.lower, panel.upper, strict=True))
    for group, pooled in panel.pooled.items():
        rows.append((layout.pooled_place[group], pooled.estimate, pooled.lower, pooled.upper))
    return [
        (row, numbers.with_interval(estimate, lower, upper, panel.digits), False)
        for row, estimate, lower, upper in rows
        if not math.isnan(estimate)
    ]


def _scale_axis(axes: Axes, panel: Panel, width: float) -> None:
    low, high = _axis_limits(panel)
    if panel.log:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(FixedLocator(_ratio_ticks(low, high)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    else:
        tick_width = 0.4 if high - low < 0.25 else 0.28
        intervals = int(np.clip(width / tick_width, 2, 8))
        axes.xaxis.set_major_locator(MaxNLocator(intervals, steps=[1, 2, 5, 10]))
    axes.set_xlim(low, high)
    if panel.reference is not None:
        axes.axvline(panel.reference, color=style.MUTED, linewidth=0.6)


def _places(estimate: np.ndarray, layout: _Layout) -> np.ndarray:
    place = layout.place.copy()
    if layout.ranked:
        for members in layout.members.values():
            shown = np.flatnonzero(members & np.isfinite(estimate))
            if len(shown):
                span = layout.place[members]
                place[shown[np.argsort(estimate[shown])]] = np.linspace(span[0], span[-1], len(shown))
    return place


def _draw_estimates(axes: Axes, panel: Panel, layout: _Layout, hollow: np.ndarray) -> None:
    estimate = np.asarray(panel.estimate, float)
    place, (low, high) = _places(estimate, layout), axes.get_xlim()
    style.rows_without_axis(axes, layout.length - 0.7, -0.7)
    size, colour, thickness = (1.2, "#B5B5B5", 0.3) if layout.ranked else (3.2, style.PRIMARY, 0.8)
    if not layout.ranked:
        style.mark_hidden_rows(axes, place[np.broadcast_to(panel.hidden, len(place))])
    along, across = style.segments(panel.lower, panel.upper, place)
    axes.plot(along.clip(low, high), across, color=colour, linewidth=thickness, solid_capstyle="butt")
    kinds = {"s": (estimate >= low) & (estimate <= high), "<": estimate < low, ">": estimate > high}
    for marker, rows in kinds.items():
        for open_rows, face in ((~hollow, style.PRIMARY), (hollow, "white")):
            if (drawn := rows & open_rows).any():
                at = estimate[drawn].clip(low, high), place[drawn]
                axes.plot(*at, marker, ms=size, mec=style.PRIMARY, mfc=face, mew=0.7, clip_on=False)


def _draw_pooled(axes: Axes, panel: Panel, layout: _Layout) -> None:
    for group, pooled in panel.pooled.items():
        row, centre = layout.pooled_place[group], pooled.estimate
        axes.plot([pooled.pi_lower, pooled.pi_upper], [row, row], color=style.ACCENT, solid_capstyle="butt")
        if math.isfinite(pooled.lower):
            along = np.clip([pooled.lower, centre, pooled.upper, centre], *axes.get_xlim())
            across = row + np.array([0, 0.42, 0, -0.42])
            axes.fill(along, across, color=style.ACCENT, linewidth=0.4, zorder=3)
        else:
            axes.plot(centre, row, "D", color=style.ACCENT)


def _axis_limits(panel: Panel) -> tuple[float, float]:
    """Wide enough for most intervals, so that one wild study does not flatten the rest."""

    def finite(values: object) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = np.log(np.asarray(values, float)) if panel.log else np.asarray(values, float)
        return scaled[np.isfinite(scaled)]

    ends = finite([panel.lower, panel.estimate, panel.upper])
    anchors = finite([panel.reference, *(pooled.estimate for pooled in panel.pooled.values())])
    reaches = finite([(one.lower, one.upper, one.pi_lower, one.pi_upper) for one in panel.pooled.values()])
    points = np.concatenate([ends, anchors, reaches]) if len(ends) + len(anchors) else np.zeros(1)
    inner_low, inner_high = np.quantile(points, [0.1, 0.9])
    allowance = inner_high - inner_low
    low = min([max(points.min(), inner_low - allowance), *anchors])
    high = max([min(points.max(), inner_high + allowance), *anchors])
    padding = 0.04 * (high - low) or 0.1
    limits = np.array([low - padding, high + padding])
    low, high = np.exp(limits) if panel.log else limits
    return float(low), float(high)


def _ratio_ticks(low: float, high: float) -> list[float]:
    """The finest round ticks that span the axis without crowding it."""
    for ticks in RATIO_TICKS:
        inside = [tick for tick in ticks if low <= tick <= high]
        if 2 <= len(inside) <= 4 and math.log(inside[-1] / inside[0]) > 0.35 * math.log(high / low):
            return inside
    return [float(f"{tick:.2g}") for tick in np.geomspace(low, high, 7)[1::2]]
