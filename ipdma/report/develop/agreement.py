"""Do predictions vary?"""

from collections.abc import Sequence
from itertools import combinations

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from ipdma.analysis.agreement import BINS, MOST_STUDIES, Agreement
from ipdma.data.endpoint import Endpoint
from ipdma.report import numbers, style
from ipdma.report.blocks import Answer, Block, Export, Figure, Method, Text, cite, ref
from ipdma.report.tables import sentences
from ipdma.stats.performance import FEW_EVENTS

GAP = 2
# A house style cannot recolour an image, so this one is neutral.
GREYS = LinearSegmentedColormap.from_list("density", ["#D5DAE0", "#11181F"]).with_extremes(bad="white")
SQUARE = np.array([(0, 0), (BINS, 0), (BINS, BINS), (0, BINS), (0, 0), (np.nan, np.nan)])


def methods(own: Agreement | None) -> Method | None:
    if own is None:
        return None
    text = sentences(
        "Each study’s own model was applied to the participants of all studies, and the predicted risks "
        f"were compared pair by pair {cite('steyerberg2019')}. The comparison was repeated after shifting "
        "each model’s intercept so that all gave the same mean risk, which leaves only the differences in "
        "predictor effects.",
        own.n_compared < own.n_studies
        and f"It covers {own.n_compared} studies: up to {MOST_STUDIES} with most events, of those with at "
        f"least {FEW_EVENTS} events and non-events and half of the coefficients.",
        own.completed
        and "Pooled values stand in for coefficients that "
        f"{numbers.listed(map(numbers.study_name, own.completed))} could not estimate.",
    )
    return Method("Agreement of predictions", text, covers=["heterogeneity_method"])


def figure(own: Agreement | None, same_baseline: Agreement | None, endpoint: Endpoint) -> list[Block]:
    if own is None or same_baseline is None or own.table.empty:
        return []
    own_top, same_top = (numbers.percent(one.highest_risk) for one in (own, same_baseline))
    top = own_top if own_top == same_top else f"{own_top} below the diagonal and {same_top} above it"
    caption = (
        f"Risks{endpoint.when} that each pair of studies’ models predict for the same "
        "participants. Below the diagonal, each model has its own "
        "baseline risk. Above it, all are shifted to the same mean risk, so that only their effects "
        f"differ. Each panel sets the column’s model (across) against the row’s (up), from 0% to {top}. "
        "Darker bins hold more participants, bins with none or very few are blank, the line is perfect "
        "agreement and the number is the correlation."
    )
    alt = (
        "A matrix of density plots comparing the risks predicted by each pair of studies, with their "
        "correlations."
    )
    return [
        Text(f"{ref('fig', 'predictions')} compares the studies’ own models pair by pair."),
        Figure("predictions", caption, _draw(own, same_baseline), alt),
        Export("predictions", own.table),
        Export("predictions_same_baseline", same_baseline.table),
    ]


def answer(own: Agreement | None, same_baseline: Agreement | None) -> Answer:
    if own is None or same_baseline is None:
        return Answer(
            "Fewer than two studies have enough events and predictors for their own models to be compared."
        )

    def points(result: Agreement, statistic: str = "median") -> str:
        return numbers.number(100 * result.summary.loc[statistic, "mean_difference"], 1)

    correlation, several = own.summary["correlation"], own.n_compared > 2
    median = f"correlation of {numbers.number(correlation['median'])}"
    if several:
        median = f"median {median} (range {numbers.interval(correlation['min'], correlation['max'])})"
    text = sentences(
        f"For the same participant, two studies’ models typically differed by {points(own)} percentage "
        f"points of risk, and by {points(same_baseline)} once they had the same baseline risk.",
        correlation.notna().any() and f"Their predictions had a {median}.",
        own.n_compared < own.n_studies
        and f"This compares {own.n_compared} of the {numbers.count(own.n_studies)} studies.",
    )
    detail = (
        "These are medians, over pairs of studies, of the mean absolute difference. The models of "
        f"{numbers.listed(map(numbers.study_name, own.furthest))} were furthest apart, at "
        f"{points(own, 'max')} points."
    )
    noise = "Some of each difference is sampling error, the more so for small studies."
    return Answer(text, sentences(several and detail, noise), covers=["heterogeneity_results"])


def _draw(own: Agreement, same_baseline: Agreement) -> matplotlib.figure.Figure:
    """One image on one pair of axes, which is many times faster than a panel for each pair."""
    k, step = len(own.studies), BINS + GAP
    drawing, axes = _labelled_matrix(own.studies, step)
    image, frames = np.full((k * step, k * step), np.nan), []
    for agreement, is_below in ((own, True), (same_baseline, False)):
        pairs = zip(combinations(range(k), 2), agreement.counts, agreement.table["correlation"], strict=True)
        for (first, second), counts, correlation in pairs:
            column, row, bins = (first, second, counts.T) if is_below else (second, first, counts)
            left, bottom = column * step, (k - 1 - row) * step
            image[bottom : bottom + BINS, left : left + BINS] = np.log(np.where(bins > 0, bins, np.nan))
            frames.append(SQUARE + np.array([left, bottom]))
            _write_in_corner(axes, numbers.number(correlation), left, bottom, bins, 5.5 if k > 10 else 7)
    axes.imshow(image, GREYS, origin="lower", extent=(0, k * step, 0, k * step), interpolation="none")
    diagonals = [frame[[0, 2, 5]] for frame in frames]
    axes.plot(*np.vstack(frames).T, color="#BBBBBB", linewidth=0.4, clip_on=False)
    axes.plot(*np.vstack(diagonals).T, color=style.ACCENT, linewidth=0.4)
    return drawing


def _write_in_corner(axes: Axes, text: str, left: int, bottom: int, bins: np.ndarray, size: float) -> None:
    """In whichever corner off the diagonal is emptier."""
    half, inset = BINS // 2, BINS / 25
    if np.count_nonzero(bins[half:, :half]) <= np.count_nonzero(bins[:half, half:]):
        axes.text(left + inset, bottom + BINS - inset, text, va="top", fontsize=size, color=style.PRIMARY)
    else:
        axes.text(left + BINS - inset, bottom + inset, text, ha="right", fontsize=size, color=style.PRIMARY)


def _labelled_matrix(studies: Sequence[str], step: int) -> tuple[matplotlib.figure.Figure, Axes]:
    labels, k = style.shortened_apart(studies, 16), len(studies)
    label_length = 1.1 * style.CHARACTER_WIDTH * max(map(len, labels))
    left = 0.15 + label_length
    side = min(style.WIDTH - left - 0.05, 1.1 * k, 2.4 + 0.3 * k)
    upright = label_length > side / k
    below = left if upright else 0.25
    width, height = left + side + 0.05, below + side + 0.05
    drawing = style.new_figure(height, width)
    axes = drawing.add_axes((left / width, below / height, side / width, side / height))
    axes.set_axis_off()
    for at, label in enumerate(labels):
        axes.text(-GAP, (k - 1 - at) * step + BINS / 2, label, ha="right", va="center", fontsize=7)
        axes.text(
            at * step + BINS / 2,
            -GAP,
            label,
            ha="center",
            va="top",
            rotation=90 if upright else 0,
            fontsize=7,
        )
    return drawing, axes
