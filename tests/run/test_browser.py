"""The HTML report in Chromium, offline and at the width of a phone."""

import json

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import ipdma
from ipdma.data.coding import Linear, Power, Score, Spline, Term
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel, model_of
from ipdma.data.variable import Variable
from ipdma.params import Params
from ipdma.report.blocks import Answer, ModelFile, Table, Text, Verbatim
from ipdma.run.render import render_report
from tests.data.raw_values import EVERYTHING, raw_frame, saved
from tests.report.document.notebooks import PROVENANCE, cell, figure, notebook
from tests.validation.invented import prepare

pytestmark = pytest.mark.quarto

HOSTILE = '</script><img src=x onerror="document.title=1">{{< env HOME >}}'
LEVELS = ("None", "constructor", HOSTILE)
PREDICTORS = (
    Variable(name="age", label="Age", kind="continuous", unit="years", range=(14, 100)),
    Variable(name="dose", label="Dose", kind="continuous"),
    Variable(name="grade", label=HOSTILE, kind="scored", levels=LEVELS, scores=(1, 2, 4)),
)
AGE, GRADE = (
    Linear(column="age", per=10),
    Score(column="grade", scores=dict(zip(LEVELS, (1, 2, 4), strict=True))),
)
FACTORS = [
    (AGE,),
    *((Spline(column="age", knots=(20, 35, 50, 80), index=index, per=10),) for index in (0, 1)),
    (Power(column="dose", power=0, log_power=1, shift=1, per=5),),
    (Power(column="dose", power=-0.5, log_power=1, shift=1, per=5),),
    (Power(column="dose", power=2, per=20),),
    (GRADE,),
    (AGE, GRADE),
]
PATIENTS = [(14, 0, 0), (42.5, 3.25, 1), (67, 30, 2), (100, 11, 0)]


def saved_model(link, settings, **more):
    random = np.random.default_rng(1)

    def covariance():
        root = random.normal(0, 0.01, (9, 9))
        return (root @ root.T).tolist()

    equations = [
        Equation(
            group=group,
            horizon=horizon,
            n_studies=n_studies,
            coefficients=random.normal(0, 0.03, 9).tolist(),
            covariance=covariance(),
            between=covariance(),
        )
        for group, horizon, n_studies in settings
    ]
    terms = [Term(name=f"t{n}", label="Term", factors=each, centre=n / 3) for n, each in enumerate(FACTORS)]
    return SavedModel(
        outcome=HOSTILE, link=link, predictors=PREDICTORS, terms=terms, equations=equations, **more
    )


MODELS = [
    saved_model("logit", [("all", None, 15)]),
    saved_model(
        "cloglog", [("A", 2, 3), ("A", 0.5, 4), ("B", 2, 2), ("B", 0.5, 466)], horizon=2, confidence=0.9
    ),
]


def published(model, **settings):
    cohort, coverage = prepare(RAW, {"M": model}, **settings)
    equation = Equation(coefficients=coverage.models[0].coefficients.tolist())
    return model_of(cohort, coverage.models[0].coding, [equation], [], 0.95)


RAW = raw_frame().assign(risk=np.resize([0, 0.01, 0.4, 1], 600), flag=np.resize([True, False, False], 600))
RAW["born"] = (np.datetime64("1950-01-01") + 17 * np.arange(600)).astype(str)
RAW["seen"] = (np.datetime64("2020-01-01") + np.arange(600)).astype(str)
EXPRESSIONS = [
    "sqrt(weight) * exp(-cm / 3) - log10(crp) + floor(cm) ^ 2 / +abs(-height)",
    "mean(weight, height, 3) / max(cm, 2, crp)",
    '70 <= weight < 85 or not (stroke != "lacs" and flag)',
    'if_else(origin not in ["N", "S"], 2, sex == 1) + (sex == floor(cm))',
    "first(log(cm - 3), missing(1 / (sex - 1)) + 0.5)",
]
FROM_RAW_VALUES = [
    saved(**EVERYTHING),
    saved(RAW, predictors={f"x{at}": {"derive": text} for at, text in enumerate(EXPRESSIONS)}),
    published({"intercept": -1, "coefficients": dict.fromkeys(EXPRESSIONS, 0.02)}),
    published(
        {
            "points": {"sysbp >= 120": 0.1, "sex": {"Female": 0.7}, "flag": 1},
            "risks": {0: 0, 0.8: 0.2, 1.1: 1},
        },
        variables={key: EVERYTHING["predictors"][key] for key in ("sysbp", "sex")},
    ),
    published({"risk": "risk"}),
    saved(RAW, predictors={"years": {"derive": '(min(seen, "2020-01-10") - born) / 365.25'}}),
]


@pytest.fixture(scope="module")
def opened(tmp_path_factory, chromium):
    work, target = tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("target")
    wide = pd.DataFrame(np.arange(60).reshape(2, 30) + 0.5)
    stage = notebook(
        "Does it work?",
        cell("$$" + " + ".join(f"x_{{{n}}}" for n in range(30)) + "$$"),
        cell(
            Table("wide", "Wide", wide),
            figure("line"),
            Text("a" * 200),
            Verbatim("b " * 200),
            Answer(HOSTILE),
        ),
        cell(
            *(
                ModelFile(f"model{n}", each.to_json(), calculator=True)
                for n, each in enumerate(MODELS + FROM_RAW_VALUES)
            )
        ),
        cell(Text("Forty-two"), tags=["teaching", "solution"]),
    )
    render_report([stage], Params(title=HOSTILE, audience="teaching"), PROVENANCE, ["html"], work, target)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(offline=True, viewport={"width": 360, "height": 740}).new_page()
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((target / "report.html").as_uri())
        yield page, requests, errors
        browser.close()


def test_the_page_is_whole_offline_and_fits_a_phone(opened):
    page, requests, errors = opened
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert errors == []
    assert page.title() == HOSTILE
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].map(each => [each.alt, each.naturalWidth > 0])") == [
        ["Alt: A line", True]
    ]
    assert page.locator("math").count() == 1


def test_a_solution_is_folded(opened):
    page, *_ = opened
    assert not page.get_by_text("Forty-two").is_visible()
    page.get_by_text("Solution", exact=True).click()
    assert page.get_by_text("Forty-two").is_visible()


def enter(form, age, dose, grade):
    form.get_by_label("Age (years)").fill(str(age))
    form.get_by_label("Dose").fill(str(dose))
    form.locator("[data-predictor=grade]").select_option(LEVELS[grade])


@pytest.mark.parametrize("place", range(len(MODELS)))
def test_the_calculator_agrees_with_predict(opened, place):
    model, form = MODELS[place], opened[0].locator(".calculator").nth(place)
    frame = pd.DataFrame(PATIENTS, columns=["age", "dose", "grade"])
    frame["grade"] = pd.Categorical.from_codes(frame["grade"], LEVELS)
    for equation in model.equations:
        if len(model.equations) > 1:
            form.get_by_label("Setting").select_option(equation.group)
            form.get_by_label("Horizon").select_option(f"{equation.horizon:g}")
        expected = model.predict(frame, equation.group, equation.horizon)
        for patient, (_, risks) in zip(PATIENTS, expected.iterrows(), strict=True):
            enter(form, *patient)
            output = form.locator("output")
            assert json.loads(output.get_attribute("data-risks")) == pytest.approx(
                list(risks.dropna()), rel=1e-9
            )
            assert f"{risks['risk']:.1%}" in output.inner_text()


@pytest.mark.parametrize(
    ("patient", "message"),
    [((101, 1, 0), "Age must be from 14 to 100"), ((50, "", 0), "Fill in"), ((50, -3, 0), "not defined")],
)
def test_the_calculator_gives_no_risk_for_a_bad_value(opened, patient, message):
    form = opened[0].locator(".calculator").first
    enter(form, *patient)
    assert message in form.locator("output").inner_text()
    assert "%" not in form.locator("output").inner_text()


def enter_raw(form, patient):
    """A category that has no entry of its own is the menu's last."""
    return form.evaluate(
        """(form, patient) => {
            for (const control of form.querySelectorAll("[data-predictor]")) {
                control.value = patient[control.dataset.predictor];
                if (control.selectedIndex < 0) control.selectedIndex = control.length - 1;
            }
            form.dispatchEvent(new Event("input"));
            return form.querySelector("output").dataset.risks;
        }""",
        patient,
    )


@pytest.mark.parametrize("place", range(len(FROM_RAW_VALUES)))
def test_the_calculator_agrees_with_predict_on_raw_values(opened, place):
    form, patients = opened[0].locator(".calculator").nth(len(MODELS) + place), RAW[:24]
    expected = ipdma.predict(FROM_RAW_VALUES[place], patients, raw="all")["risk"]
    typed = patients.assign(age=patients["AGE_YRS"], flag=patients["flag"].map(str).str.lower())
    if place == 1:
        typed["flag"] = patients["flag"] * 1
    calculated = [json.loads(enter_raw(form, patient))[0] for patient in typed.to_dict("records")]
    assert calculated == pytest.approx(list(expected), rel=1e-9)


def test_the_calculator_shows_what_it_derives_and_marks_a_risk_outside_the_range(opened):
    form = opened[0].locator(".calculator").nth(len(MODELS))
    patient = RAW.iloc[10].to_dict() | {"age": 60, "sysbp": 160, "chol": 200}
    enter_raw(form, patient)
    assert "Systolic pressure as 120 mmHg; chol as 5.172 mmol/L" in form.inner_text()
    assert "outside" not in form.inner_text()
    assert enter_raw(form, patient | {"chol": 5.2})
    assert "chol is outside" in form.inner_text()
    assert not enter_raw(form, patient | {"age": 999})
