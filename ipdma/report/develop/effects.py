"""Do baseline risk and predictor effects vary?"""

import math

import numpy as np
import pandas as pd

from ipdma.analysis.effects import CompleteCases, PooledCoefficients, PredictorTests, StudyFits
from ipdma.analysis.global_model import OneStage
from ipdma.data.cohort import ALL
from ipdma.data.roster import HIDDEN
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Export, Figure, Method, Table, Text, cite, ref
from ipdma.report.develop.wording import CONTRASTS_NOTE, VARYING_MODEL
from ipdma.report.forest import Panel, forest_figures
from ipdma.report.kinds import words
from ipdma.report.performance import FEWEST_TO_BOUND, is_bounded, prediction_method
from ipdma.report.studies import forest_rows, printed_note, studies_with_results, with_together, withheld_note
from ipdma.report.tables import by_study, is_better_turned, sentences, turned
from ipdma.stats.scales import z_quantile

HETEROGENEITY_NOTE = (
    "τ, between-study standard deviation; I², the share of the variation that is not sampling error."
)


def methods(fits: StudyFits, pooled: PooledCoefficients, one_stage: OneStage | None) -> Method:
    text = sentences(
        words(fits.endpoint).study_model,
        "Predictors were coded once for all studies and centred on their overall means, so an intercept "
        "describes the same average participant everywhere.",
        fits.by_firth.any()
        and "Firth’s penalty was used where the likelihood had no maximum, or nearly none "
        f"{cite('firth1993')}.",
        fits.n_imputations > 1 and "Imputations were combined within each study by Rubin’s rules.",
        _one_stage_method() if fits.one_stage else _two_stage_method(pooled, one_stage),
        prediction_method(fits.classical_intervals, "studies"),
        not fits.effects.are_terms
        and "Curves and interactions are reported as comparisons between patients with typical values.",
        "A predictor’s terms were tested together against the variation between studies, by an F "
        f"approximation {cite('box1954')}, and their heterogeneity by a score test.",
    )
    return Method("Baseline risk and predictor effects", text, covers=["heterogeneity_method"])


def _two_stage_method(pooled: PooledCoefficients, one_stage: OneStage | None) -> str:
    return sentences(
        f"The coefficients were pooled by multivariate random-effects meta-analysis {cite('jackson2011')}, "
        "using restricted maximum likelihood (REML) and",
        "a diagonal between-study covariance matrix, since the studies do not outnumber the coefficients."
        if pooled.diagonal
        else "an unstructured between-study covariance matrix.",
        one_stage and "The same model was also fitted in one stage, as the fully stratified global model.",
        "I² comes from each coefficient’s univariate REML analysis. For k studies, confidence intervals use "
        "the t distribution with k − 1 degrees of freedom.",
    )


def _one_stage_method() -> str:
    return (
        "Pooling those estimates would be biased with studies of this size, so the pooled values come from "
        f"all participants at once. {VARYING_MODEL} Each τ, I² and confidence interval comes from that "
        "model’s restricted likelihood for the one effect."
    )


def study_table(fits: StudyFits, pooled: PooledCoefficients) -> list[Table | Export]:
    digits, roster = _digits(pooled), fits.roster
    printed = studies_with_results(roster)
    firth = fits.by_firth & fits.informative & ~roster.withheld & printed
    effects = fits.effects.headlines()
    wide = by_study(
        with_together(fits.by_effect, fits.together),
        "term",
        lambda row: numbers.with_se(row.estimate, row.se, digits[row.term]),
    )
    printed, firth = (np.append(mask, last)[: len(wide)] for mask, last in ((printed, True), (firth, False)))
    names = [f"{study} §" if marked else study for study, marked in zip(wide.index, firth, strict=True)]
    table = pooled.by_effect[pooled.by_effect["term"].isin(effects.names)]
    summary = [["Pooled", *_estimates(table, digits)], ["τ", *_taus(table, digits)], ["I²", *_i2s(table)]]
    rows = np.column_stack([names, wide[effects.names]])[printed].tolist()
    shown = pd.DataFrame(rows + summary, columns=["Study", *effects.labels])
    note = sentences(
        f"Log {fits.endpoint.ratio}s with standard errors. The intercept is the "
        f"{fits.endpoint.intercept_scale} for the average participant. {HETEROGENEITY_NOTE}",
        firth.any() and "§ Firth’s estimate, because of complete or near separation.",
        not effects.are_terms
        and "Curves and interactions are read at the stated values. The terms’ own "
        "coefficients are in this table’s CSV file.",
        printed_note(fits.table, roster, "study_coefficients", fits.together),
    )
    caption = "Coefficients of the model fitted in each study, and their pooled values."
    data = with_together(fits.table, fits.together if effects.are_terms else None)
    block = Table("study_coefficients", caption, data, shown, note, len(summary))
    if is_better_turned(shown):
        block = Table("study_coefficients", caption, data, turned(shown, "Term"), note)
    return (
        [block]
        if effects.are_terms
        else [block, Export("study_effects", with_together(fits.by_effect, fits.together))]
    )


def introduction(fits: StudyFits) -> Text:
    """Where to look, and what could not be estimated in the ordinary way. Withheld studies go unnamed."""
    roster, complete = fits.roster, np.array([fit.estimable.all() for fit in fits.fits])

    def named(mask: np.ndarray) -> str:
        names = [numbers.study_name(study) for study in np.array(roster.studies)[mask & ~roster.withheld]]
        if len(names) == mask.sum() <= 6:
            return numbers.listed(names)
        examples = f" (including {numbers.listed(names[:3])})" if names else ""
        return numbers.counted(mask.sum(), "study") + examples

    partial, firth = fits.informative & ~complete, fits.informative & fits.by_firth
    sampled = "participants were sampled by outcome, " if roster.case_control.any() else ""
    follow_up = "follow-up did not cover the horizon, " if fits.endpoint.is_censored else ""
    text = sentences(
        f"{ref('tbl', 'study_coefficients')} and {ref('fig', 'coefficients')} give each study’s "
        f"coefficients, and {ref('tbl', 'pooled_coefficients')} their pooled values.",
        not fits.informative.all()
        and f"No model could be fitted in {named(~fits.informative)}, for lack of events, participants or "
        "measured predictors.",
        firth.any()
        and "Separation, where the predictors foretell some outcomes exactly or nearly so, called for "
        f"Firth’s fit in {named(firth)}.",
        partial.any()
        and f"Some coefficients could not be estimated in {named(partial)}, where a predictor was constant "
        f"or never measured, {follow_up}{sampled}or a category "
        "was absent. The pooling uses whatever else such a study can estimate.",
        fits.one_stage
        and "The studies have too few events each for their own estimates to be pooled without bias. The "
        "pooled values therefore come from one model of all participants, and need not lie amid those "
        "estimates.",
    )
    return Text(text)


def pooled_table(
    fits: StudyFits, pooled: PooledCoefficients, one_stage: OneStage | None
) -> list[Table | Export]:
    digits, table, effects = _digits(pooled), pooled.by_effect, fits.effects
    reaches = [numbers.interval(row.pi_lower, row.pi_upper, digits[row.term]) for row in table.itertuples()]
    columns = {
        ("", "Term"): effects.labels,
        ("Two-stage", "Studies"): [numbers.count(k) for k in table["n_studies"]],
        ("Two-stage", "Estimate (SE)"): _estimates(table, digits),
        ("Two-stage", "τ"): _taus(table, digits),
        ("Two-stage", "I²"): _i2s(table),
        ("Two-stage", f"{numbers.level_label(pooled.level)} prediction interval"): reaches,
    }
    exports = [] if effects.are_terms else [Export("pooled_effects", table)]
    if one_stage:
        mixed = one_stage.by_effect
        columns["One-stage", "Estimate (SE)"] = _estimates(mixed, digits)
        columns["One-stage", "τ"] = _taus(mixed, digits)
        exports.append(Export("one_stage_coefficients", one_stage.table))
    elif fits.one_stage:
        exports.append(Export("one_stage_coefficients", pooled.table[["term", "estimate", "se", "tau"]]))
    shown = pd.DataFrame(columns)
    note = sentences(
        f"SE, standard error; {HETEROGENEITY_NOTE} The prediction interval is the range expected in a new, "
        "similar study.",
        one_stage and "The one-stage τ comes from maximum likelihood, and the two-stage τ from REML.",
        not effects.are_terms and CONTRASTS_NOTE,
        table["pi_lower"].isna().any() and "There is no prediction interval below three studies.",
    )
    caption = "Pooled coefficients and their heterogeneity between studies."
    shown = shown if one_stage else shown.droplevel(0, axis=1)
    return [
        Table("pooled_coefficients", caption, pooled.table, shown, note, covers=["heterogeneity_results"]),
        *exports,
    ]


def forest_plots(fits: StudyFits, pooled: PooledCoefficients) -> list[Figure]:
    panels: list[Panel] = []
    z, drawn = z_quantile(pooled.level), forest_rows(fits.roster, fits.together)
    table = with_together(fits.by_effect, fits.together)
    for effect, summary in zip(fits.effects.rows, pooled.pooled, strict=True):
        if effect.headline:
            rows = table[table["term"] == effect.name][drawn]
            estimate, se = rows[["estimate", "se"]].to_numpy().T
            limits, reference = (estimate - z * se, estimate + z * se), 0 if panels else None
            panels.append(
                Panel(
                    effect.label,
                    estimate,
                    *limits,
                    {ALL: summary},
                    reference,
                    hidden=(rows["status"] == HIDDEN).to_numpy(),
                )
            )
    caption = (
        f"Intercept and log {fits.endpoint.ratio}s in each study. "
        f"Lines are {numbers.level_label(pooled.level)} confidence intervals."
    )
    caption = sentences(caption, not drawn.all() and withheld_note(fits.roster, fits.together))
    alt = "One forest plot per coefficient, showing each study’s estimate and the pooled estimate."
    return forest_figures("coefficients", caption, alt, list(rows["study"]), panels)


def predictor_table(fits: StudyFits, result: PredictorTests) -> list[Block]:
    """Printed only where some predictor has several terms, since the pooled table otherwise says as much."""
    tests = result.table
    if not (tests["terms"] > 1).any():
        return [Export("predictor_tests", tests)]
    shown = {
        "Predictor": tests["label"],
        "Terms": tests["terms"].map(numbers.count),
        "p for any effect": tests["p_value"].map(numbers.p_value),
        "I²": _i2s(tests),
        "p for heterogeneity": tests["p_heterogeneity"].map(numbers.p_value),
    }
    note = sentences(
        "I², the share of the variation between studies that is not sampling error.",
        tests["predictor"].size > len(fits.coding.columns)
        and "A predictor’s terms include its interactions.",
    )
    return [
        Text(f"{ref('tbl', 'predictor_tests')} takes all of a predictor’s terms together."),
        Table(
            "predictor_tests",
            "Each predictor’s effect and its heterogeneity.",
            tests,
            pd.DataFrame(shown),
            note,
        ),
    ]


def complete_case_table(
    fits: StudyFits, pooled: PooledCoefficients, complete_cases: CompleteCases | None
) -> list[Block]:
    if complete_cases is None:
        return []
    complete, digits = complete_cases.pooled, _digits(pooled)
    if complete is None:
        return [Text("Too few participants have complete data to repeat the pooling without imputation.")]
    columns = {("", "Term"): fits.effects.labels}
    for heading, table in (("Multiple imputation", pooled.by_effect), ("Complete cases", complete.by_effect)):
        columns[heading, "Studies"] = [numbers.count(k) for k in table["n_studies"]]
        columns[heading, "Estimate (SE)"] = _estimates(table, digits)
        columns[heading, "τ"] = _taus(table, digits)
    name, share = "complete_case_coefficients", complete_cases.share
    kept = "nearly all" if share >= 0.99 else numbers.percent(share)
    caption = "Pooled coefficients after imputation and in complete cases."
    note = (
        "SE, standard error; τ, between-study standard deviation. Both analyses use the same coding and "
        "centring."
    )
    return [
        Text(
            f"{ref('tbl', name)} repeats the pooling in the complete cases, who are {kept} of the "
            "participants."
        ),
        Table(name, caption, complete.table, pd.DataFrame(columns), note, covers=["subgroup_results"]),
    ]


def answer(fits: StudyFits, pooled: PooledCoefficients, result: PredictorTests) -> Answer:
    tests = result.table[result.table["predictor"].isin(fits.coding.columns)]
    return Answer(
        sentences(_baseline_risk(fits, pooled), _variation(tests, result.varying)),
        _directions(fits, pooled, tests),
    )


def _baseline_risk(fits: StudyFits, pooled: PooledCoefficients) -> str:
    intercept = pooled.pooled[0]
    if not math.isfinite(intercept.estimate):
        return "The baseline risk could not be pooled."
    if not is_bounded(intercept):
        return "So few studies cannot say how far baseline risk would differ in a new one."
    factor = math.exp(min(intercept.pi_upper - intercept.estimate, 50))
    return (
        f"In a new study, a participant’s {fits.endpoint.multiplied} could be "
        f"{numbers.interval(1 / factor, factor)} times as high as in an average one "
        f"({numbers.level_label(pooled.level)} prediction interval)."
    )


def _variation(tests: pd.DataFrame, predictors: tuple[str, ...]) -> str:
    if tests["p_heterogeneity"].isna().all():
        return ""
    varying = tests.set_index("predictor").loc[list(predictors)]
    if varying.empty:
        return "No predictor’s effect varied clearly more than chance would explain."
    names = [f"“{row.label}” (I² = {numbers.percent(row.i2 / 100)})" for row in varying.itertuples()]
    noun = "effect" if len(names) == 1 else "effects"
    return f"The {noun} of {numbers.listed(names, 3)} varied more than chance would explain."


def _directions(fits: StudyFits, pooled: PooledCoefficients, tests: pd.DataFrame) -> str:
    """A predictor is sure, among some patients, if any comparison of it keeps its sign in a new study."""
    rows = [
        (effect.predictor, effect.typical, effect.where, not summary.pi_lower < 0 < summary.pi_upper)
        for effect, summary in zip(fits.effects.rows[1:], pooled.pooled[1:], strict=True)
        if is_bounded(summary)
    ]
    if not rows:
        return ""
    table = pd.DataFrame(rows, columns=["predictor", "typical", "where", "sure"])
    among = table.groupby(["predictor", "typical", "where"], as_index=False)["sure"].any()
    unsure = set(among.loc[among["typical"] & ~among["sure"], "predictor"])
    in_part = set(among.loc[~among["sure"], "predictor"]) - unsure

    def doubt(names: set[str]) -> str:
        labels = [f"“{row.label}”" for row in tests.itertuples() if row.predictor in names]
        return f"the effect{'s' * (len(labels) > 1)} of {numbers.listed(labels, 4)} could be zero or reversed"

    if unsure or in_part:
        return sentences(
            bool(unsure) and f"In a new study, {doubt(unsure)}.",
            bool(in_part)
            and f"For some patients in a new study, though not for typical ones, {doubt(in_part)}.",
        )
    which = "Each predictor"
    if table["predictor"].nunique() < len(tests):
        which += f" that {FEWEST_TO_BOUND} or more studies inform"
    partly = "" if table["sure"].all() else ", over at least part of its range"
    return f"{which} has an effect that should keep its direction in a new study{partly}."


def _estimates(table: pd.DataFrame, digits: dict[str, int]) -> list[str]:
    return [numbers.with_se(row.estimate, row.se, digits[row.term]) for row in table.itertuples()]


def _taus(table: pd.DataFrame, digits: dict[str, int]) -> list[str]:
    return [numbers.number(row.tau, digits[row.term]) for row in table.itertuples()]


def _i2s(table: pd.DataFrame) -> list[str]:
    return [numbers.percent(i2 / 100) for i2 in table["i2"]]


def _digits(pooled: PooledCoefficients) -> dict[str, int]:
    sizes = pooled.by_effect.set_index("term")[["estimate", "se"]].abs().max(axis=1)
    return {name: numbers.digits_for([size / 4]) for name, size in sizes.items()}
