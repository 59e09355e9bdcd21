"""What a reader of a development report relies on, in consortia of awkward shapes."""

import numpy as np
import pandas as pd
import pytest

import ipdma
from ipdma.analysis.agreement import compare_predictions
from ipdma.analysis.case_mix import compare_case_mix
from ipdma.analysis.effects import fit_studies, pool_coefficients
from ipdma.analysis.new_setting import typical_patient
from ipdma.data.example import raw_example
from ipdma.data.model_file import SavedModel
from ipdma.report import style
from ipdma.report.blocks import ModelFile
from ipdma.report.develop import agreement, case_mix, effects
from ipdma.report.forest import Panel, forest_figures
from ipdma.report.tables import turned
from tests.consortia import as_cohort, simulate_frame
from tests.data.raw_values import EVERYTHING, cohort_of, raw_frame
from tests.stages import run_on


@pytest.fixture(scope="module")
def four_studies(tmp_path_factory):
    frame = simulate_frame(k=4)
    frame.loc[::7, "b"] = np.nan
    return run_on(frame, tmp_path_factory.mktemp("four"), missing={"imputations": 2})


def test_the_text_refers_to_every_table_and_figure(four_studies):
    assert four_studies.uncited == set()


def test_four_studies_do_not_bound_a_new_one(four_studies):
    summary = " ".join(answer.text for answer in four_studies.answers)
    assert "prediction interval" not in summary
    assert "too few studies to predict" in summary
    assert "allows that the effect may vary" in four_studies.text
    assert four_studies.tables["iecv_pooled"]["pi_lower"].notna().all()


def test_a_page_prints_the_largest_of_many_studies():
    cohort = as_cohort(simulate_frame(k=70, n=60))
    fits = fit_studies(cohort)
    for table in (
        case_mix.table(compare_case_mix(cohort)),
        effects.study_table(fits, pool_coefficients(fits))[0],
    ):
        assert (table.data["study"].nunique(), len(table.shown) - table.summary_rows) == (70, 30)


def test_the_matrix_of_predictions_has_the_column_across_and_the_row_up():
    frame = simulate_frame(k=2, n=2000, tau=(0, 0, 0, 0))
    frame.loc[(frame["study"] == "S1") & (frame.index % 3 == 0), "y"] = 1
    cohort = as_cohort(frame)
    fits = fit_studies(cohort)
    own = compare_predictions(cohort, fits, pool_coefficients(fits))
    image = agreement.figure(own, own, cohort.endpoint)[1].figure.axes[0].images[0].get_array()
    half = len(image) // 2
    # S1 predicts the higher risks: it is the lower left panel's row, and the upper right panel's column.
    for panel, sign in ((image[:half, :half], 1), (image[half:, half:], -1)):
        up, across = np.nonzero(~panel.mask)
        assert np.sign(np.mean(up - across)) == sign


def test_long_titles_stay_whole_and_apart():
    titles = [f"Serum concentration of biomarker {number} at first admission" for number in range(30)]
    values = np.linspace(0, 1, 6)
    panels = [Panel(title, values, values - 1, values + 1) for title in titles]
    figures = forest_figures("f", "Effects. More.", "", list("ABCDEF"), panels)
    drawn = [axes for figure in figures for axes in figure.figure.axes]
    assert [axes.get_title().replace("\n", " ") for axes in drawn] == titles
    assert (figures[1].name, figures[1].caption) == ("f_2", "Effects, continued.")
    first = figures[0].figure
    boxes = [axes.title.get_window_extent() for axes in first.axes]
    assert all(box.count_overlaps(boxes) == 1 and box.y1 <= first.bbox.y1 for box in boxes)


def test_shortened_labels_keep_what_tells_them_apart():
    levels = [f"Diagnostic category {letter} of the register" for letter in "AB"]
    assert style.shortened_apart(levels, 12) == ["…A", "…B"]
    assert style.shortened_apart(["Yes", "No"], 12) == ["Yes", "No"]


def test_a_turned_table_keeps_each_cell_with_its_labels():
    shown = turned(pd.DataFrame([["A", "1", "2"], ["B", "3", "4"]], columns=["Study", "x", "x"]), "Term")
    assert [list(shown), *shown.to_numpy().tolist()] == [["Term", "A", "B"], ["x", "1", "3"], ["x", "2", "4"]]


def test_the_printed_equation_and_the_worked_example_start_from_raw_values(tmp_path):
    shown = run_on(raw_frame(), tmp_path, **EVERYTHING)
    (file,) = (block for block in shown.blocks if isinstance(block, ModelFile))
    model = SavedModel.model_validate_json(file.json)
    for line in ("sysbp = min(sysbp, 120)", "chol = raw chol × 0.02586", "bmi = weight / metres ^ 2"):
        assert shown.text.count(line) == 3
    raw, _ = raw_example(model, typical_patient(cohort_of(raw_frame(), **EVERYTHING)))
    assert f"chol {raw['chol']} gives {float(raw['chol']) * 0.02586:.6g}" in shown.text
    risk = ipdma.predict(model, pd.DataFrame([raw]), raw="all")["risk"][0]
    assert shown.tables["worked_example"]["risk"][0] == pytest.approx(risk)
