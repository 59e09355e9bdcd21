"""Tables that people lay out themselves: delimited text and spreadsheets."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from ipdma.data.formulas import uncalculated_columns
from ipdma.data.spelling import as_number
from ipdma.data.table import Column, Table, check_size
from ipdma.data.typed import cell_text, is_number
from ipdma.errors import DataError
from ipdma.params.data import Reading
from ipdma.params.text import fold, open_text, some, tidy

Row = tuple[int, list[str]]
Address = tuple[int, int]

_SAMPLED_ROWS = 100
_CELLS_AT_ONCE = 200_000
_UNCALCULATED = (
    "holds formulas that were never calculated. Open the workbook in Excel and save it. In LibreOffice, "
    "press Ctrl+Shift+F9 first."
)


def read_delimited(path: Path, reading: Reading) -> Table:
    with path.open("rb") as raw:
        lines_in_all = sum(block.count(b"\n") for block in iter(partial(raw.read, 1 << 20), b""))
    check_size(path.name, lines_in_all - _SAMPLED_ROWS, 0)
    try:
        with open_text(path, reading.encoding) as file:
            start = list(islice(file, _SAMPLED_ROWS))
            if start and re.fullmatch(r'"?sep=."?\s*', start[0]):
                start[0] = "\n"
            separator = _separator(start)
            columns, lines = _columns(
                path.name, "line", _split(chain(start, file), separator, path.name), reading
            )
            return Table(path.name, columns, lines, "line", reading, {","} if separator == ";" else set())
    except (LookupError, UnicodeError) as error:
        raise DataError(
            f"{path.name} cannot be read as `{reading.encoding}`. Check `read.encoding`."
        ) from error


def _separator(lines: list[str]) -> str:
    """The one that splits most lines alike. A comma loses a tie, since it may be a decimal mark."""
    unquoted = re.sub(r'"[^"]*"', "x", "".join(lines))
    filled = [line for line in re.split(r"[\r\n]+", unquoted) if line.strip()]

    def agreeing(separator: str) -> int:
        counts = Counter(line.count(separator) for line in filled if separator in line)
        return max(counts.values(), default=0)

    best = max("\t;|,", key=agreeing)
    spaced = filled and all(" " in line.strip() for line in filled)
    return best if agreeing(best) else " " if spaced else ","


def _split(lines: Iterable[str], separator: str, source: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and _holds_whole_rows(cells, separator):
                raise DataError(
                    f"A quotation mark joins lines {line} to {reader.line_num} of {source} into one row, "
                    "but each looks like a row of its own. Remove the marks, or save the file as a workbook."
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"Line {line} of {source} has a quotation mark that is not closed properly."
        ) from error


def _holds_whole_rows(cells: list[str], separator: str) -> bool:
    """Ditto marks or inches in two rows quote all that lies between them."""
    text = separator.join(cell if re.search("[\r\n]", cell) else "x" for cell in cells)
    return len(cells) > 2 and {line.count(separator) for line in re.split("[\r\n]+", text)} == {
        len(cells) - 1
    }


def read_workbook(path: Path, reading: Reading) -> Table:
    from python_calamine import CalamineWorkbook

    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = [name for name in book.sheet_names if reading.sheet is None or fold(name) == fold(reading.sheet)]
    tells_merges = path.suffix.lower() != ".ods"
    sheets = [book.get_sheet_by_name(name, load_merged_cells=tells_merges) for name in names]
    # Notes and lists of codes have one or two columns.
    tables = (
        [sheet for sheet in sheets if sheet.width > 2]
        or [sheet for sheet in sheets if sheet.width]
        or sheets[:1]
    )
    if len(tables) != 1:
        raise DataError(
            f"{path.name} has the sheets {some(book.sheet_names)}. Name the one to read: `read: "
            f"{{sheet: NAME}}`."
        )
    cells = tables[0].to_python(skip_empty_area=False)
    rows = ((line, [*map(cell_text, row)]) for line, row in enumerate(cells, start=1))
    columns, lines = _columns(path.name, "row", rows, reading)
    uncalculated, body = uncalculated_columns(path, tables[0].name), [cells[line - 1] for line in lines]
    merges = tables[0].merged_cell_ranges if tells_merges and body else []
    filled = _fill_down(cells, [merge for merge in merges if merge[0][0] + 1 >= lines[0]], path.name)
    for position, column in enumerate(columns):
        if position in filled:
            column = replace(column, values=pa.chunked_array([[cell_text(row[position]) for row in body]]))
        typed = np.array([is_number(row[position]) for row in body], bool)
        problem = _UNCALCULATED if position in uncalculated else None
        columns[position] = replace(column, typed_numbers=typed, problem=problem)
    return Table(path.name, columns, lines, "row", reading)


def _fill_down(cells: list[list], merges: list[tuple[Address, Address]], source: str) -> set[int]:
    """Give a merged cell's value to each of its rows. Returns the columns' positions."""
    taken: dict[int, dict[int, object]] = {}
    for (top, left), (bottom, _) in merges:
        for at, row in enumerate(cells[top + 1 : bottom + 1], start=top + 1):
            if left < len(row):
                taken.setdefault(at, {})[left] = cells[top][left]
    for at, values in taken.items():
        if 2 * len(values) > len(cells[at]) and any(cell != "" for cell in cells[at]):
            raise DataError(
                f"Most cells in row {at + 1} of {source} are merged with those above, so it may not be a row "
                "of its own. Unmerge them, and give each participant one whole row."
            )
        for position, value in values.items():
            cells[at][position] = value
    return {position for values in taken.values() for position in values}


def _columns(
    source: str, unit: str, rows: Iterator[Row], reading: Reading
) -> tuple[list[Column], np.ndarray]:
    """The columns under the header, and each row's line."""
    rows = (row for row in rows if "".join(row[1]).strip())
    start = list(islice(rows, _SAMPLED_ROWS))
    if not start:
        raise DataError(f"{source} is empty.")
    if names := reading.column_names:
        header = list(names)
        if list(map(fold, start[0][1])) == list(map(fold, names)):
            start = start[1:]
    else:
        position = _header_position(start, source)
        header, start = start[position][1], start[position + 1 :]
        # R's write.table gives the column of row names no heading.
        if start and all(len(cells) == len(header) + 1 and cells[-1].strip() for _, cells in start):
            header = ["", *header] if start[0][1][0] == "1" else header
    # In text, a cell beyond the names may be a slipped separator. In a workbook it is a note in the margin.
    while unit == "line" and header and not tidy(header[-1]):
        header.pop()
    width, lines = len(header), array("i")
    columns: list[list[pa.Array]] = [[] for _ in header]
    check_size(source, 0, width)
    for cells in _batches(chain(start, rows), width, lines, unit, source):
        for position, chunks in enumerate(columns):
            chunks.append(cells.take(np.arange(position, len(cells), width)))
    named = [
        Column(name, pa.chunked_array(chunks, pa.string()))
        for name, chunks in zip(header, columns, strict=True)
    ]
    return named, np.array(lines)


def _batches(rows: Iterator[Row], width: int, lines: array, unit: str, source: str) -> Iterator[pa.Array]:
    """The cells row after row, so that only a batch of them is ever held as Python strings."""
    batch: list[str] = []
    for line, cells in rows:
        lines.append(line)
        batch += cells if len(cells) == width else _fitted(cells, width, unit, line, source)
        if len(batch) >= _CELLS_AT_ONCE:
            check_size(source, len(lines), width)
            yield pa.array(batch, pa.string())
            batch = []
    yield pa.array(batch, pa.string())


def _fitted(cells: list[str], width: int, unit: str, line: int, source: str) -> list[str]:
    if len(cells) < width or any(map(str.strip, cells[width:])):
        raise DataError(
            f"{unit.capitalize()} {line} of {source} has {len(cells)} cell(s), but there are {width} column "
            "names. Look there for a lost or extra separator, a note, or a column without a name."
        )
    return cells[:width]


def _header_position(rows: list[Row], source: str) -> int:
    """The fullest row before the numbers begin. Titles and notes above it are narrower."""
    filled = [[cell for cell in cells if cell.strip()] for _, cells in rows]
    widest = max(map(len, filled))
    candidates: list[int] = []
    for position, cells in enumerate(filled):
        if 2 * len(cells) <= widest and (candidates or position + 1 < len(filled)):
            continue
        numbers = sum(not np.isnan(as_number(cell)) for cell in cells)
        if numbers and candidates:
            break
        if 2 * numbers < len(cells):
            candidates.append(position)
        elif len(cells) > 2 or len(cells) == widest:
            break
    if not candidates:
        raise DataError(
            f"{source} starts with numbers, not with column names. Add a header, or list the names: "
            "`read: {column_names: [age, sex, ...]}`, or --columns for `ipdma init`."
        )
    return max(candidates, key=lambda position: len(filled[position]) + (not rows[position][1][0].strip()))
