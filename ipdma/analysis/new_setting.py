"""What risk would a patient have in a new setting? Every patient here is invented."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.contrasts import Patient, as_frame, round_values
from ipdma.analysis.contrasts import typical_patient as typical_patient
from ipdma.analysis.final_model import FinalModel, equation_of
from ipdma.analysis.global_model import VariantComparison
from ipdma.analysis.result import Result
from ipdma.analysis.varying import fit_varying
from ipdma.data.cohort import ALL, Cohort
from ipdma.data.example import raw_example
from ipdma.data.model_file import SavedModel
from ipdma.data.variable import Variable


@dataclass(frozen=True, repr=False)
class RiskProfiles(Result):
    table: pd.DataFrame
    """predictor (empty for the typical patient), value, model, risk, lower, upper."""
    patient: Patient
    variables: tuple[Variable, ...]
    level: float
    classical_intervals: bool


@dataclass(frozen=True, repr=False)
class WorkedExample(Result):
    table: pd.DataFrame
    """group, horizon, linear_predictor, risk, lower, upper."""
    patient: Patient
    centred: np.ndarray
    """The patient's row of the design: 1, then each term less its centre."""
    raw: dict[str, str]
    """The values that `patient` was derived from, if the model converts any."""


def risk_profiles(cohort: Cohort, comparison: VariantComparison, model: FinalModel) -> RiskProfiles:
    """The typical patient's risk in a new study under each variant, changing one predictor at a time."""
    frame, patient = cohort.imputation(0), typical_patient(cohort)
    variables = tuple(cohort.variables[name] for name in patient)
    changes: list[tuple[str, float | str]] = [("", "")]
    for variable in variables:
        values = variable.levels or dict.fromkeys(round_values(frame[variable.name]))
        changes += [(variable.name, value) for value in values]
    x = cohort.coding.matrix(as_frame([patient | {name: value} for name, value in changes], variables))
    labels = pd.DataFrame([(name, as_text(value)) for name, value in changes], columns=["predictor", "value"])
    parts = []
    varying, level = model.varying.get(ALL) or fit_varying(cohort, cohort.coding), model.level
    used = comparison.used if model.separate_by else model.fits[ALL]
    for variant, fit in {**comparison.fits, comparison.structure.variant: used}.items():
        equation = equation_of(fit, varying, level, cohort.classical_intervals)
        parts.append(labels.assign(model=variant).join(equation.risks(x, cohort.endpoint.link, level)))
    return RiskProfiles(
        pd.concat(parts, ignore_index=True), patient, variables, level, cohort.classical_intervals
    )


def worked_example(model: SavedModel, patient: Patient) -> WorkedExample:
    """For `patient` or, where the model derives a predictor, for typical values of its raw inputs."""
    raw, derived = raw_example(model, patient)
    patient = patient | derived
    frame = as_frame([patient], model.predictors)
    centred = model.coding.matrix(frame)[0]
    rows = [
        {
            "group": equation.group,
            "horizon": equation.horizon,
            "linear_predictor": centred @ equation.coefficients,
            **model.predict(frame, equation.group, equation.horizon).iloc[0],
        }
        for equation in model.equations
    ]
    return WorkedExample(pd.DataFrame(rows), patient, centred, raw)


def as_text(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"
