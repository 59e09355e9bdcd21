"""The tables of participants' characteristics."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.characteristics import Characteristics
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE
from ipdma.data.variable import Variable
from ipdma.report import numbers
from ipdma.report.blocks import Block, Table, Text, ref
from ipdma.report.flow_diagram import bounded
from ipdma.report.studies import largest_note, printed_studies
from ipdma.report.tables import is_better_turned, sentences, turned, with_unit

MOST_STUDIES_ACROSS = 8


def characteristics_tables(result: Characteristics) -> list[Block]:
    if result.table.empty:
        return []
    several = len(result.roster.studies) > 1
    text = f"{ref('tbl', 'characteristics')} describes the participants"
    text += f" together, and {ref('tbl', 'characteristics_by_study')} study by study." if several else "."
    return [Text(text), _overall(result), *([_by_study(result)] if several else [])]


def _overall(result: Characteristics) -> Table:
    recording = (
        result.by_study[result.by_study["status"] != NOT_ESTIMABLE].groupby("variable")["study"].nunique()
    )
    digits, rows = _digits(result), []
    for name, own in result.table.groupby("variable", sort=False):
        variable, studies = result.variables[str(name)], numbers.count(recording.get(name, 0))
        values = [_cell(row, digits, with_count=True) for row in own.itertuples()]
        if variable.kind == "continuous":
            rows.append((f"{_heading(variable)}, mean (SD)", values[0], studies))
        elif variable.kind == "binary":
            rows.append((f"{_heading(variable)}, n (%)", values[0], studies))
        else:
            rows.append((f"{variable.label}, n (%)", "", studies))
            rows += [(f"  {level}", value, "") for level, value in zip(own["level"], values, strict=True)]
    shown = pd.DataFrame(rows, columns=["Characteristic", "All participants", "Studies recording it"])
    if (recording.reindex(list(result.variables)) == len(result.roster.studies)).all():
        shown = shown.iloc[:, :2]
    caption = "Characteristics of the analysed participants, before any imputation."
    note = _note(result, result.table)
    return Table("characteristics", caption, result.table, shown, note, covers=("characteristics",))


def _by_study(result: Characteristics) -> Table:
    roster, digits, printed = result.roster, _digits(result), printed_studies(result.roster)
    table = result.by_study[np.repeat(printed, len(result.table))]
    cells = np.array([_cell(row, digits, with_count=False) for row in table.itertuples()], object)
    headings = []
    for row in result.table.itertuples():
        variable = result.variables[row.variable]
        below = {"continuous": "Mean (SD)", "binary": "%"}.get(variable.kind, f"{row.level}, %")
        headings.append((_heading(variable), below))
    sizes = np.where(roster.withheld, numbers.WITHHELD, [*map(numbers.count, roster.n)])
    body = np.column_stack(
        [np.array(roster.studies, object)[printed], sizes[printed], cells.reshape(printed.sum(), -1)]
    )
    shown = pd.DataFrame(body, columns=pd.MultiIndex.from_tuples([("", "Study"), ("", "n"), *headings]))
    if is_better_turned(shown) and len(shown) <= MOST_STUDIES_ACROSS:
        labels = [_in_one_line(heading, below) for heading, below in headings]
        shown = turned(shown.set_axis(["Study", "Participants", *labels], axis=1), "Characteristic")
    name, caption = "characteristics_by_study", "Characteristics of each study’s participants."
    note = sentences(_note(result, table), largest_note(roster, name))
    return Table(name, caption, result.by_study, shown, note, covers=("characteristics",))


def _in_one_line(heading: str, below: str) -> str:
    return {"Mean (SD)": f"{heading}, mean (SD)", "%": f"{heading}, %"}.get(below, f"{heading}: {below}")


def _heading(variable: Variable) -> str:
    if variable.kind == "continuous":
        return with_unit(variable)
    return variable.indicator_label if variable.kind == "binary" else variable.label


def _digits(result: Characteristics) -> dict[str, int]:
    """Enough decimals for three figures of the overall standard deviation."""
    spreads = zip(result.table["variable"], result.table["sd"], strict=True)
    return {name: min(max(2 - math.floor(math.log10(sd)), 0), 8) for name, sd in spreads if 0 < sd < math.inf}


def _cell(row: Any, digits: dict[str, int], *, with_count: bool) -> str:
    if row.status == NOT_ESTIMABLE:
        return numbers.NOT_AVAILABLE
    if math.isnan(row.percent if row.level else row.mean):
        return numbers.WITHHELD
    if not row.level:
        written = numbers.with_se(row.mean, row.sd, digits.get(row.variable, 1))
        written = (
            written.replace(numbers.NOT_AVAILABLE, numbers.WITHHELD) if row.status == HIDDEN else written
        )
        return written.replace(" ", "\xa0")
    if with_count:
        count = (
            bounded((row.count_lower, row.count_upper)) if pd.isna(row.count) else numbers.count(row.count)
        )
        return f"{count} ({numbers.number(row.percent, 1)})"
    return "<1" if 0 < row.percent < 0.5 else numbers.number(row.percent, 0)


def _note(result: Characteristics, table: pd.DataFrame) -> str:
    return sentences(
        table["sd"].notna().any() and "SD, standard deviation.",
        result.has_gaps and "Percentages are of the participants with a value.",
        ((table["status"] == HIDDEN) & table["percent"].notna()).any()
        and "A count that would give a small one back is known only as a range, and its percentage is "
        "approximate.",
        (table["status"] == NOT_ESTIMABLE).any() and f"{numbers.NOT_AVAILABLE} Not recorded.",
    )
