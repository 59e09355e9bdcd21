"""Leave-one-out results and funnel plots. `name` starts the name of every block."""

import math
from collections.abc import Sequence
from dataclasses import asdict

import matplotlib.figure
import pandas as pd
from matplotlib.axes import Axes

from ipdma.analysis.estimates import Funnel, Influence
from ipdma.report import numbers as fmt
from ipdma.report.blocks import Block, Export, Figure, Method, Table, cite
from ipdma.report.moderators import count_cell, count_header
from ipdma.report.paging import paged_figures
from ipdma.report.scaled_axis import label_naturally
from ipdma.report.style import INK, PRIMARY, Margins, panel_grid, wrapped
from ipdma.report.tables import sentences
from ipdma.stats.meta_tests import MIN_FOR_ASYMMETRY
from ipdma.stats.scales import z_quantile

PANELS_PER_FIGURE = 12
FEWEST_POINTS = 3
CONTOURS = {0.99: "#EDEDED", 0.95: "#D6D6D6", 0.90: "white"}
SMALL_STUDIES = ("small_study_effects",)


def leave_one_out_table(results: Sequence[Influence], name: str) -> list[Block]:
    """The most influential studies on the page, and all of them in a file."""
    found = [result for result in results if result.table["change"].notna().any()]
    if not found:
        return []
    unit, units = found[0].of.unit, found[0].of.units
    most, level = 3 if len(found) <= 4 else 1, fmt.level_label(found[0].level)
    tops, rows = [result.table.dropna(subset="change").head(most) for result in found], []
    for result, top in zip(found, tops, strict=True):
        rows.append([result.of.title, "", "", ""])
        for label, row in [("None", result.overall), *zip(top["study"], top.itertuples(), strict=True)]:
            pooled = fmt.with_interval(row.estimate, row.lower, row.upper, 3)
            if math.isnan(row.estimate):
                about = fmt.number(result.overall.estimate + getattr(row, "change", 0))
                rows.append([label, f"About {about}", fmt.WITHHELD, fmt.WITHHELD])
                continue
            rows.append([label, pooled, fmt.number(row.tau), fmt.interval(row.pi_lower, row.pi_upper)])
    shown = pd.DataFrame(
        rows,
        columns=[
            f"{unit.capitalize()} left out",
            f"Pooled ({level} CI)",
            "τ",
            f"{level} prediction interval",
        ],
    )
    which = f"three {units} that move" if most == 3 else f"{unit} that moves"
    caption = f"Pooled performance without the {which} it most."
    note = f"τ is on the pooling scale. The file {name}_leave_one_out.csv has a row for every {unit}."
    return [
        Table(f"{name}_most_influential", caption, pd.concat(tops, ignore_index=True), shown, note),
        Export(f"{name}_leave_one_out", pd.concat([result.table for result in found], ignore_index=True)),
    ]


def leave_one_out_sentence(results: Sequence[Influence]) -> str:
    found = [result for result in results if result.table["change"].notna().any()]
    if not found:
        return ""
    parts = []
    for measure in dict.fromkeys(result.of.measure for result in found):
        changes = [(r.table["change"].abs().max(), r.of.label) for r in found if r.of.measure == measure]
        change, label = max(changes)
        parts.append(f"the pooled {label} by at most {fmt.number(math.ceil(round(100 * change, 9)) / 100)}")
    where = ", in any of the analyses," if len({result.of.model for result in found}) > 1 else ""
    return f"Leaving out one {found[0].of.unit}{where} moves {fmt.listed(parts)}."


def _nouns(funnels: Sequence[Funnel]) -> tuple[str, str]:
    return (funnels[0].of.unit, funnels[0].of.units) if funnels else ("study", "studies")


def methods(funnels: Sequence[Funnel]) -> Method:
    unit, units = _nouns(funnels)
    text = (
        f"Each pooled estimate was computed again without each {unit} in turn. Funnel plots show estimates "
        f"against their standard errors, with contours {cite('peters2008')}. Asymmetry was tested only with "
        f"{MIN_FOR_ASYMMETRY} or more {units} {cite('sterne2011')}"
    )
    kinds = {result.test.by_size for result in funnels if result.test}
    text += ", by random-effects meta-regression." if kinds else "."
    if kinds and unit == "paper":
        text += " Where papers gave several results, it had three levels and cluster-robust errors."
    if True in kinds:
        text += (
            " The standard error of a performance measure depends on the estimate, which by itself makes a "
            "funnel asymmetric. The test therefore replaced it with one that depends only on the study’s "
            "size. Size was "
        )
        if {result.of.measure for result in funnels} & {"oe", "citl"}:
            text += (
                "the number of participants for overall calibration, and events × non-events / participants "
                "for the other measures."
            )
        else:
            text += "events × non-events / participants."
    if False in kinds:
        text += f" Where sizes were mostly unknown, the regressor was the standard error {cite('egger1997')}."
    return Method("Influential and small studies", text, covers=SMALL_STUDIES)


def funnel_plots(results: Sequence[Funnel], name: str) -> list[Figure]:
    found = [result for result in results if len(result.points) >= FEWEST_POINTS]
    caption = (
        "Contour-enhanced funnel plots, on the pooling scale. The line is the pooled estimate. The contours "
        "surround perfect calibration or, for the c statistic, the pooled estimate. A study differs from "
        "that value with p from 0.10 to 0.05 in the darker band, and from 0.05 to 0.01 in the lighter one."
    )
    if any(result.of.papers is not None for result in found):
        caption += " Each point is a validation, so those from one paper can cluster or coincide."
    if any(len(result.points) < result.n_studies for result in found):
        caption += " Studies with a small count are not drawn, but count in the line and the test."
    alt = "Funnel plots of each study’s estimate against its standard error."
    return paged_figures(
        f"{name}_funnel", caption, alt, found, PANELS_PER_FIGURE, _draw_funnels, SMALL_STUDIES
    )


def _draw_funnels(results: Sequence[Funnel]) -> matplotlib.figure.Figure:
    columns = 2 if len(results) in (1, 2, 4) else 3
    margins = Margins(top=0.35, bottom=0.3, across=0.6, down=0.62)
    figure, panels = panel_grid(len(results), columns, 4.2 / columns, margins)
    for result, axes in zip(results, panels, strict=True):
        _draw_funnel(axes, result)
        axes.set_title(wrapped(result.of.title, 5.2 / columns))
    return figure


def _draw_funnel(axes: Axes, result: Funnel) -> None:
    points, scale = result.points, result.of.scale
    centre = result.centre if result.of.ideal is None else scale.link(result.of.ideal)
    deepest = 1.08 * points["se"].max()
    for level, colour in CONTOURS.items():
        reach = z_quantile(level) * deepest
        axes.fill([centre, centre - reach, centre + reach], [0, deepest, deepest], color=colour, linewidth=0)
    axes.axvline(result.centre, color=INK, linewidth=0.6)
    size = 14 if len(points) < 60 else 6
    axes.scatter(points["value"], points["se"], size, PRIMARY, alpha=0.7, linewidths=0, zorder=3)
    reach = 1.06 * max(2.6 * deepest, (points["value"] - centre).abs().max())
    axes.set(xlim=(centre - reach, centre + reach), ylim=(deepest, 0), ylabel="Standard error")
    label_naturally(axes.xaxis, scale)


def asymmetry_table(results: Sequence[Funnel], name: str, level: float = 0.95) -> Table | None:
    tests = [(result.of, result.test, result.n_tested_units) for result in results if result.test]
    if not tests:
        return None
    rows = [
        [
            of.title,
            count_cell(of, test.n_studies, n_units),
            "Size" if test.by_size else "Standard error",
            fmt.with_interval(test.slope, test.lower, test.upper),
            fmt.p_value(test.p_value),
        ]
        for of, test, n_units in tests
    ]
    untested = fmt.listed(result.of.title for result in results if not result.test)
    note = sentences(
        "A positive slope means that smaller studies have higher values.",
        any(one.test and one.test.n_studies < one.n_studies for one in results)
        and "Studies of unknown size are left out.",
        untested and f"Too few {results[0].of.units}, or all of one size: {untested}.",
    )
    data = pd.DataFrame([{"model": of.model, "measure": of.measure, **asdict(test)} for of, test, _ in tests])
    if results[0].of.papers is not None:
        data["papers"] = [n_units for *_, n_units in tests]
    header = [
        "Measure",
        count_header(results[0].of),
        "Regressor",
        f"Slope ({fmt.level_label(level)} CI)",
        "p",
    ]
    caption, shown = "Tests of funnel-plot asymmetry.", pd.DataFrame(rows, columns=header)
    return Table(f"{name}_asymmetry", caption, data, shown, note, covers=SMALL_STUDIES)


def asymmetry_sentence(results: Sequence[Funnel]) -> str:
    tests = [(result.of, result.test) for result in results if result.test]
    if not tests:
        needed = f"{MIN_FOR_ASYMMETRY} {_nouns(results)[1]}"
        return f"Funnel-plot asymmetry was not tested: that needs {needed} of different sizes."
    of, test = min(tests, key=lambda pair: pair[1].p_value)
    subject = f"the {of.label}{f' for {of.model}' if of.model else ''}"
    if len(tests) == 1:
        return f"The test of funnel-plot asymmetry in {subject} gives {fmt.p_clause(test.p_value)}."
    return (
        f"Of {len(tests)} tests of funnel-plot asymmetry, the smallest p-value is that of {subject} "
        f"({fmt.p_clause(test.p_value)})."
    )
