"""How variables become a model's terms. `model.json` stores these records as they are."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from pydantic import Field

from ipdma.data.variable import Variable
from ipdma.params.expression import ExpressionText, parse, with_names
from ipdma.params.section import Section
from ipdma.stats.splines import spline_term

INTERCEPT = "intercept"
# A few short columns are far quicker to make and read than a DataFrame.
Columns: TypeAlias = pd.DataFrame | dict[str, pd.Series]


class Linear(Section):
    """x / per"""

    transform: Literal["linear"] = "linear"
    column: str
    per: float = 1

    def values(self, column: pd.Series) -> np.ndarray:
        return column.to_numpy(float) / self.per


class Power(Section):
    """z^power × (ln z)^log_power, where z = (x + shift) / per. A logarithm has powers 0 and 1."""

    transform: Literal["power"] = "power"
    column: str
    power: float
    log_power: int = 0
    shift: float = 0
    per: float = 1

    def values(self, column: pd.Series) -> np.ndarray:
        z = (column.to_numpy(float) + self.shift) / self.per
        with np.errstate(all="ignore"):
            return z**self.power * (np.log(z) ** self.log_power if self.log_power else 1)


class Spline(Section):
    """The non-linear part of a restricted cubic spline from `knots[index]`, in Harrell's scaling."""

    transform: Literal["spline"] = "spline"
    column: str
    knots: tuple[float, ...]
    index: int
    per: float = 1

    def values(self, column: pd.Series) -> np.ndarray:
        return spline_term(column.to_numpy(float), self.knots, self.index) / self.per


class Score(Section):
    """The number given to each level. An indicator scores one level 1 and the others 0."""

    transform: Literal["score"] = "score"
    column: str
    scores: dict[str, float]

    def values(self, column: pd.Series) -> np.ndarray:
        by_code = [self.scores.get(level, np.nan) for level in column.cat.categories]
        return np.append(by_code, np.nan)[column.cat.codes.to_numpy()]


class Formula(Section):
    """An expression over any columns, as a published model gives it."""

    transform: Literal["formula"] = "formula"
    text: ExpressionText


class Threshold(Section):
    """1 where a point score, the sum of `points` times `parts`, is `at_least` so high, and otherwise 0."""

    transform: Literal["threshold"] = "threshold"
    parts: tuple[Annotated[Linear | Score | Formula, Field(discriminator="transform")], ...]
    points: tuple[float, ...]
    at_least: float


Factor = Annotated[Linear | Power | Spline | Score | Formula | Threshold, Field(discriminator="transform")]


def _columns(factor: Factor) -> tuple[str, ...]:
    if isinstance(factor, Threshold):
        return tuple(column for part in factor.parts for column in _columns(part))
    return parse(factor.text).names if isinstance(factor, Formula) else (factor.column,)


def _values(factor: Factor, frame: Columns) -> np.ndarray:
    if isinstance(factor, Formula):
        from ipdma.data.expression import Expression

        return Expression(factor.text).evaluate(pd.DataFrame(frame))
    if isinstance(factor, Threshold):
        pairs = zip(factor.points, factor.parts, strict=True)
        total = sum(points * _values(part, frame) for points, part in pairs)
        # Fractions of a point can add up to a rounding error below the threshold.
        return np.heaviside(total - factor.at_least + 1e-9, 1)
    return factor.values(frame[factor.column])


class Term(Section):
    """The product of its factors, less `centre`. An interaction has more than one factor."""

    name: str
    label: str
    factors: tuple[Factor, ...]
    centre: float = 0

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for factor in self.factors for column in _columns(factor))

    def uncentred(self, frame: Columns) -> np.ndarray:
        product, *others = (_values(factor, frame) for factor in self.factors)
        for other in others:
            product = product * other
        return product

    def at_means(self, frame: pd.DataFrame) -> float:
        return float(np.prod([_values(factor, frame).mean() for factor in self.factors]))


class Coding(Section):
    terms: tuple[Term, ...]

    @property
    def names(self) -> list[str]:
        return [INTERCEPT, *(term.name for term in self.terms)]

    @property
    def labels(self) -> list[str]:
        return ["Intercept", *(term.label for term in self.terms)]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for term in self.terms for column in term.columns))

    @property
    def factors(self) -> list[Factor]:
        """Those of every term, with a point score's parts in place of its threshold."""
        factors = [factor for term in self.terms for factor in term.factors]
        return [part for one in factors for part in (one.parts if isinstance(one, Threshold) else (one,))]

    def with_factors(self, change: Callable[[Any], Factor]) -> "Coding":
        """With each of `factors` replaced."""

        def changed(factor: Factor) -> Factor:
            if isinstance(factor, Threshold):
                return factor.model_copy(update={"parts": tuple(map(change, factor.parts))})
            return change(factor)

        terms = (
            term.model_copy(update={"factors": tuple(map(changed, term.factors))}) for term in self.terms
        )
        return Coding(terms=tuple(terms))

    def renamed(self, names: Mapping[str, str]) -> "Coding":
        """With other names for some of its columns."""

        def reading(factor: Linear | Power | Spline | Score | Formula) -> Factor:
            if isinstance(factor, Formula):
                return Formula(text=with_names(factor.text, names))
            return factor.model_copy(update={"column": names.get(factor.column, factor.column)})

        return self.with_factors(reading)

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows by `names`: a column of ones, then the centred terms."""
        x = np.ones((len(frame), len(self.terms) + 1), order="F")
        for position, term in enumerate(self.terms, start=1):
            x[:, position] = term.uncentred(frame) - term.centre
        return x

    def centred_on(self, frames: Iterable[pd.DataFrame]) -> "Coding":
        """Centre each term on the product of its factors' means, over all rows and imputations.

        An interaction's own mean would give back the count of a rare combination of categories.
        """
        means = np.mean([[term.at_means(frame) for term in self.terms] for frame in frames], axis=0)
        pairs = zip(self.terms, means, strict=True)
        return Coding(terms=tuple(term.model_copy(update={"centre": float(mean)}) for term, mean in pairs))


def terms_of(variable: Variable) -> list[Term]:
    """A variable's terms as declared: one, or an indicator for each level but the reference."""
    name, label, levels = variable.name, variable.label, variable.levels
    if variable.kind == "continuous":
        if variable.per != 1:
            label += f" (per {variable.per:g} {variable.unit or 'units'})"
        elif variable.unit:
            label += f" ({variable.unit})"
        return [Term(name=name, label=label, factors=(Linear(column=name, per=variable.per),))]
    if variable.kind == "categorical":
        return [
            Term(
                name=f"{name}[{level}]",
                label=f"{label}: {level}",
                factors=(Score(column=name, scores={other: float(other == level) for other in levels}),),
            )
            for level in levels[1:]
            if level not in variable.unmodelled
        ]
    label = variable.indicator_label if variable.kind == "binary" else label
    scores = dict(zip(levels, variable.scores, strict=True))
    return [Term(name=name, label=label, factors=(Score(column=name, scores=scores),))]


def prespecified_coding(variables: Sequence[Variable]) -> Coding:
    return Coding(terms=tuple(term for variable in variables for term in terms_of(variable)))
