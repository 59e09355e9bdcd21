"""Columns of dates and of durations, and the days that they stand for."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ipdma.data.cells import HOLDS_DATES, Cells, code_key
from ipdma.data.date_spelling import (
    DAYS_IN,
    SECONDS_A_DAY,
    DateReadings,
    calendar_days,
    date_texts,
    read_dates,
    read_durations,
    unit_of_time,
)
from ipdma.data.spelling import as_number
from ipdma.errors import DataError

# Beyond these, a date is a slip or a code for "unknown", as 9999-12-31 is.
_FIRST_YEAR, _LAST_YEAR = 1800, 2199
_YEAR_FIRST = "Write the dates as 2020-12-31"


def holds_dates(cells: Cells) -> bool:
    """Whether any of its words is a date, or most of its numbers are, as 20201231 is."""
    return cells.has_written_dates() or not np.isnan(_compact_dates(cells.numbers)).all()


def refuse_dates(cells: Cells) -> None:
    if holds_dates(cells):
        raise DataError(HOLDS_DATES.format(cells.name))


def days_since_1970(cells: Cells) -> np.ndarray:
    """Raises a `DataError` unless every cell is empty or one certain date."""
    readings = read_dates(cells.words)
    if (short := cells.by_word(readings.is_date & readings.lacks_century, False)).any():
        raise cells.error(short, "leaves the century open:", f"{_YEAR_FIRST}.")
    days = cells.by_word(_in_the_columns_order(cells, readings), np.nan)
    # Midnight throughout is a date, whose distance from another must not change with summer time.
    if (days % 1 > 0).any():
        days -= cells.by_word(readings.zone, 0.0)
    days = np.where(cells.is_word, days, _compact_dates(cells.numbers))
    years = 1970 + days / DAYS_IN["years"]
    if (other := ~((years >= _FIRST_YEAR) & (years < _LAST_YEAR + 1)) & ~cells.empty).any():
        order = f" ({cells.date_order.replace('_', ' ')})" if cells.date_order else ""
        advice = "Correct it, or add it to `missing_codes`."
        raise cells.error(other, f"should hold dates{order}, but holds", advice)
    return days


def as_dates(days: np.ndarray, like: Cells) -> Cells:
    codes, distinct = pd.factorize(days)
    return Cells(
        like.name, like.place, np.full(len(days), np.nan), codes, tuple(date_texts(distinct).tolist())
    )


def days_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """To the millisecond, so that two dates with the same time of day are whole days apart."""
    milliseconds = 1000 * SECONDS_A_DAY
    return np.round((end - start) * milliseconds) / milliseconds


def on_date(cells: Cells, code: str) -> np.ndarray:
    """The cells that hold the date that `code` is, however either is written or stored."""
    if shown := cells.stored_as.get(code_key(code)):
        return cells.where_word(shown.__eq__)
    wanted = read_dates([code]) if np.isnan(as_number(code)) else None
    if wanted is None or wanted.day_first[0] != wanted.month_first[0]:
        return np.zeros(len(cells.numbers), bool)
    readings = read_dates(cells.words)
    # Such a cell's order is not yet known, and a code such as 1900-01-01 reads alike in both.
    certain = np.where(np.abs(readings.day_first - readings.month_first) > 0, np.nan, readings.either)
    days = getattr(readings, cells.date_order) if cells.date_order else certain
    return np.fmin(cells.by_word(days, np.nan), _compact_dates(cells.numbers)) == wanted.either[0]


def typical_new_year(cells: Cells) -> str:
    """1 January of the median's year, which stands for the column without being taken from anyone."""
    readings = read_dates(cells.words)
    written = cells.by_word(readings.either, np.nan)
    days = np.fmin(written, _compact_dates(cells.numbers))
    return f"{int(1970 + np.nanmedian(days) / DAYS_IN['years']):04}-01-01"


def _compact_dates(numbers: np.ndarray) -> np.ndarray:
    """NaN throughout unless most of the numbers are dates, since a few measurements may look like one."""
    days = np.full(len(numbers), np.nan)
    rows = (numbers > _FIRST_YEAR * 1e4) & (numbers < (_LAST_YEAR + 1) * 1e4)
    if not rows.any():
        return days
    rows &= numbers % 1 == 0
    days[rows] = calendar_days(numbers[rows] // 1e4, numbers[rows] // 100 % 100, numbers[rows] % 100)
    is_most = 2 * np.count_nonzero(~np.isnan(days)) > np.count_nonzero(~np.isnan(numbers))
    return days if is_most else np.full(len(numbers), np.nan)


def _in_the_columns_order(cells: Cells, readings: DateReadings) -> np.ndarray:
    """Each word's days. A column is day first if some of its dates can only be, and none only month first."""
    if cells.date_order:
        return getattr(readings, cells.date_order)
    day_first, month_first = (
        cells.by_word(days, np.nan) for days in (readings.day_first, readings.month_first)
    )
    only_day_first = np.isnan(month_first) & ~np.isnan(day_first)
    only_month_first = np.isnan(day_first) & ~np.isnan(month_first)
    if only_day_first.any() and only_month_first.any():
        example = cells.text_at(int(np.argmax(only_day_first)))
        claim = f'has dates with the day first, such as "{example}", and with the month first:'
        raise cells.error(only_month_first, claim, f"{_YEAR_FIRST}.")
    if only_day_first.any() or only_month_first.any():
        _refuse_half_converted(cells, day_first, month_first)
        return readings.day_first if only_day_first.any() else readings.month_first
    if (undecided := np.abs(day_first - month_first) > 0).any():
        advice = f"{_YEAR_FIRST} or, in a params file, set `read: {{dates: day_first}}` or `month_first`."
        raise cells.error(undecided, "could have the day or the month first:", advice)
    return readings.day_first


def _refuse_half_converted(cells: Cells, day_first: np.ndarray, month_first: np.ndarray) -> None:
    """A spreadsheet set to the other order leaves 25/03/2020 as text, and makes 03/04/2020 the wrong date."""
    converted = pd.DatetimeIndex(np.unique(day_first[day_first == month_first]).astype("datetime64[D]"))
    left_open = np.abs(day_first - month_first) > 0
    if (converted.day != converted.month).sum() > 2 and (converted.day <= 12).all() and not left_open.any():
        raise DataError(
            f"`{cells.name}` mixes dates, none past the 12th, with text such as 31/12/2020. A spreadsheet "
            "may have swapped their days and months. Export the column again from its source."
        )


def coded_durations(cells: Cells, codes: Sequence[str]) -> np.ndarray:
    """The durations whose own amount is one of these codes, as 999 is of "999 days"."""
    amounts, _ = read_durations(cells.words)
    return cells.by_word(np.isin(amounts, [as_number(code) for code in codes]), False)


def durations_in(unit: str, cells: Cells) -> np.ndarray:
    """NaN where a cell is no duration."""
    amounts, days_in_unit = read_durations(cells.words)
    return cells.by_word(amounts * (days_in_unit / DAYS_IN[unit]), np.nan)


def check_unit(cells: Cells, declared: str | None) -> None:
    """A time between dates has a known unit, which the declared one must not contradict."""
    unit = unit_of_time(declared)
    if not unit or not cells.days_per_unit:
        return
    for actual, days in DAYS_IN.items():
        if actual != unit and abs(cells.days_per_unit / days - 1) < 0.1:
            raise DataError(
                f"`{cells.name}` comes from dates and is in {actual}, but its unit is given as {declared}. "
                f"Change the unit, or derive it as `{time_between('START', 'END', unit)}`."
            )


def time_between(start: str, end: str, unit: str) -> str:
    """The expression for it, from two columns of dates."""
    days, difference = DAYS_IN[unit], f"{end} - {start}"
    if days == 1:
        return difference
    return f"({difference}) / {days:g}" if days > 1 else f"({difference}) * {1 / days:g}"
