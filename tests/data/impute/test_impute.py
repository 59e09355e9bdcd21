import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

from ipdma import parallel
from ipdma.analysis.effects import fit_studies, pool_coefficients
from ipdma.errors import DataError
from tests.data.impute.gappy import never, people, run, stacked, without


def test_complete_data_is_one_imputation(tmp_path):
    imputed = run(people(), tmp_path)
    assert (imputed.plan.method, list(imputed.cohort.fillings)) == ("complete", [{}])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["within_study", "multilevel"])
def test_gaps_are_filled_and_observed_values_kept(method):
    data = without(people(), "marker", "smoker", "stage")
    cohort = run(data, method=method, imputations=3).cohort
    first, second, _ = cohort.completed()
    assert first.notna().all(axis=None)
    pd.testing.assert_frame_equal(first.where(cohort.frame.notna()), cohort.frame)
    assert not first.equals(second)


@pytest.mark.parametrize(("gaps", "expected"), [(1, 5), (21, 7), (37, 13), (290, 50)])
def test_the_number_of_imputations_is_the_worst_studys_percentage(gaps, expected):
    data = people()
    data.loc[: gaps - 1, "marker"] = np.nan
    assert run(data, iterations=1).cohort.n_imputations == expected


def test_the_number_of_imputations_gives_no_small_count_back():
    data = people((30, 300))
    numbers = {run(data.assign(age=data["age"].mask(data.index < k))).plan.imputations for k in (1, 2, 4)}
    assert numbers == {17}


def test_auto_is_multilevel_only_for_a_predictor_that_a_study_lacks():
    sporadic = without(people(), "marker")
    assert run(sporadic, imputations=2).plan.method == "within_study"
    assert run(never(sporadic, "S1", "stage"), imputations=2).plan.method == "multilevel"


def test_a_study_that_stands_alone_keeps_its_own_relations_and_a_tiny_one_borrows():
    data = people((400, 400, 8))
    data.loc[data["study"] == "S1", "marker"] *= -1
    data.loc[::3, "marker"] = np.nan
    imputed = run(data, imputations=5)
    filled = stacked(imputed).join(data["study"]).loc[data.index[::3]]
    correlation = filled.groupby("study")[["age", "marker"]].corr()["age"].xs("marker", level=1)
    assert correlation[["S0", "S1"]].tolist() == pytest.approx([0.6, -0.6], abs=0.12)
    assert imputed.borrowing == {"marker": 1}


def test_what_a_study_never_measured_keeps_its_relations():
    full = people((600,) * 6)
    filled = stacked(run(never(full, "S0", "marker", "smoker", "stage"), imputations=10)).loc[range(600)]
    assert filled["marker"].corr(filled["age"]) == pytest.approx(0.6, abs=0.06)
    assert filled["marker"].corr(filled["died"]) == pytest.approx(full["marker"].corr(full["died"]), abs=0.07)
    for name in ("smoker", "stage"):
        ages, true_ages = (frame.groupby(name, observed=True)["age"].mean() for frame in (filled, full))
        assert ages.tolist() == pytest.approx(true_ages.tolist(), abs=0.15)


def test_a_study_that_never_measured_gets_the_spread_between_studies():
    data = people((200,) * 21)
    shifts = np.repeat(np.random.default_rng(2).normal(0, 1, 21), 200)
    data = never(data.assign(marker=data["marker"] + shifts), "S0", "marker")
    means = [filling["marker"].mean() for filling in run(data, imputations=60).cohort.fillings]
    assert np.std(means) == pytest.approx(shifts[200:].std(), rel=0.3)


@pytest.mark.parametrize(("size", "further"), [(4, 0), (12, 20), (50, 5)])
def test_tiny_studies_get_values_of_the_right_spread_and_relations(size, further):
    data, rng = people((size,) * (1800 // size)), np.random.default_rng(6)
    data = data.assign(**{f"noise{i}": rng.normal(size=1800) for i in range(further)})
    gappy = without(data, "marker", share=0.3)
    filled = stacked(run(gappy, imputations=4)).loc[data.index[gappy["marker"].isna()]]
    assert filled["marker"].std() == pytest.approx(data["marker"].std(), rel=0.07)
    assert filled["marker"].corr(filled["age"]) == pytest.approx(0.6, abs=0.06)


def test_residual_variances_differ_between_studies():
    data = people((500,) * 5)
    data.loc[data["study"] == "S0", "marker"] *= 3
    data.loc[::4, "marker"] = np.nan
    filled = stacked(run(data, method="multilevel", imputations=5)).loc[data.index[::4]].join(data["study"])
    assert filled.groupby("study")["marker"].std().tolist() == pytest.approx([3, 1, 1, 1, 1], rel=0.15)


def test_numbers_stay_positive_whole_and_heaped():
    data, rng = people((500,) * 4), np.random.default_rng(3)
    data["crp"] = np.exp(1.5 * data["marker"])
    data["cigarettes"] = (rng.random(2000) < 0.3) * rng.integers(1, 40, 2000).astype(float)
    gappy = never(without(data, "crp", "cigarettes"), "S0", "crp", "cigarettes")
    filled = stacked(run(gappy, imputations=5))
    assert filled["crp"].between(data["crp"].min(), data["crp"].max()).all()
    cigarettes = filled.loc[gappy.index[gappy["cigarettes"].isna()], "cigarettes"]
    assert set(cigarettes) <= set(data["cigarettes"])
    assert (cigarettes == 0).mean() == pytest.approx(0.7, abs=0.05)


def test_two_incomplete_columns_that_are_the_same_quantity():
    data = people()
    data = without(data.assign(extra=2.2 * data["marker"] + 5), "marker", "extra", share=0.3)
    filled = stacked(run(data, auxiliary=["extra"], imputations=5))
    assert filled.notna().all(axis=None)
    assert filled["marker"].corr(filled["extra"]) > 0.99
    neither = filled.loc[data.index[data["marker"].isna() & data["extra"].isna()]]
    assert neither["marker"].corr(neither["age"]) == pytest.approx(0.6, abs=0.15)


def test_separation_and_a_rare_level():
    data = people()
    data["old"] = np.where(data["age"] > 0, "yes", "no")
    data.loc[[5, 400], "stage"] = "IV"
    gappy = without(data, "old", "stage", seed=4)
    filled = stacked(run(gappy, imputations=10))
    old = filled.loc[data.index[gappy["old"].isna()]]
    assert ((old["old"] == "yes") == (old["age"] > 0)).mean() > 0.88
    assert (filled.loc[data.index[gappy["stage"].isna()], "stage"] == "IV").mean() < 0.01


def test_identical_imputations_are_as_one():
    cohort = run(without(people(), "marker"), imputations=2).cohort
    one, three = (replace(cohort, fillings=[cohort.fillings[0]] * m) for m in (1, 3))
    pd.testing.assert_frame_equal(fit_studies(one).table, fit_studies(three).table)


def test_missing_outcomes_are_left_out_unless_kept():
    data = without(people(), "died", "marker")
    assert len(run(data, imputations=2).cohort.imputation(0)) == data["died"].count()
    kept = stacked(run(data, imputations=5, keep_missing_outcomes=True)).loc[data.index[data["died"].isna()]]
    assert set(kept["died"]) == {0, 1}
    assert kept["died"].corr(kept["marker"]) == pytest.approx(0.4, abs=0.12)


def test_complete_cases_fill_nothing():
    data = without(people(), "marker")
    cohort = run(data, method="complete_case").cohort
    assert (list(cohort.fillings), len(cohort.imputation(0))) == ([{}], data["marker"].count())


def test_validation_fills_a_whole_study_only_on_request():
    data = never(without(people(), "marker", "stage"), "S1", "marker", "stage")
    top = {"workflow": "validate"}
    within = run(data, top=top, imputations=2).cohort.imputation(0)
    for name in ("marker", "stage"):
        assert within[name].isna().tolist() == (data["study"] == "S1").tolist()
    assert stacked(run(data, top=top, method="multilevel", imputations=2)).notna().all(axis=None)


def test_a_study_that_is_left_out_has_no_part_in_the_imputation():
    data = never(without(people(), "marker", share=0.02), "S1", "stage")
    imputed = run(data, method="within_study")
    assert (imputed.cohort.studies, imputed.plan.imputations) == (("S0", "S2", "S3"), 5)
    assert imputed.borrowing == {"marker": 0}
    assert stacked(imputed).notna().all(axis=None)


def test_an_auxiliary_column_without_any_value_is_reported():
    imputed = run(without(people(), "marker").assign(extra=np.nan), auxiliary=["extra"], imputations=2)
    assert imputed.plan.unimputed == ("extra",)


def test_a_hazard_ratio_survives_imputation():
    """Nearly everyone dies, so the event indicator alone would lose the effect."""
    data, rng = people((1000,) * 4), np.random.default_rng(5)
    days = rng.exponential(np.exp(-0.5 * data["marker"])) * np.repeat([1, 3, 9, 2], 1000)
    data = data.assign(days=np.minimum(days, 20), died=(days < 20) * 1.0)
    top = {"outcome": {"column": "died", "time": "days", "horizon": 1}}
    cohort = run(
        without(data, "marker", share=0.4), predictors=["age", "marker"], top=top, imputations=5
    ).cohort
    assert pool_coefficients(fit_studies(cohort)).pooled[2].estimate == pytest.approx(0.5, abs=0.06)

    kept = stacked(run(without(data, "days", "died"), top=top, imputations=2, keep_missing_outcomes=True))
    assert kept["days"].between(0, 20).all()
    assert kept["days"].groupby(kept.index // 1000).median().tolist() == pytest.approx(
        data.groupby("study")["days"].median().tolist(), rel=0.15
    )


def test_files_hold_the_imputations_and_name_their_content(tmp_path):
    data = without(people(), "marker", "stage")
    in_memory, on_disk = run(data, imputations=3), run(data, tmp_path, imputations=3)
    pd.testing.assert_frame_equal(stacked(in_memory), stacked(on_disk))
    pickled = pickle.dumps(on_disk.cohort.fillings)
    assert len(pickled) < 1500
    assert pickled != pickle.dumps(run(data, tmp_path, top={"seed": 2}, imputations=3).cohort.fillings)
    for path in tmp_path.iterdir():
        path.unlink()
    with pytest.raises(DataError, match="Impute again"):
        on_disk.cohort.imputation(0)


def test_workers_and_units_change_nothing(monkeypatch):
    data = never(without(people(), "marker", "smoker"), "S2", "stage")
    alone = stacked(run(data, imputations=4))
    monkeypatch.setattr(parallel, "WORKER_START_SECONDS", 0)
    with parallel_config(backend="threading", n_jobs=2):
        pd.testing.assert_frame_equal(alone, stacked(run(data, imputations=4)))
    rescaled = stacked(run(data.assign(marker=data["marker"] * 1024), imputations=4))
    assert np.allclose(rescaled["marker"], alone["marker"] * 1024)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(30))
def test_any_small_table_is_completed(seed):
    rng = np.random.default_rng(seed)
    data = people([*rng.choice([1, 2, 5, 12, 60], rng.integers(2, 6)), 8], seed)
    data.loc[:1, "died"] = [0, 1]
    data["twin"] = data["marker"] * 1e6
    data["count"] = rng.poisson(0.3, len(data)) + (data.index == 2) * 10.0 ** rng.integers(1, 9)
    data["site"] = data["study"].str[1].astype(float) ** 2
    names = ["marker", "smoker", "stage", "twin", "count", "site"]
    gappy = never(without(data, *names, share=rng.uniform(0.05, 0.7), seed=seed), "S1", rng.choice(names))
    gappy.loc[[0, len(data) - 1], "age"] = np.nan
    gappy.loc[len(data) - 3 :, names] = data.loc[len(data) - 3 :, names]
    method = ["within_study", "multilevel"][seed % 2]
    imputed = run(gappy, predictors=["age"], auxiliary=names, method=method, imputations=2)
    too_few = imputed.plan.unimputed
    assert all(gappy[name].count() < len(data) / 2 for name in too_few)
    assert stacked(imputed).drop(columns=list(too_few)).notna().all(axis=None)


def test_a_number_that_was_never_measured_keeps_its_odds_ratio_whatever_its_spread():
    rng, study = np.random.default_rng(3), np.repeat(np.arange(40), 1000)
    marker = rng.normal(size=len(study)) * np.exp(np.linspace(-0.5, 0.5, 40))[study]
    died = rng.random(len(study)) < 1 / (1 + np.exp(-0.6 * marker))
    lacking = study % 2 == 0
    data = pd.DataFrame({"study": study, "marker": np.where(lacking, np.nan, marker), "died": died * 1})
    ratios = [
        sample.outcome.take(rows).fit(sample.x[rows]).estimate[1]
        for sample in run(data, imputations=10).cohort.samples()
        for rows in list(sample.study_rows())[::2]
    ]
    # The truth is 0.6. Drawing the outcome's coefficient apart from the variance gives over 0.75.
    assert np.mean(ratios) == pytest.approx(0.6, abs=0.06)
