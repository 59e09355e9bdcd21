"""How likely is good performance in a new setting?"""

from collections.abc import Sequence
from itertools import product

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from ipdma.analysis.performance import Validated
from ipdma.analysis.validation.joint import CALIBRATION, FEWEST_STUDIES, JointPerformance
from ipdma.analysis.validation.performance import gives_risks, large_enough
from ipdma.params.validate import GoodPerformance
from ipdma.report import numbers, style
from ipdma.report.blocks import Answer, Block, Method, Table, cite, ref
from ipdma.report.paging import paged_figures
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences, under_subheadings
from ipdma.stats.performance import FEW_EVENTS, MEASURES
from ipdma.stats.scales import LOGIT

MODELS_PER_FIGURE = 3


def methods(result: JointPerformance) -> Method | None:
    if not result.fits:
        return None
    text = sentences(
        "The logit of c was pooled jointly with the calibration slope, and again with "
        f"calibration-in-the-large, by bivariate random-effects meta-analysis (REML) {cite('snell2016')}. "
        "The correlation of the two estimates within each study came from "
        f"{numbers.count(result.good.resamples)} bootstrap samples.",
        result.some_failed and "Samples that gave no estimate, for lack of events, were left out.",
        "All studies were given the average correlation, and variances that depend only on their numbers of "
        "events and non-events, since their own would bias the slope.",
        "The method takes each estimate to be normal, so if a study had few events, only those large "
        f"enough to expect {FEW_EVENTS} events and non-events were used. A new setting’s pair follows a "
        "bivariate t distribution, from which the probability of good performance was integrated.",
        "It has k − 2 degrees of freedom for k studies, and takes their variation as known."
        if result.classical_intervals
        else "Each margin is as wide as a prediction interval that allows for the uncertainty of τ.",
    )
    return Method(
        "Discrimination and calibration together", text, covers=["performance_heterogeneity_method"]
    )


def table(result: JointPerformance) -> Table | None:
    if not result.fits:
        return None
    level, parts = numbers.level_label(result.level), {}
    for measure, found in result.table.groupby("measure", sort=False):
        rows = list(found.itertuples())
        parts[f"Good: {_good(result.good, str(measure))}"] = pd.DataFrame(
            {
                "Model": list(found["model"]),
                "Studies": [numbers.count(row.studies) for row in rows],
                f"C statistic ({level} CI)": [numbers.with_interval(r.c, r.c_lower, r.c_upper) for r in rows],
                f"Calibration ({level} CI)": [
                    numbers.with_interval(r.estimate, r.lower, r.upper) for r in rows
                ],
                "r within": [numbers.number(row.within_correlation) for row in rows],
                "r between": [numbers.number(row.between_correlation) for row in rows],
                "Probability of good performance": [_chance(row.probability) for row in rows],
            }
        )
    note = sentences(
        "r within is the mean correlation of the two estimates in a study. r between is that of the "
        "studies’ true values; it is often estimated at ±1 from few studies, and has no value if one of "
        "them does not vary.",
        result.table["left_out"].any()
        and f"Studies too small to expect {FEW_EVENTS} events and non-events, or without an estimate, are "
        "left out. With few events in each study these pooled values are rougher than the main ones.",
        result.table["probability"].isna().any() and f"A model needs {FEWEST_STUDIES} studies.",
    )
    shown = under_subheadings(parts)
    caption = "Bivariate meta-analysis, and the probability of good performance in a new setting."
    return Table(
        "joint_performance", caption, result.table, shown, note, covers=["performance_heterogeneity"]
    )


def figures(result: JointPerformance, models: list[Validated]) -> list[Block]:
    drawn = [m for m in models if gives_risks(m) and len(_points(m, "slope")) > 1]
    caption = sentences(
        "Discrimination against calibration. Each point is a study, and the shaded box is good performance.",
        any(len(_points(model, "slope")) < len(model.performance.roster.studies) for model in drawn)
        and "The smallest studies are not drawn.",
        bool(result.fits)
        and "The diamond is the pooled pair; the inner and outer lines enclose a new setting’s true values "
        f"with probability 50% and {numbers.level_label(result.level)}, and may run off the panel.",
    )

    def draw(some: Sequence[Validated]) -> matplotlib.figure.Figure:
        figure, grid = style.panel_grid(2 * len(some), 2, 1.9, style.Margins(across=0.65, down=0.7))
        for axes, (model, measure) in zip(grid, product(some, CALIBRATION), strict=True):
            _draw(axes, result, model, measure)
        return figure

    alt = "Each study’s c statistic against its calibration slope and its calibration-in-the-large."
    covers = ["performance_heterogeneity"]
    pages = paged_figures("c_against_calibration", caption, alt, drawn, MODELS_PER_FIGURE, draw, covers)
    return signposted(pages, "show", "which studies have both a good c and good calibration")


def answer(result: JointPerformance) -> Answer:
    if not result.fits:
        return Answer(
            f"This cannot be told, since it takes {FEWEST_STUDIES} studies that test the same model, each "
            f"with at least {FEW_EVENTS} events and non-events."
        )
    known = result.table.loc[result.standing.dropna().sort_values().index]
    parts, named = [], result.table["model"].nunique() > 1
    for measure in CALIBRATION:
        rows = known[known["measure"] == measure]
        chances = [_chance(row.probability) + f" for {row.model}" * named for row in rows.itertuples()]
        if chances:
            parts.append(f"The probability of {_good(result.good, measure)} is {numbers.listed(chances, 4)}.")
    few = known["studies"].min() < 10
    detail = sentences(
        "These refer to the true performance in a new setting like those studied "
        f"({ref('tbl', 'joint_performance')}).",
        few and "With fewer than ten studies the variation between them is poorly known, so they are rough.",
    )
    return Answer(sentences(*parts), detail, covers=["performance_heterogeneity"])


def _good(good: GoodPerformance, measure: str) -> str:
    low, high = (f"{limit:g}".replace("-", "−") for limit in getattr(good, measure))
    name = "a slope" if measure == "slope" else "calibration-in-the-large"
    return f"a c of at least {good.c:g} with {name} from {low} to {high}"


def _chance(probability: float) -> str:
    if probability < 0.01:
        return "under 1%"
    return "over 99%" if probability > 0.99 else numbers.percent(probability)


def _points(model: Validated, measure: str) -> pd.DataFrame:
    roster = model.performance.roster
    wide = model.performance.by_study.pivot(index="study", columns="measure", values="estimate")
    return wide.loc[
        np.array(roster.studies)[large_enough(roster, model.performance.in_pool)], [measure, "c"]
    ].dropna()


def _draw(axes: Axes, result: JointPerformance, model: Validated, measure: str) -> None:
    (low, high), c = getattr(result.good, measure), result.good.c
    axes.add_patch(Rectangle((low, c), high - low, 1 - c, color=style.FAINT, linewidth=0))
    points = _points(model, measure).to_numpy()
    axes.plot(*points.T, "o", color=style.PRIMARY, alpha=0.8, markeredgewidth=0, markersize=4, zorder=3)
    extent = np.vstack([points, [low, c], [high, c]])
    if fit := result.fits.get((model.name, measure)):
        for level, width in ((0.5, 1.0), (result.level, 0.6)):
            logit_c, other = fit.region(level).T
            axes.plot(other, LOGIT.natural(logit_c), color=style.ACCENT, linewidth=width)
            if level == 0.5 or fit.n_studies >= 10:
                extent = np.vstack([extent, np.column_stack([other, LOGIT.natural(logit_c)])])
        axes.plot(fit.mean[1], LOGIT.natural(fit.mean[0]), "D", color=style.ACCENT, zorder=4)
    (left, bottom), (right, top) = extent.min(axis=0), extent.max(axis=0)
    across, up = 0.1 * (right - left), 0.1 * (top - bottom) + 0.005
    axes.set(xlim=(left - across, right + across), ylim=(max(bottom - up, 0), min(top + up, 1)))
    axes.set(xlabel=MEASURES[measure].label, ylabel="C statistic", title=style.wrapped(model.name, 2.5, 1))
