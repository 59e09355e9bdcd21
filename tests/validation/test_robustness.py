"""Net benefit, subgroups and sensitivity analyses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from ipdma.analysis.decision import decision_curves
from ipdma.analysis.robustness import low_risk_performance, study_sensitivity, subgroup_performance
from ipdma.params.document import BiasRatings
from ipdma.stats.binary import Binary
from ipdma.stats.net_benefit import net_benefit
from ipdma.stats.time_to_event import TimeToEvent
from ipdma.stats.times import Times
from tests.stages import protected
from tests.validation.invented import COX, SURVIVAL, TRUE, from_r, invented_frame, validated

FRAME = invented_frame()
MODEL = {"True": TRUE}


def risks(frame):
    return expit(-1 + 0.8 * frame["a"] - 0.5 * frame["b"] + 0.6 * frame["c"])


def headline(frame):
    table = validated(frame, MODEL)[1][0].performance.table
    return table[table["measure"].isin(["c", "slope", "citl"])][["estimate", "lower", "upper"]]


def test_net_benefit_counts_true_and_false_positives():
    # By hand: at 20%, 2 true and 2 false positives in 5; at 50%, one of each; at 90%, no one is treated.
    outcome, risk = Binary(np.array([0, 1, 0, 0, 1.0])), np.array([0.1, 0.2, 0.3, 0.5, 0.8])
    benefit = net_benefit(outcome, risk, np.array([0.2, 0.5, 0.9]))
    assert_allclose(benefit.model, [2 / 5 - 2 / 5 / 4, 0, 0])
    assert_allclose(benefit.treat_all, [0.25, -0.2, -5])


def test_the_pooled_curve_is_that_of_all_participants():
    frame = FRAME.iloc[100:]
    (curves,) = decision_curves(*validated(frame, MODEL, min_cell_count=0))
    t, y = curves.table["threshold"].to_numpy()[:, None], frame["y"].to_numpy()
    each = (risks(frame).to_numpy() >= t) * (y - (1 - y) * t / (1 - t))
    assert_allclose(curves.table["net_benefit"], each.mean(axis=1), atol=1e-12)


def test_net_benefit_under_censoring_agrees_with_survfit():
    cohort, models = validated(
        FRAME[FRAME["study"] == "S0"], {"Cox": COX}, outcome=SURVIVAL, min_cell_count=0
    )
    table = decision_curves(cohort, models, [0.2, 0.3, 0.5])[0].table.set_index("threshold")
    assert_allclose(table.loc[[0.2, 0.3, 0.5], "net_benefit"], from_r("cox_net_benefit"), atol=1e-8)


def test_censored_net_benefit_is_unbiased_and_its_standard_errors_are_right():
    rng, thresholds = np.random.default_rng(0), np.array([0.3])

    def draw(n, censored):
        hazard = 0.2 * np.exp(rng.normal(size=n))
        death, end = rng.exponential(1 / hazard), rng.uniform(0, 4, n) if censored else np.full(n, 9)
        outcome = TimeToEvent(Times(np.minimum(death, end), (death < end) * 1.0), 2)
        benefit = net_benefit(outcome, -np.expm1(-2 * hazard), thresholds)
        return np.concatenate([benefit.model, benefit.se_over_none])

    estimates, ses = np.array([draw(400, True) for _ in range(400)]).T
    assert estimates.mean() == pytest.approx(draw(400_000, False)[0], abs=0.005)
    assert ses.mean() == pytest.approx(estimates.std(), rel=0.1)


def test_a_study_that_ends_before_the_horizon_has_no_net_benefit():
    short = (FRAME["study"] == "S0") & (FRAME["time"] > 1)
    frame = FRAME.assign(time=FRAME["time"].mask(short, 1), died=FRAME["died"].mask(short, 0))
    (curves,) = decision_curves(*validated(frame, {"Cox": COX}, outcome=SURVIVAL))
    assert list(curves.in_pool) == [False, *[True] * 5]
    assert curves.by_study.query("study == 'S0'")["net_benefit"].isna().all()
    assert curves.table["net_benefit"].notna().sum() > 10


def test_a_subgroup_is_validated_as_if_it_were_all_the_data():
    subgroups = {"group": (), "noise": (-0.5, 0.5)}
    table = subgroup_performance(*validated(FRAME, MODEL, subgroups=subgroups), subgroups).table
    members = {"One": FRAME["group"] == "One", "-0.5 to under 0.5": FRAME["noise"].between(-0.5, 0.5, "left")}
    for name, rows in members.items():
        found = table[table["subgroup"] == name]
        assert_allclose(found[["estimate", "lower", "upper"]], headline(FRAME[rows]), atol=1e-9)
        assert (found["participants"] == rows.sum()).all()


def test_a_subgroup_with_few_events_is_hidden_and_the_others_are_rounded():
    rare = FRAME.index.isin([*FRAME.index[FRAME["y"] == 1][:2], *FRAME.index[FRAME["y"] == 0][:40]])
    frame = FRAME.assign(group=FRAME["group"].mask(rare, "Rare"))
    cohort, models = validated(frame, MODEL, subgroups="group")
    table = protected(subgroup_performance(cohort, models, {"group": ()}), cohort).table
    hidden = table["status"] == "hidden"
    assert set(table["subgroup"][hidden]) == {"Rare"}
    assert table.loc[hidden, ["estimate", "lower", "tau"]].isna().all(axis=None)
    assert (table.loc[~hidden, "rounded_to"] >= 0.005).all()


def test_low_risk_of_bias_and_leaving_one_out_equal_analyses_of_those_studies():
    cohort, models = validated(FRAME, MODEL)
    low = BiasRatings(participants="low", predictors="low", outcome="low")
    ratings = dict.fromkeys(["S1", "S2", "S3", "S4", "S5"], low) | {
        "S0": low.model_copy(update={"outcome": "high"})
    }
    expected, limits = headline(FRAME[FRAME["study"] != "S0"]), ["estimate", "lower", "upper"]
    assert_allclose(low_risk_performance(cohort, models, ratings).table[limits].tail(3), expected, atol=1e-9)
    sensitivity = study_sensitivity(cohort, models, [], {})
    without = [one.table.set_index("study").loc["S0", limits] for one in sensitivity.influence]
    assert_allclose(np.array(without, float), expected, atol=1e-9)
    assert not sensitivity.funnels


def test_from_ten_studies_meta_regression_finds_a_planted_cause():
    frame = invented_frame(k=12, n=500, tau=(0, 0, 0, 0))
    sloppy = frame["study"].str[1:].astype(int) % 2 == 0
    frame = frame.assign(
        design=np.where(sloppy, "sloppy", "careful"), a=frame["a"] + 1.5 * sloppy * frame["noise"]
    )
    result = study_sensitivity(*validated(frame, MODEL, study_covariates="design"), ["design"], {})
    (slope,) = (
        one for one in result.moderators if (one.characteristic, one.of.measure) == ("design", "slope")
    )
    assert slope.p_value < 0.001
    assert len(result.funnels) == 3


def test_a_band_whose_risk_equals_the_threshold_is_treated():
    for risk in (0.05, 0.17, 0.3, 0.6):
        score = {"points": {"c": 1}, "risks": {0: 0.01, 1: risk}}
        table = decision_curves(*validated(FRAME, {"Score": score}), [risk])[0].table.set_index("threshold")
        by_hand = (FRAME["c"] * (FRAME["y"] - (1 - FRAME["y"]) * risk / (1 - risk))).mean()
        assert table.loc[risk, "net_benefit"] == pytest.approx(by_hand)
