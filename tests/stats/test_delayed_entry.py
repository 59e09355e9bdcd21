"""Risks that late entry leaves known, by hand. The agreement with R is tested beside that without entry."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipdma
from ipdma.stats.time_to_event import CompetingRisks, TimeToEvent
from ipdma.stats.times import Times
from tests.timed_rows import CASES, HORIZON, from_r

START = -np.inf


def outcome_of(*rows, horizon=10):
    entry, time, status = np.array(rows, float).T
    return CompetingRisks(Times(time, status, entry), horizon, horizon)


def test_nobody_is_at_risk_at_the_time_of_their_entry():
    outcome = outcome_of((START, 2, 1), (START, 12, 0), (2, 5, 1), (2, 4, 2), (5, 12, 0))
    # By hand: 1 of 2 has the event, then 1 of 3 the competing one, then 1 of 2 the event.
    assert outcome.observed_risk().value == pytest.approx(1 / 2 + 1 / 2 * 2 / 3 * 1 / 2)
    assert_allclose(outcome.represents / 5, [1 / 2, 1 / 12, 1 / 6, 1 / 6, 1 / 12])


@pytest.mark.parametrize("status", [0, 1, 2])
def test_a_gap_in_which_nobody_is_followed_leaves_later_risks_unknown(status):
    rows = (START, 1, 1), (START, 3, status), (5, 7, 1), (5, 12, 0), (6, 12, 0)
    outcome, lp = outcome_of(*rows), np.array([1.0, 0, 1, 0, 2])
    assert outcome_of(*rows, horizon=2).observed_risk().value == 1 / 2
    assert np.isnan([outcome.observed_risk(), *outcome.brier_scores(lp).values()]).all()
    assert outcome.fit(np.column_stack([np.ones(5), lp])).estimable.tolist() == [False, True]


def test_a_study_that_begins_late_has_effects_but_no_risk():
    rows = CASES["untied"]
    times = Times(rows.times.time, rows.times.event, np.minimum(rows.times.time, 10))
    outcome, survivors = TimeToEvent(times, HORIZON), rows.times.time > 10
    assert np.isnan(outcome.observed_risk().value)
    landmark = rows.cox().take(survivors).fit(rows.x[survivors])
    assert_allclose(outcome.fit(rows.x).estimate, [np.nan, *landmark.estimate[1:]])


def test_groups_that_are_never_at_risk_together_cannot_be_compared():
    rows = CASES["untied"]
    later = rows.number > 200
    times = Times(rows.times.time + 500 * later, rows.times.event, np.where(later, 500, START))
    outcome = TimeToEvent(times, HORIZON)
    fit = outcome.fit(np.column_stack([rows.x, later]))
    assert not fit.firth
    assert_allclose(fit.estimate[1:], [*outcome.fit(rows.x).estimate[1:], np.nan])


def test_splitting_follow_up_into_episodes_changes_no_risk():
    rows = CASES["tied"]
    time, status = rows.times.time, rows.times.status
    cut = np.where(time > 1, time / 3 + 0.01, np.nan)
    split = ~np.isnan(cut)
    episodes = Times(
        np.append(time, cut[split]),
        np.append(status, np.zeros(split.sum())),
        np.append(np.where(split, cut, START), np.full(split.sum(), START)),
    )
    outcome, whole = CompetingRisks(episodes, HORIZON), rows.fine_gray()
    assert_allclose(outcome.observed_risk(), whole.observed_risk())
    assert_allclose(outcome.fit(np.vstack([rows.x, rows.x[split]])).estimate, whole.fit(rows.x).estimate)


@pytest.mark.parametrize("kind", ["cox", "fine_gray"])
def test_those_who_enter_after_the_horizon_or_leave_at_once_change_nothing(kind):
    rows = CASES["tied_late"]
    outcome, own = getattr(rows, kind)(end=HORIZON), rows.times
    added = [50, 60, 7, 7], [1, 0, 1, 0], [HORIZON, 45, 7, 7]
    recorded = Times(*map(np.append, (own.time, outcome.recorded.status, own.entry), added))
    more, extra = type(outcome)(recorded, HORIZON, HORIZON), np.arange(404) % 400
    assert_allclose(more.fit(rows.x[extra]).estimate, outcome.fit(rows.x).estimate)
    assert_allclose(more.fit(rows.x[extra]).se, outcome.fit(rows.x).se)
    assert_allclose(more.observed_to_expected(rows.lp[extra]), outcome.observed_to_expected(rows.lp))
    for measure, estimate in outcome.concordance(rows.lp).items():
        assert_allclose(more.concordance(rows.lp[extra])[measure], estimate)


def test_a_cohort_on_an_age_scale_agrees_with_coxph():
    """The rows of tests/r/time_to_event.R, from the age of 50."""
    rows = CASES["untied_late"]
    ages = {"entered": 50 + rows.times.entry.clip(0), "left": 50 + rows.times.time}
    frame = pd.DataFrame({"study": "S", "a": rows.x[:, 1], "b": rows.x[:, 2], "y": rows.times.event, **ages})
    outcome = {"column": "y", "time": "left", "entry": "entered", "start": 50, "horizon": 50 + HORIZON}
    two = pd.concat([frame, frame.assign(study="T", left=frame["left"] + 1)], ignore_index=True)
    cohort = ipdma.read_cohort(two, study="study", outcome=outcome, predictors=["a", "b"])
    in_r = from_r("stats/expected/time_to_event.json")["untied_late to_horizon estimate"]
    at_the_means = rows.x.mean(axis=0) @ in_r
    assert_allclose(ipdma.fit_studies(cohort).table["estimate"][:3], [at_the_means, *in_r[1:]], atol=1e-6)
