"""Which global model is enough?"""

import math

import pandas as pd

from ipdma.analysis.global_model import FEWEST_FOR_RANDOM_EFFECTS, VariantComparison
from ipdma.data.coding import Coding
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Headline, Method, Table, Text, cite, ref
from ipdma.report.develop.wording import (
    VARIANT_MEANINGS,
    VARIANT_MODELS,
    VARIANT_NAMES,
    model_name,
)
from ipdma.report.kinds import words
from ipdma.report.tables import sentences
from ipdma.stats.closed_test import ALPHA, SEQUENCE
from ipdma.stats.meta import median_odds_ratio
from ipdma.stats.variants import GlobalFit

UNTESTED = {
    "few_studies": f"there are fewer than {FEWEST_FOR_RANDOM_EFFECTS} studies",
    "many_coefficients": "the studies do not outnumber the coefficients",
    "few_events": "there are too few events for the fully stratified model",
    "per_study_intercepts": "an intercept per study was asked for",
    "no_predictors": "the model has no predictor",
    "fit_failed": "a model that it needs did not converge",
}


def methods(comparison: VariantComparison) -> Method:
    fits, structure = comparison.fits, comparison.structure
    index = "the single fit" if structure.index_from_single_fit else "a fit with one intercept per study"
    own = words(comparison.endpoint)
    correlations = ", without correlations" if structure.diagonal else ""
    text = sentences(
        f"Variants of the global model allow more or less heterogeneity {cite('steyerberg2019')}. The "
        "single fit ignores studies.",
        "The common-effect model has one intercept per study, effect-coded so that their mean is reported "
        f"{cite('debray2013')}."
        if structure.per_study_intercepts
        else "The common-effect model has a random intercept.",
        "rank_1" in fits
        and "The rank-1 model has a random intercept and a random slope on the prognostic index from "
        f"{index}.",
        "rank_2" in fits
        and "The rank-2 model adds a random slope on a second index, the leading direction of the "
        "variation that remains.",
        "fully_stratified" in fits
        and f"In the fully stratified model every coefficient is random{correlations}.",
        (len(fits) > 2 or not structure.per_study_intercepts or comparison.endpoint.is_censored)
        and own.global_models,
        _closed_test(comparison),
        structure.within_studies
        and (
            (structure.variant == "common_effect" and own.within_studies)
            or "The variant that is used also has each study’s mean predictors as terms, so that its effects "
            f"are estimated within studies {cite('mundlak1978')}. Those terms are then averaged into the "
            "baseline risk."
        ),
        f"Variation in baseline risk is also given as a median {comparison.endpoint.ratio} "
        f"{cite('larsen2000')}.",
    )
    return Method("Choice of the global model", text, covers=["model_building", "heterogeneity_method"])


def _closed_test(comparison: VariantComparison) -> str:
    if comparison.untested:
        return f"The closed test was not run, because {UNTESTED[comparison.untested]}."
    if comparison.simulations:
        source = f"{numbers.count(comparison.simulations)} parametric-bootstrap samples under each model"
    else:
        source = (
            "likelihood-ratio tests with mixtures of χ² distributions, which are conservative and so "
            "favour the simpler model"
        )
    combining = f"Imputations were combined by the D₃ rule {cite('meng1992')}."
    return sentences(
        f"A closed test at the {ALPHA:.0%} level compared the fully stratified model in turn with the "
        "single fit, the common-effect model and the rank-1 model, and stopped at the first that it did "
        "not beat.",
        f"P-values come from {source}.",
        comparison.failed_simulations
        and f"{numbers.counted(comparison.failed_simulations, 'sample')} could not be fitted.",
        comparison.n_imputations > 1 and combining,
    )


def table(comparison: VariantComparison) -> Table:
    rows, ratio = comparison.table, comparison.endpoint.ratio
    median_ratio = f"M{comparison.endpoint.ratio_abbreviation}"

    def column(name: str, write: numbers.Writer) -> list[str]:
        return ["" if math.isnan(value) else write(value) for value in rows[name]]

    names = [VARIANT_NAMES[row.model] + (" (used)" if row.selected else "") for row in rows.itertuples()]
    columns = {
        "Model": names,
        "−2 log L": [numbers.number(value, 1) for value in rows["minus_2_log_lik"]],
        "Parameters": column("parameters", numbers.count),
        "AIC": column("aic", lambda value: numbers.number(value, 1)),
        "BIC": column("bic", lambda value: numbers.number(value, 1)),
        "τ intercept": column("tau_intercept", numbers.number),
        "τ slope": column("tau_slope", numbers.number),
        median_ratio: column("median_odds_ratio", numbers.number),
        "p": column("p_value", numbers.p_value),
    }
    if comparison.simulations:
        columns["p (χ²)"] = column("p_value_chi_squared", numbers.p_value)
    deviance = {variant: fit.deviance for variant, fit in comparison.fits.items()}
    shown = pd.DataFrame({heading: values for heading, values in columns.items() if any(values)})
    note = sentences(
        "L, likelihood; AIC and BIC, Akaike’s and the Bayesian information criterion (lower is better); τ, "
        "between-study "
        f"standard deviation; {median_ratio}, median {ratio} between two random studies.",
        not comparison.untested and "Each p-value tests the fully stratified model against that row.",
        "rank_2" in comparison.fits and not comparison.untested and "Rank 2 is no part of the closed test.",
        deviance.get("rank_1", math.nan) > deviance.get("common_effect", math.nan)
        and "The rank-1 model can fit worse than the common-effect model, since its index is fixed "
        "beforehand.",
        comparison.structure.within_studies
        and "The variants are compared before effects are taken from within studies, which makes the τ of "
        f"the intercept {numbers.number(comparison.used.tau_intercept)} in the one used.",
        comparison.n_imputations > 1 and "Likelihoods and variances are means over the imputations.",
        len(comparison.fits) < len(rows) and f"{numbers.NOT_AVAILABLE} The model did not converge.",
    )
    return Table(
        "model_comparison",
        "Variants of the global model.",
        rows,
        shown,
        note,
        covers=["heterogeneity_results"],
    )


def intercepts_table(both: dict[str, GlobalFit] | None, coding: Coding) -> list[Block]:
    if not both:
        return []
    columns, parts = {"Term": [*coding.labels, "τ of the intercept"]}, []
    for kind, fit in both.items():
        se = fit.covariance.diagonal() ** 0.5
        parts.append(
            pd.DataFrame({"intercepts": kind, "term": coding.names, "estimate": fit.coefficients, "se": se})
        )
        heading = "Random intercept" if kind == "random" else "Intercept per study"
        written = [
            numbers.with_se(value, own, numbers.digits_for([own]))
            for value, own in zip(fit.coefficients, se, strict=True)
        ]
        columns[heading] = [*written, numbers.number(fit.tau_intercept)]
    caption = "The common-effect model with an intercept per study and with a random intercept."
    note = (
        "Estimates with standard errors; τ, between-study standard deviation. Intercepts per study are "
        "summarised by their unweighted mean."
    )
    name = "intercept_comparison"
    return [
        Text(f"{ref('tbl', name)} shows how much it matters whether the intercept is treated as random."),
        Table(name, caption, pd.concat(parts), pd.DataFrame(columns), note, summary_rows=1),
    ]


def within_studies(comparison: VariantComparison) -> Text | None:
    """Says so where differences between studies moved an effect by more than its standard error."""
    if comparison.confounded.empty:
        return None
    changes = []
    for row in comparison.confounded.head(3).itertuples():
        digits = numbers.digits_for([max(abs(row.within), abs(row.across)) / 10])
        within, across = (numbers.number(math.exp(min(own, 50)), digits) for own in (row.within, row.across))
        changes.append(f"for “{row.label}” is {within} within studies and {across} otherwise")
    return Text(
        sentences(
            "The studies’ case mix goes with their baseline risk, which distorts effects that are partly "
            f"estimated across studies. The {comparison.endpoint.ratio} "
            f"{'; that '.join(changes)}.",
            "The final model’s effects come from within studies."
            if comparison.structure.within_studies
            else "The model that the authors chose does not correct for this.",
        ),
        covers=["heterogeneity_results"],
    )


def answer(comparison: VariantComparison) -> list[Answer | Headline]:
    structure, rows = comparison.structure, comparison.table.set_index("model")
    chosen, suggested = structure.variant, comparison.suggested
    model = f"{model_name(structure)}, in which {VARIANT_MEANINGS[chosen]}"
    if comparison.untested:
        text = f"The report uses the {model}. It was not tested, because {UNTESTED[comparison.untested]}."
    elif suggested == "single_fit" and chosen == "common_effect":
        text = (
            f"The report uses the {model}. The closed test stops at the single fit, but it often misses "
            "differences in baseline risk, and allowing for them costs little."
        )
    elif chosen == suggested:
        text = f"The closed test selects the {model}."
    else:
        text = f"The authors chose the {model}. The closed test would select the {VARIANT_MODELS[suggested]}."

    steps = [variant for variant in SEQUENCE if math.isfinite(rows["p_value"].get(variant, math.nan))]
    steps = steps[: steps.index(suggested) + 1] if suggested in steps else steps
    tests = [f"the {VARIANT_MODELS[step]} ({numbers.p_clause(rows.loc[step, 'p_value'])})" for step in steps]
    varying = "common_effect" if chosen == "single_fit" else chosen
    median_ratio = rows["median_odds_ratio"].get(varying, math.nan)
    if structure.within_studies:
        median_ratio = median_odds_ratio(comparison.used.tau_intercept)
    verdict = "AIC and BIC do not tell the variants apart"
    if comparison.favoured:
        by_aic, by_bic = (VARIANT_MODELS[variant] for variant in comparison.favoured)
        verdict = f"AIC favours the {by_aic} and BIC the {by_bic}"
        if by_aic == by_bic:
            verdict = f"AIC and BIC both favour the {by_aic}"
    detail = sentences(
        tests and f"The fully stratified model was tested against {numbers.listed(tests)}.",
        verdict,
        f"({ref('tbl', 'model_comparison')}).",
        math.isfinite(median_ratio)
        and f"Under the {VARIANT_MODELS[varying]}, moving the average patient from the lower-risk to the "
        f"higher-risk of two random studies has a median {comparison.endpoint.ratio} of "
        f"{numbers.number(median_ratio)}.",
    )
    return [Answer(text, detail), Headline("Global model", VARIANT_NAMES[chosen])]
