"""Any data file as a `Table`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ipdma.data.grid import read_delimited, read_workbook
from ipdma.data.read_r import read_r
from ipdma.data.stored_dates import displayed_spelling
from ipdma.data.table import Table, check_size
from ipdma.data.typed import labelled_column, typed_column
from ipdma.errors import DataError, IpdmaError
from ipdma.params import limits
from ipdma.params.data import Reading
from ipdma.params.text import suggestion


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
    columns = [typed_column(str(name), series) for name, series in frame.items()]
    return Table(source, columns, np.arange(1, len(frame) + 1), reading=reading)


def _read_parquet(path: Path, reading: Reading) -> Table:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        check_size(path.name, file.metadata.num_rows, file.metadata.num_columns)
        # As floats, which whole numbers with gaps would become, long ids merge.
        frame = file.read().to_pandas(
            types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None
        )
    return _from_frame(frame, path.name, reading)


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
        spell = displayed_spelling(program, meta.original_variable_types.get(name) or "")
        values = series.mask(coded).infer_objects() if coded.any() else series
        if meta.readstat_variable_types.get(name) == "float" and values.dtype == float and not spell:
            values = values.astype(np.float32)
        label, labels = meta.column_names_to_labels.get(name), value_labels.get(name, {})
        columns.append(labelled_column(name, values, label, labels, coded.to_numpy(), spell))
    return Table(path.name, columns, np.arange(1, len(frame) + 1), reading=reading)


_FORMATS: dict[str, tuple[str, Callable[[Path, Reading], Table]]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], ("a workbook", read_workbook)),
    **dict.fromkeys([".sav", ".zsav", ".por"], ("an SPSS file", _read_labelled)),
    **dict.fromkeys([".sas7bdat", ".xpt"], ("a SAS file", _read_labelled)),
    **dict.fromkeys([".rds", ".rda", ".rdata"], ("an R data file", read_r)),
    **dict.fromkeys([".parquet", ".pq"], ("a Parquet file", _read_parquet)),
    ".dta": ("a Stata file", _read_labelled),
}
