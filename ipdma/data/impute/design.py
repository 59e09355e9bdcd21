"""The columns of the imputation model, and one imputation's current values in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.data.coding import Columns, Term, terms_of
from ipdma.data.impute.batches import in_parts
from ipdma.data.impute.derived import Derived, drawn_inputs
from ipdma.data.variable import Variable

# The share of its SD that a term must add to simpler ones.
LEAST_NOVELTY = 1e-6


@dataclass(frozen=True)
class Column:
    """A variable. Its state in a row is a level's code or the position of an observed number, or −1."""

    name: str
    place: slice
    """Its main effect's columns in the design."""
    observed: np.ndarray
    """Each row's state."""
    encoded: np.ndarray
    """States by those columns: centred, and 0 for a gap."""
    values: np.ndarray
    """Each state as the cohort stores it."""
    dtype: pd.CategoricalDtype | None

    @classmethod
    def of(cls, variable: Variable, values: pd.Series, start: int) -> "Column":
        if variable.kind == "continuous":
            observed, distinct = pd.factorize(values.to_numpy(float), sort=True)
            encoded = (distinct[:, None] - values.mean()) / (values.std(ddof=0) if len(distinct) > 1 else 1)
            stored, dtype = np.append(distinct, np.nan), None
        else:
            observed = values.cat.codes.to_numpy()
            counts = np.bincount(observed[observed >= 0], minlength=len(variable.levels))
            if variable.kind == "scored":
                encoded = np.array(variable.scores)[:, None] / (np.ptp(variable.scores) or 1)
            else:
                encoded = np.delete(np.eye(len(counts)), counts.argmax(), axis=1)
            encoded = encoded - counts @ encoded / counts.sum()
            stored, dtype = np.append(np.arange(len(counts)), -1).astype(observed.dtype), values.dtype
        place, encoded = slice(start, start + encoded.shape[1]), np.pad(encoded, ((0, 1), (0, 0)))
        return cls(variable.name, place, observed.astype(np.int32), encoded, stored, dtype)

    def decoded(self, states: np.ndarray) -> np.ndarray | pd.Categorical:
        values = self.values[states]
        return values if self.dtype is None else pd.Categorical.from_codes(values, dtype=self.dtype)


@dataclass(frozen=True)
class FurtherTerm:
    """What a term adds to the simpler terms of its variables, standardised.

    As they stand, x and x² are so alike that a prior on each would flatten the curve that they make together.
    """

    term: Term
    variables: frozenset[str]
    place: int
    simpler: np.ndarray
    """Columns of the design."""
    explained: np.ndarray
    """Its regression on those."""
    scale: float

    def values(self, frame: Columns, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return (self.term.uncentred(frame) - x[:, self.simpler] @ self.explained) / self.scale


@dataclass(frozen=True)
class Design:
    """Ones, each variable's main effect, and then the analysis's further terms."""

    columns: Mapping[str, Column]
    further: tuple[FurtherTerm, ...]
    derived: Mapping[str, Derived]
    observed: np.ndarray
    """With 0 wherever a variable is lacking, above a last row of zeros."""
    variables: tuple[frozenset[str], ...]
    """For each column of `observed`, those that it is made of."""

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        variables: Sequence[Variable],
        terms: Sequence[Term],
        derived: Mapping[str, Derived],
    ) -> "Design":
        """A term that adds nothing, or needs a variable that is not given, is left out."""
        columns, further = {}, []
        parts, made_of = [np.ones(len(frame))], [frozenset[str]()]
        for variable in (each for each in variables if each.name not in derived):
            column = columns[variable.name] = Column.of(variable, frame[variable.name], len(parts))
            parts += list(column.encoded[column.observed].T)
            made_of += [frozenset([variable.name])] * column.encoded.shape[1]
        of_derived = [term for each in variables if each.name in derived for term in terms_of(each)]
        needs = [(drawn_inputs(term.columns, derived), term) for term in (*of_derived, *terms)]
        for own, term in sorted(needs, key=lambda pair: len(pair[0])):
            if not own <= columns.keys():
                continue
            values = term.uncentred(frame)
            rows = np.isfinite(values) & frame[list(own)].notna().all(axis=1).to_numpy()
            simpler = np.flatnonzero([others <= own for others in made_of])
            if rows.sum() <= len(simpler) or not np.ptp(values[rows]):
                continue
            x = np.column_stack([parts[place][rows] for place in simpler])
            explained = np.linalg.lstsq(x, values[rows])[0]
            novel = values[rows] - x @ explained
            if novel.std() > LEAST_NOVELTY * values[rows].std():
                further.append(FurtherTerm(term, own, len(parts), simpler, explained, novel.std()))
                parts.append(np.zeros(len(frame)))
                parts[-1][rows] = novel / novel.std()
                made_of.append(own)
        observed = np.zeros((len(frame) + 1, len(parts)))
        np.stack(parts, axis=1, out=observed[:-1])
        return cls(columns, tuple(further), derived, observed, tuple(made_of))

    def involving(self, name: str) -> np.ndarray:
        """A mask over the design's columns."""
        return np.array([name in own for own in self.variables])


class Completed:
    """One imputation as it stands. An incomplete variable is lacking in every row until it `joins`."""

    def __init__(self, design: Design, incomplete: Sequence[str]) -> None:
        self.design, self.x = design, design.observed.copy()
        self.states = {name: column.observed for name, column in design.columns.items()}
        for name in incomplete:
            self.states[name] = np.full_like(self.states[name], -1)
            self.x[:, design.involving(name)] = 0

    def join(self, name: str) -> None:
        column = self.design.columns[name]
        self.states[name] = column.observed.copy()
        self.x[:, column.place] = self.design.observed[:, column.place]
        self._update_further(name, np.flatnonzero(column.observed >= 0))

    def fill(self, name: str, rows: np.ndarray, states: np.ndarray) -> None:
        column = self.design.columns[name]
        self.states[name][rows] = states
        self.x[rows, column.place] = column.encoded[states]
        self._update_further(name, rows)

    def supposing(self, name: str, rows: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These rows of the design if the variable had these states, and whether every term is defined."""
        column, x, defined = self.design.columns[name], self.x.take(rows, axis=0), np.ones(len(rows), bool)
        x[:, column.place] = column.encoded[states]
        terms = [each for each in self.design.further if name in each.variables]
        if not terms:
            return x, defined
        needed = {other: self.states[other][rows] for each in terms for other in each.variables}
        needed[name] = states
        frame = self._frame(needed)
        for each in terms:
            values = each.values(frame, x)
            lacking = np.any([needed[other] < 0 for other in each.variables], axis=0)
            finite = np.isfinite(values)
            x[:, each.place] = np.where(finite & ~lacking, values, 0)
            defined &= finite | lacking
        return x, defined

    def values(self, name: str, rows: np.ndarray) -> np.ndarray:
        """A variable's numbers or codes, as the cohort stores them."""
        if name in self.states:
            return self.design.columns[name].values[self.states[name][rows]]
        inputs = drawn_inputs([name], self.design.derived)
        column = self._frame({other: self.states[other][rows] for other in inputs})[name]
        return (column.cat.codes if column.dtype == "category" else column).to_numpy()

    def _frame(self, states: Mapping[str, np.ndarray]) -> dict[str, pd.Series]:
        columns = self.design.columns
        frame = {name: pd.Series(columns[name].decoded(own), copy=False) for name, own in states.items()}
        for name, derived in self.design.derived.items():
            if all(other in frame for other in derived.expression.names):
                frame[name] = pd.Series(derived.values(pd.DataFrame(frame)))
        return frame

    def _update_further(self, name: str, rows: np.ndarray) -> None:
        if any(name in each.variables for each in self.design.further):
            for part in in_parts(len(rows)):
                self.x[rows[part]] = self.supposing(name, rows[part], self.states[name][rows[part]])[0]
