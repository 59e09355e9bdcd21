"""Any data file as a `Table`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ipdma.data.grid import read_delimited, read_workbook
from ipdma.data.spelling import number_text
from ipdma.data.stored_dates import R_CLASSES, as_displayed
from ipdma.data.table import Column, Table, check_size
from ipdma.errors import DataError, IpdmaError
from ipdma.params import limits
from ipdma.params.data import Reading
from ipdma.params.text import some, suggestion, tidy


def read_table(data: str | Path | pd.DataFrame, reading: Reading | None = None) -> Table:
    """The file's extension gives its format. Any other extension is delimited text."""
    reading = reading or Reading()
    if isinstance(data, pd.DataFrame):
        return _from_frame(data, "the data frame", reading)
    path = Path(data)
    kind, reader = _FORMATS.get(path.suffix.lower(), ("text", read_delimited))
    try:
        if path.is_dir():
            raise DataError(f"{path} is a folder. Name one data file, or a file for each study.")
        if not path.is_file():
            neighbours = [other.name for other in path.parent.glob("*") if other != path]
            raise DataError(f"There is no data file {path}.{suggestion(path.name, neighbours)}")
        size = path.stat().st_size
        if size > limits.FILE_BYTES:
            raise DataError(f"{path.name} is over {limits.FILE_BYTES / 1e9:g} GB, the limit for one file.")
        if not size:
            raise DataError(f"{path.name} is empty.")
        return reader(path, reading)
    except (IpdmaError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise DataError(f"{path.name} cannot be read as {kind}: {error}") from error


def _from_frame(frame: pd.DataFrame, source: str, reading: Reading) -> Table:
    check_size(source, *frame.shape)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_column(str(name), series) for name, series in frame.items()]
    return Table(source, columns, np.arange(1, len(frame) + 1), reading=reading)


def _column(name: str, series: pd.Series) -> Column:
    order: tuple[str, ...] = ()
    if isinstance(series.dtype, pd.CategoricalDtype):
        order = tuple(tidy(str(level)) for level in series.cat.categories)
        texts = pa.array([str(level) for level in series.cat.categories], pa.string())
        codes = series.cat.codes.to_numpy()
        return Column(name, pa.chunked_array([texts.take(pa.array(codes, mask=codes < 0))]), order=order)
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind not in ("boolean", "integer", "floating", "mixed-integer-float", "string"):
        series = series.astype(object).map(_cell_text, na_action="ignore").astype(object)
    values = pa.array(series, from_pandas=True)
    values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    if kind == "boolean":
        return Column(name, values.cast(pa.int8()), value_labels={"0": "false", "1": "true"})
    if pa.types.is_null(values.type):
        values = values.cast(pa.float64())
    if pa.types.is_float32(values.type):  # So that 99.9 is 99.9, not 99.900002.
        values = values.cast(pa.string()).cast(pa.float64())
    return Column(name, values)


def _cell_text(cell: object) -> str:
    return number_text(cell) if isinstance(cell, float) else str(cell)


def _read_parquet(path: Path, reading: Reading) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        check_size(path.name, file.metadata.num_rows, file.metadata.num_columns)
        return _from_frame(file.read().to_pandas(), path.name, reading)


def _read_r(path: Path, reading: Reading) -> Table:
    import rdata

    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore"
        )  # One for each R class, such as a tibble, that it reads as its parent.
        read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
        content = read(path, constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **R_CLASSES})
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {str(name): frame for name, frame in objects.items() if isinstance(frame, pd.DataFrame)}
    chosen = [frame for name, frame in frames.items() if reading.sheet in (None, name)]
    if not frames:
        raise DataError(f"{path.name} holds no data frame.")
    if len(chosen) != 1:
        raise DataError(f"{path.name} holds {some(frames)}. Name the one to read: `read: {{sheet: NAME}}`.")
    return _from_frame(chosen[0], path.name, reading)


def _read_labelled(path: Path, reading: Reading) -> Table:
    """SPSS, Stata and SAS files, with their labels and their own missing codes."""
    import pyreadstat

    suffix = path.suffix.lower()
    reader = {".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport", ".por": "por"}.get(suffix, "sav")
    program = {"dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}.get(reader, "SPSS")
    # Its own conversion stops at a missing-value code among dates, and drops a duration's whole days.
    options = {"row_limit": limits.ROWS + 1, "disable_datetime_conversion": True}
    options |= {} if suffix in (".xpt", ".por") else {"user_missing": True}
    encoding = {"encoding": reading.encoding} if reading.encoding else {}
    frame, meta = getattr(pyreadstat, f"read_{reader}")(str(path), **options, **encoding)
    value_labels = meta.variable_value_labels
    if reading.catalog:
        formats = pyreadstat.read_sas7bcat(str(reading.catalog))[1].value_labels
        value_labels = {name: formats.get(used, {}) for name, used in meta.variable_to_label.items()}
    columns = []
    for name, series in frame.items():
        coded = series.isin(meta.missing_user_values.get(name, []))
        for bounds in meta.missing_ranges.get(name, []):
            low, high = bounds["lo"], bounds["hi"]
            coded |= series == low if low == high else series.between(low, high)
        values = series.mask(coded).infer_objects() if coded.any() else series
        labels = value_labels.get(name, {})
        values = as_displayed(values, program, meta.original_variable_types.get(name) or "", labels)
        if meta.readstat_variable_types.get(name) == "float" and values.dtype == float:
            values = values.astype(np.float32)
        columns.append(
            replace(
                _column(name, values),
                label=tidy(meta.column_names_to_labels.get(name) or "") or None,
                value_labels={_cell_text(code): label for code, label in labels.items()},
                coded_missing=coded.to_numpy(),
            )
        )
    return Table(path.name, columns, np.arange(1, len(frame) + 1), reading=reading)


_FORMATS: dict[str, tuple[str, Callable[[Path, Reading], Table]]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], ("a workbook", read_workbook)),
    **dict.fromkeys([".sav", ".zsav", ".por"], ("an SPSS file", _read_labelled)),
    **dict.fromkeys([".sas7bdat", ".xpt"], ("a SAS file", _read_labelled)),
    **dict.fromkeys([".rds", ".rda", ".rdata"], ("an R data file", _read_r)),
    **dict.fromkeys([".parquet", ".pq"], ("a Parquet file", _read_parquet)),
    ".dta": ("a Stata file", _read_labelled),
}
