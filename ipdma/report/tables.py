"""From tidy tables to the cells that a page prints."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from ipdma.data.cells import NO, YES
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE
from ipdma.data.variable import Variable
from ipdma.report import numbers

MOST_COLUMNS_ACROSS = 9
YES_NO = dict.fromkeys(YES, "Yes") | dict.fromkeys(NO, "No")


def cells(table: pd.DataFrame, write: Callable[[Any], str]) -> list[str]:
    """`write` of each row, or the mark for a hidden value."""
    return [
        numbers.WITHHELD if getattr(row, "status", None) == HIDDEN else write(row)
        for row in table.itertuples()
    ]


def by_study(table: pd.DataFrame, across: str, write: Callable[[Any], str]) -> pd.DataFrame:
    """Studies down and the values of `across` along, both in the table's order."""
    wide = table.assign(cell=cells(table, write)).pivot(index="study", columns=across, values="cell")
    return wide.reindex(index=table["study"].unique(), columns=table[across].unique())


def under_subheadings(parts: Mapping[Any, pd.DataFrame]) -> pd.DataFrame:
    """Printed tables with the same columns, stacked, each under its key. A lone one needs no subheading."""
    pieces = []
    for heading, part in parts.items():
        if len(parts) > 1:
            pieces.append(pd.DataFrame({part.columns[0]: [heading]}))
        pieces.append(part)
    return pd.concat(pieces, ignore_index=True).fillna("")


def is_better_turned(shown: pd.DataFrame) -> bool:
    """Whether a table is too wide for a page, and would be narrower with its rows as columns."""
    rows, columns = shown.shape
    return columns > MOST_COLUMNS_ACROSS and rows + 1 < columns


def turned(shown: pd.DataFrame, corner: str) -> pd.DataFrame:
    """The first column becomes the header, and the header a first column named `corner`."""
    rows = shown.iloc[:, 1:].T.reset_index(allow_duplicates=True)
    return rows.set_axis([corner, *shown.iloc[:, 0]], axis=1)


def level_name(variable: Variable, level: str) -> str:
    """ "Yes" and "No" for codes that mean them, such as 1 and 0."""
    is_yes_or_no = {YES_NO.get(each.lower()) for each in variable.levels} == {"Yes", "No"}
    return YES_NO.get(level.lower(), level) if is_yes_or_no and len(variable.levels) == 2 else level


def with_unit(variable: Variable) -> str:
    return f"{variable.label} ({variable.unit})" if variable.unit else variable.label


def marks_note(table: pd.DataFrame) -> str:
    """Explains the dash, if this table has one. The mark for a hidden value is explained on the way out."""
    return f"{numbers.NOT_AVAILABLE} Not estimable." if (table["status"] == NOT_ESTIMABLE).any() else ""


def sentences(*parts: object) -> str:
    """Join the parts that apply: `sentences(first, condition and second)`."""
    return " ".join(part for part in parts if isinstance(part, str) and part)
