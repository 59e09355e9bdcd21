"""Columns that seem to stand for the outcome, or to come after it. They would flatter any model."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ipdma.stats.binary import Binary

_OUTCOME = re.compile(
    r"death|dead(?!_?space)|(?<!stu)died|deceased|mortal|surviv|recur|recover|relaps|progress|censor|follow_?up"
    r"|discharg|readmi|outcome|vital_?status|length_of_stay"
    r"|(^|_)(alive|mort|dth|surv|cens|fu|los|os|pfs|dfs|rfs|efs|dss)(_|time|status|$)"
    r"|^(status|event)(_(\d+|num|code))?$"
).search
_FOLLOW_UP = re.compile(r"^(([a-z]|sur|obs|event)_?)?time(_\d+)?$").search
_KNOWN_BEFORE = re.compile(
    r"prior|previous|history|famil|baseline|risk|score|predict|(^|_)(prev|pre|past|hx)_"
).search
_TIME_WORD = re.compile(r"time(_?to)?|(^|_)(tt?|days?|weeks?|months?|years?|yrs)(_to)?(?=_|$)")
_STATUS_WORD = re.compile(r"status|event|(^|_)(e|ev|stat|ind|flag)(?=_|$)")

# A category is not without events, or without survivors, by chance where this many were expected.
EXPECTED = 25
MANY_VALUES = 10
SAMPLED_ROWS = 50_000

FOLLOW_UP = "looks like a follow-up time"
STATUS = "looks like the status that goes with {}"


def known_only_later(
    columns: Mapping[str, np.ndarray | pd.Categorical],
    event: np.ndarray,
    time: np.ndarray | None,
    outcome: str,
) -> dict[str, str]:
    """The reason to doubt each column that is in doubt. They come in the order of the file."""
    rows = slice(None, None, len(event) // SAMPLED_ROWS + 1)
    numbers = {name: _as_numbers(values[rows]) for name, values in columns.items()}
    event, time = event[rows], None if time is None else time[rows]
    discrete = [
        name
        for name, values in columns.items()
        if isinstance(values, pd.Categorical) or len(pd.unique(numbers[name])) <= MANY_VALUES
    ]
    times = [name for name in columns if name not in discrete and np.mean(numbers[name] < 0) < 0.01]

    reasons = {}
    for name in times:
        if _FOLLOW_UP(_snake(name)) or (time is not None and _follows(numbers[name], time)):
            reasons[name] = FOLLOW_UP
        for status in [*discrete, outcome]:
            if _are_a_pair(name, status) and _is_positive_throughout(
                numbers[name], numbers.get(status, event)
            ):
                reasons |= {name: FOLLOW_UP, status: STATUS.format(name)}
    for name in columns:
        if _OUTCOME(_snake(name)) and not _KNOWN_BEFORE(_snake(name)):
            reasons.setdefault(name, "its name suggests an outcome, or something recorded during follow-up")
        if name not in reasons and (reason := _tells_the_outcome(numbers[name], name in discrete, event)):
            reasons[name] = reason
    order = list(columns)
    for name in [name for name in times if reasons.get(name) == FOLLOW_UP]:
        beside = [other for other in discrete if abs(order.index(other) - order.index(name)) == 1]
        # A status shortens its time, ends it before the outcome's, or goes with the outcome.
        signs = [numbers[name], event, *([] if time is None else [(numbers[name] == time) * 1.0])]
        strengths = [max(abs(_correlation(numbers[other], sign)) for sign in signs) for other in beside]
        if max(strengths, default=0) > 0.2 and not reasons.keys() & beside:
            reasons[beside[np.argmax(strengths)]] = STATUS.format(name)
    return {name: reasons[name] for name in columns if name in reasons}


def _as_numbers(values: np.ndarray | pd.Categorical) -> np.ndarray:
    return np.where(values.codes < 0, np.nan, values.codes) if isinstance(values, pd.Categorical) else values


def _snake(name: str) -> str:
    """`osTime2` as os_time_2."""
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def _are_a_pair(time: str, status: str) -> bool:
    """As `stroke_days` and `stroke`, or `time2` and `status2`."""
    stem, has_time_word = _TIME_WORD.subn("", _snake(time))
    return bool(has_time_word) and stem.replace("_", "") == _STATUS_WORD.sub("", _snake(status)).replace(
        "_", ""
    )


def _is_positive_throughout(times: np.ndarray, status: np.ndarray) -> bool:
    """Unlike the years that someone has smoked, follow-up runs whatever the status."""
    return bool((pd.Series(times > 0).groupby(status).mean() > 0.5).all())


def _follows(numbers: np.ndarray, time: np.ndarray) -> bool:
    """Whether it often ends with the outcome's follow-up, or is that in another unit."""
    equal, by_chance = (np.mean(numbers == other) for other in (time, np.roll(time, len(time) // 2)))
    return bool(equal > 0.1 + 3 * by_chance) or _correlation(numbers, time) > 0.7


def _tells_the_outcome(numbers: np.ndarray, is_discrete: bool, event: np.ndarray) -> str:
    if abs(_correlation(numbers, event)) > 0.8:
        return "nearly the same as the outcome"
    if abs(_correlation(np.isnan(numbers) * 1.0, event)) > 0.8:
        return "whether it was recorded gives the outcome away"
    known = ~np.isnan(numbers + event)
    numbers, event = numbers[known], event[known]
    if min(event.sum(), (1 - event).sum()) < EXPECTED:
        return ""
    if is_discrete:
        counts = np.array([np.bincount(pd.factorize(numbers)[0], kind) for kind in (event, 1 - event)])
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        if ((counts == 0) & (expected >= EXPECTED)).any():
            return "one of its categories gives the outcome away"
    elif abs(Binary(event).concordance(numbers)["c"].value - 0.5) > 0.48:
        return "alone it tells the outcome almost perfectly"
    return ""


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    """0 where either is constant."""
    known = ~np.isnan(one + other)
    if known.sum() < MANY_VALUES:
        return 0
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(one[known], other[known])[0, 1]))
