"""The HTML report in Chromium, offline and at the width of a phone."""

import json

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from ipdma.data.coding import Linear, Power, Score, Spline, Term
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel
from ipdma.data.variable import Variable
from ipdma.params import Params
from ipdma.report.blocks import Answer, ModelFile, Table, Text, Verbatim
from ipdma.run.render import render_report
from tests.report.document.notebooks import PROVENANCE, cell, figure, notebook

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
        cell(*(ModelFile(f"model{n}", each.to_json(), calculator=True) for n, each in enumerate(MODELS))),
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
