"""A file's columns as they are stored, and their cells as numbers and words."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ipdma.data.cells import (
    Cells,
    Place,
    code_key,
    has_numbers_as_labels,
    has_twins,
    is_missing_word,
    merge_spellings,
)
from ipdma.data.spelling import as_numbers, decimal_marks, number_text
from ipdma.errors import DataError
from ipdma.params import limits
from ipdma.params.data import Reading
from ipdma.params.text import fold, some, suggestion, tidy

_SAMPLED_ROWS = 500


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: pa.ChunkedArray
    """Numbers or text."""
    label: str | None = None
    value_labels: Mapping[str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()
    coded_missing: np.ndarray | None = None
    """The cells that the file itself declares missing. They are null in `values`."""
    typed_numbers: np.ndarray | None = None
    """Among text, the cells that the file stores as numbers. Their decimal mark is a point."""
    stored_as: Mapping[str, str] = field(default_factory=dict)
    """As in `Cells`."""
    problem: str | None = None
    """Why it cannot be used, which matters only once it is. It follows the column's name in a message."""

    @property
    def is_text(self) -> bool:
        return not (pa.types.is_floating(self.values.type) or pa.types.is_integer(self.values.type))

    @cached_property
    def labels(self) -> dict[str, str]:
        """The value labels, by `code_key`."""
        return {code_key(code): tidy(label) for code, label in self.value_labels.items() if tidy(label)}

    def take(self, rows: np.ndarray) -> "Column":
        coded, typed = (
            None if mask is None else mask[rows] for mask in (self.coded_missing, self.typed_numbers)
        )
        return replace(self, values=self.values.take(rows), coded_missing=coded, typed_numbers=typed)

    def written(self) -> "Column":
        """Without the cells that are stored as numbers."""
        if self.typed_numbers is None:
            return self
        return replace(
            self, values=pc.if_else(self.typed_numbers, pa.scalar(None, self.values.type), self.values)
        )

    def distinct_texts(self) -> tuple[np.ndarray, pa.Array]:
        """Each row's position among the distinct, trimmed texts. A null is an empty text."""
        encoded = pc.dictionary_encode(self.values, null_encoding="encode").combine_chunks()
        texts = encoded.dictionary.cast(pa.large_string()).fill_null("")
        return encoded.indices.to_numpy(), pc.utf8_trim(pc.utf8_trim_whitespace(texts), "\0\u200b\ufeff ")


def check_size(source: str, rows: int, columns: int) -> None:
    if rows > limits.ROWS or columns > limits.COLUMNS:
        size = f"{limits.ROWS:,} rows" if rows > limits.ROWS else f"{limits.COLUMNS:,} columns"
        raise DataError(f"{source} has more than {size}, which is the limit.")


def _place(unit: str, lines: np.ndarray, source: str, row: int) -> str:
    return f"{unit} {lines[row]} of {source}"


def _by_name(columns: Sequence[Column]) -> dict[str, Column]:
    """Those that have a name. One that repeats a name is numbered, and neither can be used."""
    counts, named = Counter(tidy(column.name) for column in columns), {}
    for position, column in enumerate(columns, start=1):
        if not (name := tidy(column.name)):
            continue
        if counts[name] > 1:
            problem = (
                f'is unclear, since there is more than one column called "{name}". Rename or remove one.'
            )
            name = f"{name} (column {position})" if name in named else name
            column = replace(column, name=name, problem=problem)
        named[name] = column
    return named


class Table:
    """Columns are found whatever the case of their names. Errors name the column and the line."""

    def __init__(
        self,
        source: str,
        columns: Sequence[Column],
        lines: np.ndarray,
        unit: str = "row",
        reading: Reading | None = None,
        usual_marks: Set[str] = frozenset(),
    ) -> None:
        """`usual_marks` is the decimal mark that the file's layout suggests, should no number show one."""
        self._usual_marks = usual_marks
        self.source, self.lines, self.unit, self.reading = source, lines, unit, reading or Reading()
        self.place: Place = partial(_place, unit, lines, source)
        check_size(source, len(lines), len(columns))
        self._columns = _by_name(columns)
        if not len(lines) or not self._columns:
            raise DataError(f"{source} has no rows of data.")

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self._columns or fold(name) in self._by_fold

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def take(self, rows: np.ndarray) -> "Table":
        """The rows of a mask, or at these positions."""
        positions = np.arange(len(self))[rows]
        columns = [column.take(positions) for column in self._columns.values()]
        return Table(self.source, columns, self.lines[positions], self.unit, self.reading, self._usual_marks)

    @cached_property
    def _by_fold(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._columns:
            names.setdefault(fold(name), []).append(name)
        return names

    def column(self, name: str) -> Column:
        found = [name] if name in self._columns else self._by_fold.get(fold(name), [])
        if len(found) > 1:
            raise DataError(
                f"`{name}` could be any of {some(found)} in {self.source}. Write it as the file does."
            )
        if not found:
            hint = suggestion(name, self.names) or f" Its columns are {some(self.names, 12)}."
            raise DataError(f"{self.source} has no column `{name}`.{hint}")
        return self._columns[found[0]]

    def _usable(self, name: str) -> Column:
        column = self.column(name)
        if column.problem:
            raise DataError(f"`{tidy(column.name)}` in {self.source} {column.problem}")
        return column

    @cached_property
    def _decimal_marks(self) -> Set[str]:
        texts = [
            column.written().values[:_SAMPLED_ROWS] for column in self._columns.values() if column.is_text
        ]
        sample = pa.concat_arrays([text.cast(pa.large_string()).combine_chunks() for text in texts])
        return decimal_marks(pc.utf8_trim_whitespace(sample.drop_null())) or self._usual_marks

    def cells(self, name: str) -> Cells:
        """Words such as `NA` are still words here."""
        cells = self._stored(name)
        return cells.spelt_out() if has_numbers_as_labels(cells.labels) else cells

    def _stored(self, name: str) -> Cells:
        column = self._usable(name)
        labels = column.labels
        if not column.is_text:
            numbers = column.values.cast(pa.float64(), safe=False).to_numpy()
            infinite = np.isinf(numbers)
            finite = np.where(infinite, np.nan, numbers)
            return Cells(name, self.place, finite, infinite.astype(np.int8) - 1, ("infinity",), labels)
        codes, texts = column.written().distinct_texts()
        numbers, undecided = as_numbers(texts, self.reading.decimal, self._decimal_marks)
        if undecided.any():
            row = int(np.argmax(undecided[codes]))
            raise DataError(
                f'`{name}` holds "{texts[codes[row]]}" ({self.place(row)}), which could be a fraction or '
                'thousands. Say which mark is decimal: `read: {decimal: ","}` or `read: {decimal: "."}`.'
            )
        others = np.flatnonzero(np.isnan(numbers))
        words = tuple(map(tidy, texts.take(others).to_pylist()))
        word_codes = np.full(len(texts), -1, np.int8 if len(words) < 127 else np.int32)
        word_codes[others] = [position if word else -1 for position, word in enumerate(words)]
        numbers, word_codes = numbers[codes], word_codes[codes]
        if (typed := column.typed_numbers) is not None and typed.any():
            numbers[typed] = column.values.filter(typed).cast(pa.float64()).to_numpy()
            word_codes[np.isinf(numbers)], words = len(words), (*words, "infinity")
            numbers[np.isinf(numbers)] = np.nan
        return Cells(
            name,
            self.place,
            numbers,
            word_codes,
            words,
            labels,
            order=column.order,
            date_order=self.reading.dates,
            stored_as=column.stored_as,
        )

    def codes(self, name: str) -> Cells:
        """With every text as a word, so that 250.1 and 250.10 stay apart."""
        column = self._usable(name)
        if not column.is_text or column.value_labels:
            return self.cells(name)
        codes, texts = column.distinct_texts()
        words = tuple(map(tidy, texts.to_pylist()))
        codes = np.where(np.array([*map(bool, words)])[codes], codes, -1)
        return Cells(name, self.place, np.full(len(self), np.nan), codes, words, order=column.order)

    def has_twin_codes(self, name: str, among: Collection[str] = ()) -> bool:
        """Whether it writes a fraction, or one of these, in two ways. 1.0 beside 1.00 is likely just 1."""
        if name not in self or not self.column(name).is_text:
            return False
        texts = self.column(name).distinct_texts()[1]
        fractions, keys = texts.filter(pc.match_substring_regex(texts, r"\.0*[1-9]")), {*map(code_key, among)}
        return has_twins(code for code in fractions.to_pylist() if not keys or code_key(code) in keys)

    def values(self, name: str, missing_codes: Sequence[str] = ()) -> Cells:
        """The cells, with every missing value empty."""
        cells = self.cells(name)
        return cells.without(cells.where_word(is_missing_word) | cells.matches(missing_codes))

    def numbers(self, name: str, missing_codes: Sequence[str] = ()) -> np.ndarray:
        return self.values(name, missing_codes).only_numbers(
            "Correct it, or empty the cell if it is missing."
        )

    def text(self, name: str) -> pd.Categorical:
        """Names as written, so `NA` and `007` stay. Only an empty cell is missing."""
        column = self._usable(name)
        codes, texts = column.distinct_texts()
        labels = {code_key(code): label for code, label in column.value_labels.items()}
        names = self._whole(texts).to_pylist()
        if not column.is_text and pa.types.is_floating(column.values.type):
            names = [number_text(float(name)) if name not in ("", "nan") else "" for name in names]
        names = [tidy(labels.get(code_key(name), name) if labels else name) for name in names]
        return merge_spellings(np.where(np.array([bool(name) for name in names])[codes], codes, -1), names)

    def identifiers(self, name: str) -> np.ndarray:
        """A number for each distinct id, and -1 where there is none."""
        codes, texts = self._usable(name).distinct_texts()
        encoded = pc.dictionary_encode(self._whole(texts))
        unknown = pc.is_in(pc.utf8_lower(texts), pa.array(["", "na", "nan", "n/a", ".", "?", "null"]))
        return np.where(unknown.to_numpy(zero_copy_only=False), -1, encoded.indices.to_numpy())[codes]

    @staticmethod
    def _whole(texts: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(texts, r"^([0-9]+)[.,]0+$", r"\1")
