"""Studies that break other tools, each through every stage of the develop workflow."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ipdma.analysis.effects import fit_studies, pool_coefficients
from ipdma.errors import IpdmaError
from tests.consortia import as_cohort, simulate_frame
from tests.data.impute import gappy
from tests.stages import run_on

FRAME = simulate_frame(k=6, n=200)
FIRST = FRAME["study"] == "S0"


@pytest.fixture
def run(tmp_path):
    def run(frame, **settings):
        shown = run_on(frame, tmp_path, **settings)
        shown.check_well_formed()
        return shown

    return run


def of_study(table, study, key):
    return table[table["study"] == study].set_index(key)


@pytest.mark.parametrize("outcome", [0, 1])
def test_a_study_with_one_outcome_stays_but_has_no_c_or_slope(run, outcome):
    shown = run(FRAME.assign(y=FRAME["y"].mask(FIRST, outcome)))
    assert "S0" in set(shown.tables["case_mix"]["study"])
    statuses = of_study(shown.tables["iecv_by_study"], "S0", "measure")["status"]
    assert statuses[["c", "slope"]].tolist() == ["not estimable"] * 2
    pooled = shown.tables["iecv_pooled"].set_index("measure")
    assert pooled.loc[["c", "oe"], "n_studies"].tolist() == [5, 6]
    assert pooled["estimate"].notna().all()
    assert "No model could be fitted in S0" in shown.text


def test_a_study_of_one_participant_stays(run):
    shown = run(FRAME[~FIRST | (FRAME.index == 0)], min_cell_count=0)
    assert of_study(shown.tables["case_mix"], "S0", "study")["n"].tolist() == [1]
    assert shown.tables["pooled_coefficients"]["n_studies"].tolist() == [5] * 4


def test_separation_in_one_study_is_firths_fit_and_is_named(run):
    shown = run(FRAME.assign(c=FRAME["c"].mask(FIRST, FRAME["c"] * FRAME["y"])))
    assert "Firth’s fit in S0" in shown.text
    assert shown.tables["study_coefficients"]["estimate"].abs().max() < 8


def test_a_constant_predictor_is_missing_there_and_its_intercept_does_not_bias_the_pool(run):
    frame = simulate_frame(k=6, n=3000, tau=0, truth=np.array([-1, 0.8, -0.5, 2]))
    frame = frame[(frame["c"] == 1) | ~frame["study"].isin(["S0", "S1"])]
    shown = run(frame)
    own = of_study(shown.tables["study_coefficients"], "S0", "term")["estimate"]
    assert own.isna().tolist() == [True, False, False, True]
    intercept = shown.tables["pooled_coefficients"].iloc[0]
    truth = np.array([-1, 0.8, -0.5, 2]) @ [1, *frame[["a", "b", "c"]].mean()]
    assert intercept["estimate"] == pytest.approx(truth, abs=0.06)
    assert intercept["tau"] < 0.1


def test_an_absent_reference_level_leaves_the_other_effects(run):
    levels = pd.Series(np.tile(["x", "y", "z"], 400))
    shown = run(
        FRAME.assign(c=levels.mask(FIRST & (levels == "x"), "y")),
        predictors={"a": {}, "c": {"reference": "x"}},
    )
    own = of_study(shown.tables["study_coefficients"], "S0", "term")["estimate"]
    assert own.dropna().index.tolist() == ["a"]
    assert shown.tables["pooled_coefficients"]["estimate"].notna().all()


def test_a_level_seen_only_in_the_held_out_study_marks_that_fold(run):
    levels = pd.Series(np.tile(["x", "y"], 600)).mask(FIRST & (FRAME.index % 3 == 0), "z")
    shown = run(FRAME.assign(c=levels))
    assert "S0: the other studies could not estimate “c[z]”" in shown.text
    assert shown.tables["iecv_by_study"]["estimate"].notna().all()


def test_a_c_of_one_and_one_below_a_half_are_reported_as_they_are(run):
    frame = FRAME.assign(
        y=FRAME["y"].mask(FIRST, FRAME["a"] > 0).mask(FRAME["study"] == "S1", 1 - FRAME["y"]).astype(int)
    )
    shown = run(frame, predictors=["a"])
    c = shown.tables["iecv_by_study"].query("measure == 'c'").set_index("study")["estimate"]
    assert c["S0"] == 1
    assert c["S1"] < 0.5
    pooled = shown.tables["iecv_pooled"].iloc[0]
    assert pooled["n_studies"] == 6
    assert pooled["estimate"] == pytest.approx(c.mean(), abs=0.05)


@pytest.mark.parametrize("k", [2, 3, 4])
def test_under_five_studies_get_an_untested_intercept_each(run, k):
    shown = run(simulate_frame(k=k), draw=k == 2)
    comparison = shown.tables["model_comparison"].set_index("model")
    assert comparison["selected"].idxmax() == "common_effect"
    assert comparison["p_value"].isna().all()
    assert "It was not tested, because there are fewer than 5 studies" in shown.text
    assert shown.tables["iecv_pooled"]["pi_lower"].isna().all() == (k == 2)


def test_fewer_studies_than_coefficients_get_a_diagonal_t(run):
    frame = FRAME.assign(d=FRAME["a"] ** 2, e=FRAME["b"] ** 2)
    shown = run(frame, predictors=list("abcde"))
    assert "a diagonal between-study covariance matrix" in shown.text
    assert "the studies do not outnumber the coefficients" in shown.answers[-3].text + shown.text


def test_collinear_predictors_are_named(run):
    with pytest.raises(IpdmaError, match=r"(?s)(?=.*\bd\b)(?=.*\ba\b)(?=.*\bb\b)"):
        run(FRAME.assign(d=2 * FRAME["a"] - FRAME["b"]), predictors=list("abcd"))


def test_a_group_of_one_study_is_fitted_but_not_validated(run):
    shown = run(FRAME.assign(design=np.where(FIRST, "alone", "usual")), model={"separate_by": "design"})
    assert set(shown.tables["model_coefficients"]["group"]) == {"alone", "usual"}
    assert "S0: not validated, because no other study is in its group" in shown.text


def test_a_study_with_few_events_shows_nothing_from_its_outcome_but_is_pooled(run):
    shown = run(FRAME.assign(y=FRAME["y"].mask(FIRST, FRAME.index < 3).astype(int)))
    for name in ("case_mix", "study_coefficients", "iecv_by_study"):
        rows = shown.tables[name].query("study == 'S0'")
        assert (rows["status"] == "hidden").all()
        assert (
            rows.drop(columns=["n", "rounded_to"], errors="ignore")
            .select_dtypes("number")
            .isna()
            .all(axis=None)
        )
    assert (shown.tables["iecv_pooled"]["n_studies"] == 6).all()
    assert '"S0": [' not in next(block.json for block in shown.blocks if hasattr(block, "json"))


def test_another_confidence_level_changes_every_interval_and_label(run):
    usual, narrow = run(FRAME, min_cell_count=1), run(FRAME, confidence=0.8, min_cell_count=1)
    assert "95%" not in narrow.text.replace("(95%)", "")
    for name, table in usual.tables.items():
        for column in {"lower", "pi_lower"} & set(table):
            known = table[column].notna()
            assert (narrow.tables[name][column] > table[column])[known].all(), name


@settings(max_examples=25)
@given(
    sizes=st.lists(st.integers(1, 40), min_size=2, max_size=7),
    baseline=st.sampled_from([-3, -1, 2]),
    variant=st.sampled_from(["auto", "single_fit", "rank_1", "rank_2", "fully_stratified"]),
    gaps=st.booleans(),
    timed=st.booleans(),
    audience=st.sampled_from(["supplement", "consortium"]),
    seed=st.integers(0, 99),
)
def test_any_small_consortium_gives_a_report_or_a_clear_error(
    tmp_path_factory, sizes, baseline, variant, gaps, timed, audience, seed
):
    frame = simulate_frame(len(sizes), sizes, truth=np.array([baseline, 1, -0.5, 1]), seed=seed)
    frame = frame.assign(a=frame["a"].mask(gaps & (frame.index % 7 == 0)), t=1 + frame.index % 9)
    outcome = {"column": "y", "time": "t", "horizon": 6} if timed else "y"
    chosen = {
        "outcome": outcome,
        "model": {"variant": variant},
        "missing": {"imputations": 2},
        "audience": audience,
    }
    try:
        shown = run_on(frame, tmp_path_factory.mktemp("small"), **chosen)
    except IpdmaError as error:
        assert len(str(error).split()) > 5
    else:
        shown.check_well_formed()


def test_a_wholly_imputed_term_that_is_constant_in_one_copy_keeps_the_intercept():
    cohort = gappy.run(gappy.never(gappy.people(), "S0", "smoker"), imputations=5).cohort
    constant = {"smoker": np.zeros_like(cohort.fillings[0]["smoker"])}
    fits = fit_studies(replace(cohort, fillings=(constant, *cohort.fillings[1:])))
    others = fit_studies(replace(cohort, fillings=cohort.fillings[1:]), fits.coding)
    assert np.isfinite(fits.fits[0].estimate[0])
    np.testing.assert_array_equal(fits.fits[0].estimate, others.fits[0].estimate)


@pytest.mark.parametrize("a", [-2.5, 2.5])
def test_a_study_of_one_hardly_moves_the_pooled_intercept(a):
    def intercept(frame):
        fits = fit_studies(as_cohort(frame), one_stage=True)
        return pool_coefficients(fits).table.loc[0, ["estimate", "se"]].astype(float)

    alone = pd.DataFrame([{"study": "Alone", "y": 0, "a": a, "b": a, "c": 1}])
    assert_allclose(intercept(pd.concat([FRAME, alone], ignore_index=True)), intercept(FRAME), atol=0.015)
