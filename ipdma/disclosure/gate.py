"""The last check on every block, on its way into a report.

Whatever a block is made from, it is refused if it looks like participants' rows. A table that `protect` has
not marked is a project's own. Its checks catch slips, and cannot stop someone who means to publish a row.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from ipdma.data.roster import HIDDEN, SHOWN
from ipdma.disclosure.census import Census
from ipdma.disclosure.counts import is_small
from ipdma.disclosure.rounding import STEP, Checked
from ipdma.disclosure.rows import COUNT_COLUMNS, draws_participants, holds_participants
from ipdma.errors import DataError
from ipdma.report.blocks import Block, Export, Figure, Table
from ipdma.report.numbers import WITHHELD
from ipdma.report.tables import sentences


def release(block: Block, census: Census | None) -> Block:
    """The block as it may be published. A review has no participants, and so no census."""
    if isinstance(block, Figure) and census and draws_participants(block.figure, census.cohort):
        raise DataError(
            f"The figure {block.name!r} has a point for each participant, which a report cannot hold. "
            "Draw a summary instead."
        )
    if not isinstance(block, Table | Export):
        return block
    # An index is not published, so the labels that `groupby` leaves there become columns.
    if labels := [name for name in block.data.index.names if name and name not in block.data.columns]:
        block = replace(block, data=block.data.reset_index(labels))
    if census is None or block.data.empty:
        return block
    data, is_checked = _with_flat_header(block.data), isinstance(block.data, Checked)
    shown = [_with_flat_header(block.shown)] if isinstance(block, Table) and block.shown is not None else []
    if any(holds_participants(table, census.cohort, is_checked) for table in (data, *shown)):
        raise DataError(
            f"The table {block.name!r} looks like participants' rows, which a report cannot hold. "
            "Summarise it first, with a column n of counts."
        )
    if not is_checked:
        safe = _without_small_studies(data, census) if "study" in data.columns else data
        _refuse_small_groups(block.name, safe, census)
        if safe is not data:
            block = replace(block, data=safe)
            if isinstance(block, Table):
                block = replace(
                    block, shown=None, note=sentences(block.note, _hidden_rows_note(census.least))
                )
    return _with_notes(block, census.least) if isinstance(block, Table) else block


def _with_flat_header(table: pd.DataFrame) -> pd.DataFrame:
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in table]
    return table.set_axis(names, axis="columns")


def _hidden_rows_note(least: int) -> str:
    return f"Rows that rest on, or would give back, a count from 1 to {least - 1} are hidden, as are totals."


def _with_notes(table: Table, least: int) -> Table:
    cells = table.shown.to_numpy().ravel() if table.shown is not None else ()
    is_marked = (
        isinstance(table.data, Checked)
        and least > 1
        and any(
            WITHHELD in cell.replace("(", " ").replace(")", " ").split()
            for cell in cells
            if isinstance(cell, str)
        )
    )
    note = sentences(
        table.note,
        is_marked and f"{WITHHELD} Hidden, because it is, or would give back, a count below {least}.",
        STEP in table.data
        and table.data[STEP].notna().any()
        and "Values are rounded to protect small counts.",
    )
    return replace(table, note=note)


def _without_small_studies(data: pd.DataFrame, census: Census) -> pd.DataFrame:
    scope, study = census.scope(), data["study"].astype(str)
    places = pd.Index(scope.roster.studies).get_indexer(study)
    hidden = (places >= 0) & (
        scope.withheld[places] | _is_a_small_share(data, scope.roster.n[places], census.least)
    )
    if not (hidden.any() or (scope.withheld.any() and (places >= 0).any())):
        return data
    # A row that is no study is a total or the like, from which the hidden rows would follow.
    hidden |= places < 0
    if not hidden.any():
        return data
    is_ours = "status" in data and data["status"].isin([SHOWN, HIDDEN, "not estimable"]).all()
    safe = data.copy() if is_ours else data.rename(columns={"status": "status in data"})
    for name, column in safe.drop(columns="study").items():
        is_number = pd.api.types.is_numeric_dtype(column) or column.astype(str).str.contains(r"\d")
        safe[name] = column.convert_dtypes().mask(hidden & is_number)
    return safe.assign(status=np.where(hidden, HIDDEN, data["status"] if is_ours else SHOWN))


def _is_a_small_share(data: pd.DataFrame, n: np.ndarray, least: int) -> np.ndarray:
    """The rows in which a count, share or percentage of a study stands for a few participants."""
    found = np.zeros(len(data), bool)
    for name, column in data.select_dtypes("number").items():
        values = column.to_numpy(float, na_value=np.nan)
        is_whole = np.allclose(values, values.round(), equal_nan=True)
        for counts in (
            ([values] if name in COUNT_COLUMNS else []) if is_whole else (values * n, values * n / 100)
        ):
            if np.allclose(counts, counts.round(), 0, 1e-6, equal_nan=True) and not (counts > n).any():
                found |= is_small(counts.round(), least) | is_small(n - counts.round(), least)
    return found


def _refuse_small_groups(name: str, table: pd.DataFrame, census: Census) -> None:
    """Emptying such a cell would not do, since the totals elsewhere in the report give it back."""
    frame = census.cohort.frame
    if not any(table[key].isin(frame[key].unique()).all() for key in table.columns if key in frame.columns):
        return
    numbers = table.select_dtypes("number").drop(columns=list(frame), errors="ignore").astype(float)
    # A cross-table's cells have no telling name, but add up to the participants.
    is_a_cross_table = (numbers % 1 == 0).all(axis=None) and numbers.sum().sum() in (
        len(frame),
        census.sizes.true.sum(),
    )
    for key in numbers:
        if (is_a_cross_table or key in COUNT_COLUMNS) and is_small(numbers[key], census.least).any():
            raise DataError(
                f"The table {name!r} has counts from 1 to {census.least - 1} in its column {key}. "
                "Merge its small groups."
            )
