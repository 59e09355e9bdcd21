"""One look for every figure. Sizes are in inches, as printed."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from ipdma.report import colours

PRIMARY, ACCENT = colours.PRIMARY, colours.ACCENT
# Okabe and Ito's colours, which stay apart under colour blindness.
PALETTE = (PRIMARY, ACCENT, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
INK, MUTED, FAINT = "#222222", "#6B6B6B", "#E4E4E4"

HIDDEN_NOTE = "An asterisk marks a value that is hidden to protect a small count."
WIDTH, MAX_HEIGHT = 6.5, 8.0
FONT_SIZE = 7.5
CHARACTER_WIDTH, LINE_HEIGHT = 0.064, 0.125
MOST_TITLE_LINES = 6

_STYLE = {
    "font.size": FONT_SIZE,
    "axes.titlesize": FONT_SIZE,
    "axes.titleweight": "bold",
    "axes.titlepad": 4,
    # A fixed height spares matplotlib from measuring everything else to place the title.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "text.color": INK,
    # Users' labels are text, not TeX.
    "text.parse_math": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.2,
    "legend.frameon": False,
    "legend.fontsize": FONT_SIZE,
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in {
            "color": MUTED,
            "labelcolor": INK,
            "labelsize": 7,
            "major.size": 2.5,
            "major.width": 0.6,
            "major.pad": 2,
        }.items()
    },
}


def new_figure(height: float, width: float = WIDTH) -> Figure:
    matplotlib.rcParams.update(_STYLE)  # type: ignore[arg-type]
    return Figure(figsize=(width, height))


@dataclass(frozen=True)
class Margins:
    """Around the whole grid, and between its panels."""

    left: float = 0.55
    right: float = 0.12
    top: float = 0.25
    bottom: float = 0.45
    across: float = 0.4
    down: float = 0.5

    def panel_width(self, columns: int, width: float = WIDTH) -> float:
        return (width - self.left - self.right - (columns - 1) * self.across) / columns


DEFAULT_MARGINS = Margins()


def panel_grid(
    n_panels: int, columns: int, panel_height: float, margins: Margins = DEFAULT_MARGINS, width: float = WIDTH
) -> tuple[Figure, list[Axes]]:
    """Panels in reading order, each `panel_height` high unless the page is too short for that."""
    rows = math.ceil(n_panels / columns)
    around = margins.top + margins.bottom + (rows - 1) * margins.down
    panel_height = min(panel_height, (MAX_HEIGHT - around) / rows)
    panel_width = margins.panel_width(columns, width)
    height = around + rows * panel_height
    figure = new_figure(height, width)
    panels = []
    for row, column in (divmod(position, columns) for position in range(n_panels)):
        left = margins.left + column * (panel_width + margins.across)
        bottom = height - margins.top - panel_height - row * (panel_height + margins.down)
        axes = figure.add_axes((left / width, bottom / height, panel_width / width, panel_height / height))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        panels.append(axes)
    return figure, panels


def shortened(label: str, length: int = 24) -> str:
    """Cut from the middle, since names that share a beginning often differ at the end."""
    if len(label) <= length:
        return label
    return f"{label[: length - length // 3 - 1]}…{label[-(length // 3) :]}"


def shortened_apart(labels: Sequence[str], length: int) -> list[str]:
    """Shortened, and if that makes two alike, first without the words that all begin or end with."""
    short = [shortened(label, length) for label in labels]
    if len(set(short)) == len(set(labels)):
        return short
    words = [label.split() for label in labels]
    start = _shared_opening(words)
    end = _shared_opening([own[start:][::-1] for own in words])
    cores = [" ".join(own[start : len(own) - end]) for own in words]
    return [shortened(f"…{core}" if start else core, length) for core in cores]


def _shared_opening(phrases: Sequence[Sequence[str]]) -> int:
    """The number of first words that all have in common."""
    return len(list(takewhile(lambda words: len(set(words)) == 1, zip(*phrases, strict=False))))


def wrapped(label: str, inches: float, lines: int = 2) -> str:
    """A bold title that fits a panel of this width."""
    width = max(int(inches / (1.08 * CHARACTER_WIDTH)), 8)
    parts = textwrap.wrap(label, width)
    return "\n".join([*parts[: lines - 1], shortened(" ".join(parts[lines - 1 :]), width)]).strip()


def fitted_titles(
    labels: Sequence[str], inches: float, lines: int = MOST_TITLE_LINES
) -> tuple[list[str], float]:
    """Panels' titles on as many lines as they need, and the height to leave above each panel."""
    titles = [wrapped(label, inches, lines) for label in labels]
    return titles, 0.1 + LINE_HEIGHT * max(title.count("\n") + 1 for title in titles)


def columns_for(titles: Sequence[str]) -> int:
    """Rows of at most four panels, or three under long titles, filled evenly."""
    most = 4 if max(map(len, titles)) <= 50 else 3
    return math.ceil(len(titles) / math.ceil(len(titles) / most))


def segments(starts: Any, ends: Any, places: Any) -> tuple[np.ndarray, np.ndarray]:
    """Many parallel segments as one broken line, which draws far faster: along them, then across."""
    along = np.column_stack([starts, ends, np.full(np.size(places), np.nan)])
    return along.ravel(), np.repeat(places, 3)


def label_axes(figure: Figure, across: str, up: str) -> None:
    """One pair of axis labels for a whole grid of panels."""
    width, height = figure.get_size_inches()
    figure.text(0.5 + 0.2 / width, 0.05 / height, across, ha="center", va="bottom")
    label = figure.text(0.05 / width, 0.5 + 0.1 / height, up, ha="left", va="center", rotation=90)
    length = label.get_window_extent().height / figure.dpi
    label.set_fontsize(label.get_fontsize() * min((height - 0.3) / length, 1))


def rows_without_axis(axes: Axes, bottom: float, top: float) -> None:
    axes.set_ylim(bottom, top)
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)


def mark_hidden_rows(axes: Axes, rows: Iterable[float], x: float = 0.03) -> None:
    """So that a hidden value is not taken for 0. `HIDDEN_NOTE` explains the mark."""
    label_rows(axes, ((row, "*", False) for row in rows), x)


def label_rows(axes: Axes, rows: Iterable[tuple[float, str, bool]], x: float, align: str = "left") -> None:
    """Each row's place, text and boldness, at `x` in panel widths. Plain text is far cheaper than ticks."""
    place = axes.get_yaxis_transform()
    for row, text, bold in rows:
        weight = "bold" if bold else "normal"
        axes.text(x, row, text, transform=place, ha=align, va="center_baseline", fontsize=7, weight=weight)
