"""Whether a table or a figure holds participants' rows."""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ipdma.data.cohort import Cohort
from ipdma.stats.slices import study_slices

if TYPE_CHECKING:
    import matplotlib.figure

COUNT_COLUMNS = ("n", "count", "size", "participants", "events")
# A column with more distinct values than this could single someone out.
MOST_CATEGORIES = 20


def holds_participants(table: pd.DataFrame, cohort: Cohort, is_checked: bool) -> bool:
    """The signs that a table of results can show by chance count only against one that is not checked."""
    table = table.loc[:, ~table.columns.duplicated()]
    if not is_checked:
        table = table.apply(_as_numbers_if_all_are)
        if _has_a_row_each(table, cohort) or _holds_their_values(table, cohort):
            return True
    numbers = (column.to_numpy(float, na_value=np.nan) for _, column in table.select_dtypes("number").items())
    return _is_an_excerpt(table, cohort) or any(_is_a_column_of_theirs(own, cohort) for own in numbers)


def draws_participants(figure: "matplotlib.figure.Figure", cohort: Cohort) -> bool:
    """Whether some line or scatter has a point at each participant's value."""
    series = [line.get_xydata() for axes in figure.axes for line in axes.lines]
    series += [collection.get_offsets() for axes in figure.axes for collection in axes.collections]
    return any(
        _is_a_column_of_theirs(own, cohort) for points in series for own in np.asarray(points, float).T
    )


def _as_numbers_if_all_are(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    return numbers if numbers.count() == column.count() else column


def _has_a_row_each(table: pd.DataFrame, cohort: Cohort) -> bool:
    """A long table of results may have as many rows by chance, but then has labels of its own that vary."""
    if len(table) not in (len(cohort.frame), cohort.roster.n.sum()):
        return False
    theirs = {name.casefold() for name in (*cohort.frame.columns, "study", "status")}
    labels = table.select_dtypes(exclude=["number", "bool"])
    return all(name.casefold() in theirs or labels[name].nunique() < 2 for name in labels)


def _is_a_column_of_theirs(values: np.ndarray, cohort: Cohort) -> bool:
    """Whether these are, in any order, the values that all participants have, or those of one study."""
    sizes = cohort.roster.n
    if len(values) <= MOST_CATEGORIES or len(values) not in (len(cohort.frame), sizes.sum(), *sizes):
        return False
    analysed = np.flatnonzero(cohort.analysed)
    groups = [np.arange(len(cohort.frame)), analysed]
    groups += [analysed[rows] for rows in study_slices(cohort.study_index, len(sizes))]
    return len(np.unique(values)) > 2 and any(
        np.array_equal(np.sort(values), np.sort(column.to_numpy()[rows]), equal_nan=True)
        for rows in groups
        if len(rows) == len(values)
        for _, column in cohort.frame.select_dtypes("float").items()
    )


def _holds_their_values(table: pd.DataFrame, cohort: Cohort) -> bool:
    """Under any names and either way round: an extreme, a few precise values, or rows with two values."""
    theirs = cohort.frame.select_dtypes("float")
    telling = [own.to_numpy() for _, own in theirs.items() if own.nunique() > MOST_CATEGORIES]
    cells = table.astype(object).apply(pd.to_numeric, errors="coerce").astype(float)
    extremes = cells.filter(regex=r"(?i)(^|[ _])(min|max)(imum)?$").to_numpy()
    if any(np.isin(extremes, own).all(axis=0).any() for own in telling):
        return True
    # The studies' medians are somebody's values too.
    if "study" in table and table["study"].is_unique:
        return False
    precise = np.unique(cells.to_numpy()[(cells != cells.round(3)) & cells.notna()])
    if any(np.isin(precise, own).sum() > 2 for own in telling):
        return True
    return _are_their_pairs(cells.to_numpy().T, telling) or _are_their_pairs(cells.to_numpy(), telling)


def _are_their_pairs(columns: np.ndarray, telling: list[np.ndarray]) -> bool:
    """Whether two of the columns give, in every row, a pair of values that hardly anyone else has."""
    varied = [column for column in columns if len(column) > 2 and np.ptp(column) > 0]
    found = [(column, own) for column in varied for own in telling if np.isin(column, own).all()]
    for (first, ours), (second, theirs) in combinations(found[:MOST_CATEGORIES], 2):
        if ours is not theirs and first is not second:
            owners = pd.Series(first + 1j * second).map(pd.Series(ours + 1j * theirs).value_counts())
            if owners.notna().all() and owners.median() <= 2:
                return True
    return False


def _is_an_excerpt(table: pd.DataFrame, cohort: Cohort) -> bool:
    """Whether its rows are found among the participants', in a way that a summary's would not be."""
    frame = cohort.frame
    shared = [name for name in table if name in frame and name != "study"]
    shared = [name for name in shared if _are_alike(table[name], frame[name])]
    if not shared:
        return False
    given = pd.util.hash_pandas_object(table[shared].astype(frame[shared].dtypes), index=False)
    counts = table.select_dtypes("number").filter(COUNT_COLUMNS).drop(columns=shared, errors="ignore")
    # Imputed rows are the participants' too.
    for rows in (frame, cohort.imputation(0)):
        known = pd.util.hash_pandas_object(rows[shared], index=False)
        if not given.isin(known).all():
            continue
        alike = given.map(known.value_counts()).to_numpy()
        if any(((own > 1) & (own <= alike)).any() for _, own in counts.items()):
            return False
        same_places = table.index.isin(rows.index).all() and (known[table.index].to_numpy() == given).all()
        with_outcome, many = cohort.endpoint.column in shared, len(shared) > 2
        if with_outcome and many:
            return True
        telling = any(rows[name].nunique() > MOST_CATEGORIES for name in shared)
        if telling and (same_places or with_outcome or (many and len(table) > 2)):
            return True
    return False


def _are_alike(column: pd.Series, theirs: pd.Series) -> bool:
    """Whether a column of the same name could hold their values at all."""
    if isinstance(theirs.dtype, pd.CategoricalDtype):
        return bool(column.dropna().isin(theirs.cat.categories).all())
    return pd.api.types.is_numeric_dtype(column) and not isinstance(column.dtype, pd.BooleanDtype)
