"""Numbers and lists as a journal prints them."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

Writer = Callable[[float], str]

NOT_AVAILABLE = "–"
WITHHELD = "*"


def number(value: float, digits: int = 2) -> str:
    if not math.isfinite(value):
        return NOT_AVAILABLE
    return f"{value:z,.{digits}f}".replace("-", "−")


def count(value: float) -> str:
    return number(value, 0)


def percent(share: float, digits: int = 0) -> str:
    return f"{number(100 * share, digits)}%" if math.isfinite(share) else NOT_AVAILABLE


def level_label(level: float) -> str:
    """0.95 as "95%"."""
    return f"{100 * level:g}%"


def interval(lower: float, upper: float, digits: int = 2) -> str:
    if not (math.isfinite(lower) and math.isfinite(upper)):
        return NOT_AVAILABLE
    return f"{number(lower, digits)} to {number(upper, digits)}"


def with_interval(value: float, lower: float, upper: float, digits: int = 2) -> str:
    limits = interval(lower, upper, digits)
    return number(value, digits) + ("" if limits == NOT_AVAILABLE else f" ({limits})")


def with_level(row: Any, level: float, digits: int = 2) -> str:
    """ "0.79 (95% CI 0.76 to 0.82)", for anything with an `estimate`, a `lower` and an `upper`."""
    limits = f" ({level_label(level)} CI {interval(row.lower, row.upper, digits)})"
    return number(row.estimate, digits) + (limits if math.isfinite(row.lower) else "")


def percent_interval(lower: float, upper: float, digits: int = 0) -> str:
    if not (math.isfinite(lower) and math.isfinite(upper)):
        return NOT_AVAILABLE
    return f"{percent(lower, digits)} to {percent(upper, digits)}"


def with_se(value: float, se: float, digits: int = 2) -> str:
    return f"{number(value, digits)} ({number(se, digits)})" if math.isfinite(value) else NOT_AVAILABLE


def digits_for(ses: Any) -> int:
    """Two decimals, or as many more as it takes for a typical standard error not to print as 0."""
    ses = np.asarray(ses, float)
    ses = ses[np.isfinite(ses) & (ses > 0)]
    return max(2, math.ceil(-math.log10(np.median(ses)))) if len(ses) else 2


def p_value(p: float) -> str:
    if math.isnan(p):
        return NOT_AVAILABLE
    if p < 0.001:
        return "<0.001"
    return ">0.99" if p > 0.99 else number(p, 3 if p < 0.1 else 2)


def p_clause(p: float) -> str:
    """ "p = 0.16" or "p < 0.001"."""
    text = p_value(p)
    return f"p {text[0]} {text[1:]}" if text[0] in "<>" else f"p = {text}"


def counted(n: float, noun: str, plural: str | None = None) -> str:
    """ "1 study", "11,022 participants"."""
    plural = plural or (noun[:-1] + "ies" if noun.endswith("y") else noun + "s")
    return f"{count(n)} {noun if n == 1 else plural}"


def listed(names: Iterable[str], most: int = 6) -> str:
    """ "A, B and C", or "A, B, C and 40 others"."""
    items = list(names)
    if len(items) > most:
        items = [*items[: most - 1], f"{count(len(items) - most + 1)} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def study_name(study: str) -> str:
    """In a sentence, a name that is a number needs its noun."""
    return f"study {study}" if study.isdigit() else study
