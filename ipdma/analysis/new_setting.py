"""What risk would a patient have in a new setting? Every patient here is invented."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.global_model import VariantComparison
from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel
from ipdma.data.variable import Variable

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)

Patient = dict[str, float | str]


@dataclass(frozen=True, repr=False)
class RiskProfiles(Result):
    table: pd.DataFrame
    """predictor (empty for the typical patient), value, model, risk, lower, upper."""
    patient: Patient
    variables: tuple[Variable, ...]
    level: float


@dataclass(frozen=True, repr=False)
class WorkedExample(Result):
    table: pd.DataFrame
    """group, horizon, linear_predictor, risk, lower, upper."""
    patient: Patient
    centred: np.ndarray
    """The patient's row of the design: 1, then each term less its centre."""


def typical_patient(cohort: Cohort) -> Patient:
    """The rounded median of each continuous predictor, and the commonest level of the others."""
    frame = cohort.imputation(0)
    return {
        name: _round_values(frame[name])[len(QUANTILES) // 2]
        if cohort.variables[name].kind == "continuous"
        else str(frame[name].value_counts().idxmax())
        for name in cohort.coding.columns
    }


def risk_profiles(cohort: Cohort, comparison: VariantComparison, level: float = 0.95) -> RiskProfiles:
    """The typical patient's risk in a new study under each variant, changing one predictor at a time."""
    frame, patient = cohort.imputation(0), typical_patient(cohort)
    variables = tuple(cohort.variables[name] for name in patient)
    changes: list[tuple[str, float | str]] = [("", "")]
    for variable in variables:
        values = variable.levels or dict.fromkeys(_round_values(frame[variable.name]))
        changes += [(variable.name, value) for value in values]
    x = cohort.coding.matrix(_as_frame([patient | {name: value} for name, value in changes], variables))
    labels = pd.DataFrame(
        [(name, _as_text(value)) for name, value in changes], columns=["predictor", "value"]
    )
    parts = []
    for variant, fit in comparison.fits.items():
        equation = Equation(
            coefficients=fit.coefficients.tolist(),
            covariance=fit.covariance.tolist(),
            between=fit.between.tolist(),
            n_studies=comparison.n_studies,
        )
        parts.append(labels.assign(model=variant).join(equation.risks(x, cohort.outcome(frame).link, level)))
    return RiskProfiles(pd.concat(parts, ignore_index=True), patient, variables, level)


def worked_example(model: SavedModel, patient: Patient) -> WorkedExample:
    frame = _as_frame([patient], model.predictors)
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
    return WorkedExample(pd.DataFrame(rows), patient, centred)


def _round_values(column: pd.Series) -> list[float]:
    """`QUANTILES` of the column, rounded to about a tenth of their range."""
    values = column.quantile(list(QUANTILES)).to_numpy()
    span = (values[-1] - values[0]) or abs(values[0]) or 1
    digits = 1 - int(np.floor(np.log10(span)))
    # Rounding must not take a positive value to 0, where its logarithm would be undefined.
    return [float(round(value, digits)) or float(f"{value:.1g}") for value in values]


def _as_text(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _as_frame(patients: list[Patient], variables: tuple[Variable, ...]) -> pd.DataFrame:
    frame = pd.DataFrame(patients, index=range(len(patients)))
    return frame.astype({v.name: pd.CategoricalDtype(v.levels) if v.levels else float for v in variables})
