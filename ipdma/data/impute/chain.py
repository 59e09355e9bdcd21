"""Chained equations that agree with the analysis model (Bartlett, Seaman, White and Carpenter 2015).

Each incomplete variable is drawn in turn from its regression on the others, times the likelihood of the
participant's outcome under a model with the analysis's terms.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ipdma.data.impute.batches import Batches
from ipdma.data.impute.continuous import ContinuousSampler
from ipdma.data.impute.design import Completed, Design
from ipdma.data.impute.discrete import DiscreteSampler
from ipdma.data.impute.outcome import OutcomeModel
from ipdma.stats.row_likelihood import RowLikelihood


@dataclass(frozen=True)
class Equation:
    name: str
    gaps: np.ndarray
    """The rows to fill."""
    measured: np.ndarray
    """A mask of the rows of the studies that measured the variable."""
    sampler: ContinuousSampler | DiscreteSampler


@dataclass(frozen=True)
class Chain:
    """Its models keep their latest estimates, from which the next run starts."""

    equations: tuple[Equation, ...]
    outcome: OutcomeModel
    fills_outcomes: bool

    @classmethod
    def of(
        cls,
        design: Design,
        factors: Sequence[RowLikelihood],
        to_fill: Mapping[str, np.ndarray],
        measured: Mapping[str, np.ndarray],
        fills_outcomes: bool,
        within: bool,
    ) -> "Chain":
        """For each variable, `to_fill` is a mask of rows and `measured` one of studies."""
        study, equations = factors[0].study, []
        has_gaps = np.bincount(study, np.isnan(sum(factors[0].columns)) & fills_outcomes) > 0
        for name, column in design.columns.items():
            if to_fill[name].any():
                gaps = Batches.of(to_fill[name], study, len(has_gaps))
                kind = ContinuousSampler if column.dtype is None else DiscreteSampler
                sampler = kind(design, name, study, gaps, within)
                equations.append(
                    Equation(name, np.flatnonzero(to_fill[name]), measured[name][study], sampler)
                )
                has_gaps |= gaps.counts > 0
        equations.sort(key=lambda equation: len(equation.gaps))
        return cls(
            tuple(equations), OutcomeModel(design, factors, measured, has_gaps, within), fills_outcomes
        )

    def cycles(self, design: Design, rng: np.random.Generator) -> Iterator[Completed]:
        """One imputation, after each further turn of every variable.

        A variable joins at its first turn, when both its models are fitted to the rows that recorded it. The
        start is thus nearly a fair draw, which matters where much is missing, or two variables say the same:
        later turns fit to the completed rows, and would take long to forget a poor start. Values imputed in
        a study that never measured the variable say nothing about it, so they are never fitted to.
        """
        table, outcome = Completed(design, [each.name for each in self.equations]), self.outcome
        outcome.forget_filled_outcomes()
        for each in self.equations:
            table.join(each.name)
            recorded = design.columns[each.name].observed >= 0
            outcome.draw(table, recorded | ~each.measured, rng)
            self._impute(each, table, recorded, rng)
        while True:
            if self.fills_outcomes:
                outcome.draw(table, True, rng)
                outcome.fill_outcomes(table, rng)
            yield table
            outcome.draw(table, True, rng)
            for each in self.equations:
                recorded = design.columns[each.name].observed >= 0
                self._impute(each, table, recorded | each.measured, rng)

    def borrowing(self, design: Design) -> dict[str, np.ndarray]:
        """For each drawn variable, a mask of the studies that fill its gaps with the help of the others."""
        return {
            each.name: (each.sampler.gaps.counts > 0)
            & ~(each.sampler.alone & self.outcome.alone[:, design.involving(each.name)].all(axis=1))
            for each in self.equations
        }

    def _impute(
        self, equation: Equation, table: Completed, rows: np.ndarray, rng: np.random.Generator
    ) -> None:
        weigh = partial(self.outcome.relative, table, equation.name, equation.gaps)
        table.fill(equation.name, equation.gaps, equation.sampler.draw(table, rows, weigh, rng))
