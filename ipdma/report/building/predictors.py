"""Which predictors enter the model, and in what form?"""

from typing import Any

import pandas as pd

from ipdma.analysis.building.model import BuiltModel
from ipdma.analysis.building.sample_size import Adequacy
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Export, Table, Text, ref
from ipdma.report.building.methods import anticipated
from ipdma.report.flow_diagram import bounded
from ipdma.report.tables import sentences
from ipdma.stats.building.sample_size import MARGIN, OPTIMISM, SHRINKAGE


def sample_size(adequacy: Adequacy) -> list[Text | Export]:
    needs = [numbers.count(n) for n in adequacy.table["participants"]]
    text = sentences(
        f"For {numbers.counted(adequacy.parameters, 'predictor parameter')} and {anticipated(adequacy)}, it "
        f"takes {needs[0]} participants to keep the expected shrinkage within "
        f"{numbers.percent(1 - SHRINKAGE)},",
        f"{needs[1]} to keep the optimism in R² within {OPTIMISM:g}, and {needs[2]} to estimate the overall "
        f"risk to within {100 * MARGIN:g} percentage points. There were {bounded(adequacy.participants)} "
        f"participants and {bounded(adequacy.events, 'event')}, or "
        f"{_per_parameter(adequacy)}.",
        "These minimums treat the participants as one population, so heterogeneity between studies calls "
        "for more.",
    )
    return [Text(text, covers=["sample_size"]), Export("sample_size", adequacy.table)]


def selection_table(built: BuiltModel) -> Table | None:
    recipe, table = built.recipe, built.table
    if not (recipe.selection or recipe.shapes or recipe.interactions):
        return None

    def decision(row: Any) -> str:
        if row.candidate in built.heterogeneous:
            return "No, heterogeneous"
        return "Forced" if row.forced else "Yes" if row.selected else "No"

    columns = {
        "Candidate" if recipe.selection else "Predictor": [recipe.label(name) for name in table["candidate"]]
    }
    if recipe.selection:
        columns["In the model"] = [decision(row) for row in table.itertuples()]
    columns["Form"] = [form[:1].upper() + form[1:].replace(" -", " −") for form in table["form"]]
    for name, heading, scale in (
        ("i2", "I²", 100),
        ("frequency", "Resamples that\nselected it", 1),
        ("non_linear_frequency", "Resamples with\na curve", 1),
    ):
        if name in table:
            columns[heading] = [
                "" if pd.isna(value) else numbers.percent(value / scale) for value in table[name]
            ]
    note = sentences(
        table["form"].str.startswith("power").any()
        and "A power of 0 is the logarithm, and a repeated power is also multiplied by the logarithm.",
        "i2" in table and "I² is that of the effect in the last model that held the candidate.",
    )
    caption = (
        "The candidates, and which were selected." if recipe.selection else "The form of each predictor."
    )
    return Table("selection", caption, table, pd.DataFrame(columns), note, covers=["model", "coding"])


def terms_set_aside(built: BuiltModel) -> Text | None:
    if not built.set_aside:
        return None
    steps = [*["the selection"] * bool(built.recipe.selection), *["the bootstrap"] * bool(built.validation)]
    return Text(
        f"No effect could be estimated within studies for {numbers.listed(built.set_aside.values(), 20)}. "
        "Such a term varies within no study, duplicates others or predicts the outcome perfectly, and took "
        f"no part in {' or '.join(steps)}."
    )


def bootstrap_table(built: BuiltModel) -> Table | None:
    if not (validation := built.validation):
        return None
    rows, failed = list(validation.table.itertuples()), sum(validation.failures.values())
    shown = pd.DataFrame(
        {
            "Measure": ["c statistic, within studies", "Calibration slope"],
            "Apparent": [numbers.number(row.apparent, 3) for row in rows],
            "Optimism": [numbers.number(row.optimism, 3) for row in rows],
            "Corrected": [numbers.number(row.corrected, 3) for row in rows],
            f"Central {numbers.level_label(validation.level)} of resamples": [
                numbers.interval(row.lower, row.upper, 3) for row in rows
            ],
        }
    )
    reasons = numbers.listed((f"in {n}, {reason}" for reason, n in validation.failures.items()), 4)
    empty = sum(not model for model in validation.models)
    note = sentences(
        f"Of {numbers.count(len(validation.models) + failed)} resamples,",
        f"{failed} failed and {'was' if failed == 1 else 'were'} left out: {reasons}."
        if failed
        else "none failed.",
        empty and f"No predictor was selected in {numbers.counted(empty, 'resample')}; these have no slope.",
        not built.coding.terms and "A model without predictors has no optimism to correct.",
    )
    caption = "Internal validation of the whole procedure, by the bootstrap."
    return Table("internal_validation", caption, validation.table, shown, note, covers=["performance"])


def answer(built: BuiltModel, adequacy: Adequacy) -> Answer:
    recipe, table = built.recipe, built.table
    size = (
        f"The {bounded(adequacy.participants)} participants "
        f"{'meet' if adequacy.participants[0] >= adequacy.needed else 'fall short of'} the minimum of "
        f"{numbers.count(adequacy.needed)}, with {_per_parameter(adequacy)}."
    )
    first = f"The model has {numbers.counted(len(recipe.variables), 'prespecified predictor')}."
    detail = ""
    if recipe.selection:
        kept = table[table["selected"]]
        forced, total = int(kept["forced"].sum()), numbers.counted(len(table), "candidate")
        first = f"The model keeps {len(kept)} of {total}" + f", {forced} of them forced" * bool(forced) + "."
        names = numbers.listed(map(recipe.label, kept["candidate"]), 20)
        detail = f"The predictors kept are {names} ({ref('tbl', 'selection')})."
        if kept.empty:
            first = f"Of {total}, none was selected, so the model has only an intercept."
            detail = "It gives every participant of a study the same risk, and its c statistic is 0.5."
    if not (built.validation and built.validation.table["corrected"].notna().all()):
        return Answer(f"{first} {size}", detail)
    c, slope = built.validation.table["corrected"]
    factor = built.validation.shrinkage
    second = (
        f"Corrected for optimism, its c statistic is {numbers.number(c)} and its calibration slope "
        f"{numbers.number(slope)}."
    )
    shrunk = f"The final model’s effects are multiplied by {numbers.number(factor, 3)}"
    shrinkage = (
        f"{shrunk if factor < 1 else 'No shrinkage was applied'} ({ref('tbl', 'internal_validation')})."
    )
    return Answer(f"{first} {second}", sentences(detail, shrinkage, size))


def _per_parameter(adequacy: Adequacy) -> str:
    ratio = adequacy.events_per_parameter
    return f"{numbers.number(ratio, 1 if ratio < 20 else 0)} events per parameter"
