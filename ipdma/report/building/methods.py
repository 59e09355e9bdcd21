"""The Methods text on sample size, shapes, selection and the bootstrap."""

from ipdma.analysis.building.bootstrap import FEWEST_IN_FOLD, SMALL_ERROR
from ipdma.analysis.building.model import BuiltModel
from ipdma.analysis.building.sample_size import Adequacy
from ipdma.analysis.building.stack import SMALL_STUDY
from ipdma.data.estimable import FEW, NO_EFFECT, RARE_COMBINATION
from ipdma.data.extremes import FEWEST
from ipdma.data.recipe import Recipe
from ipdma.data.terms import interaction_terms
from ipdma.params.building import Bootstrap, Selection
from ipdma.report import numbers
from ipdma.report.blocks import Method, cite
from ipdma.report.kinds import words
from ipdma.report.tables import sentences


def methods(built: BuiltModel, adequacy: Adequacy) -> list[Method]:
    recipe = built.recipe
    chosen = sentences(
        _shapes(built),
        _selection(built, recipe.selection)
        if recipe.selection
        else "The predictors were specified beforehand, and none was selected or removed"
        + (" for its effect." if recipe.left_out or recipe.rare else "."),
        _left_out(recipe),
    )
    paragraphs = [_sample_size(adequacy), Method("Model building", chosen, covers=["model_building"])]
    return paragraphs + ([_bootstrap(built, recipe.bootstrap)] if recipe.bootstrap else [])


def anticipated(adequacy: Adequacy) -> str:
    r2, c = f"a Nagelkerke R² of {numbers.number(adequacy.nagelkerke_r2)}", adequacy.anticipated.c
    return f"a c statistic of {c:g} ({r2})" if c else r2


def _sample_size(adequacy: Adequacy) -> Method:
    given = adequacy.anticipated.c or adequacy.anticipated.r2
    text = sentences(
        "The available participants were compared with the minimum for developing a model",
        f"{cite('riley2020')}, anticipating {anticipated(adequacy)}"
        + ("." if given else ", the value advised when performance is unknown."),
        "Every parameter that was considered counts, apart from the studies’ baseline risks.",
    )
    return Method("Sample size", text, covers=["sample_size"])


def _left_out(recipe: Recipe) -> str:
    products = [term.label for one, other in recipe.rare for term in interaction_terms([one], [other])]
    return sentences(
        recipe.left_out
        and f"The model leaves out {numbers.listed(recipe.left_out, 12)}, in which under {FEWEST} "
        f"participants differ from the rest, or under {FEW} and {NO_EFFECT}.",
        any(variable.unmodelled for variable in recipe.variables.values())
        and "Such a category counts as the reference.",
        not recipe.variables and "It therefore has only an intercept.",
        products
        and f"No interaction was estimated for {numbers.listed(products, 12)}, since that would rest on "
        f"{RARE_COMBINATION}.",
    )


def _shapes(built: BuiltModel) -> str:
    recipe = built.recipe

    def labels(*keys: str) -> str:
        names = [name for name, shape in recipe.shapes.items() if any(getattr(shape, key) for key in keys)]
        return numbers.listed(map(recipe.label, names), 12)

    splines, powers = labels("spline", "knots"), labels("powers")
    products = numbers.listed(map(recipe.label, recipe.interactions), 12)
    return sentences(
        splines and f"Restricted cubic splines were used for {splines} {cite('harrell2015')}.",
        recipe.splines
        and f"The knots of {labels('spline')} were placed at Harrell’s quantiles, and rounded.",
        powers and f"Transformations were specified beforehand for {powers}.",
        products and f"The interaction{'s' * (len(recipe.interactions) > 1)} {products}",
        products and f"{'were' if len(recipe.interactions) > 1 else 'was'}",
        products and f"{'considered' if recipe.selection else 'included'}, always with the main effects.",
        *(
            f"{recipe.label(name)} was linear in {numbers.listed(map(recipe.label, columns))}."
            for name, columns in recipe.linear.items()
        ),
    )


def _selection(built: BuiltModel, selection: Selection) -> str:
    recipe, lasso = built.recipe, selection.method == "lasso"
    forced = numbers.listed((recipe.label(name) for name in recipe.names if recipe.is_forced(name)), 12)
    rule = {
        "one_se": "the largest within one standard error of the lowest deviance",
        "minimum": "the one with the lowest deviance",
    }[selection.penalty]
    if lasso:
        how = (
            f"the LASSO {cite('tibshirani1996', 'meid2021')}, in its group form so that a candidate’s terms "
            f"enter together {cite('yuan2006')}. The penalty was {rule} in {selection.folds}-fold "
            "cross-validation, with folds balanced over studies and outcomes. The selected predictors were "
            "refitted without a penalty."
        )
    elif selection.method == "backward":
        how = (
            "backward elimination, which removed one candidate at a time, with all its terms, while any "
            f"had a likelihood-ratio p-value above {selection.threshold:g}."
        )
    else:
        how = (
            "backward elimination with multivariable fractional polynomials of up to two powers "
            f"{cite('royston2008', 'allotey2017')}. Likelihood-ratio tests at {selection.threshold:g} "
            "decided both inclusion and shape."
        )
    baselines = built.endpoint.baselines
    return sentences(
        f"Predictors were selected in {words(built.endpoint).working_model}, by {how}",
        forced and f"The model was forced to include {forced}.",
        lasso
        and f"The studies’ {baselines}{' and the forced predictors' * bool(forced)} were not penalised.",
        built.n_imputations > 1
        and f"The {built.n_imputations} imputations were stacked, each with a weight of "
        f"1/{built.n_imputations}"
        + (
            ", and a participant’s copies shared one fold."
            if lasso
            else ", and each test statistic was multiplied by its candidate’s observed share "
            f"{cite('wood2008')}."
        ),
        selection.prefer_homogeneous
        and "To prefer homogeneous effects, the selected predictor whose effect varied most between "
        f"studies was then removed, unless forced, while any had I² above {selection.max_i2:g}% and a "
        f"p-value for Cochran’s Q below {selection.threshold:g}.",
        "Intervals and p-values for the final model take no account of the selection.",
    )


def _bootstrap(built: BuiltModel, rules: Bootstrap) -> Method:
    recipe = built.recipe
    steps = [
        *["placing of knots"] * bool(recipe.splines),
        *["selection"] * bool(recipe.selection),
        "estimation",
    ]
    text = sentences(
        f"Overfitting was estimated from {numbers.count(rules.resamples)} bootstrap resamples, drawn within",
        f"studies {cite('harrell1996')}. Each repeated the {numbers.listed(steps)}",
        f"in {words(built.endpoint).working_model}, and its model was tested in the original data.",
        built.validation
        and built.validation.n_drawn_whole
        and f"The {numbers.count(built.validation.n_drawn_whole)} studies of under {SMALL_STUDY} "
        "participants were instead drawn as wholes, since repeats within so few would pass for overfitting.",
        built.validation
        and built.validation.n_incomplete
        and f"In {numbers.counted(built.validation.n_incomplete, 'resample')}, a term could not be estimated "
        "and the model went without it.",
        "The c statistic compares participants of the same study and weights studies by their events.",
        built.n_imputations > 1
        and "A participant was drawn with all their imputations, which were not redone.",
        recipe.selection
        and recipe.selection.prefer_homogeneous
        and "Since resampling adds sampling error, Q was reduced by its degrees of freedom in each resample.",
        rules.shrink
        and "The final model’s effects were multiplied by the mean calibration slope, if below 1, and its "
        "intercept was estimated again. Within each cross-validation fold, resampling stopped early once "
        f"at least {FEWEST_IN_FOLD} resamples gave this factor a Monte Carlo error below {SMALL_ERROR:g}.",
    )
    return Method("Internal validation", text, covers=["model_building", "performance_method"])
