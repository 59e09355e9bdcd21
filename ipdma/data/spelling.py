"""Which texts are numbers, whichever way they are written."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_PLAIN = r"[-+]?([0-9]+{mark}?[0-9]*|{mark}[0-9]+)([eE][-+]?[0-9]+)?"
_WITH_POINT, _WITH_COMMA = _PLAIN.format(mark=r"\."), _PLAIN.format(mark=",")
# 1,234 and 1.234 are each a whole number in some countries and a fraction in others.
_OPEN = r"[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}"
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9][0-9]{0,2}([, '’][0-9]{3})+(\.[0-9]+)?"),
    ",": re.compile(r"[-+]?[1-9][0-9]{0,2}([. '’][0-9]{3})+(,[0-9]+)?"),
}
_LOOKS_NUMERIC = r"^[-+−–＋－]?[\p{Nd}.,．][\p{Nd}.,．'’\p{Zs}]*$"


def number_text(number: float) -> str:
    return f"{number + 0:.15g}"


def as_number(text: str, decimal: str = ".") -> float:
    """One text as a number, or NaN. `decimal` decides only where the text leaves the mark open."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").strip()
    for mark in (decimal, "," if decimal == "." else "."):
        if _GROUPED[mark].fullmatch(text):
            text = re.sub(rf"[^-+0-9{mark}]", "", text)
        if re.fullmatch(_WITH_POINT if mark == "." else _WITH_COMMA, text):
            return float(text.replace(",", "."))
    return np.nan


def decimal_marks(texts: pa.Array) -> set[str]:
    """The marks that these texts certainly use as a decimal mark."""
    candidates = texts.filter(pc.invert(_match(texts, _OPEN.format(mark=".,"))))
    patterns = {".": r"[-+]?[0-9,]*\.[0-9]+([eE][-+]?[0-9]+)?", ",": r"[-+]?[0-9.]*,[0-9]+([eE][-+]?[0-9]+)?"}
    return {mark for mark, pattern in patterns.items() if pc.any(_match(candidates, pattern)).as_py()}


def as_numbers(
    texts: pa.Array, decimal: str | None, file_marks: Iterable[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each trimmed text as a number or NaN, and which of them could be read in two ways.

    Without a declared mark, the column's own numbers decide, and then the rest of the file. A point is never
    taken for a thousands separator unless the decimal comma is declared.
    """
    numbers, undecided = np.full(len(texts), np.nan), np.zeros(len(texts), bool)
    with_comma = _mask(pc.match_substring(texts, ","))
    if decimal is None and (with_comma.any() or "," in file_marks):
        marks = decimal_marks(texts) or set(file_marks)
        decimal = "," if marks == {","} else "."
        if len(marks) != 1:
            undecided |= _mask(_match(texts, _OPEN.format(mark=",")))
        if "," in marks:
            undecided |= _mask(_match(texts, _OPEN.format(mark=".")))
    plain = _mask(_match(texts, _WITH_COMMA if decimal == "," else _WITH_POINT))
    usual = texts.filter(plain)
    numbers[plain] = pc.cast(
        pc.replace_substring(usual, ",", ".") if with_comma.any() else usual, pa.float64()
    )
    others = np.flatnonzero(~plain)
    rest = texts.take(others)
    numeric = _mask(pc.or_(pc.match_substring_regex(rest, _LOOKS_NUMERIC), _match(rest, _WITH_POINT)))
    numbers[others[numeric]] = [as_number(text, decimal or ".") for text in rest.filter(numeric).to_pylist()]
    numbers[np.isinf(numbers)] = np.nan
    return numbers, undecided


def _match(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, f"^({pattern})$")


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)
