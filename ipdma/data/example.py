"""An invented patient's raw values, and what a saved model makes of them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ipdma.data.derivation import Derivation
from ipdma.data.model_file import SavedModel
from ipdma.data.patients import ALL, Answers, Patients
from ipdma.data.spelling import number_text
from ipdma.data.table import Column, Table
from ipdma.errors import DataError
from ipdma.params.data import Reading

Values = dict[str, float | str]


def raw_example(model: SavedModel, typical: Mapping[str, float | str]) -> tuple[dict[str, str], Values]:
    """Typical raw values, and every column that the model makes from them.

    Both are empty if it converts nothing, or is not defined for such a patient.
    """
    derivations, names = model.derivations, model.derivations.behind(model.coding.columns)
    if not any(derivations[name].converts for name in names):
        return {}, {}
    raw = {name: _raw_value(derivations[name], typical.get(name)) for name in derivations.entered(names)}
    columns = []
    for name, value in raw.items():
        label = derivations[name].choices.get(value, value)
        labels = {value: label} if label != value else {}
        columns.append(Column(name, pa.chunked_array([[value]]), value_labels=labels))
    patients = Patients(
        model, Table("", columns, np.ones(1), reading=Reading(decimal=".")), np.zeros(1, int), Answers([ALL])
    )
    try:
        cells = {name: patients.column(name) for name in names}
        predictors = {variable.name: patients.values(variable, "")[0] for variable in model.predictors}
    except DataError:
        return {}, {}
    if any(cells[name].empty[0] for name in predictors):
        return {}, {}
    made: Values = {name: one.text_at(0) if one.is_word[0] else one.numbers[0] for name, one in cells.items()}
    return raw, made | predictors


def _raw_value(own: Derivation, typical: float | str | None) -> str:
    if typical is not None and not own.derive and not own.factor:
        for code, label in own.choices.items():
            if typical == (own.map.get(code) or label):
                return code
        if not own.converts:
            return typical if isinstance(typical, str) else number_text(typical)
    return own.example or ""
