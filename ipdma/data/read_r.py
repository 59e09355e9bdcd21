"""R's data frames, with the labels and missing codes that haven, Hmisc and foreign attach."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ipdma.data.r_objects import RObject, read_r_object
from ipdma.data.stored_dates import r_spelling
from ipdma.data.table import Column, Table, check_size
from ipdma.data.typed import labelled_column, typed_column
from ipdma.errors import DataError
from ipdma.params.data import Reading
from ipdma.params.text import some

_NA_INTEGER_64 = -(2**63)


def read_r(path: Path, reading: Reading) -> Table:
    content = read_r_object(path)
    objects = [(path.stem, content)] if _is_frame(content) else content.named()
    frames = {name: each for name, each in objects if isinstance(each, RObject) and _is_frame(each)}
    chosen = [frame for name, frame in frames.items() if reading.sheet in (None, name)]
    if not frames:
        raise DataError(f"{path.name} holds no data frame.")
    if len(chosen) != 1:
        raise DataError(f"{path.name} holds {some(frames)}. Name the one to read: `read: {{sheet: NAME}}`.")
    frame, size = chosen[0], _size(chosen[0])
    check_size(path.name, size, len(frame.value))
    # The package foreign keeps the columns' labels with the frame.
    listed = frame.attribute("variable.labels") or frame.attribute("var.labels")
    labels = (
        dict(zip(frame.attribute("names"), listed, strict=True)) if len(listed) == len(frame.value) else {}
    )
    columns = [
        replace(column, label=column.label or labels.get(name) or None)
        for name, vector in frame.named()
        for column in _columns(name or "", vector, size)
    ]
    return Table(path.name, columns, np.arange(1, size + 1), reading=reading)


def _is_frame(content: RObject) -> bool:
    return "data.frame" in content.attribute("class")


def _size(frame: RObject) -> int:
    """Rows without names are stored as NA and their number."""
    names = frame.attribute("row.names")
    return int(abs(names[1])) if len(names) == 2 and pd.isna(names[0]) else len(names)


def _columns(name: str, vector: RObject, size: int) -> Iterator[Column]:
    """A matrix or a frame within the frame gives a column for each of its own, as in R's `write.csv`."""
    values, classes = vector.value, vector.attribute("class")
    if _is_frame(vector):
        for part, each in vector.named():
            yield from _columns(f"{name}.{part}", each, size)
    elif not isinstance(values, np.ndarray) or "Period" in classes or len(values) < size:
        kind = f"of the class {classes[0]}" if classes else "that is not plain numbers or text"
        problem = f"is an R object {kind}. In R, make it numbers, text, a factor or a date."
        yield replace(typed_column(name, pd.Series(np.full(size, np.nan))), problem=problem)
    elif len(values) == size:
        yield _column(name, vector)
    else:
        headings = next((each.value for each in vector.attribute("dimnames")[1:]), None)
        for position, cells in enumerate(values.reshape(-1, size)):
            heading = position + 1 if headings is None or position >= len(headings) else headings[position]
            yield _column(f"{name}.{heading}", replace(vector, value=cells))


def _column(name: str, vector: RObject) -> Column:
    values, classes = pd.Series(vector.value, dtype=vector.value.dtype), vector.attribute("class")
    label = next((text for text in vector.attribute("label") if isinstance(text, str)), None)
    if "factor" in classes:
        levels = ["NA" if level is None else level for level in vector.attribute("levels")]
        texts = values.map(dict(enumerate(levels, start=1)))
        values = pd.Series(pd.Categorical(texts, list(dict.fromkeys(levels))))
        return labelled_column(name, values, label, {}, np.zeros(len(values), bool), None)
    coded = values.isin(vector.attribute("na_values")) & values.notna()
    if bounds := vector.attribute("na_range"):
        coded |= values.between(*bounds)
    values = values.mask(coded)
    if vector.is_logical:
        values = values.astype("boolean")
    elif "integer64" in classes:
        whole = vector.value.view(np.int64)
        values = pd.Series(pd.arrays.IntegerArray(whole, whole == _NA_INTEGER_64))
    elif values.dtype == float:
        # haven keeps the letter of Stata's .a to .z in an unused byte of NA.
        coded |= values.isna() & ((vector.value.view(np.int64) >> 32) & 255 > 0)
    spell = r_spelling(classes, _units(vector), vector.attribute("tzone"))
    if spell and values.dtype == float:
        values = values.mask(np.isinf(values))  # The latest of no dates is -Inf.
    return labelled_column(name, values, label, _value_labels(vector), coded.to_numpy(), spell)


def _units(vector: RObject) -> list[str]:
    """The package units keeps a numerator and a denominator. A rate has no unit of time."""
    parts = dict(vector.attributes.get("units", RObject()).named())
    if "numerator" not in parts:
        return vector.attribute("units")
    return [] if len(parts["denominator"].value) else list(parts["numerator"].value)


def _value_labels(vector: RObject) -> dict[Any, str]:
    labels = vector.attributes.get("labels") or vector.attributes.get("value.labels") or RObject()
    codes = {code: label for label, code in labels.named() if label and isinstance(code, str | float)}
    known = [code for code in codes if not pd.isna(code)]
    # foreign lists them backwards.
    return {code: codes[code] for code in (known if "labels" in vector.attributes else sorted(known))}
