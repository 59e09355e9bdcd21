"""The harmonised participants of all studies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ipdma.data.coding import Coding, prespecified_coding
from ipdma.data.endpoint import Endpoint
from ipdma.data.history import History
from ipdma.data.roster import Roster
from ipdma.data.variable import Variable
from ipdma.errors import DataError
from ipdma.stats.outcome import Outcome
from ipdma.stats.sample import Sample

ALL = "all"

# For each incomplete column, what fills its gaps in row order: numbers, or codes of a Categorical.
Filling = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Cohort:
    frame: pd.DataFrame = field(repr=False)
    """Every eligible participant, sorted by study, gaps included."""
    study: pd.Categorical = field(repr=False)
    """Each row's study. The categories are in the order of the data."""
    analysed: np.ndarray = field(repr=False)
    """Which rows are analysed. The others only describe what is missing and help the imputation."""
    endpoint: Endpoint
    variables: Mapping[str, Variable] = field(repr=False)
    """The predictors and any further columns, but not the outcome."""
    predictors: tuple[str, ...]
    study_facts: pd.DataFrame = field(repr=False)
    """Study-level columns, indexed by study."""
    history: History = field(default_factory=History, repr=False)
    min_cell_count: int = 5
    fillings: Sequence[Filling] = field(default=({},), repr=False)
    """One per imputation, fetched on demand. Complete data is one imputation that fills nothing."""
    chosen_coding: Coding | None = field(default=None, repr=False)
    classical_intervals: bool = False
    """Prediction intervals take τ as known."""
    case_control: tuple[str, ...] = ()
    """The studies that sampled their participants by outcome."""
    barely_measured: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """For each variable, the studies with too few values to impute the rest from."""
    separate_by: str | None = None
    """The study-level column whose groups each get a model of their own."""

    @cached_property
    def _analysed_study(self) -> pd.Categorical:
        return self.study[self.analysed].remove_unused_categories()

    @property
    def studies(self) -> tuple[str, ...]:
        """The studies that have an analysed participant."""
        return tuple(self._analysed_study.categories)

    @cached_property
    def study_index(self) -> np.ndarray:
        """Each analysed row's position in `studies`."""
        return self._analysed_study.codes.astype(np.intp)

    @cached_property
    def roster(self) -> Roster:
        def count(rows: np.ndarray) -> np.ndarray:
            return np.bincount(self.study_index[rows[self.analysed]], minlength=len(self.studies))

        endpoint, frame = self.endpoint, self.frame
        return Roster(
            self.studies,
            n=np.bincount(self.study_index),
            events=count(endpoint.outcome(frame).event == 1),
            predicted_events=count(endpoint.is_predicted_event(frame)),
            case_control=np.isin(self.studies, self.case_control),
            min_cell_count=self.min_cell_count,
        )

    @cached_property
    def measured(self) -> pd.DataFrame:
        """Studies by variables: whether the study recorded the variable, and not just barely."""
        recorded = self.frame[list(self.variables)].notna().groupby(self.study, observed=True).any()
        for name, studies in self.barely_measured.items():
            recorded[name] &= ~recorded.index.isin(studies)
        return recorded.loc[list(self.studies)]

    @cached_property
    def coding(self) -> Coding:
        """The model's terms: those chosen, or else each predictor as declared."""
        if self.chosen_coding is not None:
            return self.chosen_coding
        declared = prespecified_coding([self.variables[name] for name in self.predictors])
        return declared.centred_on(self.completed())

    @property
    def n_imputations(self) -> int:
        return len(self.fillings)

    def restricted(self, rows: np.ndarray) -> "Cohort":
        """With only those analysed rows that a mask over `frame` keeps. Coding and imputations stay."""
        return replace(self, analysed=self.analysed & rows, chosen_coding=self.coding)

    def only(self, kept: np.ndarray) -> "Cohort":
        """With only the studies of a mask over `studies` analysed."""
        return self.restricted(self.study.isin(np.array(self.studies)[kept]))

    def merged(self, kept: np.ndarray) -> "Cohort":
        """With only the studies of a mask analysed, as if they were one."""
        name = f"{kept.sum():,} smallest studies"
        study = pd.Categorical.from_codes(np.zeros(len(self.frame), int), [name])
        facts = pd.DataFrame(index=[name])
        return replace(self.only(kept), study=study, study_facts=facts, case_control=(), barely_measured={})

    def predicting(self, endpoint: Endpoint) -> "Cohort":
        """The same participants, terms and imputations, for another horizon or window."""
        return replace(self, endpoint=endpoint, chosen_coding=self.coding)

    def groups(self, column: str | None) -> dict[str, np.ndarray]:
        """A mask over `studies` for each value of a study-level column, or one group called `all`."""
        if column is None:
            return {ALL: np.ones(len(self.studies), bool)}
        values = self.study_facts.loc[list(self.studies), column]
        if values.isna().any():
            raise DataError(
                f"Studies are grouped by '{column}', but it is missing for {values.isna().sum()} of them, "
                f"such as '{values.isna().idxmax()}'. Give every study a value."
            )
        return {
            f"{value:g}" if isinstance(value, float) else str(value): (values == value).to_numpy()
            for value in sorted(values.unique())
        }

    def imputation(self, number: int) -> pd.DataFrame:
        """The analysed rows with that imputation's values in their gaps."""
        filled = {name: _fill(self.frame[name], values) for name, values in self.fillings[number].items()}
        frame = self.frame.assign(**filled) if filled else self.frame
        return frame if self.analysed.all() else frame[self.analysed]

    def completed(self) -> Iterator[pd.DataFrame]:
        return map(self.imputation, range(self.n_imputations))

    def outcome(self, frame: pd.DataFrame) -> Outcome:
        by_outcome = self.study.isin(self.case_control)[frame.index] if self.case_control else None
        return self.endpoint.outcome(frame, by_outcome)

    def fully_measured(self, columns: Sequence[str]) -> np.ndarray:
        """A mask over `studies`: those that measured every one of these variables."""
        return self.measured[list(columns)].all(axis=1).to_numpy()

    def sample(self, number: int, coding: Coding | None = None) -> Sample:
        """One imputation as arrays."""
        frame = self.imputation(number)
        x = (coding or self.coding).matrix(frame)
        return Sample(x, self.outcome(frame), self.study_index, len(self.studies))

    def samples(self, coding: Coding | None = None) -> Iterator[Sample]:
        return (self.sample(number, coding) for number in range(self.n_imputations))


def _fill(column: pd.Series, values: np.ndarray) -> np.ndarray | pd.Categorical:
    discrete = isinstance(column.dtype, pd.CategoricalDtype)
    filled = (column.cat.codes if discrete else column).to_numpy(copy=True)
    filled[column.isna().to_numpy()] = values
    return pd.Categorical.from_codes(filled, dtype=column.dtype) if discrete else filled
