"""A column whose cells may be numbers, words or empty, before anyone has decided what it is."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ipdma.data.date_spelling import read_dates, read_durations
from ipdma.data.spelling import as_number, number_text
from ipdma.errors import DataError
from ipdma.params.data import DateOrder
from ipdma.params.text import fold, some

# R, SPSS, Stata, SAS, Excel and databases write these for a missing value. `None` is not among them.
_MISSING_WORD = re.compile(r"na|n/a|n\.a|nan|<na>|null|\?|\.|\.[a-z_]|#n/a|#null!|\\n")
MOST_BANDS = 10
YES, NO = ("1", "true", "yes", "y", "checked"), ("0", "false", "no", "n", "unchecked")
HOLDS_DATES = (
    "`{}` holds dates, which are neither numbers nor categories. Use the days between two dates, as in "
    "`days: {{derive: exit - entry}}`."
)
HAS_TWINS = (
    "`{}` has codes that differ only in a last 0, such as 250.1 and 250.10, which a `map` or an expression "
    "would take for one number. Put a letter before each code, in the file and in the settings."
)

Place = Callable[[int], str]


def is_missing_word(word: str) -> bool:
    return bool(_MISSING_WORD.fullmatch(fold(word)))


def code_key(code: str) -> str:
    """What all spellings of one value have in common, be it a number or a word."""
    number = as_number(code)
    return fold(code) if math.isnan(number) else number_text(number)


def has_twins(codes: Iterable[str]) -> bool:
    """Whether two differ only in their last zeros, as the diagnoses 250.1 and 250.10 do."""
    decimals = {code for code in codes if re.fullmatch(r"[0-9]+\.[0-9]+", code)}
    return len({code.rstrip("0") for code in decimals}) < len(decimals)


def has_numbers_as_labels(labels: Mapping[str, str]) -> bool:
    """As when a scale from 0 to 6 is stored as the codes 1 to 7, so that "2" would name two categories."""
    return any(math.isfinite(as_number(label)) and code_key(label) != code for code, label in labels.items())


@dataclass(frozen=True, eq=False)
class Cells:
    name: str
    place: Place
    """Where a row is, for messages: "line 7 of trial.csv"."""
    numbers: np.ndarray
    """NaN unless the cell is a number."""
    word_codes: np.ndarray
    """Positions in `words`, and -1 unless the cell is a word."""
    words: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    """The file's value labels, by `code_key`."""
    order: tuple[str, ...] = ()
    """The order that the file gives its categories, if any."""
    date_order: DateOrder | None = None
    """As the settings give it for the file."""
    days_per_unit: float | None = None
    """Known if the numbers are times between dates: 1 for days, 365.25 for years."""
    stored_as: Mapping[str, str] = field(default_factory=dict)
    """The dates that are stored as short numbers, by `code_key`. Stata shows the code -9 as 1959-12-23."""

    @classmethod
    def of_numbers(cls, name: str, place: Place, numbers: np.ndarray) -> "Cells":
        return cls(name, place, numbers, np.full(len(numbers), -1, np.int8))

    @property
    def is_word(self) -> np.ndarray:
        return self.word_codes >= 0

    @property
    def empty(self) -> np.ndarray:
        return np.isnan(self.numbers) & ~self.is_word

    def words_used(self) -> list[str]:
        return [self.words[code] for code in pd.unique(self.word_codes[self.is_word])]

    def text_at(self, row: int) -> str:
        code = self.word_codes[row]
        return self.words[code] if code >= 0 else number_text(self.numbers[row])

    def take(self, rows: np.ndarray) -> "Cells":
        place = self.place
        taken = {"numbers": self.numbers[rows], "word_codes": self.word_codes[rows]}
        return replace(self, place=lambda row: place(rows[row]), **taken)

    def without(self, rows: np.ndarray) -> "Cells":
        if not rows.any():
            return self
        numbers, codes = np.where(rows, np.nan, self.numbers), np.where(rows, -1, self.word_codes)
        return replace(self, numbers=numbers, word_codes=codes)

    def where_word(self, test: Callable[[str], bool]) -> np.ndarray:
        return np.array([*map(test, self.words), False])[self.word_codes]

    def by_word(self, values: np.ndarray, otherwise: float) -> np.ndarray:
        """For each row, the value that stands at its word's position."""
        return np.append(values, otherwise)[self.word_codes]

    def has_stray_words(self) -> bool:
        """Whether it is mostly numbers but not wholly, as when a spreadsheet has made 3/4 a date."""
        return bool(0 < 2 * self.is_word.sum() < (~self.empty).sum())

    def is_all_labelled(self) -> bool:
        """Whether it holds several codes, each with a label."""
        codes = pd.unique(self.numbers[~np.isnan(self.numbers)])
        return 1 < len(codes) <= len(self.labels) and all(number_text(code) in self.labels for code in codes)

    def is_as_written(self) -> bool:
        """Whether its words are codes that would otherwise be numbers."""
        return any(math.isfinite(as_number(word)) for word in self.words_used())

    def has_written_dates(self) -> bool:
        return bool(self.is_word.any() and self.by_word(read_dates(self.words).is_date, False).any())

    def is_mostly_durations(self) -> bool:
        amounts = self.by_word(read_durations(self.words)[0], np.nan)
        return bool(2 * np.count_nonzero(~np.isnan(amounts)) > np.count_nonzero(~self.empty))

    def matches(self, codes: Iterable[str]) -> np.ndarray:
        """The cells that hold one of these values, or whose label does."""
        keys = set(map(fold, codes))
        wanted = set(map(code_key, keys))
        keys |= {key for key, label in self.labels.items() if code_key(label) in wanted}
        numbers = [number for number in map(as_number, keys) if not math.isnan(number)]
        return np.isin(self.numbers, numbers) | self.where_word(lambda word: fold(word) in keys)

    def equals(self, other: "Cells") -> np.ndarray:
        """The rows in which both hold the same number or word."""
        ours, theirs = (np.array([*map(fold, side.words), ""])[side.word_codes] for side in (self, other))
        return (self.numbers == other.numbers) | (self.is_word & (ours == theirs))

    def yes_and_no(self) -> tuple[np.ndarray, np.ndarray]:
        return self.matches(YES), self.matches(NO)

    def recoded(self, targets: Sequence[tuple[np.ndarray, str]]) -> "Cells":
        """With each set of rows given a new value."""
        numbers, codes, words = self.numbers.copy(), self.word_codes.astype(np.int32), list(self.words)
        for rows, target in targets:
            number = as_number(target)
            numbers[rows], codes[rows] = number, len(words) if math.isnan(number) else -1
            words.append(target)
        return Cells(self.name, self.place, numbers, codes, tuple(words))

    def spelt_out(self) -> "Cells":
        """With each labelled code replaced by its label."""
        if not self.labels:
            return self
        unlabelled = replace(self, labels={})
        spelt = self.recoded([(unlabelled.matches([key]), label) for key, label in self.labels.items()])
        return replace(spelt, order=tuple(self.labels.values()))

    def has_bands(self) -> bool:
        """Whether its words are categories that go with its few numbers, as in 1/2, 3, 4, 5/6."""
        counts = np.bincount(self.word_codes[self.is_word], minlength=len(self.words))
        pairs = zip(self.words, counts, strict=True)
        banded = all(count > 1 and re.search(r"\d", word) for word, count in pairs if count)
        return banded and len(pd.unique(self.numbers)) <= MOST_BANDS

    def only_numbers(self, advice: str = "Correct it, or add it to `missing_codes` or `map`.") -> np.ndarray:
        if not self.is_word.any():
            return self.numbers
        if self.has_written_dates() and not self.has_stray_words():
            raise DataError(HOLDS_DATES.format(self.name))
        if self.is_mostly_durations():
            raise DataError(
                f"`{self.name}` holds durations. Give it the `unit` to read them in, such as days or years "
                "(for follow-up, `outcome.time_unit`), and no `factor`."
            )
        raise self.error(self.is_word, "should hold numbers, but holds", advice)

    def error(self, rows: np.ndarray, claim: str, advice: str) -> DataError:
        """A message that names the column, the values in these rows, and where the first is."""
        at = np.flatnonzero(rows)
        distinct = pd.DataFrame(
            {"number": self.numbers[at], "word": self.word_codes[at]}, at
        ).drop_duplicates()
        values = some(dict.fromkeys(map(self.text_at, distinct.index[:1000])))
        where = self.place(at[0]) if len(at) == 1 else f"{len(at):,} rows, first {self.place(at[0])}"
        return DataError(f"`{self.name}` {claim} {values} ({where}). {advice}")


def stack(name: str, parts: Sequence[Cells]) -> Cells:
    """One column from several files. Codes are kept unless the files' labels disagree about them."""
    if len(parts) == 1:
        return replace(parts[0], name=name)
    pairs = {(key, fold(label)) for part in parts for key, label in part.labels.items()}
    keys, labels = {key for key, _ in pairs}, {label for _, label in pairs}
    written_out = any(fold(word) in labels for part in parts if not part.labels for word in part.words)
    if written_out or not len(pairs) == len(keys) == len(labels):
        parts = [part.spelt_out() for part in parts]
    words = {word: None for part in parts for word in part.words}
    position = {word: code for code, word in enumerate(words)}
    codes = [np.array([*map(position.get, part.words), -1], np.int32)[part.word_codes] for part in parts]
    starts, places = np.cumsum([0, *(len(part.numbers) for part in parts)]), [part.place for part in parts]

    def place(row: int) -> str:
        part = int(np.searchsorted(starts, row, side="right")) - 1
        return places[part](row - starts[part])

    return Cells(
        name,
        place,
        np.concatenate([part.numbers for part in parts]),
        np.concatenate(codes),
        tuple(words),
        {key: label for part in parts for key, label in part.labels.items()},
        tuple(level for part in parts for level in part.order),
    )


def chosen(name: str, options: Sequence[Cells], choice: np.ndarray) -> Cells:
    """In each row, the cell of the option at that row's position in `choice`."""
    cells = stack(name, options).take(choice * len(choice) + np.arange(len(choice)))
    return replace(cells, place=options[0].place)


def merge_spellings(codes: np.ndarray, texts: Sequence[str]) -> pd.Categorical:
    """Texts that fold alike become one category, named by its commonest spelling, in order of appearance."""
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    groups: dict[str, list[int]] = {}
    for code in pd.unique(codes[codes >= 0]):
        groups.setdefault(fold(texts[code]), []).append(code)
    merged = np.full(len(texts) + 1, -1, np.int32)
    for position, group in enumerate(groups.values()):
        merged[group] = position
    names = [texts[max(group, key=lambda code: (counts[code], texts[code]))] for group in groups.values()]
    return pd.Categorical.from_codes(merged[codes], pd.Index(names, dtype=object))
