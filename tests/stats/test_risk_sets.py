"""The fast sums against brute force, on small data with ties, late entry and competing events together."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ipdma.stats.partial import Partial
from ipdma.stats.risk_sets import RiskSets
from ipdma.stats.time_to_event import CompetingRisks, TimeToEvent
from ipdma.stats.times import CENSORED, COMPETING, EVENT, Times
from tests.timed_rows import CASES, simulated

# Time, status, entry (below 0 for none), score and study.
ROW = st.tuples(
    st.integers(0, 6), st.integers(0, 2), st.integers(-5, 5), st.integers(0, 4), st.integers(0, 2)
)
ROWS = st.lists(ROW, min_size=1, max_size=8) | st.lists(ROW, min_size=20, max_size=40)
HORIZON = 5


def unpack(rows):
    time, status, entry, score, study = np.array(sorted(rows, key=lambda row: row[-1]), float).T
    entry = np.where(entry < 0, -np.inf, np.minimum(entry, time))
    times = Times(time, status, entry if np.isfinite(entry).any() else None)
    return times.until(np.inf), score / 2 - 1, study.astype(int)


def is_followed(times, time):
    return (times.time >= time) & (True if times.entry is None else times.entry < time)


def chance_of_being_seen(times, time):
    """Up to a factor: those followed, over Kaplan and Meier's share that is still free of any event."""
    surviving = 1.0
    for earlier in np.unique(times.time[(times.time < time) & (times.status != CENSORED)]):
        ended = np.sum((times.time == earlier) & (times.status != CENSORED))
        # Where all who were followed had an event, one more is taken to have been there.
        left = max(is_followed(times, earlier).sum() - ended, 1)
        surviving *= left / (left + ended)
    return is_followed(times, time).sum() / surviving


def weights_at(times, time):
    """Fine and Gray's, with Geskus's for late entry."""
    weights = is_followed(times, time) * 1.0
    for row in np.flatnonzero(times.competing & (times.time < time)):
        weights[row] = chance_of_being_seen(times, time) / chance_of_being_seen(times, times.time[row])
    return weights


@given(ROWS)
@settings(max_examples=100)
def test_sums_over_risk_sets_are_those_of_their_members(rows):
    times, lp, study = unpack(rows)
    sets = RiskSets.of(times, study, 3)
    real = np.isfinite(sets.times)
    with_event = set(zip(study[times.event == 1], times.time[times.event == 1], strict=True))
    assert sorted(zip(sets.study[real], sets.times[real], strict=True)) == sorted(with_event)

    weights = np.zeros((len(sets.times), len(lp)))
    for number in np.flatnonzero(real):
        own = study == sets.study[number]
        weights[number, own] = weights_at(times.take(own), sets.times[number])
    weights, values = weights[:, sets.order], np.array([lp, np.exp(lp)])
    by_set = np.cos(np.arange(len(sets.times)))
    assert_allclose(sets.total(values), values @ weights.T, atol=1e-9)
    assert_allclose(sets.accumulated(by_set), by_set @ weights, atol=1e-9)


def check_pairs(pairs, lp, estimate):
    """`pairs` holds the weight of each case, by row, with each control, by column."""
    if not pairs.any():
        assert np.isnan(estimate.value)
        return None
    agreeing = pairs * (np.sign(lp[:, None] - lp) + 1) / 2
    assert estimate.value == pytest.approx(agreeing.sum() / pairs.sum(), abs=1e-9)
    surplus = agreeing - estimate.value * pairs
    return (surplus + surplus.T).sum(axis=0) / pairs.sum()


def outlasting(times):
    followed = np.array([is_followed(times, time) for time in times.time])
    return times.event[:, None] * followed * ~((times.time[:, None] == times.time) & (times.event == 1))


def inverse_chances(times):
    chances = np.array([chance_of_being_seen(times, time) for time in times.time])
    return times.observed / np.where(times.observed, chances, 1)


@given(ROWS)
@settings(max_examples=100)
def test_harrells_and_unos_c_are_counts_over_all_pairs(rows):
    times, lp, _ = unpack(rows)
    outcome = TimeToEvent(times.of_cause(EVENT), HORIZON)
    ours, by_horizon = outcome.concordance(lp), outcome.times.until(HORIZON)
    influence = check_pairs(outlasting(outcome.times), lp, ours["c"])
    if influence is not None:
        assert_allclose(outcome.with_influence(lp)["c"][1], influence, atol=1e-9)
    weights = inverse_chances(by_horizon)[:, None] ** 2 * outcome.reaches_horizon
    check_pairs(outlasting(by_horizon) * weights, lp, ours["c_uno"])


@given(ROWS)
@settings(max_examples=100)
def test_wolbers_c_and_the_auc_are_counts_over_all_pairs(rows):
    recorded, lp, _ = unpack(rows)
    outcome, times = CompetingRisks(recorded, HORIZON), recorded.until(HORIZON)
    ours, weights = outcome.concordance(lp), inverse_chances(times)
    cases = times.event * weights
    prevented = np.outer(cases, times.competing * weights) * (times.time < times.time[:, None])
    influence = check_pairs(outlasting(times) * cases[:, None] ** 2 + prevented, lp, ours["c"])
    if influence is not None:
        assert_allclose(outcome.with_influence(lp)["c"][1], influence, atol=1e-9)
    controls = (times.competing | (times.time == HORIZON)) * (1 - times.event) * weights
    check_pairs(np.outer(cases, controls) * outcome.reaches_horizon, lp, ours["auc"])


@given(ROWS)
def test_each_rows_residual_is_the_derivative_of_the_deviance(rows):
    """Times as coarse as these have the likelihood for grouped times."""
    times, lp, study = unpack(rows)
    sets, steps = RiskSets.of(times, study), 1e-5 * np.eye(len(lp))
    for weights in (None, 0.5 + np.arange(len(lp)) % 3):
        below, here, above = (Partial.at(sets, eta, weights) for eta in (lp - steps, lp, lp + steps))
        assert_allclose((above.deviance - below.deviance) / 2e-5, -2 * here.residual, atol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_information_is_the_derivative_of_the_score(case):
    sets = RiskSets.of(CASES[case].times)
    x = CASES[case].x[sets.order, 1:].T
    eta = [0.1, 0.2] @ x
    below, here, above = (Partial.at(sets, eta + step) for step in (-1e-5 * x, 0, 1e-5 * x))
    changes = (below.residual - above.residual) @ x.T / 2e-5
    assert_allclose(here.information(x, here.means(x)), changes, rtol=1e-6)


@pytest.mark.filterwarnings("error")
@given(ROWS, st.booleans())
@example([(2, EVENT, -1, 0, 0)], True)
@example([(2, EVENT, -1, score, 0) for score in range(4)], False)
@example([(time, EVENT, -1, time, 0) for time in range(4)], False)
@example([(time, COMPETING, -1, time, 0) for time in range(4)], True)
@example([(time, CENSORED, -1, time, 0) for time in range(7)], False)
@example([(time + 1, EVENT, time, time % 3, 0) for time in range(6)], True)
@example([(3, EVENT, 3, score, 0) for score in range(4)], True)
def test_awkward_studies_give_sound_numbers_or_none(rows, competing):
    times, lp, study = unpack(rows)
    outcome = CompetingRisks(times, HORIZON) if competing else TimeToEvent(times.of_cause(EVENT), HORIZON)
    x = np.column_stack([np.ones(len(lp)), lp, np.cos(np.arange(len(lp)))])
    fit = outcome.fit(x)
    assert np.isfinite(fit.covariance).all()
    assert (fit.se[fit.estimable] < 500).all()
    shares = [*outcome.concordance(lp).values(), outcome.brier_scores(lp)["brier"], outcome.observed_risk()]
    assert all(np.isnan(share) or 0 <= share <= 1 for share in [*np.ravel(shares), outcome.mean_c(study, lp)])
    assert not np.isinf([outcome.observed_to_expected(lp), outcome.calibration_in_the_large(lp)]).any()
    assert outcome.represents.mean() == pytest.approx(1)
    for likelihood in (
        outcome.likelihood(x, study, 3),
        *outcome.calibration_likelihoods(lp, study, 3).values(),
    ):
        local = likelihood.expand(np.zeros(likelihood.shape))
        assert all(np.isfinite(part).all() for part in (local.deviance, local.score, local.information))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [TimeToEvent, CompetingRisks])
@pytest.mark.parametrize("late", [False, True])
def test_tiny_studies_never_run_away(kind, late):
    rng = np.random.default_rng(4)
    for n in rng.integers(3, 16, 150):
        x, times = simulated(rng, n, competing=kind is CompetingRisks, late=late)
        fit = kind(times, 1).fit(x)
        assert np.isfinite(fit.covariance).all()
        assert (fit.se[fit.estimable] < 500).all()
