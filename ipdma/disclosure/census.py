"""The small cells of a cohort, and what they mean for a result about some of its participants."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.characteristics import count_levels
from ipdma.data.coding import Coding, Formula, Term, Threshold
from ipdma.data.cohort import Cohort
from ipdma.data.roster import Roster
from ipdma.disclosure.counts import Counts, has_small, is_small
from ipdma.disclosure.moments import FEW_VALUES, SAMPLE, Moments, few_off_the_line
from ipdma.disclosure.scope import Scope, outcome_cells
from ipdma.stats.slices import study_slices

FEWEST_RESIDUAL_DF = 10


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
    _models: dict[str, tuple[np.ndarray, np.ndarray | None]] = field(default_factory=dict)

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

    def without_tiny(self, studies: Sequence[str]) -> tuple[str, ...]:
        """To say how long such a study's follow-up was is to say it of somebody."""
        tiny = np.array(self.cohort.studies)[self.sizes.hidden]
        return tuple(study for study in studies if study not in tiny)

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
            no_levels = self.counts(np.zeros((k + 1, 0)))
            return Column(recorded.above(total), no_levels, self.moments(column.to_numpy(float)))
        levels = recorded.split(counts[:, 1:])
        # With more levels, exact totals can leave a chain of hidden cells only one way to add up.
        totals = levels.total(may_be_exact=bool(total.exact) and counts.shape[1] <= 4)
        return Column(recorded.above(total), levels.above(totals), Moments(*np.zeros((3, k + 1), bool)))

    def moments(self, values: np.ndarray) -> Moments:
        """Of a number in the analysed rows, in each study and then in all."""
        study = self.cohort.study_index
        moments = Moments.of(
            [*(values[rows] for rows in study_slices(study, study.max() + 1)), values], self.least
        )
        for other in self._numbers:
            moments.has_small_cell[:-1] |= few_off_the_line(other, values, study, self.least)
        return moments

    @cached_property
    def _numbers(self) -> list[np.ndarray]:
        cohort = self.cohort
        columns = (cohort.frame[name].to_numpy() for name, own in cohort.variables.items() if not own.levels)
        return [values if cohort.analysed.all() else values[cohort.analysed] for values in columns]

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

    def scope(self, roster: Roster | None = None, coding: Coding | None = None, fitted: bool = True) -> Scope:
        """For a model's results in the participants of `roster`, who are by default all those analysed.

        Unless its coefficients were `fitted`, they reproduce no table of its predictors.
        """
        cohort, least = self.cohort, self.least
        roster, coding = roster or cohort.roster, coding or cohort.chosen_coding or Coding(terms=())
        places = pd.Index(cohort.studies).get_indexer(roster.studies)
        in_terms, cells = self._model(coding)
        touched = self.has_small_outcome_cell | in_terms
        for name in {*cohort.predictors, *coding.columns}:
            touched |= self.column(name).has_small_cell[:-1]
        few = has_small(roster.outcome_counts, least)
        touched = touched[places] | few
        for other in (cohort.roster, *self.others):
            touched |= _differ_by_few(roster, other, least)
        scope = Scope(
            roster,
            least,
            few,
            touched,
            roster.n,
            self.rounds,
            is_imputed=cohort.n_imputations > 1,
            groups=tuple(members[places] for members in self._groups),
            lacks_hidden_events=self._lacks_hidden_events(roster),
        )
        if cells is None:
            return scope
        with_small = has_small(cells[places].T, least)
        scope = replace(scope, touched=touched | with_small)
        if cells.shape[1] <= 2 * (len(coding.names) if fitted else 2):
            return replace(scope, withheld=few | with_small, cells=cells[places])
        return scope

    @cached_property
    def _groups(self) -> list[np.ndarray]:
        cohort = self.cohort
        if cohort.separate_by not in cohort.study_facts:
            return [np.ones(len(cohort.studies), bool)]
        codes, _ = pd.factorize(cohort.study_facts.loc[list(cohort.studies), cohort.separate_by])
        return [codes == code for code in np.unique(codes)]

    def _lacks_hidden_events(self, roster: Roster) -> bool:
        whole = self.cohort.roster
        own = pd.Series(roster.events, roster.studies).reindex(whole.studies, fill_value=0)
        return bool((own != whole.events)[~self.events.exact].any())

    def own_models(self, coding: Coding) -> Scope:
        """For a model that is fitted in each study alone."""
        scope = self.scope(coding=coding)
        overfitted = (scope.roster.n < len(coding.names) + FEWEST_RESIDUAL_DF) & (self.least > 1)
        return replace(scope, withheld=scope.withheld | overfitted, touched=scope.touched | overfitted)

    @cached_property
    def has_small_outcome_cell(self) -> np.ndarray:
        """The studies in which few have the event or a competing one, are censored early, or are left."""
        cohort, roster = self.cohort, self.cohort.roster
        early = cohort.endpoint.is_censored_early(cohort.frame)[cohort.analysed]
        counts = [np.bincount(cohort.study_index[early], minlength=len(roster.n)), roster.predicted_events]
        if competing := cohort.endpoint.causes().get("competing"):
            counts.append(cohort.predicting(competing).roster.predicted_events)
        return ~self.events.exact | has_small([*counts, roster.n - sum(counts)], self.least)

    def _model(self, coding: Coding) -> tuple[np.ndarray, np.ndarray | None]:
        """The studies in which a formula among its terms has a small cell, and its `_patterns`."""
        key, cohort = coding.model_dump_json(), self.cohort
        if key not in self._models:
            small = np.zeros(len(cohort.studies), bool)
            for term in coding.terms:
                if any(isinstance(factor, Formula | Threshold) for factor in term.factors):
                    small |= self.moments(self.values(term)).has_small_cell[:-1]
            self._models[key] = small, self._patterns(coding)
        return self._models[key]

    def values(self, term: Term) -> np.ndarray:
        """As recorded, in the analysed rows."""
        return term.uncentred(self.cohort.frame)[self.cohort.analysed]

    def _patterns(self, coding: Coding) -> np.ndarray | None:
        """Studies by each combination of the terms and the outcome. None unless all have few values."""
        cohort, terms = self.cohort, {}
        for term in coding.terms:
            if pd.Series(term.uncentred(cohort.frame[:SAMPLE])).nunique() > FEW_VALUES:
                return None
        for at, term in enumerate(coding.terms):
            terms[at] = pd.Series(self.values(term))
        if not terms or max(values.nunique() for values in terms.values()) > FEW_VALUES:
            return None
        pattern = pd.DataFrame(terms).groupby(list(terms)).ngroup().fillna(-1).to_numpy(int)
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


def _differ_by_few(roster: Roster, other: Roster, least: int) -> np.ndarray:
    """The studies in which two sets of participants, or of their events, differ by a small count."""
    places = pd.Index(other.studies).get_indexer(roster.studies)
    gaps = (roster.outcome_counts - other.outcome_counts[:, places]) * (places >= 0)
    return has_small(np.abs(gaps), least)
