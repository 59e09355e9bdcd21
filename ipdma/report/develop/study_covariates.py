"""Do study characteristics explain it?"""

import numpy as np
import pandas as pd

from ipdma.analysis.final_model import FinalModel
from ipdma.analysis.study_covariates import CovariateEffects
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Method, Table, ref
from ipdma.report.develop.wording import model_name
from ipdma.report.tables import sentences


def methods(effects: CovariateEffects, separate: FinalModel | None) -> Method | None:
    text = sentences(
        len(effects.table)
        and "Each study characteristic was added in turn to the rank-1 model, acting on both its intercept "
        "and its slope, and the between-study variation was estimated again. Confidence intervals use the "
        "t distribution, with the number of studies less the number of study-level coefficients as degrees "
        "of freedom.",
        separate
        and f"The {model_name(separate.structure)} was fitted separately for each value of "
        f"“{separate.separate_by}”.",
    )
    return (
        Method("Study characteristics", text, covers=["heterogeneity_method", "subgroup_method"])
        if text
        else None
    )


def effects_table(effects: CovariateEffects) -> Table | None:
    if effects.table.empty:
        return None
    level = numbers.level_label(effects.level)
    data = effects.table.merge(effects.remaining, on=["covariate", "part"])
    intercept, slope = (data[data["part"] == part] for part in ("intercept", "slope"))
    columns = {
        ("", "Characteristic"): [f"{row.covariate}: {row.contrast}" for row in intercept.itertuples()],
        ("", "Studies"): [numbers.count(k) for k in intercept["n_studies"]],
    }
    for heading, part in (("Intercept", intercept), ("Slope", slope)):
        rows = list(part.itertuples())
        columns[heading, f"Change ({level} CI)"] = [
            numbers.with_interval(row.estimate, row.lower, row.upper) for row in rows
        ]
        columns[heading, "τ before"] = [numbers.number(row.tau_before) for row in rows]
        columns[heading, "τ after"] = [numbers.number(row.tau_after) for row in rows]
    note = (
        "The slope multiplies all predictor effects and is about 1 on average. τ is the between-study "
        "standard deviation before and after adding the characteristic. CI, confidence interval."
    )
    caption = "Study characteristics in the rank-1 model, one at a time."
    covers = ["heterogeneity_results", "subgroup_results"]
    return Table("study_covariates", caption, data, pd.DataFrame(columns), note, covers=covers)


def group_table(model: FinalModel | None) -> Table | None:
    if model is None:
        return None
    columns = {("", "Term"): [*model.effects.labels, "τ of the intercept", "Studies"]}
    digits = [numbers.digits_for(rows["se"]) for _, rows in model.by_effect.groupby("term", sort=False)]
    for group, rows in model.by_effect.groupby("group", sort=False):
        k = model.groups[group].sum()
        tau = model.fits[group].tau_intercept if k > 1 else np.nan
        estimates = map(numbers.with_se, rows["estimate"], rows["se"], digits)
        columns[str(model.separate_by), group] = [*estimates, numbers.number(tau), numbers.count(k)]
    caption = f"The {model_name(model.structure)}, fitted separately for each value of “{model.separate_by}”."
    note = (
        "Coefficients with standard errors; τ, between-study standard deviation. Predictors are centred on "
        "their means over all studies."
    )
    shown = pd.DataFrame(columns)
    return Table("group_coefficients", caption, model.table, shown, note, 2, covers=["subgroup_results"])


def _change(before: float, after: float) -> str:
    old, new = numbers.number(before), numbers.number(after)
    return f"stayed near {old}" if old == new else f"went from {old} to {new}"


def _findings(effects: CovariateEffects) -> list[str]:
    """A sentence for each characteristic, starting with the one that explains most variance."""
    ranked = []
    for name, rows in effects.remaining.groupby("covariate", sort=False):
        before, after = rows["tau_before"], rows["tau_after"]
        intercept, slope = map(_change, before, after)
        sentence = (
            f"Allowing for “{name}”, the between-study standard deviation of the intercept {intercept}, and "
            f"that of the slope {slope}."
        )
        ranked.append((np.sum(before**2 - after**2), sentence))
    return [sentence for _, sentence in sorted(ranked, reverse=True)]


def answer(effects: CovariateEffects, separate: FinalModel | None, final: FinalModel) -> Answer:
    found = _findings(effects)
    skipped = [
        f"“{name}” could not be examined, because {reason}." for name, reason in effects.skipped.items()
    ]
    first, *rest = [*found, *skipped] or [""]
    use = (
        final.separate_by
        and f"The final model is separate for each value of “{final.separate_by}” "
        f"({ref('tbl', 'group_coefficients')})."
    )
    detail = sentences(
        *rest,
        separate
        and not final.separate_by
        and f"{ref('tbl', 'group_coefficients')} is for comparison; the final model is one for all studies.",
        found
        and f"The effects in {ref('tbl', 'study_covariates')} are associations between whole studies, which "
        "other differences between them could also explain.",
    )
    return Answer(sentences(first, use), detail)
