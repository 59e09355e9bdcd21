"""Which rows of a review's table come from one paper."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.data.history import Query
from ipdma.data.review.draft import PAPER, STUDY, guess_columns, is_complete, joining_paper_column
from ipdma.data.review.sheet import WHOLE_TABLE, Sheet
from ipdma.errors import DataError
from ipdma.params.text import fold, some


@dataclass(frozen=True)
class Papers:
    column: str
    names: np.ndarray
    """For each row or study."""

    @property
    def count(self) -> int:
        return len(set(self.names))

    def for_studies(self, rows: np.ndarray, studies: np.ndarray) -> "Papers | None":
        """Of the `studies` in these `rows`, in their order. None if no two of them share a paper."""
        names = one_for_each_study(pd.Series(self.names[rows]), studies[rows], self.column)
        return Papers(self.column, names.to_numpy()) if names.duplicated().any() else None


def read_papers(sheet: Sheet) -> Papers | None:
    """None if every row stands alone. A column of papers that the settings overlook becomes a query."""
    settings = sheet.settings
    if settings.independent_rows:
        return None
    column = settings.paper or settings.study or _unnamed_column(sheet)
    names = sheet.names(column) if column else np.arange(len(sheet.kept)).astype(str)
    if settings.paper and not is_complete(sheet.table, settings.paper, sheet.kept):
        raise DataError(
            f"`{settings.paper}` must name the paper in every row, but says in some that it is not reported. "
            "Give each of those papers a name of its own."
        )
    if not settings.paper and (other := joining_paper_column(sheet.table, names, sheet.kept)):
        text = (
            f"{other} seems to show that rows with different labels share a paper. If so, name it as paper."
        )
        sheet.queries.append(Query(WHOLE_TABLE, other, text))
    return Papers(column, names) if column and len(set(names)) < len(names) else None


def _unnamed_column(sheet: Sheet) -> str | None:
    """The first column if it gives the labels and has no other use, or else one that is named like them."""
    settings, table = sheet.settings, sheet.table
    used = [*settings.study_covariates]
    for section in (settings.columns, settings.rule, settings.literature):
        used += [value for _, value in section or () if isinstance(value, str)]
    used += settings.drivers.characteristics if settings.drivers else ()
    first = table.names[0]
    if table.cells(first).is_word.all() and fold(first) not in map(fold, used):
        return first
    guessed = guess_columns(table, STUDY | PAPER).values()
    return next((name for name in guessed if is_complete(table, name, sheet.kept)), None)


def one_for_each_study(values: pd.Series, studies: np.ndarray, column: str) -> pd.Series:
    """From a table with several rows for each study, in the order in which the studies first appear."""
    study, names = pd.factorize(studies)
    groups = values.groupby(study)
    if (varies := groups.nunique().to_numpy() > 1).any():
        raise DataError(
            f"`{column}` must have one value for each study, but varies in {some(names[varies])}."
        )
    return groups.first()
