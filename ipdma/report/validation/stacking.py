"""Do the models do better together?"""

import numpy as np
import pandas as pd

from ipdma.analysis.validation.extension import STACKED, Stack
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Method, ModelFile, Table, Text, cite, ref
from ipdma.report.tables import sentences
from ipdma.report.validation import refitting
from ipdma.report.validation.comparison import difference_phrase

FILE = "model_stacked"


def methods(stack: Stack) -> Method:
    text = sentences(
        "The outcome was regressed on the models’ linear predictors, or points, in the participants that "
        f"they share, with weights that could not be negative {cite('debray2014', 'steyerberg2019')}.",
        stack.refit.n_studies > 1 and "The intercept varied between studies.",
        refitting.cross_validation_sentence([stack.refit]),
    )
    return Method("Stacking", text, covers=["updating_method"])


def weights_table(stack: Stack) -> Table:
    table, level = stack.table, numbers.level_label(stack.best.performance.level)
    weights = [numbers.with_interval(row.estimate, row.lower, row.upper) for row in table.itertuples()]
    shown = pd.DataFrame({"Model": ["Intercept", *table["term"][1:]], f"Weight ({level} CI)": weights})
    note = (
        "A weight of 0 leaves the model out. The intervals take the set of models that remain as given, and "
        "those of the weights stop at 0."
    )
    caption = "The weight of each model in the stack."
    return Table("stacking_weights", caption, table, shown, note, covers=refitting.RESULTS)


def stacked_model(stack: Stack) -> list[Block]:
    versions = {f"{stack.best.name}, as published": stack.best, STACKED: stack.refit.validated}
    compared = "The stacked model, cross-validated, and the single model with the highest c."
    written = "The stacked model as one equation."
    return [
        *refitting.before_and_after("stacking", compared, {STACKED: versions}),
        Text(
            f"{ref('tbl', 'stacked_model')} multiplies out the weights of {ref('tbl', 'stacking_weights')}, "
            "to give one coefficient for each term."
        ),
        refitting.coefficient_table("stacked_model", written, stack.saved, FILE, refitting.AS_GIVEN),
        ModelFile(FILE, stack.saved.to_json()),
    ]


def answer(stack: Stack | str) -> Answer:
    if isinstance(stack, str):
        return Answer(f"The models could not be stacked. {stack}")
    weights, gain = stack.table[1:], stack.differences.table.iloc[0]
    kept = weights.loc[weights["estimate"] > 0, "term"]
    text = sentences(
        "Stacking gives weight to "
        f"{numbers.listed(kept) or 'none of the models'}{' alone' * (len(kept) == 1)}.",
        np.isfinite(gain.estimate)
        and f"Its cross-validated c statistic differs from that of {stack.best.name} by "
        f"{difference_phrase(gain, stack.best.performance.level)}.",
    )
    detail = "The single model was picked in these same data, which flatters it."
    return Answer(text, detail, covers=refitting.RESULTS)
