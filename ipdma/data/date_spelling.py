"""Which texts are dates or durations, whichever way they are written.

Every reader gives these as text, so that neither can pass for a number.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ipdma.params.text import fold

SECONDS_A_DAY = 86_400
DAYS_IN = {
    "seconds": 1 / SECONDS_A_DAY,
    "minutes": 1 / 1440,
    "hours": 1 / 24,
    "days": 1.0,
    "weeks": 7.0,
    "months": 365.25 / 12,
    "years": 365.25,
}
_SHORT_UNITS = {"s": "seconds", "sec": "seconds", "min": "minutes", "h": "hours", "hr": "hours", "d": "days"}
_SHORT_UNITS |= {"wk": "weeks", "mo": "months", "y": "years", "yr": "years"}

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_SPELLINGS = [*_MONTHS, *(month[:3] for month in _MONTHS)]
_DAY, _MONTH, _NAME = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TWO_DIGITS = re.compile(r"\d\d")
_EITHER_ORDER = f"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}"
_LAYOUTS = (
    rf"(?P<year>\d{{4}})[-/.]{_MONTH}[-/.]{_DAY}",
    _EITHER_ORDER,
    f"{_DAY}[-/ ]?{_NAME}[-/ ]?{_YEAR}",
    f"{_NAME} {_DAY},? {_YEAR}",
)
_CLOCK = (
    r"(?:(?:[t :]|, )(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|(?P<zone_sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_AMOUNT = r"(?P<amount>-?\d+(?:\.\d+)?(?:e[-+]\d+)?) (?P<unit>[a-z]+)"
_ON_A_CLOCK = (
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<hour>\d+):(?P<minute>[0-5]\d):(?P<second>[0-5]\d(?:\.\d+)?)"
)


@dataclass(frozen=True)
class DateReadings:
    """Each text in days since 1970, or NaN. The two readings differ only for texts such as 03/04/2020."""

    day_first: np.ndarray
    month_first: np.ndarray
    zone: np.ndarray
    """How far its clock is ahead of UTC, in days."""
    lacks_century: np.ndarray

    @property
    def either(self) -> np.ndarray:
        return np.fmin(self.day_first, self.month_first)

    @property
    def is_date(self) -> np.ndarray:
        return ~np.isnan(self.either)


def read_dates(texts: Sequence[str]) -> DateReadings:
    lower = pc.utf8_lower(pa.array(texts, pa.string()))
    day_first, month_first = np.full((2, len(texts)), np.nan)
    zone, lacks_century = np.zeros(len(texts)), np.zeros(len(texts), bool)
    has_digits = any(map(_TWO_DIGITS.search, texts))
    for layout in _LAYOUTS if has_digits else ():
        rows, parts = _matching(lower, layout + _CLOCK)
        if not rows.any():
            continue
        year, day, clock = _numbers(parts, "year"), _numbers(parts, "day"), _time_of_day(parts)
        month = _month_numbers(parts) if _NAME in layout else _numbers(parts, "month")
        lacks_century[rows] = pc.utf8_length(parts.field("year")).to_numpy() == 2
        day_first[rows] = month_first[rows] = calendar_days(year, month, day) + clock
        if layout == _EITHER_ORDER:
            month_first[rows] = calendar_days(year, month=day, day=month) + clock
        ahead = _numbers(parts, "zone_hour") / 24 + _numbers(parts, "zone_minute") / 1440
        zone[rows] = np.where(_equals(parts, "zone_sign", "-"), -ahead, ahead)
    return DateReadings(day_first, month_first, zone, lacks_century)


def calendar_days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Days since 1970, or NaN where the calendar has no such day."""
    start = ((year - 1970) * 12 + month - 1).astype(int).astype("datetime64[M]")
    date = start + (day - 1).astype(int).astype("timedelta64[D]")
    exists = (month >= 1) & (month <= 12) & (date.astype("datetime64[M]") == start)
    return np.where(exists, date.astype(int), np.nan)


def date_texts(days: np.ndarray) -> np.ndarray:
    """Days since 1970 as ISO dates, with the time of day if any has one."""
    milliseconds = np.round(days * SECONDS_A_DAY * 1000).astype(np.int64)
    has_clock = (milliseconds % (SECONDS_A_DAY * 1000)).any()
    return np.datetime_as_string(milliseconds.astype("datetime64[ms]"), "ms" if has_clock else "D")


def unit_of_time(unit: str | None) -> str | None:
    """Its name in `DAYS_IN`, if it is one."""
    word = fold(unit or "")
    singular = word.removesuffix("s")
    if f"{singular}s" in DAYS_IN:
        return f"{singular}s"
    return "seconds" if word == "s" else _SHORT_UNITS.get(singular)


def read_durations(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each text's amount or NaN, and the days in its unit: 52 and 7 for "52 weeks"."""
    lower = pc.utf8_lower(pa.array(texts, pa.string()))
    amounts, days_in_unit = np.full(len(texts), np.nan), np.ones(len(texts))
    rows, parts = _matching(lower, _AMOUNT)
    units = parts.field("unit").dictionary_encode()
    lengths = np.array(
        [DAYS_IN.get(unit_of_time(unit) or "", np.nan) for unit in units.dictionary.to_pylist()]
    )
    days_in_unit[rows] = lengths[units.indices.to_numpy()]
    amounts[rows] = np.where(np.isnan(days_in_unit[rows]), np.nan, _numbers(parts, "amount"))
    rows, parts = _matching(lower, _ON_A_CLOCK)
    amounts[rows] = _numbers(parts, "days") + _in_days(_numbers(parts, "hour"), parts)
    return amounts, days_in_unit


def _matching(texts: pa.Array, pattern: str) -> tuple[np.ndarray, pa.StructArray]:
    """Which texts match, and the named parts of those."""
    parts = pc.extract_regex(texts, f"^{pattern}$")
    return parts.is_valid().to_numpy(zero_copy_only=False), parts.drop_null()


def _numbers(parts: pa.StructArray, name: str) -> np.ndarray:
    """A part that is absent is 0."""
    return pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.float64()).to_numpy()


def _equals(parts: pa.StructArray, name: str, text: str) -> np.ndarray:
    return pc.equal(parts.field(name), text).to_numpy(zero_copy_only=False)


def _month_numbers(parts: pa.StructArray) -> np.ndarray:
    """A word that names no month is 0."""
    position = pc.index_in(parts.field("month"), pa.array(_MONTH_SPELLINGS)).fill_null(-1).to_numpy()
    return np.where(position < 0, 0, position % 12 + 1)


def _time_of_day(parts: pa.StructArray) -> np.ndarray:
    hour = _numbers(parts, "hour")
    hour = np.where(_equals(parts, "half", ""), hour, hour % 12 + 12 * _equals(parts, "half", "pm"))
    return _in_days(hour, parts)


def _in_days(hour: np.ndarray, parts: pa.StructArray) -> np.ndarray:
    return (3600 * hour + 60 * _numbers(parts, "minute") + _numbers(parts, "second")) / SECONDS_A_DAY
