"""Rows that are nobody: empty rows, totals, and notes under the table."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow.compute as pc

from ipdma.data.spelling import as_number
from ipdma.data.table import Table
from ipdma.errors import DataError
from ipdma.params.text import fold, tidy

_TOTAL = r"(.+ )?(sub-?)?(totals?|totale|totaal|gesamt|summe):?"
_SUMMARY = re.compile(rf"{_TOTAL}|totals? .+|(sum|mean|average|median|overall):?")
# These may also be initials or a name, so they count only under a total.
_STATISTIC = re.compile(r"(sd|se|s\.d|std.*|standard.*|min|max|(min|max)imum|range|iqr|count|n|n ?=.*|%):?")
_LAST_ROWS = 30
_MOST_UNDER_A_TOTAL = 5
# So that a participant's value is hardly ever the sum of those above by chance.
_FEWEST_SUMMED = 3
_MOST_OTHER_NUMBERS = 2


def without_stray_rows(table: Table, study: str | None, *, totals: bool = True) -> tuple[Table, list[str]]:
    """The other rows, and a sentence on each kind that was left out. It gives places, and never contents."""
    kinds = np.full(len(table), "", object)
    kinds[_empty(table)] = "empty"
    if totals and study:
        kinds[_totals_among_studies(table, study)] = "a total"
    rows, numbers = np.flatnonzero(kinds == ""), cache(lambda name: table.cells(name).numbers)
    if totals and len(rows) > 1 and _starts_with(_SUMMARY, table, rows[0]):
        kinds[rows[0]] = "a total"
    below: list[int] = []
    for row in reversed(rows[1:][-_LAST_ROWS:]):
        if totals and _is_total(table, row, kinds == "", numbers):
            if others := [each for each in below if not _starts_with(_STATISTIC, table, each)]:
                raise DataError(
                    f"There is a total in {table.place(row)}, so {table.place(others[-1])} may be no "
                    "participant either. Remove the rows that are not."
                )
            kinds[[row, *below]], below = "a total", []
        elif not below and _is_note(table, row):
            kinds[row] = "a note"
        elif len(below) == _MOST_UNDER_A_TOTAL:
            break
        else:
            below.append(row)
    sentences = []
    for kind in dict.fromkeys(kinds[kinds != ""]):
        first, *others = np.flatnonzero(kinds == kind).tolist()
        more = f", and {len(others):,} more" if others else ""
        sentences.append(f"Left out as {kind}: {table.place(first)}{more}")
    return table.take(kinds == "") if sentences else table, sentences


def _empty(table: Table) -> np.ndarray:
    rows = np.arange(len(table))
    for column in map(table.column, table.names):
        column = column if len(rows) == len(table) else column.take(rows)
        if column.is_text:
            codes, texts = column.distinct_texts()
            is_empty = np.asarray(pc.equal(texts, ""))[codes]
        else:
            is_empty = np.asarray(column.values.is_null(nan_is_null=True))
        rows = rows[is_empty if column.coded_missing is None else is_empty & ~column.coded_missing]
        if not len(rows):
            break
    return rows


def _totals_among_studies(table: Table, study: str) -> np.ndarray:
    """Subtotals stand alone, whereas a trial called TOTAL has rows that follow each other."""
    codes, texts = table.column(study).distinct_texts()
    named = np.flatnonzero(np.asarray(pc.match_substring_regex(texts, f"^({_TOTAL})$", ignore_case=True)))
    return np.isin(codes, np.setdiff1d(named, codes[1:][codes[1:] == codes[:-1]]))


def _filled(table: Table, row: int) -> dict[str, str]:
    cells = {name: table.column(name).values[row].as_py() for name in table.names}
    return {name: tidy(str(cell)) for name, cell in cells.items() if cell is not None and tidy(str(cell))}


def _is_new_word(table: Table, name: str, row: int) -> bool:
    """Whether the cell is a word that no other row has in its column."""
    values = table.column(name).values
    text = values[row].as_py()
    if not isinstance(text, str) or not np.isnan(as_number(text)):
        return False
    return pc.sum(pc.equal(values, values[row])).as_py() == 1


def _is_note(table: Table, row: int) -> bool:
    """One text of several words, perhaps after a mark such as * or "Note:"."""
    filled = list(_filled(table, row).items())
    has_mark = len(filled) == 2 and bool(re.fullmatch(r"\D|.*:", filled[0][1]))
    if len(table.names) < 3 or len(filled) != 1 + has_mark:
        return False
    return " " in filled[-1][1] and _is_new_word(table, filled[0][0], row)


def _starts_with(words: re.Pattern[str], table: Table, row: int) -> bool:
    """Whether its first word is one of these. After numbers, "Total recovery" is a participant's remark."""
    filled = _filled(table, row)
    name = next((name for name, text in filled.items() if np.isnan(as_number(text))), None)
    if name is None or not words.fullmatch(fold(filled[name])) or not _is_new_word(table, name, row):
        return False
    return name == next(iter(filled)) or (len(filled) < len(table.names) and " " not in filled[name])


def _is_total(table: Table, row: int, kept: np.ndarray, numbers_in: Callable[[str], np.ndarray]) -> bool:
    """It starts with a word such as Total, or most of its numbers are the sums or means of those above."""
    if _starts_with(_SUMMARY, table, row):
        return True
    numeric = [name for name, text in _filled(table, row).items() if not np.isnan(as_number(text))]
    sums = means = fractions = 0
    for position, name in enumerate(numeric):
        if position - sums - means > _MOST_OTHER_NUMBERS:
            return False
        with suppress(DataError):
            numbers = numbers_in(name)
            above = numbers[:row][kept[:row] & ~np.isnan(numbers[:row])]
            if np.count_nonzero(above > 0) >= _FEWEST_SUMMED and (above >= 0).all():
                sums += bool(np.isclose(numbers[row], above.sum(), rtol=1e-6))
                if above.std() and np.isclose(numbers[row], above.mean(), rtol=1e-6):
                    means, fractions = means + 1, fractions + bool(numbers[row] % 1)
    return (sums > 0 or fractions > 1) and 2 * (sums + means) > len(numeric)
