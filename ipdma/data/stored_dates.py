"""The numbers that Stata, SPSS, SAS and R keep dates and durations as, turned into text."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from ipdma.data.date_spelling import SECONDS_A_DAY, calendar_days, date_texts, unit_of_time
from ipdma.data.spelling import number_text

Spell = Callable[[np.ndarray], list[str]]

# In days since 1970.
_YEAR_1, _YEAR_10000, _GREGORIAN_START, _YEAR_1960 = -719_162, 2_932_897, -141_428, -3653


def _dates(numbers: np.ndarray, days: np.ndarray) -> list[str]:
    """What is in no calendar stays a number, for `missing_codes` to name."""
    exists = (days >= _YEAR_1) & (days < _YEAR_10000)
    texts = date_texts(np.where(exists, days, 0)).astype(object)
    texts[~exists] = [number_text(number) for number in numbers[~exists]]
    return texts.tolist()


def _counted_from(origin: int, per_day: int) -> Spell:
    return lambda numbers: _dates(numbers, origin + numbers / per_day)


def _periods_since_1960(per_year: int, numbers: np.ndarray) -> list[str]:
    """Each period as its first day."""
    years, period = np.divmod(numbers.clip(-1e6, 1e6), per_year)
    first = np.ones(len(numbers))
    if per_year == 52:
        return _dates(numbers, calendar_days(1960 + years, first, first) + 7 * period)
    return _dates(numbers, calendar_days(1960 + years, 1 + period * 12 // per_year, first))


def _durations(unit: str, per_unit: int = 1) -> Spell:
    return lambda numbers: [f"{number_text(number / per_unit)} {unit}" for number in numbers]


_WIDTH = r"\d*\.?\d*"
_DISPLAY_FORMATS: dict[str, dict[str, Spell]] = {
    "Stata": {
        r"%-?t[cC][HhMmSs:._]*[Hh][HhMmSsAaPp:._]*": _durations("seconds", 1000),
        r"%-?t[cC].*": _counted_from(_YEAR_1960, 1000 * SECONDS_A_DAY),
        r"%-?t?d.*": _counted_from(_YEAR_1960, 1),
        **{
            f"%-?t{letter}.*": partial(_periods_since_1960, per_year)
            for letter, per_year in {"w": 52, "m": 12, "q": 4, "h": 2}.items()
        },
    },
    "SPSS": {
        f"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR){_WIDTH}": _counted_from(
            _GREGORIAN_START, SECONDS_A_DAY
        ),
        f"[DM]?TIME{_WIDTH}": _durations("seconds"),
    },
    "SAS": {
        "(?i)(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(B|E|IS)8601(D[NTXZ]|LX)|NLDATM[A-Z]*"
        f"|EURDFDT){_WIDTH}": _counted_from(_YEAR_1960, SECONDS_A_DAY),
        "(?i)(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]|JULIAN"
        f"|(B|E|IS)8601DA|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)){_WIDTH}": _counted_from(_YEAR_1960, 1),
        f"(?i)(TIME|TIMEAMPM|TOD|HHMM|MMSS|HOUR|(B|E|IS)8601TM){_WIDTH}": _durations("seconds"),
    },
}


def displayed_spelling(program: str, display_format: str) -> Spell | None:
    """None unless the format shows dates or durations."""
    formats = _DISPLAY_FORMATS[program].items()
    return next((spell for pattern, spell in formats if re.fullmatch(pattern, display_format)), None)


def r_spelling(classes: Sequence[str], units: Sequence[str], zones: Sequence[str]) -> Spell | None:
    """From a vector's attributes. None unless it holds dates or durations."""
    if "Date" in classes:
        return _counted_from(0, 1)
    if "POSIXct" in classes:
        return partial(_on_the_clock, zones[0] if zones and zones[0] in available_timezones() else "UTC")
    if len(units) == 1 and ("difftime" in classes or ("units" in classes and unit_of_time(units[0]))):
        return _durations(unit_of_time(units[0]) or units[0])
    return _durations("seconds") if {"Duration", "Interval", "ITime"} & set(classes) else None


def spelt(values: Any, spell: Spell) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.array([*spell(np.asarray(distinct, float)), None], object)[codes]


def _on_the_clock(zone: str, seconds: np.ndarray) -> list[str]:
    # The limit of pandas' times is 292 years from 1970.
    times = pd.to_datetime(seconds.clip(-9e9, 9e9), unit="s", utc=True).round("ms").tz_convert(zone)
    beyond = _counted_from(0, SECONDS_A_DAY)(seconds)
    return np.where(np.abs(seconds) < 9e9, times.astype(str), beyond).tolist()
