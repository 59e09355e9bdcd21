"""What the sections on updated, stacked and local models share."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ipdma.analysis.performance import Validated
from ipdma.analysis.validation.performance import gives_risks, pooled_rows, study_rows
from ipdma.analysis.validation.refitting import Refit
from ipdma.data.model_file import SavedModel
from ipdma.data.published import Model
from ipdma.data.roster import SHOWN
from ipdma.report import numbers
from ipdma.report.blocks import Block, Export, Table, Text, ref
from ipdma.report.equation import derivation_note
from ipdma.report.kinds import risk_meaning
from ipdma.report.tables import sentences, under_subheadings
from ipdma.report.validation.performance import wide_cells

RESULTS = ("updating_results",)
AS_GIVEN = "The standard errors take the published coefficients as given."


def cross_validation_sentence(refits: Sequence[Refit]) -> str:
    def scheme(refit: Refit) -> str:
        if not refit.across_studies:
            return f"in {refit.n_folds} folds of participants"
        if refit.n_folds == refit.n_studies:
            return "by leaving out one study at a time"
        return f"by leaving out {refit.n_folds} groups of studies in turn"

    schemes = " or, for some models, ".join(dict.fromkeys(map(scheme, refits)))
    return f"Performance was cross-validated {schemes}." if refits else ""


def before_and_after(name: str, caption: str, versions: Mapping[str, Mapping[str, Validated]]) -> list[Block]:
    """`versions` holds, under each model's name, its versions by their labels."""
    pooled, studies = {}, []
    for model, labelled in versions.items():
        pooled[model] = pd.concat(pooled_rows([one]).assign(version=label) for label, one in labelled.items())
        studies += [study_rows([one]).assign(version=label) for label, one in labelled.items()]
    level = next(iter(labelled.values())).performance.level
    data = pd.concat(pooled.values(), ignore_index=True)
    shown = under_subheadings({model: wide_cells(rows, "version", "Model") for model, rows in pooled.items()})
    note = f"Estimates with {numbers.level_label(level)} confidence intervals."
    return [
        Text(
            f"{ref('tbl', f'{name}_performance')} shows what the new coefficients change in participants "
            "who were not used to estimate them."
        ),
        Table(f"{name}_performance", caption, data, shown, note, covers=RESULTS),
        Export(f"{name}_by_study", pd.concat(studies, ignore_index=True)),
    ]


def coefficient_table(
    name: str, caption: str, saved: SavedModel, file: str, note: str, published: Model | None = None
) -> Table:
    equation, coding = saved.equations[0], saved.coding
    # The model file's matrix may be rounded, and the further digits of its roots would then mean nothing.
    se = np.array([float(f"{root:.5g}") for root in np.sqrt(np.diag(np.array(equation.covariance)))])
    data = pd.DataFrame(
        {
            "term": coding.names,
            "estimate": equation.coefficients,
            "se": np.where(se > 0, se, np.nan),
            "centre": [0, *(term.centre for term in coding.terms)],
            "status": SHOWN,
        }
    )
    headers = {"estimate": "Coefficient", "se": "SE"} | ({"centre": "Centre"} if data["centre"].any() else {})
    if published:
        data["published"] = published.coefficients
        headers = {"published": "Published"} | headers
    shown = data[list(headers)].map(numbers.number, digits=3).rename(columns=headers)
    if published and not published.gives_risks:
        shown["Published"] = ["", *(f"{points:g}".replace("-", "−") for points in published.coefficients[1:])]
    shown.insert(0, "Term", coding.labels)
    note = sentences(
        note,
        saved.horizon and f"The intercept is for the risk{saved.endpoint.when}.",
        risk_meaning(saved.endpoint),
        "SE, standard error" + ("; a coefficient without one was not estimated again." if 0 in se else "."),
        derivation_note(saved.derivations, coding.columns),
        f"Saved as {file}.json.",
    )
    return Table(name, caption, data, shown, note, covers=["model", *RESULTS])


def changes(before: Validated, after: Validated) -> str:
    """ "a c statistic of 0.74 (before, 0.73), a slope of ..."."""
    parts = []
    for key, label in {"c": "a c statistic", "slope": "a slope", "oe": "an O:E ratio"}.items():
        text = f"{label} of {numbers.number(after.performance.pooled(key).estimate)}"
        if key == "c" or gives_risks(before):
            text += f" (before, {numbers.number(before.performance.pooled(key).estimate)})"
        parts.append(text)
    return numbers.listed(parts)
