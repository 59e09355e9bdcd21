"""What every kind of outcome promises, on simulated participants whose true model is known."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from ipdma.stats.binary import Binary
from ipdma.stats.fixed import fit_single
from ipdma.stats.mixed import fit_mixed
from ipdma.stats.outcome import Outcome
from ipdma.stats.performance import MEASURES
from ipdma.stats.time_to_event import CompetingRisks, TimeToEvent
from ipdma.stats.variants import Structure, fit_variant
from tests.timed_rows import TRUTH, jackknife, simulated


def binary(rng, n):
    x = simulated(rng, n)[0]
    return x, Binary((rng.random(n) < expit(x @ TRUTH)) * 1.0)


def timed(kind, rng, n, **settings):
    x, times = simulated(rng, n, competing=kind is CompetingRisks, **settings)
    return x, kind(times, 1, 1)


KINDS = {"binary": binary} | {
    f"{kind.__name__}{suffix}": partial(timed, kind, **settings)
    for kind in (TimeToEvent, CompetingRisks)
    for suffix, settings in {"": {}, "-late": {"late": True}, "-coarse": {"visits": 2}}.items()
}
KINDS["CompetingRisks-late-coarse"] = partial(timed, CompetingRisks, late=True, visits=3)


@dataclass(frozen=True)
class Drawn:
    x: np.ndarray
    outcome: Outcome

    @property
    def n(self):
        return len(self.x)

    @property
    def lp(self):
        return self.x @ TRUTH

    def studies(self, k):
        return np.arange(self.n) * k // self.n

    def take(self, rows):
        return Drawn(self.x[rows], self.outcome.take(rows))

    def measures(self):
        outcome, lp = self.outcome, self.lp
        return {
            **outcome.concordance(lp),
            **outcome.brier_scores(lp),
            "citl": outcome.calibration_in_the_large(lp),
            "oe": outcome.observed_to_expected(lp),
            "risk": outcome.observed_risk(),
        }


@pytest.fixture(scope="module", params=KINDS)
def large(request):
    return Drawn(*KINDS[request.param](np.random.default_rng(1), 30_000))


@pytest.fixture(scope="module")
def small(large):
    return large.take(slice(400))


@pytest.fixture(scope="module")
def population():
    """The predictors of those who would be there without censoring or late entry."""
    return simulated(np.random.default_rng(2), 200_000)[0] @ TRUTH


def test_members_have_a_value_for_each_row(small):
    outcome = small.outcome
    assert outcome.is_cohort
    assert outcome.event.shape == outcome.represents.shape == (small.n,)
    assert set(outcome.event) == {0, 1}
    assert outcome.represents.min() >= 0
    assert outcome.represents.mean() == pytest.approx(1)
    assert np.isfinite(outcome.as_covariates()).all()
    assert np.corrcoef(outcome.as_covariates()[:, 0], outcome.event)[0, 1] > 0.5
    assert set(small.measures()) - {"risk"} <= set(MEASURES)


@pytest.mark.parametrize("rows", [slice(5, 90), np.arange(400) % 3 == 0, np.array([7, 7, 2]), slice(0)])
def test_take_keeps_the_kind_and_picks_the_rows(small, rows):
    taken = small.outcome.take(rows)
    assert type(taken) is type(small.outcome)
    assert_allclose(taken.event, small.outcome.event[rows])


def test_order_of_rows_changes_nothing(small):
    study = small.studies(4)
    order = np.lexsort([np.random.default_rng(3).random(small.n), study])
    shuffled = small.take(order)
    assert_allclose(list(shuffled.measures().values()), list(small.measures().values()))
    assert_allclose(shuffled.outcome.represents, small.outcome.represents[order])
    assert_allclose(shuffled.outcome.as_covariates(), small.outcome.as_covariates()[order])

    def results(drawn):
        outcome, fit = drawn.outcome, drawn.outcome.fit(drawn.x)
        likelihoods = outcome.calibration_likelihoods(drawn.lp, study, 4).values()
        for likelihood in (outcome.likelihood(drawn.x, study, 4), *likelihoods):
            yield likelihood.expand(np.full(likelihood.shape, 0.3)).score
        yield from (fit.coefficients, fit.covariance, outcome.mean_c(study, drawn.lp))
        yield outcome.objective(study, np.ones(drawn.n)).deviance(drawn.lp)

    for one, other in zip(results(shuffled), results(small), strict=True):
        assert_allclose(one, other, atol=1e-8)


def test_unit_and_origin_of_a_predictor_change_no_prediction(small):
    outcome, study = small.outcome, small.studies(4)

    def results(x):
        fit = outcome.fit(x)
        deviances = outcome.likelihood(x, study, 4).expand(np.tile(fit.coefficients, (4, 1))).deviance
        return np.concatenate([*fit.contrasts(x), deviances])

    assert_allclose(results(small.x * [1, 1e4, 1] + [0, 1e6, 0]), results(small.x), atol=1e-6)


def test_discrimination_needs_only_ranks(small):
    outcome, lp = small.outcome, small.lp
    for measure, (value, se) in outcome.concordance(lp).items():
        assert_allclose(outcome.concordance(np.exp(lp))[measure], (value, se))
        assert_allclose(outcome.concordance(-lp)[measure], (1 - value, se))
        assert outcome.concordance(0 * lp)[measure].value == pytest.approx(0.5)


def test_fit_finds_the_truth(large):
    fit = large.outcome.fit(large.x)
    assert (np.abs(fit.estimate - TRUTH) < 3 * fit.se).all()


@pytest.mark.parametrize("k", [5, 600])
def test_likelihood_finds_the_truth_in_large_studies_and_in_small(large, k):
    fit = fit_variant(large.outcome.likelihood(large.x, large.studies(k), k), Structure("common_effect"))
    assert (np.abs(fit.coefficients - TRUTH) < 3 * np.sqrt(np.diag(fit.covariance))).all()


def test_objective_and_first_row_likelihood_peak_at_the_fit(large):
    outcome, x, study = large.outcome, large.x, large.studies(1)
    lp = x @ outcome.fit(x).coefficients
    residual = outcome.objective(study, np.ones(large.n)).at(lp).residual
    first = outcome.row_likelihoods(study)[0].given(lp).derivatives(lp, np.arange(large.n))[0]
    assert_allclose([residual, first] @ x / large.n, 0, atol=1e-7)


def test_the_true_model_has_the_populations_performance(large, population):
    """Each participant of the population counts as a case by their true risk, and otherwise as a control."""
    risk = np.sort(large.outcome.link.natural(population))
    brier, null = np.mean(risk * (1 - risk)), risk.mean() * (1 - risk.mean())
    auc = risk @ np.cumsum(1 - risk) / risk.sum() / (1 - risk).sum()
    truths = {"risk": risk.mean(), "oe": 1, "citl": 0, "brier": brier, "scaled_brier": 1 - brier / null}
    measures = large.measures()
    truths["auc" if "auc" in measures else "c"] = auc
    for measure in truths.keys() & measures.keys():
        assert measures[measure].value == pytest.approx(truths[measure], abs=3 * measures[measure].se), (
            measure
        )
    assert np.average(large.lp, weights=large.outcome.represents) == pytest.approx(
        population.mean(), abs=0.02
    )


def test_the_true_model_is_calibrated_over_small_studies(large):
    likelihoods = large.outcome.calibration_likelihoods(large.lp, large.studies(600), 600)
    assert set(likelihoods) == {"slope", "citl", "oe"}
    for measure, likelihood in likelihoods.items():
        fit, ideal = fit_mixed(likelihood, likelihood.shape[1]), 1 if measure == "slope" else 0
        assert fit.mean[-1] == pytest.approx(ideal, abs=3 * fit.covariance[-1, -1] ** 0.5), measure


def test_standard_errors_are_the_jackknifes(small):
    drawn = small.take(slice(250))
    ours = drawn.measures()
    left_out = jackknife(lambda rows: [value for value, _ in drawn.take(rows).measures().values()], drawn.n)
    # The risk's and the calibration's come from a model, and take the predictions as fixed.
    for (measure, estimate), se in zip(ours.items(), left_out, strict=True):
        assert estimate.se == pytest.approx(se, rel=0.1 if measure in ("risk", "citl", "oe") else 0.02), (
            measure
        )


def test_influences_add_up_to_the_variances(small):
    measures, influences = small.measures(), small.outcome.with_influence(small.lp)
    assert set(influences) == {"c", "brier"}
    for measure, (value, parts) in influences.items():
        assert parts.shape == (small.n,)
        assert parts.sum() == pytest.approx(0, abs=1e-10)
        assert_allclose((value, np.linalg.norm(parts)), measures[measure])


def test_mean_c_weighs_the_studies_by_their_events(small):
    study = small.studies(4)
    parts = [small.take(study == number) for number in range(4)]
    c, events = np.transpose([(part.measures()["c"].value, part.outcome.event.sum()) for part in parts])
    assert small.outcome.mean_c(study, small.lp) == pytest.approx(np.average(c, weights=events))


@pytest.mark.parametrize("n", [400, 8000])
def test_a_held_out_studys_outcomes_change_nothing(large, n):
    drawn, kept = large.take(slice(n)), np.array([True, False, True, True])
    study, rows = drawn.studies(4), np.arange(n)
    others = np.flatnonzero(large.outcome.event)[: n // 4]
    rows[study == 1] = others
    changed = replace(drawn, outcome=large.outcome.take(rows))
    alone = drawn.take(kept[study])
    likelihoods = [one.outcome.likelihood(drawn.x, study, 4).only(kept) for one in (drawn, changed)]
    expected = fit_single(alone.outcome.likelihood(alone.x, alone.studies(3), 3)).by_study
    for likelihood in likelihoods:
        assert_allclose(fit_single(likelihood).by_study, expected, atol=1e-10)
