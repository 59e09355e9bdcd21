"""One page for each contributing study: its queries, and how it compares with the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.calibration import CalibrationCurves
from ipdma.analysis.characteristics import Characteristics
from ipdma.analysis.effects import PooledCoefficients, StudyFits
from ipdma.analysis.performance import Validated
from ipdma.analysis.studies import Changes, Studies
from ipdma.data.roster import HIDDEN, SHOWN
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Bullets, Figure, Heading, Table, Text, ref
from ipdma.report.performance import calibration_plots
from ipdma.report.tables import cells, sentences, under_subheadings, with_unit
from ipdma.stats.performance import MEASURES

# What fits on a page with the figure.
MOST_ROWS = {"Case mix": 14, "Coefficients": 9}
MOST_QUERIES = 4
COLUMNS = ["study", "section", "item", "own", "rest", "distance"]


def sheets(
    studies: Studies,
    changes: Changes,
    characteristics: Characteristics,
    effects: Sequence[Any] | None,
    validation: list[Validated],
    curves: CalibrationCurves | None,
) -> list[Block]:
    parts = [_case_mix(characteristics)]
    if effects:
        parts.append(_effects(*effects))
    parts += map(_performance, validation)
    comparisons = dict(list(pd.concat(parts).groupby("study", sort=False)))
    blocks: list[Block] = []
    index = []
    for position, row in enumerate(studies.table.itertuples(), start=1):
        name, own = f"sheet_{position}", comparisons.get(row.study)
        blocks += [Heading(row.study, new_page=True), *_opening(row, changes)]
        index.append((row.study, (changes.queries["study"] == row.study).sum(), name))
        if own is not None:
            blocks.append(_table(name, row.study, own))
        if curves and row.study in curves.studies:
            blocks += _calibration(name, row.study, curves, validation[0].name, studies)
    return [*_index(studies, index, comparisons), answer(studies, changes), *blocks]


def _index(
    studies: Studies, entries: list[tuple[str, int, str]], comparisons: Mapping[Any, pd.DataFrame]
) -> list[Block]:
    _, queries, names = zip(*entries, strict=True)
    data = studies.table[["study"]].assign(queries=queries, table=names, status=SHOWN)
    tables = [ref("tbl", name) if study in comparisons else "" for study, _, name in entries]
    shown = pd.DataFrame({"Study": data["study"], "Comparison": tables, "Data queries": data["queries"]})
    return [
        Text(f"{ref('tbl', 'sheets')} lists the sheets."),
        Table("sheets", "The studies’ sheets.", data, shown),
    ]


def _calibration(
    name: str, study: str, curves: CalibrationCurves, model: str, studies: Studies
) -> list[Figure]:
    own = replace(curves, table=curves.table[curves.table["study"] == study])
    caption = (
        f"{model}: observed against predicted risk{studies.endpoint.when} in this study, as a curve "
        "with its confidence band and as risk groups."
    )
    figures = calibration_plots(own, name, caption, side=1.3)
    return [replace(figure, caption=caption, covers=()) for figure in figures]


def answer(studies: Studies, changes: Changes) -> Answer:
    queried = set(changes.queries["study"]) & set(studies.roster.studies)
    queries = f"data queries for {numbers.counted(len(queried), 'study')}" if queried else "no data queries"
    return Answer(
        f"Each of the {len(studies.table)} studies has a sheet that sets it against the rest. There are "
        f"{queries}."
    )


def _opening(row: pd.Series, changes: Changes) -> list[Block]:
    size = "" if pd.isna(row.n) else f"This study contributed {numbers.counted(row.n, 'participant')}"
    size += "" if row.status == HIDDEN else f" and {numbers.counted(row.events, 'event')}"
    queries = [
        f"{query.column}: {query.query}" if query.column else query.query
        for query in changes.queries[changes.queries["study"] == row.study].itertuples()
    ]
    if len(queries) > MOST_QUERIES:
        queries[MOST_QUERIES - 1 :] = [
            f"{len(queries) - MOST_QUERIES + 1} more are in the table of data queries."
        ]
    raised = {0: "no query.", 1: "this query:"}.get(len(queries), "these queries:")
    text = sentences(
        size and f"{size}.",
        row.status == HIDDEN
        and "Some results are hidden to protect small counts, but count in what is pooled.",
        f"Its data raised {raised}",
    )
    return [Text(text), *([Bullets(queries)] if queries else [])]


def _table(name: str, study: str, rows: pd.DataFrame) -> Table:
    kept = {}
    for section, part in rows.groupby("section", sort=False):
        rank = part["distance"].fillna(0).rank(method="first", ascending=False)
        kept[section] = part[rank <= MOST_ROWS.get(str(section), len(part))]
    data = pd.concat(kept.values())[["section", "item", "own", "rest"]]
    shown = under_subheadings({section: part[["item", "own", "rest"]] for section, part in kept.items()})
    shown = shown.set_axis(["", "This study", "The rest"], axis=1)
    note = sentences(
        "For case mix, the rest are the median and range of the other studies that show a value. Below that, "
        "this study’s estimate (standard error or confidence interval) stands beside the pooled value "
        "(prediction interval), to which it may itself contribute.",
        (data["item"] == MEASURES["oe"].label).any() and "O:E, observed to expected events.",
        len(data) < len(rows) and "For lack of space, only the rows that differ most are shown.",
        (shown["This study"] == numbers.WITHHELD).any() and f"{numbers.WITHHELD} Hidden.",
    )
    return Table(name, f"Comparison of {numbers.study_name(study)} with the rest.", data, shown, note)


def _case_mix(characteristics: Characteristics) -> pd.DataFrame:
    parts = []
    for (name, level), rows in characteristics.by_study.groupby(["variable", "level"], sort=False):
        variable = characteristics.variables[name]
        values = rows["percent" if level else "mean"].to_numpy(float)
        label = variable.indicator_label if variable.kind == "binary" else f"{variable.label}: {level}"
        item = f"{label}, %" if level else f"{with_unit(variable)}, mean"
        digits = 0 if level else max(numbers.digits_for(rows["sd"]) - 1, 1)
        for at, row in enumerate(rows.itertuples()):
            own = numbers.number(values[at], digits)
            if row.status == HIDDEN and np.isnan(values[at]):
                own = numbers.WITHHELD
            others = pd.Series(np.delete(values, at)).dropna()
            low, middle, high = others.min(), others.median(), others.max()
            rest = (
                numbers.with_interval(middle, low, high, digits)
                if len(others) > 1
                else numbers.number(middle, digits)
            )
            distance = abs(values[at] - middle) / (high - low or 1)
            parts.append((row.study, "Case mix", item, own, rest, distance))
    return pd.DataFrame(parts, columns=COLUMNS)


def _effects(fits: StudyFits, pooled: PooledCoefficients) -> pd.DataFrame:
    summary = pooled.by_effect.assign(
        item=fits.effects.labels, digits=[numbers.digits_for([se]) for se in pooled.by_effect["se"]]
    )
    rows = fits.by_effect.merge(summary.drop(columns="status"), on="term", suffixes=("", "_pooled"))
    return rows.assign(
        section="Coefficients",
        own=cells(rows, lambda row: numbers.with_se(row.estimate, row.se, row.digits)),
        rest=[
            numbers.with_interval(r.estimate_pooled, r.pi_lower, r.pi_upper, r.digits)
            for r in rows.itertuples()
        ],
        distance=(rows["estimate"] - rows["estimate_pooled"]).abs() / rows["se"],
    )[COLUMNS]


def _performance(validated: Validated) -> pd.DataFrame:
    performance = validated.performance
    group_of = {
        study: group
        for group, members in performance.groups.items()
        for study in np.array(performance.roster.studies)[members]
    }
    rows = performance.by_study.assign(group=performance.by_study["study"].map(group_of))
    rows = rows.merge(
        performance.table.drop(columns="status"), on=["group", "measure"], suffixes=("", "_pooled")
    )
    digits = {name: measure.digits for name, measure in MEASURES.items()}
    return rows.assign(
        section=validated.name,
        item=[MEASURES[measure].label for measure in rows["measure"]],
        own=cells(
            rows, lambda row: numbers.with_interval(row.estimate, row.lower, row.upper, digits[row.measure])
        ),
        rest=[
            numbers.with_interval(r.estimate_pooled, r.pi_lower, r.pi_upper, digits[r.measure])
            for r in rows.itertuples()
        ],
        distance=0.0,
    )[COLUMNS]
