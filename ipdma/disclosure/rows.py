"""Whether a table or a figure holds participants' rows."""

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ipdma.data.cohort import Cohort

if TYPE_CHECKING:
    import matplotlib.figure

COUNT_COLUMNS = ("n", "count", "size", "participants", "events")
# A column with more distinct values than this could single someone out.
MOST_CATEGORIES = 20


def holds_participants(table: pd.DataFrame, cohort: Cohort, is_checked: bool) -> bool:
    """Results can be as long as the data by chance, so a checked table must hold their values too."""
    table = table.loc[:, ~table.columns.duplicated()]
    if not is_checked:
        table = table.apply(_as_numbers_if_all_are)
        if _holds_their_values(table, cohort):
            return True
    if _is_an_excerpt(table, cohort):
        return True
    if is_checked and len(table) not in _numbers_of_rows(cohort):
        return False
    numbers = (column.to_numpy(float, na_value=np.nan) for _, column in table.select_dtypes("number").items())
    return any(_are_their_values(values, cohort) for values in numbers) or (
        not is_checked and _has_a_row_each(table, cohort)
    )


def _as_numbers_if_all_are(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce") if column.dtype.kind == "O" else column
    return (
        numbers
        if numbers.count() == column.count() and not isinstance(column.dtype, pd.CategoricalDtype)
        else column
    )


def _holds_their_values(table: pd.DataFrame, cohort: Cohort) -> bool:
    """Under any names and either way round: an extreme, a few precise values, or rows with two."""
    telling = [
        own.to_numpy()
        for _, own in cohort.frame.select_dtypes("float").items()
        if own.nunique() > MOST_CATEGORIES
    ]
    cells = table.astype(object).apply(pd.to_numeric, errors="coerce").astype(float)
    extremes = cells.filter(regex=r"(?i)(^|[ _])(min|max)(imum)?$").to_numpy()
    precise = np.unique(cells.to_numpy()[(cells != cells.round(3)) & cells.notna()])
    if any(np.isin(extremes, own).all(axis=0).any() or np.isin(precise, own).sum() > 2 for own in telling):
        return True
    for values in (cells.to_numpy(), cells.to_numpy().T):
        varied = [column for column in values.T if len(column) > 2 and np.ptp(column) > 0]
        found = [(column, own) for column in varied for own in telling if np.isin(column, own).all()]
        for (first, ours), (second, theirs) in combinations(found, 2):
            if (
                ours is not theirs
                and first is not second
                and np.isin(first + 1j * second, ours + 1j * theirs).all()
            ):
                return True
    return False


def draws_participants(figure: "matplotlib.figure.Figure", cohort: Cohort) -> bool:
    """Whether some line or scatter has as many points as there are participants, or their own values."""

    def series() -> Iterator[np.ndarray]:
        for axes in figure.axes:
            yield from (np.asarray(line.get_xydata()) for line in axes.lines)
            yield from (np.asarray(collection.get_offsets()) for collection in axes.collections)

    return any(
        len(points) in _numbers_of_rows(cohort) and any(_are_their_values(own, cohort) for own in points.T)
        for points in series()
    )


def _numbers_of_rows(cohort: Cohort) -> set[int]:
    return {len(cohort.frame), int(cohort.roster.n.sum()), *cohort.roster.n.tolist()}


def _are_their_values(values: np.ndarray, cohort: Cohort) -> bool:
    """Whole numbers, such as ages, also label the rows of summaries, where they do not come in any order."""
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    is_round = (distinct == distinct.round(2)).all()
    if len(distinct) < (MOST_CATEGORIES if is_round else 3) or (
        is_round and len(values) not in _numbers_of_rows(cohort)
    ):
        return False
    if is_round and np.ptp(np.unique(values, return_counts=True)[1]) == 0:
        return False
    numbers = cohort.frame.select_dtypes("float")
    return any((own == distinct[0]).any() and np.isin(distinct, own).all() for own in numbers.to_numpy().T)


def _has_a_row_each(table: pd.DataFrame, cohort: Cohort) -> bool:
    """A long table of results may have as many rows by chance, but then has labels of its own that vary."""
    if len(table) not in (len(cohort.frame), cohort.roster.n.sum()):
        return False
    theirs = {name.casefold() for name in (*cohort.frame.columns, "study", "status")}
    labels = table.select_dtypes(exclude=["number", "bool"])
    return all(name.casefold() in theirs or labels[name].nunique() < 2 for name in labels)


def _is_an_excerpt(table: pd.DataFrame, cohort: Cohort) -> bool:
    """Whether its rows are found among the participants', in a way that a summary's would not be."""
    frame = cohort.frame
    shared = [
        name for name in table if name in frame and name != "study" and _are_alike(table[name], frame[name])
    ]
    if not shared:
        return False
    given = pd.util.hash_pandas_object(table[shared].astype(frame[shared].dtypes), index=False)
    # Imputed rows are the participants' too.
    for rows in (frame, cohort.imputation(0)):
        known = pd.util.hash_pandas_object(rows[shared], index=False)
        if not given.isin(known).all():
            continue
        sizes = given.map(known.value_counts())
        if any(
            ((table[name] <= sizes) & (table[name] > 1)).any()
            for name in COUNT_COLUMNS
            if name in table.select_dtypes("number") and name not in shared
        ):
            return False
        telling = any(rows[name].nunique() > MOST_CATEGORIES for name in shared)
        same_places = table.index.isin(rows.index).all() and (known[table.index].to_numpy() == given).all()
        with_outcome, many = cohort.endpoint.column in shared, len(shared) > 2
        if (with_outcome and many) or (
            telling and (same_places or with_outcome or (many and len(table) > 2))
        ):
            return True
    return False


def _are_alike(column: pd.Series, theirs: pd.Series) -> bool:
    """Whether a column of the same name could hold their values at all."""
    if isinstance(theirs.dtype, pd.CategoricalDtype):
        return bool(column.dropna().isin(theirs.cat.categories).all())
    return pd.api.types.is_numeric_dtype(column) and not isinstance(column.dtype, pd.BooleanDtype)
