"""An invented project that harmonises in every way, and its predictors worked out by hand."""

import numpy as np
import pandas as pd
from scipy.special import expit

import ipdma
from ipdma.data.coding import prespecified_coding
from ipdma.data.equation import Equation
from ipdma.data.load import load_cohort
from ipdma.data.model_file import SavedModel, model_of
from ipdma.params import Params

PREDICTORS = {
    "age": {"source": "AGE_YRS", "missing_codes": [999], "range": [18, 110], "out_of_range": "missing"},
    "sysbp": {"derive": "min(sysbp, 120)", "label": "Systolic pressure", "unit": "mmHg"},
    "chol": {"factor": 0.02586, "unit": "mmol/L"},
    "crp": {"derive": "log(crp)"},
    "bmi": {"derive": "weight / metres ^ 2", "range": [8, 80]},
    "sex": {"map": {1: "Male", 2: "Female"}},
    "size": {"derive": 'if_else(cm > 9, "Huge", if_else(cm > 2, "Large", "Small"))', "reference": "Small"},
    "origin": {"map": {"N": "North", "S": "South", "I": "Island", "M": "Moor"}},
    "anterior": {"derive": 'stroke in ["TACS", "PACS"]'},
}
VARIABLES = {"metres": {"derive": "height / 100"}}
EVERYTHING = {"predictors": PREDICTORS, "variables": VARIABLES, "missing_codes": [-9]}
OPEN = ["chol", "crp"]
"""The columns that could be raw or derived."""
WEIGHTS = {
    "age": 0.03,
    "sysbp": -0.04,
    "chol": 0.2,
    "crp": 0.3,
    "bmi": 0.05,
    "sex": 0.4,
    "size": 0.5,
    "origin[South]": -0.3,
    "origin[Other]": 0.7,
    "anterior": 0.6,
}


def raw_frame(n=600, seed=0, prefix="S"):
    """Two have a huge size, and three each are from Island and from Moor."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "study": np.repeat([f"{prefix}{number}" for number in range(3)], n // 3),
            "AGE_YRS": rng.normal(60, 10, n).round(),
            "sysbp": rng.normal(125, 20, n).round(),
            "chol": rng.normal(220, 35, n).round(),
            "crp": rng.lognormal(1.5, 0.8, n).round(1),
            "weight": rng.normal(78, 12, n).round(1),
            "height": rng.normal(172, 8, n).round(),
            "sex": rng.choice([1, 2], n),
            "cm": np.append([11, 12], rng.uniform(0.5, 6, n - 2).round(1)),
            "origin": [*"NNIIIMMM", *rng.choice(["N", "S"], n - 8)],
            "stroke": rng.choice(["TACS", "PACS", "LACS"], n),
        }
    )
    return frame.assign(y=(rng.random(n) < risk_by_hand(frame)) * 1)


def derived_by_hand(frame):
    return pd.DataFrame(
        {
            "age": frame["AGE_YRS"],
            "sysbp": frame["sysbp"].clip(upper=120),
            "chol": frame["chol"] * 0.02586,
            "crp": np.log(frame["crp"]),
            "bmi": frame["weight"] / (frame["height"] / 100) ** 2,
            "sex": frame["sex"].map({1: "Male", 2: "Female"}),
            "size": np.where(frame["cm"] > 2, "Large", "Small"),
            "origin": frame["origin"].map({"N": "North", "S": "South"}).fillna("Other"),
            "anterior": (frame["stroke"] != "LACS") * 1,
        }
    )


def risk_by_hand(frame):
    x = derived_by_hand(frame)
    terms = x.assign(sex=x["sex"] == "Female", size=x["size"] == "Large")
    for level in ("South", "Other"):
        terms[f"origin[{level}]"] = x["origin"] == level
    return expit(-1.5 + sum(weight * terms[name] for name, weight in WEIGHTS.items())).to_numpy()


def cohort_of(frame, **settings):
    return load_cohort(Params.model_validate({"study": "study", "outcome": "y"} | settings), frame)


def saved(frame=None, **settings):
    """A model of the project's predictors, as read back from its file. Terms that WEIGHTS lacks get 0.1."""
    cohort = cohort_of(raw_frame() if frame is None else frame, **settings)
    coding = prespecified_coding([cohort.variables[name] for name in cohort.predictors])
    equation = Equation(coefficients=[-1.5, *(WEIGHTS.get(name, 0.1) for name in coding.names[1:])])
    return SavedModel.model_validate_json(
        model_of(cohort, coding, [equation], cohort.studies, 0.95).to_json()
    )


def risks(model, frame, **answers):
    return ipdma.predict(model, frame, **answers)["risk"].to_numpy()
