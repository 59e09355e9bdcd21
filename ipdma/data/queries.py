"""Things in a study's data that its owner should be asked about."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells
from ipdma.data.history import Query
from ipdma.params.text import fold

MUCH_MISSING = 0.1
OFTEN_MISSING = f"Over {MUCH_MISSING:.0%} missing"
MOST_CONTROLS = 5
USUAL_CODES = [
    *(sign * float(digit * length) for sign in (1, -1) for digit in "789" for length in range(1, 7)),
    *(-1, 97, 98, 997, 998, 9997, 9998, 99.9, 999.9, 99.99),
]
_UNKNOWN = re.compile(r"unk(nown)?|not (known|recorded|available)|don't know|missing|refused|lost.*")
# Fewer values than this say little about a study's unit or coding.
_ENOUGH = 10


@dataclass(frozen=True, eq=False)
class Finding:
    """A query with what only the study's owner may see."""

    query: Query
    detail: str = ""
    cells: Cells | None = None
    rows: np.ndarray | None = None


def says_unknown(cells: Cells) -> np.ndarray:
    return cells.spelt_out().where_word(lambda word: bool(_UNKNOWN.fullmatch(fold(word))))


class Inspector:
    """Looks at eligible rows, sorted by study."""

    def __init__(self, study: pd.Categorical) -> None:
        self.names, self.codes = list(study.categories), study.codes
        self.starts = np.searchsorted(study.codes, np.arange(len(self.names) + 1))
        self.sizes = np.diff(self.starts)

    def _count(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes[rows], minlength=len(self.names))

    def _finding(self, study: int | np.integer, column: str, text: str, detail: str = "") -> Finding:
        return Finding(Query(self.names[study], column, text), detail)

    def at_rows(self, cells: Cells, rows: np.ndarray, text: str) -> Iterator[Finding]:
        for study in np.flatnonzero(self._count(rows)):
            start, stop = self.starts[study : study + 2]
            query = Query(self.names[study], cells.name, text)
            yield Finding(query, cells=cells, rows=start + np.flatnonzero(rows[start:stop]))

    def where_recorded(self, cells: Cells, text: str) -> Iterator[Finding]:
        """For a doubt about the whole column."""
        for study in np.flatnonzero(self._count(~cells.empty)):
            yield self._finding(study, cells.name, text)

    def gaps(self, cells: Cells) -> Iterator[Finding]:
        missing = self._count(cells.empty)
        for study in np.flatnonzero(missing > MUCH_MISSING * self.sizes):
            if missing[study] == self.sizes[study]:
                yield self._finding(study, cells.name, "Not recorded for anyone")
            else:
                detail = f"{missing[study]:,} of {self.sizes[study]:,} values are missing."
                yield self._finding(study, cells.name, OFTEN_MISSING, detail)

    def measurements(self, cells: Cells, *, has_range: bool, is_time: bool = False) -> Iterator[Finding]:
        numbers = cells.numbers
        like_code = np.isin(numbers, USUAL_CODES)
        ordinary = numbers[~like_code & ~np.isnan(numbers)]
        if len(ordinary) < _ENOUGH:
            return
        suspect = np.zeros(len(numbers), bool)
        if not has_range:
            suspect = like_code & _beyond(numbers, ordinary.min(), ordinary.max(), 0.25) & (abs(numbers) > 1)
            suspect |= like_code & (numbers < 0) & (ordinary.min() >= 0)
            yield from self.at_rows(cells, suspect, "A value looks like a missing-value code")
            low, high = (
                np.quantile(ordinary, 0.01, method="higher"),
                np.quantile(ordinary, 0.99, method="lower"),
            )
            outlying = ~suspect & _beyond(numbers, low, high, 5) & (low < high)
            yield from self.at_rows(cells, outlying, "A value lies far from all others")
            others = ordinary[ordinary != 0]
            if not is_time and len(others) and np.quantile(others, 0.01) > max(np.median(others) / 4, 2):
                suspect |= numbers == 0
                yield from self.at_rows(
                    cells, numbers == 0, "Zeros far below all other values may mean missing"
                )
        if len(pd.unique(ordinary)) <= _ENOUGH:
            yield from self.codings(cells, np.where(suspect, -1, pd.factorize(numbers)[0]))
        else:
            # Follow-up really does differ a few times over; weeks, months and years differ by more.
            yield from self._units(cells.name, np.where(suspect, np.nan, numbers), 6 if is_time else 1.8)

    def _units(self, name: str, numbers: np.ndarray, ratio: float) -> Iterator[Finding]:
        by_study = (values[~np.isnan(values)] for values in np.split(numbers, self.starts[1:-1]))
        shares = [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]
        spread = {
            at: np.quantile(values, shares) for at, values in enumerate(by_study) if len(values) >= _ENOUGH
        }
        table = np.array(list(spread.values()))
        for position, (study, (least, _, lower, middle, upper, _, most)) in enumerate(spread.items()):
            if least == most:
                yield self._finding(study, name, "The same value for everyone", f"It is {least:g}.")
            elif len(spread) > 1:
                _, low, _, usual, _, high, _ = np.median(np.delete(table, position, axis=0), axis=0)
                higher, lesser = (
                    lower > high and middle > ratio * usual,
                    upper < low and middle * ratio < usual,
                )
                if higher or lesser:
                    detail = f"Its median is {middle:.3g}, against {usual:.3g} in the other studies."
                    yield self._finding(
                        study, name, "Values unlike the other studies’, as if in another unit", detail
                    )

    def codings(self, cells: Cells, levels: np.ndarray) -> Iterator[Finding]:
        """`levels` numbers each row's category, with -1 for none."""
        unknown = says_unknown(cells) & (levels >= 0)
        yield from self.at_rows(cells, unknown, "A category’s name suggests that it means missing")
        counts = np.zeros((len(self.names), levels.max(initial=0) + 1), int)
        np.add.at(counts, (self.codes[levels >= 0], levels[levels >= 0]), 1)
        recorded, alone = counts.sum(axis=1), (counts * (counts == counts.sum(axis=0))).sum(axis=1)
        elsewhere = recorded.sum() - recorded
        for study in np.flatnonzero((np.minimum(recorded, elsewhere) >= _ENOUGH) & (alone > recorded / 5)):
            yield self._finding(study, cells.name, "Uses a code or category that no other study has")

    def outcomes(self, name: str, event: np.ndarray) -> Iterator[Finding]:
        """Studies of a size that should show both outcomes, and show one."""
        with_event, without = self._count(event == 1), self._count(event == 0)
        for counts, text in ((with_event, "Nobody has the event"), (without, "Everybody has the event")):
            expected = (with_event + without) * counts.sum() / (with_event + without).sum()
            for study in np.flatnonzero((counts == 0) & (expected >= _ENOUGH / 2)):
                yield self._finding(study, name, text)

    def sampling(self, name: str, event: np.ndarray, declared: Collection[str]) -> Iterator[Finding]:
        """Studies with far more events than usual, or with more and a round number of controls for each."""
        cases, controls = self._count(event == 1), self._count(event == 0)
        cohorts = ~np.isin(self.names, list(declared)) & (cases + controls > 0)
        odds, per_case = (cases + 0.5) / (controls + 0.5), controls / cases.clip(1)
        is_round = np.abs(per_case - per_case.round().clip(1)) <= 0.02
        for study in np.flatnonzero(cohorts & (np.minimum(cases, controls) >= 2 * _ENOUGH)):
            # Several such samples must not vouch for each other.
            others = cohorts & ~is_round & (np.arange(len(odds)) != study)
            if not others.any() or odds[study] < 1 / (MOST_CONTROLS + 0.1):
                continue
            if odds[study] / np.median(odds[others]) >= (2 if is_round[study] else 5):
                text = (
                    "So many have the event that it may be a case-control sample. If so, declare its sampling"
                )
                detail = (
                    f"{cases[study]:,} of {cases[study] + controls[study]:,} have it. If they were sampled "
                    "by outcome, set `sampling: case_control` for the study under `studies`."
                )
                yield self._finding(study, name, text, detail)

    def identical_rows(
        self, frame: pd.DataFrame, cells: Cells, fingerprints: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[Finding]:
        """Only where no two studies share a row, since otherwise rows can be alike by chance.

        `frame` gives the candidates, and `fingerprints` of their rows in the files settles it.
        """
        rows = pd.DataFrame({"study": self.codes, "values": pd.util.hash_pandas_object(frame, index=False)})
        rows = rows[frame.notna().mean(axis=1) > 0.5]
        if len(self.names) > 1 and rows.duplicated().sum() == rows["values"].duplicated().sum():
            alike = rows[rows.duplicated(keep=False)]
            again = alike.assign(values=fingerprints(alike.index.to_numpy())).duplicated()
            repeated = again.reindex(frame.index, fill_value=False).to_numpy(bool)
            yield from self.at_rows(cells, repeated, "A row repeats another in every column")


def _beyond(numbers: np.ndarray, low: float, high: float, spans: float) -> np.ndarray:
    margin = spans * (high - low)
    return (numbers < low - margin) | (numbers > high + margin)
