"""The small cells of a cohort, and what they mean for a result about some of its participants."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.characteristics import count_levels
from ipdma.data.coding import Coding, Term
from ipdma.data.cohort import Cohort
from ipdma.data.roster import Roster
from ipdma.disclosure.counts import Counts, has_small, is_small
from ipdma.disclosure.scope import Scope, outcome_cells
from ipdma.stats.slices import study_slices

# The mean and SD of a number with no more values than this say much about how often each occurs.
FEW_VALUES = 10
FEWEST_RESIDUAL_DF = 10


@dataclass(frozen=True)
class Moments:
    """For each group, what the mean and SD of a number would give away."""

    hide_mean: np.ndarray
    hide_sd: np.ndarray
    has_small_cell: np.ndarray

    @classmethod
    def of(cls, groups: Sequence[np.ndarray], least: int) -> "Moments":
        found = np.zeros((3, len(groups)), bool)
        for at, values in enumerate(groups):
            values = values[~np.isnan(values)]
            if len(np.unique(values[:500])) <= FEW_VALUES + least:
                counts = np.sort(pd.Series(values).value_counts().to_numpy())
                # A mean gives the count of the second of two values, and an SD then that of a third.
                beyond = is_small([len(values), counts[:-1].sum(), counts[:-2].sum()], least)
                few = len(counts) <= FEW_VALUES and is_small(counts, least).any()
                found[:, at] = beyond[:2].any(), beyond.any(), few or beyond.any()
        return cls(*found)


@dataclass(frozen=True)
class Column:
    """A variable's counts, with a row for each study and then one for them all."""

    recorded: Counts
    levels: Counts
    """A number has none."""
    moments: Moments

    @property
    def has_small_cell(self) -> np.ndarray:
        return ~self.recorded.exact | ~self.levels.exact.all(axis=1) | self.moments.has_small_cell


@dataclass(frozen=True)
class Census:
    cohort: Cohort
    rounds: bool = True
    """Otherwise estimates are withheld where they must be, but keep all their digits."""
    others: tuple[Roster, ...] = ()
    """Whom the results beside this one describe."""
    _columns: dict[str, Column] = field(default_factory=dict)

    @property
    def least(self) -> int:
        """With a limit of 2, the mark for a hidden count would itself say 1."""
        return 3 if self.cohort.min_cell_count == 2 else max(self.cohort.min_cell_count, 1)

    def counts(self, counts: Any) -> Counts:
        return Counts.of(counts, self.least)

    def beside(self, rosters: Sequence[Roster]) -> "Census":
        return replace(self, others=(*self.others, *rosters))

    @property
    def sizes(self) -> Counts:
        return self.counts(self.cohort.roster.n)

    @property
    def events(self) -> Counts:
        return outcome_cells(self.cohort.roster, self.least)

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._count(name)
        return self._columns[name]

    def _count(self, name: str) -> Column:
        cohort, k = self.cohort, len(self.cohort.studies)
        column = cohort.frame[name][cohort.analysed]
        counts = count_levels(column, cohort.study_index, k)
        gaps, recorded = split_gaps(self.sizes, counts[:, 0])
        total = recorded.total(may_be_exact=bool(self.sizes.total().exact and gaps.total().exact))
        if not cohort.variables[name].levels:
            values = column.to_numpy(float)
            groups = [*(values[rows] for rows in study_slices(cohort.study_index, k)), values]
            return Column(
                recorded.above(total), self.counts(np.zeros((k + 1, 0))), Moments.of(groups, self.least)
            )
        levels = recorded.split(counts[:, 1:])
        # With more levels, exact totals can leave a chain of hidden cells only one way to add up.
        totals = levels.total(may_be_exact=bool(total.exact) and counts.shape[1] <= 4)
        return Column(recorded.above(total), levels.above(totals), Moments(*np.zeros((3, k + 1), bool)))

    def shift(self, term: Term) -> np.ndarray:
        """How far a term's mean moves, in each study and then in all, if hidden counts get stand-ins."""
        name, *others = term.columns
        variable = self.cohort.variables[name]
        if set(others) - {name} or not variable.levels:
            return np.zeros(len(self.cohort.studies) + 1)
        levels = self.column(name).levels
        true, middle = (n / n.sum(axis=1, keepdims=True).clip(1) for n in (levels.true, levels.middle))
        values = term.uncentred({name: pd.Series(pd.Categorical(variable.levels, variable.levels))})
        return (middle - true) @ np.nan_to_num(values)

    def of_those_with_gaps(self, counts: pd.Series) -> Counts:
        """By study. Less a large count of gaps, such a count would give a small one back."""
        return self.counts(counts).blurred(counts.index.isin(self._with_few_gaps))

    @cached_property
    def _with_few_gaps(self) -> pd.Index:
        cohort, names = self.cohort, self.cohort.study.categories
        with_outcome = cohort.analysed | cohort.frame[list(cohort.endpoint.columns)].notna().all(axis=1)
        few = np.zeros(len(names), bool)
        for name in cohort.variables:
            gaps = (cohort.frame[name].isna() & with_outcome).to_numpy()
            few |= is_small(np.bincount(cohort.study.codes[gaps], minlength=len(names)), self.least)
        return names[few]

    def scope(
        self, roster: Roster | None = None, coding: Coding | None = None, by_study: bool = True
    ) -> Scope:
        """For a model's results in the participants of `roster`, who are by default all those analysed.

        Without `by_study`, only pooled results are published, so a study's own part in them is no cell.
        """
        cohort, least = self.cohort, self.least
        roster, coding = roster or cohort.roster, coding or cohort.chosen_coding
        places = pd.Index(cohort.studies).get_indexer(roster.studies)
        touched = ~self.events.exact | self._has_small_cell_in_time
        for name in {*cohort.predictors, *(coding.columns if coding else ())}:
            touched |= self.column(name).has_small_cell[:-1]
        touched = touched[places]
        for other in (cohort.roster, *self.others):
            touched |= _differ_by_few(roster, other, least, by_study)
        few = has_small(roster.outcome_counts, least)
        scope = Scope(roster, least, few, touched | (few & by_study), roster.n, self.rounds)
        if (cells := self._patterns(coding)) is None:
            return scope
        with_small = is_small(cells[places], least).any(axis=1)
        scope = replace(scope, touched=scope.touched | with_small)
        if coding and cells.shape[1] <= 2 * len(coding.names):
            return replace(scope, withheld=few | with_small, cells=cells[places])
        return scope

    def own_models(self, coding: Coding) -> Scope:
        """For a model that is fitted in each study alone."""
        scope = self.scope(coding=coding)
        overfitted = (scope.roster.n < len(coding.names) + FEWEST_RESIDUAL_DF) & (self.least > 1)
        return replace(scope, withheld=scope.withheld | overfitted, touched=scope.touched | overfitted)

    @cached_property
    def _has_small_cell_in_time(self) -> np.ndarray:
        """Whether few are censored early, have a competing event, or are left."""
        cohort, roster = self.cohort, self.cohort.roster
        early = cohort.endpoint.is_censored_early(cohort.frame)[cohort.analysed]
        counts = [np.bincount(cohort.study_index[early], minlength=len(roster.n)), roster.predicted_events]
        if competing := cohort.endpoint.causes().get("competing"):
            counts.append(cohort.predicting(competing).roster.predicted_events)
        return has_small([*counts, roster.n - sum(counts)], self.least)

    def _patterns(self, coding: Coding | None) -> np.ndarray | None:
        """Studies by each combination of predictors and outcome. None unless all have few values."""
        cohort = self.cohort
        if not coding or not coding.columns or self.least == 1:
            return None
        frame = cohort.frame[coding.columns]
        numbers = [frame[name] for name in frame if not cohort.variables[name].levels]
        if any(own[:1000].nunique() > FEW_VALUES for own in numbers) or any(
            own.nunique() > FEW_VALUES for own in numbers
        ):
            return None
        pattern = (
            frame[cohort.analysed].groupby(coding.columns, observed=True).ngroup().fillna(-1).to_numpy(int)
        )
        event = cohort.endpoint.is_predicted_event(cohort.frame)[cohort.analysed]
        k, width = len(cohort.studies), 2 * (pattern.max() + 1)
        cell = (cohort.study_index * width + 2 * pattern + event)[pattern >= 0]
        return np.bincount(cell, minlength=k * width).reshape(k, width)


def split_gaps(sizes: Counts, gaps: np.ndarray) -> tuple[Counts, Counts]:
    """The gaps and the recorded values. That a study has none of either is no secret."""
    cells = sizes.split(np.column_stack([gaps, sizes.true - gaps]))
    one_sided = (cells.true == 0).any(axis=1)[:, None]
    lower, upper = (
        np.where(one_sided, (cells.true > 0) * whole[:, None], part)
        for whole, part in ((sizes.lower, cells.lower), (sizes.upper, cells.upper))
    )
    cells = replace(cells, lower=lower, upper=upper)
    return cells[:, 0], cells[:, 1]


def _differ_by_few(roster: Roster, other: Roster, least: int, by_study: bool) -> np.ndarray:
    """The studies in which two sets of participants, or of their events, differ by a small count."""
    places = pd.Index(other.studies).get_indexer(roster.studies)
    gaps = (roster.outcome_counts - other.outcome_counts[:, places]) * (places >= 0)
    gaps = gaps if by_study else gaps.sum(axis=1, keepdims=True)
    return has_small(np.abs(gaps), least)
