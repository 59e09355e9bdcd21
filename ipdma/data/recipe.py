"""The rules by which a model is built, checked against the data and fixed before any outcome is used."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ipdma.data.coding import Term, terms_of
from ipdma.data.cohort import Cohort
from ipdma.data.estimable import rare_combinations
from ipdma.data.magnitudes import check_offset, check_power
from ipdma.data.terms import interaction_terms, polynomial_scale, power_terms, spline_terms
from ipdma.data.variable import Variable
from ipdma.errors import DataError, ParamsError
from ipdma.params.building import Bootstrap, BuildingParams, Selection, Shape
from ipdma.stats.splines import KNOT_QUANTILES

Knots = Mapping[str, tuple[float, ...]]


@dataclass(frozen=True)
class Polynomial:
    degree: int
    shift: float
    per: float


@dataclass(frozen=True)
class Recipe:
    variables: Mapping[str, Variable]
    shapes: Mapping[str, Shape]
    interactions: Mapping[str, tuple[str, str]]
    linear: Mapping[str, tuple[str, ...]]
    """For some interactions, the predictors that enter without their shapes."""
    polynomials: Mapping[str, Polynomial]
    """The predictors whose powers are to be chosen."""
    selection: Selection | None
    bootstrap: Bootstrap | None
    seed: int
    rare: tuple[tuple[Term, Term], ...]
    """The pairs of plain terms whose products are left out."""
    left_out: tuple[str, ...]
    """The labels of the rare predictors, and of the categories that have no term."""

    @property
    def names(self) -> list[str]:
        """Of the candidates: the predictors, then the interactions."""
        return [*self.variables, *self.interactions]

    @property
    def splines(self) -> dict[str, int]:
        """The number of knots of each spline whose knots the data place."""
        return {name: shape.spline for name, shape in self.shapes.items() if shape.spline}

    @property
    def shrinks(self) -> bool:
        return bool(self.bootstrap and self.bootstrap.shrink)

    def columns(self, name: str) -> tuple[str, ...]:
        return self.interactions.get(name, (name,))

    def label(self, name: str) -> str:
        return " × ".join(self.variables[column].label for column in self.columns(name))

    def is_forced(self, name: str) -> bool:
        return self.selection is None or name in self.selection.forced

    def terms(self, name: str, knots: Knots, powers: tuple[float, ...] = ()) -> list[Term]:
        """A candidate's terms as declared, or with the powers that were chosen for it."""
        if name in self.interactions:
            linear = self.linear.get(name, ())
            first, second = (
                terms_of(self.variables[column]) if column in linear else self.terms(column, knots)
                for column in self.interactions[name]
            )
            rare = {(self._part(one), self._part(other)) for one, other in self.rare}
            return [
                term
                for one in first
                for term in interaction_terms(
                    [one], [other for other in second if (self._part(one), self._part(other)) not in rare]
                )
            ]
        variable, shape = self.variables[name], self.shapes.get(name)
        if powers:
            return power_terms(variable, powers, self.polynomials[name].shift, self.polynomials[name].per)
        if shape and shape.powers:
            return power_terms(variable, shape.powers, shape.shift, variable.per)
        if shape and (shape.knots or shape.spline):
            return spline_terms(variable, shape.knots or knots[name])
        return terms_of(variable)

    def _part(self, term: Term) -> str:
        """A category's term stands alone, and the terms of a shape stand or fall together."""
        return term.name if self.variables[term.columns[0]].kind == "categorical" else term.columns[0]

    @property
    def n_parameters(self) -> int:
        """All that are considered. A fractional polynomial's power counts as one."""
        any_knots = {name: KNOT_QUANTILES[number] for name, number in self.splines.items()}
        searched = sum(2 * polynomial.degree - 1 for polynomial in self.polynomials.values())
        return searched + sum(len(self.terms(name, any_knots)) for name in self.names)


def write_recipe(cohort: Cohort, settings: BuildingParams) -> Recipe:
    variables = {name: cohort.variables[name] for name in cohort.predictors}
    shapes = {name: shape for name, shape in settings.shapes.items() if name in variables}
    for name, shape in shapes.items():
        _check_shape(cohort, variables[name], shape)
    interactions, linear, rare = {}, {}, []
    for pair, written in zip(settings.interacting, settings.interactions, strict=True):
        if not set(pair) <= variables.keys():
            continue
        first, second = (variables[each] for each in pair)
        found = rare_combinations(cohort, *pair)
        rare += found
        if len(found) < len(terms_of(first)) * len(terms_of(second)):
            interactions[":".join(pair)] = pair
            if columns := tuple(each for each in pair if each not in written and each in shapes):
                linear[":".join(pair)] = columns
    interacting = {name for pair in interactions.values() for name in pair}
    for name in interacting:
        if variables[name].kind == "continuous":
            check_offset(cohort.frame[name].to_numpy(), name)
    polynomials = {}
    if settings.selection and settings.selection.method == "fractional_polynomials":
        declared = {*shapes, *interacting}
        for name, variable in variables.items():
            observed = cohort.frame[name]
            if (
                variable.kind == "continuous"
                and name not in declared
                and (distinct := observed.nunique()) > 3
            ):
                scale = polynomial_scale(variable, observed, _lowest(cohort, name))
                polynomials[name] = Polynomial(2 if distinct > 5 else 1, *scale)
    return Recipe(
        variables=variables,
        shapes=shapes,
        interactions=interactions,
        linear=linear,
        polynomials=polynomials,
        selection=_selection(settings) if variables else None,
        bootstrap=settings.bootstrap if variables else None,
        seed=settings.seed,
        rare=tuple(rare),
        left_out=(
            *(cohort.variables[name].label for name in cohort.history.rare_predictors),
            *(f"{each.label}: {level}" for each in variables.values() for level in each.unmodelled),
        ),
    )


def _selection(settings: BuildingParams) -> Selection | None:
    """A forced interaction forces its predictors, even if it is itself left out."""
    if not (selection := settings.selection):
        return None
    parents = [name for pair in settings.interacting if ":".join(pair) in selection.forced for name in pair]
    return selection.model_copy(update={"forced": (*selection.forced, *parents)})


def _lowest(cohort: Cohort, name: str) -> float:
    """Over every row and imputation, so that a power is defined for a held-out study too."""
    column = cohort.frame[name]
    imputed = (
        [filling[name].min() for filling in cohort.fillings if name in filling] if column.hasnans else []
    )
    return float(np.nanmin([column.min(), *imputed]))


def _check_shape(cohort: Cohort, variable: Variable, shape: Shape) -> None:
    name = variable.name
    if variable.kind != "continuous":
        raise ParamsError(
            f"`shapes` names '{name}', which is {variable.kind}. Only numbers can have a shape."
        )
    if shape.knots and not cohort.frame[name].between(shape.knots[0], shape.knots[-1]).any():
        raise DataError(f"No value of '{name}' lies between its `knots`. Give them in its own unit.")
    powers = shape.powers
    needs_positive = len(set(powers)) < len(powers) or any(power <= 0 for power in powers)
    if needs_positive or any(power % 1 for power in powers):
        lowest = _lowest(cohort, name) + shape.shift
        if lowest < 0 or (needs_positive and lowest == 0):
            raise DataError(
                f"The shape of '{name}' is not defined for its lowest values, observed or imputed. Add a "
                "shift that makes them positive, as in `shapes: "
                f"{{{name}: {{powers: {list(powers)}, shift: 1}}}}`."
            )
    for term in power_terms(variable, powers, shape.shift, variable.per):
        check_power(term.uncentred(cohort.frame), name)
