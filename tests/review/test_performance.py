from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from ipdma.analysis.estimates import funnel
from ipdma.analysis.review.performance import pool_performance
from ipdma.analysis.review.sensitivity import examine_characteristics, pool_in_other_ways
from ipdma.report.review import extraction
from ipdma.report.review import pooled as report
from ipdma.stats.meta_tests import funnel_asymmetry
from tests.review.projects import example, review_of, settings_for

METAMISC = Path(__file__).parents[1] / "papers" / "expected" / "review"
POOLED = ["studies", "estimate", "lower", "upper", "tau", "pi_lower", "pi_upper"]
AS_METAMISC = {"independent_rows": True, "prediction_interval": "classical"}


@pytest.mark.parametrize("name", ["euroscore", "framingham"])
def test_published_reviews_agree_with_metamisc(name, public_data):
    review = review_of(example(name, data=public_data / f"{name}.csv", study_covariates=[], **AS_METAMISC))
    by_study = (
        pd.read_csv(METAMISC / "review_by_study.csv").query("data == @name").set_index(["measure", "row"])
    )
    ours = review.table.set_index(["measure", "row"]).loc[by_study.index]
    np.testing.assert_allclose(ours[["link", "link_se"]], by_study[["link", "link_se"]], atol=1e-9)
    pooled = pd.read_csv(METAMISC / "review_pooled.csv").query("data == @name").set_index("measure")
    ours = pool_performance(review).table.set_index("measure").loc[pooled.index]
    np.testing.assert_allclose(ours[POOLED], pooled[POOLED], atol=1e-5, rtol=0)


def test_meta_regressions_agree_with_metafor(public_data):
    """From tests/r/review.R: slope, limits, p and tau."""
    results = {}
    for name in ("euroscore", "framingham"):
        settings = example(name, data=public_data / f"{name}.csv", **AS_METAMISC)
        for one in examine_characteristics(review_of(settings), settings.study_covariates):
            results[name, one.of.measure, one.characteristic] = one
    for (name, measure), expected in {
        ("euroscore", "c"): (-0.00392403, -0.14348539, 0.13563733, 0.95392527, 0.27515430),
        ("euroscore", "oe"): (0.20232324, 0.01017356, 0.39447292, 0.03997587, 0.41078306),
        ("framingham", "c"): (-0.15272281, -0.24953663, -0.05590898, 0.00411795, 0.14940310),
    }.items():
        age = results[name, measure, "Mean age (years)"]
        assert (*age.slope(), age.p_value, age.fit.tau) == approx(expected, abs=1e-7)
    centres = results["euroscore", "oe", "Centres"]
    assert (centres.p_value, centres.fit.tau) == approx((0.287649649, 0.436684389), abs=1e-7)


def test_each_route_to_a_ratio_by_hand(tmp_path):
    table = """study,n,events,expected,observed_risk,expected_risk,oe,oe_se,oe_lower,oe_upper
A,500,25,20,,,,,,
B,500,,,0.05,0.04,,,,
C,500,25,,,0.04,,,,
D,500,,20,0.05,,,,,
E,500,25,,,,1.25,,,
F,,25,20,,,,,,
G,,,,,,1.25,0.25,,
H,,,,,,1.25,,0.625,2.5
I,500,0,4.5,,,,,,
J,500,10,,0.05,0.04,,,,
K,,,,0.05,0.04,,,,
"""
    rows = review_of(settings_for(tmp_path, table)).table
    assert list(rows["estimate"]) == approx([1.25] * 8 + [0.1, 1.25, 1.25])
    variances = [1 / 25 - 1 / 500] * 5 + [
        1 / 25,
        0.04,
        (np.log(2) / 1.959964) ** 2,
        2 - 1 / 501,
        0.95 / 10,
        np.nan,
    ]
    assert list(rows["link_se"] ** 2) == approx(variances, nan_ok=True)
    assert list(rows["estimate_from"][[0, 1, 4, 8]]) == ["counts", "risks", "reported", "counts + 0.5"]
    assert list(rows["use"]) == ["pooled"] * 10 + ["no standard error"]


def test_awkward_c_statistics_are_kept_and_never_get_an_infinite_weight(tmp_path):
    table = """study,n,events,c,c_se,c_lower,c_upper
A,100,20,1,,,
A,200,40,0.45,0.05,,
B,300,,0.7,NR,0.7,0.7
C,400,50,0.7,,0.7,0.7
D,500,50,0.9,,0.8,1
"""
    review = review_of(settings_for(tmp_path, table))
    rows = review.table
    assert list(rows["study"]) == ["A (1)", "A (2)", "B", "C", "D"]
    assert list(rows["se_from"]) == ["", "reported", "", "counts", "interval"]
    assert rows["link_se"][4] == approx(np.log(9 / 4) / 1.959964)
    assert rows["estimate"][1] == 0.45
    assert [query.study for query in review.validations.source.queries] == ["A (2)"]
    assert "Nothing could be pooled from A (1) and B" in extraction.answer(review)[-1].detail


def test_a_slope_is_pooled_as_it_is_and_confidence_levels_are_kept_apart(tmp_path):
    table = "study,slope,slope_lower,slope_upper\nA,0.8,0.6,1.0\nB,1.0,0.8,1.2\n"
    review = review_of(settings_for(tmp_path, table, reported_confidence=0.9, confidence=0.99))
    assert list(review.table["link_se"]) == approx([0.2 / 1.644854] * 2)
    assert review.table["upper"][0] == approx(0.8 + 0.2 * 2.575829 / 1.644854)
    pooled = pool_performance(review)
    assert pooled.table["estimate"].item() == approx(0.9)
    assert "99% CI" in report.answer(pooled)[-1].text


HORIZONS = """study,n,observed_risk,expected_risk,horizon,c,c_se
A,1000,0.1,0.2,5,0.7,0.02
B,1000,0.2,0.3,10,0.7,0.02
C,1000,0.3,0.3,,0.7,0.02
"""


def test_mixed_horizons_are_named_wherever_they_are_pooled(tmp_path):
    pooled = pool_performance(review_of(settings_for(tmp_path, HORIZONS)))
    assert set(pooled.table["horizons"]) == {"5; 10; not stated"}
    assert list(pooled.by_horizon.query("measure == 'oe'")["estimate"]) == approx([0.5, 2 / 3, 1])
    *headlines, answer = report.answer(pooled)
    assert "O:E is 0.50 at horizon 5, 0.67 at horizon 10 and 1.00 where none is stated" in answer.text
    for text in (
        *(one.title for one in pooled.review.estimates),
        *(one.label for one in headlines),
        answer.text,
        report.pooled_table(pooled)[-1].note,
        report.methods(pooled).text,
    ):
        assert "horizon" in text


def test_one_horizon_can_be_chosen_or_extrapolated_to(tmp_path):
    only = review_of(settings_for(tmp_path, HORIZONS, horizon_choice={"at": 10})).table
    assert list(only["use"]) == ["other horizon", "pooled", "other horizon"] * 2
    moved = review_of(settings_for(tmp_path, HORIZONS, horizon_choice={"at": 10, "others": "extrapolate"}))
    ratios = moved.table.query("measure == 'oe'")
    # By hand: 1 − 0.9² = 0.19 and 1 − 0.8² = 0.36; d(0.19)/dp = 2 × 0.9.
    assert list(ratios["estimate"][:2]) == approx([0.19 / 0.36, 2 / 3])
    assert ratios["link_se"][0] == approx(1.8 * np.sqrt(0.09 / 1000) / 0.19)
    assert ratios["use"][2] == "other horizon"
    assert list(pool_performance(moved).table["horizons"]) == ["5; 10; not stated", "10"]


def test_horizons_that_were_not_named_are_queried(tmp_path):
    review = review_of(settings_for(tmp_path, HORIZONS.replace("horizon", "t.val")))
    assert [query.column for query in review.validations.source.queries] == ["t.val"]
    assert "seems to mix prediction horizons" in report.answer(pool_performance(review))[-1].text


def test_exclusions_and_bias_ratings_reach_the_results(tmp_path):
    low = dict.fromkeys(["participants", "predictors", "outcome"], "low")
    table = "study,c,c_se\nA,0.7,0.02\nA,0.7,0.03\nB,0.8,0.02\nC,7,\n"
    review = review_of(
        settings_for(tmp_path, table, exclude_studies={"c": "retracted"}, risk_of_bias={"A": low})
    )
    assert review.validations.source.excluded == {"c": "retracted"}
    ways = pool_in_other_ways(review).set_index("analysis")
    assert list(ways.loc["Low risk of bias only", ["studies", "estimate"]]) == approx([2, 0.7])


def test_the_order_of_rows_changes_nothing(tmp_path):
    settings = example("several_models")
    shuffled = settings_for(
        tmp_path, pd.read_csv(settings.data).sample(frac=1, random_state=1), study="study"
    )
    one, other = (
        pool_performance(review_of(each)).table.set_index(["model", "measure"])
        for each in (settings, shuffled)
    )
    pd.testing.assert_frame_equal(one, other, check_like=True)


def test_validations_with_few_events_do_not_bias_the_main_ratio(tmp_path):
    rng = np.random.default_rng(0)
    expected = rng.uniform(2, 8, 400)
    table = pd.DataFrame({"n": 500, "events": rng.poisson(expected), "expected": expected.round(2)})
    review = review_of(settings_for(tmp_path, table.to_csv(index=False)))
    ways = pool_in_other_ways(review).set_index("analysis")["estimate"]
    # The truth is 1, and the standard error 0.022.
    assert pool_performance(review).table["estimate"].item() == approx(1, abs=0.05)
    assert ways["Inverse-variance weights"] > 1.05


def test_a_funnel_without_counts_is_not_lopsided_by_the_scale(tmp_path):
    """Studies of one size, whose errors differ only because a high c has a larger one on the logit scale."""
    rng = np.random.default_rng(0)
    c, events = rng.uniform(0.6, 0.93, 60), rng.uniform(90, 110, 60)
    # Hanley and McNeil's variance, with as many non-events as events.
    se = np.sqrt((c / (2 - c) + 2 * c**2 / (1 + c) - 2 * c**2) / events)
    (estimates,) = review_of(
        settings_for(tmp_path, pd.DataFrame({"c": c, "c_se": se}).to_csv(index=False))
    ).estimates
    assert funnel_asymmetry(estimates.values, estimates.ses, None).p_value < 0.001
    assert funnel(estimates).test.p_value > 0.05
