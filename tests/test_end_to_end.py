"""One project through the real command, papermill and Quarto, with secrets and awkward text planted in it."""

import io
import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from ipdma.data.demo import write_demo
from tests.consortia import simulate_frame
from tests.stages import run_stages

pytestmark = pytest.mark.quarto

STUDIES = ["=1+1", "<b>bold</b>", "{{< env HOME >}}", "Αθήνα", "Москва", "@smith $x$", "A|B *c*"]
LABEL = "<script>alert(1)</script> #x"
EXTREME = 987.654321
SECRETS = ["PATIENT-", "Zebedee", "987.654"]
FEW_EVENTS = STUDIES[-1]


def command(*arguments):
    run = [sys.executable, "-c", "from ipdma.cli import main; main()", *map(str, arguments)]
    done = subprocess.run(run, capture_output=True, text=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private folder")
    frame = simulate_frame(k=len(STUDIES), n=200)
    frame["study"] = np.repeat(STUDIES, 200)
    frame.loc[frame["study"] == FEW_EVENTS, "y"] = (np.arange(200) < 3) * 1
    frame = frame.assign(
        id=[f"PATIENT-{row // 2 if row < 2 else row}" for row in frame.index], note="Zebedee"
    )
    frame["a"], frame["b"] = (50 + 10 * frame["a"]).round(1), frame["b"].mask(frame.index % 11 == 0).round(2)
    frame.loc[5, "a"] = EXTREME
    frame["c"] = np.where(frame["c"] == 1, "+cmd", "-plain")
    frame.loc[[7, 207, 407, 607, 807, 808], "c"] = "rare"
    frame.loc[[7, 207, 407, 607, 807, 808], "y"] = [0, 1] * 3
    frame.astype({"y": int}).to_csv(folder / "data.csv", index=False)
    settings = {
        "title": LABEL,
        "audience": "consortium",
        "data": str(folder / "data.csv"),
        "study": "study",
        "id": "id",
        "outcome": "y",
        "predictors": {"a": {"label": LABEL}, "b": {"label": "Marker"}, "c": {"label": "Kind"}},
        "missing": {"imputations": 3},
        "print_figures": True,
    }
    (folder / "params.yml").write_text(json.dumps(settings))
    command("run", folder / "params.yml", "--output", folder / "out", "--to", "html,pdf,docx")
    return folder


def text_of(path):
    """Whatever a determined reader could extract."""
    if path.suffix == ".pdf":
        reader = PdfReader(path)
        return " ".join([str(reader.metadata), *(page.extract_text() for page in reader.pages)])
    if path.suffix in (".docx", ".xlsx"):
        with zipfile.ZipFile(path) as archive:
            return " ".join(archive.read(name).decode("utf-8", "ignore") for name in archive.namelist())
    return path.read_bytes().decode("utf-8", "ignore")


def test_the_output_folder_is_complete(project):
    found = {path.name for path in (project / "out").iterdir()}
    assert found >= {
        "report.html",
        "report.pdf",
        "report.docx",
        "tables",
        "figures",
        "notebooks",
        "model.json",
        "provenance.json",
    }
    columns = {
        "case_mix": "study n events lp_mean lp_sd membership_c",
        "study_coefficients": "study term estimate se",
        "pooled_coefficients": "term estimate se tau i2 pi_lower pi_upper",
        "model_comparison": "model minus_2_log_lik p_value selected",
        "model_coefficients": "group term estimate se",
        "iecv_by_study": "study measure estimate lower upper",
        "iecv_pooled": "group measure estimate lower upper tau pi_lower pi_upper",
    }
    for name, needed in columns.items():
        assert set(pd.read_csv(project / "out" / "tables" / f"{name}.csv")) >= {*needed.split(), "status"}


def test_no_file_holds_an_id_an_extreme_value_or_a_local_path(project):
    paths = [project.name, project.parent.name, sys.prefix, str(Path(__file__).parents[1])]
    for file in filter(Path.is_file, (project / "out").rglob("*")):
        text = text_of(file)
        assert [secret for secret in (*SECRETS, *paths) if secret in text] == [], file


def test_no_table_gives_a_small_count_or_a_protected_studys_outcome(project):
    for file in (project / "out" / "tables").glob("*.csv"):
        table = pd.read_csv(file)
        for column in {"n", "events", "count", "participants", "missing"} & set(table):
            assert not table[column].between(1, 4).any(), (file.name, column)
        if {"study", "estimate"} <= set(table):
            assert table.loc[table["study"] == FEW_EVENTS, "estimate"].isna().all(), file.name


def test_no_cell_is_a_formula(project):
    for file in (project / "out" / "tables").glob("*.csv"):
        for column in pd.read_csv(file).select_dtypes(exclude=["number", "bool"]).items():
            assert not column[1].astype(str).str.match("[=+@]").any(), file.name
    workbook = openpyxl.load_workbook(project / "out" / "tables.xlsx")
    assert not any(cell.data_type == "f" for sheet in workbook for row in sheet.iter_rows() for cell in row)


def test_the_pdf_and_word_files_print_the_text_as_typed(project):
    word = docx.Document(project / "out" / "report.docx")
    cells = " ".join(cell.text for table in word.tables for row in table.rows for cell in row.cells)
    pdf = text_of(project / "out" / "report.pdf")
    for text in (pdf, cells):
        assert [
            name for name in (*STUDIES, LABEL) if "".join(name.split()) not in "".join(text.split())
        ] == []
    assert "Does the model work in a left-out study?" in pdf
    assert "TRIPOD-Cluster" in pdf
    assert not re.search(r"(?<![\d.,])(987\.[67]|988\b)", pdf), "the extreme value, rounded"


def test_the_calculator_gives_the_risk_of_the_predict_command(project, chromium):
    (project / "new.csv").write_text("a,b,c\n63.5,-0.4,+cmd\n")
    expected = pd.read_csv(
        io.StringIO(command("predict", project / "out" / "model.json", project / "new.csv"))
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(offline=True, viewport={"width": 360, "height": 740}).new_page()
        page.goto((project / "out" / "report.html").as_uri())
        form = page.locator(".calculator")
        form.locator("[data-predictor=a]").fill("63.5")
        form.locator("[data-predictor=b]").fill("-0.4")
        form.locator("[data-predictor=c]").select_option("+cmd")
        risks = json.loads(form.locator("output").get_attribute("data-risks"))
        assert risks == pytest.approx(list(expected.loc[0, ["risk", "lower", "upper"]]), rel=1e-9)
        assert [name for name in (*STUDIES, LABEL) if name not in page.inner_text("body")] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate(
            "[...document.images].every(image => image.alt.length > 20 && image.naturalWidth > 0)"
        )


def test_a_fresh_run_on_one_core_gives_identical_tables(project):
    again = project / "again.yml"
    again.write_text(
        (project / "params.yml").read_text().replace('"print_figures": true', '"print_figures": false')
    )
    command("run", again, "--output", project / "again", "--to", "html", "--jobs", "1")
    for file in [*(project / "out" / "tables").iterdir(), project / "out" / "model.json"]:
        assert file.read_bytes() == (project / "again" / file.relative_to(project / "out")).read_bytes(), (
            file.name
        )


@pytest.mark.parametrize("survival", [False, True])
def test_every_exercise_of_the_teaching_demo_runs(tmp_path, survival):
    shown = run_stages(
        write_demo(tmp_path, survival=survival), audience="teaching", missing={"imputations": 2}
    )
    shown.check_well_formed()
    assert len(shown.answers) >= 10


def test_the_python_example_in_the_manual_runs():
    manual = (Path(__file__).parents[1] / "docs" / "python.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search("```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert names["risks"]["risk"].dropna().between(0, 1).all()
    assert names["pooled"].table["term"].tolist() == ["intercept", "age", "pupils", "hypoxia"]
