"""The numbers that Stata, SPSS, SAS and R keep dates and durations as, turned into text."""

import re
from collections.abc import Callable, Collection, Mapping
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


def as_displayed(values: pd.Series, program: str, display_format: str, codes: Collection[Any]) -> pd.Series:
    """Text if the column's format shows dates or durations. Its labelled `codes` stay numbers."""
    for pattern, spell in _DISPLAY_FORMATS[program].items():
        if re.fullmatch(pattern, display_format) and pd.api.types.is_numeric_dtype(values):
            texts, coded = pd.Series(_spelt(values, spell), values.index, object), values.isin(list(codes))
            texts[coded] = values[coded].map(number_text).astype(object)
            return texts
    return values


def _spelt(values: Any, spell: Spell) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    return np.array([*spell(np.asarray(distinct, float)), None], object)[codes]


def _r_numbers(values: np.ndarray) -> np.ndarray:
    """R's latest of no dates is -Inf."""
    numbers = np.ma.filled(values.astype(float), np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _r_date(values: np.ndarray, _: Mapping[str, Any]) -> np.ndarray:
    return _spelt(_r_numbers(values), _counted_from(0, 1))


def _r_date_time(values: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    zone = str(attributes.get("tzone", [""])[0])
    zone = zone if zone in available_timezones() else "UTC"

    def on_its_clock(seconds: np.ndarray) -> list[str]:
        # The limit of pandas' times is 292 years from 1970.
        times = pd.to_datetime(seconds.clip(-9e9, 9e9), unit="s", utc=True).round("ms").tz_convert(zone)
        beyond = _counted_from(0, SECONDS_A_DAY)(seconds)
        return np.where(np.abs(seconds) < 9e9, times.astype(str), beyond).tolist()

    return _spelt(_r_numbers(values), on_its_clock)


def _r_duration(values: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    """lubridate's durations name no unit, and are seconds."""
    unit = str(attributes.get("units", ["secs"])[0])
    return _spelt(_r_numbers(values), _durations(unit_of_time(unit) or unit))


R_CLASSES: dict[str | bytes, Callable[..., np.ndarray]] = {
    "Date": _r_date,
    "POSIXct": _r_date_time,
    "difftime": _r_duration,
    "Duration": _r_duration,
}
