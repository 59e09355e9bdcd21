"""Columns of files that know each cell's type."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ipdma.data.spelling import number_text
from ipdma.data.stored_dates import Spell, spelt
from ipdma.data.table import Column
from ipdma.params.text import tidy

# A missing-value code among dates is short: -9, 999, 99999.
_LONGEST_CODE = 1e5


def typed_column(name: str, series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels, codes = list(series.cat.categories), series.cat.codes.to_numpy()
        texts = pa.array([cell_text(level) for level in levels], pa.string()).take(
            pa.array(codes, mask=codes < 0)
        )
        return Column(
            name,
            pa.chunked_array([texts]),
            order=tuple(tidy(cell_text(level)) for level in levels),
            typed_numbers=np.array([*map(is_number, levels), False])[codes],
        )
    kind, typed = pd.api.types.infer_dtype(series, skipna=True), None
    if kind not in ("boolean", "integer", "floating", "mixed-integer-float", "string"):
        typed = np.fromiter(map(is_number, series.astype(object)), bool, len(series))
        series = series.astype(object).map(cell_text, na_action="ignore").astype(object)
    values = pa.array(series, from_pandas=True)
    values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    if kind == "boolean":
        return Column(name, values.cast(pa.int8()), value_labels={"0": "false", "1": "true"})
    if pa.types.is_null(values.type):
        values = values.cast(pa.float64())
    if pa.types.is_float32(values.type):  # So that 99.9 is 99.9, not 99.900002.
        values = values.cast(pa.string()).cast(pa.float64())
    return Column(name, values, typed_numbers=typed)


def labelled_column(
    name: str,
    values: pd.Series,
    label: str | None,
    value_labels: Mapping[Any, str],
    coded_missing: np.ndarray,
    spell: Spell | None,
) -> Column:
    """With `spell`, numbers are dates or durations and become text, unless they have a label.

    The cells that are `coded_missing` must already be empty.
    """
    stored_as = {}
    if spell and pd.api.types.is_numeric_dtype(values):
        short = values[(values.abs() < _LONGEST_CODE) & (values % 1 == 0)].unique().astype(float)
        stored_as = dict(zip(map(number_text, short), spell(short), strict=True)) if len(short) else {}
        texts, labelled = (
            pd.Series(spelt(values, spell), values.index, object),
            values.isin(list(value_labels)),
        )
        texts[labelled] = values[labelled].map(number_text).astype(object)
        values = texts
    column = typed_column(name, values)
    return replace(
        column,
        label=tidy(label or "") or None,
        value_labels={cell_text(code): text for code, text in value_labels.items()} or column.value_labels,
        coded_missing=coded_missing,
        stored_as=stored_as,
    )


def is_number(cell: object) -> bool:
    return isinstance(cell, float | Decimal | Real) and not isinstance(cell, bool)


def cell_text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return number_text(cell) if isinstance(cell, float) else str(cell)
