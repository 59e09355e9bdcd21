"""Which predictors enter the model, and in what form?"""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ipdma.analysis.building.bootstrap import InternalValidation, estimate_shrinkage, validate_internally
from ipdma.analysis.building.workbench import Draft, Workbench
from ipdma.analysis.result import Result
from ipdma.data.coding import Coding
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.recipe import Knots, Recipe, write_recipe
from ipdma.data.roster import SHOWN
from ipdma.data.terms import place_knots
from ipdma.params.building import BuildingParams
from ipdma.stats.building.elimination import heterogeneity
from ipdma.stats.building.lasso import LassoPath


@dataclass(frozen=True)
class Procedure:
    """Everything about the model that its data decided, in a form that other data can decide again."""

    recipe: Recipe
    shrinkage: float

    def repeat(self, cohort: Cohort) -> tuple[Coding, float]:
        """The coding and the shrinkage factor that this cohort's analysed rows alone lead to."""
        recipe = self.recipe
        if not (recipe.selection or recipe.shrinks):
            return _declared(cohort, recipe)[0], 1.0
        bench = Workbench(cohort, recipe)
        draft = bench.develop()
        rules = recipe.bootstrap
        shrinkage = estimate_shrinkage(bench, draft, rules) if rules and rules.shrink else 1.0
        return bench.coding(draft).centred_on(cohort.completed()), shrinkage


@dataclass(frozen=True, repr=False)
class BuiltModel(Result):
    table: pd.DataFrame
    """candidate, forced, selected, form, status and, if they apply, i2, frequency, non_linear_frequency."""
    recipe: Recipe
    coding: Coding
    knots: Knots
    n_imputations: int
    endpoint: Endpoint
    path: LassoPath | None = None
    validation: InternalValidation | None = None
    heterogeneous: tuple[str, ...] = ()
    set_aside: dict[str, str] = field(default_factory=dict)
    """The label of each term that could not be estimated within studies, by name."""

    @property
    def procedure(self) -> Procedure | None:
        """None if the data decided nothing."""
        if not (self.recipe.selection or self.recipe.shrinks or self.recipe.splines):
            return None
        return Procedure(self.recipe, self.validation.shrinkage if self.validation else 1.0)

    def applied_to(self, cohort: Cohort) -> Cohort:
        return replace(cohort, chosen_coding=self.coding)


def build_model(cohort: Cohort, settings: BuildingParams, level: float = 0.95) -> BuiltModel:
    """Follow the `shapes`, `interactions`, `selection` and `bootstrap` settings."""
    recipe = write_recipe(cohort, settings)
    about = cohort.n_imputations, cohort.endpoint
    if not (recipe.selection or recipe.bootstrap):
        coding, knots = _declared(cohort, recipe)
        table = _table(recipe, knots, dict.fromkeys(range(len(recipe.names)), ()))
        return BuiltModel(table, recipe, coding, knots, *about)

    bench = Workbench(cohort, recipe)
    bench.screen()
    draft = bench.develop()
    validation = validate_internally(bench, draft, recipe.bootstrap, level) if recipe.bootstrap else None
    table = _table(recipe, draft.knots, draft.model)
    if recipe.selection:
        table = table.assign(**_evidence(recipe, draft, validation), status=table.pop("status"))
    return BuiltModel(
        table,
        recipe,
        bench.coding(draft).centred_on(cohort.completed()),
        draft.knots,
        *about,
        draft.path,
        validation,
        tuple(recipe.names[at] for at in draft.heterogeneous),
        bench.set_aside,
    )


def _declared(cohort: Cohort, recipe: Recipe) -> tuple[Coding, Knots]:
    """Every candidate in its declared shape. This needs one imputation at a time."""
    knots = {
        name: place_knots(recipe.variables[name], cohort.imputation(0)[name].to_numpy(), number)
        for name, number in recipe.splines.items()
    }
    terms = tuple(term for name in recipe.names for term in recipe.terms(name, knots))
    return Coding(terms=terms).centred_on(cohort.completed()), knots


def _table(recipe: Recipe, knots: Knots, model: dict[int, tuple[float, ...]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "candidate": name,
            "forced": recipe.is_forced(name),
            "selected": at in model,
            "form": _form(recipe, name, knots, model[at]) if at in model else "",
            "status": SHOWN,
        }
        for at, name in enumerate(recipe.names)
    )


def _form(recipe: Recipe, name: str, knots: Knots, powers: tuple[float, ...]) -> str:
    if name in recipe.interactions:
        return "interaction"
    shape = recipe.shapes.get(name)
    if powers := powers or (shape.powers if shape else ()):
        listed = ", ".join(f"{power:g}" for power in powers)
        return "logarithm" if powers == (0,) else f"power{'s' * (len(powers) > 1)} {listed}"
    if shape and (own := shape.knots or knots.get(name)):
        return f"spline, knots at {', '.join(f'{knot:.10g}' for knot in own)}"
    kind = recipe.variables[name].kind
    return {"continuous": "linear", "scored": "linear in its scores"}.get(kind, kind)


def _evidence(recipe: Recipe, draft: Draft, validation: InternalValidation | None) -> dict[str, list[float]]:
    positions, columns = range(len(recipe.names)), {}
    if recipe.selection and recipe.selection.prefer_homogeneous:
        kept = {at: i2 for at, (i2, _) in heterogeneity(draft.fitted).items()} if draft.model else {}
        columns["i2"] = [(kept | draft.heterogeneous).get(at, np.nan) for at in positions]
    if validation:
        models = validation.models
        columns["frequency"] = [sum(at in model for model in models) / len(models) for at in positions]
        if recipe.polynomials:
            columns["non_linear_frequency"] = [
                sum(bool(model.get(at)) for model in models) / len(models)
                if name in recipe.polynomials
                else np.nan
                for at, name in enumerate(recipe.names)
            ]
    return columns
