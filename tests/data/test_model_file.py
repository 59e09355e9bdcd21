import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import ipdma
from ipdma.errors import DataError
from ipdma.stats.variants import Structure
from tests.consortia import as_cohort, simulate_frame

VERSION_1 = Path(__file__).parent / "model_version_1.json"
PATIENTS = pd.DataFrame(
    {"age": [60, 60, None], "pupils": ["none ", "Both", "Both"], "design": ["Trial", "Cohort", "Trial"]}
)


def test_a_version_1_file_opens_whole():
    assert json.loads(ipdma.load_model(VERSION_1).model_dump_json(exclude_unset=True)) == json.loads(
        VERSION_1.read_text()
    )


def test_risks_and_limits_by_hand():
    risks = ipdma.predict(VERSION_1, PATIENTS)
    # Row 1 is −1 + 0.3 × (6 − 4) + 0.5 × (3 − 1.5), with variance 0.09 + 0.01 + 2² × 0.0025.
    # The 97.5th centile of t on 10 degrees of freedom is 2.228139.
    reach = 2.228139 * np.sqrt(0.11)
    assert_allclose(
        risks.loc[0, ["risk", "lower", "upper"]].astype(float),
        expit([0.35, 0.35 - reach, 0.35 + reach]),
        rtol=1e-6,
    )
    assert risks.loc[1, "risk"] == pytest.approx(expit(-2 + 0.4 * 2 + 0.6 * -0.5))
    assert risks["status"].tolist() == ["ok", "ok", "missing age"]


def test_a_model_with_groups_needs_one():
    with pytest.raises(DataError, match="Trial, Cohort"):
        ipdma.predict(VERSION_1, PATIENTS.drop(columns="design"))
    assert ipdma.predict(VERSION_1, PATIENTS.drop(columns="design"), "Trial")["risk"][0] == pytest.approx(
        expit(0.35)
    )


def test_groups_are_found_however_they_are_spelt_and_a_gap_is_a_status():
    patients = PATIENTS.drop(columns="design").assign(Design=["TRIAL ", None, None])
    risks = ipdma.predict(VERSION_1, patients)
    assert risks["risk"][0] == pytest.approx(expit(0.35))
    assert risks["status"].tolist() == ["ok", "missing design", "missing age, design"]
    with pytest.raises(DataError, match='holds "Registry"'):
        ipdma.predict(VERSION_1, PATIENTS.assign(design="Registry"))


def test_the_patients_own_columns_come_back_as_written():
    ids = ["aB", "Ab", "007.0"]
    assert ipdma.predict(VERSION_1, PATIENTS.assign(id=ids))["id"].tolist() == ids


def test_a_saved_single_fit_predicts_as_statsmodels_does_but_allows_for_new_settings(tmp_path):
    frame = simulate_frame(tau=(0.5, 0, 0, 0))
    cohort = as_cohort(frame)
    model = ipdma.saved_model(cohort, ipdma.fit_final_model(cohort, Structure("single_fit")))
    (tmp_path / "model.json").write_text(model.to_json())
    risks = ipdma.predict(tmp_path / "model.json", frame)
    expected = sm.Logit(frame["y"], sm.add_constant(frame[["a", "b", "c"]])).fit(disp=0)
    assert_allclose(risks["risk"], expected.predict(), atol=1e-7)
    assert model.equation().between[0][0] > 0.05


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("study,y", "not JSON"),
        ("[]", "not a model file"),
        ('{"format_version": 3}', "newer ipdma"),
        (
            VERSION_1.read_text().replace("[-1.0, 0.3, 0.5]", "[-1.0]"),
            "an entry for the intercept and for each term",
        ),
    ],
)
def test_other_files_are_refused_clearly(tmp_path, content, message):
    (tmp_path / "model.json").write_text(content)
    with pytest.raises(DataError, match=message):
        ipdma.load_model(tmp_path / "model.json")


def test_a_file_that_release_0_1_0_wrote_gives_the_risks_that_it_gave():
    """Its project had a `factor` and a `map`, which version 1 does not carry. It made the CSV too."""
    expected = pd.read_csv(VERSION_1.with_name("released_risks.csv"))
    risks = ipdma.predict(VERSION_1.with_name("released_model.json"), expected[["age", "chol", "sex"]])
    pd.testing.assert_frame_equal(risks, expected, check_dtype=False, rtol=1e-12)


def test_a_version_1_file_is_written_again_as_version_1():
    assert json.loads(ipdma.load_model(VERSION_1).to_json()) == json.loads(VERSION_1.read_text())


def test_every_problem_of_the_new_patients_is_named_at_once():
    with pytest.raises(DataError, match=r'(?s)2 problems.*"630".*"Two"'):
        ipdma.predict(VERSION_1, pd.DataFrame({"AGE": [630], "pupils": ["Two"]}), "Trial")
