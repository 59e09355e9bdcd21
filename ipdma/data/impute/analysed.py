"""The terms that the analysis will use, as far as they are known before imputation."""

from ipdma.data.coding import Term
from ipdma.data.cohort import Cohort
from ipdma.data.published import joined, plain_term, published_models
from ipdma.data.recipe import Recipe, write_recipe
from ipdma.data.terms import place_knots
from ipdma.params import Params

# Beside the number itself, these come close to every fractional polynomial that selection can choose.
SEARCHED_POWERS = (0.0, 2.0, -1.0)


def analysed_terms(cohort: Cohort, settings: Params) -> list[Term]:
    """Every candidate's terms in `develop`. In `validate`, those of all the models and markers."""
    if settings.workflow == "develop":
        return _of_recipe(cohort, write_recipe(cohort, settings))
    declared = settings.declared_columns()
    models = published_models(cohort, settings.models, declared) if settings.models else ()
    formulas = [
        plain_term(text, cohort, declared) for text in settings.markers if text not in cohort.variables
    ]
    return list(joined(models, formulas)[0].terms)


def _of_recipe(cohort: Cohort, recipe: Recipe) -> list[Term]:
    knots = {}
    for name, number in recipe.splines.items():
        observed = cohort.frame.loc[cohort.analysed, name].dropna().to_numpy()
        knots[name] = place_knots(recipe.variables[name], observed, number)
    declared = [term for name in recipe.names for term in recipe.terms(name, knots)]
    searched = [term for name in recipe.polynomials for term in recipe.terms(name, knots, SEARCHED_POWERS)]
    return declared + searched
