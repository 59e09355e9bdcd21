"""A model's effects as a reader can take them: comparisons between invented patients with typical values.

A spline's coefficients mean nothing one by one, and beside an interaction a coefficient is the effect where
the other predictor is 0, which may be nobody.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from ipdma.data.coding import INTERCEPT, Coding, Linear, Score, Term, terms_of
from ipdma.data.cohort import Cohort
from ipdma.data.variable import Variable

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MOST_MODIFIER_LEVELS = 6
Patient = dict[str, float | str]


@dataclass(frozen=True, eq=False)
class Effect:
    """`weights` times the coefficients. For a term that can be read as it is, they pick that term."""

    name: str
    label: str
    predictor: str
    weights: np.ndarray
    typical: bool = True
    """Whether the predictors that modify it are at their typical values."""
    headline: bool = True
    """Whether it is one of the few that are shown for each study."""
    where: str = ""
    """The values of the predictors that modify it."""


@dataclass(frozen=True)
class Effects:
    """The intercept, then each predictor's effects."""

    rows: tuple[Effect, ...]
    are_terms: bool

    @classmethod
    def of_terms(cls, coding: Coding) -> "Effects":
        predictors = [INTERCEPT, *(":".join(term.columns) for term in coding.terms)]
        return cls(tuple(map(Effect, coding.names, coding.labels, predictors, np.eye(len(predictors)))), True)

    def headlines(self) -> "Effects":
        return Effects(tuple(effect for effect in self.rows if effect.headline), self.are_terms)

    @property
    def names(self) -> list[str]:
        return [effect.name for effect in self.rows]

    @property
    def labels(self) -> list[str]:
        return [effect.label for effect in self.rows]

    @property
    def weights(self) -> np.ndarray:
        return np.array([effect.weights for effect in self.rows])


class _Step(NamedTuple):
    name: str
    label: str
    start: float | str
    end: float | str
    size: float
    """The difference between the two patients is divided by it."""


def readable_effects(cohort: Cohort, coding: Coding | None = None) -> Effects:
    """A curve is read between its quartiles and out to each end, and an interaction at typical values."""
    coding = coding or cohort.coding
    as_terms = Effects.of_terms(coding)
    curved = {term.columns[0] for term in coding.terms if _is_curved(term)}
    pairs = interacting_pairs(cohort, coding)
    if not curved and not pairs:
        return as_terms
    frame, patient = cohort.imputation(0), typical_patient(cohort, coding)
    variables = [cohort.variables[name] for name in patient]

    def compared(name: str, where: Patient) -> Iterator[Effect]:
        variable = cohort.variables[name]
        steps = _curve_steps(variable, frame) if name in curved else _term_steps(variable, patient[name])
        setting = " and ".join(
            f"{cohort.variables[key].label} is {_text(value, cohort.variables[key])}"
            for key, value in where.items()
        )
        key = "".join(f" | {other} = {_text(value)}" for other, value in where.items())
        for place, (step, label, start, end, size) in enumerate(steps):
            x = coding.matrix(
                as_frame([patient | where | {name: value} for value in (start, end)], variables)
            )
            label += f", where {setting}" if where else ""
            is_typical = patient | where == patient
            headline = is_typical and not (name in curved and place)
            yield Effect(step + key, label, name, (x[1] - x[0]) / size, is_typical, headline, setting)

    rows = [as_terms.rows[0]]
    for name in patient:
        typical = {other: patient[other] for pair in pairs if name in pair for other in pair if other != name}
        rows += compared(name, typical)
        for modifier in typical:
            values = cohort.variables[modifier].levels[:MOST_MODIFIER_LEVELS] or _either_side(frame[modifier])
            for value in values:
                if value != patient[modifier]:
                    rows += islice(compared(name, typical | {modifier: value}), 1 if name in curved else None)
    return Effects(tuple(rows), False)


def interacting_pairs(cohort: Cohort, coding: Coding) -> list[tuple[str, ...]]:
    """With a number before a category."""
    pairs = dict.fromkeys(term.columns for term in coding.terms if len(term.columns) == 2)
    return [tuple(sorted(pair, key=lambda name: bool(cohort.variables[name].levels))) for pair in pairs]


def typical_patient(cohort: Cohort, coding: Coding | None = None) -> Patient:
    """The rounded median of each continuous predictor, and the commonest level of the others."""
    frame = cohort.imputation(0)
    return {
        name: round_values(frame[name])[len(QUANTILES) // 2]
        if cohort.variables[name].kind == "continuous"
        else str(frame[name].value_counts().idxmax())
        for name in (coding or cohort.coding).columns
    }


def round_values(column: pd.Series) -> list[float]:
    """`QUANTILES` of the column, rounded to about a tenth of their range."""
    values = column.quantile(list(QUANTILES)).to_numpy()
    span = (values[-1] - values[0]) or abs(values[0]) or 1
    digits = 1 - int(np.floor(np.log10(span)))
    # Rounding must not take a positive value to 0, where its logarithm would be undefined.
    is_positive = column.min() > 0
    return [
        float(round(value, digits)) or (float(f"{value:.1g}") if is_positive else 0.0) for value in values
    ]


def as_frame(patients: list[Patient], variables: Sequence[Variable]) -> pd.DataFrame:
    frame = pd.DataFrame(patients, index=range(len(patients)))
    return frame.astype({v.name: pd.CategoricalDtype(v.levels) if v.levels else float for v in variables})


def _is_curved(term: Term) -> bool:
    return len(term.factors) == 1 and not isinstance(term.factors[0], Linear | Score)


def _either_side(column: pd.Series) -> list[float]:
    """The quartiles or, where one is the median too, a value further out."""
    lowest, lower, median, upper, highest = round_values(column)
    sides = [lower if lower < median else lowest, upper if upper > median else highest]
    return [value for value in sides if value != median] or [median + float(f"{column.std():.1g}")]


def _curve_steps(variable: Variable, frame: pd.DataFrame) -> Iterator[_Step]:
    """Between the quartiles, and then from the median out to either side, where a curve may turn."""
    column = frame[variable.name]
    lowest, lower, median, upper, highest = round_values(column)
    pairs = [pair for pair in ((lower, upper), (lowest, median), (median, highest)) if pair[0] < pair[1]]
    for start, end in dict.fromkeys(pairs or [(median, _either_side(column)[0])]):
        name = f"{variable.name}[{_text(end)} vs {_text(start)}]"
        yield _Step(name, f"{variable.label}: {_text(end)} vs {_text(start, variable)}", start, end, 1)


def _term_steps(variable: Variable, typical: float | str) -> Iterator[_Step]:
    """Those that raise one of the variable's own terms by 1."""
    for place, term in enumerate(terms_of(variable), start=1):
        if not isinstance(typical, str):
            yield _Step(term.name, term.label, typical, typical + variable.per, 1)
        elif variable.scores:
            low, high = np.argmin(variable.scores), np.argmax(variable.scores)
            yield _Step(
                term.name, term.label, variable.levels[low], variable.levels[high], np.ptp(variable.scores)
            )
        else:
            yield _Step(term.name, term.label, variable.levels[0], variable.levels[place], 1)


def _text(value: float | str, variable: Variable | None = None) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.10g} {variable.unit}" if variable and variable.unit else f"{value:.10g}"
