"""What every table extracted from publications has in common: labelled rows, gaps, and cells to check."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells
from ipdma.data.comparisons import unmatched
from ipdma.data.conform import check_range
from ipdma.data.harmonise import PartHarmoniser, declared
from ipdma.data.history import Query
from ipdma.data.kinds import settle
from ipdma.data.problems import Problems
from ipdma.data.read import read_table
from ipdma.data.sources import Part, names_in, renamings
from ipdma.data.stray_rows import without_stray_rows
from ipdma.data.table import Table
from ipdma.errors import DataError, ParamsError
from ipdma.params import Params
from ipdma.params.data import Reading, StudyParams
from ipdma.params.text import fold, suggestion

NOT_REPORTED = ("NR", "N/R", "n.r.", "not reported", "-", "–", "—")
MOST_ROWS = 5000
WHOLE_TABLE = "The table"
_SUMMARY = re.compile(
    r"(grand |sub)?totals?|sum|mean|average|overall|summary|pooled( estimate)?|all( studies| strata)?"
)


@dataclass(frozen=True)
class Source:
    invented: bool
    excluded: Mapping[str, str]
    changes: tuple[str, ...]
    """What the settings did to the columns."""
    queries: tuple[Query, ...]
    classical_intervals: bool
    declared_independent: bool


def review_table(path: Path, reading: Reading | None = None) -> tuple[Table, list[str]]:
    """Without its notes, and what was left out. A row called "Overall" may be a result, so it stays."""
    return without_stray_rows(read_table(path, reading), None, totals=False)


class Sheet:
    """The table without its excluded studies. Bad cells gather in `problems`, to be named all at once."""

    def __init__(self, settings: Params) -> None:
        if isinstance(settings.data, dict) or settings.data is None:
            raise ParamsError(
                "A review needs `data` to be one file: the table extracted from the publications."
            )
        self.settings = settings
        self.table, self._changes = review_table(settings.data, settings.read)
        self._changes += [f"{settings.study}: {step}" for step in renamings(settings, settings.study)]
        self.problems, self.queries = Problems(), list[Query]()
        if len(self.table) > MOST_ROWS:
            raise DataError(
                f"{self.table.source} has {len(self.table):,} rows, and a review's table may have "
                f"{MOST_ROWS:,}. For participant data, use the workflow develop or validate."
            )
        self.kept = np.arange(len(self.table))
        self.studies = self._labels()
        excluded = [self.rows_of(study, "exclude_studies") for study in settings.exclude_studies]
        self.kept = np.flatnonzero(~np.any([np.zeros(len(self.kept), bool), *excluded], axis=0))
        self.studies = self.studies[self.kept]
        if not len(self.kept):
            raise ParamsError("`exclude_studies` leaves no study.")
        self.refuse_summaries(self.studies)
        part = Part(
            self.table, self.table.cells, self.kept, 0 * self.kept, StudyParams(missing_codes=NOT_REPORTED)
        )
        self._harmoniser = PartHarmoniser(settings, part)

    def _labels(self) -> np.ndarray:
        """Without `study`, the first column names the rows if it holds words."""
        name = self.settings.study or self.table.names[0]
        if self.settings.study or self.table.cells(name).is_word.all():
            return self.names(name)
        return np.array([f"Row {row}" for row in self.kept + 1], object)

    def rows_of(self, study: str, key: str) -> np.ndarray:
        rows = np.array([fold(label) == fold(study) for label in self.studies])
        if not rows.any():
            raise ParamsError(
                f"`{key}` names `{study}`, which is no study in the table.{suggestion(study, self.studies)}"
            )
        return rows

    def names(self, column: str) -> np.ndarray:
        names = names_in(self.table, column, self.settings)[self.kept]
        if (empty := np.flatnonzero(names.isna())).size:
            raise DataError(
                f"`{column}` is empty in {self.table.place(self.kept[empty[0]])}"
                + (f" and {len(empty) - 1} more" if len(empty) > 1 else "")
                + ". Every row needs it, also where it repeats the row above."
            )
        return np.asarray(names, object)

    def cells(self, column: str) -> Cells:
        """After the column's settings under `variables`."""
        self._harmoniser.absent.clear()
        cells, given = self._harmoniser.column(column), declared(self.settings, column)
        for message in self._harmoniser.absent.values():
            raise DataError(message)
        while self._harmoniser.compared:
            (text, name), values = self._harmoniser.compared.popitem()
            if note := unmatched(text, name, values, declared(self.settings, values.name)):
                self._changes.append(f"{name}: {note}")
        check_range(cells, given.range, "Correct it, or set `out_of_range: missing`.")
        return cells

    def numbers(self, column: str | None) -> np.ndarray:
        """All NaN for a column that is not named, or that has a problem."""
        if column:
            with self.problems.noted():
                return self.cells(column).only_numbers("Give one number, or leave the cell empty.")
        return np.full(len(self.kept), np.nan)

    def characteristics(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        """Each as floats or categories, and named by its label."""
        found = {}
        for column in columns:
            given = declared(self.settings, column)
            label = (given.label or column) + (f" ({given.unit})" if given.unit else "")
            with self.problems.noted():
                settled = settle(self.cells(column), given, label)
                values = pd.Series(settled.values)
                found[column] = pd.Series(
                    settled.variable.numbers(values) if given.scores else values, name=label
                )
        if len({values.name for values in found.values()}) < len(found):
            self.problems.append("Two study characteristics have the same `label`. Give each its own.")
        return found

    def refuse(self, rows: np.ndarray, complaint: str, *values: np.ndarray) -> None:
        """Note a problem for each row of a mask. `values` are the columns to quote from."""
        for row in np.flatnonzero(rows):
            shown = " and ".join(f"{column[row]:g}" for column in values)
            place = self.table.place(self.kept[row])
            self.problems.append(
                f"{place[0].upper()}{place[1:]} ({self.studies[row]}){f' has {shown}' * bool(values)}: "
                f"{complaint}"
            )

    def refuse_summaries(self, labels: np.ndarray) -> None:
        rows = np.array([bool(_SUMMARY.fullmatch(fold(label))) for label in labels])
        self.refuse(
            rows,
            "this looks like a summary of other rows, which would count them twice. Remove or rename it.",
        )

    def check_counts(self, n: np.ndarray, events: np.ndarray, names: Sequence[str | None]) -> None:
        self.refuse((n < 0) | (n % 1 > 0), f"`{names[0]}` must be a whole number of participants.", n)
        self.refuse(events < 0, f"`{names[1]}` cannot be negative.", events)
        self.refuse(
            events > n, f"there are more events (`{names[1]}`) than participants (`{names[0]}`).", events, n
        )

    def check_precision(self, values: Sequence[np.ndarray], names: Sequence[str | None]) -> None:
        """Of an estimate, its standard error, and its lower and upper limits."""
        estimate, se, lower, upper = values
        self.refuse(se <= 0, f"`{names[1]}` must be above 0. Leave it empty if it was not reported.", se)
        self.refuse(lower > upper, f"the limits `{names[2]}` and `{names[3]}` are reversed.", lower, upper)
        # A paper may round its limits more coarsely than its estimate.
        outside = ((estimate < lower - 0.005) | (estimate > upper + 0.005)) & ~(lower > upper)
        self.refuse(outside, "the estimate lies outside its confidence limits.", estimate)

    def source(self) -> Source:
        self.problems.raise_any()
        changes = tuple(
            f"{column}: {action}"
            for column, action in self._harmoniser.steps
            if "read as missing" not in action
        )
        return Source(
            invented=self.settings.invented,
            excluded=dict(self.settings.exclude_studies),
            changes=(*self._changes, *changes),
            queries=tuple(self.queries),
            declared_independent=self.settings.independent_rows,
            classical_intervals=self.settings.prediction_interval == "classical",
        )
