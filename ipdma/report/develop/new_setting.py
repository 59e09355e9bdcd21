"""How is it used in a new setting?"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ipdma.analysis.final_model import FinalModel
from ipdma.analysis.new_setting import WorkedExample, as_text
from ipdma.data.model_file import SavedModel
from ipdma.report import numbers
from ipdma.report.blocks import (
    Answer,
    Block,
    Bullets,
    Export,
    Heading,
    Method,
    ModelFile,
    Table,
    Text,
    cite,
    ref,
)
from ipdma.report.develop.risk_profiles import value_text
from ipdma.report.develop.wording import CONTRASTS_NOTE, VARYING_MODEL, model_name
from ipdma.report.equation import (
    coding_table,
    decimals_beside,
    derivation_lines,
    equation_name,
    equation_text,
)
from ipdma.report.kinds import risk_meaning
from ipdma.report.performance import FEWEST_TO_BOUND
from ipdma.report.studies import printed_note, studies_with_results
from ipdma.report.tables import by_study, is_better_turned, sentences, turned, under_subheadings


def methods(model: FinalModel, saved: SavedModel) -> Method:
    studies = f"separately for each value of “{model.separate_by}”" if model.separate_by else "to all studies"
    text = sentences(
        f"The final model is the {model_name(model.structure)}, fitted {studies}.",
        model.shrinkage != 1
        and f"Its effects were multiplied by a shrinkage factor of {numbers.number(model.shrinkage, 3)}, "
        "and the intercept was then estimated again.",
        model.others and "It was fitted again for each other horizon, with the same terms.",
        "A variant may be wrong about what varies, so each confidence interval also spans that from a second "
        f"model. {VARYING_MODEL}",
        _interval_method(model),
    )
    return Method("The final model", text, covers=["coding", "predictions_method"])


def _interval_method(model: FinalModel) -> str:
    combines = (
        f"The {numbers.level_label(model.level)} interval for a risk in a new setting combines the "
        "uncertainty of the coefficients with their variation between studies, on the scale of the linear "
        "predictor"
    )
    if not model.classical_intervals:
        return (
            f"{combines}. That variation is the second model’s, averaged over its own uncertainty "
            f"{cite('nagashima2019')}."
        )
    return sentences(
        f"{combines}, and uses the t distribution with k − 2 degrees of freedom {cite('steyerberg2019')}. It "
        "allows only for what the variant lets vary, and can be too narrow.",
        model.structure.variant == "single_fit"
        and "A single fit estimates no such variation, so that of the intercept was taken from the "
        "common-effect model.",
    )


def the_model(model: FinalModel, saved: SavedModel) -> list[Block]:
    for_main = f" for the risk{model.endpoint.when}" if model.others else ""

    def note(*models: FinalModel) -> str:
        return sentences(
            f"The intercept is the {saved.endpoint.intercept_scale} when every term is at its centre. SE, "
            "standard error; CI, confidence interval; τ, standard deviation between settings, where the "
            "model lets a coefficient vary.",
            saved.terms
            and "An interval can be wider than its standard error suggests, since it allows that the effect "
            "may vary between settings.",
            not model.effects.are_terms and CONTRASTS_NOTE,
            any(one.table["estimate"].isna().any() for one in models)
            and f"{numbers.NOT_AVAILABLE} Not estimable from those studies and events, so 0 in its equation.",
        )

    text = sentences(
        f"{ref('tbl', 'model_coefficients')} gives the final model{for_main}.",
        model.others
        and f"{ref('tbl', 'horizon_coefficients')} gives the same terms, fitted for each other horizon.",
        saved.terms and f"{ref('tbl', 'coding')} defines its terms, and is followed by the equation in full.",
    )
    shown = under_subheadings(_by_group(model))
    return [
        Heading("The equation"),
        Text(text),
        Table(
            "model_coefficients",
            f"The final model{for_main}.",
            model.table,
            shown,
            note(model),
            covers=["model"],
        ),
        *([] if model.effects.are_terms else [Export("model_effects", model.by_effect)]),
        *_other_horizons(model, note(*model.others)),
        coding_table(saved, "coding"),
        *equation_text(saved),
    ]


def _other_horizons(model: FinalModel, note: str) -> list[Table]:
    if not model.others:
        return []
    parts = {
        f"Risk{other.endpoint.when}" + (f", {group}" if model.separate_by else ""): rows
        for other in model.others
        for group, rows in _by_group(other).items()
    }
    simpler = [
        f"For the risk{other.endpoint.when} the variant did not converge, so the effects are common."
        for other in model.others
        if other.structure.variant != model.structure.variant
    ]
    data = pd.concat(other.table.assign(horizon=other.endpoint.predicted_at) for other in model.others)
    caption = (
        f"The model for the risk{model.others[0].endpoint.when}."
        if len(parts) == 1
        else "The model at the other horizons."
    )
    return [
        Table(
            "horizon_coefficients",
            caption,
            data,
            under_subheadings(parts),
            sentences(note, *simpler),
            covers=["model"],
        )
    ]


def _by_group(model: FinalModel) -> dict[str, pd.DataFrame]:
    ratio = f"{model.endpoint.ratio.capitalize()} ({numbers.level_label(model.level)} CI)"
    return {
        f"{model.separate_by}: {group}": _coefficient_cells(rows, model.effects.labels, ratio)
        for group, rows in model.by_effect.groupby("group", sort=False)
    }


def _coefficient_cells(rows: pd.DataFrame, labels: Sequence[str], ratio_heading: str) -> pd.DataFrame:
    lines = []
    for place, (label, row) in enumerate(zip(labels, rows.itertuples(), strict=True)):
        digits = numbers.digits_for([row.se])
        with np.errstate(over="ignore"):
            ratio, lower, upper = np.exp([row.estimate, row.lower, row.upper])
        coefficient = numbers.with_se(row.estimate, row.se, digits + 1)
        effect = numbers.with_interval(ratio, lower, upper, digits) if place else ""
        lines.append((label, coefficient, effect, numbers.number(row.tau, digits) if row.tau > 0 else ""))
    return pd.DataFrame(lines, columns=["Term", "Coefficient (SE)", ratio_heading, "τ"])


def worked_patient(example: WorkedExample, saved: SavedModel) -> list[Block]:
    variables = {variable.name: variable for variable in saved.predictors}
    lines = derivation_lines(saved.derivations, saved.coding.columns) if example.raw else {}
    # A derived number has every digit of its calculation.
    patient = {
        name: float(f"{value:.6g}") if name in lines and not isinstance(value, str) else value
        for name, value in example.patient.items()
    }
    values = [
        " × ".join(value_text(variables[c], patient[c]) for c in term.columns if c in variables)
        for term in saved.terms
    ]
    shown = pd.DataFrame(
        {
            ("", "Term"): [
                *saved.coding.labels,
                "Linear predictor",
                "Risk",
                f"{numbers.level_label(saved.confidence)} interval",
            ],
            ("", "Patient"): ["", *values, "", "", ""],
            ("", "Less centre"): [
                "",
                *map(numbers.number, example.centred[1:], decimals_beside(saved)),
                "",
                "",
                "",
            ],
        }
    )
    results = zip(saved.equations, example.table.itertuples(), strict=True)
    for equation, row in sorted(results, key=lambda pair: pair[0].horizon or 0):
        products = [numbers.number(product, 3) for product in example.centred * equation.coefficients]
        totals = [
            numbers.number(row.linear_predictor, 3),
            numbers.percent(row.risk, 1),
            numbers.percent_interval(row.lower, row.upper, 1),
        ]
        heading = equation_name(saved, equation)
        shown[("Contribution", heading) if heading else ("", "Contribution")] = [*products, *totals]
    steps = []
    for name, line in lines.items():
        own = saved.derivations[name]
        given = {
            other: example.raw[name] if other == name else patient[other] for other in own.inputs or [name]
        }
        inputs = ", ".join(f"{other} {as_text(value)}" for other, value in given.items())
        steps.append([line, f"{inputs} gives {as_text(patient[name])}", *[""] * (shown.shape[1] - 2)])
    shown = pd.DataFrame([*steps, *shown.to_numpy()], columns=shown.columns)
    note = (
        "A contribution is the coefficient times the term less its centre. The interval is for a new setting."
    )
    caption = "The calculation for an invented patient with typical values."
    shown = shown if len(saved.equations) > 1 else shown.droplevel(0, axis=1)
    return [
        Heading("A worked example"),
        Text(f"{ref('tbl', 'worked_example')} applies the equation step by step."),
        Table("worked_example", caption, example.table, shown, note, 3, covers=["usage"]),
    ]


def included_settings(model: FinalModel) -> list[Block]:
    if model.structure.variant == "single_fit":
        return []
    data, roster = model.by_study, model.roster
    only_intercept = model.structure.variant == "common_effect"
    digits = {term: numbers.digits_for(rows["se"]) for term, rows in model.table.groupby("term")}
    wide = by_study(data, "term", lambda row: numbers.number(row.estimate, digits[row.term])).set_axis(
        model.coding.labels, axis=1
    )
    shown = wide.iloc[:, :1] if only_intercept else wide
    if model.separate_by:
        group_of = [next(g for g, members in model.groups.items() if members[at]) for at in range(len(shown))]
        shown.insert(0, model.separate_by, group_of, allow_duplicates=True)
    shown.insert(0, "Study", shown.index, allow_duplicates=True)
    shown = shown[studies_with_results(roster)].reset_index(drop=True)
    if shown.empty:
        return [Export("setting_coefficients", data)]
    note = sentences(
        "Each study’s own intercept."
        if only_intercept and model.structure.per_study_intercepts
        else "Empirical Bayes estimates, which are drawn towards the average most for small studies.",
        model.endpoint.is_censored
        and "A study that does not inform the baseline risk has the average intercept.",
        only_intercept and "Each replaces the first number of the equation.",
        model.others
        and f"They are for the risk{model.endpoint.when}; model.json has those for the other horizons.",
        printed_note(data, roster, "setting_coefficients"),
    )
    caption = f"{'Intercepts' if only_intercept else 'Coefficients'} for the settings that were included."
    shown = turned(shown, "Term") if is_better_turned(shown) else shown
    table = Table("setting_coefficients", caption, data, shown, note, covers=["usage"])
    return [
        Heading("Settings that were included"),
        Text(f"A setting that contributed data can use its own row of {ref('tbl', table.name)}."),
        table,
    ]


def options(model: FinalModel, saved: SavedModel) -> list[Block]:
    choices = [
        "Without local data, use the equation as it stands, and report each risk with its interval.",
        model.structure.variant != "single_fit"
        and studies_with_results(model.roster).any()
        and "If one of the included settings is much like the new one in design and care, use its row of "
        f"{ref('tbl', 'setting_coefficients')}.",
        "With local outcomes, update the model: first its intercept, and more as the data allow, with this "
        "model as the prior.",
    ]
    return [
        Heading("A new setting"),
        Bullets([choice for choice in choices if isinstance(choice, str)], covers=["usage"]),
        Text(
            "The file model.json, which comes with this report, holds the model for "
            "computing risks or updating it."
        ),
        ModelFile("model", saved.to_json(), calculator=True),
    ]


def answer(example: WorkedExample, saved: SavedModel) -> Answer:
    level, risks, bounded = numbers.level_label(saved.confidence), [], []
    for equation, row in zip(saved.equations, example.table.itertuples(), strict=True):
        if equation.horizon != saved.horizon:
            continue
        bounded.append(equation.n_studies >= FEWEST_TO_BOUND and math.isfinite(row.lower))
        interval = f"{level} interval {numbers.percent_interval(row.lower, row.upper, 1)}"
        limits = interval if bounded[-1] else "too few studies for a useful interval"
        group = f" for {row.group}" if saved.group_by else ""
        risks.append(f"{numbers.percent(row.risk, 1)} ({limits}){group}")
    where = f"that follows {ref('tbl', 'coding' if saved.terms else 'model_coefficients')}"
    text = (
        f"Apply the equation {where}, and update its intercept once there "
        "are local outcomes. An invented, typical patient in a new setting has a "
        f"risk{saved.endpoint.when} of {numbers.listed(risks, 4)}."
    )
    text = sentences(text, risk_meaning(saved.endpoint))
    detail = sentences(
        any(bounded)
        and "The interval shows how far that patient’s true risk could differ between settings; local data "
        "can narrow it.",
        not all(bounded)
        and f"Fewer than {FEWEST_TO_BOUND} studies say little about the risk in a new setting, so "
        "check the model there before relying on it.",
    )
    return Answer(text, detail)
