"""Subgroups and meta-regression on study characteristics. `name` starts the name of every block."""

from collections.abc import Sequence

import matplotlib.figure
import numpy as np
import pandas as pd

from ipdma.analysis.estimates import Estimates
from ipdma.analysis.moderators import Moderator, Subgroups, Trend
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE, SHOWN
from ipdma.report import numbers as fmt
from ipdma.report.blocks import Answer, Block, Export, Method, Table, cite
from ipdma.report.paging import paged_figures
from ipdma.report.scaled_axis import label_naturally
from ipdma.report.style import ACCENT, PRIMARY, Margins, panel_grid, shortened, wrapped
from ipdma.report.tables import sentences, under_subheadings

PANELS_PER_FIGURE = 12
COVERS = ("subgroup_results",)


def methods(results: Sequence[Moderator]) -> Method:
    characteristics = fmt.listed(dict.fromkeys(f"“{result.characteristic}”" for result in results), 12)
    in_papers = any(result.of.papers is not None for result in results)
    if in_papers:
        inference = (
            "Where a paper gave several validations, it had the same three levels as the pooling. A paper’s "
            "rows may repeat one comparison, so no interval was narrower, and no p-value smaller, than the "
            f"cluster-robust one with Satterthwaite’s degrees of freedom {cite('bell2002')}. There was no "
            "correction for multiple testing. A regression needed two papers more than it had coefficients."
        )
        variances, rows = "variances", "Validations"
    else:
        inference = (
            "Intervals are the wider, and p-values the larger, of the Hartung–Knapp and Wald versions, with "
            "no correction for multiple testing. A regression needed two studies more than it had "
            "coefficients."
        )
        variances, rows = "between-study variance", "Studies"
    text = sentences(
        "Each measure of performance was regressed, on its pooling scale, on one study characteristic at a "
        f"time ({characteristics}), by random-effects meta-regression with restricted maximum likelihood.",
        inference,
        any(isinstance(result, Subgroups) for result in results)
        and f"Each category was also pooled alone, with its own {variances}.",
        any(result.n_lacking for result in results)
        and f"{rows} that lack a characteristic were left out of its analysis.",
    )
    return Method("Performance and study characteristics", text, covers=["subgroup_method"])


def count_header(of: Estimates) -> str:
    """The heading of a column of `count_cell`."""
    return "Studies" if of.papers is None else "Validations (papers)"


def count_cell(of: Estimates, n_studies: int, n_papers: int) -> str:
    """ "23" or, where some studies share a paper, "100 (27)"."""
    return fmt.count(n_studies) + ("" if of.papers is None else f" ({fmt.count(n_papers)})")


def tau_meaning(of: Estimates) -> str:
    """What τ is, as it reads within a sentence."""
    if of.papers is None:
        return "the between-study standard deviation"
    return "the total standard deviation (between and within papers)"


def subgroup_table(results: Sequence[Moderator], name: str) -> Table | None:
    found = [result for result in results if isinstance(result, Subgroups) and len(result.table)]
    if not found:
        return None
    of, level, rows = found[0].of, fmt.level_label(found[0].level), []
    for result in found:
        lacking = f"; not known for {result.n_lacking}" if result.n_lacking else ""
        test = f"difference: {fmt.p_clause(result.p_value)}" if result.fit else "difference not tested"
        rows.append([f"{result.of.title} by {result.characteristic} ({test}{lacking})", "", "", "", ""])
        for row in result.table.itertuples():
            cells = [
                fmt.with_interval(row.estimate, row.lower, row.upper),
                fmt.number(row.tau),
                fmt.interval(row.pi_lower, row.pi_upper),
            ]
            count = count_cell(of, row.studies, getattr(row, "papers", 0))
            rows.append([row.group, count, *([fmt.WITHHELD] * 3 if row.status == HIDDEN else cells)])
    data = pd.concat([result.table.assign(p_value=result.p_value) for result in found], ignore_index=True)
    note = f"τ is {tau_meaning(of)} on the pooling scale. A prediction interval needs three {of.units}."
    if of.papers is not None:
        note += (
            " A paper can be in several subgroups. The test then compares them within that paper, so it need "
            "not follow the values pooled apart."
        )
    header = ["Subgroup", count_header(of), f"Pooled ({level} CI)", "τ", f"{level} prediction interval"]
    shown = pd.DataFrame(rows, columns=header)
    return Table(
        f"{name}_subgroups", "Performance in subgroups of studies.", data, shown, note, covers=COVERS
    )


def regression_table(results: Sequence[Moderator], name: str) -> Table | None:
    found = [result for result in results if isinstance(result, Trend)]
    if not found:
        return None
    table, level = pd.DataFrame(map(_trend_record, found)), fmt.level_label(found[0].level)
    slopes = map(fmt.with_interval, table["slope_per_sd"], table["lower"], table["upper"])
    lines = pd.DataFrame(
        {
            "Characteristic": table["characteristic"],
            count_header(found[0].of): [count_cell(one.of, one.n_studies, one.n_units) for one in found],
            "Mean (SD)": list(map(_mean_and_sd, found)),
            f"Slope per SD ({level} CI)": list(slopes),
            "p": table["p_value"].map(fmt.p_value),
            "From −1 to +1 SD": list(map(_change, table["one_sd_below"], table["one_sd_above"])),
            "τ, before to after": list(map(_change, table["tau_before"], table["tau"])),
        }
    )
    parts = dict(iter(lines.groupby(np.array([result.of.title for result in found]), sort=False)))
    of = f" of the {found[0].of.label}" if len(parts) == 1 else ""
    note = sentences(
        f"Slopes and τ, {tau_meaning(found[0].of)}, are on the pooling scale. The last column but "
        "one gives the fitted measure one SD below and above the mean.",
        table["tau"].isna().any() and f"A dash means too few {found[0].of.units}, or no variation.",
    )
    caption = f"Meta-regression{of} on continuous study characteristics."
    return Table(f"{name}_meta_regression", caption, table, under_subheadings(parts), note, covers=COVERS)


def _trend_record(result: Trend) -> dict[str, object]:
    slope, lower, upper = result.slope()
    below, above = result.at(result.mean + result.sd * np.array([-1, 1]))[0]
    return _names(result) | {
        "studies": result.n_studies,
        **({} if result.of.papers is None else {"papers": result.n_units}),
        "lacking": result.n_lacking,
        "mean": result.mean,
        "sd": result.sd,
        "slope_per_sd": slope,
        "lower": lower,
        "upper": upper,
        "slope_per_unit": slope / result.sd,
        "p_value": result.p_value,
        "tau_before": result.tau_before,
        "tau": result.fit.tau if result.fit else np.nan,
        "explained": result.explained,
        "one_sd_below": below,
        "one_sd_above": above,
        "status": SHOWN if result.fit else NOT_ESTIMABLE,
    }


def _names(result: Moderator) -> dict[str, str]:
    return {"model": result.of.model, "measure": result.of.measure, "characteristic": result.characteristic}


def bubble_plots(results: Sequence[Moderator], name: str) -> list[Block]:
    found = [result for result in results if isinstance(result, Trend) and result.fit and len(result.points)]
    if not found:
        return []
    circle = "study" if found[0].of.papers is None else "validation"
    caption = (
        f"Performance, on its pooling scale, against study characteristics. Each circle is a {circle}, with "
        "an area that grows with its weight. The line is the meta-regression, with its "
        f"{fmt.level_label(found[0].level)} confidence band."
    )
    if any(len(result.points) < result.n_studies for result in found):
        caption += " Studies with a small count are not drawn, but count in the line."
    alt = f"Bubble plots of performance against {fmt.listed(dict.fromkeys(r.characteristic for r in found))}."
    points = pd.concat([result.points.assign(**_names(result)) for result in found], ignore_index=True)
    figures = paged_figures(f"{name}_bubbles", caption, alt, found, PANELS_PER_FIGURE, _draw_bubbles, COVERS)
    return [*figures, Export(f"{name}_bubbles", points)]


def _draw_bubbles(results: Sequence[Trend]) -> matplotlib.figure.Figure:
    columns = 2 if len(results) in (1, 2, 4) else 3
    figure, panels = panel_grid(len(results), columns, 1.6, Margins(top=0.35, across=0.45, down=0.8))
    for result, axes in zip(results, panels, strict=True):
        points, link = result.points, result.of.scale.link
        grid = np.linspace(points["x"].min(), points["x"].max(), 40)
        line, lower, upper = map(link, result.at(grid))
        axes.fill_between(grid, lower, upper, color=ACCENT, alpha=0.15, linewidth=0)
        area = 3 + points["weight"] / points["weight"].max() * min(70, 2000 / len(points))
        axes.scatter(points["x"], link(points["estimate"]), area, PRIMARY, alpha=0.5, linewidths=0)
        axes.plot(grid, line, color=ACCENT)
        label_naturally(axes.yaxis, result.of.scale)
        axes.set_title(wrapped(result.of.title, 5.4 / columns))
        axes.set_xlabel(shortened(result.characteristic, 90 // columns))
    return figure


def answer(results: Sequence[Moderator]) -> Answer:
    fitted = [result for result in results if result.fit]
    if not fitted:
        units = results[0].of.units if results else "studies"
        return Answer(
            f"There were too few {units}, or too little variation, to relate performance to any "
            "characteristic."
        )
    clearest = min(fitted, key=lambda result: result.p_value)
    of = clearest.of
    if isinstance(clearest, Trend):
        x = clearest.mean + clearest.sd * np.array([-1, 1])
        pairs = zip(clearest.at(x)[0], x, strict=True)
        parts = [f"{fmt.number(y)} at {plain_number(at, _digits(clearest.sd))}" for y, at in pairs]
    else:
        assert isinstance(clearest, Subgroups)
        known = clearest.table.dropna(subset="estimate").sort_values("estimate")
        parts = [f"{fmt.number(row.estimate)} for “{row.group}”" for row in known.itertuples()]
        parts = parts[:1] + parts[-1:]
    share = f" This accounts for {fmt.percent(clearest.explained)} of the between-study variance."
    return Answer(
        f"Of {fmt.counted(len(fitted), 'association')} examined, the one with the smallest p-value is "
        f"between “{clearest.characteristic}” and the {of.label}{f' for {of.model}' if of.model else ''} "
        f"({fmt.p_clause(clearest.p_value)}): the {of.label} is {fmt.listed(dict.fromkeys(parts))}."
        + (share if np.isfinite(clearest.explained) else ""),
        "These are associations between studies, one characteristic at a time. They can be confounded by "
        "other differences, need not hold between participants, and the smallest of several p-values "
        "overstates the evidence.",
        covers=COVERS,
    )


def plain_number(value: float, digits: int) -> str:
    """Without a separator in four digits, since a characteristic is often a year."""
    return fmt.number(value, digits).replace(",", "" if abs(value) < 10_000 else ",")


def _mean_and_sd(result: Trend) -> str:
    mean, sd = (plain_number(value, _digits(result.sd)) for value in (result.mean, result.sd))
    return f"{mean} ({sd})" if np.isfinite(result.sd) else fmt.NOT_AVAILABLE


def _digits(sd: float) -> int:
    return int(max(0, 1 - np.floor(np.log10(sd)))) if sd > 0 else 2


def _change(before: float, after: float) -> str:
    return f"{fmt.number(before)} to {fmt.number(after)}" if np.isfinite(after) else fmt.NOT_AVAILABLE
